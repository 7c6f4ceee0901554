//! Kernels that must mean on every device what they mean under nvcc.
//!
//! In a file of `cases/`, each kernel follows two comments: `launch: BLOCKS THREADS [SHARED BYTES]`
//! and `expect:` with the first values of its zeroed `int*`, where `3*7` is three sevens.
//! `gpu-compile`'s tests also compile each file with every GPU compiler.
//!
//! `GPU_MEANING_PREBUILT` names a folder, to check other compilers on the same kernels. Each source
//! is written there as `NAME.cu`, and `NAME.image` is run in its place if it exists.

mod generated;
mod model;
mod program;

use std::path::Path;
use std::time::Duration;

use gpu_core::{Device, LaunchConfig, Library, Source};
use gpu_image::Target;

fn build(device: &Device, name: &str, text: &str) -> Option<Library> {
    if let Some(folder) = std::env::var_os("GPU_MEANING_PREBUILT") {
        let path = Path::new(&folder).join(name);
        std::fs::write(path.with_extension("cu"), text).unwrap();
        if let Ok(image) = std::fs::read(path.with_extension("image")) {
            return Some(device.load(&image).unwrap());
        }
    }
    gpu_testkit::compile(device, &Source::new(text).name(format!("{name}.cu")))
}

fn run(
    library: &Library,
    name: &str,
    config: LaunchConfig,
    len: usize,
) -> gpu_core::Result<Vec<i32>> {
    let stream = library.device().stream()?;
    let mut out = stream.upload(&vec![0; len])?;
    // SAFETY: each kernel stays within the values that are expected of it.
    unsafe { stream.launch(&library.kernel(name)?, config, (&mut out,))? };
    // A hang must fail its test, not stop the suite.
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(stream.download(&out)));
    receiver
        .recv_timeout(Duration::from_secs(60))
        .unwrap_or_else(|_| panic!("`{name}` does not end"))
}

fn check(file: &str, text: &str) {
    let Some(library) = build(&gpu_testkit::device(), file, text) else {
        return;
    };
    let (mut kernels, mut wrong) = (0, Vec::new());
    for case in text.split("// launch: ").skip(1) {
        let (launch, case) = case.split_once("\n// expect: ").unwrap();
        let (expected, case) = case.split_once('\n').unwrap();
        let name = case
            .split_once("__global__ void ")
            .unwrap()
            .1
            .split('(')
            .next()
            .unwrap();
        let launch: Vec<u32> = launch
            .split(' ')
            .map(|number| number.parse().unwrap())
            .collect();
        let expected = expected.split(' ').flat_map(|values| {
            let (count, value) = values.split_once('*').unwrap_or(("1", values));
            std::iter::repeat_n(value.parse::<i32>().unwrap(), count.parse().unwrap())
        });
        let expected: Vec<_> = expected.collect();
        let config =
            LaunchConfig::new(launch[0], launch[1]).shared_bytes(*launch.get(2).unwrap_or(&0));
        match run(&library, name, config, expected.len()) {
            Ok(values) if values == expected => {}
            other => wrong.push(format!("{name}: {other:?}\n  not {expected:?}")),
        }
        kernels += 1;
    }
    assert!(kernels > 0 && wrong.is_empty(), "{}", wrong.join("\n"));
}

macro_rules! cases {
    ($($name:ident)*) => {
        $(#[test]
        fn $name() {
            check(stringify!($name), include_str!(concat!("cases/", stringify!($name), ".cu")));
        })*
    };
}

cases! {
    arithmetic_at_the_edges ballot_after_loop broadcast_from_lane_zero constant_from_constant
    constant_of_host_struct convergence dependent_launch_calls edges gnu_keywords
    groups_in_both_arms headers_and_typedefs hip_device_macro host_code joins launcher_from_macros
    lock_for_each_warp lock_with_atomic_or lockstep mask_of_all_lanes member_named_cout member_named_exit
    new_and_delete no_break_spaces no_return_value own_warp_size pasted_names prototype_then_definition
    shared_variable_template shared_with_constructor shuffle_after_branch unmarked_functor
    unused_division_by_zero virtual_host_class volatile_by_typedef wait_for_later_block wait_for_later_thread
    barriers_and_pipelines concepts curand_numbers macros_around_includes missing_header standard_library texture_beside_plain_kernel thrust_and_mma torch_types
    waits waits_within_a_warp xor_past_the_warp
}

#[test]
fn wgmma_compiles_for_the_device_that_has_it() {
    let device = gpu_testkit::device();
    if !matches!(device.info().target, Target::Nvidia(arch) if arch.sm() == 90) {
        gpu_testkit::skip!("only Hopper has it");
    }
    let text = "// launch: 1 128\n// expect: 1\n\
        __global__ void k(int* out) { asm volatile(\"wgmma.fence.sync.aligned;\"); *out = 1; }";
    check("wgmma", text);
}

#[test]
fn a_barrier_over_blocks_holds_however_often_it_is_launched() {
    let device = gpu_testkit::device();
    let Some(library) = build(&device, "waits", include_str!("cases/waits.cu")) else {
        return;
    };
    let blocks = device.info().compute_units;
    for _ in 0..1100 {
        let out = run(&library, "grid_barrier", LaunchConfig::new(blocks, 32), 2).unwrap();
        assert_eq!(out, [3 * blocks as i32, blocks as i32]);
    }
}

#[test]
#[cfg(all(feature = "cpu", target_os = "linux"))]
fn a_fault_ends_the_blocks_that_wait_for_its_block() {
    // On other devices a fault ends the process, or its context.
    let device = Device::open("cpu").unwrap();
    let text = "__global__ void k(int* out) { if (blockIdx.x == 20) __trap(); while (!atomicAdd(out, 0)) {} }";
    let Some(library) = gpu_testkit::compile(&device, &Source::new(text)) else {
        return;
    };
    let error = run(&library, "k", LaunchConfig::new(21, 2), 1).unwrap_err();
    assert_eq!(error.kind(), gpu_core::ErrorKind::KernelFault, "{error}");
}

#[test]
fn the_host_writes_static_variables() {
    let device = gpu_testkit::device();
    let text =
        "static __device__ int a = 1; static __constant__ int b[2]; namespace n { static __device__ int c; }
        __global__ void k(int* out) { out[0] = a + b[1] + n::c; }";
    let Some(library) = build(&device, "statics", text) else {
        return;
    };
    let stream = device.stream().unwrap();
    for (name, values) in [("a", &[10][..]), ("b", &[0, 200]), ("n::c", &[3000])] {
        stream
            .write(&mut library.global::<i32>(name).unwrap(), values)
            .unwrap();
    }
    stream.synchronize().unwrap();
    assert_eq!(
        run(&library, "k", LaunchConfig::new(1, 1), 1).unwrap(),
        [3210]
    );
}
