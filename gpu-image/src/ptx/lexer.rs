use std::fmt;

use crate::error::error;
use crate::limits::{self, MAX_NESTING};
use crate::text::{excerpt, line_of};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// With its dot. `.param.u64` is two directives.
    Directive(&'a str),
    Name(&'a str),
    Number(&'a str),
    String,
    Mark(u8),
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Directive(text) | Self::Name(text) | Self::Number(text) => {
                write!(f, "`{}`", excerpt(text))
            }
            Self::String => f.write_str("a string"),
            Self::Mark(mark) => write!(f, "`{}`", mark.escape_ascii()),
            Self::End => f.write_str("the end of the text, which may be cut short"),
        }
    }
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%')
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0 }
    }

    /// Reads a part of the text, and gives positions in the whole.
    pub fn within(text: &'a [u8], part: std::ops::Range<usize>) -> Self {
        Self {
            text: &text[..part.end],
            at: part.start,
        }
    }

    /// Where the last token ended.
    pub fn position(&self) -> usize {
        self.at
    }

    /// Where the next token starts.
    pub fn next_position(&mut self) -> usize {
        self.skip_blanks();
        self.at
    }

    /// The text from `start` to the end of the last token.
    pub fn since(&self, start: usize) -> &'a [u8] {
        self.text.get(start..self.at).unwrap_or_default()
    }

    pub fn next(&mut self) -> Token<'a> {
        self.skip_blanks();
        let start = self.at;
        let Some(&first) = self.text.get(start) else {
            return Token::End;
        };
        self.at += 1;
        match first {
            b'"' => {
                self.skip_string();
                Token::String
            }
            b'.' => Token::Directive(self.word(start)),
            b'0'..=b'9' => {
                self.skip_while(is_word);
                if let [b'.', b'0'..=b'9', ..] = self.rest() {
                    self.at += 1;
                }
                Token::Number(self.word(start))
            }
            _ if is_word(first) => Token::Name(self.word(start)),
            _ => Token::Mark(first),
        }
    }

    pub fn peek(&self) -> Token<'a> {
        self.clone().next()
    }

    /// Takes the next token if it is this mark.
    pub fn eat(&mut self, mark: u8) -> bool {
        self.skip_blanks();
        let found = self.rest().first() == Some(&mark);
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, mark: u8) -> Result<()> {
        match self.next() {
            Token::Mark(found) if found == mark => Ok(()),
            found => Err(self.expected(Token::Mark(mark), found)),
        }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        match self.next() {
            Token::Name(name) => {
                limits::check(name.len(), limits::MAX_NAME_BYTES, "bytes in a symbol")?;
                Ok(name)
            }
            found => Err(self.expected("a name", found)),
        }
    }

    pub fn integer(&mut self) -> Result<u64> {
        let token = self.next();
        let value = match token {
            Token::Number(text) => integer(text),
            _ => None,
        };
        value.ok_or_else(|| self.expected("an integer", token))
    }

    /// Skips to the end of a block whose `{` was just taken. Bodies are most of the text, so
    /// they are not split into tokens.
    pub fn skip_block(&mut self) -> Result<()> {
        let (start, mut depth) = (self.at, 1);
        while depth > 0 {
            self.skip_while(|byte| !matches!(byte, b'{' | b'}' | b'/' | b'"'));
            match self.next() {
                Token::Mark(b'{') => {
                    depth = limits::check(depth + 1, MAX_NESTING, "levels of braces")?
                }
                Token::Mark(b'}') => depth -= 1,
                Token::End => {
                    self.at = start;
                    return Err(
                        self.error("this `{` is never closed, so the text may be cut short")
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn expected(&self, wanted: impl fmt::Display, found: Token<'_>) -> Error {
        self.error(format_args!("expected {wanted}, but found {found}"))
    }

    pub fn error(&self, message: impl fmt::Display) -> Error {
        error!(
            InvalidImage,
            "line {}: {message}",
            line_of(self.text, self.at)
        )
    }

    fn rest(&self) -> &'a [u8] {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn word(&mut self, start: usize) -> &'a str {
        self.skip_while(is_word);
        str::from_utf8(&self.text[start..self.at]).unwrap_or_default()
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        while self.at < self.text.len() && wanted(self.text[self.at]) {
            self.at += 1;
        }
    }

    fn skip_blanks(&mut self) {
        loop {
            self.skip_while(|byte| byte.is_ascii_whitespace());
            match self.rest() {
                // `#` starts a line marker that a preprocessor left.
                [b'/', b'/', ..] | [b'#', ..] => {
                    self.skip_while(|byte| byte != b'\n' && byte != b'\r')
                }
                [b'/', b'*', rest @ ..] => {
                    let end = rest.windows(2).position(|pair| pair == b"*/");
                    self.at += 2 + end.map_or(rest.len(), |end| end + 2);
                }
                _ => return,
            }
        }
    }

    /// A string with no closing quote ends with its line, and is the driver's to report.
    fn skip_string(&mut self) {
        self.skip_while(|byte| byte != b'"' && byte != b'\n');
        self.at = self.text.len().min(self.at + 1);
    }
}

pub(super) fn integer(text: &str) -> Option<u64> {
    let text = text.strip_suffix('U').unwrap_or(text);
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok()
}
