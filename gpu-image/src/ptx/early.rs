//! Lets kernels start before the ones that they depend on have finished, on sm_90 and later.
//!
//! A kernel is given `griddepcontrol.wait` ahead of its first access to memory, so it is the launch
//! alone that overlaps. The instruction does nothing in an ordinary launch. No line is added, so the
//! driver's messages keep their numbers.

use std::ops::Range;

use super::body::Body;
use super::effects::{Reach, reach};
use super::lexer::{Lexer, Token};
use crate::NvidiaArch;

/// A range of the text, and what takes its place.
pub(super) type Edit = (Range<usize>, String);

/// Gives the module a version and a target that have the instructions.
pub(super) fn edit_header(text: &[u8], version: (u32, u32)) -> Option<Vec<Edit>> {
    let mut lexer = Lexer::new(text);
    let [_, (_, number), _, (Token::Name(arch), target)] = [(); 4].map(|()| {
        let start = lexer.next_position();
        (lexer.next(), start..lexer.position())
    }) else {
        return None;
    };
    // Options such as `debug` follow a comma. Before sm_70, a warp's threads were scheduled otherwise.
    let sm = NvidiaArch::parse(arch)?.sm();
    let (major, minor) = version.max((7, 8));
    let edits = [
        Some((number, format!("{major}.{minor}"))),
        (sm < 90).then(|| (target, "sm_90".to_owned())),
    ];
    (sm >= 70 && !lexer.eat(b',')).then(|| edits.into_iter().flatten().collect())
}

/// `None` for a kernel that is to stay as it is. A grid of up to `few_blocks` lets its dependents
/// start at once. Behind a larger one, they would take the room that its own blocks need.
pub(super) fn edit_kernel(body: &Body<'_>, few_blocks: u32) -> Option<Vec<Edit>> {
    let all = &body.instructions;
    // Kernels that feed tensor cores from shared memory are tuned too finely to touch, and are too long to gain.
    let is_tuned = |opcode| matches!(opcode, "ldmatrix" | "wmma" | "cp");
    if (all.iter()).any(|it| reach(it) == Reach::Unknown || is_tuned(it.opcode)) {
        return None;
    }
    // Every thread must wait, or else the grid could end before the grids that it follows.
    let first = all.iter().find(|it| {
        let leaves = matches!(it.opcode, "bra" | "brx" | "ret" | "exit" | "trap" | "call");
        leaves || it.is_labelled || it.guard.is_some() || reach(it) != Reach::Nothing
    })?;
    let release = format!(
        "{{ .reg .b32 %gpu_core_<3>; .reg .pred %gpu_core_few; mov.u32 %gpu_core_0, %nctaid.x; \
         mov.u32 %gpu_core_1, %nctaid.y; mov.u32 %gpu_core_2, %nctaid.z; \
         mul.lo.u32 %gpu_core_0, %gpu_core_0, %gpu_core_1; mul.lo.u32 %gpu_core_0, %gpu_core_0, %gpu_core_2; \
         setp.le.u32 %gpu_core_few, %gpu_core_0, {few_blocks}; \
         @%gpu_core_few griddepcontrol.launch_dependents; }} "
    );
    let mut edits = vec![
        (all[0].start..all[0].start, release),
        (first.start..first.start, "griddepcontrol.wait; ".to_owned()),
    ];
    // The assembler may move a load of what it takes for constant to before the wait.
    let loads = all.iter().filter(|it| it.opcode == "ld");
    let constant = (loads.flat_map(|it| &it.modifiers)).filter(|(name, _)| *name == ".nc");
    edits.extend(constant.map(|(name, at)| (*at..at + name.len(), String::new())));
    Some(edits)
}

/// The edits must not overlap. Those at one place keep their order.
pub(super) fn apply(text: &[u8], mut edits: Vec<Edit>) -> Vec<u8> {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut edited, mut done) = (Vec::with_capacity(text.len()), 0);
    for (range, new) in edits {
        edited.extend_from_slice(&text[done..range.start]);
        edited.extend_from_slice(new.as_bytes());
        done = range.end;
    }
    edited.extend_from_slice(&text[done..]);
    edited
}
