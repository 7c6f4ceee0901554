//! Clang as a GPU compiler, with no vendor headers or libraries.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use gpu_image::{NvidiaArch, NvidiaScope, Target};

use super::{build, clang_options, code_object_option, refuse_undefined, rejected};
use crate::ir::{AS_IT_IS, Machine};
use crate::link::{Built, Role};
use crate::prepare::{MAIN, Translation};
use crate::process::{file_identity, find_program, run};
use crate::{Error, ErrorKind, Result};

const VARIABLE: &str = "GPU_CLANG";
/// The first with buffered printf and code object version 5.
const OLDEST: u32 = 17;
/// Unrolls a loop whose step is a variable, as nvcc does, although counting its trips takes a division.
const UNROLL_STRIDES: &str = "-scev-cheap-expansion-budget=40";

/// Each architecture, the oldest PTX that has it and our headers' instructions, and the CUDA
/// release that first loaded that PTX.
const PTX: &[(u32, u32, u32)] = &[
    (50, 64, 10010),
    (52, 64, 10010),
    (53, 64, 10010),
    (60, 64, 10010),
    (61, 64, 10010),
    (62, 64, 10010),
    (70, 64, 10010),
    (72, 64, 10010),
    (75, 65, 10020),
    (80, 78, 11080),
    (86, 78, 11080),
    (87, 78, 11080),
    (89, 78, 11080),
    (90, 80, 12000),
    (100, 87, 12080),
    (103, 88, 12090),
    (110, 90, 13000),
    (120, 87, 12080),
    (121, 88, 12090),
];

pub(crate) struct Clang {
    program: PathBuf,
}

/// A clang that knows one target.
pub(crate) struct Targeted {
    program: PathBuf,
    target: Target,
    /// For making IR of the source, and then code of the IR.
    options: [Vec<String>; 2],
}

impl Clang {
    /// The one given, else the one that `GPU_CLANG` names, else the newest on `PATH`.
    pub(crate) fn find(given: Option<&Path>) -> Result<Self, String> {
        let variable = env::var_os(VARIABLE)
            .filter(|name| !name.is_empty())
            .map(PathBuf::from);
        let Some(path) = given.or(variable.as_deref()) else {
            let names: Vec<_> = (OLDEST..=40)
                .rev()
                .map(|version| format!("clang-{version}"))
                .chain(["clang".into()])
                .collect();
            let program = find_program(&names.iter().map(String::as_str).collect::<Vec<_>>());
            let missing = || {
                format!(
                    "no clang on PATH; install version {OLDEST} or later, or set {VARIABLE} to it"
                )
            };
            return program.map(|program| Self { program }).ok_or_else(missing);
        };
        let program = match path.to_str() {
            Some(name) if path.components().count() == 1 => find_program(&[name]),
            _ => std::path::absolute(path).ok().filter(|path| path.is_file()),
        };
        let named_by = if given.is_some() {
            "the clang asked for"
        } else {
            VARIABLE
        };
        program
            .map(|program| Self { program })
            .ok_or_else(|| format!("{named_by} is `{}`, which is not a program", path.display()))
    }

    pub(crate) fn program(&self) -> &Path {
        &self.program
    }

    pub(crate) fn identity(&self) -> String {
        file_identity(&self.program)
    }

    /// Settles for an earlier or a generic target if this clang does not know the GPU.
    pub(crate) fn for_target(self, gpu: Target, driver: Option<u32>) -> Result<Targeted, String> {
        let triple = if matches!(gpu, Target::Nvidia(_)) {
            "--target=nvptx64"
        } else {
            "--target=amdgcn-amd-amdhsa"
        };
        let output =
            run(Command::new(&self.program).args([triple, "-nogpulib", "--print-supported-cpus"]))
                .map_err(|error| error.to_string())?;
        let listing =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let known: Vec<_> = listing.split_whitespace().collect();
        let path = self.program.display();
        let version = known
            .windows(3)
            .find(|words| words[..2] == ["clang", "version"]);
        match version.and_then(|words| words[2].split('.').next()?.parse::<u32>().ok()) {
            Some(OLDEST..) => {}
            Some(version) => {
                return Err(format!(
                    "{path} is version {version}, and GPU code needs {OLDEST} or later"
                ));
            }
            None => return Err(format!("{path} is not a clang that can build for {gpu}")),
        }
        let chosen = match gpu {
            Target::Nvidia(arch) => nvidia_options(arch, driver, &known),
            Target::Amd(arch) => {
                let beside = self
                    .program
                    .canonicalize()
                    .is_ok_and(|real| real.with_file_name("ld.lld").is_file());
                if !beside && find_program(&["ld.lld"]).is_none() {
                    return Err(format!("{path} needs lld to link AMD code"));
                }
                let arch = [Some(arch), arch.generic()]
                    .into_iter()
                    .flatten()
                    .find(|arch| known.contains(&&*arch.processor()));
                arch.map(|arch| {
                    let (target, version) =
                        (Target::Amd(arch), code_object_option(arch.is_generic()));
                    let front = ["-xhip", "-mprintf-kind=buffered", version];
                    let back = [
                        "--target=amdgcn-amd-amdhsa",
                        &format!("-mcpu={target}"),
                        version,
                    ];
                    (
                        target,
                        [front, back].map(|options| options.map(String::from).to_vec()),
                    )
                })
            }
            _ => None,
        };
        let (target, options) = chosen.ok_or_else(|| format!("{path} does not know {gpu}"))?;
        Ok(Targeted {
            program: self.program,
            target,
            options,
        })
    }
}

