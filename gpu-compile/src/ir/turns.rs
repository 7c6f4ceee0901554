//! Lets a lane that waits give way to the others of its wavefront, as NVIDIA's do.
//!
//! A lane that leaves a loop stands still until all have left it, so it cannot free a lock that they
//! want. Here the code from a wait to the writes that may end it becomes a `Region`, which `rounds`
//! runs in steps. It stops at barriers and warp calls, so the lanes meet there as they did before.

use std::collections::{BTreeSet, HashMap};

use super::flow::{Blocks, Dominators, Flow, Function, Loop, flood, locals, result};
use super::functions::{Functions, attributes, call, callee, rewritten};
use super::progress::{PIN, declare_pin};
use super::rounds::{Region, in_rounds};
use super::waits::{address, wait};
use super::{globals, operands};

/// The optimised module with its regions run in rounds, if it has any.
pub(super) fn take_turns(module: &str) -> Option<String> {
    let functions = Functions::new(module);
    let meetings = Meetings::new(module, &functions);
    let mut edited = rewritten(module, |text| {
        functions.0.get(globals(text).next()?)?;
        let mut function = Function::new(text);
        function.split(|before, line| {
            meetings.has(before) != meetings.has(line)
                || line.starts_with("ret ")
                || line == "unreachable"
        });
        let regions = Some(regions(&function, &meetings)).filter(|it| !it.is_empty())?;
        in_rounds(function, &regions).map(|it| it.to_string())
    });
    (edited != module).then(|| {
        declare_pin(&mut edited);
        edited
    })
}

/// The functions whose meaning depends on which lanes call them together.
struct Meetings<'a>(BTreeSet<&'a str>);

impl<'a> Meetings<'a> {
    fn new(module: &'a str, functions: &Functions<'a>) -> Self {
        // ROCm's `printf` and `malloc` serve whichever lanes come.
        let any_lanes = [PIN, "__ockl_printf", "__ockl_dm_"];
        let heads = module.lines().filter(|line| line.starts_with("de"));
        let theirs = heads.filter_map(|head| {
            let name = globals(head).next()?;
            let is_exempt =
                functions.0.contains_key(name) || any_lanes.iter().any(|it| name.starts_with(it));
            (!is_exempt && attributes(head, module)?.contains(" convergent ")).then_some(name)
        });
        let mut meetings = Self(theirs.collect());
        let ours = functions.leading_to(|line| meetings.has(line));
        meetings.0.extend(ours);
        meetings
    }

    fn has(&self, line: &str) -> bool {
        let is_empty_asm = |call: &str| call.contains(" asm ") && call.contains(" \"\", \"");
        callee(line).map_or(call(line).is_some_and(|it| !is_empty_asm(it)), |it| {
            self.0.contains(it)
        })
    }

    /// Whether it may be a block's barrier, which counts a wavefront even if no lane is active.
    fn may_be_barrier(&self, line: &str) -> bool {
        let is_for_warps = |name: &str| name.starts_with("llvm.") && !name.contains(".s.barrier");
        self.has(line) && !callee(line).is_some_and(is_for_warps)
    }
}

fn regions(function: &Function, meetings: &Meetings) -> Vec<Region> {
    let flow = Flow::new(function);
    let (all, loops) = (flow.all(), flow.loops());
    let with = |test: &dyn Fn(&str) -> bool| -> Blocks {
        function
            .lines(&all)
            .filter(|it| test(it.1))
            .map(|it| it.0)
            .collect()
    };
    let meeting = with(&|line| meetings.has(line));
    let (mut waits, mut polled) = (Vec::new(), Vec::new());
    for cycle in loops.iter().filter(|it| it.blocks.is_disjoint(&meeting)) {
        if let Some(wait) = wait(function, &flow, cycle).filter(|it| it.is_open_ended) {
            waits.push(cycle);
            polled.extend(wait.addresses);
        }
    }
    if waits.is_empty() {
        return Vec::new();
    }
    let waiting = waits.iter().flat_map(|it| &it.blocks).copied().collect();
    // A warp call that no lane reaches after it has waited is made in the first round, by all its lanes.
    let mut closed = &meeting & &flood(&flow.successors, &waiting, |_| true);
    closed.extend(with(&|line| meetings.may_be_barrier(line)));
    closed.extend(all.iter().filter(|&&it| flow.successors[it].is_empty()));
    let pointers = Pointers::new(function, &all);
    let search = Search {
        dominators: Dominators::new(&flow),
        signals: with(&|line| pointers.may_signal(line, &polled)),
        flow: &flow,
        waits: &waits,
        closed,
    };

    let (mut regions, mut seen) = (Vec::new(), Blocks::new());
    for wait in &waits {
        if !wait.blocks.is_disjoint(&seen) {
            continue;
        }
        let zone = &search.zone(wait) - &seen;
        seen.extend(&zone);
        regions.extend(search.region(&zone).map(|blocks| {
            // Cutting the loops around a wait too leaves no loop that is entered in its middle.
            let holds_wait =
                |it: &&Loop| waits.iter().any(|wait| wait.blocks.is_subset(&it.blocks));
            let cut = loops
                .iter()
                .filter(|it| it.blocks.is_subset(&blocks))
                .filter(holds_wait);
            let pauses = cut.flat_map(|it| {
                let edges = |&to: &usize| {
                    flow.predecessors[to]
                        .intersection(&it.blocks)
                        .map(move |&from| (from, to))
                };
                it.headers.iter().flat_map(edges).collect::<Vec<_>>()
            });
            let pauses = pauses.collect();
            Region { blocks, pauses }
        }));
    }
    regions
}

