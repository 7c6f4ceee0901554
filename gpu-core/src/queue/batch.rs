//! Deciding which nodes to hold back, and for how long.
//!
//! Inside `Stream::batch`, all are held until their piece is full. Outside it, a node is held only
//! while it continues a piece that has recurred, and the piece goes as soon as its last node comes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::alarm::Alarm;
use super::cache::Cache;
use super::footprint::Footprint;
use super::list::List;
use super::node::{Node, Origin};
use super::outlet::{Outlet, Tail};
use super::pattern::{Pattern, SHORTEST};
use crate::Result;
use crate::order::Retired;
use crate::process::ThreadToken;
use crate::trace::span;

/// A silence this long ends a run.
const PAUSE: Duration = Duration::from_micros(200);

/// Watching costs a launch a little. Where it finds nothing, so many launches pass before it resumes.
const LAUNCHES_ASIDE: u32 = 1 << 16;

/// A plain launch reads only the first three fields.
#[repr(C)]
pub(super) struct Batch {
    /// How many more launches run unwatched.
    aside: u32,
    pub tail: Tail,
    /// The thread inside `Stream::batch`. Other threads' work goes straight to the stream.
    owner: Option<ThreadToken>,
    /// Empty, or else all of the pattern's piece so far.
    pending: List,
    pattern: Pattern,
    cache: Cache,
    alarm: Alarm,
    /// When the program last got its turn back, or the hold began. `None` between runs.
    since: Option<Instant>,
    /// The program's own time over this piece, before `since`.
    busy: Duration,
}

impl Batch {
    pub fn new(alarm: Alarm) -> Self {
        Self {
            aside: 0,
            tail: Tail::default(),
            owner: None,
            pending: List::default(),
            pattern: Pattern::default(),
            cache: Cache::default(),
            alarm,
            since: None,
            busy: Duration::ZERO,
        }
    }

    /// Whether a launch is to run with no more ado.
    #[inline(always)]
    pub fn lets_pass(&mut self) -> bool {
        let passes = self.aside > 0 && self.owner.is_none();
        self.aside -= u32::from(passes);
        passes && !self.tail.is_in_use()
    }

    pub fn stand_aside(&mut self, out: &Outlet<'_>) {
        self.cut(out);
        self.aside = LAUNCHES_ASIDE;
    }

    pub fn is_open(&self) -> bool {
        self.owner.is_some()
    }

    #[inline]
    pub fn is_open_here(&self) -> bool {
        (self.owner).is_some_and(|owner| owner == ThreadToken::current())
    }

    /// Opens or closes it for this thread, after a cut.
    pub fn set_open(&mut self, open: bool) {
        self.owner = None;
        self.rest();
        self.owner = open.then(ThreadToken::current);
    }

    /// Notes, after a cut, that the program waits for the stream.
    pub fn rest(&mut self) {
        if self.owner.is_none() {
            self.pattern.rest();
            self.since = None;
        }
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        !self.pending.steps.is_empty()
    }

    #[inline]
    pub fn is_within_a_piece(&self) -> bool {
        self.pattern.len() > 0
    }

    pub fn holds_launches_from(&self, origin: &Arc<Origin>) -> bool {
        self.pending.launches_from(origin)
    }

    /// Holds a node or runs it. The error is the node's own.
    #[inline]
    pub fn offer(
        &mut self,
        out: &Outlet<'_>,
        node: &Node<'_>,
        print: &Footprint<'_>,
    ) -> Result<()> {
        // A call whose shape changes each time would keep the nodes around it from recurring.
        if let Some(call) = node.call_digest()
            && !self.pattern.knows_call(call)
        {
            let queued = self.pass(out, node, print);
            return queued.map(|()| self.pattern.note_call(call));
        }
        out.runtime.check()?;
        if self.owner.is_some() {
            self.pending.push(node, print);
            if self.pattern.push(node.identity(), print) {
                self.cut(out);
            }
            return Ok(());
        }
        if self.aside > 0 {
            return self.pass(out, node, print);
        }
        let was_pending = self.is_pending();
        let mut may_hold = was_pending;
        if !was_pending {
            match self.since.map(|since| (since, since.elapsed())) {
                Some((since, silence)) if silence < PAUSE => {
                    (self.since, self.busy) = (Some(since + silence), self.busy + silence);
                    may_hold = !self.is_within_a_piece();
                }
                // The system may have taken the thread away. The run keeps its count of places.
                Some(_) if self.pattern.expects(node.identity()) => {}
                _ => {
                    // The first node of a run may be the only one, so it never waits.
                    self.cut(out);
                    self.rest();
                    return self.pass(out, node, print);
                }
            }
        }
        let is_full = self.pattern.push(node.identity(), print);
        if may_hold
            && let Some(goes_on) = self.pattern.visit()
            && (was_pending || self.since.is_some_and(|now| self.alarm.set(now)))
        {
            self.pending.push(node, print);
            if is_full || !goes_on {
                self.cut(out);
            }
            return Ok(());
        }
        self.release(out, false);
        let queued = self.tail.run(out, node, print.reach);
        if is_full {
            self.cut(out);
        }
        self.since = Some(Instant::now());
        queued
    }

    /// Runs a node that is part of no piece.
    pub fn pass(&mut self, out: &Outlet<'_>, node: &Node<'_>, print: &Footprint<'_>) -> Result<()> {
        self.cut(out);
        let queued = self.tail.run(out, node, print.reach);
        self.since = Some(Instant::now());
        queued
    }

    /// Ends the piece, and submits what is held of it.
    pub fn cut(&mut self, out: &Outlet<'_>) {
        if !self.is_within_a_piece() {
            return;
        }
        let is_asked = self.owner.is_some();
        self.release(out, is_asked || self.pattern.is_whole());
        if !is_asked {
            self.pattern.learn(std::mem::take(&mut self.busy));
            if self.pattern.gives_up() {
                self.aside = LAUNCHES_ASIDE;
            }
        }
        self.pattern.cut();
    }

    /// Ends a hold that has lasted too long.
    pub fn ring(&mut self, out: &Outlet<'_>) {
        if self.alarm.is_due() {
            self.pattern.note_silence();
            self.release(out, self.pattern.is_whole());
            // The silence began no later than this, so the next node will not be held either.
            self.since = self.since.and_then(|now| now.checked_sub(PAUSE));
        }
    }

    /// Submits what is held. Whoever forced that may be another stream's user, so a failure is kept
    /// for this stream's own.
    fn release(&mut self, out: &Outlet<'_>, is_whole: bool) {
        if !self.is_pending() {
            return;
        }
        span!("submit", launches = self.pending.steps.len());
        self.alarm.clear();
        self.tail.close();
        let is_asked = self.owner.is_some();
        if !is_asked {
            self.busy += self.since.map_or(Duration::ZERO, |since| since.elapsed());
        }
        if is_whole && self.pending.steps.len() >= SHORTEST {
            (self.cache).submit(out, &mut self.pending, self.pattern.digest(), is_asked);
        } else {
            out.run(&self.pending);
        }
        self.pending.clear();
        self.since = Some(Instant::now());
    }

    /// Lets go of the cached graphs that launch one module's kernels, or else of all that was learnt.
    pub fn forget(&mut self, origin: Option<&Arc<Origin>>, retired: &Retired) {
        self.cache.forget(origin, retired);
        if origin.is_none() && !self.is_within_a_piece() {
            (self.pattern, self.aside) = (Pattern::default(), 0);
        }
    }
}
