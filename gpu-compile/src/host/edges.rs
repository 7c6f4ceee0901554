//! Makes g++ compute as a GPU does where C++ leaves the result open.
//!
//! g++ has no IR to edit, but its sanitiser knows by type which operators and conversions have such
//! an edge, and its dump tells where they are. Those are handed to `cpu/edges.h`, and the file is
//! compiled again. The checks stay on, so one that could not be handed over faults at its edge.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::tokens::Tokens;

pub(super) const DUMP: &str = "__gpu_kernels.ssa";
pub(super) const DUMP_OPTION: &str = "-fdump-tree-ssa-lineno=__gpu_kernels.ssa";
/// `unreachable` is there because with it, g++ lets a function end with no `return`.
pub(super) const CHECKS: &str =
    "-fsanitize=shift-exponent,integer-divide-by-zero,float-cast-overflow,unreachable";
/// Calls the hooks of `cpu/lockstep.h` at every access, and tells them which are volatile.
pub(super) const HOOKS: [&str; 3] = [
    "-fsanitize=thread",
    "--param=tsan-distinguish-volatile=1",
    "--param=tsan-instrument-func-entry-exit=0",
];

/// Rewritten C++, laid out so that each token has a line and a column of its own.
pub(super) struct Flat {
    pub(super) text: String,
    /// For each line, the file and the line that it came from.
    origins: Vec<(usize, usize)>,
    files: Vec<String>,
}

impl Flat {
    /// g++ stops counting columns at 4,096, and a macro's expansion is one line.
    pub(super) fn new(text: &str) -> Self {
        const WIDTH: usize = 2000;
        let lexed = crate::lex::Lexed::new(text);
        let lines = crate::lex::Lines::new(text, &lexed, "");
        let pragmas = lexed
            .directives
            .iter()
            .filter(|directive| directive.name == "pragma");
        let mut pieces: Vec<_> = pragmas.map(|pragma| pragma.span.clone()).collect();
        pieces.extend(lexed.code.iter().map(|token| token.span()));
        pieces.sort_by_key(|piece| piece.start);
        let mut flat = Self {
            text: String::with_capacity(text.len()),
            origins: Vec::new(),
            files: Vec::new(),
        };
        let (mut end, mut line_start) = (0, 0);
        for piece in pieces {
            let gap = &text[end..piece.start];
            let is_long = flat.text.len() - line_start > WIDTH
                && text[..end].ends_with([',', ';', '(', '{', ' ']);
            if gap.contains('\n') || is_long || flat.origins.is_empty() {
                flat.text.push('\n');
                line_start = flat.text.len();
                let (file, line) = lines.locate(piece.start);
                if flat.files.last().is_none_or(|last| last != file) {
                    flat.files.push(file.to_owned());
                }
                flat.origins.push((flat.files.len() - 1, line));
            } else if !gap.is_empty() {
                flat.text.push(' ');
            }
            flat.text += &text[piece.clone()];
            // A raw string may span lines.
            let last = flat.origins[flat.origins.len() - 1];
            flat.origins
                .extend(text[piece.clone()].matches('\n').map(|_| last));
            end = piece.end;
        }
        flat.text.push('\n');
        flat
    }

    /// The log with the source's own files and lines in place of those of `name`.
    pub(super) fn explain(&self, log: &str, name: &str) -> String {
        let mut pieces = log.split(name);
        let mut explained = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let origin = piece.strip_prefix(':').and_then(|piece| {
                let (line, rest) = piece.split_once(':')?;
                Some((
                    self.origins
                        .get(line.parse::<usize>().ok()?.checked_sub(2)?)?,
                    rest,
                ))
            });
            let _ = match origin {
                Some((&(file, line), rest)) => {
                    write!(explained, "{}:{line}:{rest}", self.files[file])
                }
                None => write!(explained, "{}", piece.trim_start_matches([':', ' '])),
            };
        }
        explained
    }
}

