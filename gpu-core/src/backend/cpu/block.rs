//! Runs blocks on one operating-system thread.
//!
//! The image loops over threads by itself, on the first fibre, so a kernel that never waits costs one
//! switch for a whole row of blocks. When a thread does wait, the threads after it start on further
//! fibres, and the block is then scheduled warp by warp.

use std::cell::OnceCell;
use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{io, ptr};

use super::abi::{self, Entry, LANES, Work};
use super::convergence::Pace;
use super::fault::{Fault, Position};
use super::fibre::{self, Context, Stack};
use super::machine::{self, page_size};
use super::memory::{Mapping, POISON};
use super::shape::Shape;
use super::signals::{self, Landing, SignalStack};
use super::warp::Warp;

pub(super) const MAX_THREADS: usize = 1024;
/// The most that any NVIDIA GPU gives a block.
pub(super) const MAX_SHARED_BYTES: usize = 227 << 10;
/// How many rounds a warp runs before the others get a turn, in case it is spinning on them.
const TURN: u32 = 256;
/// After how many rounds of polling, or of spinning, a block makes way for others.
const SLICE: (u32, u32) = (64, 4);
/// Idle stacks beyond these are freed. Each keeps a page or two.
const MAX_IDLE_STACKS: usize = 48 << 10;
const CANARY: u8 = 0xb5;

/// What every block of a launch has in common.
pub(super) struct Job<'a> {
    pub entry: Entry,
    pub shape: Shape,
    pub arguments: &'a [u8],
    pub checking: bool,
    /// Set when another block has failed, which this one may be waiting for.
    pub abandoned: &'a AtomicBool,
    pub grid_barrier: AtomicU32,
}

/// What an image may assume stays the same on one operating-system thread.
struct Local {
    dynamic_shared: Mapping,
    _signal_stack: SignalStack,
}

impl Local {
    fn new() -> io::Result<Self> {
        let usable = (MAX_SHARED_BYTES + 1).next_multiple_of(page_size());
        let dynamic_shared = Mapping::reserve(usable + page_size())?;
        dynamic_shared.forbid(usable..dynamic_shared.len());
        Ok(Self {
            dynamic_shared,
            _signal_stack: SignalStack::install()?,
        })
    }
}

thread_local! {
    static LOCAL: OnceCell<Local> = const { OnceCell::new() };
    /// Left by a thread that traps, for its scheduler.
    static REPORT: std::cell::Cell<Option<Fault>> = const { std::cell::Cell::new(None) };
}

/// Whether this thread can run blocks, which it cannot once it is exiting.
pub(super) fn can_run_here() -> bool {
    LOCAL.try_with(|_| ()).is_ok() && REPORT.try_with(|_| ()).is_ok()
}

/// Fibres are pooled, so that their number follows the blocks that run at once, not the streams.
/// With them is the number of their stacks.
static IDLE: Mutex<(Vec<Fibres>, usize)> = Mutex::new((Vec::new(), 0));

