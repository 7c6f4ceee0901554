//! Pinned memory that slices pass through, made on first need.
//!
//! A driver moves ordinary memory at a fraction of the bus's rate, and may or may not be done with
//! it on return. So on a GPU, small slices go through [`Slots`] on the caller's stream, and large
//! ones through [`Lanes`] on several threads.

mod lanes;
mod pinned;
mod slots;
mod streaming;

pub(super) use lanes::Lanes;
pub(super) use slots::Slots;
