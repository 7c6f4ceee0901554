//! `conv2d` on the host's cores: small pieces of the patch matrix, each multiplied while in cache.

use std::ops::Range;
use std::slice;

use rayon::prelude::*;

use super::shape::Convolution;
use crate::cores;
use crate::gemm::host::{Lines, Sum};
use crate::product::Operands;

/// A piece holds this many pixels by this many taps: 512 KiB.
const PIXELS: usize = 512;
const DEPTH: usize = 256;

/// Computes `conv`, whose input and filter are the inputs of `operands`.
///
/// # Safety
///
/// `operands` must be host memory that `conv` was checked against, and that nothing else uses.
pub(super) unsafe fn run(conv: &Convolution, beta: f32, operands: Operands) {
    let results: usize = conv.output.iter().product();
    // SAFETY: the contract is the same.
    cores::with(results.saturating_mul(conv.depth()), |threads| unsafe {
        run_on(threads, conv, beta, operands)
    });
}

unsafe fn run_on(threads: usize, conv: &Convolution, beta: f32, operands: Operands) {
    let [images, filters, ..] = conv.output;
    let (pixels, depth) = (conv.pixels(), conv.depth());
    let runs = pixels.div_ceil(PIXELS);
    // Groups of filters gather the same patches again, so there are only enough to use each core.
    let groups = threads.div_ceil(images * runs);
    let group_size = filters.div_ceil(groups).max(32);
    let groups = filters.div_ceil(group_size);

    let compute = |patches: &mut Vec<f32>, task: usize| {
        let (image, run, group) = (task / groups / runs, task / groups % runs, task % groups);
        let columns = piece(run, pixels.div_ceil(runs), pixels);
        let rows = piece(group, group_size, filters);
        let input = match conv.image_length() {
            0 => &[],
            // SAFETY: the input holds `images` images, and nothing writes it.
            length => unsafe {
                slice::from_raw_parts(operands.input::<f32>(0).add(image * length), length)
            },
        };
        // Even with no taps, one pass must clear the output.
        for step in 0..depth.div_ceil(DEPTH).max(1) {
            let taps = piece(step, DEPTH, depth);
            gather(conv, input, taps.clone(), columns.clone(), patches);
            let first = (image * filters + rows.start) * pixels + columns.start;
            let weights = Lines {
                start: (operands.input::<f32>(1)).wrapping_add(rows.start * depth + taps.start),
                count: rows.len(),
                line: depth,
                depth: 1,
            };
            let seen = Lines {
                start: patches.as_ptr(),
                count: columns.len(),
                line: 1,
                depth: columns.len(),
            };
            let scales = [1.0, if step == 0 { beta } else { 1.0 }];
            // SAFETY: the ranges lie within the checked shapes, and each task has outputs of its own.
            unsafe {
                let out = operands.out::<f32>().add(first);
                f32::multiply(out, pixels, [weights, seen], taps.len(), scales);
            }
        }
    };
    let tasks = 0..images * runs * groups;
    if threads > 1 {
        tasks.into_par_iter().for_each_init(Vec::new, compute);
    } else {
        let mut patches = Vec::new();
        tasks.for_each(|task| compute(&mut patches, task));
    }
}

fn piece(number: usize, size: usize, total: usize) -> Range<usize> {
    (number * size).min(total)..((number + 1) * size).min(total)
}

/// Fills `patches` with a row for each of `taps`: what that tap sees at each of `pixels`.
fn gather(
    conv: &Convolution,
    image: &[f32],
    taps: Range<usize>,
    pixels: Range<usize>,
    patches: &mut Vec<f32>,
) {
    let ([.., height, width], [.., filter_height, filter_width]) = (conv.input, conv.filter);
    let (output_width, step) = (conv.output[3], conv.stride[1]);
    patches.clear();
    for tap in taps {
        let channel = tap / filter_width / filter_height;
        let down = tap / filter_width % filter_height * conv.dilation[0];
        let across = tap % filter_width * conv.dilation[1];
        // The output columns at which this tap is within the image.
        let first = conv.padding[1].saturating_sub(across).div_ceil(step);
        let last = (width + conv.padding[1])
            .saturating_sub(across)
            .div_ceil(step);

        let (mut row, mut column) = (pixels.start / output_width, pixels.start % output_width);
        let mut left = pixels.len();
        while left > 0 {
            let count = left.min(output_width - column);
            let start = patches.len();
            let y = (row * conv.stride[0] + down).wrapping_sub(conv.padding[0]);
            let inside = first.max(column)..last.min(column + count);
            if y < height && !inside.is_empty() {
                patches.resize(start + inside.start - column, 0.0);
                let x = inside.start * step + across - conv.padding[1];
                let line = &image[(channel * height + y) * width + x..];
                match step {
                    1 => patches.extend_from_slice(&line[..inside.len()]),
                    _ => patches.extend((0..inside.len()).map(|i| line[i * step])),
                }
            }
            patches.resize(start + count, 0.0);
            (row, column, left) = (row + 1, 0, left - count);
        }
    }
}
