//! Runs a HIP kernel and a CUDA kernel that `build.rs` compiled, on whatever device there is.

use gpu_core::{Device, LaunchConfig};

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

const ROWS: u32 = 8;
const COLUMNS: u32 = 100;
const STEP: f32 = 0.01;

fn main() -> gpu_core::Result<()> {
    let device = Device::best()?;
    let stream = device.stream()?;
    let kernels = kernels::Kernels::load(&device)?;

    let n = ROWS * COLUMNS;
    let mut values = stream.zeros::<f32>(n as usize)?;
    // SAFETY: each kernel touches the `ROWS * COLUMNS` values and nothing else.
    unsafe {
        kernels.ramp(&stream, LaunchConfig::linear(n), &mut values, n, STEP)?;
        kernels.softmax(&stream, LaunchConfig::new(ROWS, 32), &mut values, COLUMNS)?;
    }

    // Softmax ignores a shift, so every row is the same.
    let weight = |column: u32| (column as f32 * STEP).exp();
    let total: f32 = (0..COLUMNS).map(weight).sum();
    for (i, got) in (0..).zip(stream.download(&values)?) {
        let expected = weight(i % COLUMNS) / total;
        assert!(
            (got - expected).abs() < 1e-6,
            "value {i} is {got}, not {expected}"
        );
    }
    println!("{n} values are right on {}", device.info().name);
    Ok(())
}
