//! The error type, and calls on raw handles and addresses.
//!
//! An address may be any that the device can reach. A stream is the `cu_stream()` of a live one, or
//! null for the default stream of the thread's device.

use super::Result;
use super::sys::{CUdeviceptr, CUresult, CUstream};
use crate::gpu::Gpu;
use crate::memory::{Share, bytes_of, bytes_of_mut};
use crate::status::status_error;

status_error!(DriverError(CUresult) {
    NoDevice => CUDA_ERROR_INVALID_DEVICE,
    OutOfMemory => CUDA_ERROR_OUT_OF_MEMORY,
    Unsupported => CUDA_ERROR_NOT_SUPPORTED,
    InvalidArgument => CUDA_ERROR_INVALID_VALUE,
    InvalidImage => CUDA_ERROR_INVALID_IMAGE,
    NoCode => CUDA_ERROR_NO_BINARY_FOR_GPU,
    NotFound => CUDA_ERROR_NOT_FOUND,
    Compile => CUDA_ERROR_INVALID_PTX,
    NoCompiler => CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
    Io => CUDA_ERROR_FILE_NOT_FOUND,
    KernelFault | DeviceLost => CUDA_ERROR_LAUNCH_FAILED,
    Unavailable => CUDA_ERROR_DEINITIALIZED,
    _ => CUDA_ERROR_UNKNOWN,
});

/// Opens the first device.
pub fn init() -> Result<()> {
    Ok(Gpu::open(0).map(drop)?)
}

/// The free and the total bytes of the thread's device.
pub fn mem_get_info() -> Result<(usize, usize)> {
    super::CudaContext::over(Gpu::current()?).mem_get_info()
}

/// Queries by a device's handle, which is its ordinal.
pub mod device {
    use super::super::sys::{CUdevice, CUdevice_attribute};
    use super::{Gpu, Result};

    fn open(device: CUdevice) -> Result<&'static Gpu> {
        Ok(Gpu::open(device as usize)?)
    }

    /// The handle of a device.
    pub fn get(ordinal: i32) -> Result<CUdevice> {
        open(ordinal).map(|_| ordinal)
    }

    /// The number of devices.
    pub fn get_count() -> Result<i32> {
        Ok(Gpu::count()? as i32)
    }

    /// A device's name.
    pub fn get_name(device: CUdevice) -> Result<String> {
        Ok(open(device)?.device.info().name.clone())
    }

    /// A device's memory, in bytes.
    ///
    /// # Safety
    ///
    /// It is always safe here.
    pub unsafe fn total_mem(device: CUdevice) -> Result<usize> {
        Ok(open(device)?.device.info().memory_bytes as usize)
    }

    /// See [`CudaContext::attribute`](crate::driver::CudaContext::attribute).
    ///
    /// # Safety
    ///
    /// It is always safe here.
    pub unsafe fn get_attribute(device: CUdevice, attribute: CUdevice_attribute) -> Result<i32> {
        Ok(open(device)?.attribute(attribute)?)
    }
}

/// Calls on a stream's handle.
pub mod stream {
    use super::{CUstream, Gpu, Result};

    /// The handle that stands for the default stream.
    pub fn null() -> CUstream {
        std::ptr::null_mut()
    }

    /// Waits for the stream's work.
    ///
    /// # Safety
    ///
    /// It is always safe here.
    pub unsafe fn synchronize(stream: CUstream) -> Result<()> {
        let (gpu, stream) = Gpu::stream_at(stream.addr())?;
        Ok(stream.synchronize().and_then(|()| gpu.report())?)
    }
}

/// Memory with unspecified contents, which [`free_async`] frees.
///
/// # Safety
///
/// It is always safe here.
pub unsafe fn malloc_async(stream: CUstream, bytes: usize) -> Result<CUdeviceptr> {
    let (gpu, stream) = Gpu::stream_at(stream.addr())?;
    let share = Share::new(gpu, stream.alloc(bytes)?);
    share.region().declare(&stream, true);
    Ok(share.leak(&stream))
}

/// Frees memory from [`malloc_async`] or from a slice's `leak`, after the stream's work.
///
/// # Safety
///
/// No later work may use it.
pub unsafe fn free_async(address: CUdeviceptr, stream: CUstream) -> Result<()> {
    let (gpu, stream) = Gpu::stream_at(stream.addr())?;
    Ok(gpu.free(address, &stream)?)
}

/// Queues setting each byte of a range.
///
/// # Safety
///
/// The range must be device memory that no other thread is using.
pub unsafe fn memset_d8_async(
    to: CUdeviceptr,
    byte: u8,
    bytes: usize,
    stream: CUstream,
) -> Result<()> {
    let (gpu, stream) = Gpu::stream_at(stream.addr())?;
    // SAFETY: the caller vouches for the range.
    unsafe { Ok(stream.fill_bytes(&mut gpu.at(to, bytes)?.region().view_mut()?, byte)?) }
}

/// Queues an upload. The slice is free again when this returns.
///
/// # Safety
///
/// The destination must be device memory that no other thread is using.
pub unsafe fn memcpy_htod_async<T>(to: CUdeviceptr, from: &[T], stream: CUstream) -> Result<()> {
    let ((gpu, stream), from) = (Gpu::stream_at(stream.addr())?, bytes_of(from));
    // SAFETY: the caller vouches for the range.
    unsafe { Ok(stream.write(&mut gpu.at(to, from.len())?.region().view_mut()?, from)?) }
}

/// Waits for the stream, and downloads.
///
/// # Safety
///
/// The source must be device memory that holds values of `T`.
pub unsafe fn memcpy_dtoh_async<T>(
    to: &mut [T],
    from: CUdeviceptr,
    stream: CUstream,
) -> Result<()> {
    let (gpu, stream) = Gpu::stream_at(stream.addr())?;
    // SAFETY: the caller vouches for the range and its contents.
    let (from, to) = unsafe { (gpu.at(from, size_of_val(to))?, bytes_of_mut(to)) };
    Ok(stream
        .read(&from.region().view()?, to)
        .and_then(|()| gpu.report())?)
}

/// Queues a copy within a device.
///
/// # Safety
///
/// Both ranges must be device memory, and no other thread may be using the destination.
pub unsafe fn memcpy_dtod_async(
    to: CUdeviceptr,
    from: CUdeviceptr,
    bytes: usize,
    stream: CUstream,
) -> Result<()> {
    let (gpu, stream) = Gpu::stream_at(stream.addr())?;
    // SAFETY: the caller vouches for both ranges.
    unsafe {
        let (to, from) = (gpu.at(to, bytes)?, gpu.at(from, bytes)?);
        Ok(stream.copy(&mut to.region().view_mut()?, &from.region().view()?)?)
    }
}
