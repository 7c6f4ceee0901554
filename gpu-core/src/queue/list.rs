//! Nodes, kept as a list for a batch or a graph.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::footprint::{Footprint, Reach, Touch};
use super::foreign::Foreign;
use super::node::{self, Code, Node, Origin, Shape};
use super::pattern::mix;
use crate::Result;
use crate::backend::{Edge, Fill, RawGraph, RawStream, Transfer};
use crate::order::{Access, Runtime};

type Pointers = SmallVec<[*const c_void; 64]>;

#[derive(PartialEq)]
pub(super) enum Step {
    /// The range is that of its arguments among the list's.
    Launch(Named, Shape, Range<usize>),
    Copy(Transfer),
    Fill(Fill),
    Write(u64, Range<usize>),
    /// With its identity, and the range of its key.
    Call(Pure, u64, Range<usize>),
}

/// A call, which is equal to any other of its key and pointers.
pub(super) struct Pure(Box<Foreign>);

impl PartialEq for Pure {
    fn eq(&self, other: &Self) -> bool {
        self.0.pointers == other.0.pointers
    }
}

/// A kernel, which is equal only to itself.
pub(super) struct Named(Arc<Code>);

impl PartialEq for Named {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Step {
    pub fn code(&self) -> Option<&Code> {
        match self {
            Self::Launch(Named(code), ..) => Some(code),
            _ => None,
        }
    }

    /// A digest of the grid, or the length.
    pub fn extent(&self) -> u64 {
        match self {
            Self::Launch(_, shape, _) => {
                let [x, y, z] = shape.grid.map(u64::from);
                x ^ y << 32 ^ z << 48
            }
            Self::Copy(Transfer { bytes, .. }) | Self::Fill(Fill { bytes, .. }) => *bytes as u64,
            Self::Write(..) | Self::Call(..) => 0,
        }
    }

    /// A digest of the block and the shared memory, which a resizable graph cannot change.
    pub fn block(&self) -> u64 {
        let Self::Launch(_, shape, _) = self else {
            return 0;
        };
        let mix = |all: u64, n: &u32| all << 11 ^ u64::from(*n);
        shape.block.iter().fold(shape.shared_bytes.into(), mix)
    }

    /// Whether all is the same but the bytes that the lists keep for them, and where those are.
    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Launch(a, shape, _), Self::Launch(b, old, _)) => a == b && shape == old,
            (Self::Write(to, _), Self::Write(old, _)) => to == old,
            (Self::Call(call, ..), Self::Call(old, ..)) => call == old,
            _ => self == other,
        }
    }

    fn identity(&self) -> u64 {
        match self {
            Self::Launch(Named(code), ..) => code.id,
            Self::Copy(_) => node::COPY,
            Self::Fill(_) => node::FILL,
            Self::Write(..) => node::WRITE,
            Self::Call(_, identity, _) => *identity,
        }
    }
}

/// Which of the back end's two ways to build a graph.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum GraphKind {
    Plain,
    Resizable,
}

/// Its methods that take a stream need that stream's queue locked, and the steps' uses marked.
#[derive(Default)]
pub(super) struct List {
    pub steps: Vec<Step>,
    args: Vec<u8>,
    /// For each step, with the range of its touches.
    reaches: Vec<(Reach, Range<usize>)>,
    touches: Vec<Touch>,
}

impl List {
    #[inline]
    pub fn push(&mut self, node: &Node<'_>, print: &Footprint<'_>) {
        let mut keep = |bytes: &[u8]| {
            self.args.extend_from_slice(bytes);
            self.args.len() - bytes.len()..self.args.len()
        };
        self.steps.push(match *node {
            Node::Launch {
                code, shape, bytes, ..
            } => Step::Launch(Named(code.clone()), shape, keep(bytes)),
            Node::Copy(transfer) => Step::Copy(transfer),
            Node::Fill(fill) => Step::Fill(fill),
            Node::Write(to, bytes) => Step::Write(to, keep(bytes)),
            Node::Call(call, key) => {
                Step::Call(Pure(Box::new(call.clone())), node.identity(), keep(key))
            }
        });
        let start = self.touches.len();
        (print.list)(&mut self.touches);
        self.reaches.push((print.reach, start..self.touches.len()));
    }

    pub fn clear(&mut self) {
        self.steps.clear();
        self.args.clear();
        self.reaches.clear();
        self.touches.clear();
    }

    pub fn footprint(&self, step: usize) -> (Reach, &[Touch]) {
        let (reach, touches) = &self.reaches[step];
        (*reach, &self.touches[touches.clone()])
    }

    /// Whether two steps must keep their order.
    pub fn conflict(&self, one: usize, other: usize) -> bool {
        let [(one, ours), (other, theirs)] = [one, other].map(|step| self.footprint(step));
        let writes = |touches: &[Touch]| touches.iter().any(|it| it.access == Access::Write);
        (one.is_barrier || other.is_barrier)
            || (one.reads_anything && writes(theirs))
            || (other.reads_anything && writes(ours))
            || (ours.iter()).any(|touch| theirs.iter().any(|it| touch.conflicts_with(it)))
    }

    /// Whether a step may be started while one that it follows still runs.
    pub fn may_start_early(&self, from: usize, to: usize) -> bool {
        // A barrier may have written constants, which a kernel can read before its wait.
        !self.reaches[from].0.is_barrier && (self.steps[to].code()).is_none_or(|code| code.waits)
    }

