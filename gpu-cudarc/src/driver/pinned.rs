//! Pinned host memory.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use gpu_core::HostBuffer;

use super::{CudaContext, DeviceRepr, Result, ValidAsZeroBits};
use crate::memory::bytes_in;
use crate::status::unsupported;

/// Elements in pinned host memory. A copy is done with them when its call returns.
#[derive(Debug)]
pub struct PinnedHostSlice<T> {
    bytes: HostBuffer<u8>,
    len: usize,
    context: Arc<CudaContext>,
    element: PhantomData<T>,
}

impl CudaContext {
    /// Allocates zeroed bytes.
    ///
    /// # Safety
    ///
    /// The elements must be written before they are read, unless zeros are values of `T`.
    pub unsafe fn alloc_pinned<T: DeviceRepr>(
        self: &Arc<Self>,
        len: usize,
    ) -> Result<PinnedHostSlice<T>> {
        let bytes = self.gpu.device.pinned::<u8>(bytes_in::<T>(len)?)?;
        if !bytes.is_empty() && !bytes.host_ptr().cast::<T>().is_aligned() {
            return Err(unsupported(format_args!("an alignment of {}", align_of::<T>())).into());
        }
        Ok(PinnedHostSlice {
            bytes,
            len,
            context: self.clone(),
            element: PhantomData,
        })
    }
}

impl<T> PinnedHostSlice<T> {
    /// The context that made it.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.context
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The size of the elements.
    pub fn num_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn start(&self) -> *mut T {
        match self.bytes.is_empty() {
            true => NonNull::dangling().as_ptr(),
            false => self.bytes.host_ptr().cast(),
        }
    }
}

impl<T: ValidAsZeroBits> PinnedHostSlice<T> {
    /// The first element's address.
    pub fn as_ptr(&self) -> Result<*const T> {
        Ok(self.start())
    }

    /// The first element's address, to write.
    pub fn as_mut_ptr(&mut self) -> Result<*mut T> {
        Ok(self.start())
    }

    /// The elements.
    pub fn as_slice(&self) -> Result<&[T]> {
        Ok(self.as_ref())
    }

    /// The elements, to write.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        Ok(self.as_mut())
    }
}

impl<T> AsRef<[T]> for PinnedHostSlice<T> {
    fn as_ref(&self) -> &[T] {
        // SAFETY: the memory is aligned and long enough, and no queued work ever has it.
        unsafe { std::slice::from_raw_parts(self.start(), self.len) }
    }
}

impl<T> AsMut<[T]> for PinnedHostSlice<T> {
    fn as_mut(&mut self) -> &mut [T] {
        // SAFETY: as above, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.len) }
    }
}
