//! Tells how far a build has got.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use crate::report::note;

const REMINDER: Duration = Duration::from_secs(10);

pub struct Progress {
    done: AtomicUsize,
    total: usize,
    quiet: bool,
}

/// Until it is dropped, it says now and then that it is still going.
pub struct Step<'a> {
    progress: &'a Progress,
    name: String,
    start: Instant,
    _alive: Sender<()>,
}

impl Progress {
    pub fn new(total: usize, quiet: bool) -> Self {
        Self {
            done: 0.into(),
            total,
            quiet,
        }
    }

    pub fn start(&self, name: String) -> Step<'_> {
        let ((alive, ended), start, shown) = (channel(), Instant::now(), name.clone());
        let remind = move || {
            while ended.recv_timeout(REMINDER) == Err(RecvTimeoutError::Timeout) {
                note(format_args!(
                    "      {shown}: {} s so far",
                    start.elapsed().as_secs()
                ));
            }
        };
        // A build goes on without its reminders.
        let _ = (!self.quiet).then(|| std::thread::Builder::new().spawn(remind));
        Step {
            progress: self,
            name,
            start,
            _alive: alive,
        }
    }
}

impl Step<'_> {
    pub fn finish(self, had_compiler: bool) {
        let Progress { done, total, quiet } = self.progress;
        let done = done.fetch_add(1, Ordering::Relaxed) + 1;
        let outcome = match had_compiler {
            true => format!("{:.1} s", self.start.elapsed().as_secs_f32()),
            false => "no compiler".into(),
        };
        if !quiet {
            note(format_args!("[{done}/{total}] {}: {outcome}", self.name));
        }
    }
}
