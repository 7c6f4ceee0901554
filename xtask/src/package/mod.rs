//! `cargo xtask package`: uses the crates as someone outside the checkout would.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, TempDir, cmd};

const APPLICATION: &str = include_str!("application.rs");
const BUILD_SCRIPT: &str = r#"fn main() -> gpu_compile::Result<()> {
    let source = gpu_compile::Source::new("__global__ void scale(unsigned* x, unsigned by) { *x *= by; }");
    gpu_compile::Build::new().source(source).targets([gpu_compile::Target::host()]).typed(true).compile("own")
}"#;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Which checks; all by default
    checks: Vec<Check>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Check {
    /// An application runs with the crates from a git URL
    Git,
    /// `cargo install --git` gives a `gpu` whose self-test passes
    Install,
    /// An application runs with the output of `cargo package --workspace`
    Archives,
    /// Each feature of gpu-core compiles alone
    Features,
}

/// A crate that is meant for a registry.
pub struct Package {
    pub name: String,
    version: String,
    features: Vec<String>,
    #[cfg_attr(not(feature = "api"), expect(dead_code))]
    pub is_library: bool,
}

pub fn run(args: Args) -> Result<()> {
    let outside = Outside::new()?;
    for check in <Check as clap::ValueEnum>::value_variants() {
        if args.checks.is_empty() || args.checks.contains(check) {
            let start = Instant::now();
            match check {
                Check::Git => outside.git(),
                Check::Install => outside.install(),
                Check::Archives => outside.archives(),
                Check::Features => outside.features(),
            }
            .with_context(|| format!("the check {check:?} failed"))?;
            println!("{check:?}: passed in {} s", start.elapsed().as_secs());
        }
    }
    Ok(())
}

