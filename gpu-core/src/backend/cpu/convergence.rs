//! Decides which of a warp's lanes go on when they wait for one another's company.
//!
//! As on a GPU, the lanes that are furthest behind in the source run first. If those turn out to be
//! spinning, they may be waiting for the lanes ahead, which then run too.

use std::cmp::Ordering;
use std::ptr;

use super::abi::{self, LANES, Place, for_lanes};
use super::fibre::Context;

/// How many reads of volatile memory count as one poll.
const READS_IN_A_POLL: u32 = 64;
/// After how many polls lanes ahead are let go, if the state of those behind repeats, and if not.
const PATIENCE: (u32, u32) = (8, 4096);
/// The longest cycle of states that is recognised.
const LONGEST_CYCLE: u32 = 64;

/// What a warp or a block did in its turn, from the most hopeful to the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pace {
    Running,
    /// It looks at memory often, but may be computing.
    Polling,
    /// It goes round in circles until another thread writes.
    Spinning,
}

/// What is remembered of a warp's polls.
#[derive(Clone, Copy)]
pub(super) struct Watch {
    reads: u32,
    /// Polls for which lanes further on have been kept waiting.
    starved: u32,
    /// An earlier state, the polls since it was taken, and how many to wait for it to recur.
    state: u64,
    age: u32,
    span: u32,
    spinning: bool,
}

impl Watch {
    pub const NEW: Self = Self {
        reads: 0,
        starved: 0,
        state: 0,
        age: 0,
        span: 1,
        spinning: false,
    };

    /// Gives lanes among `waiting` their results, and returns those. Lanes that ask who is active
    /// get an answer without the lanes behind them only if the launch is `desperate`.
    ///
    /// # Safety
    ///
    /// The contexts of `waiting`, which is not empty, are suspended in [`abi::CONVERGE`].
    pub unsafe fn release(
        &mut self,
        contexts: &[*mut Context; LANES],
        waiting: u32,
        desperate: bool,
    ) -> (u32, Pace) {
        // SAFETY: the caller's promise covers every lane that these reach.
        unsafe {
            let (first, step) = earliest(contexts, waiting);
            let mut ahead = waiting & !first;
            self.reads += u32::from(step == abi::READ);
            let mut pace = Pace::Running;
            let mut released = first;
            if step == abi::POLL || self.reads == READS_IN_A_POLL {
                let [low, high] = [first.trailing_zeros(), first.ilog2()]
                    .map(|lane| fingerprint(&*contexts[lane as usize]));
                pace = self.poll(defined(low.rotate_left(7) ^ high ^ u64::from(first)));
                self.starved = self.starved.saturating_add(1);
                let patience = if pace == Pace::Spinning {
                    PATIENCE.0
                } else {
                    PATIENCE.1
                };
                while ahead != 0 && self.starved > patience {
                    let (group, step) = earliest(contexts, ahead);
                    ahead &= !group;
                    if step != abi::ASK || desperate {
                        for_lanes!(lane in group => { (*contexts[lane]).value = group });
                        released |= group;
                        // Lanes that only poll too are no sign of progress.
                        if !matches!(step, abi::READ | abi::POLL) {
                            pace = Pace::Polling;
                        }
                    }
                }
            }
            if waiting == first {
                self.starved = 0;
            }
            for_lanes!(lane in first => { (*contexts[lane]).value = first });
            (released, pace)
        }
    }

    /// Brent's way of finding a cycle.
    fn poll(&mut self, state: u64) -> Pace {
        (self.reads, self.age) = (0, self.age + 1);
        if state == self.state {
            (self.spinning, self.span, self.age) = (true, self.age, 0);
        } else if self.age >= self.span {
            (self.spinning, self.span) = (false, (2 * self.span).min(LONGEST_CYCLE));
            (self.state, self.age) = (state, 0);
        }
        if self.spinning {
            Pace::Spinning
        } else {
            Pace::Polling
        }
    }
}

