//! The [`Backend`] of either vendor.
//!
//! Each `unsafe` block here makes one vendor call with the device current, on handles and ranges
//! that the caller of [`Backend`] vouches for, and with pointers to live locals for its outputs.

use std::ffi::CString;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use gpu_image::{GlobalInfo, Image, KernelInfo};

use super::calls::{Raw, output};
use super::graph::{Executable, chain};
use super::status::{finished, kind_of};
use super::vendor::Vendor;
use crate::backend::{
    Abilities, Backend, Command, Edge, Fill, HostFn, KernelLimits, Launch, Memory, RawContext,
    RawEvent, RawGraph, RawKernel, RawModule, RawStream, Transfer,
};
use crate::{DeviceInfo, Error, Result};

pub(in crate::backend) const STREAM_NON_BLOCKING: u32 = 1;
const EVENT_DISABLE_TIMING: u32 = 2;
const HOST_PORTABLE_AND_MAPPED: u32 = 1 | 2;
const ATTACH_GLOBAL: u32 = 1;
const FUNCTION_MAX_THREADS: i32 = 0;
const FUNCTION_SHARED_BYTES: i32 = 1;

/// Past this, waking late from a sleeping wait adds only a few percent.
const POLL_BEFORE_SLEEPING: Duration = Duration::from_millis(1);

pub(in crate::backend) struct Driver<V>(pub V);

fn c_name(symbol: &str) -> Result<CString> {
    CString::new(symbol).map_err(|_| Error::invalid(format!("the name {symbol:?} holds a NUL")))
}

/// Waits by `sleep`, after polling for a while if that wait would wake late. Another library can
/// switch the shared context to such waits at any time, which triples a short one.
unsafe fn wait(
    vendor: &impl Vendor,
    query: impl Fn() -> Result<()>,
    sleep: impl FnOnce() -> Result<()>,
) -> Result<()> {
    // SAFETY: the caller made the device current.
    if unsafe { vendor.waits_asleep() } {
        let start = Instant::now();
        while start.elapsed() < POLL_BEFORE_SLEEPING {
            if finished(query())? {
                return Ok(());
            }
        }
    }
    sleep()
}

unsafe extern "C" fn run_host_function<V: Vendor>(_stream: Raw, status: i32, data: Raw) {
    // SAFETY: `enqueue_host` leaked this box for the one call that the runtime makes.
    let function = unsafe { Box::from_raw(data.cast::<HostFn>()) };
    function(match status {
        0 => Ok(()),
        _ => Err(
            Error::new(kind_of(status), "queued work failed").with_status(
                V::NAME,
                "the stream",
                status.into(),
            ),
        ),
    });
}

// SAFETY: both runtimes run a stream in order, report completion truly, and align allocations to
// 256 bytes or more.
unsafe impl<V: Vendor> Backend for Driver<V> {
    fn info(&self) -> DeviceInfo {
        self.0.info().clone()
    }

    fn abilities(&self) -> Abilities {
        self.0.abilities()
    }

    unsafe fn load_module(&self, image: &Image) -> Result<RawModule> {
        // SAFETY: the image has been validated.
        self.0
            .apart(|v| unsafe { v.load_module(image, None) })
            .map(RawModule::from_ptr)
    }

    unsafe fn load_module_at_level(&self, image: &Image, level: u32) -> Result<RawModule> {
        // SAFETY: the image has been validated.
        (self
            .0
            .apart(|v| unsafe { v.load_module(image, Some(level)) }))
        .map(RawModule::from_ptr)
    }

    unsafe fn unload_module(&self, module: RawModule) -> Result<()> {
        // SAFETY: no queued work uses the module.
        self.0
            .apart(|v| unsafe { v.module_unload(module.as_ptr()) })
    }

