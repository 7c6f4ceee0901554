//! Bounds on the input. Each is checked before the memory that it guards is allocated, and
//! passing one gives [`ErrorKind::TooLarge`](crate::ErrorKind::TooLarge). Later releases may raise them.

use crate::Result;
use crate::error::error;

/// Bytes in a bundle, a fatbin or an offload bundle.
pub const MAX_BUNDLE_BYTES: usize = 2 << 30;

/// Bytes in one image.
pub const MAX_IMAGE_BYTES: usize = 1 << 30;

/// Bytes that the compressed parts of one file expand to, together.
pub const MAX_DECOMPRESSED_BYTES: usize = 1 << 30;

/// Bytes in a source, with its embedded headers, definitions and instantiations.
pub const MAX_SOURCE_BYTES: usize = 64 << 20;

/// Images in one file, and also units.
pub const MAX_IMAGES: usize = 1 << 16;

/// Kernels in one image, and also globals, aliases, and a source's headers and definitions.
pub const MAX_SYMBOLS: usize = 1 << 18;

/// Bytes in a symbol.
pub const MAX_NAME_BYTES: usize = 1 << 16;

/// Bytes that the parameters of one kernel take.
pub const MAX_PARAM_BYTES: usize = 1 << 20;

/// Levels of braces in PTX.
pub const MAX_NESTING: usize = 256;

/// Levels of arrays and maps in the metadata of an AMD kernel. Compilers write three.
pub const MAX_METADATA_NESTING: usize = 32;

/// Returns `value` if it is within `limit`. `what` is the plural of the thing counted.
pub(crate) fn check(value: impl TryInto<u64>, limit: usize, what: &str) -> Result<usize> {
    match value.try_into().unwrap_or(u64::MAX) {
        value if value <= limit as u64 => Ok(value as usize),
        value => Err(error!(
            TooLarge,
            "{value} {what} is past the limit of {limit}"
        )),
    }
}

/// Room for `bytes`. A size within the limits may still be more than this process may have.
pub(crate) fn reserve(bytes: usize) -> Result<Vec<u8>> {
    let mut room = Vec::new();
    room.try_reserve_exact(bytes)
        .map_err(|_| error!(TooLarge, "there is no memory for its {bytes} bytes"))?;
    Ok(room)
}
