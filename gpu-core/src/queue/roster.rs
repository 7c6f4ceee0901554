//! All of a device's queues: reusing their streams, waiting for them, and clearing up after them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::foreign::enter_other_library;
use super::node::Origin;
use super::slot::Slot;
use crate::backend::{Backend, RawStream};
use crate::order::{Claims, Garbage, Handle, Retired, Runtime, Stamp, Stamps, Timeline};
use crate::{Error, ErrorKind, Result, process};

/// Idle streams past this many are destroyed.
const MOST_SPARE: usize = 16;
/// Past this much garbage, whoever allocates frees it even if that means waiting for the device.
const MOST_GARBAGE: usize = 256 << 20;

pub(crate) struct Queues {
    pub runtime: Arc<Runtime>,
    pub(super) claims: Claims,
    retired: Arc<Retired>,
    /// By timeline.
    slots: boxcar::Vec<Arc<Slot>>,
    roster: Mutex<Roster>,
    leased: Arc<AtomicUsize>,
    spare: AtomicUsize,
}

#[derive(Default)]
struct Roster {
    /// The slots that have a stream.
    live: BTreeSet<usize>,
    /// Those of them that no queue holds, oldest first. They may still be busy.
    spare: VecDeque<usize>,
    vacant: BTreeSet<usize>,
}

impl Queues {
    pub fn new(backend: Box<dyn Backend>) -> Arc<Self> {
        Arc::new(Self {
            runtime: Arc::new(Runtime::new(backend)),
            claims: Claims::default(),
            retired: Arc::default(),
            slots: boxcar::Vec::new(),
            roster: Mutex::default(),
            leased: Arc::default(),
            spare: AtomicUsize::new(0),
        })
    }

    #[inline]
    pub(super) fn slot(&self, timeline: usize) -> &Arc<Slot> {
        &self.slots[timeline]
    }

    #[inline]
    pub fn timeline(&self, stamp: Stamp) -> &Arc<Timeline> {
        &self.slots[stamp.timeline].timeline
    }

    #[inline]
    pub fn has_finished(&self, stamp: Stamp) -> bool {
        self.timeline(stamp).has_finished(stamp.ticket)
    }

    pub(super) fn are_several(&self) -> bool {
        self.leased.load(Relaxed) > 1
    }

    fn live(&self) -> Result<SmallVec<[&Slot; 8]>> {
        let roster = process::lock(&self.roster)?;
        Ok(roster.live.iter().map(|at| &*self.slots[*at]).collect())
    }

    /// Finds a slot for a new queue. An `adopted` stream must stay live until it is given back.
    pub(super) unsafe fn lease(&self, adopted: Option<RawStream>) -> Result<usize> {
        self.runtime.check()?;
        let index = match adopted.is_none().then(|| self.idle_spare()).flatten() {
            Some(index) => index,
            None => {
                let create = || self.runtime.call(|backend| backend.create_stream());
                let raw = adopted.map_or_else(create, Ok)?;
                // SAFETY: a stream of ours lasts until its handle destroys it.
                self.occupy(unsafe { Handle::new(&self.runtime, raw, adopted.is_some()) })?
            }
        };
        let mut state = self.slots[index].lock()?;
        state.leased = true;
        (self.slots[index].timeline).hand_over(state.line.latest().ticket);
        drop(state);
        self.slots[index].exposed.store(adopted.is_some(), Relaxed);
        self.leased.fetch_add(1, Relaxed);
        Ok(index)
    }

    fn occupy(&self, handle: Arc<Handle>) -> Result<usize> {
        let vacant = process::lock(&self.roster)?.vacant.pop_first();
        let new = |index| Slot::new(index, &self.runtime, &self.retired, &self.leased);
        let index = vacant.unwrap_or_else(|| self.slots.push_with(new));
        if vacant.is_none() {
            process::watch(Arc::<Slot>::downgrade(&self.slots[index]))?;
        }
        let mut state = self.slots[index].lock()?;
        (state.raw, state.handle) = (handle.raw, Some(handle));
        drop(state);
        process::lock(&self.roster)?.live.insert(index);
        Ok(index)
    }

