//! The real liboffload of each generation, and our CUDA back end, over the stand-in drivers.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{CUDA_UNITS, DEVICE_SUITES, Lane, Plan, Run, Suite, links, require_clang, require_gpu};
use crate::fetch::{self, Tree};
use crate::test::Build;

const OFFLOAD: Suite = Suite::Test("gpu-core", "offload");
const FAULTS: Suite = Suite::Test("gpu-core", "faults");

pub fn lanes() -> Vec<Lane> {
    let lane = |name, plan| Lane {
        name,
        needs: &["cuda-standin"],
        plan,
    };
    vec![
        lane("cuda-standin", cuda),
        lane("offload22", |build| on_standin(build, 22)),
        lane("offload23", |build| on_standin(build, 23)),
        lane("offload24", |build| on_standin(build, 24)),
        Lane {
            name: "offload24-host",
            needs: &[],
            plan: host,
        },
        Lane {
            name: "hsa-faults",
            needs: &["hsa-standin"],
            plan: hsa_faults,
        },
        Lane {
            name: "offload24-amd",
            needs: &["hsa-standin"],
            plan: amd,
        },
        Lane {
            name: "offload",
            needs: &[],
            plan: hardware,
        },
    ]
}

/// The driver has only its versioned name, as in most containers.
fn standin(build: &Build, run: Run) -> Result<Run> {
    let folder = links(
        build,
        "cuda-standin",
        [("libcuda.so.1", build.library("cuda_standin")?)],
    )?;
    Ok(run
        .env("GPU_CUDA_LIBRARY", folder.join("libcuda.so.1"))
        .env("GPU_TEST_STANDIN", folder.join("libcuda.so.1"))
        .env(
            "GPU_STANDIN_BUNDLES",
            crate::root().join("gpu-kernels/bundles"),
        ))
}

/// Without NVRTC, source becomes clang's PTX. So some lanes have it, and run cubins.
fn with_nvrtc(plan: &mut Plan, run: Run) -> Result<Run> {
    match super::nvrtc13().map_err(anyhow::Error::downcast) {
        Ok(folder) => Ok(run.env("GPU_NVRTC_LIBRARY", folder)),
        Err(absent) => {
            require_clang()?;
            plan.absent.push(("NVRTC".into(), absent?));
            Ok(run)
        }
    }
}

fn cuda(build: &Build) -> Result<Plan> {
    let mut plan = Plan::default();
    let run = with_nvrtc(&mut plan, standin(build, Run::on("cuda"))?)?;
    let hopper = run.clone().label("sm_90").env("GPU_STANDIN_GPUS", "sm_90");
    let graphs = Suite::Some(
        "gpu-core",
        "conformance",
        &["hidden::", "model::", "batches::"],
    );
    let run = super::with_collectives(build, run)?;
    plan.runs.push(run.suites(DEVICE_SUITES).suites([
        FAULTS,
        CUDA_UNITS,
        Suite::Some("gpu-core", "policy", &["cubin"]),
    ]));
    plan.runs.push(hopper.suites([graphs]));
    Ok(plan)
}

fn on_standin(build: &Build, major: u32) -> Result<Plan> {
    let mut run = with_generation(standin(build, Run::on("offload"))?, major)?;
    let mut plan = Plan::default();
    if major == 24 {
        run = with_nvrtc(&mut plan, run)?;
    } else {
        require_clang()?;
    }
    if major == 23 {
        // Loading 21 needs the newer glibc that this run already has.
        match twenty_one(build).map_err(anyhow::Error::downcast) {
            Ok(folder) => run = run.env("GPU_TEST_OFFLOAD21", folder),
            Err(absent) => plan.absent.push(("liboffload 21".into(), absent?)),
        }
    }
    let faults = Suite::Some("gpu-core", "faults", &["runtimes::", "managed_memory"]);
    plan.runs
        .push(run.suites([OFFLOAD, faults]).suites(DEVICE_SUITES));
    Ok(plan)
}

fn twenty_one(build: &Build) -> Result<PathBuf> {
    let tree = fetch::debian_alone(
        "offload21",
        fetch::Suite::Sid,
        &["liboffload-21", "libllvm21"],
    )?;
    let files = ["libLLVMOffload.so.21.1", "libLLVM.so.21.1"];
    links(
        build,
        "offload21",
        files.map(|file| (file, tree.libraries().join(file))),
    )
}

fn host(build: &Build) -> Result<Plan> {
    // With no GPU in sight, the host is the first device on any machine.
    let nothing = links(build, "no-driver", std::iter::empty::<(&str, PathBuf)>())?;
    let run = Run::on("offload").env("GPU_CUDA_LIBRARY", nothing);
    let run = run
        .env("CUDA_VISIBLE_DEVICES", "")
        .env("ROCR_VISIBLE_DEVICES", "");
    Ok([with_generation(run, 24)?
        .suites([OFFLOAD])
        .suites(DEVICE_SUITES)]
    .into())
}

fn amd(build: &Build) -> Result<Plan> {
    require_clang()?;
    let hsa = [("libhsa-runtime64.so.1", build.library("hsa_standin")?)];
    let (first, tree) = (links(build, "offload-amd", hsa)?, liboffload(24)?);
    let run = Run::on("offload")
        .env("GPU_OFFLOAD_LIBRARY", tree.root.join(folder(24)))
        .env(
            "GPU_STANDIN_BUNDLES",
            crate::root().join("gpu-kernels/bundles"),
        )
        .env("CUDA_VISIBLE_DEVICES", "")
        .under(&tree, &[&first])?;
    Ok([run.suites([OFFLOAD, Suite::Test("gpu-core", "conformance")])].into())
}

fn hsa_faults(build: &Build) -> Result<Plan> {
    let run = super::hip::with_seven(
        build,
        Run::on("hip:0"),
        Some(&build.library("hsa_standin")?),
    )?;
    Ok([run.suites([Suite::Some("gpu-core", "faults", &["hsa::", "runtimes::"])])].into())
}

fn hardware(_: &Build) -> Result<Plan> {
    require_gpu("NVIDIA", &["/dev/nvidiactl", "/dev/dxg"])?;
    let mut plan = Plan::default();
    for major in [22, 23, 24] {
        let name = format!("liboffload{major}");
        let run = with_generation(Run::on("offload").label(&name), major);
        plan.part(
            &name,
            run.map(|run| run.suites([OFFLOAD]).suites(DEVICE_SUITES)),
        )?;
    }
    Ok(plan)
}

/// An installed 22 is used as it is. The others come with their own glibc.
fn with_generation(run: Run, major: u32) -> Result<Run> {
    let installed = Path::new("/").join(folder(major));
    if major == 22 && installed.join("libLLVMOffload.so.22.1").exists() {
        return Ok(run.env("GPU_OFFLOAD_LIBRARY", installed));
    }
    let tree = liboffload(major)?;
    run.env("GPU_OFFLOAD_LIBRARY", tree.root.join(folder(major)))
        .under(&tree, &[])
}

fn liboffload(major: u32) -> Result<Tree> {
    let suite = if major == 24 {
        fetch::Suite::Experimental
    } else {
        fetch::Suite::Sid
    };
    fetch::debian(
        &format!("offload{major}"),
        suite,
        &[&format!("liboffload-{major}")],
    )
}

fn folder(major: u32) -> String {
    format!("usr/lib/llvm-{major}/lib")
}
