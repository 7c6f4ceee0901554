//! Which block serves a request, and when the pool grows or shrinks. No back end is called here.
//!
//! Small requests are carved from shared segments. A large one gets a segment to itself, which is
//! never split: a small survivor could otherwise pin a huge segment for good.

use super::free_list::{Block, Free, FreeList, Segment};
use crate::order::Stamps;

const MIB: usize = 1 << 20;
const ALIGNMENT: usize = 256;
const LARGEST_SMALL: usize = 4 * MIB;
const SMALL_SEGMENT: usize = 16 * MIB;
/// The tiniest requests get smaller segments, so that each survivor among them pins less.
const LARGEST_TINY: usize = 128 << 10;
const TINY_SEGMENT: usize = 2 * MIB;
const RECENT_BLOCKS: usize = 512;
/// Kernels on larger buffers fill the device, and gain nothing from overlapping.
const LARGEST_RESTED: usize = MIB;
const BINS: usize = 256;

/// What a device's memory pool holds.
///
/// ```
/// let device = gpu_core::Device::open("cpu")?;
/// drop(device.stream()?.zeros::<u8>(1000)?);
/// assert_eq!(device.pool_stats()?.live_bytes, 0);
/// device.trim()?;
/// assert_eq!(device.pool_stats()?.reserved_bytes, 0);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// The size of all the buffers that have come from the pool.
    pub live_bytes: usize,
    /// The most that `live_bytes` has been since the last [`trim`](crate::Device::trim).
    pub peak_live_bytes: usize,
    /// The device memory that the pool holds, in use or not.
    pub reserved_bytes: usize,
    /// What [`set_pool_limit`](crate::Device::set_pool_limit) set.
    pub limit: Option<usize>,
    /// How many times the pool has asked the back end for memory.
    pub driver_allocations: u64,
    /// The host memory that is pinned for staging copies, at most 40 MiB.
    pub staging_bytes: usize,
}

#[derive(Default)]
pub(super) struct Policy {
    /// Blocks freed lately and not yet merged. A loop asks for the same sizes again, and finds them here.
    recent: Vec<Vec<Free>>,
    recent_count: usize,
    small: FreeList,
    large: FreeList,
    pub(super) stats: PoolStats,
}

pub(super) enum Plan {
    Reuse(Free),
    /// Give back `release`, then get a segment of `bytes`. The statistics already say so.
    Grow {
        bytes: usize,
        release: Vec<Free>,
    },
    OverLimit(usize),
}

/// Rounds up by at most a sixteenth, so that similar sizes share blocks.
fn rounded(request: usize) -> usize {
    request.next_multiple_of((request.next_power_of_two() / 32).clamp(ALIGNMENT, 2 * MIB))
}

/// Spreads the rounded sizes over the bins of `Policy::recent`: by magnitude, then by the next four bits.
#[inline]
fn bin(size: usize) -> usize {
    let magnitude = size.ilog2() as usize;
    (magnitude << 4 | (size >> (magnitude - 4) & 15)) % BINS
}

impl Policy {
    /// Finds room for `request` bytes. `at_hand` says whether a block can be used without waiting
    /// for another stream. After a failure to grow, `scarce` takes any block and asks for the least.
    #[inline]
    pub(super) fn plan(
        &mut self,
        request: usize,
        scarce: bool,
        at_hand: impl Fn(&Stamps) -> bool,
    ) -> Plan {
        let size = rounded(request);
        if let Some(bin) = self.recent.get_mut(bin(size))
            && let Some(index) = bin
                .iter()
                .rev()
                .take(16)
                .position(|free| free.block.bytes == size && at_hand(&free.users))
        {
            let free = bin.swap_remove(bin.len() - 1 - index);
            self.recent_count -= 1;
            self.count_live(request);
            return Plan::Reuse(free);
        }
        self.search(request, size, scarce, &at_hand)
    }

