//! Drivers that are misplaced, stubs, too old or too new.

use std::path::Path;
use std::{env, fs};

use gpu_compile::{Build, Compiler};
use gpu_core::{Device, ErrorKind, Source};
use gpu_image::{Bundle, Image, Unit};
use gpu_testkit::{child, succeeds};

use crate::program;
use crate::support::*;

/// A child whose only way to a driver is the loader's search of `folders`.
fn searched_in_child(folders: &[&Path]) -> bool {
    let Some(mut child) = child() else {
        return false;
    };
    let path = env::join_paths(folders).unwrap();
    succeeds(
        child
            .env_remove("GPU_CUDA_LIBRARY")
            .env("LD_LIBRARY_PATH", path),
    );
    true
}

#[test]
fn a_driver_with_only_its_versioned_name_is_found() {
    needs_standin!();
    let standin = Standin::path().unwrap();
    assert!(!standin.with_file_name("libcuda.so").exists());
    if !searched_in_child(&[standin.parent().unwrap()]) {
        let device = Device::open("cuda").unwrap();
        assert_eq!(device.info().name, "Stand-in GPU 0");
        works(&device);
    }
}

#[test]
fn the_real_driver_is_used_though_a_stub_comes_first() {
    needs_standin!();
    let (stubs, standin) = (tempfile::tempdir().unwrap(), Standin::path().unwrap());
    std::os::unix::fs::symlink(stub_driver(stubs.path()), stubs.path().join("libcuda.so.1"))
        .unwrap();
    if !searched_in_child(&[stubs.path(), standin.parent().unwrap()]) {
        let device = Device::open("cuda").unwrap();
        assert_eq!(device.info().name, "Stand-in GPU 0");
        works(&device);
    }
}

#[test]
fn a_stub_alone_is_named_as_such() {
    needs_standin!();
    if let Some(mut child) = child() {
        let stubs = tempfile::tempdir().unwrap();
        succeeds(child.env("GPU_CUDA_LIBRARY", stub_driver(stubs.path())));
        return;
    }
    let error = Device::open("cuda").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoDevice);
    assert_mentions(error, &["libcuda.so", "stub"]);
}

#[test]
fn a_driver_with_no_gpu_leaves_the_cpu_as_the_best_device() {
    needs_standin!();
    let none = "/nonexistent";
    let variables = [
        ("GPU_STANDIN_GPUS", ""),
        ("GPU_DEVICE", ""),
        ("GPU_HIP_LIBRARY", none),
    ];
    if !ran_in_child_with(&variables) {
        assert_eq!(
            Device::open("cuda").unwrap_err().kind(),
            ErrorKind::NoDevice
        );
        assert_eq!(Device::best().unwrap().info().backend, "cpu");
    }
}

#[test]
fn a_driver_older_than_cuda_12_is_refused_with_its_version() {
    needs_standin!();
    if !ran_in_child_with(&[("GPU_STANDIN_DRIVER", "11080")]) {
        assert_mentions(Device::open("cuda").unwrap_err(), &["11.8", "12.0"]);
    }
}

#[test]
fn an_unknown_status_is_an_ordinary_error_with_that_number() {
    needs_standin!();
    if ran_in_child_with(&[("GPU_STANDIN_FAIL", "cuLaunchKernel#1=4242")]) {
        return;
    }
    let kernel = gpu_testkit::device()
        .compile(SOURCE)
        .unwrap()
        .kernel("churn")
        .unwrap();
    let error = round_trip(&kernel, 1).unwrap_err();
    assert_eq!(
        (error.kind(), error.code()),
        (ErrorKind::Backend, Some(4242))
    );
    assert_mentions(error, &["cuLaunchKernel", "4242"]);
    round_trip(&kernel, 2).unwrap();
}

#[test]
fn an_ended_client_and_an_external_devices_fault_are_fatal() {
    needs_standin!();
    if ran_in_child_with(&[(
        "GPU_STANDIN_FAIL",
        "cuMemGetInfo_v2#1=810,cuMemGetInfo_v2#2=911",
    )]) {
        return;
    }
    for (name, code) in [("cuda:0", 810), ("cuda:1", 911)] {
        let error = Device::open(name).unwrap().free_memory().unwrap_err();
        assert_eq!(
            (error.kind(), error.code()),
            (ErrorKind::DeviceLost, Some(code))
        );
    }
}

