//! Putting nodes straight on a stream. They start early as they would in a graph, which hides a
//! microsecond between kernels.

use super::footprint::Reach;
use super::list::List;
use super::node::Node;
use crate::Result;
use crate::backend::{Fill, RawStream, Transfer};
use crate::order::{Retired, Runtime, Stamp, Timeline};

/// A longer copy or fill gains nothing from being a kernel.
const MOST_MOVED: usize = 4 << 20;

/// A stream whose queue is locked.
pub(super) struct Outlet<'a> {
    pub runtime: &'a Runtime,
    pub retired: &'a Retired,
    pub timeline: &'a Timeline,
    pub stream: RawStream,
    /// No earlier than anything that is held.
    pub stamp: Stamp,
    /// Whether a node that runs at once may start early.
    pub may_overlap: bool,
}

impl Outlet<'_> {
    /// Queues the steps one by one. Direct launches would not have stopped at a failure either.
    pub fn run(&self, list: &List) {
        let mut tail = Tail::default();
        let queued = list.each(|node, reach| tail.run(self, node, reach));
        (queued.filter_map(Result::err)).for_each(|error| self.timeline.fail(error));
    }
}

/// The last thing on a stream.
#[derive(Default)]
pub(super) struct Tail {
    /// It is a kernel that the next may overlap.
    is_open: bool,
    is_in_use: bool,
}

impl Tail {
    /// Whether early starts were allowed when last asked. If not, a launch may go around `run`.
    #[inline(always)]
    pub fn is_in_use(&self) -> bool {
        self.is_in_use
    }

    /// Notes that something else has come after it.
    #[inline]
    pub fn close(&mut self) {
        self.is_open = false;
    }

    #[inline(always)]
    pub fn run(&mut self, out: &Outlet<'_>, node: &Node<'_>, reach: Reach) -> Result<()> {
        self.is_in_use = out.may_overlap;
        let is_early = std::mem::take(&mut self.is_open)
            && out.may_overlap
            && can_wait(node, reach)
            && node.fits_a_batch(out.runtime)
            && node.run_early(out.runtime, out.stream)?;
        if !is_early {
            node.run(out.runtime, out.stream)?;
        }
        let is_kernel = match node {
            Node::Launch { .. } => node.fits_a_graph(),
            // A collective waits for work that early starters could keep off the device.
            Node::Call(call, _) => call.monitor.is_none(),
            _ => is_early,
        };
        // So may a barrier, and it may have written constants, which a kernel can read before its wait.
        self.is_open = out.may_overlap && is_kernel && !reach.is_barrier;
        Ok(())
    }
}

#[inline(always)]
fn can_wait(node: &Node<'_>, reach: Reach) -> bool {
    match *node {
        Node::Launch { code, .. } => code.waits,
        Node::Copy(Transfer { bytes, .. }) | Node::Fill(Fill { bytes, .. }) => {
            bytes <= MOST_MOVED && !reach.is_barrier
        }
        Node::Write(..) => !reach.is_barrier,
        Node::Call(..) => false,
    }
}
