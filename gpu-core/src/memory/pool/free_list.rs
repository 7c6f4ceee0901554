//! Free blocks, found by size and merged with their neighbours.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::order::Stamps;

/// One allocation from the back end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Segment {
    pub address: u64,
    pub bytes: usize,
}

/// Part or all of a segment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Block {
    pub address: u64,
    pub bytes: usize,
    pub segment: Segment,
}

impl Block {
    pub fn whole(segment: Segment) -> Self {
        Self {
            address: segment.address,
            bytes: segment.bytes,
            segment,
        }
    }

    fn end(&self) -> u64 {
        self.address + self.bytes as u64
    }
}

/// A block that no buffer holds, and the work that may still be touching it.
#[derive(Debug)]
pub(crate) struct Free {
    pub block: Block,
    pub users: Stamps,
}

#[derive(Default)]
pub(super) struct FreeList {
    by_address: BTreeMap<u64, Free>,
    by_size: BTreeSet<(usize, u64)>,
    pub bytes: usize,
}

impl FreeList {
    pub fn insert(&mut self, mut free: Free) {
        let Block {
            address, segment, ..
        } = free.block;
        let before = self
            .by_address
            .range(..address)
            .next_back()
            .filter(|(_, left)| left.block.end() == address);
        let after = self.by_address.get_key_value(&free.block.end());
        let neighbours = [before, after].map(|side| {
            side.filter(|(_, other)| other.block.segment == segment)
                .map(|(at, _)| *at)
        });
        for at in neighbours.into_iter().flatten() {
            let Some(other) = self.remove(at) else {
                continue;
            };
            free.block.address = free.block.address.min(at);
            free.block.bytes += other.block.bytes;
            other.users.iter().for_each(|stamp| free.users.add(stamp));
        }
        self.bytes += free.block.bytes;
        self.by_size.insert((free.block.bytes, free.block.address));
        self.by_address.insert(free.block.address, free);
    }

    pub fn remove(&mut self, address: u64) -> Option<Free> {
        let free = self.by_address.remove(&address)?;
        self.by_size.remove(&(free.block.bytes, address));
        self.bytes -= free.block.bytes;
        Some(free)
    }

    /// Takes the smallest suitable block of these sizes, looking at only the first few.
    pub fn take(
        &mut self,
        sizes: RangeInclusive<usize>,
        suits: impl Fn(&Stamps) -> bool,
    ) -> Option<Free> {
        let candidates = self
            .by_size
            .range((*sizes.start(), 0)..=(*sizes.end(), u64::MAX));
        let (_, address) = *candidates
            .take(16)
            .find(|(_, address)| suits(&self.by_address[address].users))?;
        self.remove(address)
    }

    /// The segments that are free from end to end.
    pub fn idle_segments(&self) -> impl Iterator<Item = Segment> {
        self.by_address
            .values()
            .filter(|free| free.block.bytes == free.block.segment.bytes)
            .map(|free| free.block.segment)
    }
}