    unsafe fn kernel(
        &self,
        module: RawModule,
        kernel: &KernelInfo,
    ) -> Result<(RawKernel, KernelLimits)> {
        let name = c_name(kernel.symbol())?;
        // SAFETY: the module is loaded, and the function is one of its own.
        self.0.apart(|v| unsafe {
            let function = output(null_mut(), |out| {
                v.module_function(out, module.as_ptr(), name.as_ptr())
            })?;
            let attribute = |which| {
                output(0, |out| v.function_attribute(out, which, function)).map(|n| n.max(0) as u32)
            };
            let limits = KernelLimits::new(
                attribute(FUNCTION_MAX_THREADS)?,
                attribute(FUNCTION_SHARED_BYTES)?,
            );
            v.lift_limits(
                function,
                v.info()
                    .limits
                    .shared_bytes
                    .saturating_sub(limits.static_shared_bytes),
            )?;
            Ok((RawKernel::from_ptr(function), limits))
        })
    }

    unsafe fn global(&self, module: RawModule, global: &GlobalInfo) -> Result<u64> {
        // SAFETY: the contract is the same.
        let (address, size) = unsafe { self.hidden_global(module, global.symbol()) }?;
        if size < global.size() {
            let message = format!(
                "global `{}` has {} bytes in the image, but {size} once loaded",
                global.name(),
                global.size()
            );
            return Err(Error::new(crate::ErrorKind::InvalidImage, message));
        }
        Ok(address)
    }

    unsafe fn hidden_kernels(&self, module: RawModule) -> Result<Vec<KernelInfo>> {
        // SAFETY: the module is loaded.
        self.0
            .apart(|v| unsafe { v.hidden_kernels(module.as_ptr()) })
    }

    unsafe fn hidden_global(&self, module: RawModule, symbol: &str) -> Result<(u64, usize)> {
        let (name, mut size) = (c_name(symbol)?, 0);
        let address = self.0.apart(|v| {
            // SAFETY: the module is loaded.
            output(0, |out| unsafe {
                v.module_global(out, &raw mut size, module.as_ptr(), name.as_ptr())
            })
        })?;
        Ok((address, size))
    }

    fn allocate(&self, kind: Memory, bytes: usize) -> Result<u64> {
        self.0.apart(|v| {
            // SAFETY: each call only writes the address.
            output(0, |out| unsafe {
                match kind {
                    Memory::Device => v.alloc_device(out, bytes),
                    Memory::Pinned => v.alloc_pinned(out, bytes, HOST_PORTABLE_AND_MAPPED),
                    Memory::Managed => v.alloc_managed(out, bytes, ATTACH_GLOBAL),
                }
            })
        })
    }

    unsafe fn free(&self, kind: Memory, address: u64, _bytes: usize) -> Result<()> {
        // SAFETY: the address came from `allocate` for this kind, and is idle.
        self.0.apart(|v| unsafe {
            match kind {
                Memory::Device | Memory::Managed => v.free_device(address),
                Memory::Pinned => v.free_pinned(address),
            }
        })
    }

    unsafe fn register_host(&self, host: *mut u8, bytes: usize) -> Result<u64> {
        // SAFETY: the range is live host memory, and is unregistered only if this call registered it.
        self.0.apart(|v| unsafe {
            v.host_register(host, bytes, HOST_PORTABLE_AND_MAPPED)?;
            output(0, |out| v.host_device_pointer(out, host, 0))
                .inspect_err(|_| drop(v.host_unregister(host)))
        })
    }

    unsafe fn unregister_host(&self, host: *mut u8, _bytes: usize) -> Result<()> {
        // SAFETY: the range is registered, and idle.
        self.0.apart(|v| unsafe { v.host_unregister(host) })
    }

    fn free_memory(&self) -> Result<u64> {
        // SAFETY: the call only writes its two outputs.
        self.0
            .apart(|v| output(0, |free| unsafe { v.memory_info(free, &mut 0) }))
            .map(|free| free as u64)
    }

    fn create_stream(&self) -> Result<RawStream> {
        self.0
            .apart(|v| {
                // SAFETY: the call only writes the handle.
                output(null_mut(), |out| unsafe {
                    v.stream_create(out, STREAM_NON_BLOCKING)
                })
            })
            .map(RawStream::from_ptr)
    }

    unsafe fn destroy_stream(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the stream is live, and idle.
        self.0
            .apart(|v| unsafe { v.stream_destroy(stream.as_ptr()) })
    }

