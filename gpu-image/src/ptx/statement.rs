//! Reads the statements of a body: a kernel's, or that of an `asm`.

use std::ops::Range;

use super::lexer::{Lexer, Token, integer};

pub(super) enum Statement<'a> {
    Open,
    Close,
    Label(&'a str),
    /// With its dot, and where the rest of it is.
    Directive(&'a str, Range<usize>),
    Instruction(Instruction<'a>),
    End,
}

pub(super) struct Instruction<'a> {
    /// Where its statement starts in the text: at its label or its predicate, if it has one.
    pub start: usize,
    pub is_labelled: bool,
    /// A predicate, and the value with which it lets the instruction run.
    pub guard: Option<(&'a str, bool)>,
    /// The opcode and the modifiers, as they are written.
    pub spelling: &'a [u8],
    pub opcode: &'a str,
    /// Each with its dot, and where it starts in the text.
    pub modifiers: Vec<(&'a str, usize)>,
    pub operands: Vec<Operand<'a>>,
}

#[derive(Default)]
pub(super) struct Operand<'a> {
    pub span: Range<usize>,
    /// Registers and symbols. A vector has several.
    pub names: Vec<&'a str>,
    /// An integer constant, or an address's offset.
    pub number: Option<i64>,
    pub is_address: bool,
    /// Whether it has an operator that `number` takes no account of.
    pub is_computed: bool,
}

impl Instruction<'_> {
    pub fn has(&self, any: &[&str]) -> bool {
        self.modifiers.iter().any(|(name, _)| any.contains(name))
    }
}

/// `None` if the next statement is not of a known form.
pub(super) fn read<'a>(lexer: &mut Lexer<'a>) -> Option<Statement<'a>> {
    while lexer.eat(b';') {}
    let (start, mut guard) = (lexer.next_position(), None);
    if lexer.eat(b'@') {
        let value = !lexer.eat(b'!');
        guard = Some((lexer.name().ok()?, value));
    }
    let named_at = lexer.next_position();
    Some(match lexer.next() {
        Token::Name(label) if guard.is_none() && lexer.eat(b':') => Statement::Label(label),
        Token::Name(opcode) => Statement::Instruction(Instruction {
            start,
            is_labelled: false,
            guard,
            opcode,
            modifiers: modifiers(lexer),
            spelling: lexer.since(named_at),
            operands: operands(lexer)?,
        }),
        _ if guard.is_some() => return None,
        Token::End => Statement::End,
        Token::Mark(b'{') => Statement::Open,
        Token::Mark(b'}') => Statement::Close,
        Token::Directive(name @ ".loc") => {
            skip_location(lexer)?;
            Statement::Directive(name, named_at + name.len()..lexer.position())
        }
        Token::Directive(
            name @ (".reg" | ".local" | ".shared" | ".param" | ".pragma" | ".branchtargets"),
        ) => {
            while !matches!(lexer.next(), Token::Mark(b';') | Token::End) {}
            Statement::Directive(name, named_at + name.len()..lexer.position())
        }
        _ => return None,
    })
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
    let starting = |at| Operand {
        span: at..at,
        ..Operand::default()
    };
    let (mut all, mut depth, mut sign) = (vec![starting(lexer.position())], 0u32, 1i64);
    loop {
        let operand = all.last_mut()?;
        operand.span.end = lexer.position();
        match lexer.next() {
            Token::Mark(b';') if depth == 0 => return Some(all),
            Token::Mark(b',') if depth == 0 => all.push(starting(lexer.position())),
            Token::Mark(open @ (b'[' | b'{' | b'(')) => {
                operand.is_address |= open == b'[';
                depth += 1;
            }
            Token::Mark(b']' | b'}' | b')') => depth = depth.checked_sub(1)?,
            Token::Mark(b'-') => sign = -sign,
            Token::Mark(b'+' | b',' | b'|' | b'!') | Token::Directive(_) => {}
            Token::Mark(b'*' | b'/' | b'&' | b'^' | b'~' | b'<' | b'>') => {
                operand.is_computed = true;
            }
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
