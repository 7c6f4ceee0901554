//! The four float types.

use bytemuck::Pod;
use half::{bf16, f16};

/// A type for [`gemm`](crate::Kernels::gemm) and for random numbers: [`f16`](struct@f16), [`bf16`],
/// `f32` or `f64`.
pub trait Float: Pod + sealed::Sealed {}

pub(crate) use sealed::Kind;

mod sealed {
    pub trait Sealed {
        const KIND: Kind;
    }

    /// A float type as a value, which keeps generic code out of callers' builds.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub enum Kind {
        F16,
        Bf16,
        F32,
        F64,
    }
}

macro_rules! floats {
    ($($type:ty => $kind:ident),*) => {$(
        impl Float for $type {}
        impl sealed::Sealed for $type {
            const KIND: Kind = Kind::$kind;
        }
    )*};
}

floats!(f16 => F16, bf16 => Bf16, f32 => F32, f64 => F64);

impl Kind {
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The size of the type that sums are kept in.
    pub(crate) fn sum_bytes(self) -> usize {
        self.bytes().max(4)
    }

    /// `value`, rounded to the type of sums.
    pub(crate) fn round(self, value: f64) -> f64 {
        match self {
            Self::F64 => value,
            _ => (value as f32).into(),
        }
    }

    /// `value` in the type of sums, at the start of eight bytes. Mirrors `Scalar` in `element.cuh`.
    pub(crate) fn scalar(self, value: f64) -> u64 {
        match self {
            Self::F64 => value.to_bits(),
            _ => bytemuck::cast([value as f32, 0.0]),
        }
    }
}
