//! Streams and events.
//!
//! A stream's thread runs its jobs in order. A caller that waits runs them itself if that thread has
//! not got to them yet, which spares a launch-and-wait two trips through the system's scheduler.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{hint, mem};

use super::library::Kernel;
use super::shape::Shape;
use super::{block, check, machine, memory};
use crate::backend::{Fill, HostFn, RawKernel, Transfer};
use crate::{Error, ErrorKind, Result};

/// How long a thread looks for news before it sleeps: about what sleeping and waking would cost.
const SPIN: Duration = Duration::from_micros(30);
/// A stream's thread ends after this long with no job.
const IDLE: Duration = Duration::from_secs(1);
/// The jobs that a stream holds without allocating.
const USUAL_JOBS: usize = 1024;
/// Past this many, the caller waits, as it does on a GPU, rather than fill the memory.
const MAX_JOBS: u64 = 1 << 16;
/// A copy or a fill of this size takes no longer than queueing it.
const TRIVIAL_BYTES: usize = 16 << 10;

pub(super) enum Job {
    /// Its arguments are the next `argument_bytes` of the queue's.
    Launch {
        kernel: RawKernel,
        shape: Shape,
        argument_bytes: usize,
        checking: bool,
    },
    Copy(Transfer),
    Fill(Fill),
    Host(HostFn),
    Record(Arc<Event>),
    Wait(Arc<Event>),
}

impl Job {
    fn is_trivial(&self) -> bool {
        match self {
            Self::Copy(Transfer { bytes, .. }) | Self::Fill(Fill { bytes, .. }) => {
                *bytes <= TRIVIAL_BYTES
            }
            Self::Record(_) => true,
            Self::Wait(event) => event.outcome.get().is_some(),
            Self::Launch { .. } | Self::Host(_) => false,
        }
    }
}

/// A failure that a stream has yet to report.
struct Failure {
    error: Error,
    /// The job that failed.
    ticket: u64,
    reported: AtomicBool,
}

pub(super) struct Event {
    queue: Arc<Queue>,
    /// Set under the queue's lock, before anyone else has the event.
    ticket: AtomicU64,
    outcome: OnceLock<(Instant, Option<Arc<Failure>>)>,
}

impl Event {
    /// Waits, and spares the stream from reporting the same failure again.
    pub fn synchronize(&self) -> Result<()> {
        self.wait().map_or(Ok(()), |failure| {
            failure.reported.store(true, Ordering::Relaxed);
            Err(failure.error.clone())
        })
    }

    pub fn query(&self) -> Result<bool> {
        self.outcome
            .get()
            .map_or(Ok(false), |_| self.synchronize().map(|()| true))
    }

    pub fn time(&self) -> Option<Instant> {
        self.outcome.get().map(|&(time, _)| time)
    }

    fn wait(&self) -> Option<&Failure> {
        drop(self.queue.wait(self.ticket.load(Ordering::Relaxed)));
        self.outcome.get()?.1.as_deref()
    }
}

/// Jobs are numbered from 1, so a job has run once `finished` reaches its ticket.
#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    /// These two change only under the lock, and are atomic so that they can be watched without it.
    queued: AtomicU64,
    finished: AtomicU64,
    work_arrived: Condvar,
    work_finished: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    arguments: VecDeque<u8>,
    /// Holds the running job's arguments in one piece.
    scratch: Vec<u8>,
    running: bool,
    failure: Option<Arc<Failure>>,
    thread: Option<JoinHandle<()>>,
    thread_asleep: bool,
    /// The lowest ticket that a sleeping caller waits for.
    awaited: Option<u64>,
    closed: bool,
}

impl State {
    fn unreported(&self) -> Option<&Arc<Failure>> {
        self.failure
            .as_ref()
            .filter(|failure| !failure.reported.load(Ordering::Relaxed))
    }

    fn report(&mut self, ticket: u64) -> Result<()> {
        match self.failure.take_if(|failure| failure.ticket <= ticket) {
            Some(failure) if !failure.reported.swap(true, Ordering::Relaxed) => {
                Err(failure.error.clone())
            }
            _ => Ok(()),
        }
    }
}

