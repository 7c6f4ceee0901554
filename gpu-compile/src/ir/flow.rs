//! One function's blocks, and the ways between them.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use super::operands;

/// Blocks, by their places in the function.
pub(super) type Blocks = BTreeSet<usize>;

pub(super) struct Block {
    pub label: String,
    /// One instruction each, of which the last is the branch.
    pub lines: Vec<String>,
}

pub(super) struct Function {
    head: String,
    pub blocks: Vec<Block>,
}

/// The values, labels and types that a line names, each with its place and without its `%`.
fn names(line: &str) -> impl Iterator<Item = (usize, &str)> {
    line.match_indices('%').filter_map(|(at, _)| {
        let rest = &line[at + 1..];
        let end = match rest.strip_prefix('"') {
            Some(quoted) => quoted.find('"')? + 2,
            None => rest.find([' ', ',', '(', ')', ']']).unwrap_or(rest.len()),
        };
        Some((at, &rest[..end]))
    })
}

pub(super) fn locals(line: &str) -> impl Iterator<Item = &str> {
    names(line).map(|(_, name)| name)
}

/// The line with other names, which `rename` gives for the text before a name and the name.
pub(super) fn renamed(line: &str, mut rename: impl FnMut(&str, &str) -> Option<String>) -> String {
    let (mut edited, mut done) = (String::new(), 0);
    for (at, name) in names(line) {
        if let Some(new) = (at >= done).then(|| rename(&line[..at], name)).flatten() {
            edited.extend([&line[done..=at], &new]);
            done = at + 1 + name.len();
        }
    }
    edited + &line[done..]
}

/// The value that a line defines.
pub(super) fn result(line: &str) -> Option<&str> {
    locals(line).next().filter(|_| line.starts_with('%'))
}

pub(super) fn is_phi(line: &str) -> bool {
    line.contains(" = phi ")
}

/// A phi's type, and each `[ value, %block ]` that it may take.
pub(super) fn incoming(phi: &str) -> Option<(&str, Vec<&str>)> {
    let rest = phi.split_once(" = phi ")?.1;
    let kind = first_kind(rest)?;
    let pairs = operands(rest.split_once(kind)?.1);
    Some((kind, pairs.filter(|it| it.starts_with('[')).collect()))
}

/// The first type among words such as `nsw` and `range(i32 0, 9)`.
pub(super) fn first_kind(text: &str) -> Option<&str> {
    let (mut depth, mut is_quoted) = (0, false);
    let ends_word = |c: char| {
        is_quoted ^= c == '"';
        depth += i32::from("([{<".contains(c)) - i32::from(")]}>".contains(c));
        c == ' ' && depth == 0 && !is_quoted
    };
    let (mut words, mut at) = (text.split(ends_word), 0);
    loop {
        let word = words.next()?;
        let is_integer = word
            .strip_prefix('i')
            .is_some_and(|bits| bits.parse::<u32>().is_ok());
        if is_integer
            || word.starts_with(['<', '{', '[', '%'])
            || ["half", "bfloat", "float", "double", "ptr"].contains(&word)
        {
            let space = words.next().filter(|it| it.starts_with("addrspace("));
            return Some(&text[at..at + word.len() + space.map_or(0, |it| it.len() + 1)]);
        }
        at += word.len() + 1;
    }
}

impl Block {
    pub fn branch(&self) -> &str {
        self.lines.last().map_or("", String::as_str)
    }

    pub fn targets(&self) -> impl Iterator<Item = &str> {
        let branch = self.branch();
        names(branch).filter_map(|(at, name)| branch[..at].ends_with("label ").then_some(name))
    }

    /// Makes the phis take from `new` what they took from `old`.
    pub fn follow(&mut self, old: &str, new: &str) {
        for line in self.lines.iter_mut().take_while(|line| is_phi(line)) {
            *line = line.replace(&format!(", %{old} ]"), &format!(", %{new} ]"));
        }
    }
}