fn metadata(sh: &Shell, options: &[&str]) -> Result<Value> {
    let json = cmd!(sh, "cargo metadata --quiet --format-version 1 {options...}").read()?;
    Ok(serde_json::from_str(&json)?)
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn target_dir(sh: &Shell) -> Result<PathBuf> {
    Ok(text(&metadata(sh, &["--no-deps"])?["target_directory"]).into())
}

pub fn published(sh: &Shell) -> Result<Vec<Package>> {
    let metadata = metadata(sh, &["--no-deps"])?;
    let packages = items(&metadata["packages"]).filter(|package| package["publish"].is_null());
    let packages = packages.map(|package| Package {
        name: text(&package["name"]),
        version: text(&package["version"]),
        features: package["features"]
            .as_object()
            .into_iter()
            .flat_map(|all| all.keys().cloned())
            .collect(),
        is_library: items(&package["targets"]).any(|target| target["kind"][0] == "lib"),
    });
    Ok(packages.collect())
}

/// A folder with no workspace above it, and a repository with the working tree's files.
struct Outside {
    sh: Shell,
    folder: TempDir,
    repository: PathBuf,
    /// One build folder for every check, so that other people's crates are built once.
    build: PathBuf,
    packages: Vec<Package>,
}

impl Outside {
    fn new() -> Result<Self> {
        let sh = Shell::new()?;
        let (packages, store) = (published(&sh)?, target_dir(&sh)?.join("outside"));
        let (repository, build) = (store.join("repository"), store.join("build"));
        snapshot(&sh, &repository)?;
        sh.set_var("CARGO_TARGET_DIR", &build);
        sh.set_var("CARGO_PROFILE_DEV_DEBUG", "false");
        sh.set_var("CARGO_PROFILE_DEV_PANIC", "abort");
        sh.set_var("CARGO_INCREMENTAL", "0");
        let folder = sh.create_temp_dir()?;
        sh.set_var("GPU_CACHE", folder.path().join("cache"));
        sh.change_dir(folder.path());
        Ok(Self {
            sh,
            folder,
            repository,
            build,
            packages,
        })
    }

    fn url(&self) -> String {
        format!("file://{}", self.repository.display())
    }

    fn git(&self) -> Result<()> {
        let source = format!("{{ git = {} }}", quoted(self.url()));
        self.write_application(&format!(
            "[dependencies]\ngpu-core = {source}\ngpu-kernels = {source}\n[build-dependencies]\ngpu-compile = {source}\n"
        ))?;
        self.run_application("git+file://")
    }

    fn install(&self) -> Result<()> {
        let (sh, url, root) = (&self.sh, self.url(), self.folder.path().join("installed"));
        cmd!(
            sh,
            "cargo install --quiet --debug --locked --git {url} --root {root} gpu-cli"
        )
        .run()?;
        Ok(sh.cmd(root.join("bin/gpu")).arg("selftest").run()?)
    }

    fn archives(&self) -> Result<()> {
        let (sh, manifest) = (&self.sh, self.repository.join("Cargo.toml"));
        // The application is the verification: it is built from the archives alone.
        cmd!(
            sh,
            "cargo package --quiet --locked --workspace --no-verify --manifest-path {manifest}"
        )
        .run()?;
        let unpacked = sh.create_dir("unpacked")?;
        let (mut manifest, mut patches) = (
            String::from("[dependencies]\n"),
            String::from("[patch.crates-io]\n"),
        );
        for Package { name, version, .. } in &self.packages {
            let archive = self.build.join(format!("package/{name}-{version}.crate"));
            let size = archive.metadata()?.len();
            ensure!(
                size <= 10 << 20,
                "{name} packs to {size} bytes, and a registry takes 10 MiB"
            );
            cmd!(
                sh,
                "tar --extract --touch --gzip --file {archive} --directory {unpacked}"
            )
            .quiet()
            .run()?;
            let path = unpacked.join(format!("{name}-{version}"));
            if name.as_str() == "gpu-core" || name.as_str() == "gpu-kernels" {
                manifest += &format!("{name} = \"{version}\"\n");
            }
            if path.join("src/lib.rs").exists() {
                patches += &format!("{name} = {{ path = {} }}\n", quoted(path.display()));
            }
        }
        manifest += "[build-dependencies]\ngpu-compile = \"*\"\n";
        self.write_application(&(manifest + &patches))?;
        self.run_application(&unpacked.display().to_string())
    }

    fn features(&self) -> Result<()> {
        let core = self
            .packages
            .iter()
            .find(|package| package.name == "gpu-core");
        let features = core
            .context("gpu-core is not published")?
            .features
            .iter()
            .map(String::as_str);
        let (sh, manifest) = (&self.sh, self.repository.join("Cargo.toml"));
        for feature in features.filter(|&name| name != "default").chain([""]) {
            cmd!(
                sh,
                "cargo check --quiet --locked --manifest-path {manifest} --package gpu-core"
            )
            .args(["--no-default-features", "--features", feature])
            .run()?;
        }
        Ok(())
    }

    fn write_application(&self, dependencies: &str) -> Result<()> {
        let header = "[package]\nname = \"application\"\nedition = \"2024\"\n\n[workspace]\n\n";
        self.sh
            .write_file("application/Cargo.toml", [header, dependencies].concat())?;
        self.sh.write_file("application/src/main.rs", APPLICATION)?;
        self.sh.write_file("application/build.rs", BUILD_SCRIPT)?;
        // Another crate's new release must not be able to fail the check.
        Ok(self
            .sh
            .copy_file(self.repository.join("Cargo.lock"), "application/Cargo.lock")?)
    }

    /// Runs the application, once sure that each of our crates comes from `origin`. On Cargo's
    /// public registry, the name `hip-sys` is someone else's.
    fn run_application(&self, origin: &str) -> Result<()> {
        let _inside = self.sh.push_dir("application");
        let metadata = metadata(&self.sh, &[])?;
        let ours = items(&metadata["packages"])
            .filter(|used| self.packages.iter().any(|p| used["name"] == p.name));
        let ours: Vec<_> = ours.collect();
        ensure!(
            ours.iter().any(|used| used["name"] == "hip-sys"),
            "the application does not use hip-sys"
        );
        for used in ours {
            let from = used["source"]
                .as_str()
                .map_or_else(|| text(&used["manifest_path"]), str::to_owned);
            ensure!(
                from.starts_with(origin),
                "{} comes from {from}, not from this checkout",
                used["name"]
            );
        }
        let absent = ["CUDA", "HIP", "OFFLOAD"]
            .map(|name| (format!("GPU_{name}_LIBRARY"), "/absent/library.so"));
        Ok(cmd!(self.sh, "cargo run --quiet")
            .envs(absent)
            .env_remove("GPU_DEVICE")
            .run()?)
    }
}

/// A TOML string. JSON's escapes are a subset of TOML's.
fn quoted(text: impl ToString) -> String {
    Value::from(text.to_string()).to_string()
}

/// Commits what `git add --all` would to a new repository, so that uncommitted work is checked.
fn snapshot(sh: &Shell, repository: &Path) -> Result<()> {
    let files = cmd!(sh, "git ls-files -z --cached --others --exclude-standard").read()?;
    sh.remove_path(repository)?;
    for file in files.split('\0').filter(|file| Path::new(file).is_file()) {
        let copy = repository.join(file);
        sh.create_dir(copy.parent().context("a file has a folder")?)?;
        sh.copy_file(file, copy)?;
    }
    let _inside = sh.push_dir(repository);
    let identity = [
        "-c",
        "user.name=xtask",
        "-c",
        "user.email=",
        "-c",
        "commit.gpgsign=false",
    ];
    cmd!(sh, "git init --quiet --initial-branch main")
        .quiet()
        .run()?;
    cmd!(sh, "git add --all --force").quiet().run()?;
    // With a fixed date, the same files give the same commit, and cargo keeps its build.
    let date = "2000-01-01T00:00:00Z";
    let commit = cmd!(
        sh,
        "git {identity...} commit --quiet --no-verify --message Snapshot"
    );
    Ok(commit
        .env("GIT_AUTHOR_DATE", date)
        .env("GIT_COMMITTER_DATE", date)
        .quiet()
        .run()?)
}
