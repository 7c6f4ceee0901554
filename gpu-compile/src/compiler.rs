//! Chooses a compiler for a target, and consults the cache.

use std::cell::Cell;
use std::path::PathBuf;

use gpu_image::{Image, Source, Target};

use crate::cache::{Cache, Key};
use crate::gpu::{clang::Clang, hiprtc, nvrtc};
use crate::host::Toolchain;
use crate::link::{self, Built, Library, Role};
use crate::prepare::{self, Extent, Gathered, Translation};
use crate::{Error, ErrorKind, Result};

/// Compiles sources for one target.
///
/// ```
/// use gpu_compile::{Compiler, Source, Target};
///
/// let source = Source::new("template <class T> __global__ void set(T* x) { *x = VALUE; }")
///     .define("VALUE", 7)
///     .instantiate("set<short>");
/// let image = Compiler::new(Target::host()).compile(&source)?;
/// assert!(image.find_kernel("set<short>").is_ok());
/// # Ok::<(), gpu_compile::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Compiler {
    target: Target,
    driver_version: Option<u32>,
    clang: Option<PathBuf>,
    keep_ptx: bool,
    extent: Extent,
    describes: bool,
}

/// What `gpu-core` needs of a compilation.
#[doc(hidden)]
#[derive(Debug)]
pub struct Compiled {
    /// With its headers as they were read.
    pub source: Source,
    pub image: Image,
    /// The PTX that a cubin was made from.
    pub ptx: Option<Image>,
}

