//! Where the bodies start: two discs, each around a heavy core.

use std::f32::consts::TAU;

use crate::simulation::{Float4, SOFTENING};

/// Long enough for one close pass, and for the tails to unfold.
pub const DURATION: f32 = 13.0;

const CORE_MASS: f32 = 1.0;
const DISC_MASS: f32 = 0.06;
const INNER_RADIUS: f32 = 0.15;
const OUTER_RADIUS: f32 = 1.25;

/// Positions and velocities. The first half of the bodies is one galaxy, core first.
pub fn encounter(count: usize) -> (Vec<Float4>, Vec<Float4>) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut bodies = Vec::with_capacity(count);
    for (side, members, tilt) in [(1.0, count / 2, 0.15f32), (-1.0, count - count / 2, 0.8)] {
        let (centre, motion) = ([2.6 * side, 0.0], [-0.33 * side, 0.27 * side]);
        // From the disc's own plane into space.
        let place = |[x, y]: [f32; 2], origin: [f32; 2], w| Float4 {
            x: origin[0] + x,
            y: origin[1] + y * tilt.cos(),
            z: y * tilt.sin(),
            w,
        };
        bodies.push((
            place([0.0; 2], centre, CORE_MASS),
            place([0.0; 2], motion, 0.0),
        ));
        for _ in 1..members {
            let (inside, (sin, cos)) = (random.f32(), (TAU * random.f32()).sin_cos());
            let radius = INNER_RADIUS + (OUTER_RADIUS - INNER_RADIUS) * inside;
            let softened = radius * radius + SOFTENING * SOFTENING;
            let speed = radius * ((CORE_MASS + DISC_MASS * inside) / softened.powf(1.5)).sqrt();
            bodies.push((
                place(
                    [radius * cos, radius * sin],
                    centre,
                    DISC_MASS / (members - 1) as f32,
                ),
                place([-speed * sin, speed * cos], motion, 0.0),
            ));
        }
    }
    bodies.into_iter().unzip()
}
