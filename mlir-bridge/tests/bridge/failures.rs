//! Bad shapes, indexes and handles: each ends the program with one line that names the cause.

use std::ffi::c_void;
use std::io::Write;
use std::ptr::{null, null_mut};

use mlir_bridge::exports::*;

use crate::support::*;

/// Defines tests that run `$body` in a child, where it must fail in `$call` because of `$cause`.
macro_rules! refused {
    ($($test:ident: $call:expr, $cause:expr, $body:expr;)*) => {$(
        #[test]
        fn $test() {
            match gpu_testkit::child() {
                Some(mut child) => {
                    let output = gpu_testkit::output(&mut child);
                    match String::from_utf8_lossy(&output.stderr).split_once("SKIPPED ") {
                        Some((_, reason)) => write!(std::io::stderr(), "SKIPPED {reason}").unwrap(),
                        None => assert_failed(&output, $call, $cause),
                    }
                }
                #[allow(unused_unsafe)]
                None => unsafe { $body; },
            }
        }
    )*};
}

const MATMUL: &str = "linalg_matmul_viewsxsxf32_viewsxsxf32_viewsxsxf32";
const CONV: &str = "linalg_conv_viewsxsxsxsxf32_viewsxsxsxsxf32_viewsxsxsxsxf32";

fn floats() -> &'static mut [f32] {
    vec![0.0; 1000].leak()
}

fn dense<const RANK: usize>(sizes: [i64; RANK]) -> MemRef<f32, RANK> {
    view(
        floats(),
        0,
        sizes,
        std::array::from_fn(|axis| sizes[axis + 1..].iter().product()),
    )
}

fn convolve(filter: [i64; 4], input: [i64; 4], out: [i64; 4]) {
    unsafe {
        linalg_conv_viewsxsxsxsxf32_viewsxsxsxsxf32_viewsxsxsxsxf32(
            &dense(filter),
            &dense(input),
            &dense(out),
        )
    }
}

/// 1,000 floats, of which those from 100 to 200 are registered.
fn partly_registered() -> &'static mut [f32] {
    let data = floats();
    unsafe { gpu_alloc(&bytes(&mut data[100..200])) };
    data
}

fn allocation() -> *mut c_void {
    unsafe { mgpuMemAlloc(64, null_mut(), 0) }
}

/// The kernel `name`. Without a compiler, the skip has been reported and the child ends.
fn kernel(name: &std::ffi::CStr) -> Handle {
    function(module().unwrap_or_else(|| std::process::exit(0)), name)
}

fn launch_increment(shape: [isize; 2]) {
    launch(
        kernel(c"increment"),
        shape,
        null_mut(),
        &[param(&allocation()), param(&1u32)],
    );
}

