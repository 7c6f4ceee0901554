//! Launches. MLIR passes bare pointers to the arguments, so their sizes come from the kernel's image.

use std::ffi::c_void;

use gpu_core::{Args, LaunchConfig, Result};

use super::handles::{self, FUNCTIONS, Handle};
use super::pinning;

pub(crate) struct Launch {
    pub function: Handle,
    pub cluster: [isize; 3],
    pub cooperative: bool,
    pub grid: [isize; 3],
    pub block: [isize; 3],
    pub shared_bytes: i32,
    pub stream: Handle,
    pub params: *const *const c_void,
    pub extra: *const *const c_void,
    /// How many `params` there are, where the call says.
    pub count: Option<usize>,
}

impl Launch {
    /// # Safety
    ///
    /// `params` must point to a pointer to each argument, and the kernel must be sound with them.
    pub unsafe fn queue(self) -> Result<()> {
        let (function, stream) = (FUNCTIONS.get(self.function)?, handles::stream(self.stream)?);
        let kernel = function.on(stream.device())?;
        let (name, params) = (kernel.name(), kernel.info().params());
        if !self.extra.is_null() {
            refuse!("kernel `{name}`: `extra` is not supported; pass the arguments in `params`");
        }
        if let Some(count) = self.count.filter(|count| *count != params.len()) {
            refuse!(
                "kernel `{name}` takes {} parameter(s), but {count} were given (a memref of rank r makes 3 + 2r)",
                params.len()
            );
        }
        if self.params.is_null() && !params.is_empty() {
            refuse!(
                "kernel `{name}` takes {} parameter(s), but `params` is null",
                params.len()
            );
        }
        let mut args = Args::new();
        for (index, param) in params.iter().enumerate() {
            // SAFETY: there is a pointer for each parameter.
            let value = unsafe { self.params.add(index).read() };
            if value.is_null() {
                refuse!("kernel `{name}`: the pointer to argument {index} is null");
            }
            // SAFETY: it points to a value of the parameter's type.
            args.push_bytes(unsafe { std::slice::from_raw_parts(value.cast(), param.size()) });
        }
        let config = LaunchConfig::new(
            narrow(name, "grid", self.grid)?,
            narrow(name, "block", self.block)?,
        )
        .cluster(narrow(name, "cluster", self.cluster)?)
        .shared_bytes(self.shared_bytes);
        let config = if self.cooperative {
            config.cooperative()
        } else {
            config
        };
        let _pins = pinning::hold();
        // SAFETY: the program vouches for its kernel and orders its own work. The memory that it
        // names is given back only after the devices have been waited for.
        unsafe { stream.launch(&kernel, config, &args) }
    }
}

fn narrow(kernel: &str, what: &str, sizes: [isize; 3]) -> Result<[u32; 3]> {
    match sizes.map(u32::try_from) {
        [Ok(x), Ok(y), Ok(z)] => Ok([x, y, z]),
        _ => refuse!(
            "kernel `{kernel}`: the {what} is {sizes:?}, but its sizes must be from 0 to {}",
            u32::MAX
        ),
    }
}
