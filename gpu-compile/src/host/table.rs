//! Reads the kernels and globals of a linked file, and makes a CPU image of it.

use std::collections::HashMap;

use gpu_image::cpu_table::{Global, Kernel, Param, Table};
use gpu_image::{Image, Target};
use object::read::elf::ElfFile64;
use object::{
    LittleEndian, Object, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
    SymbolKind,
};

use super::rewrite::Rewritten;
use crate::ir::INSTANCE;
use crate::{Error, ErrorKind, Result, link};

pub(crate) const NEEDS_INITIALISING: &str = "a global variable needs code to initialise or destroy it, which devices do not run: \
    give it a constant initialiser, or make its constructor constexpr";

/// `instantiations` are those that `INSTANCE` numbers.
pub(super) fn image(
    bytes: Vec<u8>,
    target: &Target,
    (rewritten, objects): (&Rewritten, &[link::Object]),
    instantiations: &[String],
) -> Result<Image> {
    let linked = Linked::parse(&bytes)?;
    if linked.address("__gpu_retained").is_none() {
        let message =
            "the C++ compiler or its linker is too old: install g++ 12 or clang++ 14, or later";
        return Err(Error::new(ErrorKind::NoCompiler, message));
    }
    (rewritten.inline_ptx.clone().and(objects)).check(&linked.undefined.join(" "))?;
    let names = || objects.iter().map(|it| &it.names).chain([&rewritten.names]);
    let is_global = |name: &str| names().any(|it| it.globals.contains(name));
    // The C library's functions come at load time, but nothing will define the source's own.
    let is_own = |symbol: &&&str| {
        symbol.starts_with("_Z")
            || is_global(symbol)
            || names().any(|it| it.functions.contains(**symbol))
    };
    if let Some(symbol) = linked.undefined.iter().find(is_own) {
        return Err(Error::undefined(symbol));
    }
    let table = Table {
        target: target.to_string(),
        anchor: linked.address("__gpu_anchor").ok_or_else(unreadable)?,
        kernels: linked.kernels().ok_or_else(unreadable)?,
        globals: linked.globals(is_global),
    };
    let aliases = linked
        .instances(instantiations.len())
        .ok_or_else(unreadable)?;
    let image = Image::parse(&table.append_to(bytes)).map_err(|error| {
        Error::new(
            ErrorKind::Compile,
            format!("the compiler's output is unusable: {error}"),
        )
    })?;
    Ok(instantiations
        .iter()
        .zip(aliases)
        .fold(image, |image, (name, symbol)| {
            image.with_alias(name, symbol)
        }))
}

fn unreadable() -> Error {
    Error::new(
        ErrorKind::Compile,
        "the compiler's output is not an ELF shared object with its symbols",
    )
}

struct Symbol<'a> {
    name: &'a str,
    address: u64,
    size: u64,
    kind: SymbolKind,
}

struct Linked<'a> {
    file: ElfFile64<'a, LittleEndian>,
    /// Defined functions and variables, by name.
    symbols: Vec<Symbol<'a>>,
    /// What each pointer in the file will point at once it is loaded.
    pointers: HashMap<u64, u64>,
    /// The symbols that the loader will have to find.
    undefined: Vec<&'a str>,
}

