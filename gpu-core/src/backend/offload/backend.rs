//! The [`Backend`] itself.

use std::sync::Arc;

use gpu_image::{GlobalInfo, Image, KernelInfo};

use super::generation::call;
use super::library::{Kernel, Program};
use super::queue::{Event, Queue};
use super::runtime::Platform;
use super::state::{Offload, pointer};
use super::{exit, host};
use crate::backend::{
    Abilities, Backend, Direction, Fill, HostFn, KernelLimits, Launch, Memory, RawContext,
    RawEvent, RawKernel, RawModule, RawStream, Transfer,
};
use crate::{DeviceInfo, Error, ErrorKind, Result, process};

/// What CUDA gives a block without being asked for more.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

/// # Safety
///
/// The handle must come from `create_stream`, and outlive the reference.
unsafe fn queue<'a>(stream: RawStream) -> &'a Arc<Queue> {
    // SAFETY: the contract is the same.
    unsafe { &*stream.as_ptr() }
}

/// # Safety
///
/// The handle must come from `record_event`, and outlive the reference.
unsafe fn event<'a>(event: RawEvent) -> &'a Event<'a> {
    // SAFETY: the contract is the same.
    unsafe { &*event.as_ptr() }
}

impl Offload {
    /// Points each `__managed__` variable at its storage, which HIP does and liboffload does not.
    ///
    /// # Safety
    ///
    /// The program is loaded from this image.
    unsafe fn point_managed(&self, program: &Program, image: &Image) -> Result<()> {
        for (global, storage) in image
            .globals()
            .iter()
            .filter_map(|global| Some((global, global.storage()?)))
        {
            // SAFETY: the global's own symbol is a pointer, and `address` outlives the copy.
            unsafe {
                let (to, address) = (
                    self.find_global(program, global)?,
                    self.find_global(program, storage)?,
                );
                let from = (&raw const address).expose_provenance() as u64;
                let stream = self.create_stream()?;
                let copied = self.copy(
                    stream,
                    Transfer::with_host(true, to, from, size_of_val(&address)),
                );
                copied
                    .and(self.synchronize_stream(stream))
                    .and(self.destroy_stream(stream))?;
            }
        }
        Ok(())
    }
}

// SAFETY: a queue runs its work in order, and a wait or a query reports what the vendor's driver
// does. No work goes to the null queue, which is ordered with nothing.
unsafe impl Backend for Offload {
    fn info(&self) -> DeviceInfo {
        self.info.clone()
    }

    fn abilities(&self) -> Abilities {
        let native = self.native.as_ref().map(|native| native.abilities());
        let native = native.unwrap_or_default();
        Abilities {
            staged_copies: matches!(self.platform, Platform::Nvidia(_)),
            frees_wait: native.frees_wait,
            managed_as_pinned: native.managed_as_pinned,
            cuda_version: native.cuda_version,
            ..Abilities::default()
        }
    }

    unsafe fn load_module(&self, image: &Image) -> Result<RawModule> {
        // SAFETY: the contract is the same.
        let program = unsafe { self.load(image) }?;
        // SAFETY: the program has just been loaded from this image, and nothing else has it.
        unsafe {
            if let Err(error) = self.point_managed(&program, image) {
                return self.unload(program).and(Err(error));
            }
        }
        Ok(RawModule::from_ptr(Box::into_raw(Box::new(program))))
    }

    unsafe fn unload_module(&self, module: RawModule) -> Result<()> {
        // SAFETY: the handle is the box that `load_module` made, and is not used again.
        unsafe { self.unload(*Box::from_raw(module.as_ptr::<Program>())) }
    }

    unsafe fn kernel(
        &self,
        module: RawModule,
        kernel: &KernelInfo,
    ) -> Result<(RawKernel, KernelLimits)> {
        // SAFETY: the handle points to a live program.
        unsafe { self.find_kernel(&*module.as_ptr(), kernel) }
    }

    unsafe fn global(&self, module: RawModule, global: &GlobalInfo) -> Result<u64> {
        // SAFETY: the handle points to a live program.
        unsafe { self.find_global(&*module.as_ptr(), global.storage().unwrap_or(global)) }
    }

    unsafe fn hidden_kernels(&self, module: RawModule) -> Result<Vec<KernelInfo>> {
        // SAFETY: the handle points to a live program.
        unsafe { self.find_hidden_kernels(&*module.as_ptr()) }
    }

    unsafe fn hidden_global(&self, module: RawModule, symbol: &str) -> Result<(u64, usize)> {
        // SAFETY: the handle points to a live program.
        unsafe { self.find_hidden_global(&*module.as_ptr(), symbol) }
    }

