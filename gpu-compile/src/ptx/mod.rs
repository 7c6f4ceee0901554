//! Turns inline PTX into C++, for the CPU and AMD.
//!
//! It works on a preprocessor's output, where each template is whole and untaken branches are gone.
//! The operands' expressions stay where they are, and so do all lines. For NVIDIA, it only respells
//! what nvcc accepts and clang does not.

mod asm;
mod forms;
mod refusals;
mod registers;
mod statement;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;

use gpu_image::inline_ptx::{self, Statement};

use crate::ir::Machine;
use crate::lex::{Lexed, Lines, Token, text_at};
use asm::Asm;
pub(crate) use refusals::Refusals;
use registers::{Lasting, Register};
use statement::Translator;

/// The starts of the names in `gpu/addresses.h`.
pub(crate) const ADDRESS_FUNCTIONS: [&str; 6] = [
    "__cvta_",
    "__isShared",
    "__isGlobal",
    "__isLocal",
    "__isConstant",
    "__nvvm_get_smem_pointer",
];

/// With these, clang's output compiles as its input would. The second expands macros in pragmas.
pub(crate) const PREPROCESS: [&str; 3] = ["-E", "-Xclang", "-fms-extensions"];

/// Whether tokens that are not preprocessed yet start with what may become inline PTX.
pub(crate) fn may_start(tokens: &[Token]) -> bool {
    asm::opening(tokens, 0).is_some_and(|open| {
        let inside = [1, 2, 3].map(|at| text_at(tokens, open + at));
        !matches!(
            inside,
            ["\"\"", ")", _] | ["\"\"", "::", ":"] | ["\"\"", ":", ":" | "::"]
        )
    })
}

/// Whether this word of a translated source needs what `cpu/target.h` can keep for each thread.
pub(crate) fn needs_own_state(word: &str) -> bool {
    matches!(word, "dot_cc" | "op_isspacep" | "__isGlobal" | "__isLocal")
}

/// The new text, unless it would be the same, and what was left out of it.
pub(crate) fn translate(text: &str, machine: Machine) -> (Option<String>, Refusals) {
    // Only a source in which `may_start` found something gets the header that has this.
    if machine == Machine::Cpu && !text.contains("clear_barriers") {
        return Default::default();
    }
    let lexed = Lexed::new(text);
    let mut unit = Unit {
        tokens: &lexed.code,
        lines: Lines::new(text, &lexed, ""),
        machine,
        edits: Vec::new(),
        functions: BTreeMap::new(),
        refusals: Refusals::default(),
        counts_at_barriers: false,
        removed_until: 0,
    };
    let ends = group_ends(&lexed.code);
    // For each open brace, the one that starts the function around it.
    let (mut braces, mut head, mut kernels) = (Vec::<Option<usize>>::new(), 0, Vec::new());
    for (at, token) in lexed.code.iter().enumerate() {
        let function = braces.last().copied().flatten();
        match token.text {
            _ if at < unit.removed_until => continue,
            "{" => {
                let head = &lexed.code[head..at];
                kernels.extend(declares_kernel(head).then_some(at));
                braces.push(function.or_else(|| (!opens_scope(head)).then_some(at)));
            }
            "}" => drop(braces.pop()),
            ";" => {}
            _ => {
                match Asm::read(&lexed.code, &ends, at) {
                    Some(asm) if machine == Machine::Nvidia => unit.respell(&asm),
                    Some(asm) if asm.template.trim().is_empty() => unit.keep_as_fence(&asm),
                    Some(asm) if is_ptx(&asm, machine) => unit.replace(&asm, function),
                    _ => {}
                }
                continue;
            }
        }
        head = at + 1;
    }
    unit.finish(text, &kernels)
}

struct Unit<'t, 'a> {
    tokens: &'t [Token<'a>],
    lines: Lines,
    machine: Machine,
    edits: Vec<(Range<usize>, String)>,
    /// By the brace that starts each.
    functions: BTreeMap<usize, Lasting>,
    refusals: Refusals,
    counts_at_barriers: bool,
    /// The semicolon of the last statement that went with its operands.
    removed_until: usize,
}

