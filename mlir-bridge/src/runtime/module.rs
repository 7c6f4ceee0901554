//! Modules and their functions.
//!
//! A program loads its modules before `main`, and so before it picks a device. Loading therefore
//! only keeps the image, and each device gets it at first use. CUDA waits for running kernels when
//! it loads, so with `CUDA_MODULE_LOADING=EAGER` a device gets every module as soon as it is picked.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr::without_provenance_mut;
use std::sync::{Arc, Mutex};

use gpu_core::{Device, Error, ErrorKind, Kernel, Library, Result};

use super::handles::{FUNCTIONS, Handle, MODULES};
use crate::devices;
use crate::locks::lock;

pub(crate) struct Module {
    image: Vec<u8>,
    /// How hard the driver is to optimise PTX.
    level: Option<u32>,
    libraries: Mutex<Vec<Library>>,
    /// Programs ask again for each launch, and get the same handle.
    functions: Mutex<HashMap<CString, usize>>,
}

pub(crate) struct Function {
    module: Arc<Module>,
    name: String,
    kernels: Mutex<Vec<Kernel>>,
}

impl Module {
    fn on(&self, device: &Device) -> Result<Library> {
        let mut libraries = lock(&self.libraries);
        if let Some(library) = libraries.iter().find(|library| library.device() == device) {
            return Ok(library.clone());
        }
        let loaded = match self.level {
            Some(level) => device.load_at_level(&self.image, level),
            None => device.load(&self.image),
        };
        let library = loaded.map_err(|error| {
            Error::new(
                error.kind(),
                format!("cannot load the module on {device}: {error}"),
            )
        })?;
        libraries.push(library.clone());
        Ok(library)
    }
}

impl Function {
    pub fn on(&self, device: &Device) -> Result<Kernel> {
        let mut kernels = lock(&self.kernels);
        if let Some(kernel) = kernels.iter().find(|kernel| kernel.device() == device) {
            return Ok(kernel.clone());
        }
        let kernel = self.module.on(device)?.kernel(&self.name)?;
        kernels.push(kernel.clone());
        Ok(kernel)
    }
}

/// Loads every module and kernel on the thread's device, if the user has asked for that. A module
/// may be meant for another device, so a failure is left for its first use to report.
pub(crate) fn load_eagerly() {
    let is_eager = std::env::var_os("CUDA_MODULE_LOADING").is_some_and(|mode| mode == "EAGER");
    let Some(Ok(gpu)) = is_eager.then(devices::current) else {
        return;
    };
    for library in MODULES
        .all()
        .iter()
        .flat_map(|module| module.on(&gpu.device))
    {
        let kernels = library.kernels().iter();
        kernels.for_each(|kernel| drop(library.kernel(kernel.symbol())));
    }
}

pub(crate) fn load(bytes: &[u8], level: Option<u32>) -> Result<Handle> {
    if bytes.is_empty() {
        refuse!("the image is empty");
    }
    let mut image = Vec::new();
    image.try_reserve_exact(bytes.len()).map_err(|_| {
        let message = format!("cannot keep an image of {} bytes", bytes.len());
        Error::new(ErrorKind::OutOfMemory, message)
    })?;
    image.extend_from_slice(bytes);
    let handle = MODULES.insert(Arc::new(Module {
        image,
        level,
        libraries: Mutex::default(),
        functions: Mutex::default(),
    }));
    load_eagerly();
    Ok(handle)
}

pub(crate) fn unload(handle: Handle) -> Result<()> {
    // A child's exit runs the destructors too, and the locks may have been held at the fork.
    if devices::forked() {
        return Ok(());
    }
    let functions = std::mem::take(&mut *lock(&MODULES.remove(handle)?.functions));
    let mut handles = functions.into_values().map(without_provenance_mut);
    handles.try_for_each(|function| FUNCTIONS.remove(function).map(drop))
}

pub(crate) fn function(handle: Handle, name: &CStr) -> Result<Handle> {
    let module = MODULES.get(handle)?;
    let mut functions = lock(&module.functions);
    if let Some(known) = functions.get(name) {
        return Ok(without_provenance_mut(*known));
    }
    let function = Function {
        module: module.clone(),
        name: name.to_string_lossy().into_owned(),
        kernels: Mutex::default(),
    };
    function.on(&devices::current()?.device)?;
    let handle = FUNCTIONS.insert(Arc::new(function));
    functions.insert(name.to_owned(), handle.addr());
    Ok(handle)
}
