//! Translates the PTX of one `asm` into C++.
//!
//! Registers hold bits. Each instruction becomes a call that takes and gives bits, with its types and
//! other modifiers as template arguments.

use std::collections::HashSet;
use std::fmt::Write;

use gpu_image::inline_ptx::{Instruction, Operand, Statement, Term};

use super::forms::{self, Form, Modifiers};
use super::registers::{Declared, Lasting, Register, Scope, Variables, special};

/// Brings in the names that the calls use. Those of the source are hidden or out of reach.
const PTX: &str = "::__gpu::ptx::";
const MOST_NESTING: usize = 64;

/// Why a statement is refused.
type Result<T> = std::result::Result<T, String>;

/// A pair of braces in the statement. The first is the statement itself.
#[derive(Default)]
struct Block<'a> {
    scope: Scope,
    labels: HashSet<&'a str>,
    is_closed: bool,
}

pub(super) struct Translator<'t, 'a> {
    /// Sets its variables and labels apart from those of other statements.
    number: usize,
    operands: &'t [Register],
    lasting: &'t mut Lasting,
    blocks: Vec<Block<'a>>,
    /// The blocks that are open, outermost first.
    path: Vec<usize>,
    variables: Variables,
}

impl<'t, 'a> Translator<'t, 'a> {
    pub(super) fn new(number: usize, operands: &'t [Register], lasting: &'t mut Lasting) -> Self {
        Self {
            number,
            operands,
            lasting,
            blocks: vec![Block::default()],
            path: vec![0],
            variables: Variables::default(),
        }
    }

