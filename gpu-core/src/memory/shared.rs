//! The state that all of a device's handles share.

use std::fmt;
use std::mem::{forget, take};
use std::sync::{Arc, Mutex};

use super::pool::Pool;
use super::staging::{Lanes, Slots};
use crate::backend::Backend;
use crate::queue::Queues;
use crate::{DeviceInfo, Error, ErrorKind, Result, process};

pub(crate) struct Shared {
    pub queues: Arc<Queues>,
    pub info: DeviceInfo,
    pub pool: Pool,
    pub(super) slots: Slots,
    pub(super) lanes: Lanes,
    /// The devices, by index, whose memory this one can reach.
    pub peers: Mutex<Vec<u32>>,
}

impl Shared {
    pub fn new(backend: Box<dyn Backend>) -> Arc<Self> {
        Arc::new(Self {
            info: backend.info(),
            queues: Queues::new(backend),
            pool: Pool::default(),
            slots: Slots::default(),
            lanes: Lanes::default(),
            peers: Mutex::default(),
        })
    }

    #[inline]
    pub fn call<T>(&self, call: impl FnOnce(&dyn Backend) -> Result<T>) -> Result<T> {
        self.queues.runtime.call(call)
    }

    /// If `work` runs out of memory, gives back all that is idle and calls it again. Streams, events,
    /// code and kernels' stacks all take device memory, of which the pool may hold the last byte.
    #[inline]
    pub fn with_room<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        match work() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.pool.release(&self.queues).and_then(|()| work())
            }
            done => done,
        }
    }

    pub fn staging_bytes(&self) -> usize {
        self.slots.pinned.bytes() + self.lanes.pinned.bytes()
    }

    /// Refuses a handle that belongs to another device.
    #[inline]
    pub fn must_own(&self, owner: &Self, what: impl fmt::Display) -> Result<()> {
        if std::ptr::eq(self, owner) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{what} belongs to {owner}, but the stream to {self}"
        )))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let queues = &self.queues;
        let idle = (queues.everything()).and_then(|work| queues.wait_for(work.iter()));
        if process::check().is_err() {
            // Another thread may have been changing these when the process forked.
            forget((queues.clone(), take(&mut self.pool)));
            forget((take(&mut self.slots), take(&mut self.lanes)));
        } else if idle.is_ok() {
            let _ = self.pool.release(queues);
            self.slots.release(&queues.runtime);
            self.lanes.release(&queues.runtime);
            let _ = queues.close();
        } else if queues.runtime.check().is_ok() {
            // A graph may still be running the back end's own kernels, which it would unload.
            forget(queues.runtime.clone());
        }
    }
}

impl fmt::Display for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = &self.info;
        let (backend, index) = (info.backend, info.index);
        write!(f, "{backend}:{index} ({}, {})", info.name, info.target)
    }
}
