//! The disk cache.
//!
//! An entry is a bundle with the images and the source that they came from. It appears by a rename
//! and carries a checksum, so processes share the folder with no lock. No failure here reaches the
//! caller: the worst case is to compile again.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use etcetera::BaseStrategy;
use gpu_image::{Bundle, Image, Source, Unit};
use tempfile::NamedTempFile;

const VARIABLE: &str = "GPU_CACHE";
const MAX_BYTES: u64 = 512 << 20;
/// Each store lists the folder, so this bounds the time that takes.
const MAX_ENTRIES: usize = 4096;
const UNFINISHED: &str = ".unfinished-bundle-";
/// An unfinished file this old was left by a process that died.
const ABANDONED: Duration = Duration::from_secs(3600);

pub(crate) struct Cache {
    folder: PathBuf,
    max_bytes: u64,
}

/// The name of an entry. A hit also compares the whole source, so the hash need not resist attack.
pub(crate) struct Key(String);

impl Key {
    pub(crate) fn new(inputs: impl Hash) -> Self {
        let [high, low] = [0u8, 1].map(|half| {
            let mut hasher = DefaultHasher::new();
            (half, &inputs).hash(&mut hasher);
            hasher.finish()
        });
        Self(format!("{high:016x}{low:016x}.bundle"))
    }

    /// The folder may be one that holds the user's own files too.
    fn names_an_entry(name: &str) -> bool {
        let stem = name.strip_suffix(".bundle");
        stem.is_some_and(|stem| {
            stem.len() == 32 && stem.bytes().all(|digit| digit.is_ascii_hexdigit())
        })
    }
}

