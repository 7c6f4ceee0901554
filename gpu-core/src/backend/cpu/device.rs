//! The [`Backend`] of the CPU. Each handle is the address of the object that it stands for.

use std::ptr;
use std::sync::Arc;

use gpu_image::{GlobalInfo, Image, KernelInfo, Target};

use super::block::{MAX_SHARED_BYTES, MAX_THREADS};
use super::library::Module;
use super::memory::{self, Mapping};
use super::shape::Shape;
use super::stream::{Event, Job, Stream};
use super::{check, machine};
use crate::backend::{
    Abilities, Backend, Fill, HostFn, KernelLimits, Launch, Memory, RawEvent, RawKernel, RawModule,
    RawStream, Transfer,
};
use crate::{DeviceInfo, Error, ErrorKind, Result};

pub(crate) fn count() -> Result<u32> {
    Ok(1)
}

pub(crate) fn open(ordinal: u32) -> Result<Box<dyn Backend>> {
    if ordinal != 0 {
        return Err(Error::new(
            ErrorKind::NoDevice,
            format!("there is no cpu:{ordinal}: all cores are cpu:0"),
        ));
    }
    Ok(Box::new(Cpu {
        checking: crate::process::switch("GPU_CPU_CHECK"),
    }))
}

struct Cpu {
    checking: bool,
}

/// # Safety
///
/// `handle` is a live handle of a `T`.
unsafe fn object<'a, T>(handle: usize) -> &'a T {
    // SAFETY: the caller's promise.
    unsafe { &*ptr::with_exposed_provenance(handle) }
}

