//! Opening a device, and reading its properties.

use std::ffi::CStr;
use std::sync::OnceLock;

use cudarc::driver::sys::CUdevice_attribute::{self, *};

use super::api::{Api, call, dotted};
use super::context::{Cuda, handle, primary_context};
use crate::backend::driver::{Driver, output};
use crate::backend::{Abilities, Backend};
use crate::{DeviceInfo, Result};

pub(crate) fn count() -> Result<u32> {
    let api = Api::get()?;
    // SAFETY: the call only writes its output.
    output(0, |out| unsafe { call!(api, cuDeviceGetCount(out)) }).map(|count| count.max(0) as u32)
}

pub(crate) fn open(index: u32) -> Result<Box<dyn Backend>> {
    let api = Api::get()?;
    let device = handle(api, index)?;
    let attribute = |which: CUdevice_attribute| {
        // SAFETY: the call only writes its output.
        output(0, |out| unsafe {
            call!(api, cuDeviceGetAttribute(out, which as i32, device))
        })
        .map(|n| n.max(0) as u32)
    };
    let axes = |[x, y, z]: [CUdevice_attribute; 3]| -> Result<[u32; 3]> {
        Ok([attribute(x)?, attribute(y)?, attribute(z)?])
    };

    let mut name = [0u8; 256];
    // SAFETY: the driver is told of one byte less than there is, so the name ends with a NUL.
    unsafe { call!(api, cuDeviceGetName(name.as_mut_ptr().cast(), 255, device)) }?;
    let name = CStr::from_bytes_until_nul(&name)
        .unwrap_or_default()
        .to_string_lossy();
    let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let version = api.version()?;

    let mut info = DeviceInfo::new("cuda", index, name, format!("sm_{major}{minor}").parse()?);
    info.runtime = format!("CUDA {}", dotted(version));
    // SAFETY: the call only writes its output.
    info.memory_bytes = output(0, |out| unsafe {
        call!(api, cuDeviceTotalMem_v2(out, device))
    })? as u64;
    info.compute_units = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
    info.warp_size = attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?;
    info.limits.threads_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
    info.limits.block = axes([
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
    ])?;
    info.limits.grid = axes([
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
    ])?;
    info.limits.shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
        .max(info.limits.shared_bytes);

    let abilities = Abilities {
        graphs: true,
        graph_updates: true,
        branches: true,
        early_start: major >= 9
            && version >= 12_030
            && api.cuGraphAddDependencies_v2.is_present()
            && api.cuLaunchKernelEx.is_present(),
        clusters: major >= 9,
        staged_copies: true,
        frees_wait: true,
        managed_as_pinned: attribute(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? == 0,
        cuda_version: Some(version),
        ..Abilities::default()
    };
    Ok(Box::new(Driver(Cuda {
        api,
        can_cooperate: attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? != 0,
        context: primary_context(api, index)?,
        info,
        abilities,
        movers: OnceLock::new(),
        patcher: OnceLock::new(),
        recorders: Default::default(),
    })))
}
