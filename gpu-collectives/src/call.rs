//! One rank's part in one operation, once it has been checked.

use std::fmt;

use crate::element::{Reduction, Type};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    AllReduce(Reduction),
    Reduce(Reduction, usize),
    Broadcast(usize),
    AllGather,
    ReduceScatter(Reduction),
    Send(usize),
    Receive(usize),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Call {
    pub kind: Kind,
    pub element: &'static Type,
    /// Of one rank's share, where a buffer has a share for each.
    pub count: usize,
    /// The input's place among its stream's pointers, and a number of bytes to add to that.
    pub from: (usize, usize),
    pub to: usize,
}

impl Call {
    pub fn bytes(&self) -> usize {
        self.count * self.element.size
    }

    /// The addresses of the input and the output.
    pub fn addresses(&self, pointers: &[u64]) -> (*const u8, *mut u8) {
        let from = pointers[self.from.0] + self.from.1 as u64;
        (from as *const u8, pointers[self.to] as *mut u8)
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::AllReduce(how) => write!(f, "an all-reduce ({how:?})"),
            Kind::Reduce(how, root) => write!(f, "a reduce ({how:?}) to rank {root}"),
            Kind::Broadcast(root) => write!(f, "a broadcast from rank {root}"),
            Kind::AllGather => write!(f, "an all-gather"),
            Kind::ReduceScatter(how) => write!(f, "a reduce-scatter ({how:?})"),
            Kind::Send(peer) => write!(f, "a send to rank {peer}"),
            Kind::Receive(peer) => write!(f, "a receive from rank {peer}"),
        }?;
        write!(f, " of {} × {}", self.count, self.element.name)
    }
}
