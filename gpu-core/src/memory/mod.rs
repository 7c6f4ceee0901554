//! What a device holds: the pool, allocations and modules, and the copies that move their bytes.

mod allocation;
mod module;
mod pool;
mod shared;
mod staging;
mod transfer;

pub(crate) use allocation::{Allocation, HostBorrow, Owner, Span, byte_size};
pub(crate) use module::Module;
pub use pool::PoolStats;
pub(crate) use shared::Shared;
pub(crate) use transfer::{copy, fill, read, write, zeroed_vec};
