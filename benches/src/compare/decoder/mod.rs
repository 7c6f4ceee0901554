//! A language model's decoding step, with no `batch` or `capture` on our side.

mod model;
mod sides;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cudarc::driver::CudaContext;
use gpu_kernels::{Float, Path, bf16};

use super::{Contenders, Row};
use crate::peers::Bare;
use model::{CONTEXT, Model, Side, VOCABULARY};
use sides::{Cudarc, Ours};

/// The contenders take turns of this many tokens.
const TURN: usize = 16;
/// The first turn is not timed, and its cache already holds this many positions.
const PROMPT: usize = 64;

trait Contender {
    /// Returns the pick, and the time from having the token to having the pick.
    fn decode(&mut self, position: usize, token: u32) -> Result<(u32, Duration)>;
    fn logits(&self) -> Result<Vec<u8>>;
}

/// With a driver, each token is captured, instantiated and replayed once before the clock starts.
/// That is the best that capturing by hand could do with a graph ready for each length of the cache.
struct Decoder<'a, S: Side>(Model<S>, Option<&'a Bare>);

impl<S: Side> Contender for Decoder<'_, S> {
    fn decode(&mut self, position: usize, token: u32) -> Result<(u32, Duration)> {
        let Self(model, driver) = self;
        let mut graph = None;
        if let Some(driver) = driver {
            // Whatever the step allocates or loads for the first time stays out of the capture.
            model.feed(token)?;
            model.step(position)?;
            model.picked()?;
            let stream = model.side.raw_stream()?;
            // SAFETY: the model keeps its stream, and nothing takes its temporaries' memory meanwhile.
            let captured = unsafe { driver.capture_on(stream, || model.step(position)) }?;
            graph.insert(captured).replay()?;
            model.picked()?;
        }
        let start = Instant::now();
        model.feed(token)?;
        match &graph {
            Some(graph) => graph.replay(),
            None => model.step(position),
        }?;
        Ok((model.picked()?, start.elapsed()))
    }

    fn logits(&self) -> Result<Vec<u8>> {
        self.0.side.read(&self.0.logits)
    }
}

pub(super) fn rows(all: &Contenders) -> Result<Vec<Row>> {
    let mut rows = race::<f32>(all, "f32", 1e-4)?;
    rows.extend(race::<bf16>(all, "bf16", 0.1)?);
    Ok(rows)
}

/// Logits may differ between kinds of product by `tolerance`, relative to their norm.
fn race<T: Float + Into<f32>>(all: &Contenders, name: &str, tolerance: f32) -> Result<Vec<Row>> {
    let (device, by_hand) = (&all.device, Some(&all.bare));
    let ours = |path| Model::new(Ours::<T>::new(device.stream()?, path)?);
    let theirs = |stream, reuses| {
        Model::new(Cudarc::new(
            stream,
            device.info().target,
            size_of::<T>(),
            reuses,
        )?)
    };
    // Its own context object, so that the other contenders' stays on one stream.
    let context = CudaContext::new(0)?;
    // SAFETY: all of this object's memory is used on one stream.
    unsafe { context.disable_event_tracking() };
    let mut contenders: [Box<dyn Contender>; 5] = [
        Box::new(Decoder(ours(None)?, None)),
        Box::new(Decoder(ours(None)?, by_hand)),
        Box::new(Decoder(ours(Some(Path::Vendor))?, None)),
        Box::new(Decoder(theirs(all.cudarc.stream.clone(), false)?, None)),
        Box::new(Decoder(theirs(context.new_stream()?, true)?, by_hand)),
    ];

    // All follow the first one's picks, which are stirred because random weights repeat themselves.
    let (mut tokens, mut times) = (vec![1], [Duration::ZERO; 5]);
    for first in (PROMPT..CONTEXT).step_by(TURN) {
        let mut expected = Vec::new();
        for (index, contender) in contenders.iter_mut().enumerate() {
            let mut pick = 0;
            for position in first..first + TURN {
                let time;
                (pick, time) = contender.decode(position, tokens[position - PROMPT])?;
                times[index] += if first > PROMPT { time } else { Duration::ZERO };
                if index == 0 {
                    tokens.push((pick + position as u32 * 7919) % VOCABULARY as u32);
                }
            }
            let logits: Vec<T> = bytemuck::pod_collect_to_vec(&contender.logits()?);
            let logits: Vec<f32> = logits.into_iter().map(Into::into).collect();
            if index == 0 {
                expected.clone_from(&logits);
            }
            let squares = |all: &mut dyn Iterator<Item = f32>| all.map(|x| x * x).sum::<f32>();
            let error = squares(&mut logits.iter().zip(&expected).map(|(a, b)| a - b));
            let error = (error / squares(&mut expected.iter().copied())).sqrt();
            ensure!(
                error <= if index < 2 { 0.0 } else { tolerance }
                    && logits.iter().all(|logit| *logit <= logits[pick as usize]),
                "contender {index} is wrong after position {first}: its {name} logits are off by {error}"
            );
        }
    }
    let [ours, our_graph, forced, cudarc, their_graph] =
        times.map(|time| time.as_secs_f64() / (CONTEXT - PROMPT - TURN) as f64);
    let work = format!("Decode a token, {name}");
    Ok(vec![
        Row::new(&work, "cudarc + cuBLAS", [ours, cudarc], 2.0),
        Row::new(&work, "cuBLAS, captured", [ours, their_graph], 1.5),
        Row::new(&work, "our kernels, captured", [ours, our_graph], 1.15),
        Row::new(
            work + ", cuBLAS forced",
            "cudarc + cuBLAS",
            [forced, cudarc],
            1.3,
        ),
    ])
}
