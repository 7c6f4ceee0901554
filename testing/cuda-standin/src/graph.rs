//! Graphs. Each launch runs the nodes in a new order, of those that the edges allow.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::CUmemorytype::CU_MEMORYTYPE_HOST;
use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS_v1, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS};
use standin_executor::{Shape, faults, lock, violation};

use crate::abi::*;
use crate::context;
use crate::launch::{Arguments, Launch};
use crate::memory::Transfer;
use crate::stream::{HostFunction, Stream};

/// Each node's handle, its work, and the places of the nodes that it follows.
type Entry = (usize, Node, Vec<usize>);
type Entries = Mutex<Vec<Entry>>;

static GRAPHS: Handles<Entries> = Handles::new("graph");
static EXECUTABLES: Handles<Executable> = Handles::new("executable graph");
/// A node's handle, which dies with its graph, gives that graph and its place there.
static NODES: Handles<(usize, usize)> = Handles::new("graph node");

const EARLY: [u8; 8] = [1, 0, 1, 0, 0, 0, 0, 0];
const DEVICE_UPDATABLE: u32 = 13;

struct Executable {
    entries: Entries,
    uploaded: AtomicBool,
}

/// A `CUlaunchAttributeValue`, as [`DEVICE_UPDATABLE`] uses it.
#[repr(C)]
struct Updatable {
    on: i32,
    handle: usize,
}

#[derive(Clone)]
pub enum Node {
    Launch(Launch),
    Transfer(Transfer),
    Child(Vec<Entry>),
    Host(HostFunction),
}

impl Node {
    fn is_updatable(&self) -> bool {
        matches!(self, Self::Launch(launch) if launch.on_device.is_some())
    }
}

