//! `gemm` and random numbers, beside cuBLAS and cuRAND on a CUDA device, and beside plain Rust on
//! the CPU. Arguments choose the rows whose names contain one of them.

mod cpu;
mod cuda;

use anyhow::{Result, ensure};
use gpu_core::Device;

fn is_chosen(name: &str) -> bool {
    let words: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    words.is_empty() || words.iter().any(|word| name.contains(word))
}

/// Each contender's median, of rounds in which they take turns and each gets to go first.
fn in_turns<const N: usize>(
    rounds: usize,
    mut seconds: impl FnMut(usize) -> Result<f64>,
) -> Result<[f64; N]> {
    let mut times = [const { Vec::new() }; N];
    for round in 0..rounds {
        for contender in (round..round + N).map(|turn| turn % N) {
            times[contender].push(seconds(contender)?);
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[rounds / 2]
    }))
}

/// Fails unless the difference's norm is within `tolerance` of the first result's.
fn agree<T: Copy + Into<f64>>(name: &str, first: &[T], other: &[T], tolerance: f64) -> Result<()> {
    let (mut errors, mut squares) = (0.0, 0.0);
    for (&x, &y) in first.iter().zip(other) {
        errors += (x.into() - y.into()).powi(2);
        squares += x.into().powi(2);
    }
    let error = (errors / squares).sqrt();
    ensure!(error < tolerance, "{name}: the results differ by {error:e}");
    Ok(())
}

fn main() -> Result<()> {
    match Device::open("cuda") {
        Ok(device) => device.with_current(|| Ok(cuda::run(&device)))??,
        Err(error) => eprintln!("skipping cuda: {error}"),
    }
    cpu::run(&Device::open("cpu")?)
}
