//! Every call of `gpu-kernels` against plain Rust, on the device that `GPU_DEVICE` names.

mod common;
mod conv2d;
mod elementwise;
mod gemm;
mod ordering;
mod product;
mod random;
mod sizes;
mod strided;
mod vendor;
