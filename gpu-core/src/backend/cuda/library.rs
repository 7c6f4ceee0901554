//! Loading images, and asking the driver what a compressed one holds.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut, without_provenance_mut};

use cudarc::driver::sys::{CUfunction, CUjit_option, CUmodule};
use gpu_image::{Image, KernelInfo, Param, ParamKind};

use super::api::{Api, call, call_optional, dotted};
use super::context::Cuda;
use super::helpers::Movers;
use crate::backend::driver::{Calls, output};
use crate::{Error, ErrorKind, Result};

const LOG_BYTES: usize = 16 << 10;

pub(super) fn load(cuda: &Cuda, image: &Image, level: Option<u32>) -> Result<CUmodule> {
    let mut log = vec![0u8; LOG_BYTES + 1];
    let mut options = [
        CUjit_option::CU_JIT_ERROR_LOG_BUFFER as i32,
        CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES as i32,
        CUjit_option::CU_JIT_OPTIMIZATION_LEVEL as i32,
    ];
    let mut values: [*mut c_void; 3] = [
        log.as_mut_ptr().cast(),
        without_provenance_mut(LOG_BYTES),
        without_provenance_mut(level.unwrap_or(0) as usize),
    ];
    // SAFETY: the image is validated, so the driver finds its end, and the log is as long as stated.
    let loaded = output(null_mut(), |out| unsafe {
        call!(
            cuda.api,
            cuModuleLoadDataEx(
                out,
                image.bytes().as_ptr().cast(),
                2 + u32::from(level.is_some()),
                options.as_mut_ptr(),
                values.as_mut_ptr()
            )
        )
    });
    loaded.map_err(|error| {
        let log = CStr::from_bytes_until_nul(&log)
            .unwrap_or_default()
            .to_string_lossy();
        explain(cuda, image, error, &log).with_log(log)
    })
}

/// Loads the movers, unless they have been. The device must be current.
pub(super) unsafe fn movers(cuda: &Cuda) -> Result<Movers> {
    if let Some(movers) = cuda.movers.get() {
        return Ok(*movers);
    }
    let few_blocks = (cuda.abilities.early_start).then(|| cuda.info.few_blocks());
    // SAFETY: the device is current, and a module that lost a race has never been used.
    unsafe {
        let new = Movers::load(
            cuda,
            few_blocks,
            |image| Ok(load(cuda, image, None)?.cast()),
        )?;
        let kept = *cuda.movers.get_or_init(|| new);
        if kept.module != new.module {
            cuda.module_unload(new.module.as_ptr())?;
        }
        Ok(kept)
    }
}

/// Marks the refusals that another image, or the source, could get around.
fn explain(cuda: &Cuda, image: &Image, error: Error, log: &str) -> Error {
    const INVALID_IMAGE: i64 = 200;
    const PTX_TOO_NEW: i64 = 222;
    let driver = dotted(cuda.abilities.cuda_version.unwrap_or_default());
    match image.ptx_version() {
        Some((major, minor))
            if error.code() == Some(PTX_TOO_NEW) || log.contains("Unsupported .version") =>
        {
            error.with_kind(ErrorKind::NoCode).context(format_args!(
                "PTX {major}.{minor} is newer than this driver for CUDA {driver} can load"
            ))
        }
        // A cubin that passed our own validation is refused when a newer toolkit wrote it.
        None if error.code() == Some(INVALID_IMAGE) => error.with_kind(ErrorKind::NoCode).context(
            format_args!("the image is corrupt, or newer than this driver for CUDA {driver}"),
        ),
        _ => error,
    }
}

pub(super) unsafe fn kernels(api: &Api, module: CUmodule) -> Result<Vec<KernelInfo>> {
    // SAFETY: the module is loaded, and the array has room for the count that the driver is given.
    unsafe {
        let count = output(0, |out| {
            call_optional!(api, cuModuleGetFunctionCount(out, module))
        })?;
        let mut functions = vec![null_mut(); count as usize];
        if count > 0 {
            call_optional!(
                api,
                cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, module)
            )?;
        }
        functions
            .into_iter()
            .map(|function| signature(api, function))
            .collect()
    }
}

unsafe fn signature(api: &Api, function: CUfunction) -> Result<KernelInfo> {
    // SAFETY: the function belongs to a loaded module, which owns the C string of its name.
    let name = unsafe {
        call_optional!(api, cuFuncLoad(function))?;
        CStr::from_ptr(output(null(), |out| {
            call_optional!(api, cuFuncGetName(out, function))
        })?)
    };
    let mut params = Vec::new();
    loop {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the call only writes its two outputs.
        match unsafe {
            call_optional!(
                api,
                cuFuncGetParamInfo(function, params.len(), &raw mut offset, &raw mut size)
            )
        } {
            Ok(()) => params.push(Param::new(offset, size, ParamKind::Unknown)),
            // The driver gives no count. It refuses the first index past the end.
            Err(error) if error.kind() == ErrorKind::InvalidArgument => {
                return Ok(KernelInfo::new(name.to_string_lossy(), params));
            }
            Err(error) => return Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use gpu_image::Image;

    /// No image that a real driver takes is opaque to us today, so the driver is asked about a plain one.
    #[test]
    fn the_drivers_signatures_match_those_read_from_the_image() {
        let Ok(backend) = crate::backend::cuda::open(0) else {
            gpu_testkit::skip!("there is no CUDA device")
        };
        let ptx = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry none() { ret; }\n\
                   .visible .entry some(.param .u8 a, .param .u64 b, .param .align 4 .b8 c[12]) { ret; }\n";
        let image = Image::parse(ptx.as_bytes()).unwrap();
        // SAFETY: the image outlives the module's use.
        let mut told =
            unsafe { backend.hidden_kernels(backend.load_module(&image).unwrap()) }.unwrap();
        told.sort_by(|a, b| a.symbol().cmp(b.symbol()));
        let layout = |kernel: &gpu_image::KernelInfo| {
            (
                kernel.symbol().to_owned(),
                kernel
                    .params()
                    .iter()
                    .map(|param| (param.offset(), param.size()))
                    .collect::<Vec<_>>(),
            )
        };
        assert_eq!(
            told.iter().map(layout).collect::<Vec<_>>(),
            image.kernels().iter().map(layout).collect::<Vec<_>>()
        );
    }
}
