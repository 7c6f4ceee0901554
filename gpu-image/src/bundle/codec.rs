//! The bytes of a bundle, as `docs/bundle-format.md` specifies them.

use crate::container::decompress::{Codec, Compressed};
use crate::error::{ensure, error};
use crate::limits::{self, MAX_IMAGE_BYTES, MAX_IMAGES, MAX_SOURCE_BYTES, MAX_SYMBOLS};
use crate::reader::Reader;
use crate::{Format, Image, ParamKind, Result, Source, Unit};

/// The part of the magic number that survives a transfer as text.
pub(crate) const SIGNATURE: &[u8] = b"\x89GPUB";
const MAGIC: &[u8; 8] = b"\x89GPUB\r\n\x1a";
const PLAIN: u32 = 1;
const COMPRESSED: u32 = 2;
const LINKED: u32 = 3;
const LINKED_AND_COMPRESSED: u32 = 4;
const HEADER_BYTES: usize = 24;

fn has_links(units: &[Unit]) -> bool {
    let mut sources = units.iter().filter_map(Unit::source);
    sources.any(|source| !source.linked().is_empty())
}

pub(super) fn encode(units: &[Unit]) -> Vec<u8> {
    let (mut out, has_links) = (Writer(vec![0; HEADER_BYTES]), has_links(units));
    out.list(units.iter(), |out, unit| {
        out.flag(unit.source().is_some());
        if let Some(source) = unit.source() {
            out.source(source);
            if has_links {
                out.list(source.linked().iter(), Writer::source);
            }
        }
        out.list(unit.images().iter(), Writer::image);
    });
    seal(out.0, if has_links { LINKED } else { PLAIN })
}

pub(super) fn encode_compressed<E>(
    units: &[Unit],
    zstd: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>,
) -> Result<Vec<u8>, E> {
    let body = &encode(units)[HEADER_BYTES..];
    let mut out = Writer(vec![0; HEADER_BYTES]);
    out.length(body.len());
    out.0.extend(zstd(body)?);
    let version = if has_links(units) {
        LINKED_AND_COMPRESSED
    } else {
        COMPRESSED
    };
    Ok(seal(out.0, version))
}

/// Fills in the header at the start of `file`.
fn seal(mut file: Vec<u8>, version: u32) -> Vec<u8> {
    let (header, body) = file.split_at_mut(HEADER_BYTES);
    header[..8].copy_from_slice(MAGIC);
    header[8..12].copy_from_slice(&version.to_le_bytes());
    header[12..16].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
    header[16..].copy_from_slice(&(body.len() as u64).to_le_bytes());
    file
}

struct Writer(Vec<u8>);

impl Writer {
    fn length(&mut self, length: usize) {
        self.0.extend((length as u64).to_le_bytes());
    }

    fn flag(&mut self, on: bool) {
        self.0.push(on.into());
    }

    fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.length(bytes.as_ref().len());
        self.0.extend_from_slice(bytes.as_ref());
    }

    fn pair(&mut self, (first, second): (impl AsRef<[u8]>, impl AsRef<[u8]>)) {
        self.bytes(first);
        self.bytes(second);
    }

    fn list<T>(&mut self, items: impl ExactSizeIterator<Item = T>, write: impl Fn(&mut Self, T)) {
        self.length(items.len());
        items.for_each(|item| write(self, item));
    }

    fn source(&mut self, source: &Source) {
        self.pair((source.file_name(), source.text()));
        self.flag(source.is_fast_math());
        self.list(source.defines(), Self::pair);
        self.list(source.headers(), Self::pair);
        self.list(source.instantiations().iter(), Self::bytes);
    }

    fn image(&mut self, image: &Image) {
        self.bytes(image.bytes());
        self.list(image.aliases().iter(), Self::pair);
        let kinds = image.kernels().iter().filter_map(|kernel| {
            let kinds: Vec<_> = kernel
                .declared()
                .iter()
                .map(|param| param.kind().code())
                .collect();
            kinds
                .iter()
                .any(|&kind| kind != 0)
                .then_some((kernel.symbol(), kinds))
        });
        self.list(kinds.collect::<Vec<_>>().into_iter(), Self::pair);
    }
}

