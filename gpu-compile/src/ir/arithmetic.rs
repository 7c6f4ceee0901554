//! Gives shifts, divisions and conversions the results that NVIDIA's instructions have where C++
//! has none. `cpu/edges.h` does the same for g++.

use std::collections::BTreeSet;

use super::{Machine, operands};

/// The names and declarations of the intrinsics that new code calls.
type Intrinsics = BTreeSet<(String, String)>;

/// What replaces the instruction, if it has an edge.
pub(super) fn define(line: &str, machine: Machine, intrinsics: &mut Intrinsics) -> Option<String> {
    let (result, rest) = line.trim_start().split_once(" = ")?;
    let (operation, rest) = rest.split_once(' ')?;
    let t = format!(
        "%gpu.{}",
        result
            .strip_prefix('%')
            .filter(|name| !name.starts_with('"'))?
    );
    let steps = match operation {
        "shl" | "lshr" | "ashr" | "sdiv" | "udiv" | "srem" | "urem" => {
            let rest = ["nuw ", "nsw ", "exact "]
                .iter()
                .fold(rest, |rest, flag| rest.trim_start_matches(flag));
            let (ty, rest) = rest.split_once(' ')?;
            let bits: u32 = ty.strip_prefix('i')?.parse().ok()?;
            let mut operands = operands(rest);
            let (a, b) = (operands.next()?, operands.next()?);
            let constant = b.parse::<i128>().ok();
            match operation.contains("sh") {
                true if constant.is_some_and(|count| (0..bits.into()).contains(&count)) => {
                    return None;
                }
                true => shift(&t, operation, bits, a, b),
                false if constant.is_some_and(|divisor| divisor != 0 && divisor != -1) => {
                    return None;
                }
                false if machine == Machine::Nvidia && matches!(bits, 32 | 64) => {
                    divide_on_nvidia(&t, operation, bits, (a, b), intrinsics)
                }
                false => divide(&t, operation, bits, a, b),
            }
        }
        "call" => convert(&t, rest, intrinsics)?,
        _ => return None,
    };
    let (last, steps) = steps.split_last()?;
    let steps: String = steps.iter().map(|step| format!("  {step}\n")).collect();
    Some(format!("{steps}  {result} = {last}"))
}

/// The count is its low 32 bits. From the width on, every bit is shifted out.
fn shift(t: &str, operation: &str, bits: u32, a: &str, b: &str) -> Vec<String> {
    let ty = format!("i{bits}");
    let mut steps = vec![
        format!(
            "{t}.count = and {ty} {b}, {}",
            if bits > 32 { "4294967295" } else { "-1" }
        ),
        format!("{t}.fits = icmp ult {ty} {t}.count, {bits}"),
    ];
    steps.extend(match operation {
        "ashr" => [
            format!(
                "{t}.by = select i1 {t}.fits, {ty} {t}.count, {ty} {}",
                bits - 1
            ),
            format!("ashr {ty} {a}, {t}.by"),
        ],
        _ => [
            format!("{t}.shifted = {operation} {ty} {a}, {t}.count"),
            format!("select i1 {t}.fits, {ty} {t}.shifted, {ty} 0"),
        ],
    });
    steps
}

/// By zero, quotient and remainder are all ones. NVIDIA divides in 32 bits where the operands fit.
fn divide(t: &str, operation: &str, bits: u32, a: &str, b: &str) -> Vec<String> {
    let ty = format!("i{bits}");
    let mut steps = vec![
        format!("{t}.a = freeze {ty} {a}"),
        format!("{t}.b = freeze {ty} {b}"),
        format!("{t}.zero = icmp eq {ty} {t}.b, 0"),
    ];
    // Divided by 1 instead, the lowest integer gives what it would wrap to.
    steps.extend(match operation.starts_with('s') {
        true => vec![
            format!("{t}.least = shl {ty} 1, {}", bits - 1),
            format!("{t}.lowest = icmp eq {ty} {t}.a, {t}.least"),
            format!("{t}.negates = icmp eq {ty} {t}.b, -1"),
            format!("{t}.wraps = and i1 {t}.lowest, {t}.negates"),
            format!("{t}.edge = or i1 {t}.zero, {t}.wraps"),
        ],
        false => vec![format!("{t}.edge = or i1 {t}.zero, false")],
    });
    steps.extend([
        format!("{t}.by = select i1 {t}.edge, {ty} 1, {ty} {t}.b"),
        format!("{t}.value = {operation} {ty} {t}.a, {t}.by"),
    ]);
    let mut ones = "-1".to_owned();
    if bits == 64 {
        ones = format!("{t}.ones");
        steps.push(format!("{t}.narrow = icmp ule i64 {t}.a, 4294967295"));
        steps.push(format!(
            "{ones} = select i1 {t}.narrow, i64 4294967295, i64 -1"
        ));
    }
    steps.push(format!("select i1 {t}.zero, {ty} {ones}, {ty} {t}.value"));
    steps
}

