//! The back end that CUDA and HIP share.

mod backend;
mod calls;
mod graph;
mod status;
mod vendor;

pub(super) use backend::Driver;
pub(super) use calls::{Calls, Raw, StreamCallback, output, with_shared_calls};
pub(super) use status::kind_of;
pub(super) use vendor::{Nodes, Vendor};
#[cfg(feature = "cuda")]
pub(super) use {backend::STREAM_NON_BLOCKING, graph::Executable, vendor::CAPTURE_MODE_RELAXED};
