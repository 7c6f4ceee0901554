//! Saying that a kernel may be missing because of the architecture that it was built for.

use gpu_core::{Error, Source};
use gpu_image::{Bundle, Unit};

use crate::nvrtc::Ptx;

/// Adds the test of `__CUDA_ARCH__` that the name stands under. Macros can paste a name together, so
/// where it is written nowhere, its longest end or start that is written under such a test counts.
pub(super) fn explain(error: Error, name: &str, ptx: &Ptx) -> Error {
    let bundle = ptx.read().ok().and_then(|code| Bundle::parse(&code).ok());
    let sources: Vec<_> = bundle
        .iter()
        .flat_map(Bundle::units)
        .filter_map(Unit::source)
        .collect();
    let cuts = name.match_indices('_').map(|(at, _)| at);
    let parts = cuts.flat_map(|at| [&name[..at], &name[at + 1..]]);
    let mut parts: Vec<_> = parts
        .filter(|part| part.contains('_'))
        .chain([name])
        .collect();
    parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
    let mut found = parts.iter().flat_map(|part| {
        sources
            .iter()
            .filter_map(move |source| Some((part, source, guard_of(part, source)?)))
    });
    let Some((part, source, test)) = found.next() else {
        return error;
    };
    let arch = match source.defines().find(|(name, _)| *name == "__CUDA_ARCH__") {
        Some((_, arch)) => {
            format!("it was built with a __CUDA_ARCH__ of {arch}, which CUDA_COMPUTE_CAP sets")
        }
        None => "__CUDA_ARCH__ is the GPU's own on NVIDIA, and otherwise 800".into(),
    };
    let file = source.file_name();
    Error::new(
        error.kind(),
        format!("no kernel named `{name}`: {file} has `{part}` under `{test}`, and {arch}"),
    )
}

/// The innermost test of `__CUDA_ARCH__` around the word's first such use.
fn guard_of<'a>(word: &str, source: &'a Source) -> Option<&'a str> {
    let texts = source.headers().map(|(_, text)| text);
    [source.text()].into_iter().chain(texts).find_map(|text| {
        let mut open = Vec::new();
        for line in text.lines().map(str::trim) {
            let test = line.contains("__CUDA_ARCH__").then_some(line);
            match line.strip_prefix('#').map(str::trim_start) {
                Some(directive) if directive.starts_with("if") => open.push(test),
                Some(directive) if directive.starts_with("elif") => {
                    let earlier = open.pop().flatten();
                    open.push(test.or(earlier));
                }
                Some(directive) if directive.starts_with("endif") => _ = open.pop(),
                _ => {
                    let code = line.split("//").next().unwrap_or_default();
                    let mut words = code.split(|c: char| !c.is_alphanumeric() && c != '_');
                    if let Some(test) = open.iter().rev().flatten().next()
                        && words.any(|it| it == word)
                    {
                        return Some(*test);
                    }
                }
            }
        }
        None
    })
}
