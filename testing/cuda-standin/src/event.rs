//! Events.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use cudarc::driver::sys::CUevent_flags::CU_EVENT_DISABLE_TIMING;
use standin_executor::lock;

use crate::abi::*;
use crate::context;
use crate::device::Gpu;
use crate::stream::Stream;

static EVENTS: Handles<Event> = Handles::new("event");

/// When a stream reached one recording of an event.
type Recording = Arc<OnceLock<Instant>>;

struct Event {
    gpu: &'static Gpu,
    timed: bool,
    latest: Mutex<Option<Recording>>,
}

impl Event {
    fn recording(&self) -> Option<Recording> {
        lock(&self.latest).clone()
    }

    fn time(&self) -> Status<Instant> {
        self.gpu.healthy()?;
        let recording = self
            .recording()
            .filter(|_| self.timed)
            .ok_or(CUDA_ERROR_INVALID_HANDLE)?;
        recording.get().copied().ok_or(CUDA_ERROR_NOT_READY)
    }
}

fn elapsed(out: Out<f32>, start: usize, end: usize) -> Status {
    let (start, end) = (EVENTS.get(start).time()?, EVENTS.get(end).time()?);
    // One of the two differences saturates at zero.
    out.set(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3)
}

export!(
    fn cuEventCreate(out: Out<usize>, flags: u32) {
        let timed = flags & CU_EVENT_DISABLE_TIMING as u32 == 0;
        out.set(EVENTS.add(Event {
            gpu: context::current()?,
            timed,
            latest: Mutex::default(),
        }))
    }

    fn cuEventDestroy_v2(event: usize) {
        EVENTS.remove(event).gpu.healthy()
    }

    fn cuEventDestroy(event: usize) {
        EVENTS.remove(event).gpu.healthy()
    }

    fn cuEventRecord(event: usize, stream: usize) {
        let (event, stream) = (EVENTS.get(event), Stream::current(stream)?);
        context::must_be(event.gpu)?;
        let recording = Recording::default();
        *lock(&event.latest) = Some(Arc::clone(&recording));
        stream.push(move |_| {
            recording.get_or_init(Instant::now);
            Ok(())
        });
        Ok(())
    }

    fn cuEventQuery(event: usize) {
        crate::capture::forbid()?;
        let event = EVENTS.get(event);
        match event.recording() {
            Some(recording) if recording.get().is_none() => Err(CUDA_ERROR_NOT_READY),
            _ => event.gpu.healthy(),
        }
    }

    fn cuEventSynchronize(event: usize) {
        crate::capture::forbid()?;
        let event = EVENTS.get(event);
        if let Some(recording) = event.recording() {
            recording.wait();
        }
        event.gpu.healthy()
    }

    fn cuStreamWaitEvent(stream: usize, event: usize, flags: u32) {
        require(flags == 0)?;
        let stream = Stream::current(stream)?;
        if let Some(recording) = EVENTS.get(event).recording() {
            stream.push(move |_| {
                recording.wait();
                Ok(())
            });
        }
        Ok(())
    }

    fn cuEventElapsedTime(out: Out<f32>, start: usize, end: usize) {
        elapsed(out, start, end)
    }

    fn cuEventElapsedTime_v2(out: Out<f32>, start: usize, end: usize) {
        elapsed(out, start, end)
    }
);
