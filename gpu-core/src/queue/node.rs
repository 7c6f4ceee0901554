//! Launches, copies, fills and pure calls: the operations that a graph can hold.

use std::collections::HashSet;
use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use gpu_image::{Effects, Image, KernelInfo, Param, Program};

use super::footprint::Reach;
use super::foreign::Foreign;
use super::pattern::mix;
use crate::backend::{
    Backend, Call, Command, Direction, Fill, Launch, RawKernel, RawStream, Transfer,
};
use crate::order::Runtime;
use crate::{Error, Result};

/// A loaded kernel. It does not keep its module loaded: the launch's use of the module does.
pub(crate) struct Code {
    pub raw: RawKernel,
    pub id: u64,
    pub info: KernelInfo,
    pub params: Box<[Param]>,
    pub origin: Arc<Origin>,
    /// Whether it was given a wait for the kernels that it follows.
    pub waits: bool,
}

impl Code {
    #[cold]
    pub fn blame(&self, error: Error) -> Error {
        error.context(format_args!("kernel `{}`", self.info.name()))
    }
}

/// What the kernels of one module have in common.
pub(crate) struct Origin {
    /// The module's image, or PTX of the same code.
    image: Image,
    program: OnceLock<Option<Program>>,
    /// The kernels that were given a wait for those that they follow.
    waiting: HashSet<String>,
    takes_new_grids: OnceLock<bool>,
}

impl Origin {
    pub fn new(image: Image, waiting: HashSet<String>) -> Arc<Self> {
        Arc::new(Self {
            image,
            program: OnceLock::new(),
            waiting,
            takes_new_grids: OnceLock::new(),
        })
    }

    /// What a kernel does to memory. `pointers` has a bit for each argument that is a buffer.
    pub fn effects(&self, symbol: &str, pointers: u64) -> Effects {
        let program = self.program.get_or_init(|| Program::new(&self.image));
        (program.as_ref()).map_or(Effects::UNKNOWN, |it| it.effects(symbol, pointers))
    }

    pub fn waits(&self, symbol: &str) -> bool {
        self.waiting.contains(symbol)
    }

    /// Whether grids may be patched in a graph. CUDA 13.0 leaves `%nclusterid` as it was when the
    /// graph was built, whether the host or the device does the patching.
    pub(super) fn takes_new_grids(&self) -> bool {
        let takes = || !self.image.may_read_cluster_count();
        *self.takes_new_grids.get_or_init(takes)
    }
}

/// A launch's shape, worked out for its kernel and checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub cooperative: bool,
    pub shared_bytes: u32,
}

/// Its operands are a launch's arguments, or else the destination and then the source.
pub(crate) enum Node<'a> {
    Launch {
        code: &'a Arc<Code>,
        shape: Shape,
        /// The arguments as the kernel lays them out, and the address of each.
        bytes: &'a [u8],
        pointers: &'a [*const c_void],
        reach: Reach,
    },
    Copy(Transfer),
    Fill(Fill),
    /// An upload to this address, so small that it travels with the node.
    Write(u64, &'a [u8]),
    /// Another library's call, whose work depends only on this key and on its pointers.
    Call(&'a Foreign, &'a [u8]),
}

pub(super) const FILL: u64 = u64::MAX;
pub(super) const COPY: u64 = u64::MAX - 1;
pub(super) const WRITE: u64 = u64::MAX - 2;

pub(super) fn digest(start: u64, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().copied().map(u64::from_ne_bytes);
    words
        .chain(rest.iter().copied().map(u64::from))
        .fold(start, mix)
}

impl<'a> Node<'a> {
    #[inline]
    pub(super) fn fits_a_graph(&self) -> bool {
        !matches!(self, Self::Launch { shape, .. } if shape.cluster.is_some() || shape.cooperative)
    }

