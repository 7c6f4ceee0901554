//! Queues, their events and their host functions.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use offload_sys::*;

use super::generation::{Table, call};
use super::status::output;
use crate::backend::HostFn;
use crate::{Error, ErrorKind, Result, process};

/// A wait that sleeps wakes some 20 µs late. After this long, that no longer matters.
const POLLING: Duration = Duration::from_micros(200);
/// How often a queue is checked for a fault while host functions wait on it.
const WATCHING: Duration = Duration::from_millis(50);

/// What a [`RawStream`](crate::backend::RawStream) points to.
pub(super) struct Queue {
    /// Locked for each call on it. Two threads in liboffload at once can make a query follow a null
    /// pointer, as seen on 24 with the AMD plugin.
    handle: Mutex<ol_queue_handle_t>,
    /// CUDA never calls a host function after a fault, so they wait here, where we still can.
    functions: Mutex<VecDeque<HostFn>>,
    /// Held while enqueueing too, which keeps `functions` in the queue's own order.
    watch: Mutex<Watch>,
    /// A kernel's fault on the host device, until a wait reports it.
    fault: Mutex<Option<Error>>,
}

// SAFETY: liboffload's handles belong to no thread, and this one is behind a lock.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

#[derive(Default)]
struct Watch {
    running: bool,
    queue_destroyed: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Queue {
    pub fn new(handle: ol_queue_handle_t) -> Self {
        Self {
            handle: Mutex::new(handle),
            functions: Mutex::default(),
            watch: Mutex::default(),
            fault: Mutex::default(),
        }
    }

    /// Makes one call on the queue, with no other under way.
    #[inline]
    pub fn with<T>(&self, call: impl FnOnce(ol_queue_handle_t) -> T) -> T {
        call(*lock(&self.handle))
    }

    pub fn fail(&self, fault: Error) {
        lock(&self.fault).get_or_insert(fault);
    }

    /// Whether the work so far has succeeded.
    fn health(&self) -> Result<()> {
        lock(&self.fault).clone().map_or(Ok(()), Err)
    }

    /// # Safety
    ///
    /// The queue must live until it is idle.
    pub unsafe fn enqueue(self: &Arc<Self>, table: &'static Table, function: HostFn) -> Result<()> {
        unsafe extern "C" fn run_next(queue: *mut c_void) {
            // SAFETY: the queue is not idle until this returns.
            let queue = unsafe { &*queue.cast::<Queue>() };
            let next = lock(&queue.functions).pop_front();
            if let Some(function) = next {
                function(queue.health());
            }
        }

        let mut watch = lock(&self.watch);
        if !watch.running {
            let queue = Arc::clone(self);
            let thread = std::thread::Builder::new().name("gpu-offload-watch".into());
            thread.spawn(move || queue.watch(table)).map_err(|error| {
                Error::new(
                    ErrorKind::OutOfMemory,
                    format!("cannot start a thread: {error}"),
                )
            })?;
            watch.running = true;
        }
        lock(&self.functions).push_back(function);
        let data = Arc::as_ptr(self).cast_mut().cast();
        // SAFETY: the queue is live, and is the data that the callback expects.
        let queued = unsafe {
            self.with(|queue| call!(table, olLaunchHostFunction(queue, Some(run_next), data)))
        };
        queued.inspect_err(|_| {
            let unqueued = lock(&self.functions).pop_back();
            drop(unqueued);
        })
    }

    /// # Safety
    ///
    /// The queue must be live.
    #[inline]
    pub unsafe fn is_idle(&self, table: &Table) -> Result<bool> {
        // SAFETY: the contract is the same.
        let idle = unsafe { self.with(|queue| table.is_idle(queue)) }
            .inspect_err(|error| self.give_up(error))?;
        match idle.then(|| lock(&self.fault).take()).flatten() {
            Some(fault) => Err(fault),
            None => Ok(idle),
        }
    }

    /// # Safety
    ///
    /// The queue must be live.
    pub unsafe fn wait(&self, table: &Table) -> Result<()> {
        let start = Instant::now();
        // SAFETY: the queue is live, and the event is used only here.
        unsafe {
            while start.elapsed() < POLLING {
                if self.is_idle(table)? {
                    return Ok(());
                }
            }
            // `olSyncQueue` would hold the queue's lock, and so stall every thread that adds to it.
            let event = self.record(table, false)?;
            event
                .wait(table)
                .and(call!(table, olDestroyEvent(event.handle)))
        }
    }

    /// # Safety
    ///
    /// The queue must be live.
    pub unsafe fn record(&self, table: &Table, timed: bool) -> Result<Event<'_>> {
        // SAFETY: the contract is the same.
        let handle = unsafe { self.with(|queue| table.create_event(queue, timed)) }
            .inspect_err(|error| self.give_up(error))?;
        Ok(Event {
            handle,
            queue: self,
            health: self.health(),
            is_past: AtomicBool::new(false),
        })
    }

