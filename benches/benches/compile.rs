//! Compiling for each device that is present, with a cold cache and with a warm one.

use criterion::{Criterion, SamplingMode};
use gpu_core::Source;

const SAXPY: &str = r#"
extern "C" __global__ void saxpy(float a, const float* x, float* y, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}"#;

fn main() -> anyhow::Result<()> {
    let cache = format!(
        "{}/cache-{}",
        env!("CARGO_TARGET_TMPDIR"),
        std::process::id()
    );
    // SAFETY: there is no other thread yet.
    unsafe {
        std::env::set_var("GPU_CACHE", &cache);
        // NVRTC keeps a cache of its own in the driver's.
        std::env::set_var("CUDA_CACHE_DISABLE", "1");
    }

    let mut criterion = Criterion::default().configure_from_args();
    for device in benches::devices() {
        let mut group = criterion.benchmark_group(format!("compile/{}", device.info().backend));
        group.sample_size(10).sampling_mode(SamplingMode::Flat);
        // Both times include loading the image, as a program's call does.
        let compile = |round: u64| {
            // ROCm caches each step by its input, so the code itself has to be new.
            let name = format!("saxpy_{}_{round}", std::process::id());
            device.compile_source(&Source::new(SAXPY.replace("saxpy", &name)))
        };
        compile(0)?;
        let mut rounds = 1..;
        group.bench_function("cold", |bencher| {
            bencher.iter(|| rounds.next().map(|round| compile(round).unwrap()))
        });
        group.bench_function("warm", |bencher| bencher.iter(|| compile(0).unwrap()));
        group.finish();
    }
    criterion.final_summary();
    Ok(std::fs::remove_dir_all(cache)?)
}