impl Compiler {
    /// A compiler for code that runs on `target`. Nothing is loaded yet.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            driver_version: None,
            clang: None,
            keep_ptx: false,
            extent: Extent::Written,
            describes: false,
        }
    }

    /// Makes only code that this CUDA driver can load. The version is as `cuDriverGetVersion`
    /// gives it: 12040 is 12.4.
    pub fn driver_version(mut self, version: u32) -> Self {
        self.driver_version = Some(version);
        self
    }

    /// Uses this clang, a name on `PATH` or a path, whatever else is installed.
    pub fn clang(mut self, program: impl Into<PathBuf>) -> Self {
        self.clang = Some(program.into());
        self
    }

    /// Compiles `source`, or takes the image from the cache without loading a compiler.
    pub fn compile(&self, source: &Source) -> Result<Image> {
        let image = self.images(&prepare::gather(source)?)?.into_iter().next();
        image.ok_or_else(|| Error::new(ErrorKind::Compile, "the compiler gave no code"))
    }

    /// Like `compile`. It is for `gpu-core`.
    #[doc(hidden)]
    pub fn compile_to_load(&self, source: &Source) -> Result<Compiled> {
        let compiler = Self {
            keep_ptx: matches!(self.target, Target::Nvidia(_)),
            ..self.clone()
        };
        let gathered = prepare::gather(source)?;
        let mut images = compiler.images(&gathered)?.into_iter();
        let none = || Error::new(ErrorKind::Compile, "the compiler gave no code");
        let whole = (gathered.folders.iter()).fold(gathered.source, Source::include_dir);
        Ok(Compiled {
            source: source.libraries().iter().fold(whole, Source::link_library),
            image: images.next().ok_or_else(none)?,
            ptx: images.next(),
        })
    }

    /// Compiles only the kernels that a source instantiates, to load beside the others. If they would
    /// then have their own copy of a variable, the image has them among its omissions too.
    #[doc(hidden)]
    pub fn instances_alone(self) -> Self {
        Self {
            extent: Extent::Instances,
            ..self
        }
    }

    /// Adds the instances that the source launches, and keeps the PTX beside a cubin, for GPUs later
    /// than the target.
    #[doc(hidden)]
    pub fn with_launches(self) -> Self {
        Self {
            keep_ptx: true,
            extent: Extent::Launched,
            ..self
        }
    }

    /// Makes a CPU image that is only to be read, for its debug information.
    #[cfg(feature = "typed")]
    pub(crate) fn describing(self) -> Self {
        Self {
            describes: true,
            ..self
        }
    }

    /// The images, best first.
    pub(crate) fn images(&self, gathered: &Gathered) -> Result<Vec<Image>> {
        let source = &gathered.source;
        let Some(cache) = Cache::from_environment() else {
            return self.compile_afresh(gathered);
        };
        let settings = (
            self.target,
            self.driver_version,
            self.keep_ptx,
            self.extent,
            self.describes,
        );
        let key = Key::new((
            prepare::FINGERPRINT,
            settings,
            self.identity(gathered),
            &gathered.libraries,
            source,
        ));
        if let Some(images) = cache.load(&key, source) {
            #[cfg(feature = "tracing")]
            tracing::debug!(source = source.file_name(), target = %self.target, "kernel cache hit");
            return Ok(images);
        }
        Ok(cache.store(&key, source, self.compile_afresh(gathered)?))
    }

    /// Changes when any compiler that might be chosen does. It loads and runs nothing.
    fn identity(&self, gathered: &Gathered) -> Vec<String> {
        let mut identity = match self.target {
            Target::Nvidia(_) if self.clang.is_none() => {
                nvrtc::identity(self.driver_version, &gathered.folders)
            }
            Target::Amd(_) if self.clang.is_none() => hiprtc::identity(),
            Target::Cpu(_) => return self.host().iter().map(Toolchain::identity).collect(),
            _ => Vec::new(),
        };
        identity.extend(
            Clang::find(self.clang.as_deref())
                .iter()
                .map(Clang::identity),
        );
        identity
    }

    fn host(&self) -> Result<Toolchain> {
        let native = self.target.to_string().starts_with(std::env::consts::ARCH);
        if native && self.clang.is_none() {
            return Toolchain::find();
        }
        let clang =
            Clang::find(self.clang.as_deref()).map_err(|reason| self.no_compiler(&[reason]))?;
        Ok(Toolchain::at(clang.program()))
    }

    fn compile_afresh(&self, gathered: &Gathered) -> Result<Vec<Image>> {
        #[cfg(feature = "tracing")]
        tracing::debug!(source = gathered.source.file_name(), target = %self.target, "compiling");
        let build = |source: &Source, extent, role: Role<'_>| {
            self.build(source, &gathered.folders, extent, role)
        };
        let (first, linked) = gathered.source.clone().unlink();
        let is_ours = |library: &Library| library.is_for(&self.target);
        let (libraries, others): (Vec<_>, Vec<_>) =
            gathered.libraries.iter().cloned().partition(is_ours);
        let built = if linked.is_empty() && libraries.is_empty() {
            build(&first, self.extent, Role::Alone)
        } else {
            let has_volatile = linked.iter().chain([&first]).any(|source| {
                let texts = source
                    .headers()
                    .chain(source.defines())
                    .map(|(_, text)| text);
                texts
                    .chain([source.text()])
                    .any(|text| text.contains("volatile"))
            });
            let marked = |source: Source| source.define(link::MACRO, has_volatile);
            let mut objects = Vec::new();
            for source in linked {
                objects.extend(build(&marked(source), Extent::Linked, Role::Part)?.object);
            }
            build(
                &marked(first),
                self.extent,
                Role::Whole(&objects, &libraries),
            )
        };
        built.map(|built| built.images).map_err(|error| {
            let notes = others
                .iter()
                .map(|it| format!("\nnote: {} has no code for {}", it.name, self.target));
            let log = error.log().unwrap_or_default().to_owned() + &notes.collect::<String>();
            error.with_log(log.trim_start_matches('\n'))
        })
    }

    fn build(
        &self,
        source: &Source,
        folders: &[PathBuf],
        extent: Extent,
        role: Role<'_>,
    ) -> Result<Built> {
        let has_second_choice = Cell::new(false);
        let build = |choice| {
            prepare::build(source, &self.target, extent, |translation| {
                match self.target {
                    Target::Cpu(_) => {
                        self.host()?
                            .compile(translation, &self.target, role, self.describes)
                    }
                    _ => self.compile_for_gpu(translation, role, |nvrtc| {
                        let toolkits = nvrtc.toolkits(translation, folders);
                        has_second_choice.set(toolkits.len() > 1);
                        toolkits.into_iter().nth(choice).flatten()
                    }),
                }
            })
        };
        let lacks = |built: &Result<Built>| match built {
            Ok(built) => (built.images.iter().take(1).flat_map(Image::omissions))
                .filter(|(_, reason)| *reason != prepare::NO_INSTANCE)
                .count(),
            Err(_) => usize::MAX,
        };
        let first = build(0);
        let second = (has_second_choice.get() && lacks(&first) > 0).then(|| build(1));
        second
            .filter(|second| lacks(second) < lacks(&first))
            .unwrap_or(first)
    }

    fn compile_for_gpu(
        &self,
        translation: &Translation,
        role: Role<'_>,
        toolkit: impl Fn(&nvrtc::Nvrtc) -> Option<PathBuf>,
    ) -> Result<Built> {
        let mut reasons = Vec::new();
        match self.target {
            _ if self.clang.is_some() => {}
            Target::Nvidia(arch) => match nvrtc::Nvrtc::open(arch, self.driver_version, role) {
                Ok(nvrtc) => {
                    let mut built = nvrtc.compile(translation, toolkit(&nvrtc).as_deref(), role)?;
                    built.images.truncate(if self.keep_ptx { 2 } else { 1 });
                    return Ok(built);
                }
                Err(reason) => reasons.push(reason),
            },
            Target::Amd(arch) => match hiprtc::Hiprtc::open(arch) {
                Ok(hiprtc) => return hiprtc.compile(translation, role),
                Err(reason) => reasons.push(reason),
            },
            other => {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    format!("cannot compile for {other}"),
                ));
            }
        }
        if let (Target::Nvidia(_), [library, ..]) = (self.target, role.parts().1) {
            let message = format!(
                "linking {} needs NVRTC and nvJitLink (the CUDA toolkit, or the nvidia-cuda-nvrtc and nvidia-nvjitlink wheels)",
                library.name
            );
            return Err(Error::new(ErrorKind::NoCompiler, message).with_log(reasons.join("\n")));
        }
        let clang = Clang::find(self.clang.as_deref());
        match clang.and_then(|clang| clang.for_target(self.target, self.driver_version)) {
            Ok(clang) => clang.compile(translation, role),
            Err(reason) => {
                reasons.push(reason);
                Err(self.no_compiler(&reasons))
            }
        }
    }

    fn no_compiler(&self, reasons: &[String]) -> Error {
        let install = match self.target {
            _ if self.clang.is_some() => "clang and lld",
            Target::Nvidia(_) => {
                "NVRTC (the CUDA toolkit, or the nvidia-cuda-nvrtc wheel) or clang"
            }
            Target::Amd(_) => "hiprtc (ROCm 6.3 or later), or clang and lld",
            _ => "clang and lld",
        };
        let message = format!(
            "no compiler for {}: install {install}\n- {}",
            self.target,
            reasons.join("\n- ")
        );
        Error::new(ErrorKind::NoCompiler, message)
    }
}