    fn allocate(&self, kind: Memory, bytes: usize) -> Result<u64> {
        let too_much = || Error::new(ErrorKind::OutOfMemory, "out of memory");
        let on_host = self.platform == Platform::Host;
        // liboffload keeps sizes as signed numbers, and the host overcommits.
        if bytes > isize::MAX as usize || (on_host && bytes as u64 > self.info.memory_bytes) {
            return Err(too_much());
        }
        let room = if on_host {
            bytes + host::PADDING
        } else {
            bytes
        };
        // SAFETY: the place is this device's own.
        let block = self.inside(|| unsafe { self.table().allocate(self.place, kind, room) })?;
        // 24 reports a failed host allocation as a success with null.
        if block.is_null() {
            return Err(too_much());
        }
        let start = if on_host {
            // SAFETY: on the host, the block is ordinary memory, and is padded.
            unsafe { host::align(block) }
        } else {
            block
        };
        Ok(start.expose_provenance() as u64)
    }

    unsafe fn free(&self, _: Memory, address: u64, _: usize) -> Result<()> {
        // SAFETY: the address came from `allocate`. No queued work uses the block, which matters
        // because freeing does not wait.
        self.inside(|| unsafe {
            let block = match self.platform {
                Platform::Host => host::block_of(pointer(address)),
                _ => pointer(address),
            };
            self.table().free(self.place, block)
        })
    }

    // On NVIDIA, `olMemRegister` succeeds and pins nothing.
    unsafe fn register_host(&self, host: *mut u8, _: usize) -> Result<u64> {
        match self.platform {
            Platform::Host => Ok(host.expose_provenance() as u64),
            _ => Err(Error::unsupported("registering host memory with a GPU")),
        }
    }

    unsafe fn unregister_host(&self, _: *mut u8, _: usize) -> Result<()> {
        Ok(())
    }

    fn free_memory(&self) -> Result<u64> {
        match self.platform {
            Platform::Nvidia(_) => self.native("querying free memory")?.free_memory(),
            _ => Err(Error::unsupported("querying free memory")),
        }
    }

    fn create_stream(&self) -> Result<RawStream> {
        // SAFETY: the place is this device's own.
        let handle = self.inside(|| unsafe { self.table().create_queue(self.place) })?;
        let queue = Box::new(Arc::new(Queue::new(handle)));
        if self.platform != Platform::Host {
            exit::watch(&queue)?;
        }
        Ok(RawStream::from_ptr(Box::into_raw(queue)))
    }

    unsafe fn destroy_stream(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the handle is the box that `create_stream` made. The queue is idle, and the
        // events that point to it are gone.
        unsafe {
            let queue = Box::from_raw(stream.as_ptr::<Arc<Queue>>());
            self.inside(|| queue.destroy(self.table()))
        }
    }

    unsafe fn synchronize_stream(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the stream is live.
        self.inside(|| unsafe { queue(stream).wait(self.table()) })
    }

    unsafe fn query_stream(&self, stream: RawStream) -> Result<bool> {
        // SAFETY: the stream is live.
        self.inside(|| unsafe { queue(stream).is_idle(self.table()) })
    }

    unsafe fn launch(&self, stream: RawStream, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: both handles are live.
        let (queue, kernel) = unsafe { (queue(stream), &*launch.kernel.as_ptr::<Kernel>()) };
        if self.platform == Platform::Host {
            // SAFETY: the launch fits the kernel.
            return unsafe { host::launch(self, queue, kernel.symbol, kernel.native, launch) };
        }
        let mut launch = *launch;
        let mut _alone = None;
        if matches!(self.platform, Platform::Nvidia(_))
            && launch.shared_bytes + kernel.static_shared_bytes >= DEFAULT_SHARED_BYTES
            && self.table().opts_in_to_shared_memory()
        {
            // 22 opts in by the dynamic part alone, and does so without a lock.
            let most = self.info.limits.shared_bytes - kernel.static_shared_bytes;
            launch.shared_bytes = launch.shared_bytes.max(DEFAULT_SHARED_BYTES.min(most));
            _alone = Some(process::lock(&self.runtime.programs)?);
        }
        // SAFETY: the launch fits the kernel, and the sizes are that kernel's.
        self.inside(|| unsafe {
            queue.with(|queue| {
                self.table()
                    .launch(queue, self.place, kernel.symbol, &launch, &kernel.sizes)
            })
        })
    }

