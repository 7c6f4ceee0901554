//! The build script helper.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use gpu_image::{Bundle, Image, Source, Target, Unit};

use crate::prepare::{self, Gathered};
use crate::{Compiler, Error, ErrorKind, Result};

/// `sm_80` is there because source often hides bfloat16 kernels from earlier targets.
const DEFAULT_GPUS: &[&str] = &[
    "sm_75", "sm_80", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201",
];

/// The variables that decide which compilers are found. `PATH` is left out: editors and shells
/// disagree on it, and would rebuild each other's work.
const VARIABLES: &[&str] = &[
    "GPU_TARGETS",
    "GPU_CXX",
    "GPU_CLANG",
    "GPU_NVRTC_LIBRARY",
    "GPU_NVJITLINK_LIBRARY",
    "GPU_HIPRTC_LIBRARY",
    "GPU_HIP_LIBRARY",
    "CUDA_PATH",
    "CUDA_HOME",
    "ROCM_PATH",
    "HIP_PATH",
];

/// Compiles `.cu` and `.hip` files into one bundle for many targets. It needs no GPU.
///
/// In `build.rs`:
///
/// ```no_run
/// fn main() -> gpu_compile::Result<()> {
///     gpu_compile::Build::new().file("kernels/saxpy.cu").compile("kernels")
/// }
/// ```
///
/// The program then loads it with
/// `device.load(include_bytes!(concat!(env!("OUT_DIR"), "/kernels.bundle")))`.
///
/// The bundle also holds the source, with the headers that it includes. A device that has no
/// image in the bundle compiles that at run time.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Build {
    inputs: Vec<Input>,
    targets: Vec<String>,
    defines: Vec<(String, String)>,
    include_dirs: Vec<PathBuf>,
    links: Vec<PathBuf>,
    fast_math: bool,
    clang: Option<PathBuf>,
    #[cfg(feature = "typed")]
    is_typed: bool,
}

#[derive(Debug, Clone)]
enum Input {
    File(PathBuf),
    Folder(PathBuf),
    Source(Source),
}

