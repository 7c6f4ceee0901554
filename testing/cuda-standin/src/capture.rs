//! Stream capture. In relaxed mode it records, and in global mode it only restricts other threads.

use std::cell::Cell;
use std::sync::Mutex;

use standin_executor::lock;

use crate::abi::*;
use crate::graph;
use crate::stream::Stream;

const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;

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
    fn cuStreamBeginCapture_v2(stream: usize, mode: u32) {
        if mode == RELAXED {
            return require(
                lock(&Stream::current(stream)?.captured)
                    .replace(Vec::new())
                    .is_none(),
            );
        }
        require(mode == GLOBAL && lock(&OPEN).replace(false).is_none())
    }

    fn cuStreamEndCapture(stream: usize, graph: Out<usize>) {
        if let Some(nodes) = lock(&Stream::get(stream)?.captured).take() {
            return graph.set(graph::chain_of(nodes));
        }
        match lock(&OPEN).take() {
            Some(false) => graph.set(0),
            Some(true) => Err(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED),
            None => Err(CUDA_ERROR_ILLEGAL_STATE),
        }
    }
);
