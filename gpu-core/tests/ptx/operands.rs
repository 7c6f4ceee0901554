//! Operands that are often at an edge: of a type's range, of a rounding, or of the operand before.

use crate::Random;
use crate::model::Type;

pub fn draw(ty: Type, previous: u64, random: &mut Random) -> u64 {
    if let Some(half) = ty.half() {
        let high = draw(half, previous >> half.bits, random);
        return high << half.bits | draw(half, previous, random);
    }
    let (any, top) = (random.next(), 1 << (ty.bits - 1));
    let mut below = |count: u64| random.next() % count;
    let near = |x: u64, step: u64| x.wrapping_add(step).wrapping_sub(1);
    let value = match (below(8), ty.fraction) {
        (0, _) => near(previous ^ (any & top), below(3)),
        (1, _) => any,
        (2 | 3, None) => near([0, top][below(2) as usize], below(3)),
        (4, None) => near(1 << below(ty.bits.into()), below(3)) ^ below(2).wrapping_neg(),
        // With few digits and then a 1, it is halfway between two floats.
        (5, None) => near((any | 1) << below(ty.bits.into()), below(3)) >> below(4),
        (_, None) => (any.cast_signed() >> below(64)).cast_unsigned(),
        (way, Some(fraction)) => {
            let (unit, infinite) = (1 << fraction, (top >> fraction) - 1);
            let bias = infinite / 2;
            let around = |power: i64| bias.saturating_add_signed(power).min(infinite);
            // Where narrower floats and the integers end.
            let ends = [
                -150, -149, -127, -126, -25, -24, -15, -14, -10, -7, 7, 8, 15, 16, 31, 32, 63, 64,
                127, 128,
            ];
            let exponent = match way {
                2 | 3 => [0, 1, bias - 1, bias, infinite][below(5) as usize],
                4 => around(ends[below(20) as usize]),
                5 => [below(4), infinite - below(4), bias / 2 + below(2)][below(3) as usize],
                _ => around(below(16) as i64 - 6),
            };
            let digits = match (way, below(3)) {
                (2, _) => 0,
                (3, _) | (_, 0) => near(0, below(3)),
                (_, 1) => near((any | 1) << below(fraction.into()), below(3)) % unit,
                _ => any % unit,
            };
            ((exponent * unit).wrapping_add(digits) % top) | any & top
        }
    };
    value & ty.mask()
}
