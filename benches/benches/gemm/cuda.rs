//! Beside direct calls to cuBLAS and cuRAND, on the same buffers and stream.
//!
//! Each row is timed twice. "Called" is the wall time of many calls and a wait, which for small
//! products is the host's. "Device" is the same work queued behind a pause, between two events.

use std::ffi::c_void;
use std::time::{Duration, Instant};
use std::{any, ptr, thread};

use anyhow::Result;
use cudarc::cublas::sys::{self as blas, cublasComputeType_t as Compute, cudaDataType as Data};
use cudarc::curand::sys as rand;
use cudarc::driver::sys as driver;
use gpu_core::{Device, Stream};
use gpu_kernels::{Float, Gemm, Kernels, Path, Random, bf16, f16};

use crate::{agree, in_turns, is_chosen};

/// The weights are cycled through this many bytes, which is several times any GPU's cache.
const CYCLE: usize = 384 << 20;
const ROUNDS: usize = 9;

/// `m`, `n`, `k` and the batch count.
type Sizes = [usize; 4];

const ONE_ROW: [Sizes; 7] = [
    [1, 1536, 576, 1],
    [1, 576, 1536, 1],
    [1, 4096, 4096, 1],
    [1, 49152, 576, 1],
    [1, 576, 49152, 1],
    [1, 50257, 768, 1],
    [1, 512, 64, 9],
];
const FEW_ROWS: [Sizes; 3] = [[2, 4096, 4096, 1], [4, 4096, 4096, 1], [8, 4096, 4096, 1]];
const TILED: [Sizes; 12] = [
    [4096, 4096, 4096, 1],
    [1535, 1535, 1535, 1],
    [1024, 1024, 1024, 1],
    [256, 256, 256, 1],
    [16, 1536, 576, 1],
    [512, 1536, 576, 1],
    [511, 511, 64, 9],
    [511, 64, 511, 9],
    [32, 4096, 4096, 1],
    [32, 50257, 768, 1],
    [65536, 64, 64, 1],
    [64, 64, 65536, 1],
];

struct Bench {
    stream: Stream,
    kernels: Kernels,
    cublas: blas::cublasHandle_t,
    events: [driver::CUevent; 2],
}

impl Bench {
    /// Waits for the stream, and for what direct calls have put on it unseen.
    fn finish(&self) -> Result<()> {
        Ok(self.stream.record()?.synchronize()?)
    }

    fn called(&self, count: usize, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
        let start = Instant::now();
        (0..count).try_for_each(|_| call())?;
        self.finish()?;
        Ok(start.elapsed().as_secs_f64() / count as f64)
    }

    fn on_device(&self, count: usize, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
        extern "C" fn pause(calls: *mut c_void) {
            thread::sleep(Duration::from_micros(40) * calls.addr() as u32);
        }
        let (stream, [start, end], mut milliseconds) =
            (self.stream.raw()?.as_ptr(), self.events, 0.0);
        // SAFETY: the stream and the events are live, and `pause` follows no pointer.
        unsafe {
            driver::cuLaunchHostFunc(stream, Some(pause), ptr::without_provenance_mut(count + 1))
                .result()?;
            call()?;
            driver::cuEventRecord(start, stream).result()?;
            (0..count).try_for_each(|_| call())?;
            driver::cuEventRecord(end, stream).result()?;
            self.finish()?;
            driver::cuEventElapsedTime_v2(&mut milliseconds, start, end).result()?;
        }
        Ok(f64::from(milliseconds) / 1e3 / count as f64)
    }

    /// Prints the first contender's times, and the others' speeds relative to it.
    fn race<const N: usize>(
        &self,
        name: &str,
        mut call: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let count = (2e-3 / self.called(3, || call(0))?).clamp(3.0, 200.0) as usize;
        let called: [_; N] = in_turns(ROUNDS, |who| self.called(count, || call(who)))?;
        let device: [_; N] = in_turns(ROUNDS, |who| self.on_device(count, || call(who)))?;
        print!("{name:<42}");
        for times in [called, device] {
            print!(" |{:>7.1} µs", times[0] * 1e6);
            times[1..]
                .iter()
                .for_each(|time| print!(" {:.3}x", times[0] / time));
        }
        println!();
        Ok(())
    }

