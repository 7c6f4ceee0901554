//! Tuned, safe kernels for every [`gpu_core`] device. They ship compiled, so they need only a driver.
//!
//! ```
//! use gpu_core::Device;
//! use gpu_kernels::{Gemm, Kernels};
//!
//! let device = Device::best()?;
//! let (stream, kernels) = (device.stream()?, Kernels::new(&device)?);
//!
//! let a = stream.upload(&[1.0, 2.0, 3.0, 4.0])?;
//! let mut c = stream.alloc(4)?;
//! kernels.fill(&stream, &mut c, 100.0)?;
//! kernels.sgemm(&stream, &mut c, &a, &a, &Gemm::new(2, 2, 2).beta(1.0))?;
//! assert_eq!(stream.download(&c)?, [107.0, 110.0, 115.0, 122.0]);
//! # Ok::<(), gpu_core::Error>(())
//! ```

mod check;
mod code;
mod conv2d;
mod cores;
mod elementwise;
mod float;
mod gemm;
mod grid;
mod layout;
mod path;
mod product;
mod random;
mod strided;
mod tiling;
mod typed {
    pub mod elementwise;
    pub mod strided;
    pub mod winograd;
}
mod vendor;

use std::fmt;
use std::sync::Arc;

use gpu_core::{Device, Result};

pub use conv2d::Conv2d;
pub use elementwise::Addend;
pub use float::Float;
pub use gemm::Gemm;
pub use half::{bf16, f16};
pub use path::Path;
pub use random::Random;

/// The kernels, loaded on one device. Cloning is cheap.
///
/// Every call checks its arguments, queues its work on a stream of that device, and returns without
/// waiting. All of them can be part of a batch or a capture, and take views at any offset. An
/// output may not overlap an input.
#[derive(Clone)]
pub struct Kernels(Arc<Loaded>);

struct Loaded {
    device: Device,
    elementwise: typed::elementwise::Kernels,
    bundles: code::Bundles,
}

impl Kernels {
    /// Loads the element-wise kernels. The others, and vendors' libraries, load at their first use.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self(Arc::new(Loaded {
            device: device.clone(),
            elementwise: typed::elementwise::Kernels::load(device)?,
            bundles: code::Bundles::new(),
        })))
    }

    /// The device that they run on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }
}

impl fmt::Debug for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernels({})", self.device())
    }
}
