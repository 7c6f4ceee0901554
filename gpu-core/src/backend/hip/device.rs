//! Opening a device, and reading its properties.

use hip_sys::hipDeviceProp_tR0600;

use super::Hip;
use super::api::{Api, call};
use crate::backend::Backend;
use crate::backend::driver::{Driver, output};
use crate::{DeviceInfo, Error, Limits, Result};

pub(crate) fn count() -> Result<u32> {
    let api = Api::open()?;
    // SAFETY: the call only writes its output.
    let count = output(0, |out| unsafe { call!(api, hipGetDeviceCount(out)) });
    let runtime = api.0.library().path().display();
    count.map(unsigned).map_err(|error| error.context(runtime))
}

pub(crate) fn open(index: u32) -> Result<Box<dyn Backend>> {
    let api = Api::open()?;
    // SAFETY: the call only writes its output. The function without the suffix has HIP 5's layout.
    let properties = output(hipDeviceProp_tR0600::default(), |out| unsafe {
        call!(api, hipGetDevicePropertiesR0600(out, index.cast_signed()))
    })?;
    let architecture = properties.architecture();
    let target = architecture.parse().map_err(Error::from)?;
    // The name comes from a table in libdrm, which is often older than the GPU.
    let name = Some(properties.name()).filter(|name| !name.is_empty());

    let mut info = DeviceInfo::new("hip", index, name.unwrap_or(architecture), target);
    info.runtime = format!("HIP {}", api.0.version());
    info.memory_bytes = properties.totalGlobalMem as u64;
    info.compute_units = unsigned(properties.multiProcessorCount);
    info.warp_size = unsigned(properties.warpSize);
    info.limits = Limits {
        threads_per_block: unsigned(properties.maxThreadsPerBlock),
        block: properties.maxThreadsDim.map(unsigned),
        grid: properties.maxGridSize.map(unsigned),
        // A dispatch packet counts threads in 32 bits. HIP 7.2 wraps the count and reports success.
        threads_per_axis: u32::MAX.into(),
        shared_bytes: properties.sharedMemPerBlock as u32,
    };
    #[cfg(unix)]
    super::exit::wait_for(index.cast_signed())?;
    Ok(Box::new(Driver(Hip {
        api,
        info,
        can_cooperate: properties.cooperativeLaunch != 0,
        was_current: false.into(),
    })))
}

fn unsigned(number: i32) -> u32 {
    number.max(0).cast_unsigned()
}
