//! Modules, and the kernels and globals in them.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::CUfunction_attribute::*;
use cudarc::driver::sys::CUjit_option::CU_JIT_OPTIMIZATION_LEVEL;
use gpu_image::{Bundle, Image};
use standin_executor::{Kernel, faults, lock, violation};

use crate::abi::*;
use crate::context;
use crate::device::{self, DRIVER_VERSION, Gpu};

static MODULES: Handles<Module> = Handles::new("module");
pub static FUNCTIONS: Handles<Function> = Handles::new("function");

struct Module {
    gpu: &'static Gpu,
    code: standin_executor::Module,
    functions: Mutex<BTreeMap<String, usize>>,
}

pub struct Function {
    pub gpu: &'static Gpu,
    pub kernel: Kernel,
    /// Whether its code has `griddepcontrol.wait`.
    pub waits: bool,
    pub dynamic_shared_limit: AtomicU32,
    pub large_clusters: AtomicBool,
    pub unloaded: AtomicBool,
    /// Each queued launch holds a clone.
    pub launches: Arc<()>,
}

impl Function {
    pub fn max_threads(&self) -> u32 {
        self.kernel
            .info()
            .max_threads()
            .unwrap_or(device::THREADS_PER_BLOCK)
    }
}

impl Module {
    fn function(&self, name: &str) -> Status<usize> {
        let kernel = self.code.kernel(name).map_err(|_| CUDA_ERROR_NOT_FOUND)?;
        let limit = device::SHARED_BYTES.saturating_sub(kernel.static_shared_bytes());
        let create = || {
            let text = String::from_utf8_lossy(self.code.image().bytes());
            let is_own = |entry: &&str| {
                let rest = entry.trim_start().strip_prefix(name);
                rest.is_some_and(|rest| rest.trim_start().starts_with('('))
            };
            // A prototype may come first.
            let body = text.split(".entry").filter(is_own).last();
            FUNCTIONS.add(Function {
                gpu: self.gpu,
                kernel,
                waits: body.is_some_and(|body| body.contains("griddepcontrol.wait")),
                dynamic_shared_limit: limit.into(),
                large_clusters: false.into(),
                unloaded: false.into(),
                launches: Arc::default(),
            })
        };
        Ok(*lock(&self.functions)
            .entry(name.to_owned())
            .or_insert_with(create))
    }
}

/// The driver is given no length, so it has to believe what the image says of itself.
unsafe fn extent<'a>(image: *const u8) -> &'a [u8] {
    // SAFETY: the caller passes a whole image, and a header's fields lie inside it.
    unsafe {
        let field = |offset: usize, bytes: usize| {
            let bytes = (0..bytes).rev().map(|index| *image.add(offset + index));
            bytes.fold(0, |value, byte| value << 8 | usize::from(byte))
        };
        let text = CStr::from_ptr(image.cast::<c_char>()).to_bytes_with_nul();
        let length = if text.starts_with(b"\x7fELF") {
            let segments = field(32, 8) + field(54, 2) * field(56, 2);
            segments.max(field(40, 8) + field(58, 2) * field(60, 2))
        } else if text.starts_with(&[0x50, 0xED, 0x55, 0xBA]) {
            field(6, 2) + field(8, 8)
        } else {
            text.len()
        };
        std::slice::from_raw_parts(image, length)
    }
}

/// Each CUDA release brings the PTX version of the same minor number: 12.4 has 8.4.
fn is_too_new(image: &Image) -> bool {
    let newest = (
        *DRIVER_VERSION as u32 / 1000 - 4,
        *DRIVER_VERSION as u32 % 1000 / 10,
    );
    image.ptx_version().is_some_and(|version| version > newest)
}

/// Plays a driver that knows a compression which gpu-core does not. A fatbin's one entry with this
/// made-up flag holds its image as it is.
fn expand(image: &[u8]) -> &[u8] {
    let flagged = image.starts_with(&[0x50, 0xED, 0x55, 0xBA]) && image.get(16 + 41) == Some(&0x40);
    if flagged { &image[16 + 64..] } else { image }
}

