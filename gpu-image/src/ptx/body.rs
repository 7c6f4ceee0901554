//! Finds the kernels' bodies, and reads them as instructions.

use std::collections::HashMap;
use std::ops::Range;

use super::lexer::{Lexer, Token, integer};

/// A longer kernel is not read, which bounds the time that a first launch takes.
const MOST_INSTRUCTIONS: usize = 100_000;

pub(super) struct Body<'a> {
    pub params: Vec<&'a str>,
    pub instructions: Vec<Instruction<'a>>,
}

pub(super) struct Instruction<'a> {
    /// Where its statement starts in the text: at its label or its predicate, if it has one.
    pub start: usize,
    pub is_labelled: bool,
    pub is_predicated: bool,
    pub opcode: &'a str,
    /// Each with its dot, and where it starts in the text.
    pub modifiers: Vec<(&'a str, usize)>,
    pub operands: Vec<Operand<'a>>,
}

#[derive(Default)]
pub(super) struct Operand<'a> {
    /// Registers and symbols. A vector has several.
    pub names: Vec<&'a str>,
    /// An integer constant, or an address's offset.
    pub number: Option<i64>,
    pub is_address: bool,
}

impl Instruction<'_> {
    pub fn has(&self, any: &[&str]) -> bool {
        self.modifiers.iter().any(|(name, _)| any.contains(name))
    }
}

/// Where each kernel is, from after its name to the end of its body.
pub(super) fn index(text: &[u8]) -> Option<HashMap<String, Range<usize>>> {
    let (mut lexer, mut kernels, mut open) = (Lexer::new(text), HashMap::new(), None);
    loop {
        match lexer.next() {
            Token::End => return Some(kernels),
            Token::Directive(".entry") => open = Some((lexer.name().ok()?, lexer.position())),
            Token::Directive(".func" | ".section") | Token::Mark(b'=') => open = None,
            Token::Mark(b'{') => {
                lexer.skip_block().ok()?;
                if let Some((symbol, start)) = open.take() {
                    kernels.insert(symbol.to_owned(), start..lexer.position());
                }
            }
            _ => {}
        }
    }
}

/// `None` if any statement is not of a known form.
pub(super) fn read(text: &[u8], kernel: Range<usize>) -> Option<Body<'_>> {
    let lexer = &mut Lexer::within(text, kernel);
    let (mut params, mut in_list) = (Vec::new(), lexer.eat(b'('));
    loop {
        match lexer.next() {
            Token::Name(name) if in_list => params.push(name),
            Token::Mark(b')') => in_list = false,
            Token::Mark(b'{') => break,
            Token::End => return None,
            _ => {}
        }
    }
    let (mut instructions, mut label) = (Vec::new(), None);
    while instructions.len() < MOST_INSTRUCTIONS {
        let start = lexer.next_position();
        let (opcode, is_predicated) = match lexer.next() {
            Token::End => {
                return Some(Body {
                    params,
                    instructions,
                });
            }
            Token::Mark(b'{' | b'}' | b';') => continue,
            Token::Directive(".loc") => {
                skip_location(lexer)?;
                continue;
            }
            Token::Directive(
                ".reg" | ".local" | ".shared" | ".param" | ".pragma" | ".branchtargets",
            ) => {
                while !matches!(lexer.next(), Token::Mark(b';') | Token::End) {}
                continue;
            }
            Token::Name(_) if lexer.eat(b':') => {
                label.get_or_insert(start);
                continue;
            }
            Token::Name(opcode) => (opcode, false),
            Token::Mark(b'@') => {
                lexer.eat(b'!');
                (lexer.name().and_then(|_| lexer.name()).ok()?, true)
            }
            _ => return None,
        };
        instructions.push(Instruction {
            is_labelled: label.is_some(),
            start: label.take().unwrap_or(start),
            is_predicated,
            opcode,
            modifiers: modifiers(lexer),
            operands: operands(lexer)?,
        });
    }
    None
}

/// It has no semicolon: `1 2 3, function_name f+4, inlined_at 1 2 3`.
fn skip_location(lexer: &mut Lexer<'_>) -> Option<()> {
    loop {
        while matches!(lexer.peek(), Token::Number(_) | Token::Mark(b'+')) {
            lexer.next();
        }
        if !lexer.eat(b',') {
            return Some(());
        }
        if lexer.name().ok()? == "function_name" {
            lexer.next();
        }
    }
}

fn modifiers<'a>(lexer: &mut Lexer<'a>) -> Vec<(&'a str, usize)> {
    let mut all = Vec::new();
    loop {
        match lexer.peek() {
            Token::Directive(name) => all.push((name, lexer.next_position())),
            // What follows `::` only refines a modifier.
            Token::Mark(b':') => while lexer.eat(b':') {},
            _ => return all,
        }
        lexer.next();
    }
}

fn operands<'a>(lexer: &mut Lexer<'a>) -> Option<Vec<Operand<'a>>> {
    let (mut all, mut depth, mut sign) = (vec![Operand::default()], 0u32, 1i64);
    loop {
        let operand = all.last_mut()?;
        match lexer.next() {
            Token::Mark(b';') if depth == 0 => return Some(all),
            Token::Mark(b',') if depth == 0 => all.push(Operand::default()),
            Token::Mark(open @ (b'[' | b'{' | b'(')) => {
                operand.is_address |= open == b'[';
                depth += 1;
            }
            Token::Mark(b']' | b'}' | b')') => depth = depth.checked_sub(1)?,
            Token::Mark(b'-') => sign = -sign,
            Token::Mark(b'+' | b',' | b'|' | b'!') | Token::Directive(_) => {}
            Token::Name(name) => operand.names.push(name),
            // Two numbers are an expression or a vector, whose value is not known here.
            Token::Number(text) => {
                let value = integer(text).map(|n| n.cast_signed().wrapping_mul(sign));
                let is_first = operand.number.is_none();
                (operand.number, sign) = (value.filter(|_| is_first).or(Some(i64::MAX)), 1);
            }
            _ => return None,
        }
    }
}
