//! Two galaxies pass each other and pull out tails of stars.

mod galaxies;
mod picture;
mod simulation;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use gpu_collectives::{Communicator, Job};
use gpu_core::Device;

use simulation::Simulation;

/// The largest change of the total energy that passes, as a fraction of it.
const TOLERANCE: f64 = 1e-3;
const CHECKS: u32 = 10;

/// Simulates two colliding galaxies, checks that energy is conserved, and draws the result.
/// GPU_DEVICE picks the device. Under torchrun, mpirun or srun, each process is a rank.
#[derive(Parser)]
struct Options {
    /// The number of bodies [default: 2000 on the CPU, 50000 on a GPU]
    #[arg(long, value_parser = clap::value_parser!(u32).range(4..=1 << 24))]
    bodies: Option<u32>,
    /// The steps that the encounter is divided into. Too few fail the energy check.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(i64::from(CHECKS)..))]
    steps: u32,
    /// Splits the bodies over this many of this machine's GPUs, or this many ranks on the CPU
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=64))]
    ranks: u32,
    /// The picture to write
    #[arg(long, default_value = "nbody.png")]
    output: PathBuf,
}

fn main() -> Result<()> {
    let (options, job) = (&Options::parse(), Job::from_env()?);
    let device = job.device()?;
    if options.ranks == 1 {
        let ranks = (job.size() > 1).then(|| Communicator::new(&device, &job));
        return run(options, &device, ranks.transpose()?);
    }
    ensure!(job.size() == 1, "give --ranks or use a launcher, not both");
    let open = |index| match device.info().backend {
        "cpu" => Ok(device.clone()),
        backend => Device::open(&format!("{backend}:{index}")),
    };
    let devices = (0..options.ranks)
        .map(open)
        .collect::<Result<Vec<_>, _>>()?;
    let ranks = Communicator::for_devices(&devices, Duration::from_secs(60))?;
    std::thread::scope(|scope| {
        let start = |(device, rank)| scope.spawn(move || run(options, device, Some(rank)));
        let threads: Vec<_> = devices.iter().zip(ranks).map(start).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("a rank panicked"))
    })
}

/// One rank's part. The first also reports.
fn run(options: &Options, device: &Device, ranks: Option<Communicator>) -> Result<()> {
    let (rank, size) = ranks.as_ref().map_or((0, 1), |it| (it.rank(), it.size()));
    let say = |line: String| _ = (rank == 0).then(|| println!("{line}"));
    let on_cpu = matches!(device.info().target, gpu_core::Target::Cpu(_));
    let count = options.bodies.unwrap_or(if on_cpu { 2000 } else { 50_000 });
    say(format!(
        "{count} bodies in {size} rank(s), the first on {device}"
    ));

    let (positions, velocities) = galaxies::encounter(count as usize);
    let mut simulation = Simulation::new(device, ranks, &positions, &velocities)?;
    let (initial, start) = (simulation.energy()?, Instant::now());
    let (dt, mut done) = (galaxies::DURATION / options.steps as f32, 0);
    for check in 1..=CHECKS {
        let until = (u64::from(options.steps) * u64::from(check) / u64::from(CHECKS)) as u32;
        simulation.advance(until - done, dt)?;
        done = until;
        let change = simulation.energy()? / initial - 1.0;
        say(format!(
            "step {done:>6}: energy has changed by {change:+.1e}"
        ));
        ensure!(
            change.abs() < TOLERANCE,
            "energy is not conserved to {TOLERANCE:e}; try more --steps"
        );
    }
    say(format!("{done} steps took {:.2?}", start.elapsed()));

    // Bodies that never moved would conserve energy too.
    let moved = simulation.positions()?;
    ensure!(moved != positions, "the bodies have not moved");
    if rank > 0 {
        return Ok(());
    }
    let bytes = bytemuck::cast_slice::<_, u8>(&moved).iter();
    let digest = bytes.fold(0u64, |digest, byte| {
        (digest ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
    });
    println!("the positions' digest is {digest:016x}");
    picture::write(&options.output, &moved)
        .with_context(|| format!("cannot write {}", options.output.display()))?;
    println!("wrote {}", options.output.display());
    Ok(())
}
