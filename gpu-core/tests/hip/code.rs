//! Choosing, compiling and loading code objects.

use std::process::Command;

use gpu_compile::Compiler;
use gpu_core::{ErrorKind, Source};
use gpu_image::{Bundle, Target};
use gpu_testkit::skip;

use crate::support::{SOURCE, assert_adds, bundle, image, is_at_least, processor};

const CLANG: &str = "clang-22";
const TOOLS: &str = "it needs clang-22, lld-22 and the offload bundler of clang-tools-22";

/// Whether clang is there, and finds this program of its own.
fn clang_has(program: &str) -> bool {
    let asked = Command::new(CLANG)
        .arg(format!("-print-prog-name={program}"))
        .output();
    // For one that it lacks, it prints the bare name.
    asked.is_ok_and(|output| output.stdout.starts_with(b"/"))
}

/// `step`, as another toolchain would ship it. `None` if a tool is missing.
fn from_clang(architecture: &str, options: &[&str]) -> Option<Vec<u8>> {
    const TEXT: &str = r#"extern "C" __attribute__((global)) void step(unsigned* data, unsigned n) {
        unsigned i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x()
            + __builtin_amdgcn_workitem_id_x();
        if (i < n) data[i] += 1;
    }"#;
    if !["lld", "clang-offload-bundler"].into_iter().all(clang_has) {
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("step.hip"), TEXT).unwrap();
    let mut clang = Command::new(CLANG);
    clang.current_dir(&folder).args([
        "step.hip",
        "-o",
        "step.out",
        "-O2",
        "-nogpuinc",
        "-nogpulib",
    ]);
    clang
        .arg("--offload-device-only")
        .arg(format!("--offload-arch={architecture}"));
    assert!(clang.args(options).status().unwrap().success());
    let code = std::fs::read(folder.path().join("step.out")).unwrap();

    // The stand-in looks in the cache for the source of code that it has to run.
    if let Some(cache) = std::env::var_os("GPU_CACHE") {
        let images = Bundle::parse(&code).unwrap().units()[0].images().to_vec();
        let name = format!("clang-{architecture}{}.bundle", options.concat());
        let entry = tempfile::NamedTempFile::new_in(&cache).unwrap();
        std::fs::write(&entry, bundle(Some(SOURCE), images)).unwrap();
        entry
            .persist(std::path::Path::new(&cache).join(name))
            .unwrap();
    }
    Some(code)
}

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

#[test]
fn one_bundle_serves_both_devices_after_its_bytes_are_gone() {
    let devices = two_devices!();
    let mut targets: Vec<_> = devices.iter().map(|device| device.info().target).collect();
    targets.dedup();
    let mut bytes = bundle(None, targets.iter().map(|target| image(target, 1)));
    let libraries = devices.map(|device| device.load(&bytes).unwrap());
    bytes.fill(0xff);
    drop(bytes);
    libraries.iter().for_each(|library| assert_adds(library, 1));
}

#[test]
fn junk_and_cut_code_objects_are_refused_before_hip_sees_them() {
    let device = hip_device!();
    let whole = image(&device.info().target, 1).bytes().to_vec();
    let cuts = (0..whole.len()).step_by(61).chain([whole.len() - 1]);
    for bytes in cuts
        .map(|length| &whole[..length])
        .chain([&[0x5a; 4096][..]])
    {
        let error = device.load(bytes).unwrap_err();
        assert_eq!(
            error.kind(),
            ErrorKind::InvalidImage,
            "{} bytes: {error}",
            bytes.len()
        );
    }
    assert_adds(&device.load(&whole).unwrap(), 1);
}

#[test]
fn code_for_another_gpu_is_refused_with_both_names_unless_there_is_source() {
    let device = hip_device!();
    let other = if processor(&device) == "gfx1030" {
        "gfx90a"
    } else {
        "gfx1030"
    };
    let foreign = image(&target(other), 7);
    let offload_bundle = from_clang(other, &[]);
    for bytes in [Some(foreign.bytes()), offload_bundle.as_deref()]
        .into_iter()
        .flatten()
    {
        let error = device.load(bytes).unwrap_err();
        let text = error.to_string();
        assert_eq!(error.kind(), ErrorKind::NoCode);
        assert!(
            text.contains(other) && text.contains(&processor(&device)),
            "{text}"
        );
    }
    assert_adds(&device.load(&bundle(Some(SOURCE), [foreign])).unwrap(), 1);
}

