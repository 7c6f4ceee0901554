//! The calls that clang makes for `<<<>>>`: registering a file's kernels, and launching them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, c_char, c_void};
use std::slice;
use std::sync::Mutex;

use gpu_core::{Kernel, KernelInfo, LaunchConfig, Library, ParamKind, Result};

use super::{Status, status};
use crate::driver::sys::CUstream;
use crate::gpu::Gpu;
use crate::launch::{Argument, Class, launch};
use crate::memory::Share;
use crate::status::{invalid, lock};

/// What clang puts around an object's code, which is a bundle in text form, with a NUL.
#[repr(C)]
struct Wrapper {
    magic: i32,
    version: i32,
    code: *const c_char,
}

/// One source file. Each device loads it when it first needs it.
struct File {
    code: &'static CStr,
    libraries: Mutex<HashMap<usize, Library>>,
}

/// A kernel or a variable, and what each device has made of it.
struct Symbol {
    file: &'static File,
    name: String,
    kernels: Mutex<HashMap<usize, Kernel>>,
    variables: Mutex<HashMap<usize, Share>>,
}

/// By the address of its stand-in on the host.
static SYMBOLS: Mutex<BTreeMap<usize, &'static Symbol>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy)]
#[repr(C)]
struct Dim3([u32; 3]);

/// The shapes of launches whose arguments are being worked out, innermost last.
type Shapes = Vec<(Dim3, Dim3, usize, CUstream)>;
thread_local!(static SHAPES: RefCell<Shapes> = const { RefCell::new(Vec::new()) });

#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_cudart_register_file(wrapper: &Wrapper) -> &'static File {
    // SAFETY: the code is a constant of the program, and ends with a NUL.
    let code = unsafe { CStr::from_ptr(wrapper.code) };
    Box::leak(Box::new(File {
        code,
        libraries: Mutex::default(),
    }))
}

/// Files need nothing done at the end of their registration, or at the exit.
#[unsafe(no_mangle)]
extern "C" fn gpu_cudart_ignore(_: &File) {}

/// Clang passes more, which is of no use here.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_cudart_register(
    file: &'static File,
    host: *const c_void,
    _: *const c_void,
    name: *const c_char,
) {
    // SAFETY: the name is a C string.
    let name = unsafe { CStr::from_ptr(name) }
        .to_string_lossy()
        .into_owned();
    let symbol = Symbol {
        file,
        name,
        kernels: Mutex::default(),
        variables: Mutex::default(),
    };
    // Files that instantiate one template share its stand-in, and any of them will do.
    lock(&SYMBOLS)
        .entry(host.addr())
        .or_insert_with(|| Box::leak(Box::new(symbol)));
}

