//! Other libraries' work, and the host's, in stream order.

use std::any::TypeId;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use super::args::{BufferArg, KernelArgs};
use super::device::Device;
use super::stream::Stream;
use crate::backend::{RawContext, RawStream};
use crate::launch::{ArgList, MemoryArg};
use crate::queue::{Foreign, Node, Operation};
use crate::{Error, Result};

/// What a closure needs to hand work to another library.
#[derive(Debug, Clone, Copy)]
pub struct RawScope<'a> {
    stream: RawStream,
    pointers: &'a [u64],
}

impl RawScope<'_> {
    /// The stream to queue the work on.
    pub fn stream(&self) -> RawStream {
        self.stream
    }

    /// The address of each buffer that was passed, in order.
    pub fn pointers(&self) -> &[u64] {
        self.pointers
    }
}

/// Keeps all that it is given, so that keys are compared whole.
#[derive(Default)]
struct Key(SmallVec<[u8; 256]>);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0
            .iter()
            .fold(0, |all, byte| all.rotate_left(8) ^ u64::from(*byte))
    }
}

impl Device {
    /// The back end's context: on CUDA, the device's primary context, which other libraries share.
    pub fn raw_context(&self) -> Result<RawContext> {
        self.0.call(|backend| backend.context())
    }

    /// Calls `work` with this device current on the thread, for instance to create a cuBLAS handle,
    /// and then puts back what was current. It fails instead if the device is lost or the process
    /// is exiting, when no vendor library should be called. What `work` queues on an adopted stream,
    /// or on one whose raw handle was taken, is in order with our work there, inside a batch too.
    /// No stream holds work back when it begins, so it may wait for the whole device.
    pub fn with_current<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.queues.flush_all()?;
        self.0.queues.with_current(work)
    }
}

impl Stream {
    /// Lets another library, such as cuBLAS or NCCL, queue work on this stream and these buffers.
    ///
    /// `buffers` is a tuple of `&buffer` and `&mut buffer`, as for a launch. `work` is called at
    /// once, with the device current. What it queues on [`RawScope::stream`] is ordered with every
    /// other use of those buffers, and they may be dropped when this returns. It cannot be part of a
    /// capture; [`enqueue_raw`](Self::enqueue_raw) can.
    ///
    /// ```
    /// # let stream = gpu_core::Device::open("cpu")?.stream()?;
    /// let (input, mut output) = (stream.upload(&[1.0f32; 4])?, stream.zeros::<f32>(4)?);
    /// // SAFETY: nothing is queued here. A library would get the stream and the two pointers.
    /// let count = unsafe { stream.with_raw((&input, &mut output), |raw| Ok(raw.pointers().len()))? };
    /// assert_eq!(count, 2);
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// The queued work must keep the contract of a [`launch`](Self::launch), and must all be on that
    /// stream, or be waited for by it.
    pub unsafe fn with_raw<M, T>(
        &self,
        mut buffers: impl KernelArgs<M>,
        work: impl FnOnce(RawScope<'_>) -> Result<T>,
    ) -> Result<T> {
        self.queue()
            .outside_capture("`with_raw` (unlike `enqueue_raw`)")?;
        let (mut work, mut value) = (Some(work), None);
        buffers.with_list(|buffers| {
            let pointers = &self.pointers(buffers)?;
            let mut once = |stream| {
                value = work
                    .take()
                    .map(|work| work(RawScope { stream, pointers }))
                    .transpose()?;
                Ok(())
            };
            self.queue()
                .submit(Operation::Lend(&mut once), buffers.uses())
        })?;
        value.ok_or_else(|| Error::unsupported("other libraries' work"))
    }

    /// Orders the stream as if it used `&buffer` or `&mut buffer` at this point, and queues nothing.
    ///
    /// Call it before and after work that reaches the buffer through its [address](crate::View::address).
    /// That work then follows other streams' uses, and their later ones and the reuse of the memory
    /// follow it. A capture keeps the buffer where it is. Unlike `device_ptr`, this leaves the stream
    /// free to hold work back, so other libraries need [`raw`](Self::raw) too.
    ///
    /// ```
    /// # use gpu_core::{AsView, Device, LaunchConfig};
    /// # let device = Device::open("cpu")?;
    /// let (stream, other) = (device.stream()?, device.stream()?);
    /// let set = device.compile("__global__ void set(int* x) { *x = 7; }")?.kernel("set")?;
    /// let mut x = other.zeros::<i32>(1)?;
    /// stream.declare(&mut x)?;
    /// // SAFETY: one thread writes one element, in order with its other uses.
    /// unsafe { stream.launch(&set, LaunchConfig::new(1, 1), (x.as_view().address(),))? };
    /// stream.declare(&mut x)?;
    /// assert_eq!(other.download(&x)?, [7]);
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn declare<'a, T>(&self, buffer: impl BufferArg<'a, T>) -> Result<()> {
        let MemoryArg { span, access, .. } = buffer.into_memory();
        self.shared().must_own(span.device(), "the buffer")?;
        let uses = [span.used(access)].into_iter();
        self.queue().submit(Operation::Declare, uses).map(drop)
    }

