//! Borrowed parts of a buffer, and the traits that let any of them stand for one.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Deref, DerefMut, RangeBounds};

use bytemuck::Pod;

use super::device::Device;
use crate::memory::Span;
use crate::{Error, Result};

/// Part of a buffer, to read. It is to a [`Buffer`](crate::Buffer) what `&[T]` is to a `Vec`.
///
/// ```
/// # let stream = gpu_core::Device::open("cpu")?.stream()?;
/// let buffer = stream.upload(&[1u16, 2, 3, 4])?;
/// assert_eq!(stream.download(&buffer.slice(1..3)?)?, [2, 3]);
/// assert_eq!(buffer.cast::<u8>()?.len(), 8);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    pub(crate) span: Span<'a>,
    len: usize,
    element: PhantomData<T>,
}

/// Part of a buffer, to write. It is to a [`Buffer`](crate::Buffer) what `&mut [T]` is to a `Vec`.
///
/// ```
/// # let stream = gpu_core::Device::open("cpu")?.stream()?;
/// let mut buffer = stream.zeros::<i32>(4)?;
/// stream.write(&mut buffer.slice_mut(2..)?, &[7, 8])?;
/// assert_eq!(stream.download(&buffer)?, [0, 0, 7, 8]);
/// # Ok::<(), gpu_core::Error>(())
/// ```
pub struct ViewMut<'a, T>(pub(crate) View<'a, T>);

/// Anything that a stream can read: a buffer, a view, or a pointer to one. Implement it for a
/// tensor type of your own to pass that directly.
pub trait AsView<T: Pod> {
    /// A view of all the elements.
    fn as_view(&self) -> View<'_, T>;
}

/// Anything that a stream can write.
pub trait AsViewMut<T: Pod>: AsView<T> {
    /// A view of all the elements.
    fn as_view_mut(&mut self) -> ViewMut<'_, T>;
}

impl<'a, T: Pod> View<'a, T> {
    /// The span holds `len` elements, and is aligned for them.
    #[inline]
    pub(crate) fn new(span: Span<'a>, len: usize) -> Self {
        Self {
            span,
            len,
            element: PhantomData,
        }
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device that the memory belongs to.
    pub fn device(&self) -> &'a Device {
        Device::of(self.span.device())
    }

    /// The first element's address, as a number for checking alignment or overlap. To reach the
    /// memory through its address, use [`device_ptr`](Self::device_ptr).
    #[inline]
    pub fn address(&self) -> u64 {
        self.span.address()
    }

    /// The first element's address, for a kernel's struct or for another library. It is valid while
    /// the buffer lives. Pending batches that use the buffer are submitted first.
    ///
    /// Work that reaches the memory this way is invisible to stream ordering unless it is declared,
    /// with [`Args::uses`](crate::Args::uses) or [`Stream::with_raw`](crate::Stream::with_raw). To be
    /// on the safe side, once the buffer is dropped its memory waits for all of this crate's streams.
    pub fn device_ptr(&self) -> Result<u64> {
        self.span.allocation.expose().map(|()| self.address())
    }

    /// The same elements, to write. It is for a wrapper that keeps track of borrows by itself.
    ///
    /// # Safety
    ///
    /// While a call uses the result, no other thread may be in a call that uses these elements, and
    /// the host must not have borrowed them.
    pub unsafe fn assume_mut(self) -> ViewMut<'a, T> {
        ViewMut(self)
    }

    /// The elements in `range`.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(start) => *start as u128,
            Bound::Excluded(start) => *start as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => *end as u128 + 1,
            Bound::Excluded(end) => *end as u128,
            Bound::Unbounded => self.len as u128,
        };
        if start > end || end > self.len as u128 {
            return Err(Error::invalid(format!(
                "the range {start}..{end} is not within a buffer of {} elements",
                self.len
            )));
        }
        let (start, len) = (start as usize, (end - start) as usize);
        Ok(Self::new(
            self.span.part(start * size_of::<T>(), len * size_of::<T>()),
            len,
        ))
    }

    /// The same bytes as elements of `U`. They must be aligned for `U`, and a whole number of it.
    pub fn cast<U: Pod>(&self) -> Result<View<'a, U>> {
        let (name, bytes, size) = (std::any::type_name::<U>(), self.span.bytes, size_of::<U>());
        if size == 0 || !bytes.is_multiple_of(size) {
            return Err(Error::invalid(format!(
                "cannot cast {bytes} bytes to `{name}`, whose size is {size}"
            )));
        }
        if bytes > 0 && !self.address().is_multiple_of(align_of::<U>() as u64) {
            return Err(Error::invalid(format!(
                "cannot cast to `{name}`: the view starts at byte {}, which is not aligned to {}",
                self.span.offset,
                align_of::<U>()
            )));
        }
        Ok(View::new(self.span, bytes / size))
    }
}

