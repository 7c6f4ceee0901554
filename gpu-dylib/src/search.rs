//! The order in which candidates are tried, and the report when none will do.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::{Dylib, Vendor, places};

/// How to find one library.
///
/// If its variable is set, only the file or folder named there is tried. Otherwise the order is: a
/// copy that the process has already loaded, the [vendor's](Vendor) variables, the system's loader,
/// the [added folders](Self::folder), then the active virtualenv or conda environment, the
/// vendor's install folders, and the driver folders of WSL and NixOS. The current folder is never
/// searched.
#[derive(Debug, Clone)]
#[must_use]
pub struct Search {
    what: String,
    variable: String,
    names: Vec<String>,
    vendor: Option<Vendor>,
    folders: Vec<PathBuf>,
    only_folder: Option<PathBuf>,
}

enum Candidate {
    Resident(String),
    Loader(String),
    File(PathBuf),
}

impl Search {
    /// A search for the library that errors call `what`, and that `variable` can point to.
    pub fn new(what: impl Into<String>, variable: impl Into<String>) -> Self {
        Self {
            what: what.into(),
            variable: variable.into(),
            names: Vec::new(),
            vendor: None,
            folders: Vec::new(),
            only_folder: None,
        }
    }

    /// Adds file names to try in each place, best first.
    pub fn names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.names.extend(names.into_iter().map(Into::into));
        self
    }

    /// Visits this vendor's install folders too.
    pub fn vendor(mut self, vendor: Vendor) -> Self {
        self.vendor = Some(vendor);
        self
    }

    /// Visits this folder too.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folders.push(folder.into());
        self
    }

    /// Looks only in the folder of `sibling`, so that both come from one install.
    pub fn beside(mut self, sibling: &Dylib) -> Self {
        let folder = sibling
            .path()
            .parent()
            .filter(|folder| folder.is_absolute());
        self.only_folder = folder.map(Path::to_owned);
        self
    }

    /// Opens the first candidate that loads.
    ///
    /// # Safety
    ///
    /// Loading runs a library's initialisers, so the names must be those of a trusted library.
    pub unsafe fn open(&self) -> Result<Dylib, NotFound> {
        // SAFETY: the contract is the same.
        unsafe { self.open_with(Ok) }
    }

    /// Offers each candidate that loads to `accept`, until it takes one. Its reasons for refusing
    /// the others go into the error.
    ///
    /// # Safety
    ///
    /// As for [`open`](Self::open).
    pub unsafe fn open_with<T>(
        &self,
        mut accept: impl FnMut(Dylib) -> Result<T, String>,
    ) -> Result<T, NotFound> {
        let mut report = NotFound {
            what: self.what.clone(),
            variable: self.variable.clone(),
            names: self.names.clone(),
            empty: Vec::new(),
            refused: Vec::new(),
        };
        let mut offered = HashSet::new();
        for candidate in self.candidates() {
            let (name, resident) = match &candidate {
                Candidate::Resident(name) => (Path::new(name), true),
                Candidate::Loader(name) => (Path::new(name), false),
                Candidate::File(path) if path.exists() => (path.as_path(), false),
                Candidate::File(path) => {
                    report.note_absent(path);
                    continue;
                }
            };
            // SAFETY: the caller vouches for the library.
            match unsafe { Dylib::open(name, resident) } {
                Ok(library) => {
                    let path = library.path().to_owned();
                    if offered.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                        match accept(library) {
                            Ok(found) => return Ok(found),
                            Err(reason) => report.refused.push((path, reason)),
                        }
                    }
                }
                Err(_) if resident => {}
                Err(reason)
                    if name.is_relative()
                        && (reason.starts_with(&format!("{}: cannot open", name.display()))
                            || cfg!(windows) && reason.contains("(os error 126)")) =>
                {
                    report.note_empty("the loader's path".to_owned());
                }
                Err(reason) => report.refused.push((name.to_owned(), reason)),
            }
        }
        Err(report)
    }

    /// The files that exist in the places searched, in order, without loading any. A library that
    /// only the loader's cache knows of is not among them.
    pub fn files(&self) -> Vec<PathBuf> {
        let files = self
            .candidates()
            .into_iter()
            .filter_map(|candidate| match candidate {
                Candidate::File(path) => Some(path),
                _ => None,
            });
        files.filter(|path| path.is_file()).collect()
    }

    fn candidates(&self) -> Vec<Candidate> {
        let inside = |folders: &[PathBuf]| -> Vec<Candidate> {
            let files = folders
                .iter()
                .flat_map(|folder| self.names.iter().map(|name| folder.join(name)));
            files.map(Candidate::File).collect()
        };
        if let Some(value) = std::env::var_os(&self.variable).filter(|value| !value.is_empty()) {
            let path = std::path::absolute(&value).unwrap_or_else(|_| value.into());
            return if path.is_dir() {
                inside(&[path])
            } else {
                vec![Candidate::File(path)]
            };
        }
        if let Some(folder) = &self.only_folder {
            return inside(std::slice::from_ref(folder));
        }
        let loadable = self
            .names
            .iter()
            .filter(|name| !places::loader_would_use_current_folder(name));
        let mut all: Vec<_> = loadable.clone().cloned().map(Candidate::Resident).collect();
        all.extend(inside(&places::chosen(self.vendor)));
        all.extend(loadable.cloned().map(Candidate::Loader));
        all.extend(inside(&self.folders));
        all.extend(inside(&places::customary(self.vendor)));
        all
    }
}

/// No candidate would do. The message lists each place tried, and why it failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct NotFound {
    what: String,
    variable: String,
    names: Vec<String>,
    empty: Vec<String>,
    refused: Vec<(PathBuf, String)>,
}

impl NotFound {
    /// Whether no such library exists at all, as opposed to one that is there and unusable.
    pub fn is_absent(&self) -> bool {
        self.refused.is_empty()
    }

    fn note_absent(&mut self, file: &Path) {
        let by_name = self.names.iter().any(|name| file.ends_with(name));
        let named_by_user = std::env::var_os(&self.variable).is_some_and(|value| !value.is_empty());
        match file.parent() {
            Some(folder) if by_name && folder.is_dir() => {
                self.note_empty(folder.display().to_string())
            }
            _ if named_by_user => self.note_empty(file.display().to_string()),
            _ => {}
        }
    }

    fn note_empty(&mut self, place: String) {
        if !self.empty.contains(&place) {
            self.empty.push(place);
        }
    }
}

impl fmt::Display for NotFound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "found no usable {} ({}): ",
            self.what,
            self.names.join(", ")
        )?;
        for (path, reason) in &self.refused {
            write!(f, "{}: {reason}; ", path.display())?;
        }
        if !self.empty.is_empty() {
            write!(f, "not in {}; ", self.empty.join(", "))?;
        }
        write!(f, "install it, or set {} to its path", self.variable)
    }
}
