//! Graphs: work that is recorded once and replayed many times.

use std::fmt;
use std::sync::Arc;

use super::device::Device;
use super::stream::Stream;
use crate::queue::{Operation, Plan, Recorder};
use crate::trace::span;
use crate::{Error, Result};

/// Recorded work, from [`Stream::capture`]. It owns the buffers, kernels and uploaded data that it
/// uses. Cloning is cheap.
///
/// CUDA and HIP replay it as a native graph, and the other back ends as a list. Its arguments are
/// fixed, so change the contents of its buffers between replays. For work whose arguments change,
/// use [`Stream::batch`].
///
/// ```
/// # use gpu_core::{Device, LaunchConfig};
/// # let device = Device::open("cpu")?;
/// # let stream = device.stream()?;
/// let double = device.compile("__global__ void twice(int* x) { *x *= 2; }")?.kernel("twice")?;
/// let mut x = stream.upload(&[1])?;
/// // SAFETY: one thread touches one element, whatever its value.
/// let graph = stream.capture(|| unsafe { stream.launch(&double, LaunchConfig::new(1, 1), (&mut x,)) })?;
/// for _ in 0..3 {
///     graph.launch(&stream)?;
/// }
/// assert_eq!(stream.download(&x)?, [8]);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Graph {
    plan: Arc<Plan>,
    device: Device,
}

impl Stream {
    /// Records what `work` queues on this stream as a [`Graph`], without running any of it.
    ///
    /// Launches, copies, uploads, `zeros` and replays of other graphs are recorded, from the
    /// ordinary API. The graph keeps every buffer and kernel that it uses, so temporaries can be
    /// dropped as usual, and later ones reuse their memory. A download, a wait or an event is an error
    /// here. Other streams, and other threads on this stream, carry on as if there were no capture.
    /// But `work` itself cannot use a buffer on another stream or on the host in a way that conflicts
    /// with what it has recorded: that would run first, so it is an error too.
    pub fn capture(&self, work: impl FnOnce() -> Result<()>) -> Result<Graph> {
        self.try_capture(work)
    }

    /// Like [`capture`](Self::capture), for a closure with an error type of your own.
    pub fn try_capture<E: From<Error>>(
        &self,
        work: impl FnOnce() -> Result<(), E>,
    ) -> Result<Graph, E> {
        span!("capture");
        let capture = self.begin_capture()?;
        work()?;
        Ok(capture.finish()?)
    }

    /// Like [`capture`](Self::capture), for work that no closure can hold. It records what this
    /// thread queues on the stream until the result is finished or dropped.
    ///
    /// ```
    /// # let stream = gpu_core::Device::open("cpu")?.stream()?;
    /// let mut x = stream.upload(&[1u8])?;
    /// let capture = stream.begin_capture()?;
    /// stream.write(&mut x, &[2])?;
    /// let graph = capture.finish()?;
    /// assert_eq!(stream.download(&x)?, [1]);
    /// graph.launch(&stream)?;
    /// assert_eq!(stream.download(&x)?, [2]);
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn begin_capture(&self) -> Result<Capture> {
        Ok(Capture {
            recorder: self.queue().capture()?,
            stream: self.clone(),
        })
    }
}

/// An open capture, from [`Stream::begin_capture`]. It belongs to the thread that began it, and
/// dropping it discards what was recorded.
#[must_use]
pub struct Capture {
    recorder: Recorder,
    stream: Stream,
}

impl Capture {
    /// The stream whose work is being recorded.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Stops recording.
    pub fn finish(self) -> Result<Graph> {
        Ok(Graph {
            plan: Arc::new(self.recorder.finish()?),
            device: self.stream.device().clone(),
        })
    }
}

impl fmt::Debug for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Capture(of {:?})", self.stream)
    }
}

impl Graph {
    /// Queues the recorded work on any stream of its device, in order with other uses of its buffers.
    pub fn launch(&self, stream: &Stream) -> Result<()> {
        span!("replay");
        stream.shared().must_own(&self.device.0, "the graph")?;
        let (replay, monitors) = (Operation::Replay(&self.plan), &self.plan.monitors);
        monitors.iter().try_for_each(|monitor| monitor.check())?;
        stream.queue().submit(replay, self.plan.uses())?;
        if monitors.is_empty() || stream.queue().is_recording() {
            return Ok(());
        }
        let end = stream.signal(None, false)?.marker;
        monitors
            .iter()
            .try_for_each(|monitor| monitor.add(end.clone()))
    }

    /// The device that it replays on.
    pub fn device(&self) -> &Device {
        &self.device
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph(on {})", self.device)
    }
}
