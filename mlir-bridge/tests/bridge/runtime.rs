//! Modules, launches, streams and events.

use std::ptr::null_mut;

use gpu_core::Device;
use gpu_testkit::{device, skip};
use mlir_bridge::exports::*;

use crate::support::*;

#[test]
fn a_module_loaded_before_the_device_is_chosen_runs_on_each_device() {
    let Some(module) = module() else { return };
    if Device::count(device().info().backend).unwrap() < 2 {
        skip!("there is only one device");
    }
    let second = Device::open(&format!("{}:1", device().info().backend)).unwrap();
    let [first_memory, second_memory] = [0, 1].map(|index| unsafe {
        mgpuSetDefaultDevice(index);
        let memory = to_device(&[index as u32; 1 << 16], null_mut());
        increment(module, memory, 1, null_mut());
        mgpuStreamSynchronize(null_mut());
        memory
    });
    assert!(second.pool_stats().unwrap().live_bytes >= 4 << 16);
    unsafe { mgpuMemcpy(first_memory.byte_add(4), second_memory, 4, null_mut()) };
    assert_eq!(to_host(first_memory, 3, null_mut()), [1, 2, 0]);
}

#[test]
fn a_function_keeps_its_handle() {
    let Some(module) = module() else { return };
    assert_eq!(
        function(module, c"increment"),
        function(module, c"increment")
    );
    assert_ne!(function(module, c"increment"), function(module, c"mixed"));
}

#[test]
fn plain_launches_neither_look_up_functions_nor_create_streams_in_the_driver() {
    if device().info().backend != "cuda" || std::env::var_os("GPU_STANDIN_BUNDLES").is_none() {
        skip!("only the stand-in CUDA driver lists its calls");
    }
    if let Some(mut child) = gpu_testkit::child() {
        let trace = tempfile::NamedTempFile::new().unwrap();
        gpu_testkit::succeeds(child.env("GPU_STANDIN_TRACE", trace.path()));
        let trace = std::fs::read_to_string(trace).unwrap();
        let calls = |name| trace.lines().filter(|call| call.starts_with(name)).count();
        assert_eq!(calls("cuLaunchKernel"), 100);
        // gpu-core loads a module of three kernels with each device's first.
        assert_eq!(calls("cuModuleGetFunction"), 1 + 3);
        // The default stream, the bridge's own, and the one that all the launches use.
        assert_eq!(calls("cuStreamCreate"), 3);
        return;
    }
    let (module, memory) = (module().unwrap(), to_device(&[0], null_mut()));
    unsafe { mgpuStreamSynchronize(null_mut()) };
    for _ in 0..100 {
        let stream = unsafe { mgpuStreamCreate() };
        increment(module, memory, 1, stream);
        unsafe { (mgpuStreamSynchronize(stream), mgpuStreamDestroy(stream)) };
    }
    assert_eq!(to_host(memory, 1, null_mut()), [100]);
}

#[test]
fn eager_loading_comes_before_any_launch_and_ptx_keeps_its_level() {
    if device().info().backend != "cuda" || std::env::var_os("GPU_STANDIN_BUNDLES").is_none() {
        skip!("only the stand-in CUDA driver lists its calls");
    }
    if let Some(mut child) = gpu_testkit::child() {
        let trace = tempfile::NamedTempFile::new().unwrap();
        child.env("CUDA_MODULE_LOADING", "EAGER");
        gpu_testkit::succeeds(child.env("GPU_STANDIN_TRACE", trace.path()));
        let trace = std::fs::read_to_string(trace).unwrap();
        let calls = |name| trace.lines().filter(|call| *call == name).count();
        assert_eq!(
            ["cuModuleLoadDataEx", "-O1", "cuModuleGetFunction"].map(calls),
            // On each device: the one kernel, and gpu-core's own module of three.
            [2 * 2, 2, 2 * 4]
        );
        return;
    }
    let ptx = c".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry k() { ret; }\n";
    unsafe {
        (
            mgpuModuleLoadJIT(Text(ptx.as_ptr()), 1),
            mgpuSetDefaultDevice(1),
        )
    };
}

