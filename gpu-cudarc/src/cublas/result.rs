//! The error type, and products on raw addresses.
#![allow(clippy::too_many_arguments)]

use std::ffi::c_void;

use half::{bf16, f16};

use super::product::Product;
use super::sys::cublasComputeType_t::{self, *};
use super::sys::cudaDataType_t::{self, *};
use super::sys::{cublasGemmAlgo_t, cublasHandle_t, cublasOperation_t, cublasStatus_t};
use super::{GemmConfig, StridedBatchedConfig};
use crate::status::{status_error, unsupported};

status_error!(CublasError(cublasStatus_t) {
    OutOfMemory => CUBLAS_STATUS_ALLOC_FAILED,
    InvalidArgument => CUBLAS_STATUS_INVALID_VALUE,
    Unsupported => CUBLAS_STATUS_NOT_SUPPORTED,
    _ => CUBLAS_STATUS_EXECUTION_FAILED,
});

/// Queues a batch of column-major products. All three matrices must have one type.
///
/// # Safety
///
/// The handle's `CudaBlas` must be alive, `alpha` and `beta` must be on the host, and the matrices
/// must be device memory of the sizes given. Nothing else may be using `c`.
pub unsafe fn gemm_strided_batched_ex(
    handle: cublasHandle_t,
    transa: cublasOperation_t,
    transb: cublasOperation_t,
    m: i32,
    n: i32,
    k: i32,
    alpha: *const c_void,
    a: *const c_void,
    a_type: cudaDataType_t,
    lda: i32,
    stride_a: i64,
    b: *const c_void,
    b_type: cudaDataType_t,
    ldb: i32,
    stride_b: i64,
    beta: *const c_void,
    c: *mut c_void,
    c_type: cudaDataType_t,
    ldc: i32,
    stride_c: i64,
    batch_size: i32,
    compute_type: cublasComputeType_t,
    _algorithm: cublasGemmAlgo_t,
) -> Result<(), CublasError> {
    let is_double = matches!(
        compute_type,
        CUBLAS_COMPUTE_64F | CUBLAS_COMPUTE_64F_PEDANTIC
    );
    if [a_type, b_type] != [c_type; 2] || is_double != (c_type == CUDA_R_64F) {
        return Err(unsupported(format_args!(
            "a product of {a_type:?} and {b_type:?} into {c_type:?} with {compute_type:?}"
        ))
        .into());
    }
    // SAFETY: the compute type says what the two point to.
    let [alpha, beta] = [alpha, beta].map(|scalar| unsafe {
        match compute_type {
            CUBLAS_COMPUTE_16F => scalar.cast::<f16>().read().into(),
            _ if is_double => scalar.cast::<f64>().read(),
            _ => scalar.cast::<f32>().read().into(),
        }
    });
    let reduced_precision = matches!(
        (c_type, compute_type),
        (CUDA_R_16F, CUBLAS_COMPUTE_16F)
            | (CUDA_R_16BF, CUBLAS_COMPUTE_32F_FAST_16BF)
            | (
                CUDA_R_32F,
                CUBLAS_COMPUTE_32F_FAST_TF32
                    | CUBLAS_COMPUTE_32F_FAST_16F
                    | CUBLAS_COMPUTE_32F_FAST_16BF
            )
    );
    let gemm = GemmConfig {
        transa,
        transb,
        m,
        n,
        k,
        alpha,
        lda,
        ldb,
        beta,
        ldc,
    };
    let product = Product::new(
        StridedBatchedConfig {
            gemm,
            batch_size,
            stride_a,
            stride_b,
            stride_c,
        },
        reduced_precision,
    )?;
    let (size, run): (usize, unsafe fn(&_, &_, &_, [_; 3]) -> _) = match c_type {
        CUDA_R_16F => (2, Product::run::<f16>),
        CUDA_R_16BF => (2, Product::run::<bf16>),
        CUDA_R_32F => (4, Product::run::<f32>),
        CUDA_R_64F => (8, Product::run::<f64>),
    };
    // SAFETY: the caller vouches for the handle and the matrices.
    unsafe {
        let (stream, addresses) = (&(*handle).0, [a, b, c.cast_const()]);
        let at = |which: usize| {
            (stream.gpu()).at(
                addresses[which].addr() as u64,
                product.extents[which].saturating_mul(size),
            )
        };
        let (a, b, c) = (at(0)?, at(1)?, at(2)?);
        Ok(run(
            &product,
            &stream.gpu().kernels,
            &stream.inner,
            [a.region(), b.region(), c.region()],
        )?)
    }
}

/// Queues one such product.
///
/// # Safety
///
/// As for [`gemm_strided_batched_ex`].
pub unsafe fn gemm_ex(
    handle: cublasHandle_t,
    transa: cublasOperation_t,
    transb: cublasOperation_t,
    m: i32,
    n: i32,
    k: i32,
    alpha: *const c_void,
    a: *const c_void,
    a_type: cudaDataType_t,
    lda: i32,
    b: *const c_void,
    b_type: cudaDataType_t,
    ldb: i32,
    beta: *const c_void,
    c: *mut c_void,
    c_type: cudaDataType_t,
    ldc: i32,
    compute_type: cublasComputeType_t,
    algorithm: cublasGemmAlgo_t,
) -> Result<(), CublasError> {
    // SAFETY: the contract is the same.
    unsafe {
        gemm_strided_batched_ex(
            handle,
            transa,
            transb,
            m,
            n,
            k,
            alpha,
            a,
            a_type,
            lda,
            0,
            b,
            b_type,
            ldb,
            0,
            beta,
            c,
            c_type,
            ldc,
            0,
            1,
            compute_type,
            algorithm,
        )
    }
}
