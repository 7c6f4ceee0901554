//! Where CUDA and HIP differ by more than a name.

use gpu_image::{Image, KernelInfo};

use super::calls::{Calls, Raw, StreamCallback};
use crate::backend::{Abilities, Command, Edge, Launch, RawContext, Transfer};
use crate::{DeviceInfo, Error, Result};

pub(in crate::backend) const CAPTURE_MODE_RELAXED: u32 = 2;

/// A graph's nodes, and the way to change them. The methods have the contracts of a graph's.
#[allow(unused_variables)]
pub(in crate::backend) trait Nodes<V> {
    unsafe fn update(
        &mut self,
        vendor: &V,
        executable: Raw,
        index: usize,
        command: &Command<'_>,
    ) -> Result<()>;

    unsafe fn before_launch(&mut self, vendor: &V, executable: Raw, stream: Raw) -> Result<()> {
        Ok(())
    }
}

/// One device of one vendor. Its `unsafe` methods are called with the device current, under the
/// contract of [`Backend`](crate::backend::Backend).
#[allow(unused_variables)]
pub(in crate::backend) trait Vendor:
    Calls + Sized + Send + Sync + 'static
{
    const NAME: &'static str;

    /// What was current before `enter`.
    type Previous: Copy;

    fn info(&self) -> &DeviceInfo;

    fn abilities(&self) -> Abilities;

    /// Makes the device current. `None` means that there is nothing to put back.
    fn enter(&self) -> Result<Option<Self::Previous>>;

    fn leave(&self, previous: Self::Previous);

    /// Runs `work` with the device current.
    #[inline]
    fn current<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        struct Leave<'a, V: Vendor>(&'a V, V::Previous);
        impl<V: Vendor> Drop for Leave<'_, V> {
            fn drop(&mut self) {
                self.0.leave(self.1);
            }
        }
        let _leave = self.enter()?.map(|previous| Leave(self, previous));
        work(self)
    }

    /// Sets the thread's capture mode, and returns the one that it had.
    fn exchange_capture_mode(&self, mode: u32) -> u32;

    /// Like `current`. While another library captures a stream in global mode, any thread's allocation
    /// or wait fails and ruins that capture, unless the thread says that its work is unrelated.
    fn apart<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        self.current(|vendor| {
            let mode = vendor.exchange_capture_mode(CAPTURE_MODE_RELAXED);
            let result = work(vendor);
            vendor.exchange_capture_mode(mode);
            result
        })
    }

    /// Whether to try a launch before `enter`. The runtime must then either run it on the stream's
    /// own device or refuse it, whichever device is current.
    fn may_launch_unasked(&self) -> bool {
        false
    }

    fn context(&self) -> Result<RawContext> {
        Err(Error::unsupported("raw contexts"))
    }

    unsafe fn load_module(&self, image: &Image, level: Option<u32>) -> Result<Raw>;

    /// Lets a kernel take this much dynamic shared memory, and the device's largest clusters, where
    /// those have to be asked for.
    unsafe fn lift_limits(&self, function: Raw, bytes: u32) -> Result<()> {
        Ok(())
    }

    unsafe fn hidden_kernels(&self, module: Raw) -> Result<Vec<KernelInfo>> {
        Err(Error::unsupported("images whose signatures are hidden"))
    }

    fn can_cooperate(&self) -> bool;

    /// Queues a launch that has clusters or is cooperative.
    unsafe fn launch_together(&self, stream: Raw, launch: &Launch<'_>) -> Result<()>;

    unsafe fn start_early(&self, stream: Raw, command: &Command<'_>) -> Result<bool> {
        Ok(false)
    }

    unsafe fn copy(&self, stream: Raw, transfer: Transfer) -> Result<()>;

    /// Queues a callback that also runs, with a failure status, after a fault.
    unsafe fn add_callback(&self, stream: Raw, callback: StreamCallback, data: Raw) -> Result<()>;

    /// Whether the runtime's own wait puts the thread to sleep, and so wakes late.
    unsafe fn waits_asleep(&self) -> bool {
        false
    }

    unsafe fn write(&self, stream: Raw, to: u64, bytes: &[u8]) -> Result<()> {
        Err(Error::unsupported("small writes"))
    }

    unsafe fn prepare_resizable_graphs(&self) -> Result<()> {
        Ok(())
    }

    /// Fills an empty graph. The grids of `resizable` nodes are cheap to change.
    unsafe fn add_nodes(
        &self,
        graph: Raw,
        commands: &[Command<'_>],
        edges: &[Edge],
        resizable: bool,
    ) -> Result<Box<dyn Nodes<Self>>>;

    unsafe fn enable_peer_access(&self, peer: u32) -> Result<()>;
}
