//! Runs a whole launch, on as many cores as it is worth.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::block::Job;
use super::fault::Fault;
use super::library::Kernel;
use super::shape::{Shape, WORTH_SHARING};
use super::waiting::{self, Crowd};
use super::workers::{self, Pieces};
use crate::{Error, ErrorKind, Result};

/// Bounds a piece of the grid, so that a fault elsewhere is noticed soon.
const PIECE_THREADS: u64 = 1 << 19;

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
            grid_barrier: 0.into(),
        };
        let crowd = Crowd::default();

        if blocks.remaining() == 1 {
            // SAFETY: the caller's promises.
            return unsafe { waiting::run(&job, &crowd, &mut |_| blocks.take(1)) };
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
            unsafe { waiting::run(&job, &crowd, &mut next)? };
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
            if let Err(fault) = unsafe { waiting::run(&job, &crowd, &mut next) } {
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
