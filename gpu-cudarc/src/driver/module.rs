//! Modules, and their kernels and variables.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

use gpu_core::{ErrorKind, Kernel, Library};

use super::sys::{self, CUfunction_attribute};
use super::{CudaContext, CudaStream, CudaView, CudaViewMut, Result, missing};
use crate::memory::Share;
use crate::nvrtc::Ptx;
use crate::status::{invalid, lock, unsupported};

/// Loaded code.
#[derive(Debug)]
pub struct CudaModule {
    library: Library,
    /// Kept for the source that it may hold, which explains a missing kernel.
    ptx: Ptx,
    kernels: Mutex<HashMap<String, Kernel>>,
    /// Boxed, and never removed, since views borrow them.
    globals: Mutex<HashMap<String, Box<Share>>>,
    context: Arc<CudaContext>,
}

/// A kernel, which keeps its module loaded.
#[derive(Debug, Clone)]
pub struct CudaFunction {
    pub(super) kernel: Kernel,
}

impl CudaContext {
    /// Loads the output of `gpu-nvcc` or [`compile_ptx`](crate::nvrtc::compile_ptx), which runs on
    /// every device, or any other code that this device can run.
    pub fn load_module(self: &Arc<Self>, ptx: Ptx) -> Result<Arc<CudaModule>> {
        let library = self.gpu.device.load(&ptx.read()?)?;
        Ok(Arc::new(CudaModule {
            library,
            ptx,
            kernels: Mutex::default(),
            globals: Mutex::default(),
            context: self.clone(),
        }))
    }
}

impl CudaModule {
    /// Finds a kernel by its symbol, or by its name in C++.
    pub fn load_function(self: &Arc<Self>, name: &str) -> Result<CudaFunction> {
        if let Some(kernel) = lock(&self.kernels).get(name).cloned() {
            return Ok(CudaFunction { kernel });
        }
        let kernel = self
            .library
            .kernel(name)
            .map_err(|error| match error.kind() {
                ErrorKind::NotFound => missing::explain(error, name, &self.ptx),
                _ => error,
            })?;
        lock(&self.kernels).insert(name.into(), kernel.clone());
        Ok(CudaFunction { kernel })
    }

    /// The bytes of a `__device__` or `__constant__` variable.
    pub fn get_global<'a>(
        self: &'a Arc<Self>,
        name: &str,
        stream: &'a Arc<CudaStream>,
    ) -> Result<CudaViewMut<'a, u8>> {
        let mut globals = lock(&self.globals);
        if !globals.contains_key(name) {
            let share = Share::new(self.context.gpu, self.library.global(name)?);
            globals.insert(name.into(), Box::new(share));
        }
        // SAFETY: the box is neither changed nor dropped until the module is, which outlives `'a`.
        let region = unsafe { &*std::ptr::from_ref::<Share>(&globals[name]) }.region();
        Ok(CudaViewMut(CudaView {
            region,
            len: region.bytes,
            stream,
            element: PhantomData,
        }))
    }
}

impl CudaFunction {
    /// The back end's function.
    pub fn cu_function(&self) -> sys::CUfunction {
        self.kernel.raw().as_ptr()
    }

    /// The largest block that it can be launched with.
    pub fn max_threads_per_block(&self) -> Result<i32> {
        Ok(self.kernel.limits().threads_per_block as i32)
    }

    /// The shared memory that it declares.
    pub fn shared_size_bytes(&self) -> Result<i32> {
        Ok(self.kernel.limits().static_shared_bytes as i32)
    }

    fn most_dynamic_shared_bytes(&self) -> i32 {
        let all = self.kernel.device().info().limits.shared_bytes;
        all.saturating_sub(self.kernel.limits().static_shared_bytes) as i32
    }

    /// One of those two, or the most dynamic shared memory. Other attributes are errors.
    pub fn get_attribute(&self, attribute: CUfunction_attribute) -> Result<i32> {
        use CUfunction_attribute::*;
        match attribute {
            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => self.max_threads_per_block(),
            CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => self.shared_size_bytes(),
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => Ok(self.most_dynamic_shared_bytes()),
            _ => Err(unsupported(format_args!("{attribute:?}")).into()),
        }
    }

    /// Checks a request for dynamic shared memory, all of which every kernel may use anyway. The
    /// preferred carve-out is a hint, and is not taken. Other attributes are errors.
    pub fn set_attribute(&self, attribute: CUfunction_attribute, value: i32) -> Result<()> {
        use CUfunction_attribute::*;
        match (attribute, self.most_dynamic_shared_bytes()) {
            (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most)
                if !(0..=most).contains(&value) =>
            {
                Err(invalid(format!(
                    "{value} bytes of dynamic shared memory were asked for, but the limit is {most}"
                ))
                .into())
            }
            (
                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                | CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                _,
            ) => Ok(()),
            _ => Err(unsupported(format_args!("setting {attribute:?}")).into()),
        }
    }

    /// A hint, which is not taken.
    pub fn set_function_cache_config(&self, _preference: sys::CUfunc_cache) -> Result<()> {
        Ok(())
    }

    /// How many such blocks run at once on one compute unit.
    pub fn occupancy_max_active_blocks_per_multiprocessor(
        &self,
        threads: u32,
        shared_bytes: usize,
        _flags: Option<sys::CUoccupancy_flags>,
    ) -> Result<u32> {
        Ok(self
            .kernel
            .occupancy(threads, shared_bytes.try_into().unwrap_or(u32::MAX))?)
    }

    /// The blocks that fill the device, and their size, for the size that runs the most threads at
    /// once. A block needs `shared_bytes` plus what `shared_for` says. A `limit` of 0 is none.
    pub fn occupancy_max_potential_block_size(
        &self,
        shared_for: extern "C" fn(i32) -> usize,
        shared_bytes: usize,
        limit: u32,
        flags: Option<sys::CUoccupancy_flags>,
    ) -> Result<(u32, u32)> {
        let most =
            (self.kernel.limits().threads_per_block).min(if limit == 0 { u32::MAX } else { limit });
        let mut best = (0, 0);
        for threads in (1..=most.div_ceil(32))
            .rev()
            .map(|warps| most.min(warps * 32))
        {
            let shared = shared_bytes.saturating_add(shared_for(threads as i32));
            let blocks =
                self.occupancy_max_active_blocks_per_multiprocessor(threads, shared, flags)?;
            if blocks * threads > best.0 * best.1 {
                best = (blocks, threads);
            }
        }
        Ok((best.0 * self.kernel.device().info().compute_units, best.1))
    }
}
