//! A file's device code: its source, which any device can compile, and the images built now.

use std::path::Path;

use anyhow::{Context, Result};
use gpu_compile::{Build, Bundle, ErrorKind, Source, Target, Unit};

use crate::flags::Flags;

/// Unless `GPU_TARGETS` says otherwise, `wants_ptx` builds the architecture that was asked for. Like
/// nvcc's, the result then needs only NVIDIA's driver, and a kernel's errors show now.
pub fn bundle(flags: &Flags, input: &Path, wants_ptx: bool) -> Result<Bundle> {
    let (architecture, number) = flags.architecture();
    // Host code chooses kernels by the architecture, so every device must take the same branches.
    let source = Source::from_file(input)?
        .fast_math(flags.fast_math)
        .define("GPU_FUSE", 1)
        .define("__CUDA_ARCH__", number)
        .define("__CUDA_ARCH_LIST__", number);
    let source = flags
        .include_folders
        .iter()
        .fold(source, Source::include_dir);
    let source =
        (flags.defines.iter()).fold(source, |source, (name, value)| source.define(name, value));
    let source = gpu_compile::self_contained(&source)?;
    let alone = Bundle::new(vec![Unit::new(Some(source.clone()), Vec::new())]);
    let build = Build::new().source(source);
    match std::env::var("GPU_TARGETS").unwrap_or_default().trim() {
        "none" => Ok(alone),
        "" if !wants_ptx => Ok(alone),
        "" => match build.targets([architecture]).bundle() {
            Ok(bundle) => Ok(without_cubins(&bundle)),
            Err(error) if error.kind() == ErrorKind::NoCompiler => {
                eprintln!(
                    "gpu-nvcc: {} will be compiled at run time: {error}",
                    input.display()
                );
                Ok(alone)
            }
            Err(error) => Err(error.into()),
        },
        names => {
            let names = names.split([',', ';', ' ']).filter(|name| !name.is_empty());
            build
                .targets(names)
                .bundle()
                .context("building for GPU_TARGETS")
        }
    }
}

/// Only PTX of any size can be given early starts when it is loaded.
fn without_cubins(bundle: &Bundle) -> Bundle {
    let units = bundle.units().iter().map(|unit| {
        let mut images = unit.images().to_vec();
        images.retain(|image| {
            !matches!(image.target(), Target::Nvidia(_)) || image.ptx_version().is_some()
        });
        Unit::new(unit.source().cloned(), images)
    });
    Bundle::new(units.collect())
}
