//! Keeps LLVM 22 from losing a value where branches join, in AMD code.
//!
//! Its StructurizeCFG hoists an instruction that costs nothing out of an `else`, and then takes that
//! block to be one side of a plain `if`. After a `switch` or an `||`, some lanes get another arm's value.
//! No option turns this off. Here, in optimised IR, each such value passes a `select` that costs one
//! instruction, on a condition that always holds.

use std::collections::HashMap;

use super::flow::{Blocks, Flow, Function, incoming, is_phi, locals, result};
use super::functions::{callee, rewritten};

pub(crate) fn guard_joins(module: &str) -> String {
    rewritten(module, |text| {
        text.contains(" = phi ").then(|| guarded(text))?
    })
}

fn guarded(text: &str) -> Option<String> {
    let mut function = Function::new(text);
    let flow = Flow::new(&function);
    let all = flow.all();
    let made: HashMap<_, _> = (function.lines(&all))
        .filter_map(|(block, line)| Some((result(line)?.to_owned(), (block, is_free(line)))))
        .collect();
    let mut count = 0;
    for (arm, join) in risky_arms(&function, &flow) {
        let (label, mut guards) = (function.blocks[arm].label.clone(), Vec::new());
        let phis = function.blocks[join].lines.iter_mut();
        for line in phis.take_while(|line| is_phi(line)) {
            let (kind, pairs) = incoming(line)?;
            let pair = pairs
                .into_iter()
                .find(|pair| locals(pair).last() == Some(&label))?;
            let Some(value) = locals(pair).next().filter(|_| pair.starts_with("[ %")) else {
                continue;
            };
            // The back end makes more that are free: it unpacks parameters, and takes vectors apart.
            let may_be_hoisted =
                |&(block, is_free): &_| is_free || block != arm && kind.starts_with('<');
            if made.get(value).is_none_or(may_be_hoisted) {
                count += 1;
                guards.push(format!(
                    "%gpu.join{count} = select i1 %gpu.always, {kind} %{value}, {kind} zeroinitializer"
                ));
                *line = line.replacen(pair, &format!("[ %gpu.join{count}, %{label} ]"), 1);
            }
        }
        let lines = &mut function.blocks[arm].lines;
        lines.splice(lines.len() - 1..lines.len() - 1, guards);
    }
    let lines = &mut function.blocks[0].lines;
    let always = [
        r#"%gpu.one = call i32 asm "", "=s,0"(i32 1) nounwind memory(none)"#,
        "%gpu.always = icmp ne i32 %gpu.one, 0",
    ];
    lines.splice(lines.len() - 1..lines.len() - 1, always.map(String::from));
    (count > 0).then(|| function.to_string())
}

/// Each block that a choice leads to, with the only one that follows it, unless it is a side of a plain `if`.
fn risky_arms(function: &Function, flow: &Flow) -> Vec<(usize, usize)> {
    let only = |blocks: &Blocks| blocks.first().copied().filter(|_| blocks.len() == 1);
    let arms =
        (1..function.blocks.len()).filter_map(|arm| Some((arm, only(&flow.successors[arm])?)));
    let is_risky = |&(arm, join): &(usize, usize)| {
        let is_plain = only(&flow.predecessors[arm]).is_some_and(|fork| {
            let is_side = |&side: &usize| {
                side == fork
                    || only(&flow.predecessors[side]) == Some(fork)
                        && flow.successors[side].len() == 1
            };
            function.blocks[fork].branch().starts_with("br ")
                && flow.predecessors[join].iter().all(is_side)
        });
        !is_plain
            && flow.predecessors[arm]
                .iter()
                .any(|&fork| flow.successors[fork].len() > 1)
    };
    arms.filter(is_risky).collect()
}

/// Whether the instruction may need no machine code.
fn is_free(line: &str) -> bool {
    const FREE: &str = "zext sext trunc fpext bitcast ptrtoint inttoptr addrspacecast getelementptr freeze fneg \
        extractelement insertelement shufflevector extractvalue insertvalue";
    let operation = line
        .split_once(" = ")
        .and_then(|(_, rest)| rest.split(' ').next());
    FREE.split_whitespace().any(|it| Some(it) == operation)
        || callee(line).is_some_and(|name| {
            [".fabs.", ".id.", ".ptr"]
                .iter()
                .any(|it| name.contains(it))
        })
}
