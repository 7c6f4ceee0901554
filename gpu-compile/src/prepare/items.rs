//! Splits C++ into its declarations, well enough to tell host code from device code.

use std::collections::HashMap;
use std::ops::Range;

use crate::lex::{Lexed, Token, group_end, text_at};

/// Classes nested deeper than this are kept whole.
const MAX_CLASS_DEPTH: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A function, with or without its body.
    Function,
    Variable,
    /// A type, or an alias of any kind.
    Type,
    /// A use of a macro that stands for whole declarations.
    Expansion,
    UsingNamespace,
    StaticAssert,
}

/// How a macro that starts a declaration behaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// It stands for qualifiers or a type.
    Word { takes_arguments: bool },
    /// It stands for whole declarations.
    Declarations,
    /// It opens or closes a namespace, so it must stay.
    Bracket,
}

pub(super) type Shapes<'a> = HashMap<&'a str, Shape>;

pub(super) fn shapes<'a>(files: &[Lexed<'a>]) -> Shapes<'a> {
    let mut shapes = Shapes::new();
    for definition in files.iter().flat_map(Lexed::macros) {
        let body = definition.body;
        let delegates = shapes.get(text_at(body, 0)) == Some(&Shape::Declarations);
        let shape =
            if nesting(body) != 0 && matches!(text_at(body, 0), "namespace" | "extern" | "}") {
                Shape::Bracket
            } else if delegates || body.iter().any(|token| matches!(token.text, ";" | "}")) {
                Shape::Declarations
            } else {
                Shape::Word {
                    takes_arguments: !definition.parameters.is_empty(),
                }
            };
        let known = shapes.entry(definition.name).or_insert(shape);
        if !matches!(shape, Shape::Word { .. }) {
            *known = shape;
        }
    }
    shapes
}

pub(super) struct Item<'t, 'a> {
    pub(super) kind: Kind,
    pub(super) tokens: &'t [Token<'a>],
    /// How many tokens come before its first brace.
    head: usize,
    /// How many tokens of a function come before its body and its member initialisers.
    pub(super) signature: usize,
    /// Where the last of its names is, or the word `operator`.
    pub(super) name: usize,
    /// What it declares. A constructor or an operator has no name to be called by.
    pub(super) names: Vec<&'a str>,
    pub(super) members: Vec<Item<'t, 'a>>,
}

