//! Reads where a compiler's errors are.

/// A line of a log that points into a file.
pub(super) struct Entry<'a> {
    pub(super) file: &'a str,
    pub(super) line: usize,
    pub(super) text: &'a str,
    pub(super) message: &'a str,
}

/// Each line that starts `file:7:` as with clang and g++, or `file(7):` as with NVRTC.
pub(super) fn entries(log: &str) -> impl Iterator<Item = Entry<'_>> {
    log.lines().filter_map(|text| {
        text.match_indices([':', '(']).find_map(|(at, opener)| {
            let closer = if opener == ":" { ":" } else { "):" };
            let (number, message) = text[at + 1..].split_once(closer)?;
            Some(Entry {
                file: &text[..at],
                line: number.parse().ok()?,
                text,
                message,
            })
        })
    })
}

impl<'a> Entry<'a> {
    pub(super) fn is_error(&self) -> bool {
        let mut fields = self.message.split(':').take(2);
        fields.any(|field| field.split(' ').any(|word| word == "error"))
    }

    /// Whether it tells where a template with an error was asked for.
    pub(super) fn is_request(&self) -> bool {
        self.message.contains("requested here") || self.message.contains("required from")
    }

    /// The identifiers in quotes, less those that the compiler only suggests.
    pub(super) fn quoted(&self) -> Vec<&'a str> {
        let said = self
            .message
            .split("did you mean")
            .next()
            .unwrap_or_default();
        let quotes = said.split(['\'', '"']).skip(1).step_by(2);
        let words =
            quotes.flat_map(|quote| quote.split(|c: char| !c.is_alphanumeric() && c != '_'));
        words.filter(|word| !word.is_empty()).collect()
    }
}

/// Whether the name is among a log's words. A linker may give it mangled.
pub(super) fn names(words: &[&str], name: &str) -> bool {
    let mangled = format!("{}{name}", name.len());
    words
        .iter()
        .any(|word| *word == name || word.contains(&mangled))
}

/// The log up to its second error, with the notes on the first.
pub(super) fn first_error(log: &str) -> &str {
    let second = entries(log).filter(Entry::is_error).nth(1);
    second.map_or(log, |second| {
        &log[..second.text.as_ptr().addr() - log.as_ptr().addr()]
    })
}
