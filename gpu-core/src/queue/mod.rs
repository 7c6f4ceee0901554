//! The one way down. Every [`Operation`] enters by [`Queue::submit`], with its uses, and there it is
//! run, held for a batch, or recorded for a graph.

mod alarm;
mod batch;
mod cache;
mod capture;
mod footprint;
mod foreign;
mod links;
mod list;
mod monitor;
mod node;
mod operation;
mod outlet;
mod pattern;
mod plan;
mod roster;
mod slot;
mod submit;

pub(crate) use capture::Recorder;
pub(crate) use footprint::Reach;
pub(crate) use foreign::Foreign;
pub(crate) use monitor::Monitor;
pub(crate) use node::{Code, Node, Origin, Shape};
pub(crate) use operation::Operation;
pub(crate) use plan::Plan;
pub(crate) use roster::Queues;
pub(crate) use submit::Queue;
