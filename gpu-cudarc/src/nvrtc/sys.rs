//! NVRTC's types, and its two calls that programs make to get a cubin.
#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::c_char;

use super::result::{NvrtcError, get_ptx};

crate::status::vendor_enum! {
    /// The statuses that this crate gives.
    nvrtcResult { NVRTC_SUCCESS = 0, NVRTC_ERROR_INVALID_OPTION = 5, NVRTC_ERROR_COMPILATION = 6, NVRTC_ERROR_INTERNAL_ERROR = 11 }
}

impl nvrtcResult {
    /// An error, unless it is success.
    pub fn result(self) -> Result<(), NvrtcError> {
        match self {
            Self::NVRTC_SUCCESS => Ok(()),
            status => Err(NvrtcError(status)),
        }
    }
}

/// A source, and what became of compiling it.
#[derive(Debug)]
pub struct _nvrtcProgram {
    pub(super) text: String,
    pub(super) name: Option<String>,
    pub(super) outcome: Option<gpu_core::Result<String>>,
}

/// The handle that [`create_program`](super::result::create_program) gives.
pub type nvrtcProgram = *mut _nvrtcProgram;

/// The size of what [`nvrtcGetCUBIN`] writes.
///
/// # Safety
///
/// The program must be live, and `size` writable.
pub unsafe fn nvrtcGetCUBINSize(program: nvrtcProgram, size: *mut usize) -> nvrtcResult {
    // SAFETY: the caller vouches for both.
    status(unsafe { get_ptx(program).map(|code| size.write(code.len())) })
}

/// Writes the same code as [`get_ptx`], which loads on any device.
///
/// # Safety
///
/// The program must be live, and `out` must have room for it.
pub unsafe fn nvrtcGetCUBIN(program: nvrtcProgram, out: *mut c_char) -> nvrtcResult {
    // SAFETY: the caller vouches for both.
    status(unsafe { get_ptx(program).map(|code| out.copy_from(code.as_ptr(), code.len())) })
}

fn status(outcome: Result<(), NvrtcError>) -> nvrtcResult {
    outcome.map_or_else(|error| error.0, |()| nvrtcResult::NVRTC_SUCCESS)
}
