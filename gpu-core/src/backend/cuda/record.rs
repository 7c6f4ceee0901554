//! Other libraries' calls as nodes. Each is captured on a spare stream, and becomes a child graph.
//!
//! The functions here are called with the device current.

use std::ptr::null_mut;

use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS, CUgraph};

use super::api::{call, call_optional};
use super::context::Cuda;
use crate::backend::driver::{CAPTURE_MODE_RELAXED, Calls, Raw, STREAM_NON_BLOCKING, output};
use crate::backend::{Call, RawStream};
use crate::{Error, Result, process};

/// The function and the grid of each kernel in a call's work.
pub(super) type Outline = Vec<(usize, [u32; 3])>;

const KERNEL: i32 = 0;
const COPY: i32 = 1;
const FILL: i32 = 2;
const HOST: i32 = 3;
const EMPTY: i32 = 5;
const WAIT: i32 = 6;
const SIGNAL: i32 = 7;

pub(super) unsafe fn add(cuda: &Cuda, graph: Raw, call: &Call<'_>) -> Result<(Raw, Outline)> {
    // SAFETY: the caller vouches for the graph, which takes a copy of the child.
    unsafe {
        with_work(cuda, call, |child, outline| {
            let node = output(null_mut(), |out| {
                call_optional!(
                    cuda.api,
                    cuGraphAddChildGraphNode(out, graph.cast(), null_mut(), 0, child)
                )
            })?;
            Ok((node.cast(), outline))
        })
    }
}

pub(super) unsafe fn update(
    cuda: &Cuda,
    executable: Raw,
    node: Raw,
    old: &Outline,
    call: &Call<'_>,
) -> Result<()> {
    // SAFETY: the caller vouches for the handles, and the driver refuses a child of another form.
    unsafe {
        with_work(cuda, call, |child, outline| {
            // Nothing says that the library's kernels do not read `%nclusterid`.
            if outline != *old {
                return Err(Error::unsupported("new kernels or grids in a call's node"));
            }
            call_optional!(
                cuda.api,
                cuGraphExecChildGraphNodeSetParams(executable.cast(), node.cast(), child)
            )
        })
    }
}

/// Lends `then` a graph of the call's work.
unsafe fn with_work<T>(
    cuda: &Cuda,
    call: &Call<'_>,
    then: impl FnOnce(CUgraph, Outline) -> Result<T>,
) -> Result<T> {
    let spare = process::lock(&cuda.recorders)?.pop();
    // SAFETY: the stream is ours alone, and nothing ever runs on it. The graph is this call's own.
    unsafe {
        let create = || {
            output(null_mut(), |out| {
                cuda.stream_create(out, STREAM_NON_BLOCKING)
            })
        };
        let stream = spare.map_or_else(|| create().map(RawStream::from_ptr), Ok)?;
        let record = || {
            call_optional!(
                cuda.api,
                cuStreamBeginCapture_v2(stream.as_ptr(), CAPTURE_MODE_RELAXED)
            )?;
            let queued = call.queue(stream);
            let end = |out| call_optional!(cuda.api, cuStreamEndCapture(stream.as_ptr(), out));
            output(null_mut(), end).map(|graph| (graph, queued))
        };
        let (graph, queued) =
            record().inspect_err(|_| drop(cuda.stream_destroy(stream.as_ptr())))?;
        let kept = process::lock(&cuda.recorders).map(|mut spare| spare.push(stream));
        let result =
            (queued.and(kept)).and_then(|()| then(graph, outline(cuda, graph, call.is_joint)?));
        let _ = call!(cuda.api, cuGraphDestroy(graph));
        result
    }
}

/// Refuses allocations, events and host functions, which a replay would not repeat faithfully.
unsafe fn outline(cuda: &Cuda, graph: CUgraph, is_joint: bool) -> Result<Outline> {
    let (api, mut outline) = (cuda.api, Outline::new());
    // SAFETY: the graph is live, the array has room for the count that the driver is given, and all
    // zeros is a valid set of parameters.
    unsafe {
        let mut count = output(0, |out| {
            call_optional!(api, cuGraphGetNodes(graph, null_mut(), out))
        })?;
        let mut nodes = vec![null_mut(); count];
        if count > 0 {
            call_optional!(
                api,
                cuGraphGetNodes(graph, nodes.as_mut_ptr(), &raw mut count)
            )?;
        }
        for node in nodes {
            match output(0, |out| call_optional!(api, cuGraphNodeGetType(node, out)))? {
                KERNEL => {
                    let it: CUDA_KERNEL_NODE_PARAMS = output(std::mem::zeroed(), |out| {
                        call_optional!(api, cuGraphKernelNodeGetParams_v2(node, out))
                    })?;
                    let function = it.func.addr() ^ it.kern.addr().rotate_left(32);
                    outline.push((function, [it.gridDimX, it.gridDimY, it.gridDimZ]));
                }
                COPY | FILL | EMPTY => {}
                HOST | WAIT | SIGNAL if is_joint => {}
                _ => return Err(Error::unsupported("this call's work in a graph")),
            }
        }
    }
    Ok(outline)
}
