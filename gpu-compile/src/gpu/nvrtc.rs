//! NVIDIA's run-time compiler.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use gpu_dylib::{Dylib, Search, Vendor};
use gpu_image::{Image, NvidiaArch, Target};

use super::nvjitlink::{self, Linker};
use super::{Strings, c_string, refuse_undefined, rejected};
use crate::link::{Built, Object, Role};
use crate::prepare::{MAIN, Translation};
use crate::process::file_identity;
use crate::{Error, ErrorKind, Result};

const OLDEST_MAJOR: u32 = 12;
const NEWEST_MAJOR: u32 = 13;

type Handle = *mut c_void;
type Status = c_int;
type Size = unsafe extern "C" fn(Handle, *mut usize) -> Status;
type Fetch = unsafe extern "C" fn(Handle, *mut c_char) -> Status;

gpu_dylib::table! {
    struct Api {
        required {
            fn nvrtcVersion(major: *mut c_int, minor: *mut c_int) -> Status;
            fn nvrtcGetErrorString(status: Status) -> *const c_char;
            fn nvrtcGetNumSupportedArchs(count: *mut c_int) -> Status;
            fn nvrtcGetSupportedArchs(archs: *mut c_int) -> Status;
            fn nvrtcCreateProgram(
                program: *mut Handle,
                text: *const c_char,
                name: *const c_char,
                count: c_int,
                texts: *const *const c_char,
                names: *const *const c_char,
            ) -> Status;
            fn nvrtcDestroyProgram(program: *mut Handle) -> Status;
            fn nvrtcAddNameExpression(program: Handle, expression: *const c_char) -> Status;
            fn nvrtcCompileProgram(program: Handle, count: c_int, options: *const *const c_char) -> Status;
            fn nvrtcGetLoweredName(program: Handle, expression: *const c_char, symbol: *mut *const c_char) -> Status;
            fn nvrtcGetProgramLogSize(program: Handle, size: *mut usize) -> Status;
            fn nvrtcGetProgramLog(program: Handle, log: *mut c_char) -> Status;
            fn nvrtcGetPTXSize(program: Handle, size: *mut usize) -> Status;
            fn nvrtcGetPTX(program: Handle, ptx: *mut c_char) -> Status;
            fn nvrtcGetCUBINSize(program: Handle, size: *mut usize) -> Status;
            fn nvrtcGetCUBIN(program: Handle, cubin: *mut c_char) -> Status;
        }
    }
}

/// An NVRTC that can make code for one GPU and its driver.
pub(crate) struct Nvrtc {
    api: Api,
    library: Dylib,
    version: (u32, u32),
    /// The GPU's architecture, or else the newest before it that this NVRTC knows.
    arch: NvidiaArch,
    /// Whether `arch` is the GPU's own, so that a cubin will load.
    exact: bool,
    linker: Option<Linker>,
}

/// The state of every NVRTC and toolkit that might be used.
pub(crate) fn identity(driver: Option<u32>, folders: &[PathBuf]) -> Vec<String> {
    let mut files = search(driver).files();
    let toolkits = files
        .iter()
        .filter_map(|library| toolkit_folder(library, folders));
    files.extend(
        toolkits
            .map(|folder| folder.join("cuda_fp16.h"))
            .collect::<Vec<_>>(),
    );
    files.extend((OLDEST_MAJOR..=NEWEST_MAJOR).flat_map(nvjitlink::files));
    // The loader also finds libraries through its cache.
    files.push("/etc/ld.so.cache".into());
    files.iter().map(|file| file_identity(file)).collect()
}

fn search(driver: Option<u32>) -> Search {
    let majors = (OLDEST_MAJOR
        ..=driver
            .map_or(0, |driver| driver / 1000)
            .clamp(NEWEST_MAJOR, 99))
        .rev();
    let name = |major| {
        if cfg!(windows) {
            format!("nvrtc64_{major}0_0.dll")
        } else {
            format!("libnvrtc.so.{major}")
        }
    };
    let names = majors
        .map(name)
        .chain(cfg!(unix).then(|| "libnvrtc.so".to_owned()));
    Search::new("NVRTC", "GPU_NVRTC_LIBRARY")
        .vendor(Vendor::Nvidia)
        .names(names)
}

