//! Chooses among the portable kernels, and launches them.

use bytemuck::{Pod, Zeroable};
use gpu_core::{AsView, AsViewMut, DeviceInfo, Result, Stream, Target};

use super::realign::Realignment;
use super::rows::{self, Rows};
use super::shape::{Oriented, Product, Steps};
use crate::code::Bundles;
use crate::product::Buffers;
use crate::tiling::{Choice, Output, PLAIN_TILES, Slices, TENSOR_TILES, Tile, Tiling};

/// Up to this many multiplications, our tiles finish before a vendor's library has queued its own.
/// Tensor cores take four times as many.
const SMALL: usize = 1 << 25;
/// Bands of few rows each read all of `B`, from the cache. Up to this many values in all, that is
/// faster than tiles, which are too few to fill the device.
const BAND_READS: usize = 1 << 22;
/// They also store each result on its own.
const BAND_RESULTS: usize = 1 << 17;

/// Mirrors `Gemm` in `product.cuh`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Arguments {
    a: [u64; 3],
    b: [u64; 3],
    c: Output,
    slice_stride: u64,
    tiling: Tiling,
    shift: u32,
    unused: u32,
}

/// How the portable path would compute a product.
pub(super) struct Plan {
    product: Oriented,
    /// `None` where tiles do it.
    rows: Option<Rows>,
    on_tensor_cores: bool,
    realignments: [Option<Realignment>; 2],
    pub beats_vendor: bool,
}

impl Plan {
    /// `addresses` are those of `A` and `B`.
    pub fn new(info: &DeviceInfo, product: &Product, addresses: [u64; 2]) -> Self {
        let Product { m, n, k, batch, .. } = *product;
        let has_tensor_cores = product.kind.bytes() == 2
            && k > 0
            && matches!(info.target, Target::Nvidia(arch) if arch.sm() >= 80);
        let by_rows = |product: Oriented| {
            let rows = rows::plan(info, &product, product.order(addresses), has_tensor_cores)?;
            Some(Self {
                product,
                on_tensor_cores: rows.on_tensor_cores,
                realignments: [None; 2],
                beats_vendor: rows.beats_vendor,
                rows: Some(rows),
            })
        };
        let in_bands = || {
            let is_small =
                |bands: &Oriented| m * n <= BAND_RESULTS && bands.sizes[3] * n * k <= BAND_READS;
            let bands = product
                .in_bands()
                .filter(|bands| has_tensor_cores && is_small(bands))?;
            let plan = by_rows(bands).filter(|plan| plan.on_tensor_cores)?;
            Some(Self {
                beats_vendor: true,
                ..plan
            })
        };
        if let Some(plan) = product.with_few_rows().map_or_else(in_bands, by_rows) {
            return plan;
        }
        // Some builds of LLVM Offload give a block no more than 48 KiB.
        let fits = |tile: &Tile| tile.shared_bytes <= info.limits.shared_bytes;
        let on_tensor_cores = has_tensor_cores && TENSOR_TILES.iter().any(fits);
        let (side, small) = if on_tensor_cores {
            (64, 4 * SMALL)
        } else {
            (32, SMALL)
        };
        let padded = [m, n, k].map(|size| size.next_multiple_of(side));
        let is_small = padded.into_iter().fold(batch, usize::saturating_mul) <= small;
        let product = product.oriented();
        let realignments = [(addresses[0], product.a, m), (addresses[1], product.b, n)]
            .map(|(address, steps, lines)| Realignment::new(address, steps, [lines, k, batch]))
            .map(|realignment| realignment.filter(|_| on_tensor_cores));
        // cuBLAS has only slow kernels for 16-bit rows that are not aligned, even the result's.
        let is_ragged = realignments.iter().any(Option::is_some)
            || (on_tensor_cores
                && !product
                    .c
                    .iter()
                    .all(|&step| step == 1 || step.is_multiple_of(8)));
        Self {
            product,
            realignments,
            rows: None,
            on_tensor_cores,
            beats_vendor: is_small || (is_ragged && k >= 256),
        }
    }

    /// # Safety
    ///
    /// The plan must be for a product that was checked against `buffers`, and for their device.
    pub unsafe fn run(
        &self,
        bundles: &Bundles,
        stream: &Stream,
        buffers: &mut Buffers<'_, u8>,
    ) -> Result<()> {
        let Oriented { kind, a, b, .. } = self.product;
        let sizes @ [m, n, _, batch] = self.product.sizes;
        let (device, info) = (stream.device(), stream.device().info());
        let family: &[_] = match (&self.rows, self.on_tensor_cores) {
            (Some(_), true) => &bundles.tensor_rows,
            (Some(_), false) => &bundles.rows,
            (None, true) => &bundles.tensor_tiles,
            (None, false) => &bundles.tiles,
        };
        let code = family[kind as usize].on(device)?;
        let (name, config, tiling, shift) = match &self.rows {
            Some(rows) => ([rows.kernel, ""], rows.config, rows.tiling, rows.shift),
            None => {
                let layouts = [["_dd", "_dl"], ["_ld", "_ll"]];
                let layout = layouts[usize::from(a.depth == 1)][usize::from(b.depth == 1)];
                let (tiles, layout): (&[_], _) = match self.on_tensor_cores {
                    true => (&TENSOR_TILES, layout),
                    false => (&PLAIN_TILES, ""),
                };
                let choice = Choice::among(tiles, code, layout, sizes, info)?;
                let name = [choice.tile.kernel, layout];
                (name, choice.config(info), choice.tiling, 0)
            }
        };
        let kernel = code.kernel(name)?;

        let (mut inputs, mut operands) = (self.product.order(buffers.inputs), [a, b]);
        let mut copies = [None, None];
        for (i, copy) in copies.iter_mut().enumerate() {
            if let Some(realignment) = self.realignments[i] {
                // SAFETY: it was made for this operand of the checked product.
                *copy = unsafe { realignment.run(code, stream, inputs[i], &mut operands[i])? };
                inputs[i] = copy.as_ref().map_or(inputs[i], AsView::as_view);
            }
        }

        let steps = |steps: Steps| [steps.line, steps.depth, steps.item].map(|step| step as u64);
        let output = Output::new(kind, self.product.c, self.product.scales);
        let direct = Arguments {
            a: steps(operands[0]),
            b: steps(operands[1]),
            c: output,
            slice_stride: 0,
            tiling,
            shift,
            unused: 0,
        };
        let (out, [left, right]) = (buffers.out.as_view_mut(), inputs);
        if tiling.slices == 1 {
            // SAFETY: the arguments describe the checked product, and the launch is the kernel's own.
            return unsafe { stream.launch(kernel, config, (out, left, right, direct)) };
        }

        let length = batch * m * n;
        let mut partial = stream.alloc::<u8>(tiling.slices as usize * length * kind.sum_bytes())?;
        let sliced = Arguments {
            c: Output::new(kind, [n, 1, m * n], [1.0, 0.0]),
            slice_stride: length as u64,
            ..direct
        };
        let slices = Slices::new(output, [m, n, batch], tiling.slices);
        // SAFETY: as above, and `partial` has a dense result for each slice.
        unsafe {
            stream.launch(kernel, config, (&mut partial, left, right, sliced))?;
            slices.sum(code, stream, out, partial.as_view())
        }
    }
}
