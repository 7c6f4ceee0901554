//! Cutting a stream's nodes into pieces, and learning which pieces recur.
//!
//! A run is the nodes between two waits or pauses. A piece is known by its place in the run and by
//! its nodes' identities, so each prefix of it has a digest. Those of recurring pieces are kept.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};
use std::time::Duration;

use super::footprint::{Footprint, Touch};

/// A shorter piece gains too little from a graph.
pub(super) const SHORTEST: usize = 3;
/// Pieces start short, so that the device starts early and works while the next is gathered.
const FIRST: usize = 8;
const LONGEST: usize = 128;
/// Places wrap here, so that an endless run comes back to its own graphs.
const MOST_PLACES: usize = 4096;
/// After the first time, they wrap from here on, at the run's anchor.
const FEWEST_PLACES: usize = 1024;
/// So many nodes in a row, all in pieces that were never seen before, show a stream with no pattern.
const MOST_NOVEL: usize = 4 * MOST_PLACES;
/// Building a graph costs about as much as launching its piece twice.
pub(super) const SIGHTINGS_TO_BUILD: u32 = 3;
/// The longest that the program may take to submit a piece that is held unasked.
const BUDGET: Duration = Duration::from_micros(400);
const MOST_CANDIDATES: usize = 4096;
const MOST_PREFIXES: usize = 1 << 15;

pub(super) fn mix(digest: u64, word: u64) -> u64 {
    let mixed = (digest.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 32
}

/// For keys that are digests already.
#[derive(Default)]
pub(super) struct AsIs(u64);

impl Hasher for AsIs {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = (bytes.iter()).fold(self.0, |all, byte| mix(all, (*byte).into()));
    }

    fn write_u64(&mut self, digest: u64) {
        self.0 = digest;
    }
}

pub(super) type ByDigest<T> = HashMap<u64, T, BuildHasherDefault<AsIs>>;

/// What has come of a prefix before.
#[derive(Clone, Copy, Default)]
struct Known {
    goes_on: bool,
    ends: bool,
    /// Rises when the program falls silent there while it is held, and falls at each visit.
    silences: u8,
}

#[derive(Default)]
pub(super) struct Pattern {
    /// The nodes of the run before this piece.
    place: usize,
    prefixes: Vec<u64>,
    /// In an endless run: the node with the largest buffer, as that size and a digest.
    anchor: Option<(u64, u64)>,
    is_at_anchor: bool,
    touches: Vec<Touch>,
    /// The nodes since a piece last recurred.
    novel: usize,
    /// How often [`LONGEST`] has been halved for a slow program.
    halvings: u32,
    /// The pieces in a row that were over the budget, and the shortest of them.
    overruns: (u32, usize),
    /// The pieces of full length, in a row, that were well under it.
    underruns: u32,
    known: ByDigest<Known>,
    candidates: ByDigest<u32>,
    /// Other libraries' calls that have been made before, in two generations.
    calls: [HashSet<u64, BuildHasherDefault<AsIs>>; 2],
}

impl Pattern {
    pub fn len(&self) -> usize {
        self.prefixes.len()
    }

    /// The digest of the piece so far.
    pub fn digest(&self) -> u64 {
        let start = || mix(1, self.place as u64);
        self.prefixes.last().copied().unwrap_or_else(start)
    }

    /// Whether a recurring piece ends here.
    pub fn is_whole(&self) -> bool {
        self.known.get(&self.digest()).is_some_and(|it| it.ends)
    }

    /// Whether a recurring piece has this node next.
    pub fn expects(&self, identity: u64) -> bool {
        self.known.contains_key(&mix(self.digest(), identity))
    }

    /// Whether any recurring piece goes on from here, or `None` if none comes this way.
    pub fn visit(&mut self) -> Option<bool> {
        let known = self.known.get_mut(&self.digest())?;
        known.silences = known.silences.saturating_sub(1);
        Some(known.goes_on)
    }

    fn longest(&self) -> usize {
        LONGEST >> self.halvings
    }

    /// Adds a node, and returns whether that fills the piece.
    #[inline]
    pub fn push(&mut self, identity: u64, print: &Footprint<'_>) -> bool {
        self.prefixes.push(mix(self.digest(), identity));
        if self.anchor.is_some() {
            self.seek_anchor(identity, print);
        }
        self.is_at_anchor || self.len() >= (FIRST + self.place).min(self.longest())
    }

