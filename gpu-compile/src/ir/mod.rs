//! Edits clang's LLVM IR, before it is optimised, so that it means what nvcc's would.
//!
//! By then macros, aliases and templates are gone, so no spelling can escape. New values have
//! names, which leaves the numbering of the others as it is.

mod arithmetic;
mod flow;
mod functions;
mod joins;
mod progress;
mod rounds;
mod spread;
mod turns;
mod waits;

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

pub(crate) use joins::guard_joins;
pub(crate) use progress::ensure_progress;

/// The options that make clang print what `adapt` takes.
pub(crate) const OPTIONS: [&str; 11] = [
    "-S",
    "-emit-llvm",
    "-Xclang",
    "-disable-llvm-passes",
    // Otherwise passing an unset value, as most lanes do to a broadcast, counts as unreachable.
    "-Xclang",
    "-no-enable-noundef-analysis",
    "-fno-strict-float-cast-overflow",
    // These mark where a function ends with no `return`.
    "-Xclang",
    "-fsanitize=return",
    "-Xclang",
    "-fsanitize-trap=return",
];
/// These keep clang from optimising IR that it is given.
pub(crate) const AS_IT_IS: [&str; 2] = ["-Xclang", "-disable-llvm-passes"];
/// With an index after it, names the pointer to a requested instantiation.
pub(crate) const INSTANCE: &str = "__gpu_instance_";
const MARK: &str = "__hip_cuid_";
const PARTS_MARK: &str = "__hip_cuid_part";
/// `cpu/lockstep.h` defines it.
const VOLATILE_HOOK: &str = "@__gpu_volatile(";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Machine {
    Cpu,
    Nvidia,
    Amd,
}

pub(crate) fn adapt(module: &str, machine: Machine) -> String {
    let used = module
        .lines()
        .filter(|line| line.starts_with("@llvm.") && line.contains(".used = "));
    let used: HashSet<_> = used.flat_map(globals).collect();
    let hooked = machine == Machine::Cpu && module.contains(VOLATILE_HOOK);
    let hides_dots = machine == Machine::Amd && !arithmetic::asks_for_dots(module);
    let mut output = String::with_capacity(module.len() + module.len() / 4);
    let (mut vendors, mut locals, mut intrinsics) = (false, HashSet::new(), BTreeSet::new());
    let (mut lines, mut definition) = (module.lines(), "");
    while let Some(line) = lines.next() {
        let mut edited = None;
        if line.starts_with("define ") {
            let name = globals(line).next().unwrap_or_default();
            // ROCm's own library is written for the instructions as they are.
            vendors = name.starts_with("__oc");
            locals.clear();
            definition = line;
            edited = (machine != Machine::Cpu && !used.contains(name)).then(|| internal(line));
        } else if line.starts_with("source_filename") {
            continue;
        } else if line.starts_with('@') && machine != Machine::Cpu {
            if line[1..].starts_with(INSTANCE) {
                continue;
            }
            edited = internal_table(line, &used).or_else(|| exported(line, &used, machine));
        } else if line.starts_with("attributes #") && hides_dots {
            edited = arithmetic::without_found_dots(line);
        } else if line.starts_with("  call void @llvm.ubsantrap(") {
            // What follows says that this place cannot be reached.
            lines.next();
            edited = Some(return_anything(definition));
        } else if line.starts_with("  ") && !vendors {
            locals.extend(line.split_once(" = alloca ").map(|(name, _)| name.trim()));
            edited = arithmetic::define(line, machine, &mut intrinsics).or_else(|| match machine {
                Machine::Cpu => hooked.then(|| hook_volatile(line, &locals))?,
                _ => unmerged(line),
            });
        }
        output.extend([edited.as_deref().unwrap_or(line), "\n"]);
    }
    for (name, declaration) in intrinsics {
        if !module.contains(&format!("@{name}(")) {
            let _ = writeln!(output, "{declaration}");
        }
    }
    marked(output, MARK)
}

/// Lets linked sources share the variable by which clang marks each.
pub(crate) fn linkable(module: &str) -> String {
    let marked = marked(module.to_owned(), PARTS_MARK);
    marked.replace(
        &format!("@{PARTS_MARK} = "),
        &format!("@{PARTS_MARK} = weak "),
    )
}

/// Renames that variable, which some releases of hiprtc name after a temporary folder.
fn marked(module: String, mark: &str) -> String {
    let own = globals(&module).find(|name| name.starts_with(MARK) && *name != PARTS_MARK);
    match own {
        Some(own) => module.replace(&format!("@{own}"), &format!("@{mark}")),
        None => module,
    }
}

/// Two of the GPUs that its functions were compiled for, if there are several.
pub(crate) fn two_processors(module: &str) -> Option<(&str, &str)> {
    let after = module.split("\"target-cpu\"=\"").skip(1);
    let mut names = after.filter_map(|rest| rest.split('"').next());
    let first = names.next()?;
    Some((first, names.find(|name| *name != first)?))
}

/// The index and the symbol of each requested instantiation.
pub(crate) fn instances(module: &str) -> impl Iterator<Item = (usize, &str)> {
    module
        .lines()
        .filter(|line| line.starts_with('@'))
        .filter_map(|line| {
            let mut names = globals(line);
            Some((
                names.next()?.strip_prefix(INSTANCE)?.parse().ok()?,
                names.next()?,
            ))
        })
}

