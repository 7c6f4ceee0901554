//! A module's functions, and which call which.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::globals;

/// The text of each function that the module defines. ROCm's own are left out: they wait only for the host.
pub(super) struct Functions<'a>(pub BTreeMap<&'a str, &'a str>);

impl<'a> Functions<'a> {
    pub fn new(module: &'a str) -> Self {
        let named = definitions(module).filter_map(|(_, text)| Some((globals(text).next()?, text)));
        Self(named.filter(|it| !it.0.starts_with("__oc")).collect())
    }

    /// These functions, and those that they name.
    pub fn reach<'b>(&self, roots: impl IntoIterator<Item = &'b str>) -> Self {
        let mut reached = BTreeMap::new();
        let known = |name: &str| self.0.get_key_value(name);
        let mut pending: Vec<_> = roots.into_iter().filter_map(known).collect();
        while let Some((&name, &text)) = pending.pop() {
            if reached.insert(name, text).is_none() {
                pending.extend(globals(text).filter_map(known));
            }
        }
        Self(reached)
    }

    /// Those that have such a line, or reach one that has.
    pub fn leading_to(&self, test: impl Fn(&str) -> bool) -> BTreeSet<&'a str> {
        let (mut callers, mut pending) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for (&name, &text) in &self.0 {
            globals(text).for_each(|callee| callers.entry(callee).or_default().push(name));
            pending.extend(text.lines().any(&test).then_some(name));
        }
        let mut found = BTreeSet::new();
        while let Some(name) = pending.pop() {
            if found.insert(name) {
                pending.extend(callers.get(name).into_iter().flatten());
            }
        }
        found
    }

    /// `module`, with the lines of these functions that `edit` changes.
    pub fn edited(&self, module: &str, edit: impl Fn(&str) -> Option<String>) -> String {
        let (mut edited, mut is_chosen) = (String::new(), false);
        for line in module.lines() {
            if line.starts_with("define ") {
                is_chosen = globals(line)
                    .next()
                    .is_some_and(|it| self.0.contains_key(it));
            }
            let new = (is_chosen && line.starts_with("  ")).then(|| edit(line));
            edited.extend([new.flatten().as_deref().unwrap_or(line), "\n"]);
        }
        edited
    }
}

/// Where each function starts, and its text.
fn definitions(module: &str) -> impl Iterator<Item = (usize, &str)> {
    module.match_indices("\ndefine ").filter_map(|(at, _)| {
        let text = &module[at + 1..];
        Some((at + 1, &text[..text.find("\n}")? + 2]))
    })
}

/// The module, with the functions that `edit` changes.
pub(super) fn rewritten(module: &str, mut edit: impl FnMut(&str) -> Option<String>) -> String {
    let (mut edited, mut done) = (String::new(), 0);
    for (at, text) in definitions(module) {
        if let Some(new) = edit(text) {
            edited.extend([&module[done..at], &new]);
            done = at + text.len();
        }
    }
    edited + &module[done..]
}

/// What follows `call`, if the line is one.
pub(super) fn call(line: &str) -> Option<&str> {
    (line.strip_prefix("call ")).or_else(|| Some(line.split_once(" call ")?.1))
}

/// The function that a call names, unless it goes through a pointer or is `asm`.
pub(super) fn callee(line: &str) -> Option<&str> {
    let (before, arguments) = call(line)?.split_once('@')?;
    let is_named = before.matches('(').count() == before.matches(')').count();
    globals(&line[line.len() - arguments.len() - 1..])
        .next()
        .filter(|_| is_named && !before.contains(" asm "))
}

/// What is between the braces of the attribute group that a function's first line names.
pub(super) fn attributes<'a>(head: &str, module: &'a str) -> Option<&'a str> {
    let group = head.rsplit_once(" #")?.1.split(' ').next()?;
    let rest = module
        .rsplit_once(&format!("\nattributes #{group} = {{"))?
        .1;
    rest.lines().next()?.strip_suffix('}')
}
