//! The two times when no runtime may be called: while the process exits, and in a forked child.
//!
//! Exit handlers tear the vendor's runtime down under whichever threads still run, and a child has
//! the parent's locks and handles without its threads. From then on calls fail and drops leak.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError, Weak};
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

const RUNNING: u8 = 0;
const EXITING: u8 = 1;
const FORKED: u8 = 2;

type LastWord = (&'static str, fn());

static STATE: AtomicU8 = AtomicU8::new(RUNNING);
static CALLS: AtomicUsize = AtomicUsize::new(0);
static WATCHED: Mutex<Vec<Weak<dyn Watched>>> = Mutex::new(Vec::new());
static LAST_WORDS: Mutex<Vec<LastWord>> = Mutex::new(Vec::new());

/// Fails if runtimes are out of bounds.
#[inline]
pub(crate) fn check() -> Result<()> {
    match STATE.load(SeqCst) {
        RUNNING => Ok(()),
        state => Err(unavailable(state)),
    }
}

#[cold]
fn unavailable(state: u8) -> Error {
    let message = match state {
        FORKED => {
            "this process was forked after a device had been opened, and a runtime does not survive that; open devices after the fork, or start the child with exec"
        }
        _ => "the process is exiting",
    };
    Error::new(ErrorKind::Unavailable, message)
}

/// Takes a lock, unless this is a forked child, where its holder may be gone. No lock of ours is
/// held around users' code, so poison carries no meaning.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    check()?;
    let guard = mutex.lock().unwrap_or_else(PoisonError::into_inner);
    // Once the exit has seen a watched lock free, whoever takes it next is turned away.
    check().map(|()| guard)
}

/// Like [`lock`], for one who has better things to do than to wait.
pub(crate) fn try_lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    let guard = match mutex.try_lock() {
        Err(TryLockError::WouldBlock) => return None,
        Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        Ok(guard) => guard,
    };
    check().is_ok().then_some(guard)
}

/// A call into a runtime, which the exit waits for.
pub(crate) struct Call(());

impl Call {
    #[inline]
    pub fn begin() -> Result<Self> {
        CALLS.fetch_add(1, SeqCst);
        let call = Self(());
        check().map(|()| call)
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        CALLS.fetch_sub(1, SeqCst);
    }
}

/// A lock that the exit waits for, so that its holder needs no [`Call`].
pub(crate) trait Watched: Send + Sync {
    fn is_locked(&self) -> bool;
}

pub(crate) fn watch(watched: Weak<dyn Watched>) -> Result<()> {
    let mut all = lock(&WATCHED)?;
    if all.len() == all.capacity() {
        all.retain(|watched| watched.strong_count() > 0);
    }
    all.push(watched);
    Ok(())
}

/// Has the exit call `settle`, once for each `name`: after our other calls have been stopped, and
/// before the vendors' own exit handlers. It is the only time that a runtime is called in the exit.
#[cfg(all(unix, any(feature = "hip", feature = "offload")))]
pub(crate) fn at_exit(name: &'static str, settle: fn()) -> Result<()> {
    let mut all = lock(&LAST_WORDS)?;
    if all.iter().all(|(known, _)| *known != name) {
        all.push((name, settle));
    }
    Ok(())
}

/// Holds the exit up while `busy`, and says whether that ended. Bounded, as a kernel may never end.
pub(crate) fn outwait(mut busy: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while busy() {
        if start.elapsed() > Duration::from_secs(2) {
            return false;
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    true
}

/// Runs work that may start a vendor library, then installs the hooks.
///
/// Exit handlers run newest first, so ours has to be registered again after each library's own.
pub(crate) fn starting<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    /// A process has few libraries to start, and each registration is kept until it ends.
    const MOST_HOOKS: usize = 4096;
    static HOOKS: AtomicUsize = AtomicUsize::new(0);
    let _call = Call::begin()?;
    let result = work();
    let hooks = HOOKS.fetch_add(1, Relaxed);
    if hooks < MOST_HOOKS {
        install_hooks(hooks == 0);
    }
    result
}

#[cfg(unix)]
fn install_hooks(first: bool) {
    extern "C" fn exiting() {
        let stopped = STATE.compare_exchange(RUNNING, EXITING, SeqCst, SeqCst);
        if stopped.is_err() {
            return;
        }
        let all = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
        let mut watched: Vec<_> = all.iter().filter_map(Weak::upgrade).collect();
        outwait(|| {
            watched.retain(|lock| lock.is_locked());
            !watched.is_empty() || CALLS.load(SeqCst) > 0
        });
        let last_words = LAST_WORDS.lock().unwrap_or_else(PoisonError::into_inner);
        last_words.iter().for_each(|(_, settle)| settle());
    }

    extern "C" fn forked() {
        STATE.store(FORKED, SeqCst);
    }

    // SAFETY: neither handler unwinds, and the child's only stores to an atomic.
    unsafe {
        libc::atexit(exiting);
        if first {
            libc::pthread_atfork(None, None, Some(forked));
        }
    }
}

#[cfg(not(unix))]
fn install_hooks(_first: bool) {}

/// Tells threads apart. Unlike `thread::current`, it works while thread-locals are being destroyed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ThreadToken(usize);

impl ThreadToken {
    #[inline]
    pub fn current() -> Self {
        thread_local!(static MARK: u8 = const { 0 });
        Self(MARK.with(|mark| std::ptr::from_ref(mark).addr()))
    }
}

/// Whether a switch such as `GPU_LAUNCH_BLOCKING` is on.
pub(crate) fn switch(variable: &str) -> bool {
    let value = std::env::var(variable)
        .unwrap_or_default()
        .trim()
        .to_ascii_lowercase();
    !matches!(value.as_str(), "" | "0" | "off" | "false" | "no")
}