impl<'t, 'a> Item<'t, 'a> {
    fn new(kind: Kind, tokens: &'t [Token<'a>]) -> Self {
        let (head, signature) = (tokens.len(), tokens.len());
        Self {
            kind,
            tokens,
            head,
            signature,
            name: 0,
            names: Vec::new(),
            members: Vec::new(),
        }
    }

    pub(super) fn head(&self) -> &'t [Token<'a>] {
        &self.tokens[..self.head]
    }

    /// Whether the word comes before its body or its initialiser.
    pub(super) fn has(&self, word: &str) -> bool {
        let end = if self.kind == Kind::Variable {
            self.head.min(self.name + 1)
        } else {
            self.head
        };
        self.tokens[..end].iter().any(|token| token.text == word)
    }

    pub(super) fn is_definition(&self) -> bool {
        self.head < self.tokens.len()
    }

    /// Whether a variable may be a constant: a macro or an alias can hide its `const`.
    pub(super) fn is_constant(&self) -> bool {
        let plain = "static extern volatile signed unsigned char short int long float double bool void size_t *";
        let is_plain = |token: &Token| {
            plain.split(' ').any(|word| word == token.text) || self.names.contains(&token.text)
        };
        let has_value = self
            .tokens
            .iter()
            .any(|token| matches!(token.text, "=" | "{" | "("));
        self.has("const") || has_value && !self.tokens[..self.name].iter().all(is_plain)
    }

    /// Whether a variable plainly keeps its first value.
    pub(super) fn is_immutable(&self) -> bool {
        let mut before = self.tokens[..self.name].iter();
        let is_plain = !before.any(|token| matches!(token.text, "*" | "&" | "<" | ","));
        let has_value = self.is_definition() || self.tokens.iter().any(|token| token.text == "=");
        self.has("constexpr") || self.has("const") && is_plain && has_value
    }

    /// Whether it is a class that declares no variable.
    pub(super) fn is_class_alone(&self) -> bool {
        self.kind == Kind::Type
            && self
                .tokens
                .iter()
                .rev()
                .nth(1)
                .is_some_and(|last| last.text == "}")
    }

    pub(super) fn is_qualified(&self) -> bool {
        let before = |distance| text_at(self.tokens, self.name.wrapping_sub(distance));
        before(1) == "::" || before(1) == "~" && before(2) == "::"
    }

    pub(super) fn is_kernel(&self) -> bool {
        self.kind == Kind::Function && self.has("__global__")
    }

    /// Whether it asks for an instance of a template, as `template void f<int>();` does.
    pub(super) fn is_explicit_instance(&self) -> bool {
        let at = usize::from(text_at(self.tokens, 0) == "extern");
        text_at(self.tokens, at) == "template" && text_at(self.tokens, at + 1) != "<"
    }

    /// Whether it starts with `template <>`.
    pub(super) fn is_explicit(&self) -> bool {
        [0, 1, 2].map(|at| text_at(self.tokens, at)) == ["template", "<", ">"]
    }

    pub(super) fn after_template_heads(&self) -> usize {
        let mut at = 0;
        while text_at(self.tokens, at) == "template" {
            at = after_template_arguments(self.tokens, at);
        }
        at
    }

    /// What selects a specialisation. It is empty for anything else.
    pub(super) fn specialised_for(&self) -> &'t [Token<'a>] {
        let after_name = after_template_arguments(self.tokens, self.name);
        match self.kind {
            Kind::Function if self.is_explicit() => &self.tokens[3..self.signature.max(3)],
            Kind::Type | Kind::Variable if self.has("template") => {
                &self.tokens[self.name + 1..after_name]
            }
            _ => &[],
        }
    }

    /// The item's tokens, less those of its members.
    pub(super) fn own_runs(&self) -> impl Iterator<Item = &'t [Token<'a>]> {
        let (mut rest, mut runs) = (self.tokens, Vec::new());
        for member in &self.members {
            let (before, from) =
                rest.split_at(rest.partition_point(|token| token.start < member.tokens[0].start));
            runs.push(before);
            rest = &from[member.tokens.len()..];
        }
        runs.into_iter().chain([rest])
    }
}

/// The code without what `#if 0` hides, and without the later branches of any conditional whose
/// first branch leaves a bracket open or closes an outer one. Those come second.
pub(super) fn balanced<'a>(lexed: &Lexed<'a>) -> (Vec<Token<'a>>, Vec<Range<usize>>) {
    struct Conditional {
        depth: isize,
        skipping: bool,
    }
    let (mut code, mut cut) = (Vec::new(), Vec::new());
    let (mut open, mut depth, mut from) = (Vec::<Conditional>::new(), 0, 0);
    for directive in lexed.directives.iter().map(Some).chain([None]) {
        let to = directive.map_or(lexed.code.len(), |directive| directive.position);
        let skipping = open.last().is_some_and(|conditional| conditional.skipping);
        if skipping {
            cut.extend((from < to).then_some(from..to));
        } else {
            code.extend(&lexed.code[from..to]);
            depth += nesting(&lexed.code[from..to]);
        }
        from = to;
        let Some(directive) = directive else { break };
        let never = matches!(&directive.operands[..], [zero] if zero.text == "0");
        let outer_skipping = open.len() > 1 && open[open.len() - 2].skipping;
        match (directive.name, open.last_mut()) {
            ("if" | "ifdef" | "ifndef", _) => open.push(Conditional {
                depth,
                skipping: skipping || never,
            }),
            ("elif" | "else", Some(last)) => {
                last.skipping = outer_skipping || never || last.depth != depth
            }
            ("endif", _) => drop(open.pop()),
            _ => {}
        }
    }
    (code, cut)
}

fn nesting(tokens: &[Token]) -> isize {
    let step = |token: &Token| match token.text {
        "(" | "[" | "{" => 1,
        ")" | "]" | "}" => -1,
        _ => 0,
    };
    tokens.iter().map(step).sum()
}

/// The declarations at namespace scope.
pub(super) fn split<'t, 'a>(tokens: &'t [Token<'a>], shapes: &Shapes) -> Vec<Item<'t, 'a>> {
    split_within(tokens, shapes, &[])
}

