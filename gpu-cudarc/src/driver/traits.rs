//! What can be put on a device, and what can stand for memory on either side.

use std::sync::Arc;

use super::{CudaStream, sys};
use crate::launch::Class;
use crate::memory::{Region, Share};

/// A type that a device can hold, and a kernel can take by value.
///
/// # Safety
///
/// Its layout must be that of the kernel's type, and a copy of its bytes must be a value of it.
pub unsafe trait DeviceRepr {
    #[doc(hidden)]
    const CLASS: Class = Class::Other;
}

/// A type of which zeroed memory is a value.
///
/// # Safety
///
/// That must be so.
pub unsafe trait ValidAsZeroBits {}

macro_rules! numbers {
    ($class:ident: $($number:ty),*) => {$(
        // SAFETY: it is a plain number.
        unsafe impl DeviceRepr for $number {
            const CLASS: Class = Class::$class;
        }
        // SAFETY: it is a plain number.
        unsafe impl ValidAsZeroBits for $number {}
    )*};
}

numbers!(Signed: i8, i16, i32, i64, i128, isize);
numbers!(Unsigned: bool, u8, u16, u32, u64, u128, usize);
numbers!(Float: f32, f64);
numbers!(Other: half::f16, half::bf16);
#[cfg(feature = "f8")]
numbers!(Other: float8::F8E4M3, float8::F8E5M2);
#[cfg(feature = "f4")]
numbers!(Other: float4::F4E2M1, float4::F4E2M1x2, float4::E8M0);

// SAFETY: an array is its elements, with nothing between them.
unsafe impl<T: DeviceRepr, const N: usize> DeviceRepr for [T; N] {}
// SAFETY: as above.
unsafe impl<T: ValidAsZeroBits, const N: usize> ValidAsZeroBits for [T; N] {}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        // SAFETY: each field is zeroed.
        unsafe impl<$first: ValidAsZeroBits, $($rest: ValidAsZeroBits),*> ValidAsZeroBits for ($first, $($rest),*) {}
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);

/// Elements on a device.
pub trait DeviceSlice<T> {
    /// The number of elements.
    fn len(&self) -> usize;

    /// The stream that it was allocated on.
    fn stream(&self) -> &Arc<CudaStream>;

    /// The size of the elements.
    fn num_bytes(&self) -> usize {
        self.len() * size_of::<T>()
    }

    /// Whether there are no elements.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Spares this crate's own types the way round through an address.
    #[doc(hidden)]
    fn own_region(&self) -> Option<Region<'_>> {
        None
    }
}

/// Device memory that can be read through its address.
pub trait DevicePtr<T>: DeviceSlice<T> {
    /// The address, once `stream` follows all writes. Keep the guard until the reading is queued.
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>);
}

/// Device memory that can be written through its address.
pub trait DevicePtrMut<T>: DeviceSlice<T> {
    /// The address, once `stream` follows all uses. Keep the guard until the writing is queued.
    fn device_ptr_mut<'a>(
        &'a mut self,
        stream: &'a CudaStream,
    ) -> (sys::CUdeviceptr, SyncOnDrop<'a>);
}

/// Orders other streams after the work that was queued while it lived.
#[derive(Debug)]
#[must_use]
pub enum SyncOnDrop<'a> {
    /// Records the event on the stream.
    Record(Option<(&'a super::CudaEvent, &'a CudaStream)>),
    /// Waits for the stream.
    Sync(Option<&'a CudaStream>),
    #[doc(hidden)]
    Declare(Region<'a>, &'a CudaStream, bool),
}

impl<'a> SyncOnDrop<'a> {
    /// A guard that records the event, if there is one.
    pub fn record_event(event: &'a Option<super::CudaEvent>, stream: &'a CudaStream) -> Self {
        Self::Record(event.as_ref().map(|event| (event, stream)))
    }

    /// A guard that waits for the stream.
    pub fn sync_stream(stream: &'a CudaStream) -> Self {
        Self::Sync(Some(stream))
    }

