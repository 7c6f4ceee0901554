//! Putting a launch together.

use super::{
    CudaEvent, CudaFunction, CudaSlice, CudaStream, CudaView, CudaViewMut, DeviceRepr, Result, sys,
};
use crate::launch::{Argument, launch};
use crate::memory::bytes_of;

/// The shape of a launch.
#[derive(Debug, Clone, Copy)]
pub struct LaunchConfig {
    /// Blocks along each axis.
    pub grid_dim: (u32, u32, u32),
    /// A block's threads along each axis.
    pub block_dim: (u32, u32, u32),
    /// A block's dynamic shared memory.
    pub shared_mem_bytes: u32,
}

impl LaunchConfig {
    /// At least `n` threads, in blocks of 1,024.
    pub fn for_num_elems(n: u32) -> Self {
        Self {
            grid_dim: (n.div_ceil(1024), 1, 1),
            block_dim: (1024, 1, 1),
            shared_mem_bytes: 0,
        }
    }
}

/// A kernel's arguments so far.
#[derive(Debug)]
pub struct LaunchArgs<'a> {
    stream: &'a CudaStream,
    function: &'a CudaFunction,
    /// Only a `Vec` lets callers drop or move an argument before this is dropped, as they do.
    arguments: Vec<Argument<'a>>,
    is_timed: bool,
}

impl CudaStream {
    /// Starts a launch on this stream.
    pub fn launch_builder<'a>(&'a self, function: &'a CudaFunction) -> LaunchArgs<'a> {
        LaunchArgs {
            stream: self,
            function,
            arguments: Vec::with_capacity(12),
            is_timed: false,
        }
    }
}

/// Something that takes a `T` as a kernel's next argument.
///
/// # Safety
///
/// What it passes must stay valid until the launch.
pub unsafe trait PushKernelArg<T> {
    /// Adds the argument.
    fn arg(&mut self, arg: T) -> &mut Self;
}

macro_rules! arguments {
    ($([$($generics:tt)*] |$arg:ident: $type:ty| $argument:expr;)*) => {$(
        // SAFETY: the argument stays borrowed for `'a`.
        unsafe impl<'a, 'b: 'a, $($generics)*> PushKernelArg<$type> for LaunchArgs<'a> {
            fn arg(&mut self, $arg: $type) -> &mut Self {
                self.arguments.push($argument);
                self
            }
        }
    )*};
}

arguments! {
    [T: DeviceRepr] |value: &'b T| Argument::Value(bytes_of(std::slice::from_ref(value)), T::CLASS);
    [T] |slice: &'b CudaSlice<T>| Argument::Memory(slice.share.region(), false);
    [T] |slice: &'b mut CudaSlice<T>| Argument::Memory(slice.share.region(), true);
    ['c: 'b, T] |view: &'b CudaView<'c, T>| Argument::Memory(view.region, false);
    ['c: 'b, T] |view: &'b mut CudaViewMut<'c, T>| Argument::Memory(view.0.region, true);
}

fn shape(config: LaunchConfig) -> gpu_core::LaunchConfig {
    gpu_core::LaunchConfig::new(config.grid_dim, config.block_dim)
        .shared_bytes(config.shared_mem_bytes)
}

impl LaunchArgs<'_> {
    /// Makes the launch return an event from before it, and one from after.
    pub fn record_kernel_launch(&mut self, _flags: sys::CUevent_flags) -> &mut Self {
        self.is_timed = true;
        self
    }

    /// Checks the arguments and the shape against the kernel, and queues it. An integer that is wider
    /// than its parameter passes if its value fits.
    ///
    /// # Safety
    ///
    /// The kernel must stay within its slices, and race with nothing.
    pub unsafe fn launch(
        &mut self,
        config: LaunchConfig,
    ) -> Result<Option<(CudaEvent, CudaEvent)>> {
        // SAFETY: the contract is the same.
        unsafe { self.launch_as(shape(config)) }
    }

    /// Like [`launch`](Self::launch), for a kernel whose blocks wait for each other.
    ///
    /// # Safety
    ///
    /// As for `launch`.
    pub unsafe fn launch_cooperative(
        &mut self,
        config: LaunchConfig,
    ) -> Result<Option<(CudaEvent, CudaEvent)>> {
        // SAFETY: the contract is the same.
        unsafe { self.launch_as(shape(config).cooperative()) }
    }

    unsafe fn launch_as(
        &mut self,
        shape: gpu_core::LaunchConfig,
    ) -> Result<Option<(CudaEvent, CudaEvent)>> {
        let (stream, kernel) = (self.stream, &self.function.kernel);
        let event = || self.is_timed.then(|| stream.record_event(None)).transpose();
        let start = event()?;
        // SAFETY: the caller vouches for the kernel.
        unsafe { launch(stream.gpu(), &stream.inner, kernel, shape, &self.arguments)? };
        Ok(start.zip(event()?))
    }
}