/// The functions and variables that a line names.
fn globals(line: &str) -> impl Iterator<Item = &str> {
    line.split('@')
        .skip(1)
        .map(|rest| match rest.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next().unwrap_or(quoted),
            None => rest.split([' ', ',', '(', ')', ']']).next().unwrap_or(rest),
        })
}

/// Splits at the commas that no bracket encloses.
fn operands(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let separates = move |c: char| {
        depth += i32::from("([{<".contains(c)) - i32::from(")]}>".contains(c));
        c == ',' && depth == 0
    };
    text.split(separates).map(str::trim)
}

/// nvcc only warns of a missing return value, and the caller goes on.
fn return_anything(definition: &str) -> String {
    let head = definition.split(" @").next().unwrap_or_default();
    let mut depth = 0;
    let starts_type = |c: char| {
        depth += i32::from(")]}>".contains(c)) - i32::from("([{<".contains(c));
        c == ' ' && depth == 0
    };
    match head.rsplit(starts_type).next().unwrap_or_default() {
        "void" => "  ret void".into(),
        // A reference may be neither null nor misaligned.
        "ptr" => "  ret ptr inttoptr (i64 4096 to ptr)".into(),
        other => format!("  ret {other} zeroinitializer"),
    }
}

/// Lets a function that no kernel reaches go, with whatever it lacks.
fn internal(definition: &str) -> String {
    match definition.contains("_kernel ") {
        true => definition.to_owned(),
        false => format!("define internal {}", without_linkage(definition)),
    }
}

/// The same for a class's tables of virtual functions, and for the second name of a destructor.
fn internal_table(line: &str, used: &HashSet<&str>) -> Option<String> {
    let (name, rest) = line.split_once(" = ")?;
    let rest = without_linkage(rest);
    let is_table = name.starts_with("@_ZT") && !rest.starts_with("extern");
    let is_alias = rest
        .trim_start_matches("unnamed_addr ")
        .starts_with("alias ");
    ((is_table || is_alias) && !used.contains(&name[1..]))
        .then(|| format!("{name} = internal {rest}"))
}

fn without_linkage(text: &str) -> String {
    const LINKAGE: &str = "define internal private linkonce_odr weak_odr weak linkonce available_externally dso_local hidden protected";
    let words = text.split(' ');
    let rest = words.skip_while(|word| LINKAGE.split(' ').any(|known| known == *word));
    rest.collect::<Vec<_>>().join(" ")
}

/// Lets the host find a `static` variable, and stops the optimiser from trusting its first value.
fn exported(line: &str, used: &HashSet<&str>, machine: Machine) -> Option<String> {
    let (name, rest) = line.split_once(" = internal ")?;
    let (space, rest) = rest.split_once(' ')?;
    let rest = rest.strip_prefix("externally_initialized ").unwrap_or(rest);
    let is_variable = match space {
        "addrspace(1)" => rest.starts_with("global "),
        // Tables are here too, but only `__constant__` marks one as used.
        "addrspace(4)" => used.contains(&name[1..]),
        _ => false,
    };
    // A dot means that a linked source has one of the same name.
    let is_local = name.starts_with("@_ZZ") || name.contains('.') || !name.starts_with("@_Z");
    let visibility = if machine == Machine::Amd {
        "protected "
    } else {
        ""
    };
    (is_variable && !is_local)
        .then(|| format!("{name} = {visibility}{space} externally_initialized {rest}"))
}

/// Two branches that each end in the same warp call must not come to share it, as their lanes would.
fn unmerged(line: &str) -> Option<String> {
    const WARP: [&str; 7] = [
        "ballot",
        "bpermute",
        "wave.barrier",
        "nvvm.vote",
        "nvvm.shfl",
        "nvvm.bar.warp",
        "activemask",
    ];
    let is_call = line.trim_start().starts_with("call ") || line.contains(" = call ");
    let matters =
        is_call && (!line.contains("@llvm.") || WARP.iter().any(|name| line.contains(name)));
    matters.then(|| with_attribute(line, "nomerge"))?
}

/// A call with one more attribute, unless it has an operand bundle.
fn with_attribute(call: &str, attribute: &str) -> Option<String> {
    let (before, after) = call.rsplit_once(')')?;
    (!call.ends_with(']')).then(|| format!("{before}) {attribute}{after}"))
}

/// Lets a warp's lanes meet before each read of volatile memory, and around each write.
fn hook_volatile(line: &str, locals: &HashSet<&str>) -> Option<String> {
    // The steps of `cpu/abi.h`.
    const READ: u32 = 0;
    const WRITE: u32 = 2;
    const WRITTEN: u32 = 3;
    let call = |step: u32| format!("  call void {VOLATILE_HOOK}i32 {step})\n");
    let is_local = |rest| {
        operands(rest)
            .nth(1)
            .is_some_and(|typed| locals.contains(typed.trim_start_matches("ptr ")))
    };
    if let Some((_, rest)) = line.split_once(" = load volatile ") {
        return (!is_local(rest)).then(|| call(READ) + line);
    }
    let writes = match line.strip_prefix("  store volatile ") {
        Some(rest) => !is_local(rest),
        None => line.contains("@llvm.memcpy") && line.contains("i1 true)"),
    };
    writes.then(|| format!("{}{line}\n{}", call(WRITE), call(WRITTEN)))
}
