//! Launches that need attributes.

use std::ptr::null_mut;

use cudarc::driver::sys::{CUlaunchAttribute, CUlaunchAttributeID as Id, CUlaunchConfig};

use super::api::call_optional;
use super::context::Cuda;
use crate::Result;
use crate::backend::Launch;
use crate::backend::driver::Raw;

/// The device must be current. A kernel that starts `early` must begin with `griddepcontrol.wait`.
pub(super) unsafe fn with_attributes(
    cuda: &Cuda,
    stream: Raw,
    launch: &Launch<'_>,
    early: bool,
) -> Result<()> {
    // SAFETY: all zeros is the attribute "ignore", whose value is a union of plain data.
    let mut attributes: [CUlaunchAttribute; 3] = unsafe { std::mem::zeroed() };
    let [overlap, cluster, cooperative] = &mut attributes;
    if early {
        overlap.id = Id::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        overlap.value.programmaticStreamSerializationAllowed = 1;
    }
    if let Some([x, y, z]) = launch.cluster {
        cluster.id = Id::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        (
            cluster.value.clusterDim.x,
            cluster.value.clusterDim.y,
            cluster.value.clusterDim.z,
        ) = (x, y, z);
    }
    if launch.cooperative {
        cooperative.id = Id::CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
        cooperative.value.cooperative = 1;
    }
    let config = CUlaunchConfig {
        gridDimX: launch.grid[0],
        gridDimY: launch.grid[1],
        gridDimZ: launch.grid[2],
        blockDimX: launch.block[0],
        blockDimY: launch.block[1],
        blockDimZ: launch.block[2],
        sharedMemBytes: launch.shared_bytes,
        hStream: stream.cast(),
        attrs: attributes.as_mut_ptr(),
        numAttrs: 3,
    };
    let args = launch.args.as_ptr().cast_mut().cast();
    // SAFETY: the launch fits the kernel's signature, and the driver only reads the arguments.
    unsafe {
        call_optional!(
            cuda.api,
            cuLaunchKernelEx(&config, launch.kernel.as_ptr(), args, null_mut())
        )
    }
}
