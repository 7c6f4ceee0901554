//! A model of SmolLM2-135M's shape with random weights, written as a framework would launch it.

use anyhow::Result;

const LAYERS: u32 = 30;
const WIDTH: usize = 576;
const HEAD: usize = 64;
const HEADS: usize = 9;
const KV_HEADS: usize = 3;
const HIDDEN: usize = 1536;
pub const VOCABULARY: usize = 49_152;
/// The positions that a cache has room for.
pub const CONTEXT: usize = 256;

/// The kernels of `kernels.cu`, in the order of [`NAMES`].
#[derive(Clone, Copy)]
pub enum Op {
    Random,
    Embed,
    Add,
    Multiply,
    Scale,
    Silu,
    Append,
    Rope,
    Norm,
    Softmax,
    Pick,
}

pub const NAMES: [&str; 11] = [
    "random", "embed", "add", "multiply", "scale", "silu", "append", "rope", "rms_norm", "softmax",
    "pick",
];

impl Op {
    /// The blocks, and the threads of each.
    pub fn shape(self, n: usize) -> [u32; 2] {
        match self {
            Self::Norm => [1, 256],
            Self::Softmax => [HEADS as u32, 128],
            Self::Pick => [1, 1024],
            _ => [n.div_ceil(256) as u32, 256],
        }
    }
}

/// Dense row-major products, but for the stride between the matrices of `b`.
#[derive(Clone, Copy)]
pub struct Product {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub b_is_transposed: bool,
    pub b_stride: usize,
}

/// A library that the model runs on. Lengths are in elements.
pub trait Side {
    type Tensor;

    fn alloc(&self, len: usize) -> Result<Self::Tensor>;
    /// The kernel touches no more of each tensor than the model gave it.
    fn launch(
        &self,
        op: Op,
        out: &mut Self::Tensor,
        inputs: [&Self::Tensor; 2],
        n: usize,
        p: u32,
    ) -> Result<()>;
    fn gemm(&self, out: &mut Self::Tensor, inputs: [&Self::Tensor; 2], it: Product) -> Result<()>;
    fn write(&self, to: &mut Self::Tensor, bytes: &[u8]) -> Result<()>;
    fn read(&self, from: &Self::Tensor) -> Result<Vec<u8>>;
    /// The `CUstream` that its work goes to.
    fn raw_stream(&self) -> Result<usize>;
}

struct Layer<T> {
    norms: [T; 2],
    attention: [T; 4],
    feed_forward: [T; 3],
    cache: [T; 2],
}

pub struct Model<S: Side> {
    pub side: S,
    embedding: S::Tensor,
    layers: Vec<Layer<S::Tensor>>,
    norm: S::Tensor,
    /// Each of the two holds a 32-bit integer, and then anything.
    token: S::Tensor,
    pick: S::Tensor,
    pub logits: S::Tensor,
}

impl<S: Side> Model<S> {
    pub fn new(side: S) -> Result<Self> {
        let (token, mut seed) = (side.alloc(2)?, 0);
        let mut random = |len| -> Result<_> {
            let mut tensor = side.alloc(len)?;
            seed += 1;
            side.launch(Op::Random, &mut tensor, [&token; 2], len, seed)?;
            Ok(tensor)
        };
        let (kv, wide) = (KV_HEADS * HEAD, WIDTH * HIDDEN);
        let layer = |_| {
            Ok(Layer {
                norms: [random(WIDTH)?, random(WIDTH)?],
                attention: [
                    random(WIDTH * WIDTH)?,
                    random(WIDTH * kv)?,
                    random(WIDTH * kv)?,
                    random(WIDTH * WIDTH)?,
                ],
                feed_forward: [random(wide)?, random(wide)?, random(wide)?],
                cache: [random(CONTEXT * kv)?, random(CONTEXT * kv)?],
            })
        };
        Ok(Self {
            layers: (0..LAYERS).map(layer).collect::<Result<_>>()?,
            embedding: random(VOCABULARY * WIDTH)?,
            norm: random(WIDTH)?,
            pick: random(2)?,
            logits: random(VOCABULARY)?,
            token,
            side,
        })
    }