    /// Prefers a block that has had a rest: one whose `warmth` is 0. That is `None` if it is not at hand.
    ///
    /// The choice does not depend on the order in which blocks came back, so each turn of a loop gets
    /// the same addresses, and its graphs need no patching. The pool never grows for this.
    #[inline]
    pub(super) fn take_rested(
        &mut self,
        request: usize,
        warmth: impl Fn(&Stamps) -> Option<u64>,
    ) -> Option<Free> {
        let size = Some(rounded(request)).filter(|size| *size <= LARGEST_RESTED)?;
        let bin = self.recent.get_mut(bin(size))?;
        let (mut best, mut index) = (u128::MAX, None);
        for (at, free) in bin.iter().enumerate().skip(bin.len().saturating_sub(64)) {
            let warm = warmth(&free.users).filter(|_| free.block.bytes == size);
            let rank = warm.map_or(u128::MAX, |it| {
                u128::from(it) << 64 | u128::from(free.block.address)
            });
            if rank < best {
                (best, index) = (rank, Some(at));
            }
        }
        let (warm, index) = (best >> 64, index?);
        let has_slack = self.small.bytes >= TINY_SEGMENT / 4 + 8 * size;
        if warm > 0
            && has_slack
            && let Some(free) = (self.small).take(size..=usize::MAX, |it| warmth(it) == Some(0))
        {
            return Some(self.carve(free, request));
        }
        let free = bin.swap_remove(index);
        self.recent_count -= 1;
        self.count_live(request);
        Some(free)
    }

    fn search(
        &mut self,
        request: usize,
        size: usize,
        scarce: bool,
        at_hand: &dyn Fn(&Stamps) -> bool,
    ) -> Plan {
        // Merging would empty the bins, so it waits until there is no other room.
        if size <= LARGEST_SMALL
            && let Some(free) = self.small.take(size..=usize::MAX, at_hand)
        {
            return Plan::Reuse(self.carve(free, request));
        }
        self.merge_recent();
        let PoolStats {
            live_bytes,
            reserved_bytes,
            limit,
            ..
        } = self.stats;
        let peak = self
            .stats
            .peak_live_bytes
            .max(live_bytes.saturating_add(request));
        let budget = limit.unwrap_or(peak.saturating_add(peak / 4).saturating_add(64 * MIB));
        let is_small = size <= LARGEST_SMALL;
        // Under a tight limit, one shared segment must not crowd out the large requests.
        let usual = if size <= LARGEST_TINY {
            TINY_SEGMENT
        } else {
            SMALL_SEGMENT
        };
        let shared = limit.map_or(usual, |limit| {
            rounded(limit / 16).clamp(size.min(usual), usual)
        });
        let mut bytes = if is_small && !scarce { shared } else { size };
        let may_grow = !scarce && reserved_bytes.saturating_add(bytes) <= budget;

        // Slack inside blocks that are in use cannot be given back, so it has a budget of its own.
        let slack = reserved_bytes.saturating_sub(live_bytes + self.large.bytes);
        let loosest = size.saturating_add((peak / 6 + 32 * MIB).saturating_sub(slack));
        let (list, close, loose) = match is_small {
            true => (&mut self.small, usize::MAX, usize::MAX),
            false => (
                &mut self.large,
                loosest.min(size.saturating_add(size / 8)),
                loosest,
            ),
        };
        let mut found = list.take(size..=close, at_hand);
        if found.is_none() && !may_grow {
            found = list
                .take(size..=loose, at_hand)
                .or_else(|| list.take(size..=loose, |_| true));
        }
        if let Some(free) = found {
            return Plan::Reuse(self.carve(free, request));
        }

        let busy = reserved_bytes
            - self
                .idle_segments()
                .iter()
                .map(|segment| segment.bytes)
                .sum::<usize>();
        if let Some(limit) = limit {
            bytes = bytes.min(limit.saturating_sub(busy) / ALIGNMENT * ALIGNMENT);
            if bytes < request {
                return Plan::OverLimit(limit);
            }
        }
        let release = self.shrink_to(budget.saturating_sub(bytes));
        self.stats.reserved_bytes = self.stats.reserved_bytes.saturating_add(bytes);
        Plan::Grow { bytes, release }
    }

    /// Takes in the segment that a [`Plan::Grow`] asked for.
    pub(super) fn grown(&mut self, segment: Segment, request: usize) -> Free {
        self.stats.driver_allocations += 1;
        self.recent.resize_with(BINS, Vec::new);
        self.carve(
            Free {
                block: Block::whole(segment),
                users: Stamps::default(),
            },
            request,
        )
    }