    fn product<T: Float + Into<f64>>(
        &self,
        data: Data,
        sizes: Sizes,
        transposed: bool,
    ) -> Result<()> {
        let [m, n, k, batch] = sizes;
        let kind = any::type_name::<T>().rsplit(':').next().unwrap_or_default();
        let items = if batch > 1 {
            format!(" *{batch}")
        } else {
            String::new()
        };
        let name = format!(
            "cuda {kind} {m}x{n}x{k}{items}{}",
            if transposed { " B'" } else { " B" }
        );
        if !is_chosen(&name) {
            return Ok(());
        }
        let (
            Self {
                stream, kernels, ..
            },
            weights,
        ) = (self, batch * n * k);
        // The copies are aligned as allocations are.
        let step = weights.next_multiple_of(256);
        let copies = CYCLE.div_ceil(step * size_of::<T>());
        let (mut a, mut b) = (
            stream.alloc::<T>(batch * m * k)?,
            stream.alloc::<T>(copies * step)?,
        );
        let (mut c, mut random) = (stream.alloc::<T>(batch * m * n)?, Random::new(stream, 1)?);
        kernels.normal(stream, &mut a, &mut random, 0.0, 1.0)?;
        kernels.normal(stream, &mut b, &mut random, 0.0, 0.1)?;
        let addresses = [a.device_ptr()?, b.device_ptr()?, c.device_ptr()?];
        let gemm = Gemm::new(m, n, k).batch(batch).transpose_b(transposed);
        let ours = [gemm.path(Path::Portable), gemm];
        let call = |who: usize, copy: usize, c: &mut _| {
            if who == 0 {
                let [a, b, c] = addresses;
                let b = b + (copy * step * size_of::<T>()) as u64;
                // SAFETY: the buffers have these sizes, and each round waits for its work.
                unsafe { self.cublas(data, sizes, transposed, [a, b, c])? };
                return Ok(Path::Vendor);
            }
            let b = b.slice(copy * step..copy * step + weights)?;
            anyhow::Ok(kernels.gemm(stream, c, &a, &b, &ours[who - 1])?)
        };
        let (mut results, mut path) = (Vec::new(), Path::Vendor);
        for who in 0..3 {
            kernels.uniform(stream, &mut c, &mut random)?;
            path = call(who, 0, &mut c)?;
            self.finish()?;
            results.push(stream.download(&c)?);
            // TF32 would be near 3e-4.
            let tolerance = if size_of::<T>() == 2 { 1e-2 } else { 3e-5 };
            agree(&name, &results[0], &results[who], tolerance)?;
        }
        let mut copy = 0;
        self.race::<3>(&format!("{name}: {path}"), |who| {
            copy = (copy + 1) % copies;
            call(who, copy, &mut c).map(drop)
        })
    }

    /// # Safety
    ///
    /// The addresses must be those of dense matrices of these sizes, until the work has run.
    unsafe fn cublas(
        &self,
        data: Data,
        sizes: Sizes,
        transposed: bool,
        [a, b, c]: [u64; 3],
    ) -> Result<()> {
        use blas::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};

