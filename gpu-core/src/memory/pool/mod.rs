//! The memory pool, in stream order.
//!
//! A freed block keeps the stamps of the work that used it, and its next buffer inherits them as
//! writes. The usual ordering then makes reuse safe: free on the same stream, one event on another.

mod free_list;
mod policy;

use std::sync::Mutex;

use free_list::Segment;
pub(crate) use free_list::{Block, Free};
pub use policy::PoolStats;
use policy::{Plan, Policy};

use crate::backend::Memory;
use crate::order::{Stamp, Stamps};
use crate::queue::{Queue, Queues};
use crate::{Error, ErrorKind, Result, process};

/// Reusing a block any sooner would tie together operations that could have overlapped.
const OPERATIONS_TO_REST: u64 = 16;

#[derive(Default)]
pub(crate) struct Pool(Mutex<Policy>);

impl Pool {
    pub fn stats(&self) -> Result<PoolStats> {
        Ok(process::lock(&self.0)?.stats)
    }

    pub fn set_limit(&self, queues: &Queues, limit: Option<usize>) -> Result<()> {
        let mut policy = process::lock(&self.0)?;
        policy.stats.limit = limit;
        let release = policy.shrink_to(limit.unwrap_or(usize::MAX));
        drop(policy);
        free(queues, release)
    }

    pub fn forget_peak(&self) -> Result<()> {
        let stats = &mut process::lock(&self.0)?.stats;
        stats.peak_live_bytes = stats.live_bytes;
        Ok(())
    }

    /// A block of at least `request` bytes, which `queue` will probably use first. After a failure,
    /// `scarce` takes any block and asks for the least.
    #[inline]
    pub fn take(
        &self,
        queues: &Queues,
        request: usize,
        queue: &Queue,
        scarce: bool,
    ) -> Result<Free> {
        let timeline = queue.index();
        let is_ready = |stamp: Stamp| stamp.timeline == timeline || queues.has_finished(stamp);
        let at_hand = |users: &Stamps| users.iter().all(is_ready);
        let mut policy = process::lock(&self.0)?;
        if queues.runtime.abilities.branches {
            let recent = queue.timeline().recent(OPERATIONS_TO_REST);
            let warmth = |users: &Stamps| {
                users
                    .iter()
                    .try_fold(0, |warmth, stamp| match stamp.timeline == timeline {
                        true => Some(stamp.ticket * u64::from(recent.contains(&stamp.ticket))),
                        false => queues.has_finished(stamp).then_some(warmth),
                    })
            };
            if let Some(free) = policy.take_rested(request, warmth) {
                return Ok(free);
            }
        }
        let plan = policy.plan(request, scarce, at_hand);
        drop(policy);
        match plan {
            Plan::Reuse(free) => Ok(free),
            Plan::Grow { bytes, release } => self.grow(queues, bytes, release, request),
            Plan::OverLimit(limit) => Err(Error::new(
                ErrorKind::OutOfMemory,
                format!("the pool's limit is {limit} bytes"),
            )),
        }
    }

    #[inline]
    pub fn put_back(&self, free: Free, request: usize) -> Result<()> {
        process::lock(&self.0).map(|mut policy| policy.put_back(free, request))
    }

    #[inline(never)]
    fn grow(
        &self,
        queues: &Queues,
        bytes: usize,
        release: Vec<Free>,
        request: usize,
    ) -> Result<Free> {
        crate::trace::span!("grow_pool", bytes);
        queues.make_way();
        let allocate = || (queues.runtime).call(|backend| backend.allocate(Memory::Device, bytes));
        let address = free(queues, release).and_then(|()| allocate());
        let mut policy = process::lock(&self.0)?;
        if address.is_err() {
            policy.stats.reserved_bytes = policy.stats.reserved_bytes.saturating_sub(bytes);
        }
        address.map(|address| policy.grown(Segment { address, bytes }, request))
    }

    /// Gives back every idle segment, and everything retired.
    pub fn release(&self, queues: &Queues) -> Result<()> {
        queues.reap_all();
        let release = process::lock(&self.0)?.shrink_to(0);
        free(queues, release)
    }
}

/// A segment whose users cannot be waited for is leaked.
fn free(queues: &Queues, segments: Vec<Free>) -> Result<()> {
    let free = |Free { block, users }: Free| {
        queues.wait_for(users.iter())?;
        (queues.runtime)
            // SAFETY: the block is a whole segment that has left the pool, and its users have finished.
            .call(|backend| unsafe { backend.free(Memory::Device, block.address, block.bytes) })
    };
    segments.into_iter().map(free).fold(Ok(()), Result::and)
}
