//! Commands as CUDA graph nodes.

use std::ptr::{null, null_mut};

use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS, CUgraph, CUgraphExec,
    CUgraphNode, CUmemorytype,
};

use super::api::call;
use super::context::Cuda;
use crate::backend::driver::{Raw, output};
use crate::backend::{Command, Fill, Launch, Transfer};
use crate::{Error, Result};

pub(super) unsafe fn add(
    cuda: &Cuda,
    graph: CUgraph,
    after: &[Raw],
    command: &Command<'_>,
) -> Result<CUgraphNode> {
    let (api, context, count) = (cuda.api, cuda.context.as_ptr(), after.len());
    let after = if after.is_empty() {
        null()
    } else {
        after.as_ptr().cast()
    };
    // SAFETY: the caller vouches for the handles and the command, whose arguments the driver copies.
    output(null_mut(), |out| unsafe {
        match command {
            Command::Launch(launch) => call!(
                api,
                cuGraphAddKernelNode_v2(out, graph, after, count, &kernel_node(launch))
            ),
            Command::Copy(transfer) => call!(
                api,
                cuGraphAddMemcpyNode(out, graph, after, count, &copy_node(transfer), context)
            ),
            Command::Fill(fill) => call!(
                api,
                cuGraphAddMemsetNode(out, graph, after, count, &fill_node(fill), context)
            ),
        }
    })
}

pub(super) unsafe fn update(
    cuda: &Cuda,
    executable: CUgraphExec,
    node: CUgraphNode,
    command: &Command<'_>,
) -> Result<()> {
    // SAFETY: the node is the executable's own, and of the command's kind. CUDA documents that an
    // update leaves launches that are already queued as they were.
    unsafe {
        match command {
            Command::Launch(launch) => call!(
                cuda.api,
                cuGraphExecKernelNodeSetParams_v2(executable, node, &kernel_node(launch))
            ),
            Command::Fill(fill) => call!(
                cuda.api,
                cuGraphExecMemsetNodeSetParams(
                    executable,
                    node,
                    &fill_node(fill),
                    cuda.context.as_ptr()
                )
            ),
            Command::Copy(_) => Err(Error::unsupported("updating a copy in a graph")),
        }
    }
}

fn kernel_node(launch: &Launch<'_>) -> CUDA_KERNEL_NODE_PARAMS {
    CUDA_KERNEL_NODE_PARAMS {
        func: launch.kernel.as_ptr(),
        gridDimX: launch.grid[0],
        gridDimY: launch.grid[1],
        gridDimZ: launch.grid[2],
        blockDimX: launch.block[0],
        blockDimY: launch.block[1],
        blockDimZ: launch.block[2],
        sharedMemBytes: launch.shared_bytes,
        kernelParams: launch.args.as_ptr().cast_mut().cast(),
        extra: null_mut(),
        kern: null_mut(),
        ctx: null_mut(),
    }
}

fn fill_node(fill: &Fill) -> CUDA_MEMSET_NODE_PARAMS {
    CUDA_MEMSET_NODE_PARAMS {
        dst: fill.to,
        pitch: 0,
        value: fill.value.into(),
        elementSize: 1,
        width: fill.bytes,
        height: 1,
    }
}

fn copy_node(transfer: &Transfer) -> CUDA_MEMCPY3D {
    CUDA_MEMCPY3D {
        srcXInBytes: 0,
        srcY: 0,
        srcZ: 0,
        srcLOD: 0,
        srcMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
        srcHost: null(),
        srcDevice: transfer.from,
        srcArray: null_mut(),
        reserved0: null_mut(),
        srcPitch: 0,
        srcHeight: 0,
        dstXInBytes: 0,
        dstY: 0,
        dstZ: 0,
        dstLOD: 0,
        dstMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
        dstHost: null_mut(),
        dstDevice: transfer.to,
        dstArray: null_mut(),
        reserved1: null_mut(),
        dstPitch: 0,
        dstHeight: 0,
        WidthInBytes: transfer.bytes,
        Height: 1,
        Depth: 1,
    }
}
