//! The graphs of recurring pieces.
//!
//! A piece that keeps coming back gets a graph, and from then on only the steps that differ are
//! patched. Where its grids keep changing, it gets a resizable graph. Failing that, each set of grids
//! that keeps coming back gets a graph of its own.

use std::sync::Arc;

use super::links::Links;
use super::list::{GraphKind, List, Step};
use super::node::Origin;
use super::outlet::Outlet;
use super::pattern::{ByDigest, SIGHTINGS_TO_BUILD, mix};
use crate::Result;
use crate::backend::RawGraph;
use crate::order::{Garbage, Retired, Stamp};

/// Patching a grid costs several times what an argument does, and a sixth of building the node.
const SIGHTINGS_TO_SPECIALISE: u32 = 6;
/// A graph whose steps keep coming into new conflicts becomes a chain at this rebuilding.
const MOST_REBUILDS: u32 = 3;
const MOST_GRAPHS: usize = 256;
const MOST_NODES: usize = 16_384;
const MOST_CANDIDATES: usize = 4096;

#[derive(Default)]
pub(super) struct Cache {
    /// Counts pieces, as a clock.
    now: u64,
    graphs: ByDigest<Cached>,
    candidates: ByDigest<Candidate>,
}

struct Cached {
    graph: RawGraph,
    /// What the graph holds now.
    list: List,
    links: Links,
    rebuilds: u32,
    last_launch: Stamp,
    last_seen: u64,
}

struct Candidate {
    sightings: u32,
    first_seen: u64,
}

impl Cached {
    fn retire(self, retired: &Retired) {
        let users = [self.last_launch].into_iter().collect();
        retired.add(Garbage::Graph(self.graph), users);
    }
}

impl Cache {
    /// Queues a piece, and leaves any list in its place. One that was not asked for is known to recur.
    pub fn submit(&mut self, out: &Outlet<'_>, list: &mut List, digest: u64, is_asked: bool) {
        self.now += 1;
        let Some((key, kind)) = self.choose(out, list, digest, is_asked) else {
            return out.run(list);
        };
        let mut is_queued = false;
        let ready = match self.graphs.get(&key) {
            Some(cached) if !cached.list.matches(list) => return out.run(list),
            Some(cached) if cached.links.suit(list, &cached.list) => {
                list.patch(cached.graph, &cached.list, out.runtime)
            }
            _ => {
                // Building takes longer than work may be held unasked.
                is_queued = !is_asked;
                is_queued.then(|| out.run(list));
                self.build(out, list, key, kind)
            }
        };
        if let (Ok(()), Some(cached)) = (ready, self.graphs.get_mut(&key))
            && (is_queued || list.run_as(cached.graph, out.runtime, out.stream).is_ok())
        {
            std::mem::swap(&mut cached.list, list);
            (cached.last_launch, cached.last_seen) = (out.stamp, self.now);
            return;
        }
        // What failed once will probably fail again, so it is not built a second time.
        (self.graphs.remove(&key).into_iter()).for_each(|cached| cached.retire(out.retired));
        let barred = Candidate {
            sightings: u32::MAX,
            first_seen: self.now,
        };
        self.candidates.insert(key, barred);
        if !is_queued {
            out.run(list);
        }
    }

    /// A graph that takes another's place keeps that one's order too, so rebuilding comes to an end.
    fn build(&mut self, out: &Outlet<'_>, list: &List, key: u64, kind: GraphKind) -> Result<()> {
        let old = self.graphs.remove(&key);
        let rebuilds = old.as_ref().map_or(0, |old| old.rebuilds + 1);
        let is_chain = rebuilds >= MOST_REBUILDS || !out.runtime.abilities.branches;
        let links = Links::new(list, |from, to| {
            is_chain || old.as_ref().is_some_and(|old| old.links.orders(from, to))
        });
        old.into_iter().for_each(|old| old.retire(out.retired));
        let cached = Cached {
            graph: list.build(out.runtime, &links.edges, kind)?,
            list: List::default(),
            links,
            rebuilds,
            last_launch: out.stamp,
            last_seen: 0,
        };
        self.graphs.insert(key, cached);
        Ok(())
    }

