//! Errors, locks and time limits.

use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use gpu_core::{Device, Error, ErrorKind, Joint, Result};

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

pub(crate) fn unsupported(message: impl ToString) -> Error {
    Error::new(ErrorKind::Unsupported, message.to_string())
}

pub(crate) fn peer_lost(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::PeerLost, message)
}

pub(crate) fn too_late(what: &str, limit: Duration) -> Error {
    peer_lost(format!(
        "{what} did not finish within the time limit of {limit:?}: a rank has died, or has not made the same call"
    ))
}

/// No lock here guards anything that a panic could leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<thread::Thread> {
    let started = thread::Builder::new()
        .name("gpu-collectives".into())
        .spawn(work);
    let failed = |error| Error::new(ErrorKind::Io, format!("cannot start a thread: {error}"));
    started.map(|it| it.thread().clone()).map_err(failed)
}

/// Makes a call that waits for peers and cannot be interrupted, with the device current. Past the
/// limit, its thread is left behind.
pub(crate) fn within<T: Send + 'static>(
    (device, limit): (&Device, Duration),
    what: &str,
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (device, (sender, receiver)) = (device.clone(), mpsc::channel());
    spawn(move || drop(sender.send(device.with_current(call))))?;
    let outcome = receiver.recv_timeout(limit);
    Joint::precede_exit_handlers();
    outcome.unwrap_or_else(|_| Err(too_late(what, limit)))
}
