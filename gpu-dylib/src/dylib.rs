//! An open library.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use libloading::Library;

/// An open library. Dropping it does not unload it: vendor runtimes leave threads and exit
/// handlers behind that would then run unmapped code.
#[derive(Debug, Clone)]
pub struct Dylib(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    library: ManuallyDrop<Library>,
    path: PathBuf,
}

/// A library lacks a function.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{} has no symbol `{}`", self.0.1.display(), self.0.0)]
pub struct MissingSymbol(Box<(String, PathBuf)>);

impl MissingSymbol {
    /// The function's name.
    pub fn symbol(&self) -> &str {
        &self.0.0
    }
}

impl Dylib {
    /// Opens `name`, a path or a bare name for the system's loader. With `resident`, succeeds only
    /// if the process has already loaded it.
    pub(crate) unsafe fn open(name: &Path, resident: bool) -> Result<Self, String> {
        // SAFETY: the caller vouches for the library's initialisers.
        let (library, path) = unsafe { os::open(name, resident) }.map_err(|error| {
            std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
        })?;
        let library = ManuallyDrop::new(library);
        Ok(Self(Arc::new(Loaded { library, path })))
    }

    /// The file that the loader opened. Symbolic links are not followed.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Whether the library, or one that it depends on, exports `name`.
    pub fn has(&self, name: &str) -> bool {
        self.address(name).is_ok()
    }

    /// The address of `name`, as a function pointer or raw pointer of type `T`.
    ///
    /// # Safety
    ///
    /// `T` must be the symbol's real type.
    pub unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T, MissingSymbol> {
        const {
            assert!(
                size_of::<T>() == size_of::<*const c_void>(),
                "a symbol is a pointer"
            )
        };
        // SAFETY: the caller vouches for the type, and the library outlives the copy.
        self.address(name)
            .map(|address| unsafe { std::mem::transmute_copy(&address) })
    }

    /// Not generic, because tables look up hundreds of types, and each would be compiled anew.
    fn address(&self, name: &str) -> Result<*const c_void, MissingSymbol> {
        // SAFETY: any symbol's address is a pointer.
        match unsafe { self.0.library.get::<*const c_void>(name) } {
            Ok(symbol) => Ok(*symbol),
            Err(_) => Err(MissingSymbol(Box::new((
                name.to_owned(),
                self.path().to_owned(),
            )))),
        }
    }

    /// Unloads a library that turned out to be a stub. While it stays loaded, it answers to the
    /// real library's name for everyone in the process. Does nothing if a clone is alive.
    ///
    /// # Safety
    ///
    /// No symbol taken from it may be used again, and it must have left nothing running.
    pub unsafe fn unload(self) {
        if let Some(loaded) = Arc::into_inner(self.0) {
            drop(ManuallyDrop::into_inner(loaded.library));
        }
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod os {
    use std::ffi::{CStr, OsStr, c_char};
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use libloading::os::unix::Library;

    /// The start of glibc's `struct link_map`.
    #[repr(C)]
    struct LinkMap {
        base: usize,
        name: *const c_char,
    }

    pub(super) unsafe fn open(
        name: &Path,
        resident: bool,
    ) -> Result<(libloading::Library, PathBuf), libloading::Error> {
        let only_resident = if resident { libc::RTLD_NOLOAD } else { 0 };
        // Local binding keeps apart the copies of LLVM that several runtimes bring.
        let flags = libc::RTLD_LAZY | libc::RTLD_LOCAL | only_resident;
        // SAFETY: the caller vouches for the library's initialisers.
        let handle = unsafe { Library::open(Some(name), flags) }?.into_raw();
        let mut map: *const LinkMap = std::ptr::null();
        // SAFETY: the handle is open, and this request writes one pointer to the loader's record,
        // whose name is a C string.
        let path = unsafe {
            match libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) {
                0 => OsStr::from_bytes(CStr::from_ptr((*map).name).to_bytes()).into(),
                _ => name.to_owned(),
            }
        };
        // SAFETY: the handle came from `into_raw` above.
        Ok((unsafe { Library::from_raw(handle) }.into(), path))
    }
}

#[cfg(windows)]
mod os {
    use std::ffi::OsString;
    use std::os::windows::ffi::OsStringExt;
    use std::path::{Path, PathBuf};

    use libloading::os::windows::{
        LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, Library,
    };

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetModuleFileNameW(module: isize, name: *mut u16, room: u32) -> u32;
    }

    pub(super) unsafe fn open(
        name: &Path,
        resident: bool,
    ) -> Result<(libloading::Library, PathBuf), libloading::Error> {
        // Neither looks in the current folder. A file's dependencies are sought beside it.
        let beside = if name.is_absolute() {
            LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR
        } else {
            0
        };
        let handle = match resident {
            true => Library::open_already_loaded(name),
            // SAFETY: the caller vouches for the library's initialisers.
            false => unsafe {
                Library::load_with_flags(name, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | beside)
            },
        }?
        .into_raw();
        let mut path = vec![0; 1 << 15];
        // SAFETY: the handle is open, and came from `into_raw`. The call writes no more than there is room for.
        let (length, library) = unsafe {
            (
                GetModuleFileNameW(handle, path.as_mut_ptr(), path.len() as u32),
                Library::from_raw(handle),
            )
        };
        Ok((
            library.into(),
            OsString::from_wide(&path[..length as usize]).into(),
        ))
    }
}

#[cfg(not(any(windows, all(target_os = "linux", target_env = "gnu"))))]
mod os {
    use std::path::{Path, PathBuf};

    pub(super) unsafe fn open(
        name: &Path,
        resident: bool,
    ) -> Result<(libloading::Library, PathBuf), libloading::Error> {
        if resident {
            return Err(libloading::Error::DlOpenUnknown);
        }
        // SAFETY: the caller vouches for the library's initialisers.
        Ok((unsafe { libloading::Library::new(name) }?, name.to_owned()))
    }
}