    unsafe fn synchronize_stream(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the stream is live.
        self.0.apart(|v| unsafe {
            wait(
                v,
                || v.stream_query(stream.as_ptr()),
                || v.stream_synchronize(stream.as_ptr()),
            )
        })
    }

    unsafe fn query_stream(&self, stream: RawStream) -> Result<bool> {
        // SAFETY: the stream is live.
        finished(self.0.apart(|v| unsafe { v.stream_query(stream.as_ptr()) }))
    }

    unsafe fn launch(&self, stream: RawStream, launch: &Launch<'_>) -> Result<()> {
        let ([gx, gy, gz], [bx, by, bz]) = (launch.grid, launch.block);
        let (function, stream) = (launch.kernel.as_ptr(), stream.as_ptr());
        // The runtimes only read the arguments, though their headers do not say `const`.
        let args = launch.args.as_ptr().cast_mut().cast();
        let is_cooperative = launch.cooperative;
        // SAFETY: the launch fits the kernel's signature and limits.
        let launch = |v: &V| unsafe {
            match launch.cluster.is_some() || launch.cooperative {
                false => v.launch(
                    function,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    launch.shared_bytes,
                    stream,
                    args,
                    null_mut(),
                ),
                true => v.launch_together(stream, launch),
            }
        };
        if self.0.may_launch_unasked() && !is_cooperative && launch(&self.0).is_ok() {
            return Ok(());
        }
        self.0.current(launch)
    }

    unsafe fn start_early(&self, stream: RawStream, command: &Command<'_>) -> Result<bool> {
        // SAFETY: the caller vouches for the command.
        self.0
            .current(|v| unsafe { v.start_early(stream.as_ptr(), command) })
    }

    unsafe fn copy(&self, stream: RawStream, transfer: Transfer) -> Result<()> {
        // SAFETY: both ranges stay live until the copy has run.
        self.0
            .current(|v| unsafe { v.copy(stream.as_ptr(), transfer) })
    }

    unsafe fn write(&self, stream: RawStream, to: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the range stays live until the write has run.
        self.0
            .current(|v| unsafe { v.write(stream.as_ptr(), to, bytes) })
    }

    unsafe fn fill(&self, stream: RawStream, fill: Fill) -> Result<()> {
        // SAFETY: the range stays live until the fill has run.
        self.0
            .current(|v| unsafe { v.fill(fill.to, fill.value, fill.bytes, stream.as_ptr()) })
    }

    unsafe fn enqueue_host(&self, stream: RawStream, function: HostFn) -> Result<()> {
        self.0.apart(|v| {
            let data = Box::into_raw(Box::new(function));
            // SAFETY: the callback takes the box back, unless it was never queued.
            unsafe {
                v.add_callback(stream.as_ptr(), run_host_function::<V>, data.cast())
                    .inspect_err(|_| drop(Box::from_raw(data)))
            }
        })
    }

