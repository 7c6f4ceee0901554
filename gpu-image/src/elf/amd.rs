//! AMD code objects, version 4 and later.

use std::collections::HashMap;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, SectionHeader};

use super::amd_metadata::Metadata;
use super::segments::end;
use super::{Elf, Symbol};
use crate::error::{ensure, error};
use crate::image::{Contents, Variety};
use crate::names::is_made_by_compiler;
use crate::reader::Reader;
use crate::text::excerpt;
use crate::{AmdArch, GlobalInfo, KernelInfo, Result, Target};

const OS_ABI_HSA: u8 = 64;
const METADATA_NOTE: u32 = 32;
const DESCRIPTOR_BYTES: u64 = 64;

/// Processors by their number in the ELF header, from 0x20 on. Hand-written assembly names its
/// target nowhere else.
#[rustfmt::skip]
const PROCESSORS: [&str; 64] = [
    "600", "601", "700", "701", "702", "703", "704", "",
    "801", "802", "803", "810", "900", "902", "904", "906",
    "908", "909", "90c", "1010", "1011", "1012", "1030", "1031",
    "1032", "1033", "602", "705", "805", "1035", "1034", "90a",
    "940", "1100", "1013", "1150", "1103", "1036", "1101", "1102",
    "1200", "1250", "1151", "941", "942", "", "1201", "950",
    "", "9-generic", "10-1-generic", "10-3-generic", "11-generic", "1152", "", "",
    "1153", "12-generic", "1251", "", "", "", "", "9-4-generic",
];

pub(crate) fn parse(bytes: &[u8]) -> Result<Contents> {
    let file = Elf::parse(bytes)?;
    let version = version(&file)?;
    file.segments.check_mappable()?;
    check_addresses(&file)?;

    let mut metadata = Metadata::default();
    let mut found = false;
    for section in file.sections_of(elf::SHT_NOTE.0) {
        for note in file.notes(section)? {
            if note.name() == b"AMDGPU" && note.n_type(LE).0 == METADATA_NOTE {
                metadata
                    .read(note.desc())
                    .map_err(|error| error.within("metadata"))?;
                found = true;
            }
        }
    }
    ensure!(found, "it has no metadata");
    let target = Target::Amd(arch(file.header.e_flags(LE).0, metadata.target)?);

    // The loader reads this table too, unless it was stripped.
    if file.sections_of(elf::SHT_SYMTAB.0).next().is_some() {
        file.symbols(elf::SHT_SYMTAB)?;
    }
    let mut variables = file.symbols(elf::SHT_DYNSYM)?;
    variables.retain(|symbol| symbol.raw.st_type() == elf::STT_OBJECT);
    let (descriptors, variables): (Vec<_>, Vec<_>) =
        variables.into_iter().partition(|s| s.name.ends_with(".kd"));
    let descriptors: HashMap<_, _> = descriptors
        .iter()
        .map(|symbol| (symbol.name, symbol))
        .collect();
    let mut kernels = Vec::new();
    for (descriptor, kernel) in metadata.kernels {
        check_descriptor(&file, descriptors.get(descriptor).copied())
            .map_err(|error| error.within(format_args!("kernel `{}`", excerpt(kernel.symbol()))))?;
        kernels.push(kernel);
    }
    ensure!(
        kernels.len() == descriptors.len(),
        "its metadata and its symbols list different kernels"
    );

    let kernels = attach(
        kernels,
        KernelInfo::symbol,
        ".spread",
        KernelInfo::with_spread,
    );

    let globals = variables
        .iter()
        .filter(|symbol| symbol.size() > 0 && !is_made_by_compiler(symbol.name))
        .map(|symbol| GlobalInfo::new(symbol.name, symbol.size()))
        .collect();
    let globals = attach(
        globals,
        GlobalInfo::symbol,
        ".managed",
        GlobalInfo::stored_in,
    );
    Ok(Contents {
        target,
        variety: Variety::CodeObject { version },
        kernels,
        globals,
    })
}

