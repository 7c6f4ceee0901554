//! Rewrites parts of a function so that their lanes take one step each, round after round.
//!
//! Each way into, out of, or back within a part becomes a number that the lane notes. A round takes
//! every lane from its noted way to its next. Those that have noted a way out wait for the rest.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::flow::{
    Block, Blocks, Flow, Function, first_kind, flood, incoming, is_phi, locals, renamed, result,
};
use super::progress::PIN;

/// Blocks that are all entered through one, and that hold no `ret`.
pub(super) struct Region {
    pub blocks: Blocks,
    /// The ways between them that end a lane's step.
    pub pauses: Vec<(usize, usize)>,
}

/// `None` if the type of a value cannot be read.
pub(super) fn in_rounds(mut function: Function, regions: &[Region]) -> Option<Function> {
    let mut ways = Vec::new();
    for (number, region) in regions.iter().enumerate() {
        ways.extend(reroute(
            &mut function,
            region,
            &format!("gpu.round{number}"),
        ));
    }
    through_memory(&mut function, &ways).map(|()| function)
}

/// Returns the blocks that note and take each way.
fn reroute(function: &mut Function, region: &Region, name: &str) -> Vec<(usize, usize)> {
    let flow = Flow::new(function);
    let (mut entries, mut exits) = (Vec::new(), Vec::new());
    for &block in &region.blocks {
        entries.extend(
            flow.predecessors[block]
                .difference(&region.blocks)
                .map(|&from| (from, block)),
        );
        exits.extend(
            flow.successors[block]
                .difference(&region.blocks)
                .map(|&to| (block, to)),
        );
    }
    let staying = entries.len() + region.pauses.len();
    let ways = entries.iter().chain(&region.pauses).chain(&exits);
    let noted = format!("ptr addrspace(5) %{name}.way");
    let mut added = Vec::new();
    let mut add = |label: String, lines: &[String]| {
        added.push(Block {
            label,
            lines: lines.to_vec(),
        })
    };
    for (way, &(from, to)) in ways.enumerate() {
        let [source, target] = [from, to].map(|it| function.blocks[it].label.clone());
        let (note, take) = (format!("{name}.note{way}"), format!("{name}.take{way}"));
        if let Some(branch) = function.blocks[from].lines.last_mut() {
            *branch = renamed(branch, |_, it| (it == target).then(|| note.clone()));
        }
        function.blocks[to].follow(&source, &take);
        let next = if way < entries.len() { "start" } else { "end" };
        add(
            note,
            &[
                format!("store i32 {way}, {noted}"),
                format!("br label %{name}.{next}"),
            ],
        );
        add(take, &[format!("br label %{target}")]);
    }
    let choose = |value: &str, ways: std::ops::Range<usize>| {
        let first = ways.start;
        let cases = ways
            .skip(1)
            .map(|way| format!("i32 {way}, label %{name}.take{way} "));
        format!(
            "switch i32 %{name}.{value}, label %{name}.take{first} [ {}]",
            String::from_iter(cases)
        )
    };
    let pin = format!("call void @{PIN}(i32 0)");
    add(
        format!("{name}.start"),
        &[
            pin.clone(),
            format!("%{name}.from = load i32, {noted}"),
            choose("from", 0..staying),
        ],
    );
    add(
        format!("{name}.end"),
        &[
            pin,
            format!("%{name}.to = load i32, {noted}"),
            format!("%{name}.stays = icmp ult i32 %{name}.to, {staying}"),
            format!("br i1 %{name}.stays, label %{name}.start, label %{name}.leave"),
        ],
    );
    let leave = match exits.len() {
        0 => "unreachable".into(),
        count => choose("to", staying..staying + count),
    };
    add(format!("{name}.leave"), &[leave]);
    let notes = (function.blocks.len()..)
        .step_by(2)
        .take(staying + exits.len());
    function.blocks.extend(added);
    (function.blocks[0].lines).insert(0, format!("%{name}.way = alloca i32, addrspace(5)"));
    notes.map(|note| (note, note + 1)).collect()
}

