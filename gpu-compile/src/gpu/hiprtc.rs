//! AMD's run-time compiler.
//!
//! Its built-in header is turned off. That header has 64-lane warps and differs between releases,
//! and reading it takes most of a small kernel's compile time. ROCm's math library is still linked.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;
use std::sync::{Mutex, OnceLock, PoisonError};

use gpu_dylib::Search;
use gpu_image::{AmdArch, Target};
use hip_sys::{Rtc, hiprtcProgram, hiprtcResult};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};

use super::{Strings, build, c_string, clang_options, code_object_option, rejected};
use crate::ir::{AS_IT_IS, Machine};
use crate::link::{Built, Role};
use crate::prepare::{MAIN, Translation};
use crate::process::file_identity;
use crate::{Error, ErrorKind, Result};

type Size = unsafe extern "C" fn(hiprtcProgram, *mut usize) -> hiprtcResult;
type Fetch = unsafe extern "C" fn(hiprtcProgram, *mut c_char) -> hiprtcResult;

gpu_dylib::table! {
    /// The compiler library behind hiprtc.
    struct Comgr {
        required {
            fn amd_comgr_get_isa_count(count: *mut usize) -> c_int;
            fn amd_comgr_get_isa_name(index: usize, name: *mut *const c_char) -> c_int;
        }
    }
}

/// A hiprtc that knows one GPU, or the generic target of its family.
pub(crate) struct Hiprtc {
    rtc: &'static Rtc,
    arch: AmdArch,
}

/// The state of every hiprtc that might be used.
pub(crate) fn identity() -> Vec<String> {
    let files = Rtc::files().into_iter().chain(["/etc/ld.so.cache".into()]);
    files.map(|file| file_identity(&file)).collect()
}

impl Hiprtc {
    pub(crate) fn open(gpu: AmdArch) -> Result<Self, String> {
        static KNOWN: OnceLock<Result<Vec<String>, String>> = OnceLock::new();
        let rtc = Rtc::open().map_err(|not_found| not_found.to_string())?;
        let path = rtc.library().path().display();
        if let Some(version) = rtc
            .version()
            .filter(|version| (version.major, version.minor) < (6, 3))
        {
            return Err(format!(
                "{path} is from HIP {version}, and compiling needs 6.3 or later"
            ));
        }
        // hiprtc 6.3 ends the process when it is given an architecture that it does not know.
        let known = KNOWN
            .get_or_init(|| known_processors(rtc))
            .as_ref()
            .map_err(Clone::clone)?;
        let generics = rtc
            .version()
            .is_some_and(|version| (version.major, version.minor) >= (6, 4));
        let mut choices = [Some(gpu), gpu.generic()].into_iter().flatten();
        let arch = choices
            .find(|arch| known.contains(&arch.processor()) && (generics || !arch.is_generic()));
        arch.map(|arch| Self { rtc, arch })
            .ok_or_else(|| format!("{path} does not know {}", gpu.processor()))
    }

    pub(crate) fn compile(&self, translation: &Translation, role: Role<'_>) -> Result<Built> {
        match self.compile_with(&["-D__GPU_ROCM_LIBRARIES"], translation, role) {
            // Debian's has no math library for generic targets, and says so only by what is undefined.
            Err(error) if self.arch.is_generic() && error.to_string().contains("symbol: __oc") => {
                self.compile_with(&["-nogpulib", "-mprintf-kind=buffered"], translation, role)
            }
            built => built,
        }
    }

