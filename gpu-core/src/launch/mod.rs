//! Checking a launch, and laying out its arguments.

mod check;
mod config;
mod kernel;
mod list;
mod submit;
mod words;

pub use config::{Dim3, LaunchConfig};
pub(crate) use kernel::Loaded;
pub(crate) use list::float_of;
pub(crate) use list::{Arg, ArgList, Class, MemoryArg, ValueType};
pub(crate) use submit::{launch_any, try_launch_plain};
