//! Finds the loops in which a thread waits for another, in optimised IR.
//!
//! Such a loop branches on what it reads, atomically or as volatile, from an address that stays the
//! same. A lock-free retry is none: it expects a new value each time. Nor is drawing from a counter.

use std::collections::{HashMap, HashSet};

use super::flow::{Flow, Function, Loop, is_phi, locals, result};
use super::operands;

pub(super) struct Wait<'a> {
    /// The typed addresses that it polls.
    pub addresses: Vec<&'a str>,
    /// Only another thread can end it: it neither just counts its trips nor works on a volatile of its own.
    pub is_open_ended: bool,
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

/// Where a load, a store or an atomic goes: `ptr`, any address space, and the pointer.
pub(super) fn address(line: &str) -> Option<&str> {
    let is_second = line.contains("= load ") || line.starts_with("store ");
    let text = operands(line).nth(usize::from(is_second))?;
    let text = &text[text.find("ptr ")?..];
    // An atomic load or store has its scope and its order here.
    let orders = [
        " syncscope(",
        " unordered",
        " monotonic",
        " acquire",
        " release",
        " seq_cst",
    ];
    let end = orders.iter().filter_map(|word| text.find(word)).min();
    Some(&text[..end.unwrap_or(text.len())])
}

pub(super) fn has_wait(text: &str) -> bool {
    let function = Function::new(text);
    let flow = Flow::new(&function);
    (flow.loops().iter()).any(|it| wait(&function, &flow, it).is_some())
}

pub(super) fn wait<'a>(function: &'a Function, flow: &Flow, cycle: &Loop) -> Option<Wait<'a>> {
    let inside: Vec<_> = function.lines(&cycle.blocks).collect();
    let mut users: HashMap<_, Vec<_>> = HashMap::new();
    for &(_, line) in &inside {
        locals(line).for_each(|name| users.entry(name).or_default().push(line));
    }
    // The values made from `seeds` other than through `barred`, and whether a branch takes one.
    let derived = |seeds: Vec<&'a str>, barred: &HashSet<&str>| {
        let (mut found, mut branches) = (HashSet::<_>::from_iter(seeds.clone()), false);
        let mut pending = seeds;
        while let Some(name) = pending.pop() {
            for user in users.get(name).into_iter().flatten() {
                if !barred.contains(name) {
                    branches |= user.starts_with("br ") || user.starts_with("switch ");
                    pending.extend(result(user).filter(|&name| found.insert(name)));
                }
            }
        }
        (found, branches)
    };
    let is_carried = |block, line: &str| cycle.headers.contains(&block) && is_phi(line);
    // A place in a list that only moves on once its item is ready.
    let may_stay = |phi: &&'a str| {
        let (mut seen, mut pending) = (HashSet::new(), vec![*phi]);
        while let Some(name) = pending.pop() {
            let users = users.get(name).into_iter().flatten();
            let passes = |it: &&&str| {
                (is_phi(it) || it.contains(" = select ")) && locals(it).skip(1).any(|it| it == name)
            };
            pending.extend(
                users
                    .filter(passes)
                    .filter_map(|it| result(it))
                    .filter(|&it| seen.insert(it)),
            );
        }
        seen.contains(phi)
    };
    let results = |test: &dyn Fn(usize, &str) -> bool| {
        let chosen = inside.iter().filter(|(block, line)| test(*block, line));
        Vec::from_iter(chosen.filter_map(|it| result(it.1)))
    };
    let staying = HashSet::from_iter(results(&is_carried).into_iter().filter(may_stay));
    let made_from =
        |test: &dyn Fn(usize, &str) -> bool| &derived(results(test), &staying).0 - &staying;
    let carried = made_from(&is_carried);
    let polled = made_from(&|_, line| polls(line));
    let varies = |text: Option<&str>| {
        locals(text.unwrap_or_default()).any(|it| carried.contains(it) || polled.contains(it))
    };
    let retried =
        made_from(&|_, line| line.contains("= cmpxchg ") && varies(operands(line).nth(1)));

    let lines = || inside.iter().map(|it| it.1);
    let is_awaited = |line: &&'a str| {
        let amount = operands(line).nth(1).and_then(|it| it.split(' ').nth(1));
        let changes = ["atomicrmw add ", "atomicrmw sub ", "atomicrmw fadd "]
            .iter()
            .any(|name| line.contains(name))
            && !matches!(amount, Some("0" | "0.000000e+00"));
        // A semaphore gives back what it could not take.
        let undoes = |other: &str| {
            other != *line && other.contains("= atomicrmw ") && address(other) == address(line)
        };
        polls(line)
            && !varies(address(line))
            && (!changes || lines().any(undoes))
            && derived(Vec::from_iter(result(line)), &retried).1
    };
    let awaited: Vec<_> = lines().filter(is_awaited).collect();

    let mut exits = (cycle.blocks.iter())
        .filter(|&&block| !flow.successors[block].is_subset(&cycle.blocks))
        .map(|&block| locals(function.blocks[block].branch()).next());
    let counts = exits.all(|it| it.is_some_and(|it| carried.contains(it) && !polled.contains(it)));
    let is_own = |poll: &str| {
        let stores = |line: &str| line.starts_with("store ") && address(line) == address(poll);
        poll.contains("= load volatile ") && lines().any(stores)
    };
    (!awaited.is_empty()).then(|| Wait {
        addresses: awaited.iter().copied().filter_map(address).collect(),
        is_open_ended: !counts && !awaited.iter().copied().all(is_own),
    })
}