refused! {
    an_index_past_the_end: "gpu_load2d", "index [2, 5] is outside the sizes [3, 5]",
        gpu_load2d(&dense([3, 5]), 2, 5);
    a_negative_index: "gpu_load", "index [-1] is outside", gpu_load(&dense([3]), -1);
    an_index_that_fits_only_in_32_bits: "gpu_load", "[4294967297]", gpu_load(&dense([3]), (1 << 32) + 1);
    a_null_descriptor: "gpu_load", "null", gpu_load(null(), 0);
    a_null_data_pointer: "gpu_load", "null data pointer",
        gpu_load(&MemRef { aligned: null_mut(), ..dense([3]) }, 0);
    a_misaligned_memref: "gpu_load", "not aligned to 4",
        gpu_load(&MemRef { aligned: floats().as_mut_ptr().byte_add(1), ..dense([3]) }, 0);
    a_negative_size: "external_func", "B has a negative size",
        external_func(&dense([2]), &dense([-2]), &dense([2]));
    strides_that_overflow: "linalg_fill_f32_viewsxf32", "overflows",
        linalg_fill_f32_viewsxf32(1.0, &view(floats(), 0, [4], [i64::MAX / 2]));
    sizes_that_overflow: "linalg_fill_f32_viewsxsxf32", "overflows",
        linalg_fill_f32_viewsxsxf32(1.0, &view(floats(), 0, [1 << 40, 1 << 40], [0, 0]));
    a_sum_of_unequal_lengths: "external_func", "A is [4], B is [5], and C is [4]",
        external_func(&dense([4]), &dense([5]), &dense([4]));
    a_copy_between_unequal_shapes: "linalg_copy_viewsxsxf32_viewsxsxf32", "[2, 3], and the output [3, 2]",
        linalg_copy_viewsxsxf32_viewsxsxf32(&dense([2, 3]), &dense([3, 2]));
    matrices_that_do_not_multiply: MATMUL, "A is [2, 3], B is [4, 5], and C is [2, 5]",
        linalg_matmul_viewsxsxf32_viewsxsxf32_viewsxsxf32(&dense([2, 3]), &dense([4, 5]), &dense([2, 5]));
    a_filter_with_other_channels: CONV, "has 3 channels", convolve([1, 2, 3, 3], [1, 3, 5, 5], [1, 1, 3, 3]);
    a_filter_larger_than_its_input: CONV, "is larger", convolve([1, 1, 3, 3], [1, 1, 2, 5], [1, 1, 0, 3]);
    a_strided_convolution: CONV, "give [1, 1, 5, 5] at stride 1", convolve([1, 1, 3, 3], [1, 1, 7, 7], [1, 1, 3, 3]);

    releasing_an_unknown_buffer: "gpu_dealloc", "not registered", gpu_dealloc(&bytes(floats()));
    uploading_an_unknown_buffer: "gpu_upload", "not registered", gpu_upload(&bytes(floats()));
    downloading_an_unknown_buffer: "gpu_download", "not registered", gpu_download(&bytes(floats()));
    releasing_part_of_a_buffer: "gpu_dealloc", "only part",
        gpu_dealloc(&bytes(&mut partly_registered()[100..150]));
    registering_twice: "gpu_alloc", "already registered", gpu_alloc(&bytes(&mut partly_registered()[199..]));
    a_view_that_leaves_its_buffer: "gpu_load", "reaches outside the registered buffer of 400 bytes",
        gpu_load(&whole(&mut partly_registered()[150..201]), 0);
    device_memory_in_a_library_call: "gpu_load", "takes host memory",
        gpu_load(&MemRef { aligned: allocation().cast(), ..dense([3]) }, 0);

    a_stream_for_an_event: "mgpuStreamWaitEvent", "expected an event, but got a stream",
        mgpuStreamWaitEvent(mgpuStreamCreate(), mgpuStreamCreate());
    an_event_for_a_stream: "mgpuMemFree", "expected a stream, but got an event",
        mgpuMemFree(allocation(), mgpuEventCreate());
    a_pointer_for_a_handle: "mgpuStreamSynchronize", "not a handle",
        mgpuStreamSynchronize(floats().as_mut_ptr().cast());
    a_destroyed_stream: "mgpuStreamSynchronize", "already been destroyed", {
        let stream = mgpuStreamCreate();
        mgpuStreamDestroy(stream);
        mgpuStreamCreate();
        mgpuStreamSynchronize(stream)
    };
    a_function_of_an_unloaded_module: "mgpuLaunchKernel", "a function that has already been destroyed", {
        let Some(module) = module() else { return };
        let crash = function(module, c"crash");
        mgpuModuleUnload(module);
        launch(crash, [1, 1], null_mut(), &[])
    };
    a_device_that_is_not_there: "mgpuSetDefaultDevice", ":99", mgpuSetDefaultDevice(99);
    a_negative_device: "mgpuSetDefaultDevice", "-1", mgpuSetDefaultDevice(-1);

    a_null_image: "mgpuModuleLoad", "null", mgpuModuleLoad(null(), 10);
    an_empty_image: "mgpuModuleLoadJIT", "empty", mgpuModuleLoadJIT(Text(c"".as_ptr()), 2);
    a_corrupt_image: "mgpuModuleGetFunction", "cannot load the module",
        function(mgpuModuleLoadJIT(Text(c"not\nPTX".as_ptr()), 2), c"main");
    a_mistyped_kernel: "mgpuModuleGetFunction", "`increment`", kernel(c"incremen");
    too_few_parameters: "mgpuLaunchKernel", "takes 2 parameter(s), but 1 were given",
        launch(kernel(c"increment"), [1, 1], null_mut(), &[param(&allocation())]);
    a_null_parameter: "mgpuLaunchKernel", "argument 1 is null",
        launch(kernel(c"increment"), [1, 1], null_mut(), &[param(&allocation()), null()]);
    a_grid_past_32_bits: "mgpuLaunchKernel", "grid is [4294967297, 1, 1]", launch_increment([(1 << 32) + 1, 1]);
    a_block_past_the_limit: "mgpuLaunchKernel", "block.x is 2000", launch_increment([1, 2000]);
    clusters_that_do_not_divide_the_grid: "mgpuLaunchClusterKernel", "cluster",
        mgpuLaunchClusterKernel(kernel(c"crash"), 2, 1, 1, 3, 1, 1, 1, 1, 1, 0, null_mut(), null(), null());
    a_cooperative_grid_past_the_limit: "mgpuLaunchKernelCooperative", "cooperative launch",
        mgpuLaunchKernelCooperative(kernel(c"crash"), 1 << 20, 1, 1, 0, 0, 0, 32, 1, 1, 0, null_mut(), null(), null());

    too_much_memory: "mgpuMemAlloc", "1125899906842624", mgpuMemAlloc(1 << 50, null_mut(), 0);
    a_second_free: "mgpuMemFree", "already been freed", {
        let memory = allocation();
        mgpuMemFree(memory, null_mut());
        mgpuMemFree(memory, null_mut())
    };
    a_free_from_the_middle: "mgpuMemFree", "not its start", mgpuMemFree(allocation().byte_add(8), null_mut());
    a_copy_past_an_allocation: "mgpuMemcpy", "reaches outside the allocation of 64 bytes",
        mgpuMemcpy(allocation(), floats().as_ptr().cast(), 65, null_mut());
    a_copy_from_null: "mgpuMemcpy", "the source is null", mgpuMemcpy(allocation(), null(), 4, null_mut());
    a_fill_that_overflows: "mgpuMemset32", "overflows", mgpuMemset32(allocation(), 0, 1 << 62, null_mut());
    a_misaligned_fill: "mgpuMemset16", "not aligned", mgpuMemset16(allocation().byte_add(1), 0, 1, null_mut());
    a_garbage_rank: "mgpuMemHostRegisterMemRef", "rank of the memref is 1000",
        mgpuMemHostRegisterMemRef(1000, param(&dense([3])), 4);
    unregistering_what_is_not_registered: "mgpuMemHostUnregister", "no registered range",
        mgpuMemHostUnregister(floats().as_mut_ptr().cast());
    the_device_address_of_unregistered_memory: "mgpuMemGetDeviceMemRef1dFloat", "not registered",
        mgpuMemGetDeviceMemRef1dFloat(null_mut(), floats().as_mut_ptr(), 0, 4, 1);
    a_tensor_map_of_rank_six: "mgpuTensorMapEncodeTiledMemref", "from 1 to 5",
        mgpuTensorMapEncodeTiledMemref(6, param(&dense([1; 6])), 7, 0, 0, 0, 0, [1; 6].as_ptr());
}