    pub fn feed(&mut self, token: u32) -> Result<()> {
        self.side.write(&mut self.token, &token.to_ne_bytes())
    }

    pub fn picked(&self) -> Result<u32> {
        Ok(bytemuck::pod_read_unaligned(
            &self.side.read(&self.pick)?[..4],
        ))
    }

    /// Queues the 634 operations of one token.
    pub fn step(&mut self, position: usize) -> Result<()> {
        let (side, len, kv) = (&self.side, position + 1, KV_HEADS * HEAD);
        let sized = |op, size, inputs: [&S::Tensor; 2], n| -> Result<_> {
            let mut out = side.alloc(size)?;
            let p = if matches!(op, Op::Rope) { position } else { 0 };
            side.launch(op, &mut out, inputs, n, p as u32)?;
            Ok(out)
        };
        let map = |op, inputs: [&S::Tensor; 2], n| sized(op, n, inputs, n);
        let multiply = |inputs: [&S::Tensor; 2], it: Product| -> Result<_> {
            let mut out = side.alloc(it.batch * it.m * it.n)?;
            side.gemm(&mut out, inputs, it)?;
            Ok(out)
        };
        let linear = |n, k| Product {
            batch: 1,
            m: 1,
            n,
            k,
            b_is_transposed: true,
            b_stride: 0,
        };
        let by_head = |n, k, b_is_transposed| Product {
            batch: KV_HEADS,
            m: HEADS / KV_HEADS,
            n,
            k,
            b_is_transposed,
            b_stride: CONTEXT * HEAD,
        };

        let mut x = map(Op::Embed, [&self.embedding, &self.token], WIDTH)?;
        for layer in &mut self.layers {
            let ([wq, wk, wv, wo], [keys, values]) = (&layer.attention, &mut layer.cache);
            let normed = map(Op::Norm, [&x, &layer.norms[0]], WIDTH)?;
            let q = multiply([&normed, wq], linear(WIDTH, WIDTH))?;
            let k = multiply([&normed, wk], linear(kv, WIDTH))?;
            let v = multiply([&normed, wv], linear(kv, WIDTH))?;
            let (q, k) = (map(Op::Rope, [&q; 2], WIDTH)?, map(Op::Rope, [&k; 2], kv)?);
            side.launch(Op::Append, keys, [&k; 2], kv, position as u32)?;
            side.launch(Op::Append, values, [&v; 2], kv, position as u32)?;
            let scores = multiply([&q, keys], by_head(len, HEAD, true))?;
            let scores = map(Op::Scale, [&scores; 2], HEADS * len)?;
            let scores = sized(Op::Softmax, HEADS * len, [&scores; 2], len)?;
            let mixed = multiply([&scores, values], by_head(HEAD, len, false))?;
            let out = multiply([&mixed, wo], linear(WIDTH, WIDTH))?;
            x = map(Op::Add, [&x, &out], WIDTH)?;

            let [gate, up, down] = &layer.feed_forward;
            let normed = map(Op::Norm, [&x, &layer.norms[1]], WIDTH)?;
            let gate = multiply([&normed, gate], linear(HIDDEN, WIDTH))?;
            let gate = map(Op::Silu, [&gate; 2], HIDDEN)?;
            let up = multiply([&normed, up], linear(HIDDEN, WIDTH))?;
            let hidden = map(Op::Multiply, [&gate, &up], HIDDEN)?;
            let out = multiply([&hidden, down], linear(WIDTH, HIDDEN))?;
            x = map(Op::Add, [&x, &out], WIDTH)?;
        }
        let normed = map(Op::Norm, [&x, &self.norm], WIDTH)?;
        side.gemm(
            &mut self.logits,
            [&normed, &self.embedding],
            linear(VOCABULARY, WIDTH),
        )?;
        side.launch(Op::Pick, &mut self.pick, [&self.logits; 2], VOCABULARY, 0)
    }
}
