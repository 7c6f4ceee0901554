//! What `gemm` and `conv2d` share: their operands, and the choice of path.

use bytemuck::Pod;
use gpu_core::{Device, Error, ErrorKind, RawScope, Result, Stream, View, ViewMut};

use crate::Path;

/// The buffers of one call.
pub(crate) struct Buffers<'a, T: Pod = f32> {
    pub out: ViewMut<'a, T>,
    pub inputs: [View<'a, T>; 2],
}

impl<'a> Buffers<'a, u8> {
    /// Buffers of any type, as bytes.
    pub fn bytes<T: Pod>(out: &'a mut ViewMut<'_, T>, [a, b]: [View<'a, T>; 2]) -> Result<Self> {
        Ok(Self {
            out: out.cast_mut()?,
            inputs: [a.cast()?, b.cast()?],
        })
    }
}

impl<T: Pod> Buffers<'_, T> {
    /// The lengths of the inputs and the output.
    pub fn lengths(&self) -> [usize; 3] {
        [self.inputs[0].len(), self.inputs[1].len(), self.out.len()]
    }

    /// Queues `work` on the CPU device.
    ///
    /// # Safety
    ///
    /// `work` must stay within the buffers, and write only the output.
    pub unsafe fn on_host(
        &mut self,
        stream: &Stream,
        work: impl Fn(Operands) + Send + Sync + 'static,
    ) -> Result<()> {
        let buffers = (&mut self.out, self.inputs[0], self.inputs[1]);
        // SAFETY: the contract is the same, and `work` calls no runtime.
        unsafe {
            stream.enqueue_host(buffers, move |raw| {
                work(Operands::new(&raw));
                Ok(())
            })
        }
    }
}

/// The addresses of [`Buffers`], while they are lent out.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Operands([u64; 3]);

impl Operands {
    /// The scope must have been given the output first, and then both inputs.
    pub fn new(raw: &RawScope<'_>) -> Self {
        Self(std::array::from_fn(|i| raw.pointers()[i]))
    }

    pub fn out<T>(self) -> *mut T {
        self.0[0] as *mut T
    }

    pub fn input<T>(self, which: usize) -> *const T {
        self.0[1 + which] as *const T
    }
}

/// Calls `run` with the path that should compute a product, and returns that path. Unless it was
/// forced, a vendor's library that fails is followed by the portable kernels.
pub(crate) fn dispatch(
    device: &Device,
    forced: Option<Path>,
    has_terms: bool,
    ours_wins: bool,
    mut run: impl FnMut(Path) -> Result<()>,
) -> Result<Path> {
    let backend = device.info().backend;
    let own = if backend == "cpu" {
        Path::Host
    } else {
        Path::Portable
    };
    let has_vendor = matches!(backend, "cuda" | "hip");
    let refuse = |path, needs| {
        let message = format!("the {path} path needs {needs}, and this is {device}");
        Err(Error::new(ErrorKind::Unsupported, message))
    };
    let path = match forced {
        Some(Path::Host) if own != Path::Host => return refuse(Path::Host, "the CPU device"),
        Some(Path::Vendor) if !has_vendor => return refuse(Path::Vendor, "a CUDA or HIP device"),
        // The libraries disagree about empty operands.
        Some(Path::Vendor) | None if !has_terms => own,
        Some(path) => path,
        None if has_vendor && !ours_wins => match run(Path::Vendor) {
            // With these, nothing has been queued.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::Unsupported | ErrorKind::OutOfMemory
                ) =>
            {
                own
            }
            result => return result.map(|()| Path::Vendor),
        },
        None => own,
    };
    run(path).map(|()| path)
}
