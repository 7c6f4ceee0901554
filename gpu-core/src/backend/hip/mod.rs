//! AMD GPUs, through HIP 6 and 7.

mod api;
mod callback;
mod device;
#[cfg(unix)]
mod exit;
mod graph;
mod library;

use std::ffi::c_char;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gpu_image::Image;
use hip_sys::{hipError_t, hipMemcpyKind, hipStreamCaptureMode};

use api::{Api, call};
pub(crate) use device::{count, open};

use super::driver::{Calls, Nodes, Raw, StreamCallback, Vendor, output, with_shared_calls};
use super::{Abilities, Command, Edge, Launch, Transfer};
use crate::{DeviceInfo, Error, ErrorKind, Result};

/// HIP instantiates a graph recursively, and a long one would overflow the caller's stack.
/// This many nodes take about 340 KiB of it on HIP 7.2.
const LONGEST_GRAPH: usize = 1024;

struct Unchanging;

impl Nodes<Hip> for Unchanging {
    unsafe fn update(&mut self, _: &Hip, _: Raw, _: usize, _: &Command<'_>) -> Result<()> {
        Err(Error::unsupported("updating graphs"))
    }
}

pub(super) struct Hip {
    pub api: Api,
    info: DeviceInfo,
    can_cooperate: bool,
    /// Whether this device was the current one when we last asked.
    was_current: AtomicBool,
}

/// The casts let the compiler check each row against the vendor's own table.
macro_rules! implement {
    ($(fn $name:ident($($arg:ident: $ty:ty $(=> $wrap:path)?),*) = $cuda:ident | $hip:ident;)*) => {
        impl Calls for Hip {$(
            #[inline]
            unsafe fn $name(&self, $($arg: $ty),*) -> Result<()> {
                // SAFETY: the caller keeps the function's contract.
                unsafe { call!(self.api, $hip($($($wrap)?($arg as _)),*)) }
            }
        )*}
    };
}

with_shared_calls!(implement);

impl Vendor for Hip {
    const NAME: &'static str = "hip";

    type Previous = i32;

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            graphs: graph::is_supported(self.api, &self.info.target),
            // HIP puts the arguments of each update into fresh memory, and frees none of it until
            // the graph is destroyed.
            graph_updates: false,
            staged_copies: true,
            frees_wait: true,
            ..Abilities::default()
        }
    }

    /// With another device current, HIP 6 aborts in the module functions and HIP 7 fails launches.
    #[inline]
    fn enter(&self) -> Result<Option<i32>> {
        let ours = self.info.index.cast_signed();
        // SAFETY: the call only writes its output.
        let previous = output(0, |out| unsafe { call!(self.api, hipGetDevice(out)) })?;
        self.was_current.store(previous == ours, Relaxed);
        if previous == ours {
            return Ok(None);
        }
        // SAFETY: the call takes no pointer.
        unsafe { call!(self.api, hipSetDevice(ours)) }.map(|()| Some(previous))
    }

    fn leave(&self, previous: i32) {
        // SAFETY: the call takes no pointer.
        unsafe { (self.api.0.hipSetDevice)(previous) };
    }

    fn exchange_capture_mode(&self, mode: u32) -> u32 {
        let mut mode = hipStreamCaptureMode(mode);
        if let Ok(exchange) = self.api.0.hipThreadExchangeStreamCaptureMode.get() {
            // SAFETY: the call reads and writes one mode.
            unsafe { exchange(&raw mut mode) };
        }
        mode.0
    }

    /// Asking takes 40 ns. With another device current, HIP 6 launches on the stream's device all
    /// the same, and HIP 7.2 refuses before it has done anything.
    #[inline]
    fn may_launch_unasked(&self) -> bool {
        self.was_current.load(Relaxed)
    }

    unsafe fn load_module(&self, image: &Image, _: Option<u32>) -> Result<Raw> {
        // SAFETY: the contract is the same.
        unsafe { library::load(self.api, image) }.map(|module| module.cast())
    }

    fn can_cooperate(&self) -> bool {
        self.can_cooperate
    }

    unsafe fn launch_together(&self, stream: Raw, launch: &Launch<'_>) -> Result<()> {
        let ([gx, gy, gz], [bx, by, bz]) = (launch.grid, launch.block);
        let (function, stream) = (launch.kernel.as_ptr(), stream.cast());
        let (bytes, args) = (launch.shared_bytes, launch.args.as_ptr().cast_mut().cast());
        // SAFETY: the launch fits the kernel, has no clusters, and HIP only reads the arguments.
        unsafe {
            call!(
                self.api,
                hipModuleLaunchCooperativeKernel(
                    function, gx, gy, gz, bx, by, bz, bytes, stream, args
                )
            )
        }
    }

    unsafe fn copy(&self, stream: Raw, transfer: Transfer) -> Result<()> {
        // What is device memory to the caller may be pinned or managed memory to HIP, which checks
        // a stated direction against its own records.
        let kind = hipMemcpyKind::hipMemcpyDefault;
        let (to, from) = (transfer.to as _, transfer.from as _);
        // SAFETY: both ranges stay live until the copy has run.
        unsafe {
            call!(
                self.api,
                hipMemcpyAsync(to, from, transfer.bytes, kind, stream.cast())
            )
        }
    }

    unsafe fn add_callback(&self, stream: Raw, function: StreamCallback, data: Raw) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { callback::add(self.api, stream, function, data) }
    }

    unsafe fn add_nodes(
        &self,
        graph: Raw,
        commands: &[Command<'_>],
        edges: &[Edge],
        resizable: bool,
    ) -> Result<Box<dyn Nodes<Self>>> {
        if resizable || commands.len() > LONGEST_GRAPH {
            return Err(Error::unsupported("resizable graphs, or graphs this long"));
        }
        let mut nodes: Vec<Raw> = Vec::with_capacity(commands.len());
        for command in commands {
            let into = Edge::leading_to(edges, nodes.len()).iter();
            let after: Vec<_> = into.map(|edge| nodes[edge.from]).collect();
            // SAFETY: the caller vouches for the command, and the nodes are this graph's.
            nodes.push(unsafe { graph::add(self.api, graph.cast(), &after, command) }?.cast());
        }
        Ok(Box::new(Unchanging))
    }

    unsafe fn enable_peer_access(&self, peer: u32) -> Result<()> {
        // SAFETY: the call takes no pointer.
        let enabled = unsafe { call!(self.api, hipDeviceEnablePeerAccess(peer.cast_signed(), 0)) };
        enabled.map_err(|error| {
            // HIP says this of a real device that is out of reach.
            let is_unreachable = error.code() == Some(hipError_t::hipErrorInvalidDevice.0.into());
            let error = error.context(format_args!(
                "reaching hip:{peer} from hip:{}",
                self.info.index
            ));
            if is_unreachable {
                error.with_kind(ErrorKind::Unsupported)
            } else {
                error
            }
        })
    }
}
