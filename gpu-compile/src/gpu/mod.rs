//! The compilers for GPUs.

pub(crate) mod clang;
pub(crate) mod hiprtc;
mod nvjitlink;
#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
mod nvjitlink_sys;
pub(crate) mod nvrtc;

use std::ffi::{CString, c_char, c_int};
use std::io::{self, Write};

use gpu_image::{Image, Target};

use crate::link::{Built, Object, Role};
use crate::prepare::Translation;
use crate::{Error, ErrorKind, Result, ir, ptx};

/// An array of C strings.
struct Strings {
    _owners: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl Strings {
    fn new(strings: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Self> {
        let owners = strings
            .into_iter()
            .map(c_string)
            .collect::<Result<Vec<_>>>()?;
        Ok(Self {
            pointers: owners.iter().map(|string| string.as_ptr()).collect(),
            _owners: owners,
        })
    }

    /// Limits on a source keep the count far below `c_int::MAX`.
    fn count(&self) -> c_int {
        self.pointers.len() as c_int
    }
}

fn c_string(text: impl AsRef<[u8]>) -> Result<CString> {
    CString::new(text.as_ref())
        .map_err(|_| Error::new(ErrorKind::InvalidInput, "the source holds a NUL"))
}

fn rejected(
    compiler: impl std::fmt::Display,
    translation: &Translation,
    target: Target,
    log: &[u8],
) -> Error {
    let message = format!(
        "{compiler} could not compile {} for {target}",
        translation.source().file_name()
    );
    Error::new(ErrorKind::Compile, message)
        .with_log(String::from_utf8_lossy(log).trim_end_matches('\0'))
}

/// The options for clang, inside hiprtc or not, that make IR of device code with CUDA's meaning.
fn clang_options(translation: &Translation) -> Vec<&'static str> {
    let mut options = vec![
        translation.standard,
        "-O3",
        "-w",
        "-ferror-limit=200",
        "-fno-strict-aliasing",
        // Otherwise each build gets an identifier from its temporary path.
        "-fuse-cuid=none",
    ];
    options.extend(ir::OPTIONS);
    if translation.source().is_fast_math() {
        // Not -ffast-math: NVIDIA's fast math keeps infinities and the order of sums.
        options.extend([
            "-fapprox-func",
            "-freciprocal-math",
            "-fgpu-flush-denormals-to-zero",
        ]);
    }
    options
}

/// Version 5 loads on every supported HIP, and generic targets need 6.
fn code_object_option(generic: bool) -> &'static str {
    if generic {
        "-mcode-object-version=6"
    } else {
        "-mcode-object-version=5"
    }
}

/// The source, with a pointer to each requested instantiation, which tells the symbol that it has.
fn with_instantiations(translation: &Translation) -> String {
    let names = translation.source().instantiations().iter().enumerate();
    let lines = names.map(|(index, name)| {
        let name = name.trim().trim_start_matches('&');
        format!(
            "extern \"C\" {{ __device__ auto* {}{index} = &{name}; }}\n",
            ir::INSTANCE
        )
    });
    format!(
        "{}\n#line 1 \"<instantiations>\"\n{}",
        translation.main(),
        lines.collect::<String>()
    )
}

/// Builds with clang, inside hiprtc or not. Each closure takes text and more options: `front` makes IR
/// of C++, `middle` of IR, and `back` makes code, for AMD of IR that is optimised
/// already. Sources are linked as IR, so that they are adapted as one.
fn build(
    translation: &Translation,
    (machine, role): (ir::Machine, Role<'_>),
    front: impl Fn(&str, &[&str]) -> Result<Vec<u8>>,
    middle: impl Fn(&str, &[&str]) -> Result<Vec<u8>>,
    back: impl FnOnce(&str) -> Result<Vec<u8>>,
) -> Result<Built> {
    let main = with_instantiations(translation);
    let (translated, refusals) = if translation.has_ptx {
        let preprocessed = front(&main, &ptx::PREPROCESS)?;
        ptx::translate(&String::from_utf8_lossy(&preprocessed), machine)
    } else {
        Default::default()
    };
    let (objects, libraries) = role.parts();
    let bitcode = (objects.iter().map(|it| &it.code)).chain(libraries.iter().map(|it| &it.bytes));
    let files = bitcode.map(|bytes| {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(bytes).map(|()| file.into_temp_path())
    });
    let files: io::Result<Vec<_>> = files.collect();
    let files = files.map_err(|error| Error::io("write the linker's input", error))?;
    let paths: Vec<_> = files.iter().map(|path| path.to_string_lossy()).collect();
    let links = (paths.iter()).flat_map(|path| ["-Xclang", "-mlink-bitcode-file", "-Xclang", path]);
    let module = front(&translated.unwrap_or(main), &Vec::from_iter(links))?;
    let module = String::from_utf8_lossy(&module);
    if let Role::Part = role {
        let unchanged = [["-c", "-emit-llvm"], ir::AS_IT_IS].concat();
        let code = middle(&ir::linkable(&module), &unchanged)?;
        return Ok(Object {
            code,
            refusals,
            ..Object::default()
        }
        .into());
    }

    let mut adapted = ir::adapt(&module, machine);
    // A library was built for whole wavefronts.
    if libraries.is_empty() {
        adapted = ir::ensure_progress(adapted, |module| {
            middle(module, &["-O1", "-S", "-emit-llvm"])
        })?;
    } else if let Some((one, other)) = ir::two_processors(&module) {
        let message = format!(
            "cannot link code for {one} with code for {other}: give the library that was built for this GPU"
        );
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let code = match machine {
        ir::Machine::Amd => middle(&adapted, &["-O3", "-S", "-emit-llvm"]).and_then(|optimised| {
            let guarded = ir::guard_joins(&String::from_utf8_lossy(&optimised));
            back(&guarded)
        }),
        _ => back(&adapted),
    };
    let code = code.map_err(|error| refusals.and(objects).explain(error))?;
    finish(&code, &module, translation).map(Built::from)
}

/// Makes an image of what clang built from `module`.
fn finish(code: &[u8], module: &str, translation: &Translation) -> Result<Image> {
    let names = translation.source().instantiations();
    let instances =
        ir::instances(module).filter_map(|(index, symbol)| Some((names.get(index)?, symbol)));
    Ok(
        instances.fold(Image::parse(code)?, |image, (name, symbol)| {
            image.with_alias(name, symbol)
        }),
    )
}

/// Fails if PTX uses a function or a variable that neither it nor the driver has.
fn refuse_undefined(ptx: &[u8]) -> Result<()> {
    const DRIVERS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];
    let is_device_runtime = |name: &str| {
        let rest = name.trim_start_matches('_').strip_prefix("cuda");
        rest.is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    let ptx = String::from_utf8_lossy(ptx);
    let declarations = ptx
        .lines()
        .filter_map(|line| line.strip_prefix(".extern ."))
        .filter(|rest| !rest.starts_with("shared"));
    let mut names = declarations.filter_map(|rest| {
        let rest = rest
            .split_once('[')
            .filter(|_| !rest.starts_with("func"))
            .map_or(rest, |it| it.0);
        rest.trim_end_matches(['(', ')', ';', ' '])
            .rsplit([' ', ')'])
            .next()
    });
    names
        .find(|name| !DRIVERS.contains(name) && !is_device_runtime(name))
        .map_or(Ok(()), |name| Err(Error::undefined(name)))
}
