//! The error type, and compiling in steps.

use std::ffi::{CStr, c_char};

use super::CompileOptions;
use super::sys::{_nvrtcProgram, nvrtcProgram, nvrtcResult};
use crate::status::{invalid, status_error};

status_error!(NvrtcError(nvrtcResult) {
    InvalidArgument => NVRTC_ERROR_INVALID_OPTION,
    Compile => NVRTC_ERROR_COMPILATION,
    _ => NVRTC_ERROR_INTERNAL_ERROR,
});

/// A program that has yet to be compiled.
pub fn create_program(text: &CStr, name: Option<&CStr>) -> Result<nvrtcProgram, NvrtcError> {
    let string = |text: &CStr| text.to_string_lossy().into_owned();
    let program = _nvrtcProgram {
        text: string(text),
        name: name.map(string),
        outcome: None,
    };
    Ok(Box::into_raw(Box::new(program)))
}

/// Compiles it, with options as in [`CompileOptions::options`].
///
/// # Safety
///
/// The program must be live, and no other thread may be using it.
pub unsafe fn compile_program<O: Clone + Into<Vec<u8>>>(
    program: nvrtcProgram,
    options: &[O],
) -> Result<(), NvrtcError> {
    // SAFETY: the caller vouches for it.
    let program = unsafe { &mut *program };
    let options = options
        .iter()
        .map(|option| String::from_utf8_lossy(&option.clone().into()).into_owned());
    let options = CompileOptions {
        options: options.collect(),
        name: program.name.clone(),
        ..Default::default()
    };
    let outcome = program.outcome.insert(options.compile(&program.text));
    outcome
        .as_ref()
        .map(drop)
        .map_err(|error| error.clone().into())
}

/// The compiled code, and a NUL.
///
/// # Safety
///
/// The program must be live.
pub unsafe fn get_ptx(program: nvrtcProgram) -> Result<Vec<c_char>, NvrtcError> {
    // SAFETY: the caller vouches for it.
    match unsafe { &(*program).outcome } {
        Some(Ok(code)) => Ok(c_string(code)),
        _ => Err(invalid("the program has not been compiled").into()),
    }
}

/// Why it did not compile, if it did not, and a NUL.
///
/// # Safety
///
/// The program must be live.
pub unsafe fn get_program_log(program: nvrtcProgram) -> Result<Vec<c_char>, NvrtcError> {
    // SAFETY: the caller vouches for it.
    Ok(match unsafe { &(*program).outcome } {
        Some(Err(error)) => c_string(&error.to_string()),
        _ => c_string(""),
    })
}

/// Frees it.
///
/// # Safety
///
/// The program must be live, and is not afterwards.
pub unsafe fn destroy_program(program: nvrtcProgram) -> Result<(), NvrtcError> {
    // SAFETY: `create_program` made it from a box.
    drop(unsafe { Box::from_raw(program) });
    Ok(())
}

fn c_string(text: &str) -> Vec<c_char> {
    text.bytes().chain([0]).map(|byte| byte as c_char).collect()
}
