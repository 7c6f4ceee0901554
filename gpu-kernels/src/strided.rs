//! `copy_strided`.

use bytemuck::{Pod, Zeroable};
use gpu_core::{AsView, AsViewMut, Result, Stream};

use crate::check::{amount, invalid};
use crate::code::once;
use crate::layout::{self, Axis};
use crate::typed::strided::{self as typed, Axis as WalkAxis, Walk};
use crate::{Kernels, grid};

const MAX_RANK: usize = 8;
const MAX_WORD_BYTES: u64 = 16;

// It has an extra axis, which runs through the words of an element.
impl Walk {
    /// The walk with the fewest axes and the widest words. `axes` have strides in bytes, and run
    /// from the output's innermost outwards.
    fn new(element_bytes: u64, axes: &[WalkAxis], addresses: [u64; 2]) -> Self {
        let mut walk = Self::zeroed();
        walk.axes[0] = WalkAxis {
            size: element_bytes,
            out_stride: 1,
            input_stride: 1,
        };
        let mut last = 0;
        for axis in axes {
            let inner = &mut walk.axes[last];
            let follows =
                |inner_stride: u64, stride| inner_stride.checked_mul(inner.size) == Some(stride);
            if follows(inner.out_stride, axis.out_stride)
                && follows(inner.input_stride, axis.input_stride)
            {
                inner.size *= axis.size;
            } else {
                last += 1;
                walk.axes[last] = *axis;
            }
        }

        let strides = walk.axes[1..]
            .iter()
            .flat_map(|axis| [axis.out_stride, axis.input_stride]);
        let bits = strides
            .chain(addresses)
            .fold(MAX_WORD_BYTES | walk.axes[0].size, |all, bits| all | bits);
        let word = 1 << bits.trailing_zeros();
        walk.axes[0] = WalkAxis {
            size: walk.axes[0].size / word,
            out_stride: word,
            input_stride: word,
        };
        // Each axis costs the kernel a division.
        if walk.axes[0].size == 1 && last > 0 {
            walk.axes.rotate_left(1);
            last -= 1;
        }
        walk.words = walk.axes[..=last].iter().map(|axis| axis.size).product();
        (walk.rank, walk.word_bytes) = (last as u32 + 1, word as u32);
        walk
    }
}

impl Kernels {
    /// Copies an array of `shape` from one layout to another: a gather, a scatter, a transpose, or,
    /// with input strides of 0, a broadcast.
    ///
    /// Strides are in elements, and there may be up to 8 axes. Each output stride must step over all
    /// that the smaller ones cover. Elements of `out` in the gaps keep their values.
    ///
    /// ```
    /// # let device = gpu_core::Device::open("cpu")?;
    /// # let (stream, kernels) = (device.stream()?, gpu_kernels::Kernels::new(&device)?);
    /// let (matrix, mut transposed) = (stream.upload(&[1, 2, 3, 4, 5, 6])?, stream.alloc(6)?);
    /// kernels.copy_strided(&stream, &mut transposed, &[1, 2], &matrix, &[3, 1], &[2, 3])?;
    /// assert_eq!(stream.download(&transposed)?, [1, 4, 2, 5, 3, 6]);
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn copy_strided<T: Pod>(
        &self,
        stream: &Stream,
        out: &mut impl AsViewMut<T>,
        out_strides: &[usize],
        input: &impl AsView<T>,
        input_strides: &[usize],
        shape: &[usize],
    ) -> Result<()> {
        let (out, input) = (out.as_view_mut(), input.as_view());
        self.check("copy_strided", stream, out.as_view(), &[input])?;
        if shape.len() > MAX_RANK {
            return Err(invalid(format!(
                "copy_strided: the shape has {} axes, but at most {MAX_RANK} are allowed",
                shape.len()
            )));
        }
        let mut out_axes = axes("out", out.len(), shape, out_strides)?;
        axes("input", input.len(), shape, input_strides)?;
        if shape.contains(&0) || size_of::<T>() == 0 {
            return Ok(());
        }
        if !layout::nest(&mut out_axes) {
            return Err(invalid(format!(
                "copy_strided: the output's strides {out_strides:?} make the axes of {shape:?} overlap"
            )));
        }

        let bytes = |elements: usize| (elements * size_of::<T>()) as u64;
        let mut axes: Vec<_> = (0..shape.len())
            .filter(|&i| shape[i] > 1)
            .map(|i| WalkAxis {
                size: shape[i] as u64,
                out_stride: bytes(out_strides[i]),
                input_stride: bytes(input_strides[i]),
            })
            .collect();
        axes.sort_unstable_by_key(|axis| axis.out_stride);
        let walk = Walk::new(bytes(1), &axes, [out.as_view().address(), input.address()]);

        let code = once(&self.0.bundles.strided, || {
            typed::Kernels::load(self.device())
        })?;
        let (config, rounds) = grid::cover(self.device().info(), walk.words);
        // SAFETY: the walk stays within the checked extents, writes each place once, and moves words
        // to whose size every address is aligned.
        unsafe {
            code.copy_strided(
                stream,
                config,
                out.into_cast()?,
                input.cast()?,
                walk,
                rounds,
            )
        }
    }
}

/// The axes of one side of the copy, if they fit in its `length`.
fn axes(name: &str, length: usize, shape: &[usize], strides: &[usize]) -> Result<Vec<Axis>> {
    if strides.len() != shape.len() {
        let (axes, count) = (shape.len(), strides.len());
        return Err(invalid(format!(
            "copy_strided: the shape has {axes} axes, but `{name}` has {count} strides"
        )));
    }
    let axes: Vec<_> = shape
        .iter()
        .zip(strides)
        .map(|(&size, &stride)| Axis { size, stride })
        .collect();
    match layout::extent(&axes) {
        Some(needed) if needed <= length => Ok(axes),
        needed => Err(invalid(format!(
            "copy_strided: `{name}` has {length} elements, but {shape:?} with strides {strides:?} needs {}",
            amount(needed)
        ))),
    }
}
