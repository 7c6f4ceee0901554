//! The trait that each back end implements.

use gpu_image::{GlobalInfo, Image, KernelInfo};

use super::types::*;
use crate::{DeviceInfo, Error, Result};

/// One device of one runtime.
///
/// Any thread may call any method at any time. A method that needs its device to be current makes
/// it so, and puts back what was current before. Methods with a default are optional.
///
/// Callers of the `unsafe` methods promise that:
///
/// - each handle came from this device and has not been destroyed, and each range is live memory;
/// - a launch fits its kernel's signature and the limits that the back end reported;
/// - nothing is freed, unloaded or destroyed while queued work uses it. Streams are idle when they
///   are destroyed, and the events recorded on them are gone by then.
///
/// # Safety
///
/// The safe API trusts these promises. A stream runs its work in order. A wait returns `Ok`, and a
/// query `true`, only when the work has finished. Allocations do not overlap, and are aligned to 256
/// bytes. Memory that the host can reach is initialised. A call that fails has queued nothing.
#[allow(clippy::missing_safety_doc, unused_variables)]
pub unsafe trait Backend: Send + Sync + 'static {
    /// The device's properties. Asked once.
    fn info(&self) -> DeviceInfo;

    /// The techniques that suit this device. Asked once.
    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    /// Loads an image whose target suits the device, and runs none of its code. The image outlives
    /// the module. [`ErrorKind::NoCode`](crate::ErrorKind::NoCode) makes the caller try the next
    /// best image, and then the source.
    unsafe fn load_module(&self, image: &Image) -> Result<RawModule>;

    /// Like `load_module`, for a driver that compiles the image and can be told how hard to optimise.
    unsafe fn load_module_at_level(&self, image: &Image, level: u32) -> Result<RawModule> {
        // SAFETY: the contract is the same.
        unsafe { self.load_module(image) }
    }

    /// Unloads a module, and with it its kernels and globals.
    unsafe fn unload_module(&self, module: RawModule) -> Result<()>;

    /// Finds a kernel of the module, and readies it for as much dynamic shared memory as the device
    /// allows. Asked once for each kernel.
    unsafe fn kernel(
        &self,
        module: RawModule,
        kernel: &KernelInfo,
    ) -> Result<(RawKernel, KernelLimits)>;

    /// The address of one of the module's globals.
    unsafe fn global(&self, module: RawModule, global: &GlobalInfo) -> Result<u64> {
        Err(Error::unsupported("globals"))
    }

    /// Asks the driver for the kernels of an image that cannot be read.
    unsafe fn hidden_kernels(&self, module: RawModule) -> Result<Vec<KernelInfo>> {
        Err(Error::unsupported("images whose signatures are hidden"))
    }

    /// Asks the driver for the address and size of a global in an image that cannot be read.
    unsafe fn hidden_global(&self, module: RawModule, symbol: &str) -> Result<(u64, usize)> {
        Err(Error::unsupported("images whose globals are hidden"))
    }

    /// Allocates at least one byte. A kind that the device lacks is "unsupported".
    fn allocate(&self, kind: Memory, bytes: usize) -> Result<u64>;

    /// Frees what `allocate` returned for this kind and size.
    unsafe fn free(&self, kind: Memory, address: u64, bytes: usize) -> Result<()>;

    /// Pins a range of the host's own memory, and returns the address at which kernels see it.
    /// Ranges may be unaligned and may share pages.
    unsafe fn register_host(&self, host: *mut u8, bytes: usize) -> Result<u64> {
        Err(Error::unsupported("registering host memory"))
    }

    /// Undoes `register_host`.
    unsafe fn unregister_host(&self, host: *mut u8, bytes: usize) -> Result<()> {
        Err(Error::unsupported("registering host memory"))
    }

    /// The device memory that is free now, in bytes.
    fn free_memory(&self) -> Result<u64> {
        Err(Error::unsupported("querying free memory"))
    }

    /// Creates a stream that is not ordered with any other, the runtime's default one included.
    fn create_stream(&self) -> Result<RawStream>;

    /// Destroys a stream.
    unsafe fn destroy_stream(&self, stream: RawStream) -> Result<()>;

    /// Waits for all that is queued on the stream. Other threads may queue more meanwhile.
    /// [`ErrorKind::KernelFault`](crate::ErrorKind::KernelFault) here, or from a query, means that
    /// the work has stopped; any other error leaves that unknown.
    unsafe fn synchronize_stream(&self, stream: RawStream) -> Result<()>;

    /// Whether all that is queued on the stream has finished.
    unsafe fn query_stream(&self, stream: RawStream) -> Result<bool>;

    /// Queues a launch. The arguments are copied before it returns.
    unsafe fn launch(&self, stream: RawStream, launch: &Launch<'_>) -> Result<()>;

    /// Queues a command to follow the kernel before it as over an [`Edge::early`], or returns `false`
    /// and does nothing.
    unsafe fn start_early(&self, stream: RawStream, command: &Command<'_>) -> Result<bool> {
        Ok(false)
    }

    /// Queues a copy. Host memory may be ordinary memory, and stays valid until the copy has run.
    unsafe fn copy(&self, stream: RawStream, transfer: Transfer) -> Result<()>;

    /// Queues an upload of up to [`LONGEST_WRITE`] bytes, which are copied before it returns.
    unsafe fn write(&self, stream: RawStream, to: u64, bytes: &[u8]) -> Result<()> {
        Err(Error::unsupported("small writes"))
    }

    /// Queues a fill.
    unsafe fn fill(&self, stream: RawStream, fill: Fill) -> Result<()>;

    /// Queues a host function, which holds up later work while it runs. It is called even if
    /// earlier work fails.
    unsafe fn enqueue_host(&self, stream: RawStream, function: HostFn) -> Result<()> {
        Err(Error::unsupported("host functions"))
    }

    /// Creates an event that completes with the work queued on `stream` so far. A back end that
    /// cannot time events ignores `timed`, and fails in `elapsed`.
    unsafe fn record_event(&self, stream: RawStream, timed: bool) -> Result<RawEvent>;

    /// Destroys an event. It may be incomplete, and streams may still be waiting for it.
    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()>;

    /// Makes later work on `stream` wait for the event.
    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()>;

    /// Waits for the event on the host.
    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()>;

    /// Whether the event has completed.
    unsafe fn query_event(&self, event: RawEvent) -> Result<bool> {
        Err(Error::unsupported("querying events"))
    }

    /// The seconds from one timed event to another, both complete. Negative if `end` came first.
    unsafe fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<f64> {
        Err(Error::unsupported("timing events"))
    }

    /// Builds a graph that runs one or more commands, each after the one before.
    unsafe fn create_graph(&self, commands: &[Command<'_>]) -> Result<RawGraph> {
        Err(Error::unsupported("graphs"))
    }

    /// Like `create_graph`, for launches and fills whose grids and lengths keep changing. It is for a
    /// back end that can update those faster in a special kind of graph. Updates keep each launch's
    /// block and shared memory, or may be refused. The graph is launched on one stream only. The
    /// call may wait for the device, and no kernel in the graph reads `%nclusterid`.
    unsafe fn create_resizable_graph(&self, commands: &[Command<'_>]) -> Result<RawGraph> {
        Err(Error::unsupported("resizable graphs"))
    }

    /// Does now whatever would make the first resizable graph wait for the device.
    fn prepare_resizable_graphs(&self) -> Result<()> {
        Ok(())
    }

    /// Like `create_graph` or `create_resizable_graph`, with no order among the commands but that of
    /// the edges, which are sorted by [`Edge::to`].
    unsafe fn create_branched_graph(
        &self,
        commands: &[Command<'_>],
        edges: &[Edge],
        resizable: bool,
    ) -> Result<RawGraph> {
        Err(Error::unsupported("graphs with branches"))
    }

    /// Replaces a launch by another of the same kernel, or a fill by another fill. Launches of the
    /// graph that are already queued keep the old command. Nobody else is using the graph's handle.
    unsafe fn update_graph(
        &self,
        graph: RawGraph,
        index: usize,
        command: &Command<'_>,
    ) -> Result<()> {
        Err(Error::unsupported("updating graphs"))
    }

    /// Queues a graph. Nobody else is using its handle.
    unsafe fn launch_graph(&self, stream: RawStream, graph: RawGraph) -> Result<()> {
        Err(Error::unsupported("graphs"))
    }

    /// Destroys a graph.
    unsafe fn destroy_graph(&self, graph: RawGraph) -> Result<()> {
        Err(Error::unsupported("graphs"))
    }

    /// The most blocks of this shape that a [cooperative](Launch::cooperative) launch may have.
    unsafe fn cooperative_blocks(
        &self,
        kernel: RawKernel,
        threads: u32,
        shared_bytes: u32,
    ) -> Result<u32> {
        Err(Error::unsupported("cooperative launches"))
    }

    /// How many blocks of this shape fit on one compute unit at once.
    unsafe fn occupancy(&self, kernel: RawKernel, threads: u32, shared_bytes: u32) -> Result<u32> {
        Err(Error::unsupported("occupancy queries"))
    }

    /// The context that the back end works in.
    fn context(&self) -> Result<RawContext> {
        Err(Error::unsupported("raw contexts"))
    }

    /// Calls `work` once, with the device current on this thread, for the sake of other libraries.
    /// What was current before is put back, even if `work` unwinds.
    fn with_current(&self, work: &mut dyn FnMut()) -> Result<()> {
        work();
        Ok(())
    }

    /// Lets this device reach the memory of the same runtime's device `peer`, in kernels and in
    /// device-to-device copies. Doing so twice is no error.
    fn enable_peer_access(&self, peer: u32) -> Result<()> {
        Err(Error::unsupported("peer access"))
    }
}
