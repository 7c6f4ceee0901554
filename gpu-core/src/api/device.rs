//! A device.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::backend::Backend;
use crate::memory::Shared;
use crate::{DeviceInfo, Error, PoolStats, Result, process};

/// A GPU, or the CPU. Cloning is cheap, and opening the same device twice gives equal handles.
///
/// ```
/// let device = gpu_core::Device::best()?;
/// println!("running on {device}");
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Clone)]
#[repr(transparent)]
pub struct Device(pub(super) Arc<Shared>);

impl Device {
    /// Wraps a back end of your own. Everything in this crate then works on it.
    pub fn from_backend(backend: impl Backend) -> Result<Self> {
        process::starting(|| Ok(Self(Shared::new(Box::new(backend)))))
    }

    #[inline]
    pub(super) fn of(shared: &Arc<Shared>) -> &Self {
        // SAFETY: a `Device` is a transparent wrapper.
        unsafe { &*std::ptr::from_ref(shared).cast() }
    }

    /// The device's name, architecture, memory and limits.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// The bytes of device memory that nobody holds. What the [pool](Self::pool_stats) keeps for
    /// reuse counts as held.
    pub fn free_memory(&self) -> Result<u64> {
        self.0.queues.tidy();
        self.0.call(|backend| backend.free_memory())
    }

    /// Waits for the work of all of this device's [`Stream`](crate::Stream)s.
    pub fn synchronize(&self) -> Result<()> {
        self.0.queues.synchronize()
    }

    /// Lets this device reach the memory of `peer`, a device of the same back end. Copies between
    /// the two then bypass the host, and kernels here may use `peer`'s device pointers.
    pub fn enable_peer_access(&self, peer: &Self) -> Result<()> {
        if self == peer {
            return Ok(());
        }
        if self.info().backend != peer.info().backend {
            return Err(Error::unsupported(format_args!(
                "peer access from {self} to {peer}"
            )));
        }
        self.0
            .call(|backend| backend.enable_peer_access(peer.info().index))?;
        let mut peers = process::lock(&self.0.peers)?;
        if !peers.contains(&peer.info().index) {
            peers.push(peer.info().index);
        }
        Ok(())
    }

    /// What the memory pool holds now.
    pub fn pool_stats(&self) -> Result<PoolStats> {
        Ok(PoolStats {
            staging_bytes: self.0.staging_bytes(),
            ..self.0.pool.stats()?
        })
    }

    /// Sets the most device memory that the pool may hold. It keeps freed memory up to that, and an
    /// allocation that would pass it is out of memory.
    ///
    /// With `None`, the default, allocations are unlimited, and the pool gives idle memory back
    /// before it grows past a quarter more than the peak of its live bytes, plus 64 MiB. Buffers of up
    /// to 4 MiB share segments of up to 16 MiB, and a segment is not idle while any of them lives. So
    /// a few survivors, scattered over many segments, can keep those on top of that bound.
    pub fn set_pool_limit(&self, limit: Option<usize>) -> Result<()> {
        self.0.pool.set_limit(&self.0.queues, limit)
    }

    /// Gives back the memory that no buffer uses, and the graphs that batches have cached. It waits
    /// for any work that still touches them.
    pub fn trim(&self) -> Result<()> {
        crate::dispatch::catch_up()?;
        self.0.queues.forget_graphs(None)?;
        self.0.pool.release(&self.0.queues)?;
        self.0.pool.forget_peak()
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

/// Such as `cuda:0 (NVIDIA H200, sm_90)`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
