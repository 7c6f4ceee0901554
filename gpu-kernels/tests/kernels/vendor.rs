//! Which path runs, and what happens when the vendor's library cannot.

use std::ffi::c_void;
use std::sync::Mutex;

use gpu_core::{Buffer, ErrorKind, Stream};
use gpu_dylib::Search;
use gpu_kernels::{Conv2d, Gemm, Kernels, Path};

use crate::common::{CONV2D_PATHS, GEMM_PATHS, on_hardware, setup, try_conv2d, try_sgemm};
use crate::conv2d::Case;

fn on_rocm_standin() -> bool {
    gpu_testkit::device().info().backend == "hip" && !on_hardware()
}

#[test]
fn the_vendor_libraries_run() {
    for (attempt, variables) in [
        (
            try_sgemm(Path::Vendor),
            ["GPU_CUBLAS_LIBRARY", "GPU_ROCBLAS_LIBRARY"],
        ),
        (
            try_conv2d(Path::Vendor),
            ["GPU_CUDNN_LIBRARY", "GPU_MIOPEN_LIBRARY"],
        ),
    ] {
        let named = variables
            .iter()
            .any(|name| std::env::var_os(name).is_some());
        match attempt {
            Err(error)
                if error.kind() == ErrorKind::Unsupported && !named && !on_rocm_standin() =>
            {
                gpu_testkit::skip!("no test covers the vendor path: {error}")
            }
            result => assert_eq!(result.unwrap(), Path::Vendor),
        }
    }
}

#[test]
fn the_default_is_the_vendor_unless_ours_is_faster() {
    let (kernels, stream) = setup();
    let own = match GEMM_PATHS[0] {
        Path::Vendor => Path::Portable,
        path => path,
    };
    let (input, mut out) = (
        stream.zeros(1 << 20).unwrap(),
        stream.zeros(1 << 20).unwrap(),
    );
    for ([m, n, k], path) in [
        ([1, 1, 1], own),
        ([1, 256, 256], own),
        ([64, 64, 64], own),
        ([9, 9, 40_000], GEMM_PATHS[0]),
    ] {
        let ran = kernels.sgemm(&stream, &mut out, &input, &input, &Gemm::new(m, n, k));
        assert_eq!(ran.unwrap(), path, "{m} x {n} x {k}");
    }
    let (two, mut out) = (
        stream.upload(&[2.0]).unwrap(),
        stream.upload(&[4.0]).unwrap(),
    );
    let ran = kernels.conv2d(
        &stream,
        &mut out,
        &two,
        &two,
        &Conv2d::new([1; 4], [1; 4]).accumulate(true),
    );
    assert_eq!(ran.unwrap(), CONV2D_PATHS[0]);
    assert_eq!(stream.download(&out).unwrap(), [8.0]);
}

#[test]
fn a_forced_path_that_the_device_lacks_says_so() {
    let on_cpu = gpu_testkit::device().info().backend == "cpu";
    let (path, words) = if on_cpu {
        (Path::Vendor, "CUDA or HIP")
    } else {
        (Path::Host, "CPU device")
    };
    for error in [try_sgemm(path).unwrap_err(), try_conv2d(path).unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains(words), "{error}");
    }
    assert_eq!(GEMM_PATHS.contains(&Path::Host), on_cpu);
}

#[test]
fn a_shape_that_the_library_refuses_falls_back_unless_forced() {
    if !on_rocm_standin() {
        gpu_testkit::skip!("needs the stand-in MIOpen, which refuses dilations past 8");
    }
    let case = Case {
        dilation: [9, 1],
        ..Case::plain([1, 1, 10, 1], [1, 1, 2, 1])
    };
    assert_eq!(case.check_on(None), Path::Portable);

    let (kernels, stream) = setup();
    let (input, filter) = (stream.zeros(10).unwrap(), stream.zeros(2).unwrap());
    let conv = Conv2d::new(case.input, case.filter)
        .dilation(case.dilation)
        .path(Path::Vendor);
    let error = kernels.conv2d(
        &stream,
        &mut stream.zeros(1).unwrap(),
        &input,
        &filter,
        &conv,
    );
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("MIOpen has no solution")
    );
}