    /// # Safety
    ///
    /// The queue and the event must be live.
    pub unsafe fn wait_for(&self, table: &Table, event: &Event<'_>) -> Result<()> {
        let mut handle = event.handle;
        // SAFETY: the list holds the one event that it is said to.
        unsafe { self.with(|queue| call!(table, olWaitEvents(queue, &raw mut handle, 1))) }?;
        if let Err(fault) = &event.health {
            self.fail(fault.clone());
        }
        Ok(())
    }

    /// A program that only awaits a future makes no call that could notice a fault, so this does.
    fn watch(&self, table: &Table) {
        loop {
            std::thread::sleep(WATCHING);
            let mut watch = lock(&self.watch);
            let wanted = !watch.queue_destroyed && !lock(&self.functions).is_empty();
            let Some(_call) = process::Call::begin().ok().filter(|_| wanted) else {
                watch.running = false;
                return;
            };
            // SAFETY: the queue is not destroyed while the lock is held.
            if let Err(error) = unsafe { self.with(|queue| table.is_idle(queue)) } {
                drop(watch);
                self.give_up(&error);
            }
        }
    }

    /// Whether the queue still exists and has work.
    pub fn is_busy(&self, table: &Table) -> bool {
        let (Ok(watch), Ok(handle)) = (self.watch.try_lock(), self.handle.try_lock()) else {
            return true;
        };
        // SAFETY: the queue is not destroyed while the lock is held.
        !watch.queue_destroyed && matches!(unsafe { table.is_idle(*handle) }, Ok(false))
    }

    /// # Safety
    ///
    /// The queue must be idle, its events gone, and neither used again.
    pub unsafe fn destroy(&self, table: &Table) -> Result<()> {
        lock(&self.watch).queue_destroyed = true;
        // SAFETY: the contract is the same.
        unsafe { self.with(|queue| call!(table, olDestroyQueue(queue))) }
    }

    /// Calls the host functions that a lost device never will.
    #[cold]
    fn give_up(&self, error: &Error) {
        if error.kind() == ErrorKind::DeviceLost {
            let functions = std::mem::take(&mut *lock(&self.functions));
            functions
                .into_iter()
                .for_each(|function| function(Err(error.clone())));
        }
    }
}

/// What a [`RawEvent`](crate::backend::RawEvent) points to. liboffload reads the queue when it is
/// asked about the event, so the queue has to live longer.
pub(super) struct Event<'a> {
    pub handle: ol_event_handle_t,
    queue: &'a Queue,
    /// The host device finishes work as it is queued, so its outcome is known when this is recorded.
    health: Result<()>,
    /// It has been seen to be complete.
    is_past: AtomicBool,
}

impl Event<'_> {
    /// # Safety
    ///
    /// The event must be live.
    pub unsafe fn wait(&self, table: &Table) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { call!(table, olSyncEvent(self.handle)) }
            .inspect_err(|error| self.queue.give_up(error))?;
        self.is_past.store(true, SeqCst);
        // The queue need not report the same fault again.
        self.health
            .clone()
            .inspect_err(|_| *lock(&self.queue.fault) = None)
    }

    /// Whether it has been waited for, or its queue has been seen idle since it was recorded.
    ///
    /// # Safety
    ///
    /// The event must be live.
    pub unsafe fn is_known_past(&self, table: &Table) -> Result<bool> {
        // SAFETY: the queue outlives the event.
        if !self.is_past.load(SeqCst) && unsafe { self.queue.is_idle(table) }? {
            self.is_past.store(true, SeqCst);
        }
        Ok(self.is_past.load(SeqCst))
    }

    /// # Safety
    ///
    /// The event must be live.
    pub unsafe fn is_complete(&self, table: &Table) -> Result<bool> {
        self.health.clone()?;
        // SAFETY: the call writes one `bool`.
        output(false, |out| unsafe {
            self.queue.with(|_| {
                call!(
                    table,
                    olGetEventInfo(self.handle, OL_EVENT_INFO_IS_COMPLETE, 1, out.cast())
                )
            })
        })
    }
}