impl<'a> Linked<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        let file = ElfFile64::<LittleEndian>::parse(bytes).map_err(|_| unreadable())?;
        let mut symbols: Vec<_> = file
            .symbols()
            .filter(|symbol| symbol.is_definition())
            .filter_map(|s| {
                Some(Symbol {
                    name: s.name().ok()?,
                    address: s.address(),
                    size: s.size(),
                    kind: s.kind(),
                })
            })
            .collect();
        symbols.sort_by_key(|symbol| symbol.name);
        let (mut pointers, mut undefined) = (HashMap::new(), Vec::new());
        for (place, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let mut base = 0;
            if let RelocationTarget::Symbol(index) = relocation.target() {
                let table = file.dynamic_symbol_table().ok_or_else(unreadable)?;
                let symbol = table.symbol_by_index(index).map_err(|_| unreadable())?;
                if symbol.is_undefined() {
                    undefined.push(symbol.name().unwrap_or_default());
                }
                base = symbol.address();
            }
            pointers.insert(place, base.wrapping_add_signed(relocation.addend()));
        }
        if [".init_array", ".fini_array"]
            .iter()
            .any(|name| file.section_by_name(name).is_some())
        {
            return Err(Error::new(ErrorKind::Compile, NEEDS_INITIALISING));
        }
        Ok(Self {
            file,
            symbols,
            pointers,
            undefined,
        })
    }

    fn address(&self, name: &str) -> Option<u64> {
        let index = self
            .symbols
            .binary_search_by_key(&name, |symbol| symbol.name)
            .ok()?;
        Some(self.symbols[index].address)
    }

    fn word(&self, address: u64) -> Option<u32> {
        let bytes = self
            .file
            .segments()
            .find_map(|segment| segment.data_range(address, 4).ok()?)?;
        Some(u32::from_le_bytes(bytes.try_into().ok()?))
    }

    fn kernels(&self) -> Option<Vec<Kernel>> {
        let records = self.symbols.iter().filter_map(|symbol| {
            Some((
                symbol
                    .name
                    .strip_prefix("_ZZ")?
                    .strip_suffix("E12__gpu_record")?,
                symbol.address,
            ))
        });
        records
            .map(|(function, record)| self.kernel(function, record))
            .collect()
    }

    /// Reads a `__gpu::record`, given the part of its symbol that names the function around it.
    fn kernel(&self, function: &str, record: u64) -> Option<Kernel> {
        let mangled = format!("_Z{function}");
        // An `extern "C"` function is mangled in its variables' names, but not in its own.
        let mut candidates = std::iter::once(mangled.as_str()).chain(source_names(function).last());
        let params = (0..u64::from(self.word(record + 12)?)).map(|index| {
            let field = |offset| self.word(record + 16 + 12 * index + offset);
            Some(Param {
                offset: field(0)?,
                size: field(4)?,
                kind: field(8)?,
            })
        });
        Some(Kernel {
            symbol: candidates
                .find(|name| self.address(name).is_some())
                .unwrap_or(&mangled)
                .to_owned(),
            entry: *self.pointers.get(&record)?,
            max_threads: self.word(record + 8)?,
            params: params.collect::<Option<_>>()?,
        })
    }

    fn globals(&self, is_global: impl Fn(&str) -> bool) -> Vec<Global> {
        let declared = |symbol: &str| match symbol.strip_prefix("_Z") {
            Some(mangled) => source_names(mangled).last().is_some_and(&is_global),
            None => is_global(symbol),
        };
        // Linked sources may each have a static variable of one name, which then names neither.
        let by_name = self.symbols.chunk_by(|a, b| a.name == b.name);
        (by_name.filter(|same| same.len() == 1).flatten())
            .filter(|symbol| symbol.kind == SymbolKind::Data && declared(symbol.name))
            .map(|s| Global {
                symbol: s.name.to_owned(),
                address: s.address,
                size: s.size,
            })
            .collect()
    }

    /// The symbol that each requested instantiation resolved to.
    fn instances(&self, count: usize) -> Option<Vec<String>> {
        let named = self.symbols.iter().filter(|symbol| symbol.size > 0);
        let names: HashMap<_, _> = named.map(|symbol| (symbol.address, symbol.name)).collect();
        (0..count)
            .map(|index| {
                let pointer = self.address(&format!("{INSTANCE}{index}"))?;
                Some((*names.get(self.pointers.get(&pointer)?)?).to_owned())
            })
            .collect()
    }
}

/// The identifiers that start a mangled name: `ns` and `x` in `N2nsL1xE`.
fn source_names(mangled: &str) -> impl Iterator<Item = &str> {
    let mut rest = mangled.strip_prefix('N').unwrap_or(mangled);
    std::iter::from_fn(move || {
        rest = rest.strip_prefix('L').unwrap_or(rest);
        let (length, tail) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let name;
        (name, rest) = tail.split_at_checked(length.parse().ok()?)?;
        Some(name)
    })
}
