//! The bodies on the device, and the leapfrog steps that move them.
//!
//! Each rank moves its own share of the bodies, and gathers all the positions after each drift.

use bytemuck::Pod;
use gpu_collectives::Communicator;
use gpu_core::{Buffer, Device, LaunchConfig, Result, Stream};

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/nbody.rs"));
}

/// A position's `w` is the body's mass.
pub use kernels::float4 as Float4;

/// The distance below which gravity stops growing, so that close passes need no tiny steps.
pub const SOFTENING: f32 = 0.1;
const BLOCK: u32 = 128;

pub struct Simulation {
    stream: Stream,
    kernels: kernels::Kernels,
    /// `None` for a single rank, which then needs no library.
    ranks: Option<Communicator>,
    /// This rank's bodies are `first..end` of `count`.
    first: u32,
    end: u32,
    count: u32,
    /// Both are padded, so that the ranks' shares are equal.
    positions: Buffer<Float4>,
    velocities: Buffer<Float4>,
}

/// Fills in the other ranks' shares.
fn gather<T: Pod>(
    ranks: &Option<Communicator>,
    stream: &Stream,
    all: &mut Buffer<T>,
) -> Result<()> {
    ranks
        .as_ref()
        .map_or(Ok(()), |ranks| ranks.on(stream).all_gather_in_place(all))
}

impl Simulation {
    pub fn new(
        device: &Device,
        ranks: Option<Communicator>,
        positions: &[Float4],
        velocities: &[Float4],
    ) -> Result<Self> {
        assert_eq!(positions.len(), velocities.len());
        let (rank, size) = ranks.as_ref().map_or((0, 1), |it| (it.rank(), it.size()));
        let (stream, count) = (device.stream()?, positions.len());
        let share = count.div_ceil(size);
        let padded = |bodies: &[Float4]| {
            stream.upload(&[bodies, &vec![Float4::default(); share * size - count]].concat())
        };
        Ok(Self {
            kernels: kernels::Kernels::load(device)?,
            ranks,
            first: count.min(rank * share) as u32,
            end: count.min((rank + 1) * share) as u32,
            count: count as u32,
            positions: padded(positions)?,
            velocities: padded(velocities)?,
            stream,
        })
    }

    /// A thread for each of this rank's bodies, and a tile of shared memory for each block.
    fn tiled(&self) -> LaunchConfig {
        LaunchConfig::linear_blocks(self.end - self.first, BLOCK)
            .shared_bytes(BLOCK as usize * size_of::<Float4>())
    }

    /// Queues the steps. Half a drift at each end leaves positions and velocities at the same time.
    pub fn advance(&mut self, steps: u32, dt: f32) -> Result<()> {
        let stream = self.stream.clone();
        stream.batch(|| {
            for step in 0..steps {
                self.drift(if step == 0 { dt / 2.0 } else { dt })?;
                self.kick(dt)?;
            }
            self.drift(if steps == 0 { 0.0 } else { dt / 2.0 })
        })
    }

    fn drift(&mut self, dt: f32) -> Result<()> {
        let Self {
            stream,
            kernels,
            first,
            end,
            positions,
            velocities,
            ..
        } = self;
        let config = LaunchConfig::linear(*end - *first);
        // SAFETY: both buffers have every body, and each thread writes only its own.
        unsafe {
            kernels.drift(
                stream,
                config,
                &mut *positions,
                &*velocities,
                *first,
                *end,
                dt,
            )?
        };
        gather(&self.ranks, stream, positions)
    }

    fn kick(&mut self, dt: f32) -> Result<()> {
        let (config, first, end, count) = (self.tiled(), self.first, self.end, self.count);
        // SAFETY: as for `drift`, and the configuration has room for the tile.
        unsafe {
            self.kernels.kick(
                &self.stream,
                config,
                &mut self.velocities,
                &self.positions,
                first,
                end,
                count,
                SOFTENING,
                dt,
            )
        }
    }

    /// Waits for the steps, and returns the kinetic plus the potential energy.
    pub fn energy(&self) -> Result<f64> {
        let Self {
            stream,
            kernels,
            positions,
            velocities,
            ..
        } = self;
        let mut shares = stream.zeros::<f64>(positions.len())?;
        // SAFETY: as for `kick`.
        unsafe {
            kernels.energy(
                stream,
                self.tiled(),
                &mut shares,
                positions,
                velocities,
                self.first,
                self.end,
                self.count,
                SOFTENING,
            )?
        };
        gather(&self.ranks, stream, &mut shares)?;
        Ok(stream.download(&shares)?.iter().sum())
    }

    pub fn positions(&self) -> Result<Vec<Float4>> {
        self.stream
            .download(&self.positions.slice(..self.count as usize)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn energy_agrees_with_the_host_when_the_last_tile_is_short() -> Result<()> {
        let (positions, velocities) = crate::galaxies::encounter(2 * BLOCK as usize + 45);
        let squared = |a: &Float4, b: &Float4| {
            [a.x - b.x, a.y - b.y, a.z - b.z]
                .map(|it| f64::from(it).powi(2))
                .iter()
                .sum::<f64>()
        };
        let mut expected = 0.0;
        for (i, (body, velocity)) in positions.iter().zip(&velocities).enumerate() {
            expected += 0.5 * f64::from(body.w) * squared(velocity, &Float4::default());
            for other in &positions[..i] {
                let distance = (squared(body, other) + f64::from(SOFTENING).powi(2)).sqrt();
                expected -= f64::from(body.w * other.w) / distance;
            }
        }
        let found = Simulation::new(&Device::best()?, None, &positions, &velocities)?.energy()?;
        assert!(
            (found / expected - 1.0).abs() < 1e-5,
            "{found} against {expected}"
        );
        Ok(())
    }

    #[test]
    fn circular_pair_swaps_places_in_half_an_orbit() -> Result<()> {
        // Two unit masses, each at radius 1.
        let speed = (2.0 / (4.0 + SOFTENING * SOFTENING).powf(1.5)).sqrt();
        let positions = [1.0, -1.0].map(|x| Float4 {
            x,
            w: 1.0,
            ..Float4::default()
        });
        let velocities = [speed, -speed].map(|y| Float4 {
            y,
            ..Float4::default()
        });
        let mut simulation = Simulation::new(&Device::best()?, None, &positions, &velocities)?;
        simulation.advance(200, std::f32::consts::PI / speed / 200.0)?;
        let Float4 { x, y, .. } = simulation.positions()?[0];
        assert!((x + 1.0).hypot(y) < 1e-3, "the first body is at ({x}, {y})");
        Ok(())
    }
}
