//! `cargo xtask systems`: the workspace for Windows and macOS, as far as Linux can try it.

use std::env;
use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::fetch;

const CHECKED: [&str; 2] = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"];
const RUN: &str = "x86_64-pc-windows-gnu";
/// A release for which conda-forge has both standard libraries.
const RUST: &str = "1.96.0";

const KERNEL: &str = "#include <cstdint>\r\n#include <cuda_fp16.h>\r\n\
    static_assert(sizeof(long) == 4 && sizeof(int64_t) == 8 && sizeof(uintptr_t) == 8, \"\");\r\n\
    extern \"C\" __global__ void k(__half* x, int64_t n) { x[min(n, INT64_MAX)] = __float2half(sinf(n)); }\r\n";

/// Rust's standard library takes its random numbers from this, which Debian 12's wine lacks.
const RANDOM: &str = "unsigned char SystemFunction036(void*, unsigned long);
    __declspec(dllexport) int ProcessPrng(void* to, unsigned long long n) { return SystemFunction036(to, n); }";

/// Check the crates that users build for Windows and macOS
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Instead, run a Windows build of `gpu` with NVIDIA's NVRTC for Windows (needs wine and mingw-w64)
    #[arg(long)]
    wine: bool,
}

pub fn run(args: Args) -> Result<()> {
    let packages = ["rust".into(), "rust-src".into()]
        .into_iter()
        .chain(CHECKED.map(|it| format!("rust-std-{it}")));
    let packages: Vec<_> = packages.map(|name| format!("{name}={RUST}")).collect();
    let toolchain = fetch::conda(
        "other-systems",
        &Vec::from_iter(packages.iter().map(String::as_str)),
    )?;
    let (sh, cargo) = (Shell::new()?, toolchain.join("bin/cargo"));
    let build = crate::package::target_dir(&sh)?.join("systems");
    sh.set_var("RUSTC", toolchain.join("bin/rustc"));
    sh.set_var("CARGO_TARGET_DIR", &build);
    for linker in ["CC", "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER"] {
        sh.set_var(linker, "cc");
    }
    if !args.wine {
        let names = crate::package::published(&sh)?
            .into_iter()
            .map(|it| format!("--package={}", it.name))
            .chain([format!(
                "--package=path+file://{}/gpu-cudarc#cudarc",
                crate::root().display()
            )]);
        let (names, targets) = (
            Vec::from_iter(names),
            CHECKED.map(|it| format!("--target={it}")),
        );
        sh.set_var("RUSTFLAGS", "--deny warnings");
        return Ok(cmd!(sh, "{cargo} check --quiet --locked {names...} {targets...}").run()?);
    }
    // Nobody packages this target's standard library for that release.
    cmd!(
        sh,
        "{cargo} build --quiet --locked -Zbuild-std --package gpu-cli --bin gpu --target {RUN}"
    )
    .env("RUSTC_BOOTSTRAP", "1")
    .run()?;
    under_wine(&sh, &build, &build.join(RUN).join("debug/gpu.exe"))
}

fn under_wine(sh: &Shell, build: &Path, gpu: &Path) -> Result<()> {
    let (wine, venv) = (fetch::program(&["wine"])?, build.join("a venv"));
    let packages = venv.join("Lib/site-packages");
    if !packages.exists() {
        cmd!(sh, "python3 -m pip install --quiet --no-deps --only-binary :all: --platform win_amd64 --target {packages} nvidia-cuda-nvrtc==13.0.88").run()?;
    }
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GPU_"))
    {
        sh.set_var(name, "");
    }
    sh.set_var("WINEPREFIX", build.join("wine"));
    sh.set_var("WINEDEBUG", "-all");
    sh.set_var("GPU_CACHE", "off");
    sh.set_var(
        "VIRTUAL_ENV",
        format!("Z:{}", venv.display()).replace('/', "\\"),
    );
    let random = gpu.with_file_name("bcryptprimitives.dll");
    cmd!(sh, "x86_64-w64-mingw32-gcc -shared -xc - -o {random}")
        .stdin(RANDOM)
        .run()?;
    sh.change_dir(build);
    sh.write_file("a kernel.cu", KERNEL)?;
    cmd!(sh, "{wine} {gpu} build 'a kernel.cu' --target sm_90").run()?;
    let inspected = cmd!(sh, "{wine} {gpu} inspect 'a kernel.bundle'").read()?;
    ensure!(inspected.contains("k(__half*, long long)"), "{inspected}");
    let devices = cmd!(sh, "{wine} {gpu} devices").ignore_status().read()?;
    println!("{inspected}\n{devices}");
    let is_explained = ["nvcuda.dll", "amdhip64_7.dll", "only on Linux"]
        .iter()
        .all(|it| devices.contains(it));
    ensure!(
        is_explained && !devices.contains(".so") && !devices.contains("/dev/"),
        "`gpu devices` does not explain what is missing"
    );
    Ok(())
}
