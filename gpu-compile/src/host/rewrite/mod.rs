//! Turns preprocessed CUDA C++ into plain C++.
//!
//! Only CUDA's qualifiers are interpreted. Names, types and templates are left to the compiler;
//! `cpu/entry.h` shows how. Text that makes no sense passes through for the compiler to report.

mod shared;

use std::collections::HashSet;
use std::ops::Range;

use super::options::Family;
use super::tokens::Tokens;
use super::{guard, places};
use crate::ir::Machine;
use crate::{Result, ptx};

/// Keeps a definition that only the host refers to, through both the compiler and the linker.
pub(super) const KEEP: &str = "__attribute__((used, retain))";

/// Words whose parentheses are not a parameter list.
const ATTRIBUTES: [&str; 5] = [
    "__attribute__",
    "__attribute",
    "alignas",
    "__declspec",
    "__launch_bounds__",
];
const OPERATORS: [&str; 8] = [
    "decltype",
    "__typeof__",
    "sizeof",
    "noexcept",
    "throw",
    "requires",
    "asm",
    "__asm__",
];

/// Whether parentheses after this word are anything but a parameter list.
pub(crate) fn is_specifier(word: &str) -> bool {
    ATTRIBUTES.contains(&word) || OPERATORS.contains(&word)
}

pub(crate) struct Rewritten {
    pub(crate) text: String,
    pub(super) names: Names,
    pub(super) inline_ptx: ptx::Refusals,
    pub(super) has_places: bool,
}

#[derive(Default, PartialEq)]
pub(crate) struct Names {
    /// The unqualified names of `__device__`, `__constant__` and `__managed__` variables.
    pub(super) globals: HashSet<String>,
    /// The names that the source calls or declares as functions, and the embedded headers lack.
    pub(super) functions: HashSet<String>,
}

