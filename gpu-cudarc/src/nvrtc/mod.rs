//! Compiling source at run time, for whichever device there is.

pub mod result;
pub mod sys;

use std::borrow::Cow;
use std::ffi::CString;
use std::fmt;
use std::path::PathBuf;

use gpu_core::{Error, ErrorKind, Source};
use gpu_image::{Bundle, Unit};

use crate::gpu::Gpu;
use crate::status::invalid;

/// The same items as in the parent module.
pub mod safe {
    pub use super::{CompileError, CompileOptions, Ptx, compile_ptx, compile_ptx_with_opts};
}

/// Code for [`load_module`](crate::driver::CudaContext::load_module). What this crate compiles is a
/// bundle in text form, and not NVIDIA's PTX.
#[derive(Debug, Clone)]
pub struct Ptx(Code);

#[derive(Clone)]
enum Code {
    Bytes(Vec<u8>),
    File(PathBuf),
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(f, "{} bytes", bytes.len()),
            Self::File(path) => path.fmt(f),
        }
    }
}

impl Ptx {
    /// A file, which is read when it is loaded.
    pub fn from_file<P: Into<PathBuf>>(path: P) -> Self {
        Self(Code::File(path.into()))
    }

    /// PTX, or the output of `gpu-nvcc --ptx`.
    pub fn from_src<S: Into<String>>(text: S) -> Self {
        Self::from_binary(text.into().into_bytes())
    }

    /// Code of any format that gpu-core loads.
    pub fn from_binary(bytes: Vec<u8>) -> Self {
        Self(Code::Bytes(bytes))
    }

    /// The code as text. It panics if it is a file that cannot be read.
    pub fn to_src(&self) -> String {
        String::from_utf8_lossy(&self.read().expect("cannot read the code")).into_owned()
    }

    /// The code, unless it is a file.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match &self.0 {
            Code::Bytes(bytes) => Some(bytes),
            Code::File(_) => None,
        }
    }

    pub(crate) fn read(&self) -> gpu_core::Result<Cow<'_, [u8]>> {
        match &self.0 {
            Code::Bytes(bytes) => Ok(bytes.into()),
            Code::File(path) => (std::fs::read(path).map(Cow::from)).map_err(|cause| {
                Error::new(
                    ErrorKind::Io,
                    format!("cannot read {}: {cause}", path.display()),
                )
            }),
        }
    }
}

impl<S: Into<String>> From<S> for Ptx {
    fn from(text: S) -> Self {
        Self::from_src(text)
    }
}

/// How to compile. Code is always built for the device, and exactly unless fast math is on, so the
/// fields that only allow less exact code, or tune it, have no effect.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct CompileOptions {
    pub ftz: Option<bool>,
    pub prec_sqrt: Option<bool>,
    pub prec_div: Option<bool>,
    /// `Some(false)` is an error, since a compiler may still fuse.
    pub fmad: Option<bool>,
    /// `-D`, `-I` and `--use_fast_math` are followed, and an unknown option is an error.
    pub options: Vec<String>,
    pub use_fast_math: Option<bool>,
    pub maxrregcount: Option<usize>,
    pub include_paths: Vec<String>,
    pub arch: Option<&'static str>,
    /// The file name in messages.
    pub name: Option<String>,
}

/// Why a source did not compile.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum CompileError {
    /// There is no device or no compiler, or an option is wrong.
    CreationError(result::NvrtcError),
    /// The compiler rejected it.
    CompileError {
        nvrtc: result::NvrtcError,
        options: Vec<String>,
        log: CString,
    },
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CreationError(error) => error.fmt(f),
            Self::CompileError { log, .. } => f.write_str(&log.to_string_lossy()),
        }
    }
}

impl std::error::Error for CompileError {}

/// Compiles with the default options.
pub fn compile_ptx<S: AsRef<str>>(text: S) -> Result<Ptx, CompileError> {
    compile_ptx_with_opts(text, CompileOptions::default())
}

/// Compiles for the thread's device, into the cache. The result loads on any device.
pub fn compile_ptx_with_opts<S: AsRef<str>>(
    text: S,
    options: CompileOptions,
) -> Result<Ptx, CompileError> {
    options
        .compile(text.as_ref())
        .map(Ptx::from)
        .map_err(|error| match error.kind() {
            ErrorKind::Compile => CompileError::CompileError {
                log: CString::new(error.to_string().replace('\0', "")).unwrap_or_default(),
                nvrtc: error.into(),
                options: options.options,
            },
            _ => CompileError::CreationError(error.into()),
        })
}

impl CompileOptions {
    fn compile(&self, text: &str) -> gpu_core::Result<String> {
        let source = gpu_compile::self_contained(&self.apply(Source::new(text))?)?;
        Gpu::current()?.device.compile_source(&source)?;
        Ok(Bundle::new(vec![Unit::new(Some(source), Vec::new())]).to_text())
    }

    fn apply(&self, source: Source) -> gpu_core::Result<Source> {
        const HARMLESS: &str = "arch gpu-architecture std ftz prec-div prec-sqrt maxrregcount lineinfo generate-line-info \
            default-device device-as-default-execution-space restrict extra-device-vectorization dopt w disable-warnings \
            diag-suppress expt-relaxed-constexpr minimal";
        let mut source = self.include_paths.iter().fold(source, Source::include_dir);
        source = self
            .name
            .iter()
            .fold(source, Source::name)
            .fast_math(self.use_fast_math == Some(true))
            .define("GPU_FUSE", 1);
        let unfused = (self.fmad == Some(false)).then_some("--fmad=false");
        for option in self
            .options
            .iter()
            .map(|option| option.trim())
            .chain(unfused)
        {
            let (name, value) = match option.split_at_checked(2) {
                Some(short @ ("-D" | "-I", _)) => short,
                _ => option.split_once(['=', ' ']).unwrap_or((option, "")),
            };
            source = match (name.trim_start_matches('-'), value.trim()) {
                ("D" | "define-macro", value) => {
                    let (name, value) = value.split_once('=').unwrap_or((value, "1"));
                    source.define(name, value)
                }
                ("I" | "include-path", folder) => source.include_dir(folder),
                ("use_fast_math", _) => source.fast_math(true),
                ("fmad", "true") => source,
                (name, _) if HARMLESS.split_whitespace().any(|known| known == name) => source,
                _ => {
                    return Err(invalid(format!(
                        "gpu-cudarc cannot follow the compiler option `{option}`"
                    )));
                }
            };
        }
        Ok(source)
    }
}
