//! Lets blocks wait for one another, although there are fewer cores than a GPU has room for blocks.
//!
//! A block that keeps polling is parked, and takes turns with the other parked blocks of its core.
//! Further blocks start only while every core of the launch gets nowhere.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use super::abi::Entry;
use super::block::{self, Fibres, Job, Scheduler, Stop};
use super::convergence::Pace;
use super::fault::Fault;

/// What the largest GPU holds at once: 304 units of 2,048 threads, in up to 32 blocks each.
const UNITS: u64 = 304;
/// How many times all cores must poll in vain, if some may be computing, before more blocks start.
const BENEFIT_OF_THE_DOUBT: u32 = 32;
/// Doubling this often starts every block that a GPU would hold.
const DOUBLINGS: u32 = 16;
/// A launch that has got nowhere for this long is waiting for the host, or is desperate.
const LONG: Duration = Duration::from_millis(100);

/// The blocks that one core has still to start.
struct Backlog<'a> {
    piece: Range<u64>,
    /// Its argument tells that the blocks already started are waiting for more.
    next: &'a mut dyn FnMut(bool) -> Option<Range<u64>>,
}

impl Backlog<'_> {
    fn has_more(&mut self, waited_for: bool) -> bool {
        if self.piece.is_empty() {
            self.piece = (self.next)(waited_for).unwrap_or_default();
        }
        !self.piece.is_empty()
    }
}

/// What the cores of one launch know of each other.
#[derive(Default)]
pub(super) struct Crowd(Mutex<Votes>);

#[derive(Default)]
struct Votes {
    cores: u32,
    /// Changes when a vote ends, or when a block does.
    ballot: u64,
    stalled: u32,
    spinning: u32,
    doubts: u32,
    /// How often the cores have agreed to start more blocks.
    agreements: u64,
}

impl Votes {
    fn start_again(&mut self) {
        (self.ballot, self.stalled, self.spinning) = (self.ballot + 1, 0, 0);
    }
}

impl Crowd {
    fn votes(&self) -> MutexGuard<'_, Votes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts the calling core in while it does `work`.
    fn join<R>(&self, work: impl FnOnce() -> R) -> R {
        self.votes().cores += 1;
        let result = work();
        let mut votes = self.votes();
        votes.cores -= 1;
        votes.start_again();
        result
    }
}

/// Runs the blocks that `next` hands out, numbered with x fastest, until it has no more.
///
/// # Safety
///
/// As for [`block::with_scheduler`].
pub(super) unsafe fn run(
    job: &Job<'_>,
    crowd: &Crowd,
    next: &mut dyn FnMut(bool) -> Option<Range<u64>>,
) -> Result<(), Fault> {
    let mut backlog = Backlog { piece: 0..0, next };
    let drive = |scheduler: &mut Scheduler<'_>| {
        while backlog.has_more(false) {
            if scheduler.begin(&mut backlog.piece, u64::MAX)?.is_some() {
                finish(scheduler, &mut backlog, crowd)?;
            }
        }
        Ok(())
    };
    // SAFETY: the contract is the same.
    crowd.join(|| unsafe { block::with_scheduler(job, drive) })
}

/// A block that has started, and its copy of what blocks on one core share.
struct Parked {
    fibres: Fibres,
    index: [u32; 3],
    shared: Vec<u8>,
}

