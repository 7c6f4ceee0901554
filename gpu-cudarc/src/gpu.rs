//! What all contexts of one device share. Like a primary context, it lasts as long as the process.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use gpu_core::{Device, Error, ErrorKind, Result, Stream, Target};
use gpu_kernels::Kernels;

use crate::driver::sys::CUdevice_attribute;
use crate::memory::Addresses;
use crate::status::{invalid, lock, unsupported};

#[derive(Debug)]
pub(crate) struct Gpu {
    pub ordinal: usize,
    pub device: Device,
    /// The default stream, and every thread's.
    pub stream: Arc<Stream>,
    pub kernels: Kernels,
    pub addresses: Addresses,
    /// A failure that nobody was there to be told of. The next wait reports it.
    failure: Mutex<Option<Error>>,
}

static OPEN: Mutex<BTreeMap<usize, &'static Gpu>> = Mutex::new(BTreeMap::new());
/// The streams whose handles have been handed out, by handle.
static HANDLES: Mutex<BTreeMap<usize, (&'static Gpu, Weak<Stream>)>> = Mutex::new(BTreeMap::new());
thread_local!(static CURRENT: Cell<Option<&'static Gpu>> = const { Cell::new(None) });

impl Gpu {
    /// Device 0 is the best one, and the later devices of its back end follow.
    pub fn open(ordinal: usize) -> Result<&'static Self> {
        let name = (ordinal > 0).then(|| Self::name_of(ordinal)).transpose()?;
        let mut open = lock(&OPEN);
        if let Some(gpu) = open.get(&ordinal) {
            return Ok(gpu);
        }
        let device = name.map_or_else(Device::best, |name| Device::open(&name))?;
        let gpu = Self {
            ordinal,
            stream: Arc::new(device.stream()?),
            kernels: Kernels::new(&device)?,
            device,
            addresses: Addresses::default(),
            failure: Mutex::default(),
        };
        Ok(open.entry(ordinal).or_insert(Box::leak(Box::new(gpu))))
    }

    fn name_of(ordinal: usize) -> Result<String> {
        let (first, count) = (Self::open(0)?.device.info(), Self::count()?);
        if ordinal >= count {
            let message = format!(
                "there is no device {ordinal}: {} has {count}",
                first.backend
            );
            return Err(Error::new(ErrorKind::NoDevice, message));
        }
        Ok(format!(
            "{}:{}",
            first.backend,
            first.index as usize + ordinal
        ))
    }

    pub fn count() -> Result<usize> {
        let first = Self::open(0)?.device.info();
        Ok((Device::count(first.backend)? - first.index) as usize)
    }

    /// The device of calls that name none.
    pub fn current() -> Result<&'static Self> {
        CURRENT.get().map_or_else(|| Self::open(0), Ok)
    }

    pub fn bind(&'static self) {
        CURRENT.set(Some(self));
    }

    /// The back end's handle of one of this device's streams.
    pub fn handle_of(&'static self, stream: &Arc<Stream>) -> Result<usize> {
        let (handle, mut handles) = (stream.raw()?.0, lock(&HANDLES));
        if !handles.contains_key(&handle) {
            handles.retain(|_, (_, stream)| stream.strong_count() > 0);
        }
        handles.insert(handle, (self, Arc::downgrade(stream)));
        Ok(handle)
    }

    /// The stream that has this handle. The first three name CUDA's default streams.
    pub fn stream_at(handle: usize) -> Result<(&'static Self, Arc<Stream>)> {
        let known = (lock(&HANDLES).get(&handle)).and_then(|(gpu, it)| Some((*gpu, it.upgrade()?)));
        match known {
            Some(known) => Ok(known),
            None if handle <= 2 => Self::current().map(|gpu| (gpu, gpu.stream.clone())),
            None => Err(invalid(format!(
                "{handle:#x} is not the `cu_stream()` of a live stream"
            ))),
        }
    }

    /// Keeps the first failure until it is asked for.
    pub fn defer<T>(&self, outcome: Result<T>) -> Option<T> {
        outcome
            .map_err(|error| _ = lock(&self.failure).get_or_insert(error))
            .ok()
    }

    pub fn report(&self) -> Result<()> {
        lock(&self.failure).take().map_or(Ok(()), Err)
    }

    /// Ten times the major version, plus the minor. Host code picks kernels by it, so off NVIDIA it
    /// is the one that `gpu-nvcc` was asked to build them for.
    pub fn capability(&self) -> u32 {
        if let Target::Nvidia(arch) = self.device.info().target {
            return arch.sm();
        }
        let asked = option_env!("CUDA_COMPUTE_CAP").unwrap_or_default();
        match asked.replace(|c: char| !c.is_ascii_digit(), "").parse() {
            Ok(major @ ..20) => major * 10,
            Ok(both) => both,
            Err(_) => 80,
        }
    }

    pub fn attribute(&self, attribute: CUdevice_attribute) -> Result<i32> {
        let value = self.numbered_attribute(attribute as i32);
        value.ok_or_else(|| unsupported(format_args!("{attribute:?}")))
    }

    /// The driver and the runtime number attributes alike.
    pub fn numbered_attribute(&self, number: i32) -> Option<i32> {
        use CUdevice_attribute::*;
        let (info, capability) = (self.device.info(), self.capability());
        let limits = &info.limits;
        let known = [
            (
                CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                limits.threads_per_block,
            ),
            (CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, limits.block[0]),
            (CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, limits.block[1]),
            (CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, limits.block[2]),
            (CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, limits.grid[0]),
            (CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, limits.grid[1]),
            (CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, limits.grid[2]),
            (
                CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK,
                limits.shared_bytes.min(48 << 10),
            ),
            (
                CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                limits.shared_bytes,
            ),
            // Kernels see warps of 32 on every device.
            (CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32),
            (CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, info.compute_units),
            (
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                capability / 10,
            ),
            (
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                capability % 10,
            ),
            (CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1),
            (CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1),
        ];
        let (_, value) = known.into_iter().find(|(name, _)| *name as i32 == number)?;
        Some(value.try_into().unwrap_or(i32::MAX))
    }
}
