//! The crate's error.

use std::fmt;

/// The result of compiling.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, to match on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The compiler rejected the source. [`Error::log`] says why.
    Compile,
    /// No installed compiler can build for the target. The message says what to install.
    NoCompiler,
    /// The source's text, names or definitions cannot be given to a compiler.
    InvalidInput,
    /// The target or the source needs something that is not supported.
    Unsupported,
    /// A file or a program could not be used.
    Io,
}

/// A failure to compile. It displays as its message, followed by the compiler's log.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    log: Option<String>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            log: None,
        }
    }

    pub(crate) fn io(what: impl fmt::Display, error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {what}: {error}"))
    }

    pub(crate) fn undefined(symbol: &str) -> Self {
        let function = gpu_image::KernelInfo::new(symbol, []);
        let message = format!(
            "`{}` is used by a kernel, but never defined",
            function.name()
        );
        Self::new(ErrorKind::Compile, message)
    }

    pub(crate) fn with_log(self, log: impl AsRef<str>) -> Self {
        let log = Some(log.as_ref().trim_end()).filter(|log| !log.is_empty());
        Self {
            log: log.map(str::to_owned),
            ..self
        }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The message, without the log.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What the compiler printed, with the source's own file names, lines and text.
    pub fn log(&self) -> Option<&str> {
        self.log.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.log().map_or(Ok(()), |log| write!(f, ":\n{log}"))
    }
}

// A build script that returns the error prints it this way, and the log must keep its lines.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind)
    }
}

impl From<gpu_image::Error> for Error {
    fn from(error: gpu_image::Error) -> Self {
        let kind = match error.kind() {
            gpu_image::ErrorKind::Io => ErrorKind::Io,
            gpu_image::ErrorKind::Unsupported => ErrorKind::Unsupported,
            _ => ErrorKind::InvalidInput,
        };
        Self::new(kind, error.to_string())
    }
}