/// Whether code that a kernel reaches reads or writes volatile memory.
pub(super) fn has_volatile(dump: &str) -> bool {
    dump.lines()
        .any(|line| line.contains("={v}") && !line.contains("{CLOBBER"))
}

/// One change to the text, which can be left out if g++ rejects it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Site {
    Operator,
    Conversion,
}

/// The operators and conversions that have an edge, by their lines and columns.
pub(super) struct Sites(BTreeMap<(usize, usize), Vec<Site>>);

impl Sites {
    pub(super) fn new(dump: &str) -> Self {
        let sites = dump.lines().filter_map(|line| {
            let (place, handler) = line.split_once("] __builtin___ubsan_handle_")?;
            let mut numbers = place
                .split(" discrim")
                .next()?
                .rsplit(':')
                .map(|number| number.parse().ok());
            let (column, line) = (numbers.next()??, numbers.next()??);
            match handler.split('_').next()? {
                "shift" | "divrem" => Some(((line, column), Site::Operator)),
                "float" => Some(((line, column), Site::Conversion)),
                _ => None,
            }
        });
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (place, site) in sites {
            let here = all.entry(place).or_default();
            if !here.contains(&site) {
                here.push(site);
            }
        }
        Self(all)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Leaves out the sites on the lines of `name` that the log mentions, or else all of them.
    pub(super) fn give_up(&mut self, log: &str, name: &str) {
        let lines = log
            .split(name)
            .filter_map(|rest| rest.split(':').nth(1)?.parse().ok());
        let (lines, before): (Vec<usize>, _) = (lines.collect(), self.0.len());
        self.0.retain(|(line, _), _| !lines.contains(line));
        if self.0.len() == before {
            self.0.clear();
        }
    }

    pub(super) fn apply(&self, text: &str) -> String {
        let starts: Vec<_> = [0]
            .into_iter()
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        let mut tokens = Tokens::new(text);
        let (mut operators, mut operands) = (Vec::new(), Vec::new());
        for (&(line, column), sites) in &self.0 {
            let Some(start) = starts.get(line.wrapping_sub(1)).filter(|_| column > 0) else {
                continue;
            };
            let at = tokens.at_offset(start + column - 1);
            operators.extend(sites.contains(&Site::Operator).then_some(at));
            operands.extend(
                sites
                    .contains(&Site::Conversion)
                    .then(|| converted(&tokens, at)),
            );
        }
        for at in operators {
            // `a / b` becomes `a / edge() / b`, so nothing need be known of where `a` and `b` end.
            let (last, operator) = match [0, 1].map(|distance| tokens.get(at + distance)) {
                ["/" | "%", "="] | ["<", "<="] | [">", ">="] => (at + 1, "="),
                ["<", "<"] => (at + 1, "<<"),
                [">", ">"] => (at + 1, ">>"),
                [operator @ ("/" | "%"), _] => (at, operator),
                _ => continue,
            };
            tokens.insert_after(last, format!(" ::__gpu::edge() {operator} "));
        }
        operands.sort_unstable();
        operands.dedup();
        for (start, end) in operands.into_iter().filter(|(start, end)| start < end) {
            tokens.insert_before(start, " ::__gpu::saturating(");
            tokens.insert_after(end - 1, ")");
        }
        tokens.finish()
    }
}

/// The first token of the expression whose outermost operator is at `caret`, and the one after it.
fn converted(tokens: &Tokens<'_>, caret: usize) -> (usize, usize) {
    let ends_value = |at: usize| {
        let word = tokens.get(at);
        is_atom(tokens, at) || word == "]" || word == ")" && !is_cast(tokens, tokens.opener(at))
    };
    let word = tokens.get(caret);
    if word == "=" || tokens.get(caret + 1) == "=" && !ends_value(caret) {
        let start = caret + 1 + usize::from(word != "=");
        return (start, assignment_end(tokens, start));
    }
    let is_postfix = matches!(word, "(" | "[" | "]" | ")" | "." | "->");
    if !is_postfix && !is_atom(tokens, caret) && ends_value(caret.wrapping_sub(1)) {
        let mut start = caret;
        loop {
            match tokens.before(start) {
                "(" | "[" | "{" | "," | ";" | "=" | "return" | "" => break,
                // An arm of `?:` may be converted alone, but then so is the whole.
                _ => start = tokens.opener(start - 1),
            }
        }
        return (start, assignment_end(tokens, caret));
    }
    let mut start = tokens.opener(caret);
    loop {
        let (word, before) = (tokens.get(start), start.wrapping_sub(1));
        start = match (tokens.get(before), word) {
            ("." | "->" | "::", _) => before,
            (">", "(" | "::" | "{") => match template_name(tokens, before) {
                Some(name) => name,
                None => break,
            },
            (_, "(" | "[" | "." | "->" | "::") if ends_value(before) => tokens.opener(before),
            _ => break,
        };
    }
    (start, unary_end(tokens, start))
}

fn is_atom(tokens: &Tokens<'_>, at: usize) -> bool {
    let word = tokens.get(at);
    tokens.is_identifier(at) && !matches!(word, "return" | "else")
        || word
            .trim_start_matches('.')
            .starts_with(|first: char| first.is_ascii_digit())
}

/// Whether the parentheses hold a type, as far as what follows them and what they hold can tell.
fn is_cast(tokens: &Tokens<'_>, open: usize) -> bool {
    let end = tokens.skip(open);
    let is_word = |at| tokens.is_identifier(at) || tokens.get(at) == "::";
    let built_in = |word: &str| {
        word.ends_with("_t")
            || "char short int long unsigned signed float double uint"
                .split(' ')
                .any(|name| name == word)
    };
    !is_atom(tokens, open.wrapping_sub(1))
        && (is_atom(tokens, end)
            || (open + 1..end - 1).all(is_word)
                && (tokens.get(end) == "(" || built_in(tokens.get(end.wrapping_sub(2)))))
}

/// The name before the template arguments that end at `close`, if that is what they seem to be.
fn template_name(tokens: &Tokens<'_>, close: usize) -> Option<usize> {
    let (mut depth, mut at) = (0, close);
    loop {
        match tokens.get(at) {
            ">" => depth += 1,
            "<" if depth == 1 => return at.checked_sub(1),
            "<" => depth -= 1,
            "(" | "[" | "{" | ";" | "=" | "?" | "" => return None,
            _ => at = tokens.opener(at),
        }
        at = at.checked_sub(1)?;
    }
}

/// The index after the template arguments that start at `open`, if a call or a scope follows them.
fn template_end(tokens: &Tokens<'_>, open: usize) -> Option<usize> {
    tokens
        .template_end(open)
        .filter(|&end| matches!(tokens.get(end), "(" | "::" | "{"))
}

fn unary_end(tokens: &Tokens<'_>, mut at: usize) -> usize {
    while matches!(tokens.get(at), "-" | "+" | "*" | "::")
        || tokens.get(at) == "(" && is_cast(tokens, at)
    {
        at = tokens.skip(at);
    }
    at = tokens.skip(at);
    loop {
        at = match [tokens.get(at), tokens.get(at + 1)] {
            ["(" | "[", _] => tokens.skip(at),
            ["." | "->" | "::", _] => at + 2,
            ["<", _] => match template_end(tokens, at) {
                Some(end) => end,
                None => return at,
            },
            _ => return at,
        };
    }
}

fn assignment_end(tokens: &Tokens<'_>, mut at: usize) -> usize {
    loop {
        at = match tokens.get(at) {
            ")" | "]" | "}" | "," | ";" | "" => return at,
            "<" => template_end(tokens, at).unwrap_or(at + 1),
            _ => tokens.skip(at),
        };
    }
}
