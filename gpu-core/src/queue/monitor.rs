//! Work that waits for other processes, which somebody has to watch.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;
use std::time::Instant;

use crate::order::{Marker, Runtime};
use crate::{Error, Result, process};

/// Nothing here takes a queue's lock, which a thread that waits for a peer may hold.
#[derive(Default)]
pub(crate) struct Monitor {
    /// An event after each piece of unfinished work, with the time from which it counts as waiting.
    pending: Mutex<VecDeque<(Instant, Arc<Marker>)>>,
    pub failure: OnceLock<Error>,
    pub watcher: OnceLock<Thread>,
}

impl Monitor {
    pub fn check(&self) -> Result<()> {
        self.failure
            .get()
            .map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Fails if the work may have been stopped before it was known of.
    pub fn add(&self, marker: Arc<Marker>) -> Result<()> {
        process::lock(&self.pending)?.push_back((Instant::now(), marker));
        self.watcher.get().inspect(|thread| thread.unpark());
        self.check()
    }

    pub fn waiting_since(&self, runtime: &Runtime) -> Option<Instant> {
        loop {
            let (since, marker) = process::lock(&self.pending).ok()?.front()?.clone();
            // SAFETY: the marker keeps the event alive.
            let is_done = runtime.call(|backend| unsafe { backend.query_event(marker.raw) });
            if matches!(is_done, Ok(false)) {
                return Some(since);
            }
            let mut pending = process::lock(&self.pending).ok()?;
            pending.pop_front_if(|first| Arc::ptr_eq(&first.1, &marker));
            pending.front_mut()?.0 = Instant::now();
        }
    }
}
