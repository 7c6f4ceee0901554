//! Holding launches back, and submitting recurring runs of them as patched graphs.
//!
//! A batch is cut into pieces. Each piece is known by its position and its sequence of kernels. One
//! that keeps coming back gets a graph, and from then on only the steps that differ are patched.
//! Where its grids keep changing, it gets a resizable graph. Failing that, each set of grids that
//! keeps coming back gets a graph of its own.

use std::collections::HashMap;
use std::sync::Arc;

use super::list::{GraphKind, List, Step};
use super::node::{Node, Origin};
use crate::Result;
use crate::backend::{RawGraph, RawStream};
use crate::order::{Garbage, Retired, Runtime, Stamp};
use crate::process::ThreadToken;
use crate::trace::span;

/// A shorter piece gains too little from a graph.
const SHORTEST_GRAPH: usize = 3;
/// Building a graph costs about as much as launching its piece twice.
const SIGHTINGS_TO_BUILD: u32 = 3;
/// Patching a grid costs several times what an argument does, and a sixth of building the node.
const SIGHTINGS_TO_SPECIALISE: u32 = 6;
const MOST_GRAPHS: usize = 256;
const MOST_CANDIDATES: usize = 4096;
/// Positions wrap here, so that a very long batch reuses its own graphs.
const POSITIONS: usize = 64;

/// Early pieces are short, so that the device starts early and works while the next is patched.
fn piece_length(position: usize) -> usize {
    match position {
        0 => 8,
        1 => 16,
        2..5 => 32,
        _ => 64,
    }
}

#[derive(Default)]
pub(super) struct Batch {
    /// The thread inside `Stream::batch`. Other threads' work goes straight to the stream.
    owner: Option<ThreadToken>,
    position: usize,
    pending: List,
    /// Counts pieces, as a clock for the cache.
    now: u64,
    graphs: HashMap<u64, Cached>,
    candidates: HashMap<u64, Candidate>,
}

struct Cached {
    graph: RawGraph,
    /// What the graph holds now.
    list: List,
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

impl Batch {
    /// Returns false if some thread has it open already.
    pub fn open(&mut self) -> bool {
        let is_free = self.owner.is_none();
        if is_free {
            (self.owner, self.position) = (Some(ThreadToken::current()), 0);
        }
        is_free
    }

    pub fn close(&mut self) {
        self.owner = None;
    }

    /// Whether this thread is inside the batch, and the node can be patched in a graph.
    #[inline]
    pub fn takes(&self, node: &Node<'_>) -> bool {
        let is_open = (self.owner).is_some_and(|owner| owner == ThreadToken::current());
        is_open && node.fits_a_graph() && !matches!(node, Node::Copy(_))
    }

    /// Returns whether the piece is now full.
    pub fn hold(&mut self, node: &Node<'_>) -> bool {
        self.pending.push(node);
        self.pending.steps.len() >= piece_length(self.position)
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        !self.pending.steps.is_empty()
    }

    pub fn holds_launches_from(&self, origin: &Arc<Origin>) -> bool {
        self.pending.launches_from(origin)
    }

    /// Submits the pending piece, whose last operation is no later than `stamp`.
    pub fn submit(
        &mut self,
        runtime: &Runtime,
        retired: &Retired,
        stream: RawStream,
        stamp: Stamp,
    ) -> Result<()> {
        span!("submit", launches = self.pending.steps.len());
        let mut result = Ok(());
        if self.pending.steps.len() < SHORTEST_GRAPH
            || !self.submit_as_graph(runtime, retired, stream, stamp)
        {
            // Direct launches would not have stopped at a failure either.
            result = self.pending.run(runtime, stream).fold(result, Result::and);
        }
        self.pending.clear();
        self.position += 1;
        result
    }

