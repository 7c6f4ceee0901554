//! What one node may do to memory, as far as its order among its stream's other nodes goes.

use crate::order::{Access, Custody, Use};

/// What a node may reach besides the buffers that it is given.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Reach {
    pub reads_anything: bool,
    /// It keeps its place: all that came before it stays before, and all that comes after, after.
    pub is_barrier: bool,
    /// The host or another library may look at its memory without asking us first.
    pub is_seen: bool,
}

/// A whole allocation. Addresses are compared, since the pool gives one block to many buffers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Touch {
    pub start: u64,
    pub bytes: u64,
    pub access: Access,
    pub operand: Option<u32>,
}

impl Touch {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.start < other.start + other.bytes
            && other.start < self.start + self.bytes
            && self.access.conflicts_with(other.access)
    }
}

/// Most nodes run at once, so their touches are listed only on request.
pub(super) struct Footprint<'a> {
    pub reach: Reach,
    pub list: &'a dyn Fn(&mut Vec<Touch>),
}

impl Footprint<'_> {
    /// Lends `work` the footprint of a node.
    #[inline(always)]
    pub fn with<'u, T>(
        mut reach: Reach,
        uses: impl Iterator<Item = Use<'u>> + Clone,
        work: impl FnOnce(&Footprint<'_>) -> T,
    ) -> T {
        uses.clone().for_each(
            #[inline(always)]
            |Use { place, access, .. }| {
                reach.is_seen |= place.custody != Custody::Ours;
                // Such memory may be a variable that kernels name, or have a second address.
                reach.is_barrier |= (place.custody == Custody::Shared) & (access == Access::Write);
            },
        );
        let list = &|touches: &mut Vec<Touch>| {
            uses.clone()
                .filter(|used| used.place.bytes > 0)
                .for_each(|used| {
                    touches.push(Touch {
                        start: used.place.address,
                        bytes: used.place.bytes as u64,
                        access: used.access,
                        operand: used.operand,
                    })
                })
        };
        work(&Footprint { reach, list })
    }
}
