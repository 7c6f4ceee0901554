//! The CPU device, beside rayon loops and `matrixmultiply` on the same memory.

use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use gpu_core::Device;
use gpu_kernels::{Float, Gemm, Kernels, bf16};
use rayon::prelude::*;

use crate::{agree, in_turns, is_chosen};

/// Written to vectorise, and built for the vectors that the processor has.
fn dot<T: Copy>(x: &[T], y: &[T], widen: impl Fn(T) -> f32) -> f32 {
    #[inline(always)]
    fn lanes<T: Copy>(x: &[T], y: &[T], widen: impl Fn(T) -> f32) -> f32 {
        let mut sums = [0.0; 32];
        for (x, y) in x.as_chunks::<32>().0.iter().zip(y.as_chunks::<32>().0) {
            for i in 0..32 {
                sums[i] += widen(x[i]) * widen(y[i]);
            }
        }
        // In plain sight, the last sum keeps the loop from being vectorised.
        let mut sums = black_box(sums);
        for half in [16, 8, 4, 2, 1] {
            (0..half).for_each(|i| sums[i] += sums[i + half]);
        }
        sums[0]
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide<T: Copy>(x: &[T], y: &[T], widen: impl Fn(T) -> f32) -> f32 {
            lanes(x, y, widen)
        }
        // SAFETY: the processor has AVX2.
        return unsafe { wide(x, y, widen) };
    }
    lanes(x, y, widen)
}

/// Each core takes a band of a square result.
fn by_matrixmultiply(c: &mut [f32], a: &[f32], b: &[f32]) {
    let side = c.len().isqrt();
    let (band, step) = (
        side * side.div_ceil(rayon::current_num_threads()),
        side as isize,
    );
    c.par_chunks_mut(band)
        .zip(a.par_chunks(band))
        .for_each(|(c, a)| {
            let (rows, a, b, c) = (c.len() / side, a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
            // SAFETY: the bands have these rows, and `b` is square.
            unsafe {
                matrixmultiply::sgemm(
                    rows, side, side, 1.0, a, step, 1, b, step, 1, 0.0, c, step, 1,
                )
            }
        });
}

fn compare<T: Float + Into<f64>>(
    kernels: &Kernels,
    name: &str,
    ([m, n, k], transposed): ([usize; 3], bool),
    narrow: fn(f32) -> T,
    peer: impl Fn(&mut [T], &[T], &[T]),
) -> Result<()> {
    if !is_chosen(name) {
        return Ok(());
    }
    let (device, stream) = (kernels.device(), kernels.device().stream()?);
    let filled = |length| {
        let mut buffer = device.managed::<T>(length)?;
        for (slot, value) in buffer.write()?.iter_mut().zip(benches::floats(length)) {
            *slot = narrow(value - 0.5);
        }
        anyhow::Ok(buffer)
    };
    let (a, b, mut outs) = (
        filled(m * k)?,
        filled(k * n)?,
        [filled(m * n)?, filled(m * n)?],
    );
    let gemm = Gemm::new(m, n, k).transpose_b(transposed);
    let [theirs, ours] = in_turns(41, |who| {
        const CALLS: u32 = 5;
        let start = Instant::now();
        for _ in 0..CALLS {
            if who == 0 {
                peer(&mut outs[0].write()?, &a.read()?, &b.read()?);
            } else {
                kernels.gemm(&stream, &mut outs[1], &a, &b, &gemm)?;
                stream.synchronize()?;
            }
        }
        Ok((start.elapsed() / CALLS).as_secs_f64())
    })?;
    let tolerance = if size_of::<T>() == 2 { 1e-2 } else { 3e-5 };
    agree(name, &outs[0].read()?, &outs[1].read()?, tolerance)?;
    println!("{name:<42} |{:>7.1} µs {:.3}x", theirs * 1e6, theirs / ours);
    Ok(())
}

pub fn run(device: &Device) -> Result<()> {
    println!("{device}, {} cores", device.info().compute_units);
    let kernels = &Kernels::new(device)?;
    for [n, k] in [[49152, 576], [1536, 576]] {
        let name = |kind| format!("cpu {kind} 1x{n}x{k} B', beside rayon");
        compare(
            kernels,
            &name("f32"),
            ([1, n, k], true),
            f32::from,
            |c, a, b| {
                let columns = c.par_iter_mut().zip(b.par_chunks(k));
                columns.for_each(|(c, b)| *c = dot(a, b, |x| x));
            },
        )?;
        compare(
            kernels,
            &name("bf16"),
            ([1, n, k], true),
            bf16::from_f32,
            |c, a, b| {
                let widen = |x: bf16| f32::from_bits(u32::from(x.to_bits()) << 16);
                let columns = c.par_iter_mut().zip(b.par_chunks(k));
                columns.for_each(|(c, b)| *c = bf16::from_f32(dot(a, b, widen)));
            },
        )?;
    }
    let name = "cpu f32 1024^3, beside matrixmultiply";
    compare(
        kernels,
        name,
        ([1024; 3], false),
        f32::from,
        by_matrixmultiply,
    )
}
