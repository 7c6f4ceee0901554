//! The CUDA runtime under the objects that `gpu-nvcc` builds. Its `runtime.h` declares these.
//!
//! Launchers seldom look at a status, so each failure is also kept until `cudaGetLastError` takes it,
//! or else the next wait reports it.

mod kernels;

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::{ptr, slice};

use crate::driver::sys::{CUresult, CUstream};
use crate::driver::{DriverError, result};
use crate::gpu::Gpu;
use crate::status::{cause, invalid, unsupported};

type Result<T> = std::result::Result<T, DriverError>;

/// The runtime's statuses have the numbers of the driver's.
type Status = u32;

thread_local!(static LATEST: Cell<Option<DriverError>> = const { Cell::new(None) });

fn status(work: impl FnOnce() -> Result<()>) -> Status {
    let Err(error) = work() else {
        return 0;
    };
    LATEST.set(Some(error));
    if let (Ok(gpu), Some(cause)) = (Gpu::current(), cause::<CUresult>(error.0 as u32)) {
        gpu.defer::<()>(Err(cause));
    }
    error.0 as Status
}

#[unsafe(no_mangle)]
extern "C" fn gpu_cudart_last_error(clears: bool) -> Status {
    let latest = LATEST.get();
    if clears && LATEST.take().is_some() {
        let _ = Gpu::current().and_then(Gpu::report);
    }
    latest.map_or(0, |error| error.0 as Status)
}

/// Writes the status's latest cause, cut to fit, and a NUL.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_cudart_describe(status: Status, out: *mut c_char, room: usize) {
    let text = match cause::<CUresult>(status) {
        Some(cause) => cause.to_string(),
        None if status == 0 => "no error".into(),
        None => format!("error {status}"),
    };
    let len = text.floor_char_boundary(room - 1);
    // SAFETY: `out` has `room` bytes, which is more than `len`.
    unsafe {
        out.cast::<u8>().copy_from(text.as_ptr(), len);
        out.add(len).write(0);
    }
}

#[unsafe(no_mangle)]
extern "C" fn gpu_cudart_get_device(ordinal: &mut i32) -> Status {
    status(|| Ok(Gpu::current().map(|gpu| *ordinal = gpu.ordinal as i32)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpu_cudart_set_device(ordinal: i32) -> Status {
    status(|| Ok(Gpu::open(ordinal as usize).map(Gpu::bind)?))
}

#[unsafe(no_mangle)]
extern "C" fn gpu_cudart_device_count(count: &mut i32) -> Status {
    status(|| result::device::get_count().map(|found| *count = found))
}

#[unsafe(no_mangle)]
extern "C" fn gpu_cudart_attribute(value: &mut i32, number: i32, ordinal: i32) -> Status {
    status(|| {
        let found = Gpu::open(ordinal as usize)?.numbered_attribute(number);
        *value = found.ok_or_else(|| unsupported(format_args!("device attribute {number}")))?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpu_cudart_synchronize_device() -> Status {
    status(|| {
        Ok(Gpu::current().and_then(|gpu| gpu.device.synchronize().and_then(|()| gpu.report()))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpu_cudart_synchronize(stream: CUstream) -> Status {
    // SAFETY: it takes any handle.
    status(|| unsafe { result::stream::synchronize(stream) })
}

#[unsafe(no_mangle)]
extern "C" fn gpu_cudart_malloc(address: &mut u64, bytes: usize, stream: CUstream) -> Status {
    // SAFETY: it takes any handle.
    status(|| unsafe { result::malloc_async(stream, bytes) }.map(|found| *address = found))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_cudart_free(address: u64, stream: CUstream) -> Status {
    // SAFETY: the launcher is done with the memory.
    status(|| unsafe { result::free_async(address, stream) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_cudart_memset(
    to: u64,
    byte: i32,
    bytes: usize,
    stream: CUstream,
) -> Status {
    // SAFETY: the launcher vouches for the range.
    status(|| unsafe { result::memset_d8_async(to, byte as u8, bytes, stream) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_cudart_memcpy(
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    kind: i32,
    stream: CUstream,
) -> Status {
    status(|| {
        let (gpu, [to_address, from_address]) = (
            Gpu::stream_at(stream.addr())?.0,
            [to.addr() as u64, from.addr() as u64],
        );
        let on_device = match kind {
            0..=3 => [kind & 1 == 1, kind & 2 == 2],
            4 => [to_address, from_address].map(|address| gpu.trace(address).is_some()),
            _ => return Err(invalid(format!("{kind} is not a cudaMemcpyKind")).into()),
        };
        // SAFETY: the launcher vouches for both ranges, and for the side that each is on.
        unsafe {
            match on_device {
                _ if bytes == 0 => Ok(()),
                [true, true] => result::memcpy_dtod_async(to_address, from_address, bytes, stream),
                [true, false] => result::memcpy_htod_async(
                    to_address,
                    slice::from_raw_parts(from.cast::<u8>(), bytes),
                    stream,
                ),
                [false, true] => result::memcpy_dtoh_async(
                    slice::from_raw_parts_mut(to.cast::<u8>(), bytes),
                    from_address,
                    stream,
                ),
                [false, false] => result::stream::synchronize(stream)
                    .map(|()| ptr::copy(from.cast::<u8>(), to.cast(), bytes)),
            }
        }
    })
}
