//! Proves which of its pointer parameters a kernel reads and writes through.
//!
//! Each register gets one [`Value`] that covers all that is ever assigned to it, whatever the control
//! flow. As in C++, a pointer plus an integer is taken to stay within what the pointer points to.

use std::collections::HashMap;

use super::body::Body;
use super::statement::{Instruction, Operand};

/// What a kernel may do to memory that outlives it. A mask has a bit for each parameter.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Effects {
    /// The pointers that it may read through.
    pub reads: u64,
    /// The pointers that it may write through.
    pub writes: u64,
    /// It may read at an address that comes neither from those pointers nor from a variable's name.
    pub reads_elsewhere: bool,
    /// The masks are not all that there is to know. It may write elsewhere, be a party to signals
    /// between kernels, tell the time, or do something that is not understood.
    pub is_unbounded: bool,
}

impl Effects {
    /// All that can be said of code that was not read.
    pub const UNKNOWN: Self = Self {
        reads: 0,
        writes: 0,
        reads_elsewhere: true,
        is_unbounded: true,
    };
}

/// Instructions that touch no memory but the block's own, and write only their first operand.
const PURE: &str = "abs activemask add addc and bar barrier bfe bfi bfind bmsk bra brev brx clz cnot \
    copysign cos cvt cvta div dp2a dp4a elect ex2 exit fma fns isspacep ldmatrix lg2 lop3 mad mad24 madc \
    match max min mma mov movmatrix mul mul24 neg not or popc prefetch prefetchu prmt rcp redux rem ret \
    rsqrt sad selp set setp shf shfl shl shr sin slct sqrt stmatrix sub subc szext tanh testp trap vote xor";
const SIGNALS: &[&str] = &[".volatile", ".relaxed", ".acquire", ".release", ".mmio"];
const WIDE: &[&str] = &[".b64", ".u64", ".s64"];
/// Code that compilers write settles in a few passes.
const MOST_PASSES: usize = 32;

/// The bases past the parameters' own: a variable of the module, and the block's or thread's memory.
const NAMED: u128 = 1 << 64;
const PRIVATE: u128 = 1 << 65;

#[derive(Clone, Copy, Default, PartialEq)]
struct Value {
    /// It may be one of these plus an offset.
    bases: u128,
    /// It may have no base.
    bare: bool,
    /// It may be 64 bits from memory or from another argument, and so a pointer of unknown origin.
    loaded: bool,
    /// It may be such a value, negated.
    negated: bool,
    /// It may be a pointer in a disguise, which could cancel any base that it is added to.
    wild: bool,
}

impl Value {
    const INTEGER: Self = Self {
        bases: 0,
        bare: true,
        loaded: false,
        negated: false,
        wild: false,
    };

    fn based(bases: u128) -> Self {
        Self {
            bases,
            ..Self::default()
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            bases: self.bases | other.bases,
            bare: self.bare | other.bare,
            loaded: self.loaded | other.loaded,
            negated: self.negated | other.negated,
            wild: self.wild | other.wild,
        }
    }

    fn plus(self, other: Self) -> Self {
        let mut sum = self.or(other);
        sum.bare = self.bare & other.bare;
        // A base less a pointer of unknown origin may be a mere distance.
        sum.wild |= sum.bases != 0 && sum.negated;
        sum
    }

    fn minus(self, other: Self) -> Self {
        let mut rest = self.or(other);
        rest.bare = self.bare | (other.bases != 0);
        rest.wild |= (other.bases != 0 && self.bare) || (self.bases != 0 && other.loaded);
        rest
    }

    fn scrambled(self) -> Self {
        Self {
            wild: self.wild | (self.bases != 0),
            ..Self::INTEGER
        }
    }
}

/// What an instruction does outside its block.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Nothing,
    /// At its last address.
    Reads,
    Writes,
    Updates,
    Unknown,
}

pub(super) fn reach(it: &Instruction<'_>) -> Reach {
    let is_private = it.has(&[".shared", ".local", ".param"]) && !it.has(&[".global"]);
    let tells_time = |name: &&str| name.starts_with("%clock") || name.starts_with("%globaltimer");
    match it.opcode {
        _ if (it.operands.iter()).any(|operand| operand.names.iter().any(tells_time)) => {
            Reach::Unknown
        }
        "ld" | "st" | "atom" | "red" | "wmma" if is_private => Reach::Nothing,
        "ld" => Reach::Reads,
        "st" => Reach::Writes,
        "atom" | "red" => Reach::Updates,
        "wmma" if it.has(&[".load"]) => Reach::Reads,
        "wmma" if it.has(&[".store"]) => Reach::Writes,
        "wmma" => Reach::Nothing,
        "cp" if it.has(&[".bulk", ".mbarrier"]) => Reach::Unknown,
        "cp" if it.has(&[".global"]) => Reach::Reads,
        "cp" => Reach::Nothing,
        "call" if it.operands[0].names == ["__assertfail"] => Reach::Nothing,
        opcode if PURE.split_ascii_whitespace().any(|pure| pure == opcode) => Reach::Nothing,
        _ => Reach::Unknown,
    }
}

