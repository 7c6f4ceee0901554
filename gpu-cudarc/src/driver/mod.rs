//! Devices, streams, memory, modules and launches.

mod context;
mod copies;
mod event;
mod graph;
mod launch;
mod missing;
mod module;
mod pinned;
pub mod result;
mod slice;
mod stream;
pub mod sys;
mod traits;

pub use safe::*;
pub(crate) use traits::{Located, locate};

/// The same items as in the parent module.
pub mod safe {
    pub use super::context::CudaContext;
    pub use super::event::CudaEvent;
    pub use super::graph::CudaGraph;
    pub use super::launch::{LaunchArgs, LaunchConfig, PushKernelArg};
    pub use super::module::{CudaFunction, CudaModule};
    pub use super::pinned::PinnedHostSlice;
    pub use super::result::DriverError;
    pub use super::slice::{CudaSlice, CudaView, CudaViewMut};
    pub use super::stream::CudaStream;
    pub use super::traits::{
        DevicePtr, DevicePtrMut, DeviceRepr, DeviceSlice, HostSlice, SyncOnDrop, ValidAsZeroBits,
    };
}

type Result<T> = std::result::Result<T, DriverError>;