    unsafe fn record_event(&self, stream: RawStream, timed: bool) -> Result<RawEvent> {
        let flags = if timed { 0 } else { EVENT_DISABLE_TIMING };
        // SAFETY: the stream is live, and the event is this call's own.
        self.0.apart(|v| unsafe {
            let event = output(null_mut(), |out| v.event_create(out, flags))?;
            v.event_record(event, stream.as_ptr())
                .inspect_err(|_| drop(v.event_destroy(event)))?;
            Ok(RawEvent::from_ptr(event))
        })
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()> {
        // SAFETY: both runtimes keep an incomplete event alive for those who wait on it.
        self.0.apart(|v| unsafe { v.event_destroy(event.as_ptr()) })
    }

    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        // SAFETY: both handles are live.
        self.0
            .current(|v| unsafe { v.stream_wait(stream.as_ptr(), event.as_ptr(), 0) })
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()> {
        // SAFETY: the event is live.
        self.0.apart(|v| unsafe {
            wait(
                v,
                || v.event_query(event.as_ptr()),
                || v.event_synchronize(event.as_ptr()),
            )
        })
    }

    unsafe fn query_event(&self, event: RawEvent) -> Result<bool> {
        // SAFETY: the event is live.
        finished(self.0.apart(|v| unsafe { v.event_query(event.as_ptr()) }))
    }

    unsafe fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<f64> {
        let milliseconds = self.0.apart(|v| {
            // SAFETY: both events are live.
            output(0.0, |out| unsafe {
                v.event_elapsed(out, start.as_ptr(), end.as_ptr())
            })
        })?;
        Ok(f64::from(milliseconds) / 1e3)
    }

    unsafe fn create_graph(&self, commands: &[Command<'_>]) -> Result<RawGraph> {
        // SAFETY: the contract is the same.
        unsafe { self.create_branched_graph(commands, &chain(commands.len()), false) }
    }

    unsafe fn create_resizable_graph(&self, commands: &[Command<'_>]) -> Result<RawGraph> {
        // SAFETY: the contract is the same.
        unsafe { self.create_branched_graph(commands, &chain(commands.len()), true) }
    }

    fn prepare_resizable_graphs(&self) -> Result<()> {
        // SAFETY: the device is current.
        self.0.apart(|v| unsafe { v.prepare_resizable_graphs() })
    }

    unsafe fn create_branched_graph(
        &self,
        commands: &[Command<'_>],
        edges: &[Edge],
        resizable: bool,
    ) -> Result<RawGraph> {
        // SAFETY: the commands have been checked.
        self.0
            .apart(|v| unsafe { Executable::of(v, commands, edges, resizable) })
            .map(Executable::into_raw)
    }

    unsafe fn update_graph(
        &self,
        graph: RawGraph,
        index: usize,
        command: &Command<'_>,
    ) -> Result<()> {
        // SAFETY: the handle is a live graph that nobody else is using, and the command suits its node.
        self.0
            .current(|v| unsafe { (*graph.as_ptr::<Executable<V>>()).update(v, index, command) })
    }

    unsafe fn launch_graph(&self, stream: RawStream, graph: RawGraph) -> Result<()> {
        // SAFETY: the handle is a live graph that nobody else is using.
        self.0
            .current(|v| unsafe { (*graph.as_ptr::<Executable<V>>()).launch(v, stream.as_ptr()) })
    }

    unsafe fn destroy_graph(&self, graph: RawGraph) -> Result<()> {
        // SAFETY: the handle is an idle graph, and is not used again.
        self.0
            .apart(|v| unsafe { Box::from_raw(graph.as_ptr::<Executable<V>>()).destroy(v) })
    }

    unsafe fn cooperative_blocks(
        &self,
        kernel: RawKernel,
        threads: u32,
        shared_bytes: u32,
    ) -> Result<u32> {
        if !self.0.can_cooperate() {
            return Err(Error::unsupported("cooperative launches"));
        }
        // SAFETY: the contract is the same.
        let each = unsafe { self.occupancy(kernel, threads, shared_bytes) }?;
        Ok(each.saturating_mul(self.0.info().compute_units))
    }

    unsafe fn occupancy(&self, kernel: RawKernel, threads: u32, shared_bytes: u32) -> Result<u32> {
        let blocks = self.0.apart(|v| {
            // SAFETY: the kernel is loaded.
            output(0, |out| unsafe {
                v.occupancy(out, kernel.as_ptr(), threads as i32, shared_bytes as usize)
            })
        })?;
        Ok(blocks.max(0) as u32)
    }

    fn context(&self) -> Result<RawContext> {
        self.0.context()
    }

    fn with_current(&self, work: &mut dyn FnMut()) -> Result<()> {
        self.0.current(|_| {
            work();
            Ok(())
        })
    }

    fn enable_peer_access(&self, peer: u32) -> Result<()> {
        const ALREADY_ENABLED: i64 = 704;
        // SAFETY: the device is current.
        match self.0.apart(|v| unsafe { v.enable_peer_access(peer) }) {
            Err(error) if error.code() == Some(ALREADY_ENABLED) => Ok(()),
            other => other,
        }
    }
}
