//! Another library's tensor as a buffer.

use std::ops::Deref;

use dlpark::ffi::{DLDevice, DLDeviceType};

use super::element::{self, Element};
use super::tensor::{Tensor, locate, malformed, place};
use crate::order::Access;
use crate::queue::Operation;
use crate::{Buffer, Device, Error, Result, Stream};

/// A buffer that cannot be written, from [`Stream::import_dlpack_read_only`]. A reference to it goes
/// wherever `&buffer` does.
pub struct ReadOnly<T>(Buffer<T>);

impl<T> Deref for ReadOnly<T> {
    type Target = Buffer<T>;

    fn deref(&self) -> &Buffer<T> {
        &self.0
    }
}

impl<T: bytemuck::Pod> std::fmt::Debug for ReadOnly<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ReadOnly").field(&self.0).finish()
    }
}

impl Stream {
    /// A buffer over the elements of `tensor`, which must be writable, of type `T`, dense in
    /// row-major order, and in this device's memory. See the [module's example](crate::dlpack).
    ///
    /// Any stream may use the buffer, and then waits for what is on this one now. When the buffer
    /// and every graph that uses it are gone, the last drop waits for our work on it, and deletes
    /// the tensor. An error deletes it too.
    ///
    /// # Safety
    ///
    /// The tensor's memory must be what it describes. The producer's work on it must be over, or
    /// this stream must already wait for it, as it does after Python's `__dlpack__(stream=...)` with
    /// this stream's [`raw`](Self::raw) handle. Others' later accesses must not race with ours.
    pub unsafe fn import_dlpack<T: Element>(&self, tensor: Tensor) -> Result<Buffer<T>> {
        if tensor.is_read_only() {
            return Err(Error::invalid(
                "the DLPack tensor is read-only; use `import_dlpack_read_only`, or have its producer copy it",
            ));
        }
        // SAFETY: the contract is the same.
        unsafe { self.import_dlpack_read_only(tensor) }.map(|buffer| buffer.0)
    }

    /// Like [`import_dlpack`](Self::import_dlpack), for reading only. It takes read-only tensors too.
    ///
    /// # Safety
    ///
    /// As for `import_dlpack`.
    pub unsafe fn import_dlpack_read_only<T: Element>(
        &self,
        tensor: Tensor,
    ) -> Result<ReadOnly<T>> {
        self.queue().outside_capture("importing a tensor")?;
        let descriptor = tensor.managed.descriptor();
        check_place(descriptor.device, self.device())?;
        let wanted = element::data_type::<T>()?;
        if descriptor.dtype != wanted {
            return Err(Error::invalid(format!(
                "the DLPack tensor holds {}, but {} was asked for",
                element::name(descriptor.dtype),
                element::name(wanted)
            )));
        }
        // `Tensor::from_raw` has checked that this does not overflow.
        let len = tensor.shape.iter().product();
        let address = if len == 0 { 0 } else { start::<T>(&tensor)? };
        // SAFETY: the caller vouches for the memory, which the tensor keeps alive.
        let buffer = unsafe { self.device().adopt_buffer(address, len, tensor) }?;
        // The producer's work is ahead of this point, so it counts as a write by this stream.
        let uses = [buffer.allocation.used(Access::Write)];
        self.queue().submit(Operation::Mark, uses.into_iter())?;
        Ok(ReadOnly(buffer))
    }
}

fn check_place(found: DLDevice, device: &Device) -> Result<()> {
    use DLDeviceType as Type;
    let own = locate(device)?;
    match (own.device_type, found.device_type) {
        (Type::CPU, Type::CPU | Type::CUDAHOST | Type::ROCMHOST) => Ok(()),
        (Type::CUDA, Type::CUDAMANAGED) => Ok(()),
        _ if own == found => Ok(()),
        _ => Err(Error::invalid(format!(
            "the DLPack tensor is in {}, but the stream belongs to {device}",
            place(found)
        ))),
    }
}

/// The address of a tensor that is not empty, if it is one run of `T`.
fn start<T: Element>(tensor: &Tensor) -> Result<u64> {
    let (descriptor, shape) = (tensor.managed.descriptor(), tensor.shape());
    // SAFETY: the strides last as long as the tensor.
    if let Some(strides) = unsafe { descriptor.strides() }.map_err(malformed)? {
        let mut dense = 1;
        for (size, stride) in shape.iter().zip(strides).rev() {
            // An axis of one element is never stepped along, and producers give it any stride.
            if *size != 1 && usize::try_from(*stride) != Ok(dense) {
                return Err(Error::invalid(format!(
                    "the DLPack tensor has shape {shape:?} and strides {strides:?}, which is not dense in row-major order; have its producer make it contiguous"
                )));
            }
            dense *= size;
        }
    }
    let (data, offset) = (
        descriptor.data.expose_provenance() as u64,
        descriptor.byte_offset,
    );
    if data == 0 {
        return Err(malformed("it has elements, but its data pointer is null"));
    }
    let bytes = shape.iter().product::<usize>() * size_of::<T>();
    let address = data.checked_add(offset);
    match address.filter(|address| address.checked_add(bytes as u64).is_some()) {
        None => Err(malformed(format_args!(
            "its {bytes} bytes at {data:#x} and a byte offset of {offset} overflow the address space"
        ))),
        Some(address) if !address.is_multiple_of(align_of::<T>() as u64) => {
            Err(malformed(format_args!(
                "its data at {data:#x} and a byte offset of {offset} is not aligned to the {} bytes that `{}` needs",
                align_of::<T>(),
                std::any::type_name::<T>()
            )))
        }
        Some(address) => Ok(address),
    }
}
