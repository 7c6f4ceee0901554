//! The example's decoder, on a model that is small enough for a build with no optimisation.

use candle_core::{DType, Device, Result};
use candle_transformers::models::llama::Config;
use chat::{Decoder, random_weights};

fn greedy_tokens(device: &Device) -> Result<Vec<u32>> {
    let config = Config {
        hidden_size: 64,
        intermediate_size: 96,
        vocab_size: 200,
        num_hidden_layers: 2,
        num_attention_heads: 4,
        num_key_value_heads: 2,
        max_position_embeddings: 128,
        ..Config::config_7b_v2(false)
    };
    let mut decoder = Decoder::new(random_weights(DType::F32, device), &config)?;
    let mut tokens = vec![decoder.read(&[3, 1, 4, 1, 5, 9, 2, 6])?];
    while tokens.len() < 64 {
        tokens.push(decoder.read(&tokens[tokens.len() - 1..])?);
    }
    Ok(tokens)
}

#[test]
fn greedy_tokens_are_those_of_candles_own_back_end() -> Result<()> {
    let expected = greedy_tokens(&Device::Cpu)?;
    let distinct: std::collections::HashSet<_> = expected.iter().collect();
    assert!(
        distinct.len() > 16,
        "the model only repeats itself: {expected:?}"
    );
    assert_eq!(greedy_tokens(&Device::new_cuda(0)?)?, expected);
    Ok(())
}
