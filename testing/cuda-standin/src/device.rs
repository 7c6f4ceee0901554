//! The GPUs and their properties.

use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{LazyLock, Mutex, OnceLock, Weak};

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::CUresult;
use gpu_image::Target;
use standin_executor::{lock, setting, violation};

use crate::abi::*;
use crate::stream::Stream;

pub const THREADS_PER_BLOCK: u32 = 1024;
pub const BLOCK: [u32; 3] = [1024, 1024, 64];
pub const GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
/// What a kernel may use without asking.
pub const SHARED_BYTES: u32 = 48 << 10;
pub const SHARED_BYTES_OPT_IN: u32 = 99 << 10;
pub const THREADS_PER_UNIT: u32 = 2048;
pub const UNITS: u32 = 4;

pub static DRIVER_VERSION: LazyLock<i32> = LazyLock::new(|| setting("GPU_STANDIN_DRIVER", 13000));
pub static MEMORY: LazyLock<usize> = LazyLock::new(|| setting("GPU_STANDIN_MEMORY", 1 << 30));
static SHARES_MANAGED: LazyLock<u32> = LazyLock::new(|| setting("GPU_STANDIN_SHARES_MANAGED", 1));

/// A GPU, and the state of its primary context.
pub struct Gpu {
    pub index: u32,
    pub target: Target,
    /// 80 for `sm_80`.
    capability: u32,
    pub retained: AtomicUsize,
    pub flags: AtomicU32,
    /// One bit for each GPU whose memory this one may reach.
    pub peers: AtomicU32,
    /// The first kernel fault, which every later call repeats.
    pub fault: OnceLock<CUresult>,
    pub streams: Mutex<Vec<Weak<Stream>>>,
    pub default_stream: OnceLock<usize>,
}

pub static GPUS: LazyLock<Vec<Gpu>> = LazyLock::new(|| {
    let list: String = setting("GPU_STANDIN_GPUS", "sm_80,sm_80".into());
    let names = list.split(',').filter(|name| !name.is_empty());
    let gpu = |(name, index)| {
        Gpu::new(index, name)
            .unwrap_or_else(|| violation(format_args!("`{name}` is not like sm_80")))
    };
    names.zip(0..).map(gpu).collect()
});

impl Gpu {
    fn new(index: u32, name: &str) -> Option<Self> {
        Some(Self {
            index,
            target: name.parse().ok()?,
            capability: name.strip_prefix("sm_")?.parse().ok()?,
            retained: AtomicUsize::new(0),
            flags: AtomicU32::new(0),
            peers: AtomicU32::new(0),
            fault: OnceLock::new(),
            streams: Mutex::default(),
            default_stream: OnceLock::new(),
        })
    }

    pub fn get(ordinal: i32) -> Status<&'static Self> {
        let gpu = usize::try_from(ordinal)
            .ok()
            .and_then(|index| GPUS.get(index));
        gpu.ok_or(CUDA_ERROR_INVALID_DEVICE)
    }

    pub fn healthy(&self) -> Status {
        self.fault.get().map_or(Ok(()), |fault| Err(*fault))
    }

    /// Waits for all that is queued now, on any stream.
    pub fn wait(&self) {
        let streams: Vec<_> = lock(&self.streams)
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        streams.iter().for_each(|stream| stream.wait());
    }

    /// Attributes that are not listed read 0, as features that a GPU lacks do.
    fn attribute(&self, attribute: u32) -> u32 {
        let values = [
            (CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, THREADS_PER_BLOCK),
            (CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, BLOCK[0]),
            (CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, BLOCK[1]),
            (CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, BLOCK[2]),
            (CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, GRID[0]),
            (CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, GRID[1]),
            (CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, GRID[2]),
            (
                CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK,
                SHARED_BYTES,
            ),
            (
                CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                SHARED_BYTES_OPT_IN,
            ),
            (
                CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
                THREADS_PER_UNIT,
            ),
            (CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, UNITS),
            (CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32),
            (
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                self.capability / 10,
            ),
            (
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                self.capability % 10,
            ),
            (CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, self.index + 1),
            (CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1),
            (CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1),
            (CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 1),
            (CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 1),
            (
                CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
                *SHARES_MANAGED,
            ),
            (CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1),
            (
                CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
                1,
            ),
        ];
        let listed = values.iter().find(|(key, _)| *key as u32 == attribute);
        listed.map_or(0, |(_, value)| *value)
    }
}

export!(
    fn cuInit(flags: u32) {
        require(flags == 0)?;
        if GPUS.is_empty() {
            return Err(CUDA_ERROR_NO_DEVICE);
        }
        mark_initialised();
        Ok(())
    }

    fn cuDriverGetVersion(out: Out<i32>) {
        out.set(*DRIVER_VERSION)
    }

    fn cuDeviceGetCount(out: Out<i32>) {
        out.set(GPUS.len() as i32)
    }

    fn cuDeviceGet(out: Out<u32>, ordinal: i32) {
        out.set(Gpu::get(ordinal)?.index)
    }

    fn cuDeviceGetName(out: Out<u8>, room: i32, device: i32) {
        let name = format!("Stand-in GPU {}\0", Gpu::get(device)?.index);
        require(name.len() as i32 <= room)?;
        out.set_all(name.as_bytes())
    }

    fn cuDeviceGetUuid(out: Out<[u8; 16]>, device: i32) {
        out.set([Gpu::get(device)?.index as u8 + 1; 16])
    }

    fn cuDeviceGetAttribute(out: Out<u32>, attribute: u32, device: i32) {
        out.set(Gpu::get(device)?.attribute(attribute))
    }

    fn cuDeviceTotalMem_v2(out: Out<usize>, device: i32) {
        Gpu::get(device).and_then(|_| out.set(*MEMORY))
    }

    fn cuDeviceCanAccessPeer(out: Out<i32>, device: i32, peer: i32) {
        out.set((Gpu::get(device)?.index != Gpu::get(peer)?.index).into())
    }
);
