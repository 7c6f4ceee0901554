//! Lets waits end on AMD GPUs, above all by giving a kernel that waits a wavefront for each warp.
//!
//! The two warps of a 64-lane wavefront share a program counter, so one that waits for the other
//! never ends. A second form of the kernel, `SYMBOL.spread`, is launched with blocks twice as wide, and the
//! upper half of each wavefront leaves at once. `gpu/target/amdgcn.h` renumbers the threads.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::{globals, operands, waits};
use crate::Result;

const SUFFIX: &str = ".spread";
/// It returns false, and its copy true. Only 64-lane targets have it.
const FLAG: &str = "__gpu_is_spread";
/// In a shuffle that may reach across the whole wavefront.
const CROSSES: &str = "; crosses warps";

/// The text of each function that the module defines.
struct Functions<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Functions<'a> {
    fn new(module: &'a str) -> Self {
        let definitions = module.match_indices("\ndefine ").filter_map(|(at, _)| {
            let text = &module[at + 1..];
            Some((globals(text).next()?, &text[..text.find("\n}")? + 2]))
        });
        Self(definitions.collect())
    }

    /// These functions, and those that they name. ROCm's own wait only for the host.
    fn reach(&self, roots: impl IntoIterator<Item = &'a str>) -> BTreeMap<&'a str, &'a str> {
        let (mut reached, mut pending) = (BTreeMap::new(), Vec::from_iter(roots));
        while let Some(name) = pending.pop() {
            if let Some(&text) = self.0.get(name).filter(|_| !name.starts_with("__oc"))
                && reached.insert(name, text).is_none()
            {
                pending.extend(globals(text));
            }
        }
        reached
    }

    fn waits(&self, kernel: &'a str) -> bool {
        let reached = self.reach([kernel]);
        let calls_poll = |line: &str| {
            let callee = globals(line)
                .next()
                .and_then(|name| reached.get_key_value(name));
            line.contains("call ")
                && self
                    .reach(callee.map(|callee| *callee.0))
                    .values()
                    .any(|text| text.lines().any(waits::polls))
        };
        reached
            .values()
            .any(|text| waits::has_wait(text, &calls_poll))
    }

    fn can_spread(&self, kernel: &'a str) -> bool {
        // What a pointer leads to would still number the threads in the old way.
        let is_indirect = |line: &str| {
            line.split_once("call ")
                .is_some_and(|(_, call)| !call.contains('@') && !call.contains(" asm "))
        };
        let is_obstacle = |text: &&str| text.contains(CROSSES) || text.lines().any(is_indirect);
        !self.reach([kernel]).values().any(is_obstacle)
    }
}

/// Makes the lanes meet at the end of each trip of the functions' loops. Otherwise the optimiser
/// moves what a lock's holder does out of the loop, where it would wait for those that want the lock.
fn with_meetings(module: &str, functions: &BTreeMap<&str, &str>) -> String {
    const MEET: &str = "void @llvm.amdgcn.wave.barrier()";
    let (mut edited, mut is_chosen) = (String::new(), false);
    for line in module.lines() {
        if line.starts_with("define ") {
            is_chosen = globals(line)
                .next()
                .is_some_and(|name| functions.contains_key(name));
        } else if is_chosen && line.starts_with("  br ") && line.contains("!llvm.loop") {
            let _ = writeln!(edited, "  call {MEET}");
        }
        edited.extend([line, "\n"]);
    }
    if !module.contains(MEET) {
        let _ = writeln!(edited, "declare {MEET}");
    }
    edited
}

/// The module with its waiting kernels made to end. It is unchanged unless it is for AMD.
/// `optimise` is given IR, and returns it optimised.
pub(crate) fn spread(
    module: String,
    optimise: impl FnOnce(&str) -> Result<Vec<u8>>,
) -> Result<String> {
    let functions = Functions::new(&module);
    let is_kernel = |text: &str| {
        text.lines()
            .next()
            .is_some_and(|line| line.contains(" amdgpu_kernel "))
    };
    let kernels = functions
        .0
        .iter()
        .filter(|(_, text)| is_kernel(text))
        .map(|(&name, _)| name);
    let mut kernels: BTreeSet<_> = kernels.collect();
    let polls = functions
        .reach(kernels.iter().copied())
        .values()
        .any(|text| text.lines().any(waits::polls));
    if !polls {
        return Ok(module);
    }
    // ROCm's functions must stay calls, to be told from the source's.
    let apart =
        module.lines().map(
            |line| match line.starts_with("define ") && line.contains("@__ockl_") {
                true => line.rfind(" #").map_or_else(
                    || line.to_owned(),
                    |at| format!("{} noinline {{", &line[..at]),
                ),
                false => line.to_owned(),
            },
        );
    let optimised = optimise(&apart.collect::<Vec<_>>().join("\n"))?;
    let optimised = String::from_utf8_lossy(&optimised);
    let optimised = Functions::new(&optimised);
    kernels.retain(|kernel| optimised.waits(kernel));
    let module = with_meetings(&module, &functions.reach(kernels.iter().copied()));
    kernels.retain(|kernel| optimised.can_spread(kernel) && functions.0.contains_key(FLAG));
    if kernels.is_empty() {
        return Ok(module);
    }

    let functions = Functions::new(&module);
    let copied = functions.reach(kernels.iter().copied().chain(["__gpu_is_spare"]));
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
    Ok(format!("{module}{copies}"))
}

/// A kernel's first line, with its attributes spelled out and room for twice the threads.
fn with_doubled_bound(head: &str, module: &str) -> String {
    const BOUND: &str = "\"amdgpu-flat-work-group-size\"=\"1,";
    let doubled = || {
        let (before, rest) = head.rsplit_once(" #")?;
        let (group, after) = rest.split_once(' ')?;
        let attributes = module
            .split_once(&format!("\nattributes #{group} = {{"))?
            .1
            .lines()
            .next()?
            .strip_suffix('}')?;
        let (others, rest) = attributes.split_once(BOUND)?;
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
