//! What PTX's instructions compute, in plain Rust and exact arithmetic.

mod floats;
mod integers;
mod rounding;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Type {
    pub name: &'static str,
    pub bits: u32,
    /// How many bits a float's fraction has.
    pub fraction: Option<u32>,
}

impl Type {
    pub fn named(name: &str) -> Option<Self> {
        const NAMES: &str = "pred u4 s4 b8 u8 s8 b16 u16 s16 b32 u32 s32 b64 u64 s64 \
            e4m3 e5m2 f16 bf16 tf32 f32 f64 e4m3x2 e5m2x2 f16x2 bf16x2";
        let name = NAMES.split(' ').find(|&it| it == name)?;
        let (bits, fraction) = match name.trim_end_matches("x2") {
            "pred" => (1, None),
            "e4m3" => (8, Some(3)),
            "e5m2" => (8, Some(2)),
            "f16" => (16, Some(10)),
            "bf16" => (16, Some(7)),
            "f32" | "tf32" => (32, Some(23)),
            "f64" => (64, Some(52)),
            integer => (integer[1..].parse().ok()?, None),
        };
        let bits = bits << u32::from(name.ends_with("x2"));
        Some(Self {
            name,
            bits,
            fraction,
        })
    }

    /// What it is a pair of.
    pub fn half(self) -> Option<Self> {
        Self::named(self.name.strip_suffix("x2")?)
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    fn is_signed(self) -> bool {
        self.name.starts_with('s')
    }

    pub fn integer(self, bits: u64) -> i128 {
        let value = i128::from(bits & self.mask());
        value - ((i128::from(self.is_signed()) & value >> (self.bits - 1)) << self.bits)
    }

    pub fn clamp(self, value: i128) -> i128 {
        let least = -i128::from(self.is_signed()) << (self.bits - 1);
        value.clamp(least, least + i128::from(self.mask()))
    }
}

#[derive(Clone)]
pub struct Instruction {
    pub name: String,
    /// The opcode, and then the modifiers.
    parts: Vec<String>,
    pub types: Vec<Type>,
}

impl Instruction {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            parts: name.split('.').map(String::from).collect(),
            types: name.split('.').filter_map(Type::named).collect(),
        }
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.parts[1..].iter().any(|it| it == modifier)
    }

    pub fn first(&self) -> Type {
        self.types[0]
    }

    pub fn last(&self) -> Type {
        self.types[self.types.len() - 1]
    }

    pub fn uses_carry(&self) -> bool {
        self.has("cc") || matches!(self.opcode(), "addc" | "subc" | "madc")
    }

    fn opcode(&self) -> &str {
        &self.parts[0]
    }

    /// The same instruction on each half of its pairs.
    fn halved(&self) -> Self {
        let types = self.types.iter().map(|ty| ty.half().unwrap_or(*ty));
        Self {
            types: types.collect(),
            ..self.clone()
        }
    }
}

/// Fails with what a lane should have got. Only the bits of `masks` count.
pub fn check(
    it: &Instruction,
    warp: &[[u64; 4]],
    lane: usize,
    got: [u64; 2],
    masks: [u64; 2],
) -> Result<(), String> {
    if it.has("approx") || it.has("full") {
        let (one, [a, b, ..]) = (it.halved(), warp[lane]);
        let mut shifts = (0..it.first().bits).step_by(one.first().bits as usize);
        return shifts.try_for_each(|by| floats::check_approximate(&one, a >> by, b, got[0] >> by));
    }
    let expected = results(it, warp, lane);
    // PTX does not say which NaN a double gets.
    let is_nan = |bits| it.first().name == "f64" && f64::from_bits(bits).is_nan();
    let computes = !matches!(
        it.opcode(),
        "ld" | "st" | "mov" | "selp" | "slct" | "copysign"
    );
    let agrees = |at: usize| {
        expected[at] & masks[at] == got[at] || computes && is_nan(expected[at]) && is_nan(got[at])
    };
    (agrees(0) && agrees(1))
        .then_some(())
        .ok_or_else(|| format!("{expected:x?}"))
}

