//! Graph nodes.

use std::ptr::null_mut;

use gpu_image::Target;
use hip_sys::{
    Version, dim3, hipGraph_t, hipGraphNode_t, hipKernelNodeParams, hipMemcpyKind, hipMemsetParams,
};

use super::api::{Api, call};
use crate::backend::Command;
use crate::backend::driver::{Raw, output};
use crate::{Error, Result};

/// Where this is false, the layer above replays a graph's commands one by one.
pub(super) fn is_supported(api: Api, target: &Target) -> bool {
    let hip = api.0;
    // Replays are reported to give wrong results in some processes on MI300X with HIP 7.2, cause
    // unknown: https://github.com/ROCm/clr/issues/279
    let is_instinct = matches!(target, Target::Amd(arch) if arch.major() == 9);
    !(is_instinct && hip.version() == Version::new(7, 2))
        && hip.hipGraphCreate.is_present()
        && hip.hipGraphAddKernelNode.is_present()
        && hip.hipGraphAddMemcpyNode1D.is_present()
        && hip.hipGraphAddMemsetNode.is_present()
        && hip.hipGraphInstantiateWithFlags.is_present()
        && hip.hipGraphLaunch.is_present()
        && hip.hipGraphExecDestroy.is_present()
        && hip.hipGraphDestroy.is_present()
}

/// # Safety
///
/// The device must be current, the handles live, and the command checked.
pub(super) unsafe fn add(
    api: Api,
    graph: hipGraph_t,
    after: &[Raw],
    command: &Command<'_>,
) -> Result<hipGraphNode_t> {
    let (count, after) = (after.len(), after.as_ptr().cast());
    let dimensions = |[x, y, z]: [u32; 3]| dim3 { x, y, z };
    // SAFETY: HIP copies the parameters and the arguments, and only reads them.
    output(null_mut(), |out| unsafe {
        match command {
            Command::Launch(launch) => {
                let node = hipKernelNodeParams {
                    func: launch.kernel.as_ptr(),
                    gridDim: dimensions(launch.grid),
                    blockDim: dimensions(launch.block),
                    sharedMemBytes: launch.shared_bytes,
                    // With packed arguments HIP would not notice that a kernel needs the heap.
                    kernelParams: launch.args.as_ptr().cast_mut().cast(),
                    extra: null_mut(),
                };
                call!(api, hipGraphAddKernelNode(out, graph, after, count, &node))
            }
            Command::Copy(copy) => {
                let (to, from, kind) = (
                    copy.to as _,
                    copy.from as _,
                    hipMemcpyKind::hipMemcpyDefault,
                );
                call!(
                    api,
                    hipGraphAddMemcpyNode1D(out, graph, after, count, to, from, copy.bytes, kind)
                )
            }
            Command::Write(..) | Command::Call(_) => Err(Error::unsupported("this in a graph")),
            // The node's pattern sits in a ring that later launches overwrite.
            Command::Fill(_) if api.0.version() < Version::new(7, 2) => {
                Err(Error::unsupported("fills in native graphs before HIP 7.2"))
            }
            Command::Fill(fill) => {
                let node = hipMemsetParams {
                    dst: fill.to as _,
                    value: fill.value.into(),
                    elementSize: 1,
                    width: fill.bytes,
                    height: 1,
                    pitch: fill.bytes,
                };
                call!(api, hipGraphAddMemsetNode(out, graph, after, count, &node))
            }
        }
    })
}
