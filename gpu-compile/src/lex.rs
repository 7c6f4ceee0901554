//! Splits C++, preprocessed or not, into tokens and directives.
//!
//! Any text is accepted: reporting errors is the compiler's job.

use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Token<'a> {
    pub(crate) text: &'a str,
    pub(crate) start: usize,
}

impl Token<'_> {
    pub(crate) fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub(crate) fn is_identifier(&self) -> bool {
        let starts_well = self
            .text
            .bytes()
            .next()
            .is_some_and(|first| !first.is_ascii_digit());
        starts_well && word_length(self.text) == self.text.len()
    }
}

/// A line that starts with `#`.
pub(crate) struct Directive<'a> {
    pub(crate) name: &'a str,
    pub(crate) operands: Vec<Token<'a>>,
    /// How many tokens of code come before it.
    pub(crate) position: usize,
    /// From the `#` to the end of its last token.
    pub(crate) span: Range<usize>,
}

impl Directive<'_> {
    /// Whether it is a pragma that a loop must follow.
    pub(crate) fn is_loop_hint(&self) -> bool {
        let words = [0, 1].map(|index| text_at(&self.operands, index));
        self.name == "pragma"
            && matches!(
                words,
                ["unroll" | "nounroll", _] | ["GCC", "unroll" | "ivdep"] | ["clang", "loop"]
            )
    }
}

pub(crate) struct Lexed<'a> {
    pub(crate) code: Vec<Token<'a>>,
    pub(crate) directives: Vec<Directive<'a>>,
    /// Spaces outside ASCII, such as a web page's no-break ones, which only nvcc takes for spaces.
    pub(crate) odd_spaces: Vec<Range<usize>>,
}

/// A `#define`.
#[derive(Clone, Copy)]
pub(crate) struct Macro<'t, 'a> {
    pub(crate) name: &'a str,
    /// The offset of the name.
    pub(crate) start: usize,
    /// With their parentheses. It is empty if the macro takes no arguments.
    pub(crate) parameters: &'t [Token<'a>],
    pub(crate) body: &'t [Token<'a>],
}

impl<'a> Lexed<'a> {
    /// `text` must have LF line ends.
    pub(crate) fn new(text: &'a str) -> Self {
        let mut lexed = Self {
            code: Vec::new(),
            directives: Vec::new(),
            odd_spaces: Vec::new(),
        };
        let (mut at, mut line_start, mut in_directive) = (0, true, false);
        while at < text.len() {
            let rest = &text[at..];
            if rest.starts_with('\n') {
                (at, line_start, in_directive) = (at + 1, true, false);
                continue;
            }
            if let Some(length) = blank_length(rest) {
                if !rest.as_bytes()[0].is_ascii() {
                    lexed.odd_spaces.push(at..at + length);
                }
                at += length;
                continue;
            }
            let directive = lexed.directives.last_mut().filter(|_| in_directive);
            let wants_header = directive
                .as_ref()
                .is_some_and(|directive| directive.wants_header());
            let token = Token {
                text: &rest[..token_length(rest, wants_header)],
                start: at,
            };
            at += token.text.len();
            match directive {
                Some(directive) => {
                    directive.span.end = at;
                    match directive.name {
                        "" => directive.name = token.text,
                        _ => directive.operands.push(token),
                    }
                }
                None if line_start && token.text == "#" => {
                    in_directive = true;
                    lexed.directives.push(Directive {
                        name: "",
                        operands: Vec::new(),
                        position: lexed.code.len(),
                        span: token.span(),
                    });
                }
                None => lexed.code.push(token),
            }
            line_start = false;
        }
        lexed
    }

    pub(crate) fn macros(&self) -> impl Iterator<Item = Macro<'_, 'a>> {
        self.directives
            .iter()
            .filter(|directive| directive.name == "define")
            .filter_map(|directive| {
                let (name, rest) = directive.operands.split_first()?;
                let takes_arguments = rest
                    .first()
                    .is_some_and(|open| open.text == "(" && open.start == name.span().end);
                let end = takes_arguments.then(|| group_end(rest, 0));
                let (parameters, body) = rest.split_at(end.unwrap_or(0));
                Some(Macro {
                    name: name.text,
                    start: name.start,
                    parameters,
                    body,
                })
            })
    }

