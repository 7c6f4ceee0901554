//! The instructions on floats.

use std::cmp::Ordering;
use std::f64::consts::PI;

use super::Instruction;
use super::rounding::{
    Exact, convert, exactly, flushed, infinity, round, sign, sign_bit, step, value,
};

pub fn result(it: &Instruction, operands: [u64; 3]) -> u64 {
    let (to, from, [a, b, _]) = (it.first(), it.last(), operands);
    if let Some(half) = to.half() {
        let halves = match from.half() {
            Some(from) => [operands, operands.map(|bits| bits >> from.bits)],
            None => [[b; 3], [a; 3]],
        };
        let [low, high] = halves.map(|operands| result(&it.halved(), operands));
        return high << half.bits | low;
    }
    let mode = ["rz", "rm", "rp", "rna"]
        .into_iter()
        .find(|mode| it.has(mode))
        .unwrap_or("rn");
    if from.fraction.is_none() {
        let x = from.integer(a);
        return limited(
            it,
            rounded(it, mode, x < 0, |other| {
                sign([Exact(x.abs(), 0), other.negated()])
            }),
        );
    }
    let flushes = it.has("ftz") && (it.opcode() != "cvt" || from.name == "f32" && to.name != "f16");
    let [x, y, z] = operands.map(|bits| value(from, flushed(from, bits, flushes)));
    let is_ordinary = |x: f64| x.is_finite() && x != 0.;
    let quotient = |x: f64, y: f64| match is_ordinary(x) && is_ordinary(y) {
        true => rounded(it, mode, (x < 0.) != (y < 0.), |other| {
            sign([Exact::of(x.abs()), other.times(Exact::of(-y.abs()))])
        }),
        false => exactly(to, x / y),
    };
    let fused = |x: f64, y: f64, z: f64| {
        if ![x, y, z].iter().all(|it| it.is_finite()) {
            return exactly(to, x.mul_add(y, z));
        }
        let (product, addend) = (Exact::of(x).times(Exact::of(y)), Exact::of(z));
        match sign([product, addend]) {
            Ordering::Equal if mode == "rm" => exactly(to, -(-x).mul_add(y, -z)),
            Ordering::Equal => exactly(to, x.mul_add(y, z)),
            Ordering::Less => rounded(it, mode, true, |other| {
                sign([product, addend, other]).reverse()
            }),
            Ordering::Greater => rounded(it, mode, false, |other| {
                sign([product, addend, other.negated()])
            }),
        }
    };
    let bits = match it.opcode() {
        "add" => fused(x, 1., y),
        "sub" => fused(y, -1., x),
        "mul" => fused(x, y, 0f64.copysign(x.signum() * y.signum())),
        "fma" | "mad" => fused(x, y, z),
        "div" => quotient(x, y),
        "rcp" => quotient(1., x),
        "sqrt" if is_ordinary(x) && x > 0. => rounded(it, mode, false, |other| {
            sign([Exact::of(x), other.times(other).negated()])
        }),
        "sqrt" => exactly(to, x.sqrt()),
        "abs" => exactly(to, x.abs()),
        "neg" => exactly(to, -x),
        "copysign" => return b & !sign_bit(to) | a & sign_bit(to),
        "min" | "max" => exactly(to, extreme(it, x, y)),
        "testp" => {
            let is_subnormal = x != 0. && flushed(from, a, true) != a;
            return u64::from(match &*it.parts[1] {
                "finite" => x.is_finite(),
                "infinite" => x.is_infinite(),
                "number" => !x.is_nan(),
                "notanumber" => x.is_nan(),
                "normal" => x.is_finite() && !is_subnormal,
                _ => is_subnormal,
            });
        }
        "cvt" if x.is_nan() && to.fraction.is_some() && !it.has("sat") => {
            return converted_nan(it, a);
        }
        "cvt" => return converted(it, mode, x),
        _ => panic!("the model lacks {}", it.name),
    };
    limited(it, bits)
}

fn extreme(it: &Instruction, x: f64, y: f64) -> f64 {
    if it.has("NaN") && (x.is_nan() || y.is_nan()) {
        return f64::NAN;
    }
    let both = [x, y].map(|x| if it.has("abs") { x.abs() } else { x });
    let numbers = both.into_iter().filter(|x| !x.is_nan());
    let found = match it.opcode() {
        "min" => numbers.min_by(f64::total_cmp),
        _ => numbers.max_by(f64::total_cmp),
    };
    let flips = it.has("xorsign") && x.is_sign_negative() != y.is_sign_negative();
    found.map_or(f64::NAN, |found| if flips { -found } else { found })
}

fn converted(it: &Instruction, mode: &str, x: f64) -> u64 {
    let (to, from) = (it.first(), it.last());
    let x = match &*it.parts[1] {
        "rni" => x.round_ties_even(),
        "rzi" => x.trunc(),
        "rmi" => x.floor(),
        "rpi" => x.ceil(),
        _ => x,
    };
    match to.fraction {
        Some(_) if to.name == "e4m3" => limited(it, convert(to, mode, x.clamp(-448., 448.))),
        Some(_) if x.is_normal() => limited(
            it,
            rounded(it, mode, x < 0., |other| {
                sign([Exact::of(x.abs()), other.negated()])
            }),
        ),
        Some(_) => limited(it, convert(to, mode, x)),
        None if x.is_nan() && (from.bits == 64 || to.bits == 64) => to.integer(sign_bit(to)) as u64,
        None => to.clamp(x as i128) as u64,
    }
}