fn split_within<'t, 'a>(
    tokens: &'t [Token<'a>],
    shapes: &Shapes,
    classes: &[&str],
) -> Vec<Item<'t, 'a>> {
    let (mut items, mut at) = (Vec::new(), 0);
    while at < tokens.len() {
        let rest = &tokens[at..];
        at += scope_marker(rest, shapes).unwrap_or_else(|| {
            let item =
                expansion(rest, shapes).unwrap_or_else(|| declaration(rest, shapes, classes));
            let length = item.tokens.len();
            items.push(item);
            length
        });
    }
    items
}

/// The length of something that is not a declaration, such as the opening of a namespace.
fn scope_marker(tokens: &[Token], shapes: &Shapes) -> Option<usize> {
    match [0, 1, 2].map(|index| text_at(tokens, index)) {
        ["}" | ";", ..] | ["inline", "namespace", _] => Some(1),
        ["public" | "private" | "protected", ":", _] => Some(2),
        ["extern", language, "{"] if language.starts_with('"') => Some(3),
        ["namespace", ..] => {
            let end = tokens
                .iter()
                .position(|token| matches!(token.text, "{" | "=" | ";"));
            end.map_or(Some(tokens.len()), |end| {
                (tokens[end].text == "{").then_some(end + 1)
            })
        }
        [name, next, _] if name == "_Pragma" || shapes.get(name) == Some(&Shape::Bracket) => {
            Some(if next == "(" { group_end(tokens, 1) } else { 1 })
        }
        _ => None,
    }
}

fn expansion<'t, 'a>(tokens: &'t [Token<'a>], shapes: &Shapes) -> Option<Item<'t, 'a>> {
    (shapes.get(tokens[0].text) == Some(&Shape::Declarations)).then(|| {
        let end = if text_at(tokens, 1) == "(" {
            group_end(tokens, 1)
        } else {
            1
        };
        let names = tokens[1..end]
            .iter()
            .filter(|token| token.is_identifier())
            .map(|token| token.text)
            .collect();
        Item {
            names,
            ..Item::new(Kind::Expansion, &tokens[..end])
        }
    })
}

