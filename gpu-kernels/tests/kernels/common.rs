//! The device under test, seeded data, and buffers with guards around them.

use std::fmt::Debug;
use std::sync::LazyLock;

use bytemuck::Pod;
use gpu_core::{Buffer, ErrorKind, Result, Stream, View, ViewMut};
use gpu_kernels::{Conv2d, Float, Gemm, Kernels, Path, bf16, f16};
use proptest::test_runner::{Config, RngSeed};

pub fn setup() -> (&'static Kernels, Stream) {
    static KERNELS: LazyLock<Kernels> =
        LazyLock::new(|| Kernels::new(&gpu_testkit::device()).unwrap());
    (&KERNELS, gpu_testkit::device().stream().unwrap())
}

pub fn cases(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    }
}

/// Whether the device is a GPU, and not the CPU or a stand-in that computes on it.
pub fn on_hardware() -> bool {
    let info = gpu_testkit::device().info().clone();
    let standin = std::env::var_os("GPU_STANDIN_BUNDLES").is_some();
    !standin && !matches!(info.target, gpu_core::Target::Cpu(_))
}

/// The multiprocessors to size a test for: the shapes at which each tile wins grow with them. A
/// stand-in claims too many to fill quickly.
pub fn units() -> usize {
    let device = gpu_testkit::device();
    let real = on_hardware() || device.info().backend == "cpu";
    if real {
        device.info().compute_units as usize
    } else {
        1
    }
}

fn stir(seed: u64, index: usize) -> u64 {
    let mut bits = (seed << 32 ^ index as u64)
        .wrapping_add(1)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 31).wrapping_mul(0xd6e8_feb8_6659_fd93);
    bits ^ bits >> 32
}

/// Values with any bits.
pub fn noise<T: Pod>(seed: u64, length: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); length];
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
    for (i, chunk) in bytes.chunks_mut(8).enumerate() {
        chunk.copy_from_slice(&stir(seed, i).to_le_bytes()[..chunk.len()]);
    }
    values
}

/// Values from -1 to 1 that use all 24 bits, so that TF32 would show.
pub fn floats(seed: u64, length: usize) -> Vec<f32> {
    (0..length)
        .map(|i| stir(seed, i) as i32 as f32 / 2f32.powi(31))
        .collect()
}

/// Values from -1 to 1 that use all 53 bits.
pub fn doubles(seed: u64, length: usize) -> Vec<f64> {
    (0..length)
        .map(|i| stir(seed, i) as i64 as f64 / 2f64.powi(63))
        .collect()
}

/// One of the four float types.
pub trait Number: Float + Debug + Into<f64> {
    /// The step from 1 to the next value.
    const STEP: f64;

    fn round(value: f64) -> Self;
}

macro_rules! numbers {
    ($($type:ty: $round:expr),*) => {$(
        impl Number for $type {
            const STEP: f64 = 1.0 / (1u64 << (<$type>::MANTISSA_DIGITS - 1)) as f64;

            fn round(value: f64) -> Self {
                $round(value)
            }
        }
    )*};
}

// `half`'s own conversions from `f64` ignore the low half of its bits, and so see false ties.
numbers! {
    f16: |value| f16::from_f32(value as f32),
    bf16: |value| bf16::from_f32(value as f32),
    f32: |value| value as f32,
    f64: f64::from
}

const GUARD: usize = 80;

/// Values in the middle of a device buffer, `offset` elements past an aligned address.
pub struct Guarded<T: Pod> {
    buffer: Buffer<T>,
    before: Vec<T>,
    start: usize,
    end: usize,
}

impl<T: Pod> Guarded<T> {
    /// The guards have all bits set, which as floats are NaNs that would spread if read.
    pub fn new(stream: &Stream, values: &[T], offset: usize) -> Self {
        let mut before = vec![T::zeroed(); values.len() + offset + 2 * GUARD];
        bytemuck::cast_slice_mut::<T, u8>(&mut before).fill(0xff);
        let (start, end) = (GUARD + offset, GUARD + offset + values.len());
        before[start..end].copy_from_slice(values);
        Self {
            buffer: stream.upload(&before).unwrap(),
            before,
            start,
            end,
        }
    }