#[test]
fn the_pool_makes_room_for_whatever_runs_out_of_memory() {
    needs_standin!();
    if gpu_testkit::ran_in_child() {
        return;
    }
    let device = gpu_testkit::device();
    let (stream, library) = (device.stream().unwrap(), device.compile(SOURCE).unwrap());
    let survives = |rules: &str, work: &dyn Fn() -> gpu_core::Result<()>| {
        drop(stream.alloc::<u8>(64 << 20).unwrap());
        Standin::open().fail(rules);
        work().unwrap();
        assert!(
            device.pool_stats().unwrap().reserved_bytes < 64 << 20,
            "{rules}"
        );
    };
    survives("cuStreamCreate#1=2", &|| device.stream().map(drop));
    survives("cuEventCreate#1=2", &|| stream.record().map(drop));
    survives("cuModuleGetFunction#1=2", &|| {
        library.kernel("churn").map(drop)
    });
    // A launch is tried in two ways before anything is given back.
    survives("cuLaunchKernel#1=2,cuLaunchKernel#2=2", &|| {
        round_trip(&library.kernel("churn")?, 1)
    });
}

#[test]
fn a_cluster_may_have_sixteen_blocks() {
    needs_standin!();
    if ran_in_child_with(&[("GPU_STANDIN_GPUS", "sm_90")]) {
        return;
    }
    let device = gpu_testkit::device();
    let mirror = device.compile(SOURCE).unwrap().kernel("mirror").unwrap();
    let (stream, config) = (device.stream().unwrap(), gpu_core::LaunchConfig::new(32, 1));
    // SAFETY: with a length of 0, the kernel touches nothing.
    let launch =
        |blocks: u32| unsafe { stream.launch(&mirror, config.cluster(blocks), (0u64, 0u32)) };
    assert_eq!([16, 32].map(|blocks| launch(blocks).is_ok()), [true, false]);
}

/// Checks batches whose grids change. Returns how many graphs were readied to patch themselves.
fn resize_batches() -> u64 {
    let build = Build::new().source(Source::new(SOURCE)).targets(["sm_80"]);
    let bundle = build.bundle().unwrap().to_bytes();
    let errors = program::run("cuda:0", &bundle, &[program::resized_batches]);
    assert!(errors.is_empty(), "{errors:?}");
    Standin::open().calls(Some("cuGraphUpload"))
}

#[test]
fn graphs_patch_themselves_after_a_trial_from_cuda_12_4() {
    needs_standin!();
    if !ran_in_child_with(&[("GPU_STANDIN_DRIVER", "12040")]) {
        assert_eq!(resize_batches(), 2);
    }
}

#[test]
fn the_host_patches_grids_before_cuda_12_4() {
    needs_standin!();
    if !ran_in_child_with(&[("GPU_STANDIN_DRIVER", "12030")]) {
        assert_eq!(resize_batches(), 0);
    }
}

#[test]
fn the_host_patches_grids_where_the_trial_fails() {
    needs_standin!();
    if !ran_in_child_with(&[("GPU_STANDIN_DEVICE_UPDATES", "0")]) {
        assert_eq!(resize_batches(), 1);
    }
}

/// PTX of a version that no CUDA 13.0 driver knows.
fn future_ptx() -> Image {
    let compiled = Compiler::new("sm_80".parse().unwrap())
        .clang("clang-22")
        .compile(&Source::new(SOURCE))
        .unwrap();
    let (major, minor) = compiled.ptx_version().unwrap();
    let text = String::from_utf8_lossy(compiled.bytes());
    Image::parse(
        text.replace(&format!(".version {major}.{minor}"), ".version 9.7")
            .as_bytes(),
    )
    .unwrap()
}

#[test]
fn ptx_newer_than_the_driver_is_refused_with_both_versions() {
    needs_standin!();
    let error = gpu_testkit::device()
        .load(future_ptx().bytes())
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoCode);
    assert_mentions(error, &["PTX 9.7", "CUDA 13.0"]);
}

#[test]
fn ptx_newer_than_the_driver_gives_way_to_its_source() {
    needs_standin!();
    let bundle = Bundle::new(vec![Unit::new(
        Some(Source::new(SOURCE)),
        vec![future_ptx()],
    )]);
    let library = gpu_testkit::device().load(&bundle.to_bytes()).unwrap();
    round_trip(&library.kernel("churn").unwrap(), 1).unwrap();
}

