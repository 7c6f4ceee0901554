//! What the names in PTX stand for, and the C++ variables that hold them.
//!
//! A register whose scope closes in the same `asm` is a variable of that statement. Any other is a
//! variable of the whole function, since PTX's braces need not nest with those of C++.

use std::collections::{BTreeMap, HashMap};

#[derive(Clone)]
pub(super) struct Register {
    pub(super) variable: String,
    /// A predicate has one.
    pub(super) bits: u32,
}

impl Register {
    pub(super) fn ty(&self) -> &'static str {
        match self.bits {
            1 => "bool",
            8 => "unsigned char",
            16 => "unsigned short",
            32 => "unsigned",
            _ => "unsigned long long",
        }
    }
}

/// `r`, or `r0` to `r3` for `r<4>`.
#[derive(Clone, Copy)]
pub(super) struct Declared {
    pub(super) count: Option<u64>,
    pub(super) bits: u32,
}

#[derive(Default)]
pub(super) struct Scope {
    pub(super) registers: HashMap<String, Declared>,
}

impl Scope {
    /// The width of a register that it declares.
    pub(super) fn find(&self, name: &str) -> Option<u32> {
        if let Some(single) = self.registers.get(name).filter(|it| it.count.is_none()) {
            return Some(single.bits);
        }
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let index: u64 = name[stem.len()..].parse().ok()?;
        let declared = self.registers.get(stem)?;
        (index < declared.count?).then_some(declared.bits)
    }
}

/// The registers that have been used, and so need a variable.
#[derive(Default)]
pub(super) struct Variables(BTreeMap<String, Register>);

impl Variables {
    /// `scope` sets apart registers of one name.
    pub(super) fn get(&mut self, scope: &str, name: &str, bits: u32) -> Register {
        let plain = name
            .replace('_', "_u")
            .replace('%', "_p")
            .replace('$', "_d");
        let variable = format!("__gpu_{scope}_{bits}_{plain}");
        let register = (self.0.entry(variable.clone())).or_insert(Register { variable, bits });
        register.clone()
    }

    pub(super) fn declarations(&self) -> String {
        let each = (self.0.values()).map(|it| format!("{} {} = 0; ", it.ty(), it.variable));
        // Should this ever land in a class, the statement makes it an error and not a member.
        each.flat_map(|text| ["(void)0; ".to_owned(), text])
            .collect()
    }
}

/// The registers that pass from one statement of a function to another.
#[derive(Default)]
pub(super) struct Lasting {
    /// The latest declaration of each name. One outlives its `}`, which may be in a branch.
    pub(super) all: Scope,
    pub(super) variables: Variables,
    /// For each name, the depth of its scope while that is open.
    open: HashMap<String, usize>,
    /// The names that each open brace has declared.
    braces: Vec<Vec<String>>,
}

impl Lasting {
    pub(super) fn open(&mut self) {
        self.braces.push(Vec::new());
    }

    pub(super) fn close(&mut self) {
        for name in self.braces.pop().unwrap_or_default() {
            self.open.remove(&name);
        }
    }

    pub(super) fn declare(&mut self, name: &str, declared: Declared) -> Result<(), String> {
        let depth = self.braces.len();
        // Which of the two a later statement means would depend on the order of the compiler's code.
        if *self.open.entry(name.to_owned()).or_insert(depth) != depth {
            return Err(format!(
                "`{name}` hides a register of another statement, and outlasts its own"
            ));
        }
        if let Some(names) = self.braces.last_mut() {
            names.push(name.to_owned());
        }
        self.all.registers.insert(name.to_owned(), declared);
        Ok(())
    }
}

/// The C++ for a special register or a predefined constant.
pub(super) fn special(name: &str) -> Option<String> {
    const SCALARS: &str = "laneid warpid nwarpid smid nsmid lanemask_eq lanemask_lt lanemask_le \
        lanemask_gt lanemask_ge clock clock_hi clock64 globaltimer globaltimer_lo globaltimer_hi";
    if name == "WARP_SZ" {
        return Some("32".into());
    }
    let name = name.strip_prefix('%')?;
    let Some((vector, axis @ ("x" | "y" | "z"))) = name.split_once('.') else {
        let is_known = SCALARS.split_whitespace().any(|known| known == name);
        return is_known.then(|| format!("::__gpu::ptx::read_{name}()"));
    };
    let index = match vector {
        "tid" => "threadIdx",
        "ntid" => "blockDim",
        "ctaid" => "blockIdx",
        "nctaid" => "gridDim",
        _ => return None,
    };
    Some(format!("::{index}.{axis}"))
}
