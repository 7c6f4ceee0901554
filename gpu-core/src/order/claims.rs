//! Keeping threads' conflicting uses of aliased resources apart.

use std::cmp::Reverse;
use std::sync::{Condvar, Mutex, PoisonError};

use smallvec::SmallVec;

use super::tracker::Access;
use super::uses::Use;
use crate::Result;
use crate::process::{self, ThreadToken};

/// A thread claims an operation's resources from finding its conflicts until its last piece is
/// queued. Only conflicting claims wait, each in its turn, and no lock is held meanwhile.
#[derive(Default)]
pub(crate) struct Claims {
    /// In the order of asking.
    entries: Mutex<Vec<Entry>>,
    ended: Condvar,
}

struct Entry {
    thread: ThreadToken,
    granted: bool,
    /// Sorted by the tracker's address.
    uses: SmallVec<[(usize, Access); 16]>,
}

/// Ends its thread's latest claim.
pub(crate) struct Claim<'a>(&'a Claims);

impl Entry {
    fn conflicts_with(&self, other: &Self) -> bool {
        self.uses.iter().any(|(tracker, access)| {
            let found = other.uses.binary_search_by_key(tracker, |used| used.0);
            found.is_ok_and(|index| access.conflicts_with(other.uses[index].1))
        })
    }
}

/// Grants this thread's latest claim, if its turn has come.
fn grant(entries: &mut [Entry], thread: ThreadToken) -> bool {
    let Some(own) = entries.iter().rposition(|entry| entry.thread == thread) else {
        return true;
    };
    // Those who wait may be waiting for an outer claim of this thread, so an inner one passes them.
    let is_inner = entries[..own].iter().any(|entry| entry.thread == thread);
    entries[own].granted = !entries.iter().enumerate().any(|(index, other)| {
        let comes_first = other.granted || (index < own && !is_inner);
        other.thread != thread && comes_first && other.conflicts_with(&entries[own])
    });
    entries[own].granted
}

impl Claims {
    pub fn claim(&self, uses: &[Use<'_>]) -> Result<Claim<'_>> {
        let key = |used: &Use<'_>| (std::ptr::from_ref(used.tracker).addr(), used.access);
        let mut uses: SmallVec<[_; 16]> = uses.iter().map(key).collect();
        uses.sort_unstable_by_key(|(tracker, access)| (*tracker, Reverse(*access)));
        uses.dedup_by_key(|used| used.0);
        let (thread, mut entries) = (ThreadToken::current(), process::lock(&self.entries)?);
        entries.push(Entry {
            thread,
            granted: false,
            uses,
        });
        let granted = self.ended.wait_while(entries, |all| !grant(all, thread));
        drop(granted.unwrap_or_else(PoisonError::into_inner));
        Ok(Claim(self))
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let Ok(mut entries) = process::lock(&self.0.entries) else {
            return;
        };
        let thread = ThreadToken::current();
        let latest = entries.iter().rposition(|entry| entry.thread == thread);
        latest.map(|index| entries.remove(index));
        if entries.iter().any(|entry| !entry.granted) {
            self.0.ended.notify_all();
        }
    }
}