/// The instruction itself gives these results, and guards would cost registers. It is enough that
/// the optimiser learns nothing of the divisor from its use, as it would that it is not zero.
fn divide_on_nvidia(
    t: &str,
    operation: &str,
    bits: u32,
    (a, b): (&str, &str),
    intrinsics: &mut Intrinsics,
) -> Vec<String> {
    let (ty, register) = (format!("i{bits}"), if bits == 64 { 'l' } else { 'r' });
    let name = format!("llvm.is.constant.{ty}");
    intrinsics.insert((name.clone(), format!("declare i1 @{name}({ty})")));
    vec![
        format!("{t}.known = call i1 @{name}({ty} {b})"),
        format!("{t}.some = icmp ne {ty} {b}, 0"),
        format!("{t}.plain = select i1 {t}.known, i1 {t}.some, i1 false"),
        format!(
            "{t}.hidden = call {ty} asm \"\", \"={register},0\"({ty} {b}) nounwind willreturn memory(none)"
        ),
        format!("{t}.by = select i1 {t}.plain, {ty} {b}, {ty} {t}.hidden"),
        format!("{operation} {ty} {a}, {t}.by"),
    ]
}

/// Clang saturates at the target's own width, and gives 0 for NaN. NVIDIA makes narrow integers
/// from 32 bits, and gives the top bit alone for a NaN unless both types have at most 32.
fn convert(t: &str, call: &str, intrinsics: &mut Intrinsics) -> Option<Vec<String>> {
    let (name, argument) = call.split_once("@llvm.fpto")?.1.split_once('(')?;
    let [sign, "sat", to, from] = name.split('.').collect::<Vec<_>>()[..] else {
        return None;
    };
    let bits: u32 = to.strip_prefix('i')?.parse().ok()?;
    let typed = argument.rsplit_once(')')?.0;
    let (real, value) = typed.split_once(' ')?;
    let wide = bits.max(32);
    let name = format!("llvm.fpto{sign}.sat.i{wide}.{from}");
    let mut steps = vec![format!("{t}.whole = call i{wide} @{name}({typed})")];
    intrinsics.insert((name.clone(), format!("declare i{wide} @{name}({real})")));
    steps.push(match bits {
        ..32 => format!("trunc i32 {t}.whole to {to}"),
        32 if from != "f64" => return None,
        32 | 64 => format!(
            "{t}.nan = fcmp uno {typed}, {value}\n  {t}.top = shl {to} 1, {}",
            bits - 1
        ),
        _ => return None,
    });
    if bits >= 32 {
        steps.push(format!("select i1 {t}.nan, {to} {t}.top, {to} {t}.whole"));
    }
    Some(steps)
}

/// Edits a group of AMD attributes so that LLVM does not look for dot products of bytes. Up to 22 at
/// least, it makes them of 64-bit sums too, which then lose their upper half.
pub(super) fn without_found_dots(attributes: &str) -> Option<String> {
    const FEATURES: &str = "\"target-features\"=\"";
    if let Some((before, rest)) = attributes.split_once(FEATURES) {
        let (features, after) = rest.split_once('"')?;
        return Some(format!("{before}{FEATURES}{features},-dot7-insts\"{after}"));
    }
    let open = attributes.strip_suffix('}')?;
    (open.contains("\"target-cpu\"")).then(|| format!("{open}{FEATURES}-dot7-insts\" }}"))
}

/// Whether the source names an instruction that would go with those.
pub(super) fn asks_for_dots(module: &str) -> bool {
    let names = ["udot4", "udot8", "fdot2"];
    (names.iter()).any(|name| module.contains(&format!("@llvm.amdgcn.{name}(")))
}
