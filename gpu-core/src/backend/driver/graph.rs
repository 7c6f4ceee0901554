//! A chain of graph nodes, built one by one.
//!
//! Stream capture is never used: another library's wait can invalidate a capture, and on HIP a
//! failed one ruins the stream for good.

use std::ptr::null_mut;

use super::calls::{Raw, output};
use super::vendor::{Nodes, Vendor};
use crate::backend::{Command, RawGraph};
use crate::{Error, Result};

/// A node for each command, which the runtime updates from the host.
struct Plain(Vec<Raw>);

impl<V: Vendor> Nodes<V> for Plain {
    unsafe fn update(
        &mut self,
        vendor: &V,
        executable: Raw,
        index: usize,
        command: &Command<'_>,
    ) -> Result<()> {
        // SAFETY: the node is the executable's own, and the caller vouches for the command.
        unsafe { vendor.update_node(executable, self.0[index], command) }
    }
}

/// Its `unsafe` methods are called with the device current, under the contract of
/// [`Backend`](crate::backend::Backend).
pub(in crate::backend) struct Chain<V> {
    /// Kept because the executable's nodes are named by this graph's.
    graph: Raw,
    executable: Raw,
    nodes: Box<dyn Nodes<V>>,
}

impl<V: Vendor> Chain<V> {
    pub unsafe fn of(vendor: &V, commands: &[Command<'_>]) -> Result<Self> {
        if commands.len() > V::LONGEST_CHAIN {
            return Err(Error::unsupported("graphs this long"));
        }
        // SAFETY: the caller vouches for the commands, and each node is added after one of this graph's.
        unsafe {
            Self::build(vendor, |graph| {
                let mut nodes: Vec<Raw> = Vec::with_capacity(commands.len());
                for command in commands {
                    let after = &nodes[nodes.len().saturating_sub(1)..];
                    nodes.push(vendor.add_node(graph, after, command)?);
                }
                Ok(Box::new(Plain(nodes)))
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
        // SAFETY: the executable is this chain's own, and the caller vouches for the stream.
        unsafe {
            self.nodes.before_launch(vendor, self.executable, stream)?;
            vendor.graph_launch(self.executable, stream)
        }
    }

    pub unsafe fn destroy(self, vendor: &V) -> Result<()> {
        // SAFETY: both handles are this chain's own, and the caller knows that it is idle.
        unsafe {
            vendor
                .executable_destroy(self.executable)
                .and(vendor.graph_destroy(self.graph))
        }
    }
}
