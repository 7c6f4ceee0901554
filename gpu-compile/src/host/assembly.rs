//! Sets inline PTX aside, so that it is an error only where a kernel reaches it.
//!
//! Each statement becomes a call to an undefined function of its own. Those that are still wanted
//! after optimising and linking are the errors.

use super::tokens::Tokens;
use crate::{Error, ErrorKind};

const FUNCTION: &str = "__gpu_inline_ptx_";

/// Where each statement was.
pub(super) struct Statements(Vec<(String, usize)>);

impl Statements {
    pub(super) fn set_aside(tokens: &mut Tokens<'_>) -> Result<Self, Error> {
        let mut found = Vec::new();
        for at in 0..tokens.len() {
            if !matches!(tokens.get(at), "asm" | "__asm" | "__asm__") {
                continue;
            }
            tokens.keep_pace(at)?;
            let open = (at + 1..)
                .find(|&at| !tokens.is_identifier(at))
                .unwrap_or(at);
            let template = (open + 1..)
                .map(|at| tokens.get(at))
                .take_while(|token| token.ends_with('"'));
            // An empty template only fences the compiler, and a lone name is a symbol's label.
            let has_code = template
                .flat_map(str::chars)
                .any(|c| matches!(c, ';' | '{' | '}' | '%' | '/'));
            if tokens.get(open) == "(" && has_code && !tokens.is_embedded(at) {
                tokens.replace(at, format!("::{FUNCTION}{}()", found.len()));
                tokens.remove(at + 1..tokens.skip(open));
                let (file, line) = tokens.location(at);
                found.push((file.to_owned(), line));
            }
        }
        let declarations =
            (0..found.len()).map(|index| format!("extern \"C\" void {FUNCTION}{index}(); "));
        tokens.insert_before(0, declarations.collect::<String>());
        Ok(Self(found))
    }

    /// Fails if any of a linked file's `undefined` symbols stands for a statement.
    pub(super) fn check(&self, undefined: &[&str]) -> Result<(), Error> {
        let reached = undefined.iter().filter_map(|symbol| {
            self.0
                .get(symbol.strip_prefix(FUNCTION)?.parse::<usize>().ok()?)
        });
        let mut reached: Vec<_> = reached.collect();
        reached.sort_unstable();
        reached.dedup();
        if reached.is_empty() {
            return Ok(());
        }
        let log = (reached.iter()).map(|(file, line)| {
            format!("{file}:{line}: error: a kernel reaches this inline PTX\n")
        });
        let message =
            "inline PTX is NVIDIA-only: give the CPU another version under `#ifdef __GPU_CPU__`";
        Err(Error::new(ErrorKind::Compile, message).with_log(log.collect::<String>()))
    }
}
