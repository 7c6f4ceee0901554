//! What both libraries ask of HIP.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hip_sys::Runtime;

/// The part of a library's handle that says where work goes.
pub(crate) struct Queue {
    device: c_int,
    stream: *mut c_void,
    /// Each piece of queued work holds a clone.
    in_flight: Arc<()>,
}

fn hip() -> &'static Runtime {
    Runtime::open().expect("the caller has loaded HIP")
}

fn current_device() -> c_int {
    let mut device = -1;
    // SAFETY: the call writes one integer.
    let status = unsafe { (hip().hipGetDevice)(&mut device) };
    status.result().expect("HIP has a current device");
    device
}

impl Queue {
    /// A handle belongs to the device that is current when it is created.
    pub fn new() -> Self {
        crate::HANDLES.fetch_add(1, Ordering::Relaxed);
        Self {
            device: current_device(),
            stream: ptr::null_mut(),
            in_flight: Arc::default(),
        }
    }

    /// Fails while the handle has work on another stream, with which the new work would race.
    pub fn set_stream(&mut self, stream: *mut c_void) -> bool {
        let is_free = stream == self.stream || Arc::strong_count(&self.in_flight) == 1;
        if is_free {
            self.stream = stream;
        }
        is_free
    }

    /// Queues `work` on the stream. Fails if the handle's device is not current.
    pub fn run(&self, work: impl FnOnce() + 'static) -> bool {
        unsafe extern "C" fn call(work: *mut c_void) {
            // SAFETY: `run` leaked this box for one call.
            (unsafe { Box::from_raw(work.cast::<Box<dyn FnOnce()>>()) })();
        }
        if current_device() != self.device {
            return false;
        }
        let launch = hip().hipLaunchHostFunc.get().expect("HIP 6 and 7 have it");
        let in_flight = self.in_flight.clone();
        let work: Box<Box<dyn FnOnce()>> = Box::new(Box::new(move || {
            work();
            drop(in_flight);
        }));
        // SAFETY: the stream is the caller's, and `call` takes the box back.
        let status = unsafe { launch(self.stream.cast(), Some(call), Box::into_raw(work).cast()) };
        status.result().is_ok()
    }
}

/// Whether `count` values from `start` lie within one of HIP's allocations.
pub(crate) fn holds<T>(start: *const T, count: usize) -> bool {
    let range = hip()
        .hipMemGetAddressRange
        .get()
        .expect("HIP 6 and 7 have it");
    let (mut base, mut bytes) = (ptr::null_mut(), 0);
    // SAFETY: the call writes a pointer and a size, and only looks the address up.
    let status = unsafe { range(&mut base, &mut bytes, start.cast_mut().cast()) };
    status.result().is_ok() && start.addr() + count * size_of::<T>() <= base.addr() + bytes
}

/// Ruins both ends of a workspace, as a library may.
pub(crate) unsafe fn use_workspace(start: *mut c_void, bytes: usize) {
    let part = bytes.min(4096);
    // SAFETY: the caller checked the range.
    unsafe {
        start.write_bytes(0xff, part);
        start.byte_add(bytes - part).write_bytes(0xff, part);
    }
}
