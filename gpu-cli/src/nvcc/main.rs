//! `gpu-nvcc`: a stand-in for nvcc in build scripts, whose output runs on every device.

mod bodies;
mod device;
mod flags;
mod host;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use flags::{Flags, Job};

const HELP: &str = "\
A stand-in for nvcc in build scripts. Name it in NVCC, or put it on PATH as nvcc.

Usage: gpu-nvcc JOB [nvcc's options] FILE...

  --ptx              Device code as text, which gpu-core loads on every device
  --cubin, --fatbin  The same, as bytes
  -c                 An object with a file's host functions, to link with gpu-cudarc
  --lib              An archive of such objects
  --toolkit FOLDER   Makes a folder that passes for a toolkit, with bin/nvcc and include

GPU_TARGETS lists the targets to build now, or is `none`. Other devices compile at run time.";

/// Build scripts read the release from the fourth line. It is the one that kernels see in macros.
const VERSION: &str = concat!(
    "gpu-nvcc ",
    env!("CARGO_PKG_VERSION"),
    "\nA stand-in for nvcc, from gpu-core.\nIt takes the place of:\nCuda compilation tools, release 12.4, V12.4.0"
);

const ARCHITECTURES: [u32; 14] = [60, 61, 70, 72, 75, 80, 86, 87, 89, 90, 100, 103, 120, 121];

fn main() -> ExitCode {
    let (outcome, code) = match Flags::parse(env::args_os().skip(1)) {
        Ok((job, flags)) => (run(job, &flags), 1),
        Err(error) => (Err(error), 2),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("gpu-nvcc: {error:#}");
            ExitCode::from(code)
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(job: Job, flags: &Flags) -> Result<()> {
    match job {
        Job::Help => println!("{HELP}"),
        Job::Version => println!("{VERSION}"),
        Job::List(prefix) => ARCHITECTURES
            .iter()
            .for_each(|arch| println!("{prefix}_{arch}")),
        Job::Toolkit(folder) => {
            toolkit(&folder).with_context(|| format!("cannot make {}", folder.display()))?
        }
        Job::Preprocess => flags
            .inputs()?
            .iter()
            .try_for_each(|input| host::preprocess(flags, input))?,
        Job::Code(extension) => {
            for (input, output) in flags.pairs(extension)? {
                let bundle = device::bundle(flags, input, true)?;
                let bytes = if extension == "ptx" {
                    bundle.to_text().into()
                } else {
                    bundle.to_bytes()
                };
                write(&output, &bytes)?;
            }
        }
        Job::Object => {
            (flags.pairs("o")?.iter())
                .try_for_each(|(input, output)| host::compile(flags, input, output))?;
            stand_in_for_libraries()?;
        }
        // Each object holds all of its own device code, so there is nothing to link.
        Job::DeviceLink => host::empty_object(&flags.output("a_dlink.o"))?,
        Job::Library => library(flags).and_then(|()| stand_in_for_libraries())?,
    }
    Ok(())
}

fn library(flags: &Flags) -> Result<()> {
    let (scratch, output) = (tempfile::tempdir()?, flags.output("a.a"));
    let mut objects = Vec::new();
    for (index, input) in flags.inputs()?.iter().enumerate() {
        if input.extension().is_some_and(|it| it == "o") {
            objects.push(std::path::absolute(input)?);
        } else {
            objects.push(scratch.path().join(format!("{index}.o")));
            host::compile(flags, input, &objects[index])?;
        }
    }
    // `ar` would add to an old archive, and `q` keeps objects that have the same name.
    let archive = scratch.path().join("new.a");
    let ar = env::var_os("AR").unwrap_or("ar".into());
    finish(Command::new(ar).arg("qcsD").arg(&archive).args(objects))?;
    write(&output, &fs::read(archive)?)
}

/// A build script that compiles launchers goes on to link CUDA's runtime, which ours do not use.
/// Empty archives in its own folder satisfy that.
fn stand_in_for_libraries() -> Result<()> {
    let Some(folder) = env::var_os("OUT_DIR").map(PathBuf::from) else {
        return Ok(());
    };
    let names = ["libcudart.a", "libcudart_static.a", "libcudadevrt.a"];
    names
        .iter()
        .try_for_each(|name| write(&folder.join(name), b"!<arch>\n"))
}

fn toolkit(folder: &Path) -> Result<()> {
    let nvcc = folder.join("bin/nvcc");
    ensure!(
        !folder.join("include/cuda.h").exists() || folder.join("include/gpu_nvcc").exists(),
        "it holds another toolkit"
    );
    host::write_headers(&folder.join("include"))?;
    fs::create_dir_all(folder.join("bin"))?;
    let _ = fs::remove_file(&nvcc);
    #[cfg(unix)]
    std::os::unix::fs::symlink(env::current_exe()?, nvcc)?;
    #[cfg(not(unix))]
    fs::copy(env::current_exe()?, nvcc.with_extension("exe"))?;
    Ok(())
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    (folder.and_then(|()| fs::write(path, bytes)))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Runs a program, whose own messages go to the user.
fn finish(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    match command
        .status()
        .with_context(|| format!("cannot run {name}"))?
    {
        status if status.success() => Ok(()),
        status => bail!("{name} failed ({status})"),
    }
}
