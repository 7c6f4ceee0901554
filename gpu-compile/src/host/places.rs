//! Makes each thread keep track of where it is in the source, so that a warp can converge.
//!
//! A GPU runs the lanes that are furthest behind first, and so they catch up with those that left a
//! branch or a loop early. Here each function and each loop gets a `__gpu::place`, and each statement
//! starts by numbering it. The device compares those: see `cpu/lockstep.h`.

use std::ops::Range;

use super::tokens::Tokens;
use crate::Result;

/// What asks which lanes are together. The names without masks arrive renamed by their macros.
fn asks_who_is_active(word: &str) -> bool {
    matches!(word, "__activemask" | "coalesced_threads") || word.starts_with("__gpu_maskless_")
}

/// Whether the source's own code has anything whose meaning depends on lanes being together.
pub(super) fn are_needed(tokens: &Tokens<'_>) -> bool {
    (0..tokens.len()).any(|at| {
        let word = tokens.get(at);
        let qualifies = matches!(word, "volatile" | "__volatile" | "__volatile__")
            && !tokens.before(at).contains("asm");
        (qualifies || asks_who_is_active(word)) && !tokens.is_embedded(at)
    })
}

pub(super) fn insert(tokens: &mut Tokens<'_>) -> Result<()> {
    let all = 0..tokens.len();
    Marker { tokens, depth: 0 }.search(all, false)
}

struct Marker<'t, 'a> {
    tokens: &'t mut Tokens<'a>,
    depth: usize,
}

/// The end of a statement, and whether it holds a label that code outside may jump to.
#[derive(Clone, Copy)]
struct Statement {
    end: usize,
    has_label: bool,
    has_case: bool,
}

impl Marker<'_, '_> {
    fn nested<T>(&mut self, at: usize, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        /// As many clangs allow brackets.
        const MAX_DEPTH: usize = 256;
        self.tokens.keep_pace(at)?;
        if self.depth == MAX_DEPTH {
            return Err(self.tokens.endless(at));
        }
        self.depth += 1;
        let result = inside(self);
        self.depth -= 1;
        result
    }

    /// Finds the functions among declarations, or in an expression, which is `marked` if it runs.
    fn search(&mut self, range: Range<usize>, marked: bool) -> Result<()> {
        let (mut at, mut head) = (range.start, range.start);
        while at < range.end.min(self.tokens.len()) {
            let (word, end) = (self.tokens.get(at), self.tokens.skip(at));
            match word {
                ";" => head = end,
                "{" if end > at + 1 => {
                    let is_scope = self.opens_scope(head..at);
                    if is_scope || !self.holds_statements(at) {
                        self.nested(at, |this| this.search(at + 1..end - 1, marked && !is_scope))?;
                    } else if !self.tokens.is_embedded(at) {
                        self.tokens.insert_after(at, place(at));
                        self.nested(at, |this| this.block(at))?;
                    }
                    head = end;
                }
                "(" | "[" if end > at + 1 => {
                    self.nested(at, |this| this.search(at + 1..end - 1, marked))?
                }
                _ if marked && asks_who_is_active(word) => self.call(at),
                _ => {}
            }
            at = end;
        }
        Ok(())
    }

    /// Whether the brace after `head` opens a namespace or a class.
    fn opens_scope(&self, head: Range<usize>) -> bool {
        let (mut at, mut is_scope, mut angles) = (head.start, false, 0usize);
        while at < head.end {
            match self.tokens.get(at) {
                "<" => angles += 1,
                ">" => angles = angles.saturating_sub(1),
                "operator" => return false,
                _ if angles > 0 => {}
                "namespace" | "struct" | "class" | "union" | "enum" => is_scope = true,
                "(" if super::rewrite::is_specifier(self.tokens.before(at)) => {}
                "(" | "=" => is_scope = false,
                _ => {}
            }
            at = self.tokens.skip(at);
        }
        is_scope || self.tokens.before(head.end).starts_with('"')
    }

    /// Tells a function's body from an initialiser's braces.
    fn holds_statements(&self, mut brace: usize) -> bool {
        loop {
            let end = self.tokens.skip(brace);
            let mut inside =
                std::iter::successors(Some(brace + 1), |&at| Some(self.tokens.skip(at)))
                    .take_while(|&at| at + 1 < end);
            if inside
                .any(|at| matches!(self.tokens.get(at), ";" | "if" | "for" | "while" | "switch"))
            {
                return true;
            } else if self.tokens.get(brace + 1) != "{" {
                return false;
            }
            brace += 1;
        }
    }

    /// Sets apart the calls in one statement, as in the arms of `?:`.
    fn call(&mut self, name: usize) {
        let mut start = name;
        while self.tokens.before(start) == "::" {
            start -= 1;
            let qualifier = self.tokens.before(start);
            if self.tokens.is_identifier(start.wrapping_sub(1))
                && !matches!(qualifier, "return" | "else" | "do")
            {
                start -= 1;
            }
        }
        let before = self.tokens.before(start);
        let is_use = !matches!(before, "." | "->")
            && (!self.tokens.is_identifier(start.wrapping_sub(1))
                || matches!(before, "return" | "else" | "do"));
        if is_use && self.tokens.get(name + 1) == "(" {
            self.tokens
                .insert_before(start, format!("(::__gpu::reach({name}), "));
            self.tokens
                .insert_after(self.tokens.skip(name + 1) - 1, ")");
        }
    }

