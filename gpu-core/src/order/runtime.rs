//! The one way to reach a back end. It turns calls away once they have become unsafe or pointless.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use crate::backend::{Abilities, Backend, RawEvent, RawStream};
use crate::{Error, ErrorKind, Result, process};

pub(crate) struct Runtime {
    backend: ManuallyDrop<Box<dyn Backend>>,
    pub abilities: Abilities,
    /// `GPU_LAUNCH_BLOCKING`.
    pub blocking: bool,
    lost: OnceLock<Error>,
    /// The last few different kernels launched, newest first. Races only blur a hint.
    latest: [AtomicU64; 4],
    names: Mutex<HashMap<u64, String>>,
    /// Whether resizable graphs have been wanted, and whether the back end has been readied for them.
    resizing: [AtomicBool; 2],
}

impl Runtime {
    pub fn new(backend: Box<dyn Backend>) -> Self {
        let (mut abilities, blocking) =
            (backend.abilities(), process::switch("GPU_LAUNCH_BLOCKING"));
        abilities.unpooled |= process::switch("GPU_NO_POOL");
        abilities.graphs &= !blocking;
        abilities.branches &= abilities.graphs;
        abilities.early_start &= abilities.branches;
        Self {
            abilities,
            blocking,
            backend: ManuallyDrop::new(backend),
            lost: OnceLock::new(),
            latest: Default::default(),
            names: Mutex::default(),
            resizing: Default::default(),
        }
    }

    #[inline]
    pub fn call<T>(&self, call: impl FnOnce(&dyn Backend) -> Result<T>) -> Result<T> {
        let _call = process::Call::begin()?;
        self.call_locked(call)
    }

    /// Like `call`, without its two atomic operations, for one who holds a queue's lock.
    #[inline]
    pub fn call_locked<T>(&self, call: impl FnOnce(&dyn Backend) -> Result<T>) -> Result<T> {
        self.check()?;
        call(&**self.backend).map_err(|error| self.observe(error))
    }

    /// Fails with the first fatal error, if there has been one.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Keeps the first fatal error, since those after it say nothing of the cause.
    #[cold]
    pub fn observe(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::DeviceLost {
            return error;
        }
        let first = || {
            match self.latest_launches() {
            names if names.is_empty() => error.context("the device is lost"),
            names => error.context(format_args!(
                "the device is lost (latest launches, newest first: {}; GPU_LAUNCH_BLOCKING=1 finds the one at fault)",
                names.join(", ")
            )),
        }
        };
        self.lost.get_or_init(first).clone()
    }

    /// Waits for a stream whose work touches memory that is about to be handed back, even if the
    /// exit has begun since `_call` did. If the wait keeps failing, nothing more can be known about
    /// the device, so it counts as lost.
    pub unsafe fn settle(&self, _call: &process::Call, stream: RawStream) -> Result<()> {
        // SAFETY: the caller keeps the stream alive.
        let wait = || unsafe { self.backend.synchronize_stream(stream) };
        let unknown = |error: &Error| !error.is_fatal() && error.kind() != ErrorKind::KernelFault;
        let retried = wait().or_else(|error| if unknown(&error) { wait() } else { Err(error) });
        retried.map_err(|error| {
            self.observe(if unknown(&error) {
                error.with_kind(ErrorKind::DeviceLost)
            } else {
                error
            })
        })
    }

    /// Whether a resizable graph can be built with no wait for the device. Asking brings that about.
    pub fn resizes_at_once(&self) -> bool {
        self.resizing[0].store(true, Relaxed);
        self.resizing[1].load(Relaxed)
    }

    #[inline]
    pub fn wants_to_resize(&self) -> bool {
        self.resizing[0].load(Relaxed) && !self.resizing[1].load(Relaxed)
    }

    /// For a time when the device is idle. A failure shows when a graph is built.
    pub fn prepare_to_resize(&self) {
        let _ = self.call(|backend| backend.prepare_resizable_graphs());
        self.resizing[1].store(true, Relaxed);
    }

