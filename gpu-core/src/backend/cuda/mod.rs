//! NVIDIA GPUs, through the driver API of CUDA 12 and 13, in each device's primary context.

mod api;
mod context;
mod device;
mod graph;
mod helpers;
mod library;
mod resizable;
mod trial;

use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{
    CUcontext, CUctx_flags, CUfunction_attribute, CUlaunchAttribute, CUlaunchAttributeID,
    CUlaunchConfig,
};
use gpu_image::{Image, KernelInfo};

use api::{call, call_optional};
use context::Cuda;
pub(crate) use device::{count, open};
use resizable::Resizable;

use super::driver::{Calls, Nodes, Raw, StreamCallback, Vendor, output};
use super::{Abilities, Command, Launch, RawContext, Transfer};
use crate::{DeviceInfo, Error, Result};

// cudarc has this name only under some of its version features.
const FUNCTION_NON_PORTABLE_CLUSTERS: i32 = 14;

/// Runs calls that reach the driver through another library, as [`Vendor::apart`] does its own.
#[cfg(feature = "offload")]
pub(super) fn apart<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let api = api::Api::get()?;
    let mode = api.exchange_capture_mode(super::driver::CAPTURE_MODE_RELAXED);
    let result = work();
    api.exchange_capture_mode(mode);
    result
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // A graph that was leaked may still be running them.
        let helpers = self.helpers.take().and_then(Result::ok);
        if let Some(helpers) = helpers.and_then(Arc::into_inner) {
            // SAFETY: no graph is left that uses the module.
            let _ = self.apart(|cuda| unsafe { cuda.module_unload(helpers.module.as_ptr()) });
        }
    }
}

impl Vendor for Cuda {
    const NAME: &'static str = "cuda";

    type Previous = CUcontext;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn abilities(&self) -> Abilities {
        self.abilities
    }

    #[inline]
    fn enter(&self) -> Result<Option<CUcontext>> {
        // SAFETY: the call only writes its output.
        let previous = output(null_mut(), |out| unsafe {
            call!(self.api, cuCtxGetCurrent(out))
        })?;
        if previous == self.context.as_ptr() {
            return Ok(None);
        }
        // SAFETY: the primary context is retained for good.
        unsafe { call!(self.api, cuCtxSetCurrent(self.context.as_ptr())) }?;
        // To CUDA's runtime, a thread with no context already means device 0's primary one. Leaving
        // that current changes nothing for other libraries, and spares each later call two switches.
        Ok((!previous.is_null() || self.info.index != 0).then_some(previous))
    }

    fn leave(&self, previous: CUcontext) {
        // SAFETY: this context, or none, was current on this thread a moment ago.
        unsafe { (self.api.cuCtxSetCurrent)(previous) };
    }

    fn exchange_capture_mode(&self, mode: u32) -> u32 {
        self.api.exchange_capture_mode(mode)
    }

    fn context(&self) -> Result<RawContext> {
        Ok(self.context)
    }

    unsafe fn load_module(&self, image: &Image, level: Option<u32>) -> Result<Raw> {
        library::load(self, image, level).map(|module| module.cast())
    }

    unsafe fn lift_limits(&self, function: Raw, bytes: u32) -> Result<()> {
        // SAFETY: the function is loaded.
        let set = |which, value| unsafe {
            call!(self.api, cuFuncSetAttribute(function.cast(), which, value))
        };
        if self.abilities.clusters {
            set(FUNCTION_NON_PORTABLE_CLUSTERS, 1)?;
        }
        let shared = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        set(shared as i32, bytes as i32)
    }

    unsafe fn hidden_kernels(&self, module: Raw) -> Result<Vec<KernelInfo>> {
        // SAFETY: the module is loaded.
        unsafe { library::kernels(self.api, module.cast()) }
    }

    unsafe fn launch_cluster(
        &self,
        stream: Raw,
        launch: &Launch<'_>,
        [x, y, z]: [u32; 3],
    ) -> Result<()> {
        // SAFETY: all zeros is the attribute "ignore", whose value is a union of plain data.
        let mut attribute: CUlaunchAttribute = unsafe { std::mem::zeroed() };
        attribute.id = CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        (
            attribute.value.clusterDim.x,
            attribute.value.clusterDim.y,
            attribute.value.clusterDim.z,
        ) = (x, y, z);
        let config = CUlaunchConfig {
            gridDimX: launch.grid[0],
            gridDimY: launch.grid[1],
            gridDimZ: launch.grid[2],
            blockDimX: launch.block[0],
            blockDimY: launch.block[1],
            blockDimZ: launch.block[2],
            sharedMemBytes: launch.shared_bytes,
            hStream: stream.cast(),
            attrs: &raw mut attribute,
            numAttrs: 1,
        };
        let args = launch.args.as_ptr().cast_mut().cast();
        // SAFETY: the launch fits the kernel's signature, and the driver only reads the arguments.
        unsafe {
            call_optional!(
                self.api,
                cuLaunchKernelEx(&config, launch.kernel.as_ptr(), args, null_mut())
            )
        }
    }

    unsafe fn copy(&self, stream: Raw, transfer: Transfer) -> Result<()> {
        // SAFETY: both ranges are live, and unified addressing tells the driver where each is.
        unsafe {
            call!(
                self.api,
                cuMemcpyAsync(transfer.to, transfer.from, transfer.bytes, stream.cast())
            )
        }
    }

    unsafe fn add_callback(&self, stream: Raw, callback: StreamCallback, data: Raw) -> Result<()> {
        // SAFETY: the stream is live. Unlike `cuLaunchHostFunc`, this calls back after a fault too.
        unsafe {
            call!(
                self.api,
                cuStreamAddCallback(stream.cast(), callback, data, 0)
            )
        }
    }

    unsafe fn waits_asleep(&self) -> bool {
        let mut flags = 0;
        // SAFETY: the call only writes its output.
        unsafe { (self.api.cuCtxGetFlags)(&raw mut flags) };
        flags & CUctx_flags::CU_CTX_SCHED_BLOCKING_SYNC as u32 != 0
    }

    unsafe fn add_node(&self, graph: Raw, after: &[Raw], command: &Command<'_>) -> Result<Raw> {
        // SAFETY: the contract is the same.
        unsafe { graph::add(self, graph.cast(), after, command) }.map(|node| node.cast())
    }

    unsafe fn update_node(&self, executable: Raw, node: Raw, command: &Command<'_>) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { graph::update(self, executable.cast(), node.cast(), command) }
    }

    unsafe fn add_resizable_nodes(
        &self,
        graph: Raw,
        commands: &[Command<'_>],
    ) -> Result<Box<dyn Nodes<Self>>> {
        // SAFETY: the contract is the same.
        unsafe {
            let helpers = self
                .helpers
                .get_or_init(|| trial::load_helpers(self))
                .clone()?;
            Ok(Box::new(Resizable::add(self, helpers, graph, commands)?))
        }
    }

    unsafe fn enable_peer_access(&self, peer: u32) -> Result<()> {
        let context = context::primary_context(self.api, peer)?;
        // SAFETY: the peer's context is retained for good.
        unsafe { call!(self.api, cuCtxEnablePeerAccess(context.as_ptr(), 0)) }.map_err(
            |error: Error| {
                error.context(format_args!(
                    "reaching cuda:{peer} from cuda:{}",
                    self.info.index
                ))
            },
        )
    }
}
