//! Loading code objects.
//!
//! Each device gets a module of its own. The `hipLibrary` functions are not used: they accept junk,
//! and crash when asked for a kernel on a second device.

use std::ptr::null_mut;

use gpu_image::{Image, Target};
use hip_sys::{Version, hipError_t, hipModule_t};

use super::api::{Api, call};
use crate::backend::driver::output;
use crate::{Error, ErrorKind, Result};

/// # Safety
///
/// The device must be current, and the image must outlive the module.
pub(super) unsafe fn load(api: Api, image: &Image) -> Result<hipModule_t> {
    let (target, version) = (image.target(), api.0.version());
    let is_generic = matches!(target, Target::Amd(arch) if arch.is_generic());
    if let Some(why) = refusal(version, is_generic, image.code_object_version()) {
        let message = format!("HIP {version} cannot load this code for {target}: {why}");
        return Err(Error::new(ErrorKind::NoCode, message));
    }
    // SAFETY: HIP takes no length and trusts the image's own offsets, which have been validated.
    let module = output(null_mut(), |out| unsafe {
        call!(api, hipModuleLoadData(out, image.bytes().as_ptr().cast()))
    });
    module.map_err(|error| {
        // Which of these means "not for this GPU" depends on the version.
        let mismatches = [
            hipError_t::hipErrorInvalidValue,
            hipError_t::hipErrorInvalidImage,
        ];
        let is_mismatch = mismatches
            .iter()
            .any(|status| error.code() == Some(status.0.into()));
        let error = error.context(format_args!(
            "HIP {version} cannot load this code for {target}"
        ));
        if is_mismatch {
            error.with_kind(ErrorKind::NoCode)
        } else {
            error
        }
    })
}

fn refusal(hip: Version, is_generic: bool, code_object: Option<u32>) -> Option<String> {
    match code_object {
        _ if is_generic && hip < Version::new(6, 4) => Some("generic targets need HIP 6.4".into()),
        Some(6) if hip < Version::new(6, 3) => Some("code object version 6 needs HIP 6.3".into()),
        Some(old @ ..4) => Some(format!(
            "its code object version is {old}, and HIP needs 4 or later"
        )),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_code_is_refused_below_the_first_hip_that_loads_it() {
        let loads = |minor, is_generic, code| {
            refusal(Version::new(6, minor), is_generic, Some(code)).is_none()
        };
        assert!(
            loads(0, false, 4) && loads(0, false, 5) && loads(3, false, 6) && loads(4, true, 6)
        );
        assert!(!loads(4, false, 3) && !loads(2, false, 6) && !loads(3, true, 6));
    }
}
