//! Leaves out the kernels that need something that the target lacks, so that the others still build.
//!
//! A mistake in a kernel must stay an error, so there has to be a sign that this is none. Names
//! decide only whether an error is forgiven, and which kernels are tried without. What the kernels
//! that stay mean is untouched, since the compiler refuses any that uses what was left out.

use std::collections::HashSet;

use super::deduce::words;
use super::forms::{self, Form};
use super::items::{self, Kind, Shapes};
use super::log::{self, Entry};
use super::repair::Repairs;
use crate::lex::{Lexed, Token};

/// Whether the name belongs to a library or a compiler, and so may be one that we lack.
fn is_vendors(word: &str) -> bool {
    const NAMES: &str = "std cuda cub hipcub rocprim thrust cooperative_groups nvcuda at c10 torch \
        texture surface textureReference";
    const PREFIXES: &str = "tex1D tex2D tex3D texCubemap surf1D surf2D surf3D surfCubemap curand \
        hiprand __nv_ __hip_ __builtin_ __mbarrier __cluster";
    let is_runtimes = |prefix| {
        let rest = word.strip_prefix(prefix);
        rest.is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    NAMES.split(' ').any(|name| name == word)
        || PREFIXES.split(' ').any(|prefix| word.starts_with(prefix))
        || ["cuda", "hip", "CUtensor"].into_iter().any(is_runtimes)
}

impl Repairs<'_, '_, '_> {
    /// Answers errors in device code. Returns whether anything changed.
    pub(super) fn give_up(&mut self, log: &str) -> bool {
        let errors: Vec<_> = log::entries(log).filter(Entry::is_error).collect();
        if errors.first().is_none_or(|first| is_linkers(first.text)) {
            return is_linkers(log) && self.omit_callers(log);
        }
        let (mut blamed, mut first) = (Vec::new(), Vec::new());
        for (order, entry) in errors.iter().enumerate() {
            let mut suspects = self.suspects(entry);
            let is_ours = entry.file.trim_start_matches("./").starts_with("gpu/");
            if order == 0 && is_ours {
                let mut requests = log::entries(log).filter(Entry::is_request);
                let found = requests.find(|request| !self.suspects(request).is_empty());
                suspects = found.map_or(suspects, |request| self.suspects(&request));
            }
            let expansions = (self
                .on_line
                .get(&(entry.file, entry.line))
                .into_iter()
                .flatten())
            .filter(|&&index| self.nodes[index].item.kind == Kind::Expansion)
            .filter(|&&index| !self.kernels_of(index).is_empty());
            let expansions: Vec<_> = expansions.copied().collect();
            let suspects = Some(expansions)
                .filter(|all| !all.is_empty())
                .unwrap_or(suspects);
            first.extend(suspects.iter().copied().filter(|_| order == 0));
            for index in suspects {
                let is_new = blamed.iter().all(|&(known, _)| known != index);
                if is_new && (is_ours || self.is_excused(index, entry)) {
                    blamed.push((index, entry));
                }
            }
        }
        // The first error may be the cause of all the others.
        if !blamed.iter().any(|(index, _)| first.contains(index)) {
            return false;
        }
        let mut changed = false;
        for (index, entry) in blamed {
            let mut cause = self.cause(entry).unwrap_or(entry.text).to_owned();
            if let Some(name) = self.unknown_namespace(index, entry) {
                cause += &format!("\nnote: it uses `{name}::`");
            }
            changed |= match self.kernels_of(index) {
                kernels if kernels.is_empty() => self.reduce(index, entry, cause),
                kernels => self.omit(&kernels, &cause),
            };
        }
        changed
    }

    /// Whether there is a sign that the error is no mistake of the author's.
    pub(super) fn is_excused(&self, index: usize, entry: &Entry) -> bool {
        let item = self.nodes[index].item;
        let has = |words: &[&str]| {
            let runs = self.macros.expand(item.tokens);
            (runs.iter().copied().flatten()).any(|token| words.contains(&token.text))
        };
        let is_about_asm = ["PTX", "asm", "instruction"].map(|word| entry.message.contains(word));
        !self.skipped.is_empty()
            || entry.quoted().into_iter().any(is_vendors)
            || self.unknown_namespace(index, entry).is_some()
            || self.cause(entry).is_some()
            || is_about_asm.contains(&true) && has(&["asm", "__asm", "__asm__"])
            || item.is_kernel() && has(&["<<<"])
    }

    /// The vendor's namespace that the error may be about. NVRTC does not name it.
    fn unknown_namespace(&self, index: usize, entry: &Entry) -> Option<&str> {
        entry
            .message
            .contains("name followed by \"::\"")
            .then_some(())?;
        let runs = self.macros.expand(self.nodes[index].item.tokens);
        let mut pairs = runs.iter().flat_map(|run| run.windows(2));
        let found = pairs.find(|pair| pair[1].text == "::" && is_vendors(pair[0].text));
        found.map(|pair| pair[0].text)
    }

    /// The excused error that cost a declaration which this error is about.
    fn cause(&self, entry: &Entry) -> Option<&str> {
        let mut named = entry.quoted();
        if entry.message.contains("deleted") {
            let here = self
                .on_line
                .get(&(entry.file, entry.line))
                .into_iter()
                .flatten();
            let tokens = here.flat_map(|&index| self.nodes[index].item.tokens);
            named.extend(tokens.map(|token| token.text));
        }
        let mut excused = self.nodes.iter().filter(|node| node.is_excused);
        let lost = excused.find(|node| node.item.names.iter().any(|name| named.contains(name)));
        lost?.reason.as_deref()
    }

    /// Takes a declaration one step further than host code would have to go.
    fn reduce(&mut self, index: usize, entry: &Entry, cause: String) -> bool {
        let node = &mut self.nodes[index];
        let (item, quoted) = (node.item, entry.quoted());
        let forms = forms::reduced(item, node.class.is_some(), false);
        let present = forms.iter().position(|&form| form == node.form());
        // Only what nothing can call or ask for may stop taking part in overloading.
        let mut signature = item.tokens[..item.signature].iter();
        let is_unknown = signature.any(|token| quoted.contains(&token.text));
        let next = forms.get(present.map_or(0, |at| at + 1)).filter(|&&next| {
            let is_definition = item.is_qualified() && item.specialised_for().is_empty();
            item.kind != Kind::Expansion
                && item.kind != Kind::StaticAssert
                && node.form() != Form::Gone
                && (is_unknown || is_definition || !matches!(next, Form::Void | Form::Gone))
        });
        if let Some(&next) = next {
            (node.forms, node.is_excused) = (vec![next], true);
            node.reason.get_or_insert(cause);
        }
        next.is_some()
    }

    /// The names of the kernels that the node declares, if it holds no other device code.
    pub(super) fn kernels_of(&self, index: usize) -> Vec<String> {
        let (node, mut names) = (&self.nodes[index], Vec::new());
        let runs = || self.macros.expand(node.item.tokens).concat();
        let is_marked = |token: &Token| token.text == "__global__";
        if node.class.is_some() || index >= self.in_macros || !runs().iter().any(is_marked) {
            return names;
        }
        let text = self.macros.text(node.item.tokens);
        let code = Lexed::new(&text).code;
        for item in items::split(&code, &Shapes::new()) {
            match item.is_kernel() {
                true => names.extend(item.names.iter().map(|&name| name.to_owned())),
                false if item.tokens.iter().any(|token| token.text == "<<<") => {}
                false => return Vec::new(),
            }
        }
        names
    }

    /// Leaves out every kernel of these names, as a template would stand in for its specialisation.
    fn omit(&mut self, names: &[String], reason: &str) -> bool {
        let is_omitted = |name: &String| names.contains(name) || self.omitted.contains_key(name);
        let kernels = self.kernels.get_or_init(|| {
            let all = (0..self.in_macros).map(|index| (index, self.kernels_of(index)));
            all.filter(|(_, names)| !names.is_empty()).collect()
        });
        let going = kernels
            .iter()
            .filter(|(_, own)| own.iter().any(|own| names.contains(own)));
        let going: Vec<_> = going.cloned().collect();
        let gone = || going.iter().flat_map(|(_, names)| names);
        let mut all = kernels.iter().flat_map(|(_, names)| names);
        if all.all(is_omitted) && self.doubted.is_empty()
            || gone().any(|name| self.wanted.contains(&&**name))
        {
            return false;
        }
        let before = self.omitted.len();
        for name in gone() {
            self.omitted.entry(name.clone()).or_insert(reason.into());
        }
        for (index, node) in self.nodes.iter_mut().enumerate() {
            let is_named = |name: &&str| names.iter().any(|own| own == name);
            let is_instance =
                node.item.is_explicit_instance() && node.item.names.iter().any(is_named);
            if is_instance || going.iter().any(|kernel| kernel.0 == index) {
                (node.forms, node.is_excused) = (vec![Form::Gone], true);
                node.reason.get_or_insert(reason.into());
            }
        }
        self.omitted.len() > before
    }

    /// The same, with one kernel back.
    pub(super) fn restoring(&self, name: &String) -> Self {
        let mut restored = self.clone();
        for (index, names) in self.kernels.get().into_iter().flatten() {
            if names.contains(name) {
                restored.nodes[*index].forms = vec![Form::AsWritten];
                restored
                    .omitted
                    .retain(|omitted, _| !names.contains(omitted));
            }
        }
        restored
    }

    /// Answers a linker, which misses a function that lost its body.
    fn omit_callers(&mut self, log: &str) -> bool {
        let said: Vec<_> = words(log).collect();
        let mut changed = false;
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            let class = node.class.map(|class| self.nodes[class].item);
            let is_unnamed = node.item.names.is_empty();
            let names = &class.filter(|_| is_unnamed).unwrap_or(node.item).names;
            let is_said = |name: &&str| log::names(&said, name);
            let Some(reason) = (node.reason.clone())
                .filter(|_| node.is_excused && node.item.kind == Kind::Function)
                .filter(|_| names.iter().any(is_said))
            else {
                continue;
            };
            let users = self.users(names);
            let lost = users
                .iter()
                .map(|&user| self.nodes[user].item)
                .chain([node.item]);
            let lost: Vec<_> = lost.flat_map(|item| &item.names).collect();
            let is_overloaded = lost.iter().any(|name| {
                let mut definitions = self
                    .nodes
                    .iter()
                    .filter(|node| node.item.is_definition() && node.item.names.contains(name));
                definitions.nth(1).is_some()
            });
            for caller in users {
                let kernels = self.kernels_of(caller);
                if is_overloaded && !self.nodes[caller].item.has("template") {
                    self.doubted.extend(kernels.iter().cloned());
                }
                changed |= !kernels.is_empty() && self.omit(&kernels, &reason);
            }
        }
        changed
    }

    /// The declarations that may come to use one of the names.
    fn users(&self, names: &[&str]) -> Vec<usize> {
        let mut tainted: HashSet<_> = names.iter().copied().collect();
        let whole = (0..self.in_macros).filter(|&index| self.nodes[index].form().is_whole());
        let words = |index: usize| {
            let own = self.nodes[index].item.own_runs();
            let runs = own.flat_map(|run| self.macros.expand(run));
            (index, runs.flatten().map(|token| token.text).collect())
        };
        let (mut others, mut users): (Vec<(_, HashSet<_>)>, _) =
            (whole.map(words).collect(), vec![]);
        loop {
            let found = others.extract_if(.., |(_, words)| !words.is_disjoint(&tainted));
            let found: Vec<_> = found.map(|(index, _)| index).collect();
            if found.is_empty() {
                return users;
            }
            for node in found.iter().map(|&index| &self.nodes[index]) {
                // A constructor or an operator is called without a name of its own.
                let class = node.class.filter(|_| node.item.names.is_empty());
                let named = class.map_or(node.item, |class| self.nodes[class].item);
                tainted.extend(named.names.iter().filter(|_| named.kind != Kind::Expansion));
            }
            users.extend(found);
        }
    }
}

fn is_linkers(text: &str) -> bool {
    let phrases = [
        "but never defined",
        "Unresolved extern",
        "undefined hidden symbol",
    ];
    phrases.iter().any(|phrase| text.contains(phrase)) || text.contains("undefined symbol")
}
