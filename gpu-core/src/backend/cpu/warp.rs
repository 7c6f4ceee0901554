//! What the 32 threads of a warp are waiting for, and who may go on.

use std::ptr;

use super::abi::{self, LANES, for_lanes};
use super::convergence::{Pace, Watch};
use super::fibre::Context;

/// Each live lane is in exactly one of the other masks.
pub(super) struct Warp {
    /// Valid for live lanes, which is what makes the methods that use them sound.
    contexts: [*mut Context; LANES],
    /// Lanes that have exited, or that the block does not have, take part in nothing.
    live: u32,
    /// Has stopped, for a reason that has not been looked at yet.
    stopped: u32,
    /// Can go on, and has its result.
    ready: u32,
    at_barrier: u32,
    exchanging: u32,
    converging: u32,
    /// As images of version 1 do.
    asking_who_is_active: u32,
    /// The lanes whose contexts still form a chain. It is not one of the exclusive masks.
    chained: u32,
    /// The sum of the values given to the barrier.
    votes: u32,
    /// Whether it has asked that the other warps run before it goes on.
    makes_way: bool,
    watch: Watch,
}

impl Warp {
    pub const EMPTY: Self = Self {
        contexts: [ptr::null_mut(); LANES],
        live: 0,
        stopped: 0,
        ready: 0,
        at_barrier: 0,
        exchanging: 0,
        converging: 0,
        asking_who_is_active: 0,
        chained: 0,
        votes: 0,
        makes_way: false,
        watch: Watch::NEW,
    };

    /// Adds a lane that has just waited for the first time.
    ///
    /// # Safety
    ///
    /// `context` stays valid, and is used by nobody else, until the lane exits.
    pub unsafe fn admit(&mut self, lane: usize, context: *mut Context) {
        self.contexts[lane] = context;
        (self.chained, self.watch) = (0, Watch::NEW);
        self.live |= 1 << lane;
        self.stopped |= 1 << lane;
    }

    pub fn is_finished(&self) -> bool {
        self.live == 0
    }

    pub fn live_lanes(&self) -> u32 {
        self.live.count_ones()
    }

    pub fn is_ready(&self) -> bool {
        self.ready != 0
    }

    pub fn makes_way(&mut self) -> bool {
        std::mem::take(&mut self.makes_way)
    }

    pub fn votes(&self) -> u32 {
        self.votes
    }

    /// Links the ready lanes, of which there are some, into a chain that ends at `scheduler`, and returns its head. The
    /// caller must run it.
    pub fn chain(&mut self, scheduler: *mut Context) -> *mut Context {
        let ready = std::mem::take(&mut self.ready);
        self.stopped |= ready;
        if std::mem::replace(&mut self.chained, ready) == ready {
            return self.contexts[ready.trailing_zeros() as usize];
        }
        let mut head = scheduler;
        let mut link = &raw mut head;
        // SAFETY: ready lanes are live, and `link` points at `head` or into a live context.
        unsafe {
            for_lanes!(lane in ready => {
                *link = self.contexts[lane];
                link = &raw mut (**link).next;
            });
            *link = scheduler;
        }
        head
    }

    /// Looks at the lanes that have stopped, and completes the warp operations that can be.
    pub fn settle(&mut self, desperate: bool) -> Pace {
        let mut yielded = 0;
        for_lanes!(lane in self.stopped => {
            // SAFETY: stopped lanes are live.
            let context = unsafe { &*self.contexts[lane] };
            let bit = 1 << lane;
            match context.operation {
                abi::BARRIER => {
                    self.at_barrier |= bit;
                    self.votes += context.value;
                }
                abi::EXIT => self.live &= !bit,
                abi::SHUFFLE | abi::BALLOT => self.exchanging |= bit,
                abi::CONVERGE => self.converging |= bit,
                abi::ACTIVE_MASK => self.asking_who_is_active |= bit,
                operation => {
                    debug_assert_eq!(operation, abi::YIELD);
                    yielded |= bit;
                }
            }
        });
        self.stopped = 0;
        self.exchange();
        // Last, so that as many lanes as possible have converged.
        let mut pace = if yielded == 0 {
            Pace::Running
        } else {
            Pace::Polling
        };
        if self.ready == 0 && self.converging != 0 {
            // SAFETY: converging lanes are live, and wait in that operation.
            (self.ready, pace) = unsafe {
                self.watch
                    .release(&self.contexts, self.converging, desperate)
            };
            self.converging &= !self.ready;
        } else if self.ready == 0 {
            self.tell_who_is_active();
        }
        self.ready |= yielded;
        pace
    }

    fn exchange(&mut self) {
        let mut pending = self.exchanging;
        while pending != 0 {
            // SAFETY: exchanging lanes are live, and only those are reached.
            unsafe {
                let Context {
                    operation,
                    mask,
                    lane,
                    ..
                } = *self.contexts[pending.trailing_zeros() as usize];
                let (mut group, mut ballot, mut values) = (0, 0, [0; LANES]);
                for_lanes!(lane in pending => {
                    let context = &*self.contexts[lane];
                    if context.operation == operation && context.mask == mask {
                        group |= 1 << lane;
                        ballot |= (context.value & 1) << lane;
                        values[lane] = context.value;
                    }
                });
                pending &= !group;
                if mask & self.live & !group != 0 {
                    continue;
                }
                self.makes_way |= operation == abi::BALLOT && lane != 0;
                for_lanes!(lane in group => {
                    let context = &mut *self.contexts[lane];
                    let source = context.lane as usize % LANES;
                    if operation == abi::BALLOT {
                        context.value = ballot & mask;
                    } else if group >> source & 1 != 0 {
                        context.value = values[source];
                    }
                });
                self.exchanging &= !group;
                self.ready |= group;
            }
        }
    }

    fn tell_who_is_active(&mut self) {
        while self.asking_who_is_active != 0 {
            let asking = self.asking_who_is_active;
            let mut group = 0;
            // SAFETY: asking lanes are live.
            unsafe {
                let place = (*self.contexts[asking.trailing_zeros() as usize]).value;
                for_lanes!(lane in asking => { group |= u32::from((*self.contexts[lane]).value == place) << lane });
                for_lanes!(lane in group => { (*self.contexts[lane]).value = group });
            }
            self.asking_who_is_active &= !group;
            self.ready |= group;
        }
    }

    /// Lets the lanes at the barrier go on, with the sum of the whole block's votes.
    pub fn release(&mut self, votes: u32) {
        // A sum of zero is what each lane holds already.
        if votes != 0 {
            // SAFETY: lanes at the barrier are live.
            for_lanes!(lane in self.at_barrier => { unsafe { (*self.contexts[lane]).value = votes } });
        }
        self.ready = std::mem::take(&mut self.at_barrier);
        self.votes = 0;
    }

    /// A lane whose warp operation is incomplete, and the lanes that it lacks.
    pub fn stuck(&self) -> Option<(&Context, u32)> {
        // SAFETY: exchanging lanes are live.
        let context = |lane: usize| unsafe { &*self.contexts[lane] };
        let first =
            (self.exchanging != 0).then(|| context(self.exchanging.trailing_zeros() as usize))?;
        let mut absent = first.mask & self.live;
        for_lanes!(lane in self.exchanging => {
            if (context(lane).operation, context(lane).mask) == (first.operation, first.mask) {
                absent &= !(1 << lane);
            }
        });
        Some((first, absent))
    }
}
