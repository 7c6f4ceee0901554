//! Wide 3 × 3 convolutions as 16 matrix products, through the transforms of `winograd.cu`.

use gpu_core::{Buffer, Result, Stream};

use super::shape::Convolution;
use crate::code::once;
use crate::product::Buffers;
use crate::typed::winograd::{self as typed, Patches};
use crate::{Gemm, Kernels, Path, grid};

const MATRICES: usize = 16;
/// The elements of the transformed filter, and of one run's transformed input and output together:
/// 128 MiB each.
const MAX_SCRATCH: usize = 1 << 25;

/// The patches of 2 × 2 outputs: down and across one image, and in all.
fn patches(conv: &Convolution) -> [usize; 3] {
    let [images, _, height, width] = conv.output;
    let (down, across) = (height.div_ceil(2), width.div_ceil(2));
    [down, across, images * down * across]
}

/// Whether the transforms apply, and should clearly beat plain sums on `units` multiprocessors.
pub(super) fn pays(conv: &Convolution, units: u32) -> bool {
    let [filters, channels, height, width] = conv.filter;
    let applies = [height, width] == [3; 2] && conv.stride == [1; 2] && conv.dilation == [1; 2];
    if !applies || conv.image_length() == 0 || filters * channels > MAX_SCRATCH / MATRICES {
        return false;
    }
    // Nanoseconds, at the rates of one of an H200's multiprocessors.
    let (multiplying, moving) = (|count: f64| count / 170.0, |floats: f64| floats / 7.0);
    let [k, c, pixels, patches] = [
        filters,
        channels,
        conv.output[0] * conv.pixels(),
        patches(conv)[2],
    ]
    .map(|n| n as f64);
    let plain = multiplying(9.0 * k * c * pixels);
    let products = multiplying(16.0 * k * (c + 32.0) * patches);
    let transforms = moving(20.0 * (k + c) * patches + 41.0 * k * c);
    let launches = 10_000.0 * f64::from(units);
    products + transforms + launches < 0.85 * plain
}

/// The memory for one convolution, which is computed in runs of patches.
pub(super) struct Scratch {
    filter: Buffer<f32>,
    input: Buffer<f32>,
    output: Buffer<f32>,
    run: usize,
}

impl Scratch {
    /// `conv` must be one that [`pays`].
    pub fn new(stream: &Stream, conv: &Convolution) -> Result<Self> {
        let ([filters, channels, ..], total) = (conv.filter, patches(conv)[2]);
        let most = (MAX_SCRATCH / MATRICES / (filters + channels)).max(1);
        // Runs of one length, which keeps the matrices' rows aligned.
        let run = total.div_ceil(total.div_ceil(most)).next_multiple_of(4);
        Ok(Self {
            filter: stream.alloc(MATRICES * filters * channels)?,
            input: stream.alloc(MATRICES * channels * run)?,
            output: stream.alloc(MATRICES * filters * run)?,
            run,
        })
    }

    /// # Safety
    ///
    /// `conv` must be the one that this was made for, and have been checked against `buffers`.
    pub unsafe fn convolve(
        mut self,
        kernels: &Kernels,
        stream: &Stream,
        buffers: &mut Buffers<'_>,
        conv: &Convolution,
        accumulate: bool,
    ) -> Result<()> {
        let code = once(&kernels.0.bundles.winograd, || {
            typed::Kernels::load(kernels.device())
        })?;
        let ([filters, channels, ..], [down, across, total]) = (conv.filter, patches(conv));
        let [images, weights] = buffers.inputs;
        let pairs = (filters * channels) as u32;
        // SAFETY: there are 9 weights and room for 16 values for each pair of a filter and a channel.
        unsafe {
            code.transform_filter(
                stream,
                grid::linear(pairs),
                &mut self.filter,
                weights,
                pairs,
            )?
        };

        for first in (0..total).step_by(self.run) {
            let count = self.run.min(total - first);
            let of = |[_, planes, height, width]: [usize; 4], padding: [usize; 2]| {
                let patches = Patches {
                    first: first as u32,
                    count: count as u32,
                    leading: self.run as u32,
                    down: down as u32,
                    across: across as u32,
                    planes: planes as u32,
                    height: height as u32,
                    width: width as u32,
                    padding_y: padding[0] as u32,
                    padding_x: padding[1] as u32,
                };
                (grid::linear((planes * count) as u32), patches)
            };
            let (input_grid, input) = of(conv.input, conv.padding);
            let (output_grid, output) = of(conv.output, [0; 2]);
            let gemm = Gemm::new(filters, count, channels)
                .leading_dimensions(channels, self.run, self.run)
                .batch(MATRICES)
                .path(Path::Portable);
            // SAFETY: the patches lie in the checked images, and the matrices have a column for each.
            unsafe {
                code.transform_input(stream, input_grid, &mut self.input, images, input)?;
                kernels.sgemm(stream, &mut self.output, &self.filter, &self.input, &gemm)?;
                code.transform_output(
                    stream,
                    output_grid,
                    &mut buffers.out,
                    &self.output,
                    output,
                    accumulate.into(),
                )?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(images: usize, channels: usize, side: usize, stride: usize) -> Convolution {
        Convolution {
            input: [images, channels, side, side],
            filter: [channels, channels, 3, 3],
            output: [images, channels, side / stride, side / stride],
            padding: [1; 2],
            stride: [stride; 2],
            dilation: [1; 2],
        }
    }

    #[test]
    fn transforms_pay_only_on_wide_layers_with_a_stride_of_one_and_enough_pixels() {
        assert!(pays(&layer(32, 128, 56, 1), 132));
        assert!(pays(&layer(1, 150, 40, 1), 2));
        assert!(pays(&layer(32, 512, 7, 1), 132));
        assert!(!pays(&layer(32, 128, 56, 2), 132));
        assert!(!pays(&layer(32, 32, 56, 1), 132));
        assert!(!pays(&layer(1, 128, 8, 1), 132));
    }
}
