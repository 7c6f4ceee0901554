//! The suite's kernels, with safe wrappers and their results in plain Rust.

use std::fmt::Debug;
use std::sync::OnceLock;

use gpu_core::{
    AsView, AsViewMut, Buffer, Device, ErrorKind, Kernel, LaunchConfig, Library, Result, Source,
    Stream,
};

pub const KERNELS: &str = include_str!("kernels.cu");
pub const GLOBALS: &str = include_str!("globals.cu");
pub const POISON: u32 = 0xdead_beef;
/// Enough for `late_copy` to take about a millisecond.
pub const DAWDLE: u32 = 400_000;

#[derive(Clone)]
pub struct Fixture {
    pub device: Device,
    pub stream: Stream,
    pub library: Library,
}

impl Fixture {
    pub fn new() -> Option<Self> {
        static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
        let device = gpu_testkit::device();
        let compile = || gpu_testkit::compile(&device, &Source::new(KERNELS));
        // Trying again reports the skip for this test too.
        let library = LIBRARY.get_or_init(compile).clone().or_else(compile)?;
        Some(Self {
            stream: device.stream().unwrap(),
            device,
            library,
        })
    }

    /// The same device and kernels, on a new stream.
    pub fn other(&self) -> Self {
        Self {
            stream: self.device.stream().unwrap(),
            ..self.clone()
        }
    }

    pub fn kernel(&self, name: &str) -> Kernel {
        self.library.kernel(name).unwrap()
    }

    pub fn poisoned(&self, len: usize) -> Buffer<u32> {
        self.stream.upload(&vec![POISON; len]).unwrap()
    }

    pub fn get(&self, buffer: &impl AsView<u32>) -> Vec<u32> {
        self.stream.download(buffer).unwrap()
    }

    pub fn mix(
        &self,
        out: &mut impl AsViewMut<u32>,
        input: &impl AsView<u32>,
        k: u32,
    ) -> Result<()> {
        let n = out.as_view().len().min(input.as_view().len()) as u32;
        // SAFETY: the kernel touches `n` elements of each.
        unsafe {
            self.stream.launch(
                &self.kernel("mix"),
                LaunchConfig::linear(n),
                (out, input, k, n),
            )
        }
    }

    pub fn ramp(&self, out: &mut impl AsViewMut<u32>, k: u32) -> Result<()> {
        let n = out.as_view().len() as u32;
        // SAFETY: the kernel writes `n` elements.
        unsafe {
            self.stream
                .launch(&self.kernel("ramp"), LaunchConfig::linear(n), (out, k, n))
        }
    }

    pub fn late_copy(&self, out: &mut impl AsViewMut<u32>, input: &impl AsView<u32>) {
        let n = out.as_view().len().min(input.as_view().len()) as u32;
        // SAFETY: one thread touches `n` elements of each.
        unsafe {
            self.stream.launch(
                &self.kernel("late_copy"),
                LaunchConfig::new(1, 1),
                (out, input, n, DAWDLE),
            )
        }
        .unwrap();
    }

    /// Shows that an error has left the device usable.
    pub fn still_works(&self) {
        let mut out = self.poisoned(300);
        self.ramp(&mut out, 5).unwrap();
        assert_eq!(self.get(&out), ramp(300, 5));
    }
}

pub fn ramp(len: usize, k: u32) -> Vec<u32> {
    (0..len as u32)
        .map(|i| i.wrapping_mul(7).wrapping_add(k))
        .collect()
}

pub fn mix(out: &mut [u32], input: &[u32], k: u32) {
    for (out, input) in out.iter_mut().zip(input) {
        *out = out.wrapping_mul(3).wrapping_add(*input).wrapping_add(k);
    }
}

/// Values with no short period.
pub fn noise(len: usize, seed: u32) -> Vec<u32> {
    (0..len as u32)
        .map(|i| {
            (i ^ seed.rotate_left(16))
                .wrapping_mul(0x9e37_79b1)
                .rotate_left(13)
        })
        .collect()
}

/// Asserts an error of this kind, whose text has all of these parts.
#[track_caller]
pub fn refused<T: Debug>(result: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let error = result.expect_err("it should have been refused");
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(
            error.to_string().contains(part),
            "{part:?} is not in: {error}"
        );
    }
}

/// Another device than the lane's: the next of its back end if there is one, else the CPU.
pub fn second_device() -> Option<Device> {
    let first = gpu_testkit::device();
    let sibling = format!("{}:{}", first.info().backend, first.info().index ^ 1);
    [sibling.as_str(), "cpu"]
        .into_iter()
        .filter_map(|name| Device::open(name).ok())
        .find(|device| *device != first)
}

pub const MIB: usize = 1 << 20;

/// The pool's figures need a process to themselves, in which no checking mode has turned it off.
pub fn ran_in_child_with_a_pool() -> bool {
    let run = |mut child: std::process::Command| {
        gpu_testkit::succeeds(child.env_remove("GPU_CPU_CHECK").env_remove("GPU_NO_POOL"))
    };
    gpu_testkit::child().map(run).is_some()
}

pub fn resident_bytes() -> u64 {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    statm
        .split(' ')
        .nth(1)
        .map_or(0, |pages| pages.parse::<u64>().unwrap() * 4096)
}

/// Whether the device is a real GPU, reached through its vendor's own runtime.
pub fn is_hardware() -> bool {
    ["cuda", "hip"].contains(&gpu_testkit::lane().as_str())
}