/// The CUDA headers among the source's own folders, or installed with this NVRTC.
fn toolkit_folder(library: &Path, folders: &[PathBuf]) -> Option<PathBuf> {
    let real = library.canonicalize().ok()?;
    let installed = ["include", "../cuda_runtime/include", "../include"]
        .map(|folder| Some(real.parent()?.parent()?.join(folder)));
    let mut folders = folders
        .iter()
        .cloned()
        .chain(installed.into_iter().flatten());
    folders.find(|folder| folder.join("cuda_fp16.h").is_file())
}

impl Nvrtc {
    /// Prefers one that knows the GPU, then settles for PTX that the driver can finish.
    pub(crate) fn open(
        gpu: NvidiaArch,
        driver: Option<u32>,
        role: Role<'_>,
    ) -> Result<Self, String> {
        let (mut older, links) = (None, !matches!(role, Role::Alone));
        let accept = |library| match Self::accept(library, gpu, driver)? {
            nvrtc if nvrtc.exact && links => Ok(Self {
                linker: Some(Linker::open(&nvrtc.library, nvrtc.version)?),
                ..nvrtc
            }),
            nvrtc if nvrtc.exact => Ok(nvrtc),
            _ if links => Err(format!("it cannot link for {}", Target::Nvidia(gpu))),
            nvrtc => {
                older.get_or_insert(nvrtc);
                Err(String::new())
            }
        };
        // SAFETY: these are the names of NVIDIA's compiler.
        let found = unsafe { search(driver).open_with(accept) };
        found.or_else(|not_found| older.ok_or_else(|| not_found.to_string()))
    }

    fn accept(library: Dylib, gpu: NvidiaArch, driver: Option<u32>) -> Result<Self, String> {
        // SAFETY: the table follows NVRTC's documented interface.
        let api = unsafe { Api::load(&library) }.map_err(|missing| missing.to_string())?;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: each call writes ints, the last as many as the one before it gave.
        let known = unsafe {
            (api.nvrtcVersion)(&mut major, &mut minor);
            (api.nvrtcGetNumSupportedArchs)(&mut count);
            let mut known = vec![0; count.max(1) as usize];
            (api.nvrtcGetSupportedArchs)(known.as_mut_ptr());
            known
        };
        let (major, minor) = (major.unsigned_abs(), minor.unsigned_abs());
        if major < OLDEST_MAJOR {
            return Err(format!(
                "NVRTC {major}.{minor} is older than {OLDEST_MAJOR}.0"
            ));
        }
        let newest = known
            .iter()
            .map(|sm| sm.unsigned_abs())
            .filter(|&sm| sm != 0 && sm <= gpu.sm())
            .max();
        let newest = newest.ok_or_else(|| {
            format!(
                "NVRTC {major}.{minor} no longer supports {}",
                Target::Nvidia(gpu)
            )
        })?;
        let exact = newest == gpu.sm();
        // A cubin loads on any driver of its major version, but PTX on none older than itself.
        let needed = major * 1000 + if exact { 0 } else { minor * 10 };
        if let Some(driver) = driver.filter(|&driver| driver < needed) {
            return Err(format!(
                "NVRTC {major}.{minor} is newer than the driver, which is for CUDA {}.{}",
                driver / 1000,
                driver % 1000 / 10
            ));
        }

        // NVRTC asks the loader for this by name, which fails in a wheel unless it is loaded already.
        let builtins = Search::new("NVRTC's builtins", "GPU_NVRTC_BUILTINS_LIBRARY").names([
            match cfg!(windows) {
                true => format!("nvrtc-builtins64_{major}{minor}.dll"),
                false => format!("libnvrtc-builtins.so.{major}.{minor}"),
            },
        ]);
        // SAFETY: it is part of NVRTC. If it is elsewhere, NVRTC finds it or says so in its log.
        let _ = unsafe { builtins.beside(&library).open() };
        let arch = if exact {
            gpu
        } else {
            NvidiaArch::new(newest / 10, newest % 10)
        };
        Ok(Self {
            api,
            library,
            version: (major, minor),
            arch,
            exact,
            linker: None,
        })
    }

