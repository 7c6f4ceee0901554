//! Many GPUs and machines: collectives over NCCL or RCCL, and symmetric memory over NVSHMEM or
//! rocSHMEM. The libraries are loaded at run time. On the CPU device, the ranks of one process copy.
//!
//! ```
//! use gpu_collectives::{Communicator, Job, Reduction};
//!
//! let job = Job::from_env()?;
//! let device = job.device()?;
//! let (communicator, stream) = (Communicator::new(&device, &job)?, device.stream()?);
//! let mut x = stream.upload(&[1.0f32, 2.0])?;
//! communicator.on(&stream).all_reduce_in_place(&mut x, Reduction::Average)?;
//! assert_eq!(stream.download(&x)?, [1.0, 2.0]);
//! # Ok::<(), gpu_core::Error>(())
//! ```

mod call;
mod communicator;
mod cpu;
mod element;
mod group;
mod job;
mod nccl;
mod rendezvous;
mod shmem;
mod support;
#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
mod sys {
    pub mod nccl;
    pub mod nvshmem;
}
mod watchdog;

pub use communicator::Communicator;
pub use element::{Element, Reduction};
pub use group::{Group, On};
pub use job::{Id, Job};
pub use shmem::Shmem;
