//! How large a launch is, and how long it is likely to take.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// A launch that is shorter than this is over before a sleeping core could join in.
pub(super) const WORTH_SHARING: Duration = Duration::from_micros(40);

/// The geometry of a launch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub cooperative: bool,
}

impl Shape {
    pub(super) fn blocks(&self) -> u64 {
        self.grid.into_iter().map(u64::from).product()
    }

    /// In one block.
    pub(super) fn threads(&self) -> u64 {
        self.block.into_iter().map(u64::from).product()
    }
}

/// A kernel's recent time for one block, in nanoseconds.
pub(super) struct Cost(AtomicU64);

impl Cost {
    /// Until it has been timed, a kernel is taken to be slow.
    pub fn unknown() -> Self {
        Self(AtomicU64::new(WORTH_SHARING.as_nanos() as u64))
    }

    pub fn of(&self, blocks: u64) -> Duration {
        Duration::from_nanos(self.0.load(Ordering::Relaxed).saturating_mul(blocks))
    }

    /// Falls slowly, since running a long launch alone loses more than sharing a short one.
    pub fn learn(&self, time: Duration, blocks: u64) {
        if let Some(measured) = (time.as_nanos() as u64).checked_div(blocks) {
            self.0.store(
                measured.max(self.0.load(Ordering::Relaxed) / 2),
                Ordering::Relaxed,
            );
        }
    }
}
