//! Goes on without a header that cannot be found or is not configured, if only host code can have needed it.
//!
//! Device code that uses one of its names is an error anyway. The danger is a macro that it would have
//! defined, whose absence silently picks another branch.

use std::collections::HashSet;

use super::library;
use super::log;
use super::repair::Repairs;
use crate::lex::{Directive, text_at};

pub(super) const PHRASES: [&str; 3] = ["file not found", "No such file", "open source file"];

impl<'t, 'a> Repairs<'_, 't, 'a> {
    /// Returns whether anything changed.
    pub(super) fn skip_missing(&mut self, log: &str) -> bool {
        let is_missing = |entry: &log::Entry| PHRASES.iter().any(|it| entry.message.contains(it));
        let Some(entry) = log::entries(log).find(is_missing) else {
            return false;
        };
        let found = (self.directive_at(&entry, "include"))
            .map(|(file, it)| (file, it.span.clone(), text_at(&it.operands, 0)));
        let may_skip = |found: &(_, _, &str)| {
            // By custom, these hold device code.
            let is_device = [".cuh", ".cu", ".hip"]
                .iter()
                .any(|end| found.2.contains(end));
            self.has_host_code && !is_device && !self.skipped.contains(found)
        };
        let found = found
            .filter(may_skip)
            .filter(|_| !self.has_open_condition());
        self.skipped.extend(found.clone());
        found.is_some()
    }

    /// Drops an `#error` that stands in a function which was left out, or in a header of which all was.
    pub(super) fn skip_refusal(&mut self, log: &str) -> bool {
        let Some((file, directive)) = log::entries(log)
            .find(log::Entry::is_error)
            .and_then(|entry| self.directive_at(&entry, "error"))
        else {
            return false;
        };
        let own = self.nodes[..self.in_macros].iter();
        let own = own.filter(|node| node.file == file && node.class.is_none());
        let (kept, lost): (Vec<_>, Vec<_>) = own.partition(|node| node.form().is_whole());
        let is_inside = lost.iter().any(|node| {
            let tokens = node.item.tokens;
            (tokens[0].start..tokens[tokens.len() - 1].start).contains(&directive.span.start)
        });
        let is_hosts = !lost.is_empty() && kept.iter().all(|node| node.item.names.is_empty());
        let is_new = !self.refusals.contains(&(file, directive.span.clone()));
        let may_skip = is_new && (is_inside || is_hosts && !self.has_open_condition());
        self.refusals
            .extend(may_skip.then(|| (file, directive.span.clone())));
        may_skip
    }

    fn directive_at(&self, entry: &log::Entry, name: &str) -> Option<(usize, &'t Directive<'a>)> {
        self.files.iter().enumerate().find_map(|(index, file)| {
            let is_it = |directive: &&Directive| {
                directive.name == name
                    && file.lines.locate(directive.span.start) == (entry.file, entry.line)
            };
            Some((index, file.lexed.directives.iter().find(is_it)?))
        })
    }

    /// Whether device code may depend on a test of a macro that the source leaves to others.
    fn has_open_condition(&self) -> bool {
        let mut settled: HashSet<_> = self.defined.clone();
        for directives in self.files.iter().map(|file| &file.lexed.directives) {
            for (at, directive) in directives.iter().enumerate() {
                let name = text_at(&directive.operands, 0);
                let is_default = directive.operands.len() > 1
                    && directives.get(at.wrapping_sub(1)).is_some_and(|test| {
                        test.name.starts_with("if")
                            && test.operands.iter().any(|it| it.text == name)
                    });
                settled.extend((directive.name == "define" && !is_default).then_some(name));
            }
        }
        let is_open = |word: &str| {
            let is_compilers = ["_", "CUDA", "HIP", "GPU_"].map(|prefix| word.starts_with(prefix));
            !is_compilers.contains(&true) && !settled.contains(word) && !library::mentions(word)
        };
        let kept = self.nodes[..self.in_macros].iter();
        let kept: Vec<_> = kept.filter(|node| node.form().is_whole()).collect();
        let runs = kept.iter().flat_map(|node| node.item.own_runs());
        let runs = runs.flat_map(|run| self.macros.expand(run));
        let used: HashSet<_> = runs.flatten().map(|token| token.text).collect();

        self.files.iter().enumerate().any(|(index, file)| {
            let own = kept.iter().filter(|node| node.file == index);
            let tokens = own.flat_map(|node| node.item.own_runs()).flatten();
            let mut starts: Vec<_> = tokens.map(|token| token.start).collect();
            starts.sort_unstable();
            let (mut open, mut from) = (Vec::new(), 0);
            file.lexed.directives.iter().any(|directive| {
                let to = starts.partition_point(|&start| start < directive.span.start);
                let defines =
                    directive.name == "define" && used.contains(text_at(&directive.operands, 0));
                let depends = open.last() == Some(&true)
                    && (std::mem::replace(&mut from, to) < to || defines);
                from = to;
                let mut words = directive.operands.iter().filter(|it| it.is_identifier());
                let tests = words.any(|word| is_open(word.text));
                match (directive.name, open.last().copied()) {
                    ("if" | "ifdef" | "ifndef", outer) => open.push(tests || outer == Some(true)),
                    ("elif", Some(false)) if tests => *open.last_mut().unwrap_or(&mut false) = true,
                    ("endif", _) => drop(open.pop()),
                    _ => {}
                }
                depends
            })
        })
    }
}
