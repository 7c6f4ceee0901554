//! Edits preprocessed C++ by its tokens, without moving any line.

use std::cell::Cell;
use std::ops::Range;

use crate::lex::{Lexed, Lines, Token, text_at};
use crate::{Error, ErrorKind, Result};

/// Real sources need fewer than ten.
const READS_PER_TOKEN: usize = 100;

/// Preprocessed text, its tokens and the edits made so far. Line markers are not tokens.
pub(super) struct Tokens<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
    lines: Lines,
    /// For a bracket, the index of its partner; for any other token, its own.
    partners: Vec<usize>,
    edits: Vec<(Range<usize>, String)>,
    /// Text after a token, which comes before any that is put ahead of the next.
    closers: Vec<(usize, String)>,
    reads: Cell<usize>,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let lexed = Lexed::new(text);
        let (mut partners, mut open) = (Vec::from_iter(0..lexed.code.len()), Vec::new());
        for (index, token) in lexed.code.iter().enumerate() {
            match token.text {
                "(" | "[" | "{" => open.push(index),
                ")" | "]" | "}" => partners.swap(open.pop().unwrap_or(index), index),
                _ => {}
            }
        }
        let lines = Lines::new(text, &lexed, "");
        // A count may name a macro, which is gone by now, and it is tuned for a GPU.
        let hints = lexed.directives.iter().filter(|directive| {
            directive.is_loop_hint() && !is_embedded(lines.locate(directive.span.start).0)
        });
        Self {
            edits: hints
                .map(|hint| (hint.span.clone(), String::new()))
                .collect(),
            text,
            tokens: lexed.code,
            lines,
            partners,
            closers: Vec::new(),
            reads: Cell::new(0),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.tokens.len()
    }

    /// The token's text, which is empty outside the file.
    pub(super) fn get(&self, index: usize) -> &'a str {
        self.reads.set(self.reads.get() + 1);
        text_at(&self.tokens, index)
    }

    pub(super) fn before(&self, index: usize) -> &'a str {
        self.get(index.wrapping_sub(1))
    }

    /// The file and line that the token had before preprocessing.
    pub(super) fn location(&self, index: usize) -> (&str, usize) {
        self.lines.locate(
            self.tokens
                .get(index)
                .map_or(self.text.len(), |token| token.start),
        )
    }

    /// Whether the token is from one of the embedded headers.
    pub(super) fn is_embedded(&self, index: usize) -> bool {
        is_embedded(self.location(index).0)
    }

    /// The token that holds this offset of the text, or else the one before it.
    pub(super) fn at_offset(&self, offset: usize) -> usize {
        self.tokens
            .partition_point(|token| token.start <= offset)
            .saturating_sub(1)
    }

    /// Fails once reading has stopped being linear, which only text that is not C++ brings about:
    /// each keyword of a declaration with no end is read on to the end of the file.
    pub(super) fn keep_pace(&self, index: usize) -> Result<()> {
        if self.reads.get() <= READS_PER_TOKEN * (self.len() + 10_000) {
            return Ok(());
        }
        Err(self.endless(index))
    }

    pub(super) fn endless(&self, index: usize) -> Error {
        let (file, line) = self.location(index);
        let message = format!(
            "{file}:{line}: a declaration here does not end, or brackets nest hundreds deep"
        );
        Error::new(ErrorKind::InvalidInput, message)
    }

    pub(super) fn is_identifier(&self, index: usize) -> bool {
        self.reads.set(self.reads.get() + 1);
        self.tokens.get(index).is_some_and(Token::is_identifier)
    }

    /// The index after this token, or after the whole bracketed group that it opens.
    pub(super) fn skip(&self, index: usize) -> usize {
        index.max(*self.partners.get(index).unwrap_or(&index)) + 1
    }

    /// The index of this token, or of the bracket that it closes.
    pub(super) fn opener(&self, index: usize) -> usize {
        index.min(*self.partners.get(index).unwrap_or(&index))
    }

    /// The index after the template arguments that start at `open`, if they can be that.
    pub(super) fn template_end(&self, open: usize) -> Option<usize> {
        let (mut depth, mut at) = (0, open);
        loop {
            match self.get(at) {
                "<" => depth += 1,
                ">" if depth == 1 => return Some(at + 1),
                ">" => depth -= 1,
                ")" | "]" | "}" | ";" | "=" | "?" | "" => return None,
                _ => {}
            }
            at = self.skip(at);
        }
    }

    /// The tokens on one line, with a space wherever the text separates them.
    pub(super) fn join(&self, range: Range<usize>) -> String {
        let mut line = String::new();
        for index in range.start..range.end.min(self.len()) {
            if index > range.start && self.tokens[index - 1].span().end < self.tokens[index].start {
                line.push(' ');
            }
            line.push_str(self.get(index));
        }
        line
    }

    pub(super) fn replace(&mut self, index: usize, text: impl Into<String>) {
        if let Some(token) = self.tokens.get(index) {
            self.edits.push((token.span(), text.into()));
        }
    }

    pub(super) fn remove(&mut self, range: Range<usize>) {
        range.for_each(|index| self.replace(index, ""));
    }

    pub(super) fn insert_before(&mut self, index: usize, text: impl Into<String>) {
        if let Some(token) = self.tokens.get(index) {
            self.edits.push((token.start..token.start, text.into()));
        }
    }

    pub(super) fn insert_after(&mut self, index: usize, text: impl Into<String>) {
        if let Some(token) = self.tokens.get(index) {
            self.closers.push((token.span().end, text.into()));
        }
    }

    /// Keeps a turn among the insertions before a token, for text that is not known yet.
    pub(super) fn reserve_before(&mut self, index: usize) -> Option<usize> {
        self.insert_before(index, "");
        (index < self.len()).then(|| self.edits.len() - 1)
    }

    pub(super) fn fill(&mut self, reserved: Option<usize>, text: impl Into<String>) {
        if let Some(edit) = reserved {
            self.edits[edit].1 = text.into();
        }
    }

    /// Applies the edits. Of two that replace one token, the first wins.
    pub(super) fn finish(mut self) -> String {
        let closers = self.closers.into_iter().map(|(at, text)| (at..at, text));
        self.edits.splice(..0, closers);
        self.edits.sort_by_key(|(span, _)| (span.start, span.end));
        let mut output = String::with_capacity(self.text.len());
        let mut copied = 0;
        for (span, replacement) in &self.edits {
            if let Some(kept) = self.text.get(copied..span.start) {
                output.extend([kept, replacement]);
                // A raw string may span lines.
                output.extend(self.text[span.clone()].matches('\n'));
                copied = span.end;
            }
        }
        output + &self.text[copied..]
    }
}

fn is_embedded(file: &str) -> bool {
    file.starts_with("./cpu/") || file.starts_with("./gpu/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_keep_lines_and_drop_unroll_hints() {
        let mut tokens = Tokens::new("a\n#pragma unroll N\n#pragma pack(1)\nb c");
        tokens.replace(1, "x");
        tokens.insert_before(1, "w ");
        tokens.replace(1, "ignored");
        assert_eq!(tokens.finish(), "a\n\n#pragma pack(1)\nw x c");
    }
}
