//! Loading the kernel of `resizable.cu` and trying it out, with the device current.

use std::ptr::null_mut;

use gpu_image::Image;

use super::context::Cuda;
use super::helpers::{Patcher, kernel};
use super::library;
use super::resizable::Resizable;
use crate::backend::driver::{Calls, Executable, Raw, STREAM_NON_BLOCKING, Vendor, output};
use crate::backend::{Command, Direction, Fill, RawModule, Transfer};
use crate::{Error, ErrorKind, Result};

const PTX: &[u8] = include_bytes!("resizable.ptx");
const OLDEST_DRIVER: u32 = 12_040;

/// Fails unless a graph has been seen to patch itself. NVIDIA does not say on which GPUs, or
/// under which debugging tools, that works.
pub(super) unsafe fn load_patcher(cuda: &Cuda) -> Result<Patcher> {
    if cuda.abilities.cuda_version < Some(OLDEST_DRIVER) {
        return Err(Error::unsupported("resizable graphs"));
    }
    // SAFETY: the image is valid, the names are its own, and the trial waits for its work.
    unsafe {
        let movers = library::movers(cuda)?;
        let module = library::load(cuda, &Image::parse(PTX)?, None)?.cast();
        let mut patcher = Patcher {
            module: RawModule::from_ptr(module),
            kernel: kernel(cuda, module, c"gpu_core_patch")?,
            movers,
            on_trial: true,
        };
        // After a failure the module is leaked, since the trial may still be running.
        try_out(patcher, cuda)?;
        patcher.on_trial = false;
        Ok(patcher)
    }
}

/// Grows a fill from one byte to two blocks, with another value, and reads the result.
unsafe fn try_out(helpers: Patcher, cuda: &Cuda) -> Result<()> {
    let (module, name, mut bytes) = (helpers.module.as_ptr(), c"gpu_core_trial", 0);
    // SAFETY: the fills stay within the global, and the copy within both it and `seen`. What the
    // stream uses is let go of only once the stream has finished.
    let seen = unsafe {
        let to = output(0, |out| {
            cuda.module_global(out, &raw mut bytes, module, name.as_ptr())
        })?;
        let fill = |value, bytes| Command::Fill(Fill { to, value, bytes });
        let mut built = Executable::build(cuda, |graph| {
            Ok(Box::new(Resizable::add(
                cuda,
                helpers,
                graph,
                &[fill(1, 1)],
                &[],
            )?))
        })?;
        built.update(cuda, 0, &fill(2, bytes))?;
        let stream: Raw = output(null_mut(), |out| {
            cuda.stream_create(out, STREAM_NON_BLOCKING)
        })?;
        built.launch(cuda, stream)?;
        let mut seen = vec![0u8; bytes];
        let transfer = Transfer {
            direction: Direction::DeviceToHost,
            to: seen.as_mut_ptr().expose_provenance() as u64,
            from: to,
            bytes,
            is_special: true,
        };
        cuda.copy(stream, transfer)?;
        if let Err(error) = cuda.stream_synchronize(stream) {
            std::mem::forget(seen);
            return Err(error);
        }
        built.destroy(cuda).and(cuda.stream_destroy(stream))?;
        seen
    };
    if seen.iter().any(|byte| *byte != 2) {
        let message = "a graph did not patch itself";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::backend::{Command, Fill, Memory};

    /// The safe API asks only for zeros, at aligned addresses.
    #[test]
    fn a_fill_in_a_resizable_graph_sets_exactly_its_range() {
        const LEN: usize = 9000;
        let Ok(backend) = crate::backend::cuda::open(0) else {
            gpu_testkit::skip!("there is no CUDA device")
        };
        if backend.abilities().cuda_version < Some(super::OLDEST_DRIVER) {
            gpu_testkit::skip!("the driver is older than CUDA 12.4")
        }
        let (stream, memory) = (
            backend.create_stream().unwrap(),
            backend.allocate(Memory::Pinned, LEN).unwrap(),
        );
        let host = std::ptr::with_exposed_provenance_mut::<u8>(memory as usize);
        let fill = |start: usize, bytes, value| {
            let to = memory + start as u64;
            Command::Fill(Fill { to, value, bytes })
        };
        // SAFETY: each fill is within the memory, which the host touches only after a wait.
        unsafe {
            host.write_bytes(0, LEN);
            let (mut expected, mut value) = (vec![0; LEN], 0);
            let graph = backend.create_resizable_graph(&[fill(0, 1, 0)]).unwrap();
            for start in [0, 1, 15, 16, 21] {
                for bytes in [8191, 4097, 4096, 4081, 33, 16, 15, 1] {
                    value += 1;
                    let command = fill(start, bytes, value);
                    backend.update_graph(graph, 0, &command).unwrap();
                    backend.launch_graph(stream, graph).unwrap();
                    backend.synchronize_stream(stream).unwrap();
                    expected[start..][..bytes].fill(value);
                    let seen = std::slice::from_raw_parts(host, LEN);
                    assert!(seen == expected, "{bytes} bytes from {start}");
                }
            }
            backend.destroy_graph(graph).unwrap();
            backend.destroy_stream(stream).unwrap();
            backend.free(Memory::Pinned, memory, LEN).unwrap();
        }
    }
}
