//! The device's memory, and copies and fills of it.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, ptr};

use super::machine;
use super::workers::{self, Pieces};
use crate::backend::{Fill, Transfer};
use crate::{Error, ErrorKind, Result};

/// The share of a copy or a fill that is worth waking a core for.
const PIECE_BYTES: usize = 2 << 20;

/// Zeroed pages, which take up memory only once they are touched.
pub(super) struct Mapping {
    start: usize,
    len: usize,
}

impl Mapping {
    /// For memory that will all be used, which the system may refuse to promise.
    pub fn commit(len: usize) -> io::Result<Self> {
        let mapping = Self::map(len, 0)?;
        if len >= 2 * PIECE_BYTES {
            // SAFETY: a hint, about our own pages.
            unsafe { libc::madvise(mapping.start().cast(), len, libc::MADV_HUGEPAGE) };
        }
        Ok(mapping)
    }

    /// For memory of which little will be used.
    pub fn reserve(len: usize) -> io::Result<Self> {
        Self::map(len, libc::MAP_NORESERVE | libc::MAP_STACK)
    }

    fn map(len: usize, flags: i32) -> io::Result<Self> {
        let (access, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        );
        // SAFETY: a new mapping, at an address of the system's choice.
        match unsafe { libc::mmap(ptr::null_mut(), len, access, flags, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self {
                start: start.expose_provenance(),
                len,
            }),
        }
    }

    pub fn start(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.start)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Makes any access to these whole pages fault. Fails when the process has too many mappings.
    pub fn forbid(&self, offsets: Range<usize>) -> bool {
        debug_assert!(offsets.end <= self.len);
        // SAFETY: the pages are ours, and no reference points into a mapping.
        unsafe {
            libc::mprotect(
                self.start().add(offsets.start).cast(),
                offsets.len(),
                libc::PROT_NONE,
            ) == 0
        }
    }

    /// Gives up ownership, until `from_raw`.
    pub fn into_raw(self) -> u64 {
        std::mem::ManuallyDrop::new(self).start as u64
    }

    /// # Safety
    ///
    /// `start` came from `into_raw` of a mapping of this length.
    pub unsafe fn from_raw(start: u64, len: usize) -> Self {
        Self {
            start: start as usize,
            len,
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are ours.
        unsafe { libc::munmap(self.start().cast(), self.len) };
    }
}

/// Linux promises more memory than it has, and kills the process that then uses it. Counting turns
/// that into an error.
static ALLOCATED: AtomicU64 = AtomicU64::new(0);

pub(super) fn free_bytes() -> u64 {
    machine::memory_bytes() - ALLOCATED.load(Ordering::Relaxed)
}

/// Counts `bytes` as allocated, if they fit and `allocate` succeeds.
pub(super) fn charge(bytes: usize, allocate: impl FnOnce() -> io::Result<u64>) -> Result<u64> {
    let total = machine::memory_bytes();
    let refuse = |why: String| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!("the CPU device cannot allocate {bytes} bytes: {why}"),
        )
    };
    let add = |used: u64| used.checked_add(bytes as u64).filter(|&used| used <= total);
    ALLOCATED
        .fetch_update(Ordering::Relaxed, Ordering::Relaxed, add)
        .map_err(|used| refuse(format!("{} of {total} are free", total - used)))?;
    allocate().map_err(|error| {
        refund(bytes);
        refuse(error.to_string())
    })
}

pub(super) fn refund(bytes: usize) {
    ALLOCATED.fetch_sub(bytes as u64, Ordering::Relaxed);
}

pub(super) fn pointer(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// # Safety
///
/// Both ranges are live, and do not overlap.
pub(super) unsafe fn copy(
    Transfer {
        to, from, bytes, ..
    }: Transfer,
) {
    // SAFETY: each piece lies inside both ranges.
    in_pieces(bytes, |offset, len| unsafe {
        pointer(to + offset).copy_from_nonoverlapping(pointer(from + offset), len)
    });
}

/// # Safety
///
/// The range is live.
pub(super) unsafe fn fill(Fill { to, value, bytes }: Fill) {
    // SAFETY: each piece lies inside the range.
    in_pieces(bytes, |offset, len| unsafe {
        pointer(to + offset).write_bytes(value, len)
    });
}

fn in_pieces(bytes: usize, work: impl Fn(u64, usize) + Sync) {
    let pieces = Pieces::new(bytes.div_ceil(PIECE_BYTES) as u64);
    workers::together((bytes / PIECE_BYTES) as u64, &|| {
        while let Some(piece) = pieces.share(u64::MAX) {
            let start = piece.start as usize * PIECE_BYTES;
            work(
                start as u64,
                bytes.min(piece.end as usize * PIECE_BYTES) - start,
            );
        }
    });
}

/// NaN in every float type, and -1 or the maximum in every integer type.
pub(super) const POISON: u8 = 0xff;
