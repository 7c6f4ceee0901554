//! Lets waits end on AMD GPUs, where all lanes of a wavefront share one program counter.
//!
//! Only kernels that wait are changed. `spread` gives each of their warps a wavefront, and `turns`
//! lets a lane that waits give way to the others of its wavefront.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::flow::result;
use super::functions::{Functions, callee};
use super::{spread, turns, waits, with_attribute};
use crate::Result;

/// It costs nothing, and the optimiser may neither copy it nor move it past a branch.
pub(super) const PIN: &str = "llvm.amdgcn.sched.barrier";

/// The module with its waiting kernels made to end. It is unchanged unless it is for AMD.
/// `optimise` is given IR, and returns it optimised.
pub(crate) fn ensure_progress(
    module: String,
    optimise: impl Fn(&str) -> Result<Vec<u8>>,
) -> Result<String> {
    let optimise = |module: &str, kernels: &BTreeSet<&str>| {
        let optimised = optimise(&laid_open(module, kernels));
        optimised.map(|text| String::from_utf8_lossy(&text).into_owned())
    };
    let functions = Functions::new(&module);
    let mut kernels = functions.leading_to(waits::polls);
    let head = |name| functions.0[name].lines().next().unwrap_or_default();
    kernels.retain(|&name| head(name).contains(" amdgpu_kernel "));
    if kernels.is_empty() {
        return Ok(module);
    }
    let optimised = optimise(&module, &kernels)?;
    let optimised = Functions::new(&optimised);
    kernels.retain(|&name| optimised.reach([name]).0.into_values().any(waits::has_wait));
    if kernels.is_empty() {
        return Ok(module);
    }

    let pinned = with_pins(&module, &functions.reach(kernels.iter().copied()));
    let spreadable =
        (kernels.iter().copied()).filter(|&name| spread::is_possible(&optimised, name));
    let spread = spread::spread(pinned, &spreadable.collect());
    let copies: Vec<_> = (kernels
        .iter()
        .map(|name| format!("{name}{}", spread::SUFFIX)))
    .collect();
    let kernels = (kernels.iter().copied()).chain(copies.iter().map(String::as_str));
    let optimised = optimise(&spread, &kernels.collect())?;
    Ok(turns::take_turns(&optimised).unwrap_or(spread))
}

/// Has whatever polls inlined into these kernels. ROCm's functions stay calls, to be told from the source's.
fn laid_open(module: &str, kernels: &BTreeSet<&str>) -> String {
    let reached = Functions::new(module).reach(kernels.iter().copied());
    let polling = reached.leading_to(waits::polls);
    reached.edited(module, |line| match callee(line)? {
        name if name.starts_with("__ockl_") => with_attribute(line, "noinline"),
        name if polling.contains(name) => with_attribute(line, "alwaysinline"),
        _ => None,
    })
}

/// Makes the lanes meet at the end of each trip of the functions' loops, and gives each warp call a
/// user on the spot. Otherwise the optimiser moves a lock's release, or an earlier shuffle, to just after
/// the loop that takes the lock, where its holder would wait for the lanes that want it.
fn with_pins(module: &str, functions: &Functions) -> String {
    let mut pinned = functions.edited(module, |line| {
        if line.starts_with("  br ") && line.contains("!llvm.loop") {
            return Some(format!("  call void @{PIN}(i32 0)\n{line}"));
        }
        let kind = match callee(line)?.strip_prefix("llvm.amdgcn.")? {
            "ds.bpermute" | "ballot.i32" => "i32",
            "ballot.i64" => "i64",
            _ => return None,
        };
        let value = result(line.trim_start())?;
        Some(format!(
            "{line}\n  call void asm sideeffect \"\", \"v\"({kind} %{value})"
        ))
    });
    declare_pin(&mut pinned);
    pinned
}

pub(super) fn declare_pin(module: &mut String) {
    if !module.contains(&format!("declare void @{PIN}(")) {
        let _ = writeln!(module, "declare void @{PIN}(i32)");
    }
}
