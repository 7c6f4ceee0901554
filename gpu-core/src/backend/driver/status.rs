//! Status codes. HIP numbers these as CUDA does.

use crate::{ErrorKind, Result};

const NOT_READY: i64 = 600;

pub(in crate::backend) fn kind_of(status: i32) -> ErrorKind {
    match status {
        1 => ErrorKind::InvalidArgument,
        2 => ErrorKind::OutOfMemory,
        4 => ErrorKind::Unavailable,
        34 | 35 | 46 | 100 | 101 | 802..=804 => ErrorKind::NoDevice,
        200 | 218 | 300 | 302 | 303 => ErrorKind::InvalidImage,
        209 | 221 | 222 => ErrorKind::NoCode,
        500 => ErrorKind::NotFound,
        217 | 801 => ErrorKind::Unsupported,
        // Uncorrectable memory errors, a destroyed context, every way in which a kernel faults, a
        // client that MPS has ended, and a fault in an external device.
        214 | 220 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 810 | 911 => {
            ErrorKind::DeviceLost
        }
        _ => ErrorKind::Backend,
    }
}

/// The answer to a query, whose "not yet" comes as a status.
pub(in crate::backend) fn finished(query: Result<()>) -> Result<bool> {
    match query {
        Ok(()) => Ok(true),
        Err(error) if error.code() == Some(NOT_READY) => Ok(false),
        Err(error) => Err(error),
    }
}
