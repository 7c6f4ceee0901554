//! Runs the CUDA or HIP C++ kernels that you already have on NVIDIA, on AMD, through LLVM Offload,
//! or on the CPU. It builds with no GPU SDK, and loads whichever runtime is there.
//!
//! ```
//! use gpu_core::{Device, LaunchConfig};
//!
//! const SOURCE: &str = r#"
//! extern "C" __global__ void saxpy(float a, const float* x, float* y, unsigned n) {
//!     unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
//!     if (i < n) y[i] += a * x[i];
//! }"#;
//!
//! fn main() -> gpu_core::Result<()> {
//!     let device = Device::best()?;
//!     let stream = device.stream()?;
//!     let saxpy = device.compile(SOURCE)?.kernel("saxpy")?;
//!
//!     let x = stream.upload(&[1.0f32, 2.0, 3.0])?;
//!     let mut y = stream.zeros::<f32>(3)?;
//!     // SAFETY: the kernel touches `n` = 3 elements of each buffer.
//!     unsafe { stream.launch(&saxpy, LaunchConfig::linear(3), (2.0f32, &x, &mut y, 3u32))? };
//!     assert_eq!(stream.download(&y)?, [2.0, 4.0, 6.0]);
//!     Ok(())
//! }
//! ```
//!
//! Start at [`Device`] for loading and compiling, and at [`Stream`] for everything that runs.
//!
//! # Rules that hold everywhere
//!
//! - Safe code cannot corrupt memory. Only launching a kernel, and wrapping or calling another
//!   library, are `unsafe`.
//! - Handles are `Send + Sync`, have no lifetimes, and can be dropped in any order on any thread.
//! - Streams order themselves, so buffers need no events.
//! - Errors are values. Nothing panics, and nothing prints.
//!
//! # Features
//!
//! | Feature | Default | Effect |
//! |---|---|---|
//! | `cuda`, `hip`, `offload`, `cpu` | on | The back ends |
//! | `dlpack` | off | DLPack import and export |
//! | `tracing` | off | A `tracing` span, at trace level, for each launch, copy, wait, load and compile |

// Each layer uses only those after it, which `cargo xtask layers` checks:
//
//   api, launch, memory, queue, order, backend, then the single files.
//
// A thread takes a claim first (`order::Claims`), then at most one of the larger locks: the staging
// area's, the roster's, the reaper's or one queue's. All other locks are leaves. No lock is held
// around a user's closure, but for a pure call's, and no buffer, library or graph is dropped under one.
mod api;
pub mod backend;
mod dispatch;
mod error;
mod launch;
mod memory;
mod order;
// Windows ends the other threads before it ends any library, so it needs no exit handler.
#[cfg_attr(windows, allow(dead_code))]
mod process;
mod queue;
mod trace;

#[cfg(feature = "dlpack")]
pub use api::dlpack;
pub use api::{
    Args, AsView, AsViewMut, Buffer, BufferArg, Capture, Device, Event, Graph, HostBuffer,
    HostRead, HostWrite, Input, Joint, Kernel, KernelArg, KernelArgs, Library, Output, Pending,
    RawScope, Stream, View, ViewMut,
};
pub use backend::KernelLimits;
pub use backend::info::{DeviceInfo, Limits};
/// For the modules that `gpu-compile` writes.
#[doc(hidden)]
pub use bytemuck;
pub use error::{Error, ErrorKind, Result};
pub use gpu_image::{
    AmdArch, CpuArch, GlobalInfo, KernelInfo, NvidiaArch, NvidiaScope, Param, ParamKind, Source,
    Target,
};
pub use launch::{Dim3, LaunchConfig};
pub use memory::PoolStats;