/// The methods that every owner of writable memory has, in terms of its views.
macro_rules! view_methods {
    () => {
        /// The number of elements.
        #[inline]
        pub fn len(&self) -> usize {
            self.as_view().len()
        }

        /// Whether there are no elements.
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// The device that the memory belongs to.
        pub fn device(&self) -> &$crate::Device {
            self.as_view().device()
        }

        /// See [`View::device_ptr`].
        pub fn device_ptr(&self) -> $crate::Result<u64> {
            self.as_view().device_ptr()
        }

        /// The elements in `range`, to read.
        pub fn slice(
            &self,
            range: impl std::ops::RangeBounds<usize>,
        ) -> $crate::Result<View<'_, T>> {
            self.as_view().slice(range)
        }

        /// The elements in `range`, to write.
        pub fn slice_mut(
            &mut self,
            range: impl std::ops::RangeBounds<usize>,
        ) -> $crate::Result<ViewMut<'_, T>> {
            self.slice(range).map(ViewMut)
        }

        /// The elements before `middle`, and those from it on. For stream order they remain one
        /// buffer, so two streams that write one each take turns.
        pub fn split_at_mut(
            &mut self,
            middle: usize,
        ) -> $crate::Result<(ViewMut<'_, T>, ViewMut<'_, T>)> {
            Ok((
                ViewMut(self.slice(..middle)?),
                ViewMut(self.slice(middle..)?),
            ))
        }

        /// The same bytes as elements of `U`, to read. See [`View::cast`].
        pub fn cast<U: Pod>(&self) -> $crate::Result<View<'_, U>> {
            self.as_view().cast()
        }

        /// The same bytes as elements of `U`, to write. See [`View::cast`].
        pub fn cast_mut<U: Pod>(&mut self) -> $crate::Result<ViewMut<'_, U>> {
            self.cast().map(ViewMut)
        }
    };
}

pub(super) use view_methods;

impl<'a, T: Pod> ViewMut<'a, T> {
    view_methods!();

    /// Like [`slice_mut`](Self::slice_mut), but for as long as this view would have lasted.
    pub fn into_slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.0.slice(range).map(Self)
    }

    /// Like [`cast_mut`](Self::cast_mut), but for as long as this view would have lasted.
    pub fn into_cast<U: Pod>(self) -> Result<ViewMut<'a, U>> {
        self.0.cast().map(ViewMut)
    }
}

impl<T: Pod> AsView<T> for View<'_, T> {
    #[inline]
    fn as_view(&self) -> View<'_, T> {
        *self
    }
}

impl<T: Pod> AsView<T> for ViewMut<'_, T> {
    #[inline]
    fn as_view(&self) -> View<'_, T> {
        self.0
    }
}

impl<T: Pod> AsViewMut<T> for ViewMut<'_, T> {
    #[inline]
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut(self.0)
    }
}

impl<T: Pod, P: Deref<Target: AsView<T>>> AsView<T> for P {
    #[inline]
    fn as_view(&self) -> View<'_, T> {
        (**self).as_view()
    }
}

impl<T: Pod, P: DerefMut<Target: AsViewMut<T>>> AsViewMut<T> for P {
    #[inline]
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        (**self).as_view_mut()
    }
}

impl<T: Pod> View<'_, T> {
    pub(super) fn describe(&self, what: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{what}([{}; {}] on {})",
            std::any::type_name::<T>(),
            self.len,
            self.device()
        )
    }
}

impl<T: Pod> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("View", f)
    }
}

impl<T: Pod> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe("ViewMut", f)
    }
}
