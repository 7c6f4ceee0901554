//! Compiles CUDA and HIP C++ kernels for NVIDIA GPUs, AMD GPUs and the CPU, with no SDK headers.
//!
//! [`Build`] embeds kernels from a build script. [`Compiler`] compiles one [`Source`] for one
//! [`Target`]; programs that use `gpu-core` reach it through `Device::compile`.
//!
//! ```
//! use gpu_compile::{Compiler, Source, Target};
//!
//! let source = Source::new("__global__ void twice(float* x) { x[threadIdx.x] *= 2; }");
//! let image = Compiler::new(Target::host()).compile(&source)?;
//! assert_eq!(image.kernels()[0].name(), "twice");
//! # Ok::<(), gpu_compile::Error>(())
//! ```
//!
//! | Target | Compiler | Variable that names it |
//! |---|---|---|
//! | NVIDIA | NVRTC, else clang | `GPU_NVRTC_LIBRARY`, `GPU_CLANG` |
//! | AMD | hiprtc, else clang | `GPU_HIPRTC_LIBRARY`, `GPU_CLANG` |
//! | CPU | clang++, else g++ | `GPU_CXX` |
//!
//! Results are cached on disk. `GPU_CACHE` names the folder, or is `off`.
//!
//! Every `#include` is resolved here, before any compiler runs, and the compiler sees only those
//! files and the embedded headers. So all compilers read the same text, and the cache key covers it.

mod build;
mod cache;
mod compiler;
mod error;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod gpu;
mod host;
mod ir;
mod lex;
mod link;
mod prepare;
mod process;
mod ptx;
mod tools;
#[cfg(feature = "typed")]
mod typed;

pub use build::{Build, omissions};
pub use compiler::{Compiled, Compiler};
pub use error::{Error, ErrorKind, Result};
pub use gpu_image::{Bundle, Image, Source, Target, Unit};
#[doc(hidden)]
pub use prepare::NO_INSTANCE;
pub use tools::{find_clang, self_contained};
