//! Who last read or wrote what, and what is known to have finished. Nothing here knows an operation.
//!
//! Each stream has a [`Line`] that numbers its operations with tickets, and a [`Timeline`] that says
//! how far they have run. Each resource has a [`Tracker`] of the tickets that later uses must follow.

mod claims;
mod line;
mod retire;
mod runtime;
mod timeline;
mod tracker;
mod uses;

pub(crate) use claims::{Claim, Claims};
pub(crate) use line::{Fence, Line};
pub(crate) use retire::{Garbage, Retired};
pub(crate) use runtime::{Handle, Marker, Runtime};
pub(crate) use timeline::Timeline;
pub(crate) use tracker::{Access, Stamp, Stamps, Tracker};
pub(crate) use uses::{Custody, Place, Resource, Use};
