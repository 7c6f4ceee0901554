//! One stream's tickets, what it already comes after, and the events that stand for its work.

use std::collections::VecDeque;
use std::sync::Arc;

use super::runtime::{Handle, Marker, Runtime};
use super::timeline::Timeline;
use super::tracker::{Stamp, Stamps};
use super::uses::Use;
use crate::Result;

const MOST_FENCES: usize = 64;

/// An event that completes with a ticket.
#[derive(Clone)]
pub(crate) struct Fence {
    pub ticket: u64,
    pub marker: Arc<Marker>,
}

pub(crate) struct Line {
    timeline: usize,
    /// The latest operation's ticket.
    issued: u64,
    /// For each other timeline, the latest ticket that this stream already comes after.
    seen: Vec<u64>,
    /// Oldest first.
    fences: VecDeque<Fence>,
}

impl Line {
    pub fn new(timeline: usize) -> Self {
        Self {
            timeline,
            issued: 0,
            seen: Vec::new(),
            fences: VecDeque::new(),
        }
    }

    /// Forgets the back end's stream, which is idle.
    pub fn reset(&mut self) {
        (self.seen, self.fences) = Default::default();
    }

    #[inline]
    pub fn latest(&self) -> Stamp {
        Stamp {
            timeline: self.timeline,
            ticket: self.issued,
        }
    }

    /// A ticket that stands for no work is harmless.
    #[inline]
    pub fn issue(&mut self) -> Stamp {
        self.issued += 1;
        self.latest()
    }

    #[inline]
    fn follows(&self, stamp: Stamp) -> bool {
        stamp.timeline == self.timeline || self.seen.get(stamp.timeline) >= Some(&stamp.ticket)
    }

    /// Notes that the stream has been made to wait for this.
    pub fn follow(&mut self, Stamp { timeline, ticket }: Stamp) {
        self.seen.resize(self.seen.len().max(timeline + 1), 0);
        self.seen[timeline] = self.seen[timeline].max(ticket);
        self.issue();
    }

    /// The other streams' operations that these uses must follow, and do not yet.
    pub fn conflicts(&self, uses: &[Use<'_>]) -> Result<Stamps> {
        let mut conflicts = Stamps::default();
        for used in uses {
            let earlier = used.tracker.before(used.access)?;
            let unseen = earlier.iter().filter(|stamp| !self.follows(*stamp));
            unseen.for_each(|stamp| conflicts.add(stamp));
        }
        Ok(conflicts)
    }

    /// Marks a use by the latest operation, unless it has a conflict.
    #[inline(always)]
    pub fn try_mark(&self, used: &Use<'_>) -> bool {
        let follows = |stamp| self.follows(stamp);
        used.tracker.try_mark(self.latest(), used.access, follows)
    }

    /// Marks a use by the latest operation, whose conflicts have been seen to.
    pub fn mark(&self, used: &Use<'_>) {
        let follows = |stamp| self.follows(stamp);
        used.tracker.mark(self.latest(), used.access, follows);
    }

    /// The earliest fence that completes no earlier than `ticket`.
    pub fn fence_after(&self, ticket: u64) -> Option<Fence> {
        let index = self.fences.partition_point(|fence| fence.ticket < ticket);
        self.fences.get(index).cloned()
    }

    /// Records a fence for the latest ticket, all of whose work must be on the stream.
    pub fn add_fence(&mut self, stream: &Arc<Handle>, timeline: &Timeline) -> Result<Fence> {
        let (ticket, marker) = (self.issued, Arc::new(stream.record(false)?));
        let fences = &mut self.fences;
        fences.retain(|fence| !timeline.has_finished(fence.ticket));
        if fences.len() == MOST_FENCES {
            // The oldest stays, as it is the first to show progress.
            fences.remove(1);
        }
        let fence = Fence { ticket, marker };
        fences.push_back(fence.clone());
        Ok(fence)
    }

    /// Learns how far a busy stream has got. Returns whether a fence is left to learn more from.
    pub fn pass_fences(&mut self, runtime: &Runtime, timeline: &Timeline) -> bool {
        while let Some(Fence { ticket, marker }) = self.fences.front() {
            // SAFETY: the marker keeps the event alive.
            let query = || runtime.call(|backend| unsafe { backend.query_event(marker.raw) });
            if !timeline.has_finished(*ticket)
                && !timeline.conclude(*ticket, query()).unwrap_or(false)
            {
                return true;
            }
            self.fences.pop_front();
        }
        false
    }
}
