//! Device memory with a type: its owner, and views of it.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use super::{
    CudaContext, CudaStream, DevicePtr, DevicePtrMut, DeviceRepr, DeviceSlice, DriverError, Result,
    SyncOnDrop, sys,
};
use crate::memory::{Region, Share};

/// Elements that are owned, as a `Vec`'s are. They are freed after the work that uses them.
#[derive(Debug)]
pub struct CudaSlice<T> {
    pub(super) share: Share,
    pub(super) len: usize,
    pub(super) stream: Arc<CudaStream>,
    pub(super) element: PhantomData<fn() -> T>,
}

/// Elements to read.
#[derive(Debug)]
pub struct CudaView<'a, T> {
    pub(super) region: Region<'a>,
    pub(super) len: usize,
    pub(super) stream: &'a Arc<CudaStream>,
    pub(super) element: PhantomData<fn() -> T>,
}

/// Elements to write.
#[derive(Debug)]
pub struct CudaViewMut<'a, T>(pub(super) CudaView<'a, T>);

const OUT_OF_RANGE: &str = "the range is not within the slice";

impl<'a, T> CudaView<'a, T> {
    fn part<S>(&self, start: usize, len: usize) -> Option<CudaView<'a, S>> {
        let region = (self.region).part(
            start.checked_mul(size_of::<T>())?,
            len.checked_mul(size_of::<S>())?,
        )?;
        Some(CudaView {
            region,
            len,
            stream: self.stream,
            element: PhantomData,
        })
    }

    fn as_view(&self) -> Self {
        Self { ..*self }
    }

    fn within(&self, range: impl RangeBounds<usize>) -> Option<Self> {
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(start) => start.checked_add(1)?,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.checked_add(1)?,
            Bound::Excluded(end) => *end,
            Bound::Unbounded => self.len,
        };
        self.part(start, end.checked_sub(start).filter(|_| end <= self.len)?)
    }

    fn chunks(self, size: usize) -> impl Iterator<Item = Self> {
        assert!(
            size > 0 && self.len.is_multiple_of(size),
            "{} elements are not a whole number of chunks of {size}",
            self.len
        );
        (0..self.len / size).filter_map(move |index| self.part(index * size, size))
    }

    /// Its parts of `size` elements. It panics if some would be left over.
    pub fn chunks_exact(&self, size: usize) -> impl Iterator<Item = CudaView<'a, T>> + '_ {
        self.as_view().chunks(size)
    }

    /// Like `device_ptr`, with a guard that outlives the view.
    pub fn view_ptr(self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        SyncOnDrop::lend(self.region, self.stream, stream, false)
    }
}

impl<'a, T> CudaViewMut<'a, T> {
    /// The same elements, to read.
    pub fn as_view(&self) -> CudaView<'_, T> {
        self.0.as_view()
    }

    /// The same elements, to read for as long as this would have lasted.
    pub fn into_view(self) -> CudaView<'a, T> {
        self.0
    }

    /// Its parts of `size` elements. It panics if some would be left over.
    pub fn chunks_exact_mut(self, size: usize) -> impl Iterator<Item = Self> {
        self.0.chunks(size).map(Self)
    }

    /// Like `device_ptr`, with a guard that outlives the view.
    pub fn view_ptr(self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        self.0.view_ptr(stream)
    }

    /// Like `device_ptr_mut`, with a guard that outlives the view.
    pub fn view_ptr_mut(self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        SyncOnDrop::lend(self.0.region, self.0.stream, stream, true)
    }
}

impl<T> CudaSlice<T> {
    /// All the elements, to read.
    pub fn as_view(&self) -> CudaView<'_, T> {
        CudaView {
            region: self.share.region(),
            len: self.len,
            stream: &self.stream,
            element: PhantomData,
        }
    }

    /// All the elements, to write.
    pub fn as_view_mut(&mut self) -> CudaViewMut<'_, T> {
        CudaViewMut(self.as_view())
    }

    /// The size of the elements.
    pub fn num_bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    /// The stream that it was allocated on.
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// That stream's context.
    pub fn context(&self) -> &Arc<CudaContext> {
        self.stream.context()
    }

    /// The number of its device.
    pub fn ordinal(&self) -> usize {
        self.context().ordinal()
    }

    /// Keeps the memory until [`CudaStream::upgrade_device_ptr`] takes its address back.
    pub fn leak(self) -> sys::CUdeviceptr {
        self.share.region().declare(&self.stream.inner, true);
        self.share.leak(&self.stream.inner)
    }
}

impl<T: DeviceRepr> CudaSlice<T> {
    /// A copy, on the same stream.
    pub fn try_clone(&self) -> Result<Self> {
        self.stream.clone_dtod(self)
    }
}