        let [m, n, k, batch] = sizes.map(|size| size as i32);
        let (op, leading) = if transposed {
            (CUBLAS_OP_T, k)
        } else {
            (CUBLAS_OP_N, n)
        };
        let (compute, one) = match data {
            Data::CUDA_R_64F => (Compute::CUBLAS_COMPUTE_64F, ptr::from_ref(&1f64).cast()),
            _ => (Compute::CUBLAS_COMPUTE_32F, ptr::from_ref(&1f32).cast()),
        };
        let (zero, algorithm) = (
            ptr::from_ref(&0u64).cast(),
            blas::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
        );
        // SAFETY: the contract is the same.
        #[rustfmt::skip]
        let status = unsafe {
            match batch {
                1 => blas::cublasGemmEx(
                    self.cublas, op, CUBLAS_OP_N, n, m, k, one, b as _, data, leading,
                    a as _, data, k, zero, c as _, data, n, compute, algorithm,
                ),
                _ => blas::cublasGemmStridedBatchedEx(
                    self.cublas, op, CUBLAS_OP_N, n, m, k, one, b as _, data, leading, (n * k).into(),
                    a as _, data, k, (m * k).into(), zero, c as _, data, n, (m * n).into(),
                    batch, compute, algorithm,
                ),
            }
        };
        Ok(status.result()?)
    }

    fn random(&self, name: &str, is_normal: bool) -> Result<()> {
        const LENGTH: usize = 1 << 28;
        if !is_chosen(name) {
            return Ok(());
        }
        let Self {
            stream, kernels, ..
        } = self;
        let (mut out, mut random) = (stream.alloc::<f32>(LENGTH)?, Random::new(stream, 1)?);
        let (address, mut curand) = (out.device_ptr()? as *mut f32, ptr::null_mut());
        let philox = rand::curandRngType::CURAND_RNG_PSEUDO_PHILOX4_32_10;
        // SAFETY: the stream outlives the generator's use.
        unsafe {
            rand::curandCreateGenerator(&mut curand, philox).result()?;
            rand::curandSetStream(curand, stream.raw()?.as_ptr()).result()?;
        }
        let mut call = |who| match (who, is_normal) {
            // SAFETY: the buffer is this long, and each round waits for its work.
            (0, _) => unsafe {
                Ok(match is_normal {
                    true => rand::curandGenerateNormal(curand, address, LENGTH, 0.0, 1.0),
                    false => rand::curandGenerateUniform(curand, address, LENGTH),
                }
                .result()?)
            },
            (_, true) => Ok(kernels.normal(stream, &mut out, &mut random, 0.0, 1.0)?),
            (_, false) => Ok(kernels.uniform(stream, &mut out, &mut random)?),
        };
        (0..2)
            .try_for_each(&mut call)
            .and_then(|()| self.finish())?;
        self.race::<2>(name, call)
    }
}

/// The device must be current.
pub fn run(device: &Device) -> Result<()> {
    let mut bench = Bench {
        stream: device.stream()?,
        kernels: Kernels::new(device)?,
        cublas: ptr::null_mut(),
        events: [ptr::null_mut(); 2],
    };
    // SAFETY: each call writes one handle, and the stream outlives their use.
    unsafe {
        blas::cublasCreate_v2(&mut bench.cublas).result()?;
        blas::cublasSetStream_v2(bench.cublas, bench.stream.raw()?.as_ptr()).result()?;
        for event in &mut bench.events {
            driver::cuEventCreate(event, 0).result()?;
        }
    }
    println!("{device}. B' is stored transposed, and the default path follows the colon.");
    println!(
        "{:<42} | called: peer, portable, default | device: the same",
        "type, m x n x k"
    );
    for sizes in ONE_ROW.into_iter().chain(FEW_ROWS).chain(TILED) {
        for transposed in [false, true] {
            bench.product::<f32>(Data::CUDA_R_32F, sizes, transposed)?;
            bench.product::<bf16>(Data::CUDA_R_16BF, sizes, transposed)?;
        }
    }
    for sizes in [ONE_ROW[2], FEW_ROWS[2], TILED[0]] {
        bench.product::<f16>(Data::CUDA_R_16F, sizes, true)?;
        bench.product::<f64>(Data::CUDA_R_64F, sizes, true)?;
    }
    bench.random("cuda uniform f32 2^28", false)?;
    bench.random("cuda normal f32 2^28", true)
}
