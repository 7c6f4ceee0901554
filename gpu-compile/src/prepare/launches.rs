//! Works out which instances of kernel templates a source's host code launches.
//!
//! Host code cannot be compiled, so arguments are followed as text: through host templates, local
//! constants and aliases, and the types of pointers. A wrong guess costs only an instance that nobody
//! uses, or that the compiler rejects. What is missed is compiled when it is asked for.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::deduce::{self, Bindings, Parameter, list, spell};
use super::items::{self, Item, Kind, Shapes};
use super::log::{self, Entry};
use crate::lex::{Lexed, Token, group_end, text_at};

/// The file that errors in requests for instances point into.
pub(super) const FILE: &str = "<launches>";
const MAX_INSTANCES: usize = 4096;
/// The most tokens of host code to read, counting each instance of a host template.
const MAX_WORK: usize = 16 << 20;
const MAX_DEPTH: usize = 64;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Instance {
    pub(super) template: String,
    pub(super) arguments: Vec<String>,
    /// The namespaces before the name, as the launch has them.
    qualifier: String,
    /// What opens the namespaces that the launch is in.
    scope: Vec<String>,
}

#[derive(Clone, Default)]
pub(super) struct Launches {
    /// The names of the kernel templates.
    pub(super) templates: BTreeSet<String>,
    pub(super) instances: Vec<Instance>,
    /// By template, the first error that cost it an instance.
    pub(super) failures: HashMap<String, String>,
}

/// A function or a class.
pub(super) struct Unit<'i, 't, 'a> {
    pub(super) item: &'i Item<'t, 'a>,
    pub(super) scope: Vec<String>,
    /// The name that its template arguments follow.
    name: &'a str,
    parameters: Vec<Parameter<'t, 'a>>,
}

struct Search<'u, 'i, 't, 'a> {
    units: &'u [Unit<'i, 't, 'a>],
    /// The kernel templates, and the host templates that lead to one.
    templates: HashMap<&'a str, Vec<usize>>,
    pending: Vec<(usize, Vec<String>)>,
    seen: HashSet<(usize, Vec<String>)>,
    found: BTreeSet<Instance>,
    work: usize,
}

impl Launches {
    /// `texts` are the source's files, [expanded](super::expand).
    pub(super) fn find(texts: &[String]) -> Self {
        let files: Vec<_> = texts.iter().map(|text| Lexed::new(text).code).collect();
        let items = files.iter().map(|code| items::split(code, &Shapes::new()));
        let items: Vec<_> = items.collect();
        let units = files
            .iter()
            .zip(&items)
            .flat_map(|(code, items)| units(code, items));
        let units: Vec<_> = units.collect();
        let is_kernel = |unit: &Unit| unit.item.is_kernel();
        let mut search = Search {
            units: &units,
            templates: HashMap::new(),
            pending: Vec::new(),
            seen: HashSet::new(),
            found: BTreeSet::new(),
            work: 0,
        };
        let (mut others, mut leading): (Vec<_>, Vec<_>) =
            (0..units.len()).partition(|&index| !is_kernel(&units[index]));
        for _ in 0..MAX_DEPTH {
            for index in leading {
                let unit = &units[index];
                if !unit.parameters.is_empty() {
                    search.templates.entry(unit.name).or_default().push(index);
                }
                if !is_kernel(unit) {
                    search.pending.push((index, Vec::new()));
                }
            }
            let leads = |index: &mut usize| {
                let mut tokens = units[*index].item.tokens.iter();
                tokens.any(|token| search.templates.contains_key(token.text))
            };
            leading = others.extract_if(.., leads).collect();
            if leading.is_empty() {
                break;
            }
        }
        // What `extern template` names is another file's to build, so it counts as seen.
        let (elsewhere, here): (Vec<_>, Vec<_>) =
            (search.pending.drain(..)).partition(|&(index, _)| {
                let item = units[index].item;
                item.is_explicit_instance() && item.tokens[0].text == "extern"
            });
        for (index, arguments) in elsewhere {
            search.follow(index, arguments);
        }
        search.pending = here;
        search.found.clear();
        while let Some((index, arguments)) = search.pending.pop() {
            search.follow(index, arguments);
        }
        let templates = units.iter().filter(|unit| {
            is_kernel(unit) && !unit.parameters.is_empty() && unit.item.is_definition()
        });
        Self {
            templates: templates.map(|unit| unit.name.to_owned()).collect(),
            instances: search.found.into_iter().collect(),
            failures: HashMap::new(),
        }
    }

