//! Lets HIP's own thread come to rest before the process's exit tears HIP down under it.
//!
//! HIP retires finished work on a thread of the HSA runtime's, and crashes there if its static
//! objects are gone by then. A program built by hipcc is saved by a wait in the exit handler that
//! hipcc gives it. This is that wait.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::api::{Api, call};
use crate::{Result, process};

static DEVICES: Mutex<Vec<i32>> = Mutex::new(Vec::new());

/// Has the exit wait for this device.
pub(super) fn wait_for(device: i32) -> Result<()> {
    let mut devices = process::lock(&DEVICES)?;
    if !devices.contains(&device) {
        devices.push(device);
    }
    process::at_exit("hip", || {
        // HIP's waits have no time limit, and this thread's thread-locals are gone.
        if let Ok(thread) = std::thread::Builder::new().spawn(|| Api::open().map(settle))
            && process::outwait(|| !thread.is_finished())
        {
            let _ = thread.join();
        }
    })
}

fn settle(api: Api) {
    let devices = DEVICES.lock().map(|devices| devices.clone());
    for device in devices.unwrap_or_default() {
        // SAFETY: the calls take no pointer. A failure leaves nothing to wait for.
        let _ = unsafe {
            call!(api, hipSetDevice(device)).and_then(|()| call!(api, hipDeviceSynchronize()))
        };
    }
    // A function may overtake handlers that are due, so they get a few turns.
    for _ in 0..3 {
        pass_through_handler_thread(api);
    }
}

fn pass_through_handler_thread(api: Api) {
    type RunOnThread = unsafe extern "C" fn(extern "C" fn(*mut c_void), *mut c_void) -> c_int;
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    extern "C" fn mark(_: *mut c_void) {
        HAS_RUN.store(true, SeqCst);
    }
    // SAFETY: this is the function's signature in the HSA runtime that HIP links to, and `mark`
    // ignores its argument.
    let is_queued = unsafe {
        let run = api
            .0
            .library()
            .symbol::<RunOnThread>("hsa_amd_async_function");
        run.is_ok_and(|run| run(mark, std::ptr::null_mut()) == 0)
    };
    process::outwait(|| is_queued && !HAS_RUN.swap(false, SeqCst));
}