/// Finishes the scheduler's block, which has stalled, and any others that it takes to do so.
#[cold]
fn finish(
    scheduler: &mut Scheduler<'_>,
    backlog: &mut Backlog<'_>,
    crowd: &Crowd,
) -> Result<(), Stop> {
    let shared = [
        thread_locals(scheduler.job.entry),
        scheduler.dynamic_shared(),
    ];
    let park = |scheduler: &mut Scheduler<'_>, spare: Fibres, mut copy: Vec<u8>| {
        copy.clear();
        // SAFETY: both are this thread's own memory, and no kernel is running on it.
        shared
            .iter()
            .for_each(|&part| copy.extend_from_slice(unsafe { &*part }));
        Parked {
            fibres: mem::replace(&mut scheduler.fibres, spare),
            index: scheduler.block_index(),
            shared: copy,
        }
    };
    let shape = scheduler.job.shape;
    let room = UNITS * (2048 / shape.threads().next_multiple_of(32)).min(32);

    let mut parked = vec![park(scheduler, Fibres::take()?, Vec::new())];
    let (mut agreements, mut voted) = (crowd.votes().agreements, None);
    let (mut since, mut in_vain) = (Instant::now(), 0);
    while !parked.is_empty() {
        let (ballot, before) = (crowd.votes().ballot, parked.len());
        let is_long = since.elapsed() > LONG;
        scheduler.desperate = is_long && in_vain > DOUBLINGS;
        let mut pace = Pace::Spinning;
        for block in mem::take(&mut parked) {
            let mut copy = &block.shared[..];
            for part in shared {
                // SAFETY: as above, and `park` copied as much.
                unsafe {
                    (*part).copy_from_slice(copy.split_off(..part.len()).unwrap_or_default())
                };
            }
            let spare = mem::replace(&mut scheduler.fibres, block.fibres);
            match scheduler.resume(block.index)? {
                Some(its_pace) => {
                    pace = pace.min(its_pace);
                    parked.push(park(scheduler, spare, block.shared));
                }
                None => spare.give_back(),
            }
        }
        scheduler.desperate = false;

        let mut votes = crowd.votes();
        if parked.len() < before || pace == Pace::Running {
            votes.start_again();
            (votes.doubts, since, in_vain) = (0, Instant::now(), 0);
        } else if votes.ballot == ballot && voted.replace(ballot) != Some(ballot) {
            votes.stalled += 1;
            votes.spinning += u32::from(pace == Pace::Spinning);
            if votes.stalled == votes.cores {
                votes.doubts += 1;
                if votes.spinning == votes.cores || votes.doubts == BENEFIT_OF_THE_DOUBT {
                    (votes.agreements, votes.doubts) = (votes.agreements + 1, 0);
                }
                votes.start_again();
            }
        }
        let agreed = mem::replace(&mut agreements, votes.agreements) != agreements;
        // A grid that no GPU holds is shared out, until that proves too little.
        let share = if shape.blocks() <= room || is_long && in_vain > 0 {
            1
        } else {
            votes.cores
        };
        drop(votes);

        if agreed {
            let wanted = parked
                .len()
                .min(((room / u64::from(share)) as usize).saturating_sub(parked.len()));
            in_vain += 1;
            for _ in 0..wanted {
                if !backlog.has_more(true) {
                    break;
                }
                in_vain = 0;
                if scheduler.begin(&mut backlog.piece, 1)?.is_some() {
                    parked.push(park(scheduler, Fibres::take()?, Vec::new()));
                }
            }
        } else if pace == Pace::Spinning {
            thread::yield_now();
        }
        if pace == Pace::Spinning && is_long && in_vain > 2 * DOUBLINGS {
            thread::sleep(Duration::from_micros(50));
        }
    }
    Ok(())
}

/// The calling thread's copy of the thread-local variables of the image that holds `entry`: its
/// static shared memory, and the indexes of its block.
fn thread_locals(entry: Entry) -> *mut [u8] {
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes one object, and passes on the pair that it was given.
        let (object, (code, found)) =
            unsafe { (&*object, &mut *search.cast::<(u64, *mut [u8])>()) };
        // SAFETY: the object has this many program headers.
        let headers =
            unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
        let is_ours = of_type(libc::PT_LOAD).any(|header| {
            code.wrapping_sub(object.dlpi_addr.wrapping_add(header.p_vaddr)) < header.p_memsz
        });
        if let Some(header) = of_type(libc::PT_TLS)
            .next()
            .filter(|_| is_ours && !object.dlpi_tls_data.is_null())
        {
            *found =
                ptr::slice_from_raw_parts_mut(object.dlpi_tls_data.cast(), header.p_memsz as usize);
        }
        is_ours.into()
    }

    let mut search = (entry as usize as u64, ptr::from_mut::<[u8]>(&mut []));
    // SAFETY: `visit` takes this pair, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}