    fn carve(&mut self, mut free: Free, request: usize) -> Free {
        self.count_live(request);
        let size = rounded(request);
        if size <= LARGEST_SMALL && free.block.bytes > size {
            let rest = Block {
                address: free.block.address + size as u64,
                bytes: free.block.bytes - size,
                ..free.block
            };
            self.small.insert(Free {
                block: rest,
                users: free.users.clone(),
            });
            free.block.bytes = size;
        }
        free
    }

    #[inline]
    fn count_live(&mut self, request: usize) {
        self.stats.live_bytes += request;
        self.stats.peak_live_bytes = self.stats.peak_live_bytes.max(self.stats.live_bytes);
    }

    #[inline]
    pub(crate) fn put_back(&mut self, free: Free, request: usize) {
        if self.recent_count == RECENT_BLOCKS {
            self.merge_recent();
        }
        self.stats.live_bytes -= request;
        self.recent_count += 1;
        self.recent[bin(free.block.bytes)].push(free);
    }

    fn merge_recent(&mut self) {
        if std::mem::take(&mut self.recent_count) == 0 {
            return;
        }
        for free in self.recent.iter_mut().flat_map(|bin| bin.drain(..)) {
            if free.block.bytes <= LARGEST_SMALL {
                &mut self.small
            } else {
                &mut self.large
            }
            .insert(free);
        }
    }

    fn idle_segments(&self) -> Vec<Segment> {
        self.small
            .idle_segments()
            .chain(self.large.idle_segments())
            .collect()
    }

    /// Takes out idle segments, as few as will do, until the pool holds `target` bytes or has none.
    pub(super) fn shrink_to(&mut self, target: usize) -> Vec<Free> {
        self.merge_recent();
        let mut idle = self.idle_segments();
        idle.sort_unstable_by_key(|segment| segment.bytes);
        let mut release = Vec::new();
        while self.stats.reserved_bytes > target && !idle.is_empty() {
            let enough =
                idle.partition_point(|segment| segment.bytes < self.stats.reserved_bytes - target);
            let segment = idle.remove(enough.min(idle.len() - 1));
            release.extend(
                self.small
                    .remove(segment.address)
                    .or_else(|| self.large.remove(segment.address)),
            );
            self.stats.reserved_bytes -= segment.bytes;
        }
        release
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Sizes are spread evenly over the powers of two up to `top`, which goes to 1 GiB.
        #[test]
        fn blocks_never_overlap_and_the_pool_keeps_its_bound(
            top in 20u32..=30,
            slots in 2usize..300,
            steps in prop::collection::vec((any::<u32>(), any::<u32>(), any::<usize>()), 3000),
        ) {
            let mut pool = Policy::default();
            let mut held: Vec<Option<(Free, usize)>> = (0..slots).map(|_| None).collect();
            let mut taken = BTreeMap::new();
            let mut next_address = 4096;
            for (scale, fraction, slot) in steps {
                if let Some((free, request)) = held[slot % slots].take() {
                    taken.remove(&free.block.address);
                    pool.put_back(free, request);
                    continue;
                }
                let floor = 1usize << (scale % top);
                let request = floor + fraction as usize % floor;
                let free = match pool.plan(request, false, |_| true) {
                    Plan::Reuse(free) => free,
                    Plan::Grow { bytes, .. } => {
                        next_address += bytes as u64;
                        pool.grown(Segment { address: next_address - bytes as u64, bytes }, request)
                    }
                    Plan::OverLimit(_) => unreachable!("there is no limit"),
                };
                let (start, end) = (free.block.address, free.block.address + request as u64);
                prop_assert!(free.block.bytes >= request && start % 256 == 0);
                prop_assert!(taken.range(..end).next_back().is_none_or(|(_, other_end)| *other_end <= start));
                taken.insert(start, end);
                held[slot % slots] = Some((free, request));
                prop_assert!(pool.stats.reserved_bytes <= pool.stats.peak_live_bytes * 5 / 4 + 64 * MIB, "{:?}", pool.stats);
            }
            held.into_iter().flatten().for_each(|(free, request)| pool.put_back(free, request));
            pool.shrink_to(0);
            prop_assert_eq!((pool.stats.reserved_bytes, pool.stats.live_bytes), (0, 0));
        }
    }
}
