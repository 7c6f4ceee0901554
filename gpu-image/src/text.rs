//! Text as editors and shells save it.

use std::borrow::Cow;

/// Decodes UTF-8, or UTF-16 with a byte order mark. Any other byte becomes U+FFFD.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The number of the line that holds the byte at `offset`, from 1.
pub(crate) fn line_of(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&b| b == b'\n').count()
}

/// Text from the input, made short and printable enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const LENGTH: usize = 200;
    let mut short = String::new();
    for (count, c) in text.chars().enumerate() {
        match c {
            _ if count == LENGTH => return short + "...",
            c if c.is_control() => short.extend(c.escape_default()),
            c => short.push(c),
        }
    }
    short
}
