//! The compiler, its cache and the build script helper.
#![cfg(target_os = "linux")]

/// Returns from a test that needs no GPU compiler, in the runs that repeat this suite for each one.
macro_rules! once_is_enough {
    () => {
        if std::env::var("GPU_TEST_LANE").is_ok_and(|lane| lane == "compilers") {
            return;
        }
    };
}

mod build_script;
mod cache;
mod gpus;
mod launches;
mod links;
mod meaning;
mod sources;
#[cfg(feature = "typed")]
mod typed;
mod wavefronts;

use std::fs;
use std::path::{Path, PathBuf};

use gpu_compile::{Compiler, Image, Result, Source, Target};

fn compile(source: &Source) -> Result<Image> {
    Compiler::new(Target::host()).compile(source)
}

fn kernel_names(image: &Image) -> Vec<&str> {
    let mut names: Vec<_> = image.kernels().iter().map(|kernel| kernel.name()).collect();
    names.sort_unstable();
    names
}

fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    path
}