    /// The code, then each macro's body.
    pub(crate) fn runs(&self) -> impl Iterator<Item = &[Token<'a>]> {
        [&self.code[..]]
            .into_iter()
            .chain(self.macros().map(|definition| definition.body))
    }
}

impl Directive<'_> {
    fn wants_header(&self) -> bool {
        match &self.operands[..] {
            [] => self.name == "include",
            [.., test, open] => test.text == "__has_include" && open.text == "(",
            _ => false,
        }
    }
}

/// The text of the token at `index`, which is empty past either end.
pub(crate) fn text_at<'a>(tokens: &[Token<'a>], index: usize) -> &'a str {
    tokens.get(index).map_or("", |token| token.text)
}

/// The index just past the bracket that closes the one at `open`.
pub(crate) fn group_end(tokens: &[Token], open: usize) -> usize {
    let mut depth = 0usize;
    for (index, token) in tokens.iter().enumerate().skip(open) {
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth == 0 {
            return index + 1;
        }
    }
    tokens.len()
}

/// Replaces spans that do not overlap. A replacement keeps the line breaks of its span.
pub(crate) fn edit(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(span, _)| (span.start, span.end));
    let (mut edited, mut copied) = (String::with_capacity(text.len()), 0);
    for (span, replacement) in edits {
        if span.start >= copied {
            edited += &text[copied..span.start];
            edited += &replacement;
            edited += &"\\\n".repeat(text[span.clone()].matches('\n').count());
            copied = span.end;
        }
    }
    edited + &text[copied..]
}

pub(crate) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

fn is_odd_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}')
}

/// g++ writes the letters of a name that are not ASCII as `\U000000e9`.
fn word_length(rest: &str) -> usize {
    let ends = |&(at, c): &(usize, char)| match c {
        '\\' => !rest[at + 1..].starts_with(['u', 'U']),
        c if c.is_ascii() => !is_word(c as u8),
        c => is_odd_space(c),
    };
    rest.char_indices()
        .find(ends)
        .map_or(rest.len(), |end| end.0)
}

/// The length of the space, comment or line splice that `rest` starts with.
fn blank_length(rest: &str) -> Option<usize> {
    match rest.as_bytes() {
        [b' ' | b'\t' | b'\r' | 0x0b | 0x0c, ..] => Some(1),
        [0x80..=0xff, ..] => (rest.chars().next().filter(|&c| is_odd_space(c))).map(char::len_utf8),
        [b'\\', ..] => rest[1..]
            .trim_start_matches([' ', '\t'])
            .strip_prefix('\n')
            .map(|after| rest.len() - after.len()),
        [b'/', b'*', ..] => Some(rest[2..].find("*/").map_or(rest.len(), |end| end + 4)),
        [b'/', b'/', ..] => {
            let mut ends = rest.match_indices('\n').map(|(end, _)| end);
            Some(
                ends.find(|&end| !rest[..end].ends_with('\\'))
                    .unwrap_or(rest.len()),
            )
        }
        _ => None,
    }
}

fn token_length(rest: &str, header: bool) -> usize {
    let bytes = rest.as_bytes();
    match bytes {
        [open @ (b'<' | b'"'), ..] if header => {
            let close = if *open == b'<' { '>' } else { '"' };
            let end = rest[1..]
                .find([close, '\n'])
                .filter(|&end| bytes[end + 1] != b'\n');
            end.map_or(1, |end| end + 2)
        }
        [b'"' | b'\'', ..] => quoted_length(bytes),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let continues = |&(at, &byte): &(usize, &u8)| match byte {
                b'\'' => bytes.get(at + 1).is_some_and(u8::is_ascii_hexdigit),
                b'+' | b'-' => b"eEpP".contains(&bytes[at - 1]),
                _ => byte.is_ascii_alphanumeric() || b"_.".contains(&byte),
            };
            bytes.iter().enumerate().take_while(continues).count()
        }
        [b'\\', b'u' | b'U', ..] => word_length(rest),
        [first, ..] if is_word(*first) => {
            let word = word_length(rest);
            let raw = matches!(&rest[..word], "R" | "u8R" | "uR" | "UR" | "LR");
            word + raw
                .then(|| raw_string_length(&rest[word..]))
                .flatten()
                .unwrap_or(0)
        }
        [b'<', b'<', b'<', ..] => 3,
        [b':', b':', ..] | [b'-', b'>', ..] | [b'=' | b'!' | b'<' | b'>', b'=', ..] => 2,
        _ => 1,
    }
}

