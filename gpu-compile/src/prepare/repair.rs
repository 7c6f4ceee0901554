//! Changes a source that did not compile as it is, above all by leaving out its host code.
//!
//! No change may give what stays another meaning. So a declaration goes only if device code cannot
//! name it. One that the compiler rejects is instead reduced to a form that keeps its name, and
//! makes any use of it an error.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use gpu_image::Target;

use super::deduce::words;
use super::forms::{self, Edits, Form};
use super::items::{Item, Kind, Shapes};
use super::log::{self, Entry};
use super::reach::{self, Macros};
use super::{Extent, items, library};
use crate::lex::{Lexed, Lines, Token, text_at};

/// A file of the source, split into declarations.
pub(super) struct File<'t, 'a> {
    pub(super) lexed: &'t Lexed<'a>,
    pub(super) lines: Lines,
    pub(super) items: Vec<Item<'t, 'a>>,
    /// The declarations in its macros' bodies.
    pub(super) in_macros: Vec<Item<'t, 'a>>,
    /// The branches of conditionals that the declarations were read without.
    cut: &'t [Range<usize>],
}

impl<'t, 'a> File<'t, 'a> {
    pub(super) fn new(
        lexed: &'t Lexed<'a>,
        (code, cut): &'t (Vec<Token<'a>>, Vec<Range<usize>>),
        lines: Lines,
        shapes: &Shapes,
    ) -> Self {
        let in_macros = lexed
            .macros()
            .flat_map(|definition| items::split(definition.body, shapes));
        Self {
            items: items::split(code, shapes),
            in_macros: in_macros
                .filter(|item| item.kind == Kind::Function && item.is_definition())
                .collect(),
            lexed,
            lines,
            cut,
        }
    }

    /// The tokens of the other branches of the conditionals that lie among `tokens`.
    pub(super) fn cut_within(
        &self,
        tokens: &[Token],
    ) -> impl Iterator<Item = &'t Token<'a>> + use<'t, 'a> {
        let (code, cut) = (&self.lexed.code, self.cut);
        let after = |token: Option<&Token>| {
            token.map_or(0, |token| {
                cut.partition_point(|cut| code[cut.start].start < token.start)
            })
        };
        cut[after(tokens.first())..after(tokens.last())]
            .iter()
            .flat_map(|cut| &code[cut.clone()])
    }
}

#[derive(Clone)]
pub(super) struct Node<'n, 't, 'a> {
    pub(super) item: &'n Item<'t, 'a>,
    pub(super) file: usize,
    pub(super) class: Option<usize>,
    /// The forms left to try, the present one last.
    pub(super) forms: Vec<Form>,
    /// The error that first made it change.
    pub(super) reason: Option<String>,
    /// Whether that error is no mistake of the author's.
    pub(super) is_excused: bool,
}

impl Node<'_, '_, '_> {
    pub(super) fn form(&self) -> Form {
        self.forms[self.forms.len() - 1]
    }
}

