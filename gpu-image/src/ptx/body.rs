//! Finds the kernels' bodies, and reads them as instructions.

use std::collections::HashMap;
use std::ops::Range;

use super::lexer::{Lexer, Token};
use super::statement::{self, Instruction, Statement};

/// A longer kernel is not read, which bounds the time that a first launch takes.
const MOST_INSTRUCTIONS: usize = 100_000;

pub(super) struct Body<'a> {
    pub params: Vec<&'a str>,
    pub instructions: Vec<Instruction<'a>>,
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
        match statement::read(lexer)? {
            Statement::End => {
                return Some(Body {
                    params,
                    instructions,
                });
            }
            Statement::Label(_) => _ = label.get_or_insert(start),
            Statement::Instruction(it) if it.operands.iter().any(|it| it.is_computed) => break,
            Statement::Instruction(it) => instructions.push(Instruction {
                is_labelled: label.is_some(),
                start: label.take().unwrap_or(start),
                ..it
            }),
            Statement::Open | Statement::Close | Statement::Directive(..) => {}
        }
    }
    None
}
