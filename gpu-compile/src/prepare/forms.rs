//! The forms that a declaration can be given when a compiler rejects it as written.

use std::ops::Range;

use super::items::{self, Item, Kind};
use super::library;
use super::reach::Macros;
use super::repair::File;
use crate::lex::{Token, group_end, text_at};

pub(super) type Edits = Vec<(Range<usize>, String)>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    AsWritten,
    /// nvcc takes a `const` float for a constant expression.
    Constexpr,
    /// nvcc lets a source have its own `warpSize`.
    Renamed,
    /// A function without its body. It still takes part in overloading.
    Declared,
    /// The same, when its return type is unknown too.
    Void,
    /// A type that is incomplete, or a variable's name on a deleted function.
    Unusable,
    /// Bytes in place of a data member.
    Padding,
    Gone,
}

/// The forms that lose nothing, in the order to try them.
pub(super) fn harmless(item: &Item, member: bool, nvidia: bool) -> Vec<Form> {
    let has = |word| item.has(word);
    let is_constant = item.kind == Kind::Variable
        && has("const")
        && item
            .tokens
            .iter()
            .any(|token| matches!(token.text, "=" | "{"))
        && !["constexpr", "extern", "*", "__device__", "__constant__"]
            .into_iter()
            .any(has)
        && (!member || has("static"));
    match () {
        () if !member && item.names == ["warpSize"] => vec![Form::AsWritten, Form::Renamed],
        // NVRTC blames the constant that uses another, so all change at once.
        () if is_constant && nvidia => vec![Form::Constexpr, Form::AsWritten],
        () if is_constant && member => vec![Form::AsWritten, Form::Constexpr],
        () => vec![Form::AsWritten],
    }
}

/// Whether it only repeats the prototype of a built-in function, such as `__syncthreads`, as older
/// source does. Ours are templates, so the prototype would win, and have no definition.
pub(super) fn hides_a_built_in(item: &Item, all: &[(&Item, Option<usize>)]) -> bool {
    let is_built_in = |name: &str| name.starts_with("__") && library::mentions(name);
    let is_defined = |name: &str| {
        (all.iter()).any(|(other, _)| other.is_definition() && other.names.contains(&name))
    };
    item.kind == Kind::Function
        && !item.names.is_empty()
        && item
            .names
            .iter()
            .all(|name| is_built_in(name) && !is_defined(name))
}

/// The forms of host code, in the order to try them.
pub(super) fn reduced(item: &Item, member: bool, device: bool) -> Vec<Form> {
    match item.kind {
        _ if item.is_explicit_instance() && !device => vec![Form::Gone],
        // Its class or its namespace declares it.
        Kind::Function if item.is_qualified() && !item.has("template") => vec![Form::Gone],
        Kind::Function if device => vec![Form::Declared],
        Kind::Function if item.names.is_empty() => vec![Form::Declared, Form::Gone],
        Kind::Function => vec![Form::Declared, Form::Void, Form::Gone],
        Kind::Variable if member && !item.has("static") && !item.has("friend") => {
            vec![Form::Padding]
        }
        Kind::Variable if item.has("template") && item.specialised_for().is_empty() => {
            vec![Form::Unusable]
        }
        Kind::Variable | Kind::Type if !item.names.is_empty() => vec![Form::Unusable, Form::Gone],
        _ => vec![Form::Gone],
    }
}

impl Form {
    pub(super) fn is_whole(self) -> bool {
        matches!(self, Self::AsWritten | Self::Constexpr | Self::Renamed)
    }

