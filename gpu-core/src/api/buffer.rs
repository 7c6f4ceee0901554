//! Device memory with an owner.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use super::device::Device;
use super::stream::Stream;
use super::view::{AsView, AsViewMut, View, ViewMut, view_methods};
use crate::memory::{self, Allocation, Owner, Span, byte_size};
use crate::{Error, Result};

/// Elements of `T` in a device's memory.
///
/// Any stream of the device can use it, and it can be dropped at any time: its memory is reused
/// only after the work that touches it.
///
/// ```
/// # let stream = gpu_core::Device::open("cpu")?.stream()?;
/// let source = stream.upload(&[1.5f32, 2.5])?;
/// let mut copy = stream.alloc::<f32>(2)?;
/// stream.copy(&mut copy, &source)?;
/// drop(source);
/// assert_eq!(stream.download(&copy)?, [1.5, 2.5]);
/// # Ok::<(), gpu_core::Error>(())
/// ```
pub struct Buffer<T> {
    pub(crate) allocation: Arc<Allocation>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// The allocation holds `len` elements, and is aligned for them.
    #[inline]
    pub(crate) fn new(allocation: Arc<Allocation>, len: usize) -> Self {
        Self {
            allocation,
            len,
            element: PhantomData,
        }
    }

    view_methods!();

    /// The same memory as a buffer of `U`. On an error, which [`View::cast`] describes, the buffer
    /// is dropped.
    pub fn into_cast<U: Pod>(self) -> Result<Buffer<U>> {
        let len = self.cast::<U>()?.len();
        Ok(Buffer::new(self.allocation, len))
    }
}

impl<T: Pod> AsView<T> for Buffer<T> {
    #[inline]
    fn as_view(&self) -> View<'_, T> {
        View::new(Span::whole(&self.allocation), self.len)
    }
}

impl<T: Pod> AsViewMut<T> for Buffer<T> {
    #[inline]
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut(Self::as_view(self))
    }
}

impl<T: Pod> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_view().describe("Buffer", f)
    }
}

impl Stream {
    /// A buffer of `len` elements with unspecified values, for a kernel or a copy to overwrite. It
    /// comes from the device's pool, usually with no call to the driver.
    #[inline]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        Ok(Buffer::new(
            Allocation::for_queue(self.shared(), self.queue(), byte_size::<T>(len)?)?,
            len,
        ))
    }

    /// A buffer of `len` zeros. In a capture, each replay zeroes it again.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.alloc(len)?;
        memory::fill(self.queue(), Span::whole(&buffer.allocation), 0)?;
        Ok(buffer)
    }

    /// Queues setting every byte of `to`.
    ///
    /// ```
    /// # let stream = gpu_core::Device::open("cpu")?.stream()?;
    /// let mut x = stream.zeros::<i16>(3)?;
    /// stream.fill_bytes(&mut x.slice_mut(1..)?, 0xff)?;
    /// assert_eq!(stream.download(&x)?, [0, -1, -1]);
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn fill_bytes<T: Pod>(&self, to: &mut impl AsViewMut<T>, byte: u8) -> Result<()> {
        let to = to.as_view_mut().0.span;
        self.shared().must_own(to.device(), "the buffer")?;
        memory::fill(self.queue(), to, byte)
    }

    /// A new buffer that holds a copy of `data`.
    pub fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.alloc(data.len())?;
        self.write(&mut buffer, data)?;
        Ok(buffer)
    }

    /// Waits for the stream, and returns a copy of the elements.
    pub fn download<T: Pod>(&self, from: &impl AsView<T>) -> Result<Vec<T>> {
        let from = from.as_view();
        let mut data = memory::zeroed_vec(from.len())?;
        self.read(&from, &mut data)?;
        Ok(data)
    }

    /// Copies `data` over `to`, which must be as long. The slice is free again when this returns,
    /// though the copy may still be queued. In a capture, the graph keeps the data for each replay.
    pub fn write<T: Pod>(&self, to: &mut impl AsViewMut<T>, data: &[T]) -> Result<()> {
        let to = to.as_view_mut().0;
        same_length(to.len(), data.len())?;
        self.shared().must_own(to.span.device(), "the buffer")?;
        let data = if size_of::<T>() == 0 {
            &[]
        } else {
            bytemuck::cast_slice(data)
        };
        memory::write(self.queue(), to.span, data)
    }

    /// Waits for the stream, and copies the elements into `data`, which must be as long.
    pub fn read<T: Pod>(&self, from: &impl AsView<T>, data: &mut [T]) -> Result<()> {
        let from = from.as_view();
        same_length(data.len(), from.len())?;
        self.shared().must_own(from.span.device(), "the buffer")?;
        let data = if size_of::<T>() == 0 {
            &mut []
        } else {
            bytemuck::cast_slice_mut(data)
        };
        memory::read(self.queue(), from.span, data)
    }

    /// Queues a copy between two buffers, host buffers or views of the same length.
    ///
    /// One of them may belong to any other device, of any back end. Such a copy has finished when
    /// this returns, and cannot be captured.
    pub fn copy<T: Pod>(&self, to: &mut impl AsViewMut<T>, from: &impl AsView<T>) -> Result<()> {
        let (to, from) = (to.as_view_mut().0, from.as_view());
        same_length(to.len(), from.len())?;
        memory::copy(self.shared(), self.queue(), to.span, from.span)
    }
}

fn same_length(to: usize, from: usize) -> Result<()> {
    if to == from {
        Ok(())
    } else {
        Err(Error::invalid(format!(
            "cannot copy {from} elements to a destination of {to}"
        )))
    }
}

impl Device {
    /// Wraps memory that another library allocated. `owner` is whatever keeps that memory alive, or
    /// `()`. When the buffer and every graph that uses it are gone, the last drop waits for our work
    /// on the memory, and then drops `owner`.
    ///
    /// # Safety
    ///
    /// `address` must point to `len` initialised elements that this device can reach, for as long as
    /// `owner` lives. Other libraries' work on them must be over, or be ordered with ours by sharing
    /// a stream or through [`Stream::with_raw`].
    pub unsafe fn adopt_buffer<T: Pod>(
        &self,
        address: u64,
        len: usize,
        owner: impl Send + Sync + 'static,
    ) -> Result<Buffer<T>> {
        let bytes = byte_size::<T>(len)?;
        if bytes > 0
            && (address == 0
                || !address.is_multiple_of(align_of::<T>() as u64)
                || address.checked_add(bytes as u64).is_none())
        {
            return Err(Error::invalid(format!(
                "{address:#x} is null, or not aligned for `{}`",
                std::any::type_name::<T>()
            )));
        }
        Ok(Buffer::new(
            Allocation::new(
                &self.0,
                address,
                bytes,
                Owner::Foreign(Some(Box::new(owner))),
            ),
            len,
        ))
    }
}