    /// Drops the instances whose arguments the compiler does not know, once it gets that far.
    pub(super) fn drop_misnamed(&mut self, log: &str) -> bool {
        let errors = log::entries(log).filter(Entry::is_error);
        let lines: Vec<_> = errors
            .take_while(|it| it.file == FILE)
            .map(|it| it.line)
            .collect();
        self.drop(None, |line| lines.contains(&line))
    }

    /// Drops the instances that do not compile, if the first error is in one.
    pub(super) fn drop_failed(&mut self, log: &str) -> bool {
        let blames = |log: &str| {
            let ours = log::entries(log).filter(|entry| entry.file == FILE);
            let lines: HashSet<_> = ours.map(|entry| entry.line).collect();
            // NVRTC does not tell where an instance was asked for.
            let notes = log
                .lines()
                .filter(|line| line.contains("instantiation of \""));
            let notes: Vec<_> = notes.map(|note| note.replace(' ', "")).collect();
            let score = |note: &String, instance: &Instance| {
                let is_shown = |argument: &&String| {
                    let value = argument.replace(' ', "");
                    [",", "]", "U"]
                        .iter()
                        .any(|end| note.contains(&format!("={value}{end}")))
                };
                (note.contains(&format!("{}(", instance.template)))
                    .then(|| instance.arguments.iter().filter(is_shown).count())
            };
            let mut blamed = lines;
            for note in &notes {
                let scores = || self.instances.iter().map(|instance| score(note, instance));
                let best = scores().max().flatten();
                let likeliest = scores()
                    .zip(1..)
                    .filter(|it| best.is_some() && it.0 == best);
                blamed.extend(likeliest.map(|(_, line)| line));
            }
            blamed
        };
        let blamed = blames(log);
        !blames(log::first_error(log)).is_empty()
            && self.drop(Some(log), |line| blamed.contains(&line))
    }

    /// An instance that nobody asked for must not cost the rest.
    pub(super) fn drop_all(&mut self, log: &str) -> bool {
        self.drop(Some(log), |_| true)
    }

    fn drop(&mut self, log: Option<&str>, goes: impl Fn(usize) -> bool) -> bool {
        let first = |log| {
            log::entries(log)
                .find(Entry::is_error)
                .map_or(log, |it| it.text)
        };
        let (reason, mut line) = (log.map(first), 0);
        let going = self.instances.extract_if(.., |_| {
            line += 1;
            goes(line)
        });
        let going: Vec<_> = going.collect();
        for (instance, reason) in going.iter().filter_map(|it| Some((it, reason?))) {
            let failure = self.failures.entry(instance.template.clone());
            failure.or_insert_with(|| reason.to_owned());
        }
        !going.is_empty()
    }

    /// Source that has a compiler instantiate them, with a line for each.
    pub(super) fn requests(&self) -> String {
        let lines = self.instances.iter().enumerate().map(|(index, instance)| {
            format!(
                "{} inline void __gpu_launch_{index}() {{ (void)&{}{}<{} >; }} {}\n",
                instance.scope.concat(),
                instance.qualifier,
                instance.template,
                instance.arguments.join(", "),
                "}".repeat(instance.scope.len())
            )
        });
        match lines.collect::<String>() {
            lines if lines.is_empty() => lines,
            lines => format!("\n#line 1 \"{FILE}\"\n{lines}"),
        }
    }
}

pub(super) fn units<'i, 't, 'a>(
    code: &[Token<'a>],
    items: &'i [Item<'t, 'a>],
) -> Vec<Unit<'i, 't, 'a>> {
    let (mut units, mut scope, mut at) = (Vec::new(), Vec::new(), 0);
    for item in items {
        // Between declarations, there is only what opens and closes scopes.
        let first = code.partition_point(|token| token.start < item.tokens[0].start);
        for (end, token) in code.iter().enumerate().take(first).skip(at) {
            match token.text {
                "{" if scope.len() < MAX_DEPTH => {
                    scope.push(spell(&code[at..=end], &Bindings::new()));
                }
                "}" => drop(scope.pop()),
                ";" => {}
                _ => continue,
            }
            at = end + 1;
        }
        at = first + item.tokens.len();
        let members = item.members.iter().filter(|member| member.has("template"));
        for item in members.chain([item]) {
            let before = |distance| text_at(item.tokens, item.name.wrapping_sub(distance));
            let class = (before(1) == "::" && before(2) == ">").then(|| {
                let tokens = &item.tokens[item.after_template_heads().min(item.name)..item.name];
                let open = tokens.iter().rposition(|token| token.text == "<")?;
                Some(text_at(tokens, open.wrapping_sub(1)))
            });
            units.push(Unit {
                name: class.flatten().unwrap_or(text_at(item.tokens, item.name)),
                parameters: deduce::parameters(item),
                scope: scope.clone(),
                item,
            });
        }
    }
    units
}

