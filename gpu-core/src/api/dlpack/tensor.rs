//! Tensors, and DLPack's names for where they are.

use std::ffi::c_void;
use std::fmt;

use dlpark::ffi::{DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned, DLTensor};
use dlpark::{DlpackFlags, Managed, TensorRef};

use super::element::{self, Element};
use crate::{Device, Error, ErrorKind, Result, Target};

/// NumPy stops at 64.
const MOST_AXES: usize = 256;

/// Which of DLPack's two structs a pointer refers to. The memory itself does not tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Abi {
    /// `DLManagedTensorVersioned`, of DLPack 1.x. Python names its capsule `dltensor_versioned`.
    Versioned,
    /// `DLManagedTensor`, which has no read-only flag. Python names its capsule `dltensor`.
    Legacy,
}

/// An owned DLPack tensor, ours or another library's. Dropping it calls its deleter.
pub struct Tensor {
    pub(super) managed: Owned,
    pub(super) shape: Box<[usize]>,
}

/// dlpark's types stay private, so that its version is no part of our API.
pub(super) enum Owned {
    Versioned(Managed<DLManagedTensorVersioned>),
    Legacy(Managed<DLManagedTensor>),
}

impl Owned {
    pub fn descriptor(&self) -> &DLTensor {
        // SAFETY: nothing changes the description of a tensor while it has an owner.
        unsafe {
            match self {
                Self::Versioned(managed) => managed.tensor(),
                Self::Legacy(managed) => managed.tensor(),
            }
        }
    }
}

impl Tensor {
    /// Takes over a tensor that another library made. If it is malformed, is of a later major
    /// version, or has more than 256 axes, it is deleted and the error says why.
    ///
    /// # Safety
    ///
    /// `pointer` must be null, or point to the struct that `abi` names. The caller gives up ownership
    /// of it. Its description must not change any more, and its deleter must work on any thread.
    pub unsafe fn from_raw(pointer: *mut c_void, abi: Abi) -> Result<Self> {
        // SAFETY: the contract is the same.
        let managed = unsafe {
            match abi {
                Abi::Versioned => Managed::from_raw(pointer.cast()).map(Owned::Versioned),
                Abi::Legacy => Managed::from_raw(pointer.cast()).map(Owned::Legacy),
            }
        };
        let managed = managed.map_err(malformed)?;
        let descriptor = managed.descriptor();
        check_rank(descriptor.ndim.try_into().unwrap_or(0))?;
        // SAFETY: the caller vouches for the shape and the strides. `Managed::validate` would also
        // refuse null strides from version 1.2 on, though their meaning is plain.
        let checked = unsafe { TensorRef::from_raw(descriptor) }.map_err(malformed)?;
        let shape = checked.shape().iter().map(|size| *size as usize).collect();
        Ok(Self { managed, shape })
    }

    /// Hands the tensor over, as the struct of the [`Abi`] that it was made with. The receiver must
    /// call its deleter, once.
    #[must_use = "the memory is leaked unless the tensor's deleter is called"]
    pub fn into_raw(self) -> *mut c_void {
        match self.managed {
            Owned::Versioned(managed) => managed.into_raw().cast(),
            Owned::Legacy(managed) => managed.into_raw().cast(),
        }
    }

    /// The size of each axis. A scalar has none.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether the elements are of type `T`.
    pub fn holds<T: Element>(&self) -> bool {
        element::data_type::<T>().is_ok_and(|wanted| wanted == self.managed.descriptor().dtype)
    }

    /// Whether its producer forbids writing to it.
    pub fn is_read_only(&self) -> bool {
        match &self.managed {
            Owned::Versioned(managed) => managed.flags().contains(DlpackFlags::READ_ONLY),
            Owned::Legacy(_) => false,
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let descriptor = self.managed.descriptor();
        let (element, place) = (element::name(descriptor.dtype), place(descriptor.device));
        write!(f, "Tensor({element} {:?} in {place})", self.shape)
    }
}

impl Device {
    /// DLPack's type and index for this device's own memory. A GPU must have been opened as `cuda` or
    /// `hip`. Pinned and managed memory have other types: see [`View::dlpack_device`](crate::View::dlpack_device).
    ///
    /// ```
    /// assert_eq!(gpu_core::Device::open("cpu")?.dlpack_device()?, (1, 0));
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn dlpack_device(&self) -> Result<(u32, i32)> {
        locate(self).map(Into::into)
    }
}

pub(super) fn locate(device: &Device) -> Result<DLDevice> {
    let info = device.info();
    let device_type = match (info.backend, info.target) {
        ("cpu", _) | ("offload", Target::Cpu(_)) => return Ok(DLDevice::CPU),
        ("cuda", _) => DLDeviceType::CUDA,
        ("hip", _) => DLDeviceType::ROCM,
        // liboffload numbers its devices in its own way, and its queues are not the vendor's streams.
        _ => {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("DLPack has no name for {device}; open it as `cuda`, `hip` or `cpu`"),
            ));
        }
    };
    Ok(DLDevice {
        device_type,
        device_id: info.index as i32,
    })
}

pub(super) fn place(device: DLDevice) -> String {
    match device.device_type {
        DLDeviceType::CPU => "host memory".to_owned(),
        DLDeviceType::CUDAHOST | DLDeviceType::ROCMHOST => "pinned host memory".to_owned(),
        DLDeviceType::CUDAMANAGED => "CUDA managed memory".to_owned(),
        DLDeviceType::CUDA => format!("the memory of cuda:{}", device.device_id),
        DLDeviceType::ROCM => format!("the memory of hip:{}", device.device_id),
        DLDeviceType(other) => format!("the memory of a device of DLPack type {other}"),
    }
}

pub(super) fn check_rank(axes: usize) -> Result<()> {
    if axes > MOST_AXES {
        return Err(Error::invalid(format!(
            "the DLPack tensor has {axes} axes, and the limit is {MOST_AXES}"
        )));
    }
    Ok(())
}

pub(super) fn malformed(cause: impl fmt::Display) -> Error {
    Error::invalid(format!("cannot use the DLPack tensor: {cause}"))
}
