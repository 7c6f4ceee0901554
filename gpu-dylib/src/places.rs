//! The folders where vendors' libraries get installed.

use std::env;
use std::path::{Path, PathBuf};

/// Whose install folders a [`Search`](crate::Search) visits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Vendor {
    /// `CUDA_PATH`, `CUDA_HOME`, NVIDIA's Python wheels and `/usr/local/cuda*`.
    Nvidia,
    /// `ROCM_PATH`, `HIP_PATH`, AMD's Python wheels and `/opt/rocm*`, with any `core-X.Y` in it.
    Amd,
}

/// Folders that the user's variables point to. They win over the system's loader.
pub(crate) fn chosen(vendor: Option<Vendor>) -> Vec<PathBuf> {
    let variables: &[&str] = match vendor {
        Some(Vendor::Nvidia) => &["CUDA_PATH", "CUDA_HOME"],
        Some(Vendor::Amd) => &["ROCM_PATH", "HIP_PATH"],
        None => &[],
    };
    let roots = variables.iter().filter_map(|name| root_from(name));
    roots.flat_map(|root| library_folders(&root)).collect()
}

/// Folders to visit when the system's loader finds nothing usable.
pub(crate) fn customary(vendor: Option<Vendor>) -> Vec<PathBuf> {
    // The loader stops at its first match, which may be a stub, so its own folders are listed too.
    let mut folders: Vec<_> = loader_path()
        .into_iter()
        .filter(|path| path.is_absolute())
        .collect();
    for root in ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(root_from)
    {
        folders.extend(library_folders(&root));
        for python in children(&root.join("lib"), "python") {
            folders.extend(wheel_folders(&python.join("site-packages"), vendor));
        }
        if cfg!(windows) {
            folders.extend(library_folders(&root.join("Library")));
            folders.extend(wheel_folders(&root.join(r"Lib\site-packages"), vendor));
        }
    }
    if cfg!(windows) {
        let programs = root_from("ProgramFiles").unwrap_or(r"C:\Program Files".into());
        let installs = match vendor {
            Some(Vendor::Nvidia) => {
                children(&programs.join(r"NVIDIA GPU Computing Toolkit\CUDA"), "v")
            }
            Some(Vendor::Amd) => children(&programs.join(r"AMD\ROCm"), ""),
            None => Vec::new(),
        };
        folders.extend(installs.iter().flat_map(|root| library_folders(root)));
        folders.extend(root_from("SystemRoot").map(|root| root.join("System32")));
        return folders;
    }
    let installs = match vendor {
        Some(Vendor::Nvidia) => [
            vec!["/usr/local/nvidia".into(), "/opt/cuda".into()],
            installs("/usr/local", "cuda"),
        ]
        .concat(),
        Some(Vendor::Amd) => installs("/opt", "rocm"),
        None => Vec::new(),
    };
    folders.extend(installs.iter().flat_map(|root| library_folders(root)));
    folders.push(format!("/usr/lib/{}-linux-gnu", env::consts::ARCH).into());
    folders.extend(
        [
            "/usr/lib/wsl/lib",
            "/run/opengl-driver/lib",
            "/usr/lib64",
            "/usr/lib",
        ]
        .map(PathBuf::from),
    );
    folders
}

/// Whether the loader would take `name` from a folder relative to the current one. An empty entry
/// in `LD_LIBRARY_PATH`, which scripts leave by accident, means the current folder.
pub(crate) fn loader_would_use_current_folder(name: &str) -> bool {
    loader_path()
        .iter()
        .any(|folder| folder.is_relative() && folder.join(name).exists())
}

fn loader_path() -> Vec<PathBuf> {
    let path = env::var_os(if cfg!(windows) {
        "PATH"
    } else {
        "LD_LIBRARY_PATH"
    })
    .filter(|path| !path.is_empty());
    path.map(|path| env::split_paths(&path).collect())
        .unwrap_or_default()
}

fn root_from(variable: &str) -> Option<PathBuf> {
    env::var_os(variable)
        .map(PathBuf::from)
        .filter(|root| root.is_absolute())
}

fn library_folders(root: &Path) -> Vec<PathBuf> {
    if cfg!(windows) {
        // CUDA 13's toolkit, its wheels, and all before them.
        return [r"bin\x64", r"bin\x86_64", "bin"]
            .map(|folder| root.join(folder))
            .into();
    }
    let target = format!("targets/{}-linux/lib", env::consts::ARCH);
    let own = ["lib64", "lib", &target, "bin"].map(|folder| root.join(folder));
    // Newer ROCm installs have only `core-X.Y/lib`.
    let cores = children(root, "core-").into_iter();
    own.into_iter()
        .chain(cores.map(|core| core.join("lib")))
        .collect()
}

fn wheel_folders(packages: &Path, vendor: Option<Vendor>) -> Vec<PathBuf> {
    let wheels = match vendor {
        Some(Vendor::Nvidia) => children(&packages.join("nvidia"), ""),
        Some(Vendor::Amd) => children(packages, "_rocm_sdk"),
        None => Vec::new(),
    };
    match cfg!(windows) {
        true => wheels
            .iter()
            .flat_map(|wheel| library_folders(wheel))
            .collect(),
        false => wheels.into_iter().map(|wheel| wheel.join("lib")).collect(),
    }
}

/// The unversioned install, then the versioned ones beside it.
fn installs(parent: &str, name: &str) -> Vec<PathBuf> {
    let parent = Path::new(parent);
    [
        vec![parent.join(name)],
        children(parent, &format!("{name}-")),
    ]
    .concat()
}

/// The entries of `folder` whose names start with `prefix`, highest version first.
fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.retain(|name| name.starts_with(prefix));
    let version = |name: &str| -> Vec<u32> {
        name.split(|c: char| !c.is_ascii_digit())
            .filter_map(|n| n.parse().ok())
            .collect()
    };
    names.sort_unstable_by(|a, b| version(b).cmp(&version(a)).then(a.cmp(b)));
    names.into_iter().map(|name| folder.join(name)).collect()
}
