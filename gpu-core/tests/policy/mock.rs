//! A back end written outside the crate. It runs nothing, and counts what it is asked to do.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use gpu_core::backend::*;
use gpu_core::{Device, DeviceInfo, Error, ErrorKind, KernelInfo, Result};

#[derive(Clone, Copy)]
pub enum Call {
    Allocate,
    Free,
    Launch,
    Record,
    WaitEvent,
    Synchronize,
    CreateStream,
    DestroyStream,
    CreateGraph,
    CreateResizableGraph,
    UpdateGraph,
    LaunchGraph,
    DestroyGraph,
    Unload,
}

#[derive(Clone, Default)]
pub struct Mock {
    calls: Arc<[AtomicUsize; 14]>,
    /// Makes graph updates fail.
    pub rigid: bool,
    /// Lets resizable graphs be made.
    pub resizes: bool,
    /// Makes events complete, though their stream is never idle.
    pub advances: bool,
    /// In place of sm_80.
    pub target: Option<&'static str>,
}

impl Mock {
    pub fn device(&self) -> Device {
        Device::from_backend(self.clone()).unwrap()
    }

    /// How many such calls there have been since the last time of asking.
    pub fn take<const N: usize>(&self, calls: [Call; N]) -> [usize; N] {
        calls.map(|call| self.calls[call as usize].swap(0, SeqCst))
    }

    fn count(&self, call: Call) -> Result<()> {
        self.calls[call as usize].fetch_add(1, SeqCst);
        Ok(())
    }
}

fn unique(step: usize) -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(4096);
    NEXT.fetch_add(step.next_multiple_of(256), SeqCst)
}

// SAFETY: no address is ever dereferenced, and host memory is refused.
unsafe impl Backend for Mock {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new(
            "mock",
            0,
            "a counter",
            self.target.unwrap_or("sm_80").parse().unwrap(),
        )
    }

    fn abilities(&self) -> Abilities {
        let mut abilities = Abilities::default();
        (abilities.graphs, abilities.graph_updates) = (true, true);
        abilities.frees_wait = true;
        abilities
    }

    unsafe fn load_module(&self, _: &gpu_image::Image) -> Result<RawModule> {
        Ok(RawModule(unique(1)))
    }

    unsafe fn unload_module(&self, _: RawModule) -> Result<()> {
        self.count(Call::Unload)
    }

    unsafe fn kernel(&self, _: RawModule, _: &KernelInfo) -> Result<(RawKernel, KernelLimits)> {
        Ok((RawKernel(unique(1)), KernelLimits::new(1024, 0)))
    }

    fn allocate(&self, kind: Memory, bytes: usize) -> Result<u64> {
        if kind != Memory::Device {
            return Err(Error::new(ErrorKind::Unsupported, "no host memory"));
        }
        self.count(Call::Allocate).map(|()| unique(bytes) as u64)
    }

    unsafe fn free(&self, _: Memory, _: u64, _: usize) -> Result<()> {
        self.count(Call::Free)
    }

    fn create_stream(&self) -> Result<RawStream> {
        self.count(Call::CreateStream)
            .map(|()| RawStream(unique(1)))
    }

    unsafe fn destroy_stream(&self, _: RawStream) -> Result<()> {
        self.count(Call::DestroyStream)
    }

    unsafe fn synchronize_stream(&self, _: RawStream) -> Result<()> {
        self.count(Call::Synchronize)
    }

    /// Work never finishes unless it is waited for.
    unsafe fn query_stream(&self, _: RawStream) -> Result<bool> {
        Ok(false)
    }

    unsafe fn launch(&self, _: RawStream, _: &Launch<'_>) -> Result<()> {
        self.count(Call::Launch)
    }

    unsafe fn copy(&self, _: RawStream, _: Transfer) -> Result<()> {
        Ok(())
    }

    unsafe fn fill(&self, _: RawStream, _: Fill) -> Result<()> {
        Ok(())
    }

    unsafe fn record_event(&self, _: RawStream, _: bool) -> Result<RawEvent> {
        self.count(Call::Record).map(|()| RawEvent(unique(1)))
    }

    unsafe fn destroy_event(&self, _: RawEvent) -> Result<()> {
        Ok(())
    }

    unsafe fn wait_event(&self, _: RawStream, _: RawEvent) -> Result<()> {
        self.count(Call::WaitEvent)
    }

    unsafe fn synchronize_event(&self, _: RawEvent) -> Result<()> {
        self.count(Call::Synchronize)
    }

    unsafe fn query_event(&self, _: RawEvent) -> Result<bool> {
        Ok(self.advances)
    }

    unsafe fn create_graph(&self, _: &[Command<'_>]) -> Result<RawGraph> {
        self.count(Call::CreateGraph).map(|()| RawGraph(unique(1)))
    }

    unsafe fn create_resizable_graph(&self, _: &[Command<'_>]) -> Result<RawGraph> {
        self.count(Call::CreateResizableGraph)?;
        if self.resizes {
            Ok(RawGraph(unique(1)))
        } else {
            Err(Error::new(ErrorKind::Unsupported, "no resizable graphs"))
        }
    }

    unsafe fn update_graph(&self, _: RawGraph, _: usize, _: &Command<'_>) -> Result<()> {
        if self.rigid {
            Err(Error::new(ErrorKind::Backend, "rigid"))
        } else {
            self.count(Call::UpdateGraph)
        }
    }

    unsafe fn launch_graph(&self, _: RawStream, _: RawGraph) -> Result<()> {
        self.count(Call::LaunchGraph)
    }

    unsafe fn destroy_graph(&self, _: RawGraph) -> Result<()> {
        self.count(Call::DestroyGraph)
    }
}
