//! NVIDIA and AMD GPUs, and on 24 the host, through LLVM's liboffload 22, 23 or 24.
//!
//! All work goes through liboffload. What it cannot tell about an NVIDIA GPU or the host, such as
//! the architecture or a kernel's limits, is asked of our native back end for the same device.

cfg_select! {
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")) => {
        mod alias;
        mod backend;
        mod device;
        mod exit;
        mod generation;
        mod host;
        mod library;
        mod queue;
        mod runtime;
        mod state;
        mod status;

        pub(crate) use device::{count, open};
    }
    _ => {
        pub(crate) fn count() -> crate::Result<u32> {
            Err(unavailable())
        }

        pub(crate) fn open(_index: u32) -> crate::Result<Box<dyn super::Backend>> {
            Err(unavailable())
        }

        fn unavailable() -> crate::Error {
            crate::Error::new(crate::ErrorKind::NoDevice, "liboffload needs Linux on x86-64 or AArch64")
        }
    }
}