    pub(super) fn run(mut self, statements: &[Statement<'a>]) -> Result<String> {
        self.find_blocks(statements)?;
        let (mut code, mut opened, mut refusal) = (String::new(), 0, None);
        // Later statements depend on the declarations and braces, even after a refusal.
        for statement in statements {
            let here = self.path[self.path.len() - 1];
            let translated = match statement {
                Statement::Open => {
                    opened += 1;
                    self.path.push(opened);
                    if !self.blocks[opened].is_closed {
                        self.lasting.open();
                    }
                    continue;
                }
                Statement::Close if here == 0 => {
                    self.lasting.close();
                    continue;
                }
                Statement::Close => {
                    self.path.pop();
                    continue;
                }
                Statement::Label(name) => Ok(format!("{}:; ", self.label(here, name))),
                Statement::Registers { ty, names } => self.declare(here, ty, names),
                Statement::Instruction(it) => self.guarded(it),
            };
            match translated {
                Ok(text) => code += &text,
                Err(reason) => _ = refusal.get_or_insert(reason),
            }
        }
        refusal.map_or(Ok(self.variables.declarations() + &code), Err)
    }

    fn find_blocks(&mut self, statements: &[Statement<'a>]) -> Result<()> {
        let mut path = vec![0];
        for statement in statements {
            let here = path[path.len() - 1];
            match statement {
                Statement::Open if path.len() > MOST_NESTING => {
                    return Err(format!("its braces nest over {MOST_NESTING} deep"));
                }
                Statement::Open => {
                    path.push(self.blocks.len());
                    self.blocks.push(Block::default());
                }
                Statement::Close if here > 0 => {
                    self.blocks[here].is_closed = true;
                    path.pop();
                }
                Statement::Label(name) if !self.blocks[here].labels.insert(name) => {
                    return Err(format!("the label `{name}` is defined twice"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn label(&self, block: usize, name: &str) -> String {
        let hex: String = name.bytes().map(|byte| format!("{byte:02x}")).collect();
        format!("__gpu_label_{}_{block}_{hex}", self.number)
    }

    fn declare(&mut self, here: usize, ty: &str, names: &[(&str, Option<u64>)]) -> Result<String> {
        let bits = forms::bits(ty).filter(|&bits| bits != 4);
        let bits = bits.ok_or_else(|| format!("`.reg .{ty}` is not translated"))?;
        for &(name, count) in names {
            let (block, declared) = (&mut self.blocks[here], Declared { count, bits });
            if block.is_closed {
                block.scope.registers.insert(name.to_owned(), declared);
            } else {
                self.lasting.declare(name, declared)?;
            }
        }
        Ok(String::new())
    }

    fn register(&mut self, name: &str) -> Result<Register> {
        let index = name.strip_prefix('%').and_then(|it| it.parse().ok());
        if let Some(operand) = index.and_then(|index: usize| self.operands.get(index)) {
            return Ok(operand.clone());
        }
        for &block in self.path.iter().rev() {
            if let Some(bits) = self.blocks[block].scope.find(name) {
                let scope = format!("local{}_{block}", self.number);
                return Ok(self.variables.get(&scope, name, bits));
            }
        }
        match self.lasting.all.find(name) {
            Some(bits) => Ok(self.lasting.variables.get("lasting", name, bits)),
            None => Err(format!(
                "`{name}` is no operand, register of this function, or special register that is translated"
            )),
        }
    }

    fn guarded(&mut self, it: &Instruction<'_>) -> Result<String> {
        let code = self.instruction(it)?;
        Ok(match it.guard {
            Some((name, value)) => {
                format!(
                    "if ({} == {value}) {{ {code} }} ",
                    self.register(name)?.variable
                )
            }
            None => format!("{{ {code} }} "),
        })
    }

    fn instruction(&mut self, it: &Instruction<'_>) -> Result<String> {
        if let ("bra", [] | ["uni"], [Operand::Scalar(target)]) =
            (it.opcode, &it.modifiers[..], &it.operands[..])
            && let [Term::Name(name)] = target[..]
        {
            let mut around = self.path.iter().rev();
            return match around.find(|&&block| self.blocks[block].labels.contains(name)) {
                Some(&block) => Ok(format!("goto {};", self.label(block, name))),
                None => Err(format!("`bra` goes to `{name}`, outside its statement")),
            };
        }
        let mut operands = &it.operands[..];
        if it.spelling.contains("::cache_hint") {
            operands = operands.split_last().map_or(operands, |(_, rest)| rest);
        }
        let mut reason = None;
        for form in forms::of(it.opcode) {
            if let Some(modifiers) = form.accept(&it.modifiers) {
                match self.call(it.opcode, form, &modifiers, operands) {
                    Ok(Some(code)) => return Ok(code),
                    Ok(None) => _ = reason.get_or_insert(" with these operands".to_owned()),
                    Err(why) => reason = Some(format!(", since {why}")),
                }
            }
        }
        let words: Vec<_> = it.spelling.split_whitespace().collect();
        let (name, reason) = (words.concat(), reason.unwrap_or_default());
        Err(format!("`{name}` is not translated{reason}"))
    }

    /// `None` if the operands are not of the form's kinds.
    fn call(
        &mut self,
        opcode: &str,
        form: &Form,
        modifiers: &Modifiers<'_>,
        operands: &[Operand<'_>],
    ) -> Result<Option<String>> {
        if operands.len() != form.operands.len() {
            return Ok(None);
        }
        let (mut results, mut arguments, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        let [first, last] = [modifiers.types.first(), modifiers.types.last()].map(|it| it.copied());
        for (kind, operand) in form.operands.chars().zip(operands) {
            let elements = match (kind, operand) {
                ('V' | 'v', Operand::Vector(elements)) => &elements[..],
                ('m' | 's' | 'g', Operand::Address(terms)) => std::slice::from_ref(terms),
                ('m' | 's' | 'g', _) | (_, Operand::Address(_) | Operand::Vector(_)) => {
                    return Ok(None);
                }
                (_, Operand::Scalar(terms)) => std::slice::from_ref(terms),
            };
            lengths.extend(matches!(kind, 'V' | 'v').then_some(elements.len()));
            let mut values = Vec::new();
            for terms in elements {
                match (kind, &terms[..]) {
                    ('d' | 'D' | 'V', &[Term::Name(name)]) => results.push(name),
                    ('D', &[Term::Name(one), Term::Operator("|"), Term::Name(other)]) => {
                        results.extend([one, other]);
                    }
                    ('d' | 'D' | 'V', _) => return Ok(None),
                    ('i', _) if self.width(terms) == 1 => return Ok(None),
                    ('i' | 'p', _) => values.push(self.value(terms, None)?),
                    ('m' | 's' | 'g', _) => {
                        let is_shared = kind == 's' || kind == 'm' && modifiers.has("shared");
                        values.push(self.address(terms, is_shared, modifiers.has("volatile"))?);
                    }
                    _ => values.push(self.value(terms, if kind == 'b' { first } else { last })?),
                }
            }
            if kind == 'v' {
                values = vec![format!(
                    "{PTX}words<{}>{{{{{}}}}}",
                    values.len(),
                    values.join(", ")
                )];
            }
            arguments.extend(values);
        }
        if !modifiers.allow(opcode, &lengths) {
            return Ok(None);
        }

        let mut parameters: Vec<_> =
            (modifiers.types.iter().map(|ty| format!("{PTX}{ty}"))).collect();
        let flags: Vec<_> = (modifiers
            .flags
            .iter()
            .map(|flag| format!("{PTX}dot_{flag}")))
        .collect();
        parameters.push(format!("{PTX}with<{}>", flags.join(", ")));
        parameters.extend(
            form.operands
                .starts_with('V')
                .then(|| results.len().to_string()),
        );
        let (parameters, arguments) = (parameters.join(", "), arguments.join(", "));
        let call = match form.function {
            Some("-") => return Ok(Some(String::new())),
            // By this name the CPU learns that the source needs its lanes kept together.
            _ if opcode == "activemask" => "::__activemask()".to_owned(),
            Some(function) => format!("{PTX}{function}<{parameters}>({arguments})"),
            None => format!("{PTX}op_{opcode}<{parameters}>({arguments})"),
        };
        if results.is_empty() {
            return Ok(Some(call + ";"));
        }
        let mut code = format!("const auto __gpu_result = {call};");
        for (index, name) in results.into_iter().enumerate().filter(|it| it.1 != "_") {
            let _ = write!(code, " {} = __gpu_result", self.register(name)?.variable);
            if !form.operands.starts_with('d') {
                let _ = write!(code, ".at[{index}]");
            }
            code.push(';');
        }
        Ok(Some(code))
    }

    /// The width of the first register among the terms.
    fn width(&mut self, terms: &[Term<'_>]) -> u32 {
        let first = terms.iter().find_map(|term| match term {
            Term::Name(name) => self.register(name).ok(),
            _ => None,
        });
        first.map_or(64, |register| register.bits)
    }

    fn address(
        &mut self,
        terms: &[Term<'_>],
        is_shared: bool,
        is_volatile: bool,
    ) -> Result<String> {
        let value = self.value(terms, None)?;
        let pointer = match (is_shared, self.width(terms)) {
            (true, 64) => format!("::__gpu::from_shared({value})"),
            (true, _) => format!("::__gpu::from_shared((unsigned){value})"),
            (false, 64) => value,
            (false, _) => return Err("only a shared address can have 32 bits".into()),
        };
        // The CPU keeps a warp's lanes together only in a source that has this word.
        let qualifier = if is_volatile { "volatile " } else { "" };
        Ok(format!("({qualifier}char*){pointer}"))
    }

    /// The bits of an operand of type `ty`.
    fn value(&mut self, terms: &[Term<'_>], ty: Option<&str>) -> Result<String> {
        let (sign, unsigned) = match terms {
            [Term::Operator("-"), rest @ ..] => (1, rest),
            _ => (0, terms),
        };
        let is_float = ty.is_some_and(|ty| ty.contains(['f', 'm']));
        let constant = match (unsigned, ty) {
            (&[Term::Single(bits)], Some("f32" | "b32")) => Some(u64::from(bits) ^ sign << 31),
            (&[Term::Single(bits)], Some("f64")) => {
                Some(f64::from(f32::from_bits(bits)).to_bits() ^ sign << 63)
            }
            (&[Term::Double(x)], Some("f32" | "b32")) => {
                Some(u64::from((x as f32).to_bits()) ^ sign << 31)
            }
            (&[Term::Double(x)], Some("f64" | "b64")) => Some(x.to_bits() ^ sign << 63),
            _ => None,
        };
        if let Some(bits) = constant {
            return Ok(format!("{bits:#x}ull"));
        } else if is_float && !matches!(terms, [Term::Name(_) | Term::Integer(0)]) {
            return Err("an operand is neither a register nor a floating-point constant".into());
        }
        let mut pieces = Vec::new();
        for term in terms {
            pieces.push(match *term {
                Term::Name(name) => match (self.register(name), special(name)) {
                    (Ok(register), _) => format!("(long long){}", register.variable),
                    (_, Some(special)) => format!("(long long){special}"),
                    (Err(unknown), None) => return Err(unknown),
                },
                Term::Integer(value) => format!("(long long){value:#x}ull"),
                Term::Operator(operator) => operator.to_owned(),
                _ => return Err("a floating-point constant stands for an integer".into()),
            });
        }
        Ok(format!("(unsigned long long)({})", pieces.join(" ")))
    }
}