type Guard<'a> = MutexGuard<'a, State>;

impl Queue {
    fn lock(&self) -> Guard<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn queued(&self) -> u64 {
        self.queued.load(Ordering::Acquire)
    }

    fn finished(&self) -> u64 {
        self.finished.load(Ordering::Acquire)
    }

    fn wake_thread(&self, state: &mut State) {
        if mem::take(&mut state.thread_asleep) {
            self.work_arrived.notify_one();
        }
    }

    /// Runs the first job, without the lock. Nobody else is running one.
    fn run_next<'a>(&'a self, mut state: Guard<'a>) -> Guard<'a> {
        let Some(job) = state.jobs.pop_front() else {
            return state;
        };
        let mut arguments = mem::take(&mut state.scratch);
        if let Job::Launch { argument_bytes, .. } = job {
            let (front, back) = state.arguments.as_slices();
            let split = front.len().min(argument_bytes);
            arguments.clear();
            arguments.extend_from_slice(&front[..split]);
            arguments.extend_from_slice(&back[..argument_bytes - split]);
            state.arguments.drain(..argument_bytes);
        }
        let earlier = state.unreported().cloned();
        state.running = true;
        drop(state);

        // SAFETY: `Stream::push` has the caller's promise that the job is sound to run.
        let result = unsafe { run(job, &arguments, earlier) };

        let mut state = self.lock();
        let ticket = self.finished() + 1;
        if let (Err(error), None) = (result, state.unreported()) {
            state.failure = Some(Arc::new(Failure {
                error,
                ticket,
                reported: AtomicBool::new(false),
            }));
        }
        (state.running, state.scratch) = (false, arguments);
        self.finished.store(ticket, Ordering::Release);
        if state
            .awaited
            .take_if(|awaited| *awaited <= ticket)
            .is_some()
        {
            self.work_finished.notify_all();
        }
        state
    }

    fn serve(&self) {
        let mut state = self.lock();
        while !state.closed {
            if !state.running && !state.jobs.is_empty() {
                state = self.run_next(state);
                continue;
            }
            let seen = self.queued();
            drop(state);
            let arrived = spin_until(|| self.queued() != seen);
            state = self.lock();
            if !arrived && !state.closed && (state.running || state.jobs.is_empty()) {
                state.thread_asleep = true;
                let slept = self.work_arrived.wait_timeout(state, IDLE);
                let (woken, sleep) = slept.unwrap_or_else(PoisonError::into_inner);
                state = woken;
                if sleep.timed_out() && state.jobs.is_empty() {
                    (state.thread, state.thread_asleep) = (None, false);
                    return;
                }
            }
        }
    }

    fn wait(&self, ticket: u64) -> Guard<'_> {
        let mut state = self.lock();
        let mut patient = true;
        while self.finished() < ticket {
            // A host function may expect to be on another thread than the one that waits for it,
            // and a chain of waits for other streams must not nest.
            let suitable = !matches!(state.jobs.front(), None | Some(Job::Host(_) | Job::Wait(_)));
            if suitable && !state.running && block::can_run_here() {
                state = self.run_next(state);
                continue;
            }
            self.hand_over(&mut state);
            if mem::take(&mut patient) {
                drop(state);
                spin_until(|| self.finished() >= ticket);
                state = self.lock();
            } else {
                state.awaited = Some(state.awaited.map_or(ticket, |other| other.min(ticket)));
                state = self
                    .work_finished
                    .wait(state)
                    .unwrap_or_else(PoisonError::into_inner);
            }
        }
        self.hand_over(&mut state);
        state
    }

    /// The stream's thread may have gone to sleep while a caller ran a job.
    fn hand_over(&self, state: &mut State) {
        if !state.running && !state.jobs.is_empty() {
            self.wake_thread(state);
        }
    }
}