impl Unit<'_, '_> {
    /// Puts `text` in place of some tokens, of which there is one at least.
    fn edit(&mut self, range: Range<usize>, mut text: String) {
        for token in &self.tokens[range] {
            self.edits.push((token.span(), std::mem::take(&mut text)));
        }
    }

    fn remove(&mut self, asm: &Asm, text: String) {
        self.edit(asm.whole.clone(), text);
        self.removed_until = asm.whole.end - 1;
    }

    fn insert_after(&mut self, at: usize, text: String) {
        let end = self.tokens[at].span().end;
        self.edits.push((end..end, text));
    }

    fn respell(&mut self, asm: &Asm) {
        let template = asm.spelled("%%", "%=");
        if asm.is_extended && template != asm.template {
            let escaped = template.bytes().map(|byte| match byte {
                b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
                _ => format!("\\{byte:03o}"),
            });
            let literal = format!("\"{}\"", escaped.collect::<String>());
            self.edit(asm.literals.clone(), literal);
        }
        for end in asm.operands.iter().map(|it| it.expression.end) {
            if text_at(self.tokens, end).starts_with(['"', '[']) {
                self.insert_after(end - 1, ",".into());
            }
        }
    }

    /// An empty statement hides its operands from the optimiser, in whatever registers they are.
    fn keep_as_fence(&mut self, asm: &Asm) {
        let (foreign, own) = match self.machine {
            Machine::Cpu => ("hflcd", "g"),
            _ => ("hflcdr", "v"),
        };
        for it in &asm.operands {
            if it.constraint.len() == 1 && foreign.contains(&it.constraint) {
                let access = match (it.is_read, it.is_written) {
                    (true, true) => "+",
                    (false, _) => "=",
                    (true, false) => "",
                };
                self.edit(it.start..it.expression.start, format!("\"{access}{own}\""));
            }
        }
    }

    fn replace(&mut self, asm: &Asm, function: Option<usize>) {
        let number = asm.whole.start;
        // Outside a function it declares something, and whatever uses that is refused.
        let Some(function) = function else {
            return self.remove(asm, String::new());
        };
        let (registers, code) = match self.body(asm, function) {
            Ok(translated) => translated,
            Err(reason) => {
                let place = self.lines.locate(self.tokens[number].start);
                let call = self.refusals.add(place, &reason);
                return self.remove(asm, call);
            }
        };
        let fence = if asm.clobbers_memory {
            "::__gpu::ptx::clobber();"
        } else {
            ""
        };
        let (mut next, mut text, mut outputs) = (number, "{ ".to_owned(), String::new());
        for (index, (binding, register)) in asm.operands.iter().zip(&registers).enumerate() {
            let (ty, variable) = (register.ty(), &register.variable);
            let input = format!("::__gpu::ptx::input<{ty}>(");
            let (before, after) = if binding.is_written {
                let place = format!("__gpu_output_{number}_{index}");
                let _ = write!(outputs, " ::__gpu::ptx::output({place}, {variable});");
                let first = if binding.is_read {
                    format!("{input}{place})")
                } else {
                    "0".to_owned()
                };
                (
                    format!("auto& {place} = "),
                    format!("; {ty} {variable} = {first}; "),
                )
            } else {
                let declared = if binding.bits().is_some() { ty } else { "" };
                (format!("{declared} {variable} = {input}"), "); ".to_owned())
            };
            self.edit(next..binding.expression.start, text + &before);
            (next, text) = (binding.expression.end, after);
        }
        let rest = format!("{text}{fence} {code}{fence}{outputs} }}");
        self.edit(next..asm.whole.end, rest);
    }

