//! GPU code, run through its twin on the CPU.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use gpu_core::{Args, ErrorKind, LaunchConfig, Library, Stream};
use gpu_image::{Image, KernelInfo, ParamKind};

use crate::{InFlight, is_exiting, lock, twin};

/// One load of a GPU image, with globals of its own.
#[derive(Debug, Clone)]
pub struct Module(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    image: Image,
    /// Sought on first use, so that code without one can still be loaded.
    twin: OnceLock<Result<Library, String>>,
    source: OnceLock<&'static str>,
}

impl Module {
    /// Parses one plain image: PTX, a cubin or an AMD code object.
    pub fn load(code: &[u8]) -> Result<Self, String> {
        let image = Image::parse(code).map_err(|error| error.to_string())?;
        Ok(Self(Arc::new(Loaded {
            image,
            twin: OnceLock::new(),
            source: OnceLock::new(),
        })))
    }

    /// Makes the twin from this source, for code that no bundle holds.
    pub fn compile_twin(&self, source: &'static str) {
        self.0.source.get_or_init(|| source);
    }

    /// The GPU image.
    pub fn image(&self) -> &Image {
        &self.0.image
    }

    /// The twin's memory for a global.
    pub fn global(&self, symbol: &str) -> Result<Range<usize>, String> {
        // NVRTC mangles a static variable in its own way.
        let own = self
            .image()
            .globals()
            .iter()
            .find(|global| global.symbol() == symbol);
        let twin = self.twin()?;
        let buffer = (twin.global::<u8>(symbol))
            .or_else(|error| own.map_or(Err(error), |global| twin.global(global.name())))
            .map_err(|error| error.to_string())?;
        let start = buffer.device_ptr().map_err(|error| error.to_string())? as usize;
        Ok(start..start + buffer.len())
    }

    /// The kernel with exactly this symbol.
    pub fn kernel(&self, symbol: &str) -> Result<Kernel, String> {
        let index = self
            .image()
            .find_kernel(symbol)
            .map_err(|error| error.to_string())?;
        if self.image().kernels()[index].symbol() != symbol {
            return Err(format!(
                "`{symbol}` is a kernel's source name, not its symbol"
            ));
        }
        Ok(Kernel {
            module: self.clone(),
            index,
        })
    }

    fn twin(&self) -> Result<&Library, String> {
        let twin = self.0.twin.get_or_init(|| match self.0.source.get() {
            Some(source) => (twin::device()?.compile(source)).map_err(|error| error.to_string()),
            None => twin::load(&self.0.image),
        });
        twin.as_ref().map_err(Clone::clone)
    }
}

/// The shape of a launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    /// Blocks on each axis.
    pub grid: [u32; 3],
    /// Threads on each axis of a block.
    pub block: [u32; 3],
    /// Dynamic shared memory, in bytes.
    pub shared_bytes: u32,
    /// Whether the kernel may sync its whole grid.
    pub cooperative: bool,
}

/// Why a launch did not finish.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Failure {
    /// The kernel faulted.
    Trap(String),
    /// The kernel could not be run at all, which is the test's mistake.
    NoTwin(String),
}

/// A kernel of a [`Module`], which it keeps alive.
#[derive(Debug, Clone)]
pub struct Kernel {
    module: Module,
    index: usize,
}

impl Kernel {
    /// The kernel as the GPU image describes it.
    pub fn info(&self) -> &KernelInfo {
        &self.module.image().kernels()[self.index]
    }

    /// Where the last explicit parameter ends.
    pub fn argument_bytes(&self) -> usize {
        self.info()
            .params()
            .last()
            .map_or(0, |param| param.offset() + param.size())
    }

    /// The shared memory that the twin declares, or 0 without a twin.
    pub fn static_shared_bytes(&self) -> u32 {
        self.twin()
            .map_or(0, |kernel| kernel.limits().static_shared_bytes)
    }

    /// Holds the memory that any parameter which could be a pointer points into.
    pub fn in_flight(&self, arguments: &[u8]) -> InFlight {
        let params = self
            .info()
            .params()
            .iter()
            .filter(|param| param.kind() != ParamKind::Float);
        let words =
            params.filter_map(|param| arguments[param.offset()..][..param.size()].try_into().ok());
        InFlight::new(words.map(usize::from_ne_bytes))
    }

    /// Runs the twin to its end, on arguments in the GPU's layout.
    ///
    /// # Safety
    ///
    /// The launch must be one that is valid on a GPU whose addresses are the host's.
    pub unsafe fn run(&self, shape: Shape, arguments: &[u8]) -> Result<(), Failure> {
        /// A stream for each launch that runs at once, so that none waits for another.
        static IDLE: Mutex<Vec<Stream>> = Mutex::new(Vec::new());

        let missing = |why| {
            if is_exiting() {
                Failure::Trap(why)
            } else {
                Failure::NoTwin(why)
            }
        };
        let kernel = self.twin().map_err(missing)?;
        let device = twin::device().map_err(missing)?;
        let mut args = Args::new();
        for param in self.info().params() {
            args.push_bytes(&arguments[param.offset()..][..param.size()]);
        }
        let config = LaunchConfig::new(shape.grid, shape.block).shared_bytes(shape.shared_bytes);
        let config = if shape.cooperative {
            config.cooperative()
        } else {
            config
        };
        let idle = lock(&IDLE).pop();
        let outcome = idle.map_or_else(|| device.stream(), Ok).and_then(|stream| {
            // SAFETY: the caller vouches for the launch.
            unsafe { stream.launch(&kernel, config, &args) }?;
            stream.synchronize()?;
            lock(&IDLE).push(stream);
            Ok(())
        });
        outcome.map_err(|error| match error.kind() {
            ErrorKind::KernelFault | ErrorKind::Unavailable => Failure::Trap(error.to_string()),
            _ => Failure::NoTwin(format!(
                "the twin of `{}` refused its launch: {error}",
                self.info().name()
            )),
        })
    }

    fn twin(&self) -> Result<gpu_core::Kernel, String> {
        let (library, info) = (self.module.twin()?, self.info());
        // A type such as `__half` can mangle differently on the CPU.
        let kernel = library
            .kernel(info.symbol())
            .or_else(|_| library.kernel(info.name()))
            // Whether a SHMEM library has initialised it is the business of the module above.
            .inspect(|kernel| _ = kernel.raw_module());
        kernel.map_err(|error| error.to_string())
    }
}
