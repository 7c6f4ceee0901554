//! Emptying the functions that only a device runs, so that the host needs none of what they call.

/// What has been seen of the declaration that is being read.
#[derive(Default)]
struct Declaration {
    is_device: bool,
    /// It is the host's too, or the compiler may have to evaluate it.
    is_needed: bool,
    has_trailing_type: bool,
}

/// Takes preprocessed text, and keeps its lines where they are.
pub fn without_device_code(text: &[u8]) -> Vec<u8> {
    let mut out = text.to_vec();
    let mut tokens = Tokens { text, at: 0 };
    let (mut seen, mut depth, mut before) = (Declaration::default(), 0usize, [&b""[..]; 3]);
    while let Some(token) = tokens.next() {
        let is_attribute = depth == 2 && before == [&b"__attribute__"[..], b"(", b"("];
        let mut last = token;
        match token {
            b"(" => depth += 1,
            b")" => depth = depth.saturating_sub(1),
            b"device" | b"global" if is_attribute => seen.is_device = true,
            b"host" if is_attribute => seen.is_needed = true,
            _ if depth > 0 => {}
            b"constexpr" | b"consteval" => seen.is_needed = true,
            b">" if before[2] == b"-" => seen.has_trailing_type = true,
            b"{" if seen.is_device && !seen.is_needed => {
                // Anything else opens the initialiser of a variable, or of a constructor's member.
                let endings = [
                    &b")"[..],
                    b"}",
                    b"const",
                    b"volatile",
                    b"noexcept",
                    b"override",
                    b"final",
                    b"&",
                ];
                let is_body = seen.has_trailing_type || endings.contains(&before[2]);
                let (mut open, mut kept_to) = (1, tokens.at);
                while let Some(inner) = tokens.next() {
                    open = open + usize::from(inner == b"{") - usize::from(inner == b"}");
                    if open == 0 {
                        break;
                    }
                    if is_body {
                        blank(&mut out[kept_to..tokens.at]);
                    }
                    kept_to = tokens.at;
                }
                last = b"}";
                if is_body {
                    seen = Declaration::default();
                }
            }
            b"{" | b"}" | b";" => seen = Declaration::default(),
            _ => {}
        }
        before = [before[1], before[2], last];
    }
    out
}

/// Makes spaces of all but line ends and line markers.
fn blank(text: &mut [u8]) {
    for (index, line) in text.split_mut(|byte| *byte == b'\n').enumerate() {
        if index == 0 || !matches!(line, [b'#', b' ', b'0'..=b'9', ..]) {
            line.fill(b' ');
        }
    }
}

/// Words, numbers, literals and single marks, outside directives.
struct Tokens<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        loop {
            let rest = &self.text[self.at..];
            let until = |end: &dyn Fn(&u8) -> bool| rest.iter().position(end).unwrap_or(rest.len());
            let len = match *rest.first()? {
                b'#' => until(&|byte| *byte == b'\n'),
                b'0'..=b'9' => until(&|byte| !is_word(byte) && *byte != b'\''),
                quote @ (b'"' | b'\'') => quoted(rest, quote),
                first if is_word(&first) => match rest.split_at(until(&|byte| !is_word(byte))) {
                    (prefix @ (b"R" | b"LR" | b"uR" | b"UR" | b"u8R"), [b'"', raw @ ..]) => {
                        prefix.len() + 1 + raw_string(raw)
                    }
                    (word, _) => word.len(),
                },
                _ => 1,
            };
            self.at += len;
            if rest[0] != b'#' && !rest[0].is_ascii_whitespace() {
                return Some(&rest[..len]);
            }
        }
    }
}

fn quoted(text: &[u8], quote: u8) -> usize {
    let mut at = 1;
    while text
        .get(at)
        .is_some_and(|byte| ![quote, b'\n'].contains(byte))
    {
        at += 1 + usize::from(text[at] == b'\\');
    }
    text.len().min(at + 1)
}

/// The length of what follows a raw string's first quote.
fn raw_string(text: &[u8]) -> usize {
    let delimiter = text.split(|byte| *byte == b'(').next().unwrap_or_default();
    let end = [b")", delimiter, b"\""].concat();
    (text.windows(end.len()).position(|it| it == end)).map_or(text.len(), |at| at + end.len())
}

#[cfg(test)]
mod tests {
    /// `D` and `H` stand for the qualifiers, and `gone` marks what must be emptied.
    const CASES: [&str; 10] = [
        "D int f(int a = g(1)) { gone; { gone } } int h() { kept; }",
        "template <int N = 2> D void f() { gone('}', \"}\\\"\", R\"x(})\")x\", 1'0) } kept",
        "H D int f() { kept; } D H int g() { kept; } constexpr D int h() { kept; }",
        "D int table[] = { kept }; D Point point{ kept }; void f() { kept; }",
        "struct S { D S() : a{ kept }, b{ kept } { gone } D int f() const { gone } int g() { kept } };",
        "D auto f() -> Pair<int> { gone } namespace n { kept }",
        "D void declared(); void f() { kept }",
        "D bool operator==(A a, A b) noexcept { gone }",
        "void f(int device, int global) { kept }",
        "D void f() {\n gone\n# 7 \"kept{.h\"\n#pragma gone\n gone } kept",
    ];

    #[test]
    fn only_the_bodies_of_device_functions_are_emptied() {
        for case in CASES {
            let text = case
                .replace("D ", "__attribute__((device)) ")
                .replace("H ", "__attribute__((host)) ");
            let out = String::from_utf8(super::without_device_code(text.as_bytes())).unwrap();
            let counts = |text: &str| ["kept", "\n"].map(|word| text.matches(word).count());
            assert!(
                !out.contains("gone") && counts(&out) == counts(&text),
                "{case}\n{out}"
            );
        }
    }
}
