//! Builds the test binaries, once for all lanes.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// A test binary.
#[derive(Debug, Clone)]
pub struct Binary {
    pub package: String,
    /// The integration test's name, or `lib`, `bin` or `example` for unit tests.
    pub name: String,
    pub path: PathBuf,
    /// The package's folder, which is where cargo would run it.
    pub folder: PathBuf,
}

/// What cargo built.
#[derive(Debug)]
pub struct Build {
    pub tests: Vec<Binary>,
    /// The packages that were asked for, or none for the whole workspace.
    pub packages: Vec<String>,
    /// Shared libraries and programs.
    libraries: Vec<PathBuf>,
    scratch: PathBuf,
}

impl Build {
    /// Builds `packages`, or the workspace if there are none. `tests` narrows it to those
    /// integration tests.
    pub fn new(packages: &[String], tests: &[String]) -> Result<Self> {
        let mut cargo = cargo("build", packages);
        if tests.is_empty() {
            cargo.args(["--bins", "--tests"]);
        }
        cargo.args(tests.iter().flat_map(|test| ["--test", test]));
        Self::run(cargo, packages)
    }

    /// Builds the benchmark `name` and the libraries of `packages`, optimised.
    pub fn benchmark(packages: &[String], name: &str) -> Result<Self> {
        let mut cargo = cargo("build", packages);
        cargo.args(["--release", "--bench", name]);
        Self::run(cargo, packages)
    }

    fn run(mut cargo: Command, packages: &[String]) -> Result<Self> {
        // Some stand-ins are built as examples.
        cargo.args([
            "--lib",
            "--examples",
            "--message-format=json-render-diagnostics",
        ]);
        let output = cargo.stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "the tests do not build");

        let mut build = Self {
            tests: Vec::new(),
            packages: packages.to_vec(),
            libraries: Vec::new(),
            scratch: crate::root().join("target/lanes"),
        };
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            let message: Value = serde_json::from_str(line).unwrap_or_default();
            if message["reason"] == "compiler-artifact" {
                build
                    .add(&message)
                    .with_context(|| format!("cannot read cargo's message {line}"))?;
            }
        }
        build
            .tests
            .sort_by(|a, b| (&a.package, &a.name).cmp(&(&b.package, &b.name)));
        Ok(build)
    }

    fn add(&mut self, artifact: &Value) -> Option<()> {
        if artifact["profile"]["test"] != true && artifact["target"]["kind"][0] != "bench" {
            let files = artifact["filenames"]
                .as_array()?
                .iter()
                .filter_map(Value::as_str);
            self.libraries.extend(
                files
                    .filter(|file| file.ends_with(DLL_SUFFIX))
                    .map(PathBuf::from),
            );
            self.libraries
                .extend(artifact["executable"].as_str().map(PathBuf::from));
            return Some(());
        }
        let folder = Path::new(artifact["manifest_path"].as_str()?).parent()?;
        // The id ends in `#name@version`, or in `#version` if the folder has the package's name.
        let package = match artifact["package_id"]
            .as_str()?
            .rsplit_once('#')?
            .1
            .split_once('@')
        {
            Some((name, _)) => name,
            None => folder.file_name()?.to_str()?,
        };
        let name = match artifact["target"]["kind"][0].as_str()? {
            "test" | "bench" => artifact["target"]["name"].as_str()?,
            kind @ ("bin" | "example") => kind,
            _ => "lib",
        };
        self.tests.push(Binary {
            package: package.to_owned(),
            name: name.to_owned(),
            path: artifact["executable"].as_str()?.into(),
            folder: folder.to_owned(),
        });
        Some(())
    }

    /// The shared library of the crate `name`, which is written with underscores.
    pub fn library(&self, name: &str) -> Result<PathBuf> {
        self.program(&format!("{DLL_PREFIX}{name}{DLL_SUFFIX}"))
    }

    /// The program, or other product, with this file name.
    pub fn program(&self, file: &str) -> Result<PathBuf> {
        let library = self.libraries.iter().find(|path| path.ends_with(file));
        library
            .cloned()
            .with_context(|| format!("cargo did not build {file}"))
    }

    /// The kernel cache, where the stand-ins also look for a kernel's source.
    pub fn cache(&self) -> PathBuf {
        self.scratch.join("cache")
    }

    /// A folder for the lanes' links and logs.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }
}

/// Cargo, in some folder.
pub fn cargo_outside(folder: &Path) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(folder);
    // `cargo run` describes xtask in these, and build scripts that watch them would run again.
    for (name, _) in std::env::vars_os() {
        let inherited = ["CARGO_PKG_", "CARGO_MANIFEST_"];
        if inherited
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// `cargo VERB` on `packages`, or on the workspace if there are none.
pub fn cargo(verb: &str, packages: &[String]) -> Command {
    let mut cargo = cargo_outside(crate::root());
    cargo.arg(verb);
    if packages.is_empty() {
        cargo.arg("--workspace");
    }
    for package in packages {
        cargo.arg("--package").arg(match package.as_str() {
            // The registry's crates of this name are dependencies too.
            "cudarc" => format!("path+file://{}/gpu-cudarc#cudarc", crate::root().display()),
            name => name.into(),
        });
    }
    if packages.is_empty() || packages.iter().any(|package| package == "gpu-core") {
        cargo.args(["--features", "gpu-core/dlpack"]);
    }
    cargo
}