#[test]
fn a_missing_device_is_an_error_and_earlier_output_is_not_lost() {
    let Some(mut child) = gpu_testkit::child() else {
        unsafe { (libc::printf(c"buffered".as_ptr()), mgpuStreamCreate()) };
        return;
    };
    // The list of places that were searched has many lines.
    let child = child
        .env("GPU_DEVICE", "hip")
        .env("GPU_HIP_LIBRARY", "/no/such/folder");
    let output = gpu_testkit::output(child);
    assert_failed(&output, "mgpuStreamCreate", "GPU_DEVICE=hip");
    assert!(output.stdout.ends_with(b"buffered"));
}

#[test]
fn a_kernel_that_traps_fails_the_next_wait() {
    let Some(module) = module() else { return };
    let Some(mut child) = gpu_testkit::child() else {
        launch(function(module, c"crash"), [1, 1], null_mut(), &[]);
        return unsafe { mgpuStreamSynchronize(null_mut()) };
    };
    let mut output = gpu_testkit::output(&mut child);
    // HIP prints a line of its own first.
    if output.stderr.starts_with(b":0:") {
        let end = output
            .stderr
            .iter()
            .position(|byte| *byte == b'\n')
            .unwrap();
        output.stderr.drain(..=end);
    }
    assert_failed(&output, "mgpuStreamSynchronize", "crash");
}

#[test]
fn of_several_failing_threads_one_prints() {
    let Some(mut child) = gpu_testkit::child() else {
        let fail = || unsafe { gpu_load(null(), 0) };
        return std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(fail))));
    };
    assert_failed(&gpu_testkit::output(&mut child), "gpu_load", "null");
}
