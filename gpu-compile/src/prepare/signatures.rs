//! What an image would not say of its kernels' parameters.
//!
//! The symbol of an `extern "C"` kernel has no types, so the compiler is asked to put them in the
//! symbol of a variable, which `gpu-image` reads. Names serve only messages, and are read from the text.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use gpu_image::{Image, TYPE_OF, stem};

use super::deduce::list;
use super::items::{self, Item, Shapes};
use super::{launches, log};
use crate::lex::{Lexed, Token, group_end, text_at};

/// The file that errors in the requests point into.
const FILE: &str = "<signatures>";

/// Gives a pointer to the function, or `void` if the name is of something else, or is ambiguous.
const FINDER: &str = "template <class __T, class... __A> auto __gpu_function(__T, void (*__f)(__A...)) -> decltype(__f);
namespace __gpu_absent {} using namespace __gpu_absent;";

#[derive(Clone, Default)]
pub(super) struct Signatures {
    /// What opens each kernel's namespaces, and its name. Conditions are not evaluated, so some may not exist.
    asked: BTreeSet<(Vec<String>, String)>,
    /// By kernel, each list of names that a declaration has.
    names: BTreeMap<String, BTreeSet<Vec<String>>>,
}

impl Signatures {
    /// `texts` are the source's files, [expanded](super::expand).
    pub(super) fn find(texts: &[String], has_c_linkage: bool) -> Self {
        let mut found = Self::default();
        for code in texts
            .iter()
            .filter(|text| text.contains("__global__"))
            .map(|text| Lexed::new(text).code)
        {
            let items = items::split(&code, &Shapes::new());
            for unit in launches::units(&code, &items) {
                let (item, mut scope) = (unit.item, unit.scope);
                let Some(&name) = item
                    .names
                    .last()
                    .filter(|_| item.is_kernel() && item.is_definition())
                else {
                    continue;
                };
                found
                    .names
                    .entry(name.into())
                    .or_default()
                    .insert(names(item));
                scope.retain(|opening| opening.contains("namespace"));
                if has_c_linkage && !item.has("template") && !item.is_qualified() {
                    found.asked.insert((scope, name.into()));
                }
            }
        }
        found
    }

    /// The text that ends the source. A name that is not declared finds a stand-in. `wanted` are named
    /// later still, and so must have none.
    pub(super) fn requests(&self, wanted: &[String]) -> String {
        let mut text = String::new();
        for (scope, name) in &self.asked {
            if wanted.iter().all(|wanted| stem(wanted) != name) {
                let _ = writeln!(
                    text,
                    "#undef {name}\nnamespace __gpu_absent {{ extern char {name}; }}"
                );
            }
            let (open, close) = (scope.concat(), "}".repeat(scope.len()));
            let (root, variable) = (
                if scope.is_empty() { "::" } else { "" },
                format!("{TYPE_OF}{name}"),
            );
            let _ = writeln!(
                text,
                "{open} template <class __T> auto __gpu_find_{name}(__T __t) -> decltype(__gpu_function(__t, &{root}{name})); \
                 void __gpu_find_{name}(...); template <class __T> __device__ char {variable}; \
                 template __device__ char {variable}<decltype(__gpu_find_{name}(0))>; {close}"
            );
        }
        match text.is_empty() {
            true => text,
            false => format!("\n#line 1 \"{FILE}\"\n{FINDER}\n{text}"),
        }
    }

    /// Does without the requests if they are what failed. Returns whether anything changed.
    pub(super) fn drop_failed(&mut self, log: &str) -> bool {
        let is_ours = log::entries(log)
            .find(log::Entry::is_error)
            .is_some_and(|first| first.file == FILE);
        is_ours && !std::mem::take(&mut self.asked).is_empty()
    }

    /// Adds the names, where only one declaration can be meant.
    pub(super) fn label(&self, image: Image) -> Image {
        let kernels = image
            .kernels()
            .iter()
            .map(|it| (stem(it.name()).to_owned(), it.params().len()));
        kernels
            .collect::<BTreeSet<_>>()
            .into_iter()
            .fold(image, |image, (kernel, count)| {
                let all = self.names.get(&kernel).into_iter().flatten();
                match Vec::from_iter(all.filter(|names| names.len() == count))[..] {
                    [names] if count > 0 => image.with_param_names(&kernel, names),
                    _ => image,
                }
            })
    }
}

/// A parameter with no name gets an empty one.
fn names(kernel: &Item) -> Vec<String> {
    const TYPES: &str = "void bool char short int long float double signed unsigned";
    const QUALIFIERS: &str =
        "const volatile struct class enum union typename __restrict__ __restrict __grid_constant__";
    let is_in = |words: &str, token: &Token| words.split(' ').any(|word| word == token.text);
    let name = |parameter: &[Token]| {
        let head = parameter
            .split(|token| matches!(token.text, "=" | "["))
            .next()?;
        let words: Vec<_> = head
            .iter()
            .filter(|token| !is_in(QUALIFIERS, token))
            .collect();
        let [.., before, last] = words[..] else {
            return None;
        };
        (last.is_identifier() && !is_in(TYPES, last) && before.text != "::")
            .then(|| last.text.to_owned())
    };
    let (code, open) = (kernel.tokens, kernel.name + 1);
    let inside = code
        .get(open + 1..group_end(code, open).saturating_sub(1))
        .filter(|_| text_at(code, open) == "(");
    let parameters = inside.map(list).unwrap_or_default().into_iter();
    parameters
        .map(|parameter| name(parameter).unwrap_or_default())
        .collect()
}
