//! Keys under which different spellings of a name meet, and the search for near names.

/// The name without spaces, or the `&` and `::` that may lead a name expression.
pub(crate) fn exact_key(name: &str) -> String {
    let packed: String = name.split_whitespace().collect();
    packed
        .trim_start_matches('&')
        .trim_start_matches("::")
        .to_owned()
}

/// A key that also ignores what a demangler writes differently from people: where `const` stands,
/// `unsigned` for `unsigned int`, common aliases, the types of literals, and unnamed namespaces.
pub(super) fn loose_key(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let mut key: Vec<&str> = Vec::new();
    for token in tokens(&name) {
        let token = match token {
            "const" | "restrict" | "__restrict__" => continue,
            "int" if matches!(key.last(), Some(&("unsigned" | "short" | "long"))) => continue,
            "half" | "half2" | "nv_bfloat16" | "nv_bfloat162" => {
                key.push("__");
                token
            }
            "int8_t" => "signedchar",
            "uint8_t" => "unsignedchar",
            "int16_t" => "short",
            "uint16_t" => "unsignedshort",
            "int32_t" => "int",
            "uint32_t" => "unsigned",
            "int64_t" => "long",
            "uint64_t" | "size_t" => "unsignedlong",
            "true" => "1",
            "false" => "0",
            number if number.starts_with(|c: char| c.is_ascii_digit()) => {
                drop_cast(&mut key);
                number.trim_end_matches(['u', 'U', 'l', 'L'])
            }
            "-" => {
                drop_cast(&mut key);
                token
            }
            other => other,
        };
        key.push(token);
    }
    exact_key(&key.concat())
}

fn drop_cast(key: &mut Vec<&str>) {
    const LONGEST_CAST: usize = 16;
    if key.last() == Some(&")")
        && let Some(back) = key
            .iter()
            .rev()
            .take(LONGEST_CAST)
            .position(|&token| token == "(")
    {
        key.truncate(key.len() - 1 - back);
    }
}

/// Splits into words and single marks.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start();
        let first = text.chars().next()?;
        let word = text
            .find(|c: char| !c.is_alphanumeric() && c != '_')
            .unwrap_or(text.len());
        let (token, rest) = text.split_at(word.max(first.len_utf8()));
        text = rest;
        Some(token)
    })
}

/// How far `candidate` is from `wanted`, if it is near enough to suggest.
pub(super) fn distance(wanted: &str, candidate: &str) -> Option<usize> {
    const COMPARED: usize = 64;
    let fold = |name: &str| -> Vec<u8> {
        let visible = name.bytes().filter(|b| !b.is_ascii_whitespace());
        visible
            .take(COMPARED)
            .map(|b| b.to_ascii_lowercase())
            .collect()
    };
    let near = |a: &str, b: &str| {
        let (a, b) = (fold(a), fold(b));
        let allowed = a.len().div_ceil(3).max(1);
        (a.len().abs_diff(b.len()) <= allowed)
            .then(|| edits(&a, &b))
            .filter(|&d| d <= allowed)
    };
    near(wanted, candidate).or_else(|| near(stem(wanted), stem(candidate)).map(|d| d + COMPARED))
}

/// A kernel's name without its namespaces, template arguments and parameters.
pub fn stem(name: &str) -> &str {
    let name = name.split('<').next().unwrap_or(name);
    let name = name.rsplit("namespace)").next().unwrap_or(name);
    let name = name.split('(').next().unwrap_or(name);
    name.rsplit([':', '&']).next().unwrap_or(name).trim()
}

/// Levenshtein distance.
fn edits(a: &[u8], b: &[u8]) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    for (i, x) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, y) in b.iter().enumerate() {
            let best = (diagonal + usize::from(x != y))
                .min(row[j] + 1)
                .min(row[j + 1] + 1);
            diagonal = std::mem::replace(&mut row[j + 1], best);
        }
    }
    row[b.len()]
}
