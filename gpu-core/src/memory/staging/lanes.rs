//! Large copies, on several threads.
//!
//! One thread cannot fill pinned memory as fast as the bus drains it. Each lane is a thread with
//! two pinned halves and a stream for each, so that it fills one while the other is in flight.

use std::ptr::copy_nonoverlapping;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, LazyLock, Mutex};

use super::pinned::{Pinned, host};
use crate::backend::{Direction, RawStream, Transfer};
use crate::order::Runtime;
use crate::{Result, dispatch, process};

const HALF_BYTES: usize = 2 << 20;
const SMALLEST_PIECE: usize = 256 << 10;

/// Eight lanes fill a PCIe 5 link.
static MOST_LANES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8)));

#[derive(Default)]
pub(crate) struct Lanes {
    all: Mutex<Vec<Lane>>,
    pub pinned: Pinned,
}

struct Lane {
    halves: [Half; 2],
    /// The first lane has no thread: the caller runs it.
    worker: Option<Sender<dispatch::Job>>,
}

#[derive(Clone, Copy)]
struct Half {
    address: u64,
    stream: RawStream,
}

struct Job {
    runtime: Arc<Runtime>,
    transfer: Transfer,
    piece: usize,
    next: AtomicUsize,
}

impl Lanes {
    /// Returns false, having copied nothing, if no lane could be set up.
    ///
    /// Both ranges must be live, and used by nothing else, until this returns.
    pub unsafe fn copy(&self, runtime: &Arc<Runtime>, transfer: Transfer) -> Result<bool> {
        let mut lanes = process::lock(&self.all)?;
        let wanted = (transfer.bytes / (2 * SMALLEST_PIECE)).clamp(1, *MOST_LANES);
        while lanes.len() < wanted {
            let Some(lane) = self.new_lane(runtime, !lanes.is_empty()) else {
                break;
            };
            lanes.push(lane);
        }
        let lanes = &lanes[..wanted.min(lanes.len())];
        let Some(own) = lanes.first() else {
            return Ok(false);
        };
        let piece = (transfer.bytes / (4 * lanes.len()))
            .next_multiple_of(4096)
            .clamp(SMALLEST_PIECE, HALF_BYTES);
        let job = Arc::new(Job {
            runtime: runtime.clone(),
            transfer,
            piece,
            next: AtomicUsize::new(0),
        });
        let (report, results) = channel();
        for lane in lanes {
            let Some(worker) = &lane.worker else { continue };
            let (job, report, halves) = (job.clone(), report.clone(), lane.halves);
            // If a worker is gone, the others take its pieces.
            let _ = worker.send(Box::new(move || {
                // SAFETY: the ranges stay live until every `report` has been dropped.
                let result = unsafe { job.run(halves) };
                drop(job);
                let _ = report.send(result);
            }));
        }
        drop(report);
        // SAFETY: the caller vouches for the ranges, and we wait for every worker below.
        let own = unsafe { job.run(own.halves) };
        results.iter().fold(own, Result::and).map(|()| true)
    }

    fn new_lane(&self, runtime: &Runtime, threaded: bool) -> Option<Lane> {
        let worker = threaded.then(|| dispatch::worker("gpu-core copy"));
        let (worker, first) = (worker.transpose().ok()?, self.new_half(runtime)?);
        let Some(second) = self.new_half(runtime) else {
            self.release_half(runtime, first);
            return None;
        };
        let halves = [first, second];
        Some(Lane { halves, worker })
    }

    fn new_half(&self, runtime: &Runtime) -> Option<Half> {
        let address = self.pinned.pin(runtime, HALF_BYTES)?;
        let stream = runtime.call(|backend| backend.create_stream());
        // SAFETY: the memory has never been used.
        let unpin = |_: &_| unsafe { self.pinned.unpin(runtime, address, HALF_BYTES) };
        let stream = stream.inspect_err(unpin).ok()?;
        Some(Half { address, stream })
    }

    fn release_half(&self, runtime: &Runtime, half: Half) {
        // SAFETY: a half is idle outside `Job::run`, and its owner is letting go of it.
        unsafe {
            self.pinned.unpin(runtime, half.address, HALF_BYTES);
            let _ = runtime.call(|backend| backend.destroy_stream(half.stream));
        }
    }

    pub fn release(&mut self, runtime: &Runtime) {
        let all = std::mem::take(&mut self.all)
            .into_inner()
            .unwrap_or_default();
        let halves = all.into_iter().flat_map(|lane| lane.halves);
        halves.for_each(|half| self.release_half(runtime, half));
    }
}

impl Job {
    /// Moves pieces until none are left. The halves are idle before and after.
    unsafe fn run(&self, halves: [Half; 2]) -> Result<()> {
        let mut in_flight = [None; 2];
        let mut result = Ok(());
        for side in [0, 1].into_iter().cycle() {
            // SAFETY: each piece is taken by one lane only, and lies within the caller's ranges.
            unsafe {
                if let Some(offset) = in_flight[side].take() {
                    result = result.and(self.finish(halves[side], offset));
                }
                let offset = if result.is_ok() {
                    self.next.fetch_add(self.piece, Relaxed)
                } else {
                    usize::MAX
                };
                if offset < self.transfer.bytes {
                    result = self.start(halves[side], offset);
                    in_flight[side] = result.is_ok().then_some(offset);
                }
            }
            if in_flight == [None; 2] {
                break;
            }
        }
        result
    }

    fn length_at(&self, offset: usize) -> usize {
        self.piece.min(self.transfer.bytes - offset)
    }

    unsafe fn start(&self, half: Half, offset: usize) -> Result<()> {
        let (whole, bytes) = (self.transfer, self.length_at(offset));
        let (to, from) = (whole.to + offset as u64, whole.from + offset as u64);
        let uploads = whole.direction == Direction::HostToDevice;
        if uploads {
            // The exit may have unmapped the pinned memory, so even this counts as a call.
            let _call = process::Call::begin()?;
            // SAFETY: the half is idle and long enough, and the source is within the caller's slice.
            unsafe { copy_nonoverlapping(host(from), host(half.address), bytes) };
        }
        let on_device = if uploads { to } else { from };
        let transfer = Transfer::with_host(uploads, on_device, half.address, bytes);
        // SAFETY: the stream is this lane's, and `finish` waits before either range is used again.
        self.runtime
            .call(|backend| unsafe { backend.copy(half.stream, transfer) })
    }

    unsafe fn finish(&self, half: Half, offset: usize) -> Result<()> {
        let call = process::Call::begin()?;
        // SAFETY: the stream is this lane's.
        unsafe { self.runtime.settle(&call, half.stream) }?;
        if self.transfer.direction == Direction::DeviceToHost {
            // SAFETY: the half holds the piece, whose place is within the caller's slice.
            unsafe {
                copy_nonoverlapping(
                    host(half.address),
                    host(self.transfer.to + offset as u64),
                    self.length_at(offset),
                )
            };
        }
        Ok(())
    }
}