    /// A digest of all that the steps say.
    pub fn digest(&self, start: u64) -> u64 {
        let words = self.steps.iter().flat_map(|step| {
            let to = match step {
                Step::Fill(fill) => fill.to,
                _ => 0,
            };
            [step.extent(), step.block(), to]
        });
        words.fold(node::digest(start, &self.args), mix)
    }

    pub fn launches_from(&self, origin: &Arc<Origin>) -> bool {
        let mut kernels = self.steps.iter().filter_map(Step::code);
        kernels.any(|code| Arc::ptr_eq(&code.origin, origin))
    }

    /// Adds `distance` to the address that is one of a step's operands.
    pub fn shift(&mut self, step: usize, operand: usize, distance: u64) {
        for touch in &mut self.touches[self.reaches[step].1.clone()] {
            if touch.operand == Some(operand as u32) {
                touch.start = touch.start.wrapping_add(distance);
            }
        }
        match (&mut self.steps[step], operand) {
            (Step::Call(Pure(call), ..), _) => {
                call.pointers[operand] = call.pointers[operand].wrapping_add(distance)
            }
            (Step::Launch(Named(code), _, args), _) => {
                let start = args.start + code.params[operand].offset();
                if let Some(word) = self.args[start..].first_chunk_mut() {
                    let address = u64::from_ne_bytes(*word);
                    *word = address.wrapping_add(distance).to_ne_bytes();
                }
            }
            (Step::Copy(Transfer { to: address, .. }), 0)
            | (Step::Copy(Transfer { from: address, .. }), _)
            | (Step::Write(address, _), _)
            | (Step::Fill(Fill { to: address, .. }), _) => {
                *address = address.wrapping_add(distance)
            }
        }
    }

    fn bytes(&self, step: &Step) -> &[u8] {
        match step {
            Step::Launch(.., args) | Step::Write(_, args) | Step::Call(.., args) => {
                &self.args[args.clone()]
            }
            _ => &[],
        }
    }

    fn node<'a>(&'a self, step: &'a Step, pointers: &'a mut Pointers) -> Node<'a> {
        match step {
            Step::Launch(Named(code), shape, _) => {
                let (bytes, params) = (self.bytes(step), code.params.iter());
                pointers.clear();
                pointers.extend(params.map(|at| bytes.as_ptr().wrapping_add(at.offset()).cast()));
                Node::Launch {
                    code,
                    shape: *shape,
                    bytes,
                    pointers,
                    reach: Reach::default(),
                }
            }
            Step::Copy(transfer) => Node::Copy(*transfer),
            Step::Fill(fill) => Node::Fill(*fill),
            Step::Write(to, _) => Node::Write(*to, self.bytes(step)),
            Step::Call(Pure(call), ..) => Node::Call(call, self.bytes(step)),
        }
    }

    /// Gives `run` the steps one by one, as they are asked for.
    pub fn each<T>(&self, mut run: impl FnMut(&Node<'_>, Reach) -> T) -> impl Iterator<Item = T> {
        let (steps, mut pointers) = (self.steps.iter().zip(&self.reaches), Pointers::new());
        steps.map(move |(step, (reach, _))| run(&self.node(step, &mut pointers), *reach))
    }

    /// Builds a native graph of a list that is not empty, and whose steps all fit one.
    pub fn build(&self, runtime: &Runtime, edges: &[Edge], kind: GraphKind) -> Result<RawGraph> {
        let mut pointers = vec![Pointers::new(); self.steps.len()];
        let commands: Vec<_> = (self.steps.iter().zip(&mut pointers))
            .map(|(step, pointers)| self.node(step, pointers).command())
            .collect();
        // SAFETY: each step was checked when it joined the list, and its memory is still allocated.
        runtime.call(|backend| unsafe {
            match kind {
                _ if runtime.abilities.branches => {
                    backend.create_branched_graph(&commands, edges, kind == GraphKind::Resizable)
                }
                GraphKind::Plain => backend.create_graph(&commands),
                GraphKind::Resizable => backend.create_resizable_graph(&commands),
            }
        })
    }

    /// Queues a graph of this list, whose handle the caller has to itself.
    pub fn run_as(&self, graph: RawGraph, runtime: &Runtime, stream: RawStream) -> Result<()> {
        let last = self.steps[self.steps.len().saturating_sub(4)..].iter();
        last.filter_map(Step::code)
            .for_each(|code| runtime.note_launch(code.id));
        // SAFETY: nobody else is using the handle, and the marks keep all that the list uses live.
        runtime.call_locked(|backend| unsafe { backend.launch_graph(stream, graph) })
    }

    /// Whether a graph of one list can be patched into the other.
    pub fn matches(&self, other: &Self) -> bool {
        (self.steps.iter().map(Step::identity)).eq(other.steps.iter().map(Step::identity))
    }

    /// Turns a graph of the matching list `old` into one of this list.
    pub fn patch(&self, graph: RawGraph, old: &Self, runtime: &Runtime) -> Result<()> {
        let mut pointers = Pointers::new();
        runtime.call_locked(|backend| {
            for (index, (step, before)) in self.steps.iter().zip(&old.steps).enumerate() {
                if !step.is_like(before) || self.bytes(step) != old.bytes(before) {
                    let command = self.node(step, &mut pointers).command();
                    // SAFETY: the caller has the graph to itself, and the lists match step for step.
                    unsafe { backend.update_graph(graph, index, &command) }?;
                }
            }
            Ok(())
        })
    }
}
