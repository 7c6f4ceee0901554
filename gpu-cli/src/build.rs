//! `gpu build`

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use gpu_compile::{Build, ErrorKind};
use gpu_core::Device;
use gpu_image::{Bundle, Source, Target, Unit};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::progress::Progress;
use crate::report::{Report, count, note, size};

/// The same as `Build` takes when it is given none. They are needed here to count the steps.
const DEFAULT_GPUS: [&str; 7] = [
    "sm_75", "sm_80", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201",
];

#[derive(clap::Args)]
pub struct Args {
    /// Source files, or folders of .cu and .hip files; each file is compiled by itself
    #[arg(required = true)]
    sources: Vec<PathBuf>,
    /// The bundle to write [default: the first source's name, ending in .bundle]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Such as sm_90, gfx942 or x86_64-v3, or `native` for this machine's devices [default: common GPUs and this CPU]
    #[arg(long, short, value_delimiter = ',')]
    target: Vec<String>,
    /// Define a macro
    #[arg(long, short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// Look for headers in this folder too
    #[arg(long, short = 'I', value_name = "FOLDER")]
    include: Vec<PathBuf>,
    /// Link each source with this .cu or .hip file, or with this library of device code
    #[arg(long, value_name = "FILE")]
    link: Vec<PathBuf>,
    /// Instantiate a kernel template, such as 'reduce<float, 256>'
    #[arg(long, value_name = "KERNEL")]
    instantiate: Vec<String>,
    /// Allow faster and less exact floating-point code
    #[arg(long)]
    fast_math: bool,
    /// Compile every target with this clang, so that other machines can make the same bytes
    #[arg(long, value_name = "PROGRAM")]
    clang: Option<PathBuf>,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
}

pub fn run(args: &Args) -> Result<Report> {
    let (output, targets) = (output(args)?, targets(&args.target)?);
    let builds = args
        .sources
        .iter()
        .map(|path| configure(args, path))
        .collect::<Result<Vec<_>>>()?;
    let progress = Progress::new(builds.len() * targets.len(), args.quiet);
    let is_amd = |target: &&Target| matches!(target, Target::Amd(_));
    let forks = args.clang.is_none() && targets.iter().filter(is_amd).count() > 1;

    let (mut units, mut skipped) = (Vec::new(), Vec::new());
    for (path, build) in args.sources.iter().zip(builds) {
        let compile = |target: &Target| {
            let step = progress.start(format!("{} for {target}", path.display()));
            let apart = (forks && is_amd(&target)).then(|| in_a_child(args, path, target));
            let here = || build.clone().targets([target]).bundle();
            let built = match apart.flatten().map_or_else(here, Ok) {
                // A target that nobody asked for is left to the embedded source.
                Err(error) if error.kind() == ErrorKind::NoCompiler && args.target.is_empty() => {
                    Err(error)
                }
                built => Ok(built
                    .with_context(|| format!("cannot build {} for {target}", path.display()))?),
            };
            step.finish(built.is_ok());
            Ok(built)
        };
        let mut bundles = Vec::new();
        for (target, built) in targets.iter().zip(
            targets
                .par_iter()
                .map(compile)
                .collect::<Result<Vec<_>>>()?,
        ) {
            match built {
                Ok(bundle) => bundles.push(bundle),
                Err(_) if skipped.iter().any(|(known, _)| known == target) => {}
                Err(error) => skipped.push((*target, error.to_string())),
            }
        }
        if let ([], [.., (_, reason)]) = (&bundles[..], &skipped[..]) {
            bail!("there is no compiler for any target: {reason}");
        }
        units.extend(merge(&bundles));
    }

    let bundle = Bundle::new(units);
    let bytes = bundle.to_bytes();
    std::fs::write(&output, &bytes)
        .with_context(|| format!("cannot write {}", output.display()))?;
    let built = targets
        .iter()
        .filter(|&target| skipped.iter().all(|(absent, _)| absent != target));
    let built: Vec<_> = built.map(Target::to_string).collect();
    let kernels = bundle.units().iter().filter_map(|unit| {
        unit.images()
            .iter()
            .max_by_key(|image| image.kernels().len())
    });
    let kernels: Vec<_> = kernels
        .flat_map(|image| image.kernels())
        .map(|kernel| kernel.name())
        .collect();

    let mut report = Report::new(json!({
        "output": output.to_string_lossy(),
        "bytes": bytes.len(),
        "targets": built,
        "kernels": kernels,
        "skipped": skipped.iter().map(|(target, reason)| json!({ "target": target.to_string(), "reason": reason })).collect::<Value>(),
    }));
    for (target, reason) in &skipped {
        note(format_args!(
            "warning: {target} is left to be compiled at run time: {}",
            reason.lines().next().unwrap_or_default()
        ));
    }
    for warning in gpu_compile::omissions(&bundle) {
        note(format_args!("warning: {warning}"));
    }
    if kernels.is_empty() {
        note("warning: the bundle has no kernels; a template needs --instantiate");
    }
    let (size, kernels) = (size(bytes.len() as u64), count(kernels.len(), "kernel"));
    report.line(
        0,
        format_args!(
            "{}: {size}, {kernels} for {}",
            output.display(),
            built.join(", ")
        ),
    );
    Ok(report)
}

