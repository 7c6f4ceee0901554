//! The lanes: each is one way of running the same test binaries.

mod dependents;
mod hip;
mod mlir;
mod offload;

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

use crate::fetch::{self, Absent, Tree};
use crate::test::{Binary, Build};

pub struct Lane {
    pub name: &'static str,
    /// Packages to build even when `--package` narrows the build: the lane's stand-ins.
    pub needs: &'static [&'static str],
    /// Fetches what the lane needs. An [`Absent`] error skips the lane, and any other fails it.
    pub plan: fn(&Build) -> Result<Plan>,
}

impl Lane {
    /// Whether it runs when no lane is named. Those that build a workspace of their own are slow.
    pub fn is_default(&self, is_narrowed: bool) -> bool {
        self.name != "dependents-all" && !(self.name == "dependents" && is_narrowed)
    }
}

/// The CUDA back end's unit tests, some of which need a driver.
const CUDA_UNITS: Suite = Suite::Some("gpu-core", "lib", &["backend::cuda::"]);

pub fn all() -> Vec<Lane> {
    let lane = |name, plan| Lane {
        name,
        needs: &[],
        plan,
    };
    let mut lanes = vec![
        lane("cpu", cpu),
        lane("cpu-clang", cpu_clang),
        lane("cpu-valgrind", cpu_valgrind),
        lane("compilers", compilers),
        lane("cuda", cuda),
    ];
    lanes.extend(hip::lanes());
    lanes.extend(offload::lanes());
    lanes.extend(mlir::lanes());
    lanes.extend(dependents::lanes());
    lanes
}

/// What a lane runs.
#[derive(Default)]
pub struct Plan {
    pub runs: Vec<Run>,
    /// Why parts of the lane cannot run here.
    pub absent: Vec<(String, Absent)>,
}

impl Plan {
    /// Adds a part whose absence leaves the rest of the lane worth running.
    pub fn part(&mut self, name: &str, run: Result<Run>) -> Result<()> {
        match run.map_err(anyhow::Error::downcast) {
            Ok(run) => self.runs.push(run),
            Err(absent) => self.absent.push((name.to_owned(), absent?)),
        }
        Ok(())
    }
}

impl<const N: usize> From<[Run; N]> for Plan {
    fn from(runs: [Run; N]) -> Self {
        Self {
            runs: runs.into(),
            absent: Vec::new(),
        }
    }
}

/// Some test binaries, and the surroundings to run them in.
#[derive(Debug, Clone)]
pub struct Run {
    pub label: String,
    pub suites: Vec<Suite>,
    /// Test binaries from outside the workspace, each with its arguments.
    pub outside: Vec<(Binary, Vec<&'static str>)>,
    pub env: Vec<(OsString, OsString)>,
    /// The command that each binary is handed to, if any.
    pub runner: Vec<OsString>,
}

impl Run {
    /// A run with `GPU_DEVICE` set to `device`.
    pub fn on(device: &str) -> Self {
        let env = vec![("GPU_DEVICE".into(), device.into())];
        Self {
            label: device.to_owned(),
            suites: Vec::new(),
            outside: Vec::new(),
            env,
            runner: Vec::new(),
        }
    }

    /// Tells this run from the lane's others. It is the device by default.
    pub fn label(mut self, label: &str) -> Self {
        self.label = label.to_owned();
        self
    }

