//! Programs, and the kernels and globals in them.

use std::sync::{Arc, Mutex};

use gpu_image::{GlobalInfo, Image, KernelInfo};
use offload_sys::*;

use super::generation::call;
use super::host;
use super::runtime::Platform;
use super::state::Offload;
use super::status::output;
use crate::backend::{KernelLimits, RawKernel, RawModule, cpu};
use crate::{Error, ErrorKind, Result, process};

/// liboffload launches these kernels when it loads or unloads a program that has them.
const CONSTRUCTORS: [&str; 4] = [
    "nvptx$device$init",
    "nvptx$device$fini",
    "amdgcn.device.init",
    "amdgcn.device.fini",
];

/// What a [`RawModule`] points to.
pub(super) struct Program {
    handle: ol_program_handle_t,
    detail: Detail,
    /// Each is shared only with the [`RawKernel`] that points to it.
    kernels: Mutex<Vec<Arc<Kernel>>>,
}

enum Detail {
    /// The same image, loaded by the driver and never run. liboffload tells neither a kernel's
    /// limits nor the loader's log.
    Nvidia(RawModule),
    Amd,
    Host(host::Layout),
}

/// What a [`RawKernel`] points to.
pub(super) struct Kernel {
    pub symbol: ol_symbol_handle_t,
    pub sizes: Vec<usize>,
    pub static_shared_bytes: u32,
    /// The driver's copy on NVIDIA, and a `cpu::Kernel` on the host.
    pub native: RawKernel,
}

// SAFETY: liboffload's handles belong to no thread, and a kernel is never changed.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

impl Offload {
    pub(super) unsafe fn load(&self, image: &Image) -> Result<Program> {
        if let Some(kernel) = image
            .kernels()
            .iter()
            .find(|kernel| CONSTRUCTORS.contains(&kernel.symbol()))
        {
            let message = format!(
                "the image has a global constructor or destructor (`{}`), and loading must run no code",
                kernel.symbol()
            );
            return Err(Error::new(ErrorKind::InvalidImage, message));
        }
        let table = &self.runtime.table;
        let create = || {
            let _alone = process::lock(&self.runtime.programs)?;
            // SAFETY: the image is validated, and suits the device.
            self.inside(|| unsafe { table.create_program(self.place, image.bytes()) })
        };
        // SAFETY: the caller vouches for the image, and each handle is new.
        let (handle, detail) = unsafe {
            match self.platform {
                Platform::Nvidia(_) => {
                    let native = self.native("modules")?;
                    let module = native.load_module(image)?;
                    (
                        create().inspect_err(|_| drop(native.unload_module(module)))?,
                        Detail::Nvidia(module),
                    )
                }
                Platform::Amd => {
                    self.check_amd(image)?;
                    (create()?, Detail::Amd)
                }
                Platform::Host => loop {
                    cpu::load_math_library();
                    let handle = create()?;
                    match host::Layout::read(self, handle, image) {
                        Ok(Some(layout)) => break (handle, Detail::Host(layout)),
                        stale_or_failed => stale_or_failed.and(self.destroy(handle))?,
                    }
                },
            }
        };
        Ok(Program {
            handle,
            detail,
            kernels: Mutex::default(),
        })
    }

    /// A device's name leaves out features such as `xnack`, which `olIsValidBinary` does compare.
    fn check_amd(&self, image: &Image) -> Result<()> {
        if let Some(version @ ..5) = image.code_object_version() {
            let message = format!(
                "liboffload needs code object version 5 or later, and this one has {version}"
            );
            return Err(Error::new(ErrorKind::NoCode, message));
        }
        let code = image.bytes();
        // SAFETY: the call reads the code, and writes its output.
        let valid = output(false, |out| unsafe {
            call!(
                &self.runtime.table,
                olIsValidBinary(self.place.device, code.as_ptr().cast(), code.len(), out)
            )
        })?;
        let refusal = || {
            format!(
                "liboffload finds code for {} unfit for this {}",
                image.target(),
                self.info.target
            )
        };
        valid
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::NoCode, refusal()))
    }

    pub(super) unsafe fn unload(&self, program: Program) -> Result<()> {
        // SAFETY: nothing uses the program any more.
        unsafe {
            let destroyed = self.destroy(program.handle);
            match program.detail {
                Detail::Nvidia(module) => {
                    destroyed.and(self.native("modules")?.unload_module(module))
                }
                _ => destroyed,
            }
        }
    }

    unsafe fn destroy(&self, program: ol_program_handle_t) -> Result<()> {
        let _alone = process::lock(&self.runtime.programs)?;
        // SAFETY: nothing uses the program any more.
        self.inside(|| unsafe { call!(&self.runtime.table, olDestroyProgram(program)) })
    }

    pub(super) unsafe fn find_kernel(
        &self,
        program: &Program,
        info: &KernelInfo,
    ) -> Result<(RawKernel, KernelLimits)> {
        let threads = self
            .info
            .limits
            .threads_per_block
            .min(info.max_threads().unwrap_or(u32::MAX));
        // SAFETY: the program is loaded.
        let (symbol, (native, limits)) = unsafe {
            let own = || self.symbol(program.handle, info.symbol(), OL_SYMBOL_KIND_KERNEL);
            match &program.detail {
                Detail::Nvidia(module) => (own()?, self.native("kernels")?.kernel(*module, info)?),
                Detail::Amd => {
                    let shared = info.static_shared_bytes().unwrap_or(0);
                    (own()?, (RawKernel(0), KernelLimits::new(threads, shared)))
                }
                Detail::Host(layout) => {
                    let kernel = std::ptr::from_ref(layout.program.kernel(info.symbol())?);
                    (
                        layout.dispatch,
                        (
                            RawKernel::from_ptr(kernel.cast_mut()),
                            KernelLimits::new(threads, 0),
                        ),
                    )
                }
            }
        };
        let sizes = info.params().iter().map(|param| param.size()).collect();
        let kernel = Arc::new(Kernel {
            symbol,
            sizes,
            static_shared_bytes: limits.static_shared_bytes,
            native,
        });
        let raw = RawKernel::from_ptr(Arc::as_ptr(&kernel).cast_mut());
        process::lock(&program.kernels)?.push(kernel);
        Ok((raw, limits))
    }

    pub(super) unsafe fn find_global(&self, program: &Program, global: &GlobalInfo) -> Result<u64> {
        // SAFETY: the program is loaded.
        unsafe {
            match &program.detail {
                Detail::Host(layout) => layout.program.global(global.symbol()),
                _ => self.address(program.handle, global.symbol()),
            }
        }
    }

    /// The kernels of an image that cannot be read, which only NVIDIA's driver can list.
    pub(super) unsafe fn find_hidden_kernels(&self, program: &Program) -> Result<Vec<KernelInfo>> {
        let what = "images whose signatures are hidden";
        let Detail::Nvidia(module) = program.detail else {
            return Err(Error::unsupported(what));
        };
        // SAFETY: the module is loaded.
        unsafe { self.native(what)?.hidden_kernels(module) }
    }

    pub(super) unsafe fn find_hidden_global(
        &self,
        program: &Program,
        name: &str,
    ) -> Result<(u64, usize)> {
        // SAFETY: the program is loaded, and a size is a `size_t`.
        unsafe {
            let bytes =
                self.global_info(program.handle, name, OL_SYMBOL_INFO_GLOBAL_VARIABLE_SIZE)?;
            Ok((self.address(program.handle, name)?, bytes))
        }
    }
}
