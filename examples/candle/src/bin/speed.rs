//! Times a Llama of SmolLM2-135M's shape, with random weights. For the peer, build this program with
//! NVIDIA's nvcc and without the manifest's `[patch]`.

use std::time::Instant;

use anyhow::Result;
use candle_core::{DType, Device};
use candle_transformers::models::llama::Config;
use chat::{Decoder, random_weights};
use clap::Parser;

/// Prints the median rates of reading a 512-token prompt, and of decoding after it.
#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "bf16")]
    dtype: DType,
    /// The tokens to decode in each round
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..=4096))]
    tokens: u32,
    /// The rounds to time, after one that warms up
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Uses candle's own CPU back end
    #[arg(long)]
    candle_cpu: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let device = if args.candle_cpu {
        Device::Cpu
    } else {
        Device::new_cuda(0)?
    };
    let config = Config {
        hidden_size: 576,
        intermediate_size: 1536,
        vocab_size: 49152,
        num_hidden_layers: 30,
        num_attention_heads: 9,
        num_key_value_heads: 3,
        max_position_embeddings: 8192,
        tie_word_embeddings: true,
        ..Config::config_7b_v2(false)
    };
    let mut decoder = Decoder::new(random_weights(args.dtype, &device), &config)?;
    let prompt: Vec<u32> = (0..512).map(|index| index * 89).collect();
    let mut rates = [Vec::new(), Vec::new()];
    for _ in 0..=args.rounds {
        decoder.restart();
        let start = Instant::now();
        let mut token = decoder.read(&prompt)?;
        rates[0].push(prompt.len() as f64 / start.elapsed().as_secs_f64());
        let start = Instant::now();
        for _ in 0..args.tokens {
            token = decoder.read(&[token])?;
        }
        rates[1].push(f64::from(args.tokens) / start.elapsed().as_secs_f64());
    }
    for (name, rates) in ["prompt", "decode"].iter().zip(&mut rates) {
        let timed = &mut rates[1..];
        timed.sort_by(f64::total_cmp);
        let [least, median, most] = [0, timed.len() / 2, timed.len() - 1].map(|index| timed[index]);
        println!("{name}: {median:.1} tokens a second (from {least:.1} to {most:.1})");
    }
    Ok(())
}
