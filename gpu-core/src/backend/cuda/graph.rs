//! Commands as CUDA graph nodes.

use std::ptr::{null, null_mut};

use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS, CUgraph, CUgraphExec,
    CUgraphNode, CUmemorytype,
};

use super::api::{call, call_optional};
use super::context::Cuda;
use crate::backend::driver::{Raw, output};
use crate::backend::{Command, Fill, Launch, Transfer};
use crate::{Error, Result};

/// A `CUgraphEdgeData` from the programmatic port, of the programmatic type.
const EARLY: [u8; 8] = [1, 0, 1, 0, 0, 0, 0, 0];

/// Adds edges, each from a node, to a node, and early or not.
pub(super) unsafe fn link(
    cuda: &Cuda,
    graph: CUgraph,
    links: impl Iterator<Item = (Raw, Raw, bool)>,
) -> Result<()> {
    // Driver 580 gives every edge of one call the kind of the first, so each kind has its own call.
    let (early, full): (Vec<_>, Vec<_>) = links.partition(|(.., early)| *early);
    for (links, is_early) in [(early, true), (full, false)] {
        let (from, to): (Vec<_>, Vec<_>) = links.iter().map(|(from, to, _)| (*from, *to)).unzip();
        let (api, count, from, to) = (
            cuda.api,
            links.len(),
            from.as_ptr().cast(),
            to.as_ptr().cast(),
        );
        let kinds = vec![EARLY; count];
        // SAFETY: the caller vouches for the nodes, and each array has `count` items.
        unsafe {
            match count {
                0 => Ok(()),
                _ if is_early && cuda.abilities.early_start => {
                    call_optional!(
                        api,
                        cuGraphAddDependencies_v2(graph, from, to, kinds.as_ptr(), count)
                    )
                }
                _ => call!(api, cuGraphAddDependencies(graph, from, to, count)),
            }
        }?;
    }
    Ok(())
}

/// Adds a node that follows none.
pub(super) unsafe fn add(cuda: &Cuda, graph: CUgraph, command: &Command<'_>) -> Result<Raw> {
    let (api, context, after, count) = (cuda.api, cuda.context.as_ptr(), null(), 0);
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
            Command::Write(..) | Command::Call(_) => Err(Error::unsupported("this as one node")),
        }
    })
    .map(|node| node.cast())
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
            _ => Err(Error::unsupported("updating this kind of node")),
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
