//! What `gpu-collectives` needs: calls that several processes make together.

use std::sync::Arc;
use std::thread::Thread;
use std::time::Instant;

use super::args::KernelArgs;
use super::device::Device;
use super::foreign::RawScope;
use super::stream::Stream;
use crate::queue::{Foreign, Monitor, Node, Operation};
use crate::{Error, Result};

/// Queues one communicator's calls, and follows their progress.
#[doc(hidden)]
pub struct Joint {
    monitor: Arc<Monitor>,
    device: Device,
}

impl Joint {
    pub fn new(device: &Device) -> Self {
        let (monitor, device) = (Arc::default(), device.clone());
        Self { monitor, device }
    }

    /// Like [`Stream::enqueue_pure`], but only a capture makes a node of it. NCCL needs all ranks to
    /// agree on what is in a graph, and each rank's batches decide that for themselves.
    ///
    /// # Safety
    ///
    /// As for `enqueue_raw`. `work` must suit stream capture, and call only this type's other methods.
    pub unsafe fn enqueue<M>(
        &self,
        stream: &Stream,
        mut buffers: impl KernelArgs<M>,
        work: impl Fn(RawScope<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.check()?;
        let is_recording = stream.queue().is_recording();
        buffers.with_list(|buffers| {
            let monitor = Some(self.monitor.clone());
            let foreign = &Foreign {
                monitor,
                ..stream.foreign(buffers, work, false)?
            };
            let operation = match is_recording && stream.shared().queues.runtime.abilities.branches
            {
                true => Operation::Node(Node::Call(foreign, &[])),
                false => Operation::Foreign(foreign),
            };
            stream.queue().submit(operation, buffers.uses())
        })?;
        if is_recording {
            Ok(())
        } else {
            self.watch(stream)
        }
    }

    /// Has the exit stop our calls, and wait briefly for those under way, before it ends any library
    /// that has started so far.
    pub fn precede_exit_handlers() {
        let _ = crate::process::starting(|| Ok(()));
    }

    /// Follows the work that is on the stream so far.
    pub fn watch(&self, stream: &Stream) -> Result<()> {
        self.monitor.add(stream.signal(None, false)?.marker)
    }

    /// Has this thread unparked whenever there is more to follow.
    pub fn wake_for_work(&self, thread: Thread) {
        let _ = self.monitor.watcher.set(thread);
    }

    /// When the oldest unfinished work was queued, or when the work before it finished.
    pub fn waiting_since(&self) -> Option<Instant> {
        self.monitor.waiting_since(&self.device.0.queues.runtime)
    }

    /// Refuses all later calls and replays. If work is unfinished, any stream may build on it, so the
    /// next wait for each one fails too.
    pub fn fail(&self, error: Error) {
        if self.monitor.failure.set(error.clone()).is_ok() && self.waiting_since().is_some() {
            self.device.0.queues.fail_all(&error);
        }
    }

    pub fn check(&self) -> Result<()> {
        self.monitor.check()
    }

    /// Destroys the graphs that have been dropped, once they have run.
    pub fn release_graphs(&self) {
        self.device.0.queues.reap_all();
    }

    /// Waits for the device, and leaves its failures for the program to hear of.
    pub fn drain(&self) -> Result<()> {
        let queues = &self.device.0.queues;
        queues.wait_for(queues.everything()?.iter())
    }
}

impl std::fmt::Debug for Joint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Joint(on {})", self.device)
    }
}