/// Gives `drive` a scheduler for the job, and turns a crash of its kernel into a fault.
///
/// # Safety
///
/// The job is a launch that the kernel can soundly run, with at most [`MAX_THREADS`] in a block.
pub(super) unsafe fn with_scheduler(
    job: &Job<'_>,
    drive: impl FnOnce(&mut Scheduler<'_>) -> Result<(), Stop>,
) -> Result<(), Fault> {
    let dynamic_shared = LOCAL.try_with(|local| {
        if local.get().is_none() {
            _ = local.set(Local::new()?);
        }
        Ok(local
            .get()
            .map_or(ptr::null_mut(), |local| local.dynamic_shared.start()))
    });
    let dynamic_shared = dynamic_shared
        .map_err(io::Error::other)
        .flatten()
        .map_err(Fault::NoMemory)?;
    let fibres = Fibres::take()?;
    let work = Work {
        grid: job.shape.grid,
        block: job.shape.block,
        block_index: [0; 3],
        thread_index: [0; 3],
        blocks: 0,
        arguments: job.arguments.as_ptr(),
        dynamic_shared,
        wait: fibre::switch,
        fault: report,
        grid_barrier: match job.shape.cooperative {
            true => job.grid_barrier.as_ptr(),
            false => std::ptr::null_mut(),
        },
    };
    let mut home = Context::new(work);
    let mut landing = Landing {
        scheduler: &raw mut home,
        crash: None,
    };
    let mut scheduler = Scheduler {
        job,
        work,
        home: landing.scheduler,
        landing: &raw mut landing,
        fibres,
        desperate: false,
    };
    // SAFETY: only the kernel can crash, and it runs only while `home` is waiting.
    let finished = unsafe { signals::catching(scheduler.landing, || drive(&mut scheduler)) };
    // Otherwise some fibres are in the middle of a kernel, and are dropped with it.
    match finished {
        Ok(()) => scheduler.fibres.give_back(),
        Err(Stop::Abandoned) => {}
        Err(Stop::Failed(fault)) => return Err(fault),
    }
    Ok(())
}

/// The stacks and the state of one block's threads.
pub(super) struct Fibres {
    /// An array of contexts, of which those that have a stack are initialised.
    contexts: Mapping,
    stacks: Vec<Stack>,
    warps: Box<[Warp; MAX_THREADS / LANES]>,
}

// SAFETY: an idle fibre holds nothing that belongs to a thread.
unsafe impl Send for Fibres {}

impl Fibres {
    pub fn take() -> Result<Self, Fault> {
        let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(fibres) = idle.0.pop() {
            idle.1 -= fibres.stacks.len() + 1;
            return Ok(fibres);
        }
        drop(idle);
        Ok(Self {
            contexts: Mapping::reserve(MAX_THREADS * size_of::<Context>())
                .map_err(Fault::NoMemory)?,
            stacks: Vec::new(),
            warps: Box::new([Warp::EMPTY; _]),
        })
    }

    /// No thread may be in the middle of a kernel.
    pub fn give_back(self) {
        let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.1 < MAX_IDLE_STACKS || idle.0.len() < machine::cores() {
            idle.1 += self.stacks.len() + 1;
            idle.0.push(self);
        }
    }
}

pub(super) enum Stop {
    Failed(Fault),
    Abandoned,
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

pub(super) struct Scheduler<'a> {
    pub job: &'a Job<'a>,
    pub fibres: Fibres,
    /// Whether the launch will never end unless lanes stop waiting for those that spin.
    pub desperate: bool,
    work: Work,
    home: *mut Context,
    landing: *mut Landing,
}

impl Scheduler<'_> {
    /// Takes up to `limit` blocks from `blocks` and runs them. Returns a pace if the last stalled.
    pub fn begin(&mut self, blocks: &mut Range<u64>, limit: u64) -> Result<Option<Pace>, Stop> {
        let [width, height, _] = self.work.grid.map(u64::from);
        let (row, x) = (blocks.start / width, blocks.start % width);
        self.work.block_index = [x, row % height, row / height].map(|index| index as u32);
        let mut count = (blocks.end - blocks.start).min(width - x).min(limit);
        if self.job.checking {
            // SAFETY: only this thread uses the memory, and no kernel is running on it.
            let shared = unsafe { &mut *self.dynamic_shared() };
            let (given, after) = shared.split_at_mut(self.job.shape.shared_bytes as usize);
            given.fill(POISON);
            after.fill(CANARY);
            count = 1;
        }
        let (ran, waited) = self.run_row(count as u32)?;
        blocks.start += ran;
        if waited {
            self.resume(self.work.block_index)
        } else {
            self.check_shared().map(|()| None)
        }
    }

    pub fn block_index(&self) -> [u32; 3] {
        self.work.block_index
    }

    /// The block's dynamic shared memory and, in checking mode, some of what lies after it.
    pub fn dynamic_shared(&self) -> *mut [u8] {
        let watched = if self.job.checking { 1024 } else { 0 };
        let bytes = (self.job.shape.shared_bytes as usize + watched).min(MAX_SHARED_BYTES + 1);
        ptr::slice_from_raw_parts_mut(self.work.dynamic_shared, bytes)
    }

    fn check_shared(&self) -> Result<(), Stop> {
        let (block, bytes) = (self.work.block_index, self.job.shape.shared_bytes);
        // SAFETY: only this thread uses the memory, and no kernel is running on it.
        let after = &unsafe { &*self.dynamic_shared() }[bytes as usize..];
        if after != &[CANARY; 1024][..after.len()] {
            return Err(Fault::SharedOverrun { block, bytes }.into());
        }
        Ok(())
    }

    /// Runs up to `count` blocks along x, ending with the first that waits. Returns how many
    /// started, and whether the last did wait.
    fn run_row(&mut self, count: u32) -> Result<(u64, bool), Stop> {
        let first = self.work.block_index[0];
        (self.work.blocks, self.work.thread_index) = (count, [0; 3]);
        let [width, height, depth] = self.work.block;
        let mut used = 0;
        while self.work.thread_index[2] < depth {
            let context = self.start(used)?;
            // SAFETY: the fibre is not running.
            let Context {
                operation, work, ..
            } = unsafe { &*context };
            if *operation == abi::EXIT {
                break;
            }
            let [x, y, z] = work.thread_index;
            (self.work.blocks, self.work.block_index[0]) = (1, work.block_index[0]);
            self.work.thread_index = match () {
                () if x + 1 < width => [x + 1, y, z],
                () if y + 1 < height => [0, y + 1, z],
                () => [0, 0, z + 1],
            };
            let thread = (x + width * (y + height * z)) as usize;
            // SAFETY: this fibre is not started again until the block has finished.
            unsafe { self.fibres.warps[thread / LANES].admit(thread % LANES, context) };
            used += 1;
        }
        if used == 0 {
            return Ok((count.into(), false));
        }
        Ok(((self.work.block_index[0] - first + 1).into(), true))
    }

    /// Runs `self.work` on an idle fibre, until a thread waits or all have exited.
    fn start(&mut self, index: usize) -> Result<*mut Context, Stop> {
        // SAFETY: each waiting thread takes one fibre, so `index` is below `MAX_THREADS`. The
        // context is initialised here before its first use.
        unsafe {
            let context = self.fibres.contexts.start().cast::<Context>().add(index);
            if index == self.fibres.stacks.len() {
                let stack =
                    Stack::new(index).map_err(|error| Stop::Failed(Fault::NoMemory(error)))?;
                context.write(Context::new(self.work));
                stack.start(&mut *context);
                self.fibres.stacks.push(stack);
            }
            (*context).work = self.work;
            (*context).entry = Some(self.job.entry);
            (*context).next = self.home;
            self.switch_to(context)?;
            Ok(context)
        }
    }

    /// Goes on with the block in `fibres`, all of whose threads have waited or exited. Returns its
    /// pace if it stalls. That is `Running` if some of its threads have ended meanwhile.
    pub fn resume(&mut self, block: [u32; 3]) -> Result<Option<Pace>, Stop> {
        self.work.block_index = block;
        let warps = (self.job.shape.threads() as usize).div_ceil(LANES);
        let live = |fibres: &Fibres| {
            fibres.warps[..warps]
                .iter()
                .map(Warp::live_lanes)
                .sum::<u32>()
        };
        let (mut polls, mut spins, started) = (0, 0, live(&self.fibres));
        loop {
            let (mut slowest, mut fastest) = (None, Pace::Spinning);
            for index in 0..warps {
                if let Some(pace) = self.take_turn(index)? {
                    (slowest, fastest) = (slowest.max(Some(pace)), fastest.min(pace));
                }
            }
            if let Some(slowest) = slowest {
                if self.job.abandoned.load(Ordering::Relaxed) {
                    return Err(Stop::Abandoned);
                }
                polls += u32::from(slowest != Pace::Running);
                spins = if fastest == Pace::Spinning {
                    spins + 1
                } else {
                    0
                };
                if polls == SLICE.0 || spins == SLICE.1 {
                    let stalled = if spins == SLICE.1 {
                        Pace::Spinning
                    } else {
                        Pace::Polling
                    };
                    return Ok(Some(if live(&self.fibres) < started {
                        Pace::Running
                    } else {
                        stalled
                    }));
                }
                continue;
            }
            let warps = &mut self.fibres.warps[..warps];
            if warps.iter().all(Warp::is_finished) {
                return self.check_shared().map(|()| None);
            }
            if let Some((context, absent)) = warps.iter().find_map(Warp::stuck) {
                return Err(Stop::Failed(Fault::Deadlock {
                    at: position(&context.work),
                    mask: context.mask,
                    absent,
                }));
            }
            let votes = warps.iter().map(Warp::votes).sum();
            warps.iter_mut().for_each(|warp| warp.release(votes));
        }
    }

    /// Runs a warp until it needs the others. Returns its pace if it could go on without them.
    fn take_turn(&mut self, index: usize) -> Result<Option<Pace>, Stop> {
        for _ in 0..TURN {
            if self.fibres.warps[index].is_ready() {
                let head = self.fibres.warps[index].chain(self.home);
                // SAFETY: the chain is of waiting fibres, and ends at `home`.
                unsafe { self.switch_to(head)? };
            }
            let warp = &mut self.fibres.warps[index];
            match warp.settle(self.desperate) {
                Pace::Running if warp.makes_way() => break,
                Pace::Running if warp.is_ready() => {}
                Pace::Running => return Ok(None),
                pace => return Ok(Some(pace)),
            }
        }
        Ok(Some(Pace::Running))
    }

    /// # Safety
    ///
    /// `head` starts a chain of suspended fibres that ends at `home`.
    unsafe fn switch_to(&mut self, head: *mut Context) -> Result<(), Stop> {
        // SAFETY: `home` and `landing` outlive the scheduler.
        unsafe {
            (*self.home).next = head;
            fibre::switch(self.home.cast(), 0, 0, 0, 0);
            match (*self.landing).crash {
                None => Ok(()),
                Some((signal, address)) => Err(Stop::Failed(self.explain(signal, address))),
            }
        }
    }

    #[cold]
    fn explain(&self, signal: i32, address: usize) -> Fault {
        REPORT.take().unwrap_or_else(|| match signal {
            libc::SIGFPE => Fault::Division,
            libc::SIGILL => Fault::BadInstruction,
            _ if self.fibres.stacks.iter().any(|stack| stack.holds(address)) => {
                Fault::StackOverflow
            }
            _ => Fault::BadAddress(address),
        })
    }
}

fn position(work: &Work) -> Position {
    Position {
        block: work.block_index,
        thread: work.thread_index,
    }
}

/// The image's `fault`.
unsafe extern "C" fn report(
    work: *mut Work,
    assertion: *const c_char,
    file: *const c_char,
    line: u32,
) {
    // SAFETY: the image passes its own work, and either C strings or nulls. The frames that are
    // abandoned own nothing.
    unsafe {
        let at = position(&*work);
        let text = |text| CStr::from_ptr(text).to_string_lossy().into_owned();
        REPORT.set(Some(match (assertion.is_null(), file.is_null()) {
            (true, _) => Fault::Trap(at),
            (false, true) => Fault::Edge(at, text(assertion)),
            (false, false) => Fault::Assertion {
                at,
                text: text(assertion),
                file: text(file),
                line,
            },
        }));
        signals::crash();
    }
}