    fn idle_spare(&self) -> Option<usize> {
        // A second try gets past one stream that is stuck behind a long kernel.
        for _ in 0..2 {
            let index = process::lock(&self.roster).ok()?.spare.pop_front()?;
            // One that holds a failure stays spare until `synchronize` has reported it.
            let slot = &self.slots[index];
            if slot.poll(false) && slot.timeline.peek().is_ok() {
                self.spare.fetch_sub(1, Relaxed);
                return Some(index);
            }
            process::lock(&self.roster).ok()?.spare.push_back(index);
        }
        None
    }

    /// Ends a lease. On a failure the slot is never reused, which is a small leak.
    pub(super) fn give_back(&self, index: usize) -> Result<()> {
        let slot = &self.slots[index];
        self.leased.fetch_sub(1, Relaxed);
        let mut state = slot.lock()?;
        slot.flush(&mut state);
        state.batch.rest();
        state.batch.forget(None, &self.retired);
        state.leased = false;
        if slot.exposed.swap(false, Relaxed) {
            state.line.issue();
        }
        let (stream, ticket) = (state.handle()?, state.line.latest().ticket);
        drop(state);
        if stream.adopted {
            // SAFETY: the owner keeps the stream alive until this returns.
            let settled = unsafe { self.runtime.settle(&process::Call::begin()?, stream.raw) };
            slot.timeline.conclude(ticket, settled.map(|()| true))?;
            // The stream's owner sees its own failures.
            let _ = slot.timeline.report();
            self.vacate(index)?;
            // The owner may destroy the stream next, so other threads' waits on it have to be over.
            while Arc::strong_count(&stream) > 1 {
                std::thread::yield_now();
            }
        } else {
            self.spare.fetch_add(1, Relaxed);
            process::lock(&self.roster)?.spare.push_back(index);
        }
        self.tidy();
        Ok(())
    }

    /// Lets go of the stream of an idle slot that no queue holds.
    fn vacate(&self, index: usize) -> Result<()> {
        let mut state = self.slots[index].lock()?;
        state.line.reset();
        let stream = state.handle.take();
        drop(state);
        // SAFETY: the stream is idle, and nothing can be queued on it any more.
        stream.inspect(|stream| unsafe { stream.spend() });
        let mut roster = process::lock(&self.roster)?;
        roster.live.remove(&index);
        roster.vacant.insert(index);
        Ok(())
    }

    /// Waits on the host for these operations.
    pub fn wait_for(&self, mut stamps: impl Iterator<Item = Stamp>) -> Result<()> {
        stamps.try_for_each(|stamp| self.slots[stamp.timeline].wait_for(stamp.ticket))
    }

    /// Submits any of these operations that a batch holds.
    pub fn flush(&self, mut stamps: impl Iterator<Item = Stamp>) -> Result<()> {
        stamps.try_for_each(|Stamp { timeline, ticket }| {
            let slot = &self.slots[timeline];
            let state = slot.lock_before(ticket)?;
            state
                .into_iter()
                .for_each(|mut state| slot.flush(&mut state));
            Ok(())
        })
    }

    /// Stamps that cover all that is on any stream now, other libraries' work included. An operation
    /// that was choosing its way when this was called has been marked when it returns.
    pub fn everything(&self) -> Result<Stamps> {
        let latest = |slot: &Slot| {
            slot.lock().map(|mut state| match state.leased {
                true => state.line.issue(),
                false => state.line.latest(),
            })
        };
        self.live()?.into_iter().map(latest).collect()
    }

    /// Waits for every stream, and reports the first failure.
    pub fn synchronize(&self) -> Result<()> {
        let mut reported = Ok(());
        for slot in self.live()? {
            let state = slot.lock()?;
            if slot.exposed.load(Relaxed) || !slot.timeline.has_finished(state.line.latest().ticket)
            {
                slot.drain(state)?;
            }
            reported = reported.and(slot.timeline.report());
        }
        self.tidy();
        reported.and(self.runtime.check())
    }