#[test]
fn a_kernel_that_miopen_cannot_compile_falls_back_even_in_a_capture() {
    if !on_rocm_standin() {
        gpu_testkit::skip!("needs the stand-in MIOpen, which cannot compile strides past 8");
    }
    let (kernels, stream) = setup();
    let (input, mut out) = (stream.upload(&[3.0; 10]).unwrap(), stream.zeros(2).unwrap());
    let conv = Conv2d::new([1, 1, 10, 1], [1; 4]).stride([9, 1]);
    let graph = stream.capture(|| {
        let path = kernels.conv2d(&stream, &mut out, &input, &input.slice(..1)?, &conv)?;
        assert_eq!(path, Path::Portable);
        gpu_core::Result::Ok(())
    });
    graph.unwrap().launch(&stream).unwrap();
    assert_eq!(stream.download(&out).unwrap(), [9.0; 2]);
}

fn standin_count(name: &str) -> usize {
    // SAFETY: the variable names the stand-in, whose counters take nothing and return a `usize`.
    unsafe {
        let library = Search::new("the stand-in", "GPU_MIOPEN_LIBRARY").open();
        library
            .unwrap()
            .symbol::<extern "C" fn() -> usize>(name)
            .unwrap()()
    }
}

/// Adds 2 to `out`, through both libraries.
fn add_two(stream: &Stream, out: &mut Buffer<f32>, one: &Buffer<f32>) {
    let kernels = Kernels::new(stream.device()).unwrap();
    let gemm = Gemm::new(1, 1, 1).beta(1.0).path(Path::Vendor);
    let conv = Conv2d::new([1; 4], [1; 4])
        .accumulate(true)
        .path(Path::Vendor);
    kernels.sgemm(stream, out, one, one, &gemm).unwrap();
    kernels.conv2d(stream, out, one, one, &conv).unwrap();
}

/// The stand-ins refuse to move a handle to another stream while it has work in flight.
#[test]
fn a_handle_serves_one_stream_at_a_time_and_handles_and_plans_are_reused() {
    if !on_rocm_standin() {
        gpu_testkit::skip!("needs the stand-in libraries, which count");
    }
    if gpu_testkit::ran_in_child() {
        return;
    }
    static GATE: Mutex<()> = Mutex::new(());
    extern "C" fn pass_gate(_: *mut c_void) {
        drop(GATE.lock());
    }
    let (_, first) = setup();
    let one = first.upload(&[1.0]).unwrap();
    let mut outs = [(); 2].map(|()| first.zeros(1).unwrap());
    add_two(&first, &mut outs[0], &one);
    first.synchronize().unwrap();
    let launch = hip_sys::Runtime::open()
        .unwrap()
        .hipLaunchHostFunc
        .get()
        .unwrap();
    for _ in 0..3 {
        let streams = [setup().1, setup().1];
        let closed = GATE.lock().unwrap();
        for (stream, out) in streams.iter().zip(&mut outs) {
            let raw = stream.raw().unwrap().as_ptr();
            // SAFETY: the stream is live, and the function ignores its argument.
            let status = unsafe { launch(raw, Some(pass_gate), std::ptr::null_mut()) };
            status.result().unwrap();
            add_two(stream, out, &one);
        }
        drop(closed);
        streams
            .iter()
            .for_each(|stream| stream.synchronize().unwrap());
    }
    assert_eq!(outs.map(|out| first.download(&out).unwrap()[0]), [8.0, 6.0]);
    // Two for each library, and the one that MIOpen plans with.
    assert_eq!(standin_count("rocm_standin_handles"), 5);
    assert_eq!(standin_count("rocm_standin_repeated_searches"), 0);
}