    /// The key of the piece's graph, which either exists or should be built now.
    fn choose(
        &mut self,
        out: &Outlet<'_>,
        list: &List,
        key: u64,
        is_asked: bool,
    ) -> Option<(u64, GraphKind)> {
        let steps = &list.steps;
        let has = |cache: &mut Self, key, sightings| {
            cache.graphs.contains_key(&key)
                || cache.earns_a_graph(key, sightings, steps.len(), out.retired)
        };
        if !out.runtime.abilities.graph_updates {
            let exact = list.digest(key);
            return has(self, exact, SIGHTINGS_TO_BUILD).then_some((exact, GraphKind::Plain));
        }
        let Some(general) = self.graphs.get(&key) else {
            let sightings = if is_asked { SIGHTINGS_TO_BUILD } else { 1 };
            return has(self, key, sightings).then_some((key, GraphKind::Plain));
        };
        let resized = (steps.iter().zip(&general.list.steps))
            .filter(|(new, old)| new.extent() != old.extent())
            .count();
        let mut kernels = steps.iter().filter_map(Step::code);
        let patchable = resized == 0 || kernels.all(|code| code.origin.takes_new_grids());
        if patchable && resized * 4 < steps.len() {
            return Some((key, GraphKind::Plain));
        }
        let resizable = steps.iter().map(Step::block).fold(!key, mix);
        let sized = steps.iter().map(Step::extent).fold(key, mix);
        let may_resize = patchable && (is_asked || out.runtime.resizes_at_once());
        if may_resize && has(self, resizable, SIGHTINGS_TO_BUILD) {
            Some((resizable, GraphKind::Resizable))
        } else if has(self, sized, SIGHTINGS_TO_SPECIALISE) {
            Some((sized, GraphKind::Plain))
        } else {
            // Making room may have cost the general graph its place.
            (patchable && self.graphs.contains_key(&key)).then_some((key, GraphKind::Plain))
        }
    }

    /// Counts a sighting. Says whether to build now, and makes room if so.
    fn earns_a_graph(&mut self, key: u64, sightings: u32, nodes: usize, retired: &Retired) -> bool {
        if self.candidates.len() >= MOST_CANDIDATES {
            self.candidates.clear();
        }
        let candidate = self.candidates.entry(key).or_insert(Candidate {
            sightings: 0,
            first_seen: self.now,
        });
        candidate.sightings = candidate.sightings.saturating_add(1);
        let (seen, first_seen) = (candidate.sightings, candidate.first_seen);
        let held = |graphs: &ByDigest<Cached>| -> usize {
            graphs.values().map(|it| it.list.steps.len()).sum()
        };
        let is_full = |graphs: &ByDigest<Cached>| {
            graphs.len() >= MOST_GRAPHS || held(graphs) + nodes > MOST_NODES
        };
        if seen < sightings
            || seen == u32::MAX
            || (seen < SIGHTINGS_TO_BUILD && is_full(&self.graphs))
        {
            return false;
        }
        self.candidates.remove(&key);
        while is_full(&self.graphs) {
            // Only a graph that sat idle all the while may go. Otherwise a cycle of more pieces than
            // the cache holds would keep rebuilding them, which is slower than launching directly.
            let stalest = (self.graphs.iter().map(|(key, it)| (it.last_seen, *key))).min();
            let idle = stalest.filter(|(seen, _)| *seen < first_seen);
            match idle.and_then(|(_, key)| self.graphs.remove(&key)) {
                Some(evicted) => evicted.retire(retired),
                None => return false,
            }
        }
        true
    }

    /// Lets go of the cached graphs that launch one module's kernels, or else of them all.
    pub fn forget(&mut self, origin: Option<&Arc<Origin>>, retired: &Retired) {
        let goes = |list: &List| origin.is_none_or(|origin| list.launches_from(origin));
        let gone = self.graphs.extract_if(|_, cached| goes(&cached.list));
        gone.for_each(|(_, cached)| cached.retire(retired));
        self.candidates.retain(|_, _| origin.is_some());
    }
}
