//! nvcc's command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

pub enum Job {
    Help,
    Version,
    /// The architectures, each with this prefix.
    List(&'static str),
    Toolkit(PathBuf),
    Preprocess,
    /// Device code, in a file with this extension.
    Code(&'static str),
    Object,
    DeviceLink,
    Library,
}

#[derive(Default)]
pub struct Flags {
    inputs: Vec<PathBuf>,
    output: Option<PathBuf>,
    output_folder: PathBuf,
    pub defines: Vec<(String, String)>,
    pub include_folders: Vec<PathBuf>,
    pub fast_math: bool,
    /// The lowest that was named, such as `90a`.
    architecture: Option<String>,
    pub standard: Option<String>,
    /// Every input is CUDA, whatever its extension.
    all_are_cuda: bool,
    pub host_options: Vec<String>,
}

/// Switches that change no result here.
const IGNORED_SWITCHES: &str = "expt-relaxed-constexpr expt-extended-lambda extended-lambda allow-unsupported-compiler \
    lineinfo generate-line-info G device-debug g debug m64 w disable-warnings v verbose Wno-deprecated-gpu-targets \
    Wno-deprecated-declarations restrict extra-device-vectorization res-usage resource-usage \
    forward-unknown-to-host-compiler";

/// The same, for options with a value. Host code is always built by clang, and there is one default stream.
const IGNORED_OPTIONS: &str = "default-stream ccbin compiler-bindir t threads split-compile Xptxas ptxas-options Xfatbin \
    Xcudafe maxrregcount diag-suppress Werror cudart code gpu-code rdc relocatable-device-code ftz prec-div prec-sqrt";

impl Flags {
    pub fn parse(arguments: impl Iterator<Item = OsString>) -> Result<(Job, Self)> {
        let text = |argument: OsString| {
            argument
                .into_string()
                .map_err(|it| anyhow!("{it:?} is not UTF-8"))
        };
        let (mut arguments, mut flags, mut job) = (arguments.map(text), Self::default(), None);
        while let Some(argument) = arguments.next().transpose()? {
            if !argument.starts_with('-') {
                flags.inputs.push(argument.into());
                continue;
            }
            let (name, attached) = match argument[1..].split_at_checked(1) {
                Some((name @ ("D" | "U" | "I" | "O"), value)) if !value.is_empty() => {
                    (name, Some(value.strip_prefix('=').unwrap_or(value)))
                }
                _ => {
                    let word = argument.trim_start_matches('-');
                    word.split_once('=')
                        .map_or((word, None), |(name, value)| (name, Some(value)))
                }
            };
            let mut value = || match attached {
                Some(value) => Ok(value.to_owned()),
                None => arguments
                    .next()
                    .with_context(|| format!("`{argument}` needs a value"))?,
            };
            let is_among = |names: &str| names.split_whitespace().any(|known| known == name);
            match name {
                "h" | "help" => return Ok((Job::Help, flags)),
                "V" | "version" => return Ok((Job::Version, flags)),
                "list-gpu-code" | "code-ls" => job = Some(Job::List("sm")),
                "list-gpu-arch" | "arch-ls" => job = Some(Job::List("compute")),
                "toolkit" => job = Some(Job::Toolkit(value()?.into())),
                "E" | "preprocess" => job = Some(Job::Preprocess),
                "ptx" => job = Some(Job::Code("ptx")),
                "cubin" => job = Some(Job::Code("cubin")),
                "fatbin" => job = Some(Job::Code("fatbin")),
                "c" | "compile" | "dc" | "device-c" => job = job.or(Some(Job::Object)),
                "dlink" | "device-link" => job = Some(Job::DeviceLink),
                "lib" => job = Some(Job::Library),
                "o" | "output-file" => flags.output = Some(value()?.into()),
                "odir" | "output-directory" => flags.output_folder = value()?.into(),
                "D" | "define-macro" => {
                    let definition = value()?;
                    let (name, value) = definition.split_once('=').unwrap_or((&definition, "1"));
                    flags.defines.push((name.into(), value.into()));
                }
                "U" | "undefine-macro" => {
                    value().map(|name| flags.defines.retain(|(it, _)| *it != name))?
                }
                "I" | "include-path" | "isystem" | "system-include" => flags
                    .include_folders
                    .extend(value()?.split(',').map(PathBuf::from)),
                "O" | "optimize" => flags.host_options.push(format!("-O{}", value()?)),
                "Xcompiler" | "compiler-options" => {
                    let options = value()?;
                    flags.host_options.extend(
                        options
                            .split([',', ' '])
                            .filter(|it| !it.is_empty())
                            .map(String::from),
                    );
                }
                "std" => flags.standard = Some(value()?),
                "use_fast_math" => flags.fast_math = true,
                "arch" | "gpu-architecture" => flags.add_architecture(&value()?)?,
                "gencode" | "generate-code" => {
                    let both = value()?;
                    let named = both.split(',').find_map(|part| part.strip_prefix("arch="));
                    flags.add_architecture(
                        named.with_context(|| format!("`{both}` has no `arch=`"))?,
                    )?
                }
                "x" => flags.all_are_cuda = value()? == "cu",
                "fmad" => ensure!(
                    value()? == "true",
                    "`--fmad=false` is not supported: a device's compiler may still fuse"
                ),
                _ if is_among(IGNORED_SWITCHES) => {}
                _ if is_among(IGNORED_OPTIONS) => drop(value()?),
                _ => bail!("the option `{argument}` is not supported"),
            }
        }
        let job = job.context("give --ptx, --cubin, --fatbin, -c or --lib: this nvcc links no programs. --help says more");
        Ok((job?, flags))
    }

    fn add_architecture(&mut self, name: &str) -> Result<()> {
        if matches!(name, "native" | "all" | "all-major") {
            return Ok(());
        }
        let own = name.strip_prefix("sm_").or(name.strip_prefix("compute_"));
        let own = own
            .filter(|own| number_of(own) > 0)
            .with_context(|| format!("`{name}` is not an architecture, such as sm_80"))?;
        if (self.architecture.as_deref()).is_none_or(|lowest| number_of(own) < number_of(lowest)) {
            self.architecture = Some(own.into());
        }
        Ok(())
    }

    /// Such as `sm_90a`, and the `__CUDA_ARCH__` that goes with it.
    pub fn architecture(&self) -> (String, u32) {
        let name = self.architecture.as_deref().unwrap_or("80");
        (format!("sm_{name}"), number_of(name) * 10)
    }

    pub fn is_cuda(&self, input: &Path) -> bool {
        self.all_are_cuda || input.extension().is_some_and(|it| it == "cu")
    }

    pub fn inputs(&self) -> Result<&[PathBuf]> {
        ensure!(!self.inputs.is_empty(), "no input file was given");
        Ok(&self.inputs)
    }

    pub fn output(&self, default: impl AsRef<Path>) -> PathBuf {
        (self.output.clone()).unwrap_or_else(|| self.output_folder.join(default))
    }

    /// Each input, with the file to make of it.
    pub fn pairs(&self, extension: &str) -> Result<Vec<(&Path, PathBuf)>> {
        let inputs = self.inputs()?;
        ensure!(
            inputs.len() == 1 || self.output.is_none(),
            "-o names one file, but there are {} inputs",
            inputs.len()
        );
        let output = |input: &Path| {
            self.output(
                input
                    .with_extension(extension)
                    .file_name()
                    .unwrap_or_default(),
            )
        };
        Ok(inputs
            .iter()
            .map(|input| (input.as_path(), output(input)))
            .collect())
    }
}

/// Zero if it is not one.
fn number_of(architecture: &str) -> u32 {
    architecture
        .trim_end_matches(['a', 'f'])
        .parse::<u8>()
        .map_or(0, u32::from)
}
