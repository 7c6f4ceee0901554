//! Finding the driver, and its function table.
//!
//! Handles and structs are cudarc's, so that users can pass them on. The calls are our own, because
//! cudarc's panic on a missing symbol and turn an unknown status into undefined behaviour.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS, CUcontext, CUdevice,
    CUdeviceptr, CUevent, CUfunction, CUgraph, CUgraphExec, CUgraphNode, CUlaunchConfig, CUmodule,
    CUstream,
};
use gpu_dylib::{Dylib, Search, Vendor};

use crate::backend::driver::{StreamCallback, kind_of, output};
use crate::{Error, ErrorKind, Result};

type Status = c_int;

const STUB_LIBRARY: Status = 34;
const OLDEST_DRIVER: u32 = 12_000;

gpu_dylib::table! {
    pub(in crate::backend) struct Api {
        required {
            fn cuInit(flags: c_uint) -> Status;
            fn cuDriverGetVersion(version: *mut c_int) -> Status;
            fn cuGetErrorString(status: Status, text: *mut *const c_char) -> Status;
            fn cuDeviceGetCount(count: *mut c_int) -> Status;
            fn cuDeviceGet(device: *mut CUdevice, index: c_int) -> Status;
            fn cuDeviceGetName(name: *mut c_char, len: c_int, device: CUdevice) -> Status;
            fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: CUdevice) -> Status;
            fn cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice) -> Status;
            fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice) -> Status;
            fn cuCtxGetCurrent(context: *mut CUcontext) -> Status;
            fn cuCtxSetCurrent(context: CUcontext) -> Status;
            fn cuCtxGetFlags(flags: *mut c_uint) -> Status;
            fn cuThreadExchangeStreamCaptureMode(mode: *mut c_uint) -> Status;
            fn cuCtxEnablePeerAccess(peer: CUcontext, flags: c_uint) -> Status;

            fn cuModuleLoadDataEx(module: *mut CUmodule, image: *const c_void, count: c_uint, options: *mut c_int, values: *mut *mut c_void) -> Status;
            fn cuModuleUnload(module: CUmodule) -> Status;
            fn cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char) -> Status;
            fn cuModuleGetGlobal_v2(address: *mut CUdeviceptr, bytes: *mut usize, module: CUmodule, name: *const c_char) -> Status;
            fn cuFuncGetAttribute(value: *mut c_int, attribute: c_int, function: CUfunction) -> Status;
            fn cuFuncSetAttribute(function: CUfunction, attribute: c_int, value: c_int) -> Status;
            fn cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut c_int, function: CUfunction, threads: c_int, shared: usize) -> Status;
            fn cuLaunchKernel(
                function: CUfunction, gx: c_uint, gy: c_uint, gz: c_uint, bx: c_uint, by: c_uint, bz: c_uint,
                shared: c_uint, stream: CUstream, args: *mut *mut c_void, extra: *mut *mut c_void,
            ) -> Status;

            fn cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize) -> Status;
            fn cuMemHostAlloc(host: *mut *mut c_void, bytes: usize, flags: c_uint) -> Status;
            fn cuMemAllocManaged(address: *mut CUdeviceptr, bytes: usize, flags: c_uint) -> Status;
            fn cuMemFree_v2(address: CUdeviceptr) -> Status;
            fn cuMemFreeHost(host: *mut c_void) -> Status;
            fn cuMemHostRegister_v2(host: *mut c_void, bytes: usize, flags: c_uint) -> Status;
            fn cuMemHostUnregister(host: *mut c_void) -> Status;
            fn cuMemHostGetDevicePointer_v2(address: *mut CUdeviceptr, host: *mut c_void, flags: c_uint) -> Status;
            fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize) -> Status;
            fn cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream) -> Status;
            fn cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream) -> Status;
            fn cuMemsetD8Async(to: CUdeviceptr, value: u8, bytes: usize, stream: CUstream) -> Status;

            fn cuStreamCreate(stream: *mut CUstream, flags: c_uint) -> Status;
            fn cuStreamDestroy_v2(stream: CUstream) -> Status;
            fn cuStreamSynchronize(stream: CUstream) -> Status;
            fn cuStreamQuery(stream: CUstream) -> Status;
            fn cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint) -> Status;
            fn cuStreamAddCallback(stream: CUstream, callback: StreamCallback, data: *mut c_void, flags: c_uint) -> Status;
            fn cuEventCreate(event: *mut CUevent, flags: c_uint) -> Status;
            fn cuEventDestroy_v2(event: CUevent) -> Status;
            fn cuEventRecord(event: CUevent, stream: CUstream) -> Status;
            fn cuEventSynchronize(event: CUevent) -> Status;
            fn cuEventQuery(event: CUevent) -> Status;
            // Every 12.x and 13.x driver exports this name, while `_v2` needs 12.8.
            fn cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent) -> Status;

            fn cuGraphCreate(graph: *mut CUgraph, flags: c_uint) -> Status;
            fn cuGraphDestroy(graph: CUgraph) -> Status;
            fn cuGraphAddKernelNode_v2(node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize, params: *const CUDA_KERNEL_NODE_PARAMS) -> Status;
            fn cuGraphAddMemcpyNode(node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize, params: *const CUDA_MEMCPY3D, context: CUcontext) -> Status;
            fn cuGraphAddMemsetNode(node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize, params: *const CUDA_MEMSET_NODE_PARAMS, context: CUcontext) -> Status;
            fn cuGraphAddDependencies(graph: CUgraph, from: *const CUgraphNode, to: *const CUgraphNode, count: usize) -> Status;
            fn cuGraphInstantiateWithFlags(executable: *mut CUgraphExec, graph: CUgraph, flags: u64) -> Status;
            fn cuGraphExecKernelNodeSetParams_v2(executable: CUgraphExec, node: CUgraphNode, params: *const CUDA_KERNEL_NODE_PARAMS) -> Status;
            fn cuGraphExecMemsetNodeSetParams(executable: CUgraphExec, node: CUgraphNode, params: *const CUDA_MEMSET_NODE_PARAMS, context: CUcontext) -> Status;
            fn cuGraphLaunch(executable: CUgraphExec, stream: CUstream) -> Status;
            fn cuGraphExecDestroy(executable: CUgraphExec) -> Status;
        }
        optional {
            fn cuLaunchKernelEx(config: *const CUlaunchConfig, function: CUfunction, args: *mut *mut c_void, extra: *mut *mut c_void) -> Status;
            fn cuModuleGetFunctionCount(count: *mut c_uint, module: CUmodule) -> Status;
            fn cuModuleEnumerateFunctions(functions: *mut CUfunction, count: c_uint, module: CUmodule) -> Status;
            fn cuFuncLoad(function: CUfunction) -> Status;
            fn cuFuncGetName(name: *mut *const c_char, function: CUfunction) -> Status;
            fn cuFuncGetParamInfo(function: CUfunction, index: usize, offset: *mut usize, size: *mut usize) -> Status;
            fn cuGraphKernelNodeSetAttribute(node: CUgraphNode, attribute: c_int, value: *const c_void) -> Status;
            fn cuGraphKernelNodeGetAttribute(node: CUgraphNode, attribute: c_int, value: *mut c_void) -> Status;
            fn cuGraphAddDependencies_v2(graph: CUgraph, from: *const CUgraphNode, to: *const CUgraphNode, edges: *const [u8; 8], count: usize) -> Status;
            fn cuStreamBeginCapture_v2(stream: CUstream, mode: c_uint) -> Status;
            fn cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph) -> Status;
            fn cuGraphGetNodes(graph: CUgraph, nodes: *mut CUgraphNode, count: *mut usize) -> Status;
            fn cuGraphNodeGetType(node: CUgraphNode, kind: *mut c_int) -> Status;
            fn cuGraphKernelNodeGetParams_v2(node: CUgraphNode, params: *mut CUDA_KERNEL_NODE_PARAMS) -> Status;
            fn cuGraphAddChildGraphNode(node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize, child: CUgraph) -> Status;
            fn cuGraphExecChildGraphNodeSetParams(executable: CUgraphExec, node: CUgraphNode, child: CUgraph) -> Status;
            fn cuGraphUpload(executable: CUgraphExec, stream: CUstream) -> Status;
        }
    }
}