/// Makes each item whose symbol is another's and `suffix` a part of that one.
fn attach<T>(items: Vec<T>, symbol: fn(&T) -> &str, suffix: &str, join: fn(T, T) -> T) -> Vec<T> {
    let (parts, wholes): (Vec<_>, Vec<_>) = items
        .into_iter()
        .partition(|item| symbol(item).ends_with(suffix));
    let mut parts: HashMap<_, _> = parts
        .into_iter()
        .map(|part| (symbol(&part).to_owned(), part))
        .collect();
    let joined = wholes.into_iter().map(|whole| {
        match parts.remove(&format!("{}{suffix}", symbol(&whole))) {
            Some(part) => join(whole, part),
            None => whole,
        }
    });
    joined.collect()
}

fn version(file: &Elf<'_>) -> Result<u32> {
    let ident = &file.header.e_ident;
    if ident.os_abi.0 != OS_ABI_HSA {
        return Err(error!(
            Unsupported,
            "it was not built for amdgcn-amd-amdhsa"
        ));
    }
    if file.header.e_type(LE) == elf::ET_REL {
        return Err(error!(
            Unsupported,
            "it is an object file; link it with `ld.lld -shared`"
        ));
    }
    ensure!(
        file.header.e_type(LE) == elf::ET_DYN,
        "it is not a shared object"
    );
    match u32::from(ident.abi_version) + 2 {
        old @ ..4 => Err(error!(
            Unsupported,
            "it has code object version {old}; rebuild it as version 4 or later"
        )),
        version => Ok(version),
    }
}

/// The loader finds a section's bytes both by offset and by address, so the two must agree.
fn check_addresses(file: &Elf<'_>) -> Result<()> {
    let mut last = 0;
    for (index, section) in file.sections.iter().enumerate() {
        let (address, size) = (section.sh_addr(LE), section.sh_size(LE));
        if section.sh_flags(LE).contains(elf::SHF_ALLOC) && size > 0 {
            let agrees = file.segments.holding(address, size).is_some_and(|load| {
                let offset = (address - load.p_vaddr.get(LE)).checked_add(load.p_offset.get(LE));
                section.sh_type(LE) == elf::SHT_NOBITS || offset == Some(section.sh_offset(LE))
            });
            ensure!(agrees, "section {index} lies outside the segments");
            last = last.max(address + size);
        }
    }
    // The loader allocates and clears all that the segments ask for.
    let is_tight = file
        .segments
        .loads()
        .iter()
        .all(|load| end(load) <= last.next_multiple_of(1 << 16));
    ensure!(is_tight, "a segment is larger than its sections");
    Ok(())
}

fn arch(flags: u32, stated: Option<&str>) -> Result<AmdArch> {
    let stated = stated.and_then(|triple| AmdArch::parse(triple.split_once("--")?.1));
    let number = flags & 0xff;
    let known = number
        .checked_sub(0x20)
        .and_then(|index| PROCESSORS.get(index as usize));
    let known = known.and_then(|name| AmdArch::parse(&format!("gfx{name}")));
    if let (Some(known), Some(stated)) = (known, stated) {
        ensure!(
            known.processor() == stated.processor(),
            "its header says {known}, but its metadata says {stated}"
        );
    }
    let arch = known
        .or(stated)
        .ok_or_else(|| error!(Unsupported, "it is for the unknown processor {number:#x}"))?;
    // Two bits each: no such feature, either setting, off, on.
    let feature = |shift: u32| (flags >> shift & 2 != 0).then_some(flags >> shift & 1 != 0);
    Ok(arch.with_features(feature(10), feature(8)))
}

fn check_descriptor(file: &Elf<'_>, symbol: Option<&Symbol<'_>>) -> Result<()> {
    let symbol = symbol.ok_or_else(|| error!(InvalidImage, "it has no descriptor"))?;
    let address = symbol.raw.st_value.get(LE);
    let descriptor = file
        .segments
        .read(address, DESCRIPTOR_BYTES, "descriptor")?;
    let entry = address.wrapping_add(Reader::new(&descriptor[16..]).u64()?);
    ensure!(
        file.segments.allows(entry, 4, elf::PF_X),
        "its entry point lies outside the code"
    );
    Ok(())
}