// SAFETY: a stream runs one job at a time, in order, and counts it finished only afterwards. Memory
// is fresh pages, so it is aligned, distinct and initialised. `push` fails before it queues.
unsafe impl Backend for Cpu {
    fn info(&self) -> DeviceInfo {
        let mut info = DeviceInfo::new("cpu", 0, machine::name(), Target::host());
        info.runtime = if self.checking {
            "host, checking"
        } else {
            "host"
        }
        .into();
        info.memory_bytes = machine::memory_bytes();
        info.compute_units = machine::cores() as u32;
        info.limits.threads_per_block = MAX_THREADS as u32;
        info.limits.shared_bytes = MAX_SHARED_BYTES as u32;
        info
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            unpooled: self.checking,
            ..Abilities::default()
        }
    }

    unsafe fn load_module(&self, image: &Image) -> Result<RawModule> {
        Ok(RawModule::from_ptr(Box::into_raw(Box::new(Module::load(
            image,
        )?))))
    }

    unsafe fn unload_module(&self, module: RawModule) -> Result<()> {
        // SAFETY: the handle is the box from `load_module`, and nothing uses it any more.
        drop(unsafe { Box::from_raw(module.as_ptr::<Module>()) });
        Ok(())
    }

    unsafe fn kernel(
        &self,
        module: RawModule,
        info: &KernelInfo,
    ) -> Result<(RawKernel, KernelLimits)> {
        // SAFETY: the handle is live.
        let kernel = unsafe { object::<Module>(module.0) }
            .program
            .kernel(info.symbol())?;
        let threads = info
            .max_threads()
            .unwrap_or(u32::MAX)
            .min(MAX_THREADS as u32);
        let mut limits = KernelLimits::new(threads, 0);
        limits.preferred_block = limits.preferred_block.min(threads);
        Ok((
            RawKernel::from_ptr(ptr::from_ref(kernel).cast_mut()),
            limits,
        ))
    }

    unsafe fn global(&self, module: RawModule, global: &GlobalInfo) -> Result<u64> {
        // SAFETY: the handle is live.
        unsafe { object::<Module>(module.0) }
            .program
            .global(global.symbol())
    }

    fn allocate(&self, _kind: Memory, bytes: usize) -> Result<u64> {
        memory::charge(bytes, || match self.checking {
            true => check::allocate(bytes),
            false => Mapping::commit(bytes).map(Mapping::into_raw),
        })
    }

    unsafe fn free(&self, _kind: Memory, address: u64, bytes: usize) -> Result<()> {
        match self.checking {
            true => check::free(address),
            // SAFETY: `allocate` gave up a mapping of this length at this address.
            false => drop(unsafe { Mapping::from_raw(address, bytes) }),
        }
        memory::refund(bytes);
        Ok(())
    }

    unsafe fn register_host(&self, host: *mut u8, _bytes: usize) -> Result<u64> {
        Ok(host.expose_provenance() as u64)
    }

    unsafe fn unregister_host(&self, _host: *mut u8, _bytes: usize) -> Result<()> {
        Ok(())
    }

    fn free_memory(&self) -> Result<u64> {
        Ok(memory::free_bytes())
    }

    fn create_stream(&self) -> Result<RawStream> {
        Ok(RawStream::from_ptr(Box::into_raw(Box::<Stream>::default())))
    }

    unsafe fn destroy_stream(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the handle is the box from `create_stream`, and the stream is idle.
        drop(unsafe { Box::from_raw(stream.as_ptr::<Stream>()) });
        Ok(())
    }

    unsafe fn synchronize_stream(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the handle is live.
        unsafe { object::<Stream>(stream.0) }.synchronize()
    }

    unsafe fn query_stream(&self, stream: RawStream) -> Result<bool> {
        // SAFETY: the handle is live.
        unsafe { object::<Stream>(stream.0) }.query()
    }

    unsafe fn launch(&self, stream: RawStream, launch: &Launch<'_>) -> Result<()> {
        let Launch {
            kernel,
            grid,
            block,
            shared_bytes,
            packed,
            ..
        } = *launch;
        let shape = Shape {
            grid,
            block,
            shared_bytes,
            cooperative: launch.cooperative,
        };
        let job = Job::Launch {
            kernel,
            shape,
            argument_bytes: packed.len(),
            checking: self.checking,
        };
        // SAFETY: the stream is live, and the caller keeps the kernel and its memory so until it has run.
        unsafe { object::<Stream>(stream.0).push(job, packed) }
    }

    unsafe fn copy(&self, stream: RawStream, transfer: Transfer) -> Result<()> {
        // SAFETY: the stream is live, and the caller keeps both ranges so until the copy has run.
        unsafe { object::<Stream>(stream.0).push(Job::Copy(transfer), &[]) }
    }

    unsafe fn fill(&self, stream: RawStream, fill: Fill) -> Result<()> {
        // SAFETY: the stream is live, and the caller keeps the range so until the fill has run.
        unsafe { object::<Stream>(stream.0).push(Job::Fill(fill), &[]) }
    }

    unsafe fn enqueue_host(&self, stream: RawStream, function: HostFn) -> Result<()> {
        // SAFETY: the stream is live, and the job owns its function.
        unsafe { object::<Stream>(stream.0).push(Job::Host(function), &[]) }
    }

    unsafe fn record_event(&self, stream: RawStream, _timed: bool) -> Result<RawEvent> {
        // SAFETY: the handle is live.
        let event = unsafe { object::<Stream>(stream.0) }.record()?;
        Ok(RawEvent::from_ptr(Arc::into_raw(event).cast_mut()))
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()> {
        // SAFETY: the handle holds the reference from `record_event`.
        drop(unsafe { Arc::from_raw(event.as_ptr::<Event>()) });
        Ok(())
    }

    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        let event = event.as_ptr::<Event>();
        // SAFETY: both handles are live, and the job gets a reference of its own to the event.
        unsafe {
            Arc::increment_strong_count(event);
            object::<Stream>(stream.0).push(Job::Wait(Arc::from_raw(event)), &[])
        }
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()> {
        // SAFETY: the handle is live.
        unsafe { object::<Event>(event.0) }.synchronize()
    }

    unsafe fn query_event(&self, event: RawEvent) -> Result<bool> {
        // SAFETY: the handle is live.
        unsafe { object::<Event>(event.0) }.query()
    }

    unsafe fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<f64> {
        // SAFETY: both events are live.
        let [start, end] = [start, end].map(|event| unsafe { object::<Event>(event.0) }.time());
        let (start, end) = start
            .zip(end)
            .ok_or_else(|| Error::invalid("an event has not completed"))?;
        Ok((end - start).as_secs_f64() - (start - end).as_secs_f64())
    }

    /// Blocks take turns while they wait, and each waiting thread keeps a stack.
    unsafe fn cooperative_blocks(&self, _: RawKernel, threads: u32, _: u32) -> Result<u32> {
        Ok((1 << 17) / threads.next_multiple_of(32))
    }

    /// A core runs one block at a time.
    unsafe fn occupancy(
        &self,
        _kernel: RawKernel,
        _threads: u32,
        _shared_bytes: u32,
    ) -> Result<u32> {
        Ok(1)
    }
}
