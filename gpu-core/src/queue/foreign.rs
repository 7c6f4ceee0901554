//! Closures that a queue can keep: other libraries' calls, and host functions.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use smallvec::SmallVec;

use super::monitor::Monitor;
use crate::backend::{HostFn, RawStream};
use crate::order::Timeline;
use crate::{Error, ErrorKind, Result, dispatch};

type Function = dyn Fn(RawStream, &[u64]) -> Result<()> + Send + Sync;

/// A closure that a graph can keep. Its operands are its pointers.
#[derive(Clone)]
pub(crate) struct Foreign {
    pub function: Arc<Function>,
    pub pointers: SmallVec<[u64; 6]>,
    /// Whether it runs when the stream reaches it, or else queues another library's work at once.
    pub on_host: bool,
    /// Who follows its work, if that waits for other processes.
    pub monitor: Option<Arc<Monitor>>,
}

impl Foreign {
    /// Wraps it for the runtime's thread. Its failure goes to the timeline.
    pub(super) fn host_function(&self, stream: RawStream, timeline: &Arc<Timeline>) -> HostFn {
        let (foreign, timeline) = (self.clone(), timeline.clone());
        Box::new(move |earlier| {
            let call = AssertUnwindSafe(|| (foreign.function)(stream, &foreign.pointers));
            let panicked = |_| {
                Err(Error::new(
                    ErrorKind::KernelFault,
                    "a host function panicked",
                ))
            };
            if let Ok(Err(error)) = earlier.map(|()| catch_unwind(call).unwrap_or_else(panicked)) {
                timeline.fail(error);
            }
            // The closure may own handles, whose drop would call the runtime from its own thread.
            dispatch::later(move || drop(foreign));
        })
    }
}

thread_local!(static IN_OTHER_LIBRARY: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is inside `Queues::with_current`.
pub(super) fn is_in_other_library() -> bool {
    IN_OTHER_LIBRARY.get()
}

/// Makes that so until the result is dropped.
pub(super) fn enter_other_library() -> impl Drop {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IN_OTHER_LIBRARY.set(self.0);
        }
    }
    Restore(IN_OTHER_LIBRARY.replace(true))
}