fn load(out: Out<usize>, image: *const u8) -> Status {
    let gpu = context::current()?;
    require(!image.is_null())?;
    // SAFETY: the driver's caller passes a whole image.
    let bundle =
        Bundle::parse(expand(unsafe { extent(image) })).map_err(|_| CUDA_ERROR_INVALID_IMAGE)?;
    let images = bundle
        .units()
        .iter()
        .flat_map(|unit| unit.images_for(&gpu.target));
    let image = { images }.next().ok_or(CUDA_ERROR_NO_BINARY_FOR_GPU)?;
    if is_too_new(image) {
        return Err(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    }
    let code =
        standin_executor::Module::load(image.bytes()).map_err(|_| CUDA_ERROR_INVALID_IMAGE)?;
    if image.find_kernel("gpu_core_patch").is_ok() {
        code.compile_twin(crate::updatable::TWIN_SOURCE);
    }
    if image.find_kernel("gpu_core_fill").is_ok() {
        code.compile_twin(include_str!("../../../gpu-core/src/backend/cuda/movers.cu"));
    }
    out.set(MODULES.add(Module {
        gpu,
        code,
        functions: Mutex::default(),
    }))
}

export!(
    fn cuModuleLoadData(out: Out<usize>, image: *const u8) {
        load(out, image)
    }

    fn cuModuleLoadDataEx(
        out: Out<usize>,
        image: *const u8,
        count: u32,
        options: *const u32,
        values: *const usize,
    ) {
        // SAFETY: the driver's caller passes this many of each.
        let pairs = (0..count as usize).map(|at| unsafe { (*options.add(at), *values.add(at)) });
        for (_, level) in pairs.filter(|(option, _)| *option == CU_JIT_OPTIMIZATION_LEVEL as u32) {
            // It is counted like a call, so that a test can see it.
            let names = ["-O0", "-O1", "-O2", "-O3", "-O4"];
            faults::enter(names.get(level).ok_or(CUDA_ERROR_INVALID_VALUE)?);
        }
        load(out, image)
    }

    fn cuModuleUnload(module: usize) {
        let module = MODULES.remove(module);
        for (name, function) in lock(&module.functions).iter() {
            let function = FUNCTIONS.remove(*function);
            function.unloaded.store(true, SeqCst);
            if Arc::strong_count(&function.launches) > 1 {
                violation(format_args!(
                    "a module was unloaded while `{name}` is in flight"
                ));
            }
        }
        context::must_be(module.gpu)
    }

    fn cuModuleGetFunction(out: Out<usize>, module: usize, name: Text) {
        let module = MODULES.get(module);
        context::must_be(module.gpu)?;
        out.set(module.function(name.get()?)?)
    }

    fn cuModuleGetFunctionCount(out: Out<u32>, module: usize) {
        out.set(MODULES.get(module).code.image().kernels().len() as u32)
    }

    fn cuModuleEnumerateFunctions(out: Out<usize>, room: u32, module: usize) {
        let module = MODULES.get(module);
        let kernels = module.code.image().kernels().iter().take(room as usize);
        let functions = kernels.map(|kernel| module.function(kernel.symbol()));
        out.set_all(&functions.collect::<Status<Vec<_>>>()?)
    }

    fn cuModuleGetGlobal_v2(address: Out<usize>, bytes: Out<usize>, module: usize, name: Text) {
        let (module, name) = (MODULES.get(module), name.get()?);
        context::must_be(module.gpu)?;
        if !module
            .code
            .image()
            .globals()
            .iter()
            .any(|global| global.symbol() == name)
        {
            return Err(CUDA_ERROR_NOT_FOUND);
        }
        let range = match module.code.global(name) {
            Ok(range) => range,
            Err(_) if standin_executor::is_exiting() => return Err(CUDA_ERROR_DEINITIALIZED),
            Err(why) => violation(why),
        };
        address.offer(range.start);
        bytes.offer(range.len());
        Ok(())
    }

    fn cuFuncLoad(function: usize) {
        context::must_be(FUNCTIONS.get(function).gpu)
    }

    fn cuFuncGetName(out: Out<*const c_char>, function: usize) {
        let name = format!("{}\0", FUNCTIONS.get(function).kernel.info().symbol());
        out.set(name.leak().as_ptr().cast())
    }

    fn cuFuncGetParamInfo(function: usize, index: usize, offset: Out<usize>, bytes: Out<usize>) {
        let function = FUNCTIONS.get(function);
        let param = function
            .kernel
            .info()
            .params()
            .get(index)
            .ok_or(CUDA_ERROR_INVALID_VALUE)?;
        offset.offer(param.offset());
        bytes.offer(param.size());
        Ok(())
    }

    fn cuFuncGetAttribute(out: Out<u32>, attribute: u32, function: usize) {
        let function = FUNCTIONS.get(function);
        out.set(match attribute {
            a if a == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK as u32 => function.max_threads(),
            a if a == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES as u32 => {
                function.kernel.static_shared_bytes()
            }
            a if a == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES as u32 => {
                function.dynamic_shared_limit.load(SeqCst)
            }
            _ => 0,
        })
    }

    fn cuFuncSetAttribute(function: usize, attribute: u32, value: u32) {
        let function = FUNCTIONS.get(function);
        if attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED as u32 {
            function.large_clusters.store(value != 0, SeqCst);
            return Ok(());
        }
        require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES as u32)?;
        require(
            value.saturating_add(function.kernel.static_shared_bytes())
                <= device::SHARED_BYTES_OPT_IN,
        )?;
        function.dynamic_shared_limit.store(value, SeqCst);
        Ok(())
    }

    fn cuOccupancyMaxPotentialBlockSize(
        grid: Out<u32>,
        block: Out<u32>,
        function: usize,
        _sizer: usize,
        _shared: usize,
        limit: u32,
    ) {
        let most = FUNCTIONS.get(function).max_threads();
        let threads = if limit == 0 { most } else { most.min(limit) };
        grid.set(device::THREADS_PER_UNIT / threads * device::UNITS)?;
        block.set(threads)
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        out: Out<u32>,
        function: usize,
        threads: u32,
        shared: usize,
    ) {
        require(threads > 0)?;
        let shared = shared + FUNCTIONS.get(function).kernel.static_shared_bytes() as usize;
        let by_memory = device::SHARED_BYTES_OPT_IN as usize / shared.max(1);
        out.set((device::THREADS_PER_UNIT / threads).min(by_memory as u32))
    }
);