    /// Each operand's register, and the code that works on them.
    fn body(&mut self, asm: &Asm, function: usize) -> Result<(Vec<Register>, String), String> {
        let mut registers = Vec::<Register>::new();
        for (index, binding) in asm.operands.iter().enumerate() {
            let own = binding.bits().map(|bits| Register {
                variable: format!("__gpu_operand_{}_{index}", asm.whole.start),
                bits,
            });
            // An input whose constraint is a number shares that output's register.
            let shared = binding
                .constraint
                .parse()
                .ok()
                .filter(|_| !binding.is_written);
            let register = own.or_else(|| registers.get::<usize>(shared?).cloned());
            let unknown = || format!("the constraint {:?} is not translated", binding.constraint);
            registers.push(register.ok_or_else(unknown)?);
        }
        let template = asm.spelled("%", "0");
        let statements = inline_ptx::read(&template);
        let statements = statements.map_err(|text| format!("`{text}` is not translated"))?;
        let lasting = self.functions.entry(function).or_default();
        let code = Translator::new(asm.whole.start, &registers, lasting).run(&statements)?;
        self.counts_at_barriers |= statements.iter().any(|statement| {
            matches!(statement, Statement::Instruction(it) if it.opcode.starts_with("bar") && it.operands.len() == 2)
        });
        Ok((registers, code))
    }

    fn finish(mut self, text: &str, kernels: &[usize]) -> (Option<String>, Refusals) {
        if self.edits.is_empty() {
            return (None, self.refusals);
        }
        for (brace, lasting) in std::mem::take(&mut self.functions) {
            self.insert_after(brace, lasting.variables.declarations());
        }
        if self.counts_at_barriers {
            for &brace in kernels {
                self.insert_after(brace, "::__gpu::ptx::clear_barriers(); ".into());
            }
        }
        let first = self.tokens[0].start;
        let declarations = self.refusals.declarations(self.machine);
        self.edits.push((first..first, declarations));
        self.edits.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut output, mut copied) = (String::with_capacity(text.len()), 0);
        for (span, replacement) in &self.edits {
            if let Some(kept) = text.get(copied..span.start) {
                output.extend([kept, replacement]);
                // A raw string may span lines.
                output.extend(text[span.clone()].matches('\n'));
                copied = span.end;
            }
        }
        (Some(output + &text[copied..]), self.refusals)
    }
}

/// Whether it is not the machine's own assembly or a symbol's name.
fn is_ptx(asm: &Asm, machine: Machine) -> bool {
    let template = asm.template.trim_start();
    // AMD's mnemonics have underscores where PTX has dots, and its comments start with `;`.
    let first = template
        .split([' ', '\t', '\n', '.'])
        .next()
        .unwrap_or_default();
    let is_amds = first.starts_with(';')
        || first.contains('_') && !first.contains([':', '{', '@'])
        || (asm.operands.iter()).any(|it| it.constraint.contains(['v', 's', 'a']));
    template.contains([';', '{', '}', '%', '/', ':']) && !(machine == Machine::Amd && is_amds)
}

/// For each token, the index after it or after the group that it opens.
fn group_ends(tokens: &[Token]) -> Vec<usize> {
    let (mut ends, mut open) = (Vec::from_iter(1..=tokens.len()), Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        match token.text {
            "(" | "[" | "{" => open.push(at),
            ")" | "]" | "}" => ends[open.pop().unwrap_or(at)] = at + 1,
            _ => {}
        }
    }
    ends
}

fn declares_kernel(head: &[Token]) -> bool {
    let is_attribute = |words: &[Token]| words.iter().map(|it| it.text).eq(["(", "(", "global"]);
    head.iter().any(|token| token.text == "__global__") || head.windows(3).any(is_attribute)
}

/// Whether the brace after `head` opens a namespace, a class or a linkage.
fn opens_scope(head: &[Token]) -> bool {
    let (mut is_scope, mut angles, mut depth) = (false, 0usize, 0usize);
    for (at, token) in head.iter().enumerate() {
        let before = text_at(head, at.wrapping_sub(1));
        match token.text {
            "(" => {
                let is_parameters = !crate::host::rewrite::is_specifier(before);
                is_scope &= !(depth == 0 && angles == 0 && is_parameters);
                depth += 1;
            }
            ")" => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            "<" => angles += 1,
            ">" => angles = angles.saturating_sub(1),
            "operator" => return false,
            _ if angles > 0 => {}
            "namespace" | "struct" | "class" | "union" => is_scope = true,
            "=" => is_scope = false,
            _ => {}
        }
    }
    is_scope || head.last().is_some_and(|last| last.text.starts_with('"'))
}
