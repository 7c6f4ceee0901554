//! The state behind one queue, and what any thread may ask of it: a fence, a wait or a poll.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError, Weak};

use super::alarm::Alarm;
use super::batch::Batch;
use super::foreign::is_in_other_library;
use super::outlet::Outlet;
use crate::backend::RawStream;
use crate::order::{Fence, Handle, Line, Retired, Runtime, Timeline};
use crate::{Error, Result, process};

/// It lasts as long as the device, and serves one queue after another.
pub(super) struct Slot {
    pub runtime: Arc<Runtime>,
    pub retired: Arc<Retired>,
    pub timeline: Arc<Timeline>,
    /// Another library knows the raw stream, and may put work on it that has no ticket.
    pub exposed: AtomicBool,
    /// How many queues the device has.
    queues: Arc<AtomicUsize>,
    state: Mutex<State>,
}

/// In this order, all that a plain launch reads lies together.
#[repr(C)]
pub(super) struct State {
    pub landmark: Option<Landmark>,
    /// A queue holds the slot now.
    pub leased: bool,
    /// The handle's stream, where a launch finds it soonest.
    pub raw: RawStream,
    pub line: Line,
    pub batch: Batch,
    /// A vacant slot has none, and no unfinished work.
    pub handle: Option<Arc<Handle>>,
}

/// A last operation that others are likely to wait for. If a fence comes between it and the next,
/// they need not wait for that one too.
#[derive(Clone, Copy)]
pub(super) enum Landmark {
    /// Other streams may read it.
    Upload,
    /// The host may read or rewrite the memory. A run of launches on such memory counts as one.
    HostMemory { is_launch: bool },
}

impl State {
    pub fn handle(&self) -> Result<Arc<Handle>> {
        let gone = || Error::invalid("the stream has been handed back");
        self.handle.clone().ok_or_else(gone)
    }
}

impl process::Watched for Slot {
    fn is_locked(&self) -> bool {
        matches!(self.state.try_lock(), Err(TryLockError::WouldBlock))
    }
}

impl Slot {
    pub fn new(
        index: usize,
        runtime: &Arc<Runtime>,
        retired: &Arc<Retired>,
        queues: &Arc<AtomicUsize>,
    ) -> Arc<Self> {
        let alarm = |own: Weak<Self>| {
            Alarm::new(move || {
                if let Some(slot) = own.upgrade()
                    && let Ok(mut state) = slot.lock()
                {
                    let out = slot.outlet(&state);
                    state.batch.ring(&out);
                }
            })
        };
        Arc::new_cyclic(|own| Self {
            runtime: runtime.clone(),
            retired: retired.clone(),
            timeline: Arc::default(),
            exposed: AtomicBool::new(false),
            queues: queues.clone(),
            state: Mutex::new(State {
                line: Line::new(index),
                batch: Batch::new(alarm(own.clone())),
                landmark: None,
                leased: false,
                raw: RawStream(0),
                handle: None,
            }),
        })
    }

    #[inline]
    pub fn lock(&self) -> Result<MutexGuard<'_, State>> {
        process::lock(&self.state)
    }

    #[inline]
    pub fn outlet(&self, state: &State) -> Outlet<'_> {
        Outlet {
            runtime: &self.runtime,
            retired: &self.retired,
            timeline: &self.timeline,
            stream: state.raw,
            stamp: state.line.latest(),
            // Kernels that start early hold the device while they wait, so they must have it to
            // themselves. And all that is on their stream must be known.
            may_overlap: self.runtime.abilities.early_start
                && self.queues.load(Relaxed) == 1
                && !self.exposed.load(Relaxed)
                && !is_in_other_library(),
        }
    }

    /// Submits what the batch holds.
    #[inline]
    pub fn flush(&self, state: &mut State) {
        if state.batch.is_within_a_piece() {
            let out = self.outlet(state);
            state.batch.cut(&out);
        }
    }

    /// Records a fence for all the work so far.
    pub fn add_fence(&self, state: &mut State) -> Result<Fence> {
        self.flush(state);
        state.line.add_fence(&state.handle()?, &self.timeline)
    }

    /// Locks, unless `ticket` has finished, when the stream may even have been handed back.
    pub fn lock_before(&self, ticket: u64) -> Result<Option<MutexGuard<'_, State>>> {
        let unfinished = || !self.timeline.has_finished(ticket);
        let state = unfinished().then(|| self.lock()).transpose()?;
        Ok(state.filter(|_| unfinished()))
    }

    /// A fence that completes no earlier than `ticket`, unless that has finished.
    pub fn fence(&self, ticket: u64) -> Result<Option<Fence>> {
        let fence = self.lock_before(ticket)?.map(|mut state| {
            let recorded = state.line.fence_after(ticket);
            recorded.map_or_else(|| self.add_fence(&mut state), Ok)
        });
        fence.transpose()
    }

    /// Waits until `ticket` has finished. A fault in that work is kept in the timeline.
    pub fn wait_for(&self, ticket: u64) -> Result<()> {
        let Some(state) = self.lock_before(ticket)? else {
            return Ok(());
        };
        let Some(Fence { ticket, marker }) = state.line.fence_after(ticket) else {
            return self.drain(state);
        };
        let _stream = state.handle()?;
        drop(state);
        let waited = marker.wait().map(|()| true);
        self.timeline.conclude(ticket, waited).map(drop)
    }

    /// Waits for all that is on the stream, other libraries' work included.
    pub fn drain(&self, mut state: MutexGuard<'_, State>) -> Result<()> {
        self.flush(&mut state);
        state.batch.rest();
        state.batch.tail.close();
        let (stream, ticket) = (state.handle()?, state.line.latest().ticket);
        drop(state);
        let waited = (self.runtime)
            // SAFETY: the stream is not handed back or destroyed while its handle is shared.
            .call(|backend| unsafe { backend.synchronize_stream(stream.raw) });
        let waited = waited.map(|()| true);
        self.timeline.conclude(ticket, waited).map(drop)
    }

    /// Whether all the work has finished. It neither waits nor submits a batch. To `track` a stream
    /// is to leave a fence in it, so that later polls see progress even if it never goes idle.
    pub fn poll(&self, track: bool) -> bool {
        let Some(mut state) = process::try_lock(&self.state) else {
            return false;
        };
        let (ticket, holds) = (state.line.latest().ticket, state.batch.is_pending());
        // SAFETY: a slot with unfinished work has a live stream.
        let query = || (self.runtime).call(|backend| unsafe { backend.query_stream(state.raw) });
        if self.timeline.has_finished(ticket)
            || (!holds && self.timeline.conclude(ticket, query()).unwrap_or(false))
        {
            return true;
        }
        if track && !state.line.pass_fences(&self.runtime, &self.timeline) && !holds {
            let _ = self.add_fence(&mut state);
        }
        false
    }
}
