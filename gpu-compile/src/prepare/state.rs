//! Tells whether code that was compiled apart from the rest of its source has a variable to itself
//! that the two ought to share. Where in doubt, it has.

use gpu_image::{Image, stem};

use super::items::Kind;
use super::repair::{Node, Repairs};
use crate::lex::{Token, text_at};

impl Repairs<'_, '_, '_> {
    /// The name of such a variable.
    pub(super) fn variable_in(&self, image: &Image) -> Option<String> {
        let kept = || {
            self.nodes[..self.in_macros]
                .iter()
                .filter(|it| it.form().is_whole())
        };
        let runs = kept().flat_map(|node| self.macros.expand(node.item.tokens));
        let has_mutable = runs.flatten().any(|token| token.text == "mutable");
        let is_global = |node: &&Node| {
            let is_member = node.class.is_some() && !node.item.has("static");
            node.item.kind == Kind::Variable && !is_member && !node.item.has("__shared__")
        };
        let is_immutable = |node: &Node| node.item.is_immutable() && !has_mutable;

        let changing = kept().filter(is_global).filter(|node| !is_immutable(node));
        let declared = changing.flat_map(|node| &node.item.names).next().copied();
        // The compiler also knows of those that macros declare.
        let built = image.globals().iter().filter(|global| {
            let is_local_or_table = ["_ZZ", "_ZT"].map(|start| global.symbol().starts_with(start));
            let member = global.name().rsplit(">::").next().unwrap_or_default();
            let names = [global.name(), member].map(stem);
            let is_it = |node: &Node| names.iter().any(|name| node.item.names.contains(name));
            // NVRTC keeps the headers' empty objects, such as `thrust::seq`.
            let is_tag = global.size() == 1
                && ["thrust::", "cub::", "cuda::"]
                    .iter()
                    .any(|it| global.name().starts_with(it));
            !is_local_or_table.contains(&true) && !is_tag && !kept().filter(is_global).any(is_it)
        });
        // An instance's own static variables are no other's.
        let functions = kept().filter(|node| {
            matches!(node.item.kind, Kind::Function | Kind::Expansion) && !node.item.is_kernel()
        });
        let mut bodies = functions.flat_map(|node| {
            let is_function = node.item.kind == Kind::Function;
            let start = if is_function {
                node.item.head().len()
            } else {
                0
            };
            self.macros.expand(&node.item.tokens[start..])
        });
        (declared.or_else(|| built.map(|global| global.name()).next()))
            .or_else(|| bodies.find_map(static_variable))
            .map(str::to_owned)
    }
}

fn static_variable<'a>(code: &[Token<'a>]) -> Option<&'a str> {
    let starts = (0..code.len()).filter(|&at| code[at].text == "static");
    starts.into_iter().find_map(|start| {
        let ends = |token: &Token| matches!(token.text, ";" | "=" | "[" | "{" | "(");
        let end = start + code[start..].iter().position(ends)?;
        let words = &code[start.saturating_sub(1)..end];
        let has = |all: &[&str]| words.iter().any(|token| all.contains(&token.text));
        let is_function = has(&["void", "inline", "__forceinline__"]) && code[end].text == "(";
        let is_harmless = has(&["constexpr", "__shared__"]) || has(&["const"]) && !has(&["*"]);
        (!is_function && !is_harmless).then(|| text_at(code, end - 1))
    })
}
