//! From the names that people write to the symbols in an image.

mod demangle;
mod index;
mod screen;
mod spelling;

pub(crate) use demangle::{Demangled, demangle};
pub(crate) use index::{Index, Named};
pub(crate) use spelling::exact_key;
pub use spelling::stem;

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
    PLAIN.iter().any(|prefix| symbol.starts_with(prefix))
        || demangle(symbol).is_some_and(in_library)
}
