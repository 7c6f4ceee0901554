//! How far a stream's work has run, and the failure in it that nobody has been told of.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::{Error, ErrorKind, Result, process};

/// It outlives its stream and serves later ones, with tickets that keep rising, so that a stamp is
/// good for as long as the device lives.
#[derive(Default)]
pub(crate) struct Timeline {
    completed: AtomicU64,
    /// The latest node's ticket, as a hint for the pool.
    issued: AtomicU64,
    /// The last ticket of the streams that it served before.
    inherited: AtomicU64,
    failure: Mutex<Option<Error>>,
    /// The ticket whose wait brought the failure, or 0 if none did.
    failed_by: AtomicU64,
    /// Spares every successful wait the lock.
    failed: AtomicBool,
}

impl Timeline {
    #[inline]
    pub fn has_finished(&self, ticket: u64) -> bool {
        self.completed.load(Acquire) >= ticket
    }

    #[inline]
    pub fn note_issued(&self, ticket: u64) {
        self.issued.store(ticket, Relaxed);
    }

    /// The unfinished tickets among the latest `count` that were noted.
    #[inline]
    pub fn recent(&self, count: u64) -> Range<u64> {
        let issued = self.issued.load(Relaxed);
        issued
            .saturating_sub(count)
            .max(self.completed.load(Relaxed))
            + 1..issued + 1
    }

    /// Takes in the outcome of a wait or a query for `ticket`. A fault is kept, to be reported.
    pub fn conclude(&self, ticket: u64, finished: Result<bool>) -> Result<bool> {
        match finished {
            Ok(false) => return Ok(false),
            Ok(true) => {}
            Err(error) if error.kind() == ErrorKind::KernelFault => self.keep(error, ticket),
            Err(error) => return Err(error),
        }
        self.completed.fetch_max(ticket, Release);
        Ok(true)
    }

    /// Keeps a failure, unless an earlier one is waiting.
    #[cold]
    pub fn fail(&self, error: Error) {
        self.keep(error, 0);
    }

    #[cold]
    fn keep(&self, error: Error, ticket: u64) {
        if let Ok(mut kept) = process::lock(&self.failure) {
            let earlier = kept
                .as_ref()
                .map_or(ticket, |_| self.failed_by.load(Relaxed));
            self.failed_by.store(ticket.min(earlier), Relaxed);
            kept.get_or_insert(error);
            self.failed.store(true, Release);
        }
    }

    /// Passes to a new stream, whose failures are nothing to the work up to `ticket`.
    pub fn hand_over(&self, ticket: u64) {
        self.inherited.store(ticket, Relaxed);
    }

    /// Whether a failure is kept that comes from a later stream than `ticket` does.
    pub fn has_failed_for_another(&self, ticket: u64) -> bool {
        self.failed.load(Acquire) && self.inherited.load(Relaxed) >= ticket
    }

    /// Whether a failure is kept that only a wait for later work than `ticket` has met.
    pub fn has_failed_after(&self, ticket: u64) -> bool {
        self.failed.load(Acquire) && self.failed_by.load(Relaxed) > ticket
            || self.has_failed_for_another(ticket)
    }

    /// Returns the kept failure, once.
    #[inline]
    pub fn report(&self) -> Result<()> {
        self.peek().inspect_err(|error| self.reported(error))
    }

    /// Returns the kept failure, and goes on keeping it.
    #[inline]
    pub fn peek(&self) -> Result<()> {
        if !self.failed.load(Acquire) {
            return Ok(());
        }
        process::lock(&self.failure)?.clone().map_or(Ok(()), Err)
    }

    /// Lets go of the kept failure, if it is this one, which has reached the program.
    pub fn reported(&self, error: &Error) {
        if let Ok(mut kept) = process::lock(&self.failure) {
            kept.take_if(|kept| kept.is(error));
            self.failed.store(kept.is_some(), Release);
        }
    }
}