/// It panics where [`CudaSlice::try_clone`] fails.
impl<T: DeviceRepr> Clone for CudaSlice<T> {
    fn clone(&self) -> Self {
        self.try_clone().expect("cannot copy the slice")
    }
}

impl<T: DeviceRepr> TryFrom<CudaSlice<T>> for Vec<T> {
    type Error = DriverError;

    fn try_from(slice: CudaSlice<T>) -> Result<Self> {
        slice.stream.clone_dtoh(&slice)
    }
}

/// What can be done with any of the three. `$view` is how long its views last.
macro_rules! readable {
    ($([$($life:lifetime)?] $slice:ty, $view:lifetime;)*) => {$(
        impl<$($life,)? T> $slice {
            /// The number of elements.
            pub fn len(&self) -> usize {
                self.as_view().len
            }

            /// Whether there are no elements.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The elements in a range, if it is within the slice.
            pub fn try_slice(&self, range: impl RangeBounds<usize>) -> Option<CudaView<$view, T>> {
                self.as_view().within(range)
            }

            /// The elements in a range. It panics if that is not within the slice.
            #[track_caller]
            pub fn slice(&self, range: impl RangeBounds<usize>) -> CudaView<$view, T> {
                self.try_slice(range).expect(OUT_OF_RANGE)
            }

            /// The elements before `middle` and the rest, if there are that many.
            pub fn try_split_at(&self, middle: usize) -> Option<(CudaView<$view, T>, CudaView<$view, T>)> {
                self.try_slice(..middle).zip(self.try_slice(middle..))
            }

            /// The elements before `middle` and the rest. It panics if there are fewer.
            #[track_caller]
            pub fn split_at(&self, middle: usize) -> (CudaView<$view, T>, CudaView<$view, T>) {
                self.try_split_at(middle).expect(OUT_OF_RANGE)
            }

            /// The first bytes as `len` elements of `S`, if there are enough.
            ///
            /// # Safety
            ///
            /// They must be values of `S`.
            pub unsafe fn transmute<S>(&self, len: usize) -> Option<CudaView<$view, S>> {
                self.as_view().part(0, len)
            }
        }

        impl<$($life,)? T> DeviceSlice<T> for $slice {
            fn len(&self) -> usize {
                self.as_view().len
            }

            fn stream(&self) -> &Arc<CudaStream> {
                self.as_view().stream
            }

            fn own_region(&self) -> Option<Region<'_>> {
                Some(self.as_view().region)
            }
        }

        impl<$($life,)? T> DevicePtr<T> for $slice {
            fn device_ptr<'b>(&'b self, stream: &'b CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'b>) {
                self.as_view().view_ptr(stream)
            }
        }
    )*};
}

readable! {
    [] CudaSlice<T>, '_;
    ['a] CudaView<'a, T>, 'a;
    ['a] CudaViewMut<'a, T>, '_;
}

macro_rules! writable {
    ($($slice:ty),*) => {$(
        impl<T> $slice {
            /// Like [`try_slice`](Self::try_slice), to write.
            pub fn try_slice_mut(&mut self, range: impl RangeBounds<usize>) -> Option<CudaViewMut<'_, T>> {
                self.try_slice(range).map(CudaViewMut)
            }

            /// Like [`slice`](Self::slice), to write.
            #[track_caller]
            pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> CudaViewMut<'_, T> {
                CudaViewMut(self.slice(range))
            }

            /// Like [`try_split_at`](Self::try_split_at), to write.
            pub fn try_split_at_mut(&mut self, middle: usize) -> Option<(CudaViewMut<'_, T>, CudaViewMut<'_, T>)> {
                (self.try_split_at(middle)).map(|(front, back)| (CudaViewMut(front), CudaViewMut(back)))
            }

            /// Like [`split_at`](Self::split_at), to write.
            #[track_caller]
            pub fn split_at_mut(&mut self, middle: usize) -> (CudaViewMut<'_, T>, CudaViewMut<'_, T>) {
                self.try_split_at_mut(middle).expect(OUT_OF_RANGE)
            }

            /// Like [`transmute`](Self::transmute), to write.
            ///
            /// # Safety
            ///
            /// The bytes must be values of `S`, and those that are written must be values of `T`.
            pub unsafe fn transmute_mut<S>(&mut self, len: usize) -> Option<CudaViewMut<'_, S>> {
                self.as_view().part(0, len).map(CudaViewMut)
            }
        }

        impl<T> DevicePtrMut<T> for $slice {
            fn device_ptr_mut<'b>(&'b mut self, stream: &'b CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'b>) {
                CudaViewMut(self.as_view()).view_ptr_mut(stream)
            }
        }
    )*};
}

writable!(CudaSlice<T>, CudaViewMut<'_, T>);
