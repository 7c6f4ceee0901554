//! Follows `#include` lines, to make a source that needs no file.
//!
//! Conditions are not evaluated, so a header is taken if any target might include it, and one that
//! is missing is left for the compiler to report. Each header gets a flat, unique name, and each
//! directive is rewritten to it: no compiler's search rules come into play.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use gpu_image::Source;
use gpu_image::limits::MAX_SOURCE_BYTES;

use super::library::{self, Origin};
use super::line_directive;
use crate::lex::{self, Lexed, Token};
use crate::link::Library;
use crate::{Error, ErrorKind, Result};

const MAX_HEADERS: usize = 10_000;

/// A source with all its headers inside it. Gathering it again changes nothing.
pub(crate) struct Gathered {
    pub(crate) source: Source,
    /// The files that it was read from.
    pub(crate) files: Vec<PathBuf>,
    /// The include folders that it had.
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) libraries: Vec<Library>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Place {
    Memory(String),
    Disk(PathBuf),
}

#[derive(Clone)]
struct File {
    place: Place,
    /// The name in messages. It is never absolute unless the source spells it so.
    shown: String,
    flat_name: String,
}

struct Gatherer<'a> {
    source: &'a Source,
    memory: HashMap<String, &'a str>,
    found: Vec<File>,
    index_of: HashMap<Place, usize>,
    /// Whether some `#include` takes its name from a macro.
    computed: bool,
}

