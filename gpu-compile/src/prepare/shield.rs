//! Keeps a source's macros, such as `N` or `max`, from rewriting the embedded headers that it includes.
//!
//! NVRTC ignores `push_macro`. So each definition of such a macro moves to a header of its own, which
//! also notes that it is the one in force, and can be included again.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::library;
use crate::lex::{self, Lexed, Lines, text_at};

/// With a macro's name after it, gives the number of its definition, from 1.
const WHICH: &str = "__gpu_definition_of_";

pub(super) struct Shield<'a> {
    names: BTreeSet<&'a str>,
    /// Each one's macro, and the text of its header.
    definitions: Vec<(&'a str, String)>,
}

impl<'a> Shield<'a> {
    pub(super) fn new(macros: impl Iterator<Item = &'a str>) -> Self {
        const SETTINGS: &str =
            "__CUDA __GPU GPU_ CUDA HIP NDEBUG assert __device__ __forceinline__";
        let constants = library::text("gpu/std/constants.h");
        let is_setting = |name: &str| {
            SETTINGS.split(' ').any(|prefix| name.starts_with(prefix))
                || constants.contains(&format!("#define {name} "))
        };
        let names = macros.filter(|name| library::mentions(name) && !is_setting(name));
        Self {
            names: names.collect(),
            definitions: Vec::new(),
        }
    }

    /// Moves the definitions out of a file's text.
    pub(super) fn track(&mut self, file: &str, text: String) -> String {
        if !self.names.iter().any(|name| text.contains(name)) {
            return text;
        }
        let lexed = Lexed::new(&text);
        let (lines, mut edits) = (Lines::new(&text, &lexed, file), Vec::new());
        for directive in lexed.directives.iter().filter(|it| it.name == "define") {
            let Some(&name) = self.names.get(text_at(&directive.operands, 0)) else {
                continue;
            };
            let (number, span) = (self.definitions.len() + 1, directive.span.clone());
            let ((file, line), definition) = (lines.locate(span.start), &text[span.clone()]);
            let mark = format!("#undef {WHICH}{name}\n#define {WHICH}{name} {number}\n");
            let header = format!("{mark}#line {line} \"{file}\"\n{definition}\n");
            self.definitions.push((name, header));
            edits.push((span, format!("#include <gpu/macro_{number}.h>")));
        }
        lex::edit(&text, edits)
    }

    /// The lines that include these embedded headers.
    pub(super) fn include(&self, headers: &[&str]) -> String {
        let (mut before, mut after) = (String::new(), String::new());
        for name in self.names.iter().filter(|_| !headers.is_empty()) {
            let _ = writeln!(
                before,
                "#ifndef {name}\n#undef {WHICH}{name}\n#elif {WHICH}{name}\n#undef {name}\n#endif"
            );
        }
        for ((name, _), number) in self
            .definitions
            .iter()
            .zip(1..)
            .filter(|_| !headers.is_empty())
        {
            let _ = writeln!(
                after,
                "#if {WHICH}{name} == {number}\n#undef {name}\n#include <gpu/macro_{number}.h>\n#endif"
            );
        }
        let lines = headers
            .iter()
            .map(|name| format!("#include <gpu/{name}>\n"));
        let lines: String = lines.collect();
        format!("__GPU_BEGIN_DEVICE_CODE\n{before}{lines}{after}__GPU_END_DEVICE_CODE\n")
    }

    /// The name and text of each definition's header.
    pub(super) fn headers(self) -> impl Iterator<Item = (String, String)> {
        let numbered = self.definitions.into_iter().zip(1..);
        numbered.map(|((_, text), number)| (format!("gpu/macro_{number}.h"), text))
    }
}
