//! Rust's element types, as DLPack describes them.

use bytemuck::Pod;
use dlpark::ffi::{DLDataType, DLDataTypeCode};

use crate::{Error, Result};

/// A type that DLPack can describe: the fixed-size integers, `f32`, `f64`, and the `half` crate's
/// `f16` and `bf16`. For booleans, complex numbers or 8-bit floats, implement it for a type of yours.
///
/// ```
/// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
/// #[repr(C)]
/// struct Complex(f32, f32);
///
/// impl gpu_core::dlpack::Element for Complex {
///     const TYPE_CODE: u8 = 5; // kDLComplex
/// }
/// ```
pub trait Element: Pod {
    /// Its `DLDataTypeCode`. The number of bits is the type's size.
    const TYPE_CODE: u8;
}

macro_rules! elements {
    ($($code:ident: $($ty:ty),*;)*) => {$($(
        impl Element for $ty {
            const TYPE_CODE: u8 = DLDataTypeCode::$code.0;
        }
    )*)*};
}

elements! {
    INT: i8, i16, i32, i64;
    UINT: u8, u16, u32, u64;
    FLOAT: half::f16, f32, f64;
    BFLOAT: half::bf16;
}

pub(super) fn data_type<T: Element>() -> Result<DLDataType> {
    match size_of::<T>() {
        size @ 1..32 => Ok(DLDataType::scalar(
            DLDataTypeCode(T::TYPE_CODE),
            size as u8 * 8,
        )),
        size => Err(Error::invalid(format!(
            "`{}` has {size} bytes, and a DLPack element has from 1 to 31",
            std::any::type_name::<T>()
        ))),
    }
}

/// The name that NumPy and PyTorch use.
pub(super) fn name(DLDataType { code, bits, lanes }: DLDataType) -> String {
    let scalar = match code {
        DLDataTypeCode::INT => format!("int{bits}"),
        DLDataTypeCode::UINT => format!("uint{bits}"),
        DLDataTypeCode::FLOAT => format!("float{bits}"),
        DLDataTypeCode::BFLOAT => format!("bfloat{bits}"),
        DLDataTypeCode::COMPLEX => format!("complex{bits}"),
        DLDataTypeCode::BOOL if bits == 8 => "bool".to_owned(),
        DLDataTypeCode(code) => format!("type code {code} of {bits} bits"),
    };
    match lanes {
        1 => scalar,
        _ => format!("vectors of {lanes} {scalar}"),
    }
}
