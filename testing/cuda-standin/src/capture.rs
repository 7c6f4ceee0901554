//! Stream capture, only as far as it restricts other threads. Nothing is recorded.

use std::cell::Cell;
use std::sync::Mutex;

use standin_executor::lock;

use crate::abi::*;

const GLOBAL: u32 = 0;

/// While a capture in global mode is open: whether it has been ruined.
static OPEN: Mutex<Option<bool>> = Mutex::new(None);

thread_local!(static MODE: Cell<u32> = const { Cell::new(GLOBAL) });

/// Begins a call that allocates, frees or waits, which a capture in global mode forbids.
pub fn forbid() -> Status {
    match &mut *lock(&OPEN) {
        Some(ruined) if MODE.get() == GLOBAL => {
            *ruined = true;
            Err(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
        }
        _ => Ok(()),
    }
}

/// It cannot fail, so it is not among the calls that are counted or made to.
#[unsafe(no_mangle)]
extern "C" fn cuThreadExchangeStreamCaptureMode(mode: &mut u32) -> i32 {
    *mode = MODE.replace(*mode);
    0
}

export!(
    fn cuStreamBeginCapture_v2(_stream: usize, mode: u32) {
        require(mode == GLOBAL && lock(&OPEN).replace(false).is_none())
    }

    fn cuStreamEndCapture(_stream: usize, graph: Out<usize>) {
        match lock(&OPEN).take() {
            Some(false) => graph.set(0),
            Some(true) => Err(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED),
            None => Err(CUDA_ERROR_ILLEGAL_STATE),
        }
    }
);
