//! Reads which names a source uses and declares, to fit the embedded headers around it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::forms::Edits;
use super::gather::{header_names, unquote};
use super::library::{self, Known, Origin};
use super::shield::Shield;
use crate::lex::{Lexed, Token, text_at};

pub(super) struct Survey<'a> {
    /// The well-known headers that it includes.
    pub(super) includes: BTreeMap<&'a str, Known>,
    used: HashSet<&'a str>,
    /// Types and namespaces that it declares, and whatever it gives a value to.
    declared: HashSet<&'a str>,
    macros: BTreeSet<&'a str>,
    /// Whether it replaces the global `operator new`.
    has_heap: bool,
    /// Whether its macros may make names that it does not spell.
    pastes: bool,
    /// Whether it may have inline PTX.
    pub(super) has_ptx: bool,
    /// Whether it may use or test for CUDA's runtime API, or its textures.
    pub(super) names_the_runtime: bool,
}

impl<'a> Survey<'a> {
    pub(super) fn new<'t>(files: impl Iterator<Item = &'t Lexed<'a>>) -> Self
    where
        'a: 't,
    {
        let mut survey = Self {
            includes: BTreeMap::new(),
            used: HashSet::new(),
            declared: HashSet::new(),
            macros: BTreeSet::new(),
            has_heap: false,
            pastes: false,
            has_ptx: false,
            names_the_runtime: false,
        };
        for file in files {
            let names = header_names(file).filter_map(|token| unquote(token.text));
            survey
                .includes
                .extend(names.filter_map(|(name, _)| Some((name, library::known(name)?))));
            survey
                .macros
                .extend(file.macros().map(|definition| definition.name));
            file.runs().for_each(|run| survey.read(run));
            let operands = file.directives.iter().flat_map(|it| &it.operands);
            survey.names_the_runtime |= file.code.iter().chain(operands).any(|token| {
                let prefixes = ["cuda", "CU", "tex", "surf"];
                token.text.ends_with("_H__") || prefixes.iter().any(|it| token.text.starts_with(it))
            });
            // As in `#include STANDARD_HEADER(utility)`.
            let computed = file
                .directives
                .iter()
                .filter(|it| it.name == "include" && text_at(&it.operands, 1) == "(");
            let names = computed.flat_map(|it| library::names_ending_in(text_at(&it.operands, 2)));
            survey
                .includes
                .extend(names.filter_map(|name| Some((name, library::known(name)?))));
        }
        survey
    }