/// `hooked` tells whether g++ will be told to call hooks at volatile accesses.
pub(crate) fn rewrite(preprocessed: &str, family: Family, hooked: bool) -> Result<Rewritten> {
    let (translated, inline_ptx) = ptx::translate(preprocessed, Machine::Cpu);
    let mut rewriter = Rewriter {
        tokens: Tokens::new(translated.as_deref().unwrap_or(preprocessed)),
        globals: HashSet::new(),
        scopes: Vec::new(),
        dynamic_shared: HashSet::new(),
        shared_templates: HashSet::new(),
        statement: 0,
        has_places: false,
        has_own: false,
        hooked,
    };
    // Another source of the link may need either.
    let is_linked = preprocessed.contains("__gpu_is_linked");
    rewriter.has_own = is_linked
        || (0..rewriter.tokens.len()).any(|at| {
            ptx::needs_own_state(rewriter.tokens.get(at)) && !rewriter.tokens.is_embedded(at)
        });
    rewriter.has_places = is_linked || places::are_needed(&rewriter.tokens);
    let (mut called, mut embedded) = (HashSet::new(), HashSet::new());
    for at in 0..rewriter.tokens.len() {
        rewriter.tokens.keep_pace(at)?;
        rewriter.visit(at, family.force_inline());
        if rewriter.tokens.get(at) == "(" {
            let names = if rewriter.tokens.is_embedded(at) {
                &mut embedded
            } else {
                &mut called
            };
            names.insert(rewriter.tokens.before(at));
        }
    }
    if rewriter.has_places {
        places::insert(&mut rewriter.tokens)?;
    }
    Ok(Rewritten {
        text: rewriter.tokens.finish(),
        names: Names {
            globals: rewriter.globals,
            functions: called
                .difference(&embedded)
                .map(|&name| name.to_owned())
                .collect(),
        },
        has_places: rewriter.has_places,
        inline_ptx,
    })
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Scope {
    /// Can be reopened, so it is known by its name.
    Namespace(String),
    /// `extern "C" { .. }`, whose names belong to the scope around it.
    Linkage,
    Block(usize),
}

struct Rewriter<'a> {
    tokens: Tokens<'a>,
    globals: HashSet<String>,
    scopes: Vec<Scope>,
    /// An `extern` declaration may be repeated, but the reference that replaces it may not.
    dynamic_shared: HashSet<(Vec<Scope>, &'a str)>,
    shared_templates: HashSet<&'a str>,
    /// The first token of the current statement or declaration.
    statement: usize,
    has_places: bool,
    has_own: bool,
    hooked: bool,
}

impl<'a> Rewriter<'a> {
    fn visit(&mut self, at: usize, force_inline: &str) {
        match self.tokens.get(at) {
            "{" => {
                self.scopes.push(self.scope_opened_at(at));
                self.statement = at + 1;
            }
            "}" => {
                self.scopes.pop();
                self.statement = at + 1;
            }
            ";" => self.statement = at + 1,
            "__global__" => self.kernel(at),
            "__device__" | "__constant__" | "__managed__" => self.device(at),
            "__shared__" => match self.specifier(at, &["extern"]) {
                Some(keyword) => self.dynamic_shared(at, keyword),
                None => self.static_shared(at),
            },
            "__gpu_has_places" => self.tokens.replace(at, self.has_places.to_string()),
            "__gpu_has_own" => self.tokens.replace(at, self.has_own.to_string()),
            "__gpu_is_hooked" => self.tokens.replace(at, self.hooked.to_string()),
            "__gpu_state" => self.tokens.replace(
                at,
                if self.hooked {
                    "__attribute__((used))"
                } else {
                    "static"
                },
            ),
            "__gpu_with_places" if self.has_places => self.tokens.replace(at, "extern \"C++\""),
            "__gpu_with_places" => self.tokens.remove(at..self.tokens.skip(at + 1)),
            "__launch_bounds__" => self.tokens.remove(at..self.tokens.skip(at + 1)),
            "__forceinline__" => {
                let repeated = self
                    .specifier(at, &["inline", "__inline__", "__inline"])
                    .is_some()
                    || self.specifier(at, &["__forceinline__"]) != Some(at);
                self.tokens.replace(
                    at,
                    format!("{} {force_inline}", if repeated { "" } else { "inline" }),
                );
            }
            "__noinline__" if !matches!(self.tokens.before(at), "(" | "," | "::") => {
                self.tokens.replace(at, "__attribute__((noinline))");
            }
            "<" if self.shared_templates.contains(self.tokens.before(at)) => {
                if let Some(end) = self.tokens.template_end(at) {
                    self.tokens.insert_after(end - 1, "()");
                }
            }
            _ => {}
        }
    }

    fn scope_opened_at(&self, brace: usize) -> Scope {
        match (self.statement..brace).find(|&at| self.tokens.get(at) == "namespace") {
            Some(keyword) => Scope::Namespace(self.tokens.join(keyword..brace)),
            None if self.tokens.before(brace).starts_with('"') => Scope::Linkage,
            None => Scope::Block(brace),
        }
    }

    /// The tokens from `start` to the end of the file, less attributes and the insides of brackets.
    fn outline(&self, start: usize) -> impl Iterator<Item = (usize, &'a str)> {
        let mut next = start;
        std::iter::from_fn(move || {
            while ATTRIBUTES.contains(&self.tokens.get(next)) {
                next = self.tokens.skip(next + 1);
            }
            let at = next;
            next = self.tokens.skip(at);
            (at < self.tokens.len()).then(|| (at, self.tokens.get(at)))
        })
    }

    /// As `outline`, less template arguments too, and ending with the declaration's `;`.
    fn declaration(&self, start: usize) -> impl Iterator<Item = (usize, &'a str)> {
        let (mut angles, mut initialiser, mut ended) = (0usize, false, false);
        self.outline(start)
            .take_while(move |&(_, token)| {
                !std::mem::replace(&mut ended, matches!(token, ";" | "}"))
            })
            .filter(move |&(at, token)| {
                match token {
                    ";" | "}" => return true,
                    "<" if !initialiser && self.tokens.is_identifier(at.wrapping_sub(1)) => {
                        angles += 1
                    }
                    ">" if angles > 0 => {
                        angles -= 1;
                        return false;
                    }
                    "=" | "," if angles == 0 => initialiser = token == "=",
                    _ => {}
                }
                angles == 0
            })
    }

    /// Finds one of `words` among the specifiers of the declaration that holds token `at`.
    fn specifier(&self, at: usize, words: &[&str]) -> Option<usize> {
        let after = self
            .outline(at)
            .take_while(|(_, token)| !matches!(*token, "(" | "[" | "{" | "=" | ";"));
        (self.statement..at)
            .chain(after.map(|(at, _)| at))
            .find(|&at| words.contains(&self.tokens.get(at)))
    }

    fn opens_parameters(&self, at: usize) -> bool {
        self.tokens.get(at) == "(" && !OPERATORS.contains(&self.tokens.before(at))
    }

    fn kernel(&mut self, at: usize) {
        let mut parameters = None;
        let mut body = None;
        for (index, token) in self.outline(at).take_while(|(_, token)| *token != ";") {
            if token == "{" {
                body = Some(index..self.tokens.skip(index));
                break;
            } else if self.opens_parameters(index) {
                parameters = Some(index);
            }
        }
        let first = self.specifier(at, &["__global__"]) == Some(at);
        let (Some(parameters), Some(body), true) = (parameters, body, first) else {
            return self.tokens.replace(at, "");
        };
        let bounds = (self.statement..body.start)
            .find(|&at| self.tokens.get(at) == "__launch_bounds__")
            .map(|at| {
                format!(
                    ", {}",
                    self.tokens.join(at + 2..self.tokens.skip(at + 1) - 1)
                )
            })
            .unwrap_or_default();
        let list = match self
            .tokens
            .join(parameters + 1..self.tokens.skip(parameters) - 1)
        {
            list if matches!(list.as_str(), "" | "void") => "(::__gpu::row __gpu_row)".to_owned(),
            list => format!("(::__gpu::row __gpu_row, {list})"),
        };
        let function = "__attribute__((always_inline)) static";
        let guard = (!self.has_places)
            .then(|| guard::hoist(&mut self.tokens, parameters, body.clone()))
            .flatten()
            .map(|statements| format!("{function} bool __gpu_passes{list} {{ {statements} }}"))
            .unwrap_or_default();
        self.keep_function_name(at, parameters, body.clone());
        self.tokens.replace(at, KEEP);
        self.tokens.insert_before(
            body.start,
            format!("{{ struct __gpu_kernel {{ {guard} {function} void __gpu_body{list} "),
        );
        self.tokens.replace(
            body.end - 1,
            format!(
                "}} }}; {KEEP} static constexpr auto __gpu_record = ::__gpu::describe<__gpu_kernel>(\
                 decltype(&__gpu_kernel::__gpu_body)(){bounds}); }}"
            ),
        );
    }

    /// The body moves to another function, whose name `__func__` must not give.
    fn keep_function_name(&mut self, kernel: usize, parameters: usize, body: Range<usize>) {
        let head = self
            .declaration(kernel)
            .take_while(|&(at, _)| at < parameters);
        let name = head.last().map_or("", |(_, name)| name);
        for at in body {
            if matches!(self.tokens.get(at), "__func__" | "__FUNCTION__") {
                self.tokens.replace(at, format!("{name:?}"));
            }
        }
    }

    fn device(&mut self, at: usize) {
        let names = self
            .variable_names(at)
            .filter(|_| self.specifier(at, &["__shared__"]).is_none());
        self.tokens
            .replace(at, if names.is_some() { KEEP } else { "" });
        self.globals
            .extend(names.into_iter().flatten().map(str::to_owned));
    }

    /// Every name that a variable's declaration may declare, or nothing for a function's.
    fn variable_names(&self, start: usize) -> Option<Vec<&'a str>> {
        let mut names = Vec::new();
        let (mut initialiser, mut pointer) = (false, false);
        for (at, token) in self.declaration(start + 1) {
            match token {
                "=" | "," => initialiser = token == "=",
                _ if initialiser => {}
                "operator" => return None,
                "(" if self.tokens.get(at + 1) == "*" => {
                    pointer = true;
                    names.extend((at..self.tokens.skip(at)).map(|at| self.tokens.get(at)));
                }
                "(" if self.opens_parameters(at) && !pointer && !self.is_literal(at + 1) => {
                    return None;
                }
                // A lambda without parameters.
                "{" if names.is_empty() => return None,
                _ if self.tokens.is_identifier(at) => names.push(token),
                _ => {}
            }
        }
        Some(names)
    }

    fn is_literal(&self, at: usize) -> bool {
        self.tokens
            .get(at)
            .starts_with(|first: char| first.is_ascii_digit() || first == '-')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_told_from_functions() {
        let text = "__device__ pair<int, int> f(int x) { return g<1>(x); }
            __device__ bool operator<(A a, A b);
            auto l = [] __device__ { return y; };
            __constant__ float a[2] = {x, y}, b = h(z);
            __device__ int (*table[2])(int) = {p, q};
            __device__ Box<(1 > 0), int> __attribute__((aligned(16))) boxed;";
        let globals = rewrite(text, Family::Gcc, false).unwrap().names.globals;
        for name in ["a", "b", "table", "boxed"] {
            assert!(globals.contains(name), "{name}");
        }
        for name in ["f", "g", "x", "y", "z", "h", "p", "A"] {
            assert!(!globals.contains(name), "{name}");
        }
    }

    #[test]
    fn text_that_would_take_quadratic_time_is_refused_with_its_place() {
        let rewritten = |piece: &str| {
            rewrite(
                &format!("# 7 \"a.cu\"\n{}", piece.repeat(5_000)),
                Family::Gcc,
                false,
            )
        };
        for piece in ["__device__ a {} ", "__shared__ int a,"] {
            let error = rewritten(piece).err().expect(piece).to_string();
            assert!(error.contains("a.cu:7: a declaration"), "{error}");
        }
        let nested = format!(
            "# 7 \"a.cu\"\nvolatile int f() {{ {}; }}",
            "if (a) ".repeat(5_000)
        );
        let error = rewrite(&nested, Family::Gcc, false)
            .err()
            .expect("it nests too deep");
        assert!(
            error.to_string().contains("a.cu:7: a declaration"),
            "{error}"
        );
        assert!(
            rewritten("__global__ void k(volatile int* v) { v[0] = v[1]; asm(\";\"); }\n").is_ok()
        );
    }

    #[test]
    fn any_sequence_of_tokens_is_rewritten_with_its_lines_in_place() {
        let pieces = [
            "__global__",
            "__shared__",
            "__device__",
            "__launch_bounds__",
            "__forceinline__",
            "extern",
            "alignas",
            "namespace",
            "volatile",
            "if",
            "int x = 1;",
            "while",
            "asm",
            "\";\"",
            "x",
            "é",
            "(",
            ")",
            "{",
            "}",
            "[",
            "]",
            "<",
            ">",
            ";",
            ",",
            "=",
            "\n",
            "\"C\"",
            "#",
            "\\",
        ];
        let mut state = 1u64;
        let mut pick = || {
            state = state
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            pieces[(state >> 33) as usize % pieces.len()]
        };
        for length in (0..20_000).map(|case| case % 16) {
            let text = (0..length).map(|_| pick()).collect::<Vec<_>>().join(" ");
            let lines = |text: &str| text.matches('\n').count();
            assert_eq!(
                lines(&rewrite(&text, Family::Gcc, false).unwrap().text),
                lines(&text),
                "{text}"
            );
        }
    }
}
