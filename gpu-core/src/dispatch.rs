//! Threads that run jobs, and the one for what a runtime's callback may not do itself, such as
//! calling that runtime.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::mpsc::{SendError, Sender, channel};
use std::time::Duration;

use crate::{Error, ErrorKind, Result, process};

pub(crate) type Job = Box<dyn FnOnce() + Send>;

static INBOX: Mutex<Option<Sender<Job>>> = Mutex::new(None);

/// Starts a thread that sleeps while it has no job, and ends once its inbox has been dropped.
pub(crate) fn worker(name: &str) -> Result<Sender<Job>> {
    let (inbox, jobs) = channel::<Job>();
    let serve = || {
        jobs.into_iter()
            .for_each(|job| drop(catch_unwind(AssertUnwindSafe(job))))
    };
    match std::thread::Builder::new()
        .name(name.to_owned())
        .spawn(serve)
    {
        Ok(_) => Ok(inbox),
        Err(error) => Err(Error::new(
            ErrorKind::OutOfMemory,
            format!("cannot start a thread: {error}"),
        )),
    }
}

/// The inbox of the thread that serves callbacks, which starts on first need.
pub(crate) fn inbox() -> Result<Sender<Job>> {
    let mut inbox = process::lock(&INBOX)?;
    match &*inbox {
        Some(sender) => Ok(sender.clone()),
        None => Ok(inbox.insert(worker("gpu-core wake")?).clone()),
    }
}

/// Runs `job` on that thread. If there can be none, the job is leaked, since even its drop is not
/// safe here.
pub(crate) fn later(job: impl FnOnce() + Send + 'static) {
    match inbox() {
        Ok(inbox) => inbox
            .send(Box::new(job))
            .unwrap_or_else(|SendError(job)| std::mem::forget(job)),
        Err(_) => std::mem::forget(job),
    }
}

/// Lets that thread finish the jobs that it has, which may hold memory. A user's waker may be
/// keeping it, or be the caller, so the wait has a limit.
pub(crate) fn catch_up() -> Result<()> {
    let (sender, done) = channel::<()>();
    let Some(inbox) = process::lock(&INBOX)?.clone() else {
        return Ok(());
    };
    let _ = inbox.send(Box::new(move || drop(sender)));
    let _ = done.recv_timeout(Duration::from_secs(1));
    Ok(())
}

/// Runs a long job on a thread of its own, or here if none can be started.
pub(crate) fn apart(job: impl FnOnce() + Send + 'static) {
    match worker("gpu-core wait") {
        Ok(inbox) => inbox
            .send(Box::new(job))
            .unwrap_or_else(|SendError(job)| job()),
        Err(_) => job(),
    }
}