    pub(super) fn apply(self, item: &Item, file: &File, padding: usize, edits: &mut Edits) {
        let mut replace = |range: Range<usize>, text: String| {
            let tokens = &item.tokens[range];
            let mut text = Some(text);
            let all = tokens.iter().chain(file.cut_within(tokens));
            edits.extend(all.map(|token| (token.span(), text.take().unwrap_or_default())));
            let directives = &file.lexed.directives;
            let [first, last] = [tokens.first(), tokens.last()].map(|token| {
                token.map_or(0, |token| {
                    directives.partition_point(|it| it.span.start < token.start)
                })
            });
            let hints = directives[first..last]
                .iter()
                .filter(|it| it.is_loop_hint());
            edits.extend(hints.map(|hint| (hint.span.clone(), String::new())));
        };
        let all = 0..item.tokens.len();
        let each =
            |text: &dyn Fn(&str) -> String| item.names.iter().map(|name| text(name)).collect();
        match self {
            Self::AsWritten | Self::Renamed => {}
            Self::Constexpr => {
                let at = item
                    .tokens
                    .iter()
                    .position(|token| token.text == "const")
                    .unwrap_or(0);
                replace(at..at + 1, "constexpr const".into());
            }
            Self::Declared | Self::Void
                if item.is_qualified()
                    && item.specialised_for().is_empty()
                    && !item.is_explicit() =>
            {
                replace(all, String::new());
            }
            Self::Declared => replace(item.signature..all.end, ";".into()),
            Self::Void => {
                let after_name = items::after_template_arguments(item.tokens, item.name);
                let first = item.after_template_heads().min(item.name);
                let storage = if item.has("static") {
                    "static "
                } else if item.has("friend") {
                    "friend "
                } else {
                    ""
                };
                replace(first..item.name, format!("{storage}void "));
                replace(group_end(item.tokens, after_name)..all.end, ";".into());
            }
            Self::Unusable
                if item.kind == Kind::Type && item.has("template") && !item.has("using") =>
            {
                let end = item
                    .head()
                    .iter()
                    .position(|token| matches!(token.text, ":" | "final"));
                replace(end.unwrap_or(item.head().len())..all.end, ";".into());
            }
            Self::Unusable if item.kind == Kind::Type && !item.has("enum") => {
                replace(all, each(&|name| format!("struct {name}; ")));
            }
            Self::Unusable => replace(
                all,
                each(&|name| format!("static void {name}() = delete; ")),
            ),
            Self::Padding => {
                let start = item.tokens[0].start;
                replace(all, format!("char __gpu_left_out_{start}[{padding}];"));
            }
            Self::Gone => replace(all, String::new()),
        }
    }
}

/// Clang is told to take every function for device code. A kernel that was declared so can be
/// neither declared again nor instantiated explicitly, so this lifts that for a kernel's signature.
pub(super) fn unforced<'t, 'a>(item: &Item<'t, 'a>, macros: &Macros<'t, 'a>, edits: &mut Edits) {
    let is_plain = item.kind == Kind::Function && item.is_definition() && item.has("__global__");
    let tokens = if is_plain {
        &item.tokens[..=item.head().len()]
    } else {
        item.tokens
    };
    let instantiates = |run: &[Token]| {
        (0..run.len()).any(|at| {
            run[at].text == "template"
                && !matches!(text_at(run, at + 1), "<" | "class" | "struct")
                && !matches!(text_at(run, at.wrapping_sub(1)), "." | "->" | "::")
        })
    };
    let declares_kernel =
        |run: &[Token]| run.iter().any(|token| token.text == "__global__") || instantiates(run);
    if item.members.is_empty() && macros.expand(tokens).into_iter().any(declares_kernel) {
        let (start, end) = (tokens[0].start, tokens[tokens.len() - 1].span().end);
        edits.push((start..start, " __GPU_END_DEVICE_CODE ".into()));
        edits.push((end..end, " __GPU_BEGIN_DEVICE_CODE ".into()));
    }
}

/// nvcc runs no constructor on shared memory, and clang refuses a type that has one. So the
/// variables of the declaration with the `__shared__` at `offset` move into unions.
pub(super) fn unconstructed(code: &[Token], offset: usize, edits: &mut Edits) {
    let keyword = code.partition_point(|token| token.start < offset);
    let start = code[..keyword]
        .iter()
        .rposition(|token| matches!(token.text, ";" | "{" | "}"))
        .map_or(0, |at| at + 1);
    let Some(item) = items::split(&code[start..], &items::Shapes::new())
        .into_iter()
        .next()
    else {
        return;
    };
    let Some(end) = item
        .tokens
        .last()
        .filter(|_| text_at(item.tokens, 0) != "template")
    else {
        return;
    };
    let holder = format!("__gpu_shared_{offset}");
    let mut references =
        format!("; }}; }}; __device__ {holder}() {{}} }}; __shared__ {holder} {holder}_;");
    for name in &item.names {
        references += &format!(" constexpr auto& {name} = {holder}_.{name};");
    }
    let first = item.tokens[0].start;
    edits.push((
        first..first,
        format!("struct {holder} {{ union {{ struct {{ "),
    ));
    let specifiers = item
        .tokens
        .iter()
        .filter(|token| matches!(token.text, "__shared__" | "__device__" | "static"));
    edits.extend(specifiers.map(|token| (token.span(), String::new())));
    edits.push((end.span(), references));
}
