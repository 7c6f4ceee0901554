//! The edges of a graph: each step follows only the earlier ones that it conflicts with.

use super::list::List;
use crate::backend::Edge;

/// A longer list is linked in blocks, one after another, which keeps the work linear.
pub(super) const BLOCK: usize = 512;
/// More branches than this gain nothing, and cost the driver more to launch.
const MOST_BRANCHES: usize = 8;

/// Some of a block's steps.
#[derive(Clone, Copy, Default)]
struct Set([u64; BLOCK / 64]);

impl Set {
    fn has(&self, step: usize) -> bool {
        self.0[step % BLOCK / 64] >> (step % 64) & 1 == 1
    }

    fn add(&mut self, step: usize, with: Self) {
        self.0[step % BLOCK / 64] |= 1 << (step % 64);
        (self.0.iter_mut().zip(with.0)).for_each(|(own, other)| *own |= other);
    }
}

#[derive(Default)]
pub(super) struct Links {
    /// Sorted by the step that they lead to.
    pub edges: Vec<Edge>,
    /// For each step, all those of its block that it comes after.
    after: Vec<Set>,
}

impl Links {
    /// Links what conflicts, and each pair of steps, earlier then later, that `also` names.
    pub fn new(list: &List, also: impl Fn(usize, usize) -> bool) -> Self {
        let mut links = Self::default();
        // The steps that nothing follows yet, oldest first.
        let mut ends: Vec<usize> = Vec::new();
        for to in 0..list.steps.len() {
            let (first, mut after, start) = (to - to % BLOCK, Set::default(), links.edges.len());
            let mut link = |from: usize, after: &mut Set| {
                let early = list.may_start_early(from, to);
                links.edges.push(Edge { from, to, early });
                if from >= first {
                    after.add(from, links.after[from]);
                }
            };
            if to == first {
                ends.iter().for_each(|&from| link(from, &mut after));
            }
            for from in (first..to).rev() {
                let opens_a_block = from == first && first > 0;
                if !after.has(from) && (opens_a_block || also(from, to) || list.conflict(from, to))
                {
                    link(from, &mut after);
                }
            }
            if ends.len() >= MOST_BRANCHES && to != first && !ends.iter().any(|&end| after.has(end))
            {
                link(ends[0], &mut after);
            }
            ends.retain(|&end| links.edges[start..].iter().all(|edge| edge.from != end));
            ends.push(to);
            links.after.push(after);
        }
        links
    }

    /// Whether an earlier step of a list of one block is sure to finish before a later one.
    pub fn orders(&self, from: usize, to: usize) -> bool {
        self.after[to].has(from)
    }

    /// Whether the links of `old`, a list of one block, are enough for a list that matches it.
    pub fn suit(&self, list: &List, old: &List) -> bool {
        let steps = 0..list.steps.len();
        let mut moved = (steps.clone()).filter(|&step| list.footprint(step) != old.footprint(step));
        moved.all(|step| {
            let pairs = (steps.clone()).map(|other| (other.min(step), other.max(step)));
            let mut free = pairs.filter(|&(from, to)| from != to && !self.orders(from, to));
            let keeps_its_edges =
                list.footprint(step).0.is_barrier <= old.footprint(step).0.is_barrier;
            keeps_its_edges && !free.any(|(from, to)| list.conflict(from, to))
        })
    }
}
