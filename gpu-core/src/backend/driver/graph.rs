//! Graphs, built node by node.
//!
//! Our streams are never captured: another library's wait can invalidate a capture, and on HIP a
//! failed one ruins the stream for good.

use std::ptr::null_mut;

use super::calls::{Raw, output};
use super::vendor::{Nodes, Vendor};
use crate::Result;
use crate::backend::{Command, Edge, RawGraph};

/// The edges that put so many commands one after another.
pub(in crate::backend) fn chain(commands: usize) -> Vec<Edge> {
    let edge = |to| Edge {
        from: to - 1,
        to,
        early: false,
    };
    (1..commands).map(edge).collect()
}

/// Its `unsafe` methods are called with the device current, under the contract of
/// [`Backend`](crate::backend::Backend).
pub(in crate::backend) struct Executable<V> {
    /// Kept because the executable's nodes are named by this graph's.
    graph: Raw,
    executable: Raw,
    nodes: Box<dyn Nodes<V>>,
}

impl<V: Vendor> Executable<V> {
    pub unsafe fn of(
        vendor: &V,
        commands: &[Command<'_>],
        edges: &[Edge],
        resizable: bool,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the commands.
        unsafe {
            Self::build(vendor, |graph| {
                vendor.add_nodes(graph, commands, edges, resizable)
            })
        }
    }

    /// `add_nodes` is given an empty graph.
    pub unsafe fn build(
        vendor: &V,
        add_nodes: impl FnOnce(Raw) -> Result<Box<dyn Nodes<V>>>,
    ) -> Result<Self> {
        // SAFETY: each handle is one that an earlier call here returned.
        unsafe {
            let graph = output(null_mut(), |out| vendor.graph_create(out, 0))?;
            let built = add_nodes(graph).and_then(|nodes| {
                let executable = output(null_mut(), |out| vendor.graph_instantiate(out, graph, 0))?;
                Ok(Self {
                    graph,
                    executable,
                    nodes,
                })
            });
            built.inspect_err(|_| drop(vendor.graph_destroy(graph)))
        }
    }

    pub fn into_raw(self) -> RawGraph {
        RawGraph::from_ptr(Box::into_raw(Box::new(self)))
    }

    pub unsafe fn update(&mut self, vendor: &V, index: usize, command: &Command<'_>) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.nodes.update(vendor, self.executable, index, command) }
    }

    pub unsafe fn launch(&mut self, vendor: &V, stream: Raw) -> Result<()> {
        // SAFETY: the executable is this graph's own, and the caller vouches for the stream.
        unsafe {
            self.nodes.before_launch(vendor, self.executable, stream)?;
            vendor.graph_launch(self.executable, stream)
        }
    }

    pub unsafe fn destroy(self, vendor: &V) -> Result<()> {
        // SAFETY: both handles are this graph's own, and the caller knows that it is idle.
        unsafe {
            vendor
                .executable_destroy(self.executable)
                .and(vendor.graph_destroy(self.graph))
        }
    }
}
