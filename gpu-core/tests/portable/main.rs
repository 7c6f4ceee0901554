//! CUDA and HIP C++ that must give the same results on every device, checked against plain Rust.
//!
//! `gpu-compile`'s tests also compile each file in `kernels/` with every GPU compiler.

/// The lane's library for one of the files in `kernels/`, built once. Returns from the test if
/// there is no compiler.
macro_rules! kernels {
    ($file:literal $(, $setting:ident($($argument:expr),*))*) => {{
        static LIBRARY: std::sync::OnceLock<Option<gpu_core::Library>> = std::sync::OnceLock::new();
        let library = LIBRARY.get_or_init(|| {
            let source = gpu_core::Source::new(include_str!(concat!("kernels/", $file))).name($file);
            gpu_testkit::compile(&gpu_testkit::device(), &source$(.$setting($($argument),*))*)
        });
        match library {
            Some(library) => $crate::Kernels::new(library),
            None => gpu_testkit::skip!("no compiler for this device"),
        }
    }};
}

/// Launches a kernel by name.
macro_rules! launch {
    ($kernels:expr, $name:expr, $config:expr, $($argument:expr),+ $(,)?) => {{
        let (kernel, config, arguments) = ($kernels.library.kernel($name).unwrap(), $config, ($($argument,)+));
        // SAFETY: each test gives buffers as long as its kernel's indexes reach.
        unsafe { $kernels.stream.launch(&kernel, config, arguments) }.unwrap()
    }};
}

mod algorithms;
mod grids;
mod halves;
mod integers;
mod links;
mod math;
mod parameters;
mod sources;
mod templates;
mod warps;

use bytemuck::Pod;
use gpu_core::{Buffer, Library, Stream};

struct Kernels {
    library: Library,
    stream: Stream,
}

impl Kernels {
    fn new(library: &Library) -> Self {
        Self {
            library: library.clone(),
            stream: library.device().stream().unwrap(),
        }
    }

    fn upload<T: Pod>(&self, values: &[T]) -> Buffer<T> {
        self.stream.upload(values).unwrap()
    }

    /// An output that shows if a kernel leaves it unwritten.
    fn poisoned<T: Pod>(&self, len: usize) -> Buffer<T> {
        let mut values = vec![T::zeroed(); len];
        bytemuck::cast_slice_mut::<T, u8>(&mut values).fill(0x6d);
        self.upload(&values)
    }

    fn download<T: Pod>(&self, buffer: &Buffer<T>) -> Vec<T> {
        self.stream.download(buffer).unwrap()
    }
}

/// Well-mixed words, the same on every run.
fn words(len: usize, seed: u64) -> Vec<u32> {
    let mix = |x: u64| (x ^ x >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (0..len as u64)
        .map(|i| (mix(mix(mix(i + 1) ^ seed)) >> 32) as u32)
        .collect()
}

/// Integers from -100 to 100.
fn small(len: usize, seed: u64) -> Vec<i32> {
    words(len, seed)
        .into_iter()
        .map(|word| (word % 201) as i32 - 100)
        .collect()
}

/// Whole numbers, whose sums and products are exact in any order.
fn floats(len: usize, seed: u64) -> Vec<f32> {
    small(len, seed).into_iter().map(|x| x as f32).collect()
}
