//! Turns a user's source into the files that a compiler is given.

mod deduce;
mod expand;
mod forms;
mod gather;
mod items;
mod launches;
mod library;
mod log;
mod missing;
mod omit;
mod reach;
mod repair;
mod rounds;
mod shield;
mod signatures;
mod state;
mod survey;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fs;

use gpu_image::{Source, Target};
use tempfile::TempDir;

use crate::lex;
use crate::{Error, ErrorKind, Result, link};
pub(crate) use gather::{Gathered, gather};
pub(crate) use library::FINGERPRINT;
use library::Origin;
pub use rounds::NO_INSTANCE;
pub(crate) use rounds::{Extent, build};
use survey::Survey;

/// The name of the file that the compiler starts from.
pub(crate) const MAIN: &str = "__gpu_main.cu";

/// One translation unit, complete.
pub(crate) struct Translation<'a> {
    source: &'a Source,
    /// The option that chooses the version of C++.
    pub(crate) standard: &'static str,
    main: String,
    headers: BTreeMap<Cow<'static, str>, Cow<'static, str>>,
    /// The headers that NVIDIA's toolkit can supply in place of ours.
    replaceable: Vec<String>,
    /// The included headers that only the toolkit has.
    nvidia_only: Vec<String>,
    /// Whether the source may have inline PTX.
    pub(crate) has_ptx: bool,
    /// Whether it names something of CUDA's runtime API.
    pub(crate) names_the_runtime: bool,
}

impl<'a> Translation<'a> {
    /// `edited` is the text of each header, and then of the source itself.
    fn new(
        source: &'a Source,
        target: &Target,
        edited: impl Iterator<Item = String>,
        (settings, defines): (&str, &str),
        survey: &Survey,
    ) -> Self {
        let (mut shield, file) = (survey.shield(), shown(source.file_name()));
        let defines = shield.track(&file, defines.to_owned());
        // A header starts by giving its own name.
        let mut edited = edited.map(|text| shield.track(&file, text));
        let names = source.headers().map(|(name, _)| Cow::from(name.to_owned()));
        let mut headers: BTreeMap<_, _> = names.zip(edited.by_ref().map(Cow::from)).collect();
        let body = edited.next().unwrap_or_default();

        headers.insert("gpu/settings.h".into(), settings.to_owned().into());
        headers.insert("gpu/definitions.h".into(), defines.into());

        let preamble = survey.preamble(source.file_name());
        let half = library::known("hip/hip_fp16.h").map(|known| ("hip/hip_fp16.h", known));
        for (name, known) in survey
            .includes
            .iter()
            .map(|(&name, &known)| (name, known))
            .chain(half)
        {
            headers.insert(name.to_owned().into(), shield.include(known.headers).into());
        }
        headers.extend(
            shield
                .headers()
                .map(|(name, text)| (name.into(), text.into())),
        );

        let line = line_directive(source.file_name());
        let main = format!(
            "#include <gpu/settings.h>\n{preamble}#include <gpu/definitions.h>\n{line}{body}"
        );
        let texts = headers.values().map(|text| &**text).chain([&*main]);
        let embedded = library::reached_from(texts, matches!(target, Target::Cpu(_)));
        headers.extend(
            embedded
                .into_iter()
                .map(|(name, text)| (name.into(), text.into())),
        );

        let from_cuda = survey
            .includes
            .iter()
            .filter(|(_, known)| match known.origin {
                Origin::Cuda => known.headers != ["runtime_types.h"],
                origin => origin == Origin::NvidiaOnly,
            });
        Self {
            source,
            standard: "",
            main,
            headers,
            has_ptx: survey.has_ptx,
            names_the_runtime: survey.names_the_runtime,
            replaceable: from_cuda.map(|(&name, _)| name.to_owned()).collect(),
            nvidia_only: survey
                .includes
                .iter()
                .filter(|(_, known)| known.origin == Origin::NvidiaOnly)
                .map(|(name, _)| format!("<{name}>"))
                .collect(),
        }
    }

    pub(crate) fn source(&self) -> &Source {
        self.source
    }

    /// Whether it is part of a link in which some source has the word `volatile`.
    pub(crate) fn is_linked_with_volatile(&self) -> bool {
        self.source.defines().any(|it| it == (link::MACRO, "true"))
    }

    pub(crate) fn main(&self) -> &str {
        &self.main
    }