/// Queues a graph's nodes, each time picking any whose turn has come.
fn queue(entries: Vec<Entry>, stream: &Arc<Stream>) -> Status {
    static SEED: AtomicU64 = AtomicU64::new(1);
    let mut state = SEED.fetch_add(1, SeqCst);
    let mut followers = vec![Vec::new(); entries.len()];
    let mut waiting: Vec<_> = entries.iter().map(|entry| entry.2.len()).collect();
    for (place, entry) in entries.iter().enumerate() {
        entry.2.iter().for_each(|from| followers[*from].push(place));
    }
    let mut ready: Vec<_> = (0..entries.len()).filter(|at| waiting[*at] == 0).collect();
    for _ in 0..entries.len() {
        state = (state.rotate_left(17) ^ 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        match ready.len() {
            0 => violation("a graph has a cycle"),
            1 => {}
            // It is counted like a call, so that a test can see it.
            _ => drop(faults::enter("a choice of nodes")),
        }
        let place = ready.swap_remove((state >> 40) as usize % ready.len());
        match entries[place].1.clone() {
            Node::Launch(launch) => launch.queue(stream),
            Node::Transfer(transfer) => transfer.queue(stream),
            Node::Child(child) => queue(child, stream),
            Node::Host(function) => stream.call(function),
        }?;
        for &next in &followers[place] {
            waiting[next] -= 1;
            ready.extend((waiting[next] == 0).then_some(next));
        }
    }
    Ok(())
}

/// A graph of what a stream has captured.
pub fn chain_of(nodes: Vec<Node>) -> usize {
    let graph = GRAPHS.add(Entries::default());
    let entry = |(at, node): (usize, Node)| {
        (
            NODES.add((graph, at)),
            node,
            Vec::from_iter(at.checked_sub(1)),
        )
    };
    *lock(&GRAPHS.get(graph)) = nodes.into_iter().enumerate().map(entry).collect();
    graph
}

/// The caller's arrays have `count` items. There may be no `kinds`. As in driver 580, the first of
/// those holds for all the edges.
fn link(graph: usize, ends: [*const usize; 2], kinds: *const [u8; 8], count: usize) -> Status {
    let entries = GRAPHS.get(graph);
    let mut entries = lock(&entries);
    for edge in 0..count {
        // SAFETY: see above.
        let ([from, to], kind) = unsafe {
            let kind = (!kinds.is_null()).then(|| *kinds);
            (
                ends.map(|end| *NODES.get(*end.add(edge))),
                kind.unwrap_or_default(),
            )
        };
        require(from.0 == graph && to.0 == graph && !entries[to.1].2.contains(&from.1))?;
        match (kind, &entries[from.1].1, &entries[to.1].1) {
            ([0, 0, 0, 0, 0, 0, 0, 0], ..) => {}
            (EARLY, Node::Launch(_), Node::Launch(late)) if late.waits() => {
                faults::enter("an early edge");
            }
            _ => violation("an early edge does not lead from a kernel to a kernel that waits"),
        }
        entries[to.1].2.push(from.1);
    }
    Ok(())
}

/// The later layout of the parameters only adds fields at the end.
fn kernel(params: &CUDA_KERNEL_NODE_PARAMS_v1) -> Status<Node> {
    let shape = Shape {
        grid: [params.gridDimX, params.gridDimY, params.gridDimZ],
        block: [params.blockDimX, params.blockDimY, params.blockDimZ],
        shared_bytes: params.sharedMemBytes,
        cooperative: false,
    };
    let arguments = Arguments {
        pointers: params.kernelParams,
        extra: params.extra,
    };
    Launch::new(params.func as usize, shape, arguments).map(Node::Launch)
}

fn fill(params: &CUDA_MEMSET_NODE_PARAMS, context: usize) -> Status<Node> {
    context::owner(context)?;
    require(params.height == 1 && params.width > 0 && [1, 2, 4].contains(&params.elementSize))?;
    Ok(Node::Transfer(Transfer::Fill {
        to: params.dst as usize,
        pattern: params.value,
        width: params.elementSize as usize,
        count: params.width,
    }))
}

fn copy(params: &CUDA_MEMCPY3D, context: usize) -> Status<Node> {
    context::owner(context)?;
    require(params.Height == 1 && params.Depth == 1 && params.WidthInBytes > 0)?;
    let pick = |kind, host: usize, device: u64| {
        if kind == CU_MEMORYTYPE_HOST {
            host
        } else {
            device as usize
        }
    };
    Ok(Node::Transfer(Transfer::Copy {
        to: pick(
            params.dstMemoryType,
            params.dstHost as usize,
            params.dstDevice,
        ) + params.dstXInBytes,
        from: pick(
            params.srcMemoryType,
            params.srcHost as usize,
            params.srcDevice,
        ) + params.srcXInBytes,
        bytes: params.WidthInBytes,
    }))
}

fn add(out: Out<usize>, graph: usize, after: Option<&usize>, count: usize, node: Node) -> Status {
    let entries = GRAPHS.get(graph);
    let mut entries = lock(&entries);
    if count > 1 {
        violation(
            "the stand-in takes a node's edges one at a time, or by `cuGraphAddDependencies`",
        );
    }
    let after = after.filter(|_| count == 1).map(|node| NODES.get(*node).1);
    let handle = NODES.add((graph, entries.len()));
    entries.push((handle, node, Vec::from_iter(after)));
    out.set(handle)
}

fn update(executable: usize, handle: usize, new: Node) -> Status {
    context::current()?;
    let executable = EXECUTABLES.get(executable);
    let mut entries = lock(&executable.entries);
    let found = entries
        .get_mut(NODES.get(handle).1)
        .filter(|(own, ..)| *own == handle);
    let (_, node, _) = found.ok_or(CUDA_ERROR_INVALID_VALUE)?;
    require(std::mem::discriminant(node) == std::mem::discriminant(&new))?;
    if node.is_updatable() {
        return Err(CUDA_ERROR_NOT_SUPPORTED);
    }
    *node = new;
    Ok(())
}

fn with_launch(node: usize, work: impl FnOnce(&mut Launch) -> Status) -> Status {
    let (graph, index) = *NODES.get(node);
    match &mut lock(&GRAPHS.get(graph))[index].1 {
        Node::Launch(launch) => work(launch),
        _ => Err(CUDA_ERROR_INVALID_VALUE),
    }
}

export!(
    fn cuGraphCreate(out: Out<usize>, flags: u32) {
        require(flags == 0)?;
        out.set(GRAPHS.add(Entries::default()))
    }

    fn cuGraphDestroy(graph: usize) {
        for (handle, ..) in lock(&GRAPHS.remove(graph)).iter() {
            NODES.remove(*handle);
        }
        Ok(())
    }

    fn cuGraphAddKernelNode(
        out: Out<usize>,
        graph: usize,
        after: Option<&usize>,
        count: usize,
        params: &CUDA_KERNEL_NODE_PARAMS_v1,
    ) {
        add(out, graph, after, count, kernel(params)?)
    }

    fn cuGraphAddKernelNode_v2(
        out: Out<usize>,
        graph: usize,
        after: Option<&usize>,
        count: usize,
        params: &CUDA_KERNEL_NODE_PARAMS_v1,
    ) {
        add(out, graph, after, count, kernel(params)?)
    }

    fn cuGraphAddMemsetNode(
        out: Out<usize>,
        graph: usize,
        after: Option<&usize>,
        count: usize,
        params: &CUDA_MEMSET_NODE_PARAMS,
        context: usize,
    ) {
        add(out, graph, after, count, fill(params, context)?)
    }

    fn cuGraphAddMemcpyNode(
        out: Out<usize>,
        graph: usize,
        after: Option<&usize>,
        count: usize,
        params: &CUDA_MEMCPY3D,
        context: usize,
    ) {
        add(out, graph, after, count, copy(params, context)?)
    }

    fn cuGraphKernelNodeSetAttribute(node: usize, attribute: u32, value: &Updatable) {
        with_launch(node, |launch| {
            require(attribute == DEVICE_UPDATABLE && value.on == 1)
                .map(|()| launch.make_updatable())
        })
    }

    fn cuGraphKernelNodeGetAttribute(node: usize, attribute: u32, value: &mut Updatable) {
        require(attribute == DEVICE_UPDATABLE)?;
        with_launch(node, |launch| {
            let node = launch.on_device.as_ref();
            value.on = node.is_some().into();
            value.handle = node.map_or(0, |node| Arc::as_ptr(node).expose_provenance());
            Ok(())
        })
    }

    fn cuGraphInstantiateWithFlags(out: Out<usize>, graph: usize, flags: u64) {
        context::current()?;
        require(flags == 0)?;
        let entries = lock(&GRAPHS.get(graph)).clone();
        out.set(EXECUTABLES.add(Executable {
            entries: Mutex::new(entries),
            uploaded: false.into(),
        }))
    }

    fn cuGraphUpload(executable: usize, stream: usize) {
        Stream::current(stream)?;
        EXECUTABLES.get(executable).uploaded.store(true, SeqCst);
        Ok(())
    }

    fn cuGraphExecKernelNodeSetParams(
        executable: usize,
        node: usize,
        params: &CUDA_KERNEL_NODE_PARAMS_v1,
    ) {
        update(executable, node, kernel(params)?)
    }

    fn cuGraphExecKernelNodeSetParams_v2(
        executable: usize,
        node: usize,
        params: &CUDA_KERNEL_NODE_PARAMS_v1,
    ) {
        update(executable, node, kernel(params)?)
    }

    fn cuGraphExecMemsetNodeSetParams(
        executable: usize,
        node: usize,
        params: &CUDA_MEMSET_NODE_PARAMS,
        context: usize,
    ) {
        update(executable, node, fill(params, context)?)
    }

    fn cuGraphLaunch(executable: usize, stream: usize) {
        let stream = Stream::current(stream)?;
        let executable = EXECUTABLES.get(executable);
        let entries = lock(&executable.entries).clone();
        if entries.iter().any(|(_, node, _)| node.is_updatable())
            && !executable.uploaded.load(SeqCst)
        {
            violation("a graph that changes its own nodes was launched before it was uploaded");
        }
        queue(entries, &stream)
    }

    fn cuGraphAddDependencies(graph: usize, from: *const usize, to: *const usize, count: usize) {
        link(graph, [from, to], std::ptr::null(), count)
    }

    fn cuGraphAddDependencies_v2(
        graph: usize,
        from: *const usize,
        to: *const usize,
        kinds: *const [u8; 8],
        count: usize,
    ) {
        link(graph, [from, to], kinds, count)
    }

    fn cuGraphAddChildGraphNode(
        out: Out<usize>,
        graph: usize,
        after: Option<&usize>,
        count: usize,
        child: usize,
    ) {
        let child = lock(&GRAPHS.get(child)).clone();
        add(out, graph, after, count, Node::Child(child))
    }

    fn cuGraphExecChildGraphNodeSetParams(executable: usize, node: usize, child: usize) {
        let child = lock(&GRAPHS.get(child)).clone();
        update(executable, node, Node::Child(child))
    }

    fn cuGraphGetNodes(graph: usize, nodes: *mut usize, count: &mut usize) {
        let entries = GRAPHS.get(graph);
        let entries = lock(&entries);
        let room = if nodes.is_null() { 0 } else { *count };
        for (at, (handle, ..)) in entries.iter().enumerate().take(room) {
            // SAFETY: the driver's caller has room for this many.
            unsafe { nodes.add(at).write(*handle) };
        }
        *count = entries.len();
        Ok(())
    }

    fn cuGraphNodeGetType(node: usize, out: Out<i32>) {
        let (graph, index) = *NODES.get(node);
        out.set(match lock(&GRAPHS.get(graph))[index].1 {
            Node::Launch(_) => 0,
            Node::Transfer(Transfer::Copy { .. }) => 1,
            Node::Transfer(Transfer::Fill { .. }) => 2,
            Node::Host(_) => 3,
            Node::Child(_) => 4,
        })
    }

    fn cuGraphKernelNodeGetParams_v2(node: usize, params: &mut CUDA_KERNEL_NODE_PARAMS_v1) {
        with_launch(node, |launch| {
            [params.gridDimX, params.gridDimY, params.gridDimZ] = launch.shape.grid;
            Ok(())
        })
    }

    fn cuGraphExecDestroy(executable: usize) {
        EXECUTABLES.remove(executable);
        Ok(())
    }
);
