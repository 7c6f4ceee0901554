//! Launches `conv2d.cu`.

use bytemuck::{Pod, Zeroable};
use gpu_core::{AsView, AsViewMut, Result, Stream};

use super::shape::Convolution;
use crate::code::Code;
use crate::product::Buffers;
use crate::tiling::{Choice, PLAIN_TILES, Slices, Tiling};

/// Mirrors `Conv` in `conv2d.cu`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Arguments {
    slice_stride: u64,
    tiling: Tiling,
    y: Axis,
    x: Axis,
    taps: Divisor,
    filter_width: Divisor,
    pixels: Divisor,
    output_width: Divisor,
    image_length: u32,
    beta: f32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Axis {
    size: u32,
    padding: u32,
    stride: u32,
    dilation: u32,
}

/// For `n` below 2^31, `n / value` is `((n * multiplier >> 32) + n) >> shift`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Divisor {
    value: u32,
    multiplier: u32,
    shift: u32,
}

impl Divisor {
    /// Only a filter with no taps gives a value out of range, and then no quotient is used.
    fn new(value: usize) -> Self {
        let value = value.clamp(1, i32::MAX as usize) as u64;
        let power = value.next_power_of_two();
        Self {
            value: value as u32,
            multiplier: (((power - value) << 32) / value + 1) as u32,
            shift: power.ilog2(),
        }
    }
}

/// # Safety
///
/// `conv` must have been checked against `buffers`, and `code` be that of `conv2d.cu`.
pub(super) unsafe fn run(
    code: &Code,
    stream: &Stream,
    buffers: &mut Buffers<'_>,
    conv: &Convolution,
    beta: f32,
) -> Result<()> {
    let [images, filters, _, output_width] = conv.output;
    let sizes = [filters, images * conv.pixels(), conv.depth(), 1];
    let info = stream.device().info();
    let choice = Choice::among(&PLAIN_TILES, code, "", sizes, info)?;
    let (kernel, config) = (code.kernel([choice.tile.kernel, ""])?, choice.config(info));
    let [input, filter] = buffers.inputs;
    let axis = |i: usize| Axis {
        size: conv.input[2 + i] as u32,
        padding: conv.padding[i] as u32,
        stride: conv.stride[i] as u32,
        dilation: conv.dilation[i] as u32,
    };
    let direct = Arguments {
        slice_stride: 0,
        tiling: choice.tiling,
        y: axis(0),
        x: axis(1),
        taps: Divisor::new(conv.filter[2].saturating_mul(conv.filter[3])),
        filter_width: Divisor::new(conv.filter[3]),
        pixels: Divisor::new(conv.pixels()),
        output_width: Divisor::new(output_width),
        image_length: conv.image_length() as u32,
        beta,
    };
    let (out, count) = (buffers.out.as_view_mut(), choice.tiling.slices);
    if count == 1 {
        // SAFETY: the arguments describe the checked convolution.
        return unsafe { stream.launch(kernel, config, (out, input, filter, direct)) };
    }

    let length = out.len();
    let mut partial = stream.alloc::<f32>(count as usize * length)?;
    let sliced = Arguments {
        slice_stride: length as u64,
        beta: 0.0,
        ..direct
    };
    // SAFETY: as above, and `partial` has a whole output for each slice.
    unsafe {
        stream.launch(kernel, config, (&mut partial, input, filter, sliced))?;
        Slices::dense(length, count, beta).sum(code, stream, out, partial.as_view())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_divisor_is_exact_around_its_multiples_up_to_the_limit() {
        let limit = i32::MAX as u32;
        let near_powers = (10..31).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        for value in (1..1000).chain(near_powers).chain([limit]) {
            let Divisor {
                multiplier, shift, ..
            } = Divisor::new(value as usize);
            let last = limit / value * value;
            for n in [0, value - 1, value, last - 1, last, limit] {
                let high = ((u64::from(n) * u64::from(multiplier)) >> 32) as u32;
                assert_eq!((high + n) >> shift, n / value, "{n} / {value}");
            }
        }
    }
}
