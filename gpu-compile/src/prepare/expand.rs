//! Expands the macros that shape declarations and statements, to see which kernels a source has and
//! launches.
//!
//! Conditions are not evaluated, so the result is a guess, and is never given to a compiler. A macro
//! that only stands for a value or a type stays, for the compiler to work out.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use crate::lex::{Lexed, Macro, Token};

/// The most tokens to write. Past either limit, macros stay as they are.
const MAX_WORK: usize = 4 << 20;
const MAX_DEPTH: usize = 64;

#[derive(Clone)]
struct Piece<'a> {
    text: Cow<'a, str>,
    /// The lexer splits operators such as `<<`, so that matters.
    is_spaced: bool,
}

pub(super) struct Expander<'t, 'a> {
    macros: HashMap<&'a str, Macro<'t, 'a>>,
    /// These may have another value, or none, at the source's end.
    undefined: HashSet<&'a str>,
    active: Vec<&'a str>,
    depth: usize,
    work: usize,
}

impl<'t, 'a> Expander<'t, 'a> {
    pub(super) fn new(files: impl Iterator<Item = &'t Lexed<'a>> + Clone) -> Self {
        let directives = files.clone().flat_map(|file| &file.directives);
        let undefined = directives.filter(|directive| directive.name == "undef");
        Self {
            macros: (files.flat_map(Lexed::macros))
                .map(|definition| (definition.name, definition))
                .collect(),
            undefined: undefined
                .filter_map(|directive| Some(directive.operands.first()?.text))
                .collect(),
            active: Vec::new(),
            depth: 0,
            work: 0,
        }
    }

    /// The text of `code`, which lies in `file`.
    pub(super) fn text(&mut self, file: &'t Lexed<'a>, mut code: &[Token<'a>]) -> String {
        let mut out = Vec::new();
        for definition in file.macros() {
            let before;
            (before, code) =
                code.split_at(code.partition_point(|token| token.start < definition.start));
            self.expand(&pieces(before), &mut out);
            if code.is_empty() {
                break;
            }
            self.macros.insert(definition.name, definition);
        }
        self.expand(&pieces(code), &mut out);
        join(&out)
    }

    /// The text of `code`, by each macro's last definition.
    pub(super) fn alone(&mut self, code: &[Token<'a>]) -> Option<String> {
        let mut out = Vec::new();
        self.expand(&pieces(code), &mut out);
        (self.work <= MAX_WORK).then(|| join(&out))
    }

    fn expand(&mut self, input: &[Piece<'a>], out: &mut Vec<Piece<'a>>) {
        self.depth += 1;
        let mut at = 0;
        while let Some(piece) = input.get(at) {
            at += 1;
            self.work += 1;
            let Some((definition, arguments, length)) = self.call(&piece.text, &input[at..]) else {
                out.push(piece.clone());
                continue;
            };
            at += length;
            let body = self.substitute(definition, &arguments);
            self.active.push(definition.name);
            self.expand(&body, out);
            self.active.pop();
        }
        self.depth -= 1;
    }

    /// The macro to expand, its arguments, and how much of `rest` they take.
    fn call<'p>(
        &mut self,
        name: &str,
        rest: &'p [Piece<'a>],
    ) -> Option<(Macro<'t, 'a>, Vec<&'p [Piece<'a>]>, usize)> {
        let definition = *self.macros.get(name)?;
        if self.active.contains(&name) || self.depth > MAX_DEPTH || self.work > MAX_WORK {
            self.work = self.work.max(if self.depth > MAX_DEPTH {
                MAX_WORK + 1
            } else {
                0
            });
            return None;
        }
        self.work += definition.body.len();
        if definition.parameters.is_empty() {
            let shapes = |token: &Token| {
                matches!(token.text, ";" | "{" | "}" | "<<<" | "template")
                    || matches!(token.text, "__global__" | "__device__" | "__constant__")
            };
            return (definition.body.iter().any(shapes) || self.undefined.contains(name))
                .then_some((definition, Vec::new(), 0));
        }
        let commas = definition.parameters.iter();
        let commas = commas.filter(|token| token.text == ",").count();
        let (mut arguments, mut start, mut depth) = (Vec::new(), 1, 0);
        for (at, piece) in rest.iter().enumerate() {
            self.work += 1;
            depth += i32::from(piece.text == "(") - i32::from(piece.text == ")");
            if depth <= 0 {
                arguments.push(rest.get(start..at)?);
                return Some((definition, arguments, at + 1));
            } else if depth == 1 && piece.text == "," && arguments.len() < commas {
                arguments.push(&rest[start..at]);
                start = at + 1;
            }
        }
        None
    }

    fn substitute(&mut self, definition: Macro<'t, 'a>, given: &[&[Piece<'a>]]) -> Vec<Piece<'a>> {
        let names = definition
            .parameters
            .get(1..definition.parameters.len().max(1) - 1);
        let names = names.unwrap_or_default();
        let names = names.split(|token| token.text == ",").map(|name| {
            let name = name.first().map_or("", |name| name.text);
            if name == "." { "__VA_ARGS__" } else { name }
        });
        let names: Vec<_> = names.collect();
        let (body, mut out) = (pieces(definition.body), Vec::<Piece>::new());
        let is_hash = |at: usize| body.get(at).is_some_and(|piece| piece.text == "#");
        for (at, piece) in body.iter().enumerate().filter(|(at, _)| !is_hash(*at)) {
            let (start, follows_hash) = (out.len(), is_hash(at.wrapping_sub(1)));
            let is_pasted = follows_hash && is_hash(at.wrapping_sub(2));
            let index = names.iter().position(|name| *name == piece.text);
            match index.map(|index| given.get(index).copied().unwrap_or_default()) {
                Some(_) if follows_hash && !is_pasted => out.push(Piece {
                    text: "\"\"".into(),
                    is_spaced: true,
                }),
                Some(argument) if is_pasted || is_hash(at + 1) && is_hash(at + 2) => {
                    self.work += argument.len();
                    out.extend_from_slice(argument);
                }
                Some(argument) => self.expand(argument, &mut out),
                None => out.push(piece.clone()),
            }
            if is_pasted && (1..out.len()).contains(&start) && out[start - 1].text != "," {
                let end = out.remove(start).text;
                *out[start - 1].text.to_mut() += &end;
            } else if let Some(first) = out.get_mut(start) {
                first.is_spaced = piece.is_spaced || index.is_some();
            }
            if self.work > MAX_WORK {
                break;
            }
        }
        out
    }
}

fn pieces<'a>(tokens: &[Token<'a>]) -> Vec<Piece<'a>> {
    let mut end = None;
    let piece = |token: &Token<'a>| Piece {
        text: token.text.into(),
        is_spaced: end.replace(token.span().end) != Some(token.start) || token.is_identifier(),
    };
    tokens.iter().map(piece).collect()
}

fn join(pieces: &[Piece]) -> String {
    let parts = pieces.iter();
    parts
        .flat_map(|piece| [if piece.is_spaced { " " } else { "" }, &piece.text])
        .collect()
}