    fn compile_with(
        &self,
        libraries: &[&'static str],
        translation: &Translation,
        role: Role<'_>,
    ) -> Result<Built> {
        // ROCm's compiler library keeps its options in globals.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

        let (rtc, target) = (self.rtc, Target::Amd(self.arch));
        let (arch, processor) = (
            format!("--offload-arch={target}"),
            format!("-mcpu={target}"),
        );
        let both = [
            &arch,
            code_object_option(self.arch.is_generic()),
            "--hiprtc-no-builtin-header",
            "-nogpuinc",
            "-nostdinc",
        ];
        let mut front = clang_options(translation);
        // hiprtc stops at IR when it sees the first of these, and clang obeys the second.
        let stop = ["-fgpu-rdc", "-fno-gpu-rdc"];
        front.extend(stop.iter().chain(libraries));
        if let Role::Whole(..) = role {
            // hiprtc would link everything a second time, and end the process when that fails.
            front.extend(["-Xclang", "-mno-link-builtin-bitcode-postopt"]);
        }
        let back = [
            "-w",
            "-x",
            "ir",
            "--target=amdgcn-amd-amdhsa",
            &processor,
            "-nogpulib",
        ];

        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let run = |text: &str, headers: &[(&str, &str)], options: &[&str]| {
            let program = Program::new(rtc, text, headers)?;
            let options = Strings::new(both.iter().chain(options))?;
            // SAFETY: the program is live, and the array has `count` C strings.
            let status = unsafe {
                (rtc.hiprtcCompileProgram)(
                    program.handle,
                    options.count(),
                    options.pointers.as_ptr(),
                )
            };
            if let Err(error) = program.check(status) {
                let log = program.fetch(rtc.hiprtcGetProgramLogSize, rtc.hiprtcGetProgramLog)?;
                let log = if log.is_empty() {
                    error.message().as_bytes()
                } else {
                    &log
                };
                return Err(rejected("hiprtc", translation, target, log));
            }
            Ok(program)
        };
        let headers: Vec<_> = translation.headers().collect();
        let as_ir =
            |program: Program| program.fetch(rtc.hiprtcGetBitcodeSize, rtc.hiprtcGetBitcode);
        build(
            translation,
            (Machine::Amd, role),
            |text, extra| as_ir(run(text, &headers, &[&front, extra].concat())?),
            |module, extra| as_ir(run(module, &[], &[&back[..], &stop, extra].concat())?),
            |module| {
                let program = run(module, &[], &[&back[..], &["-O3"], &AS_IT_IS].concat())?;
                let code = program.fetch(rtc.hiprtcGetCodeSize, rtc.hiprtcGetCode)?;
                refuse_undefined(&code).map(|()| code)
            },
        )
    }
}

/// hiprtc leaves an undefined name for the loader to find, which it never does.
fn refuse_undefined(code: &[u8]) -> Result<()> {
    let file = ElfFile64::<LittleEndian>::parse(code).ok();
    let symbols = file.iter().flat_map(|file| file.dynamic_symbols());
    let mut names = symbols
        .filter(|it| it.is_undefined())
        .filter_map(|it| it.name().ok());
    names
        .find(|name| !name.is_empty())
        .map_or(Ok(()), |name| Err(Error::undefined(name)))
}

/// Asks the compiler library that hiprtc itself uses. Loading any other would bring a second LLVM.
fn known_processors(rtc: &'static Rtc) -> Result<Vec<String>, String> {
    // Some builds load it only for their first program.
    drop(Program::new(rtc, "", &[]).map_err(|error| error.to_string())?);
    // The search takes a copy that is loaded already before any other.
    let loaded =
        Search::new("ROCm's compiler library", "GPU_COMGR_LIBRARY").names(match cfg!(windows) {
            true => ["amd_comgr_3.dll", "amd_comgr_2.dll"],
            false => ["libamd_comgr.so.3", "libamd_comgr.so.2"],
        });
    // SAFETY: it is part of ROCm, and the table follows its documented interface.
    let comgr = unsafe {
        Comgr::load(rtc.library()).or_else(|_| {
            loaded.open_with(|library| Comgr::load(&library).map_err(|missing| missing.to_string()))
        })
    };
    let comgr = comgr.map_err(|not_found| not_found.to_string())?;
    let mut count = 0;
    // SAFETY: the call writes one size.
    unsafe { (comgr.amd_comgr_get_isa_count)(&mut count) };
    let processors = (0..count).filter_map(|index| {
        let mut name = ptr::null();
        // SAFETY: on success `name` is a static C string.
        let name = unsafe {
            ((comgr.amd_comgr_get_isa_name)(index, &mut name) == 0).then(|| CStr::from_ptr(name))
        }?;
        Some(
            name.to_str()
                .ok()?
                .strip_prefix("amdgcn-amd-amdhsa--")?
                .to_owned(),
        )
    });
    Ok(processors.collect())
}

struct Program {
    rtc: &'static Rtc,
    handle: hiprtcProgram,
}

impl Program {
    fn new(rtc: &'static Rtc, main: &str, headers: &[(&str, &str)]) -> Result<Self> {
        let (names, texts) = (
            Strings::new(headers.iter().map(|header| header.0))?,
            Strings::new(headers.iter().map(|header| format!("{}\n", header.1)))?,
        );
        let (main, name) = (c_string(format!("{main}\n"))?, c_string(MAIN)?);
        let mut program = Self {
            rtc,
            handle: ptr::null_mut(),
        };
        // SAFETY: every pointer is to a C string, or an array of `count`, and hiprtc copies them.
        let status = unsafe {
            (rtc.hiprtcCreateProgram)(
                &mut program.handle,
                main.as_ptr(),
                name.as_ptr(),
                names.count(),
                texts.pointers.as_ptr(),
                names.pointers.as_ptr(),
            )
        };
        program.check(status)?;
        Ok(program)
    }

    fn check(&self, status: hiprtcResult) -> Result<()> {
        status.result().map_err(|status| {
            Error::new(
                ErrorKind::Compile,
                format!("hiprtc failed with {}", self.rtc.error_string(status)),
            )
        })
    }

    fn fetch(&self, size: Size, fetch: Fetch) -> Result<Vec<u8>> {
        let mut length = 0;
        // SAFETY: the program is live, and the second call writes as many bytes as the first gave,
        // and perhaps a NUL.
        unsafe {
            self.check(size(self.handle, &mut length))?;
            let mut bytes = vec![0u8; length + 1];
            self.check(fetch(self.handle, bytes.as_mut_ptr().cast()))?;
            bytes.truncate(length);
            Ok(bytes)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the program is live, and nothing uses it afterwards.
            unsafe { (self.rtc.hiprtcDestroyProgram)(&mut self.handle) };
        }
    }
}