pub(crate) fn gather(source: &Source) -> Result<Gathered> {
    source.validate()?;
    let mut whole = gather_one(source)?;
    for linked in source.linked() {
        if let Some(name) = linked.instantiations().first() {
            let message = format!(
                "cannot instantiate `{name}` in {}: templates are instantiated in the source that the others are linked to",
                linked.file_name()
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let part = gather_one(linked)?;
        whole.source = whole.source.link(part.source);
        whole.files.extend(part.files);
        whole.folders.extend(part.folders);
    }
    for path in source.libraries() {
        whole.libraries.push(Library::read(path)?);
        whole.files.push(path.clone());
    }
    Ok(whole)
}

fn gather_one(source: &Source) -> Result<Gathered> {
    let first = Gatherer::new(source, false).run()?;
    match first {
        (_, true) => Ok(Gatherer::new(source, true).run()?.0),
        (gathered, false) => Ok(gathered),
    }
}

impl<'a> Gatherer<'a> {
    fn new(source: &'a Source, computed: bool) -> Self {
        let memory = source
            .headers()
            .map(|(name, text)| (join("", name), text))
            .collect();
        Self {
            source,
            memory,
            found: Vec::new(),
            index_of: HashMap::new(),
            computed,
        }
    }

    fn run(mut self) -> Result<(Gathered, bool)> {
        let source = self.source;
        let beside = source
            .include_dirs()
            .first()
            .map(|folder| folder.join(source.file_name()));
        let main = File {
            place: beside
                .filter(|path| path.is_file())
                .map_or(Place::Memory(source.file_name().into()), Place::Disk),
            shown: source.file_name().into(),
            flat_name: String::new(),
        };
        let mut whole = Source::new(self.rewrite(source.text(), &main))
            .name(source.file_name())
            .fast_math(source.is_fast_math());
        whole = source
            .instantiations()
            .iter()
            .fold(whole, Source::instantiate);
        for (name, value) in source.defines() {
            let header = self
                .computed
                .then(|| self.resolve(value.trim(), &main))
                .flatten();
            whole = whole.define(name, header.as_deref().unwrap_or(value));
        }

        let (mut next, mut bytes) = (0, 0);
        while let Some(file) = self.found.get(next).cloned() {
            next += 1;
            let text = match &file.place {
                Place::Memory(name) => self.rewrite(self.memory[name], &file),
                Place::Disk(path) => self.rewrite(Source::from_file(path)?.text(), &file),
            };
            bytes += text.len();
            if bytes > MAX_SOURCE_BYTES || self.found.len() > MAX_HEADERS {
                let limit = format!("{MAX_HEADERS} headers or {} MiB", MAX_SOURCE_BYTES >> 20);
                return Err(Error::new(
                    ErrorKind::InvalidInput,
                    format!("{} includes more than {limit}", main.shown),
                ));
            }
            let marker = if text.starts_with("#line 1 \"") {
                String::new()
            } else {
                line_directive(&file.shown)
            };
            whole = whole.header(file.flat_name, marker + &text);
        }

        let files = self
            .found
            .into_iter()
            .chain([main])
            .filter_map(|file| match file.place {
                Place::Disk(path) => Some(path),
                Place::Memory(_) => None,
            });
        let gathered = Gathered {
            source: whole,
            files: files.collect(),
            folders: source.include_dirs().to_vec(),
            libraries: Vec::new(),
        };
        Ok((gathered, self.computed))
    }

    fn rewrite(&mut self, text: &str, file: &File) -> String {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        // Joined files have a byte order mark in the middle, and DOS editors end with Ctrl-Z.
        let text = text.trim_end_matches('\x1a').replace('\u{feff}', "");
        if !text.contains("include") && !self.computed {
            return text;
        }
        let lexed = Lexed::new(&text);
        let mut names: Vec<&[Token]> = header_names(&lexed).map(std::slice::from_ref).collect();
        self.computed |= names.iter().any(|name| name[0].is_identifier());
        if self.computed {
            names.extend(
                lexed
                    .macros()
                    .map(|definition| definition.body)
                    .filter(|body| !body.is_empty()),
            );
        }
        let edits = names.into_iter().filter_map(|name| {
            let span = name[0].start..name[name.len() - 1].span().end;
            Some((span.clone(), self.resolve(&text[span], file)?))
        });
        lex::edit(&text, edits.collect())
    }

    /// The directive's new operand, if `spelled` names one of the user's headers.
    fn resolve(&mut self, spelled: &str, from: &File) -> Option<String> {
        let (name, quoted) = unquote(spelled)?;
        let (place, shown) = self.locate(&name.replace('\\', "/"), quoted, from)?;
        let identity = match &place {
            Place::Disk(path) => Place::Disk(path.canonicalize().ok()?),
            memory => memory.clone(),
        };
        let index = *self.index_of.entry(identity).or_insert(self.found.len());
        if index == self.found.len() {
            self.found.push(File {
                flat_name: flat_name(index, &shown),
                place,
                shown,
            });
        }
        Some(format!("\"{}\"", self.found[index].flat_name))
    }

    fn locate(&self, name: &str, quoted: bool, from: &File) -> Option<(Place, String)> {
        let (nearby, direct) = (join(folder_of(&from.shown), name), join("", name));
        let in_memory = |name: &String| {
            self.memory
                .contains_key(name)
                .then(|| (Place::Memory(name.clone()), name.clone()))
        };
        let origin = library::known(name).map(|known| known.origin);
        // A project may have a `math.h` or a `device_functions.h` of its own, which it names in quotes.
        let ours = match origin {
            Some(Origin::Cuda | Origin::Hip | Origin::NvidiaOnly) => !quoted || name.contains('/'),
            Some(Origin::Standard | Origin::Host) => !quoted,
            Some(Origin::Optional) | None => false,
        };
        // A toolkit's folder on the path must not replace the portable headers.
        let is_toolkit = |folder: &Path| origin.is_some() && folder.join("cuda_runtime.h").exists();
        let on_disk = |find: fn(&Path, &str) -> Option<PathBuf>| {
            let find = |folder: &Path, name| find(folder, name).filter(|_| !is_toolkit(folder));
            let beside = match &from.place {
                Place::Disk(path) if quoted => path.parent().and_then(|folder| find(folder, name)),
                _ => None,
            };
            let on_path = || {
                self.source
                    .include_dirs()
                    .iter()
                    .find_map(|folder| find(folder, name))
            };
            let beside = beside.map(|path| (Place::Disk(path), nearby.clone()));
            beside.or_else(|| on_path().map(|path| (Place::Disk(path), direct.clone())))
        };
        let supplied = quoted
            .then(|| in_memory(&nearby))
            .flatten()
            .or_else(|| in_memory(&direct));
        if supplied.is_some() || ours {
            return supplied;
        }
        on_disk(exactly).or_else(|| origin.is_none().then(|| on_disk(in_any_case))?)
    }
}

/// The operands of `#include` and `__has_include`.
pub(super) fn header_names<'t, 'a>(lexed: &'t Lexed<'a>) -> impl Iterator<Item = &'t Token<'a>> {
    lexed.directives.iter().flat_map(|directive| {
        let tests = directive
            .operands
            .windows(3)
            .filter(|test| test[0].text == "__has_include");
        let included = directive
            .operands
            .first()
            .filter(|_| directive.name == "include");
        included.into_iter().chain(tests.map(|test| &test[2]))
    })
}

/// A header's name, and whether it was in quotes.
pub(super) fn unquote(spelled: &str) -> Option<(&str, bool)> {
    let between = |open, close| spelled.strip_prefix(open)?.strip_suffix(close);
    between('"', '"')
        .map(|name| (name, true))
        .or_else(|| Some((between('<', '>')?, false)))
}

fn exactly(folder: &Path, name: &str) -> Option<PathBuf> {
    Some(folder.join(name)).filter(|path| path.is_file())
}

/// Source written on Windows or macOS often spells a header's name in another case.
fn in_any_case(folder: &Path, name: &str) -> Option<PathBuf> {
    let mut path = folder.to_owned();
    for part in Path::new(name).components() {
        match part {
            Component::Normal(part) if !path.join(part).exists() => {
                let names = fs::read_dir(&path)
                    .ok()?
                    .flatten()
                    .map(|entry| entry.file_name());
                path.push(names.filter(|name| name.eq_ignore_ascii_case(part)).min()?);
            }
            part => path.push(part),
        }
    }
    path.is_file().then_some(path)
}

fn folder_of(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Joins with `/`, and resolves `.` and `..` as text.
fn join(folder: &str, name: &str) -> String {
    let name = name.replace('\\', "/");
    let whole = if name.starts_with('/') || folder.is_empty() {
        name
    } else {
        format!("{folder}/{name}")
    };
    let mut parts = Vec::new();
    for part in whole.split('/') {
        match part {
            "." => {}
            "" if !parts.is_empty() => {}
            ".." if parts.last().is_some_and(|last| !matches!(*last, ".." | "")) => {
                parts.pop();
            }
            part => parts.push(part),
        }
    }
    parts.join("/")
}

fn flat_name(index: usize, shown: &str) -> String {
    let name = shown.rsplit('/').next().unwrap_or(shown);
    let prefix = format!("{index}-");
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() || c == '.' {
            c
        } else {
            '_'
        }
    };
    let name: String = name
        .strip_prefix(&prefix)
        .unwrap_or(name)
        .chars()
        .take(64)
        .map(plain)
        .collect();
    prefix + &name
}