    /// Each header's name and text.
    pub(crate) fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers.iter().map(|(name, text)| (&**name, &**text))
    }

    /// The names of the included headers that NVIDIA's toolkit also has.
    pub(crate) fn toolkit_headers(&self) -> &[String] {
        &self.replaceable
    }

    /// Whether it includes a header that only NVIDIA's toolkit has.
    pub(crate) fn needs_toolkit(&self) -> bool {
        !self.nvidia_only.is_empty()
    }

    /// Writes every file into a new, private folder.
    pub(crate) fn stage(&self) -> Result<TempDir> {
        let write = || {
            let folder = tempfile::Builder::new()
                .prefix("gpu-compile-")
                .tempdir_in(std::path::absolute(std::env::temp_dir())?)?;
            for (name, text) in self.headers().chain([(MAIN, self.main())]) {
                let path = folder.path().join(name);
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(path, text)?;
            }
            Ok(folder)
        };
        write().map_err(|error| {
            Error::io(
                format_args!(
                    "write the compiler's input under {} (TMPDIR moves it)",
                    std::env::temp_dir().display()
                ),
                error,
            )
        })
    }

    /// Adds the source's text to each error in the log that lacks it. g++ looks for the text on
    /// disk, where it is not, and a line that was edited shows differently.
    fn explain(&self, error: Error, notes: &str) -> Error {
        const MAX_ERRORS: usize = 10;
        const MAX_LOG_LINES: usize = 400;
        let mut errors = 0;
        let lines = error.log().unwrap_or_default().lines().take_while(|line| {
            errors += log::entries(line).filter(log::Entry::is_error).count();
            errors <= MAX_ERRORS
        });
        let log: String = lines
            .take(MAX_LOG_LINES)
            .flat_map(|line| [line, "\n"])
            .chain([notes])
            .collect();
        let headers = self.source.headers().filter_map(|(_, text)| {
            let (marker, text) = text.split_once('\n')?;
            Some((marker.strip_prefix("#line 1 \"")?.strip_suffix('"')?, text))
        });
        let files: HashMap<_, _> = headers
            .chain([(self.source.file_name(), self.source.text())])
            .collect();
        let quote = |text: &str| {
            let entry = log::entries(text).find(log::Entry::is_error)?;
            let line = files
                .get(entry.file)?
                .lines()
                .nth(entry.line.checked_sub(1)?)?;
            (line.len() < 1000 && !log.contains(line.trim()))
                .then(|| format!("{:5} | {line}\n", entry.line))
        };
        let lines = log
            .lines()
            .map(|entry| format!("{entry}\n{}", quote(entry).unwrap_or_default()));
        let mut log: String = lines.collect();
        if self.needs_toolkit() {
            log += &format!(
                "note: most of {} can be used only on NVIDIA GPUs, with NVRTC and the CUDA toolkit's headers\n",
                self.nvidia_only.join(", ")
            );
        }
        if missing::PHRASES.iter().any(|phrase| log.contains(phrase)) {
            log += "note: give a header's folder with `include_dir`, or its text with `header` (empty, if only host code needs it)\n";
        }
        error.with_log(log)
    }
}

/// The `#define` lines that configure the embedded headers, and those that must not reach them.
fn definitions(source: &Source) -> Result<(String, String)> {
    let mut settings = String::from(if source.is_fast_math() {
        "#define __GPU_FAST_MATH\n"
    } else {
        ""
    });
    let mut defines = line_directive("<definitions>");
    for (name, value) in source.defines() {
        let (word, parameters) = name.split_at(name.find('(').unwrap_or(name.len()));
        let plain = |byte: u8| lex::is_word(byte) || b"(), .".contains(&byte);
        let identifier = lex::Token {
            text: word,
            start: 0,
        }
        .is_identifier();
        if !identifier
            || !parameters.bytes().all(plain)
            || !(parameters.is_empty() || parameters.ends_with(')'))
        {
            let message = format!(
                "cannot define {name:?}: a macro's name is an identifier, and its value is given apart"
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let is_setting = ["NDEBUG", link::MACRO].contains(&word)
            || word.starts_with("GPU_")
            || word.starts_with("__CUDA");
        let value = value
            .lines()
            .map(|line| line.trim_end_matches('\\').replace('\r', " "))
            .collect::<Vec<_>>()
            .join(" \\\n");
        *(if is_setting {
            &mut settings
        } else {
            &mut defines
        }) += &format!("#undef {word}\n#define {name} {value}\n\n");
    }
    Ok((settings, defines))
}

fn instantiations(source: &Source) -> Result<String> {
    let malformed = |name: &&String| {
        name.trim().is_empty()
            || name.contains(['\n', '\r', ';', '#', '"', '\\'])
            || name.contains("//")
            || name.contains("/*")
    };
    if let Some(name) = source.instantiations().iter().find(malformed) {
        let message = format!(
            "cannot instantiate {name:?}: give one kernel's name, such as `ns::k<float, 4>`"
        );
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    Ok(source.instantiations().join("\n"))
}

/// Makes the next line the first of the file `name`.
fn line_directive(name: &str) -> String {
    format!("#line 1 \"{}\"\n", shown(name))
}

/// A file's name as compilers give it.
fn shown(name: &str) -> String {
    name.replace('\\', "/")
        .replace(|c: char| c == '"' || c.is_control(), "_")
}
