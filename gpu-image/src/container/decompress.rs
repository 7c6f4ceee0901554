use std::io::Read;

use ruzstd::decoding::StreamingDecoder;

use crate::Result;
use crate::error::{ensure, error};
use crate::limits::{self, MAX_DECOMPRESSED_BYTES};

#[derive(Clone, Copy)]
pub(crate) enum Codec {
    Lz4,
    Zlib,
    Zstd,
}

/// Compressed bytes, and the size that their container promises.
#[derive(Clone, Copy)]
pub(crate) struct Compressed<'a> {
    pub codec: Codec,
    pub bytes: &'a [u8],
    pub size: u64,
}

/// Checks the promised sizes of a whole file, before any of it is expanded.
pub(super) fn check_total<'a>(parts: impl Iterator<Item = Compressed<'a>>) -> Result<()> {
    let total = parts.map(|part| part.size).fold(0, u64::saturating_add);
    limits::check(total, MAX_DECOMPRESSED_BYTES, "decompressed bytes").map(drop)
}

impl Compressed<'_> {
    /// Expands to exactly the promised size, and never allocates for more than the bytes can give.
    pub fn expand(self) -> Result<Vec<u8>> {
        let size = limits::check(self.size, MAX_DECOMPRESSED_BYTES, "decompressed bytes")?;
        let expanded = match self.codec {
            Codec::Lz4 => lz4(self.bytes, size),
            Codec::Zlib => {
                miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(self.bytes, size + 1)
                    .map_err(|error| error.to_string())
            }
            Codec::Zstd => zstd(self.bytes, size),
        };
        let expanded = expanded.map_err(|why| {
            error!(
                InvalidImage,
                "its compressed data is cut short or corrupt: {why}"
            )
        })?;
        ensure!(
            expanded.len() == size,
            "its compressed data does not expand to the stated {size} bytes"
        );
        Ok(expanded)
    }
}

fn lz4(bytes: &[u8], size: usize) -> Result<Vec<u8>, String> {
    const GREATEST_RATIO: usize = 255;
    let size = size.min(bytes.len().saturating_mul(GREATEST_RATIO));
    let mut out = crate::limits::reserve(size).map_err(|error| error.to_string())?;
    out.resize(size, 0);
    let len =
        lz4_flex::block::decompress_into(bytes, &mut out).map_err(|error| error.to_string())?;
    out.truncate(len);
    Ok(out)
}

fn zstd(bytes: &[u8], size: usize) -> Result<Vec<u8>, String> {
    // The decoder fills its window before it yields a byte, so the window is held to the size
    // promised. Compressors round a window up to a power of two, and stream with up to 8 MiB.
    let window = (size as u64).next_power_of_two().max(8 << 20);
    let decoder = StreamingDecoder::new_with_max_window_size(bytes, window)
        .map_err(|error| error.to_string())?;
    let mut out = Vec::new();
    decoder
        .take(size as u64 + 1)
        .read_to_end(&mut out)
        .map_err(|error| error.to_string())?;
    Ok(out)
}
