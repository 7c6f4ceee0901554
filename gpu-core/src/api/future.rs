//! Waiting as a `Future`, on any executor. The runtime calls back, so nothing polls.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use bytemuck::Pod;

use super::event::Event;
use super::stream::Stream;
use super::view::AsView;
use crate::order::Timeline;
use crate::queue::Operation;
use crate::{Error, ErrorKind, Result, dispatch, process};

/// Work that is already queued, as a future. Dropping it cancels nothing, and leaves any failure
/// for the stream's next wait to report.
///
/// ```
/// # async fn example(stream: gpu_core::Stream) -> gpu_core::Result<()> {
/// let buffer = stream.upload(&[1, 2, 3])?;
/// assert_eq!(stream.download_async(&buffer).await?, [1, 2, 3]);
/// # Ok(())
/// # }
/// # let mut future = std::pin::pin!(example(gpu_core::Device::open("cpu")?.stream()?));
/// # let mut context = std::task::Context::from_waker(std::task::Waker::noop());
/// # loop { if let std::task::Poll::Ready(result) = future.as_mut().poll(&mut context) { break result? } }
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[must_use = "the work runs anyway, but only awaiting this tells its result"]
pub struct Pending<T> {
    state: Arc<Mutex<State<T>>>,
    /// Keeps the work's failure until the future has yielded it.
    timeline: Arc<Timeline>,
}

enum State<T> {
    Waiting(Option<Waker>),
    Ready(Result<T>),
    Taken,
}

fn resolve<T>(state: &Mutex<State<T>>, result: Result<T>) {
    let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
    let before = std::mem::replace(&mut *state, State::Ready(result));
    drop(state);
    if let State::Waiting(Some(waker)) = before {
        waker.wake();
    }
}

impl<T: Send + 'static> Pending<T> {
    /// `prepare` gives an event of `timeline`, a stream that ends with it, and what makes the value once
    /// it has completed. If that is `slow`, it must not hold up other futures.
    fn after<F>(
        timeline: &Arc<Timeline>,
        slow: bool,
        prepare: impl FnOnce() -> Result<(Event, Stream, F)>,
    ) -> Self
    where
        F: FnOnce() -> Result<T> + Send + 'static,
    {
        let state = Arc::new(Mutex::new(State::Waiting(None)));
        let wanted = Arc::downgrade(&state);
        let started = prepare().and_then(|(event, stream, finish)| {
            let watcher = stream.clone();
            when_done(&stream, move |told| {
                let outcome = match told {
                    // Only a wait tells the back end that a fault has been seen.
                    Err(error) if error.kind() != ErrorKind::KernelFault => {
                        Err(watcher.shared().queues.runtime.observe(error))
                    }
                    _ => event.outcome(),
                };
                if !Arc::ptr_eq(watcher.queue().timeline(), event.timeline()) {
                    // It only waited for the event, whose own stream reports any failure.
                    let _ = watcher.synchronize();
                }
                drop((watcher, event));
                let Some(state) = wanted.upgrade() else {
                    return;
                };
                let resolve = move || resolve(&state, outcome.and_then(|()| finish()));
                if slow {
                    dispatch::apart(resolve)
                } else {
                    resolve()
                }
            })
        });
        if let Err(error) = started {
            resolve(&state, Err(error));
        }
        let timeline = timeline.clone();
        Self { state, timeline }
    }
}

/// Calls `done` on a thread of ours when the stream's work so far has finished. On a back end with no
/// callbacks it is called at once, on a thread of its own, and has to wait there.
fn when_done(stream: &Stream, done: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
    dispatch::inbox()?;
    // Shared with the callback, so that a failure to queue that drops nothing under the lock.
    let done = Arc::new(Mutex::new(Some(done)));
    let call = move |told| {
        let taken = process::lock(&done).ok().and_then(|mut done| done.take());
        taken.map_or((), |done| done(told))
    };
    let shared = call.clone();
    let callback = Operation::Notify(Box::new(|told| dispatch::later(move || shared(told))));
    match stream.queue().submit(callback, std::iter::empty()) {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            dispatch::apart(move || call(Ok(())))
        }
        queued => drop(queued?),
    }
    Ok(())
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let waker = context.waker().clone();
        let mut state = process::lock(&self.state)?;
        match std::mem::replace(&mut *state, State::Taken) {
            State::Ready(result) => {
                Poll::Ready(result.inspect_err(|error| self.timeline.reported(error)))
            }
            State::Taken => Poll::Ready(Err(Error::invalid(
                "the future was polled after it had completed",
            ))),
            State::Waiting(_) => {
                *state = State::Waiting(Some(waker));
                Poll::Pending
            }
        }
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pending")
    }
}

impl Stream {
    /// Like [`synchronize`](Self::synchronize), as a future for the work that is queued so far.
    pub fn completion(&self) -> Pending<()> {
        Pending::after(self.queue().timeline(), false, || {
            self.queue().outside_capture("a wait")?;
            Ok((self.signal(None, false)?, self.clone(), || Ok(())))
        })
    }

    /// Like [`download`](Self::download), as a future. It yields the elements as they are at this
    /// point of the stream, which takes as much device memory again until it completes.
    pub fn download_async<T: Pod + Send>(&self, from: &impl AsView<T>) -> Pending<Vec<T>> {
        let is_large = from.as_view().span.bytes > 1 << 20;
        Pending::after(self.queue().timeline(), is_large, || {
            self.queue().outside_capture("a download")?;
            let mut snapshot = self.alloc(from.as_view().len())?;
            self.copy(&mut snapshot, from)?;
            let download = move || snapshot.device().stream()?.download(&snapshot);
            Ok((self.signal(None, false)?, self.clone(), download))
        })
    }
}

impl Event {
    /// Like [`synchronize`](Self::synchronize), as a future.
    pub fn completion(&self) -> Pending<()> {
        Pending::after(self.timeline(), false, || {
            let watcher = self.device().stream()?;
            watcher.wait(self)?;
            Ok((self.clone(), watcher, || Ok(())))
        })
    }
}