struct Registers<'a> {
    values: HashMap<&'a str, Value>,
    /// The names of the parameters that are pointers, with their bits.
    pointers: HashMap<&'a str, u128>,
}

impl Registers<'_> {
    fn get(&self, operand: &Operand<'_>) -> Value {
        let one = |name: &&str| match (self.values.get(name), name.starts_with('%')) {
            (value, true) => value.copied().unwrap_or(Value::INTEGER),
            // Scopes are not told apart, so this may be a variable even if a register has its name.
            (value, false) => Value::based(NAMED).or(value.copied().unwrap_or_default()),
        };
        match &operand.names[..] {
            [name] => one(name),
            names => (names.iter().map(one).fold(Value::INTEGER, Value::or)).scrambled(),
        }
    }

    /// What the instruction leaves in its first operand.
    fn result(&self, it: &Instruction<'_>) -> Value {
        let inputs = &it.operands[1..];
        let input = |at: usize| inputs.get(at).map_or(Value::INTEGER, |it| self.get(it));
        let all = |count: usize| (0..count).map(input).fold(Value::INTEGER, Value::or);
        let constant = (inputs.get(1)).and_then(|it| it.number.filter(|_| it.names.is_empty()));
        let is_whole = it.has(WIDE) && it.operands[0].names.len() == 1;
        match (it.opcode, constant) {
            ("setp" | "set" | "testp" | "isspacep", _) => Value::INTEGER,
            ("and" | "rem", Some(0..=0xffff)) => Value::INTEGER,
            ("bfe", _)
                if inputs
                    .get(2)
                    .is_some_and(|it| matches!(it.number, Some(0..=16))) =>
            {
                Value::INTEGER
            }
            ("ld" | "ldu" | "atom", _) => {
                let address = inputs.first().filter(|_| it.has(&[".param"]));
                let name = address.and_then(|address| address.names.first());
                match name.and_then(|name| self.pointers.get(name)) {
                    Some(&bit) if is_whole => Value::based(bit),
                    Some(&bit) => Value::based(bit).scrambled(),
                    None => Value {
                        loaded: it.has(WIDE),
                        ..Value::INTEGER
                    },
                }
            }
            ("cvta", _) if it.has(&[".shared", ".local", ".param"]) => Value::based(PRIVATE),
            ("mad", _) if is_whole || it.has(&[".wide"]) => all(2).scrambled().plus(input(2)),
            _ if !is_whole => all(inputs.len()).scrambled(),
            ("mov" | "cvta", _) | ("and", Some(-0x10000..0)) | ("or", Some(0..=0xffff)) => input(0),
            ("add", _) => input(0).plus(input(1)),
            ("sub", _) => input(0).minus(input(1)),
            ("selp", _) => input(0).or(input(1)),
            ("neg" | "not", _) => Value {
                negated: input(0).loaded,
                ..input(0).scrambled()
            },
            _ => all(inputs.len()).scrambled(),
        }
    }
}

/// `pointers` has a bit for each parameter that is known to be one.
pub(super) fn prove(body: &Body<'_>, pointers: u64) -> Option<Effects> {
    let assigns = |it: &&Instruction<'_>| !it.operands[0].is_address;
    let assignments = || body.instructions.iter().filter(assigns);
    let targets = assignments().flat_map(|it| &it.operands[0].names);
    let params = body.params.iter().zip(0..64);
    let mut registers = Registers {
        values: targets.map(|name| (*name, Value::default())).collect(),
        pointers: (params.filter(|(_, bit)| pointers >> bit & 1 == 1))
            .map(|(name, bit)| (*name, 1 << bit))
            .collect(),
    };
    let mut pass = |_| {
        let mut is_settled = true;
        for it in assignments() {
            let result = registers.result(it);
            for name in &it.operands[0].names {
                let value = registers.values.entry(name).or_default();
                is_settled &= std::mem::replace(value, value.or(result)) == *value;
            }
        }
        is_settled
    };
    (0..MOST_PASSES).any(&mut pass).then_some(())?;

    let mut effects = Effects::default();
    for it in &body.instructions {
        let reach = reach(it);
        match (reach, it.operands.iter().rfind(|it| it.is_address)) {
            (Reach::Nothing, _) => {}
            (Reach::Unknown, _) | (_, None) => effects.is_unbounded = true,
            (_, Some(address)) => {
                let at = registers.get(address);
                let is_elsewhere = at.bare || at.wild || at.bases == 0;
                if reach != Reach::Writes {
                    effects.reads |= at.bases as u64;
                    effects.reads_elsewhere |= is_elsewhere;
                }
                if reach != Reach::Reads {
                    effects.writes |= at.bases as u64;
                    effects.is_unbounded |= is_elsewhere || at.bases & NAMED != 0;
                }
                let signals = reach == Reach::Updates || it.has(SIGNALS);
                effects.is_unbounded |= signals && (is_elsewhere || at.bases != PRIVATE);
            }
        }
    }
    Some(effects)
}