impl Function {
    pub fn new(text: &str) -> Self {
        let mut lines = text.lines();
        let head = lines.next().unwrap_or_default().to_owned();
        let mut blocks = Vec::new();
        for line in lines {
            if let Some(text) = line.strip_prefix("  ") {
                if blocks.is_empty() {
                    // It is numbered after the parameters.
                    let numbered = locals(&head).filter(|name| name.parse::<u32>().is_ok());
                    let (label, lines) = (numbered.count().to_string(), Vec::new());
                    blocks.push(Block { label, lines });
                }
                let last = blocks.len() - 1;
                match blocks[last].lines.last_mut() {
                    Some(switch) if text.starts_with([' ', ']']) => {
                        switch.extend([" ", text.trim()])
                    }
                    _ => blocks[last].lines.push(text.to_owned()),
                }
            } else if let Some((label, _)) = line.split_once(':') {
                let (label, lines) = (label.to_owned(), Vec::new());
                blocks.push(Block { label, lines });
            }
        }
        Self { head, blocks }
    }

    /// Starts a new block at each line that `starts`, which is also given the line before it.
    pub fn split(&mut self, starts: impl Fn(&str, &str) -> bool) {
        let mut ends = HashMap::new();
        for Block { label, lines } in std::mem::take(&mut self.blocks) {
            let mut piece = Block {
                label: label.clone(),
                lines: Vec::new(),
            };
            for line in lines {
                if piece.lines.last().is_some_and(|last| starts(last, &line)) {
                    let (label, lines) = (format!("gpu.rest{}", self.blocks.len()), Vec::new());
                    piece.lines.push(format!("br label %{label}"));
                    (self.blocks).push(std::mem::replace(&mut piece, Block { label, lines }));
                }
                piece.lines.push(line);
            }
            ends.insert(label, piece.label.clone());
            self.blocks.push(piece);
        }
        let lines = self.blocks.iter_mut().flat_map(|block| &mut block.lines);
        for line in lines.filter(|line| is_phi(line)) {
            *line = renamed(line, |_, name| ends.get(name).cloned());
        }
    }

    /// Each instruction of these blocks, with its block.
    pub fn lines(&self, blocks: &Blocks) -> impl Iterator<Item = (usize, &str)> {
        let of = |&block: &usize| (self.blocks[block].lines.iter()).map(move |it| (block, &**it));
        blocks.iter().flat_map(of)
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.head)?;
        for block in &self.blocks {
            writeln!(f, "{}:\n  {}", block.label, block.lines.join("\n  "))?;
        }
        f.write_str("}")
    }
}

pub(super) struct Loop {
    pub blocks: Blocks,
    /// Where it is entered.
    pub headers: Blocks,
}

pub(super) struct Flow {
    pub successors: Vec<Blocks>,
    pub predecessors: Vec<Blocks>,
}

/// `roots`, and what they lead to along `edges` through blocks that are `open`.
pub(super) fn flood(edges: &[Blocks], roots: &Blocks, open: impl Fn(usize) -> bool) -> Blocks {
    let (mut found, mut pending) = (roots.clone(), Vec::from_iter(roots));
    while let Some(&block) = pending.pop() {
        pending.extend((edges[block].iter()).filter(|&&next| open(next) && found.insert(next)));
    }
    found
}

impl Flow {
    pub fn new(function: &Function) -> Self {
        let blocks = function.blocks.iter();
        let places: HashMap<_, _> = blocks.clone().map(|it| &*it.label).zip(0..).collect();
        let successors: Vec<Blocks> = blocks
            .map(|it| {
                it.targets()
                    .filter_map(|to| places.get(to))
                    .copied()
                    .collect()
            })
            .collect();
        let mut predecessors = vec![Blocks::new(); successors.len()];
        for (block, targets) in successors.iter().enumerate() {
            for &target in targets {
                predecessors[target].insert(block);
            }
        }
        Self {
            successors,
            predecessors,
        }
    }

    pub fn all(&self) -> Blocks {
        (0..self.successors.len()).collect()
    }

