//! What a graph replays.

use std::sync::{Arc, Mutex};

use super::foreign::Foreign;
use super::links::Links;
use super::list::{GraphKind, List};
use super::monitor::Monitor;
use super::roster::Queues;
use crate::backend::{RawGraph, RawStream};
use crate::order::{Access, Garbage, Resource, Stamp, Stamps, Use};
use crate::{Error, Result, process};

#[derive(Clone)]
pub(super) enum Part {
    /// Shared with the graphs that this one was replayed into.
    Nodes(Arc<Nodes>),
    Foreign(Foreign),
}

pub(super) struct Nodes {
    queues: Arc<Queues>,
    list: List,
    /// A native graph, which one thread at a time may launch, and the replays that it must outlast.
    native: Option<Mutex<(RawGraph, Stamps)>>,
}

impl Nodes {
    pub fn new(queues: &Arc<Queues>, list: List, fits_a_graph: bool) -> Self {
        let runtime = &queues.runtime;
        // A list that the driver will not build still replays step by step.
        let build = || {
            let links = Links::new(&list, |_, _| !runtime.abilities.branches);
            list.build(runtime, &links.edges, GraphKind::Plain).ok()
        };
        let native = (fits_a_graph && runtime.abilities.graphs)
            .then(build)
            .flatten();
        Self {
            queues: queues.clone(),
            list,
            native: native.map(|graph| Mutex::new((graph, Stamps::default()))),
        }
    }

    /// The stream's queue must be locked, with `stamp` as its latest.
    pub fn run(&self, stream: RawStream, stamp: Stamp) -> Result<()> {
        let runtime = &self.queues.runtime;
        let Some(native) = &self.native else {
            return (self.list.each(|node, _| node.run(runtime, stream))).collect();
        };
        let (graph, replays) = &mut *process::lock(native)?;
        replays.add(stamp);
        self.list.run_as(*graph, runtime, stream)
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        if let Some(Ok((graph, replays))) = self.native.take().map(Mutex::into_inner) {
            self.queues.retire(Garbage::Graph(graph), replays);
        }
    }
}

pub(crate) struct Plan {
    // Before `resources`, so that a native graph is retired before its modules are.
    pub(super) parts: Vec<Part>,
    /// Each once, with all that the parts do to it.
    pub(super) resources: Vec<(Arc<dyn Resource>, Access)>,
    /// Those who follow each replay.
    pub monitors: Vec<Arc<Monitor>>,
}

impl Plan {
    pub fn uses(&self) -> impl Iterator<Item = Use<'_>> + Clone {
        self.resources.iter().map(|(resource, access)| Use {
            kept: true,
            on_host: resource.host_borrows().is_some(),
            ..Use::new(resource, resource.tracker(), *access)
        })
    }

    /// The resources must be claimed, which keeps the host from borrowing one meanwhile.
    pub(super) fn refuse_host_borrows(&self) -> Result<()> {
        let is_borrowed = |(resource, access): &(Arc<dyn Resource>, Access)| {
            let borrows = resource.host_borrows().unwrap_or(0);
            borrows < 0 || (borrows > 0 && *access == Access::Write)
        };
        if self.resources.iter().any(is_borrowed) {
            return Err(Error::invalid(
                "the graph uses a host buffer that the host has borrowed; drop the guard from `read` or `write` first",
            ));
        }
        Ok(())
    }
}
