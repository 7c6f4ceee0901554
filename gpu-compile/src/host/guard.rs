//! Recognises the bounds check that most kernels start with:
//!
//! ```cpp
//! int i = blockIdx.x * blockDim.x + threadIdx.x;
//! if (i < n) ...
//! ```
//!
//! With the check in the loop, clang uses masked loads and stores, which are slow, and g++ does not
//! vectorise at all, as the index might wrap. So the entry first evaluates the check for a whole row
//! of threads, and if they all pass, runs them with no check and with a plain counter as the index.

use std::ops::Range;

use super::tokens::Tokens;

const INDEX_FORMS: [&str; 4] = [
    "blockIdx.x*blockDim.x+threadIdx.x",
    "blockDim.x*blockIdx.x+threadIdx.x",
    "threadIdx.x+blockIdx.x*blockDim.x",
    "threadIdx.x+blockDim.x*blockIdx.x",
];
const INDEX_TOKENS: usize = 11;

/// Makes the body skip its check in a row that has passed it. Returns the statements of a function
/// that tells whether a thread passes, or nothing if the body has another shape.
pub(super) fn hoist(
    tokens: &mut Tokens<'_>,
    parameters: usize,
    body: Range<usize>,
) -> Option<String> {
    // These keep the loop over threads from being vectorised anyway.
    let is_obstacle = |word: &str| {
        matches!(word, "for" | "while" | "__shared__")
            || word.starts_with("__sync")
            || word.starts_with("__shfl")
    };
    if body.clone().any(|at| is_obstacle(tokens.get(at))) {
        return None;
    }
    let mut at = body.start + 1;
    let mut initialisers = Vec::new();
    while tokens.get(at) != "if" {
        let equals = (at..).find(|&at| !tokens.is_identifier(at) || tokens.get(at) == "static")?;
        let end = (equals..body.end).find(|&at| tokens.get(at) == ";")?;
        if equals < at + 2 || tokens.get(equals) != "=" || !is_pure(tokens, equals + 1..end) {
            return None;
        }
        initialisers.push(equals + 1..end);
        at = end + 1;
    }
    let after = tokens.skip(at + 1);
    let condition = at + 2..after - 1;
    if initialisers.is_empty() || tokens.get(at + 1) != "(" || !is_pure(tokens, condition.clone()) {
        return None;
    }
    let shadows = |at| {
        matches!(tokens.get(at), "blockIdx" | "blockDim" | "threadIdx") && tokens.get(at + 1) != "."
    };
    if (parameters..at).any(shadows) {
        return None;
    }
    let leaves = tokens.get(after + usize::from(tokens.get(after) == "{")) == "return";
    let (skip, passes) = if leaves {
        ("!__gpu_row.passed && (", "!")
    } else {
        ("__gpu_row.passed || (", "!!")
    };
    let function = format!(
        "{} return {passes}({});",
        tokens.join(body.start + 1..at),
        tokens.join(condition.clone())
    );

    tokens.insert_before(condition.start, skip);
    tokens.insert_before(condition.end, ")");
    for value in initialisers
        .into_iter()
        .filter(|value| value.len() == INDEX_TOKENS)
    {
        if INDEX_FORMS.contains(&tokens.join(value.clone()).replace(' ', "").as_str()) {
            tokens.insert_before(value.start, "__gpu_row.passed ? __gpu_row.index() : ");
        }
    }
    Some(function)
}

/// Whether the expression is cheap arithmetic, which may be evaluated twice and early.
fn is_pure(tokens: &Tokens<'_>, mut expression: Range<usize>) -> bool {
    let is_value = |at: usize| {
        tokens.is_identifier(at) || tokens.get(at).starts_with(|c: char| c.is_ascii_digit())
    };
    let is_cast =
        |open: usize| (3..6).any(|back| tokens.get(open.wrapping_sub(back + 1)) == "static_cast");
    expression.all(|at| match (tokens.before(at), tokens.get(at)) {
        ("+", "+") | ("-", "-") | ("<", "<" | "<=") | (">", ">" | ">=") => false,
        (">", "(") => is_cast(at),
        (before, "(") => before != ")" && !is_value(at - 1),
        (before, "*") => before == ")" || is_value(at - 1),
        (_, "==" | "!=" | "<=" | ">=") => true,
        (_, "+" | "-" | "<" | ">" | "!" | "&" | "|" | "." | ")") => true,
        (_, "new" | "delete" | "throw") => false,
        _ => is_value(at),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hoisted(body: &str) -> Option<String> {
        let mut tokens = Tokens::new(body);
        let all = 0..tokens.len();
        hoist(&mut tokens, 0, all)
    }

    #[test]
    fn leading_bounds_check_is_hoisted_in_either_sense() {
        assert_eq!(
            hoisted("{ int i = a.x; if (i < n) f(); }").unwrap(),
            "int i = a.x; return !!(i < n);"
        );
        assert_eq!(
            hoisted("{ const auto i = static_cast<long>(a) * (int)b; if (i >= n || i == 2) { return; } }").unwrap(),
            "const auto i = static_cast<long>(a) * (int)b; return !(i >= n || i == 2);"
        );
    }

    #[test]
    fn anything_that_reads_memory_or_has_an_effect_is_left_alone() {
        for expression in [
            "f(a)", "f<1>(a)", "(f)(a)", "a++", "--a", "a = 1", "a += 1", "a <<= 1", "*p", "p[0]",
            "p->n",
        ] {
            assert_eq!(
                hoisted(&format!("{{ int i = {expression}; if (i < n) g(); }}")),
                None,
                "{expression}"
            );
            assert_eq!(
                hoisted(&format!("{{ int i = 0; if ({expression}) g(); }}")),
                None,
                "{expression}"
            );
        }
        for body in [
            "{ dim3 blockDim = d; if (i) g(); }",
            "{ i = 0; if (i < n) g(); }",
            "{ static int i = 0; if (i) g(); }",
            "{ int i = 0; if (int j = i) g(); }",
        ] {
            assert_eq!(hoisted(body), None, "{body}");
        }
    }
}