    /// A loop with no waits would wrap at another of its nodes each time, and so never be cut alike.
    fn seek_anchor(&mut self, identity: u64, print: &Footprint<'_>) {
        self.touches.clear();
        (print.list)(&mut self.touches);
        let marks = (self.touches.iter()).map(|it| (it.bytes, mix(identity, it.start)));
        let own = marks.max().or(Some((0, identity)));
        self.is_at_anchor = own == self.anchor && self.place + self.len() >= FEWEST_PLACES;
        self.anchor = self.anchor.max(own);
    }

    /// Whether to stop watching for a while.
    pub fn gives_up(&mut self) -> bool {
        let is_vain = self.novel >= MOST_NOVEL;
        self.novel *= usize::from(!is_vain);
        is_vain
    }

    /// Notes how long the program took over a piece that it did not ask to have held, and learns it.
    pub fn learn(&mut self, busy: Duration) {
        self.pace(busy);
        if busy > BUDGET || self.len() < SHORTEST {
            return;
        }
        let novel = std::mem::take(&mut self.novel);
        if self.is_whole() {
            return;
        }
        if self.candidates.len() >= MOST_CANDIDATES {
            self.candidates.clear();
        }
        let digest = self.digest();
        let sightings = self.candidates.entry(digest).or_default();
        *sightings += 1;
        if *sightings == 1 {
            self.novel = novel + self.prefixes.len();
        }
        if *sightings < SIGHTINGS_TO_BUILD {
            return;
        }
        self.candidates.remove(&digest);
        if self.known.len() + self.len() > MOST_PREFIXES {
            self.known.clear();
        }
        for prefix in &self.prefixes {
            let known = self.known.entry(*prefix).or_default();
            known.ends |= *prefix == digest;
            known.goes_on |= *prefix != digest;
        }
    }

    /// Fits the pieces' length to the program's speed. A change makes all pieces new, so a few late
    /// ones, which any busy machine causes, must not bring it about.
    fn pace(&mut self, busy: Duration) {
        let (len, (overruns, shortest)) = (self.len(), self.overruns);
        if busy > BUDGET {
            self.overruns = (
                overruns + 1,
                if overruns == 0 {
                    len
                } else {
                    shortest.min(len)
                },
            );
            self.underruns = 0;
        } else if len >= shortest {
            self.overruns.0 = 0;
        }
        if len >= self.longest() {
            self.underruns = if busy < BUDGET / 4 {
                self.underruns + 1
            } else {
                0
            };
        }
        if self.overruns.0 == 8 {
            let fits = (self.overruns.1 / 2).clamp(4, self.longest());
            (self.halvings, self.overruns.0) = ((LONGEST / fits).ilog2(), 0);
        } else if self.underruns == 64 {
            (self.halvings, self.underruns) = (self.halvings.saturating_sub(1), 0);
        }
    }

    /// Notes that the program fell silent here. If that keeps happening, it is held no further.
    pub fn note_silence(&mut self) {
        if let Some(known) = self.known.get_mut(&self.digest()) {
            known.silences = known.silences.saturating_add(3);
            known.goes_on &= known.silences < 7;
        }
    }

    /// Starts the next piece.
    pub fn cut(&mut self) {
        self.place += self.len();
        if std::mem::take(&mut self.is_at_anchor) {
            self.place = LONGEST;
        } else if self.place >= MOST_PLACES {
            (self.place, self.anchor) = (LONGEST, Some((0, 0)));
        }
        self.prefixes.clear();
    }

    /// Starts the next run, after a cut.
    pub fn rest(&mut self) {
        (self.place, self.anchor) = (0, None);
    }

    /// Whether this very call, on this very memory, has been made lately.
    pub fn knows_call(&mut self, digest: u64) -> bool {
        let is_known = self.calls.iter().any(|calls| calls.contains(&digest));
        if is_known {
            self.note_call(digest);
        }
        is_known
    }

    pub fn note_call(&mut self, digest: u64) {
        if self.calls[0].len() >= MOST_CANDIDATES {
            self.calls.swap(0, 1);
            self.calls[0].clear();
        }
        self.calls[0].insert(digest);
    }
}
