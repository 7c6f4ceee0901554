//! The safe API of cudarc 0.19 over gpu-core, so that programs written for it run unchanged on
//! NVIDIA, on AMD and on the CPU. `docs/from-cudarc.md` lists what is here and what differs.
//!
//! ```
//! use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
//!
//! let context = CudaContext::new(0)?;
//! let stream = context.default_stream();
//! let code = cudarc::nvrtc::compile_ptx("__global__ void twice(int* x) { x[threadIdx.x] *= 2; }")?;
//! let twice = context.load_module(code)?.load_function("twice")?;
//! let mut x = stream.clone_htod(&[1, 2, 3])?;
//! let shape = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (3, 1, 1), shared_mem_bytes: 0 };
//! // SAFETY: three threads touch three elements.
//! unsafe { stream.launch_builder(&twice).arg(&mut x).launch(shape)? };
//! assert_eq!(stream.clone_dtoh(&x)?, [2, 4, 6]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Raw pointers
//!
//! An address that `device_ptr` hands out is noted. When it comes back, in a launch, a product or a
//! call of the CUDA runtime, it is traced to its slice, and the work is ordered and batched like any
//! other. Work that this crate cannot see needs [`cu_stream`](driver::CudaStream::cu_stream), after
//! which that stream holds nothing back.

pub mod cublas;
mod cudart;
pub mod curand;
pub mod driver;
mod gpu;
mod launch;
mod memory;
pub mod nccl;
pub mod nvrtc;
mod status;