impl Build {
    /// A build with no sources yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file, as a translation unit of its own.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.inputs.push(Input::File(path.into()));
        self
    }

    /// Adds each `.cu` and `.hip` file that is directly in this folder.
    pub fn folder(mut self, path: impl Into<PathBuf>) -> Self {
        self.inputs.push(Input::Folder(path.into()));
        self
    }

    /// Adds a source that has settings of its own, such as template instantiations.
    ///
    /// ```no_run
    /// # use gpu_compile::{Build, Source};
    /// let source = Source::from_file("kernels/reduce.cu")?.instantiate("reduce<float, 256>");
    /// Build::new().source(source).compile("kernels")?;
    /// # Ok::<(), gpu_compile::Error>(())
    /// ```
    pub fn source(mut self, source: Source) -> Self {
        self.inputs.push(Input::Source(source));
        self
    }

    /// Adds targets, such as `sm_90`, `gfx942` or `x86_64-v3`.
    ///
    /// With none, the targets are `sm_75`, `sm_80`, `gfx90a`, `gfx942`, `gfx1030`, `gfx1100`,
    /// `gfx1201` and the CPU that Cargo builds for. Whoever builds the crate can replace either
    /// list by setting `GPU_TARGETS` to names with commas between them.
    pub fn targets(mut self, targets: impl IntoIterator<Item = impl ToString>) -> Self {
        self.targets
            .extend(targets.into_iter().map(|target| target.to_string()));
        self
    }

    /// Defines a macro in every source that does not set it itself.
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.defines.push((name.into(), value.to_string()));
        self
    }

    /// Adds a folder where `#include` looks.
    pub fn include_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.include_dirs.push(folder.into());
        self
    }

    /// Links every source with a `.cu` or `.hip` file, or with a [library](Source::link_library).
    pub fn link(mut self, path: impl Into<PathBuf>) -> Self {
        self.links.push(path.into());
        self
    }

    /// Allows faster and less exact floating-point code in every source.
    pub fn fast_math(mut self, on: bool) -> Self {
        self.fast_math = on;
        self
    }

    /// Uses this clang for every target, so that any machine that has it makes the same bytes.
    pub fn clang(mut self, program: impl Into<PathBuf>) -> Self {
        self.clang = Some(program.into());
        self
    }

    /// Makes [`compile`](Self::compile) write `NAME.rs` too, whose `Kernels` has a function for each
    /// kernel, so that a wrong argument is a compile error. It needs g++ or clang.
    ///
    /// ```no_run
    /// gpu_compile::Build::new().folder("kernels").typed(true).compile("kernels")?;
    /// // The program has `mod kernels { include!(concat!(env!("OUT_DIR"), "/kernels.rs")); }`.
    /// # Ok::<(), gpu_compile::Error>(())
    /// ```
    #[cfg(feature = "typed")]
    pub fn typed(mut self, on: bool) -> Self {
        self.is_typed = on;
        self
    }

    /// The Rust module for a bundle of this build, and a sentence on each kernel that it lacks. `bytes`
    /// is an expression for the bundle's. It is for build tools.
    #[doc(hidden)]
    #[cfg(feature = "typed")]
    pub fn module(&self, bundle: &Bundle, bytes: &str) -> Result<(String, Vec<String>)> {
        let compiler = Compiler::new(Target::host()).with_launches().describing();
        let compiler = self.clang.iter().fold(compiler, Compiler::clang);
        let mut described = Vec::new();
        for source in self.gather()? {
            described.extend(compiler.images(&source)?);
        }
        crate::typed::module(bundle, &described, bytes)
    }

    /// Writes `NAME.bundle` in Cargo's `OUT_DIR`, and tells Cargo when to run the script again.
    ///
    /// A target whose compiler is missing is left to the embedded source, with a warning.
    pub fn compile(&self, name: &str) -> Result<()> {
        if name.is_empty() || name.contains(['/', '\\']) {
            let message =
                format!("cannot name a bundle {name:?}: give a file's name, with no folder");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let Some(out) = env::var_os("OUT_DIR") else {
            let message = "OUT_DIR is not set: outside a build script, call `Build::bundle`";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };
        let sources = self.gather()?;
        let named = self.inputs.iter().filter_map(|input| match input {
            Input::File(path) | Input::Folder(path) => Some(path),
            Input::Source(_) => None,
        });
        for path in named.chain(sources.iter().flat_map(|source| &source.files)) {
            println!("cargo::rerun-if-changed={}", path.display());
        }
        for variable in VARIABLES {
            println!("cargo::rerun-if-env-changed={variable}");
        }

        let chosen = env::var("GPU_TARGETS")
            .ok()
            .filter(|names| !names.trim().is_empty());
        let names = chosen.map(|names| {
            names
                .split([',', ';', ' '])
                .filter(|name| !name.is_empty())
                .map(Into::into)
                .collect()
        });
        let targets = parse(&names.unwrap_or_else(|| self.target_names()))?;
        let mut warned = Vec::new();
        let bundle = self.assemble(sources, &targets, |target, error| {
            if !warned.contains(&target) {
                warned.push(target);
                let reason = error.message().lines().next().unwrap_or_default();
                println!("cargo::warning={target} will be compiled at run time, from the embedded source ({reason})");
            }
            Ok(())
        })?;
        let name = name.trim_end_matches(".bundle");
        let warn = |warnings: Vec<String>| {
            for warning in warnings {
                println!("cargo::warning={}", warning.replace('\n', " "));
            }
        };
        let write = |ending: &str, bytes: &[u8]| {
            let path = Path::new(&out).join(format!("{name}.{ending}"));
            fs::write(&path, bytes)
                .map_err(|error| Error::io(format_args!("write {}", path.display()), error))
        };
        warn(omissions(&bundle));
        #[cfg(feature = "typed")]
        if self.is_typed {
            let (module, warnings) = self.module(
                &bundle,
                &format!("include_bytes!({:?})", format!("{name}.bundle")),
            )?;
            warn(warnings);
            write("rs", module.as_bytes())?;
        }
        write("bundle", &bundle.to_bytes())
    }

    /// Compiles for every target, and prints nothing. A missing compiler is an error here.
    ///
    /// ```
    /// use gpu_compile::{Build, Source, Target};
    ///
    /// let source = Source::new("__global__ void clear(int* x) { x[threadIdx.x] = 0; }");
    /// let bundle = Build::new().source(source).targets([Target::host()]).bundle()?;
    /// assert_eq!(bundle.units()[0].images().len(), 1);
    /// # Ok::<(), gpu_compile::Error>(())
    /// ```
    pub fn bundle(&self) -> Result<Bundle> {
        self.assemble(self.gather()?, &parse(&self.target_names())?, |_, error| {
            Err(error)
        })
    }

    fn target_names(&self) -> Vec<String> {
        if !self.targets.is_empty() {
            return self.targets.clone();
        }
        let arch = env::var("CARGO_CFG_TARGET_ARCH").unwrap_or_else(|_| env::consts::ARCH.into());
        let cpus: &[&str] = match arch.as_str() {
            "x86_64" => &["x86_64", "x86_64-v3"],
            "aarch64" => &["aarch64"],
            _ => &[],
        };
        DEFAULT_GPUS
            .iter()
            .chain(cpus)
            .map(|&name| name.into())
            .collect()
    }

    fn gather(&self) -> Result<Vec<Gathered>> {
        let mut sources = Vec::new();
        for input in &self.inputs {
            match input {
                Input::File(path) => sources.push(Source::from_file(path)?),
                Input::Source(source) => sources.push(source.clone()),
                Input::Folder(folder) => {
                    for path in sources_in(folder)? {
                        sources.push(Source::from_file(path)?);
                    }
                }
            }
        }
        if sources.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "nothing to build: add a file, a folder or a source",
            ));
        }
        let gather = |mut source: Source| {
            for path in &self.links {
                source = match is_source(path) {
                    true => source.link(Source::from_file(path)?),
                    false => source.link_library(path),
                };
            }
            let (first, linked) = source.unlink();
            let linked = linked.iter().map(|source| self.configure(source));
            prepare::gather(&linked.fold(self.configure(&first), Source::link))
        };
        sources.into_iter().map(gather).collect()
    }

    fn configure(&self, own: &Source) -> Source {
        let shared = self
            .defines
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        let source = own.clone().fast_math(self.fast_math || own.is_fast_math());
        let source = shared
            .chain(own.defines())
            .fold(source, |source, (name, value)| source.define(name, value));
        self.include_dirs.iter().fold(source, Source::include_dir)
    }

    fn assemble(
        &self,
        sources: Vec<Gathered>,
        targets: &[Target],
        mut no_compiler: impl FnMut(Target, Error) -> Result<()>,
    ) -> Result<Bundle> {
        let jobs = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok());
        let jobs = jobs
            .or(thread::available_parallelism().ok())
            .map_or(1, usize::from);
        let mut units = Vec::new();
        for source in sources {
            let mut images = Vec::new();
            for batch in targets.chunks(jobs) {
                for (&target, compiled) in batch.iter().zip(self.compile_at_once(&source, batch)) {
                    match compiled {
                        Ok(compiled) => images.extend(compiled),
                        Err(error) if error.kind() == ErrorKind::NoCompiler => {
                            no_compiler(target, error)?
                        }
                        Err(error) => return Err(error),
                    }
                }
            }
            units.push(Unit::new(Some(source.source), images));
        }
        Ok(Bundle::new(units))
    }

    fn compile_at_once(&self, source: &Gathered, targets: &[Target]) -> Vec<Result<Vec<Image>>> {
        let compile = |target| {
            let compiler = Compiler::new(target).with_launches();
            self.clang
                .iter()
                .fold(compiler, Compiler::clang)
                .images(source)
        };
        thread::scope(|scope| {
            let spawn = |&target: &Target| {
                thread::Builder::new()
                    .stack_size(8 << 20)
                    .spawn_scoped(scope, move || compile(target))
            };
            let threads: Vec<_> = targets.iter().map(spawn).collect();
            let finished = threads.into_iter().map(|thread| {
                let thread = thread.map_err(|error| Error::io("start a thread", error))?;
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            finished.collect()
        })
    }
}

/// A sentence on each kernel that some image lacks. It is for `gpu build` too.
#[doc(hidden)]
pub fn omissions(bundle: &Bundle) -> Vec<String> {
    let mut warnings = Vec::new();
    for unit in bundle.units() {
        let mut lacking = BTreeMap::<_, (_, Vec<_>)>::new();
        for image in unit.images() {
            for (name, reason) in image.omissions() {
                let targets = &mut lacking.entry(name).or_insert((reason, Vec::new())).1;
                targets.push(image.target().to_string());
                targets.dedup();
            }
        }
        let file = unit.source().map_or("", Source::file_name);
        warnings.extend(lacking.iter().map(|(name, (reason, targets))| match *reason {
            prepare::NO_INSTANCE => format!(
                "{file}: the template `{name}` has no instance, so each is compiled at run time; instantiate those that you need"
            ),
            _ => format!("{file}: `{name}` cannot be built for {}: {reason}", targets.join(", ")),
        }));
    }
    warnings
}

fn parse(names: &[String]) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for name in names {
        let target = name.parse()?;
        if !targets.contains(&target) {
            targets.push(target);
        }
    }
    Ok(targets)
}

fn is_source(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    ending.eq_ignore_ascii_case("cu") || ending.eq_ignore_ascii_case("hip")
}

fn sources_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        listed.map_err(|error| Error::io(format_args!("list {}", folder.display()), error))?;
    paths.retain(|path| {
        // Editors and archivers leave hidden files with the same ending.
        let hidden = path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !hidden && path.is_file() && is_source(path)
    });
    paths.sort_unstable();
    if paths.is_empty() {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            format!("{} holds no .cu or .hip file", folder.display()),
        ));
    }
    Ok(paths)
}
