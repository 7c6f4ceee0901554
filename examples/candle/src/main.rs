//! Answers a prompt with a small Llama, through candle's CUDA back end.

#[cfg(feature = "hub")]
mod hub;

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Error, Result, ensure};
use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Config, LlamaConfig, LlamaEosToks};
use chat::Decoder;
use clap::Parser;
use tokenizers::Tokenizer;

/// Answers a prompt. GPU_DEVICE picks the device, which is otherwise the best one here.
#[derive(Parser)]
struct Args {
    #[arg(default_value = "Why is the sky blue? Explain it in detail.")]
    prompt: String,
    /// A model on the hub, or a folder with its config.json, tokenizer.json and model.safetensors
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// f32, bf16 or f16
    #[arg(long, default_value = "f32")]
    dtype: DType,
    /// The longest answer
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    tokens: u32,
    /// Answers again on candle's own CPU back end, and fails unless every token is the same
    #[arg(long)]
    compare: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let config = std::fs::read(file(&args.model, "config.json")?)?;
    let config: LlamaConfig =
        serde_json::from_slice(&config).context("config.json is not a Llama's")?;
    let config = config.into_config(false);
    let tokenizer =
        Tokenizer::from_file(file(&args.model, "tokenizer.json")?).map_err(Error::msg)?;
    let weights = file(&args.model, "model.safetensors")?;

    let chat = format!(
        "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n",
        args.prompt
    );
    let prompt = tokenizer.encode(chat, false).map_err(Error::msg)?;
    let (length, room) = (
        prompt.len() + args.tokens as usize,
        config.max_position_embeddings,
    );
    ensure!(
        length <= room,
        "the prompt and --tokens come to {length} tokens, but the model takes {room}"
    );

    let answer_on = |device: &Device| {
        // SAFETY: nothing changes the file while it is mapped.
        let weights =
            unsafe { VarBuilder::from_mmaped_safetensors(&[&weights], args.dtype, device)? };
        let decoder = Decoder::new(weights, &config)?;
        answer(
            decoder,
            &config,
            &tokenizer,
            prompt.get_ids(),
            args.tokens as usize,
        )
    };
    let device = Device::new_cuda(0)?;
    let name = device.as_cuda_device()?.cuda_stream().context().name()?;
    eprintln!("On {name}. The first run compiles candle's kernels for it.");
    let ours = answer_on(&device)?;
    if args.compare {
        eprintln!("On candle's own CPU back end.");
        let theirs = answer_on(&Device::Cpu)?;
        ensure!(ours == theirs, "the tokens differ:\n{ours:?}\n{theirs:?}");
        eprintln!("All {} tokens are the same.", ours.len());
    }
    Ok(())
}

/// Prints the answer as it comes, and returns its tokens.
fn answer(
    mut decoder: Decoder,
    config: &Config,
    tokenizer: &Tokenizer,
    prompt: &[u32],
    most: usize,
) -> Result<Vec<u32>> {
    let ends = match &config.eos_token_id {
        Some(LlamaEosToks::Single(end)) => std::slice::from_ref(end),
        Some(LlamaEosToks::Multiple(ends)) => ends,
        None => &[],
    };
    let (mut text, mut out) = (tokenizer.decode_stream(true), std::io::stdout());
    let mut tokens = vec![decoder.read(prompt)?];
    let start = Instant::now();
    while let Some(&last) = tokens.last().filter(|last| !ends.contains(last)) {
        write!(
            out,
            "{}",
            text.step(last).map_err(Error::msg)?.unwrap_or_default()
        )?;
        out.flush()?;
        if tokens.len() == most {
            break;
        }
        tokens.push(decoder.read(&[last])?);
    }
    let rate = (tokens.len() - 1) as f64 / start.elapsed().as_secs_f64();
    writeln!(out)?;
    eprintln!("{} tokens, {rate:.1} a second.", tokens.len());
    Ok(tokens)
}

/// One of the model's files, downloaded if need be.
fn file(model: &str, name: &str) -> Result<PathBuf> {
    let folder = PathBuf::from(model);
    #[cfg(feature = "hub")]
    if !folder.is_dir() {
        return hub::file(model, name).with_context(|| {
            format!("`{model}` is not a folder, and the hub did not give its {name}")
        });
    }
    ensure!(
        folder.join(name).is_file(),
        "there is no {name} in the folder `{model}`"
    );
    Ok(folder.join(name))
}
