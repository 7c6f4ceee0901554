//! Steps of a build, for programs that stand in for a compiler.

use std::path::PathBuf;

use gpu_image::Source;

use crate::gpu::clang::Clang;
use crate::{Error, ErrorKind, Result, prepare};

/// The source with every header that it may include inside it, as a bundle holds it.
///
/// ```
/// let source = gpu_compile::Source::new("#include \"absent.h\"").include_dir(".");
/// assert!(gpu_compile::self_contained(&source)?.include_dirs().is_empty());
/// # Ok::<(), gpu_compile::Error>(())
/// ```
pub fn self_contained(source: &Source) -> Result<Source> {
    Ok(prepare::gather(source)?.source)
}

/// The clang that `GPU_CLANG` names, or else the newest on `PATH`.
///
/// ```
/// println!("{:?}", gpu_compile::find_clang());
/// ```
pub fn find_clang() -> Result<PathBuf> {
    let found = Clang::find(None).map(|clang| clang.program().to_owned());
    found.map_err(|reason| Error::new(ErrorKind::NoCompiler, reason))
}
