//! candle-nn's launchers for mixtures of experts, which have no published test.

use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Result, Tensor};
use candle_nn::moe::{moe_gemm, moe_gemm_gguf};

/// Sends four tokens to three experts, and compares `multiply` with plain products.
fn check(
    tolerance: f32,
    multiply: impl Fn(&Tensor, &Tensor, &Tensor, &Tensor, bool) -> Result<Tensor>,
) -> Result<()> {
    let device = Device::new_cuda(0)?;
    // Each row's largest is 127, so eight bits hold every value exactly.
    let numbers = |count: usize, step: usize| {
        let value = |at: usize| {
            if at.is_multiple_of(32) {
                127.
            } else {
                (at * step % 61) as f32 - 30.
            }
        };
        Tensor::from_iter((0..count).map(|at| value(at) / 128.), &device)
    };
    let (input, weights) = (
        numbers(4 * 256, 7)?.reshape((4, 256))?,
        numbers(3 * 32 * 256, 11)?.reshape((3, 32, 256))?,
    );
    let (tokens, experts) = (
        Tensor::new(&[2u32, 0, 3, 1], &device)?,
        Tensor::new(&[0u32, 1, 1, 2], &device)?,
    );
    let chosen = weights.index_select(&Tensor::new(&[1u32, 2, 0, 1], &device)?, 0)?;
    let expected = chosen.matmul(&input.unsqueeze(2)?)?.squeeze(2)?;
    for is_prefill in [false, true] {
        let found =
            multiply(&input, &weights, &tokens, &experts, is_prefill)?.to_dtype(DType::F32)?;
        let errors = (found - &expected)?
            .abs()?
            .flatten_all()?
            .to_vec1::<f32>()?;
        assert!(
            errors.iter().all(|error| *error < tolerance),
            "{is_prefill}: {errors:?}"
        );
    }
    Ok(())
}

/// Its `f16` kernel converts a result's bits as if they were a number, so this is in `bf16`.
#[test]
fn half_precision_experts_give_plain_products() -> Result<()> {
    // Results are under 16, where bf16 rounds by up to 1/32.
    check(0.032, |input, weights, tokens, experts, is_prefill| {
        let (input, weights) = (input.to_dtype(DType::BF16)?, weights.to_dtype(DType::BF16)?);
        moe_gemm(&input, &weights, &None, tokens, experts, 1, is_prefill)
    })
}

#[test]
fn quantised_experts_give_plain_products() -> Result<()> {
    check(0.02, |input, weights, tokens, experts, is_prefill| {
        let weights = QTensor::quantize(weights, GgmlDType::Q8_0)?;
        moe_gemm_gguf(
            input,
            &weights,
            &None,
            tokens,
            experts,
            1,
            is_prefill,
            DType::F16,
        )
    })
}
