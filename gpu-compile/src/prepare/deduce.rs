//! Guesses a template's arguments from the text of a call, for [`launches`](super::launches).

use super::items::{self, Item};
use crate::lex::{Token, group_end, text_at};

/// The longest declaration to read, in tokens, and the longest argument to make, in bytes.
const LONGEST: usize = 1024;
const QUALIFIERS: [&str; 6] = [
    "const",
    "volatile",
    "__restrict__",
    "__restrict",
    "static",
    "&",
];

/// What the names in scope stand for, the innermost last.
pub(super) type Bindings<'a> = Vec<(&'a str, String)>;
type Tokens<'t, 'a> = &'t [Token<'a>];

pub(super) struct Parameter<'t, 'a> {
    pub(super) name: &'a str,
    default: Option<Tokens<'t, 'a>>,
    is_pack: bool,
}

pub(super) struct Call<'c, 't, 'a> {
    /// Its explicit template arguments.
    pub(super) given: &'c [Tokens<'t, 'a>],
    pub(super) passed: &'c [Tokens<'t, 'a>],
    pub(super) caller: Tokens<'c, 'c>,
    pub(super) bindings: &'c Bindings<'a>,
}

/// The parameters of its first template head.
pub(super) fn parameters<'t, 'a>(item: &Item<'t, 'a>) -> Vec<Parameter<'t, 'a>> {
    let end = (text_at(item.tokens, 0) == "template")
        .then(|| items::after_template_arguments(item.tokens, 0));
    let head = end.and_then(|end| item.tokens.get(2..end - 1));
    let parameter = |tokens: Tokens<'t, 'a>| {
        let equals = tokens.iter().position(|token| token.text == "=");
        let declared = &tokens[..equals.unwrap_or(tokens.len())];
        Parameter {
            name: declared
                .get(1..)
                .and_then(<[_]>::last)
                .map_or("", |name| name.text),
            default: equals.map(|at| &tokens[at + 1..]),
            is_pack: declared.iter().any(|token| token.text == "."),
        }
    };
    let all = list(head.unwrap_or_default());
    all.into_iter().map(parameter).collect()
}

impl Call<'_, '_, '_> {
    pub(super) fn arguments(&self, callee: &Item, wanted: &[Parameter]) -> Option<Vec<String>> {
        let given = self.given.iter().map(|given| spell(given, self.bindings));
        let mut arguments: Vec<_> = given.collect();
        if arguments.len() > wanted.len() && !wanted.last()?.is_pack {
            return None;
        }
        let open = items::after_template_arguments(callee.tokens, callee.name);
        let declared = (callee.tokens).get(open + 1..group_end(callee.tokens, open) - 1);
        let declared = list(declared.unwrap_or_default());
        let in_scope = |name| bound(self.bindings, name).map(str::to_owned);
        for parameter in wanted.iter().skip(arguments.len()) {
            let deduce = |pointers: bool| {
                declared.iter().zip(self.passed).find_map(|(to, from)| {
                    let (base, stars) = declared_type(to)?;
                    let is_it = matches!(base, [only] if only.text == parameter.name);
                    let (base, more) = (is_it && (stars > 0) == pointers)
                        .then(|| type_of(from, self.caller, 4))??;
                    Some(spell(base, self.bindings) + &"*".repeat(more.checked_sub(stars)?))
                })
            };
            let default = || {
                let names = wanted.iter().map(|parameter| parameter.name);
                let earlier = names.zip(arguments.iter().cloned()).collect();
                Some(spell(parameter.default?, &earlier))
            };
            let argument = (deduce(true).or_else(|| deduce(false)))
                .or_else(default)
                .or_else(|| in_scope(parameter.name))
                .or_else(|| in_scope("scalar_t"));
            arguments.push(argument.filter(|_| !parameter.is_pack)?);
        }
        let fits = |argument: &String| argument.len() < LONGEST && !argument.contains('\n');
        arguments.iter().all(fits).then_some(arguments)
    }
}

/// The alias or constant that the code starts by declaring.
pub(super) fn binding<'a>(code: &[Token<'a>], bindings: &Bindings) -> Option<(&'a str, String)> {
    let keyword = code.first()?.text;
    if !matches!(keyword, "using" | "typedef" | "const" | "constexpr") {
        return None;
    }
    let statement = &code[..code.iter().take(LONGEST).position(|it| it.text == ";")?];
    let (name, value) = if keyword == "typedef" {
        statement[1..].split_last()?
    } else {
        let ends = |token: &Token| matches!(token.text, "=" | "(" | ")" | "{" | ",");
        let equals = (statement.iter().position(ends)).filter(|&at| statement[at].text == "=")?;
        (
            &statement[equals - 1],
            *list(&statement[equals + 1..]).first()?,
        )
    };
    let text = match spell(value, bindings) {
        text if keyword.starts_with("const") && value.len() > 1 => format!("({text})"),
        text => text,
    };
    (text.len() < LONGEST).then_some((name.text, text))
}

