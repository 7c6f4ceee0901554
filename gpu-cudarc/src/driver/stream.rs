//! Streams.

use std::sync::Arc;

use gpu_core::Stream;

use super::{CudaContext, Result, sys};
use crate::gpu::Gpu;

/// A queue of work. Streams that share a slice wait for each other as its uses require.
#[derive(Debug, PartialEq, Eq)]
pub struct CudaStream {
    pub(crate) inner: Arc<Stream>,
    context: Arc<CudaContext>,
}

impl CudaContext {
    /// The one stream that every context of this device has. It is not the driver's null stream.
    pub fn default_stream(self: &Arc<Self>) -> Arc<CudaStream> {
        self.stream_over(self.gpu.stream.clone())
    }

    /// The default stream, whose one order keeps that of each thread.
    pub fn per_thread_stream(self: &Arc<Self>) -> Arc<CudaStream> {
        self.default_stream()
    }

    /// A stream whose work may overlap that of others.
    pub fn new_stream(self: &Arc<Self>) -> Result<Arc<CudaStream>> {
        Ok(self.stream_over(Arc::new(self.gpu.device.stream()?)))
    }

    /// Like [`new_stream`](Self::new_stream). A priority is a hint, and is not taken.
    pub fn new_stream_with_priority(self: &Arc<Self>, _priority: i32) -> Result<Arc<CudaStream>> {
        self.new_stream()
    }

    fn stream_over(self: &Arc<Self>, inner: Arc<Stream>) -> Arc<CudaStream> {
        Arc::new(CudaStream {
            inner,
            context: self.clone(),
        })
    }
}

impl CudaStream {
    /// The context that made it.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.context
    }

    pub(crate) fn gpu(&self) -> &'static Gpu {
        self.context.gpu
    }

    /// Waits for the work so far.
    pub fn synchronize(&self) -> Result<()> {
        self.inner.synchronize()?;
        self.context.check_err()
    }

    /// A new stream that starts after this one's work so far.
    pub fn fork(&self) -> Result<Arc<Self>> {
        let fork = self.context.new_stream()?;
        fork.join(self).map(|()| fork)
    }

    /// Makes this stream's later work follow the other's work so far.
    pub fn join(&self, other: &Self) -> Result<()> {
        Ok(self.inner.wait(&other.inner.record()?)?)
    }

    /// The back end's stream, for launchers that `gpu-nvcc` built and, on NVIDIA, for any library.
    /// What others queue on it cannot be seen, so from now on this stream holds no work back.
    pub fn cu_stream(&self) -> sys::CUstream {
        let gpu = self.gpu();
        gpu.bind();
        let handle = gpu.defer(gpu.handle_of(&self.inner)).unwrap_or_default();
        std::ptr::with_exposed_provenance_mut(handle)
    }
}
