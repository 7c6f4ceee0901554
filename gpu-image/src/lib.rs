//! Reads GPU and CPU code images, and defines the bundle that carries many of them in one file.
//!
//! [`Bundle::parse`] takes any [`Format`], recognised by content, and splits it into [`Image`]s.
//! An image is one piece of code that a driver can load. Drivers take a pointer with no length,
//! so every offset in an image is checked before an `Image` exists. Parsing runs none of the code
//! and needs no driver. Sizes are bounded by [`limits`].
//!
//! ```
//! use gpu_image::{Bundle, Target};
//!
//! let ptx = "
//!     .version 7.0
//!     .target sm_70
//!     .address_size 64
//!     .visible .entry _Z5scalefPf(.param .b32 factor, .param .b64 data) { ret; }";
//! let bundle = Bundle::parse(ptx.as_bytes())?;
//!
//! let device: Target = "sm_90".parse()?;
//! let image = bundle.units()[0].images_for(&device)[0];
//! let kernel = &image.kernels()[image.find_kernel("scale")?];
//! assert_eq!(kernel.to_string(), "scale(float, float*)");
//! # Ok::<(), gpu_image::Error>(())
//! ```

#![forbid(unsafe_code)]

mod bundle;
mod container;
#[doc(hidden)]
pub mod cpu_table;
mod elf;
mod error;
mod file;
mod format;
mod image;
mod kernel;
pub mod limits;
mod names;
mod ptx;
mod reader;
mod source;
mod target;
mod text;

pub use bundle::{Bundle, Unit};
pub use error::{Error, ErrorKind, Result};
pub use format::Format;
pub use image::Image;
pub use kernel::{Float, GlobalInfo, KernelInfo, Param, ParamKind};
#[doc(hidden)]
pub use names::{TYPE_OF, stem};
#[doc(hidden)]
pub use ptx::{Effects, Program, inline as inline_ptx};
pub use source::Source;
pub use target::{AmdArch, CpuArch, NvidiaArch, NvidiaScope, Target};
