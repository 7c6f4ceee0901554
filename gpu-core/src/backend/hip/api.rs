//! HIP's table, with its statuses turned into errors.

use gpu_dylib::MissingSymbol;
use hip_sys::{Runtime, hipError_t};

use crate::backend::driver::kind_of;
use crate::{Error, ErrorKind, Result};

/// Calls a function of the table, whether it is required or optional.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        #[allow(unused_imports, reason = "an optional function has a `get` of its own")]
        use $crate::backend::hip::api::Required as _;
        let api: $crate::backend::hip::api::Api = $api;
        match api.0.$function.get() {
            Ok(function) => api.check(stringify!($function), function($($argument),*)),
            Err(missing) => Err($crate::Error::missing(missing)),
        }
    }};
}
pub(in crate::backend) use call;

/// Gives a plain function pointer the `get` of an optional one.
pub(in crate::backend) trait Required: Copy {
    #[inline]
    fn get(self) -> Result<Self, MissingSymbol> {
        Ok(self)
    }
}

impl<F: Copy> Required for F {}

#[derive(Clone, Copy)]
pub(in crate::backend) struct Api(pub &'static Runtime);

impl Api {
    pub fn open() -> Result<Self> {
        let runtime = Runtime::open().map(Self);
        runtime.map_err(|error| Error::new(ErrorKind::NoDevice, error.to_string()))
    }

    #[inline]
    pub fn check(self, call: &'static str, status: hipError_t) -> Result<()> {
        status.result().map_err(|status| self.error(call, status))
    }

    #[cold]
    fn error(self, call: &'static str, status: hipError_t) -> Error {
        if status != hipError_t::hipErrorNotReady {
            // HIP 7 keeps a thread's last error until it is read, and another library that reads
            // it would take ours for its own.
            // SAFETY: the call takes nothing.
            unsafe { (self.0.hipGetLastError)() };
        }
        let code = status.0.cast_signed();
        Error::new(kind_of(code), self.0.error_string(status)).with_status("hip", call, code.into())
    }
}
