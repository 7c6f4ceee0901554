//! Libraries: loading and compiling them, and finding their kernels and globals.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytemuck::Pod;
use gpu_image::{Bundle, GlobalInfo, KernelInfo, Source};

use super::buffer::Buffer;
use super::device::Device;
use super::kernel::Kernel;
use super::units::Units;
use crate::backend::RawModule;
use crate::memory::{Allocation, Module};
use crate::{Error, Result};

/// Kernels and globals, loaded on one device. Cloning is cheap.
///
/// ```
/// let device = gpu_core::Device::open("cpu")?;
/// let library = device.compile("__device__ int seeds[2] = {4, 2}; __global__ void step() { seeds[0]++; }")?;
/// assert_eq!(library.kernels()[0].name(), "step");
/// assert_eq!(device.stream()?.download(&library.global::<i32>("seeds")?)?, [4, 2]);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Library(Arc<Modules>);

struct Modules {
    device: Device,
    units: Units,
    kernels: Vec<KernelInfo>,
    globals: Vec<GlobalInfo>,
}

impl Device {
    /// Loads a bundle, PTX, a cubin, a fatbin, an AMD code object, a clang offload bundle or a CPU
    /// image. The format is told by content, and validated before any driver sees it.
    ///
    /// Where there are several images, the best for this device is used. If none suits it, a
    /// bundle's source is compiled. Loading runs none of the code.
    pub fn load(&self, bytes: &[u8]) -> Result<Library> {
        self.load_bundle(&Bundle::parse(bytes)?, None)
    }

    /// Like [`load`](Self::load), and sets how hard CUDA's driver optimises PTX: from 0 to 4, which
    /// is the default. No other back end has such a setting.
    pub fn load_at_level(&self, bytes: &[u8], level: u32) -> Result<Library> {
        if level > 4 {
            return Err(Error::invalid(format!(
                "the optimisation level is {level}, but must be from 0 to 4"
            )));
        }
        self.load_bundle(&Bundle::parse(bytes)?, Some(level))
    }

    /// Reads a file, and [loads](Self::load) it.
    pub fn load_file(&self, path: impl AsRef<Path>) -> Result<Library> {
        let path = path.as_ref();
        self.load_bundle(&Bundle::read(path)?, None)
            .map_err(|error| error.context(path.display()))
    }

    /// Compiles CUDA or HIP C++ for this device, and loads it. The result is cached on disk.
    pub fn compile(&self, source: &str) -> Result<Library> {
        self.compile_source(&Source::new(source))
    }

    /// Like [`compile`](Self::compile), with defines, headers, fast math or template instantiations.
    ///
    /// ```
    /// use gpu_core::{Device, Source};
    ///
    /// let source = Source::new("template <class T> __global__ void set(T* x) { *x = VALUE; }")
    ///     .define("VALUE", 7)
    ///     .instantiate("set<float>");
    /// let set = Device::open("cpu")?.compile_source(&source)?.kernel("set<float>")?;
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn compile_source(&self, source: &Source) -> Result<Library> {
        let module = Module::compile(&self.0, source, |compiler| compiler)?;
        Ok(Library::new(self, vec![module]))
    }

    fn load_bundle(&self, bundle: &Bundle, level: Option<u32>) -> Result<Library> {
        let modules = bundle
            .units()
            .iter()
            .map(|unit| Module::from_unit(&self.0, unit, level));
        Ok(Library::new(self, modules.collect::<Result<_>>()?))
    }
}

impl Library {
    fn new(device: &Device, modules: Vec<Arc<Module>>) -> Self {
        let kernels = modules
            .iter()
            .flat_map(|module| module.kernels())
            .cloned()
            .collect();
        let globals = modules
            .iter()
            .flat_map(|module| module.image.globals())
            .cloned()
            .collect();
        Self(Arc::new(Modules {
            device: device.clone(),
            units: Units::new(modules),
            kernels,
            globals,
        }))
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The name and signature of every kernel that it was loaded with.
    pub fn kernels(&self) -> &[KernelInfo] {
        &self.0.kernels
    }

    /// Every global's name and size.
    pub fn globals(&self) -> &[GlobalInfo] {
        &self.0.globals
    }

    /// Finds a kernel by its symbol, or by its name in the source, such as `ns::reduce<float, 4>`.
    ///
    /// If the library has its source, an instance of a template that it lacks is compiled now, and
    /// cached. One that uses a `__device__` or `__constant__` variable must be the first thing that is
    /// taken from its file, or else be named with [`Source::instantiate`] or by a launch in the file.
    /// A kernel that could not be built for this device gives the reason.
    ///
    /// ```
    /// let device = gpu_core::Device::open("cpu")?;
    /// let library = device.compile("template <class T, int N> __global__ void set(T* x) { *x = N; }")?;
    /// assert_eq!(library.kernel("set<float, 2 * 2>")?.name(), "set<float, 4>");
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.0.units.kernel(name)
    }

    /// Calls `change` for each module that uses a SHMEM library, and then lets it launch or not.
    /// Returns how many there are. It is for `gpu-collectives`.
    #[doc(hidden)]
    pub fn set_shmem_ready(
        &self,
        ready: bool,
        mut change: impl FnMut(RawModule) -> Result<()>,
    ) -> Result<usize> {
        let modules = self.0.units.with_shmem()?;
        for (raw, flag) in modules
            .iter()
            .filter_map(|it| Some((it.raw, it.shmem_ready.as_ref()?)))
        {
            if ready || flag.swap(false, Ordering::AcqRel) {
                change(raw)?;
                flag.store(ready, Ordering::Release);
            }
        }
        Ok(modules.len())
    }

    /// A buffer over a `__device__` or `__constant__` variable, with as many elements of `T` as it
    /// holds. The buffer keeps the library loaded, and its use is ordered with the library's launches.
    pub fn global<T: Pod>(&self, name: &str) -> Result<Buffer<T>> {
        let runtime = &self.0.device.0.queues.runtime;
        let (module, (address, bytes)) = self.0.units.global(name, |module| {
            if module.image.is_opaque() {
                // SAFETY: the module is loaded.
                let found =
                    runtime.call(|backend| unsafe { backend.hidden_global(module.raw, name) });
                return found.map_err(|error| error.context(format_args!("global `{name}`")));
            }
            let global = &module.image.globals()[module.image.find_global(name)?];
            // SAFETY: the module is loaded, and this global is one of its own.
            Ok((
                runtime.call(|backend| unsafe { backend.global(module.raw, global) })?,
                global.size(),
            ))
        })?;
        Buffer::<u8>::new(Allocation::global(&module, address, bytes)?, bytes)
            .into_cast()
            .map_err(|error| error.context(format_args!("global `{name}`")))
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Library({} kernels on {})",
            self.0.kernels.len(),
            self.0.device
        )
    }
}
