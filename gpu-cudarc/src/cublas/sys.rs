//! cuBLAS's types. Its functions are absent: there may be no cuBLAS.
#![allow(non_camel_case_types)]

use std::sync::Arc;

use crate::driver::CudaStream;
use crate::status::vendor_enum;

/// What a handle points to. It is this crate's own, and means nothing to NVIDIA's library.
#[derive(Debug)]
pub struct cublasContext(pub(super) Arc<CudaStream>);

/// The handle that the functions in [`result`](super::result) take.
pub type cublasHandle_t = *mut cublasContext;

vendor_enum! {
    /// The statuses that this crate gives.
    cublasStatus_t {
        CUBLAS_STATUS_SUCCESS = 0,
        CUBLAS_STATUS_ALLOC_FAILED = 3,
        CUBLAS_STATUS_INVALID_VALUE = 7,
        CUBLAS_STATUS_EXECUTION_FAILED = 13,
        CUBLAS_STATUS_NOT_SUPPORTED = 15,
    }
}

vendor_enum! {
    /// Whether a matrix is used as it is stored, or transposed.
    cublasOperation_t { CUBLAS_OP_N = 0, CUBLAS_OP_T = 1, CUBLAS_OP_C = 2 }
}

vendor_enum! {
    /// The types of elements.
    cudaDataType_t { CUDA_R_32F = 0, CUDA_R_64F = 1, CUDA_R_16F = 2, CUDA_R_16BF = 14 }
}

/// Its other name.
pub type cudaDataType = cudaDataType_t;

vendor_enum! {
    /// The type of `alpha` and `beta`, and the least precision that a product may have.
    cublasComputeType_t {
        CUBLAS_COMPUTE_16F = 64,
        CUBLAS_COMPUTE_32F = 68,
        CUBLAS_COMPUTE_32F_PEDANTIC = 69,
        CUBLAS_COMPUTE_64F = 70,
        CUBLAS_COMPUTE_64F_PEDANTIC = 71,
        CUBLAS_COMPUTE_32F_FAST_16F = 74,
        CUBLAS_COMPUTE_32F_FAST_16BF = 75,
        CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
    }
}

/// The choices of algorithm that leave it to the library.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(i32)]
#[allow(missing_docs)]
pub enum cublasGemmAlgo_t {
    CUBLAS_GEMM_DFALT = -1,
    CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99,
}

#[allow(missing_docs)]
impl cublasGemmAlgo_t {
    pub const CUBLAS_GEMM_DEFAULT: Self = Self::CUBLAS_GEMM_DFALT;
}