/// Passes each value from its block to others through a local, as it may no longer come first on
/// every way to its users. The optimiser puts it back in a register.
fn through_memory(function: &mut Function, ways: &[(usize, usize)]) -> Option<()> {
    let mut homes = HashMap::new();
    let places: HashMap<_, _> = (function.blocks.iter().map(|it| it.label.clone()))
        .zip(0..)
        .collect();
    for (place, block) in function.blocks.iter().enumerate().skip(1) {
        homes.extend(
            block
                .lines
                .iter()
                .filter_map(|it| Some((result(it)?.to_owned(), place))),
        );
    }
    // The number and the type of each value that travels, and what each block needs of them.
    let (mut slots, mut needs) = (BTreeMap::new(), BTreeSet::new());
    let mut fetched = |text: &str, place: usize, whole: Option<&str>| {
        let mut is_typed = true;
        let edited = renamed(text, |before, name| {
            homes.get(name).filter(|&&home| home != place)?;
            let kind = whole.or_else(|| kind_after(before, &text[before.len() + 1 + name.len()..]));
            is_typed &= kind.is_some();
            let count = slots.len();
            let (slot, _) = slots
                .entry(name.to_owned())
                .or_insert((count, kind?.to_owned()));
            needs.insert((place, name.to_owned()));
            Some(format!("gpu.slot{slot}.in{place}"))
        });
        is_typed.then_some(edited)
    };
    for (place, block) in function.blocks.iter_mut().enumerate() {
        for line in &mut block.lines {
            if !is_phi(line) {
                *line = fetched(line, place, None)?;
                continue;
            }
            let (kind, pairs) = incoming(line)?;
            let (mut edited, mut rerouted) = (Vec::new(), BTreeSet::new());
            for pair in pairs {
                let from = locals(pair).last()?;
                // The cases of a `switch` that went here now share one way.
                if !from.starts_with("gpu.round") || rerouted.insert(from) {
                    edited.push(fetched(pair, *places.get(from)?, Some(kind))?);
                }
            }
            *line = format!("%{} = phi {kind} {}", result(line)?, edited.join(", "));
        }
    }
    // What a lane will not need again is dropped at each way. It would hold a register for all rounds.
    let mut flow = Flow::new(function);
    for &(note, take) in ways {
        flow.predecessors[take] = [note].into();
    }
    let mut users = BTreeMap::<_, Blocks>::new();
    for (place, name) in &needs {
        users.entry(name).or_default().insert(*place);
    }
    for (name, users) in users {
        let needed = flood(&flow.predecessors, &users, |it| it != homes[name]);
        let (kept, dropped): (Vec<&_>, Vec<&_>) =
            ways.iter().partition(|(_, take)| needed.contains(take));
        let (slot, kind) = &slots[name];
        for &(note, _) in dropped.into_iter().filter(|_| !kept.is_empty()) {
            (function.blocks[note].lines).insert(
                0,
                format!("store {kind} poison, ptr addrspace(5) %gpu.slot{slot}"),
            );
        }
    }
    for (place, name) in needs {
        let ((slot, kind), lines) = (&slots[&name], &mut function.blocks[place].lines);
        let load =
            format!("%gpu.slot{slot}.in{place} = load {kind}, ptr addrspace(5) %gpu.slot{slot}");
        lines.insert(lines.iter().take_while(|it| is_phi(it)).count(), load);
    }
    for (name, (slot, kind)) in slots {
        let lines = &mut function.blocks[homes[&name]].lines;
        lines.insert(
            lines.len() - 1,
            format!("store {kind} %{name}, ptr addrspace(5) %gpu.slot{slot}"),
        );
        (function.blocks[0].lines)
            .insert(0, format!("%gpu.slot{slot} = alloca {kind}, addrspace(5)"));
    }
    Some(())
}

/// The type of the value that stands between these two parts of an instruction.
fn kind_after<'a>(before: &'a str, after: &str) -> Option<&'a str> {
    if after.starts_with('(') {
        return Some("ptr");
    }
    let before = before.split_once(" = ").map_or(before, |(_, rest)| rest);
    let mut depth = 0;
    let starts_operand = |c: char| {
        depth += i32::from(")]}>".contains(c)) - i32::from("([{<".contains(c));
        depth < 0 || c == ',' && depth == 0
    };
    // The second operand of a sum or a comparison has no type of its own.
    first_kind(before.rsplit(starts_operand).next()?).or_else(|| first_kind(before))
}