    /// Whether it can be patched in a graph.
    #[inline]
    pub(super) fn fits_a_batch(&self, runtime: &Runtime) -> bool {
        match self {
            Self::Copy(copy) => {
                let is_plain = copy.direction == Direction::DeviceToDevice && !copy.is_special;
                is_plain && runtime.abilities.branches
            }
            _ => self.fits_a_graph(),
        }
    }

    #[inline(always)]
    pub(super) fn reach(&self) -> Reach {
        match self {
            Self::Launch { reach, .. } => *reach,
            _ => Reach::default(),
        }
    }

    /// Nodes with the same identity can replace one another in a graph.
    #[inline]
    pub(super) fn identity(&self) -> u64 {
        match self {
            Self::Launch { code, .. } => code.id,
            Self::Copy(_) => COPY,
            Self::Fill(_) => FILL,
            Self::Write(..) => WRITE,
            Self::Call(_, key) => digest(1, key),
        }
    }

    /// For a call, a digest of all that its work depends on.
    #[inline]
    pub(super) fn call_digest(&self) -> Option<u64> {
        let Self::Call(foreign, _) = self else {
            return None;
        };
        Some(foreign.pointers.iter().copied().fold(self.identity(), mix))
    }

    #[inline(always)]
    pub(super) fn command(&self) -> Command<'a> {
        match *self {
            Self::Launch {
                code,
                shape,
                bytes,
                pointers,
                ..
            } => Command::Launch(Launch {
                kernel: code.raw,
                grid: shape.grid,
                block: shape.block,
                cluster: shape.cluster,
                cooperative: shape.cooperative,
                shared_bytes: shape.shared_bytes,
                params: &code.params,
                packed: bytes,
                args: pointers,
            }),
            Self::Copy(transfer) => Command::Copy(transfer),
            Self::Fill(fill) => Command::Fill(fill),
            Self::Write(to, bytes) => Command::Write(to, bytes),
            Self::Call(foreign, _) => Command::Call(Call {
                function: &*foreign.function,
                pointers: &foreign.pointers,
                is_joint: foreign.monitor.is_some(),
            }),
        }
    }

    /// As `run`, but it starts while the kernel before it still runs. `false` means that it was not queued.
    #[inline(always)]
    pub(super) fn run_early(&self, runtime: &Runtime, stream: RawStream) -> Result<bool> {
        // SAFETY: as in `run`. A kernel of the user's has been given its wait.
        self.queue(runtime, |backend| unsafe {
            backend.start_early(stream, &self.command())
        })
    }

    /// Puts it on a stream whose queue is locked, in a turn that has marked its uses.
    #[inline(always)]
    pub(super) fn run(&self, runtime: &Runtime, stream: RawStream) -> Result<()> {
        // SAFETY: the node was checked, and the marks keep all that it uses live until it has run.
        self.queue(runtime, |backend| unsafe {
            match self.command() {
                Command::Launch(launch) if runtime.blocking => backend
                    .launch(stream, &launch)
                    .and_then(|()| backend.synchronize_stream(stream)),
                Command::Launch(launch) => backend.launch(stream, &launch),
                Command::Copy(transfer) => backend.copy(stream, transfer),
                Command::Fill(fill) => backend.fill(stream, fill),
                Command::Write(to, bytes) => backend.write(stream, to, bytes),
                Command::Call(call) => run_call(backend, stream, call),
            }
        })
    }

    #[inline(always)]
    fn queue<T>(
        &self,
        runtime: &Runtime,
        call: impl FnOnce(&dyn Backend) -> Result<T>,
    ) -> Result<T> {
        if let Self::Launch { code, .. } = self {
            runtime.note_launch(code.id);
        }
        runtime.call_locked(call).map_err(|error| match self {
            Self::Launch { code, .. } => code.blame(error),
            _ => error,
        })
    }
}

#[inline(never)]
fn run_call(backend: &dyn Backend, stream: RawStream, call: Call<'_>) -> Result<()> {
    let mut queued = Ok(());
    backend.with_current(&mut || queued = call.queue(stream))?;
    queued
}