impl Cache {
    /// The cache that the environment asks for, if any.
    pub(crate) fn from_environment() -> Option<Self> {
        let folder = match std::env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
            Some(value)
                if ["off", "0", "false", "no", "none"]
                    .iter()
                    .any(|off| value.eq_ignore_ascii_case(off)) =>
            {
                return None;
            }
            Some(folder) => folder.into(),
            None => etcetera::choose_base_strategy()
                .ok()?
                .cache_dir()
                .join("gpu-core"),
        };
        Some(Self {
            folder,
            max_bytes: MAX_BYTES,
        })
    }

    pub(crate) fn load(&self, key: &Key, source: &Source) -> Option<Vec<Image>> {
        let path = self.folder.join(&key.0);
        // Opening a pipe would block.
        let mut file = path.is_file().then(|| File::open(&path))?.ok()?;
        let metadata = file.metadata().ok()?;
        if metadata.len() > self.max_bytes || !is_private(&metadata) {
            return None;
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let bundle = Bundle::parse(&bytes).ok()?;
        let [unit] = bundle.units() else { return None };
        if unit.source() != Some(source) || unit.images().is_empty() {
            return None;
        }
        // Eviction goes by this time.
        let _ = file.set_modified(SystemTime::now());
        Some(unit.images().to_vec())
    }

    /// Returns the images to use. Of processes that compile a source at once, all take the first
    /// one's, so that the ranks of a job run the same code whatever the compiler does.
    pub(crate) fn store(&self, key: &Key, source: &Source, images: Vec<Image>) -> Vec<Image> {
        let unit = Unit::new(Some(source.clone()), images.clone());
        let path = self.folder.join(&key.0);
        let stored = self
            .write(&Bundle::new(vec![unit]).to_bytes())
            .and_then(|file| match file.persist_noclobber(&path) {
                Ok(_) => Ok(None),
                Err(taken) => match self.load(key, source) {
                    Some(first) => Ok(Some(first)),
                    None => taken.file.persist(&path).map(|_| None).map_err(Into::into),
                },
            });
        #[cfg(feature = "tracing")]
        if let Err(error) = &stored {
            tracing::debug!(folder = %self.folder.display(), %error, "cannot write to the kernel cache");
        }
        stored.ok().flatten().unwrap_or(images)
    }

    /// Makes room for an entry, and writes it under no name yet.
    fn write(&self, bytes: &[u8]) -> io::Result<NamedTempFile> {
        create_private_folder(&self.folder)?;
        let room = self.max_bytes.checked_sub(bytes.len() as u64);
        self.shrink_to(room.ok_or(io::ErrorKind::FileTooLarge)?)?;
        let mut file = tempfile::Builder::new()
            .prefix(UNFINISHED)
            .tempfile_in(&self.folder)?;
        file.write_all(bytes)?;
        Ok(file)
    }

    /// Removes the entries that were used longest ago.
    fn shrink_to(&self, bytes: u64) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            // Another process may have removed it since the listing.
            let Ok((used, size)) = entry
                .metadata()
                .and_then(|file| Ok((file.modified()?, file.len())))
            else {
                continue;
            };
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if Key::names_an_entry(&name) {
                entries.push((used, size, entry.path()));
            } else if name.starts_with(UNFINISHED)
                && used.elapsed().is_ok_and(|age| age > ABANDONED)
            {
                let _ = fs::remove_file(entry.path());
            }
        }
        entries.sort_unstable_by(|a, b| b.cmp(a));
        let mut kept = 0;
        for (index, (_, size, path)) in entries.iter().enumerate() {
            kept += size;
            if kept > bytes || index + 1 >= MAX_ENTRIES {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn create_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// An entry holds code that will run, so nobody else may have been able to write it.
#[cfg(unix)]
fn is_private(file: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: the call has no arguments and cannot fail.
    let user = unsafe { libc::geteuid() };
    (file.uid() == user || file.uid() == 0) && file.mode() & 0o022 == 0
}

#[cfg(not(unix))]
fn is_private(_: &fs::Metadata) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eviction_takes_the_least_recently_used_entries_and_no_other_file() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache {
            folder: folder.path().to_owned(),
            max_bytes: 350,
        };
        let path = |number: u64| folder.path().join(Key::new(number).0);
        let age = |path: &Path, hours: u64| {
            let then = SystemTime::now() - Duration::from_secs(3600 * hours);
            File::open(path).unwrap().set_modified(then).unwrap();
        };
        let [own, abandoned] =
            ["mine.bundle", &format!("{UNFINISHED}x")].map(|name| folder.path().join(name));
        for file in [&own, &abandoned] {
            fs::write(file, [0; 1000]).unwrap();
            age(file, 100);
        }
        let write = |number| {
            cache
                .write(&[0; 100])
                .unwrap()
                .persist(path(number))
                .unwrap()
        };
        for (number, hours) in [(0u64, 1), (1, 3), (2, 2)] {
            write(number);
            age(&path(number), hours);
        }

        write(3);

        assert_eq!(
            [0, 1, 2, 3].map(|number| path(number).exists()),
            [true, false, true, true]
        );
        assert!(own.exists() && !abandoned.exists());
        assert!(cache.write(&[0; 351]).is_err());
    }

    #[test]
    fn the_first_of_two_compilations_is_kept_and_used_unless_it_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache {
            folder: folder.path().to_owned(),
            max_bytes: MAX_BYTES,
        };
        let (key, source) = (Key::new(0), Source::new(""));
        let ptx = |name: &str| {
            format!(
                ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry {name}() {{ ret; }}\n"
            )
        };
        let store = |name| {
            let image = Image::parse(ptx(name).as_bytes()).unwrap();
            let used = cache.store(&key, &source, vec![image]);
            let kept = cache.load(&key, &source).unwrap();
            [used, kept].map(|images| images[0].kernels()[0].name().to_owned())
        };
        assert_eq!(store("first"), ["first"; 2]);
        assert_eq!(store("second"), ["first"; 2]);
        fs::write(folder.path().join(&key.0), "damaged").unwrap();
        assert_eq!(store("third"), ["third"; 2]);
    }
}
