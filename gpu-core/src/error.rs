//! The one error type.

use std::fmt;
use std::sync::Arc;

/// The result of nearly every call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a program to match on. `docs/errors.md` says what to do about each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The runtime or the device asked for is not there.
    NoDevice,
    /// An allocation does not fit, even after the pool gave back what it held.
    OutOfMemory,
    /// This back end, or this version of its library, cannot do that.
    Unsupported,
    /// An argument, length, shape or name is wrong. Nothing ran.
    InvalidArgument,
    /// An image or bundle is corrupt, or past a limit.
    InvalidImage,
    /// The image is sound, but this device or its driver cannot run it.
    NoCode,
    /// The library has no kernel or global of that name.
    NotFound,
    /// The compiler rejected the source. [`Error::log`] has its messages.
    Compile,
    /// There is no compiler for this device.
    NoCompiler,
    /// A file could not be read or written.
    Io,
    /// Queued work failed on a device that survives it: a kernel on the CPU, or a host function.
    KernelFault,
    /// The device stopped working, usually because a kernel faulted. Every later call fails.
    DeviceLost,
    /// Another rank has died, cannot be reached, or has not made its call within the time limit.
    PeerLost,
    /// The process is exiting, or is a forked child, so no runtime may be called.
    Unavailable,
    /// Any other failure of the vendor's runtime. [`Error::code`] has its status.
    Backend,
}

/// An error from any part of this crate.
///
/// ```
/// use gpu_core::{Device, ErrorKind};
///
/// let error = Device::open("cpu:7").unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::NoDevice);
/// ```
#[derive(Clone, thiserror::Error)]
#[error(transparent)]
pub struct Error(Arc<Details>);

#[derive(Clone, thiserror::Error)]
struct Details {
    kind: ErrorKind,
    message: String,
    backend: Option<&'static str>,
    call: Option<&'static str>,
    code: Option<i64>,
    log: Option<String>,
}

impl Error {
    /// An error of your own, for a [`Backend`](crate::backend::Backend) or a library built on this one.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            backend: None,
            call: None,
            code: None,
            log: None,
        }))
    }

    /// Records the vendor's call that failed, and the status that it returned.
    #[must_use]
    pub fn with_status(mut self, backend: &'static str, call: &'static str, code: i64) -> Self {
        let details = Arc::make_mut(&mut self.0);
        (details.backend, details.call, details.code) = (Some(backend), Some(call), Some(code));
        self
    }

    /// Attaches a compiler's or a loader's log, unless it is blank.
    #[must_use]
    pub fn with_log(mut self, log: impl AsRef<str>) -> Self {
        let log = log.as_ref().trim_end();
        Arc::make_mut(&mut self.0).log = (!log.is_empty()).then(|| log.to_owned());
        self
    }

    /// The kind to match on.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the device is unusable from now on.
    pub fn is_fatal(&self) -> bool {
        matches!(self.kind(), ErrorKind::DeviceLost | ErrorKind::Unavailable)
    }

    /// The back end or vendor library that failed, such as `cuda`.
    pub fn backend(&self) -> Option<&str> {
        self.0.backend
    }

    /// The vendor's function that failed, such as `cuMemAlloc_v2`.
    pub fn call(&self) -> Option<&str> {
        self.0.call
    }

    /// The status that the vendor's function returned.
    pub fn code(&self) -> Option<i64> {
        self.0.code
    }

    /// The compiler's or the loader's log. The error's text ends with it too.
    pub fn log(&self) -> Option<&str> {
        self.0.log.as_deref()
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    #[cold]
    pub(crate) fn unsupported(what: impl fmt::Display) -> Self {
        Self::new(
            ErrorKind::Unsupported,
            format!("this back end does not support {what}"),
        )
    }

    /// Says what was being done, ahead of the message.
    #[cold]
    pub(crate) fn context(mut self, doing: impl fmt::Display) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.message = format!("{doing}: {}", details.message);
        self
    }

    /// Whether the two are clones of one error.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        Arc::make_mut(&mut self.0).kind = kind;
        self
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let (Some(call), Some(code)) = (self.call, self.code) {
            write!(f, " ({call} returned {code})")?;
        }
        self.log.iter().try_for_each(|log| write!(f, "\n{log}"))
    }
}

// `main` and `unwrap` print errors with `Debug`, where an escaped compiler log would be unreadable.
impl fmt::Debug for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&*self.0, f)
    }
}

#[cfg(any(feature = "cuda", feature = "hip", feature = "offload"))]
impl Error {
    pub(crate) fn missing(symbol: gpu_dylib::MissingSymbol) -> Self {
        Self::new(
            ErrorKind::Unsupported,
            format!("{symbol}; a newer version is needed for this"),
        )
    }
}

impl From<gpu_image::Error> for Error {
    fn from(error: gpu_image::Error) -> Self {
        use gpu_image::ErrorKind as Image;
        let kind = match error.kind() {
            Image::InvalidInput | Image::Ambiguous => ErrorKind::InvalidArgument,
            Image::Unsupported => ErrorKind::Unsupported,
            Image::NotFound => ErrorKind::NotFound,
            Image::Io => ErrorKind::Io,
            _ => ErrorKind::InvalidImage,
        };
        Self::new(kind, error.to_string())
    }
}

impl From<gpu_compile::Error> for Error {
    fn from(error: gpu_compile::Error) -> Self {
        use gpu_compile::ErrorKind as Compile;
        let kind = match error.kind() {
            Compile::NoCompiler => ErrorKind::NoCompiler,
            Compile::InvalidInput => ErrorKind::InvalidArgument,
            Compile::Unsupported => ErrorKind::Unsupported,
            Compile::Io => ErrorKind::Io,
            _ => ErrorKind::Compile,
        };
        Self::new(kind, error.message()).with_log(error.log().unwrap_or_default())
    }
}