/// Copies the stand-in, with `symbol` renamed so that it cannot be found.
fn without(symbol: &str, folder: &Path) -> std::path::PathBuf {
    let mut library = fs::read(Standin::path().unwrap()).unwrap();
    let name = format!("\0{symbol}\0");
    let at = library
        .windows(name.len())
        .position(|bytes| bytes == name.as_bytes());
    library[at.expect("the stand-in exports the symbol") + 1] = b'_';
    let copy = folder.join("libcuda.so.1");
    fs::write(&copy, library).unwrap();
    copy
}

/// Runs the calling test once without each symbol. In those children, returns the missing one.
fn missing_in_turn(symbols: &[&str]) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    for symbol in symbols {
        let Some(mut child) = child() else { break };
        succeeds(
            child
                .env("GPU_CUDA_LIBRARY", without(symbol, folder.path()))
                .env("GPU_STANDIN_GPUS", "sm_90")
                .env("MISSING", symbol),
        );
    }
    env::var("MISSING").ok()
}

/// `SOURCE` in a fatbin whose compression only the stand-in driver knows.
fn sealed_fatbin(device: &Device) -> Vec<u8> {
    let image = Compiler::new(device.info().target)
        .compile(&Source::new(SOURCE))
        .unwrap();
    let (size, sm) = (
        image.bytes().len() as u64,
        image
            .target()
            .to_string()
            .rsplit('_')
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap(),
    );
    let kind = if image.ptx_version().is_some() { 1 } else { 2 };
    let headers = [
        0x0010_0001_ba55_ed50,
        64 + size,
        kind | (64 << 32),
        size,
        size,
        sm << 32,
        0,
        0x4000,
        0,
        size,
    ];
    [bytemuck::bytes_of(&headers), image.bytes()].concat()
}

#[test]
fn the_driver_supplies_the_signatures_that_compression_hides() {
    needs_standin!();
    let device = gpu_testkit::device();
    let fatbin = sealed_fatbin(&device);
    assert!(Bundle::parse(&fatbin).unwrap().units()[0].images()[0].is_opaque());
    let library = device.load(&fatbin).unwrap();
    let churn = library.kernel("churn").unwrap();
    round_trip(&churn, 1).unwrap();
    // SAFETY: the launch does not pass the check.
    let error = unsafe {
        device
            .stream()
            .unwrap()
            .launch(&churn, gpu_core::LaunchConfig::linear(1), ())
    }
    .unwrap_err();
    assert_mentions(error, &["churn", "0 were given"]);
    assert_mentions(library.kernel("chrun").unwrap_err(), &["churn"]);
    assert_eq!(
        library.global::<u8>("absent").unwrap_err().kind(),
        ErrorKind::NotFound
    );
}

#[test]
fn without_each_signature_query_only_such_an_image_fails() {
    needs_standin!();
    let queries = [
        "cuModuleGetFunctionCount",
        "cuModuleEnumerateFunctions",
        "cuFuncLoad",
        "cuFuncGetName",
        "cuFuncGetParamInfo",
    ];
    let Some(symbol) = missing_in_turn(&queries) else {
        return;
    };
    let device = gpu_testkit::device();
    let error = device.load(&sealed_fatbin(&device)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_mentions(error, &[&symbol]);
    works(&device);
}

#[test]
fn a_missing_required_symbol_is_named() {
    needs_standin!();
    if let Some(symbol) = missing_in_turn(&["cuMemAlloc_v2"]) {
        assert_mentions(Device::open("cuda").unwrap_err(), &[&symbol]);
    }
}

#[test]
fn without_extended_launches_only_clusters_fail() {
    needs_standin!();
    let Some(symbol) = missing_in_turn(&["cuLaunchKernelEx"]) else {
        return;
    };
    let device = gpu_testkit::device();
    works(&device);
    let (stream, mirror) = (
        device.stream().unwrap(),
        device.compile(SOURCE).unwrap().kernel("mirror").unwrap(),
    );
    let config = gpu_core::LaunchConfig::new(2, 1).cluster(2);
    // SAFETY: with a length of 0, the kernel touches nothing.
    let error = unsafe { stream.launch(&mirror, config, (0u64, 0u32)) }.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_mentions(error, &[&symbol]);
}
