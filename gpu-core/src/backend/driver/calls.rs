//! The calls that CUDA and HIP have in common, under both their names.

use std::ffi::{c_char, c_void};

use crate::Result;

/// Any of a vendor's opaque handles.
pub(in crate::backend) type Raw = *mut c_void;

pub(in crate::backend) type StreamCallback = unsafe extern "C" fn(Raw, i32, *mut c_void);

/// Runs a call that writes one value, and returns that value.
pub(in crate::backend) fn output<T>(
    mut value: T,
    call: impl FnOnce(*mut T) -> Result<()>,
) -> Result<T> {
    call(&raw mut value).map(|()| value)
}

/// Hands the table to a macro. Each row gives a neutral signature, then CUDA's name and HIP's.
/// `=> T` wraps an argument in HIP's type for it.
macro_rules! with_shared_calls {
    ($then:ident) => { $then! {
        fn module_unload(module: Raw) = cuModuleUnload | hipModuleUnload;
        fn module_function(out: *mut Raw, module: Raw, name: *const c_char) = cuModuleGetFunction | hipModuleGetFunction;
        fn module_global(out: *mut u64, size: *mut usize, module: Raw, name: *const c_char) = cuModuleGetGlobal_v2 | hipModuleGetGlobal;
        fn function_attribute(out: *mut i32, attribute: i32 => hip_sys::hipFunction_attribute, function: Raw) = cuFuncGetAttribute | hipFuncGetAttribute;
        fn occupancy(out: *mut i32, function: Raw, threads: i32, shared: usize) = cuOccupancyMaxActiveBlocksPerMultiprocessor | hipModuleOccupancyMaxActiveBlocksPerMultiprocessor;
        fn launch(function: Raw, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32, stream: Raw, args: *mut Raw, extra: *mut Raw) = cuLaunchKernel | hipModuleLaunchKernel;

        fn alloc_device(out: *mut u64, bytes: usize) = cuMemAlloc_v2 | hipMalloc;
        fn alloc_pinned(out: *mut u64, bytes: usize, flags: u32) = cuMemHostAlloc | hipHostMalloc;
        fn alloc_managed(out: *mut u64, bytes: usize, flags: u32) = cuMemAllocManaged | hipMallocManaged;
        fn free_device(address: u64) = cuMemFree_v2 | hipFree;
        fn free_pinned(address: u64) = cuMemFreeHost | hipHostFree;
        fn host_register(host: *mut u8, bytes: usize, flags: u32) = cuMemHostRegister_v2 | hipHostRegister;
        fn host_unregister(host: *mut u8) = cuMemHostUnregister | hipHostUnregister;
        fn host_device_pointer(out: *mut u64, host: *mut u8, flags: u32) = cuMemHostGetDevicePointer_v2 | hipHostGetDevicePointer;
        fn memory_info(free: *mut usize, total: *mut usize) = cuMemGetInfo_v2 | hipMemGetInfo;
        fn fill(to: u64, value: u8, bytes: usize, stream: Raw) = cuMemsetD8Async | hipMemsetD8Async;

        fn stream_create(out: *mut Raw, flags: u32) = cuStreamCreate | hipStreamCreateWithFlags;
        fn stream_destroy(stream: Raw) = cuStreamDestroy_v2 | hipStreamDestroy;
        fn stream_synchronize(stream: Raw) = cuStreamSynchronize | hipStreamSynchronize;
        fn stream_query(stream: Raw) = cuStreamQuery | hipStreamQuery;
        fn stream_wait(stream: Raw, event: Raw, flags: u32) = cuStreamWaitEvent | hipStreamWaitEvent;

        fn event_create(out: *mut Raw, flags: u32) = cuEventCreate | hipEventCreateWithFlags;
        fn event_destroy(event: Raw) = cuEventDestroy_v2 | hipEventDestroy;
        fn event_record(event: Raw, stream: Raw) = cuEventRecord | hipEventRecord;
        fn event_synchronize(event: Raw) = cuEventSynchronize | hipEventSynchronize;
        fn event_query(event: Raw) = cuEventQuery | hipEventQuery;
        fn event_elapsed(milliseconds: *mut f32, start: Raw, end: Raw) = cuEventElapsedTime | hipEventElapsedTime;

        fn graph_create(out: *mut Raw, flags: u32) = cuGraphCreate | hipGraphCreate;
        fn graph_destroy(graph: Raw) = cuGraphDestroy | hipGraphDestroy;
        fn graph_instantiate(out: *mut Raw, graph: Raw, flags: u64) = cuGraphInstantiateWithFlags | hipGraphInstantiateWithFlags;
        fn graph_launch(executable: Raw, stream: Raw) = cuGraphLaunch | hipGraphLaunch;
        fn executable_destroy(executable: Raw) = cuGraphExecDestroy | hipGraphExecDestroy;
    } };
}
pub(in crate::backend) use with_shared_calls;

macro_rules! declare {
    ($(fn $name:ident($($arg:ident: $ty:ty $(=> $wrap:path)?),*) = $cuda:ident | $hip:ident;)*) => {
        /// Each method has the contract of the vendor's function that it calls.
        #[allow(clippy::too_many_arguments)]
        pub(in crate::backend) trait Calls {
            $(unsafe fn $name(&self, $($arg: $ty),*) -> Result<()>;)*
        }
    };
}

with_shared_calls!(declare);