    /// `blocks` in the reverse of the order in which a walk in depth is done with them.
    fn order(&self, blocks: &Blocks) -> Vec<usize> {
        let (mut seen, mut finished) = (Blocks::new(), Vec::new());
        let mut stack: Vec<_> = blocks.iter().rev().map(|&block| (block, false)).collect();
        while let Some((block, is_done)) = stack.pop() {
            if is_done {
                finished.push(block);
            } else if seen.insert(block) {
                stack.push((block, true));
                let inside = self.successors[block].intersection(blocks);
                stack.extend(inside.map(|&next| (next, false)));
            }
        }
        finished.reverse();
        finished
    }

    /// Every loop, before those inside it. Each level is found in Kosaraju's way.
    pub fn loops(&self) -> Vec<Loop> {
        let (mut loops, mut pending) = (Vec::new(), vec![self.all()]);
        while let Some(mut left) = pending.pop() {
            for root in self.order(&left) {
                if !left.remove(&root) {
                    continue;
                }
                let blocks = flood(&self.predecessors, &[root].into(), |it| left.contains(&it));
                blocks.iter().for_each(|block| _ = left.remove(block));
                let is_entered = |block: &usize| !self.predecessors[*block].is_subset(&blocks);
                let headers: Blocks = blocks.iter().copied().filter(is_entered).collect();
                if !self.successors[root].is_disjoint(&blocks) && !headers.is_empty() {
                    pending.push(&blocks - &headers);
                    loops.push(Loop { blocks, headers });
                }
            }
        }
        loops
    }
}

/// For each block, the last other that every way to it passes. This is Cooper, Harvey and Kennedy's way.
pub(super) struct Dominators {
    pub parents: Vec<Option<usize>>,
    ranks: Vec<usize>,
}

impl Dominators {
    pub fn new(flow: &Flow) -> Self {
        let order = flow.order(&flood(&flow.successors, &[0].into(), |_| true));
        let mut tree = Self {
            parents: vec![None; flow.successors.len()],
            ranks: vec![0; flow.successors.len()],
        };
        for (rank, &block) in order.iter().enumerate() {
            tree.ranks[block] = rank;
        }
        loop {
            let before = tree.parents.clone();
            for &block in &order[1..] {
                let known = |&it: &usize| it == 0 || tree.parents[it].is_some();
                let known = flow.predecessors[block].iter().copied().filter(known);
                tree.parents[block] = Some(tree.common(known));
            }
            if tree.parents == before {
                return tree;
            }
        }
    }

    /// The last block that every way to any of these passes, which may be one of them.
    pub fn common(&self, blocks: impl IntoIterator<Item = usize>) -> usize {
        let meet = |mut a: usize, mut b: usize| {
            while self.ranks[a] != self.ranks[b] {
                let later = if self.ranks[a] > self.ranks[b] {
                    &mut a
                } else {
                    &mut b
                };
                *later = self.parents[*later].unwrap_or(0);
            }
            a
        };
        blocks.into_iter().reduce(meet).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const LAST: usize = 8;

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]
        #[test]
        fn dominators_and_loops_agree_with_a_search(ways in vec((1..=LAST, 1..=LAST), LAST)) {
            let branch = |(at, (a, b))| format!("{at}:\n  br i1 %c, label %{a}, label %{b}\n");
            let blocks = String::from_iter(ways.into_iter().enumerate().map(branch));
            let flow = Flow::new(&Function::new(&format!("define\n{blocks}{LAST}:\n  ret void")));
            let (tree, loops) = (Dominators::new(&flow), flow.loops());
            let without = |gone| flood(&flow.successors, &[0].into(), |it| it != gone);
            let reached = without(0);
            for &block in reached.range(1..) {
                for &other in reached.range(1..) {
                    let dominates = tree.common([block, other]) == other;
                    prop_assert_eq!(dominates, !without(other).contains(&block));
                }
                let after = flood(&flow.successors, &flow.successors[block], |_| true);
                let is_in_loop = loops.iter().any(|it| it.blocks.contains(&block));
                prop_assert_eq!(is_in_loop, after.contains(&block));
            }
        }
    }
}
