//! Downloading a model's files from Hugging Face, or from the mirror that `HF_ENDPOINT` names.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::Result;
use etcetera::BaseStrategy;
use indicatif::{ProgressBar, ProgressStyle};

/// The file, in the user's cache folder. It appears there only once it is whole.
pub fn file(model: &str, name: &str) -> Result<PathBuf> {
    let cache = etcetera::choose_base_strategy()?.cache_dir();
    let folder = cache
        .join("gpu-core-models")
        .join(format!("model--{}", model.replace(['/', '\\'], "--")));
    let path = folder.join(name);
    if path.is_file() {
        return Ok(path);
    }
    let hub = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let client = ureq::builder()
        .timeout_read(Duration::from_secs(300))
        .build();
    let response = client
        .get(&format!("{hub}/{model}/resolve/main/{name}"))
        .call()?;
    let length = response
        .header("content-length")
        .and_then(|it| it.parse().ok());
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_message(name.to_owned());

    fs::create_dir_all(&folder)?;
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut bar.wrap_read(response.into_reader()), &mut partial)?;
    bar.finish();
    partial.persist(&path)?;
    Ok(path)
}
