//! From the names that people write to the symbols in an image.

mod demangle;
mod index;
mod screen;
mod spelling;

pub(crate) use demangle::{Demangled, demangle, demangle_type};
pub(crate) use index::{Index, Named};
pub(crate) use spelling::exact_key;
pub use spelling::stem;

/// With an `extern "C"` kernel's name after it, names a variable template whose argument is a pointer
/// to that kernel. It is for `gpu-compile`.
#[doc(hidden)]
pub const TYPE_OF: &str = "__gpu_type_of_";

/// The kernel whose type is in this variable's symbol.
pub(crate) fn typed_kernel(symbol: &str) -> Option<&str> {
    let (before, after) = symbol.split_once(TYPE_OF)?;
    // A namespace's name may end in a digit, so each length is tried.
    let digits = before
        .bytes()
        .rev()
        .take(5)
        .take_while(u8::is_ascii_digit)
        .count();
    (before.len() - digits..before.len()).find_map(|start| {
        let length = before[start..]
            .parse::<usize>()
            .ok()?
            .checked_sub(TYPE_OF.len())?;
        let (name, rest) = after.split_at_checked(length)?;
        (rest.starts_with("IPF") || rest.starts_with("IPDoF")).then_some(name)
    })
}

/// Whether a global is one that the author did not write: a string literal, a table of the math
/// library, or one of the many constants that NVRTC keeps from the standard headers.
pub(crate) fn is_made_by_compiler(symbol: &str) -> bool {
    const PLAIN: [&str; 10] = [
        "$",
        "_$_",
        "__unnamed_",
        "__cudart_",
        "__const_$",
        "__func__",
        "__PRETTY_FUNCTION__",
        "__hip_cuid_",
        "__amdgcn_name_expr_",
        "__gpu",
    ];
    const NAMESPACES: [&str; 5] = ["std::", "cuda::std::", "cub::", "nv::target::", "__gpu"];
    let in_library = |demangled: Demangled| {
        NAMESPACES
            .iter()
            .any(|prefix| demangled.name.starts_with(prefix))
    };
    match symbol.contains(TYPE_OF) {
        // The image takes those out for itself.
        true => false,
        false => {
            PLAIN.iter().any(|prefix| symbol.starts_with(prefix))
                || demangle(symbol).is_some_and(in_library)
        }
    }
}
