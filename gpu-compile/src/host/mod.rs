//! Builds CPU images with g++ or clang++.
//!
//! The source is preprocessed, rewritten into plain C++, and linked as a shared object that needs
//! no system header, C++ library or start file. So one clang builds every CPU target, and builds it
//! the same on any machine.

mod edges;
mod guard;
pub(crate) mod options;
mod places;
pub(crate) mod rewrite;
mod table;
mod tokens;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use gpu_image::{Source, Target};

use crate::link::{Built, Object, Role};
use crate::prepare::Translation;
use crate::process::{file_identity, find_program, run};
use crate::{Error, ErrorKind, Result, ir};
use edges::{Flat, Sites};
use options::Family;
pub(crate) use table::NEEDS_INITIALISING;

const VARIABLE: &str = "GPU_CXX";

/// A C++ compiler for the CPU.
#[derive(Debug, Clone)]
pub(crate) struct Toolchain {
    program: PathBuf,
}

impl Toolchain {
    /// The compiler that `GPU_CXX` names, else clang++, else g++.
    pub(crate) fn find() -> Result<Self> {
        if let Some(name) = env::var_os(VARIABLE).filter(|name| !name.is_empty()) {
            return Self::named(name);
        }
        let versioned = |name| {
            (12..=40)
                .rev()
                .map(move |version| format!("{name}-{version}"))
        };
        let names = versioned("clang++")
            .chain(["clang++".into(), "g++".into()])
            .chain(versioned("g++"));
        let names: Vec<_> = names.chain(["c++".into()]).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        find_program(&names).map(Self::at).ok_or_else(|| {
            let message = format!(
                "no C++ compiler on PATH to build kernels for the CPU: install g++ (12 or later) or \
                 clang++, or set {VARIABLE} to one"
            );
            Error::new(ErrorKind::NoCompiler, message)
        })
    }

    fn named(name: OsString) -> Result<Self> {
        let path = Path::new(&name);
        let program = match name.to_str() {
            Some(name) if path.components().count() == 1 => find_program(&[name]),
            // Absolute, since the compiler runs in another folder.
            _ => std::path::absolute(path).ok().filter(|path| path.is_file()),
        };
        program.map(Self::at).ok_or_else(|| {
            let message = format!(
                "{VARIABLE} names `{}`, which is not a program: install g++ (12 or later) or clang++, \
                 and set {VARIABLE} to its name or path",
                path.display()
            );
            Error::new(ErrorKind::NoCompiler, message)
        })
    }

