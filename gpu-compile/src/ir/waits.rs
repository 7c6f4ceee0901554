//! Finds the loops in which a thread waits for another, in optimised IR.
//!
//! Such a loop branches on what it reads, atomically or as volatile, from an address that stays the
//! same. A lock-free retry is none: it expects a new value each time. Nor is drawing from a counter.

use std::collections::{HashMap, HashSet};

use super::operands;

struct Instruction<'a> {
    block: usize,
    result: &'a str,
    text: &'a str,
}

struct Function<'a> {
    instructions: Vec<Instruction<'a>>,
    successors: Vec<Vec<usize>>,
}

fn locals(text: &str) -> impl Iterator<Item = &str> {
    text.split('%')
        .skip(1)
        .filter_map(|rest| rest.split([' ', ',', ')', ']']).next())
}

/// Whether the line reads memory afresh, as a thread that waits must.
pub(super) fn polls(line: &str) -> bool {
    [
        "= load atomic ",
        "= load volatile ",
        "= atomicrmw ",
        "= cmpxchg ",
    ]
    .iter()
    .any(|read| line.contains(read))
}

/// `calls_poll` tells whether a line calls a function that polls.
pub(super) fn has_wait(body: &str, calls_poll: &dyn Fn(&str) -> bool) -> bool {
    let function = Function::new(body);
    let mut pending = vec![(0..function.successors.len()).collect::<HashSet<_>>()];
    while let Some(blocks) = pending.pop() {
        for mut cycle in function.cycles(&blocks) {
            let outside = (0..function.successors.len()).filter(|block| !cycle.contains(block));
            let headers: HashSet<_> = outside
                .flat_map(|block| &function.successors[block])
                .filter(|&block| cycle.contains(block))
                .copied()
                .collect();
            if function.waits_in(&cycle, &headers, calls_poll) {
                return true;
            }
            // What still cycles without its headers is an inner loop.
            cycle.retain(|block| !headers.contains(block));
            pending.extend((!headers.is_empty()).then_some(cycle));
        }
    }
    false
}

impl<'a> Function<'a> {
    fn new(body: &'a str) -> Self {
        let (mut labels, mut instructions) = (HashMap::new(), Vec::new());
        for line in body.lines().skip(1) {
            if let Some(text) = line.strip_prefix("  ") {
                let result = text
                    .strip_prefix('%')
                    .and_then(|text| text.split(' ').next());
                instructions.push(Instruction {
                    block: labels.len(),
                    result: result.unwrap_or_default(),
                    text,
                });
            } else if let Some((label, _)) = line.split_once(':') {
                labels.insert(label, labels.len() + 1);
            }
        }
        let mut successors = vec![Vec::new(); labels.len() + 1];
        for instruction in &instructions {
            let targets = instruction
                .text
                .split("label %")
                .skip(1)
                .filter_map(|rest| rest.split([',', ' ']).next());
            successors[instruction.block].extend(targets.filter_map(|label| labels.get(label)));
        }
        Self {
            instructions,
            successors,
        }
    }

    /// The largest sets of `blocks` in which each leads to all, itself too. This is Kosaraju's way.
    fn cycles(&self, blocks: &HashSet<usize>) -> Vec<HashSet<usize>> {
        let (mut seen, mut finished) = (HashSet::new(), Vec::new());
        let mut predecessors: HashMap<_, Vec<_>> = HashMap::new();
        let mut stack: Vec<_> = blocks.iter().map(|&block| (block, false)).collect();
        while let Some((block, is_done)) = stack.pop() {
            if is_done {
                finished.push(block);
            } else if seen.insert(block) {
                stack.push((block, true));
                for &next in self.successors[block]
                    .iter()
                    .filter(|next| blocks.contains(next))
                {
                    predecessors.entry(next).or_default().push(block);
                    stack.push((next, false));
                }
            }
        }
        let component = |&root: &usize| {
            let (mut members, mut pending) = (HashSet::new(), vec![root]);
            while let Some(block) = pending.pop() {
                if seen.remove(&block) {
                    members.insert(block);
                    pending.extend(predecessors.get(&block).into_iter().flatten());
                }
            }
            (members.len() > 1 || members.contains(&root) && self.successors[root].contains(&root))
                .then_some(members)
        };
        finished.iter().rev().filter_map(component).collect()
    }

    fn waits_in(
        &self,
        blocks: &HashSet<usize>,
        headers: &HashSet<usize>,
        calls_poll: &dyn Fn(&str) -> bool,
    ) -> bool {
        let inside: Vec<_> = self
            .instructions
            .iter()
            .filter(|instruction| blocks.contains(&instruction.block))
            .collect();
        let mut users: HashMap<_, Vec<_>> = HashMap::new();
        for &instruction in &inside {
            locals(instruction.text)
                .for_each(|name| users.entry(name).or_default().push(instruction));
        }
        // The values made from `seeds` other than through `barred`, and whether a branch takes one.
        let derived = |seeds: Vec<&'a str>, barred: &HashSet<&str>| {
            let (mut found, mut pending, mut branches) = (HashSet::new(), seeds, false);
            while let Some(name) = pending.pop() {
                for user in users
                    .get(name)
                    .into_iter()
                    .flatten()
                    .filter(|_| !name.is_empty() && !barred.contains(name))
                {
                    branches |= user.text.starts_with("br ") || user.text.starts_with("switch ");
                    if found.insert(user.result) {
                        pending.push(user.result);
                    }
                }
                found.insert(name);
            }
            (found, branches)
        };
        let results = |test: &dyn Fn(&Instruction) -> bool| {
            inside
                .iter()
                .filter(|it| test(it))
                .map(|it| it.result)
                .collect()
        };
        let nothing = HashSet::new();
        let is_carried = |it: &Instruction| {
            headers.contains(&it.block) && it.text.contains("= phi ") || polls(it.text)
        };
        let (varying, _) = derived(results(&is_carried), &nothing);
        let varies = |it: &Instruction, index| {
            operand(it.text, index)
                .is_some_and(|text| locals(text).any(|name| varying.contains(name)))
        };
        let (retried, _) = derived(
            results(&|it| it.text.contains("= cmpxchg ") && varies(it, 1)),
            &nothing,
        );

        inside.iter().any(|&it| {
            let address = usize::from(it.text.contains("= load "));
            let changes = ["atomicrmw add ", "atomicrmw sub ", "atomicrmw fadd "]
                .iter()
                .any(|name| it.text.contains(name))
                && operand(it.text, 1).is_some_and(|text| {
                    !matches!(text.split(' ').nth(1), Some("0" | "0.000000e+00"))
                });
            // A semaphore gives back what it could not take.
            let pointer = |text| {
                operand(text, 0)
                    .and_then(|text| text.split_once("ptr "))
                    .map(|split| split.1)
            };
            let is_undone = || {
                inside.iter().any(|other| {
                    other.result != it.result
                        && other.text.contains("= atomicrmw ")
                        && pointer(other.text) == pointer(it.text)
                })
            };
            let is_poll = polls(it.text) && !varies(it, address) && (!changes || is_undone());
            (is_poll || calls_poll(it.text)) && derived(vec![it.result], &retried).1
        })
    }
}

fn operand(text: &str, index: usize) -> Option<&str> {
    operands(text.split_once(" = ")?.1).nth(index)
}
