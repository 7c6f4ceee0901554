//! Streams.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::device::Device;
use crate::backend::RawStream;
use crate::memory::Shared;
use crate::queue::Queue;
use crate::trace::span;
use crate::{Error, Result};

/// A queue of work that a device runs in order.
///
/// Streams order themselves: when one uses a buffer that another has written, or writes one that
/// another has used, it waits for that work on the device. Streams that only read the same buffer
/// overlap freely. Clones are the same stream, and dropping it does not wait or cancel anything.
///
/// On CUDA, work that recurs may be held for up to a millisecond, to be submitted as a graph in which
/// independent kernels overlap. The results are those of running it in order.
///
/// ```
/// let device = gpu_core::Device::open("cpu")?;
/// let (first, second) = (device.stream()?, device.stream()?);
/// let data = first.upload(&[1u8, 2, 3])?;
/// assert_eq!(second.download(&data)?, [1, 2, 3]);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Stream(Arc<Lease>);

struct Lease {
    // Before `device`, which ends its streams when it goes.
    queue: Queue,
    device: Device,
}

impl Device {
    /// Makes a stream. This is cheap: the streams of dropped handles are reused once they are idle.
    pub fn stream(&self) -> Result<Stream> {
        let queue = self.0.with_room(|| Queue::new(&self.0.queues))?;
        Ok(self.stream_over(queue))
    }

    /// Wraps a stream that another library made, so that our work takes its place among theirs.
    /// Dropping the last clone waits for the stream, and does not destroy it.
    ///
    /// # Safety
    ///
    /// `raw` must be a stream of this device and its back end, in the primary context on CUDA, and
    /// must outlive the result and its clones. It must not be one whose meaning depends on the
    /// calling thread, such as CUDA's per-thread default stream.
    pub unsafe fn adopt_stream(&self, raw: RawStream) -> Result<Stream> {
        // SAFETY: the caller keeps the stream alive.
        unsafe { Queue::over(&self.0.queues, Some(raw)) }.map(|queue| self.stream_over(queue))
    }

    fn stream_over(&self, queue: Queue) -> Stream {
        let device = self.clone();
        Stream(Arc::new(Lease { queue, device }))
    }
}

impl Stream {
    /// The device that runs this stream.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Waits for all the work on the stream, and reports the first failure in it.
    pub fn synchronize(&self) -> Result<()> {
        span!("synchronize");
        self.queue().synchronize()
    }

    /// Submits any pending batch, and returns the back end's stream, which is valid while this one
    /// or a clone lives. It is for binding a library's handle to; to run that library on buffers,
    /// use [`with_raw`](Self::with_raw), which also keeps them in order.
    pub fn raw(&self) -> Result<RawStream> {
        self.queue().expose()
    }

    /// Runs `work`, and submits the launches that it makes on this stream together.
    ///
    /// On CUDA a stream does this by itself for runs that recur, unless other libraries can see it or
    /// the buffers. Inside a batch it does so regardless, and for as long as it takes to fill a graph.
    ///
    /// Write the code inside as usual: arguments, buffers and grids may change on every call. From
    /// the third time that a sequence of kernels occurs, it goes to the device as a cached graph,
    /// which costs a fraction of launching each kernel.
    ///
    /// Results are always those of launching directly. A large upload, a wait, another stream's use of a
    /// buffer, or taking a raw handle first submits what is pending, and so does leaving `work` by
    /// an error or a panic. Another library that knows the stream must be called inside
    /// [`with_raw`](Self::with_raw) or [`Device::with_current`], which do the same. Batches nest. On
    /// back ends where graphs would not help, and for other threads that share the stream, launches
    /// go straight through. If the stream is a field of what `work` borrows mutably, call this on a
    /// clone of it.
    ///
    /// ```
    /// # use gpu_core::{Device, LaunchConfig};
    /// # let device = Device::open("cpu")?;
    /// # let stream = device.stream()?;
    /// let add = device.compile("__global__ void add(int* sum, int n) { *sum += n; }")?.kernel("add")?;
    /// let mut sum = stream.zeros::<i32>(1)?;
    /// stream.batch(|| {
    ///     for n in 1..=100 {
    ///         // SAFETY: one thread touches one element.
    ///         unsafe { stream.launch(&add, LaunchConfig::new(1, 1), (&mut sum, n))? };
    ///     }
    ///     Ok(())
    /// })?;
    /// assert_eq!(stream.download(&sum)?, [5050]);
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn batch<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.try_batch(work)
    }

    /// Like [`batch`](Self::batch), for a closure with an error type of your own.
    ///
    /// ```
    /// # let stream = gpu_core::Device::open("cpu")?.stream()?;
    /// let step = || -> Result<_, Box<dyn std::error::Error>> { Ok(stream.zeros::<u8>("4".parse()?)?) };
    /// assert_eq!(stream.try_batch(step)?.len(), 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_batch<T, E: From<Error>>(
        &self,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        span!("batch");
        self.queue().batch(work)
    }

    #[inline]
    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.0.device.0
    }

    #[inline]
    pub(super) fn queue(&self) -> &Queue {
        &self.0.queue
    }
}

/// Clones of a stream are equal.
impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Stream {}

impl Hash for Stream {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({} on {})", self.queue().index(), self.device())
    }
}