    /// Like [`with_raw`](Self::with_raw), but a capture keeps `work`, and calls it on each replay.
    ///
    /// # Safety
    ///
    /// As for `with_raw`, on every call of `work`.
    pub unsafe fn enqueue_raw<M>(
        &self,
        mut buffers: impl KernelArgs<M>,
        work: impl Fn(RawScope<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        buffers.with_list(|buffers| self.enqueue(buffers, work, false))
    }

    /// Like [`enqueue_raw`](Self::enqueue_raw), for a call whose work depends on nothing but `key`
    /// and the buffers' addresses. On CUDA that work joins graphs, which replay it without the call.
    ///
    /// ```
    /// # let stream = gpu_core::Device::open("cpu")?.stream()?;
    /// let (mut data, len) = (stream.zeros::<f32>(4)?, 4);
    /// // SAFETY: nothing is queued here. A library would get the stream, the pointer and `len`.
    /// unsafe { stream.enqueue_pure(&len, (&mut data,), move |_raw| Ok(()))? };
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// As for `enqueue_raw`, and:
    ///
    /// - two closures of one type must queue the same work if their keys feed a hasher the same bytes
    ///   and their pointers are equal. Either may then be called late, on any thread, or not at all;
    /// - the work must touch no memory but the buffers, so the library's workspace must be among them;
    /// - `work` must suit stream capture, must not call this crate, and must own none of its handles.
    pub unsafe fn enqueue_pure<M, F>(
        &self,
        key: &impl Hash,
        mut buffers: impl KernelArgs<M>,
        work: F,
    ) -> Result<()>
    where
        F: Fn(RawScope<'_>) -> Result<()> + Send + Sync + 'static,
    {
        if !self.shared().queues.runtime.abilities.branches {
            return buffers.with_list(|buffers| self.enqueue(buffers, work, false));
        }
        let mut bytes = Key::default();
        (TypeId::of::<F>(), key).hash(&mut bytes);
        buffers.with_list(|buffers| {
            let foreign = self.foreign(buffers, work, false)?;
            let call = Operation::Node(Node::Call(&foreign, &bytes.0));
            self.queue().submit(call, buffers.uses()).map(drop)
        })
    }

    /// Queues `work` to run on another host thread when the stream reaches it. Later work waits for
    /// it. On the CPU device, the pointers are ordinary ones, so this is how Rust code works on
    /// buffers in place. An error or a panic in it is reported by the next wait on the stream.
    ///
    /// # Safety
    ///
    /// `work` must treat the pointers as a [`launch`](Self::launch)'s kernel would. It must not call
    /// this crate or the vendor's runtime, or wait for anything that does.
    pub unsafe fn enqueue_host<M>(
        &self,
        mut buffers: impl KernelArgs<M>,
        work: impl Fn(RawScope<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        buffers.with_list(|buffers| self.enqueue(buffers, work, true))
    }

    fn enqueue(
        &self,
        buffers: ArgList<'_>,
        work: impl Fn(RawScope<'_>) -> Result<()> + Send + Sync + 'static,
        on_host: bool,
    ) -> Result<()> {
        let foreign = self.foreign(buffers, work, on_host)?;
        self.queue()
            .submit(Operation::Foreign(&foreign), buffers.uses())
            .map(drop)
    }

    pub(super) fn foreign(
        &self,
        buffers: ArgList<'_>,
        work: impl Fn(RawScope<'_>) -> Result<()> + Send + Sync + 'static,
        on_host: bool,
    ) -> Result<Foreign> {
        Ok(Foreign {
            function: Arc::new(move |stream, pointers| work(RawScope { stream, pointers })),
            pointers: self.pointers(buffers)?,
            on_host,
            monitor: None,
        })
    }

    fn pointers(&self, buffers: ArgList<'_>) -> Result<SmallVec<[u64; 6]>> {
        buffers.must_be_on(self.shared())?;
        let mut pointers = SmallVec::new();
        for (index, arg) in buffers.passed().iter().enumerate() {
            if arg.device().is_none() {
                return Err(Error::invalid(format!(
                    "item {index} is a `{}`, but only buffers belong in this list; let the closure capture values",
                    arg.ty.1()
                )));
            }
            pointers.push(u64::from_ne_bytes(arg.word));
        }
        Ok(pointers)
    }
}