impl Api {
    /// The driver, found and initialised on first use.
    pub fn get() -> Result<&'static Self> {
        static API: OnceLock<Result<Api>> = OnceLock::new();
        API.get_or_init(Self::start).as_ref().map_err(Clone::clone)
    }

    fn start() -> Result<Self> {
        // The plain `libcuda.so` comes last, because it is often the toolkit's stub.
        let names: &[&str] = if cfg!(windows) {
            &["nvcuda.dll"]
        } else {
            &["libcuda.so.1", "libcuda.so"]
        };
        let search = Search::new("CUDA driver", "GPU_CUDA_LIBRARY")
            .names(names.iter().copied())
            .vendor(Vendor::Nvidia);
        // SAFETY: these are the names of NVIDIA's driver.
        let api = unsafe { search.open_with(Self::accept) }
            .map_err(|error| Error::new(ErrorKind::NoDevice, error.to_string()))?;
        // SAFETY: the call takes no pointers.
        api.check("cuInit", unsafe { (api.cuInit)(0) })
            .map_err(|error| error.with_kind(ErrorKind::NoDevice))?;
        Ok(api)
    }

    fn accept(library: Dylib) -> Result<Self, String> {
        let mut version = 0;
        // SAFETY: every driver and stub has this function, with this signature, and it needs no `cuInit`.
        let status = unsafe {
            let get_version =
                library.symbol::<unsafe extern "C" fn(*mut c_int) -> Status>("cuDriverGetVersion");
            get_version.map_err(|error| error.to_string())?(&raw mut version)
        };
        if status == STUB_LIBRARY {
            // SAFETY: a stub starts nothing, and its one symbol is not used again.
            unsafe { library.unload() };
            return Err("it is the toolkit's stub (status 34), not a driver".to_owned());
        }
        if status != 0 {
            return Err(format!("cuDriverGetVersion returned {status}"));
        }
        if (version as u32) < OLDEST_DRIVER {
            return Err(format!(
                "it serves CUDA {}, and 12.0 or later is needed",
                dotted(version as u32)
            ));
        }
        // SAFETY: the table follows the headers of CUDA 12 and 13, whose versioned symbols are stable.
        unsafe { Self::load(&library) }.map_err(|error| error.to_string())
    }

    /// The newest CUDA version that the driver serves, such as 13000.
    pub fn version(&self) -> Result<u32> {
        output(0, |out| {
            // SAFETY: the call only writes its output.
            self.check("cuDriverGetVersion", unsafe {
                (self.cuDriverGetVersion)(out)
            })
        })
        .map(|version| version as u32)
    }

    pub fn exchange_capture_mode(&self, mut mode: u32) -> u32 {
        // SAFETY: the call reads and writes one mode.
        unsafe { (self.cuThreadExchangeStreamCaptureMode)(&raw mut mode) };
        mode
    }

    #[inline]
    pub fn check(&self, call: &'static str, status: Status) -> Result<()> {
        if status == 0 {
            Ok(())
        } else {
            Err(self.error(call, status))
        }
    }

    #[cold]
    fn error(&self, call: &'static str, status: Status) -> Error {
        let mut text = std::ptr::null();
        // SAFETY: the call writes a pointer to a static C string, or null for a status that it does not know.
        let message = unsafe {
            match (self.cuGetErrorString)(status, &raw mut text) {
                0 if !text.is_null() => CStr::from_ptr(text).to_string_lossy(),
                _ => "unknown CUDA error".into(),
            }
        };
        Error::new(kind_of(status), message).with_status("cuda", call, status.into())
    }
}

/// 13000 as `13.0`.
pub(super) fn dotted(version: u32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

/// Calls a required function of the table, and checks its status.
macro_rules! call {
    ($api:expr, $name:ident($($arg:expr),* $(,)?)) => {
        $api.check(stringify!($name), ($api.$name)($($arg),*))
    };
}

/// Calls an optional function of the table, and checks its status.
macro_rules! call_optional {
    ($api:expr, $name:ident($($arg:expr),* $(,)?)) => {
        $api.$name.get().map_err($crate::Error::missing).and_then(|function| $api.check(stringify!($name), function($($arg),*)))
    };
}

pub(super) use {call, call_optional};
