//! `hip-sys`: generated from HIP 7's headers, and held against HIP 6's.

use anyhow::{Result, ensure};

use super::header::{self, Declarations, Output};
use crate::fetch::{self, Suite};

const REQUIRED: &str = "
    hipInit hipRuntimeGetVersion hipDriverGetVersion hipGetErrorName hipGetErrorString
    hipGetLastError hipGetDeviceCount hipGetDevice hipSetDevice hipGetDevicePropertiesR0600
    hipDeviceGetAttribute hipDeviceGetName hipDeviceTotalMem hipDeviceSynchronize
    hipMemGetInfo hipMalloc hipFree hipHostMalloc hipHostFree
    hipMemcpy hipMemcpyAsync hipMemcpyHtoD hipMemcpyDtoH hipMemcpyDtoD
    hipMemcpyHtoDAsync hipMemcpyDtoHAsync hipMemcpyDtoDAsync
    hipMemset hipMemsetAsync hipMemsetD8Async hipMemsetD16Async hipMemsetD32Async
    hipStreamCreateWithFlags hipStreamDestroy hipStreamQuery hipStreamSynchronize hipStreamWaitEvent
    hipEventCreateWithFlags hipEventDestroy hipEventRecord hipEventQuery hipEventSynchronize
    hipEventElapsedTime
    hipModuleLoad hipModuleLoadData hipModuleUnload hipModuleGetFunction hipModuleGetGlobal
    hipFuncGetAttribute hipModuleLaunchKernel";

/// In HIP 6 and 7, but a program can do without them.
const OPTIONAL: &str = "
    hipDeviceGetUuid hipDeviceGetPCIBusId hipDeviceGetStreamPriorityRange hipStreamCreateWithPriority
    hipMallocManaged hipMemPrefetchAsync hipHostRegister hipHostUnregister hipHostGetDevicePointer
    hipPointerGetAttribute hipMemGetAddressRange
    hipDeviceCanAccessPeer hipDeviceEnablePeerAccess hipDeviceDisablePeerAccess hipMemcpyPeerAsync
    hipLaunchHostFunc hipStreamAddCallback hipModuleLaunchCooperativeKernel
    hipModuleOccupancyMaxPotentialBlockSize hipModuleOccupancyMaxActiveBlocksPerMultiprocessor
    hipStreamBeginCapture hipStreamEndCapture hipStreamIsCapturing hipThreadExchangeStreamCaptureMode
    hipGraphCreate hipGraphDestroy hipGraphGetNodes hipGraphAddKernelNode hipGraphAddMemcpyNode1D
    hipGraphAddMemsetNode hipGraphAddHostNode hipGraphAddEmptyNode hipGraphKernelNodeGetParams
    hipGraphKernelNodeSetParams hipGraphInstantiateWithFlags hipGraphUpload hipGraphLaunch
    hipGraphExecDestroy hipGraphExecUpdate hipGraphExecKernelNodeSetParams
    hipGraphExecMemcpyNodeSetParams1D hipGraphExecMemsetNodeSetParams";

const ONLY_IN_7: &str = "
    hipLibraryLoadData hipLibraryLoadFromFile hipLibraryUnload hipLibraryGetKernel
    hipLibraryGetKernelCount";

const RTC: &str = "
    hiprtcVersion hiprtcGetErrorString hiprtcCreateProgram hiprtcDestroyProgram
    hiprtcAddNameExpression hiprtcCompileProgram hiprtcGetLoweredName
    hiprtcGetProgramLogSize hiprtcGetProgramLog hiprtcGetCodeSize hiprtcGetCode
    hiprtcGetBitcodeSize hiprtcGetBitcode";

const FLAGS: &str = "hipStream(Default|NonBlocking)|hipEvent(Default|BlockingSync|DisableTiming)\
    |hipHostMalloc(Default|Portable|Mapped|WriteCombined|Coherent|NonCoherent)\
    |hipHostRegister(Default|Portable|Mapped)|hipMemAttach(Global|Host)";

/// bindgen drops macros that hold a cast, so the C compiler evaluates them into constants.
const SOURCE: &str = "
    #include <hip/hip_runtime_api.h>
    #include <hip/hiprtc.h>
    static const size_t LAUNCH_PARAM_BUFFER_POINTER = (size_t)HIP_LAUNCH_PARAM_BUFFER_POINTER;
    static const size_t LAUNCH_PARAM_BUFFER_SIZE = (size_t)HIP_LAUNCH_PARAM_BUFFER_SIZE;
    static const size_t LAUNCH_PARAM_END = (size_t)HIP_LAUNCH_PARAM_END;
    static const int CPU_DEVICE_ID = hipCpuDeviceId;";

pub fn generate(output: &Output) -> Result<()> {
    let seven = read(7, &["libamdhip64-dev=7.*"])?;
    let optional = [names(OPTIONAL), names(ONLY_IN_7)].concat();
    let runtime = seven.table(
        "The HIP runtime's functions.",
        "Api",
        &names(REQUIRED),
        &optional,
    )?;
    let rtc = seven.table("hiprtc's functions.", "RtcApi", &names(RTC), &[])?;
    let imports = "use core::ffi::*;\n\nuse super::types::*;";
    output.file(
        "hip-sys/src/generated/tables.rs",
        &format!("{imports}\n\n{runtime}\n{rtc}"),
    )?;
    output.file("hip-sys/src/generated/types.rs", &seven.types())?;
    let layouts = format!("use super::types::*;\n\n{}", seven.layouts());
    output.file("hip-sys/src/generated/layouts.rs", &layouts)?;

    let six = read(6, &["libamdhip64-dev=6.*"])?;
    for name in [REQUIRED, OPTIONAL, RTC].into_iter().flat_map(names) {
        ensure!(
            six.functions.contains_key(name),
            "HIP 6 does not declare {name}"
        );
    }
    let shared = seven.agree_with(&six)?;
    let all = seven.facts().len();
    println!(
        "hip: HIP 6 agrees on {shared} constants, layouts and signatures; {} are new in 7",
        all - shared
    );
    Ok(())
}

fn names(list: &str) -> Vec<&str> {
    list.split_whitespace().collect()
}

fn read(major: u32, packages: &[&str]) -> Result<Declarations> {
    let tree = fetch::debian_alone(
        &format!("hip{major}-include"),
        Suite::Experimental,
        packages,
    )?;
    let functions = [REQUIRED, OPTIONAL, ONLY_IN_7, RTC].map(names).concat();
    Declarations::read(
        header::builder(&tree.include(), SOURCE)
            .clang_arg("-D__HIP_PLATFORM_AMD__")
            .allowlist_function(functions.join("|"))
            .allowlist_type("hipMemoryType")
            .allowlist_var(FLAGS)
            .allowlist_var("LAUNCH_PARAM_.*|CPU_DEVICE_ID"),
    )
}
