//! Finds the bundle that some GPU code came from, and loads the same unit on the CPU.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::time::SystemTime;
use std::{env, fs};

use gpu_core::{Device, Library};
use gpu_image::{Bundle, Format, Image, Target, Unit};

use crate::lock;

/// The bundles read so far. The cache grows while a test runs, so a miss looks again.
#[derive(Default)]
struct Index {
    read: HashSet<(SystemTime, PathBuf)>,
    units: HashMap<u64, (PathBuf, usize)>,
}

static INDEX: LazyLock<Mutex<Index>> = LazyLock::new(Mutex::default);

impl Index {
    fn find(&mut self, code: u64) -> Option<Unit> {
        let known = self.units.get(&code);
        if let Some(unit) =
            known.and_then(|(path, unit)| Bundle::read(path).ok()?.units().get(*unit).cloned())
        {
            return Some(unit);
        }
        for file in files() {
            if !self.read.insert(file.clone()) {
                continue;
            }
            // Tests damage cache entries on purpose.
            let Ok(bundle) = Bundle::read(&file.1) else {
                continue;
            };
            let mut found = None;
            for (position, unit) in bundle
                .units()
                .iter()
                .enumerate()
                .filter(|(_, unit)| runs_on_cpu(unit))
            {
                for key in unit.images().iter().map(key) {
                    self.units.insert(key, (file.1.clone(), position));
                    found = found.or((key == code).then_some(unit));
                }
            }
            if found.is_some() {
                return found.cloned();
            }
        }
        None
    }
}

fn runs_on_cpu(unit: &Unit) -> bool {
    unit.source().is_some() || !unit.images_for(&Target::host()).is_empty()
}

/// PTX is the same code whatever its line ends, and whether or not it was edited to start early.
fn key(image: &Image) -> u64 {
    let mut hasher = DefaultHasher::new();
    match image.format() {
        Format::Ptx => {
            let text = String::from_utf8_lossy(image.bytes());
            let pieces = text.split("{ .reg .b32 %gpu_core_");
            let unedited = pieces.map(|it| {
                it.split_once("@%gpu_core_few griddepcontrol.launch_dependents; } ")
                    .map_or(it, |it| it.1)
            });
            let text = (unedited
                .collect::<String>()
                .replace("griddepcontrol.wait; ", ""))
            .replace(".nc", "");
            let is_header =
                |line: &&str| line.starts_with(".version") || line.starts_with(".target");
            (text.lines().filter(|line| !is_header(line))).for_each(|line| line.hash(&mut hasher));
        }
        _ => image.bytes().hash(&mut hasher),
    }
    hasher.finish()
}

/// Every bundle that may hold a twin, newest first, since code is mostly loaded just after it is built.
fn files() -> Vec<(SystemTime, PathBuf)> {
    let listed = env::var_os("GPU_STANDIN_BUNDLES").unwrap_or_default();
    let mut places: Vec<_> = env::split_paths(&listed).collect();
    places.extend(env::var_os("GPU_CACHE").map(PathBuf::from));
    let mut files = Vec::new();
    while let Some(place) = places.pop() {
        if let Ok(entries) = fs::read_dir(&place) {
            places.extend(entries.flatten().map(|entry| entry.path()));
        } else if place
            .extension()
            .is_some_and(|extension| extension == "bundle")
            && let Ok(modified) = fs::metadata(&place).and_then(|file| file.modified())
        {
            files.push((modified, place));
        }
    }
    files.sort_by(|a, b| b.cmp(a));
    files
}

/// The CPU device that runs every twin.
pub fn device() -> Result<&'static Device, String> {
    static DEVICE: LazyLock<gpu_core::Result<Device>> = LazyLock::new(|| Device::open("cpu"));
    DEVICE.as_ref().map_err(ToString::to_string)
}

/// Loads a fresh copy of the twin of `image`.
pub fn load(image: &Image) -> Result<Library, String> {
    let unit = lock(&INDEX).find(key(image)).ok_or_else(|| {
        let kernels: Vec<_> = image
            .kernels()
            .iter()
            .map(|kernel| kernel.name())
            .take(5)
            .collect();
        format!(
            "no bundle in GPU_CACHE or GPU_STANDIN_BUNDLES holds this {} code for {kernels:?}",
            image.target()
        )
    })?;
    let library = device()?.load(&Bundle::new(vec![unit]).to_bytes());
    let library = library.map_err(|error| format!("cannot load a twin on the CPU: {error}"))?;
    // The instances that a source launches can join its variables only before it is in use.
    let is_absent = |name: &&str| library.kernels().iter().all(|it| it.name() != *name);
    let mut names = image.kernels().iter().map(|it| it.name());
    if let Some(name) = names.find(|name| name.contains('<') && is_absent(name)) {
        _ = library.kernel(name);
    }
    Ok(library)
}