    /// Makes the next wait for each stream fail.
    pub fn fail_all(&self, error: &Error) {
        let live = self.live().unwrap_or_default();
        live.iter()
            .for_each(|slot| slot.timeline.fail(error.clone()));
    }

    /// Submits all that any stream holds, for a library that may wait for the whole device.
    pub fn flush_all(&self) -> Result<()> {
        let flush = |slot: &Slot| slot.lock().map(|mut state| slot.flush(&mut state));
        self.live()?.into_iter().try_for_each(flush)
    }

    /// Calls another library with the device current. It may queue work on any stream that it knows,
    /// so those hold nothing back from here on.
    pub fn with_current<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        for slot in self.live()? {
            if slot.exposed.load(Relaxed) {
                slot.flush(&mut *slot.lock()?);
            }
        }
        let _inside = enter_other_library();
        let (mut work, mut result) = (Some(work), None);
        // The closure's error stays outside the call, where it could pass for this device's own.
        let mut once = || result = work.take().map(|work| work());
        self.runtime
            .call(|backend| backend.with_current(&mut once))?;
        let uncalled = "the back end's `with_current` did not call its closure";
        result.unwrap_or_else(|| Err(Error::new(ErrorKind::Backend, uncalled)))
    }

    /// Learns how far the streams have got, without waiting. Returns whether they are all idle.
    pub fn poll(&self) -> bool {
        let busy = |live: SmallVec<[&Slot; 8]>| live.iter().filter(|slot| !slot.poll(true)).count();
        self.live().is_ok_and(|live| busy(live) == 0)
    }

    /// Lets go of the cached graphs that launch one module's kernels, or else of them all.
    pub fn forget_graphs(&self, origin: Option<&Arc<Origin>>) -> Result<()> {
        for slot in self.live()? {
            let mut state = slot.lock()?;
            if origin.is_some_and(|origin| state.batch.holds_launches_from(origin)) {
                slot.flush(&mut state);
            }
            state.batch.forget(origin, &self.retired);
        }
        Ok(())
    }

    /// Destroys something once its users have finished, or leaks it if the device is lost first.
    pub fn retire(&self, garbage: Garbage, users: Stamps) {
        self.retired.add(garbage, users);
        self.tidy();
    }

    /// Destroys what can go without a wait. A GPU's runtime waits for all its kernels before it frees
    /// memory or a module, so those go only while the streams are idle.
    #[inline]
    pub fn tidy(&self) {
        if self.retired.weight() > 0 || self.spare.load(Relaxed) > MOST_SPARE {
            self.reap(false);
        }
        if self.runtime.wants_to_resize() && self.poll() {
            self.runtime.prepare_to_resize();
        }
    }

    /// Comes before an allocation, so that a program that never rests does not pile up garbage.
    pub fn make_way(&self) {
        self.reap(self.retired.weight() > MOST_GARBAGE);
    }

    /// Destroys all that is idle. Unless it `may_wait`, it is as [`tidy`](Self::tidy).
    pub fn reap(&self, may_wait: bool) {
        while self.spare.load(Relaxed) > MOST_SPARE
            && let Some(index) = self.idle_spare()
        {
            let _ = self.vacate(index);
        }
        if self.retired.weight() > 0 {
            let (may_wait, has_finished) = (self.poll() || may_wait, |at| self.has_finished(at));
            self.retired.reap(&self.runtime, may_wait, has_finished);
        }
    }

    /// Waits for the users of everything retired so far, and destroys it.
    pub fn reap_all(&self) {
        let _ = self.wait_for(self.retired.users().iter());
        self.reap(true);
    }

    /// Ends the streams of a device that is idle, and has no queues left.
    pub fn close(&self) -> Result<()> {
        let spare = std::mem::take(&mut process::lock(&self.roster)?.spare);
        spare.into_iter().try_for_each(|index| self.vacate(index))
    }
}
