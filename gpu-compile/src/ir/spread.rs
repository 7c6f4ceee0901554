//! Gives a kernel that waits a wavefront for each warp, on AMD GPUs.
//!
//! The two warps of a 64-lane wavefront share a program counter, so one that waits for the other
//! never ends. A second form of the kernel, `SYMBOL.spread`, is launched with blocks twice as wide, and the
//! upper half of each wavefront leaves at once. `gpu/target/amdgcn.h` renumbers the threads.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::functions::{Functions, attributes, call, callee};
use super::{globals, operands};

pub(super) const SUFFIX: &str = ".spread";
/// It returns false, and its copy true. Only 64-lane targets have it.
const FLAG: &str = "__gpu_is_spread";
/// In a shuffle that may reach across the whole wavefront.
const CROSSES: &str = "; crosses warps";

/// Whether the kernel, among these optimised functions, means the same in its second form.
pub(super) fn is_possible(optimised: &Functions, kernel: &str) -> bool {
    // What a pointer leads to would still number the threads in the old way.
    let is_indirect =
        |line: &str| call(line).is_some_and(|it| !it.contains(" asm ")) && callee(line).is_none();
    let is_obstacle = |text: &&str| text.contains(CROSSES) || text.lines().any(is_indirect);
    !optimised.reach([kernel]).0.values().any(is_obstacle)
}

/// The module with a second form of these kernels, if its wavefronts have 64 lanes.
pub(super) fn spread(module: String, kernels: &BTreeSet<&str>) -> String {
    let functions = Functions::new(&module);
    if kernels.is_empty() || !functions.0.contains_key(FLAG) {
        return module;
    }
    let Functions(copied) = functions.reach(kernels.iter().copied().chain(["__gpu_is_spare"]));
    let mut copies = String::new();
    for (&name, &text) in &copied {
        let mut pieces = text.split('@');
        let mut copy = pieces.next().unwrap_or_default().to_owned();
        for (piece, named) in pieces.zip(globals(text)) {
            let suffixed = format!(
                "{named}{}",
                if copied.contains_key(named) {
                    SUFFIX
                } else {
                    ""
                }
            );
            let _ = write!(copy, "@{}", piece.replacen(named, &suffixed, 1));
        }
        let (head, body) = copy.split_once('\n').unwrap_or_default();
        let head = head.replace(" comdat ", " ");
        let (head, body) = match name {
            FLAG => (head, "  ret i1 true\n}".to_owned()),
            _ if kernels.contains(name) => {
                (with_doubled_bound(&head, &module), with_guard(&head, body))
            }
            _ => (head, body.to_owned()),
        };
        let _ = writeln!(copies, "{head}\n{body}");
    }
    format!("{module}{copies}")
}

/// A kernel's first line, with its attributes spelled out and room for twice the threads.
fn with_doubled_bound(head: &str, module: &str) -> String {
    const BOUND: &str = "\"amdgpu-flat-work-group-size\"=\"1,";
    let doubled = || {
        let (before, rest) = head.rsplit_once(" #")?;
        let (_, after) = rest.split_once(' ')?;
        let (others, rest) = attributes(head, module)?.split_once(BOUND)?;
        let (threads, rest) = rest.split_once('"')?;
        let threads = (2 * threads.parse::<u32>().ok()?).min(1024);
        Some(format!("{before}{others}{BOUND}{threads}\"{rest}{after}"))
    };
    doubled().unwrap_or_else(|| head.to_owned())
}

/// A kernel's body, which spare lanes leave at once.
fn with_guard(head: &str, body: &str) -> String {
    // Variables count as fixed only in the first block, so that is split after them.
    let is_start = |line: &&str| line.contains(" = alloca ") || line.ends_with(':');
    let (start, rest) = body.split_at(
        body.lines()
            .take_while(is_start)
            .map(|line| line.len() + 1)
            .sum(),
    );
    let parameters = head
        .split_once(SUFFIX)
        .and_then(|split| split.1.split_once('('))
        .map_or("", |split| split.1);
    let numbered = operands(parameters)
        .filter(|parameter| parameter.contains(" %"))
        .count()
        .to_string();
    let first = start
        .lines()
        .next()
        .and_then(|line| line.strip_suffix(':'))
        .unwrap_or(&numbered);
    format!(
        "{start}  %gpu.spare = call i1 @__gpu_is_spare{SUFFIX}()\n  br i1 %gpu.spare, label %gpu.leave, label %gpu.stay\n\
         gpu.leave:\n  ret void\ngpu.stay:\n{}",
        rest.replace(&format!(", %{first} ]"), ", %gpu.stay ]")
    )
}