/// # Safety
///
/// The job's kernel and memory are live, and a launch is sound for these arguments.
unsafe fn run(job: Job, arguments: &[u8], earlier: Option<Arc<Failure>>) -> Result<()> {
    // SAFETY: the caller's promises.
    unsafe {
        match job {
            Job::Launch {
                kernel,
                shape,
                checking,
                ..
            } => {
                let kernel = &*kernel.as_ptr::<Kernel>();
                if checking {
                    check::launch(kernel, shape, arguments)?;
                } else {
                    kernel
                        .execute(shape, arguments, false)
                        .map_err(|fault| kernel.failure(fault))?;
                }
            }
            Job::Copy(transfer) => memory::copy(transfer),
            Job::Fill(fill) => memory::fill(fill),
            Job::Host(function) => {
                function(earlier.map_or(Ok(()), |failure| Err(failure.error.clone())))
            }
            Job::Record(event) => _ = event.outcome.set((Instant::now(), earlier)),
            Job::Wait(event) => event
                .wait()
                .map_or(Ok(()), |failure| Err(failure.error.clone()))?,
        }
    }
    Ok(())
}

fn spin_until(done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    // With one core, whoever we are waiting for needs this one.
    while machine::cores() > 1 && start.elapsed() < SPIN {
        for _ in 0..16 {
            if done() {
                return true;
            }
            hint::spin_loop();
        }
    }
    done()
}

/// Its thread starts when a job needs one.
#[derive(Default)]
pub(super) struct Stream(Arc<Queue>);

impl Stream {
    /// # Safety
    ///
    /// The job's kernel and memory stay live until it has run, and a launch is sound.
    pub unsafe fn push(&self, job: Job, arguments: &[u8]) -> Result<()> {
        let queue = &self.0;
        let mut state = queue.lock();
        if queue.queued() - queue.finished() >= MAX_JOBS {
            let half = queue.queued() - MAX_JOBS / 2;
            drop(state);
            state = queue.wait(half);
        }
        let now = queue.queued() == queue.finished() && job.is_trivial();
        if !now && state.thread.is_none() {
            self.start_thread(&mut state)?;
        }
        let ticket = queue.queued() + 1;
        if let Job::Record(event) = &job {
            event.ticket.store(ticket, Ordering::Relaxed);
        }
        state.jobs.push_back(job);
        state.arguments.extend(arguments);
        queue.queued.store(ticket, Ordering::Release);
        if now {
            state = queue.run_next(state);
        }
        queue.hand_over(&mut state);
        Ok(())
    }

    fn start_thread(&self, state: &mut State) -> Result<()> {
        let queue = Arc::clone(&self.0);
        let thread = thread::Builder::new()
            .name("gpu-cpu-stream".into())
            .spawn(move || queue.serve());
        let failed = |error| {
            Error::new(
                ErrorKind::OutOfMemory,
                format!("cannot start a thread for a CPU stream: {error}"),
            )
        };
        state.thread = Some(thread.map_err(failed)?);
        state.jobs.reserve(USUAL_JOBS);
        state.arguments.reserve(64 * USUAL_JOBS);
        Ok(())
    }

    pub fn record(&self) -> Result<Arc<Event>> {
        let event = Arc::new(Event {
            queue: Arc::clone(&self.0),
            ticket: AtomicU64::new(0),
            outcome: OnceLock::new(),
        });
        // SAFETY: the job uses no memory but the event's.
        unsafe { self.push(Job::Record(Arc::clone(&event)), &[])? };
        Ok(event)
    }

    pub fn synchronize(&self) -> Result<()> {
        let ticket = self.0.queued();
        self.0.wait(ticket).report(ticket)
    }

    pub fn query(&self) -> Result<bool> {
        let ticket = self.0.queued();
        if self.0.finished() < ticket {
            return Ok(false);
        }
        self.0.lock().report(ticket).map(|()| true)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.closed = true;
        self.0.wake_thread(&mut state);
        let thread = state.thread.take();
        drop(state);
        if let Some(thread) = thread.filter(|thread| thread.thread().id() != thread::current().id())
        {
            _ = thread.join();
        }
    }
}
