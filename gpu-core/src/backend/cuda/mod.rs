//! NVIDIA GPUs, through the driver API of CUDA 12 and 13, in each device's primary context.

mod api;
mod context;
mod device;
mod graph;
mod helpers;
mod launch;
mod library;
mod nodes;
mod record;
mod resizable;
mod trial;

use std::ptr::null_mut;

use cudarc::driver::sys::{CUcontext, CUctx_flags, CUfunction_attribute};
use gpu_image::{Image, KernelInfo};

use api::call;
use context::Cuda;
pub(crate) use device::{count, open};
use nodes::Plain;
use resizable::Resizable;

use super::driver::{Calls, Nodes, Raw, StreamCallback, Vendor, output};
use super::{Abilities, Command, Edge, LONGEST_WRITE, Launch, RawContext, Transfer};
use crate::{DeviceInfo, Error, Result};

// cudarc has this name only under some of its version features.
const FUNCTION_NON_PORTABLE_CLUSTERS: i32 = 14;

/// Runs calls that reach the driver through another library, as [`Vendor::apart`] does its own.
#[cfg(all(feature = "offload", target_os = "linux"))]
pub(super) fn apart<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let api = api::Api::get()?;
    let mode = api.exchange_capture_mode(super::driver::CAPTURE_MODE_RELAXED);
    let result = work();
    api.exchange_capture_mode(mode);
    result
}

impl Drop for Cuda {
    fn drop(&mut self) {
        let movers = self.movers.take().map(|it| it.module);
        let modules = match self.patcher.take() {
            Some(Ok(patcher)) => [Some(patcher.module), movers],
            // A trial that the driver cut short may still be running the movers.
            Some(Err(error)) if error.code().is_some() => [None; 2],
            _ => [None, movers],
        };
        let streams = std::mem::take(&mut self.recorders).into_inner();
        // SAFETY: nothing runs on the streams, or uses the modules, of a device that is dropped.
        let _ = self.apart(|cuda| unsafe {
            let (mut streams, mut modules) = (streams.iter().flatten(), modules.iter().flatten());
            streams.try_for_each(|stream| cuda.stream_destroy(stream.as_ptr()))?;
            modules.try_for_each(|module| cuda.module_unload(module.as_ptr()))
        });
    }
}

impl Cuda {
    /// The device must be current.
    unsafe fn patcher(&self) -> Result<helpers::Patcher> {
        // SAFETY: the contract is the same.
        (self
            .patcher
            .get_or_init(|| unsafe { trial::load_patcher(self) }))
        .clone()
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
        let module = library::load(self, image, level)?;
        // SAFETY: the device is current. Without them, graphs do with the driver's kinds of node.
        let _ = unsafe { library::movers(self) };
        Ok(module.cast())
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

    fn can_cooperate(&self) -> bool {
        self.can_cooperate
    }

    unsafe fn launch_together(&self, stream: Raw, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { launch::with_attributes(self, stream, launch, false) }
    }

    unsafe fn start_early(&self, stream: Raw, command: &Command<'_>) -> Result<bool> {
        // SAFETY: the caller vouches for the command, and the movers stay loaded.
        let start = |it: &Launch<'_>| unsafe { launch::with_attributes(self, stream, it, true) };
        match (command, self.movers.get()) {
            (Command::Launch(launch), _) => start(launch),
            (_, Some(movers)) if movers.wait => movers.with_launch(command, start),
            _ => return Ok(false),
        }
        .map(|()| true)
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

    unsafe fn write(&self, stream: Raw, to: u64, bytes: &[u8]) -> Result<()> {
        // The caller's bytes might be pinned, and then the driver would read them later.
        let mut own = [0; LONGEST_WRITE];
        own[..bytes.len()].copy_from_slice(bytes);
        let from = own.as_ptr().cast();
        // SAFETY: the range is live, and the driver stages ordinary memory before it returns.
        unsafe {
            call!(
                self.api,
                cuMemcpyHtoDAsync_v2(to, from, bytes.len(), stream.cast())
            )
        }
    }

    unsafe fn prepare_resizable_graphs(&self) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.patcher() }.map(drop)
    }

    unsafe fn add_nodes(
        &self,
        graph: Raw,
        commands: &[Command<'_>],
        edges: &[Edge],
        resizable: bool,
    ) -> Result<Box<dyn Nodes<Self>>> {
        // SAFETY: the contract is the same.
        Ok(unsafe {
            match resizable {
                true => Box::new(Resizable::add(
                    self,
                    self.patcher()?,
                    graph,
                    commands,
                    edges,
                )?),
                false => Box::new(Plain::add(self, graph, commands, edges)?),
            }
        })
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