impl<'a> Search<'_, '_, '_, 'a> {
    /// Reads a unit of host code, with these template arguments.
    fn follow(&mut self, index: usize, arguments: Vec<String>) {
        let unit = &self.units[index];
        let names = unit.parameters.iter().map(|parameter| parameter.name);
        let mut bindings: Bindings = names.zip(arguments).collect();
        let start = match unit.item.kind {
            Kind::Function if unit.item.is_definition() => unit.item.signature,
            _ => unit.item.after_template_heads(),
        };
        if unit.item.is_definition() || unit.item.is_explicit_instance() {
            let tokens = unit.item.tokens;
            self.read(unit, &tokens[start.min(tokens.len())..], &mut bindings, 0);
        }
    }

    fn read(&mut self, unit: &Unit, code: &[Token<'a>], bindings: &mut Bindings<'a>, depth: usize) {
        let (outer, mut at) = (bindings.len(), 0);
        while at < code.len() && depth < MAX_DEPTH && self.work < MAX_WORK {
            self.work += 1;
            let word = code[at].text;
            let dispatches = word.starts_with("AT_DISPATCH_") && text_at(code, at + 1) == "(";
            if word == "{" || dispatches {
                let open = at + usize::from(dispatches);
                at = group_end(code, open);
                let inside = &code[open + 1..at];
                self.work += inside.len() / 16;
                for scalar in deduce::dispatched(word, inside) {
                    let count = bindings.len();
                    bindings.extend(scalar.map(|scalar| ("scalar_t", scalar.into())));
                    self.read(unit, inside, bindings, depth + 1);
                    bindings.truncate(count);
                }
                continue;
            }
            bindings.extend(deduce::binding(&code[at..], bindings));
            if self.templates.contains_key(word) {
                self.visit(unit, code, at, bindings);
            }
            at += 1;
        }
        bindings.truncate(outer);
    }

    /// Takes in one use of a template's name.
    fn visit(&mut self, user: &Unit, code: &[Token<'a>], name: usize, bindings: &Bindings<'a>) {
        let opens = |at: usize| text_at(code, at) == "<" && text_at(code, at + 1) != "<";
        let after = match opens(name + 1) {
            true => items::template_end(code, name + 1),
            false => name + 1,
        };
        let given = list(code.get(name + 2..after - 1).unwrap_or_default());
        // Editors used to space the chevrons out.
        let open = match text_at(code, after) {
            "<<<" | "<" => (after..code.len().min(after + 1024)).find(|&at| {
                code[at].text == "(" && code[at - 1].text == ">" && code[at - 2].text == ">"
            }),
            _ => Some(after).filter(|&at| text_at(code, at) == "("),
        };
        let passed = open.and_then(|open| code.get(open + 1..group_end(code, open) - 1));
        let passed = list(passed.unwrap_or_default());
        let mut start = name;
        while start > 1 && code[start - 1].text == "::" && code[start - 2].is_identifier() {
            start -= 2;
        }

        let overloads = &self.templates[code[name].text];
        self.work += overloads.len() * user.item.tokens.len();
        for &index in overloads {
            let unit = &self.units[index];
            let call = deduce::Call {
                given: &given,
                passed: &passed,
                caller: user.item.tokens,
                bindings,
            };
            let Some(arguments) = call.arguments(unit.item, &unit.parameters) else {
                continue;
            };
            let is_open = |word: &str| user.parameters.iter().any(|own| own.name == word);
            if deduce::words(&arguments.join(",")).any(|word| !word.is_empty() && is_open(word)) {
                continue;
            }
            if !unit.item.is_kernel() {
                // A declaration may have the defaults that its definition lacks.
                let all = overloads.iter().map(|&index| (index, arguments.clone()));
                let insists = user.item.is_explicit_instance();
                let fresh = all.filter(|use_| self.seen.insert(use_.clone()) || insists);
                let fresh = fresh.filter(|use_| !self.units[use_.0].item.is_kernel());
                self.pending.extend(fresh);
            } else if self.found.len() < MAX_INSTANCES {
                self.found.insert(Instance {
                    template: unit.name.to_owned(),
                    arguments,
                    qualifier: spell(&code[start..name], bindings),
                    scope: user.scope.clone(),
                });
            }
        }
    }
}
