//! The host's cost of a checked launch on HIP, beside a bare `hipModuleLaunchKernel`.
//!
//! `cargo bench --bench hip` runs it on an AMD GPU, and `cargo xtask test --lane hip7 --bench hip`
//! on the stand-in. The clock covers only the calls that queue the work.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use anyhow::Result;
use criterion::Criterion;
use gpu_core::{Buffer, Device, Kernel, LaunchConfig, Stream};
use hip_sys::Runtime;

const SOURCE: &str = r#"
extern "C" __global__ void add(float* out, const float* a, const float* b, unsigned n) {
    if (threadIdx.x < n) out[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x];
}"#;
const LENGTH: u32 = 32;
/// Launches between waits. HIP itself starts to wait at about a thousand.
const BURST: u32 = 200;
const PAIRS: usize = 300;

struct Work {
    hip: &'static Runtime,
    stream: Stream,
    kernel: Kernel,
    out: Buffer<f32>,
    inputs: [Buffer<f32>; 2],
}

impl Work {
    fn new(device: &Device) -> Result<Self> {
        let stream = device.stream()?;
        let numbers: Vec<_> = (0..LENGTH).map(|i| i as f32).collect();
        Ok(Self {
            hip: Runtime::open()?,
            kernel: device.compile(SOURCE)?.kernel("add")?,
            out: stream.zeros(numbers.len())?,
            inputs: [stream.upload(&numbers)?, stream.upload(&numbers)?],
            stream,
        })
    }

    fn checked(&mut self) -> Result<Duration> {
        let Self {
            stream,
            kernel,
            out,
            inputs: [a, b],
            ..
        } = self;
        let time = burst(|| {
            // SAFETY: each buffer has `LENGTH` elements.
            Ok(unsafe {
                stream.launch(
                    kernel,
                    LaunchConfig::new(1, LENGTH),
                    (&mut *out, &*a, &*b, LENGTH),
                )
            }?)
        })?;
        stream.synchronize()?;
        Ok(time)
    }

    /// The same launches in a batch, which recurs unchanged.
    fn batched(&mut self) -> Result<Duration> {
        let (stream, [a, b]) = (&self.stream, &self.inputs);
        let config = LaunchConfig::new(1, LENGTH);
        // SAFETY: each buffer has `LENGTH` elements.
        let launch =
            |_| unsafe { stream.launch(&self.kernel, config, (&mut self.out, a, b, LENGTH)) };
        let start = Instant::now();
        stream.batch(|| (0..BURST).try_for_each(launch))?;
        let time = start.elapsed() / BURST;
        stream.synchronize()?;
        Ok(time)
    }

    fn bare(&mut self) -> Result<Duration> {
        let [a, b] = &self.inputs;
        let (mut addresses, mut length) = (
            [self.out.device_ptr()?, a.device_ptr()?, b.device_ptr()?],
            LENGTH,
        );
        let [out, a, b] = addresses
            .each_mut()
            .map(|address| std::ptr::from_mut(address).cast());
        let mut args: [*mut c_void; 4] = [out, a, b, (&raw mut length).cast()];
        let (kernel, stream) = (self.kernel.raw().as_ptr(), self.stream.raw()?.as_ptr());
        let (launch, wait) = (
            self.hip.hipModuleLaunchKernel,
            self.hip.hipStreamSynchronize,
        );
        let check = |status: hip_sys::hipError_t| {
            status
                .result()
                .map_err(|status| anyhow::anyhow!("{status:?}"))
        };
        // SAFETY: each buffer has `LENGTH` elements, and is idle again on return.
        unsafe {
            let time = burst(|| {
                check(launch(
                    kernel,
                    1,
                    1,
                    1,
                    LENGTH,
                    1,
                    1,
                    0,
                    stream,
                    args.as_mut_ptr(),
                    null_mut(),
                ))
            })?;
            check(wait(stream))?;
            Ok(time)
        }
    }
}

/// The time of one launch in a burst. The first, which wakes an idle queue, is left out.
fn burst(mut launch: impl FnMut() -> Result<()>) -> Result<Duration> {
    launch()?;
    let start = Instant::now();
    (0..BURST).try_for_each(|_| launch())?;
    Ok(start.elapsed() / BURST)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> Result<()> {
    // The stand-in then sleeps through each burst, and takes no CPU from the thread that is timed.
    // SAFETY: no other thread has started.
    unsafe { std::env::set_var("GPU_STANDIN_DELAY_US", "2000") };
    let device = match Device::open("hip") {
        Ok(device) => device,
        Err(error) => {
            println!("hip: skipped: {error}");
            return Ok(());
        }
    };
    let mut work = Work::new(&device)?;
    device.with_current(|| Ok(compare(&mut work)))??;
    let mut ratio = |_| Ok(work.checked()?.as_secs_f64() / work.batched()?.as_secs_f64());
    let ratios = (0..PAIRS).map(&mut ratio).collect::<Result<_>>()?;
    println!(
        "an unchanged batch is queued {:.2} times as fast",
        median(ratios)
    );
    Ok(())
}

fn compare(work: &mut Work) -> Result<()> {
    let criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(300));
    let mut criterion = criterion
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    type Way = fn(&mut Work) -> Result<Duration>;
    for (name, way) in [("bare", Work::bare as Way), ("gpu-core", Work::checked)] {
        criterion.bench_function(&format!("hip/enqueue/{name}"), |bencher| {
            bencher
                .iter_custom(|bursts| (0..bursts).map(|_| way(work).expect("it launches")).sum());
        });
    }
    criterion.final_summary();

    // Taking turns cancels the drift that two separate measurements suffer on a busy machine.
    let pairs = (0..PAIRS).map(|pair| {
        let times = match pair % 2 {
            0 => [work.bare()?, work.checked()?],
            _ => work
                .checked()
                .and_then(|checked| Ok([work.bare()?, checked]))?,
        };
        Ok(times.map(|time| time.as_secs_f64() * 1e9))
    });
    let pairs = pairs.collect::<Result<Vec<_>>>()?;
    let middle = |of: fn(&[f64; 2]) -> f64| median(pairs.iter().map(of).collect());
    let info = work.stream.device().info();
    println!(
        "{} on {}: bare {:.0} ns, gpu-core {:.0} ns, ratio {:.3} (medians of {PAIRS} alternating bursts)",
        info.runtime,
        info.name,
        middle(|[bare, _]| *bare),
        middle(|[_, checked]| *checked),
        middle(|[bare, checked]| checked / bare),
    );

    let doubled: Vec<_> = (0..LENGTH).map(|i| 2.0 * i as f32).collect();
    anyhow::ensure!(
        work.stream.download(&work.out)? == doubled,
        "the results are wrong"
    );
    Ok(())
}
