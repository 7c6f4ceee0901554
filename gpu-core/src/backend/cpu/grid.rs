//! Runs a whole launch, on as many cores as it is worth.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::block::{self, Job};
use super::fault::Fault;
use super::library::Kernel;
use super::workers::{self, Pieces};
use crate::{Error, ErrorKind, Result};

/// A launch that is shorter than this is over before a sleeping core could join in.
const WORTH_SHARING: Duration = Duration::from_micros(40);
/// Bounds a piece of the grid, so that a fault elsewhere is noticed soon.
const PIECE_THREADS: u64 = 1 << 19;

/// The geometry of a launch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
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

    fn of(&self, blocks: u64) -> Duration {
        Duration::from_nanos(self.0.load(Ordering::Relaxed).saturating_mul(blocks))
    }

    /// Falls slowly, since running a long launch alone loses more than sharing a short one.
    fn learn(&self, time: Duration, blocks: u64) {
        if let Some(measured) = (time.as_nanos() as u64).checked_div(blocks) {
            self.0.store(
                measured.max(self.0.load(Ordering::Relaxed) / 2),
                Ordering::Relaxed,
            );
        }
    }
}

impl Kernel {
    /// Runs the grid to its end. `arguments` are packed as the kernel's parameters say.
    ///
    /// # Safety
    ///
    /// The image is still loaded, the shape is within the CPU device's limits, and the kernel is
    /// sound for these arguments.
    #[cfg(feature = "offload")]
    pub(crate) unsafe fn run(&self, shape: Shape, arguments: &[u8]) -> Result<()> {
        // SAFETY: the caller's promises.
        unsafe { self.execute(shape, arguments, false) }.map_err(|fault| self.failure(fault))
    }

    pub(super) fn failure(&self, what: impl std::fmt::Display) -> Error {
        Error::new(
            ErrorKind::KernelFault,
            format!("kernel `{}`: {what}", self.info().name()),
        )
    }

    /// # Safety
    ///
    /// As for `run`.
    pub(super) unsafe fn execute(
        &self,
        shape: Shape,
        arguments: &[u8],
        checking: bool,
    ) -> Result<(), Fault> {
        let blocks = Pieces::new(shape.blocks());
        let abandoned = AtomicBool::new(false);
        let job = Job {
            entry: self.entry,
            shape,
            arguments,
            checking,
            abandoned: &abandoned,
            crowd: Default::default(),
        };

        if blocks.remaining() == 1 {
            // SAFETY: the caller's promises.
            return unsafe { block::run(&job, &mut |_| blocks.take(1)) };
        }
        if self.cost.of(blocks.remaining()) < WORTH_SHARING {
            // The arguments may make it slower this time, so the clock has the last word.
            let (start, mut elapsed, mut taken) = (Instant::now(), Duration::ZERO, 0);
            let mut next = |waited_for| {
                if taken > 0 {
                    elapsed = start.elapsed();
                }
                let piece = (waited_for || elapsed < WORTH_SHARING)
                    .then(|| blocks.take((3 * taken).max(1)))??;
                taken = piece.end;
                Some(piece)
            };
            // SAFETY: the caller's promises.
            unsafe { block::run(&job, &mut next)? };
            self.cost.learn(elapsed, taken);
            if blocks.remaining() == 0 {
                return Ok(());
            }
        }

        let first_fault = OnceLock::new();
        let limit = PIECE_THREADS / shape.threads();
        let (shared, busy) = (blocks.remaining(), AtomicU64::new(0));
        workers::together(shared, &|| {
            let start = Instant::now();
            let mut next = |_| {
                blocks
                    .share(limit)
                    .filter(|_| !abandoned.load(Ordering::Relaxed))
            };
            // SAFETY: the caller's promises.
            if let Err(fault) = unsafe { block::run(&job, &mut next) } {
                _ = first_fault.set(fault);
                abandoned.store(true, Ordering::Relaxed);
            }
            busy.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        });
        self.cost
            .learn(Duration::from_nanos(busy.into_inner()), shared);
        first_fault.into_inner().map_or(Ok(()), Err)
    }
}
