//! Streams: a queue and a thread each.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use standin_executor::lock;

use crate::abi::*;
use crate::context;
use crate::device::Gpu;
use crate::graph::Node;

/// Queued work. It is told whether the GPU is still healthy, and its own failure is a fault.
type Work = Box<dyn FnOnce(Status) -> Status + Send>;

/// An idle stream keeps its thread this long. liboffload keeps every stream that it has made.
const LINGER: Duration = Duration::from_millis(500);

static STREAMS: Handles<Stream> = Handles::new("stream");

pub struct Stream {
    pub gpu: &'static Gpu,
    /// While it is captured in relaxed mode: its work so far.
    pub captured: Mutex<Option<Vec<Node>>>,
    queue: Mutex<Queue>,
    progress: Condvar,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Work>,
    queued: u64,
    finished: u64,
    has_worker: bool,
    destroyed: bool,
}

/// With its argument.
pub type HostFunction = (extern "C" fn(*mut c_void), usize);

impl Stream {
    fn create(gpu: &'static Gpu) -> usize {
        let stream = Arc::new(Self {
            gpu,
            captured: Mutex::default(),
            queue: Mutex::default(),
            progress: Condvar::new(),
        });
        let mut all = lock(&gpu.streams);
        all.retain(|stream| stream.strong_count() > 0);
        all.push(Arc::downgrade(&stream));
        STREAMS.add(stream)
    }

    /// Handles 0 to 2 stand for the current context's default stream, which is ordered with no other.
    pub fn get(handle: usize) -> Status<Arc<Self>> {
        if handle > 2 {
            return Ok(STREAMS.get(handle));
        }
        let gpu = context::current()?;
        Ok(STREAMS.get(*gpu.default_stream.get_or_init(|| Self::create(gpu))))
    }

    /// A stream to queue work on, which needs its context to be current.
    pub fn current(handle: usize) -> Status<Arc<Self>> {
        let stream = Self::get(handle)?;
        context::must_be(stream.gpu).map(|()| stream)
    }

    pub fn call(self: &Arc<Self>, host @ (function, data): HostFunction) -> Status {
        if !self.captures(|| Node::Host(host)) {
            self.push(move |health| health.map(|()| function(data as _)));
        }
        Ok(())
    }

    /// Takes the node if the stream is being captured.
    pub fn captures(&self, node: impl FnOnce() -> Node) -> bool {
        let mut captured = lock(&self.captured);
        captured.as_mut().map(|nodes| nodes.push(node())).is_some()
    }

    pub fn push(self: &Arc<Self>, work: impl FnOnce(Status) -> Status + Send + 'static) {
        let mut queue = lock(&self.queue);
        queue.waiting.push_back(Box::new(work));
        queue.queued += 1;
        if !std::mem::replace(&mut queue.has_worker, true) {
            let stream = Arc::clone(self);
            std::thread::spawn(move || stream.serve());
        }
        self.progress.notify_all();
    }

    /// Waits for the work that is queued now.
    pub fn wait(&self) {
        let queue = lock(&self.queue);
        let goal = queue.queued;
        drop(
            self.progress
                .wait_while(queue, |queue| queue.finished < goal),
        );
    }

    fn serve(&self) {
        loop {
            let is_idle = |queue: &mut Queue| queue.waiting.is_empty() && !queue.destroyed;
            let waited = (self.progress).wait_timeout_while(lock(&self.queue), LINGER, is_idle);
            let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if queue.waiting.is_empty() {
                queue.has_worker = false;
                return;
            }
            drop(queue);
            standin_executor::delay();
            let mut next = lock(&self.queue).waiting.pop_front();
            while let Some(work) = next {
                if let Err(fault) = work(self.gpu.healthy()) {
                    self.gpu.fault.get_or_init(|| fault);
                }
                let mut queue = lock(&self.queue);
                queue.finished += 1;
                next = queue.waiting.pop_front();
                self.progress.notify_all();
            }
        }
    }
}

export!(
    fn cuStreamCreate(out: Out<usize>, flags: u32) {
        // Ordering with the default stream is not modelled, so a stream must opt out of it.
        require(flags == 1)?;
        out.set(Stream::create(context::current()?))
    }

    fn cuStreamDestroy_v2(handle: usize) {
        let stream = STREAMS.remove(handle);
        lock(&stream.queue).destroyed = true;
        stream.progress.notify_all();
        stream.gpu.healthy()
    }

    fn cuStreamSynchronize(handle: usize) {
        crate::capture::forbid()?;
        let stream = Stream::get(handle)?;
        stream.wait();
        stream.gpu.healthy()
    }

    fn cuStreamQuery(handle: usize) {
        crate::capture::forbid()?;
        let stream = Stream::get(handle)?;
        let queue = lock(&stream.queue);
        if queue.finished < queue.queued {
            return Err(CUDA_ERROR_NOT_READY);
        }
        stream.gpu.healthy()
    }

    fn cuStreamGetCtx(handle: usize, out: Out<usize>) {
        out.set(context::handle(Stream::get(handle)?.gpu))
    }

    // As in the real driver, this one is skipped after a fault and the next one is not.
    fn cuLaunchHostFunc(handle: usize, function: extern "C" fn(*mut c_void), data: usize) {
        Stream::current(handle)?.call((function, data))
    }

    fn cuStreamAddCallback(
        handle: usize,
        function: extern "C" fn(usize, i32, *mut c_void),
        data: usize,
        flags: u32,
    ) {
        require(flags == 0)?;
        Stream::current(handle)?.push(move |health| {
            function(
                handle,
                health.err().map_or(0, |fault| fault as i32),
                data as _,
            );
            Ok(())
        });
        Ok(())
    }
);
