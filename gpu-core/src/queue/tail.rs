//! Lets a node that runs at once start early, as it would in a graph. That hides a microsecond between kernels.

use super::cache::Outlet;
use super::footprint::Reach;
use super::node::Node;
use crate::Result;
use crate::backend::{Fill, Transfer};

/// A longer copy or fill gains nothing from being a kernel.
const MOST_MOVED: usize = 4 << 20;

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
