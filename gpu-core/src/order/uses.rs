//! What operations do to resources.

use std::ops::Range;
use std::sync::Arc;

use super::tracker::{Access, Tracker};

/// Memory or code that queued work depends on.
pub(crate) trait Resource: Send + Sync {
    fn tracker(&self) -> &Tracker;

    /// For memory that the host can reach: how many readers it has there now, or -1 for a writer.
    fn host_borrows(&self) -> Option<isize> {
        None
    }

    /// For pool memory that nothing has written yet, and whose address nobody has taken: its range.
    fn blank(&self) -> Option<Range<u64>> {
        None
    }
}

/// Lets a graph keep a resource, at no cost to the operations that run at once.
pub(crate) trait Keep {
    fn keep(&self) -> Arc<dyn Resource>;
}

impl<R: Resource + 'static> Keep for Arc<R> {
    fn keep(&self) -> Arc<dyn Resource> {
        self.clone()
    }
}

impl Keep for Arc<dyn Resource> {
    fn keep(&self) -> Self {
        self.clone()
    }
}

/// Who can reach some memory.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Custody {
    #[default]
    Ours,
    /// It is ours, and its address has been handed out.
    Exposed,
    /// It is the host's too, another library's, or a module's variable.
    Shared,
}

/// Where a resource is. Code is nowhere.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub address: u64,
    pub bytes: usize,
    pub custody: Custody,
}

/// What an operation does to one resource.
#[derive(Clone, Copy)]
pub(crate) struct Use<'a> {
    pub resource: &'a dyn Keep,
    pub tracker: &'a Tracker,
    pub access: Access,
    /// A graph or a tensor holds the resource too.
    pub kept: bool,
    pub on_host: bool,
    pub place: Place,
    /// Which of the operation's arguments points to it, if one does.
    pub operand: Option<u32>,
}

impl<'a> Use<'a> {
    #[inline]
    pub fn new(resource: &'a dyn Keep, tracker: &'a Tracker, access: Access) -> Self {
        Self {
            resource,
            tracker,
            access,
            kept: false,
            on_host: false,
            place: Place::default(),
            operand: None,
        }
    }

    #[inline]
    pub fn through(self, operand: usize) -> Self {
        let operand = Some(operand as u32);
        Self { operand, ..self }
    }

    /// Whether Rust's borrows fail to keep other threads from a conflicting use at this very moment.
    #[inline]
    pub fn is_aliased(&self) -> bool {
        self.kept | self.tracker.has_aliases()
    }
}