struct Search<'a> {
    flow: &'a Flow,
    dominators: Dominators,
    waits: &'a [&'a Loop],
    /// The blocks that no region may hold.
    closed: Blocks,
    /// Those that may end a wait.
    signals: Blocks,
}

impl Search<'_> {
    /// The most open blocks around the wait that are all entered through one.
    fn zone(&self, wait: &Loop) -> Blocks {
        let Flow {
            successors,
            predecessors,
        } = self.flow;
        let is_clear = |&door: &usize| {
            let between = flood(predecessors, &(&wait.blocks - &[door].into()), |it| {
                it != door
            });
            between.is_disjoint(&self.closed)
        };
        let nearest = self.dominators.common(wait.blocks.iter().copied());
        let above = std::iter::successors(Some(nearest), |&it| self.dominators.parents[it]);
        let door = above.take_while(is_clear).last().unwrap_or(nearest);
        let mut zone = flood(successors, &[door].into(), |it| !self.closed.contains(&it));
        let is_entered = |it: &usize| *it != door && !predecessors[*it].is_subset(&zone);
        let entered = zone.iter().copied().filter(is_entered).collect();
        zone = &zone - &flood(successors, &entered, |it| it != door && zone.contains(&it));
        if !wait.blocks.contains(&door) {
            zone.remove(&door);
        }
        zone
    }

    /// The least of the zone that holds its waits and what may end them, unless nothing there may.
    fn region(&self, zone: &Blocks) -> Option<Blocks> {
        let Flow {
            successors,
            predecessors,
        } = self.flow;
        let inside = |block| zone.contains(&block);
        let (mut ends, mut is_needed) = (Blocks::new(), false);
        let waits = || {
            self.waits
                .iter()
                .map(|it| &it.blocks)
                .filter(|it| it.is_subset(zone))
        };
        let mut unordered = Blocks::new();
        for wait in waits() {
            // Every lane runs these before any comes to the wait.
            let earlier = &flood(predecessors, wait, inside) - &flood(successors, wait, inside);
            let others = zone - &earlier;
            let signals = &others & &self.signals;
            is_needed |= !signals.is_subset(wait);
            ends.extend(wait | &signals);
            unordered.extend(others);
        }
        let mut blocks = flood(predecessors, &ends, inside);
        let core = &blocks & &unordered;
        let door = self.dominators.common(core.iter().copied());
        blocks.retain(|&it| match it == door {
            true => core.contains(&it),
            false => self.dominators.common([it, door]) == door,
        });
        is_needed.then_some(blocks)
    }
}

/// The instruction that makes each value.
struct Pointers<'a>(HashMap<&'a str, &'a str>);

impl<'a> Pointers<'a> {
    fn new(function: &'a Function, all: &Blocks) -> Self {
        let lines = function.lines(all);
        Self(
            lines
                .filter_map(|(_, line)| Some((result(line)?, line)))
                .collect(),
        )
    }

    /// The variable, the local or the parameter that a typed address points into, if that is known.
    fn root(&self, mut address: &'a str) -> Option<Root<'a>> {
        loop {
            if let Some(name) = globals(address).next() {
                return Some(Root::Variable(name));
            }
            let name = locals(address).last()?;
            address = match self.0.get(name) {
                None => return Some(Root::Parameter(name)),
                Some(line) if line.contains(" = alloca ") => return Some(Root::Local),
                Some(line) if line.contains(" = getelementptr ") => operands(line).nth(1)?,
                Some(line) => line.split_once(" = addrspacecast ")?.1,
            };
        }
    }

    fn may_signal(&self, line: &'a str, polled: &[&'a str]) -> bool {
        let is_plain = ![
            "store atomic ",
            "store volatile ",
            "= atomicrmw ",
            "= cmpxchg ",
        ]
        .iter()
        .any(|it| line.contains(it));
        if is_plain && !line.starts_with("store ") {
            let is_built_in = |name: &str| {
                name.starts_with("__oc")
                    || name.starts_with("llvm.") && !name.starts_with("llvm.mem")
            };
            return callee(line).is_some_and(|it| !is_built_in(it));
        }
        let written = address(line).and_then(|it| self.root(it));
        polled.iter().any(|it| match (written, self.root(it)) {
            (Some(Root::Local), _) => false,
            (Some(Root::Parameter(_)), Some(Root::Parameter(_))) if !is_plain => true,
            (Some(one), Some(other)) => one == other,
            _ => true,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Root<'a> {
    Variable(&'a str),
    Parameter(&'a str),
    Local,
}
