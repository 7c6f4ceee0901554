//! The implementations that `gemm` and `conv2d` choose among.

use std::fmt;

/// An implementation of [`gemm`](crate::Kernels::gemm) or [`conv2d`](crate::Kernels::conv2d).
///
/// Both calls return the one that they used, and [`Gemm::path`](crate::Gemm::path) and
/// [`Conv2d::path`](crate::Conv2d::path) force one. A call with nothing to multiply never reaches
/// a vendor's library.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Path {
    /// cuBLAS or cuDNN on a CUDA device, rocBLAS or MIOpen on a HIP device. The default there, if
    /// the library loads and takes the shape, except for products on which ours are faster.
    Vendor,
    /// This crate's kernels, which run on every device.
    Portable,
    /// Rust code on all cores. The default on the CPU device, and only available there.
    Host,
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Vendor => "vendor",
            Self::Portable => "portable",
            Self::Host => "host",
        })
    }
}