/// An unclosed quote, as prose under `#if 0` has, ends with its line.
fn quoted_length(bytes: &[u8]) -> usize {
    let mut at = 1;
    while at < bytes.len() && bytes[at] != b'\n' {
        if bytes[at] == bytes[0] {
            return at + 1;
        }
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    at.min(bytes.len())
}

fn raw_string_length(rest: &str) -> Option<usize> {
    let open = rest
        .strip_prefix('"')?
        .bytes()
        .take(17)
        .position(|byte| byte == b'(')?;
    let close = format!("){}\"", &rest[1..=open]);
    Some(
        rest.find(&close)
            .map_or(rest.len(), |end| end + close.len()),
    )
}

/// Tells which file and line an offset is on, as `#line` and a preprocessor's markers have it.
pub(crate) struct Lines {
    /// The offset of each line break.
    breaks: Vec<usize>,
    /// How many line breaks come before a line, and that line's file and number.
    markers: Vec<(usize, String, usize)>,
}

impl Lines {
    pub(crate) fn new(text: &str, lexed: &Lexed, file: &str) -> Self {
        let breaks: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
        let mut markers = vec![(0, file.to_owned(), 1)];
        for directive in &lexed.directives {
            let operand = |index| text_at(&directive.operands, index);
            let (number, file) = match directive.name {
                "line" => (operand(0), operand(1)),
                number => (number, operand(0)),
            };
            if let Ok(number) = number.parse::<u32>() {
                let file = match file {
                    "" => markers[markers.len() - 1].1.clone(),
                    quoted => unescape(quoted.trim_matches('"')),
                };
                let line = breaks.partition_point(|&at| at < directive.span.end);
                markers.push((line + 1, file, number as usize));
            }
        }
        Self { breaks, markers }
    }

    pub(crate) fn locate(&self, offset: usize) -> (&str, usize) {
        let line = self.breaks.partition_point(|&at| at < offset);
        let marker = self.markers.partition_point(|marker| marker.0 <= line) - 1;
        let (first, file, number) = &self.markers[marker];
        (file, number + line - first)
    }
}

/// clang writes a file name's bytes outside ASCII in octal.
fn unescape(name: &str) -> String {
    let mut pieces = name.split('\\');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let byte = piece
            .get(..3)
            .and_then(|digits| u8::from_str_radix(digits, 8).ok());
        bytes.extend(byte);
        bytes.extend(&piece.as_bytes()[if byte.is_some() { 3 } else { 0 }..]);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_and_line_markers_hide_their_contents() {
        let text = "# 1 \"a{\"\nf(\"\\\"{\", '}',\u{a0}1'000, R\"x()\" })x\") é .5e-3f a\\u00e9";
        let lexed = Lexed::new(text);
        let all: Vec<_> = lexed.code.iter().map(|token| token.text).collect();
        let expected = "f|(|\"\\\"{\"|,|'}'|,|1'000|,|R\"x()\" })x\"|)|é|.5e-3f|a\\u00e9";
        assert_eq!(all.join("|"), expected);
        assert_eq!(lexed.odd_spaces.len(), 1);
    }

    #[test]
    fn lines_follow_markers() {
        let text = "w\n# 1 \"a.h\"\nx\n# 7 \"caf\\303\\251.cu\" 2\n\n  y\n#line 3\nz";
        let lexed = Lexed::new(text);
        let lines = Lines::new(text, &lexed, "k.cu");
        let places = lexed.code.iter().map(|token| lines.locate(token.start));
        assert!(places.eq([("k.cu", 1), ("a.h", 1), ("café.cu", 8), ("café.cu", 3)]));
    }
}