    fn read(&mut self, tokens: &[Token<'a>]) {
        let (mut in_typedef, mut depth, mut angles) = (false, 0, 0);
        for (at, token) in tokens.iter().enumerate() {
            depth += i32::from(token.text == "{") - i32::from(token.text == "}");
            self.has_heap |=
                depth == 0 && token.text == "operator" && text_at(tokens, at + 1) == "new";
            in_typedef = (in_typedef || token.text == "typedef") && token.text != ";";
            angles = i32::from(in_typedef)
                * (angles + i32::from(token.text == "<") - i32::from(token.text == ">"));
            self.pastes |= token.text.starts_with('#');
            if !token.is_identifier() {
                continue;
            }
            self.used.insert(token.text);
            self.has_ptx |= crate::ptx::may_start(&tokens[at..]);
            let (before, next) = (text_at(tokens, at.wrapping_sub(1)), text_at(tokens, at + 1));
            let defined = matches!(next, "{" | ":")
                && matches!(before, "struct" | "class" | "namespace" | ")");
            if defined || next == "=" || (in_typedef && (next == ";" || next == "," && angles == 0))
            {
                self.declared.insert(token.text);
            }
        }
    }

    /// Only decides which version of C++ is tried first.
    pub(super) fn seems_cxx20(&self) -> bool {
        let words = ["concept", "requires", "consteval", "constinit", "char8_t"];
        words.iter().any(|word| self.used.contains(word))
            || ["concepts", "compare"]
                .iter()
                .any(|name| self.includes.contains_key(name))
    }

    /// The prelude, less the names that the source has its own meaning for, and then the headers
    /// that it gets unasked.
    pub(super) fn preamble(&self, file_name: &str) -> String {
        let types = self.declared_among("gpu/std/int_types.h");
        let unasked = self.unasked(file_name);
        let mut text = String::new();
        if self.used.contains("printf") {
            text += "#define __GPU_USES_PRINTF\n";
        }
        if unasked.is_empty() && !self.may_call_what_is_promoted() {
            text += "#define __GPU_CALLS_NOTHING_PROMOTED\n";
        }
        text.extend(
            types
                .iter()
                .map(|name| format!("#define {name} __gpu_{name}\n")),
        );
        text += "#include <gpu/prelude.h>\n";
        let constants = self.declared_among("gpu/std/constants.h");
        text.extend(
            types
                .iter()
                .chain(&constants)
                .map(|name| format!("#undef {name}\n")),
        );
        text + &unasked
    }

    /// Itself, or through a header of ours or of NVIDIA's.
    fn may_call_what_is_promoted(&self) -> bool {
        let list = Lexed::new(library::text("gpu/math/promotion.h"));
        let has_code = |known: &Known| match known.origin {
            Origin::NvidiaOnly => true,
            _ => !matches!(known.headers, [] | ["runtime_types.h"]),
        };
        self.pastes
            || self.includes.values().any(has_code)
            || list.code.iter().any(|token| self.used.contains(token.text))
    }

    /// Includes the headers that nvcc or hiprtc would have brought in.
    fn unasked(&self, file_name: &str) -> String {
        let uses = |prefixes: &[&str]| {
            self.used
                .iter()
                .any(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
        };
        let foreign = |names: &[&str]| {
            !names
                .iter()
                .any(|name| self.declared.contains(name) || self.macros.contains(name))
        };
        let in_std = |names: &[&str]| {
            self.used.contains("std")
                && foreign(&["std"])
                && names.iter().any(|name| self.used.contains(name))
        };
        let has_half = self
            .includes
            .values()
            .flat_map(|known| known.headers)
            .any(|header| {
                ["16", "fp8", "torch"]
                    .iter()
                    .any(|part| header.contains(part))
            });
        let unasked = [
            (
                "gpu/heap.h",
                ["new", "delete", "virtual"]
                    .iter()
                    .any(|word| self.used.contains(word))
                    && !self.has_heap,
            ),
            ("gpu/addresses.h", uses(&crate::ptx::ADDRESS_FUNCTIONS)),
            ("gpu/ptx/all.h", self.has_ptx),
            (
                "gpu/std/tuple.h",
                in_std(&["tuple", "make_tuple", "tie", "optional"]),
            ),
            ("gpu/std/complex.h", in_std(&["complex"])),
            (
                "gpu/thrust.h",
                self.used.contains("thrust") && foreign(&["thrust", "std"]),
            ),
            (
                "gpu/runtime_types.h",
                uses(&["cudaTextureObject_t", "cudaSurfaceObject_t"])
                    && foreign(&["cudaTextureObject_t", "cudaStream_t", "cudaEvent_t"]),
            ),
            (
                "gpu/math/rare.h",
                uses(&["remquo", "normf", "rnorm", "isnormal", "fpclassify"]),
            ),
            ("gpu/packed_integers.h", uses(&["__v"])),
            (
                "gpu/math/rounding.h",
                self.pastes
                    || self.used.iter().any(|name| {
                        ["_rn", "_rz", "_ru", "_rd"]
                            .iter()
                            .any(|mode| name.ends_with(mode))
                    }),
            ),
            (
                "gpu/std/library.h",
                self.used.contains("std") && foreign(&["std"]),
            ),
            (
                "gpu/vector_operators.h",
                file_name.to_ascii_lowercase().ends_with(".hip") || uses(&["hipThreadIdx_"]),
            ),
            (
                "hip/hip_fp16.h",
                uses(&["__half", "__float2half"])
                    && !has_half
                    && foreign(&["__half", "half", "__half2float", "__float2half"]),
            ),
        ];
        let needed = unasked.iter().filter(|(_, needed)| *needed);
        needed
            .map(|(name, _)| format!("#include <{name}>\n"))
            .collect()
    }

    /// The source's own names that an embedded header also declares.
    fn declared_among(&self, header: &str) -> BTreeSet<&'static str> {
        let lexed = Lexed::new(library::text(header));
        let types = lexed
            .code
            .windows(2)
            .filter(|pair| matches!(pair[1].text, "," | ";"))
            .map(|pair| pair[0].text);
        let constants = lexed.macros().map(|definition| definition.name);
        // The source's own `#define`, perhaps under `#ifndef`, is left to replace or accept ours.
        types
            .chain(constants)
            .filter(|name| self.declared.contains(name))
            .collect()
    }

    /// It shields nothing unless some `#include` brings an embedded header.
    pub(super) fn shield(&self) -> Shield<'a> {
        let is_needed = self
            .includes
            .values()
            .any(|known| !known.headers.is_empty());
        Shield::new(self.macros.iter().copied().filter(|_| is_needed))
    }
}

/// What a file needs changed for every compiler, whatever it holds.
pub(super) fn edits(file: &Lexed) -> Edits {
    let spaces = file.odd_spaces.iter();
    spaces.map(|span| (span.clone(), " ".into())).collect()
}
