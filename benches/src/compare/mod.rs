//! gpu-core beside the CUDA driver, cudarc and PyTorch, in one run, with the contenders interleaved.

mod chart;
mod decoder;
mod kernels;
mod launches;
mod memory;
mod report;

use std::time::{Duration, Instant};

use anyhow::Result;
use gpu_core::Device;

pub use report::Report;

use crate::peers::{Bare, Cudarc, Ours};

/// One comparison.
#[derive(Debug)]
struct Row {
    work: String,
    peer: &'static str,
    /// Median seconds for one unit of the work: ours, then the peer's.
    seconds: [f64; 2],
    /// The bytes that one unit moves, if it is better shown as a rate.
    bytes: Option<usize>,
    /// The least speed-up that the project aims for.
    goal: f64,
}

impl Row {
    fn new(work: impl Into<String>, peer: &'static str, seconds: [f64; 2], goal: f64) -> Self {
        let row = Self {
            work: work.into(),
            peer,
            seconds,
            bytes: None,
            goal,
        };
        let (speedup, micros) = (row.speedup(), seconds[0] * 1e6);
        eprintln!(
            "{speedup:>6.2}x  {micros:>9.2} µs  {}, beside {peer}",
            row.work
        );
        row
    }

    fn moving(self, bytes: usize) -> Self {
        Self {
            bytes: Some(bytes),
            ..self
        }
    }

    fn speedup(&self) -> f64 {
        self.seconds[1] / self.seconds[0]
    }
}

struct Contenders {
    device: Device,
    ours: Ours,
    bare: Bare,
    cudarc: Cudarc,
}

impl Contenders {
    fn new() -> Result<Self> {
        let device = Device::open("cuda:0")?;
        Ok(Self {
            ours: Ours::new(&device)?,
            bare: Bare::new(&device)?,
            cudarc: Cudarc::new(&device)?,
            device,
        })
    }
}

/// Measures only the decoder or only the launches on `cuda:0`, and logs their rows.
pub fn run_part(decodes: bool) -> Result<()> {
    let part = if decodes {
        decoder::rows
    } else {
        launches::rows
    };
    part(&Contenders::new()?).map(drop)
}

/// Measures everything on `cuda:0`.
pub fn run() -> Result<Report> {
    let all = Contenders::new()?;
    let mut rows = decoder::rows(&all)?;
    all.device.trim()?;
    rows.extend(launches::rows(&all)?);
    rows.extend(memory::allocations(&all)?);
    let (headline, sizes) = memory::copies(&all)?;
    rows.extend(headline);
    rows.extend(kernels::rows(&all)?);
    Report::new(&all.device, rows, sizes, memory::drift(&all)?)
}

/// Runs the two in turn, swapping which goes first, after five rounds to warm up. Returns each one's
/// median seconds for one of the `units` that a call does.
fn duel(
    rounds: usize,
    units: u32,
    mut ours: impl FnMut() -> Result<()>,
    mut peer: impl FnMut() -> Result<()>,
) -> Result<[f64; 2]> {
    let timed = |work: &mut dyn FnMut() -> Result<()>| {
        let start = Instant::now();
        work().map(|()| start.elapsed())
    };
    self_timed_duel(rounds, units, || timed(&mut ours), || timed(&mut peer))
}

fn self_timed_duel(
    rounds: usize,
    units: u32,
    mut ours: impl FnMut() -> Result<Duration>,
    mut peer: impl FnMut() -> Result<Duration>,
) -> Result<[f64; 2]> {
    let warm_up = rounds.min(5);
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..warm_up + rounds {
        for side in [round % 2, 1 - round % 2] {
            times[side].push(if side == 0 { ours()? } else { peer()? });
        }
    }
    Ok(times.map(|mut times| {
        times[warm_up..].sort_unstable();
        times[warm_up + rounds / 2].as_secs_f64() / f64::from(units)
    }))
}
