//! Reads the C++ of an `asm` statement: its template and its operands.

use std::fmt::Write;
use std::ops::Range;

use crate::lex::{Token, text_at};

/// The ranges count tokens.
pub(super) struct Asm<'a> {
    /// From the keyword to the semicolon.
    pub(super) whole: Range<usize>,
    pub(super) literals: Range<usize>,
    pub(super) template: String,
    pub(super) operands: Vec<Binding<'a>>,
    /// Without a colon, `%` is an ordinary character.
    pub(super) is_extended: bool,
    pub(super) clobbers_memory: bool,
}

/// An operand of the statement.
pub(super) struct Binding<'a> {
    name: Option<&'a str>,
    /// Without `=`, `+` and `&`.
    pub(super) constraint: String,
    pub(super) is_read: bool,
    pub(super) is_written: bool,
    /// Where the constraint starts.
    pub(super) start: usize,
    /// With its parentheses.
    pub(super) expression: Range<usize>,
}

impl<'a> Asm<'a> {
    /// `ends` has the index after each token, or after the group that it opens.
    pub(super) fn read(tokens: &[Token<'a>], ends: &[usize], keyword: usize) -> Option<Self> {
        let text = |at| text_at(tokens, at);
        let mut at = opening(tokens, keyword)?;
        let end = *ends.get(at).filter(|_| text(at) == "(")?;
        let first = at + 1;
        at = first;
        let template = string(tokens, &mut at)?;
        let mut asm = Self {
            whole: keyword..end + 1,
            literals: first..at,
            template,
            operands: Vec::new(),
            is_extended: at + 1 < end,
            clobbers_memory: false,
        };
        let mut section = 0;
        while at + 1 < end {
            match text(at) {
                colons @ (":" | "::") => (section, at) = (section + colons.len(), at + 1),
                // nvcc does without them.
                "," => at += 1,
                _ if section == 3 => asm.clobbers_memory |= string(tokens, &mut at)? == "memory",
                _ if matches!(section, 1 | 2) => {
                    let name = (text(at) == "[").then(|| text(at + 1));
                    at += if name.is_some() { 3 } else { 0 };
                    let (start, constraint) = (at, string(tokens, &mut at)?);
                    let expression = at..*ends.get(at).filter(|_| text(at) == "(")?;
                    at = expression.end;
                    asm.operands.push(Binding {
                        name,
                        is_read: !constraint.contains('='),
                        is_written: section == 1,
                        constraint: constraint.replace(['=', '+', '&', ' '], ""),
                        start,
                        expression,
                    });
                }
                _ => return None,
            }
        }
        (at + 1 == end && text(end) == ";").then_some(asm)
    }

    /// The template with numbers for named operands, and `percent` before each register's name,
    /// whether it had one `%` or two. `unique` is for `%=`.
    pub(super) fn spelled(&self, percent: &str, unique: &str) -> String {
        let mut pieces = self.template.split('%');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        while let Some(piece) = pieces.next() {
            let named = piece.strip_prefix('[').and_then(|rest| {
                let (name, rest) = rest.split_once(']')?;
                let index = self.operands.iter().position(|it| it.name == Some(name))?;
                Some((index, rest))
            });
            let _ = match (named, piece.as_bytes().first()) {
                (Some((index, rest)), _) => write!(text, "%{index}{rest}"),
                (_, None) => write!(text, "{percent}{}", pieces.next().unwrap_or_default()),
                (_, Some(b'0'..=b'9')) => write!(text, "%{piece}"),
                (_, Some(b'=')) => write!(text, "{unique}{}", &piece[1..]),
                (_, Some(b'{' | b'}' | b'|')) => write!(text, "{piece}"),
                _ => write!(text, "{percent}{piece}"),
            };
        }
        text
    }
}

impl Binding<'_> {
    /// The width of its register, if the constraint is PTX's.
    pub(super) fn bits(&self) -> Option<u32> {
        match &*self.constraint {
            "c" => Some(8),
            "h" => Some(16),
            "r" | "f" => Some(32),
            "l" | "d" | "n" | "i" => Some(64),
            _ => None,
        }
    }
}

/// Where the parenthesis should be, if this token is the keyword.
pub(super) fn opening(tokens: &[Token], keyword: usize) -> Option<usize> {
    if !matches!(text_at(tokens, keyword), "asm" | "__asm" | "__asm__") {
        return None;
    }
    (keyword + 1..)
        .find(|&at| !matches!(text_at(tokens, at).trim_matches('_'), "volatile" | "inline"))
}

/// Takes one or more adjacent literals.
fn string(tokens: &[Token], at: &mut usize) -> Option<String> {
    let mut text = literal(text_at(tokens, *at))?;
    *at += 1;
    while let Some(more) = literal(text_at(tokens, *at)) {
        text += &more;
        *at += 1;
    }
    Some(text)
}

fn literal(token: &str) -> Option<String> {
    if let Some(raw) = token.strip_prefix("R\"") {
        return Some(raw.split_once('(')?.1.rsplit_once(')')?.0.to_owned());
    }
    let (mut rest, mut text) = (token.strip_prefix('"')?.strip_suffix('"')?, String::new());
    while let Some((plain, escaped)) = rest.split_once('\\') {
        let (digits, radix, most) = match escaped.strip_prefix('x') {
            Some(digits) => (digits, 16, 2),
            None => (escaped, 8, 3),
        };
        let count = (digits.chars().take(most).take_while(|c| c.is_digit(radix))).count();
        let (character, after) = match u8::from_str_radix(&digits[..count], radix) {
            Ok(byte) => (char::from(byte), &digits[count..]),
            Err(_) => {
                let first = escaped.chars().next()?;
                let meant = match first {
                    'n' => '\n',
                    't' | 'r' | 'f' | 'v' => ' ',
                    other => other,
                };
                (meant, &escaped[first.len_utf8()..])
            }
        };
        text += plain;
        text.push(character);
        rest = after;
    }
    Some(text + rest)
}
