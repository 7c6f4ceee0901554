//! Random numbers.

use bytemuck::Pod;
use gpu_core::{AsView, AsViewMut, Buffer, LaunchConfig, Result, Stream, ViewMut};

use crate::check::invalid;
use crate::float::Kind;
use crate::{Float, Kernels, grid};

/// The counters that a GPU's thread takes, over which it shares the work on the key.
const ROUNDS: u64 = 8;

/// Mirrors `State` in `random.cu`: the key, then the counter's low and high halves.
type State = [u64; 3];

/// A Philox4x32-10 generator, whose key is the seed. It is not for cryptography.
///
/// Each value of its 128-bit counter gives four 32-bit words, the same on every device. A draw takes
/// a word for each element, or two for an `f64`, and the next draw starts at the next unused counter.
/// The counter lives on the device, so a captured draw gives new numbers at each replay.
///
/// ```
/// # let device = gpu_core::Device::open("cpu")?;
/// # let (stream, kernels) = (device.stream()?, gpu_kernels::Kernels::new(&device)?);
/// let mut random = gpu_kernels::Random::new(&stream, 42)?;
/// let mut noise = stream.alloc::<f32>(1000)?;
/// kernels.uniform(&stream, &mut noise, &mut random)?;
/// assert!(stream.download(&noise)?.iter().all(|&x| 0.0 < x && x < 1.0));
/// kernels.normal(&stream, &mut noise, &mut random, 100.0, 2.0)?;
/// assert!(stream.download(&noise)?.iter().all(|&x| 86.0 < x && x < 114.0));
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Random(Buffer<State>);

impl Random {
    /// A generator on the stream's device, with its counter at 0. Any stream there may use it.
    pub fn new(stream: &Stream, seed: u64) -> Result<Self> {
        stream.upload(&[[seed, 0, 0]]).map(Self)
    }

    /// Sets the seed and the counter, in stream order. Graphs that draw from it follow.
    pub fn seek(&mut self, stream: &Stream, seed: u64, counter: u128) -> Result<()> {
        stream.write(
            &mut self.0,
            &[[seed, counter as u64, (counter >> 64) as u64]],
        )
    }
}

impl Kernels {
    /// Fills `out` with the generator's next words.
    ///
    /// ```
    /// # let device = gpu_core::Device::open("cpu")?;
    /// # let (stream, kernels) = (device.stream()?, gpu_kernels::Kernels::new(&device)?);
    /// let (mut random, mut words) = (gpu_kernels::Random::new(&stream, 0)?, stream.alloc(2)?);
    /// kernels.random_bits(&stream, &mut words, &mut random)?;
    /// assert_eq!(stream.download(&words)?, [0x6627e8d5, 0xe169c58d]);
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn random_bits(
        &self,
        stream: &Stream,
        out: &mut impl AsViewMut<u32>,
        random: &mut Random,
    ) -> Result<()> {
        self.draw(
            ["random_bits", ""],
            stream,
            out.as_view_mut(),
            random,
            [0; 2],
        )
    }

    /// Fills `out` with numbers spread evenly between 0 and 1, never either. They are the same on
    /// every device, and the 16-bit types get `f32`'s, rounded. [`Random`] has an example.
    pub fn uniform<T: Float>(
        &self,
        stream: &Stream,
        out: &mut impl AsViewMut<T>,
        random: &mut Random,
    ) -> Result<()> {
        let name = ["uniform", suffix(T::KIND)];
        self.draw(name, stream, out.as_view_mut(), random, [0; 2])
    }

    /// Fills `out` with normally distributed numbers. Their last bits differ between devices.
    /// [`Random`] has an example.
    pub fn normal<T: Float>(
        &self,
        stream: &Stream,
        out: &mut impl AsViewMut<T>,
        random: &mut Random,
        mean: f64,
        deviation: f64,
    ) -> Result<()> {
        let is_finite = |value| T::KIND.round(value).is_finite();
        if !(is_finite(mean) && is_finite(deviation) && deviation >= 0.0) {
            return Err(invalid(format!(
                "normal: the mean is {mean:?} and the deviation {deviation:?}, but both must be \
                 finite, and the deviation not negative"
            )));
        }
        let scalars = [mean, deviation].map(|value| T::KIND.scalar(value));
        let name = ["normal", suffix(T::KIND)];
        self.draw(name, stream, out.as_view_mut(), random, scalars)
    }

    /// `name` is the call's, and then what its kernel for `T` adds to that.
    fn draw<T: Pod>(
        &self,
        name: [&str; 2],
        stream: &Stream,
        out: ViewMut<'_, T>,
        Random(state): &mut Random,
        [mean, deviation]: [u64; 2],
    ) -> Result<()> {
        self.check(name[0], stream, out.as_view(), &[])?;
        self.owns(name[0], "the generator", state.device())?;
        let length = out.len() as u64;
        if length == 0 {
            return Ok(());
        }
        let code = self.0.bundles.random.on(self.device())?;
        let (draw, advance) = (code.kernel(name)?, code.kernel(["advance", ""])?);
        let counters = length.div_ceil(if size_of::<T>() == 8 { 2 } else { 4 });
        let (config, rounds) = grid::cover_by(self.device().info(), counters, ROUNDS);
        let arguments = (out, state.as_view(), length, rounds, [mean], [deviation]);
        // SAFETY: the first kernel is the one for `T`, and writes as many elements as `out` has.
        // Both take one `State`.
        unsafe {
            stream.launch(draw, config, arguments)?;
            stream.launch(advance, LaunchConfig::new(1, 1), (state, counters))
        }
    }
}

fn suffix(kind: Kind) -> &'static str {
    ["_f16", "_bf16", "_f32", "_f64"][kind as usize]
}
