//! A thread for each communicator, which turns a wait for a lost peer into an error.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use gpu_core::{ErrorKind, Joint, Result};

use crate::nccl::Handle;
use crate::support::{lock, spawn, too_late};

const TICK: Duration = Duration::from_millis(10);
/// It sleeps for good after so many ticks with no work. Until then, queueing makes no system call.
const IDLE_TICKS: u32 = 100;
/// How long a drop waits for the library to end the communicator.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Watchdog {
    shared: Arc<Shared>,
    thread: Thread,
    /// Its sender goes with the thread.
    ended: Mutex<mpsc::Receiver<()>>,
}

struct Shared {
    joint: Joint,
    /// Held for each call of the library.
    turn: Mutex<()>,
    calling_since: Mutex<Option<Instant>>,
    is_dropped: AtomicBool,
}

/// The right to call the library with the handle.
pub(crate) struct Entry<'a> {
    shared: &'a Shared,
    _turn: MutexGuard<'a, ()>,
}

impl Watchdog {
    /// Takes over a live handle, which may be used only through [`enter`](Self::enter) from now on.
    pub unsafe fn new(handle: Handle, joint: Joint, limit: Duration) -> Result<Self> {
        let shared = Arc::new(Shared {
            joint,
            turn: Mutex::default(),
            calling_since: Mutex::default(),
            is_dropped: AtomicBool::new(false),
        });
        let (own, (sender, ended)) = (shared.clone(), mpsc::channel());
        let thread = spawn(move || {
            // SAFETY: the handle is live, and nothing else ends it.
            unsafe { own.guard(handle, limit) };
            drop((own, sender));
        })?;
        shared.joint.wake_for_work(thread.clone());
        Ok(Self {
            shared,
            thread,
            ended: Mutex::new(ended),
        })
    }

    pub fn joint(&self) -> &Joint {
        &self.shared.joint
    }

    pub fn enter(&self) -> Result<Entry<'_>> {
        let (shared, _turn) = (&*self.shared, lock(&self.shared.turn));
        shared.joint.check()?;
        *lock(&shared.calling_since) = Some(Instant::now());
        self.thread.unpark();
        Ok(Entry { shared, _turn })
    }
}

impl Entry<'_> {
    /// After any failure but a refusal, the communicator is of no more use. The first is the cause.
    pub fn leave(self, outcome: Result<()>) -> Result<()> {
        match &outcome {
            Err(error) if error.kind() != ErrorKind::InvalidArgument => {
                self.shared.joint.fail(error.clone())
            }
            _ => {}
        }
        self.shared.joint.check().and(outcome)
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        *lock(&self.shared.calling_since) = None;
    }
}

impl Shared {
    unsafe fn guard(&self, handle: Handle, limit: Duration) {
        let mut idle = 0;
        while self.joint.check().is_ok() {
            let is_dropped = self.is_dropped.load(Ordering::Acquire);
            let call = *lock(&self.calling_since);
            match call.into_iter().chain(self.joint.waiting_since()).min() {
                // SAFETY: the handle is live, and nobody is left to use it.
                None if is_dropped => return unsafe { handle.end(false) },
                None if idle == IDLE_TICKS => thread::park(),
                None => {
                    idle += 1;
                    thread::sleep(TICK);
                    continue;
                }
                Some(since) if since.elapsed() > limit => {
                    self.joint.fail(too_late("a collective", limit))
                }
                // SAFETY: the handle is live.
                Some(_) => match unsafe { handle.health() } {
                    Ok(()) => thread::sleep(TICK),
                    Err(error) => self.joint.fail(error),
                },
            }
            idle = 0;
        }
        // No call begins from here on. One that does not return by itself is waiting for a peer.
        let is_in_a_call = (0..20).all(|_| {
            thread::sleep(TICK);
            matches!(self.turn.try_lock(), Err(TryLockError::WouldBlock))
        });
        // SAFETY: the handle is live. Where nothing can interrupt that call, the abort does: the call
        // polls a flag that the abort sets before it stops the library's threads and frees anything.
        unsafe {
            if is_in_a_call && handle.interrupt() {
                drop(lock(&self.turn));
            }
            handle.end(true);
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, Ordering::Release);
        self.thread.unpark();
        self.shared.joint.release_graphs();
        let (ended, joint) = (lock(&self.ended), &self.shared.joint);
        // Queued work has the time limit. Ending has none of its own.
        while ended.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout)
            && joint.check().is_ok()
            && joint.waiting_since().is_some()
        {}
    }
}
