//! Kernels, and launching them.

use std::fmt;
use std::sync::Arc;

use gpu_image::KernelInfo;

use super::args::KernelArgs;
use super::device::Device;
use super::stream::Stream;
use crate::backend::{KernelLimits, RawKernel, RawModule};
use crate::launch::{LaunchConfig, Loaded, launch_any, try_launch_plain};
use crate::trace::span;
use crate::{Error, ErrorKind, Result};

/// A kernel of a [`Library`](crate::Library), which it keeps loaded. Cloning is cheap.
///
/// ```
/// let device = gpu_core::Device::open("cpu")?;
/// let library = device.compile("__global__ void __launch_bounds__(128) scale(float* x, float by) {}")?;
/// let scale = library.kernel("scale")?;
/// assert_eq!(scale.info().params().len(), 2);
/// assert_eq!(scale.limits().threads_per_block, 128);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Kernel(pub(super) Arc<Loaded>);

impl Stream {
    /// Queues a kernel.
    ///
    /// The arguments are checked against the kernel's signature, and the shape against its limits
    /// and the device's. If either is wrong, nothing runs. The buffers among the arguments are
    /// ordered with other streams, and may be dropped as soon as this returns. No memory is
    /// allocated, except while the stream learns a run that recurs. See the [crate's example](crate).
    ///
    /// # Safety
    ///
    /// What the kernel does cannot be checked. With this shape and these arguments it must:
    ///
    /// - stay within the buffers that it is given, and use their elements as types that fit them;
    /// - write only to those passed as `&mut`, and to its library's globals. A buffer passed as `&` is
    ///   ordered as written where the kernel's PTX shows the write, but nothing else may be using it;
    /// - reach other memory only if that stays allocated and is ordered with this launch, which
    ///   [`Args::uses`](crate::Args::uses) sees to;
    /// - have no data race that its correctness or its indexing depends on.
    ///
    /// In a [capture](Self::capture), this must hold for every replay of the graph, whatever the
    /// buffers contain by then.
    ///
    /// ```compile_fail,E0133
    /// # fn f(stream: gpu_core::Stream, kernel: gpu_core::Kernel) {
    /// stream.launch(&kernel, gpu_core::LaunchConfig::linear(1), ());
    /// # }
    /// ```
    #[inline]
    pub unsafe fn launch<M>(
        &self,
        kernel: &Kernel,
        config: LaunchConfig,
        mut args: impl KernelArgs<M>,
    ) -> Result<()> {
        span!("launch", kernel = kernel.name());
        // The driver's code pushes ours out of the nearest caches between launches, so the usual case
        // is compiled for each type of tuple, where it becomes a short run with no loops.
        let (device, queue, kernel) = (&**self.shared(), self.queue(), &*kernel.0);
        let plain = args.with_list(
            #[inline(always)]
            |args| try_launch_plain(device, queue, kernel, &config, args),
        );
        match plain {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) if error.kind() != ErrorKind::OutOfMemory => Err(error),
            _ => args.with_list(|args| launch_any(device, queue, kernel, &config, args)),
        }
    }
}

impl Kernel {
    /// Its name in the source, such as `ns::reduce<float, 4>`.
    pub fn name(&self) -> &str {
        self.0.code.info.name()
    }

    /// Its symbol and signature, as the image gives them.
    #[inline]
    pub fn info(&self) -> &KernelInfo {
        &self.0.code.info
    }

    /// Its largest block, and the shared memory that it declares.
    #[inline]
    pub fn limits(&self) -> KernelLimits {
        self.0.limits
    }

    /// The device that it is loaded on.
    #[inline]
    pub fn device(&self) -> &Device {
        Device::of(&self.0.module.device)
    }

    /// How many blocks of `threads` threads, with this much dynamic shared memory, run at once on
    /// one compute unit. Zero means that such a block does not fit.
    pub fn occupancy(&self, threads: u32, shared_bytes: u32) -> Result<u32> {
        let room = self
            .device()
            .info()
            .limits
            .shared_bytes
            .saturating_sub(self.0.limits.static_shared_bytes);
        if threads == 0 {
            return Err(Error::invalid(format!(
                "kernel `{}`: a block needs at least one thread",
                self.name()
            )));
        }
        if threads > self.0.limits.threads_per_block || shared_bytes > room {
            return Ok(0);
        }
        // SAFETY: the kernel is loaded, and the shape is within its limits.
        self.device()
            .0
            .call(|backend| unsafe { backend.occupancy(self.0.code.raw, threads, shared_bytes) })
    }

    /// The most blocks of this size that a [cooperative](LaunchConfig::cooperative) launch can have.
    ///
    /// ```
    /// # let library = gpu_core::Device::open("cpu")?.compile("__global__ void k() {}")?;
    /// let blocks = library.kernel("k")?.cooperative_blocks(256, 0)?;
    /// let config = gpu_core::LaunchConfig::new(blocks, 256).cooperative();
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn cooperative_blocks(&self, threads: u32, shared_bytes: u32) -> Result<u32> {
        match self.occupancy(threads, shared_bytes)? {
            0 => Ok(0),
            _ => self.0.cooperative_blocks(threads, shared_bytes),
        }
    }

    /// The back end's function, valid while this kernel or its library lives.
    #[inline]
    pub fn raw(&self) -> RawKernel {
        self.0.code.raw
    }

    /// The back end's module that holds it, valid for as long. A library has one for each source file.
    /// Whoever takes it answers for its initialisation by a SHMEM library.
    pub fn raw_module(&self) -> RawModule {
        (self.0.module.shmem_ready.as_ref())
            .inspect(|ready| ready.store(true, std::sync::atomic::Ordering::Release));
        self.0.module.raw
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({} on {})", self.0.code.info, self.device())
    }
}
