//! Opens `libamdhip64`.

use std::ffi::c_int;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::OnceLock;

use gpu_dylib::{Dylib, NotFound, Search, Vendor};

use crate::{Api, Version, hipError_t, status_text};

const NAMES: [&str; 2] = if cfg!(windows) {
    ["amdhip64_7.dll", "amdhip64_6.dll"]
} else {
    ["libamdhip64.so.7", "libamdhip64.so.6"]
};

/// Why there is no [`Runtime`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// No library would load, or none has what the table needs.
    #[error(transparent)]
    NotFound(NotFound),
    /// The only HIP is one whose ABI is not this crate's.
    #[error("{} is HIP {version}, and only HIP 6 and 7 are supported", .path.display())]
    #[non_exhaustive]
    Unsupported {
        /// The library.
        path: PathBuf,
        /// The version in its file's name.
        version: Version,
    },
}

/// The HIP runtime. It dereferences to its [functions](Api).
#[derive(Debug)]
pub struct Runtime {
    api: Api,
    library: Dylib,
    version: Version,
}

impl Runtime {
    /// Finds, loads and starts HIP 6 or 7, once for the process. It succeeds without a GPU.
    ///
    /// `GPU_HIP_LIBRARY` may name the file or its folder. Otherwise `ROCM_PATH`, `HIP_PATH`, the
    /// system's loader and the usual install folders are searched.
    pub fn open() -> Result<&'static Self, OpenError> {
        static RUNTIME: OnceLock<Result<Runtime, OpenError>> = OnceLock::new();
        RUNTIME
            .get_or_init(Self::find)
            .as_ref()
            .map_err(Clone::clone)
    }

    fn find() -> Result<Self, OpenError> {
        find_library(Self::start).map_err(|not_found| {
            let others = search().names(["libamdhip64.so", "libamdhip64.so.5"]);
            let files = others.files().into_iter();
            let mut versions = files.filter_map(|path| Some((Version::of_file(&path)?, path)));
            match versions.next() {
                Some((version, path)) if version.supported().is_err() => {
                    OpenError::Unsupported { path, version }
                }
                _ => OpenError::NotFound(not_found),
            }
        })
    }

    fn start(library: Dylib) -> Result<Self, String> {
        type GetVersion = unsafe extern "C" fn(*mut c_int) -> hipError_t;
        let mut number = 0;
        // SAFETY: this function has had one signature in every HIP, and writes one `int`.
        let status = unsafe {
            let get = library.symbol::<GetVersion>("hipRuntimeGetVersion");
            get.map_err(|missing| missing.to_string())?(&mut number)
        };
        status
            .result()
            .map_err(|status| format!("hipRuntimeGetVersion gave status {}", status.0))?;
        let version = Version::from_number(number.cast_unsigned()).supported()?;
        // SAFETY: the table is generated from HIP 7's headers and checked against HIP 6's.
        let api = unsafe { Api::load(&library) }.map_err(|missing| missing.to_string())?;
        Ok(Self {
            api,
            library,
            version,
        })
    }

    /// The version that the runtime reports.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The library, for its path and for functions that the table lacks.
    pub fn library(&self) -> &Dylib {
        &self.library
    }

    /// A status's name, such as `hipErrorOutOfMemory`.
    pub fn error_name(&self, status: hipError_t) -> String {
        // SAFETY: HIP takes any number, and returns a static string.
        unsafe { status_text((self.hipGetErrorName)(status), status.0) }
    }

    /// A status in words, such as "out of memory".
    pub fn error_string(&self, status: hipError_t) -> String {
        // SAFETY: HIP takes any number, and returns a static string.
        unsafe { status_text((self.hipGetErrorString)(status), status.0) }
    }
}

impl Deref for Runtime {
    type Target = Api;

    #[inline]
    fn deref(&self) -> &Api {
        &self.api
    }
}

fn search() -> Search {
    let search = Search::new("HIP runtime", "GPU_HIP_LIBRARY");
    search.names(NAMES).vendor(Vendor::Amd)
}

/// The files that [`find_library`] would try.
pub(crate) fn library_files() -> Vec<PathBuf> {
    search().names(["libamdhip64.so"]).files()
}

/// Offers each `libamdhip64` that may be of a supported version to `accept`.
pub(crate) fn find_library<T>(accept: impl Fn(Dylib) -> Result<T, String>) -> Result<T, NotFound> {
    let accept = |library: Dylib| {
        Version::of_file(library.path())
            .map(Version::supported)
            .transpose()?;
        accept(library)
    };
    // SAFETY: these are the names of AMD's runtime.
    let open = |search: Search| unsafe { search.open_with(accept) };
    // The bare name comes last everywhere. It may be HIP 5, whose HSA runtime, once loaded, would
    // be taken by any later HIP as well.
    open(search()).or_else(|error| match cfg!(windows) {
        true => Err(error),
        false => open(search().names(["libamdhip64.so"])),
    })
}
