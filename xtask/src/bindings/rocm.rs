//! The rocBLAS and MIOpen functions that `gpu-kernels` calls: generated from ROCm 7's headers, and
//! held against ROCm 6's.

use anyhow::{Result, ensure};

use super::header::{self, Declarations, Output};
use crate::fetch::{self, Suite};

const ROCBLAS: &[&str] = &[
    "rocblas_create_handle",
    "rocblas_set_stream",
    "rocblas_set_workspace",
    "rocblas_gemm_strided_batched_ex",
    "rocblas_status_to_string",
];

const MIOPEN: &[&str] = &[
    "miopenGetErrorString",
    "miopenCreate",
    "miopenSetStream",
    "miopenCreateTensorDescriptor",
    "miopenSet4dTensorDescriptor",
    "miopenCreateConvolutionDescriptor",
    "miopenInitConvolutionDescriptor",
    "miopenSetConvolutionAttribute",
    "miopenConvolutionForwardGetSolution",
    "miopenConvolutionForwardGetSolutionWorkspaceSize",
    "miopenConvolutionForwardImmediate",
];

pub fn generate(output: &Output) -> Result<()> {
    let seven = read(7)?;
    let parts = [
        "use core::ffi::*;\n".to_owned(),
        seven.table("rocBLAS's functions.", "RocblasApi", ROCBLAS, &[])?,
        seven.table("MIOpen's functions.", "MiopenApi", MIOPEN, &[])?,
        seven.types(),
        seven.layouts(),
    ];
    output.file("gpu-kernels/src/vendor/rocm_sys.rs", &parts.join("\n"))?;

    let six = read(6)?;
    for name in ROCBLAS.iter().chain(MIOPEN) {
        ensure!(
            six.functions.contains_key(*name),
            "ROCm 6 does not declare {name}"
        );
    }
    let shared = seven.agree_with(&six)?;
    println!("rocm: ROCm 6 agrees on {shared} constants, layouts and signatures");
    Ok(())
}

fn read(major: u32) -> Result<Declarations> {
    let packages = ["librocblas-dev", "libmiopen-dev", "libamdhip64-dev"];
    let packages = packages.map(|name| format!("{name}={major}.*"));
    let tree = fetch::debian_alone(
        &format!("rocm{major}-include"),
        Suite::Experimental,
        &packages.each_ref().map(String::as_str),
    )?;
    // miopen.h lacks this typedef, without which it is not valid C.
    let source = "
        typedef struct miopenTensorArgument_t miopenTensorArgument_t;
        #include <rocblas/rocblas.h>
        #include <miopen/miopen.h>";
    Declarations::read(
        header::builder(&tree.include(), source)
            .clang_arg("-D__HIP_PLATFORM_AMD__")
            .allowlist_function([ROCBLAS, MIOPEN].concat().join("|")),
    )
}
