//! Which streams last used a resource.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use smallvec::SmallVec;

use crate::{Result, process};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Read,
    Write,
}

impl Access {
    pub fn conflicts_with(self, other: Self) -> bool {
        self.max(other) == Self::Write
    }
}

/// One operation of one stream. Ticket 0 is before any operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub timeline: usize,
    pub ticket: u64,
}

/// The latest stamp of each of some timelines, sorted by timeline.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stamps(SmallVec<[Stamp; 1]>);

impl Stamps {
    #[inline]
    pub fn add(&mut self, stamp: Stamp) {
        let all = &mut self.0;
        match all.binary_search_by_key(&stamp.timeline, |held| held.timeline) {
            Ok(index) => all[index].ticket = all[index].ticket.max(stamp.ticket),
            Err(index) => all.insert(index, stamp),
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Stamp> + Clone {
        self.0.iter().copied()
    }
}

impl FromIterator<Stamp> for Stamps {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Stamp>>(stamps: I) -> Self {
        let mut all = Self::default();
        stamps.into_iter().for_each(|stamp| all.add(stamp));
        all
    }
}

/// A resource's last write, and each stream's last use since then.
///
/// One timeline's tickets are kept inline, and need no lock until another comes. Conflicting uses
/// are never concurrent: Rust's borrows or a claim keep them apart, and make these stores visible.
/// The exception is a kernel that may write a buffer which it was lent by `&`. Such a race has no
/// right order, but no mark is lost to it. A read looks only at the write, so its cost does not grow with the number of streams.
pub(crate) struct Tracker {
    timeline: usize,
    used: AtomicU64,
    written: AtomicU64,
    others: OnceLock<Box<Mutex<Others>>>,
    aliases: AtomicU32,
    blank: AtomicBool,
}

#[derive(Default)]
struct Others {
    used: Stamps,
    written: Stamps,
}

impl Tracker {
    /// A resource that `timeline` will probably use first, and whose every use must follow `earlier`.
    #[inline]
    pub fn new(timeline: usize, earlier: impl IntoIterator<Item = Stamp>) -> Self {
        let mut tracker = Self {
            timeline,
            used: AtomicU64::new(0),
            written: AtomicU64::new(0),
            others: OnceLock::new(),
            aliases: AtomicU32::new(0),
            blank: AtomicBool::new(true),
        };
        for stamp in earlier {
            if stamp.timeline == timeline {
                (tracker.used, tracker.written) = (stamp.ticket.into(), stamp.ticket.into());
            } else {
                let mut others = tracker.others();
                others.used.add(stamp);
                others.written.add(stamp);
            }
        }
        tracker
    }

    /// Whether nothing has written it yet.
    pub fn is_blank(&self) -> bool {
        self.blank.load(Relaxed)
    }

    /// Counts a handle through which it can be written, whoever else is using it.
    pub fn add_alias(&self) {
        self.aliases.fetch_add(1, Relaxed);
    }

    pub fn remove_alias(&self) {
        self.aliases.fetch_sub(1, Release);
    }

    #[inline]
    pub fn has_aliases(&self) -> bool {
        self.aliases.load(Acquire) != 0
    }

    /// Marks the use if its stream already `follows` all that it must, and says whether it does.
    #[inline(always)]
    pub fn try_mark(&self, stamp: Stamp, access: Access, follows: impl Fn(Stamp) -> bool) -> bool {
        if self.timeline != stamp.timeline || self.others.get().is_some() {
            return self.mark_among_others(stamp, access, &follows, false);
        }
        self.used.store(stamp.ticket, Relaxed);
        if access == Access::Write {
            self.written.store(stamp.ticket, Relaxed);
            self.blank.store(false, Relaxed);
        }
        true
    }

    pub fn mark(&self, stamp: Stamp, access: Access, follows: impl Fn(Stamp) -> bool) {
        if !self.try_mark(stamp, access, &follows) {
            self.mark_among_others(stamp, access, &follows, true);
        }
    }

    fn mark_among_others(
        &self,
        stamp: Stamp,
        access: Access,
        follows: &dyn Fn(Stamp) -> bool,
        regardless: bool,
    ) -> bool {
        let mut others = self.others();
        let own = [&self.used, &self.written].map(|cell| (cell, cell.load(Relaxed)));
        let is_clear = self.conflicts(Some(&others), access).all(follows);
        if !is_clear && !regardless {
            return false;
        }
        if access == Access::Write {
            // Whoever follows this write follows all that came before it.
            if is_clear {
                for (cell, seen) in own {
                    let _ = cell.compare_exchange(seen, 0, Relaxed, Relaxed);
                }
                others.used.0.clear();
                others.written.0.clear();
            }
            others.written.add(stamp);
            self.blank.store(false, Relaxed);
        }
        others.used.add(stamp);
        true
    }

    /// The operations that must finish before an access of this kind.
    #[inline]
    pub fn before(&self, access: Access) -> Result<Stamps> {
        let others = self.others.get().map(|others| process::lock(others));
        let others = others.transpose()?;
        Ok(self.conflicts(others.as_deref(), access).collect())
    }

    #[inline]
    fn conflicts(&self, others: Option<&Others>, access: Access) -> impl Iterator<Item = Stamp> {
        let (own, others) = match access {
            Access::Read => (&self.written, others.map(|others| &others.written)),
            Access::Write => (&self.used, others.map(|others| &others.used)),
        };
        let (timeline, ticket) = (self.timeline, own.load(Relaxed));
        let own = (ticket > 0).then_some(Stamp { timeline, ticket });
        let others = others.map_or(&[][..], |others| &others.0);
        own.into_iter().chain(others.iter().copied())
    }

    fn others(&self) -> MutexGuard<'_, Others> {
        let others = self.others.get_or_init(Box::default);
        others.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousand_readers_are_nothing_to_a_read_and_are_forgotten_at_a_write() {
        let tracker = Tracker::new(0, []);
        let mark = |timeline, access| {
            let (stamp, asked) = (
                Stamp {
                    timeline,
                    ticket: 1,
                },
                std::cell::Cell::new(0),
            );
            assert!(tracker.try_mark(stamp, access, |_| asked.replace(asked.get() + 1) < 2000));
            asked.get()
        };
        assert!((0..1000).all(|timeline| mark(timeline, Access::Read) == 0));
        assert_eq!(
            [5, 6].map(|timeline| mark(timeline, Access::Write)),
            [1000, 1]
        );
    }
}