fn declaration<'t, 'a>(tokens: &'t [Token<'a>], shapes: &Shapes, classes: &[&str]) -> Item<'t, 'a> {
    let mut item = Item::new(Kind::Variable, tokens);
    let (mut at, mut initialiser, mut member_initialisers, mut keyword) = (0, false, false, "");
    let mut bases = false;
    while at < tokens.len() {
        let (text, next) = (tokens[at].text, text_at(tokens, at + 1));
        let (variable, mut end) = (item.kind == Kind::Variable && !initialiser, at + 1);
        match text {
            ";" => {
                at += 1;
                break;
            }
            "}" if at > 0 => break,
            "=" => initialiser = true,
            "," => initialiser = false,
            ":" if item.kind == Kind::Function => {
                member_initialisers = true;
                item.signature = item.signature.min(at);
            }
            // Base classes are not declared here.
            ":" if !keyword.is_empty() && item.kind == Kind::Variable => bases = true,
            "<" if !initialiser && item.kind != Kind::Function => end = template_end(tokens, at),
            "static_assert" => item.kind = Kind::StaticAssert,
            "using" if next == "namespace" => item.kind = Kind::UsingNamespace,
            "using" | "typedef" | "namespace" if variable => item.kind = Kind::Type,
            "struct" | "class" | "union" | "enum" if keyword.is_empty() => keyword = text,
            "operator" if variable => (item.kind, item.name) = (Kind::Function, at),
            "(" | "[" => {
                end = group_end(tokens, at);
                // A pointer to a function has its name in parentheses.
                if text == "(" && next == "*" && item.kind != Kind::Function {
                    item.names.push(text_at(tokens, at + 2));
                }
            }
            "{" => {
                end = group_end(tokens, at);
                (item.head, item.signature, bases) =
                    (item.head.min(at), item.signature.min(at), false);
                let body = &tokens[at + 1..(end - 1).max(at + 1)];
                if item.kind == Kind::Function {
                    if !(member_initialisers && matches!(text_at(tokens, end), "," | "{"))
                        && text_at(tokens, end) != "catch"
                    {
                        at = end;
                        break;
                    }
                } else if keyword == "enum" {
                    item.kind = Kind::Type;
                    item.names.extend(
                        body.iter()
                            .filter(|token| token.is_identifier())
                            .map(|token| token.text),
                    );
                } else if !keyword.is_empty() && !initialiser {
                    item.kind = Kind::Type;
                    if classes.len() < MAX_CLASS_DEPTH {
                        item.members = split_within(body, shapes, &[classes, &item.names].concat());
                    }
                }
            }
            _ if next == "(" && is_attribute(text, shapes) && !is_definition(tokens, at + 1) => {
                end = group_end(tokens, at + 1)
            }
            _ if !tokens[at].is_identifier()
                || initialiser
                || bases
                || item.kind == Kind::Function => {}
            _ if variable && is_declarator(tokens, at) => {
                (item.kind, item.name) = (Kind::Function, at);
                let before = [1, 2].map(|distance| text_at(tokens, at.wrapping_sub(distance)));
                let special = classes.contains(&text) || before[0] == "~" || before == ["::", text];
                // Outside its class, a constructor is of use only where the class is.
                item.names = if special && !classes.is_empty() {
                    Vec::new()
                } else {
                    vec![text]
                };
            }
            _ if matches!(next, ";" | "," | "=" | "[" | "{" | "(" | ":" | "final")
                && !matches!(text, "final" | "struct" | "class" | "union" | "enum")
                && !(next == "(" && text_at(tokens, at + 2) == "*")
                || (next == "<" && (!keyword.is_empty() || is_specialisation(tokens, at))) =>
            {
                item.names.push(text);
                item.name = at;
                if next == ";" && text_at(tokens, at.wrapping_sub(1)) == keyword {
                    item.kind = Kind::Type;
                }
            }
            _ => {}
        }
        at = end;
    }
    Item {
        tokens: &tokens[..at],
        head: item.head.min(at),
        signature: item.signature.min(at),
        ..item
    }
}

fn is_attribute(name: &str, shapes: &Shapes) -> bool {
    let built_in = [
        "__attribute__",
        "__declspec",
        "__launch_bounds__",
        "__maxnreg__",
        "__align__",
        "alignas",
        "decltype",
    ];
    built_in.contains(&name)
        || shapes.get(name)
            == Some(&Shape::Word {
                takes_arguments: true,
            })
}

/// Whether a body follows the parentheses at `open`, as in `TEST(name) { ... }`.
fn is_definition(tokens: &[Token], open: usize) -> bool {
    !matches!(
        text_at(tokens, open.wrapping_sub(2)),
        "struct" | "class" | "union"
    ) && text_at(tokens, group_end(tokens, open)) == "{"
}

pub(super) fn after_template_arguments(tokens: &[Token], name: usize) -> usize {
    if text_at(tokens, name + 1) == "<" {
        template_end(tokens, name + 1)
    } else {
        name + 1
    }
}

/// Whether the identifier at `at` is followed by a parameter list.
fn is_declarator(tokens: &[Token], at: usize) -> bool {
    let open = after_template_arguments(tokens, at);
    // `const dim3 block(16, 16)` is a variable.
    let parameters = !text_at(tokens, open + 1)
        .starts_with(|first: char| first == '*' || first.is_ascii_digit());
    text_at(tokens, open) == "(" && parameters
}

fn is_specialisation(tokens: &[Token], at: usize) -> bool {
    text_at(tokens, after_template_arguments(tokens, at)) == "="
}

/// The index just past the `>` that closes the `<` at `open`, or just past `open` if none does.
pub(super) fn template_end(tokens: &[Token], open: usize) -> usize {
    const LONGEST: usize = 1024;
    let tokens = &tokens[..tokens.len().min(open + LONGEST)];
    let (mut depth, mut at) = (0, open);
    while at < tokens.len() {
        match tokens[at].text {
            "<" => depth += 1,
            ">" if depth == 1 => return at + 1,
            ">" => depth -= 1,
            "(" | "[" => at = group_end(tokens, at) - 1,
            ";" | "{" | "}" => break,
            _ => {}
        }
        at += 1;
    }
    open + 1
}
