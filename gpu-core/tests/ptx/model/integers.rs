//! The instructions on integers, in numbers that cannot overflow or else a bit at a time.

use super::{Instruction, Type};

/// The result and the carry flag, which comes in as the last operand.
pub fn results(it: &Instruction, operands: [u64; 4]) -> [u64; 2] {
    let (ty, [a, b, c, d]) = (it.last(), operands);
    let ([x, y, z, _], width) = (operands.map(|bits| ty.integer(bits)), u64::from(ty.bits));
    let most = if width == 64 { 1 << 32 } else { 256 };
    let bit = |word: u64, at: u64| word >> at & 1;
    let from_bits =
        |each: &dyn Fn(u64) -> u64| (0..width).map(|at| i128::from(each(at)) << at).sum();
    let limited = |count: u64| {
        if it.has("wrap") {
            count % 32
        } else {
            count.min(32)
        }
    };
    let product = || match (it.opcode().ends_with("24"), it.has("hi")) {
        (true, is_high) => {
            let short = Type { bits: 24, ..ty };
            ty.integer(
                ((short.integer(a) * short.integer(b)) >> if is_high { 16 } else { 0 }) as u64,
            )
        }
        (false, true) => ty.integer((x.wrapping_mul(y) >> width) as u64),
        (false, false) => x.wrapping_mul(y),
    };
    if it.uses_carry() {
        let (left, right) = match &it.opcode()[..3] {
            "add" => (a, b),
            "sub" => (a, !b),
            _ => (product() as u64, c),
        };
        let carried = if it.opcode().ends_with('c') {
            d
        } else {
            u64::from(it.opcode() == "sub")
        };
        let sum =
            u128::from(left & ty.mask()) + u128::from(right & ty.mask()) + u128::from(carried);
        return [
            sum as u64,
            if it.has("cc") {
                (sum >> width) as u64
            } else {
                d
            },
        ];
    }
    let value: i128 = match it.opcode() {
        "add" => x + y,
        "sub" => x - y,
        "mul" | "mul24" => product(),
        "mad" if it.has("wide") => product() + i128::from(c),
        "mad" | "mad24" => product().wrapping_add(z),
        "sad" => (x - y).abs() + z,
        // PTX leaves this open, and a field's start or length over 255.
        "div" | "rem" if y == 0 => -1,
        "div" => x / y,
        "rem" => x % y,
        "abs" => x.abs(),
        "neg" => -x,
        "min" => x.min(y),
        "max" => x.max(y),
        "and" => x & y,
        "or" => x | y,
        "xor" => x ^ y,
        "not" => !x,
        "cnot" => (x == 0).into(),
        "popc" => x.count_ones().into(),
        "clz" => (x.leading_zeros() - (128 - ty.bits)).into(),
        "brev" => from_bits(&|at| bit(a, width - 1 - at)),
        "bfind" => match (0..width).rev().find(|&at| bit(a, at) != u64::from(x < 0)) {
            Some(at) if it.has("shiftamt") => (width - 1 - at).into(),
            found => found.map_or(-1, i128::from),
        },
        "fns" => {
            let (is_set, count) = (|&at: &u64| bit(a, at) == 1, c.cast_signed());
            let found = match count {
                0 => Some(b).filter(is_set),
                1.. => (b..32).filter(is_set).nth(count as usize - 1),
                _ => (0..=b).rev().filter(is_set).nth(!count as usize),
            };
            found.map_or(-1, i128::from)
        }
        "bfe" | "szext" => {
            let (start, length) = if it.opcode() == "bfe" {
                (b % most, c % most)
            } else {
                (0, limited(b))
            };
            let is_extended = ty.is_signed() && length > 0;
            let fill = if is_extended {
                bit(a, (start + length).min(width) - 1)
            } else {
                0
            };
            from_bits(&|at| {
                if at < length && start + at < width {
                    bit(a, start + at)
                } else {
                    fill
                }
            })
        }
        "bfi" => {
            let field = c % most..c % most + d % most;
            from_bits(&|at| {
                if field.contains(&at) {
                    bit(a, at - field.start)
                } else {
                    bit(b, at)
                }
            })
        }
        "bmsk" => from_bits(&|at| (limited(a)..limited(a) + limited(b)).contains(&at).into()),
        "lop3" => from_bits(&|at| bit(d, 4 * bit(a, at) + 2 * bit(b, at) + bit(c, at))),
        "shl" => x << b.min(width),
        "shr" => x >> b.min(width),
        "shf" if it.has("l") => (y << 32 | x) << limited(c) >> 32,
        "shf" => (y << 32 | x) >> limited(c),
        "prmt" => from_bits(&|at| {
            let (byte, mode) = (at / 8, c % 4);
            let selector = match it.parts.get(2).map(|it| &**it) {
                None => c >> (4 * byte) & 15,
                Some("f4e") => mode + byte,
                Some("b4e") => (mode + 8 - byte) % 8,
                Some("rc8") => mode,
                Some("ecl") => mode.max(byte),
                Some("ecr") => mode.min(byte),
                Some(_) => mode % 2 * 2 + byte % 2,
            };
            bit(
                b << 32 | a,
                selector % 8 * 8 + if selector < 8 { at % 8 } else { 7 },
            )
        }),
        "dp4a" | "dp2a" => {
            let left = parts(it.first(), if it.opcode() == "dp4a" { 8 } else { 16 }, a);
            let right = parts(ty, 8, b).skip(if it.has("hi") { 2 } else { 0 });
            left.zip(right).map(|(x, y)| x * y).sum::<i128>() + z
        }
        "cvt" if it.has("pack") => {
            let to = it.first();
            let [high, low] =
                [a, b].map(|it2| to.clamp(it.types[1].integer(it2)) as u64 & to.mask());
            return [(c << to.bits | high) << to.bits | low, 0];
        }
        "cvt" if it.has("sat") => return [it.first().clamp(x) as u64, 0],
        "cvt" => it.first().integer(x as u64),
        _ => return [video(it, a, b, c), 0],
    };
    [
        if it.has("sat") {
            ty.clamp(value)
        } else {
            value
        } as u64,
        0,
    ]
}

fn parts(ty: Type, bits: u32, word: u64) -> impl Iterator<Item = i128> {
    (0..32 / bits).map(move |at| Type { bits, ..ty }.integer(word >> (at * bits)))
}

fn video(it: &Instruction, a: u64, b: u64, c: u64) -> u64 {
    let (name, count) = it.opcode().split_at(it.opcode().len() - 1);
    let to = Type {
        bits: if count == "4" { 8 } else { 16 },
        ..it.first()
    };
    let pairs = parts(it.types[1], to.bits, a).zip(parts(it.types[2], to.bits, b));
    let values = pairs.map(|(x, y)| match name {
        "vadd" => x + y,
        "vsub" => x - y,
        "vavrg" => (x + y + (x + y).signum()) / 2,
        "vabsdiff" => (x - y).abs(),
        "vmin" => x.min(y),
        "vmax" => x.max(y),
        _ => panic!("the model lacks {}", it.name),
    });
    if it.has("add") {
        return c.wrapping_add(values.sum::<i128>() as u64);
    }
    let fields = values.map(|value| if it.has("sat") { to.clamp(value) } else { value } as u64 & to.mask());
    fields
        .zip(0..)
        .map(|(field, at)| field << (at * to.bits))
        .sum()
}
