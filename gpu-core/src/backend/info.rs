//! What a device says about itself.

use gpu_image::Target;

/// A device's properties.
///
/// ```
/// let device = gpu_core::Device::open("cpu")?;
/// assert_eq!(device.info().backend, "cpu");
/// assert_eq!(device.info().limits.threads_per_block, 1024);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// `cuda`, `hip`, `offload`, `cpu`, or the name of a back end of your own.
    pub backend: &'static str,
    /// The device's index within its back end.
    pub index: u32,
    /// The product name.
    pub name: String,
    /// The architecture, which decides the code that the device runs.
    pub target: Target,
    /// The runtime and its version, such as `CUDA 13.0`.
    pub runtime: String,
    /// Total memory, in bytes.
    pub memory_bytes: u64,
    /// Multiprocessors, compute units or cores.
    pub compute_units: u32,
    /// The hardware's lanes per warp. CUDA source sees 32 on every device.
    pub warp_size: u32,
    /// The largest launches that the device takes.
    pub limits: Limits,
}

impl DeviceInfo {
    /// A grid of up to this many blocks leaves room for the next kernel's to start beside it.
    pub(crate) fn few_blocks(&self) -> u32 {
        self.compute_units * 8
    }

    /// A description for a back end to fill in: one compute unit, 32 lanes, no memory, default limits.
    pub fn new(backend: &'static str, index: u32, name: impl Into<String>, target: Target) -> Self {
        Self {
            backend,
            index,
            name: name.into(),
            target,
            runtime: String::new(),
            memory_bytes: 0,
            compute_units: 1,
            warp_size: 32,
            limits: Limits::default(),
        }
    }
}

/// The largest launch shapes of a device. The default is what every CUDA device allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Threads in one block.
    pub threads_per_block: u32,
    /// A block's size on each axis.
    pub block: [u32; 3],
    /// Blocks on each axis.
    pub grid: [u32; 3],
    /// Blocks times block size, on any one axis.
    pub threads_per_axis: u64,
    /// Static plus dynamic shared memory in one block, in bytes.
    pub shared_bytes: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            threads_per_block: 1024,
            block: [1024, 1024, 64],
            grid: [i32::MAX as u32, 65_535, 65_535],
            threads_per_axis: u64::MAX,
            shared_bytes: 48 << 10,
        }
    }
}
