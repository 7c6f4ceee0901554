//! The driver's types that the safe API mentions. Its functions are absent: there may be no driver.

pub use cuda_types::driver::sys::{
    CUcontext, CUctx_flags, CUctx_flags_enum, CUctx_st, CUdevice, CUdevice_attribute,
    CUdevice_attribute_enum, CUdeviceptr, CUevent, CUevent_flags, CUevent_flags_enum, CUevent_st,
    CUfunc_cache, CUfunc_cache_enum, CUfunc_st, CUfunction, CUfunction_attribute,
    CUfunction_attribute_enum, CUgraphInstantiate_flags, CUgraphInstantiate_flags_enum,
    CUoccupancy_flags, CUoccupancy_flags_enum, CUresult, CUstream, CUstream_st,
    CUstreamCaptureMode, CUstreamCaptureMode_enum, CUstreamCaptureStatus,
    CUstreamCaptureStatus_enum, cudaError_enum,
};
