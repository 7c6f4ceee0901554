//! AMD's real HIP libraries, over a GPU or over the stand-in HSA runtime.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{DEVICE_SUITES, HIP_ONLY, Lane, Plan, Run, Suite, links, require_gpu};
use crate::fetch::{self, Tree};
use crate::test::Build;

const HSA: &str = "libhsa-runtime64.so.1";

pub fn lanes() -> Vec<Lane> {
    let needs = &["hsa-standin", "rocm-standin"];
    vec![
        Lane {
            name: "hip",
            needs: &[],
            plan: hardware,
        },
        Lane {
            name: "hip6",
            needs,
            plan: |build| on_standin(build, with_six),
        },
        Lane {
            name: "hip6.4",
            needs,
            plan: six_four,
        },
        Lane {
            name: "hip7",
            needs,
            plan: |build| on_standin(build, with_seven),
        },
    ]
}

fn hip_suites() -> [Suite; 2] {
    HIP_ONLY.map(|(package, test)| Suite::Test(package, test))
}

fn hardware(_: &Build) -> Result<Plan> {
    require_gpu("AMD", &["/dev/kfd"])?;
    let run = Run::on("hip").suites(DEVICE_SUITES).suites(hip_suites());
    Ok([run.suites([super::PTX, super::COLLECTIVES, super::ALONE])].into())
}

type Install = fn(&Build, Run, Option<&Path>) -> Result<Run>;

fn on_standin(build: &Build, install: Install) -> Result<Plan> {
    let first = standin(build, install, Run::on("hip:0"))?;
    let second = first.clone().label("hip:1").env("GPU_DEVICE", "hip:1");
    // HIP takes other paths when the CPU can reach device memory, as it can on most machines.
    let second = second.env("GPU_STANDIN_LARGE_BAR", "true");
    let mut first =
        super::with_collectives(build, first.suites(hip_suites()).suites(DEVICE_SUITES))?;

    let mut plan = Plan::default();
    match five().map_err(anyhow::Error::downcast) {
        Ok(five) => first = first.env("GPU_TEST_HIP5", five.libraries()),
        Err(absent) => plan.absent.push(("HIP 5".into(), absent?)),
    }
    plan.runs = vec![first, second.suites(DEVICE_SUITES)];
    Ok(plan)
}

/// The last HIP 6, which unlike 6.3 takes generic targets. One device keeps the lane short.
fn six_four(build: &Build) -> Result<Plan> {
    let run = standin(build, with_six_four, Run::on("hip:0"))?;
    Ok([run
        .suites(hip_suites())
        .suites([Suite::Test("gpu-core", "conformance")])]
    .into())
}

pub fn standin(build: &Build, install: Install, run: Run) -> Result<Run> {
    let run = run.env(
        "GPU_STANDIN_BUNDLES",
        crate::root().join("gpu-kernels/bundles"),
    );
    let libraries = build.library("rocm_standin")?;
    let run = run
        .env("GPU_ROCBLAS_LIBRARY", &libraries)
        .env("GPU_MIOPEN_LIBRARY", &libraries);
    install(build, run, Some(&build.library("hsa_standin")?))
}

/// It is refused by its file's name, so what it links to is not needed.
fn five() -> Result<Tree> {
    fetch::debian_alone("hip5", fetch::Suite::Bookworm, &["libamdhip64-5"])
}

/// Sets `run` to use HIP 6.3, with `hsa` in place of its HSA runtime.
pub fn with_six(build: &Build, run: Run, hsa: Option<&Path>) -> Result<Run> {
    let real = fetch::conda("hip6", &["hip-runtime-amd=6.3.3"])?.join("lib");
    // These libraries look beside themselves before anywhere else, so they are given new company.
    let mut files: Vec<(PathBuf, PathBuf)> =
        hsa.iter().map(|hsa| (HSA.into(), hsa.into())).collect();
    for entry in fs::read_dir(&real)? {
        let entry = entry?;
        files.push((entry.file_name().into(), entry.path()));
    }
    let folder = links(build, &format!("hip6{}/lib", suffix(hsa)), files)?;
    Ok(run
        .env("GPU_HIP_LIBRARY", folder)
        .env("GPU_TEST_REAL_HSA", real.join(HSA)))
}

fn with_six_four(build: &Build, run: Run, hsa: Option<&Path>) -> Result<Run> {
    let packages = ["libamdhip64-6", "libhiprtc6", "libhiprtc-builtins6"];
    let tree = fetch::debian("hip6.4", fetch::Suite::Sid, &packages)?;
    with_debian(build, run, "hip6.4", &tree, hsa)
}

/// Sets `run` to use HIP 7, with `hsa` in place of its HSA runtime.
pub fn with_seven(build: &Build, run: Run, hsa: Option<&Path>) -> Result<Run> {
    let packages = ["libamdhip64-7", "libhiprtc7", "libhiprtc-builtins7"];
    let tree = fetch::debian("hip7", fetch::Suite::Experimental, &packages)?;
    with_debian(build, run, "hip7", &tree, hsa)
}

fn with_debian(
    build: &Build,
    run: Run,
    name: &str,
    tree: &Tree,
    hsa: Option<&Path>,
) -> Result<Run> {
    let first = links(
        build,
        &format!("{name}{}", suffix(hsa)),
        hsa.map(|hsa| (HSA, hsa.into())),
    )?;
    let run = run.env("GPU_HIP_LIBRARY", tree.libraries());
    run.env("GPU_TEST_REAL_HSA", tree.libraries().join(HSA))
        .under(tree, &[&first])
}

fn suffix(hsa: Option<&Path>) -> &'static str {
    if hsa.is_some() { "-standin" } else { "" }
}