/// PTX only says that it is a NaN. These are an H100's bits.
fn converted_nan(it: &Instruction, a: u64) -> u64 {
    let to = it.first();
    match &it.name["cvt.".len()..] {
        "f32.f32" => a,
        "f32.bf16" => a << 16,
        "rna.tf32.f32" => a & !0x1fff,
        "rna.satfinite.tf32.f32" => (a & !0x1fff) - 0x2000,
        _ if to.bits == 64 => f64::NAN.to_bits(),
        _ if it.last().bits == 64 => {
            let fraction = to.fraction.unwrap();
            ((a >> 63) * sign_bit(to))
                | infinity(to)
                | ((a % (1 << 52)) | (1 << 51)) >> (52 - fraction)
        }
        _ => sign_bit(to) - step(to),
    }
}

fn flushes_result(it: &Instruction) -> bool {
    it.has("ftz") && (it.opcode() != "cvt" || it.first().name == "f32")
}

/// `.ftz` flushes what would be subnormal if it were rounded with no limit to its exponent.
fn rounded(
    it: &Instruction,
    mode: &str,
    is_negative: bool,
    against: impl Fn(Exact) -> Ordering,
) -> u64 {
    let to = it.first();
    let twice = || {
        round(to, mode, is_negative, |other| {
            against(other.times(Exact(1, -1)))
        })
    };
    let is_flushed = flushes_result(it) && twice() % sign_bit(to) < 2 << to.fraction.unwrap();
    round(to, mode, is_negative, &against) & if is_flushed { sign_bit(to) } else { u64::MAX }
}

/// Applies the modifiers that come after rounding.
fn limited(it: &Instruction, bits: u64) -> u64 {
    let to = it.first();
    let bits = flushed(to, bits, flushes_result(it));
    match value(to, bits) {
        x if it.has("sat") => exactly(to, if x > 0. { x.min(1.) } else { 0. }),
        x if it.has("relu") && x <= 0. => 0,
        x if it.has("satfinite") && x.is_infinite() => bits - step(to),
        _ => bits,
    }
}

/// Holds an instruction to the error that PTX's manual gives it.
pub fn check_approximate(it: &Instruction, a: u64, b: u64, got: u64) -> Result<(), String> {
    let (ty, power) = (it.first(), |exponent: f64| exponent.exp2());
    let [x, y] = [a, b].map(|bits| value(ty, flushed(ty, bits, it.has("ftz"))));
    // The errors are relative, and then absolute.
    let (exact, relative, absolute) = match (it.opcode(), ty.name) {
        ("div", _) if it.has("approx") && y.abs() > power(126.) => (x * 0f64.copysign(y), 0., 0.),
        ("div", _) if it.has("approx") && y != 0. && y.abs() < power(-126.) => return Ok(()),
        ("div", _) => (x / y, power(-22.), 0.),
        // With `.ftz`, only a double's upper half takes part.
        (_, "f64") if it.has("ftz") && x.is_nan() => return Ok(()),
        ("rcp", "f64") => (1. / x, power(-19.), 0.),
        ("rsqrt", "f64") => (
            1. / x.sqrt(),
            power(if it.has("ftz") { -19. } else { -51. }),
            0.,
        ),
        ("rcp", _) => (1. / x, power(-23.), 0.),
        ("sqrt", _) => (x.sqrt(), power(-23.), 0.),
        ("rsqrt", _) => (1. / x.sqrt(), power(-22.9), 0.),
        ("sin" | "cos", _) if x.is_finite() && x.abs() > 100. * PI => return Ok(()),
        (name @ ("sin" | "cos"), _) => {
            let error = power(if x.abs() <= 2. * PI { -20.5 } else { -14.7 });
            (if name == "sin" { x.sin() } else { x.cos() }, 0., error)
        }
        ("lg2", _) if (0.5..2.).contains(&x) => (x.log2(), 0., power(-22.)),
        ("lg2", _) => (x.log2(), power(-22.), 0.),
        ("ex2", "f32") => (x.exp2(), power(-22.), 0.),
        ("ex2", "f16") => (x.exp2(), power(-9.9), 0.),
        ("ex2", _) => (x.exp2(), power(-7.), 0.),
        ("tanh", "f32") => (x.tanh(), power(-11.), 0.),
        ("tanh", "f16") => (x.tanh(), 0., power(-10.987)),
        // At 0.746 a GPU is itself a hair over.
        _ => (x.tanh(), 0., power(-8.) + 1e-6),
    };
    let error = if exact.is_finite() {
        exact.abs() * relative + absolute
    } else {
        0.
    };
    // A subnormal result may be a step or two further off, and one near the largest may overflow.
    let error = error + 2. * value(ty, 1);
    let [least, most] = [exact - error, exact + error].map(|bound| {
        let beyond = bound.abs() > value(ty, infinity(ty) - 1);
        if beyond {
            value(ty, exactly(ty, bound))
        } else {
            bound
        }
    });
    let (result, normal) = (value(ty, got), value(ty, 1 << ty.fraction.unwrap()));
    let is_right = match it.has("ftz") && result.abs() < normal {
        true => result == 0. && least < normal && most > -normal,
        false => (least..=most).contains(&result) || result.is_nan() && exact.is_nan(),
    };
    is_right
        .then_some(())
        .ok_or_else(|| format!("{exact:e} within {error:e}, but {result:e}"))
}
