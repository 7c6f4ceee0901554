//! What can be reduced, and how.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use half::{bf16, f16};

use crate::sys::nccl::{ncclDataType_t as Code, ncclRedOp_t};

/// How the ranks' elements are combined. Integers wrap, and their average is rounded toward zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    Product,
    Max,
    Min,
    Average,
}

impl Reduction {
    pub(crate) fn code(self) -> ncclRedOp_t {
        match self {
            Self::Sum => ncclRedOp_t::ncclSum,
            Self::Product => ncclRedOp_t::ncclProd,
            Self::Max => ncclRedOp_t::ncclMax,
            Self::Min => ncclRedOp_t::ncclMin,
            Self::Average => ncclRedOp_t::ncclAvg,
        }
    }
}

/// A number that can be reduced: an integer of 8, 32 or 64 bits, `f16`, `bf16`, `f32` or `f64`.
pub trait Element: Pod {
    #[doc(hidden)]
    const TYPE: &'static Type;
}

/// No other crate can name it, and so none can implement [`Element`].
#[derive(Debug)]
pub struct Type {
    pub(crate) name: &'static str,
    pub(crate) size: usize,
    pub(crate) code: Code,
    /// Combines the ranks' elements on the host, in the order of the ranks.
    pub(crate) reduce: fn(Reduction, &[&[u8]], &mut [u8]),
}

fn reduce<T: Pod>(
    inputs: &[&[u8]],
    out: &mut [u8],
    combine: impl Fn(T, T) -> T,
    finish: impl Fn(T) -> T,
) {
    for (index, place) in out.chunks_exact_mut(size_of::<T>()).enumerate() {
        let at = index * size_of::<T>()..(index + 1) * size_of::<T>();
        let terms = inputs
            .iter()
            .map(|input| pod_read_unaligned(&input[at.clone()]));
        place.copy_from_slice(bytes_of(
            &terms.reduce(&combine).map_or(T::zeroed(), &finish),
        ));
    }
}

macro_rules! elements {
    ($($type:ident $code:ident),*: $add:ident, $multiply:ident, $divide:expr) => {$(
        impl Element for $type {
            const TYPE: &'static Type = &Type {
                name: stringify!($type),
                size: size_of::<$type>(),
                code: Code::$code,
                reduce: |reduction, inputs, out| {
                    #[allow(unused_imports)]
                    use std::ops::{Add, Mul};
                    let divide: fn($type, usize) -> $type = $divide;
                    match reduction {
                        Reduction::Sum => reduce(inputs, out, $type::$add, |x| x),
                        Reduction::Product => reduce(inputs, out, $type::$multiply, |x| x),
                        Reduction::Max => reduce(inputs, out, $type::max, |x| x),
                        Reduction::Min => reduce(inputs, out, $type::min, |x| x),
                        Reduction::Average => reduce(inputs, out, $type::$add, |x| divide(x, inputs.len())),
                    }
                },
            };
        }
    )*};
}

elements!(i8 ncclInt8, u8 ncclUint8, i32 ncclInt32, u32 ncclUint32, i64 ncclInt64, u64 ncclUint64:
    wrapping_add, wrapping_mul, |x, ranks| (i128::from(x) / ranks as i128) as _);
elements!(f32 ncclFloat32: add, mul, |x, ranks| x / ranks as f32);
elements!(f64 ncclFloat64: add, mul, |x, ranks| x / ranks as f64);
elements!(f16 ncclFloat16: add, mul, |x, ranks| f16::from_f32(x.to_f32() / ranks as f32));
elements!(bf16 ncclBfloat16: add, mul, |x, ranks| bf16::from_f32(x.to_f32() / ranks as f32));
