//! Contexts.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::{Result, sys};
use crate::gpu::Gpu;

/// A handle to a device. All contexts of one device share its memory and its default stream.
pub struct CudaContext {
    pub(crate) gpu: &'static Gpu,
    tracks_events: AtomicBool,
}

impl CudaContext {
    /// Opens a device. Number 0 is gpu-core's best one, or the one that `GPU_DEVICE` names, and the
    /// later devices of its back end follow.
    pub fn new(ordinal: usize) -> Result<Arc<Self>> {
        let gpu = Gpu::open(ordinal)?;
        gpu.bind();
        Ok(Arc::new(Self::over(gpu)))
    }

    pub(super) fn over(gpu: &'static Gpu) -> Self {
        Self {
            gpu,
            tracks_events: AtomicBool::new(true),
        }
    }

    /// How many ordinals there are.
    pub fn device_count() -> Result<i32> {
        super::result::device::get_count()
    }

    /// The number that it was opened by.
    pub fn ordinal(&self) -> usize {
        self.gpu.ordinal
    }

    /// The device's name.
    pub fn name(&self) -> Result<String> {
        Ok(self.gpu.device.info().name.clone())
    }

    /// The major and the minor version. Off NVIDIA it is what `CUDA_COMPUTE_CAP` was when this crate
    /// was built, or else 8.0.
    pub fn compute_capability(&self) -> Result<(i32, i32)> {
        let both = self.gpu.capability() as i32;
        Ok((both / 10, both % 10))
    }

    /// One of the limits of a launch, the number of compute units, or the compute capability. Other
    /// attributes are errors.
    pub fn attribute(&self, attribute: sys::CUdevice_attribute) -> Result<i32> {
        Ok(self.gpu.attribute(attribute)?)
    }

    /// The device's memory, in bytes.
    pub fn total_mem(&self) -> Result<usize> {
        Ok(self.gpu.device.info().memory_bytes as usize)
    }

    /// The bytes that an allocation could get, and the total.
    pub fn mem_get_info(&self) -> Result<(usize, usize)> {
        let (free, pool) = (
            self.gpu.device.free_memory()?,
            self.gpu.device.pool_stats()?,
        );
        let (idle, total) = (
            pool.reserved_bytes.saturating_sub(pool.live_bytes),
            self.total_mem()?,
        );
        Ok(((free as usize + idle).min(total), total))
    }

    /// The handle for [`result::device`](super::result::device).
    pub fn cu_device(&self) -> sys::CUdevice {
        self.gpu.ordinal as sys::CUdevice
    }

    /// The back end's context, or null where it has none.
    pub fn cu_ctx(&self) -> sys::CUcontext {
        (self.gpu.device.raw_context()).map_or(std::ptr::null_mut(), |raw| raw.as_ptr())
    }

    /// Makes this the device of the thread's calls on a null stream. No driver's context changes.
    pub fn bind_to_thread(&self) -> Result<()> {
        self.gpu.bind();
        self.check_err()
    }

    /// Waits for all of the device's streams.
    pub fn synchronize(&self) -> Result<()> {
        self.gpu.device.synchronize()?;
        self.check_err()
    }

    /// Returns, once, a failure of a call that had no way to return it.
    pub fn check_err(&self) -> Result<()> {
        Ok(self.gpu.report()?)
    }

    /// Always true.
    pub fn is_primary(&self) -> bool {
        true
    }

    /// Always true.
    pub fn has_async_alloc(&self) -> bool {
        true
    }

    /// Whichever of the two calls below came last. Streams order themselves either way.
    pub fn is_event_tracking(&self) -> bool {
        self.tracks_events.load(Relaxed)
    }

    /// # Safety
    ///
    /// It is always safe here.
    pub unsafe fn enable_event_tracking(&self) {
        self.tracks_events.store(true, Relaxed);
    }

    /// # Safety
    ///
    /// It is always safe here.
    pub unsafe fn disable_event_tracking(&self) {
        self.tracks_events.store(false, Relaxed);
    }
}

impl PartialEq for CudaContext {
    fn eq(&self, other: &Self) -> bool {
        self.ordinal() == other.ordinal()
    }
}

impl Eq for CudaContext {}

impl fmt::Debug for CudaContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CudaContext({})", self.gpu.device)
    }
}
