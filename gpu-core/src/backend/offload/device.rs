//! Opening a device, and reading its properties.

use gpu_image::Target;
use offload_sys::*;

use super::generation::Place;
use super::runtime::{Platform, Runtime};
use super::state::Offload;
use crate::backend::{Backend, cpu, cuda};
use crate::{DeviceInfo, Error, ErrorKind, Result};

pub(crate) fn count() -> Result<u32> {
    Ok(Runtime::get()?.devices.len() as u32)
}

pub(crate) fn open(index: u32) -> Result<Box<dyn Backend>> {
    let runtime = Runtime::get()?;
    let Some((platform, place)) = runtime.devices.get(index as usize).cloned() else {
        return Err(Error::new(
            ErrorKind::NoDevice,
            format!("liboffload has no device {index}"),
        ));
    };
    let place = place?;
    let native = match platform {
        Platform::Nvidia(index) => Some(cuda::open(index)?),
        Platform::Host => Some(cpu::open(0)?),
        Platform::Amd => None,
    };
    if platform != Platform::Host && runtime.table.shuts_down_at_exit() {
        super::exit::install()?;
    }
    let mut info = match &native {
        Some(native) => native.info(),
        None => amd(runtime, place)?,
    };
    if matches!(platform, Platform::Nvidia(_)) && !runtime.table.opts_in_to_shared_memory() {
        info.limits.shared_bytes = shared_bytes(runtime, place)?;
    }
    (info.backend, info.index) = ("offload", index);
    info.runtime = format!("liboffload {}", runtime.major);
    Ok(Box::new(Offload {
        runtime,
        platform,
        place,
        info,
        native,
    }))
}

fn shared_bytes(runtime: &Runtime, at: Place) -> Result<u32> {
    // SAFETY: the header gives this property as a `uint64_t`.
    let bytes: u64 = unsafe { runtime.property(at, OL_DEVICE_INFO_WORK_GROUP_LOCAL_MEM_SIZE) }?;
    Ok(bytes.try_into().unwrap_or(u32::MAX))
}

fn amd(runtime: &Runtime, at: Place) -> Result<DeviceInfo> {
    // HSA names an agent after its architecture.
    let target: Target = runtime.text(at, OL_DEVICE_INFO_NAME)?.parse()?;
    let name = runtime.text(at, OL_DEVICE_INFO_PRODUCT_NAME)?;
    let mut info = DeviceInfo::new("offload", 0, name, target);
    // SAFETY: each property has the type that the header gives it. `ol_dimensions_t` is three `u32`s.
    unsafe {
        info.memory_bytes = runtime.property(at, OL_DEVICE_INFO_GLOBAL_MEM_SIZE)?;
        info.compute_units = runtime.property(at, OL_DEVICE_INFO_NUM_COMPUTE_UNITS)?;
        info.limits.threads_per_block = runtime.property(at, OL_DEVICE_INFO_MAX_WORK_GROUP_SIZE)?;
        info.limits.block =
            runtime.property(at, OL_DEVICE_INFO_MAX_WORK_GROUP_SIZE_PER_DIMENSION)?;
        info.limits.grid = runtime.property(at, OL_DEVICE_INFO_MAX_WORK_SIZE_PER_DIMENSION)?;
    }
    // A dispatch packet counts threads, not blocks, in 32 bits.
    info.limits.threads_per_axis = u32::MAX.into();
    info.limits.shared_bytes = shared_bytes(runtime, at)?;
    if matches!(target, Target::Amd(arch) if arch.major() < 10) {
        info.warp_size = 64;
    }
    Ok(info)
}
