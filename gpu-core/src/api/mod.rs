//! The public handles. Each call checks its input, and builds an operation for its stream's queue.

mod args;
mod buffer;
mod device;
mod discovery;
#[cfg(feature = "dlpack")]
pub mod dlpack;
mod event;
mod foreign;
mod future;
mod graph;
mod host;
mod joint;
mod kernel;
mod library;
mod stream;
mod units;
mod view;

pub use args::{Args, BufferArg, Input, KernelArg, KernelArgs, Output};
pub use buffer::Buffer;
pub use device::Device;
pub use event::Event;
pub use foreign::RawScope;
pub use future::Pending;
pub use graph::{Capture, Graph};
pub use host::{HostBuffer, HostRead, HostWrite};
pub use joint::Joint;
pub use kernel::Kernel;
pub use library::Library;
pub use stream::Stream;
pub use view::{AsView, AsViewMut, View, ViewMut};
