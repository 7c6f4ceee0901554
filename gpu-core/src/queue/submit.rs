//! One stream's queue, and its one entry.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};

use smallvec::SmallVec;

use super::capture::{self, Recorder};
use super::footprint::Footprint;
use super::foreign::{Foreign, is_in_other_library};
use super::node::Node;
use super::operation::Operation;
use super::plan::Part;
use super::roster::Queues;
use super::slot::{Landmark, Slot, State};
use crate::backend::{Direction, HostFn, RawStream};
use crate::order::{Claim, Stamp, Timeline, Use};
use crate::trace::span;
use crate::{Error, Result, process};

/// The right to queue one operation: its stream follows its conflicts, and its uses are marked.
type Turn<'a> = MutexGuard<'a, State>;

pub(crate) struct Queue {
    slot: Arc<Slot>,
    queues: Arc<Queues>,
    index: usize,
}

impl Queues {
    /// Keeps other threads from conflicting uses, for work that takes several turns or the host's.
    pub fn claim(&self, uses: &[Use<'_>]) -> Result<Option<Claim<'_>>> {
        process::check()?;
        capture::refuse_overtaking(uses)?;
        let is_needed = uses.iter().any(Use::is_aliased);
        is_needed.then(|| self.claims.claim(uses)).transpose()
    }
}

impl Queue {
    pub fn new(queues: &Arc<Queues>) -> Result<Self> {
        // SAFETY: no stream is adopted.
        unsafe { Self::over(queues, None) }
    }

    /// An `adopted` stream must outlive the queue.
    pub unsafe fn over(queues: &Arc<Queues>, adopted: Option<RawStream>) -> Result<Self> {
        // SAFETY: the queue's drop gives the stream back.
        let index = unsafe { queues.lease(adopted) }?;
        Ok(Self {
            slot: queues.slot(index).clone(),
            queues: queues.clone(),
            index,
        })
    }

    /// Runs, holds or records an operation that has been checked. `uses` must name all that it
    /// touches. Returns a stamp that it has finished by, which is of no use if it was recorded.
    #[inline(always)]
    pub fn submit<'u>(
        &self,
        operation: Operation<'_>,
        uses: impl Iterator<Item = Use<'u>> + Clone,
    ) -> Result<Stamp> {
        if let Operation::Node(node) = &operation
            && let Some(mut turn) = self.try_turn(uses.clone())
        {
            if matches!(node, Node::Launch { .. }) && turn.batch.lets_pass() {
                let queued = node.run(&self.slot.runtime, turn.raw);
                return queued.map(|()| turn.line.latest());
            }
            let offer = |print: &Footprint<'_>| self.hold_or_run(&mut turn, node, print);
            return Footprint::with(node.reach(), uses, offer);
        }
        if matches!(operation, Operation::Declare)
            && let Some(turn) = self.try_turn(uses.clone())
        {
            return Ok(turn.line.latest());
        }
        self.gather(operation, uses)
    }

    /// Takes a turn if that needs no more than this queue's lock, as it usually does.
    #[inline(always)]
    fn try_turn<'u>(&self, uses: impl Iterator<Item = Use<'u>>) -> Option<Turn<'_>> {
        let mut state = self.slot.lock().ok()?;
        if state.landmark.is_some() || capture::any_is_open() {
            return None;
        }
        state.line.issue();
        let clear = uses.fold(
            true,
            #[inline(always)]
            |clear, used| {
                clear && !(used.is_aliased() | used.on_host) && state.line.try_mark(&used)
            },
        );
        clear.then_some(state)
    }

    #[inline(never)]
    fn gather<'u>(
        &self,
        operation: Operation<'_>,
        uses: impl Iterator<Item = Use<'u>>,
    ) -> Result<Stamp> {
        let mut all = SmallVec::<[Use<'_>; 65]>::new();
        all.extend(uses);
        self.submit_any(operation, &all)
    }

    fn submit_any(&self, operation: Operation<'_>, uses: &[Use<'_>]) -> Result<Stamp> {
        let runtime = &self.slot.runtime;
        runtime.check().and(process::check())?;
        if capture::record(&self.slot, &operation, uses) {
            let timeline = self.index;
            return Ok(Stamp {
                timeline,
                ticket: 0,
            });
        }
        if !matches!(operation, Operation::Await(_)) {
            capture::refuse_overtaking(uses)?;
        }
        let mut claim = None;
        let mut turn = self.catch_up(uses, &mut claim)?;
        if let Operation::Replay(plan) = operation {
            plan.refuse_host_borrows()?;
        }
        self.pass_landmark(&mut turn, &operation, uses)?;
        let stamp = mark(&mut turn, uses);
        if !matches!(operation, Operation::Node(_) | Operation::Declare) {
            self.slot.flush(&mut turn);
            turn.batch.tail.close();
        }
        match operation {
            Operation::Node(node) => {
                let offer = |print: &Footprint<'_>| self.hold_or_run(&mut turn, &node, print);
                Footprint::with(node.reach(), uses.iter().copied(), offer).map(drop)
            }
            Operation::Foreign(foreign) => {
                self.replay(turn, &[Part::Foreign(foreign.clone())], uses)
            }
            Operation::Replay(plan) => self.replay(turn, &plan.parts, uses),
            Operation::Lend(work) => {
                let _again = MarkAgain(self, uses);
                self.lend(turn, work)
            }
            Operation::Stage(transfer) => Node::Copy(transfer).run(runtime, turn.raw),
            Operation::Signal(event, timed) => {
                (turn.handle()?.record(timed)).map(|marker| *event = Some(marker))
            }
            // SAFETY: the queue keeps its stream alive.
            Operation::Await(event) => unsafe { event.precede(turn.raw) },
            Operation::Notify(function) => self.notify(&turn, function),
            Operation::Mark | Operation::Declare => Ok(()),
        }?;
        Ok(stamp)
    }

    /// The one place where work is held back.
    #[inline(never)]
    fn hold_or_run(
        &self,
        turn: &mut State,
        node: &Node<'_>,
        print: &Footprint<'_>,
    ) -> Result<Stamp> {
        let (slot, out) = (&*self.slot, self.slot.outlet(turn));
        let (abilities, is_exposed) = (&slot.runtime.abilities, slot.exposed.load(Relaxed));
        let batches_itself = abilities.graphs && abilities.graph_updates && !is_exposed;
        let may_hold = match turn.batch.is_open() {
            true => turn.batch.is_open_here() && !(is_exposed && is_in_other_library()),
            false if batches_itself => !print.reach.is_seen && !is_in_other_library(),
            false => {
                turn.batch.stand_aside(&out);
                let queued = turn.batch.tail.run(&out, node, print.reach);
                return queued.map(|()| out.stamp);
            }
        };
        slot.timeline.note_issued(out.stamp.ticket);
        match may_hold && node.fits_a_batch(out.runtime) {
            true => turn.batch.offer(&out, node, print),
            false => turn.batch.pass(&out, node, print),
        }?;
        if matches!(node, Node::Write(..)) && !turn.batch.is_pending() && self.queues.are_several()
        {
            turn.landmark = Some(Landmark::Upload);
        }
        Ok(out.stamp)
    }

    /// Claims the uses if they need it, and makes the stream follow all that conflicts with them.
    fn catch_up<'a>(&'a self, uses: &[Use<'_>], claim: &mut Option<Claim<'a>>) -> Result<Turn<'a>> {
        loop {
            // A module gains an alias at any time, so this is asked under the lock, and anew.
            let state = self.slot.lock()?;
            if claim.is_none() && uses.iter().any(Use::is_aliased) {
                drop(state);
                *claim = Some(self.queues.claims.claim(uses)?);
                continue;
            }
            let conflicts = state.line.conflicts(uses)?;
            if conflicts.iter().next().is_none() {
                return Ok(state);
            }
            drop(state);
            conflicts.iter().try_for_each(|stamp| self.follow(stamp))?;
        }
    }

    /// Makes this stream's later work wait for another stream's operation.
    fn follow(&self, mut stamp: Stamp) -> Result<()> {
        let other = self.queues.slot(stamp.timeline);
        let fence = other.fence(stamp.ticket)?;
        let mut state = self.slot.lock()?;
        if let Some(fence) = fence {
            self.slot.flush(&mut state);
            // SAFETY: the queue keeps its stream alive.
            unsafe { fence.marker.precede(state.raw) }?;
            stamp.ticket = fence.ticket;
        } else if let Err(error) = other.timeline.peek()
            && !other.timeline.has_failed_for_another(stamp.ticket)
        {
            // The work that this stream builds on may be what failed.
            self.slot.timeline.fail(error);
        }
        state.line.follow(stamp);
        Ok(())
    }

    /// Fences the last operation off from this one if that is likely to pay, and notes the same of this.
    fn pass_landmark(
        &self,
        state: &mut State,
        next: &Operation<'_>,
        uses: &[Use<'_>],
    ) -> Result<()> {
        let is_launch = matches!(next, Operation::Node(Node::Launch { .. }));
        let on_host = uses.iter().any(|used| used.on_host);
        let pays = match state.landmark {
            Some(Landmark::Upload) => is_launch && self.queues.are_several(),
            Some(Landmark::HostMemory { is_launch: was }) => !(was && is_launch && on_host),
            None => false,
        };
        let last = state.line.latest().ticket;
        if pays && !state.batch.is_pending() && !self.slot.timeline.has_finished(last) {
            state
                .line
                .add_fence(&state.handle()?, &self.slot.timeline)?;
        }
        state.landmark = match next {
            _ if on_host => Some(Landmark::HostMemory { is_launch }),
            Operation::Stage(copy) if copy.direction == Direction::HostToDevice => {
                Some(Landmark::Upload)
            }
            _ => None,
        };
        Ok(())
    }

    /// The claim on `uses` makes one turn of all the parts, though the lock is let go for closures.
    fn replay<'a>(&'a self, turn: Turn<'a>, parts: &[Part], uses: &[Use<'_>]) -> Result<()> {
        let mut again = None;
        let mut held = Some(turn);
        for part in parts {
            let turn = held.take().map_or_else(|| self.resume(), Ok)?;
            match part {
                Part::Nodes(nodes) => nodes.run(turn.raw, turn.line.latest())?,
                Part::Foreign(foreign @ Foreign { on_host: true, .. }) => {
                    self.notify(&turn, foreign.host_function(turn.raw, self.timeline()))?
                }
                Part::Foreign(foreign) => {
                    again.get_or_insert_with(|| MarkAgain(self, uses));
                    self.lend(turn, &mut |raw| (foreign.function)(raw, &foreign.pointers))?;
                    continue;
                }
            }
            held = Some(turn);
        }
        Ok(())
    }

    fn resume(&self) -> Result<Turn<'_>> {
        let mut state = self.slot.lock()?;
        self.slot.flush(&mut state);
        state.batch.tail.close();
        state.line.issue();
        Ok(state)
    }

    /// Calls `work` with no lock held, since it may use this crate too.
    fn lend(&self, turn: Turn<'_>, work: &mut dyn FnMut(RawStream) -> Result<()>) -> Result<()> {
        span!("foreign");
        let stream = turn.raw;
        drop(turn);
        self.queues.with_current(|| work(stream))
    }

    fn notify(&self, turn: &State, function: HostFn) -> Result<()> {
        // SAFETY: the queue keeps its stream alive, and a `HostFn` keeps its own promises.
        (self.slot.runtime).call(|backend| unsafe { backend.enqueue_host(turn.raw, function) })
    }

    /// Holds back the launches that `work` submits, where graphs would pay.
    pub fn batch<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        /// Ends the outermost batch, on an error or a panic too.
        struct Close<'a>(&'a Slot);
        impl Drop for Close<'_> {
            fn drop(&mut self) {
                if let Ok(mut state) = self.0.lock() {
                    self.0.flush(&mut state);
                    state.batch.set_open(false);
                }
            }
        }
        let open = |mut state: Turn<'_>| {
            let is_free = !state.batch.is_open();
            if is_free {
                self.slot.flush(&mut state);
                state.batch.set_open(true);
            }
            is_free
        };
        if !(self.slot.runtime.abilities.graphs && open(self.slot.lock()?)) {
            return work();
        }
        let close = Close(&self.slot);
        let value = work()?;
        drop(close);
        self.queues.tidy();
        Ok(self.timeline().report().map(|()| value)?)
    }

    /// Starts to record the operations that this thread submits.
    pub fn capture(&self) -> Result<Recorder> {
        process::check()?;
        Ok(Recorder::new(&self.queues, &self.slot))
    }

    pub fn is_recording(&self) -> bool {
        capture::is_open(&self.slot)
    }

    /// Refuses something that has no meaning in a graph.
    pub fn outside_capture(&self, what: &str) -> Result<()> {
        if self.is_recording() {
            return Err(Error::invalid(format!(
                "{what} cannot be part of a capture, where nothing runs; do it after replaying the graph"
            )));
        }
        Ok(())
    }

    /// Comes before an allocation, so that it finds the temporaries that a capture is done with.
    #[inline]
    pub fn recycle(&self) {
        if capture::any_is_open() {
            capture::recycle(&self.slot);
        }
    }

    /// Waits for all the work on the stream, and reports the first failure in it.
    pub fn synchronize(&self) -> Result<()> {
        self.outside_capture("a wait")?;
        self.slot.drain(self.slot.lock()?)?;
        self.queues.tidy();
        self.timeline().report()
    }

    /// Submits an operation that touches borrowed memory, and waits for it even if the exit begins.
    pub fn submit_and_settle(&self, operation: Operation<'_>, used: Use<'_>) -> Result<()> {
        let call = process::Call::begin()?;
        let stream = self.slot.lock().map(|mut state| {
            self.slot.flush(&mut state);
            state.batch.rest();
            state.raw
        })?;
        let stamp = self.submit(operation, [used].into_iter())?;
        // SAFETY: the queue keeps its stream alive.
        let settled = unsafe { self.slot.runtime.settle(&call, stream) }.map(|()| true);
        self.timeline().conclude(stamp.ticket, settled).map(drop)
    }

    /// The stream, for another library. Nothing is held back when this returns.
    pub fn expose(&self) -> Result<RawStream> {
        self.slot.exposed.store(true, Relaxed);
        self.resume().map(|turn| turn.raw)
    }

    /// The number of its timeline.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    pub fn timeline(&self) -> &Arc<Timeline> {
        &self.slot.timeline
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let _ = self.queues.give_back(self.index);
    }
}

/// Gives an operation its ticket, once its stream follows all its conflicts.
fn mark(state: &mut State, uses: &[Use<'_>]) -> Stamp {
    let stamp = state.line.issue();
    uses.iter().for_each(|used| state.line.mark(used));
    stamp
}

/// Another thread may wait for an operation's ticket before its closure has queued anything, so the
/// uses get a second one afterwards, on an error or a panic too.
struct MarkAgain<'a>(&'a Queue, &'a [Use<'a>]);

impl Drop for MarkAgain<'_> {
    fn drop(&mut self) {
        if let Ok(mut turn) = self.0.catch_up(self.1, &mut None) {
            mark(&mut turn, self.1);
        }
    }
}
