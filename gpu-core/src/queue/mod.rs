//! The one way down. Every [`Operation`] enters by [`Queue::submit`], with its uses, and there it is
//! run, held for a batch, or recorded for a graph.

mod batch;
mod capture;
mod list;
mod node;
mod operation;
mod plan;
mod roster;
mod slot;
mod submit;

pub(crate) use node::{Code, Node, Origin, Shape};
pub(crate) use operation::Operation;
pub(crate) use plan::{Foreign, Plan};
pub(crate) use roster::Queues;
pub(crate) use submit::Queue;
