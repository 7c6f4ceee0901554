//! Greedy decoding with candle-transformers' Llama. Nothing here knows of gpu-core.

use candle_core::{D, DType, Device, Result, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use candle_transformers::models::llama::{Cache, Config, Llama};

/// A model, and the tokens that it has read so far.
pub struct Decoder {
    model: Llama,
    device: Device,
    blank: Cache,
    cache: Cache,
    position: usize,
}

impl Decoder {
    pub fn new(weights: VarBuilder, config: &Config) -> Result<Self> {
        let device = weights.device().clone();
        let blank = Cache::new(true, weights.dtype(), config, &device)?;
        Ok(Self {
            model: Llama::load(weights, config)?,
            device,
            cache: blank.clone(),
            blank,
            position: 0,
        })
    }

    /// Reads more tokens, and returns the likeliest one to follow.
    pub fn read(&mut self, tokens: &[u32]) -> Result<u32> {
        let input = Tensor::new(tokens, &self.device)?.unsqueeze(0)?;
        let logits = self.model.forward(&input, self.position, &mut self.cache)?;
        self.position += tokens.len();
        logits.squeeze(0)?.argmax(D::Minus1)?.to_scalar()
    }

    /// Forgets all that was read.
    pub fn restart(&mut self) {
        (self.cache, self.position) = (self.blank.clone(), 0);
    }
}

/// Weights that depend only on their names, so that every device gets the same.
pub fn random_weights(dtype: DType, device: &Device) -> VarBuilder<'static> {
    VarBuilder::from_backend(Box::new(Noise), dtype, device.clone())
}

struct Noise;

impl SimpleBackend for Noise {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        _: Init,
        dtype: DType,
        device: &Device,
    ) -> Result<Tensor> {
        let step = |state: u64, by: u64| {
            (state ^ by)
                .wrapping_mul(0x5851_f42d_4c95_7f2d)
                .wrapping_add(1)
        };
        let mut state = name.bytes().map(u64::from).fold(1, step);
        let (middle, spread) = match shape.dims() {
            [_, inputs] => (0.0, 4.0 / (*inputs as f32).sqrt()),
            _ => (1.0, 0.2),
        };
        let values = (0..shape.elem_count()).map(|_| {
            state = step(state, 0);
            middle + spread * ((state >> 40) as f32 / (1 << 24) as f32 - 0.5)
        });
        Tensor::from_vec(values.collect(), shape, device)?.to_dtype(dtype)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Result<Tensor> {
        candle_core::bail!("the shape of the random weights `{name}` is not known")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        true
    }
}
