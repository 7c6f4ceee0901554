//! The values that cross the [`Backend`](super::Backend) trait.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use gpu_image::Param;

use crate::{Error, ErrorKind, Result};

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub usize);

        impl $name {
            /// Wraps a runtime's pointer.
            pub fn from_ptr<T>(pointer: *mut T) -> Self {
                Self(pointer.expose_provenance())
            }

            /// The handle as the runtime's own pointer type, which is inferred from its use.
            pub fn as_ptr<T>(self) -> *mut T {
                std::ptr::with_exposed_provenance_mut(self.0)
            }
        }
    )*};
}

handles! {
    /// A back end's context: the primary `CUcontext` on CUDA.
    RawContext;
    /// A back end's stream: a `CUstream` on CUDA, a `hipStream_t` on HIP.
    RawStream;
    /// A back end's event: a `CUevent` on CUDA, a `hipEvent_t` on HIP.
    RawEvent;
    /// A back end's loaded image: a `CUmodule` on CUDA, a `hipModule_t` on HIP.
    RawModule;
    /// A back end's kernel: a `CUfunction` on CUDA, a `hipFunction_t` on HIP.
    RawKernel;
    /// A back end's executable graph of [`Command`]s.
    RawGraph;
}

/// Which of the layer's techniques suit a back end. The default is the safe choice for each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Abilities {
    /// `create_graph`, `launch_graph` and `destroy_graph` work.
    pub graphs: bool,
    /// `update_graph` works, and updating beats launching directly.
    pub graph_updates: bool,
    /// `create_branched_graph` and `write` work, and `update_graph` takes every kind of command.
    pub branches: bool,
    /// PTX may use `griddepcontrol`, and [`Edge::early`] is heeded.
    pub early_start: bool,
    /// Launches may have a cluster shape.
    pub clusters: bool,
    /// Large copies of ordinary memory are faster through [`Memory::Pinned`].
    pub staged_copies: bool,
    /// Bypass the pool: each buffer is one `allocate` of its exact size, for a checking mode.
    pub unpooled: bool,
    /// The host faults if it touches [`Memory::Managed`] while any kernel runs, so
    /// [`Memory::Pinned`] is used in its place.
    pub managed_as_pinned: bool,
    /// Freeing memory or unloading a module waits for every kernel that the device is running.
    pub frees_wait: bool,
    /// The newest CUDA version whose code the driver loads, such as 13000 for 13.0.
    pub cuda_version: Option<u32>,
}

/// A kind of memory. Host and device see the last two at the same address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Memory {
    /// The device's own memory.
    Device,
    /// Page-locked host memory that kernels can reach.
    Pinned,
    /// Memory that migrates between the host and the device.
    Managed,
}

/// What a loaded kernel can be launched with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelLimits {
    /// Threads in one block.
    pub threads_per_block: u32,
    /// The shared memory that it declares, in bytes.
    pub static_shared_bytes: u32,
    /// The block size for [`LaunchConfig::linear`](crate::LaunchConfig::linear).
    pub preferred_block: u32,
}

impl KernelLimits {
    /// Limits that prefer blocks of 256 threads.
    pub fn new(threads_per_block: u32, static_shared_bytes: u32) -> Self {
        Self {
            threads_per_block,
            static_shared_bytes,
            preferred_block: 256,
        }
    }
}

/// One launch, already checked. No axis is zero.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Launch<'a> {
    /// The kernel to run.
    pub kernel: RawKernel,
    /// Blocks on each axis.
    pub grid: [u32; 3],
    /// Threads on each axis of a block.
    pub block: [u32; 3],
    /// Blocks on each axis of a cluster. Only with [`Abilities::clusters`], and never in a graph.
    pub cluster: Option<[u32; 3]>,
    /// Whether all blocks must run at once. Only within
    /// [`cooperative_blocks`](super::Backend::cooperative_blocks), and never in a graph.
    pub cooperative: bool,
    /// Dynamic shared memory, in bytes.
    pub shared_bytes: u32,
    /// The kernel's parameters.
    pub params: &'a [Param],
    /// The arguments, each at its parameter's offset. It ends with the last one, and is not aligned.
    pub packed: &'a [u8],
    /// A pointer into `packed` for each argument.
    pub args: &'a [*const c_void],
}

/// Which sides of a copy are host memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Direction {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
}

/// One copy of at least one byte, between ranges that do not overlap.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// Which of the addresses are the host's.
    pub direction: Direction,
    /// The first byte to write.
    pub to: u64,
    /// The first byte to read.
    pub from: u64,
    /// The length.
    pub bytes: usize,
    /// A side on the device may be other than plain memory from `allocate`: a `__constant__`, say.
    pub is_special: bool,
}

impl Transfer {
    /// An upload to the address on the `device`, or else a download from it.
    pub(crate) fn with_host(uploads: bool, device: u64, host: u64, bytes: usize) -> Self {
        let (direction, to, from) = match uploads {
            true => (Direction::HostToDevice, device, host),
            false => (Direction::DeviceToHost, host, device),
        };
        Self {
            direction,
            to,
            from,
            bytes,
            is_special: false,
        }
    }
}

/// Sets at least one byte of device memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fill {
    /// The first byte to write.
    pub to: u64,
    /// The value of every byte.
    pub value: u8,
    /// The length.
    pub bytes: usize,
}

/// One step of a graph. Host memory in a copy is pinned or registered.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Command<'a> {
    Launch(Launch<'a>),
    Copy(Transfer),
    Fill(Fill),
    /// Puts up to [`LONGEST_WRITE`] bytes at an address. Only with [`Abilities::branches`].
    Write(u64, &'a [u8]),
    /// Only with [`Abilities::branches`].
    Call(Call<'a>),
}

/// The most bytes in a [`Command::Write`].
pub const LONGEST_WRITE: usize = 256;

/// Another library's call, which queues the same work whenever it is made, and may be captured.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(crate) function: &'a dyn Fn(RawStream, &[u64]) -> Result<()>,
    pub(crate) pointers: &'a [u64],
    /// Whether it is a collective, whose library keeps its own events and host functions fit to replay.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub(crate) is_joint: bool,
}

impl Call<'_> {
    /// Makes the call, for which the device must be current. It never unwinds.
    pub fn queue(&self, stream: RawStream) -> Result<()> {
        let call = AssertUnwindSafe(|| (self.function)(stream, self.pointers));
        let panicked = |_| Err(Error::new(ErrorKind::Backend, "a pure call panicked"));
        catch_unwind(call).unwrap_or_else(panicked)
    }
}

impl std::fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Call").field(&self.pointers).finish()
    }
}

/// Makes one command of a graph follow an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edge {
    /// The earlier command's index.
    pub from: usize,
    /// The later command's index.
    pub to: usize,
    /// If the later one is a launch, its kernel begins with `griddepcontrol.wait`. It may start early.
    pub early: bool,
}

impl Edge {
    /// Those of some sorted edges that lead to one command.
    pub fn leading_to(edges: &[Self], to: usize) -> &[Self] {
        let start = edges.partition_point(|edge| edge.to < to);
        &edges[start..edges.partition_point(|edge| edge.to <= to)]
    }
}

/// A function for a stream to run on the host. It is told whether the work before it succeeded,
/// never unwinds, and never calls the back end.
pub type HostFn = Box<dyn FnOnce(Result<()>) + Send>;
