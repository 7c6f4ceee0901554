//! A buffer as a tensor for another library.

use std::sync::Arc;

use dlpark::ffi::{DLDataType, DLDevice, DLDeviceType};
use dlpark::metadata::Dynamic;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};

use super::element::{self, Element};
use super::tensor::{Abi, Owned, Tensor, check_rank, locate, malformed};
use crate::backend::{Memory, RawStream};
use crate::launch::MemoryArg;
use crate::memory::{Allocation, Owner, Span};
use crate::order::{Access, Handle};
use crate::queue::Operation;
use crate::{BufferArg, Device, Error, Result, Stream, View};

impl<T: bytemuck::Pod> View<'_, T> {
    /// DLPack's type and index for this memory, as a tensor that is exported from it has them. This
    /// is what Python's `__dlpack_device__` returns.
    ///
    /// ```
    /// use gpu_core::AsView;
    ///
    /// let pinned = gpu_core::Device::open("cpu")?.pinned::<f32>(4)?;
    /// assert_eq!(pinned.as_view().dlpack_device()?, (1, 0));
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn dlpack_device(&self) -> Result<(u32, i32)> {
        whereabouts(self.span).map(|(device, _)| device.into())
    }
}

impl Stream {
    /// Describes a buffer or a view as a dense, row-major tensor of this shape. Pass `&mut buffer`
    /// for a writable tensor, or `&buffer` for a read-only one. The tensor keeps the memory alive,
    /// so either may be dropped first. See the [module's example](crate::dlpack).
    ///
    /// `consumer` is the CUDA or HIP stream on which the other library will use the tensor: the
    /// `stream` argument of Python's `__dlpack__`. It is made to wait for this stream and for other
    /// work on the buffer. When the tensor is deleted, later uses of the memory wait for `consumer`
    /// in turn. The host waits for neither. With `None`, and for memory that the host can reach,
    /// this call waits until the elements are ready.
    ///
    /// # Safety
    ///
    /// `consumer` must be a stream of this device that outlives the tensor, and not a per-thread
    /// default stream. The other library must not write to a read-only tensor, and its work must be
    /// over, or ahead on `consumer`, when it deletes the tensor. Until then, its accesses must not
    /// race with any that are made through the buffer.
    pub unsafe fn export_dlpack<'a, T: Element>(
        &self,
        buffer: impl BufferArg<'a, T>,
        shape: &[usize],
        abi: Abi,
        consumer: Option<RawStream>,
    ) -> Result<Tensor> {
        let MemoryArg { span, access, .. } = buffer.into_memory();
        self.shared().must_own(span.device(), "the buffer")?;
        self.queue().outside_capture("exporting a tensor")?;
        let dtype = element::data_type::<T>()?;
        check_shape(shape, span.bytes / size_of::<T>())?;
        if abi == Abi::Legacy && access == Access::Read {
            return Err(Error::invalid(
                "a legacy DLPack tensor cannot be marked read-only; pass `&mut buffer`, or use `Abi::Versioned`",
            ));
        }
        let (device, address) = whereabouts(span)?;
        let on_gpu = matches!(device.device_type, DLDeviceType::CUDA | DLDeviceType::ROCM);
        let consumer = consumer.filter(|_| on_gpu && span.host_address().is_none());
        let ready = self.signal(Some(span.used(access)), false)?;
        match consumer {
            // SAFETY: the caller vouches for the stream.
            Some(consumer) => unsafe { ready.marker.precede(consumer) }?,
            None => ready.synchronize()?,
        }
        // Submitting a batch just now may have failed, and the consumer has no way to learn of it.
        self.queue().timeline().report()?;

        let loan = Loan {
            allocation: span.allocation.clone(),
            access,
            consumer,
        };
        let managed = match abi {
            Abi::Versioned => Owned::Versioned(describe(loan, shape, dtype, device, address)?),
            Abi::Legacy => Owned::Legacy(describe(loan, shape, dtype, device, address)?),
        };
        Ok(Tensor {
            managed,
            shape: shape.into(),
        })
    }
}

fn check_shape(shape: &[usize], len: usize) -> Result<()> {
    check_rank(shape.len())?;
    let product = |count: usize, size: &usize| count.checked_mul(*size);
    if shape.iter().try_fold(1, product) != Some(len) {
        return Err(Error::invalid(format!(
            "the shape {shape:?} does not fit a buffer of {len} elements"
        )));
    }
    Ok(())
}

/// The kind of memory, and the address that goes with that kind.
fn whereabouts(span: Span<'_>) -> Result<(DLDevice, u64)> {
    let device = locate(Device::of(span.device()))?;
    if span.bytes == 0 {
        return Ok((device, 0));
    }
    let Some(host) = span.host_address() else {
        return Ok((device, span.address()));
    };
    let managed = matches!(span.allocation.owner, Owner::Direct(Memory::Managed));
    let device_type = match device.device_type {
        DLDeviceType::CUDA if managed => DLDeviceType::CUDAMANAGED,
        DLDeviceType::CUDA => DLDeviceType::CUDAHOST,
        // DLPack has no type for HIP's managed memory.
        DLDeviceType::ROCM if managed => return Ok((device, span.address())),
        DLDeviceType::ROCM => DLDeviceType::ROCMHOST,
        other => other,
    };
    let device = DLDevice {
        device_type,
        device_id: 0,
    };
    Ok((device, host))
}

/// A view's start goes into the pointer, because many consumers ignore or refuse a byte offset.
fn describe<M: ManagedTensorBase>(
    loan: Loan,
    shape: &[usize],
    dtype: DLDataType,
    device: DLDevice,
    address: u64,
) -> Result<Managed<M>> {
    let flags = match loan.access {
        Access::Read => DlpackFlags::READ_ONLY,
        Access::Write => DlpackFlags::empty(),
    };
    let mut tensor = Dynamic::compact(shape)
        .initialize_as::<M>(Box::new(loan))
        .map_err(malformed)?;
    tensor
        .set_data(std::ptr::with_exposed_provenance_mut(address as usize))
        .set_device(device)
        .set_dtype(dtype)
        .set_flags(flags)
        .map_err(malformed)?;
    // SAFETY: the shape covers just the span, which the loan keeps allocated.
    Ok(unsafe { tensor.finish() })
}

/// What an exported tensor owns.
struct Loan {
    allocation: Arc<Allocation>,
    access: Access,
    consumer: Option<RawStream>,
}

impl Loan {
    /// PyTorch deletes a tensor while its kernels on it are still queued. So what is on its stream
    /// now becomes a use of the memory, on a stream of its own that holds up nothing else.
    fn take_back(&self, consumer: RawStream) -> Result<()> {
        let device = &self.allocation.device;
        // SAFETY: the exporter promised that `consumer` outlives the tensor.
        let done = unsafe { Handle::new(&device.queues.runtime, consumer, true) }.record(false)?;
        let (stream, uses) = (
            Device::of(device).stream()?,
            [self.allocation.used(self.access)],
        );
        stream
            .queue()
            .submit(Operation::Await(&done), uses.into_iter())
            .map(drop)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(consumer) = self.consumer
            && self.take_back(consumer).is_err()
        {
            // The consumer may still touch the memory, so it must never be reused.
            std::mem::forget(self.allocation.clone());
        }
    }
}
