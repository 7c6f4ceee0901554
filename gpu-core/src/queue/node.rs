//! Launches, copies and fills: the operations that a graph can hold.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use gpu_image::{Image, KernelInfo, Param};

use crate::backend::{Command, Fill, Launch, RawKernel, RawStream, Transfer};
use crate::order::Runtime;
use crate::{Error, Result};

/// A loaded kernel. It does not keep its module loaded: the launch's use of the module does.
pub(crate) struct Code {
    pub raw: RawKernel,
    pub id: u64,
    pub info: KernelInfo,
    pub params: Box<[Param]>,
    pub origin: Arc<Origin>,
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
    takes_new_grids: OnceLock<bool>,
}

impl Origin {
    pub fn new(image: Image) -> Arc<Self> {
        Arc::new(Self {
            image,
            takes_new_grids: OnceLock::new(),
        })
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
    },
    Copy(Transfer),
    Fill(Fill),
}

impl<'a> Node<'a> {
    #[inline]
    pub(super) fn fits_a_graph(&self) -> bool {
        !matches!(self, Self::Launch { shape, .. } if shape.cluster.is_some())
    }

    #[inline(always)]
    pub(super) fn command(&self) -> Command<'a> {
        match *self {
            Self::Launch {
                code,
                shape,
                bytes,
                pointers,
            } => Command::Launch(Launch {
                kernel: code.raw,
                grid: shape.grid,
                block: shape.block,
                cluster: shape.cluster,
                shared_bytes: shape.shared_bytes,
                params: &code.params,
                packed: bytes,
                args: pointers,
            }),
            Self::Copy(transfer) => Command::Copy(transfer),
            Self::Fill(fill) => Command::Fill(fill),
        }
    }

    /// Puts it on a stream whose queue is locked, in a turn that has marked its uses.
    #[inline(always)]
    pub(super) fn run(&self, runtime: &Runtime, stream: RawStream) -> Result<()> {
        if let Self::Launch { code, .. } = self {
            runtime.note_launch(code.id);
        }
        // SAFETY: the node was checked, and the marks keep all that it uses live until it has run.
        let queued = runtime.call_locked(|backend| unsafe {
            match self.command() {
                Command::Launch(launch) if runtime.blocking => backend
                    .launch(stream, &launch)
                    .and_then(|()| backend.synchronize_stream(stream)),
                Command::Launch(launch) => backend.launch(stream, &launch),
                Command::Copy(transfer) => backend.copy(stream, transfer),
                Command::Fill(fill) => backend.fill(stream, fill),
            }
        });
        queued.map_err(|error| match self {
            Self::Launch { code, .. } => code.blame(error),
            _ => error,
        })
    }
}
