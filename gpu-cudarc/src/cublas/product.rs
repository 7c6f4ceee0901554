//! A column-major product, as gpu-kernels' row-major one.

use gpu_core::{Result, Stream};
use gpu_kernels::{Float, Gemm, Kernels};

use super::sys::cublasOperation_t::CUBLAS_OP_N;
use super::{GemmConfig, StridedBatchedConfig};
use crate::memory::Region;
use crate::status::invalid;

pub(super) struct Product {
    gemm: Gemm,
    /// The elements from the first to the last of `A`, `B` and `C`.
    pub extents: [usize; 3],
}

impl Product {
    pub fn new<T: Into<f64>>(
        config: StridedBatchedConfig<T>,
        reduced_precision: bool,
    ) -> Result<Self> {
        let GemmConfig {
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
        } = config.gemm;
        let size = |name: &str, value: i64| {
            usize::try_from(value)
                .map_err(|_| invalid(format!("gemm: {name} is {value}, but must not be negative")))
        };
        let (m, n, k) = (
            size("m", m.into())?,
            size("n", n.into())?,
            size("k", k.into())?,
        );
        let (lda, ldb, ldc) = (
            size("lda", lda.into())?,
            size("ldb", ldb.into())?,
            size("ldc", ldc.into())?,
        );
        let batch = size("the batch size", config.batch_size.into())?;
        let (a, b, c) = (
            size("stride_a", config.stride_a)?,
            size("stride_b", config.stride_b)?,
            size("stride_c", config.stride_c)?,
        );
        let (transa, transb) = (transa != CUBLAS_OP_N, transb != CUBLAS_OP_N);
        let extent = |shape: (usize, usize), is_transposed: bool, leading: usize, stride: usize| {
            let (rows, columns) = if is_transposed {
                (shape.1, shape.0)
            } else {
                shape
            };
            match [rows, columns, m, n, batch].contains(&0) {
                true => 0,
                false => ((batch - 1).saturating_mul(stride))
                    .saturating_add((columns - 1) * leading + rows),
            }
        };
        Ok(Self {
            extents: [
                extent((m, k), transa, lda, a),
                extent((k, n), transb, ldb, b),
                extent((m, n), false, ldc, c),
            ],
            // Read by rows, each matrix is its own transpose, and so the factors change places.
            gemm: Gemm::new(n, m, k)
                .transpose_a(transb)
                .transpose_b(transa)
                .leading_dimensions(ldb, lda, ldc)
                .batch(batch)
                .batch_strides(b, a, c)
                .alpha(alpha)
                .beta(beta)
                .reduced_precision(reduced_precision),
        })
    }

    /// # Safety
    ///
    /// Nothing else may be using `C`.
    pub unsafe fn run<T: Float>(
        &self,
        kernels: &Kernels,
        stream: &Stream,
        matrices: [Region<'_>; 3],
    ) -> Result<()> {
        let [a, b, c] = [0, 1, 2]
            .map(|which| matrices[which].first(self.extents[which].saturating_mul(size_of::<T>())));
        let (a, b) = (a?.view()?.cast::<T>()?, b?.view()?.cast()?);
        // SAFETY: the caller vouches for `C`.
        let mut c = unsafe { c?.view_mut()? }.into_cast()?;
        kernels.gemm(stream, &mut c, &b, &a, &self.gemm).map(drop)
    }
}