fn results(it: &Instruction, warp: &[[u64; 4]], lane: usize) -> [u64; 2] {
    let ([a, b, c, _], ty) = (warp[lane], it.last());
    let lanes = |test: &dyn Fn(u64) -> bool| {
        (0..32)
            .map(|at| u64::from(test(warp[at][0])) << at)
            .sum::<u64>()
    };
    let stored = |value: u64| a & !ty.mask() | value & ty.mask();
    let first = match it.opcode() {
        "ld" => return [ty.integer(a) as u64, a],
        "st" => return [0, stored(b)],
        "atom" | "red" => return [a, stored(updated(it, a & ty.mask(), b, c))],
        "setp" => return compared(it, a, b, c).map(u64::from),
        "set" => {
            let (to, [low, high]) = (it.halved().first(), compared(it, a, b, c).map(u64::from));
            let truth = to.fraction.map_or(u64::MAX, |_| rounding::exactly(to, 1.));
            ty.half()
                .map_or(low * truth, |_| (low | high << 16) * (truth & 0xffff))
        }
        "mov" => a,
        "selp" => [b, a][c as usize],
        "slct" => [b, a][usize::from(order(it, c, 0).is_some_and(|it| it.is_ge()))],
        "shfl" => {
            let (lane, by, segment) = (lane as i64, b as i64 & 31, c as i64 >> 8 & 31);
            let bound = lane & segment | c as i64 & 31 & !segment;
            let (from, range) = match &*it.parts[2] {
                "up" => (lane - by, bound..=31),
                "down" => (lane + by, 0..=bound),
                "bfly" => (lane ^ by, 0..=bound),
                _ => (lane & segment | by & !segment, 0..=bound),
            };
            return if range.contains(&from) {
                [warp[from as usize][0], 1]
            } else {
                [a, 0]
            };
        }
        "vote" => match (&*it.parts[2], lanes(&|it| it != 0)) {
            ("ballot", set) => set,
            ("all" | "uni", 0xffff_ffff) | ("any", 1..) | ("uni", 0) => 1,
            _ => 0,
        },
        "match" => match lanes(&|it| it == a) {
            peers if it.has("any") || peers == 0xffff_ffff => return [peers, 1],
            _ => 0,
        },
        "redux" => {
            let combine = Instruction::new(&it.parts[2..].join("."));
            let all = warp.iter().map(|set| set[0]);
            all.reduce(|x, y| integers::results(&combine, [x, y, 0, 0])[0])
                .unwrap()
        }
        "movmatrix" => {
            let element = |row: usize, column: usize| {
                warp[4 * row + column / 2][0] >> (column % 2 * 16) & 0xffff
            };
            element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16
        }
        _ if it.types.iter().any(|ty| ty.fraction.is_some()) => floats::result(it, [a, b, c]),
        _ => return integers::results(it, warp[lane]),
    };
    [first, 0]
}

/// What an atomic instruction stores.
fn updated(it: &Instruction, old: u64, b: u64, c: u64) -> u64 {
    let operation = ["add", "and", "or", "xor", "min", "max"]
        .into_iter()
        .find(|name| it.has(name));
    let ty = it.last().name;
    match operation {
        Some(operation) => {
            let flush = if ty == "f32" && !it.has("shared") {
                ".ftz"
            } else {
                ""
            };
            results(
                &Instruction::new(&format!("{operation}{flush}.{ty}")),
                &[[old, b, 0, 0]],
                0,
            )[0]
        }
        None if it.has("cas") => [old, c][usize::from(old == b)],
        None if it.has("inc") => [old + 1, 0][usize::from(old >= b)],
        None if it.has("dec") && (1..=b).contains(&old) => old - 1,
        None => b,
    }
}

fn order(it: &Instruction, a: u64, b: u64) -> Option<std::cmp::Ordering> {
    let ty = it.last();
    let real = |bits| rounding::value(ty, rounding::flushed(ty, bits, it.has("ftz")));
    match ty.fraction {
        Some(_) => real(a).partial_cmp(&real(b)),
        None => Some(ty.integer(a).cmp(&ty.integer(b))),
    }
}

fn compared(it: &Instruction, a: u64, b: u64, c: u64) -> [bool; 2] {
    let (one, test) = (it.halved(), &*it.parts[1]);
    let holds = |a, b| match (order(&one, a, b), &test[..2]) {
        (None, _) => test == "nan" || test.ends_with('u'),
        (Some(order), "eq") => order.is_eq(),
        (Some(order), "ne") => order.is_ne(),
        (Some(order), "lt" | "lo") => order.is_lt(),
        (Some(order), "le" | "ls") => order.is_le(),
        (Some(order), "gt" | "hi") => order.is_gt(),
        (Some(order), "ge" | "hs") => order.is_ge(),
        _ => test == "num",
    };
    let second = it
        .last()
        .half()
        .map_or(!holds(a, b), |_| holds(a >> 16, b >> 16));
    [holds(a, b), second].map(|holds| match &*it.parts[2] {
        "and" => holds & (c != 0),
        "or" => holds | (c != 0),
        "xor" => holds ^ (c != 0),
        _ => holds,
    })
}

pub use rounding::{exactly, value};
