//! Compiles a source as it is or, failing that, with the fewest changes that keep its meaning.

use gpu_image::{Image, Source, Target, stem};

use super::expand::Expander;
use super::forms::Edits;
use super::items::{self, Kind};
use super::launches::Launches;
use super::reach::Macros;
use super::repair::{File, Repairs};
use super::signatures::Signatures;
use super::survey::{self, Survey};
use super::{Translation, definitions, instantiations, log, shown};
use crate::lex::{self, Lexed, Lines};
use crate::link::{self, Built};
use crate::{Error, ErrorKind, Result};

/// Each round answers most errors of the one before. Real programs need fewer than twenty.
const MAX_ROUNDS: usize = 100;
/// Sizes for a data member that is left out. Code that depends on neither is right.
const PADDINGS: [usize; 2] = [8, 1000];
const CXX17: &str = "-std=c++17";
const CXX20: &str = "-std=c++20";
/// The reason that is given for a template with no instance.
pub const NO_INSTANCE: &str = "it is a template, and nothing names an instance of it";

/// Which of a source's kernels to compile.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Extent {
    /// Those that it spells out or is told to instantiate. Other instances can be added later,
    /// unless they need its variables: a source that has any is treated as for `Launched`.
    Written,
    /// Also the instances that its host code launches.
    Launched,
    /// Only those that it is told to instantiate, to load beside the rest. An image that must not be,
    /// since it has its own copy of a variable, has them among its omissions.
    Instances,
    /// Only those that it spells out, since it is linked to the source whose templates count.
    Linked,
}

struct Rounds<'r, 't, 'a> {
    source: &'a Source,
    target: &'r Target,
    extent: Extent,
    compile: &'r dyn Fn(&Translation) -> Result<Built>,
    texts: &'r [(&'a str, &'a str)],
    lexed: &'t [Lexed<'a>],
    files: &'r [File<'t, 'a>],
    /// Text from outside the files, which names device code.
    outside: &'t Lexed<'a>,
    definitions: (&'r str, &'r str),
    survey: &'r Survey<'a>,
    launches: Launches,
    signatures: Signatures,
}

/// `source` must have been [gathered](super::gather).
pub(crate) fn build(
    source: &Source,
    target: &Target,
    extent: Extent,
    compile: impl Fn(&Translation) -> Result<Built>,
) -> Result<Built> {
    let (settings, defines) = definitions(source)?;
    let texts: Vec<_> = source
        .headers()
        .chain([(source.file_name(), source.text())])
        .collect();
    let lexed: Vec<_> = texts.iter().map(|(_, text)| Lexed::new(text)).collect();
    let shapes = items::shapes(&lexed);
    let balanced: Vec<_> = lexed.iter().map(items::balanced).collect();
    let files = (texts.iter().zip(&lexed).zip(&balanced)).map(|(((name, text), file), code)| {
        File::new(file, code, Lines::new(text, file, &shown(name)), &shapes)
    });
    let files: Vec<_> = files.collect();

    let has_variables = || {
        let macros = Macros::new(lexed.iter());
        is_linked(source)
            || files.iter().flat_map(|file| &file.items).any(|item| {
                let is_global = item.kind == Kind::Variable && !item.has("__shared__");
                is_global && macros.is_device(item) && !item.is_immutable()
            })
    };
    let has = |word| (lexed.iter().flat_map(Lexed::runs).flatten()).any(|token| token.text == word);
    let mut expander = Expander::new(lexed.iter());
    let expanded = (lexed.iter().zip(&balanced)).map(|(file, code)| expander.text(file, &code.0));
    let expanded: Vec<_> = expanded.collect();
    let signatures = Signatures::find(&expanded, has("\"C\""));
    let wants_launches = extent == Extent::Launched || extent == Extent::Written && has_variables();
    let launches = match wants_launches && has("template") {
        true => Launches::find(&expanded),
        false => Launches::default(),
    };

    let named = instantiations(source)?;
    let outside = format!("{settings}{defines}{named}{}", launches.requests());
    let outside = Lexed::new(&outside);
    let survey = Survey::new(lexed.iter().chain([&outside]));
    let rounds = Rounds {
        source,
        target,
        extent,
        compile: &compile,
        texts: &texts,
        lexed: &lexed,
        files: &files,
        outside: &outside,
        definitions: (&settings, &defines),
        survey: &survey,
        launches,
        signatures,
    };
    // A few programs mean something else in C++20, so that is only for those that need it.
    let [likely, other] = match survey.seems_cxx20() {
        true => match rounds.run(CXX17, 1) {
            Err(error) if error.kind() == ErrorKind::Compile => [CXX20, CXX17],
            result => return result,
        },
        false => [CXX17, CXX20],
    };
    rounds.run(likely, MAX_ROUNDS).or_else(|error| {
        match log::entries(&error.to_string()).any(|entry| entry.is_error()) {
            true => rounds.run(other, MAX_ROUNDS).map_err(|_| error),
            false => Err(error),
        }
    })
}

fn is_linked(source: &Source) -> bool {
    source.defines().any(|(name, _)| name == link::MACRO)
}

