//! Loads CPU images, and finds what is in them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};

use gpu_image::cpu_table::Table;
use gpu_image::{Image, KernelInfo};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};

use super::abi::Entry;
use super::shape::Cost;
use crate::{Error, ErrorKind, Result};

/// A kernel of a loaded image.
pub(crate) struct Kernel {
    pub(super) entry: Entry,
    pub(super) cost: Cost,
    image: Image,
    index: usize,
}

impl Kernel {
    pub(super) fn info(&self) -> &KernelInfo {
        &self.image.kernels()[self.index]
    }
}

/// The kernels and globals of an image that someone has loaded.
pub(crate) struct Program {
    kernels: HashMap<String, Kernel>,
    globals: HashMap<String, u64>,
}

impl Program {
    /// # Safety
    ///
    /// `anchor` is the address of `__gpu_anchor` in a loaded copy of `image`.
    pub(crate) unsafe fn new(image: &Image, anchor: *const u8) -> Result<Self> {
        let (table, _) =
            Table::read(image.bytes()).map_err(|why| Error::new(ErrorKind::InvalidImage, why))?;
        let locate =
            |address: u64| anchor.wrapping_add(address.wrapping_sub(table.anchor) as usize);
        let mut kernels = HashMap::with_capacity(table.kernels.len());
        for kernel in table.kernels {
            let index = image
                .find_kernel(&kernel.symbol)
                .map_err(|_| missing(&kernel.symbol))?;
            // SAFETY: `Image` has checked that the entry lies in the image's code.
            let entry = unsafe { std::mem::transmute::<*const u8, Entry>(locate(kernel.entry)) };
            kernels.insert(
                kernel.symbol,
                Kernel {
                    entry,
                    cost: Cost::unknown(),
                    image: image.clone(),
                    index,
                },
            );
        }
        let globals = table.globals.into_iter();
        let globals = globals.map(|global| {
            (
                global.symbol,
                locate(global.address).expose_provenance() as u64,
            )
        });
        Ok(Self {
            kernels,
            globals: globals.collect(),
        })
    }

    /// The kernel stays at its address for as long as the program lives, even if that moves.
    pub(crate) fn kernel(&self, symbol: &str) -> Result<&Kernel> {
        self.kernels.get(symbol).ok_or_else(|| missing(symbol))
    }

    pub(crate) fn global(&self, symbol: &str) -> Result<u64> {
        self.globals
            .get(symbol)
            .copied()
            .ok_or_else(|| missing(symbol))
    }
}

fn missing(symbol: &str) -> Error {
    Error::new(
        ErrorKind::NotFound,
        format!("the CPU image has no symbol `{symbol}`"),
    )
}

/// Images name no libraries, and expect the C library's functions to be in the process.
pub(crate) fn load_math_library() {
    static LOADED: Once = Once::new();
    LOADED.call_once(|| {
        // SAFETY: the system's math library is safe to load. Where it is absent, loading an image that
        // needs it names the missing function.
        std::mem::forget(unsafe { Library::open(Some("libm.so.6"), RTLD_NOW | RTLD_GLOBAL) })
    });
}

/// One load of an image, with globals of its own.
pub(super) struct Module {
    pub program: Program,
    _library: Library,
}

impl Module {
    pub fn load(image: &Image) -> Result<Self> {
        load_math_library();
        let library = from_memory(image.bytes())
            .or_else(|_| from_temporary_file(image.bytes()))
            .map_err(|error| {
                Error::new(
                    ErrorKind::NoCode,
                    format!("cannot load the CPU image: {error}"),
                )
            })?;
        // SAFETY: only the symbol's address is taken, in the copy that was just loaded.
        let program = unsafe {
            let anchor = library
                .get::<*const u8>(b"__gpu_anchor\0")
                .map_err(|_| missing("__gpu_anchor"))?;
            Program::new(image, *anchor)?
        };
        Ok(Self {
            program,
            _library: library,
        })
    }
}

/// The loader takes a path that it has seen for the library that it loaded then, and descriptors and
/// temporary names are reused. So the path spells a count, in separators that change nothing.
fn open(folder: &Path, name: &Path) -> io::Result<Library> {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    // The address tells apart copies of this crate in one process.
    let unique = format!(
        "{:b}{:b}",
        (&raw const LOADS).addr(),
        LOADS.fetch_add(1, Ordering::Relaxed)
    );
    let mut path = folder.as_os_str().to_owned();
    path.extend([
        unique.replace('0', "/").replace('1', "/.").as_ref(),
        "/".as_ref(),
        name.as_os_str(),
    ]);
    // SAFETY: an `Image` has no initialisers, so loading it runs none of its code.
    unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
        let text = std::error::Error::source(&error)
            .map_or_else(|| error.to_string(), ToString::to_string);
        io::Error::other(text.replace(&*path.to_string_lossy(), "dlopen"))
    })
}

/// Works where the temporary folder is read-only, full or `noexec`.
fn from_memory(bytes: &[u8]) -> io::Result<Library> {
    // SAFETY: the name is a C string, and a descriptor that is not negative is new and ours.
    let mut file = unsafe {
        match libc::memfd_create(c"gpu-kernels".as_ptr(), libc::MFD_CLOEXEC) {
            ..0 => return Err(io::Error::last_os_error()),
            descriptor => File::from_raw_fd(descriptor),
        }
    };
    file.write_all(bytes)?;
    // Not `self`, which a debugger would take to mean itself.
    let process = std::fs::read_link("/proc/self")?;
    open(
        &Path::new("/proc").join(process).join("fd"),
        file.as_raw_fd().to_string().as_ref(),
    )
}

fn from_temporary_file(bytes: &[u8]) -> io::Result<Library> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("kernels.so"), bytes)?;
    open(folder.path(), "kernels.so".as_ref())
}