/// Settles the path before the compilers run, so that a mistake in it costs no wait.
fn output(args: &Args) -> Result<PathBuf> {
    let output = args.output.clone().unwrap_or_else(|| {
        let mut name = args.sources[0]
            .file_stem()
            .unwrap_or("kernels".as_ref())
            .to_owned();
        name.push(".bundle");
        name.into()
    });
    let shown = output.display();
    let folder = output
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    ensure!(
        folder.is_none_or(Path::is_dir),
        "cannot write {shown}: its folder does not exist"
    );
    ensure!(!output.is_dir(), "cannot write {shown}: it is a folder");
    if let Ok(real) = output.canonicalize() {
        let is_code = |ending: &str| {
            real.extension()
                .is_some_and(|own| own.eq_ignore_ascii_case(ending))
        };
        let is_input = args
            .sources
            .iter()
            .chain(&args.link)
            .any(|source| source.canonicalize().is_ok_and(|source| source == real));
        ensure!(
            !is_input && !["cu", "cuh", "hip", "h"].into_iter().any(is_code),
            "will not overwrite the source file {shown}"
        );
    }
    Ok(output)
}

fn targets(names: &[String]) -> Result<Vec<Target>> {
    let mut wanted = Vec::new();
    if names.is_empty() {
        let cpus: &[&str] = if cfg!(target_arch = "x86_64") {
            &["x86_64", "x86_64-v3"]
        } else {
            &[std::env::consts::ARCH]
        };
        wanted.extend(
            DEFAULT_GPUS
                .iter()
                .chain(cpus)
                .filter_map(|name| name.parse::<Target>().ok()),
        );
    }
    for name in names {
        if name.trim().eq_ignore_ascii_case("native") {
            for device in crate::devices::discover().0 {
                wanted.push(Device::open(&device)?.info().target);
            }
        } else {
            wanted.push(name.parse()?);
        }
    }
    let mut seen = std::collections::HashSet::new();
    wanted.retain(|&target| seen.insert(target));
    Ok(wanted)
}

fn configure(args: &Args, path: &Path) -> Result<Build> {
    let is_lone_file = args.sources.len() == 1 && !path.is_dir();
    ensure!(
        is_lone_file || args.instantiate.is_empty(),
        "--instantiate needs exactly one source file"
    );
    let mut build = match path.is_dir() {
        true => Build::new().folder(path),
        false => Build::new().source(
            args.instantiate
                .iter()
                .fold(Source::from_file(path)?, Source::instantiate),
        ),
    };
    for define in &args.define {
        let (name, value) = define.split_once('=').unwrap_or((define, "1"));
        build = build.define(name, value);
    }
    let build = args.link.iter().fold(build, Build::link);
    let build = args
        .include
        .iter()
        .fold(build, Build::include_dir)
        .fast_math(args.fast_math);
    Ok(args.clang.iter().fold(build, Build::clang))
}

/// Joins builds of the same sources, one for each target.
fn merge(bundles: &[Bundle]) -> Vec<Unit> {
    let units = bundles
        .first()
        .map_or(&[][..], Bundle::units)
        .iter()
        .enumerate();
    let merged = units.map(|(index, unit)| {
        let images = bundles
            .iter()
            .filter_map(|bundle| bundle.units().get(index))
            .flat_map(Unit::images);
        Unit::new(unit.source().cloned(), images.cloned().collect())
    });
    merged.collect()
}

/// ROCm's compiler builds one target at a time in a process, so each gets a process. After a failure,
/// building it here tells why.
fn in_a_child(args: &Args, path: &Path, target: &Target) -> Option<Bundle> {
    let folder = tempfile::tempdir().ok()?;
    let output = folder.path().join("target.bundle");
    let mut child = Command::new(std::env::current_exe().ok()?);
    child
        .args(["build", "--target", &target.to_string(), "--output"])
        .arg(&output);
    let mut pass = |option: &str, value: &OsStr| {
        child.arg([option.as_ref(), value].join("=".as_ref()));
    };
    args.define
        .iter()
        .for_each(|it| pass("--define", it.as_ref()));
    args.include
        .iter()
        .for_each(|it| pass("--include", it.as_ref()));
    args.link.iter().for_each(|it| pass("--link", it.as_ref()));
    args.instantiate
        .iter()
        .for_each(|it| pass("--instantiate", it.as_ref()));
    child
        .args(args.fast_math.then_some("--fast-math"))
        .arg("--")
        .arg(path);
    child.output().ok().filter(|child| child.status.success())?;
    Bundle::read(output).ok()
}
