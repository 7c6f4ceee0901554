//! All that a stream can be asked to do.

use super::foreign::Foreign;
use super::node::Node;
use super::plan::Plan;
use crate::Result;
use crate::backend::{HostFn, RawStream, Transfer};
use crate::order::Marker;

/// A capture records the first three and the last. The rest have no meaning in a graph, and always run.
pub(crate) enum Operation<'a> {
    Node(Node<'a>),
    Foreign(&'a Foreign),
    Replay(&'a Plan),
    /// Another library's work, which this closure queues once.
    Lend(&'a mut dyn FnMut(RawStream) -> Result<()>),
    /// A copy to or from host memory that has no tracker, and that the caller keeps until it has run.
    Stage(Transfer),
    /// Records an event, which is timed or not.
    Signal(&'a mut Option<Marker>, bool),
    /// Waits for an event of the same device.
    Await(&'a Marker),
    Notify(HostFn),
    /// Nothing but the turn: the stream follows what conflicts with the uses, and they are marked.
    Mark,
    /// Like `Mark`, for work that hides its uses. It submits nothing, and a capture keeps the uses.
    Declare,
}
