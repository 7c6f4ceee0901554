//! `bit_extract`, `vecadd` and `fill`.

use bytemuck::Pod;
use gpu_core::{AsView, AsViewMut, LaunchConfig, Result, Stream, View};
use half::{bf16, f16};

use crate::check::invalid;
use crate::{Kernels, grid};

/// The bytes that a thread moves in one access.
const PIECE: u64 = 16;

/// A type that [`Kernels::vecadd`] adds: `f32`, `f64`, `i32`, `u32`, [`f16`](struct@f16) or [`bf16`].
pub trait Addend: Pod + sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        /// Which of `vecadd`'s kernels adds it.
        const KERNEL: usize;
    }
}

macro_rules! addends {
    ($($type:ty => $kernel:literal),*) => {$(
        impl Addend for $type {}
        impl sealed::Sealed for $type {
            const KERNEL: usize = $kernel;
        }
    )*};
}

addends!(f32 => 0, f64 => 1, i32 => 2, u32 => 2, f16 => 3, bf16 => 4);

impl Kernels {
    /// Sets each element of `out` to the `width` bits of `input`'s that start at bit `offset`.
    ///
    /// ```
    /// # let device = gpu_core::Device::open("cpu")?;
    /// # let (stream, kernels) = (device.stream()?, gpu_kernels::Kernels::new(&device)?);
    /// let (input, mut out) = (stream.upload(&[0xabcd, 0x1234])?, stream.alloc(2)?);
    /// kernels.bit_extract(&stream, &mut out, &input, 8, 4)?;
    /// assert_eq!(stream.download(&out)?, [0xb, 0x2]);
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn bit_extract(
        &self,
        stream: &Stream,
        out: &mut impl AsViewMut<u32>,
        input: &impl AsView<u32>,
        offset: u32,
        width: u32,
    ) -> Result<()> {
        let (out, input) = (out.as_view_mut(), input.as_view());
        self.check("bit_extract", stream, out.as_view(), &[input])?;
        same_length("bit_extract", "input", input.len(), out.len())?;
        if offset.saturating_add(width) > u32::BITS {
            return Err(invalid(format!(
                "bit_extract: {width} bits at offset {offset} do not fit in 32 bits"
            )));
        }
        // An empty field may start at bit 32, which is too far to shift.
        let (shift, mask) = (offset % u32::BITS, ((1u64 << width) - 1) as u32);
        let (config, rounds) = self.cover(out.as_view());
        let (code, length) = (&self.0.elementwise, input.len() as u64);
        // SAFETY: the kernel touches as many elements as both buffers have.
        unsafe { code.bit_extract(stream, config, out, input, length, shift, mask, rounds) }
    }

    /// Sets `out` to `a + b`, element by element. Floats round to nearest, and integers wrap.
    ///
    /// `out` cannot be an input. To add in place, add into a second buffer, and swap the two.
    ///
    /// ```
    /// # let device = gpu_core::Device::open("cpu")?;
    /// # let (stream, kernels) = (device.stream()?, gpu_kernels::Kernels::new(&device)?);
    /// let (a, b) = (stream.upload(&[1.0f32, 2.0])?, stream.upload(&[0.5, 0.25])?);
    /// let mut sum = stream.alloc(2)?;
    /// kernels.vecadd(&stream, &mut sum, &a, &b)?;
    /// assert_eq!(stream.download(&sum)?, [1.5, 2.25]);
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn vecadd<T: Addend>(
        &self,
        stream: &Stream,
        out: &mut impl AsViewMut<T>,
        a: &impl AsView<T>,
        b: &impl AsView<T>,
    ) -> Result<()> {
        let (out, a, b) = (out.as_view_mut(), a.as_view(), b.as_view());
        self.check("vecadd", stream, out.as_view(), &[a, b])?;
        same_length("vecadd", "a", a.len(), out.len())?;
        same_length("vecadd", "b", b.len(), out.len())?;
        let (config, rounds) = self.cover(out.as_view());
        macro_rules! add {
            ($kernel:ident) => {
                // SAFETY: the kernel is the one for `T`, and touches as many elements as each buffer has.
                unsafe { self.0.elementwise.$kernel(stream, config, out.into_cast()?, a.cast()?, b.cast()?, a.len() as u64, rounds) }
            };
        }
        match T::KERNEL {
            0 => add!(vecadd_f32),
            1 => add!(vecadd_f64),
            2 => add!(vecadd_u32),
            3 => add!(vecadd_f16),
            _ => add!(vecadd_bf16),
        }
    }

    /// Sets each element of `out` to `value`, which may be any `Pod` of 1, 2, 4, 8 or 16 bytes.
    ///
    /// ```
    /// # let device = gpu_core::Device::open("cpu")?;
    /// # let (stream, kernels) = (device.stream()?, gpu_kernels::Kernels::new(&device)?);
    /// let mut pixels = stream.zeros::<[u8; 4]>(3)?;
    /// kernels.fill(&stream, &mut pixels.slice_mut(1..)?, [255, 0, 0, 128])?;
    /// assert_eq!(stream.download(&pixels)?, [[0; 4], [255, 0, 0, 128], [255, 0, 0, 128]]);
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn fill<T: Pod>(
        &self,
        stream: &Stream,
        out: &mut impl AsViewMut<T>,
        value: T,
    ) -> Result<()> {
        let (out, value) = (out.as_view_mut(), bytemuck::bytes_of(&value));
        self.check("fill", stream, out.as_view(), &[])?;
        if !matches!(value.len(), 1 | 2 | 4 | 8 | 16) {
            let (name, size) = (std::any::type_name::<T>(), value.len());
            return Err(invalid(format!(
                "fill: `{name}` has {size} bytes, not 1, 2, 4, 8 or 16"
            )));
        }
        // An element need not be aligned to its size, so a piece can start in the middle of one.
        let skew = (out.as_view().address() % PIECE) as usize;
        let piece: [u8; 16] = std::array::from_fn(|i| value[(16 + i - skew) % value.len()]);
        let [low, high]: [u64; 2] = bytemuck::cast(piece);
        let bytes = (out.len() * value.len()) as u64;
        let (config, rounds) = self.cover(out.as_view());
        // SAFETY: the kernel writes as many bytes as the buffer has, and `T` takes any bytes.
        unsafe {
            self.0
                .elementwise
                .fill(stream, config, out.into_cast()?, bytes, low, high, rounds)
        }
    }

    /// A grid over the aligned pieces that `out` touches.
    fn cover<T: Pod>(&self, out: View<'_, T>) -> (LaunchConfig, u32) {
        let pieces = match (out.len() * size_of::<T>()) as u64 {
            0 => 0,
            bytes => (out.address() % PIECE + bytes).div_ceil(PIECE),
        };
        grid::cover(self.device().info(), pieces)
    }
}

fn same_length(call: &str, name: &str, length: usize, out: usize) -> Result<()> {
    match length == out {
        true => Ok(()),
        false => Err(invalid(format!(
            "{call}: `{name}` has {length} elements, but `out` has {out}"
        ))),
    }
}
