use std::ptr::from_ref;

use cudarc::cublas::sys::cublasComputeType_t::*;
use cudarc::cublas::sys::cublasGemmAlgo_t;
use cudarc::cublas::sys::cublasOperation_t::{self, CUBLAS_OP_N as N, CUBLAS_OP_T as T};
use cudarc::cublas::sys::cudaDataType_t::*;
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig, Gemv, GemvConfig, StridedBatchedConfig, result};
use cudarc::curand::CudaRng;
use cudarc::driver::DevicePtr;
use half::f16;

use crate::{Result, assert_says, stream};

fn numbers(len: usize, step: usize) -> Vec<f32> {
    (0..len).map(|at| (at * step % 11) as f32 - 5.0).collect()
}

/// An element of `op(matrix)`, which is stored by columns.
fn element(
    matrix: &[f32],
    op: cublasOperation_t,
    leading: usize,
    [row, column]: [usize; 2],
) -> f32 {
    matrix[if op == N {
        row + column * leading
    } else {
        column + row * leading
    }]
}

#[test]
fn batches_are_column_major_with_any_transposes_and_padding() -> Result {
    let stream = stream()?;
    let blas = CudaBlas::new(stream.clone())?;
    let (a, b, old) = (numbers(70, 3), numbers(70, 7), numbers(30, 5));
    let (on_a, on_b) = (stream.clone_htod(&a)?, stream.clone_htod(&b)?);
    for (transa, transb) in [(N, N), (N, T), (T, N), (T, T)] {
        let gemm = GemmConfig {
            transa,
            transb,
            m: 2,
            n: 3,
            k: 4,
            alpha: 2.0,
            lda: 5,
            ldb: 6,
            beta: -1.0,
            ldc: 3,
        };
        let config = StridedBatchedConfig {
            gemm,
            batch_size: 2,
            stride_a: 21,
            stride_b: 30,
            stride_c: 10,
        };
        let (mut c, mut expected) = (stream.clone_htod(&old)?, old.clone());
        for [batch, row, column] in (0..12).map(|at| [at / 6, at % 2, at / 2 % 3]) {
            let term = |k| {
                element(&a[batch * 21..], transa, 5, [row, k])
                    * element(&b[batch * 30..], transb, 6, [k, column])
            };
            let at = batch * 10 + row + column * 3;
            expected[at] = 2.0 * (0..4).map(term).sum::<f32>() - old[at];
        }
        // SAFETY: the sizes are checked.
        unsafe {
            blas.gemm_strided_batched(config, &on_a, &on_b, &mut c)?;
            assert_says(
                blas.gemm_strided_batched(config, &on_a, &on_b, &mut c.slice_mut(..17)),
                "72 bytes",
            );
            assert_says(
                blas.gemm(GemmConfig { k: -1, ..gemm }, &on_a, &on_b, &mut c),
                "k is -1",
            );
        }
        assert_eq!(stream.clone_dtoh(&c)?, expected, "{transa:?} {transb:?}");
    }
    Ok(())
}

#[test]
fn vectors_have_steps() -> Result {
    let stream = stream()?;
    let blas = CudaBlas::new(stream.clone())?;
    let (a, x) = (
        stream.clone_htod(&[1f32, 2., 3., 4., 5., 6.])?,
        stream.clone_htod(&[1f32, 0., 10., 0., 100.])?,
    );
    for (trans, incy, expected) in [(N, 2, [531., 0., 642.]), (T, 1, [21., 43., 65.])] {
        let mut y = stream.alloc_zeros::<f32>(3)?;
        let config = GemvConfig {
            trans,
            m: 2,
            n: 3,
            alpha: 1.,
            lda: 2,
            incx: 2,
            beta: 0.,
            incy,
        };
        // SAFETY: the sizes are checked.
        unsafe { blas.gemv(config, &a, &x, &mut y)? };
        assert_eq!(stream.clone_dtoh(&y)?, expected);
    }
    Ok(())
}

#[test]
fn a_product_on_addresses_reads_its_scalars_as_the_compute_type() -> Result {
    let stream = stream()?;
    let blas = CudaBlas::new(stream.clone())?;
    let all = stream.clone_htod(&[1., 2., 3., 4., 0.].map(f16::from_f32))?;
    let [a, b, c] = [0, 4, 8].map(|offset| (all.device_ptr(&stream).0 + offset) as *mut _);
    // SAFETY: two pairs are multiplied into the last element.
    let multiply = |scalar, c_type, compute| unsafe {
        let any = cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT;
        result::gemm_ex(
            *blas.handle(),
            N,
            N,
            1,
            1,
            2,
            scalar,
            a,
            CUDA_R_16F,
            1,
            b,
            CUDA_R_16F,
            2,
            scalar,
            c,
            c_type,
            1,
            compute,
            any,
        )
    };
    multiply(from_ref(&2f32).cast(), CUDA_R_16F, CUBLAS_COMPUTE_32F)?;
    multiply(from_ref(&f16::ONE).cast(), CUDA_R_16F, CUBLAS_COMPUTE_16F)?;
    assert_says(
        multiply(from_ref(&2f32).cast(), CUDA_R_32F, CUBLAS_COMPUTE_32F),
        "into CUDA_R_32F",
    );
    assert_eq!(stream.clone_dtoh(&all)?[4].to_f32(), 33.0);
    Ok(())
}

#[test]
fn draws_go_on_and_a_seed_starts_them_again() -> Result {
    let stream = stream()?;
    let (mut random, mut out) = (
        CudaRng::new(7, stream.clone())?,
        stream.alloc_zeros::<f64>(64)?,
    );
    let mut draw = |random: &CudaRng| -> Result<_> {
        random.fill_with_uniform(&mut out)?;
        Ok(stream.clone_dtoh(&out)?)
    };
    let (first, second) = (draw(&random)?, draw(&random)?);
    assert!(first != second && first.iter().all(|x| 0.0 < *x && *x < 1.0));
    random.set_seed(7)?;
    assert_eq!(draw(&random)?, first);
    random.fill_with_normal(&mut out, 100.0, 1.0)?;
    assert!(
        stream
            .clone_dtoh(&out)?
            .iter()
            .all(|x| (x - 100.0).abs() < 6.0)
    );
    Ok(())
}