#[derive(Clone)]
pub(super) struct Repairs<'n, 't, 'a> {
    pub(super) files: &'n [File<'t, 'a>],
    pub(super) macros: &'n Macros<'t, 'a>,
    pub(super) nodes: Vec<Node<'n, 't, 'a>>,
    /// The nodes from this one on are in macros' bodies.
    pub(super) in_macros: usize,
    pub(super) on_line: HashMap<(&'n str, usize), Vec<usize>>,
    pub(super) has_host_code: bool,
    /// The macros that are defined from outside the files.
    pub(super) defined: HashSet<&'a str>,
    /// The file, place and operand of each `#include` that is done without.
    pub(super) skipped: Vec<(usize, Range<usize>, &'a str)>,
    /// The file and place of each `#error` that is about host code.
    pub(super) refusals: Vec<(usize, Range<usize>)>,
    /// The nodes that are kernels, with their names.
    pub(super) kernels: OnceCell<Vec<(usize, Vec<String>)>>,
    /// The names of the kernels that were asked for, which may not be left out.
    pub(super) wanted: Vec<&'a str>,
    /// Why each kernel that was left out was, by its name.
    pub(super) omitted: BTreeMap<String, String>,
    /// Those of them that may only call another overload of what was lost.
    pub(super) doubted: Vec<String>,
    /// The file and offset of each `__shared__` whose type has a constructor.
    constructed: Vec<(usize, usize)>,
    /// Whether clang has met a kernel that is declared twice, or instantiated explicitly.
    redeclares: bool,
}

impl<'n, 't, 'a> Repairs<'n, 't, 'a> {
    /// Leaves out what device code cannot name, if the source shows host code at all. Otherwise an
    /// error in an unused function is taken for a mistake.
    pub(super) fn new(
        files: &'n [File<'t, 'a>],
        macros: &'n Macros<'t, 'a>,
        (outside, wanted): (&'t Lexed<'a>, Vec<&'a str>),
        includes_known: bool,
        (target, extent): (&Target, Extent),
    ) -> Self {
        let (nvidia, is_whole) = (
            matches!(target, Target::Nvidia(_)),
            extent != Extent::Instances,
        );
        let mut all = Vec::new();
        for (file, split) in files.iter().enumerate() {
            let mut pending: Vec<_> = split.items.iter().rev().map(|item| (item, None)).collect();
            while let Some((item, class)) = pending.pop() {
                pending.extend(
                    item.members
                        .iter()
                        .rev()
                        .map(|member| (member, Some(all.len()))),
                );
                all.push((item, class, file));
            }
        }
        let has_host_code = includes_known
            || files
                .iter()
                .flat_map(|file| file.lexed.runs())
                .any(shows_host_code);
        let classed: Vec<_> = all.iter().map(|&(item, class, _)| (item, class)).collect();
        let reached = reach::reached(&classed, macros, outside.runs(), is_whole);
        let declares = |name| classed.iter().any(|(item, _)| item.names.contains(&name));
        let references = ["texture", "surface"].map(|name| Some(name).filter(|&it| !declares(it)));
        let is_reference = |word| references.contains(&Some(word));
        let in_macros = all.len();
        for (file, split) in files.iter().enumerate() {
            all.extend(split.in_macros.iter().map(|item| (item, None, file)));
        }

        let (mut nodes, mut on_line) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (index, (item, class, file)) in all.into_iter().enumerate() {
            let mut forms = forms::harmless(item, class.is_some(), nvidia);
            if reached.get(index) == Some(&false) && (has_host_code || !is_whole)
                || class.is_none() && forms::hides_a_built_in(item, &classed)
            {
                forms = vec![Form::Gone];
            } else if has_host_code
                && (!macros.is_device(item)
                    || macros.is_marked_host(item)
                    || !item.members.is_empty() && item.is_class_alone())
            {
                // Device code cannot use a host variable, and no device could initialise it.
                let is_host_variable =
                    item.kind == Kind::Variable && class.is_none() && !item.is_constant();
                if macros.is_host_only(item) || is_host_variable && !item.names.is_empty() {
                    forms.clear();
                }
                let specialises = || {
                    let tokens = macros.expand(item.tokens).concat();
                    (tokens.windows(2))
                        .any(|pair| pair[0].text == "template" && pair[1].text == "<")
                };
                if item.kind != Kind::Expansion || !specialises() {
                    forms.extend(forms::reduced(
                        item,
                        class.is_some(),
                        macros.is_device(item),
                    ));
                }
                if index >= in_macros {
                    forms.retain(|&form| form != Form::Void);
                }
            }
            let is_texture = item.kind == Kind::Variable
                && class.is_none()
                && (item.tokens[..item.name].windows(2))
                    .any(|pair| is_reference(pair[0].text) && pair[1].text == "<");
            if is_texture {
                forms = vec![Form::Unusable];
            }
            forms.reverse();
            let own = item
                .own_runs()
                .flat_map(|run| run.iter().chain(files[file].cut_within(run)));
            for token in own.filter(|_| index < in_macros) {
                let here = on_line
                    .entry(files[file].lines.locate(token.start))
                    .or_default();
                if here.last() != Some(&index) {
                    here.push(index);
                }
            }
            nodes.push(Node {
                item,
                file,
                class,
                forms,
                reason: is_texture.then(|| "the lack of texture and surface references".into()),
                is_excused: is_texture,
            });
        }
        Self {
            files,
            macros,
            nodes,
            in_macros,
            on_line,
            has_host_code,
            defined: outside.macros().map(|definition| definition.name).collect(),
            skipped: Vec::new(),
            refusals: Vec::new(),
            kernels: OnceCell::new(),
            wanted,
            omitted: BTreeMap::new(),
            doubted: Vec::new(),
            constructed: Vec::new(),
            redeclares: false,
        }
    }

    /// Answers the errors of a build. Returns whether anything changed.
    pub(super) fn answer(&mut self, log: &str) -> bool {
        let phrases = [
            "attributes are not compatible",
            "explicit instantiation of",
            "target attributes do not match",
        ];
        if !self.redeclares && phrases.iter().any(|phrase| log.contains(phrase)) {
            self.redeclares = true;
            return true;
        }
        let before = self.constructed.len();
        for entry in log::entries(log).filter(|entry| {
            entry
                .message
                .contains("initialization is not supported for __shared__")
        }) {
            for (index, file) in self.files.iter().enumerate() {
                let here = |token: &&Token| {
                    token.text == "__shared__"
                        && file.lines.locate(token.start) == (entry.file, entry.line)
                };
                let found: Vec<_> = file
                    .lexed
                    .code
                    .iter()
                    .filter(here)
                    .map(|token| (index, token.start))
                    .collect();
                if !found.iter().any(|place| self.constructed.contains(place)) {
                    self.constructed.extend(found);
                }
            }
        }
        let changed = self.step(log::entries(log).filter(Entry::is_error))
            || self.step(log::entries(log).filter(Entry::is_request))
            || log.contains(crate::host::NEEDS_INITIALISING) && self.drop_initialised();
        changed || self.constructed.len() > before
    }

    /// One error can upset the reading of all that follows. So beyond the first, only those count
    /// that come first in their declaration, and name something that the source does not have.
    fn step<'l>(&mut self, entries: impl Iterator<Item = Entry<'l>>) -> bool {
        let whole = self.nodes.iter().filter(|node| node.form().is_whole());
        let declared: HashSet<_> = whole.flat_map(|node| &node.item.names).copied().collect();
        let (mut blamed, mut seen) = (Vec::new(), HashSet::new());
        for (order, entry) in entries.enumerate() {
            let phrases = ["static assertion failed", "static_assert failed"];
            let asserts = phrases.iter().any(|phrase| entry.message.contains(phrase));
            let quoted = entry.quoted();
            for index in self.suspects(&entry) {
                let node = &self.nodes[index];
                let is_foreign = |token: &Token| {
                    quoted.contains(&token.text)
                        && !declared.contains(token.text)
                        && !library::mentions(token.text)
                };
                let counts = order == 0 || node.item.own_runs().flatten().any(is_foreign);
                let may_change =
                    node.forms.len() > 1 && (!asserts || node.item.kind == Kind::Function);
                if seen.insert(index) && counts && may_change {
                    let is_excused = self.is_excused(index, &entry);
                    blamed.push((index, (entry.text, quoted.clone(), is_excused)));
                }
            }
        }
        let mut changed = false;
        for (index, (text, quoted, is_excused)) in blamed {
            let node = &mut self.nodes[index];
            let next = node.forms[node.forms.len() - 2];
            // Without a specialisation, the template would stand in for it. That is safe only if
            // its arguments do not exist, so that nothing can ask for it.
            let arguments = node.item.specialised_for();
            let unknown = arguments.iter().any(|token| quoted.contains(&token.text));
            if arguments.is_empty() || unknown || next != Form::Gone {
                node.forms.pop();
                node.is_excused |= is_excused;
                node.reason.get_or_insert_with(|| text.to_owned());
                changed = true;
            }
        }
        changed
    }

    /// The declarations on the entry's line that have most of the words that it quotes.
    pub(super) fn suspects(&self, entry: &Entry) -> Vec<usize> {
        let quoted = entry.quoted();
        let best = |indexes: Vec<usize>| {
            let score = |index: usize| {
                let item = self.nodes[index].item;
                let holds = |word| item.own_runs().flatten().any(|token| token.text == word);
                (
                    quoted.iter().filter(|&&word| holds(word)).count(),
                    item.members.is_empty(),
                )
            };
            let present = indexes
                .into_iter()
                .filter(|&index| self.nodes[index].form() != Form::Gone);
            let scored: Vec<_> = present.map(|index| (score(index), index)).collect();
            let most = scored.iter().map(|scored| scored.0).max();
            scored
                .into_iter()
                .filter(move |scored| Some(scored.0) == most)
                .map(|scored| scored.1)
        };
        let here = self
            .on_line
            .get(&(entry.file, entry.line))
            .cloned()
            .unwrap_or_default();
        let within = |index: usize| {
            let item = self.nodes[index].item;
            if item.kind != Kind::Expansion || self.nodes[index].forms.len() > 1 {
                return vec![index];
            }
            // One macro often defines both a kernel and the function that launches it.
            let runs = self.macros.expand(item.tokens);
            let inside = |&inner: &usize| {
                let first = self.nodes[inner].item.tokens.as_ptr();
                runs.iter().any(|run| run.as_ptr_range().contains(&first))
            };
            best((self.in_macros..self.nodes.len()).filter(inside).collect()).collect()
        };
        best(here).flat_map(within).collect()
    }

    /// Leaves out the constants that call a function which is not `constexpr`.
    fn drop_initialised(&mut self) -> bool {
        let functions = self
            .nodes
            .iter()
            .filter(|node| node.item.kind == Kind::Function && !node.item.has("constexpr"));
        let functions: Vec<_> = functions
            .flat_map(|node| &node.item.names)
            .copied()
            .collect();
        let mut changed = false;
        for node in self
            .nodes
            .iter_mut()
            .filter(|node| node.item.kind == Kind::Variable)
        {
            let calls = node
                .item
                .tokens
                .iter()
                .any(|token| functions.contains(&token.text));
            if let Some(at) = node
                .forms
                .iter()
                .position(|&form| form == Form::Unusable)
                .filter(|_| calls)
            {
                changed |= at + 1 < node.forms.len();
                node.forms.truncate(at + 1);
            }
        }
        changed
    }

    /// Whether a class has lost a data member, so that its layout is not the real one.
    pub(super) fn has_padding(&self) -> bool {
        self.nodes.iter().any(|node| node.form() == Form::Padding)
    }

    /// Each file's edits, with `padding` bytes for each data member that is left out.
    pub(super) fn edits(&self, padding: usize) -> Vec<Edits> {
        let mut edits = vec![Edits::new(); self.files.len()];
        let mut hidden = Vec::<bool>::new();
        for node in &self.nodes {
            let whole = |class: usize| !hidden[class] && self.nodes[class].form().is_whole();
            hidden.push(!node.class.is_none_or(whole));
            if !hidden[hidden.len() - 1] {
                node.form().apply(
                    node.item,
                    &self.files[node.file],
                    padding,
                    &mut edits[node.file],
                );
            }
            if self.redeclares && node.class.is_none() && hidden.len() <= self.in_macros {
                forms::unforced(node.item, self.macros, &mut edits[node.file]);
            }
        }
        let includes = self
            .skipped
            .iter()
            .map(|(file, span, _)| (*file, span.clone()));
        for (file, span) in includes.chain(self.refusals.iter().cloned()) {
            edits[file].push((span, String::new()));
        }
        let renames = self.nodes.iter().any(|node| node.form() == Form::Renamed);
        for (index, (file, edits)) in self.files.iter().zip(&mut edits).enumerate() {
            let uses = file
                .lexed
                .runs()
                .flatten()
                .filter(|token| renames && token.text == "warpSize");
            edits.extend(uses.map(|token| (token.span(), "__gpu_own_warp_size".into())));
            for &(_, offset) in self.constructed.iter().filter(|place| place.0 == index) {
                forms::unconstructed(&file.lexed.code, offset, edits);
            }
        }
        edits
    }

    /// Says why each declaration that the log names is not there. Padding needs no naming.
    pub(super) fn notes(&self, text: &str) -> String {
        let said: Vec<_> = words(text).collect();
        let skipped = self.skipped.iter().map(|(.., name)| {
            format!("note: {name} was not found, and was taken for a header of host code: give its folder with `include_dir`\n")
        });
        let mut notes: String = skipped.collect();
        for node in self.nodes.iter().filter(|node| !node.form().is_whole()) {
            let is_named = |name: &&&str| node.form() == Form::Padding || log::names(&said, name);
            if let Some(name) = node
                .item
                .names
                .iter()
                .find(is_named)
                .filter(|_| node.form() != Form::Gone || node.reason.is_some())
            {
                let is_device =
                    self.macros.is_device(node.item) && !self.macros.is_marked_host(node.item);
                let why = if is_device || node.item.has("texture") {
                    ""
                } else {
                    " as host code"
                };
                notes += &format!("note: `{name}` was left out{why}");
                notes += &node
                    .reason
                    .as_ref()
                    .map_or("\n".into(), |reason| format!(", because of\n{reason}\n"));
            }
        }
        notes
    }
}

/// Only decides whether errors outside device code are forgiven, never what anything means.
fn shows_host_code(tokens: &[Token]) -> bool {
    const WORDS: &str = "<<< main __host__ std FILE fopen fprintf fputs fflush sprintf snprintf scanf puts perror \
        stderr stdout exit calloc realloc rand srand atoi getenv strlen strcmp time gettimeofday throw catch \
        checkCudaErrors torch at c10 thrust py cv";
    const VENDORS: &str =
        "cuda hip cu cublas cudnn cufft cusparse cusolver curand nccl nvtx nvrtc hipblas hiprtc";
    let words: Vec<_> = WORDS.split_whitespace().collect();
    tokens.iter().enumerate().any(|(at, token)| {
        let mut rests = VENDORS
            .split(' ')
            .filter_map(|vendor| token.text.strip_prefix(vendor));
        words.contains(&token.text) && text_at(tokens, at.wrapping_sub(1)) != "."
            || rests.any(|rest| rest.starts_with(char::is_uppercase))
                && !library::mentions(token.text)
    })
}