pub(super) fn decode(bytes: &[u8]) -> Result<Vec<Unit>> {
    let mut header = Reader::new(bytes);
    ensure!(
        header.take(8)? == MAGIC,
        "its first bytes are damaged, as happens when line endings are converted; mark it as a binary file"
    );
    let version = header.u32()?;
    if !(PLAIN..=LINKED_AND_COMPRESSED).contains(&version) {
        return Err(error!(
            Unsupported,
            "it has format version {version}, and this release reads versions {PLAIN} to {LINKED_AND_COMPRESSED}"
        ));
    }
    let (checksum, length) = (header.u32()?, header.u64()?);
    let body = header.take(length)?;
    ensure!(
        header.rest().is_empty(),
        "{} bytes follow its end",
        header.rest().len()
    );
    ensure!(
        crc32fast::hash(body) == checksum,
        "the checksum does not match, so the file is corrupt"
    );

    let expanded = matches!(version, COMPRESSED | LINKED_AND_COMPRESSED)
        .then(|| expand(body))
        .transpose()?;
    let mut body = Decoder {
        reader: Reader::new(expanded.as_deref().unwrap_or(body)),
        images: 0,
        has_links: version >= LINKED,
    };
    let units = body.list(MAX_IMAGES, "units", Decoder::unit)?;
    ensure!(body.reader.rest().is_empty(), "bytes follow the last unit");
    Ok(units)
}

fn expand(body: &[u8]) -> Result<Vec<u8>> {
    let mut body = Reader::new(body);
    let compressed = Compressed {
        codec: Codec::Zstd,
        size: body.u64()?,
        bytes: body.rest(),
    };
    compressed.expand()
}

struct Decoder<'a> {
    reader: Reader<'a>,
    images: usize,
    has_links: bool,
}

impl<'a> Decoder<'a> {
    fn flag(&mut self) -> Result<bool> {
        let flag = self.reader.u8()?;
        ensure!(flag <= 1, "a flag has the value {flag}");
        Ok(flag == 1)
    }

    fn bytes(&mut self, limit: usize) -> Result<&'a [u8]> {
        let length = limits::check(self.reader.u64()?, limit, "bytes")?;
        self.reader.take(length as u64)
    }

    fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes(MAX_SOURCE_BYTES)?)
            .map_err(|_| error!(InvalidImage, "a string is not UTF-8"))
    }

    fn pair(&mut self) -> Result<(&'a str, &'a str)> {
        Ok((self.text()?, self.text()?))
    }

    fn list<T>(
        &mut self,
        limit: usize,
        what: &str,
        read: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let count = limits::check(self.reader.u64()?, limit, what)?;
        (0..count).map(|_| read(self)).collect()
    }

    fn unit(&mut self) -> Result<Unit> {
        let mut source = self.flag()?.then(|| self.source()).transpose()?;
        if let Some(first) = source.take_if(|_| self.has_links) {
            let linked = self.list(MAX_IMAGES, "linked sources", Self::source)?;
            source = Some(linked.into_iter().fold(first, Source::link));
        }
        Ok(Unit::new(
            source,
            self.list(MAX_IMAGES, "images", Self::image)?,
        ))
    }

    fn source(&mut self) -> Result<Source> {
        let start = self.reader.rest().len();
        let (name, text) = self.pair()?;
        let fast_math = self.flag()?;
        let defines = self.list(MAX_SYMBOLS, "definitions", Self::pair)?;
        let headers = self.list(MAX_SYMBOLS, "headers", Self::pair)?;
        let instantiations = self.list(MAX_SYMBOLS, "instantiations", Self::text)?;
        let lengths = 8 * (5 + 2 * defines.len() + 2 * headers.len() + instantiations.len()) + 1;
        limits::check(
            start - self.reader.rest().len() - lengths,
            MAX_SOURCE_BYTES,
            "bytes of source",
        )?;

        let defines = defines
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        let source = Source::new(text)
            .name(name)
            .fast_math(fast_math)
            .with_defines(defines.collect());
        let source = headers
            .into_iter()
            .fold(source, |source, (name, text)| source.header(name, text));
        Ok(instantiations.into_iter().fold(source, Source::instantiate))
    }

    fn image(&mut self) -> Result<Image> {
        self.images = limits::check(self.images + 1, MAX_IMAGES, "images")?;
        let bytes = self.bytes(MAX_IMAGE_BYTES)?;
        let mut image = Format::detect(bytes)
            .and_then(|format| Image::parse_plain(format, bytes))
            .map_err(|error| error.within(format_args!("image {}", self.images)))?;
        for (name, symbol) in self.list(MAX_SYMBOLS, "aliases", Self::pair)? {
            image = image.with_alias(name, symbol);
        }
        for (symbol, codes) in self.list(MAX_SYMBOLS, "kernels", Self::pair)? {
            let kinds: Option<Vec<_>> = codes.bytes().map(ParamKind::from_code).collect();
            let kinds =
                kinds.ok_or_else(|| error!(InvalidImage, "a parameter has an unknown kind"))?;
            image.learn_kinds(symbol, &kinds);
        }
        Ok(image)
    }
}