/// What PyTorch's macro of this name makes `scalar_t`, in turn. Anything else leaves it alone, once.
pub(super) fn dispatched(name: &str, arguments: &[Token]) -> Vec<Option<&'static str>> {
    let named = |word| {
        let mut before = arguments.iter().take_while(|token| token.text != "[");
        before.any(|token| token.text.trim_start_matches('k') == word)
    };
    let (all, reduced) = (name.contains("ALL_TYPES"), name.contains("REDUCED"));
    let groups: [(bool, &[_]); 4] = [
        (
            all || name.contains("FLOATING") && !reduced,
            &["float", "double"],
        ),
        (
            all || name.contains("INTEGRAL"),
            &["uint8_t", "int8_t", "int16_t", "int32_t", "int64_t"],
        ),
        (
            reduced || name.contains("HALF") || named("Half"),
            &["c10::Half"],
        ),
        (reduced || named("BFloat16"), &["c10::BFloat16"]),
    ];
    let chosen = groups.iter().filter(|group| group.0 && name != "{");
    let types: Vec<_> = chosen
        .flat_map(|group| group.1)
        .copied()
        .map(Some)
        .collect();
    if types.is_empty() { vec![None] } else { types }
}

/// The type of an expression, as its base and its number of `*`.
fn type_of<'t, 'a>(
    expression: Tokens<'t, 'a>,
    function: Tokens<'t, 'a>,
    patience: usize,
) -> Option<(Tokens<'t, 'a>, usize)> {
    let inside = |open: usize, end: usize| declared_type(expression.get(open + 1..end - 1)?);
    let angled = |name: usize| inside(name + 1, items::after_template_arguments(expression, name));
    let accessor = expression
        .iter()
        .position(|token| token.text.ends_with("data_ptr") || matches!(token.text, "data" | "ptr"));
    match [0, 1].map(|at| text_at(expression, at)) {
        ["(", _] => inside(0, group_end(expression, 0)),
        [cast, "<"] if cast.ends_with("_cast") => angled(0),
        _ if accessor.is_some_and(|at| text_at(expression, at + 1) == "<") => {
            angled(accessor?).map(|(base, stars)| (base, stars + 1))
        }
        ["&", _] if expression.len() > 2 => type_of(&expression[1..2], function, patience),
        [name, "" | "+"] => {
            let at = function.iter().position(|token| token.text == name)?;
            let ends = |token: &Token| matches!(token.text, ";" | "{" | "}" | "(");
            let start = function[..at].iter().rposition(ends)? + 1;
            let declarators = list(&function[start..=at]);
            let (first, last) = (*declarators.first()?, *declarators.last()?);
            match declared_type(last) {
                Some(([auto], _)) if auto.text == "auto" => {
                    let value = function.get(at + 2..)?.split(|it| it.text == ";").next()?;
                    type_of(value, function, patience.checked_sub(1)?)
                }
                Some((base, stars)) if !base.is_empty() && last.len() > 1 => Some((base, stars)),
                // As in `float *a, *b`.
                other => Some((declared_type(first)?.0, other?.1)),
            }
        }
        // An explicit instantiation has declarations in the place of arguments.
        _ if text_at(function, 0) == "template" && text_at(function, 1) != "<" => {
            declared_type(expression)
        }
        _ => None,
    }
}

/// The type in a cast or a declaration.
fn declared_type<'t, 'a>(tokens: Tokens<'t, 'a>) -> Option<(Tokens<'t, 'a>, usize)> {
    const BUILT_IN: [&str; 4] = ["char", "short", "int", "long"];
    let is_qualifier = |token: &Token| QUALIFIERS.contains(&token.text);
    let tokens = &tokens[tokens.iter().position(|token| !is_qualifier(token))?..];
    let mut end = usize::from(tokens[0].is_identifier());
    while end > 0 && end < tokens.len() {
        end = match tokens[end].text {
            "::" => end + 2,
            "<" => items::template_end(tokens, end),
            word if BUILT_IN.contains(&word) => end + 1,
            _ => break,
        };
    }
    let (base, rest) = tokens.split_at_checked(end)?;
    let stars = rest.iter().filter(|token| matches!(token.text, "*" | "["));
    Some((base, stars.count()))
}

/// Splits at the commas that nothing encloses.
pub(super) fn list<'t, 'a>(tokens: Tokens<'t, 'a>) -> Vec<Tokens<'t, 'a>> {
    let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
    while at < tokens.len() {
        at = match tokens[at].text {
            "(" | "[" | "{" => group_end(tokens, at),
            "<" => items::template_end(tokens, at),
            "," => {
                parts.push(&tokens[std::mem::replace(&mut start, at + 1)..at]);
                start
            }
            _ => at + 1,
        };
    }
    parts.extend((start < tokens.len()).then(|| &tokens[start..]));
    parts
}

/// The tokens as text, with the bound names replaced.
pub(super) fn spell(tokens: &[Token], bindings: &Bindings) -> String {
    let mut text = String::new();
    for (at, token) in tokens.iter().enumerate().take(LONGEST) {
        if at > 0 && tokens[at - 1].span().end != token.start {
            text.push(' ');
        }
        let is_member = matches!(text_at(tokens, at.wrapping_sub(1)), "::" | "." | "->");
        let value = bound(bindings, token.text).filter(|_| !is_member);
        text += value.unwrap_or(token.text);
    }
    text
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

fn bound<'b>(bindings: &'b Bindings, name: &str) -> Option<&'b str> {
    let mut innermost = bindings.iter().rev().take(LONGEST);
    Some(&innermost.find(|binding| binding.0 == name)?.1)
}
