//! Capturing a stream's work, and replaying it.

use std::cell::RefCell;
use std::sync::Arc;

use gpu_core::{Capture, Graph};

use super::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode, CUstreamCaptureStatus};
use super::{CudaStream, Result};
use crate::status::invalid;

thread_local!(static OPEN: RefCell<Vec<Capture>> = const { RefCell::new(Vec::new()) });

/// Recorded work, which keeps the slices that it uses alive.
#[derive(Debug)]
pub struct CudaGraph {
    graph: Graph,
    stream: Arc<CudaStream>,
}

impl CudaStream {
    /// Starts to record what this thread queues on the stream. In every mode, other threads carry
    /// on as before, and events and waits are errors.
    pub fn begin_capture(&self, _mode: CUstreamCaptureMode) -> Result<()> {
        if self.place_among_captures().is_some() {
            return Err(invalid("the stream is being captured already").into());
        }
        let capture = self.inner.begin_capture()?;
        OPEN.with_borrow_mut(|open| open.push(capture));
        Ok(())
    }

    /// Stops recording.
    pub fn end_capture(
        self: &Arc<Self>,
        _flags: CUgraphInstantiate_flags,
    ) -> Result<Option<CudaGraph>> {
        let place = (self.place_among_captures())
            .ok_or_else(|| invalid("this thread is not capturing the stream"))?;
        let graph = OPEN.with_borrow_mut(|open| open.remove(place)).finish()?;
        self.context().check_err()?;
        Ok(Some(CudaGraph {
            graph,
            stream: self.clone(),
        }))
    }

    /// Whether this thread is capturing the stream.
    pub fn capture_status(&self) -> Result<CUstreamCaptureStatus> {
        Ok(match self.place_among_captures() {
            Some(_) => CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE,
            None => CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE,
        })
    }

    fn place_among_captures(&self) -> Option<usize> {
        OPEN.with_borrow(|open| open.iter().position(|it| *it.stream() == *self.inner))
    }
}

impl CudaGraph {
    /// Queues the work on the stream that it was recorded from.
    pub fn launch(&self) -> Result<()> {
        Ok(self.graph.launch(&self.stream.inner)?)
    }

    /// Does nothing: a graph is ready when its capture ends.
    pub fn upload(&self) -> Result<()> {
        Ok(())
    }
}