#[test]
fn streams_that_the_program_leaks_do_not_pile_up_in_the_driver() {
    if gpu_testkit::ran_in_child() {
        return;
    }
    let Some(module) = module() else { return };
    let (memory, event) = (to_device(&[0], null_mut()), unsafe { mgpuEventCreate() });
    let mut stream = null_mut();
    for _ in 0..600 {
        unsafe { mgpuEventRecord(event, stream) };
        stream = unsafe { mgpuStreamCreate() };
        unsafe { mgpuStreamWaitEvent(stream, event) };
        increment(module, memory, 1, stream);
    }
    assert_eq!(to_host(memory, 1, stream), [600]);
    // The CPU device and the stand-ins have a thread for each stream.
    assert!(std::fs::read_dir("/proc/self/task").unwrap().count() < 500);
}

#[test]
fn the_sizes_of_arguments_come_from_the_kernel() {
    #[repr(C)]
    struct Pair(f32, i32);
    let Some(module) = module() else { return };
    let out = to_device(&[u32::MAX; 12], null_mut());
    let (a, b, c, d, e) = (-3i8, 2.5f64, -300i16, Pair(0.25, 70_000), 1.5f32);
    let params = [
        param(&a),
        param(&b),
        param(&c),
        param(&d),
        param(&e),
        param(&out),
    ];
    launch(function(module, c"mixed"), [1, 1], null_mut(), &params);
    let seen: Vec<f64> = bytemuck::pod_collect_to_vec(&to_host(out, 12, null_mut()));
    assert_eq!(seen, [-3.0, 2.5, -300.0, 0.25, 70_000.0, 1.5]);
}

#[test]
fn an_empty_grid_runs_nothing() {
    let Some(module) = module() else { return };
    let memory = to_device(&[5], null_mut());
    launch(
        function(module, c"increment"),
        [0, 64],
        null_mut(),
        &[param(&memory), param(&1u32)],
    );
    assert_eq!(to_host(memory, 1, null_mut()), [5]);
}

#[test]
fn an_event_a_stream_and_a_module_can_go_before_their_work_is_done() {
    let Some(module) = module() else { return };
    unsafe {
        let (first, second, event) = (mgpuStreamCreate(), mgpuStreamCreate(), mgpuEventCreate());
        let counter = to_device(&[1], first);
        dawdle(module, counter, first);
        mgpuEventRecord(event, first);
        mgpuStreamWaitEvent(second, event);
        mgpuEventDestroy(event);
        mgpuStreamDestroy(first);
        increment(module, counter, 1, second);
        mgpuModuleUnload(module);
        assert_eq!(to_host(counter, 1, second), [DAWDLE + 2]);
    }
}

#[test]
fn an_event_is_complete_until_recorded_and_then_stands_for_its_latest_record() {
    let Some(module) = module() else { return };
    unsafe {
        let (stream, event) = (mgpuStreamCreate(), mgpuEventCreate());
        mgpuEventSynchronize(event);
        mgpuStreamWaitEvent(stream, event);
        let counter = to_device(&[0], stream);
        for round in 1..3 {
            dawdle(module, counter, stream);
            mgpuEventRecord(event, stream);
            mgpuEventSynchronize(event);
            assert_eq!(to_host(counter, 1, null_mut()), [round * DAWDLE]);
        }
    }
}

#[test]
fn threads_share_a_module_and_allocate_launch_and_free_at_once() {
    let Some(module) = module().map(|module| module as usize) else {
        return;
    };
    let work = |thread: u32| {
        for round in 0..25 {
            let stream = unsafe { mgpuStreamCreate() };
            let memory = to_device(&[100 * thread + round; 70], stream);
            increment(module as Handle, memory, 70, stream);
            assert_eq!(to_host(memory, 70, stream), [100 * thread + round + 1; 70]);
            unsafe { (mgpuMemFree(memory, stream), mgpuStreamDestroy(stream)) };
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|thread| drop(scope.spawn(move || work(thread)))));
}
