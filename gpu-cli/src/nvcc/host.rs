//! A file's host code. Clang turns each `<<<>>>` into a call of gpu-cudarc's runtime, with the symbol
//! of the kernel or the template's instance, so it alone decides what a launch names.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::flags::Flags;
use crate::{bodies, device, finish, write};

/// Each header of ours, and the toolkit's names that lead to it.
const HEADERS: [(&str, &str, &str); 3] = [
    (
        "runtime.h",
        include_str!("runtime.h"),
        "cuda.h cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h device_functions.h driver_types.h \
         vector_types.h vector_functions.h",
    ),
    (
        "types.h",
        include_str!("types.h"),
        "cuda_fp16.h cuda_bf16.h cuda_fp8.h mma.h cooperative_groups.h cooperative_groups/reduce.h \
         cooperative_groups/scan.h cooperative_groups/memcpy_async.h cuda_pipeline.h cuda_pipeline_primitives.h \
         math_constants.h curand_kernel.h cub/cub.cuh cub/block/block_reduce.cuh cub/block/block_scan.cuh \
         cub/block/block_load.cuh cub/block/block_store.cuh cub/warp/warp_reduce.cuh cub/warp/warp_scan.cuh \
         cub/util_type.cuh cuda/std/limits cuda/std/type_traits cuda/std/cstdint cuda/std/utility",
    ),
    (
        "thrust.h",
        include_str!("thrust.h"),
        "thrust/device_ptr.h thrust/execution_policy.h thrust/scan.h",
    ),
];

const CUDA: [&str; 3] = ["--cuda-host-only", "-nocudainc", "-nocudalib"];

pub fn write_headers(folder: &Path) -> Result<()> {
    for (own, text, names) in HEADERS {
        write(&folder.join("gpu_nvcc").join(own), text.as_bytes())?;
        let line = format!("#include <gpu_nvcc/{own}>\n");
        (names.split_whitespace())
            .try_for_each(|name| write(&folder.join(name), line.as_bytes()))?;
    }
    Ok(())
}

fn clang() -> Result<Command> {
    let mut clang = Command::new(gpu_compile::find_clang().context("host code needs clang")?);
    clang.arg("-Qunused-arguments");
    Ok(clang)
}

/// A clang with the user's options.
fn clang_for(flags: &Flags, input: &Path) -> Result<Command> {
    let mut clang = clang()?;
    // What nvcc would warn of is not known, and kernels without their bodies would draw more.
    clang.arg("-fPIC").args(&flags.host_options).arg("-w");
    if flags.is_cuda(input) || input.extension().is_none_or(|it| it != "c") {
        clang.arg(format!(
            "-std={}",
            flags.standard.as_deref().unwrap_or("c++17")
        ));
    }
    Ok(clang)
}

/// A clang that is about to read the input, with our headers in `scratch`.
fn reader(flags: &Flags, input: &Path, scratch: &Path) -> Result<Command> {
    let (mut clang, headers) = (clang_for(flags, input)?, scratch.join("include"));
    write_headers(&headers)?;
    for folder in [&headers].into_iter().chain(&flags.include_folders) {
        clang.arg("-I").arg(folder);
    }
    clang.args(
        flags
            .defines
            .iter()
            .map(|(name, value)| format!("-D{name}={value}")),
    );
    if flags.is_cuda(input) {
        clang
            .args(["-x", "cuda", "-include", "gpu_nvcc/runtime.h"])
            .args(CUDA);
        clang.arg(format!("-D__CUDA_ARCH_LIST__={}", flags.architecture().1));
    }
    clang.arg(input);
    Ok(clang)
}

pub fn preprocess(flags: &Flags, input: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    finish(
        reader(flags, input, scratch.path())?
            .args(["-E", "-o"])
            .arg(flags.output("-")),
    )
}

pub fn compile(flags: &Flags, input: &Path, output: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    output.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut reader = reader(flags, input, scratch.path())?;
    if !flags.is_cuda(input) {
        return finish(reader.args(["-c", "-o"]).arg(output));
    }
    let (text, code) = (
        scratch.path().join("host.cui"),
        scratch.path().join("device.ptx"),
    );
    write(
        &code,
        (device::bundle(flags, input, false)?.to_text() + "\0").as_bytes(),
    )?;
    finish(reader.args(["-E", "-o"]).arg(&text))?;
    write(&text, &bodies::without_device_code(&fs::read(&text)?))?;

    let mut clang = clang_for(flags, input)?;
    // With no toolkit to look at, clang would use the launch calls of CUDA 9.
    clang
        .args([
            "-x",
            "cuda-cpp-output",
            "-Xclang",
            "-target-sdk-version=12.4",
        ])
        .args(CUDA);
    clang
        .args(["-Xclang", "-fcuda-include-gpubinary", "-Xclang"])
        .arg(code);
    finish(clang.arg(text).args(["-c", "-o"]).arg(output)).with_context(|| {
        format!(
            "the host code of {} did not compile. Only a part of CUDA's host API is there",
            input.display()
        )
    })
}

pub fn empty_object(output: &Path) -> Result<()> {
    let nothing = std::process::Stdio::null();
    finish(
        clang()?
            .args(["-x", "c", "-", "-c", "-o"])
            .arg(output)
            .stdin(nothing),
    )
}