    pub fn view(&self) -> View<'_, T> {
        self.buffer.slice(self.start..self.end).unwrap()
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.buffer.slice_mut(self.start..self.end).unwrap()
    }

    /// The values now. Fails if a guard has changed.
    pub fn read(&self, stream: &Stream) -> Vec<T> {
        let now = stream.download(&self.buffer).unwrap();
        for guard in [0..self.start, self.end..now.len()] {
            assert_eq!(
                bytes(&now[guard.clone()]),
                bytes(&self.before[guard]),
                "a neighbour changed"
            );
        }
        now[self.start..self.end].to_vec()
    }
}

pub fn bytes<T: Pod>(values: &[T]) -> &[u8] {
    bytemuck::cast_slice(values)
}

/// A sum in f64, with the size of its terms, on which f32's error depends.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sum {
    value: f64,
    squares: f64,
}

impl Sum {
    pub fn add(&mut self, term: f64) {
        self.value += term;
        self.squares += term * term;
    }

    /// TF32 errs by about 4e-4 of the terms' norm, and f32 by 1e-7 to 1e-5, with the length.
    /// `floor` stands in for the norm where transforms spread the error of neighbours.
    pub fn matches(&self, got: f32, floor: f64) -> bool {
        (f64::from(got) - self.value).abs() <= 5e-5 * self.squares.sqrt().max(floor)
    }

    /// Whether `got` is this sum, kept in at least `f32` and rounded once. If there is a `last_term`, the
    /// rest may have been rounded before it was added. The least `f16` is 6e-8.
    pub fn rounds_to<T: Number>(&self, got: T, last_term: Option<f64>) -> bool {
        let (of_terms, least) = match size_of::<T>() {
            2 => (5e-5, 3e-8),
            4 => (5e-5, 0.0),
            _ => (1e-13, 0.0),
        };
        let error = |value: f64| (T::STEP / 2.0 * value.abs()).max(least);
        let early = last_term.map_or(0.0, |term| error(self.value - term));
        let rounding = early + error(self.value.abs() + early);
        (got.into() - self.value).abs() <= of_terms * self.squares.sqrt() + rounding
    }
}

#[track_caller]
pub fn assert_invalid<T: Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    assert!(
        error.to_string().contains(words),
        "no `{words}` in: {error}"
    );
}

/// Runs a 1 × 1 `sgemm` on a forced path.
pub fn try_sgemm(path: Path) -> Result<Path> {
    let (kernels, stream) = setup();
    let (one, mut out) = (stream.upload(&[1.0])?, stream.zeros(1)?);
    kernels.sgemm(
        &stream,
        &mut out,
        &one,
        &one,
        &Gemm::new(1, 1, 1).path(path),
    )
}

/// Runs a 1 × 1 `conv2d` on a forced path.
pub fn try_conv2d(path: Path) -> Result<Path> {
    let (kernels, stream) = setup();
    let (one, mut out) = (stream.upload(&[1.0])?, stream.zeros(1)?);
    kernels.conv2d(
        &stream,
        &mut out,
        &one,
        &one,
        &Conv2d::new([1; 4], [1; 4]).path(path),
    )
}

/// The paths that can run here, the default first. `vendor.rs` reports a missing library.
fn paths(attempt: fn(Path) -> Result<Path>) -> Vec<Path> {
    let mut paths = vec![Path::Vendor, Path::Host];
    paths.retain(|&path| match attempt(path) {
        Err(error) if error.kind() == ErrorKind::Unsupported => false,
        result => result.unwrap() == path,
    });
    paths.push(Path::Portable);
    paths
}

pub static GEMM_PATHS: LazyLock<Vec<Path>> = LazyLock::new(|| paths(try_sgemm));
pub static CONV2D_PATHS: LazyLock<Vec<Path>> = LazyLock::new(|| paths(try_conv2d));
