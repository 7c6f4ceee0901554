//! Finds the declarations that device code could possibly mean.
//!
//! Names are compared as text, so the answer errs towards keeping. What is not reached shares no
//! name with anything that stays, and so cannot hide, overload or specialise it.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use super::expand::Expander;
use super::items::{self, Item, Kind, Shapes};
use super::library;
use crate::lex::{Lexed, Token};

const DEVICE: [&str; 5] = [
    "__global__",
    "__device__",
    "__constant__",
    "__shared__",
    "__managed__",
];
/// The language calls these without their being written.
const IMPLICIT: [&str; 5] = ["begin", "end", "get", "tuple_size", "tuple_element"];

type Names<'a> = HashSet<&'a str>;

/// What the source's macros stand for.
pub(super) struct Macros<'t, 'a> {
    bodies: HashMap<&'a str, Vec<&'t [Token<'a>]>>,
    /// The qualifiers of device code, and the macros that hold one.
    device: Names<'a>,
    host: Names<'a>,
    expander: RefCell<Expander<'t, 'a>>,
}

impl<'t, 'a> Macros<'t, 'a> {
    pub(super) fn new(files: impl Iterator<Item = &'t Lexed<'a>> + Clone) -> Self {
        let expander = Expander::new(files.clone()).into();
        let (mut bodies, mut users) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for definition in files.flat_map(Lexed::macros) {
            bodies
                .entry(definition.name)
                .or_default()
                .push(definition.body);
            for token in definition.body {
                users.entry(token.text).or_default().push(definition.name);
            }
        }
        let spread = |seeds: &[&'a str]| {
            let (mut found, mut pending) = (Names::new(), seeds.to_vec());
            while let Some(name) = pending.pop() {
                if found.insert(name) {
                    pending.extend(users.get(name).into_iter().flatten());
                }
            }
            found
        };
        Self {
            device: spread(&DEVICE),
            host: spread(&["__host__"]),
            bodies,
            expander,
        }
    }

