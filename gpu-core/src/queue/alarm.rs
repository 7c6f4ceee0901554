//! Submits held work when the program falls silent.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// With the system's lateness in waking a thread, this keeps a hold under a millisecond.
const LONGEST_HOLD: Duration = Duration::from_micros(600);
/// The thread looks in this often after the last hold, since waking it costs the program a system call.
const IDLE_LOOKS: u32 = 8;
/// Then it sleeps, and after this long it ends.
const LINGER: Duration = Duration::from_millis(100);

const GONE: u8 = 0;
const AWAKE: u8 = 1;
const ASLEEP: u8 = 2;

/// Each stream has its own thread, since a submission can block behind that stream's work.
pub(super) struct Alarm {
    clock: Arc<Clock>,
    thread: Option<Thread>,
}

struct Clock {
    epoch: Instant,
    /// The latest deadline, in nanoseconds. It is odd while it stands.
    due: AtomicU64,
    watcher: AtomicU8,
    ring: Box<dyn Fn() + Send + Sync>,
}

impl Alarm {
    /// `ring` is called on another thread, and should ask again whether the alarm is due.
    pub fn new(ring: impl Fn() + Send + Sync + 'static) -> Self {
        let clock = Arc::new(Clock {
            epoch: Instant::now(),
            due: AtomicU64::new(0),
            watcher: AtomicU8::new(GONE),
            ring: Box::new(ring),
        });
        Self {
            clock,
            thread: None,
        }
    }

    /// Starts a hold. Returns false if there can be no thread to end it.
    pub fn set(&mut self, now: Instant) -> bool {
        let due = (now + LONGEST_HOLD).duration_since(self.clock.epoch);
        self.clock.due.store(due.as_nanos() as u64 | 1, SeqCst);
        match (self.clock.watcher.swap(AWAKE, SeqCst), &self.thread) {
            (AWAKE, _) => {}
            (ASLEEP, Some(thread)) => thread.unpark(),
            _ => {
                let (clock, builder) = (self.clock.clone(), thread::Builder::new());
                let spawned =
                    (builder.name("gpu-core hold".to_owned())).spawn(move || clock.watch());
                self.thread = spawned.ok().map(|handle| handle.thread().clone());
                if self.thread.is_none() {
                    self.clock.watcher.store(GONE, SeqCst);
                    self.clear();
                }
            }
        }
        self.thread.is_some()
    }

    pub fn clear(&self) {
        self.clock.due.fetch_and(!1, SeqCst);
    }

    pub fn is_due(&self) -> bool {
        self.clock.left(self.clock.due.load(SeqCst)) == Some(Duration::ZERO)
    }
}

impl Clock {
    fn left(&self, due: u64) -> Option<Duration> {
        (due & 1 == 1).then(|| Duration::from_nanos(due).saturating_sub(self.epoch.elapsed()))
    }

    fn watch(&self) {
        let (mut last, mut looks) = (0, 0);
        loop {
            let due = self.due.load(SeqCst);
            looks = if due == last { looks + 1 } else { 0 };
            last = due;
            match self.left(due) {
                Some(Duration::ZERO) => {
                    (self.ring)();
                    // The stream may be gone, or the process exiting.
                    let _ = self.due.compare_exchange(due, due & !1, SeqCst, SeqCst);
                }
                Some(left) => thread::sleep(left),
                None if looks < IDLE_LOOKS => thread::sleep(LONGEST_HOLD),
                None => {
                    self.watcher.store(ASLEEP, SeqCst);
                    if self.due.load(SeqCst) == due {
                        thread::park_timeout(LINGER);
                        if (self.watcher.compare_exchange(ASLEEP, GONE, SeqCst, SeqCst)).is_ok() {
                            return;
                        }
                    }
                    self.watcher.store(AWAKE, SeqCst);
                }
            }
        }
    }
}
