//! cudarc's API, on the device that `GPU_DEVICE` names.

mod collectives;
mod launches;
mod memory;
mod products;

use std::sync::{Arc, LazyLock};

use cudarc::driver::{CudaContext, CudaFunction, CudaModule, CudaStream, LaunchConfig};
use cudarc::nvrtc::result::NvrtcError;
use cudarc::nvrtc::sys::nvrtcResult;
use cudarc::nvrtc::{CompileError, CompileOptions, compile_ptx_with_opts};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const KERNELS: &str = r#"
__device__ int base = 5;
extern "C" __global__ void add(int* x, int by) { x[threadIdx.x] += by * SCALE; }
extern "C" __global__ void add_base(int* x) { x[threadIdx.x] += base; }
extern "C" __global__ void add_at(size_t address) { ((int*)address)[threadIdx.x] += 1; }
struct Pair { int* to; const int* from; };
extern "C" __global__ void copy_pair(Pair pair) { pair.to[threadIdx.x] = pair.from[threadIdx.x]; }
extern "C" __global__ void slow_add(int* const* table, int rounds) {
    for (int round = 0; round < rounds; round++) atomicAdd(table[0], 1);
}"#;

fn stream() -> Result<Arc<CudaStream>> {
    Ok(CudaContext::new(0)?.new_stream()?)
}

/// `None`, after reporting a skip, if the device has no compiler.
fn module() -> Option<Arc<CudaModule>> {
    static MODULE: LazyLock<Option<Arc<CudaModule>>> = LazyLock::new(|| {
        let options = CompileOptions {
            options: vec!["-DSCALE=10".into(), "--std=c++17".into()],
            ..Default::default()
        };
        match compile_ptx_with_opts(KERNELS, options) {
            Err(CompileError::CreationError(NvrtcError(
                nvrtcResult::NVRTC_ERROR_INTERNAL_ERROR,
            ))) => None,
            // Programs keep the text, and load that.
            compiled => Some(
                CudaContext::new(0)
                    .unwrap()
                    .load_module(compiled.unwrap().to_src().into())
                    .unwrap(),
            ),
        }
    });
    if MODULE.is_none() {
        gpu_testkit::report_skip("this device has no compiler");
    }
    MODULE.clone()
}

fn kernel(name: &str) -> Option<CudaFunction> {
    Some(module()?.load_function(name).unwrap())
}

fn threads(count: u32) -> LaunchConfig {
    LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (count, 1, 1),
        shared_mem_bytes: 0,
    }
}

#[track_caller]
fn assert_says<T>(outcome: std::result::Result<T, impl std::fmt::Display>, words: &str) {
    let error = outcome.err().expect("it succeeded").to_string();
    assert!(error.contains(words), "{error}");
}

#[test]
fn a_device_past_the_last_is_refused_with_the_count() -> Result {
    let count = CudaContext::device_count()?;
    assert_eq!(
        CudaContext::new(count as usize - 1)?.ordinal(),
        count as usize - 1
    );
    assert_says(CudaContext::new(count as usize), &format!("has {count}"));
    Ok(())
}

#[test]
fn an_option_that_cannot_be_followed_is_named() {
    let with = |options| compile_ptx_with_opts("", options);
    assert_says(
        with(CompileOptions {
            fmad: Some(false),
            ..Default::default()
        }),
        "--fmad=false",
    );
    assert_says(
        with(CompileOptions {
            options: vec!["--pch".into()],
            ..Default::default()
        }),
        "--pch",
    );
}

#[test]
fn a_program_compiled_in_steps_gives_its_log_or_code_that_loads() -> Result {
    use cudarc::nvrtc::{Ptx, result::*, sys};

    if module().is_none() {
        return Ok(());
    }
    let program = create_program(
        c"__global__ void k(int* x) { *x = VALUE; }",
        Some(c"steps.cu"),
    )?;
    // SAFETY: the program lives until its last use, and the code has the room that was asked for.
    let code = unsafe {
        assert!(compile_program::<&str>(program, &[]).is_err() && get_ptx(program).is_err());
        let log = get_program_log(program)?;
        let log = std::ffi::CStr::from_ptr(log.as_ptr()).to_string_lossy();
        assert!(log.contains("steps.cu") && log.contains("VALUE"), "{log}");
        compile_program(
            program,
            &["--define-macro=VALUE=3", "--gpu-architecture=sm_80"],
        )?;
        let mut size = 0;
        sys::nvrtcGetCUBINSize(program, &mut size).result()?;
        let mut code = vec![0u8; size];
        sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast()).result()?;
        destroy_program(program).map(|()| code)?
    };
    CudaContext::new(0)?
        .load_module(Ptx::from_binary(code))?
        .load_function("k")?;
    Ok(())
}