#[unsafe(no_mangle)]
extern "C" fn gpu_cudart_push_shape(
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: CUstream,
) -> Status {
    SHAPES.with_borrow_mut(|shapes| shapes.push((grid, block, shared_bytes, stream)));
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_cudart_pop_shape(
    grid: *mut Dim3,
    block: *mut Dim3,
    shared_bytes: *mut usize,
    stream: *mut CUstream,
) -> Status {
    // A kernel that is called with no `<<<>>>` gets blocks of no threads, which its launch refuses.
    let none = (Dim3([1; 3]), Dim3([0; 3]), 0, std::ptr::null_mut());
    let shape = SHAPES.with_borrow_mut(Vec::pop).unwrap_or(none);
    // SAFETY: clang passes four of its stub's variables.
    unsafe { (*grid, *block, *shared_bytes, *stream) = shape };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_cudart_launch(
    host: *const c_void,
    grid: Dim3,
    block: Dim3,
    values: *const *const u8,
    shared_bytes: usize,
    stream: CUstream,
) -> Status {
    status(|| {
        let (gpu, stream) = Gpu::stream_at(stream.addr())?;
        gpu.bind();
        let kernel = Symbol::at(host)?.kernel(gpu)?;
        let arguments = kernel
            .info()
            .params()
            .iter()
            .enumerate()
            .map(|(index, param)| {
                // SAFETY: there is a value for each parameter, of its type.
                let bytes = unsafe { slice::from_raw_parts(*values.add(index), param.size()) };
                Argument::Value(
                    bytes,
                    if param.kind() == ParamKind::Float {
                        Class::Float
                    } else {
                        Class::Other
                    },
                )
            });
        let config = LaunchConfig::new(grid.0, block.0).shared_bytes(shared_bytes);
        let arguments: Vec<_> = arguments.collect();
        // SAFETY: the launcher vouches for the kernel.
        unsafe { Ok(launch(gpu, &stream, &kernel, config, &arguments)?) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpu_cudart_occupancy(
    blocks: &mut i32,
    host: *const c_void,
    threads: i32,
    shared_bytes: usize,
) -> Status {
    status(|| {
        let kernel = Symbol::at(host)?.kernel(Gpu::current()?)?;
        *blocks =
            kernel.occupancy(threads as u32, shared_bytes.try_into().unwrap_or(u32::MAX))? as i32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpu_cudart_variable(address: &mut u64, host: *const c_void) -> Status {
    status(|| {
        let (gpu, symbol) = (Gpu::current()?, Symbol::at(host)?);
        let variable = once(&symbol.variables, gpu, || {
            let (library, name) = (
                symbol.file.library(gpu)?,
                KernelInfo::new(&*symbol.name, []),
            );
            let buffer = library
                .global(name.symbol())
                .or_else(|_| library.global(name.name()))?;
            Ok(Share::new(gpu, buffer))
        })?;
        *address = variable.region().lend(&gpu.stream);
        Ok(())
    })
}

/// The device's entry. Other threads wait while it is made, so that nothing is compiled twice.
fn once<T: Clone>(
    all: &Mutex<HashMap<usize, T>>,
    gpu: &Gpu,
    make: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let mut all = lock(all);
    if let Some(found) = all.get(&gpu.ordinal) {
        return Ok(found.clone());
    }
    make().inspect(|made| _ = all.insert(gpu.ordinal, made.clone()))
}

impl File {
    fn library(&self, gpu: &Gpu) -> Result<Library> {
        once(&self.libraries, gpu, || {
            gpu.device.load(self.code.to_bytes())
        })
    }
}

impl Symbol {
    fn at(host: *const c_void) -> Result<&'static Self> {
        let found = lock(&SYMBOLS).get(&host.addr()).copied();
        found.ok_or_else(|| {
            invalid(format!(
                "{host:p} is not a kernel or a device variable that gpu-nvcc built"
            ))
        })
    }

    fn kernel(&self, gpu: &Gpu) -> Result<Kernel> {
        once(&self.kernels, gpu, || {
            let library = self.file.library(gpu)?;
            if library.kernels().iter().any(|it| it.symbol() == self.name) {
                return library.kernel(&self.name);
            }
            library.kernel(&spelling(KernelInfo::new(&*self.name, []).name()))
        })
    }
}

/// A demangled name as source would have it: with no anonymous namespaces, and with no parameters
/// after a function whose address is a template's argument.
fn spelling(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let (mut out, mut rest) = (String::new(), name.as_str());
    while let Some((before, after)) = rest.split_once('&') {
        out += before;
        out.push('&');
        let inner = after.strip_prefix('(').unwrap_or(after);
        let end = inner
            .find(|c: char| !c.is_alphanumeric() && !"_:".contains(c))
            .unwrap_or(inner.len());
        if end == 0 || !inner[end..].starts_with('(') {
            rest = after;
            continue;
        }
        out += &inner[..end];
        let mut depth = after.len() - inner.len();
        let close = inner[end..].find(|c| {
            depth = depth + usize::from(c == '(') - usize::from(c == ')');
            depth == 0
        });
        rest = close.map_or("", |close| &inner[end + close + 1..]);
    }
    out + rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn demangled_names_are_spelt_as_source() {
        for (demangled, source) in [
            (
                "k<32, &(dot(void const*, int const&)), true>",
                "k<32, &dot, true>",
            ),
            ("n::k<&n::f(void (*)(int))>", "n::k<&n::f>"),
            (
                "(anonymous namespace)::k<(kind)2, int&, &table>",
                "k<(kind)2, int&, &table>",
            ),
        ] {
            assert_eq!(super::spelling(demangled), source);
        }
    }
}