    /// The g++ or clang at this path.
    pub(crate) fn at(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
        }
    }

    /// Changes whenever the compiler does. Runs nothing.
    pub(crate) fn identity(&self) -> String {
        file_identity(&self.program)
    }

    pub(crate) fn compile(
        &self,
        translation: &Translation,
        target: &Target,
        role: Role<'_>,
        describes: bool,
    ) -> Result<Built> {
        // The staged folder's name must not reach the image through `__FILE__`.
        const SOURCE: &str = "./__gpu_kernels.cpp";
        const PREPROCESSED: &str = "__gpu_kernels.ii";
        const MODULE: &str = "__gpu_kernels.ll";
        const OBJECT: &str = "__gpu_kernels.o";
        const LINKED: &str = "__gpu_kernels.so";

        let (folder, source) = (translation.stage()?, translation.source());
        let (staged, family) = (folder.path(), self.family()?);
        let mut common = options::common(family, target, &self.program)?;
        common.push(translation.standard);
        let command = || {
            let mut command = Command::new(&self.program);
            command.current_dir(staged).args(&common).env("LC_ALL", "C");
            // These would add headers that the cache key does not cover.
            command.env_remove("CPATH").env_remove("CPLUS_INCLUDE_PATH");
            command
        };
        let main = with_instantiations(translation);
        fs::write(staged.join(SOURCE), main).map_err(scratch_failed)?;
        let preprocessed = self.run(command().args(["-I./", "-E", "-xc++", SOURCE]), source)?;

        let preprocessed = String::from_utf8_lossy(&preprocessed);
        let mut rewritten = rewrite::rewrite(&preprocessed, family, false)?;
        fs::write(staged.join(options::SCRIPT_NAME), options::SCRIPT).map_err(scratch_failed)?;
        let link = options::link(family, source);
        let (objects, libraries) = role.parts();
        let inputs =
            (objects.iter().map(|it| &it.code)).chain(libraries.iter().map(|it| &it.bytes));
        let mut others = Vec::new();
        for (index, bytes) in inputs.enumerate() {
            others.push(format!("__gpu_linked_{index}.o"));
            fs::write(staged.join(&others[index]), bytes).map_err(scratch_failed)?;
        }
        let is_part = matches!(role, Role::Part);
        let last: Vec<_> = (others.iter().map(String::as_str))
            .chain(is_part.then_some("-c"))
            .collect();
        let build = |name: &str, text: &str, output: &str, extra: &[&str]| {
            fs::write(staged.join(name), text).map_err(scratch_failed)?;
            self.run(
                command().args([name, "-o", output]).args(&link).args(extra),
                source,
            )
        };
        if describes {
            let whole = if family == Family::Clang {
                "-fstandalone-debug"
            } else {
                "-femit-class-debug-always"
            };
            // What is left out for the CPU's sake would have no types.
            rewritten.inline_ptx = Default::default();
            rewritten.names.functions.clear();
            let linker = options::lld(&self.program)
                .filter(|_| family == Family::Clang)
                .map(|_| "-fuse-ld=lld");
            let extra = last
                .iter()
                .copied()
                .chain(["-O0", "-g", whole])
                .chain(linker);
            build(
                PREPROCESSED,
                &rewritten.text,
                LINKED,
                &Vec::from_iter(extra),
            )?;
        } else if family == Family::Clang {
            let module = build(PREPROCESSED, &rewritten.text, "-", &ir::OPTIONS)?;
            let module = ir::adapt(&String::from_utf8_lossy(&module), ir::Machine::Cpu);
            // Asked to link too, clang would start a second copy of itself, which takes 25 ms.
            let linker = options::lld(&self.program).or_else(|| find_program(&["ld.bfd"]));
            if let Some(linker) = linker.filter(|_| !is_part) {
                build(MODULE, &module, OBJECT, &["-c"])?;
                let mut linker = Command::new(linker);
                let is_arm = target.to_string() == "aarch64";
                linker.args(["-m", if is_arm { "aarch64linux" } else { "elf_x86_64" }]);
                self.run(
                    linker
                        .current_dir(staged)
                        .args([OBJECT, "-o", LINKED])
                        .args(&last)
                        .args(options::LINKER),
                    source,
                )?;
            } else {
                build(MODULE, &module, LINKED, &last)?;
            }
        } else {
            let mut flat = Flat::new(&rewritten.text);
            let explain = |flat: &Flat, error: Error| {
                let log = flat.explain(error.log().unwrap_or_default(), PREPROCESSED);
                error.with_log(log)
            };
            build(
                PREPROCESSED,
                &flat.text,
                LINKED,
                &[&last[..], &[edges::DUMP_OPTION]].concat(),
            )
            .map_err(|error| explain(&flat, error))?;
            let dump = fs::read(staged.join(edges::DUMP)).map_err(scratch_failed)?;
            let dump = String::from_utf8_lossy(&dump);
            let (mut sites, mut hooks) = (Sites::new(&dump), &[][..]);
            // Only embedded lines change, so the sites stay where they are.
            if rewritten.has_places && edges::has_volatile(&dump)
                || translation.is_linked_with_volatile()
            {
                rewritten = rewrite::rewrite(&preprocessed, family, true)?;
                (flat, hooks) = (Flat::new(&rewritten.text), &edges::HOOKS);
            }
            let mut again = !sites.is_empty() || !hooks.is_empty();
            while again {
                match build(
                    PREPROCESSED,
                    &sites.apply(&flat.text),
                    LINKED,
                    &[&last, hooks].concat(),
                ) {
                    Ok(_) => again = false,
                    Err(error) if sites.is_empty() => return Err(explain(&flat, error)),
                    Err(error) => sites.give_up(error.log().unwrap_or_default(), PREPROCESSED),
                }
            }
        }

        let linked = fs::read(staged.join(LINKED)).map_err(scratch_failed)?;
        if is_part {
            let (names, refusals) = (rewritten.names, rewritten.inline_ptx);
            return Ok(Object {
                code: linked,
                names,
                refusals,
                ..Object::default()
            }
            .into());
        }
        table::image(
            linked,
            target,
            (&rewritten, objects),
            source.instantiations(),
        )
        .map(Built::from)
    }

    fn family(&self) -> Result<Family> {
        let name = self
            .program
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let clang = name.starts_with("clang") || {
            let version = run(Command::new(&self.program).arg("--version"))?;
            String::from_utf8_lossy(&version.stdout).contains("clang")
        };
        Ok(if clang { Family::Clang } else { Family::Gcc })
    }

    fn run(&self, command: &mut Command, source: &Source) -> Result<Vec<u8>> {
        let output = run(command)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let message = format!(
            "{} could not compile {} for the CPU",
            self.program.display(),
            source.file_name()
        );
        Err(Error::new(ErrorKind::Compile, message)
            .with_log(String::from_utf8_lossy(&output.stderr)))
    }
}

/// Taking an address instantiates a template, and the pointer tells which symbol it became.
fn with_instantiations(translation: &Translation) -> String {
    let mut text = translation.main().to_owned();
    for (index, expression) in translation.source().instantiations().iter().enumerate() {
        let expression = expression.trim().trim_start_matches('&');
        text += &format!(
            "\n\n#line {} \"<instantiation>\"\nextern \"C\" {{ {} auto* {}{index} = &{expression}; }}\n",
            index + 1,
            rewrite::KEEP,
            ir::INSTANCE,
        );
    }
    text
}

fn scratch_failed(error: io::Error) -> Error {
    Error::new(
        ErrorKind::Io,
        format!("cannot use the compiler's temporary folder: {error}"),
    )
}
