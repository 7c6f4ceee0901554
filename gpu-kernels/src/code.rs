//! Bundles that load at their first use.

use std::sync::OnceLock;

use gpu_core::{Device, Error, ErrorKind, Kernel, Result};

use crate::typed;

/// The bytes of a committed bundle.
macro_rules! bundle {
    ($($name:literal),+) => {
        include_bytes!(concat!("../bundles/", $($name),+, ".bundle"))
    };
}

/// The kernels of one bundle.
pub(crate) struct Code(Vec<Kernel>);

impl Code {
    /// The kernel whose name is these parts together, if this device's image has it.
    pub fn find(&self, [start, end]: [&str; 2]) -> Option<&Kernel> {
        let named = |kernel: &&Kernel| kernel.name().strip_prefix(start) == Some(end);
        self.0.iter().find(named)
    }

    pub fn kernel(&self, name @ [start, end]: [&str; 2]) -> Result<&Kernel> {
        self.find(name).ok_or_else(|| {
            let message = format!("gpu-kernels' bundle has no kernel `{start}{end}`");
            Error::new(ErrorKind::InvalidImage, message)
        })
    }
}

/// A bundle, and its kernels once they are loaded.
pub(crate) struct Lazy {
    bundle: &'static [u8],
    code: OnceLock<Code>,
}

impl Lazy {
    pub fn on(&self, device: &Device) -> Result<&Code> {
        once(&self.code, || {
            let library = device.load(self.bundle)?;
            let names = library.kernels().iter();
            let kernels = names.map(|kernel| library.kernel(kernel.symbol()));
            Ok(Code(kernels.collect::<Result<_>>()?))
        })
    }
}

/// A failure is not remembered.
pub(crate) fn once<T>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    (cell.get()).map_or_else(|| load().map(|loaded| cell.get_or_init(|| loaded)), Ok)
}

/// Each array is in the order of [`Kind`](crate::float::Kind). A driver compiles a whole bundle's
/// PTX, so each holds only what one call may need.
pub(crate) struct Bundles {
    pub strided: OnceLock<typed::strided::Kernels>,
    pub conv2d: Lazy,
    pub winograd: OnceLock<typed::winograd::Kernels>,
    pub random: Lazy,
    pub rows: [Lazy; 4],
    pub tiles: [Lazy; 4],
    pub tensor_rows: [Lazy; 2],
    pub tensor_tiles: [Lazy; 2],
}

impl Bundles {
    pub fn new() -> Self {
        let lazy = |bundle: &'static [u8]| Lazy {
            bundle,
            code: OnceLock::new(),
        };
        macro_rules! each {
            ($source:literal: $($kind:literal),*) => { [$(lazy(bundle!($source, "_", $kind))),*] };
        }
        Self {
            strided: OnceLock::new(),
            conv2d: lazy(bundle!("conv2d")),
            winograd: OnceLock::new(),
            random: lazy(bundle!("random")),
            rows: each!("rows": "f16", "bf16", "f32", "f64"),
            tiles: each!("tiles": "f16", "bf16", "f32", "f64"),
            tensor_rows: each!("tensor_rows": "f16", "bf16"),
            tensor_tiles: each!("tensor_tiles": "f16", "bf16"),
        }
    }
}
