//! Published crates that use cudarc, with their own tests, over gpu-cudarc and gpu-nvcc.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Lane, Plan, Run, hip};
use crate::fetch;
use crate::test::{Binary, Build, cargo_outside};

const CRATES: [&str; 3] = ["candle-core", "candle-nn", "fastkmeans-rs"];

/// Our own tests, and the words of which each published test for CUDA has one in its name.
const ALL: &str = "launchers:: llama:: experts:: gpu cuda same_device";
/// The kernels for quantised weights take minutes to compile.
const BUT_QUANTISED: &str = "--skip quantized_tests:: --skip experts::";
/// HIP compiles each file twice over the stand-in, so these use few.
const ON_HIP: &str = "launchers:: matmul_tests::matmul_gpu pool_tests::avg_pool2d_gpu";

pub fn lanes() -> [Lane; 2] {
    let needs = &["gpu-cli", "hsa-standin", "rocm-standin"];
    let lane = |name, plan| Lane { name, needs, plan };
    [lane("dependents", share), lane("dependents-all", all)]
}

fn share(build: &Build) -> Result<Plan> {
    let tests = Workspace::new(build)?.integration_tests()?;
    let mut plan = Plan::from([with(Run::on("cpu"), &tests, &[ALL, BUT_QUANTISED])]);
    let on_hip = hip::standin(build, hip::with_seven, Run::on("hip:0"));
    plan.part("HIP", on_hip.map(|run| with(run, &tests, &[ON_HIP])))?;
    Ok(plan)
}

/// On the device that `GPU_DEVICE` names, or else the best one.
fn all(build: &Build) -> Result<Plan> {
    let (workspace, device) = (
        Workspace::new(build)?,
        env::var("GPU_DEVICE").unwrap_or_default(),
    );
    let run = with(
        Run::on(&device).label("best"),
        &workspace.integration_tests()?,
        &[ALL],
    );
    Ok([with(run, &workspace.unit_tests()?, &["cuda"])].into())
}

fn with(mut run: Run, tests: &Binary, filters: &[&'static str]) -> Run {
    let filters = filters.iter().flat_map(|words| words.split_whitespace());
    // Another test's wait would be told of the launch that one test gets wrong.
    let arguments = filters.chain(["--test-threads=1"]).collect();
    run.outside.push((tests.clone(), arguments));
    run
}

/// `testing/dependents`, with its crates fetched.
struct Workspace {
    folder: PathBuf,
    scratch: PathBuf,
    /// The entries of [`CRATES`] in Cargo's metadata.
    packages: Vec<Value>,
}

impl Workspace {
    fn new(build: &Build) -> Result<Self> {
        super::require_clang()?;
        let (folder, scratch) = (
            crate::root().join("testing/dependents"),
            build.scratch().join("dependents"),
        );
        let mut nvcc = Command::new(build.program("gpu-nvcc")?);
        output(nvcc.arg("--toolkit").arg(scratch.join("toolkit")))?;
        if !folder.join("Cargo.lock").exists() {
            fs::copy(crate::root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
        }
        let metadata =
            output(cargo_outside(&folder).args(["metadata", "--quiet", "--format-version=1"]))?;
        let mut packages: Vec<Value> =
            serde_json::from_value(serde_json::from_slice::<Value>(&metadata)?["packages"].take())?;
        packages.retain(|package| CRATES.iter().any(|name| package["name"] == *name));
        Ok(Self {
            folder,
            scratch,
            packages,
        })
    }

    /// Ours, and each published file that opens a CUDA device. The example is built with them.
    fn integration_tests(&self) -> Result<Binary> {
        let mut listing = String::new();
        let targets = self
            .packages
            .iter()
            .filter_map(|it| it["targets"].as_array())
            .flatten();
        for test in targets.filter(|target| target["kind"][0] == "test") {
            let file = test["name"].as_str().zip(test["src_path"].as_str());
            let (name, path) = file.context("a test has no file")?;
            if fs::read_to_string(path)?.contains("test_device!") || name == "cuda_tests" {
                writeln!(listing, "#[allow(warnings)] #[path = {path:?}] mod {name};")?;
            }
        }
        let modules = self.scratch.join("published.rs");
        if fs::read_to_string(&modules).ok().as_ref() != Some(&listing) {
            fs::write(&modules, listing)?;
        }
        let mut cargo = cargo_outside(&self.folder);
        cargo.args(["build", "--tests", "--bins", "-pdependents", "-pchat"]);
        self.compile(cargo.env("PUBLISHED_TESTS", modules), "dependents")
    }

    /// Those inside candle-core, which Cargo builds only for a workspace's own copy.
    fn unit_tests(&self) -> Result<Binary> {
        let package = self.packages.iter().find(|it| it["name"] == CRATES[0]);
        let manifest = package.and_then(|it| it["manifest_path"].as_str());
        let manifest = Path::new(manifest.context("candle-core was not fetched")?);
        let copy = self.scratch.join(CRATES[0]);
        fetch::remove(&copy)?;
        output(
            Command::new("cp")
                .arg("-a")
                .args(manifest.parent())
                .arg(&copy),
        )?;
        fs::copy(self.folder.join("Cargo.lock"), copy.join("Cargo.lock"))?;
        let ours = crate::root().join("gpu-cudarc");
        let patch = format!("\n[workspace]\n[patch.crates-io]\ncudarc = {{ path = {ours:?} }}\n");
        fs::write(
            copy.join("Cargo.toml"),
            fs::read_to_string(manifest)? + &patch,
        )?;
        let mut cargo = cargo_outside(&copy);
        self.compile(
            cargo.args(["test", "--no-run", "--lib", "--features=cuda"]),
            "candle_core",
        )
    }

    fn compile(&self, cargo: &mut Command, name: &str) -> Result<Binary> {
        let (toolkit, path) = (
            self.scratch.join("toolkit"),
            env::var_os("PATH").unwrap_or_default(),
        );
        let path = [toolkit.join("bin")]
            .into_iter()
            .chain(env::split_paths(&path));
        cargo.args(["--quiet", "--message-format=json-render-diagnostics"]);
        cargo.env("CARGO_TARGET_DIR", crate::root().join("target/dependents"));
        cargo.env("NVCC", toolkit.join("bin/nvcc"));
        cargo.envs([("CUDA_COMPUTE_CAP", "80"), ("GPU_TARGETS", "none")]);
        // bindgen_cuda looks only at these.
        cargo
            .env("CUDA_ROOT", &toolkit)
            .env("PATH", env::join_paths(path)?);
        let messages = output(cargo)?;
        let messages = serde_json::Deserializer::from_slice(&messages).into_iter::<Value>();
        let tests = (messages.flatten())
            .find(|it| it["target"]["name"] == name && it["profile"]["test"] == true);
        let path = tests.and_then(|it| it["executable"].as_str().map(PathBuf::from));
        Ok(Binary {
            package: name.into(),
            name: "lib".into(),
            path: path.context("cargo built no tests")?,
            folder: self.folder.clone(),
        })
    }
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(
        output.status.success(),
        "{} failed",
        command.get_program().display()
    );
    Ok(output.stdout)
}
