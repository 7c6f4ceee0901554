//! Nodes, kept as a list for a batch or a graph.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::node::{Code, Node, Origin, Shape};
use crate::Result;
use crate::backend::{Fill, RawGraph, RawStream, Transfer};
use crate::order::Runtime;

type Pointers = SmallVec<[*const c_void; 64]>;

#[derive(PartialEq)]
pub(super) enum Step {
    /// The range is that of its arguments among the list's.
    Launch(Named, Shape, Range<usize>),
    Copy(Transfer),
    Fill(Fill),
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

    /// Steps with the same identity can replace one another in a graph.
    pub fn identity(&self) -> u64 {
        match self {
            Self::Launch(Named(code), ..) => code.id,
            Self::Copy(_) => u64::MAX,
            Self::Fill(_) => 0,
        }
    }
}

/// Which of the back end's two ways to build a graph.
#[derive(Clone, Copy)]
pub(super) enum GraphKind {
    Plain,
    Resizable,
}

/// Its methods that take a stream need that stream's queue locked, and the steps' uses marked.
#[derive(Default)]
pub(super) struct List {
    pub steps: Vec<Step>,
    args: Vec<u8>,
}

impl List {
    #[inline]
    pub fn push(&mut self, node: &Node<'_>) {
        self.steps.push(match *node {
            Node::Launch {
                code, shape, bytes, ..
            } => {
                let start = self.args.len();
                self.args.extend_from_slice(bytes);
                Step::Launch(Named(code.clone()), shape, start..self.args.len())
            }
            Node::Copy(transfer) => Step::Copy(transfer),
            Node::Fill(fill) => Step::Fill(fill),
        });
    }

    pub fn clear(&mut self) {
        self.steps.clear();
        self.args.clear();
    }

    pub fn launches_from(&self, origin: &Arc<Origin>) -> bool {
        let mut kernels = self.steps.iter().filter_map(Step::code);
        kernels.any(|code| Arc::ptr_eq(&code.origin, origin))
    }

    /// Adds `distance` to the address that is one of a step's operands.
    pub fn shift(&mut self, step: usize, operand: usize, distance: u64) {
        match (&mut self.steps[step], operand) {
            (Step::Launch(Named(code), _, args), _) => {
                let start = args.start + code.params[operand].offset();
                if let Some(word) = self.args[start..].first_chunk_mut() {
                    let address = u64::from_ne_bytes(*word);
                    *word = address.wrapping_add(distance).to_ne_bytes();
                }
            }
            (Step::Copy(Transfer { to: address, .. }), 0)
            | (Step::Copy(Transfer { from: address, .. }), _)
            | (Step::Fill(Fill { to: address, .. }), _) => {
                *address = address.wrapping_add(distance)
            }
        }
    }

    fn bytes(&self, step: &Step) -> &[u8] {
        match step {
            Step::Launch(.., args) => &self.args[args.clone()],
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
                }
            }
            Step::Copy(transfer) => Node::Copy(*transfer),
            Step::Fill(fill) => Node::Fill(*fill),
        }
    }

    /// Queues the steps one by one, as they are asked for.
    pub fn run(&self, runtime: &Runtime, stream: RawStream) -> impl Iterator<Item = Result<()>> {
        let (steps, mut pointers) = (self.steps.iter(), Pointers::new());
        steps.map(move |step| self.node(step, &mut pointers).run(runtime, stream))
    }

    /// Builds a native graph of a list that is not empty, and whose steps all fit one.
    pub fn build(&self, runtime: &Runtime, kind: GraphKind) -> Result<RawGraph> {
        let mut pointers = vec![Pointers::new(); self.steps.len()];
        let commands: Vec<_> = (self.steps.iter().zip(&mut pointers))
            .map(|(step, pointers)| self.node(step, pointers).command())
            .collect();
        // SAFETY: each step was checked when it joined the list, and its memory is still allocated.
        runtime.call(|backend| unsafe {
            match kind {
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
                if step != before || self.bytes(step) != old.bytes(before) {
                    let command = self.node(step, &mut pointers).command();
                    // SAFETY: the caller has the graph to itself, and the lists match step for step.
                    unsafe { backend.update_graph(graph, index, &command) }?;
                }
            }
            Ok(())
        })
    }
}
