//! The handles that programs hold.
//!
//! A handle is a serial number with its kind in the low bits, and is never dereferenced or reused.
//! So a wrong, stale or invented one is an error that says which.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::without_provenance_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, RwLock};

use gpu_core::{Event, Result, Stream};

use super::module::{Function, Module};
use crate::devices;
use crate::locks::{lock, read, write};

pub(crate) type Handle = *mut c_void;

/// An event that was never recorded counts as complete.
pub(crate) type Recorded = Arc<Mutex<Option<Event>>>;

pub(crate) static MODULES: Table<Arc<Module>> = Table::new(Kind::Module);
pub(crate) static FUNCTIONS: Table<Arc<Function>> = Table::new(Kind::Function);
pub(crate) static STREAMS: Table<Stream> = Table::new(Kind::Stream);
pub(crate) static EVENTS: Table<Recorded> = Table::new(Kind::Event);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Module,
    Function,
    Stream,
    Event,
}

const KINDS: [&str; 4] = ["a module", "a function", "a stream", "an event"];
/// Above every address, so that no pointer passes for a handle.
const FIRST: usize = 0x6d << 56;
static NEXT: AtomicUsize = AtomicUsize::new(FIRST);

pub(crate) struct Table<T> {
    kind: Kind,
    live: RwLock<BTreeMap<usize, T>>,
}

impl<T: Clone> Table<T> {
    const fn new(kind: Kind) -> Self {
        Self {
            kind,
            live: RwLock::new(BTreeMap::new()),
        }
    }

    pub fn insert(&self, object: T) -> Handle {
        let handle = NEXT.fetch_add(KINDS.len(), Relaxed) + self.kind as usize;
        write(&self.live).insert(handle, object);
        without_provenance_mut(handle)
    }

    pub fn get(&self, handle: Handle) -> Result<T> {
        let found = read(&self.live).get(&handle.addr()).cloned();
        found.map_or_else(|| self.reject(handle), Ok)
    }

    pub fn all(&self) -> Vec<T> {
        read(&self.live).values().cloned().collect()
    }

    /// The object is dropped by the caller, with no lock held.
    pub fn remove(&self, handle: Handle) -> Result<T> {
        let found = write(&self.live).remove(&handle.addr());
        found.map_or_else(|| self.reject(handle), Ok)
    }

    pub fn check_kind(&self, handle: Handle) -> Result<()> {
        let (wanted, given) = (
            KINDS[self.kind as usize],
            KINDS[handle.addr() % KINDS.len()],
        );
        if !(FIRST..NEXT.load(Relaxed)).contains(&handle.addr()) {
            refuse!(
                "expected {wanted}, but got {handle:p}, which is not a handle from this library"
            );
        }
        if wanted != given {
            refuse!("expected {wanted}, but got {given}");
        }
        Ok(())
    }

    #[cold]
    fn reject(&self, handle: Handle) -> Result<T> {
        self.check_kind(handle)?;
        refuse!(
            "got {} that has already been destroyed",
            KINDS[self.kind as usize]
        );
    }
}

/// gpu-core reuses the vendor's streams, so this seldom reaches the driver.
///
/// MLIR never destroys the streams that it joins, so a loop can leak any number. Past a limit, new
/// handles share a few streams. That only adds order, and a GPU has fewer queues than that anyway.
pub(crate) fn create_stream() -> Result<Handle> {
    const MOST_OWN: usize = 128;
    const SHARED: usize = 32;
    let gpu = devices::current()?;
    if read(&STREAMS.live).len() < MOST_OWN {
        return Ok(STREAMS.insert(gpu.device.stream()?));
    }
    let mut shared = lock(&gpu.shared_streams);
    let oldest = (shared.len() == SHARED).then(|| shared.pop_front());
    let stream = oldest.flatten().map_or_else(|| gpu.device.stream(), Ok)?;
    shared.push_back(stream.clone());
    Ok(STREAMS.insert(stream))
}

/// Null stands for the default stream of the calling thread's device.
pub(crate) fn stream(handle: Handle) -> Result<Stream> {
    match handle.is_null() {
        true => Ok(devices::current()?.default_stream.clone()),
        false => STREAMS.get(handle),
    }
}