    /// The toolkit's headers to try, in order, where `None` stands for the embedded ones. Those
    /// compile faster and behave as on other targets, so they come first unless they cannot do.
    pub(crate) fn toolkits(
        &self,
        translation: &Translation,
        folders: &[PathBuf],
    ) -> Vec<Option<PathBuf>> {
        match toolkit_folder(self.library.path(), folders) {
            Some(toolkit) if translation.needs_toolkit() => vec![Some(toolkit), None],
            Some(toolkit) if !translation.toolkit_headers().is_empty() => vec![None, Some(toolkit)],
            _ => vec![None],
        }
    }

    /// A cubin if the GPU is known, then PTX unless the code is linked.
    pub(crate) fn compile(
        &self,
        translation: &Translation,
        toolkit: Option<&Path>,
        role: Role<'_>,
    ) -> Result<Built> {
        let compile = |extra| self.compile_with(extra, translation, toolkit, role);
        // Declaring the runtime API takes a fifth of a small kernel's time.
        if self.version >= (12, 4) && toolkit.is_none() && !translation.names_the_runtime {
            return compile(Some("--minimal")).or_else(|_| compile(None));
        }
        compile(None)
    }

    fn compile_with(
        &self,
        extra: Option<&str>,
        translation: &Translation,
        toolkit: Option<&Path>,
        role: Role<'_>,
    ) -> Result<Built> {
        let replaced = if toolkit.is_some() {
            translation.toolkit_headers()
        } else {
            &[]
        };
        let headers = || {
            translation
                .headers()
                .filter(|(name, _)| !replaced.iter().any(|replaced| replaced == name))
        };
        let (names, texts) = (
            Strings::new(headers().map(|header| header.0))?,
            Strings::new(headers().map(|header| header.1))?,
        );
        let (main, name) = (c_string(translation.main())?, c_string(MAIN)?);
        let expressions = Strings::new(translation.source().instantiations())?;
        let options = self.options(translation, toolkit).into_iter();
        let options = Strings::new(options.chain(extra.map(Vec::from)))?;

        let api = &self.api;
        let mut program = Program {
            api,
            handle: ptr::null_mut(),
        };
        // SAFETY: every pointer is to a C string, or an array of as many as its count, that
        // outlives the program.
        let status = unsafe {
            let (texts, count, names) = (
                texts.pointers.as_ptr(),
                names.count(),
                names.pointers.as_ptr(),
            );
            let created = (api.nvrtcCreateProgram)(
                &mut program.handle,
                main.as_ptr(),
                name.as_ptr(),
                count,
                texts,
                names,
            );
            program.check(created)?;
            for &expression in &expressions.pointers {
                program.check((api.nvrtcAddNameExpression)(program.handle, expression))?;
            }
            (api.nvrtcCompileProgram)(program.handle, options.count(), options.pointers.as_ptr())
        };
        if let Err(error) = program.check(status) {
            let log = program.fetch(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog)?;
            let compiler = format!("NVRTC {}.{}", self.version.0, self.version.1);
            let log = if log.len() > 1 {
                &log
            } else {
                error.message().as_bytes()
            };
            return Err(rejected(
                compiler,
                translation,
                Target::Nvidia(self.arch),
                log,
            ));
        }

        let ptx = program.fetch(api.nvrtcGetPTXSize, api.nvrtcGetPTX)?;
        let cubin = || program.fetch(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
        let (name, readable) = (translation.source().file_name(), Image::parse(&ptx)?);
        let mut images = match (role, &self.linker) {
            (Role::Whole(objects, libraries), Some(linker)) => {
                let own = cubin()?;
                let others = objects.iter().map(|it| (&*it.name, &*it.code));
                let cubins = [(name, &*own)].into_iter().chain(others);
                let linked =
                    Image::parse(&linker.link(Target::Nvidia(self.arch), cubins, libraries)?)?;
                let readable = objects.iter().flat_map(|it| &it.ptx).chain([&readable]);
                vec![readable.fold(linked, Image::with_kinds_from)]
            }
            (Role::Part, _) => {
                let (name, code, ptx) = (name.into(), cubin()?, Some(readable));
                return Ok(Object {
                    name,
                    code,
                    ptx,
                    ..Object::default()
                }
                .into());
            }
            _ => {
                refuse_undefined(&ptx)?;
                let cubin = self
                    .exact
                    .then(|| Ok::<_, Error>(Image::parse(&cubin()?)?))
                    .transpose()?;
                let cubin = cubin.map(|cubin| cubin.with_kinds_from(&readable));
                cubin.into_iter().chain([readable]).collect()
            }
        };
        for (name, &expression) in translation
            .source()
            .instantiations()
            .iter()
            .zip(&expressions.pointers)
        {
            let mut symbol = ptr::null();
            // SAFETY: on success `symbol` is a C string that lives as long as the program.
            let symbol = unsafe {
                program.check((api.nvrtcGetLoweredName)(
                    program.handle,
                    expression,
                    &mut symbol,
                ))?;
                CStr::from_ptr(symbol).to_string_lossy()
            };
            images = images
                .into_iter()
                .map(|image| image.with_alias(name, &*symbol))
                .collect();
        }
        Ok(Built {
            images,
            object: None,
        })
    }

    fn options(&self, translation: &Translation, toolkit: Option<&Path>) -> Vec<Vec<u8>> {
        let arch = Target::Nvidia(self.arch).to_string();
        let arch = format!(
            "--gpu-architecture={}",
            if self.exact {
                arch
            } else {
                arch.replace("sm_", "compute_")
            }
        );
        let mut options = vec![
            &arch,
            translation.standard,
            "--device-as-default-execution-space",
            "--device-int128",
            "-w",
        ];
        options.extend(
            translation
                .source()
                .is_fast_math()
                .then_some("--use_fast_math"),
        );
        options.extend(
            self.linker
                .is_some()
                .then_some("--relocatable-device-code=true"),
        );
        // The toolkit's headers include their neighbours. Otherwise that would only search the current folder.
        options.push(toolkit.map_or("--no-source-include", |_| "-D__GPU_TOOLKIT_HEADERS"));
        let folders = toolkit.into_iter().flat_map(|toolkit| {
            [
                "",
                "cccl",
                "../../cuda_cccl/include",
                "../../cuda_nvcc/include",
            ]
            .map(|folder| toolkit.join(folder))
        });
        let folders = folders
            .filter(|folder| folder.is_dir())
            .map(|folder| [b"--include-path=", folder.as_os_str().as_encoded_bytes()].concat());
        options.into_iter().map(Vec::from).chain(folders).collect()
    }
}

struct Program<'a> {
    api: &'a Api,
    handle: Handle,
}

impl Program<'_> {
    fn check(&self, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: NVRTC takes any number, and returns null or a static string.
        let name = unsafe {
            (self.api.nvrtcGetErrorString)(status)
                .as_ref()
                .map(|name| CStr::from_ptr(name))
        };
        Err(Error::new(
            ErrorKind::Compile,
            format!(
                "NVRTC failed with status {status}: {}",
                name.unwrap_or_default().to_string_lossy()
            ),
        ))
    }

    fn fetch(&self, size: Size, fetch: Fetch) -> Result<Vec<u8>> {
        let mut length = 0;
        // SAFETY: the program is live, and the second call writes as many bytes as the first gave.
        unsafe {
            self.check(size(self.handle, &mut length))?;
            let mut bytes = vec![0u8; length.max(1)];
            self.check(fetch(self.handle, bytes.as_mut_ptr().cast()))?;
            Ok(bytes)
        }
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the program is live, and nothing uses it afterwards.
            unsafe { (self.api.nvrtcDestroyProgram)(&mut self.handle) };
        }
    }
}