/// The lanes that are furthest behind, and their step.
///
/// # Safety
///
/// As for [`Watch::release`].
unsafe fn earliest(contexts: &[*mut Context; LANES], lanes: u32) -> (u32, u32) {
    // SAFETY: a suspended thread's places lie on its stack.
    unsafe {
        let first = lanes.trailing_zeros() as usize % LANES;
        let (mut best, mut group) = (&*contexts[first], 1 << first);
        for_lanes!(lane in lanes & (lanes - 1) => {
            let context = &*contexts[lane];
            match compare(place(context), place(best)).then(context.lane.cmp(&best.lane)) {
                Ordering::Less => (best, group) = (context, 1 << lane),
                Ordering::Equal => group |= 1 << lane,
                Ordering::Greater => {}
            }
        });
        (group, best.lane)
    }
}

fn place(context: &Context) -> *const Place {
    ptr::with_exposed_provenance((context.mask as usize) << 32 | context.value as usize)
}

/// The outermost difference decides. With none, a thread still inside a call or a loop is behind.
///
/// # Safety
///
/// Each pointer is null or starts a chain of places.
unsafe fn compare(mut a: *const Place, mut b: *const Place) -> Ordering {
    let mut order = Ordering::Equal;
    // SAFETY: only pointers that are not null are followed.
    unsafe {
        while !a.is_null() && !b.is_null() {
            let (x, y) = (&*a, &*b);
            if x.depth > y.depth {
                (order, a) = (Ordering::Less, x.outer);
            } else if x.depth < y.depth {
                (order, b) = (Ordering::Greater, y.outer);
            } else {
                if x.trips != y.trips || x.at != y.at {
                    order = (x.trips, x.at).cmp(&(y.trips, y.at));
                }
                (a, b) = (x.outer, y.outer);
            }
        }
    }
    order
}

/// A hash of a thread's registers and variables, less the trips that its places count. A thread
/// that computes has a counter or a pointer among those, and one that spins need not.
///
/// # Safety
///
/// The context is suspended in [`abi::CONVERGE`].
unsafe fn fingerprint(context: &Context) -> u64 {
    /// Words from each end of the stack. What lies between is a large array.
    const ENDS: usize = 256;
    let weigh = |word: *const u32| {
        // SAFETY: each word is in the used part of the thread's stack, which is mapped. Only
        // compiled C++ wrote it, so that any bits will do.
        let value = unsafe { word.read_volatile() };
        u64::from(value).wrapping_mul((word.addr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1)
    };
    let (bottom, top) = (
        context.stack_pointer.cast::<u32>(),
        context.stack_top.cast::<u32>(),
    );
    let words = (top.addr() - bottom.addr()) / size_of::<u32>();
    let is_read = |index: usize| index < ENDS || index + ENDS >= words;
    let indexes = (0..words.min(ENDS)).chain(words.saturating_sub(ENDS).max(ENDS)..words);
    let mut sum = indexes.fold(0u64, |sum, index| {
        sum.wrapping_add(weigh(bottom.wrapping_add(index)))
    });
    let mut next = place(context);
    // SAFETY: the caller's promise.
    while let Some(place) = unsafe { next.as_ref() } {
        let trips = &raw const place.trips;
        if is_read(trips.addr().wrapping_sub(bottom.addr()) / size_of::<u32>()) {
            sum = sum.wrapping_sub(weigh(trips));
        }
        next = place.outer;
    }
    sum
}

/// Tells valgrind that a hash of words which were never written is meant to be looked at.
fn defined(mut hash: u64) -> u64 {
    const MAKE_MEM_DEFINED: usize = 0x4d43_0002;
    let request = [
        MAKE_MEM_DEFINED,
        (&raw mut hash).expose_provenance(),
        size_of::<u64>(),
        0,
        0,
        0,
    ];
    // SAFETY: the rotations add up to nothing, and the last instruction changes nothing. Valgrind
    // recognises the sequence, reads the request, and answers in the register that is named.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") &request, inout("rdx") 0usize => _,
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            in("x4") &request, inout("x3") 0usize => _,
        );
    }
    hash
}
