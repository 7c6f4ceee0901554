//! Faults that hardware will not produce on demand, injected in the stand-in drivers.

#![cfg(target_os = "linux")]

/// Skips the test unless our CUDA back end runs on the stand-in.
macro_rules! needs_standin {
    () => {
        if gpu_testkit::lane() != "cuda-standin" {
            gpu_testkit::skip!("it runs on the cuda-standin lane");
        }
    };
}

mod drivers;
mod gpus;
mod graphs;
mod hsa;
mod program;
mod runtimes;
mod support;
mod sweep;
