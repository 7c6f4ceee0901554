//! Compiles the project's own kernels into the files that are committed beside them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpu_compile::Build;
use xshell::{Shell, cmd};

/// One version, so that every machine makes the same bytes.
const CLANG: &str = "clang-22";

const GPUS: &[&str] = &[
    "sm_70",
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx1030",
    "gfx1100",
    "gfx1201",
    "gfx9-generic",
    "gfx9-4-generic",
    "gfx10-1-generic",
    "gfx10-3-generic",
    "gfx11-generic",
    "gfx12-generic",
];
const CPUS: &[&str] = &["x86_64", "x86_64-v3", "aarch64"];

const FLOATS: &[&str] = &["f16", "bf16", "f32", "f64"];
const HALVES: &[&str] = &["f16", "bf16"];

/// Each source, the types that it has a bundle for, if several, and its GPUs. All have CPU builds,
/// which for the tensor cores' kernels only the stand-in drivers run.
const SOURCES: &[(&str, &[&str], &[&str])] = &[
    ("conv2d", &[], GPUS),
    ("elementwise", &[], GPUS),
    ("random", &[], GPUS),
    ("rows", FLOATS, GPUS),
    ("strided", &[], GPUS),
    ("tensor_rows", HALVES, &["sm_80"]),
    ("tensor_tiles", HALVES, &["sm_80", "sm_90a"]),
    ("tiles", FLOATS, GPUS),
    ("winograd", &[], GPUS),
];

/// Those that get a typed module. The others have families of kernels, which are picked by name.
const TYPED: [&str; 3] = ["elementwise", "strided", "winograd"];

/// Zstandard's strongest level whose window stays at 8 MiB.
const LEVEL: i32 = 19;

/// The CUDA back end's own kernels, which are kept as PTX.
const HELPERS: [&str; 2] = [
    "gpu-core/src/backend/cuda/movers.cu",
    "gpu-core/src/backend/cuda/resizable.cu",
];

/// All that a run reads or writes, besides clang.
const INVOLVED: [&str; 9] = [
    "gpu-compile/include",
    "gpu-compile/src",
    "gpu-image/src",
    "gpu-kernels/kernels",
    "gpu-kernels/bundles",
    "gpu-kernels/src/typed",
    "gpu-core/src/backend/cuda/*.cu",
    "gpu-core/src/backend/cuda/*.ptx",
    "xtask/src/build_kernels.rs",
];
/// Their digest after the last whole run. While it holds, a check would only repeat that run.
const STAMP: &str = "xtask/kernels.stamp";

#[derive(clap::Args)]
pub struct Args {
    /// Write nothing, and fail if a committed file is stale.
    #[arg(long)]
    check: bool,
    /// The sources to build, such as `tiles`. The default is all.
    names: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let stamp = crate::root().join(STAMP);
    if args.check && fs::read_to_string(&stamp).ok() == Some(digest()?) {
        println!("nothing has changed since the kernels were built");
        return Ok(());
    }
    rebuild(&args)?;
    if !args.check && args.names.is_empty() {
        fs::write(stamp, digest()?)?;
    }
    Ok(())
}

fn digest() -> Result<String> {
    let sh = Shell::new()?;
    sh.change_dir(crate::root());
    let names = cmd!(sh, "git ls-files -co --exclude-standard -- {INVOLVED...}").read()?;
    let mut names: Vec<_> = names.lines().filter(|name| sh.path_exists(name)).collect();
    names.sort();
    let contents = cmd!(sh, "git hash-object --stdin-paths")
        .stdin(names.join("\n"))
        .read()?;
    let clang = cmd!(sh, "{CLANG} -dumpversion").read()?;
    let all = [names.join("\n"), contents, clang].join("\n");
    Ok(cmd!(sh, "git hash-object --stdin").stdin(all).read()? + "\n")
}

fn rebuild(args: &Args) -> Result<()> {
    let [sources, bundles] =
        ["kernels", "bundles"].map(|folder| crate::root().join("gpu-kernels").join(folder));
    let all: Vec<_> = SOURCES.iter().map(|source| source.0).collect();
    for name in &args.names {
        ensure!(
            all.contains(&name.as_str()),
            "there is no {name}.cu; the sources are {}",
            all.join(", ")
        );
    }
    fs::create_dir_all(&bundles)?;
    let bundle_of = |name: &str| bundles.join(format!("{name}.bundle"));

    let mut stale = Vec::new();
    let mut keep = |path: PathBuf, bytes: &[u8]| -> Result<()> {
        let name = path.file_name().unwrap_or_default().display();
        if fs::read(&path).is_ok_and(|committed| committed == bytes) {
            println!("{name} is up to date");
        } else if args.check {
            stale.push(name.to_string());
        } else {
            fs::write(&path, bytes)?;
            println!("wrote {name}: {} KiB", bytes.len() / 1024);
        }
        Ok(())
    };
    for helper in HELPERS.iter().filter(|_| args.names.is_empty()) {
        let source = crate::root().join(helper);
        let bundle = build(&source).targets(["sm_70"]).bundle()?;
        let mut images = bundle.units().iter().flat_map(|unit| unit.images());
        let ptx = images.next().context("clang made no PTX")?.bytes();
        keep(
            source.with_extension("ptx"),
            ptx.strip_suffix(b"\0").unwrap_or(ptx),
        )?;
    }
    let mut known = Vec::new();
    for &(source, types, gpus) in SOURCES {
        let plain = build(&sources.join(format!("{source}.cu"))).targets(gpus.iter().chain(CPUS));
        let typed = types.iter().map(|name| {
            let element = format!("ELEMENT_{}", name.to_uppercase());
            (format!("{source}_{name}"), plain.clone().define(element, 1))
        });
        for (name, build) in typed.chain(types.is_empty().then(|| (source.into(), plain.clone()))) {
            if args.names.is_empty() || args.names.iter().any(|name| name == source) {
                let compress = |body: &[u8]| zstd::bulk::compress(body, LEVEL);
                let bundle = build.bundle()?;
                keep(bundle_of(&name), &bundle.to_compressed_bytes(compress)?)?;
                if TYPED.contains(&source) {
                    let (module, untyped) = build.module(
                        &bundle,
                        &format!("include_bytes!(\"../../bundles/{name}.bundle\")"),
                    )?;
                    ensure!(untyped.is_empty(), "{}", untyped.join("\n"));
                    let shell = Shell::new()?;
                    let module = cmd!(shell, "rustfmt --edition 2024").stdin(module).read()? + "\n";
                    keep(
                        crate::root().join(format!("gpu-kernels/src/typed/{name}.rs")),
                        module.as_bytes(),
                    )?;
                }
            }
            known.push(name);
        }
    }
    for orphan in names_in(&bundles, "bundle")?
        .iter()
        .filter(|name| !known.contains(name))
    {
        if args.check {
            stale.push(format!("{orphan}.bundle"));
        } else {
            fs::remove_file(bundle_of(orphan))?;
        }
    }
    ensure!(
        stale.is_empty(),
        "stale: {}; run `cargo xtask build-kernels`",
        stale.join(", ")
    );
    Ok(())
}

fn build(source: &Path) -> Build {
    Build::new().file(source).clang(CLANG)
}

/// The sorted stems of the files with this extension.
fn names_in(folder: &Path, extension: &str) -> Result<Vec<String>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let paths: Vec<PathBuf> = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<_>>()?;
    let matching = paths
        .iter()
        .filter(|path| path.extension().is_some_and(|found| found == extension));
    let mut names: Vec<_> = matching
        .filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned()))
        .collect();
    names.sort();
    Ok(names)
}
