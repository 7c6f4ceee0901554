//! The functions of NCCL, NVSHMEM and nvJitLink that we call. RCCL's header is held against NCCL's.

use std::fs;

use anyhow::{Result, ensure};

use super::header::{self, Declarations, Output};
use crate::fetch::{self, Suite};
use crate::lanes;

const NCCL: &[&str] = &[
    "ncclGetVersion",
    "ncclGetErrorString",
    "ncclGetUniqueId",
    "ncclCommInitRank",
    "ncclCommGetAsyncError",
    "ncclCommAbort",
    "ncclCommDestroy",
    "ncclAllReduce",
    "ncclReduce",
    "ncclBroadcast",
    "ncclAllGather",
    "ncclReduceScatter",
    "ncclSend",
    "ncclRecv",
    "ncclGroupStart",
    "ncclGroupEnd",
];
const LATER_NCCL: &[&str] = &["ncclGetLastError", "ncclCommRevoke"];

const NVSHMEM: &[&str] = &[
    "nvshmemx_get_uniqueid",
    "nvshmemx_set_attr_uniqueid_args",
    "nvshmemx_hostlib_init_attr",
    "nvshmemx_cumodule_init",
    "nvshmemx_cumodule_finalize",
    "nvshmem_malloc",
    "nvshmem_free",
    "nvshmemx_barrier_all_on_stream",
    "nvshmemx_hostlib_finalize",
];

const NVJITLINK: &[&str] = &[
    "nvJitLinkVersion",
    "nvJitLinkCreate",
    "nvJitLinkAddData",
    "nvJitLinkComplete",
    "nvJitLinkGetLinkedCubinSize",
    "nvJitLinkGetLinkedCubin",
    "nvJitLinkGetErrorLogSize",
    "nvJitLinkGetErrorLog",
    "nvJitLinkDestroy",
];

pub fn generate(output: &Output) -> Result<()> {
    let write = |path, name, read: &Declarations, required, optional| {
        let table = read.table(&format!("{name}'s functions."), "Api", required, optional)?;
        let parts = [
            "use core::ffi::*;\n".to_owned(),
            table,
            read.types(),
            read.layouts(),
        ];
        output.file(path, &parts.join("\n"))
    };
    let cuda = lanes::nvrtc13()?.with_file_name("include");

    // The vendors' own headers would add nothing but the stream's type, under two names.
    let stubs = tempfile::tempdir()?;
    fs::create_dir(stubs.path().join("hip"))?;
    for name in [
        "cuda_runtime.h",
        "cuda_fp16.h",
        "hip/hip_runtime.h",
        "hip/hip_fp16.h",
    ] {
        fs::write(
            stubs.path().join(name),
            "#include <stddef.h>\ntypedef void* cudaStream_t;\n",
        )?;
    }
    let nccl_like = |include, text| {
        let builder =
            header::builder(include, text).clang_arg(format!("-I{}", stubs.path().display()));
        Declarations::read(builder.allowlist_function([NCCL, LATER_NCCL].concat().join("|")))
    };
    let include = fetch::wheels("nccl", &["nvidia-nccl-cu13==2.28.9"])?.join("nvidia/nccl/include");
    let nccl = nccl_like(&include, "#include <nccl.h>")?;
    write(
        "gpu-collectives/src/sys/nccl.rs",
        "NCCL",
        &nccl,
        NCCL,
        LATER_NCCL,
    )?;

    // Each release counts its own statuses and types.
    let text = "#define hipStream_t cudaStream_t\n#define ncclNumResults rcclNumResults\n\
        #define ncclNumTypes rcclNumTypes\n#include <rccl/rccl.h>";
    let include = fetch::debian_alone("rccl-include", Suite::Sid, &["librccl-dev"])?.include();
    let rccl = nccl_like(&include, text)?;
    for name in NCCL {
        ensure!(
            rccl.functions.contains_key(*name),
            "RCCL does not declare {name}"
        );
    }
    println!(
        "collectives: RCCL agrees on {} constants, layouts and signatures",
        nccl.agree_with(&rccl)?
    );

    let text = "#define NVSHMEM_HOSTLIB_ONLY\n#include <nvshmem.h>\n#include <nvshmemx.h>";
    let builder = header::builder(&lanes::nvshmem()?.with_file_name("include"), text).clang_args([
        "-xc++".into(),
        format!("-I{}", cuda.display()),
        format!("-I{}/cccl", cuda.display()),
    ]);
    let nvshmem = Declarations::read(
        builder
            .allowlist_function(NVSHMEM.join("|"))
            .allowlist_type("flags"),
    )?;
    write(
        "gpu-collectives/src/sys/nvshmem.rs",
        "NVSHMEM",
        &nvshmem,
        NVSHMEM,
        &[],
    )?;

    // The library has each function under a name for each release, and under its plain name.
    let text = "#define NVJITLINK_NO_INLINE\n#include <nvJitLink.h>";
    let nvjitlink =
        Declarations::read(header::builder(&cuda, text).allowlist_function(NVJITLINK.join("|")))?;
    write(
        "gpu-compile/src/gpu/nvjitlink_sys.rs",
        "nvJitLink",
        &nvjitlink,
        NVJITLINK,
        &[],
    )
}
