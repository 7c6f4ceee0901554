//! What `gpu-nvcc` made of the files in `kernels`.

use std::ffi::{CStr, c_char};
use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::sys::CUstream;
use cudarc::driver::{CudaContext, CudaStream, DevicePtr, LaunchConfig, PushKernelArg};
use half::{bf16, f16};

extern "C" {
    fn mark_one(out: u64, stream: CUstream);
    fn mark_two(out: u64, stream: CUstream);
    fn mark_with_too_many_threads(out: u64, stream: CUstream);
    fn last_error() -> *const c_char;
    fn map_to_double(out: u64, values: u64, count: i32, stream: CUstream);
    fn weigh_and_scan(x: u64);
    fn narrow_and_widen(x: f32, out: &mut [f32; 2]);
}

fn stream() -> Result<Arc<CudaStream>> {
    Ok(CudaContext::new(0)?.new_stream()?)
}

#[test]
fn each_file_launches_its_own_kernel_of_a_shared_name() -> Result<()> {
    let stream = stream()?;
    let out = stream.alloc_zeros::<i32>(2)?;
    let (address, _guard) = out.device_ptr(&stream);
    // SAFETY: each writes one element.
    unsafe {
        mark_one(address, stream.cu_stream());
        mark_two(address + 4, stream.cu_stream());
    }
    assert_eq!(stream.clone_dtoh(&out)?, [1, 2]);
    Ok(())
}

#[test]
fn a_template_runs_with_a_struct_and_a_temporary() -> Result<()> {
    let stream = stream()?;
    let (out, values) = (
        stream.alloc_zeros::<f64>(3)?,
        stream.clone_htod(&[1f32, 2., 3.])?,
    );
    // SAFETY: both have three elements.
    unsafe {
        map_to_double(
            out.device_ptr(&stream).0,
            values.device_ptr(&stream).0,
            3,
            stream.cu_stream(),
        )
    };
    drop(values);
    assert_eq!(stream.clone_dtoh(&out)?, [-8.5, -3.5, 0.5]);
    Ok(())
}

#[test]
fn constants_and_a_scan_work_on_the_null_stream() -> Result<()> {
    let stream = CudaContext::new(0)?.default_stream();
    let x = stream.clone_htod(&[1, 2, 3])?;
    // SAFETY: it has three elements.
    unsafe { weigh_and_scan(x.device_ptr(&stream).0) };
    assert_eq!(stream.clone_dtoh(&x)?, [1, 21, 321]);
    Ok(())
}

#[test]
fn a_refused_launch_is_reported_once_by_the_next_wait_or_to_whoever_asks() -> Result<()> {
    let stream = stream()?;
    let out = stream.alloc_zeros::<i32>(1)?;
    // SAFETY: nothing runs.
    let launch =
        || unsafe { mark_with_too_many_threads(out.device_ptr(&stream).0, stream.cu_stream()) };
    launch();
    let error = stream.clone_dtoh(&out).unwrap_err().to_string();
    assert!(
        error.contains("kernel `mark`") && error.contains("4096"),
        "{error}"
    );
    launch();
    // SAFETY: it returns a C string.
    let error = unsafe { CStr::from_ptr(last_error()) }.to_string_lossy();
    assert!(error.contains("4096"), "{error}");
    assert_eq!(stream.clone_dtoh(&out)?, [0]);
    Ok(())
}

#[test]
fn the_host_rounds_to_small_floats_as_half_does() {
    let spread = (0..=u32::MAX).step_by(40_009);
    let ties = (0..1 << 20).step_by(7).map(|high| high << 12);
    for x in spread
        .chain(ties)
        .map(f32::from_bits)
        .chain([f32::INFINITY, 65520., -0.])
    {
        let mut out = [0.; 2];
        // SAFETY: it writes two elements.
        unsafe { narrow_and_widen(x, &mut out) };
        let expected = [f16::from_f32(x).to_f32(), bf16::from_f32(x).to_f32()];
        let bits = |pair: [f32; 2]| pair.map(|it| (!it.is_nan()).then_some(it.to_bits()));
        assert_eq!(bits(out), bits(expected), "{x:e}");
    }
}

#[test]
fn ptx_is_for_the_architecture_asked_for_and_says_what_that_left_out() -> Result<()> {
    let stream = stream()?;
    let module = (stream.context())
        .load_module(include_str!(concat!(env!("OUT_DIR"), "/guarded.ptx")).into())?;
    let (kernel, mut out) = (
        module.load_function("architecture")?,
        stream.alloc_zeros::<i32>(1)?,
    );
    // SAFETY: every thread writes the one element alike.
    unsafe {
        stream
            .launch_builder(&kernel)
            .arg(&mut out)
            .launch(LaunchConfig::for_num_elems(1))?
    };
    assert_eq!(stream.clone_dtoh(&out)?, [800]);
    let error = module.load_function("newer").unwrap_err().to_string();
    assert!(
        error.contains("`#if __CUDA_ARCH__ >= 890`") && error.contains("CUDA_COMPUTE_CAP"),
        "{error}"
    );
    let error = module.load_function("absent").unwrap_err().to_string();
    assert!(
        error.contains("absent") && !error.contains("__CUDA_ARCH__"),
        "{error}"
    );
    Ok(())
}