fn nvidia_options(
    gpu: NvidiaArch,
    driver: Option<u32>,
    known: &[&str],
) -> Option<(Target, [Vec<String>; 2])> {
    PTX.iter().rev().find_map(|&(sm, ptx, cuda)| {
        let arch = if sm == gpu.sm() {
            gpu
        } else {
            NvidiaArch::new(sm / 10, sm % 10)
        };
        let ptx = if arch.scope() == NvidiaScope::Family {
            ptx.max(88)
        } else {
            ptx
        };
        let target = Target::Nvidia(arch);
        let usable = sm <= gpu.sm()
            && driver.is_none_or(|driver| driver >= cuda)
            && known.contains(&&*target.to_string());
        // With no `--cuda-path`, a toolkit that happens to be installed would change the output.
        usable.then(|| {
            let both = [
                "--cuda-path=no-toolkit",
                &format!("--cuda-feature=+ptx{ptx}"),
            ];
            let back = ["--target=nvptx64-nvidia-cuda", &format!("-march={target}")];
            let options = [&["-xcuda"][..], &back].map(|own| {
                own.iter()
                    .chain(&both)
                    .map(|&option| option.into())
                    .collect()
            });
            (target, options)
        })
    })
}

impl Targeted {
    pub(crate) fn compile(&self, translation: &Translation, role: Role<'_>) -> Result<Built> {
        let staged = translation.stage()?;
        let run = |name: &str, text: &str, options: &[&str]| {
            self.run(staged.path(), (name, text), translation, options)
        };
        let [front, back] = self
            .options
            .each_ref()
            .map(|options| options.iter().map(String::as_str));
        let arch = format!("--offload-arch={}", self.target);
        let fixed = [
            &arch,
            "--offload-device-only",
            "-nogpuinc",
            "-nostdinc",
            "-I.",
        ];
        let front: Vec<_> = front
            .chain(fixed)
            .chain(clang_options(translation))
            .collect();
        let nvidia = matches!(self.target, Target::Nvidia(_));
        let machine = if nvidia {
            Machine::Nvidia
        } else {
            Machine::Amd
        };
        let from_cxx = |text: &str, extra: &[&str]| run(MAIN, text, &[&front, extra].concat());
        let from_ir = |module: &str, options: &[&str]| {
            let options = back.clone().chain(options.iter().copied()).chain(["-w"]);
            run("__gpu_main.ll", module, &Vec::from_iter(options))
        };
        build(
            translation,
            (machine, role),
            from_cxx,
            from_ir,
            |module| match nvidia {
                true => from_ir(module, &["-O3", "-S", "-mllvm", UNROLL_STRIDES])
                    .and_then(|ptx| refuse_undefined(&ptx).map(|()| ptx)),
                false => from_ir(module, &[&["-O3"][..], &AS_IT_IS].concat()),
            },
        )
    }

    fn run(
        &self,
        staged: &Path,
        (name, text): (&str, &str),
        translation: &Translation,
        options: &[&str],
    ) -> Result<Vec<u8>> {
        const OUTPUT: &str = "__gpu_output";
        fs::write(staged.join(name), text)
            .map_err(|error| Error::io("write the compiler's input", error))?;
        let mut command = Command::new(&self.program);
        command.current_dir(staged).env("LC_ALL", "C");
        // These would add headers that the cache key does not cover.
        command.env_remove("CPATH").env_remove("CPLUS_INCLUDE_PATH");
        // Nothing in the output may depend on the compiler's build.
        command.args(["-fno-ident", "-nogpulib", "-fno-color-diagnostics"]);
        let output = run(command.args(options).args([name, "-o", OUTPUT]))?;
        if !output.status.success() {
            return Err(rejected(
                self.program.display(),
                translation,
                self.target,
                &output.stderr,
            ));
        }
        fs::read(staged.join(OUTPUT)).map_err(|error| {
            Error::new(
                ErrorKind::Io,
                format!("{} wrote no code: {error}", self.program.display()),
            )
        })
    }
}
