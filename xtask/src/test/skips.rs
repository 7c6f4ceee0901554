//! The skips that each lane may have.

const DECLARED: &str = include_str!("../../skips.txt");

/// The complaint about a skip, given as `PACKAGE/BINARY TEST: REASON`, unless the lane declares it.
pub fn undeclared(lane: &str, skip: &str) -> Option<String> {
    let test = skip.split_once(": ").map_or(skip, |(test, _)| test);
    (!declares(DECLARED, lane, test)).then(|| {
        format!("unexpected skip; if it is meant, add `{test}` under [{lane}] in xtask/skips.txt")
    })
}

fn declares(list: &str, lane: &str, test: &str) -> bool {
    let matches = |pattern: &str, name: &str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    };
    let mut applies = false;
    list.lines().any(|line| {
        if let Some(lanes) = line.strip_prefix('[') {
            let mut lanes = lanes.trim_end_matches(']').split(' ');
            applies = lanes.any(|pattern| matches(pattern, lane));
        }
        applies && matches(line, test)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skip_is_declared_only_for_the_lanes_of_its_section() {
        let list = "[cpu hip*]\na/b one\na/c two::*\n\n[cuda]\na/b three\n";
        assert!(declares(list, "cpu", "a/b one") && declares(list, "hip7", "a/c two::x"));
        assert!(declares(list, "cuda", "a/b three"));
        assert!(!declares(list, "cuda", "a/b one") && !declares(list, "cpu-clang", "a/b one"));
        assert!(!declares(list, "cpu", "a/b one_more") && !declares(list, "cpu", "a/b three"));
        assert!(
            undeclared("cpu", "a/b new: why")
                .unwrap()
                .contains("`a/b new` under [cpu]")
        );
    }
}