    /// Gives a kernel the number by which launches and batches know it.
    pub fn name_kernel(&self, name: &str) -> Result<u64> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id = NEXT.fetch_add(1, Relaxed);
        process::lock(&self.names)?.insert(id, name.to_owned());
        Ok(id)
    }

    pub fn forget_kernels(&self, ids: &[u64]) {
        if let Ok(mut names) = process::lock(&self.names) {
            ids.iter().for_each(|id| drop(names.remove(id)));
        }
    }

    #[inline]
    pub fn note_launch(&self, id: u64) {
        if self.latest[0].load(Relaxed) != id {
            self.note_change(id);
        }
    }

    #[inline(never)]
    fn note_change(&self, id: u64) {
        let mut carried = id;
        for slot in &self.latest {
            let previous = slot.load(Relaxed);
            if previous != carried {
                slot.store(carried, Relaxed);
            }
            if previous == id {
                return;
            }
            carried = previous;
        }
    }

    fn latest_launches(&self) -> Vec<String> {
        let Ok(names) = process::lock(&self.names) else {
            return Vec::new();
        };
        self.latest
            .iter()
            .filter_map(|id| names.get(&id.load(Relaxed)))
            .map(|name| format!("`{name}`"))
            .collect()
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if let (Ok(_call), Ok(())) = (process::Call::begin(), self.check()) {
            // SAFETY: this is the field's last use.
            unsafe { ManuallyDrop::drop(&mut self.backend) }
        }
    }
}

/// A back end's stream. Waits in progress and events share it, so that it outlasts them.
pub(crate) struct Handle {
    pub raw: RawStream,
    pub adopted: bool,
    runtime: Arc<Runtime>,
    is_spent: AtomicBool,
}

impl Handle {
    /// The stream must stay live for as long as the handle.
    pub unsafe fn new(runtime: &Arc<Runtime>, raw: RawStream, adopted: bool) -> Arc<Self> {
        Arc::new(Self {
            raw,
            adopted,
            runtime: runtime.clone(),
            is_spent: AtomicBool::new(false),
        })
    }

    pub fn record(self: &Arc<Self>, timed: bool) -> Result<Marker> {
        let runtime = self.runtime.clone();
        // SAFETY: the stream is live.
        let raw = runtime.call(|backend| unsafe { backend.record_event(self.raw, timed) })?;
        Ok(Marker {
            raw,
            runtime,
            _stream: (!self.adopted).then(|| self.clone()),
        })
    }

    /// Has the last holder destroy a stream of ours, which must be idle for good. Any other leaks.
    pub unsafe fn spend(&self) {
        self.is_spent.store(!self.adopted, Relaxed);
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if *self.is_spent.get_mut() {
            // SAFETY: the stream is ours and idle, and its events are gone.
            let destroy = |backend: &dyn Backend| unsafe { backend.destroy_stream(self.raw) };
            let _ = self.runtime.call(destroy);
        }
    }
}

/// A back end's event, destroyed on drop.
pub(crate) struct Marker {
    pub raw: RawEvent,
    runtime: Arc<Runtime>,
    _stream: Option<Arc<Handle>>,
}

impl Marker {
    pub fn wait(&self) -> Result<()> {
        // SAFETY: `self` keeps the event alive.
        let wait = |backend: &dyn Backend| unsafe { backend.synchronize_event(self.raw) };
        self.runtime.call(wait)
    }

    /// Makes later work on `stream`, which must be live and of the same device, wait for this.
    pub unsafe fn precede(&self, stream: RawStream) -> Result<()> {
        // SAFETY: `self` keeps the event alive, and the caller the stream.
        let wait = |backend: &dyn Backend| unsafe { backend.wait_event(stream, self.raw) };
        self.runtime.call(wait)
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and this is its last use.
        let _ = self
            .runtime
            .call(|backend| unsafe { backend.destroy_event(self.raw) });
    }
}
