//! The thin layer over each runtime. Implement [`Backend`] to add one of your own, and hand it to
//! [`Device::from_backend`](crate::Device::from_backend).
//!
//! A back end checks nothing and caches nothing. Validation, lifetimes, stream order, the memory
//! pool, staged copies and batching are written once, above it.

#[cfg(any(feature = "cuda", feature = "hip"))]
mod driver;
pub(crate) mod info;
mod interface;
mod types;

#[cfg(all(feature = "cpu", target_os = "linux"))]
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "hip")]
mod hip;
#[cfg(all(feature = "offload", target_os = "linux"))]
mod offload;

pub use interface::Backend;
pub use types::{
    Abilities, Call, Command, Direction, Edge, Fill, HostFn, KernelLimits, LONGEST_WRITE, Launch,
    Memory, RawContext, RawEvent, RawGraph, RawKernel, RawModule, RawStream, Transfer,
};

use crate::Result;

/// A back end's name, how to count its devices, and how to open one.
pub(crate) type BuiltIn = (
    &'static str,
    fn() -> Result<u32>,
    fn(u32) -> Result<Box<dyn Backend>>,
);

/// The back ends of this build, best first.
pub(crate) const BUILT_IN: &[BuiltIn] = &[
    #[cfg(feature = "cuda")]
    ("cuda", cuda::count, cuda::open),
    #[cfg(feature = "hip")]
    ("hip", hip::count, hip::open),
    #[cfg(all(feature = "offload", target_os = "linux"))]
    ("offload", offload::count, offload::open),
    #[cfg(all(feature = "cpu", target_os = "linux"))]
    ("cpu", cpu::count, cpu::open),
];