    pub fn suites(mut self, suites: impl IntoIterator<Item = Suite>) -> Self {
        self.suites.extend(suites);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Runs under the tree's own loader, which finds libraries in `first` and then in the tree.
    /// Programs that a test starts, such as compilers, keep the system's libraries.
    pub fn under(mut self, tree: &Tree, first: &[&Path]) -> Result<Self> {
        let libraries = tree.libraries();
        let path = env::join_paths(first.iter().copied().chain([libraries.as_path()]))?;
        self.runner = vec![tree.loader()?.into(), "--library-path".into(), path];
        Ok(self)
    }
}

/// A choice of tests.
#[derive(Debug, Clone, Copy)]
pub enum Suite {
    /// Every test binary in the workspace, but those that only HIP's lanes can run.
    Everything,
    /// The examples in the documentation.
    Doctests,
    /// Every test binary of a package.
    Package(&'static str),
    /// A package's integration test.
    Test(&'static str, &'static str),
    /// Part of a package's integration test, chosen by these arguments to the test harness.
    Some(&'static str, &'static str, &'static [&'static str]),
}

/// What every device must pass.
pub const DEVICE_SUITES: [Suite; 6] = [
    Suite::Package("cudarc"),
    Suite::Test("gpu-core", "conformance"),
    Suite::Test("gpu-core", "dlpack"),
    Suite::Test("gpu-core", "meaning"),
    Suite::Test("gpu-core", "portable"),
    Suite::Package("gpu-kernels"),
];

const COLLECTIVES: Suite = Suite::Package("gpu-collectives");

/// Inline PTX. A stand-in would only run the CPU's build of it again.
const PTX: Suite = Suite::Test("gpu-core", "ptx");

/// The tests that count or take all of a GPU's memory.
const ALONE: Suite = Suite::Some(
    "gpu-core",
    "conformance",
    &["--ignored", "--test-threads=1"],
);

/// The test binaries in which every test needs HIP.
pub const HIP_ONLY: [(&str, &str); 2] = [("gpu-core", "hip"), ("hip-sys", "runtime")];

/// Makes a fresh folder `name` of symbolic links, given as (file name, target). Of two links with
/// one name, the first wins.
pub fn links(
    build: &Build,
    name: &str,
    links: impl IntoIterator<Item = (impl AsRef<Path>, PathBuf)>,
) -> Result<PathBuf> {
    let folder = build.scratch().join(name);
    fetch::remove(&folder)?;
    fs::create_dir_all(&folder)?;
    for (name, target) in links {
        let link = folder.join(name);
        if !link.is_symlink() {
            symlink(target, link)?;
        }
    }
    Ok(folder)
}

/// Fails as absent unless one of the driver's device files exists.
pub fn require_gpu(vendor: &str, files: &[&str]) -> Result<(), Absent> {
    if files.iter().any(|file| Path::new(file).exists()) {
        return Ok(());
    }
    Err(Absent::Hardware(format!(
        "no {vendor} GPU ({} does not exist)",
        files[0]
    )))
}

/// Fails as absent unless a clang can compile for GPUs.
pub fn require_clang() -> Result<(), Absent> {
    let found = gpu_compile::find_clang().map(drop);
    found.map_err(|error| Absent::Machine(error.to_string()))
}

fn cpu(_: &Build) -> Result<Plan> {
    let mut plain = Run::on("cpu").suites([Suite::Everything, Suite::Doctests]);
    // clang++ would be taken first, and has a lane of its own.
    if let (None, Ok(gcc)) = (env::var_os("GPU_CXX"), fetch::program(&["g++"])) {
        plain = plain.env("GPU_CXX", gcc);
    }
    let checked = Run::on("cpu").label("checked").env("GPU_CPU_CHECK", "1");
    Ok([
        plain,
        checked.suites([Suite::Test("gpu-core", "conformance")]),
    ]
    .into())
}

fn cpu_clang(_: &Build) -> Result<Plan> {
    let clang = fetch::program(&["clang++-22", "clang++"])?;
    let suites = ["conformance", "meaning", "portable", "ptx", "cpu"]
        .map(|test| Suite::Test("gpu-core", test));
    Ok([Run::on("cpu").env("GPU_CXX", clang).suites(suites)].into())
}

fn cpu_valgrind(_: &Build) -> Result<Plan> {
    let mut run = Run::on("cpu").suites([
        Suite::Some("gpu-core", "cpu", &["--skip", "crashes"]),
        Suite::Some("gpu-core", "conformance", &["drop"]),
    ]);
    run.runner = vec![fetch::program(&["valgrind"])?.into()];
    let options = [
        "--quiet",
        "--error-exitcode=99",
        // Some kernels spin until another thread writes.
        "--fair-sched=yes",
        "--leak-check=full",
        "--errors-for-leak-kinds=definite",
        "--show-leak-kinds=definite",
    ];
    run.runner.extend(options.map(Into::into));
    Ok([run].into())
}

fn cuda(_: &Build) -> Result<Plan> {
    require_gpu("NVIDIA", &["/dev/nvidiactl", "/dev/dxg"])?;
    Ok([Run::on("cuda")
        .suites(DEVICE_SUITES)
        .suites([PTX, COLLECTIVES, CUDA_UNITS, ALONE])]
    .into())
}

/// The vendors' real compilers, which need no GPU.
fn compilers(build: &Build) -> Result<Plan> {
    let run_with = |label, filters| {
        Run::on("cpu").label(label).suites([
            Suite::Some("gpu-compile", "compile", filters),
            Suite::Some("gpu-core", "ptx", &["compilers::"]),
        ])
    };
    let run = |label| run_with(label, &[]);
    // The HIP lanes compile those files with the same hiprtc for the same GPUs, and run them.
    let but_kernels = &[
        "--skip=every_case_compiles",
        "--skip=every_portable_kernel_compiles",
    ];
    let mut plan = Plan::default();
    for (name, folder) in [("nvrtc12", nvrtc12()), ("nvrtc13", nvrtc13())] {
        let with_nvrtc = |folder: PathBuf| {
            let run = run(name).env("GPU_NVRTC_LIBRARY", &folder);
            Ok(match name {
                "nvrtc12" => run.env("GPU_NVJITLINK_LIBRARY", folder.join("../../nvjitlink/lib")),
                _ => run.env("GPU_TEST_NVSHMEM", nvshmem()?),
            })
        };
        plan.part(name, folder.and_then(with_nvrtc))?;
    }
    plan.part(
        "hiprtc6",
        hip::with_six(build, run_with("hiprtc6", but_kernels), None),
    )?;
    plan.part(
        "hiprtc7",
        hip::with_seven(build, run_with("hiprtc7", but_kernels), None),
    )?;
    Ok(plan)
}

fn nvrtc12() -> Result<PathBuf> {
    let root = fetch::wheels(
        "nvrtc12-full",
        &[
            "nvidia-cuda-nvrtc-cu12==12.9.86",
            "nvidia-cuda-runtime-cu12==12.9.79",
            "nvidia-cuda-nvcc-cu12==12.9.86",
            "nvidia-cuda-cccl-cu12==12.9.27",
            "nvidia-nvjitlink-cu12==12.9.86",
        ],
    )?;
    Ok(root.join("nvidia/cuda_nvrtc/lib"))
}

/// The folder of NVSHMEM's libraries, which has its headers beside it.
pub fn nvshmem() -> Result<PathBuf> {
    Ok(fetch::wheels("nvshmem", &["nvidia-nvshmem-cu13==3.4.5"])?.join("nvidia/nvshmem/lib"))
}

/// Adds the tests of gpu-collectives, over a stand-in for its four libraries.
pub fn with_collectives(build: &Build, run: Run) -> Result<Run> {
    let source = crate::root().join("gpu-collectives/tests/ranks/standin.cpp");
    let (library, gcc) = (
        build.scratch().join("libcollectives.so"),
        fetch::program(&["g++"])?,
    );
    let shell = xshell::Shell::new()?;
    xshell::cmd!(
        shell,
        "{gcc} -std=c++17 -shared -fPIC {source} -o {library}"
    )
    .quiet()
    .run()?;
    let names = ["NCCL", "RCCL", "NVSHMEM", "ROCSHMEM"].map(|name| format!("GPU_{name}_LIBRARY"));
    Ok((names.iter()).fold(run.suites([COLLECTIVES]), |run, name| {
        run.env(name, &library)
    }))
}

/// The folder of NVRTC 13, which has NVIDIA's headers beside it.
pub fn nvrtc13() -> Result<PathBuf> {
    let wheels = [
        "nvidia-cuda-nvrtc==13.5.79",
        "nvidia-cuda-runtime==13.5.76",
        "nvidia-cuda-crt==13.5.79",
        "nvidia-cuda-cccl==13.3.5.0.6",
        "nvidia-nvjitlink==13.5.79",
    ];
    Ok(fetch::wheels("nvrtc13-full", &wheels)?.join("nvidia/cu13/lib"))
}
