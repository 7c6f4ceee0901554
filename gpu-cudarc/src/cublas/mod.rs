//! Matrix products, by `gpu-kernels`: its own code or the vendor's library, whichever is faster.

mod product;
pub mod result;
pub mod sys;

use std::sync::Arc;

use gpu_kernels::Float;

use crate::driver::{CudaStream, DevicePtr, DevicePtrMut, Located, locate};
use product::Product;
use result::CublasError;
use sys::cublasOperation_t::{self, CUBLAS_OP_N};
use sys::{cublasContext, cublasHandle_t};

/// The same items as in the parent module.
pub mod safe {
    pub use super::{CudaBlas, Gemm, GemmConfig, Gemv, GemvConfig, StridedBatchedConfig};
}

/// Runs products on one stream.
#[derive(Debug)]
pub struct CudaBlas(cublasHandle_t);

// SAFETY: it owns what the handle points to, which is `Send` and `Sync`.
unsafe impl Send for CudaBlas {}
// SAFETY: as above.
unsafe impl Sync for CudaBlas {}

impl CudaBlas {
    /// It never fails.
    pub fn new(stream: Arc<CudaStream>) -> Result<Self, CublasError> {
        Ok(Self(Box::into_raw(Box::new(cublasContext(stream)))))
    }

    /// The handle for the functions in [`result`].
    pub fn handle(&self) -> &cublasHandle_t {
        &self.0
    }

    /// Moves later products to another stream.
    ///
    /// # Safety
    ///
    /// No other thread may be using a copy of the handle.
    pub unsafe fn set_stream(&mut self, stream: Arc<CudaStream>) -> Result<(), CublasError> {
        // SAFETY: the handle is live, and nothing else is using it.
        unsafe { (*self.0).0 = stream };
        Ok(())
    }
}

impl Drop for CudaBlas {
    fn drop(&mut self) {
        // SAFETY: `new` made it from a box.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

/// `C = alpha * op(A) * op(B) + beta * C` on column-major matrices, where `C` is `m` × `n`.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct GemmConfig<T> {
    pub transa: cublasOperation_t,
    pub transb: cublasOperation_t,
    pub m: i32,
    pub n: i32,
    pub k: i32,
    pub alpha: T,
    pub lda: i32,
    pub ldb: i32,
    pub beta: T,
    pub ldc: i32,
}

/// Several such products, with the elements from each matrix to the next.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct StridedBatchedConfig<T> {
    pub gemm: GemmConfig<T>,
    pub batch_size: i32,
    pub stride_a: i64,
    pub stride_b: i64,
    pub stride_c: i64,
}

/// `y = alpha * op(A) * x + beta * y`, where `A` is stored as `m` × `n`. Steps must be positive.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct GemvConfig<T> {
    pub trans: cublasOperation_t,
    pub m: i32,
    pub n: i32,
    pub alpha: T,
    pub lda: i32,
    pub incx: i32,
    pub beta: T,
    pub incy: i32,
}

/// Products of matrices of `f16`, `bf16`, `f32` or `f64`.
pub trait Gemm<T> {
    /// Queues one product.
    ///
    /// # Safety
    ///
    /// It is always safe here: the sizes are checked.
    unsafe fn gemm<A: DevicePtr<T>, B: DevicePtr<T>, C: DevicePtrMut<T>>(
        &self,
        gemm: GemmConfig<T>,
        a: &A,
        b: &B,
        c: &mut C,
    ) -> Result<(), CublasError> {
        let config = StridedBatchedConfig {
            gemm,
            batch_size: 1,
            stride_a: 0,
            stride_b: 0,
            stride_c: 0,
        };
        // SAFETY: the contract is the same.
        unsafe { self.gemm_strided_batched(config, a, b, c) }
    }

    /// Queues a batch.
    ///
    /// # Safety
    ///
    /// It is always safe here: the sizes are checked.
    unsafe fn gemm_strided_batched<A: DevicePtr<T>, B: DevicePtr<T>, C: DevicePtrMut<T>>(
        &self,
        config: StridedBatchedConfig<T>,
        a: &A,
        b: &B,
        c: &mut C,
    ) -> Result<(), CublasError>;
}

impl<T: Float + Into<f64>> Gemm<T> for CudaBlas {
    unsafe fn gemm_strided_batched<A: DevicePtr<T>, B: DevicePtr<T>, C: DevicePtrMut<T>>(
        &self,
        config: StridedBatchedConfig<T>,
        a: &A,
        b: &B,
        c: &mut C,
    ) -> Result<(), CublasError> {
        // SAFETY: the handle is live.
        let (stream, product) = (unsafe { &(*self.0).0 }, Product::new(config, false)?);
        let (a, b, c) = (
            locate(a, stream)?,
            locate(b, stream)?,
            Located::to_write(c, stream)?,
        );
        let matrices = [a.region(), b.region(), c.region()];
        // SAFETY: `c` is lent by `&mut`.
        unsafe { Ok(product.run::<T>(&stream.gpu().kernels, &stream.inner, matrices)?) }
    }
}

/// Products of a matrix and a vector.
pub trait Gemv<T> {
    /// Queues one product.
    ///
    /// # Safety
    ///
    /// It is always safe here: the sizes are checked.
    unsafe fn gemv<A: DevicePtr<T>, X: DevicePtr<T>, Y: DevicePtrMut<T>>(
        &self,
        config: GemvConfig<T>,
        a: &A,
        x: &X,
        y: &mut Y,
    ) -> Result<(), CublasError>;
}

impl<T: Float + Into<f64>> Gemv<T> for CudaBlas {
    unsafe fn gemv<A: DevicePtr<T>, X: DevicePtr<T>, Y: DevicePtrMut<T>>(
        &self,
        config: GemvConfig<T>,
        a: &A,
        x: &X,
        y: &mut Y,
    ) -> Result<(), CublasError> {
        let GemvConfig {
            trans,
            m,
            n,
            alpha,
            lda,
            incx,
            beta,
            incy,
        } = config;
        // As rows, the vectors' steps are leading dimensions.
        let (transb, n, k) = match trans {
            CUBLAS_OP_N => (cublasOperation_t::CUBLAS_OP_T, m, n),
            _ => (CUBLAS_OP_N, n, m),
        };
        let gemm = GemmConfig {
            transa: CUBLAS_OP_N,
            transb,
            m: 1,
            n,
            k,
            alpha,
            lda: incx,
            ldb: lda,
            beta,
            ldc: incy,
        };
        // SAFETY: the contract is the same.
        unsafe { self.gemm(gemm, x, a, y) }
    }
}
