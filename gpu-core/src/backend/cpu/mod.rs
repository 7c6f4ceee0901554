//! The CPU as a device.
//!
//! A [`stream`] is a queue with a thread. The thread that takes a launch from it shares the
//! [`grid`]'s blocks with a pool of [`workers`]. Each runs a [`block`]'s threads one after another,
//! and gives a thread a [`fibre`] of its own only when it waits for the others.

cfg_select! {
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")) => {
        mod abi;
        mod block;
        mod check;
        mod convergence;
        mod device;
        mod fault;
        mod fibre;
        mod grid;
        mod library;
        mod machine;
        mod memory;
        mod shape;
        mod signals;
        mod stream;
        mod waiting;
        mod warp;
        mod workers;

        pub(crate) use device::{count, open};
        #[cfg(feature = "offload")]
        pub(crate) use {shape::Shape, library::{Kernel, Program, load_math_library}};
    }
    _ => {
        pub(crate) fn count() -> crate::Result<u32> {
            Err(unavailable())
        }

        pub(crate) fn open(_ordinal: u32) -> crate::Result<Box<dyn super::Backend>> {
            Err(unavailable())
        }

        fn unavailable() -> crate::Error {
            crate::Error::new(crate::ErrorKind::NoDevice, "the CPU device needs Linux on x86-64 or AArch64")
        }
    }
}