    /// What the tokens probably come to.
    pub(super) fn text(&self, tokens: &[Token<'a>]) -> String {
        (self.expander.borrow_mut().alone(tokens)).unwrap_or_default()
    }

    /// The names that a use of a macro declares, if that is certain, and each has to be named to be used.
    fn declared(&self, item: &Item<'t, 'a>) -> Option<Vec<String>> {
        let runs = self.expand(item.tokens);
        let is_plain = |token: &Token| self.bodies.get(token.text).is_none_or(|all| all.len() == 1);
        let text = (item.kind == Kind::Expansion && runs.into_iter().flatten().all(is_plain))
            .then(|| self.expander.borrow_mut().alone(item.tokens))??;
        let (code, mut names) = (Lexed::new(&text).code, Vec::new());
        let inner = items::split(&code, &Shapes::new());
        // Otherwise it may also open or close a namespace.
        let covered: usize = inner.iter().map(|item| item.tokens.len()).sum();
        let ends = code.iter().filter(|token| token.text == ";").count();
        let has_scopes = code
            .iter()
            .any(|token| matches!(token.text, "namespace" | "extern"));
        for inner in &inner {
            let is_left = |name: &&str| self.bodies.contains_key(name);
            if is_implicit(inner) || inner.names.iter().any(is_left) {
                return None;
            }
            names.extend(inner.names.iter().map(|&name| name.to_owned()));
        }
        (!has_scopes && covered + ends >= code.len()).then_some(names)
    }

    /// The tokens, and the body of every macro that they may come to use.
    pub(super) fn expand(&self, tokens: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
        let (mut runs, mut seen, mut next) = (vec![tokens], Names::new(), 0);
        while let Some(&run) = runs.get(next) {
            let used = run.iter().filter(|token| seen.insert(token.text));
            runs.extend(
                used.filter_map(|token| self.bodies.get(token.text))
                    .flatten(),
            );
            next += 1;
        }
        runs
    }

    /// Whether the item is marked for the device, or is a class with a member that is.
    pub(super) fn is_device(&self, item: &Item) -> bool {
        // A host function's body may hold a device lambda, but never a kernel.
        let marked = if item.kind == Kind::Function {
            item.head()
        } else {
            item.tokens
        };
        marked.iter().any(|token| self.device.contains(token.text))
            || item.tokens.iter().any(|token| token.text == "__global__")
    }

    pub(super) fn is_marked_host(&self, item: &Item) -> bool {
        item.kind == Kind::Function
            && item
                .head()
                .iter()
                .any(|token| self.host.contains(token.text))
    }

    /// Whether it is a function that no device could run, whatever its body needs.
    pub(super) fn is_host_only(&self, item: &Item) -> bool {
        item.kind == Kind::Function
            && !self.is_device(item)
            && (item.tokens.iter().any(|token| token.text == "<<<")
                || item.names == ["main"]
                || item.has("__host__") && !item.has("constexpr"))
    }
}

/// Tells for each item whether it is reached. `items` pairs each with the class that it is in.
/// `wanted` is text outside the files that names device code, and `is_whole` wants all of that too.
pub(super) fn reached<'t, 'a>(
    items: &[(&Item<'t, 'a>, Option<usize>)],
    macros: &Macros<'t, 'a>,
    wanted: impl Iterator<Item = &'t [Token<'a>]>,
    is_whole: bool,
) -> Vec<bool> {
    let mut named = vec![false; items.len()];
    let mut members = vec![Vec::new(); items.len()];
    let mut declarers: HashMap<_, Vec<_>> = HashMap::new();
    let mut found = Vec::new();
    for (index, &(item, class)) in items.iter().enumerate() {
        class.inspect(|&class| members[class].push(index));
        let declared = macros.declared(item).filter(|_| class.is_none());
        // A class's layout and its table of virtual functions need every one of these.
        let shapes_class = class.is_some()
            && (item.kind != Kind::Function
                || ["virtual", "override", "final"]
                    .iter()
                    .any(|word| item.has(word)));
        let is_implicit = declared.is_none() && is_implicit(item);
        if is_implicit || shapes_class || is_whole && macros.is_device(item) {
            found.push(index);
        }
        let own = item.names.iter().map(|&name| name.to_owned());
        for name in declared.unwrap_or_else(|| own.collect()) {
            declarers.entry(name).or_default().push(index);
        }
    }

    let (mut reached, mut expanded) = (vec![false; items.len()], Names::new());
    let mut pending: Vec<_> = wanted.collect();
    loop {
        while let Some(index) = found.pop() {
            let (item, class) = items[index];
            named[index] = true;
            if class.is_none_or(|class| reached[class])
                && !std::mem::replace(&mut reached[index], true)
            {
                found.extend(members[index].iter().filter(|&&member| named[member]));
                match macros.is_host_only(item) {
                    true => pending.push(item.head()),
                    false => pending.extend(item.own_runs()),
                }
            }
        }
        let Some(tokens) = pending.pop() else {
            let pasted = declarers
                .extract_if(|name, _| expanded.contains("#") && is_pasted(name, &expanded, 4));
            found.extend(pasted.flat_map(|(_, items)| items));
            if found.is_empty() {
                return reached;
            }
            continue;
        };
        for token in tokens.iter().filter(|token| expanded.insert(token.text)) {
            found.extend(declarers.remove(token.text).into_iter().flatten());
            pending.extend(macros.bodies.get(token.text).into_iter().flatten());
        }
    }
}

/// Whether it may be used without the source's naming it.
fn is_implicit(item: &Item) -> bool {
    // The embedded headers call members and overloads too.
    let overloads = item.kind == Kind::Function
        && !item.is_kernel()
        && item.names.iter().any(|name| library::mentions(name));
    overloads
        || item.names.is_empty()
        || item.names.iter().any(|name| IMPLICIT.contains(name))
        || matches!(
            item.kind,
            Kind::Expansion | Kind::StaticAssert | Kind::UsingNamespace
        )
}

/// Whether `##` could make the name of up to this many of the words.
fn is_pasted(name: &str, words: &Names, pieces: usize) -> bool {
    const LONGEST: usize = 256;
    let mut splits = (1..name.len().min(LONGEST)).filter_map(|at| name.split_at_checked(at));
    words.contains(name)
        || pieces > 1
            && splits
                .any(|(first, rest)| words.contains(first) && is_pasted(rest, words, pieces - 1))
}
