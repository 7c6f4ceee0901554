use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::error;
use crate::{Result, limits};

/// Reads a whole file of at most `limit` bytes.
pub(crate) fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let cannot = |why: &dyn std::fmt::Display| error!(Io, "cannot read {}: {why}", path.display());
    let metadata = path.metadata().map_err(|e| cannot(&e))?;
    if metadata.is_dir() {
        return Err(cannot(&"it is a folder, not a file"));
    }
    // Opening a pipe can block for good, and a device may never end.
    if !metadata.is_file() {
        return Err(cannot(&"it is not a regular file"));
    }
    let check = |size| limits::check(size, limit, "bytes").map_err(|e| e.within(path.display()));
    let mut bytes =
        limits::reserve(check(metadata.len())?).map_err(|e| e.within(path.display()))?;
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|e| cannot(&e))?;
    check(bytes.len() as u64)?;
    Ok(bytes)
}
