//! Finding devices by name, or by preference.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use super::device::Device;
use crate::backend::{BUILT_IN, BuiltIn};
use crate::memory::Shared;
use crate::trace::span;
use crate::{Error, ErrorKind, Result, process};

const BACKENDS: [&str; 4] = ["cuda", "hip", "offload", "cpu"];

impl Device {
    /// The device that the variable `GPU_DEVICE` names, else the first that works of CUDA, HIP,
    /// LLVM Offload and the CPU. Runtimes after that one are not loaded.
    ///
    /// A device that `GPU_DEVICE` names and that is missing is an error, never a silent fallback.
    pub fn best() -> Result<Self> {
        let wanted = std::env::var_os("GPU_DEVICE").unwrap_or_default();
        let wanted = wanted.to_string_lossy();
        if !wanted.trim().is_empty() {
            return Self::open(&wanted)
                .map_err(|error| error.context(format_args!("GPU_DEVICE={wanted}")));
        }
        process::check()?;
        let mut tried = Vec::new();
        for backend in BUILT_IN {
            match first_usable(backend) {
                Ok(device) => return Ok(device),
                Err(error) => tried.push(format!("{}: {error}", backend.0)),
            }
        }
        let message = match cfg!(target_os = "linux") {
            true => "found no device, and the `cpu` feature is off",
            false => "found no GPU, and the CPU device is available only on Linux",
        };
        Err(Error::new(ErrorKind::NoDevice, message).with_log(tried.join("\n")))
    }

    /// Opens `cuda`, `hip`, `offload` or `cpu`, with an optional index as in `hip:1`. Without one,
    /// it is that back end's first device that works.
    ///
    /// ```
    /// use gpu_core::Device;
    ///
    /// assert_eq!(Device::open("cpu")?, Device::open("CPU:0")?);
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn open(name: &str) -> Result<Self> {
        let (backend, index) = name
            .split_once(':')
            .map_or((name, None), |(backend, index)| (backend, Some(index)));
        let backend = built_in(backend)?;
        let Some(index) = index else {
            return open_first(backend, |_| true);
        };
        let index = index.trim().parse().map_err(|_| Error::invalid(format!("{name:?} is not a device: the part after the colon must be an index, as in \"cuda:0\"")))?;
        match count(backend)? {
            count if index < count => open(backend, index),
            count => Err(Error::new(
                ErrorKind::NoDevice,
                format!(
                    "there is no {}:{index}: that back end has {count} device(s)",
                    backend.0
                ),
            )),
        }
    }

    /// How many devices `cuda`, `hip`, `offload` or `cpu` has. If it has none, the error says what
    /// was tried.
    pub fn count(backend: &str) -> Result<u32> {
        count(built_in(backend)?)
    }
}

fn built_in(name: &str) -> Result<&'static BuiltIn> {
    let name = name.trim().to_ascii_lowercase();
    BUILT_IN.iter().find(|backend| backend.0 == name).ok_or_else(|| match BACKENDS.contains(&name.as_str()) {
        true if BACKENDS[2..].contains(&name.as_str()) && !cfg!(target_os = "linux") => Error::new(ErrorKind::NoDevice, format!("the {name} back end is available only on Linux")),
        true => Error::new(ErrorKind::NoDevice, format!("this program was built without gpu-core's `{name}` feature")),
        false => Error::invalid(format!("{name:?} is not a back end: use one of {}, with an optional index as in \"cuda:0\"", BACKENDS.join(", "))),
    })
}

fn count(&(name, count, _): &BuiltIn) -> Result<u32> {
    match process::starting(count)? {
        0 => Err(Error::new(
            ErrorKind::NoDevice,
            format!("the {name} runtime loaded, but found no device"),
        )),
        count => Ok(count),
    }
}

/// The CPU back end serves the host better than another runtime's host device does.
fn first_usable(backend: &BuiltIn) -> Result<Device> {
    #[cfg(target_os = "linux")]
    if backend.0 == "offload"
        // SAFETY: the name is a C string, and the address is not used.
        && !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"LLVMContextCreate".as_ptr()) }.is_null()
    {
        return Err(Error::new(
            ErrorKind::NoDevice,
            "this program has its own LLVM, beside which starting liboffload can abort",
        ));
    }
    open_first(backend, |device| {
        backend.0 == "cpu"
            || !cfg!(feature = "cpu")
            || !matches!(device.info().target, gpu_image::Target::Cpu(_))
    })
}

/// One device that fails to open must not hide the next.
fn open_first(backend: &BuiltIn, suits: impl Fn(&Device) -> bool) -> Result<Device> {
    let mut first_error = None;
    for index in 0..count(backend)? {
        match open(backend, index) {
            Ok(device) if suits(&device) => return Ok(device),
            Ok(_) => {}
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| Error::new(ErrorKind::NoDevice, "it has no GPU")))
}

fn open(&(name, _, open): &BuiltIn, index: u32) -> Result<Device> {
    static OPEN: Mutex<BTreeMap<(&str, u32), Weak<Shared>>> = Mutex::new(BTreeMap::new());
    span!("open", backend = name, index);
    let mut devices = process::lock(&OPEN)?;
    if let Some(shared) = devices.get(&(name, index)).and_then(Weak::upgrade) {
        return Ok(Device(shared));
    }
    let device = process::starting(|| open(index).map(Shared::new).map(Device))
        .map_err(|error| error.context(format_args!("opening {name}:{index}")))?;
    devices.insert((name, index), Arc::downgrade(&device.0));
    Ok(device)
}
