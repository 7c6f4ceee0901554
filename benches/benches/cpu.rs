//! The CPU device beside hand-written rayon loops. Both work on the same memory.
//!
//! Besides criterion's own report, each pair runs in turns and the ratio of their best times is
//! printed, which holds up on a busy machine.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use criterion::Criterion;
use gpu_core::{Device, HostBuffer, LaunchConfig, Stream};
use gpu_kernels::Kernels;
use rayon::prelude::*;

const ELEMENTS: usize = 1 << 26;
const CHUNK: usize = 1 << 16;
const SIDE: usize = 512;
const TURNS: usize = 15;

const SOURCE: &str = r#"
extern "C" __global__ void add(float* out, const float* a, const float* b, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a[i] + b[i];
}

extern "C" __global__ void matmul(float* c, const float* a, const float* b, int n) {
    __shared__ float tile_a[16][16], tile_b[16][16];
    int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
    float sum = 0;
    for (int start = 0; start < n; start += 16) {
        tile_a[threadIdx.y][threadIdx.x] = a[row * n + start + threadIdx.x];
        tile_b[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += tile_a[threadIdx.y][k] * tile_b[k][threadIdx.x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}"#;

/// A source of its own, since `volatile` anywhere in one slows all its kernels under g++.
const LOCKSTEP: &str = r#"
extern "C" __global__ void sum(float* sums, const float* a) {
    __shared__ float cells[256];
    const int t = threadIdx.x;
    cells[t] = a[blockIdx.x * 256 + t];
    for (int half = 128; half > 32; half /= 2) {
        __syncthreads();
        if (t < half) cells[t] += cells[t + half];
    }
    __syncthreads();
    volatile float* s = cells;
    if (t < 32) for (int half = 32; half; half /= 2) s[t] += s[t + half];
    if (t == 0) sums[blockIdx.x] = s[0];
}"#;

struct Bench {
    criterion: Criterion,
    stream: Stream,
}

impl Bench {
    /// Checks that `device` and `rayon` leave the same in `out`, and times them.
    fn compare<T: bytemuck::Pod + PartialEq>(
        &mut self,
        name: &str,
        out: &mut HostBuffer<T>,
        device: impl Fn(&Stream, &mut HostBuffer<T>) -> gpu_core::Result<()>,
        rayon: impl Fn(&mut [T]),
    ) -> Result<()> {
        let out = RefCell::new(out);
        let on_device =
            || device(&self.stream, &mut out.borrow_mut()).and_then(|()| self.stream.synchronize());
        let on_rayon = || out.borrow_mut().write().map(|mut out| rayon(&mut out));
        let contenders: [(_, &dyn Fn() -> gpu_core::Result<()>); 2] =
            [("device", &on_device), ("rayon", &on_rayon)];

        on_rayon()?;
        let expected = out.borrow().read()?.to_vec();
        bytemuck::cast_slice_mut::<T, u8>(&mut out.borrow_mut().write()?).fill(0xee);
        on_device()?;
        ensure!(
            *out.borrow().read()? == *expected,
            "{name}: the results differ"
        );

        let mut best = [Duration::MAX; 2];
        for _ in 0..TURNS {
            for ((_, run), best) in contenders.iter().zip(&mut best) {
                let start = Instant::now();
                run()?;
                *best = start.elapsed().min(*best);
            }
        }
        let [ours, theirs] = best;
        let speed = theirs.div_duration_f64(ours);
        println!("cpu/{name}: device {ours:.2?}, rayon {theirs:.2?}: {speed:.2}x its speed");

        let mut group = self.criterion.benchmark_group(format!("cpu/{name}"));
        for (contender, run) in contenders {
            group.bench_function(contender, |bencher| {
                bencher.iter(|| run().expect("it ran before"))
            });
        }
        Ok(())
    }
}

fn filled<T: bytemuck::Pod>(
    device: &Device,
    len: usize,
    value: impl Fn(u32) -> T,
) -> Result<HostBuffer<T>> {
    let mut buffer = device.managed(len)?;
    buffer
        .write()?
        .iter_mut()
        .zip(0u32..)
        .for_each(|(slot, i)| *slot = value(i.wrapping_mul(2_654_435_761)));
    Ok(buffer)
}

fn add(out: &mut [f32], a: &[f32], b: &[f32]) {
    let chunks = (
        out.par_chunks_mut(CHUNK),
        a.par_chunks(CHUNK),
        b.par_chunks(CHUNK),
    );
    chunks.into_par_iter().for_each(|(out, a, b)| {
        out.iter_mut()
            .zip(a)
            .zip(b)
            .for_each(|((out, a), b)| *out = a + b)
    });
}

fn bit_extract(out: &mut [u32], input: &[u32]) {
    let chunks = out.par_chunks_mut(CHUNK).zip(input.par_chunks(CHUNK));
    chunks.for_each(|(out, input)| {
        out.iter_mut()
            .zip(input)
            .for_each(|(out, x)| *out = (x & 0xf00) >> 8)
    });
}

fn triple_loop(c: &mut [f32], a: &[f32], b: &[f32]) {
    c.par_chunks_mut(SIDE).enumerate().for_each(|(row, c)| {
        for (column, c) in c.iter_mut().enumerate() {
            *c = (0..SIDE)
                .map(|k| a[row * SIDE + k] * b[k * SIDE + column])
                .sum();
        }
    });
}

fn main() -> Result<()> {
    let device = Device::open("cpu")?;
    println!("{device}, {} cores", device.info().compute_units);
    let criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200));
    let criterion = criterion
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    let mut bench = Bench {
        criterion,
        stream: device.stream()?,
    };
    let (kernels, library) = (Kernels::new(&device)?, device.compile(SOURCE)?);
    let (plain_add, matmul) = (library.kernel("add")?, library.kernel("matmul")?);

    let (input, mut out) = (
        filled(&device, ELEMENTS, |hash| hash)?,
        device.managed::<u32>(ELEMENTS)?,
    );
    bench.compare(
        "bit_extract",
        &mut out,
        |stream, out| kernels.bit_extract(stream, out, &input, 8, 4),
        |out| bit_extract(out, &input.read().expect("it is idle")),
    )?;
    bench.compare(
        "fill",
        &mut out,
        |stream, out| kernels.fill(stream, out, 0x1234_5678),
        |out| {
            out.par_chunks_mut(CHUNK)
                .for_each(|out| out.fill(0x1234_5678))
        },
    )?;
    drop((input, out));

    let a = filled(&device, ELEMENTS, |hash| (hash >> 28) as f32)?;
    let b = filled(&device, ELEMENTS, |hash| (hash >> 12 & 15) as f32)?;
    let (a, b) = (&a, &b);
    let with_inputs = |work: fn(&mut [f32], &[f32], &[f32])| {
        move |out: &mut [f32]| {
            work(
                out,
                &a.read().expect("it is idle"),
                &b.read().expect("it is idle"),
            )
        }
    };
    let mut out = device.managed::<f32>(ELEMENTS)?;
    bench.compare(
        "vecadd",
        &mut out,
        |stream, out| kernels.vecadd(stream, out, a, b),
        with_inputs(add),
    )?;
    bench.compare(
        "plain_add",
        &mut out,
        // SAFETY: each buffer has `ELEMENTS` elements.
        |stream, out| unsafe {
            stream.launch(
                &plain_add,
                LaunchConfig::linear(ELEMENTS),
                (out, a, b, ELEMENTS as i32),
            )
        },
        with_inputs(add),
    )?;
    let tiles = LaunchConfig::new((SIDE as u32 / 16, SIDE as u32 / 16), (16, 16));
    bench.compare(
        "tiled_matmul",
        &mut device.managed(SIDE * SIDE)?,
        // SAFETY: each buffer has at least `SIDE` rows of `SIDE` elements.
        |stream, out| unsafe { stream.launch(&matmul, tiles, (out, a, b, SIDE as i32)) },
        with_inputs(triple_loop),
    )?;
    let sum = device.compile(LOCKSTEP)?.kernel("sum")?;
    bench.compare(
        "volatile_sum",
        &mut device.managed(1 << 14)?,
        // SAFETY: `a` has 256 elements for each sum.
        |stream, out| unsafe { stream.launch(&sum, LaunchConfig::new(1 << 14, 256), (out, a)) },
        with_inputs(|out, a, _| {
            let blocks = out.par_iter_mut().zip(a.par_chunks(256));
            blocks.for_each(|(out, a)| *out = a.iter().sum())
        }),
    )?;
    bench.criterion.final_summary();
    Ok(())
}
