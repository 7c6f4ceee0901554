//! Pinning memory, and counting it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::backend::Memory;
use crate::order::Runtime;

#[derive(Default)]
pub(crate) struct Pinned(AtomicUsize);

impl Pinned {
    pub fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn pin(&self, runtime: &Runtime, bytes: usize) -> Option<u64> {
        let address = runtime.call(|backend| backend.allocate(Memory::Pinned, bytes));
        address
            .ok()
            .inspect(|_| _ = self.0.fetch_add(bytes, Relaxed))
    }

    /// The range must be from `pin`, and idle.
    pub unsafe fn unpin(&self, runtime: &Runtime, address: u64, bytes: usize) {
        // SAFETY: the caller vouches for the range.
        let _ = runtime.call(|backend| unsafe { backend.free(Memory::Pinned, address, bytes) });
        self.0.fetch_sub(bytes, Relaxed);
    }
}

pub(super) fn host(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}