    /// Returns false, having queued nothing, if the piece has no graph or its graph fails.
    fn submit_as_graph(
        &mut self,
        runtime: &Runtime,
        retired: &Retired,
        stream: RawStream,
        stamp: Stamp,
    ) -> bool {
        self.now += 1;
        let Some((key, kind)) = self.choose_graph(retired) else {
            return false;
        };
        let ready = match self.graphs.get(&key) {
            Some(cached) if !cached.list.matches(&self.pending) => return false,
            Some(cached) => self.pending.patch(cached.graph, &cached.list, runtime),
            None => self.pending.build(runtime, kind).map(|graph| {
                let cached = Cached {
                    graph,
                    list: List::default(),
                    last_launch: stamp,
                    last_seen: 0,
                };
                self.graphs.insert(key, cached);
            }),
        };
        if let (Ok(()), Some(cached)) = (ready, self.graphs.get_mut(&key))
            && self.pending.run_as(cached.graph, runtime, stream).is_ok()
        {
            std::mem::swap(&mut cached.list, &mut self.pending);
            (cached.last_launch, cached.last_seen) = (stamp, self.now);
            return true;
        }
        // What failed once will probably fail again, so it is not built a second time.
        self.graphs
            .remove(&key)
            .into_iter()
            .for_each(|cached| cached.retire(retired));
        self.candidates.insert(
            key,
            Candidate {
                sightings: u32::MAX,
                first_seen: self.now,
            },
        );
        false
    }

    /// The key of the graph for the pending piece, which either exists or should be built now.
    fn choose_graph(&mut self, retired: &Retired) -> Option<(u64, GraphKind)> {
        let mix = |hash: u64, word: u64| {
            (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let steps = &self.pending.steps;
        let key = steps
            .iter()
            .map(Step::identity)
            .fold(mix(1, (self.position % POSITIONS) as u64), mix);
        let Some(general) = self.graphs.get(&key) else {
            return self
                .earns_a_graph(key, SIGHTINGS_TO_BUILD, retired)
                .then_some((key, GraphKind::Plain));
        };
        let resized = steps
            .iter()
            .zip(&general.list.steps)
            .filter(|(new, old)| new.extent() != old.extent())
            .count();
        let mut kernels = steps.iter().filter_map(Step::code);
        let patchable = resized == 0 || kernels.all(|code| code.origin.takes_new_grids());
        if patchable && resized * 4 < steps.len() {
            return Some((key, GraphKind::Plain));
        }
        let resizable = steps.iter().map(Step::block).fold(!key, mix);
        let sized = steps.iter().map(Step::extent).fold(key, mix);
        let mut has = |key, sightings| {
            self.graphs.contains_key(&key) || self.earns_a_graph(key, sightings, retired)
        };
        if patchable && has(resizable, SIGHTINGS_TO_BUILD) {
            Some((resizable, GraphKind::Resizable))
        } else if has(sized, SIGHTINGS_TO_SPECIALISE) {
            Some((sized, GraphKind::Plain))
        } else {
            patchable.then_some((key, GraphKind::Plain))
        }
    }

    /// Counts a sighting. Says whether to build now, and makes room if so.
    fn earns_a_graph(&mut self, key: u64, sightings: u32, retired: &Retired) -> bool {
        if self.candidates.len() >= MOST_CANDIDATES {
            self.candidates.clear();
        }
        let candidate = self.candidates.entry(key).or_insert(Candidate {
            sightings: 0,
            first_seen: self.now,
        });
        candidate.sightings = candidate.sightings.saturating_add(1);
        if candidate.sightings != sightings {
            return false;
        }
        let first_seen = candidate.first_seen;
        self.candidates.remove(&key);
        if self.graphs.len() < MOST_GRAPHS {
            return true;
        }
        // Only a graph that sat idle all the while may go. Otherwise a cycle of more pieces than the
        // cache holds would keep rebuilding them, which is slower than launching directly.
        let stalest = self
            .graphs
            .iter()
            .map(|(key, cached)| (cached.last_seen, *key))
            .min();
        let evicted = stalest
            .filter(|(seen, _)| *seen < first_seen)
            .and_then(|(_, key)| self.graphs.remove(&key));
        evicted.map(|cached| cached.retire(retired)).is_some()
    }

    /// Lets go of the cached graphs that launch one module's kernels, or else of them all.
    pub fn forget(&mut self, origin: Option<&Arc<Origin>>, retired: &Retired) {
        let goes = |list: &List| origin.is_none_or(|origin| list.launches_from(origin));
        let gone = self.graphs.extract_if(|_, cached| goes(&cached.list));
        gone.for_each(|(_, cached)| cached.retire(retired));
        self.candidates.retain(|_, _| origin.is_some());
    }
}
