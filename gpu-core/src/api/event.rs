//! Events: points on a stream to wait for, or to time.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::device::Device;
use super::stream::Stream;
use crate::backend::RawEvent;
use crate::order::{Marker, Stamp, Timeline, Use};
use crate::queue::Operation;
use crate::{Error, Result};

/// A point on a stream, which completes with the work before it. Buffers need no events, as streams
/// order themselves; use them for timing, and for work that this crate cannot see.
///
/// ```
/// # let stream = gpu_core::Device::open("cpu")?.stream()?;
/// let start = stream.record()?;
/// let _zeros = stream.zeros::<f32>(1 << 20)?;
/// let end = stream.record()?;
/// println!("filled in {:?}", end.elapsed_since(&start)?);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Event {
    // Before `device`, so that it is destroyed before the device's streams are.
    pub(super) marker: Arc<Marker>,
    stamp: Stamp,
    device: Device,
}

impl Stream {
    /// Marks the end of the work that is on the stream so far.
    pub fn record(&self) -> Result<Event> {
        self.queue().outside_capture("an event")?;
        self.signal(None, true)
    }

    /// An event that also follows the work that conflicts with a use.
    pub(super) fn signal(&self, used: Option<Use<'_>>, timed: bool) -> Result<Event> {
        let mut marker = None;
        let signal =
            || (self.queue()).submit(Operation::Signal(&mut marker, timed), used.into_iter());
        let stamp = self.shared().with_room(signal)?;
        Ok(Event {
            marker: Arc::new(marker.ok_or_else(|| Error::unsupported("events"))?),
            stamp,
            device: self.device().clone(),
        })
    }

    /// Makes later work on this stream wait for `event`. If the event is another device's, this
    /// call waits for it on the host.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.queue().outside_capture("waiting for an event")?;
        if event.device != *self.device() {
            return event.synchronize();
        }
        let wait = Operation::Await(&event.marker);
        self.queue().submit(wait, std::iter::empty()).map(drop)
    }
}

impl Event {
    /// The device that it was recorded on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits until the event completes, and reports a failure of the work before it.
    pub fn synchronize(&self) -> Result<()> {
        self.conclude(self.marker.wait().map(|()| true)).map(drop)
    }

    /// Whether the event has completed. It does not wait.
    pub fn is_complete(&self) -> Result<bool> {
        // SAFETY: `self` keeps the event alive.
        self.conclude((self.device.0).call(|backend| unsafe { backend.query_event(self.raw()) }))
    }

    /// Waits for both events, and returns the device's time from `start` to this one.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        if start.device != self.device {
            return Err(Error::invalid(format!(
                "one event is of {}, and the other of {}",
                start.device, self.device
            )));
        }
        start.synchronize()?;
        self.synchronize()?;
        // SAFETY: both events are held, timed and complete.
        let seconds =
            (self.device.0).call(|backend| unsafe { backend.elapsed(start.raw(), self.raw()) })?;
        Duration::try_from_secs_f64(seconds).map_err(|_| {
            Error::invalid(format!(
                "the start event completed {} s after the end event",
                -seconds
            ))
        })
    }

    /// The back end's event, valid while this one or a clone lives.
    pub fn raw(&self) -> RawEvent {
        self.marker.raw
    }

    pub(super) fn timeline(&self) -> &Arc<Timeline> {
        self.device.0.queues.timeline(self.stamp)
    }

    /// Like `synchronize`, but the stream keeps a failure that it has yet to report.
    pub(super) fn outcome(&self) -> Result<()> {
        let (waited, timeline, ticket) = (self.marker.wait(), self.timeline(), self.stamp.ticket);
        if !timeline.has_finished(ticket) {
            timeline.conclude(ticket, waited.clone().map(|()| true))?;
        }
        if timeline.has_failed_after(ticket) {
            return waited;
        }
        timeline.peek().and(waited)
    }

    fn conclude(&self, finished: Result<bool>) -> Result<bool> {
        let finished = self.timeline().conclude(self.stamp.ticket, finished)?;
        if finished && !self.timeline().has_failed_after(self.stamp.ticket) {
            self.timeline().report()?;
        }
        Ok(finished)
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event(on {})", self.device)
    }
}