    unsafe fn copy(&self, stream: RawStream, transfer: Transfer) -> Result<()> {
        let (device, host) = (self.place.device, self.runtime.host);
        let (to_side, from_side) = match transfer.direction {
            Direction::HostToDevice => (device, host),
            Direction::DeviceToHost => (host, device),
            Direction::DeviceToDevice => (device, device),
        };
        let (to, from) = (pointer(transfer.to), pointer(transfer.from));
        // SAFETY: both ranges stay live until the copy has run.
        self.inside(|| unsafe {
            queue(stream).with(|queue| {
                call!(
                    self.table(),
                    olMemcpy(queue, to, to_side, from, from_side, transfer.bytes)
                )
            })
        })
    }

    unsafe fn fill(&self, stream: RawStream, fill: Fill) -> Result<()> {
        // The AMD plugin reads a pattern only when the fill runs, so it has to live for good.
        static BYTES: [u8; 256] = {
            let (mut bytes, mut value) = ([0; 256], 0);
            while value < 256 {
                bytes[value] = value as u8;
                value += 1;
            }
            bytes
        };
        let pattern = std::ptr::from_ref(&BYTES[usize::from(fill.value)]).cast();
        // SAFETY: the range lies inside the fill's, which stays live until it has run.
        let run = |to: u64, bytes| unsafe {
            queue(stream).with(|queue| {
                call!(
                    self.table(),
                    olMemFill(queue, pointer(to), 1, pattern, bytes)
                )
            })
        };
        // It also fills whole words whenever the length allows, and aborts if they are misaligned.
        if self.platform == Platform::Amd
            && fill.bytes.is_multiple_of(4)
            && !fill.to.is_multiple_of(4)
        {
            return run(fill.to, 1).and_then(|()| run(fill.to + 1, fill.bytes - 1));
        }
        self.inside(|| run(fill.to, fill.bytes))
    }

    unsafe fn enqueue_host(&self, stream: RawStream, function: HostFn) -> Result<()> {
        // SAFETY: the queue is destroyed only when it is idle.
        self.inside(|| unsafe { queue(stream).enqueue(self.table(), function) })
    }

    unsafe fn record_event(&self, stream: RawStream, timed: bool) -> Result<RawEvent> {
        // SAFETY: the stream is live, and outlives its events.
        let event = self.inside(|| unsafe { queue(stream).record(self.table(), timed) })?;
        Ok(RawEvent::from_ptr(Box::into_raw(Box::new(event))))
    }

    unsafe fn destroy_event(&self, raw: RawEvent) -> Result<()> {
        // SAFETY: the handle is the box that `record_event` made, and is not used again.
        unsafe {
            let event = Box::from_raw(raw.as_ptr::<Event<'_>>());
            self.inside(|| call!(self.table(), olDestroyEvent(event.handle)))
        }
    }

    unsafe fn wait_event(&self, stream: RawStream, raw: RawEvent) -> Result<()> {
        // SAFETY: both handles are live.
        self.inside(|| unsafe { queue(stream).wait_for(self.table(), event(raw)) })
    }

    unsafe fn synchronize_event(&self, raw: RawEvent) -> Result<()> {
        // SAFETY: the event is live.
        self.inside(|| unsafe { event(raw).wait(self.table()) })
    }

    unsafe fn query_event(&self, raw: RawEvent) -> Result<bool> {
        // SAFETY: the event is live.
        self.inside(|| unsafe {
            match self.platform {
                // This plugin calls an event complete while its work is still running.
                Platform::Amd => event(raw).is_known_past(self.table()),
                _ => event(raw).is_complete(self.table()),
            }
        })
    }

    unsafe fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<f64> {
        if self.platform == Platform::Host {
            return Err(Error::unsupported(
                "timing events on the host device, which always reads 0",
            ));
        }
        // SAFETY: both events are live.
        let milliseconds = self.inside(|| unsafe {
            self.table()
                .milliseconds(event(start).handle, event(end).handle)
        })?;
        Ok(f64::from(milliseconds) / 1e3)
    }

    unsafe fn occupancy(&self, kernel: RawKernel, threads: u32, shared_bytes: u32) -> Result<u32> {
        let what = "occupancy queries";
        let Platform::Nvidia(_) = self.platform else {
            return Err(Error::unsupported(what));
        };
        // SAFETY: the kernel is live, and with it the driver's copy.
        unsafe {
            self.native(what)?
                .occupancy((*kernel.as_ptr::<Kernel>()).native, threads, shared_bytes)
        }
    }

    fn context(&self) -> Result<RawContext> {
        self.native("raw contexts")?.context()
    }

    fn with_current(&self, work: &mut dyn FnMut()) -> Result<()> {
        match &self.native {
            Some(native) => native.with_current(work)?,
            None => work(),
        }
        Ok(())
    }
}