    /// Hands out the address of a slice of `home`, for work on `stream`.
    pub(super) fn lend(
        region: Region<'a>,
        home: &CudaStream,
        stream: &'a CudaStream,
        writes: bool,
    ) -> (sys::CUdeviceptr, Self) {
        stream.gpu().bind();
        region.declare(&stream.inner, writes);
        (
            region.lend(&home.inner),
            Self::Declare(region, stream, writes),
        )
    }
}

impl Drop for SyncOnDrop<'_> {
    fn drop(&mut self) {
        match *self {
            Self::Record(Some((event, stream))) => _ = stream.gpu().defer(event.move_to(stream)),
            Self::Sync(Some(stream)) => _ = stream.gpu().defer(stream.inner.synchronize()),
            Self::Declare(region, stream, writes) => region.declare(&stream.inner, writes),
            Self::Record(None) | Self::Sync(None) => {}
        }
    }
}

/// The memory of a slice of any type, for the length of one call.
pub(crate) enum Located<'a> {
    Own(Region<'a>),
    Other(
        Share,
        #[expect(dead_code, reason = "it is held for its drop")] SyncOnDrop<'a>,
    ),
}

impl<'a> Located<'a> {
    pub fn region(&self) -> Region<'_> {
        match self {
            Self::Own(region) => *region,
            Self::Other(share, _) => share.region(),
        }
    }

    pub fn to_write<T>(
        slice: &'a mut impl DevicePtrMut<T>,
        stream: &'a CudaStream,
    ) -> gpu_core::Result<Self> {
        if slice.own_region().is_some() {
            return Ok(Self::Own(slice.own_region().expect("it has one")));
        }
        let (gpu, bytes) = (slice.stream().gpu(), slice.num_bytes());
        let (address, guard) = slice.device_ptr_mut(stream);
        // SAFETY: that is the meaning of the address, and the guard keeps the slice borrowed.
        Ok(Self::Other(unsafe { gpu.at(address, bytes)? }, guard))
    }
}

pub(crate) fn locate<'a, T>(
    slice: &'a impl DevicePtr<T>,
    stream: &'a CudaStream,
) -> gpu_core::Result<Located<'a>> {
    if let Some(region) = slice.own_region() {
        return Ok(Located::Own(region));
    }
    let (address, guard) = slice.device_ptr(stream);
    // SAFETY: that is the meaning of the address, and the guard keeps the slice borrowed.
    let share = unsafe { slice.stream().gpu().at(address, slice.num_bytes())? };
    Ok(Located::Other(share, guard))
}

/// Elements on the host.
pub trait HostSlice<T> {
    /// The number of elements.
    fn len(&self) -> usize;

    /// Whether there are no elements.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements, for a copy on `stream`.
    ///
    /// # Safety
    ///
    /// The guard must outlive the copy's call.
    unsafe fn stream_synced_slice<'a>(
        &'a self,
        stream: &'a CudaStream,
    ) -> (&'a [T], SyncOnDrop<'a>);

    /// The elements, for a copy on `stream` to overwrite.
    ///
    /// # Safety
    ///
    /// The guard must outlive the copy's call.
    unsafe fn stream_synced_mut_slice<'a>(
        &'a mut self,
        stream: &'a CudaStream,
    ) -> (&'a mut [T], SyncOnDrop<'a>);
}

// Every copy is done with the host's memory when its call returns, so the guards have nothing to do.
macro_rules! host_slices {
    ($([$($generics:tt)*] $host:ty;)*) => {$(
        impl<$($generics)*> HostSlice<T> for $host {
            fn len(&self) -> usize {
                <[T]>::len(self.as_ref())
            }

            unsafe fn stream_synced_slice<'a>(&'a self, _: &'a CudaStream) -> (&'a [T], SyncOnDrop<'a>) {
                (self.as_ref(), SyncOnDrop::Sync(None))
            }

            unsafe fn stream_synced_mut_slice<'a>(&'a mut self, _: &'a CudaStream) -> (&'a mut [T], SyncOnDrop<'a>) {
                (self.as_mut(), SyncOnDrop::Sync(None))
            }
        }
    )*};
}

host_slices! {
    [T] [T];
    [T] Vec<T>;
    [T, const N: usize] [T; N];
    [T] super::PinnedHostSlice<T>;
}
