//! Reads the text of an `asm` statement, down to each operand's value. It is for `gpu-compile`.

use std::ops::Range;

use super::lexer::{Lexer, Token, integer};
use super::statement;
use crate::text::excerpt;

/// One statement of PTX.
#[derive(Debug)]
pub enum Statement<'a> {
    /// `{`.
    Open,
    /// `}`.
    Close,
    /// A label's name.
    Label(&'a str),
    /// A declaration of scalar registers.
    Registers {
        /// With no dot.
        ty: &'a str,
        /// Each name, with the count of one such as `r<4>`.
        names: Vec<(&'a str, Option<u64>)>,
    },
    /// An instruction.
    Instruction(Instruction<'a>),
}

/// An instruction, whether or not PTX has it.
#[derive(Debug)]
pub struct Instruction<'a> {
    /// A predicate, and the value with which it lets the instruction run.
    pub guard: Option<(&'a str, bool)>,
    /// The opcode and the modifiers, as they are written.
    pub spelling: &'a str,
    /// What comes before the first dot.
    pub opcode: &'a str,
    /// With no dot, and without what follows `::`.
    pub modifiers: Vec<&'a str>,
    /// In order.
    pub operands: Vec<Operand<'a>>,
}

/// An instruction's operand.
#[derive(Debug)]
pub enum Operand<'a> {
    /// A register, a constant or a label.
    Scalar(Vec<Term<'a>>),
    /// `{a, b}`.
    Vector(Vec<Vec<Term<'a>>>),
    /// `[a + 4]`.
    Address(Vec<Term<'a>>),
}

/// Part of a well-formed expression, whose operators are C's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Term<'a> {
    /// With its component, as in `%tid.x`.
    Name(&'a str),
    /// An integer.
    Integer(u64),
    /// The bits of a constant such as `0f3f800000`.
    Single(u32),
    /// Any other floating-point constant.
    Double(f64),
    /// An operator or a parenthesis.
    Operator(&'a str),
}

/// The statements, less hints to the assembler. The error is the text that is of no known form.
pub fn read(text: &str) -> Result<Vec<Statement<'_>>, String> {
    use statement::Statement as Raw;
    let (mut lexer, mut all) = (Lexer::new(text.as_bytes()), Vec::new());
    loop {
        let start = lexer.next_position();
        let statement = match statement::read(&mut lexer) {
            Some(Raw::End) => return Ok(all),
            Some(Raw::Directive(".pragma" | ".loc", _)) => continue,
            Some(Raw::Open) => Some(Statement::Open),
            Some(Raw::Close) => Some(Statement::Close),
            Some(Raw::Label(name)) => Some(Statement::Label(name)),
            Some(Raw::Directive(".reg", rest)) => registers(Lexer::within(text.as_bytes(), rest)),
            Some(Raw::Instruction(it)) => instruction(text, &it).map(Statement::Instruction),
            Some(Raw::Directive(..)) | None => None,
        };
        all.push(statement.ok_or_else(|| {
            let rest = text.get(start..).unwrap_or(text).split(';').next();
            let words: Vec<_> = rest.unwrap_or_default().split_whitespace().collect();
            excerpt(&words.join(" ")).to_string()
        })?);
    }
}

fn registers(mut lexer: Lexer<'_>) -> Option<Statement<'_>> {
    let (Token::Directive(ty), mut names) = (lexer.next(), Vec::new()) else {
        return None;
    };
    loop {
        let (name, mut count) = (lexer.name().ok()?, None);
        if lexer.eat(b'<') {
            count = Some(lexer.integer().ok()?);
            lexer.expect(b'>').ok()?;
        }
        names.push((name, count));
        if !lexer.eat(b',') {
            let ty = &ty[1..];
            return lexer
                .eat(b';')
                .then_some(Statement::Registers { ty, names });
        }
    }
}

fn instruction<'a>(text: &'a str, it: &statement::Instruction<'a>) -> Option<Instruction<'a>> {
    let operands = match &it.operands[..] {
        [only] if only.span.is_empty() => &[],
        all => all,
    };
    Some(Instruction {
        guard: it.guard,
        spelling: str::from_utf8(it.spelling).ok()?,
        opcode: it.opcode,
        modifiers: it.modifiers.iter().map(|(name, _)| &name[1..]).collect(),
        operands: (operands.iter().map(|it| operand(text, it.span.clone())))
            .collect::<Option<_>>()?,
    })
}

fn operand(text: &str, span: Range<usize>) -> Option<Operand<'_>> {
    let lexer = &mut Lexer::within(text.as_bytes(), span);
    let operand = if lexer.eat(b'{') {
        let mut elements = vec![expression(lexer)?];
        while lexer.eat(b',') {
            elements.push(expression(lexer)?);
        }
        lexer.eat(b'}').then_some(Operand::Vector(elements))?
    } else if lexer.eat(b'[') {
        let address = expression(lexer)?;
        lexer.eat(b']').then_some(Operand::Address(address))?
    } else {
        Operand::Scalar(expression(lexer)?)
    };
    (lexer.next() == Token::End).then_some(operand)
}

fn expression<'a>(lexer: &mut Lexer<'a>) -> Option<Vec<Term<'a>>> {
    const MOST_TERMS: usize = 200;
    let (mut terms, mut depth, mut wants_value) = (Vec::new(), 0, true);
    while terms.len() < MOST_TERMS {
        let (start, token) = (lexer.next_position(), lexer.peek());
        if matches!(token, Token::End | Token::Mark(b',' | b']' | b'}')) {
            return (!wants_value && depth == 0).then_some(terms);
        }
        lexer.next();
        let spelled = |lexer: &Lexer<'a>| str::from_utf8(lexer.since(start)).ok();
        let term = match (token, wants_value) {
            (Token::Name(_), true) => {
                if matches!(lexer.peek(), Token::Directive(_)) {
                    lexer.next();
                }
                Term::Name(spelled(lexer)?)
            }
            (Token::Number(_) | Token::Directive(_), true) => number(lexer, start)?,
            (Token::Mark(b'-' | b'+' | b'~' | b'!' | b'('), true)
            | (Token::Mark(b'-' | b'+' | b'*' | b'/' | b'&' | b'|' | b'^'), false) => {
                Term::Operator(spelled(lexer)?)
            }
            (Token::Mark(b')'), false) if depth > 0 => Term::Operator(")"),
            (Token::Mark(b'<'), false) if lexer.eat(b'<') => Term::Operator("<<"),
            (Token::Mark(b'>'), false) if lexer.eat(b'>') => Term::Operator(">>"),
            _ => return None,
        };
        depth += i32::from(term == Term::Operator("(")) - i32::from(term == Term::Operator(")"));
        wants_value = matches!(term, Term::Operator(operator) if operator != ")");
        terms.push(term);
    }
    None
}

/// The lexer has taken the number's first token, and splits `1.` and `1e-3`.
fn number<'a>(lexer: &mut Lexer<'a>, start: usize) -> Option<Term<'a>> {
    if matches!(lexer.peek(), Token::Directive(_)) {
        lexer.next();
    }
    let text = str::from_utf8(lexer.since(start)).ok()?;
    if let Some(value) = integer(text) {
        return Some(Term::Integer(value));
    }
    match text.split_at_checked(2) {
        Some(("0f" | "0F", digits)) => u32::from_str_radix(digits, 16).ok().map(Term::Single),
        Some(("0d" | "0D", digits)) => {
            let bits = u64::from_str_radix(digits, 16).ok()?;
            Some(Term::Double(f64::from_bits(bits)))
        }
        _ => {
            if matches!(lexer.since(start), [.., b'e' | b'E']) {
                lexer.next();
                lexer.next();
            }
            let text = str::from_utf8(lexer.since(start)).ok()?;
            text.parse().ok().map(Term::Double)
        }
    }
}
