//! The devices that the program has opened. They stay open until it ends.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Mutex, OnceLock};

use gpu_core::{Device, Result, Stream};
use gpu_kernels::Kernels;

use crate::locks::lock;

pub(crate) struct Gpu {
    pub device: Device,
    /// What a null stream handle stands for.
    pub default_stream: Stream,
    /// For the bridge's own work, which must not queue behind the program's.
    pub service: Stream,
    /// For a program that has too many streams to give each its own.
    pub shared_streams: Mutex<VecDeque<Stream>>,
    kernels: OnceLock<Kernels>,
}

static OPEN: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());
/// With the process that opened it.
static FIRST: OnceLock<(&'static Gpu, u32)> = OnceLock::new();

thread_local! {
    // Constant and without a destructor, so it can be read while the program's destructors run.
    static CHOSEN: Cell<Option<&'static Gpu>> = const { Cell::new(None) };
}

impl Gpu {
    pub fn kernels(&self) -> Result<&Kernels> {
        if let Some(kernels) = self.kernels.get() {
            return Ok(kernels);
        }
        let kernels = Kernels::new(&self.device)?;
        Ok(self.kernels.get_or_init(|| kernels))
    }
}

/// The device that `GPU_DEVICE` names, or else the best one.
pub(crate) fn first() -> Result<&'static Gpu> {
    if let Some((gpu, _)) = FIRST.get() {
        return Ok(gpu);
    }
    let gpu = of(&best()?)?;
    Ok(FIRST.get_or_init(|| (gpu, std::process::id())).0)
}

/// Like [`Device::best`], but keeps liboffload out of a JIT. Starting it registers command-line
/// options with LLVM, which aborts the process because `mlir-runner` has some of the same name.
fn best() -> Result<Device> {
    if !host_links_llvm() {
        return Device::best();
    }
    let wanted = std::env::var_os("GPU_DEVICE").unwrap_or_default();
    let wanted = wanted.to_string_lossy().trim().to_ascii_lowercase();
    if wanted.starts_with("offload") {
        refuse!(
            "GPU_DEVICE={wanted}: liboffload cannot start in a program that links LLVM, as mlir-runner does; choose another device, or compile ahead of time"
        );
    }
    if !wanted.is_empty() {
        return Device::best();
    }
    Device::open("cuda")
        .or_else(|_| Device::open("hip"))
        .or_else(|_| Device::open("cpu"))
}

fn host_links_llvm() -> bool {
    // SAFETY: the name is a C string, and the symbol is not used.
    #[cfg(unix)]
    return !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"LLVMContextCreate".as_ptr()) }.is_null();
    #[cfg(not(unix))]
    false
}

/// The calling thread's default device.
pub(crate) fn current() -> Result<&'static Gpu> {
    CHOSEN.get().map_or_else(first, Ok)
}

/// Makes device `index` of the first device's back end the calling thread's default.
pub(crate) fn choose(index: i32) -> Result<()> {
    if index < 0 {
        refuse!("the device index is {index}");
    }
    let backend = first()?.device.info().backend;
    let is_wanted = |gpu: &&Gpu| gpu.device.info().index == index.unsigned_abs();
    let known = lock(&OPEN).iter().copied().find(is_wanted);
    let open = || of(&Device::open(&format!("{backend}:{index}"))?);
    CHOSEN.set(Some(known.map_or_else(open, Ok)?));
    Ok(())
}

pub(crate) fn of(device: &Device) -> Result<&'static Gpu> {
    let mut open = lock(&OPEN);
    if let Some(gpu) = open.iter().find(|gpu| gpu.device == *device) {
        return Ok(gpu);
    }
    let gpu = Box::leak(Box::new(Gpu {
        device: device.clone(),
        default_stream: device.stream()?,
        service: device.stream()?,
        shared_streams: Mutex::default(),
        kernels: OnceLock::new(),
    }));
    open.push(gpu);
    Ok(gpu)
}

/// Waits for everything queued on any device. Kernels take bare pointers, so this is the only way
/// to know that none of them still uses some memory.
pub(crate) fn settle() -> Result<()> {
    let open = lock(&OPEN).clone();
    open.iter().try_for_each(|gpu| gpu.device.synchronize())
}

/// Whether this is a child of the process that opened the devices.
pub(crate) fn forked() -> bool {
    FIRST
        .get()
        .is_some_and(|(_, opener)| *opener != std::process::id())
}