impl<'a> Rounds<'_, '_, 'a> {
    fn translate(&self, standard: &'static str, edits: &[Edits], end: &str) -> Translation<'a> {
        let files = self.texts.iter().zip(self.lexed).zip(edits);
        let edited = files.map(|(((_, text), file), edits)| {
            lex::edit(text, [&edits[..], &survey::edits(file)].concat()) + "\n"
        });
        let mut translation = Translation::new(
            self.source,
            self.target,
            edited,
            self.definitions,
            self.survey,
        );
        translation.standard = standard;
        translation.main += end;
        translation
    }

    fn run(&self, standard: &'static str, most: usize) -> Result<Built> {
        let macros = Macros::new(self.lexed.iter().chain([self.outside]));
        let (mut launches, mut signatures) = (self.launches.clone(), self.signatures.clone());
        let repair = || {
            let wanted = self.source.instantiations().iter().map(|name| stem(name));
            Repairs::new(
                self.files,
                &macros,
                (self.outside, wanted.collect()),
                !self.survey.includes.is_empty(),
                (self.target, self.extent),
            )
        };
        let mut repairs = (self.extent == Extent::Instances).then(repair);
        let untouched = || vec![Edits::new(); self.files.len()];
        let mut failed: Option<(_, Translation, Error)> = None;
        for round in 1.. {
            let edits = (repairs.as_ref()).map_or_else(untouched, |it| it.edits(PADDINGS[0]));
            let input = (
                edits,
                launches.requests() + &signatures.requests(self.source.instantiations()),
            );
            if failed.as_ref().is_none_or(|failed| failed.0 != input) {
                let translation = self.translate(standard, &input.0, &input.1);
                match (self.compile)(&translation) {
                    Err(error) if error.kind() == ErrorKind::Compile => {
                        failed = Some((input, translation, error));
                    }
                    Ok(built) if self.ignores_padding(standard, &repairs, &input.1, &built) => {
                        let Built { images, object } =
                            self.restore(standard, &mut repairs, &input.1, built);
                        let is_doubtful = repairs.as_ref().is_some_and(|it| !it.doubted.is_empty());
                        if is_doubtful && images.iter().all(|image| image.kernels().is_empty()) {
                            break;
                        }
                        let images = self.annotate(images, &launches, repairs.as_ref());
                        return Ok(Built { images, object });
                    }
                    Ok(_) => {
                        let message = format!(
                            "device code in {} depends on the layout of a class that has a member of a host type",
                            self.source.file_name()
                        );
                        failed =
                            Some((input, translation, Error::new(ErrorKind::Compile, message)));
                        break;
                    }
                    Err(error) => return Err(error),
                }
            }
            let log = failed.as_ref().map(|failed| failed.2.to_string());
            let log = log.unwrap_or_default();
            match &mut repairs {
                _ if signatures.drop_failed(&log) => {}
                _ if round >= most => break,
                None => repairs = Some(repair()),
                Some(repairs) => {
                    let changed = launches.drop_misnamed(&log)
                        || repairs.skip_missing(&log)
                        || repairs.skip_refusal(&log)
                        || repairs.answer(&log)
                        || launches.drop_failed(&log)
                        || repairs.give_up(&log)
                        || launches.drop_all(&log);
                    if !changed {
                        break;
                    }
                    let instances = &mut launches.instances;
                    instances.retain(|instance| !repairs.omitted.contains_key(&instance.template));
                }
            }
        }
        let (_, translation, error) = failed.expect("only a failure ends the loop");
        let notes = repairs.map(|repairs| repairs.notes(&error.to_string()));
        Err(translation.explain(error, &notes.unwrap_or_default()))
    }

    /// Whether the code is the same whatever stands in for the data members that were left out.
    fn ignores_padding(
        &self,
        standard: &'static str,
        repairs: &Option<Repairs>,
        end: &str,
        built: &Built,
    ) -> bool {
        let padded = repairs.as_ref().filter(|repairs| repairs.has_padding());
        padded.is_none_or(|repairs| {
            (self.compile)(&self.translate(standard, &repairs.edits(PADDINGS[1]), end))
                .is_ok_and(|other| other == *built)
        })
    }

    /// Tries each kernel again that may have been left out in vain.
    fn restore(
        &self,
        standard: &'static str,
        repairs: &mut Option<Repairs>,
        end: &str,
        mut built: Built,
    ) -> Built {
        /// Each costs a whole build. The others are tried when they are asked for.
        const MOST: usize = 8;
        let doubted = repairs.iter().flat_map(|repairs| repairs.doubted.clone());
        for name in doubted.take(MOST).collect::<Vec<_>>() {
            let restored = repairs.as_ref().map(|repairs| repairs.restoring(&name));
            let edits = restored.iter().flat_map(|it| it.edits(PADDINGS[0]));
            if let Ok(more) = (self.compile)(&self.translate(standard, &Vec::from_iter(edits), end))
                && self.ignores_padding(standard, &restored, end, &more)
            {
                (*repairs, built) = (restored, more);
            }
        }
        built
    }

    /// Records in each image what it lacks.
    fn annotate(
        &self,
        images: Vec<Image>,
        found: &Launches,
        repairs: Option<&Repairs>,
    ) -> Vec<Image> {
        let annotate = |mut image: Image| {
            let kernels = image.kernels().iter();
            let built: Vec<_> = kernels.map(|it| stem(it.name()).to_owned()).collect();
            for name in found.templates.iter().filter(|name| !built.contains(name)) {
                let reason = found.failures.get(name).map_or(NO_INSTANCE, String::as_str);
                image = image.with_omission(name, reason);
            }
            for (name, reason) in repairs.iter().flat_map(|repairs| &repairs.omitted) {
                image = image.with_omission(name, reason);
            }
            let alone = repairs.filter(|_| self.extent == Extent::Instances);
            let reason = alone.and_then(|repairs| match repairs.variable_in(&image) {
                Some(variable) => Some(format!("it may use the variable `{variable}`")),
                None => is_linked(self.source).then(|| "it may use linked code's variables".into()),
            });
            for (name, reason) in self
                .source
                .instantiations()
                .iter()
                .zip(reason.iter().cycle())
            {
                image = image.with_omission(stem(name), reason);
            }
            self.signatures.label(image)
        };
        images.into_iter().map(annotate).collect()
    }
}
