//! Allocating and copying. A destination may be longer than its source.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{
    CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DeviceRepr, HostSlice, Located, Result,
    ValidAsZeroBits, locate, sys,
};
use crate::memory::{Region, Share, bytes_in, bytes_of, bytes_of_mut};
use crate::status::invalid;

impl CudaStream {
    fn own<T>(self: &Arc<Self>, share: Share, len: usize) -> CudaSlice<T> {
        CudaSlice {
            share,
            len,
            stream: self.clone(),
            element: PhantomData,
        }
    }

    /// A slice of no elements.
    pub fn null<T>(self: &Arc<Self>) -> Result<CudaSlice<T>> {
        Ok(self.own(Share::new(self.gpu(), self.inner.alloc(0)?), 0))
    }

    /// A slice with unspecified contents.
    ///
    /// # Safety
    ///
    /// They must be written before they are downloaded, unless any bytes are values of `T`.
    pub unsafe fn alloc<T: DeviceRepr>(self: &Arc<Self>, len: usize) -> Result<CudaSlice<T>> {
        let buffer = self.inner.alloc(bytes_in::<T>(len)?)?;
        Ok(self.own(Share::new(self.gpu(), buffer), len))
    }

    /// A slice of zeros.
    pub fn alloc_zeros<T: DeviceRepr + ValidAsZeroBits>(
        self: &Arc<Self>,
        len: usize,
    ) -> Result<CudaSlice<T>> {
        let buffer = self.inner.zeros(bytes_in::<T>(len)?)?;
        Ok(self.own(Share::new(self.gpu(), buffer), len))
    }

    /// A slice at an address. It frees memory that was leaked there, and never another library's.
    ///
    /// # Safety
    ///
    /// `len` values of `T` must be there, on this device, for as long as the slice lives. It panics
    /// if they cannot be.
    pub unsafe fn upgrade_device_ptr<T>(
        self: &Arc<Self>,
        address: sys::CUdeviceptr,
        len: usize,
    ) -> CudaSlice<T> {
        // SAFETY: the caller vouches for the range.
        let share =
            bytes_in::<T>(len).and_then(|bytes| unsafe { self.gpu().reclaim(address, bytes) });
        self.own(share.expect("cannot make a slice of this address"), len)
    }

    /// Queues zeroing all the elements.
    pub fn memset_zeros<T: DeviceRepr + ValidAsZeroBits, Dst: DevicePtrMut<T>>(
        self: &Arc<Self>,
        to: &mut Dst,
    ) -> Result<()> {
        let to = Located::to_write(to, self)?;
        // SAFETY: it is lent by `&mut`.
        Ok(self
            .inner
            .fill_bytes(&mut unsafe { to.region().view_mut()? }, 0)?)
    }

    /// A new slice with the host's elements.
    pub fn clone_htod<T: DeviceRepr, Src: HostSlice<T> + ?Sized>(
        self: &Arc<Self>,
        from: &Src,
    ) -> Result<CudaSlice<T>> {
        // SAFETY: the guard outlives the copy.
        let (from, _guard) = unsafe { from.stream_synced_slice(self) };
        let buffer = self.inner.upload(bytes_of(from))?;
        Ok(self.own(Share::new(self.gpu(), buffer), from.len()))
    }

    /// The older name of [`clone_htod`](Self::clone_htod).
    pub fn memcpy_stod<T: DeviceRepr, Src: HostSlice<T> + ?Sized>(
        self: &Arc<Self>,
        from: &Src,
    ) -> Result<CudaSlice<T>> {
        self.clone_htod(from)
    }

    /// Queues an upload.
    pub fn memcpy_htod<T: DeviceRepr, Src: HostSlice<T> + ?Sized, Dst: DevicePtrMut<T>>(
        self: &Arc<Self>,
        from: &Src,
        to: &mut Dst,
    ) -> Result<()> {
        // SAFETY: the guard outlives the copy.
        let (from, _guard) = unsafe { from.stream_synced_slice(self) };
        let (from, to) = (bytes_of(from), Located::to_write(to, self)?);
        // SAFETY: it is lent by `&mut`.
        let mut to = unsafe { to.region().first(from.len())?.view_mut()? };
        Ok(self.inner.write(&mut to, from)?)
    }

    /// Waits for the stream, and returns the elements.
    pub fn clone_dtoh<T: DeviceRepr, Src: DevicePtr<T>>(
        self: &Arc<Self>,
        from: &Src,
    ) -> Result<Vec<T>> {
        let (len, from) = (from.len(), locate(from, self)?);
        let mut values = Vec::with_capacity(len);
        let room = &mut values.spare_capacity_mut()[..len];
        // SAFETY: any bytes suit spare capacity. The download fills it with the slice's values.
        unsafe {
            room.as_mut_ptr().write_bytes(0, len);
            self.download(from.region(), bytes_of_mut(room))?;
            values.set_len(len);
        }
        Ok(values)
    }

    /// The older name of [`clone_dtoh`](Self::clone_dtoh).
    pub fn memcpy_dtov<T: DeviceRepr, Src: DevicePtr<T>>(
        self: &Arc<Self>,
        from: &Src,
    ) -> Result<Vec<T>> {
        self.clone_dtoh(from)
    }

    /// Waits for the stream, and downloads.
    pub fn memcpy_dtoh<T: DeviceRepr, Src: DevicePtr<T>, Dst: HostSlice<T> + ?Sized>(
        self: &Arc<Self>,
        from: &Src,
        to: &mut Dst,
    ) -> Result<()> {
        // SAFETY: the guard outlives the copy.
        let ((to, _guard), len) = (unsafe { to.stream_synced_mut_slice(self) }, from.len());
        let room = to.len();
        let to = (to.get_mut(..len)).ok_or_else(|| {
            invalid(format!(
                "cannot copy {len} elements to a destination of {room}"
            ))
        })?;
        // SAFETY: the slice holds values of `T`.
        self.download(locate(from, self)?.region(), unsafe { bytes_of_mut(to) })
    }

    fn download(&self, from: Region<'_>, to: &mut [u8]) -> Result<()> {
        self.inner.read(&from.view()?, to)?;
        self.context().check_err()
    }

    /// Queues a copy. One side may be on another device.
    pub fn memcpy_dtod<T, Src: DevicePtr<T>, Dst: DevicePtrMut<T>>(
        self: &Arc<Self>,
        from: &Src,
        to: &mut Dst,
    ) -> Result<()> {
        let (from, to) = (locate(from, self)?, Located::to_write(to, self)?);
        let from = from.region().view()?;
        // SAFETY: it is lent by `&mut`.
        let mut to = unsafe { to.region().first(from.len())?.view_mut()? };
        Ok(self.inner.copy(&mut to, &from)?)
    }

    /// A new slice on this stream, with the elements of one on any device.
    pub fn clone_dtod<T: DeviceRepr, Src: DevicePtr<T>>(
        self: &Arc<Self>,
        from: &Src,
    ) -> Result<CudaSlice<T>> {
        // SAFETY: the copy writes every element.
        let mut to = unsafe { self.alloc(from.len())? };
        self.memcpy_dtod(from, &mut to).map(|()| to)
    }
}
