//! Reads which parameters are floats and which are integers from how kernels are declared.
//!
//! An AMD code object records only sizes, and an `extern "C"` kernel has no mangled name to tell
//! the rest. A kind is given only where no macro or alias could make the spelling mean otherwise.

use std::collections::HashMap;

use gpu_image::ParamKind;

use super::survey::Survey;
use crate::lex::{Lexed, Token, group_end, text_at};

const FLOATS: &[&str] = &["float", "double"];
const KEYWORDS: &[&str] = &["signed", "unsigned", "char", "short", "int", "long"];
const ALIASES: &[&str] = &[
    "size_t",
    "ptrdiff_t",
    "uint",
    "int8_t",
    "uint8_t",
    "int16_t",
    "uint16_t",
    "int32_t",
    "uint32_t",
    "int64_t",
    "uint64_t",
];

/// The kinds of each plainly declared kernel's parameters, by its name.
pub(super) fn kinds(files: &[Lexed], survey: &Survey) -> HashMap<String, Vec<ParamKind>> {
    let mut kernels: HashMap<String, Vec<ParamKind>> = HashMap::new();
    for file in files {
        let is_marker = |&at: &usize| file.code[at].text == "__global__";
        let markers: Vec<_> = (0..file.code.len()).filter(is_marker).collect();
        for (index, &marker) in markers.iter().enumerate() {
            // A list that is never closed must not be read past the next kernel.
            let code = &file.code[..*markers.get(index + 1).unwrap_or(&file.code.len())];
            let Some(open) = parameter_list(code, marker) else {
                continue;
            };
            let (name, end) = (code[open - 1].text, group_end(code, open));
            let next_directive = file
                .directives
                .partition_point(|directive| directive.position <= open);
            let conditional = file
                .directives
                .get(next_directive)
                .is_some_and(|directive| directive.position < end);
            let parameters =
                code[open + 1..(end - 1).max(open + 1)].split(|token| token.text == ",");
            let mut kinds: Vec<_> = parameters
                .map(|parameter| kind(parameter, survey))
                .collect();
            // Conditions are not evaluated, so every declaration of the name must agree.
            if conditional
                || survey.is_macro(name)
                || kernels.get(name).is_some_and(|earlier| *earlier != kinds)
            {
                kinds.clear();
            }
            kernels.insert(name.to_owned(), kinds);
        }
    }
    kernels
}

/// The position of the `(` after the name of the kernel whose `__global__` is at `marker`.
fn parameter_list(code: &[Token], marker: usize) -> Option<usize> {
    let mut at = marker + 1;
    loop {
        at = match (text_at(code, at), text_at(code, at + 1)) {
            ("void", _) => at + 1,
            ("__launch_bounds__", "(") => group_end(code, at + 1),
            (_, "(") => return Some(at + 1),
            _ => return None,
        };
    }
}

fn kind(parameter: &[Token], survey: &Survey) -> ParamKind {
    let words: Vec<_> = parameter
        .iter()
        .filter(|token| token.text != "const")
        .collect();
    let Some((name, spelled)) = words.split_last() else {
        return ParamKind::Unknown;
    };
    if !name.is_identifier() || words.iter().any(|word| survey.is_macro(word.text)) {
        return ParamKind::Unknown;
    }
    match spelled {
        [only] if FLOATS.contains(&only.text) => ParamKind::Float,
        [only] if ALIASES.contains(&only.text) && !survey.declares(only.text) => ParamKind::Integer,
        [_, ..] if spelled.iter().all(|word| KEYWORDS.contains(&word.text)) => ParamKind::Integer,
        _ => ParamKind::Unknown,
    }
}