#[test]
fn code_is_chosen_by_its_xnack_and_sramecc_settings() {
    let device = hip_device!();
    let exact = device.info().target.to_string();
    if !(exact.contains("sramecc") && exact.contains("xnack")) {
        skip!("{exact} lacks one of the settings");
    }
    let flip = |feature: &str| match exact.contains(&format!("{feature}+")) {
        true => exact.replace(&format!("{feature}+"), &format!("{feature}-")),
        false => exact.replace(&format!("{feature}-"), &format!("{feature}+")),
    };
    let images = [
        flip("xnack"),
        flip("sramecc"),
        processor(&device),
        exact.clone(),
    ];
    let images: Vec<_> = images
        .iter()
        .zip(1..)
        .map(|(name, amount)| image(&target(name), amount))
        .collect();
    let load = |count: usize| device.load(&bundle(None, images[..count].to_vec()));
    assert_eq!(load(2).unwrap_err().kind(), ErrorKind::NoCode);
    assert_adds(&load(3).unwrap(), 3);
    assert_adds(&load(4).unwrap(), 4);
}

#[test]
fn code_object_versions_4_to_6_and_compressed_bundles_run() {
    let device = hip_device!();
    for options in [
        &["-mcode-object-version=4", "--no-gpu-bundle-output"][..],
        &["-mcode-object-version=5"],
        &["-mcode-object-version=6"],
        &["-mcode-object-version=5", "--offload-compress"],
    ] {
        let Some(code) = from_clang(&processor(&device), options) else {
            skip!("{TOOLS}")
        };
        assert_adds(&device.load(&code).unwrap(), 1);
    }
}

#[test]
fn generic_code_runs_from_hip_6_4_and_is_passed_over_before() {
    let [_, device] = two_devices!();
    let Target::Amd(architecture) = device.info().target else {
        panic!("HIP's devices are AMD's")
    };
    let Some(generic) = architecture.generic() else {
        skip!("no generic target covers this GPU")
    };
    let generic = Target::Amd(generic).to_string();
    let Some(code) = from_clang(&generic, &[]) else {
        skip!("{TOOLS}")
    };
    if is_at_least(6, 4) {
        assert_adds(&device.load(&code).unwrap(), 1);
    } else {
        let error = device.load(&code).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoCode);
        assert!(error.to_string().contains("HIP 6.4"), "{error}");
    }
    let images = Bundle::parse(&code).unwrap().units()[0].images().to_vec();
    assert_adds(&device.load(&bundle(Some(SOURCE), images)).unwrap(), 1);
}

#[test]
fn a_target_that_hiprtc_does_not_know_never_ends_the_process() {
    hip_device!();
    if let Some(mut child) = gpu_testkit::child() {
        let output = gpu_testkit::succeeds(child.env("GPU_CACHE", "off"));
        assert!(
            output.contains("1 passed"),
            "the child exited early:\n{output}"
        );
        return;
    }
    let compile = |name| Compiler::new(target(name)).compile(&Source::new(SOURCE));
    for name in ["gfx11-generic", "gfx950"] {
        match compile(name) {
            Ok(image) => assert_eq!(*image.target(), target(name)),
            Err(error) => assert!(error.to_string().contains(name), "{error}"),
        }
    }
    let error = compile("gfx1990").unwrap_err();
    assert!(error.to_string().contains("gfx1990"), "{error}");
}

#[test]
fn hip_runtime_h_needs_no_include_folder() {
    let device = hip_device!();
    assert_adds(
        &device
            .compile(&format!("#include <hip/hip_runtime.h>\n{SOURCE}"))
            .unwrap(),
        1,
    );
}
