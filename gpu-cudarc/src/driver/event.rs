//! Events.

use std::sync::{Arc, Mutex};

use gpu_core::Event;

use super::{CudaContext, CudaStream, Result, sys};
use crate::status::{invalid, lock};

/// A point on a stream. Until it is first recorded, it counts as complete.
#[derive(Debug)]
pub struct CudaEvent {
    latest: Mutex<Option<Event>>,
    context: Arc<CudaContext>,
}

impl CudaContext {
    /// An event that has not been recorded. Whatever the flags, it can be timed.
    pub fn new_event(self: &Arc<Self>, _flags: Option<sys::CUevent_flags>) -> Result<CudaEvent> {
        Ok(CudaEvent {
            latest: Mutex::default(),
            context: self.clone(),
        })
    }
}

impl CudaStream {
    /// A new event, at the end of the work so far.
    pub fn record_event(&self, flags: Option<sys::CUevent_flags>) -> Result<CudaEvent> {
        let event = self.context().new_event(flags)?;
        event.record(self).map(|()| event)
    }

    /// Makes later work follow the event.
    pub fn wait(&self, event: &CudaEvent) -> Result<()> {
        Ok(event
            .latest()
            .map_or(Ok(()), |event| self.inner.wait(&event))?)
    }
}

impl CudaEvent {
    fn latest(&self) -> Option<Event> {
        lock(&self.latest).clone()
    }

    /// The context that made it.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.context
    }

    /// Moves it to the end of the stream's work so far.
    pub fn record(&self, stream: &CudaStream) -> Result<()> {
        Ok(self.move_to(stream)?)
    }

    pub(super) fn move_to(&self, stream: &CudaStream) -> gpu_core::Result<()> {
        *lock(&self.latest) = Some(stream.inner.record()?);
        Ok(())
    }

    /// Waits until it is complete.
    pub fn synchronize(&self) -> Result<()> {
        self.latest().map_or(Ok(()), |event| event.synchronize())?;
        self.context.check_err()
    }

    /// Whether it is complete, or the failure of the work before it.
    pub fn try_is_complete(&self) -> Result<bool> {
        Ok(self
            .latest()
            .map_or(Ok(true), |event| event.is_complete())?)
    }

    /// Whether it is complete. A failure is kept for the next wait.
    pub fn is_complete(&self) -> bool {
        let complete = self.latest().map_or(Ok(true), |event| event.is_complete());
        self.context.gpu.defer(complete).unwrap_or(false)
    }

    /// Waits for both events, and returns the milliseconds from this one to `end`.
    pub fn elapsed_ms(&self, end: &Self) -> Result<f32> {
        let both = self.latest().zip(end.latest());
        let (start, end) =
            both.ok_or_else(|| invalid("an event must be recorded before it is timed"))?;
        Ok(end.elapsed_since(&start)?.as_secs_f32() * 1e3)
    }
}
