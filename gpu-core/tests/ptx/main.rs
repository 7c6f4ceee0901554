//! Inline PTX and `mma.h`, which must give on every device what they give on an NVIDIA GPU.
//!
//! `GPU_PTX_PREBUILT` names a folder, to check other compilers on the same kernels. Each source is
//! written there as `NAME.cu`, and `NAME.image` is run in its place if it exists.

mod cases;
mod compilers;
mod instructions;
mod matrices;
mod model;
mod operands;
mod tiles;

use std::path::Path;
use std::time::Duration;

use bytemuck::Pod;
use gpu_core::{LaunchConfig, Library, Source};

fn load(source: &Source) -> Option<Library> {
    let device = gpu_testkit::device();
    if let Some(folder) = std::env::var_os("GPU_PTX_PREBUILT") {
        let path = Path::new(&folder).join(source.file_name());
        std::fs::write(&path, source.text()).unwrap();
        if let Ok(image) = std::fs::read(path.with_extension("image")) {
            return Some(device.load(&image).unwrap());
        }
    }
    gpu_testkit::compile(&device, source)
}

/// Gives the kernel its input, if it has any, and then `len` zeros, which it returns as they end up.
fn run<T: Pod + Send>(
    library: &Library,
    name: &str,
    config: LaunchConfig,
    input: &[T],
    len: usize,
) -> Vec<T> {
    let (stream, kernel) = (
        library.device().stream().unwrap(),
        library.kernel(name).unwrap(),
    );
    let mut out = stream.upload(&vec![T::zeroed(); len]).unwrap();
    // SAFETY: each kernel stays within the values that it is given and that are expected of it.
    let launched = unsafe {
        match input {
            [] => stream.launch(&kernel, config, (&mut out,)),
            _ => stream.launch(&kernel, config, (&stream.upload(input).unwrap(), &mut out)),
        }
    };
    launched.unwrap();
    // A hang must fail its test, not stop the suite.
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(stream.download(&out)).is_ok());
    let ended = receiver.recv_timeout(Duration::from_secs(60));
    ended
        .unwrap_or_else(|_| panic!("`{name}` does not end"))
        .unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// The same numbers on every run.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mix = |x: u64| (x ^ x >> 31).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let mixed = mix(mix(self.0));
        mixed ^ mixed >> 32
    }
}