    fn block(&mut self, brace: usize) -> Result<Statement> {
        let end = self.tokens.skip(brace);
        let mut whole = Statement {
            end: brace + 1,
            has_label: false,
            has_case: false,
        };
        while whole.end + 1 < end {
            whole = whole.then(self.statement(whole.end)?);
        }
        Ok(Statement { end, ..whole })
    }

    /// A statement that another controls, in braces that start with `opening`.
    fn controlled(&mut self, at: usize, opening: &str) -> Result<Statement> {
        self.tokens.insert_before(at, format!("{{ {opening}"));
        let statement = self.nested(at, |this| this.statement(at))?;
        self.tokens.insert_after(statement.end - 1, " }");
        Ok(statement)
    }

    /// The parentheses after `if` or a loop's keyword. Returns the index after them.
    fn condition(&mut self, keyword: usize) -> Result<usize> {
        let open = keyword + 1 + usize::from(self.tokens.get(keyword + 1) == "constexpr");
        let end = self.tokens.skip(open);
        self.search(open..end, true)?;
        Ok(end)
    }

    fn statement(&mut self, mut at: usize) -> Result<Statement> {
        let mut whole = Statement {
            end: at,
            has_label: false,
            has_case: false,
        };
        loop {
            self.tokens.keep_pace(at)?;
            match [self.tokens.get(at), self.tokens.get(at + 1)] {
                ["case" | "default", _] => {
                    whole.has_case = true;
                    at = self.until(at, ":");
                }
                [_, ":"] if self.tokens.is_identifier(at) => (whole.has_label, at) = (true, at + 2),
                ["[", "["] if matches!(self.tokens.get(at + 2), "likely" | "unlikely") => {
                    self.tokens.remove(at..self.tokens.skip(at));
                    at = self.tokens.skip(at);
                }
                ["}" | "", _] => {
                    return Ok(Statement {
                        end: at.max(whole.end + 1),
                        ..whole
                    });
                }
                _ => break,
            }
        }
        let mark = format!("__gpu_here.reach({at}); ");
        let rest = match self.tokens.get(at) {
            "{" => self.nested(at, |this| this.block(at))?,
            "if" => {
                self.tokens.insert_before(at, mark);
                self.branches(at)?
            }
            "switch" => {
                self.tokens.insert_before(at, mark);
                let body = self.condition(at)?;
                Statement {
                    has_case: false,
                    ..self.controlled(body, "")?
                }
            }
            "for" | "while" | "do" => {
                self.tokens.insert_before(at, mark);
                self.repetition(at)?
            }
            _ => {
                self.tokens.insert_before(at, mark);
                let end = self.until(at, ";");
                self.search(at..end, true)?;
                Statement { end, ..whole }
            }
        };
        Ok(whole.then(rest))
    }

    /// A chain of `else if`, which may be far longer than anything nests.
    fn branches(&mut self, mut keyword: usize) -> Result<Statement> {
        let mut whole = Statement {
            end: keyword,
            has_label: false,
            has_case: false,
        };
        let mut braces = 0;
        loop {
            let body = self.condition(keyword)?;
            whole = whole.then(self.controlled(body, "")?);
            keyword = whole.end + 1;
            match [whole.end, keyword].map(|at| self.tokens.get(at)) {
                // Braces would count against the compiler's limit on nesting.
                ["else", "if"] if self.tokens.get(keyword + 1) == "(" && braces < 64 => {
                    self.tokens
                        .insert_before(keyword, format!("{{ __gpu_here.reach({keyword}); "));
                    braces += 1;
                }
                ["else", "if"] => {}
                ["else", _] => break whole = whole.then(self.controlled(keyword, "")?),
                _ => break,
            }
        }
        self.tokens.insert_after(whole.end - 1, " }".repeat(braces));
        Ok(whole)
    }

    fn repetition(&mut self, keyword: usize) -> Result<Statement> {
        let is_do = self.tokens.get(keyword) == "do";
        let opening = self.tokens.reserve_before(keyword);
        let body = if is_do {
            keyword + 1
        } else {
            self.condition(keyword)?
        };
        self.tokens.insert_before(body, "{ ");
        let trip = self.tokens.reserve_before(body);
        let mut whole = self.nested(body, |this| this.statement(body))?;
        self.tokens.insert_after(whole.end - 1, " }");
        if is_do {
            whole.end = self.condition(whole.end)? + 1;
        }
        // No jump may enter the scope of a place.
        if !whole.has_label && !whole.has_case {
            self.tokens.fill(opening, format!("{{{}", place(keyword)));
            self.tokens.fill(
                trip,
                "::__gpu::place* __gpu_trip __attribute__((cleanup(__gpu_repeat))) = &__gpu_here; ",
            );
            self.tokens.insert_after(whole.end - 1, " }");
        }
        Ok(whole)
    }

    /// The index after the next `word` outside brackets, or of the bracket that ends the search.
    fn until(&self, start: usize, word: &str) -> usize {
        let mut at = start;
        loop {
            match self.tokens.get(at) {
                found if found == word => return at + 1,
                "}" | "" => return at.max(start + 1),
                _ => at = self.tokens.skip(at),
            }
        }
    }
}

impl Statement {
    fn then(self, next: Self) -> Self {
        Self {
            end: next.end,
            has_label: self.has_label || next.has_label,
            has_case: self.has_case || next.has_case,
        }
    }
}

fn place(at: usize) -> String {
    format!(" ::__gpu::place __gpu_here __attribute__((cleanup(__gpu_leave))) {{{at}}}; ")
}
