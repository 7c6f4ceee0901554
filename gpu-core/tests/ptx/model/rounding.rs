//! Rounds a number that is known only by comparing with it, by a search among all of a type's floats.

use std::cmp::Ordering;

use super::Type;

/// An integer times two to a power.
#[derive(Clone, Copy)]
pub struct Exact(pub i128, pub i32);

impl Exact {
    /// `x` is finite.
    pub fn of(x: f64) -> Self {
        let Self(digits, power) = size(
            Type {
                name: "f64",
                bits: 64,
                fraction: Some(52),
            },
            x.abs().to_bits(),
        );
        Self(if x < 0. { -digits } else { digits }, power)
    }

    pub fn times(self, other: Self) -> Self {
        Self(self.0 * other.0, self.1 + other.1)
    }

    pub fn negated(self) -> Self {
        Self(-self.0, self.1)
    }
}

/// How the sum compares with zero.
pub fn sign<const N: usize>(mut terms: [Exact; N]) -> Ordering {
    terms.sort_unstable_by_key(|term| term.1);
    let (mut sum, mut has_rest) = (terms[0], false);
    for term in &terms[1..] {
        let unit = 1 << (term.1 - sum.1).min(120);
        has_rest |= sum.0 % unit != 0;
        sum = Exact(sum.0.div_euclid(unit) + term.0, term.1);
    }
    sum.0.cmp(&0).then(has_rest.cmp(&false))
}

pub fn sign_bit(ty: Type) -> u64 {
    1 << (ty.bits - 1)
}

/// The code after the largest number's, which in E4M3 is NaN.
pub fn infinity(ty: Type) -> u64 {
    sign_bit(ty)
        - if ty.name == "e4m3" {
            1
        } else {
            1 << ty.fraction.unwrap()
        }
}

/// What lies between one code and the next.
pub fn step(ty: Type) -> u64 {
    if ty.name == "tf32" { 1 << 13 } else { 1 }
}

/// Of a code with no sign. Infinity counts as the number that would come next.
fn size(ty: Type, code: u64) -> Exact {
    let fraction = ty.fraction.unwrap();
    let (exponent, bias) = (
        (code >> fraction).max(1),
        (1 << (ty.bits - fraction - 2)) - 1,
    );
    Exact(
        (code - ((exponent - 1) << fraction)).into(),
        exponent as i32 - bias - fraction as i32,
    )
}

pub fn value(ty: Type, bits: u64) -> f64 {
    let code = bits % sign_bit(ty);
    let size = match code.cmp(&infinity(ty)) {
        _ if ty.name == "f64" => return f64::from_bits(bits),
        Ordering::Less => {
            let Exact(digits, power) = size(ty, code - code % step(ty));
            digits as f64 * 2f64.powi(power)
        }
        Ordering::Equal if ty.name != "e4m3" => f64::INFINITY,
        _ => f64::NAN,
    };
    if bits & sign_bit(ty) == 0 {
        size
    } else {
        -size
    }
}

pub fn flushed(ty: Type, bits: u64, flushes: bool) -> u64 {
    let is_subnormal = (bits % sign_bit(ty)) >> ty.fraction.unwrap() == 0;
    bits & if flushes && is_subnormal {
        sign_bit(ty)
    } else {
        ty.mask()
    }
}

/// `against` compares the number's size with another.
pub fn round(ty: Type, mode: &str, is_negative: bool, against: impl Fn(Exact) -> Ordering) -> u64 {
    let (mut below, mut above, step) = (0, infinity(ty), step(ty));
    while above - below > step {
        let middle = (below + above) / 2 / step * step;
        *if against(size(ty, middle)).is_ge() {
            &mut below
        } else {
            &mut above
        } = middle;
    }
    let Exact(digits, power) = size(ty, below);
    let halfway = against(Exact(2 * digits + i128::from(step), power - 1));
    let goes_up = match (mode, is_negative) {
        ("rn", _) => halfway.is_gt() || halfway.is_eq() && below / step % 2 == 1,
        ("rna", _) => halfway.is_ge(),
        ("rp", false) | ("rm", true) => against(Exact(digits, power)).is_gt(),
        _ => false,
    };
    (if goes_up { above } else { below }) | if is_negative { sign_bit(ty) } else { 0 }
}

pub fn convert(ty: Type, mode: &str, x: f64) -> u64 {
    if x.is_nan() {
        return if ty.name == "f64" {
            x.to_bits()
        } else {
            sign_bit(ty) - 1
        };
    } else if x.is_infinite() {
        return infinity(ty) | if x < 0. { sign_bit(ty) } else { 0 };
    }
    round(ty, mode, x.is_sign_negative(), |other| {
        sign([Exact::of(x.abs()), other.negated()])
    })
}

/// The bits of a number that the type has.
pub fn exactly(ty: Type, x: f64) -> u64 {
    convert(ty, "rn", x)
}
