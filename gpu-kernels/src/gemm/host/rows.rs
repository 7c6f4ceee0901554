//! Products with few rows, which read `B` once from memory, where it lies, and pack nothing.

use std::{array, slice};

use super::Part;
use super::number::{Element, LANES, Lines, Sum};
use crate::gemm::shape::Oriented;
use crate::product::Operands;

/// The lines of `B` that are read side by side, which keeps several streams of loads in flight.
const STREAMS: usize = 4;
/// The sums that are kept at a time, in the first-level cache.
const SUMS: usize = 4096;

/// # Safety
///
/// As for [`run`](super::run), and `part` must lie within the result, whose depth is not 0.
pub(super) unsafe fn multiply<T: Element>(product: &Oriented, operands: Operands, part: &Part) {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma,f16c")]
        unsafe fn with_avx2<T: Element>(product: &Oriented, operands: Operands, part: &Part) {
            // SAFETY: the contract is the same.
            unsafe { Loops::<true>::multiply::<T>(product, operands, part) }
        }
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
        {
            // SAFETY: the contract is the same, and the processor has those.
            return unsafe { with_avx2::<T>(product, operands, part) };
        }
    }
    // SAFETY: the contract is the same.
    unsafe { Loops::<false>::multiply::<T>(product, operands, part) }
}

/// With `AVX2`, each function may only run on a processor that has that, FMA and F16C.
struct Loops<const AVX2: bool>;

impl<const AVX2: bool> Loops<AVX2> {
    #[inline(always)]
    unsafe fn multiply<T: Element>(product: &Oriented, operands: Operands, part: &Part) {
        let (depth, [down, across, _]) = (product.sizes[2], product.c);
        let (zero, scales) = (T::Sum::default(), product.scales.map(T::Sum::from_f64));
        let strip = (SUMS / part.rows.len()).next_multiple_of(LANES);
        let (mut left, mut sums) = (Vec::new(), Vec::new());
        for ([a, b], out) in part.each::<T>(product, operands) {
            left.clear();
            for line in (0..a.count).map(|row| a.part(row, 1, 0).start) {
                // SAFETY: the row lies within the checked operand.
                left.extend((0..depth).map(|at| unsafe { *line.add(at * a.depth) }.widen()));
            }
            for first in (0..b.count).step_by(strip) {
                let columns = b.part(first, strip.min(b.count - first), 0);
                sums.clear();
                sums.resize(a.count * columns.count, zero);
                // SAFETY: the columns lie within the checked operand, and their results are this
                // part's alone.
                unsafe {
                    match b.depth {
                        1 => Self::along(&mut sums, &left, columns, depth),
                        _ => Self::across(&mut sums, &left, columns, depth),
                    }
                    for (row, sums) in sums.chunks(columns.count).enumerate() {
                        for (column, &sum) in (first..).zip(sums) {
                            (*out.add(row * down + column * across)).update(sum, scales);
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn add_product<S: Sum>(sum: &mut S, x: S, y: S) {
        *sum = match AVX2 || cfg!(target_arch = "aarch64") {
            true => x.fused(y, *sum),
            false => x * y + *sum,
        };
    }

    /// For contiguous columns, each of which must have `depth` values.
    #[inline(always)]
    unsafe fn along<T: Element>(sums: &mut [T::Sum], left: &[T::Sum], b: Lines<T>, depth: usize) {
        // Streams that lie far apart each get a prefetcher of their own.
        let apart = b.count.div_ceil(STREAMS);
        for first in 0..apart {
            // Past the end, the last column is computed again.
            let columns: [_; STREAMS] = array::from_fn(|j| (first + j * apart).min(b.count - 1));
            // SAFETY: the contract is the same.
            let lines = columns.map(|column| unsafe {
                slice::from_raw_parts(b.part(column, 1, 0).start, depth).as_chunks::<LANES>()
            });
            for (row, sums) in left.chunks(depth).zip(sums.chunks_mut(b.count)) {
                let (whole, rest) = row.as_chunks::<LANES>();
                let mut lanes = [[T::Sum::default(); LANES]; STREAMS];
                for (at, x) in whole.iter().enumerate() {
                    for (line, _) in lines {
                        fetch_ahead(line.as_ptr().wrapping_add(at).cast());
                    }
                    for j in 0..STREAMS {
                        // SAFETY: the lines are as long as the row, and the caller vouches for `AVX2`.
                        let y = unsafe { T::widen_lanes::<AVX2>(lines[j].0.get_unchecked(at)) };
                        for lane in 0..LANES {
                            Self::add_product(&mut lanes[j][lane], x[lane], y[lane]);
                        }
                    }
                }
                for j in 0..STREAMS {
                    let mut sum = total(&lanes[j]);
                    for (&x, y) in rest.iter().zip(lines[j].1) {
                        Self::add_product(&mut sum, x, y.widen());
                    }
                    sums[columns[j]] = sum;
                }
            }
        }
    }

    /// For contiguous rows, of which there must be `depth`. `sums` must start at zero.
    #[inline(always)]
    unsafe fn across<T: Element>(sums: &mut [T::Sum], left: &[T::Sum], b: Lines<T>, depth: usize) {
        let whole = depth / STREAMS * STREAMS;
        // SAFETY: the contract is the same.
        unsafe {
            for first in (0..whole).step_by(STREAMS) {
                Self::add_rows::<T, STREAMS>(sums, left, b, first, depth);
            }
            for first in whole..depth {
                Self::add_rows::<T, 1>(sums, left, b, first, depth);
            }
        }
    }

    #[inline(always)]
    unsafe fn add_rows<T: Element, const COUNT: usize>(
        sums: &mut [T::Sum],
        left: &[T::Sum],
        b: Lines<T>,
        first: usize,
        depth: usize,
    ) {
        // SAFETY: the caller vouches for these rows.
        let rows: [_; COUNT] = array::from_fn(|j| unsafe {
            slice::from_raw_parts(b.part(0, 1, first + j).start, b.count).as_chunks::<LANES>()
        });
        for (row, sums) in left.chunks(depth).zip(sums.chunks_mut(b.count)) {
            let factors: [_; COUNT] = array::from_fn(|j| row[first + j]);
            let (whole, rest) = sums.as_chunks_mut::<LANES>();
            for (at, sums) in whole.iter_mut().enumerate() {
                let mut lanes = *sums;
                for j in 0..COUNT {
                    // SAFETY: the rows are as long as the sums, and the caller vouches for `AVX2`.
                    let y = unsafe { T::widen_lanes::<AVX2>(rows[j].0.get_unchecked(at)) };
                    for lane in 0..LANES {
                        Self::add_product(&mut lanes[lane], factors[j], y[lane]);
                    }
                }
                *sums = lanes;
            }
            for (at, sum) in rest.iter_mut().enumerate() {
                for j in 0..COUNT {
                    Self::add_product(sum, factors[j], rows[j].1[at].widen());
                }
            }
        }
    }
}

/// The processor's own prefetcher stops at the end of each page.
#[inline(always)]
fn fetch_ahead(_of: *const i8) {
    // SAFETY: a prefetch takes any address, and every x86-64 has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

        _mm_prefetch(_of.wrapping_add(2048), _MM_HINT_T0);
    }
}

/// Inlined, this makes the compiler vectorise the loop before it across columns, with shuffles.
#[inline(never)]
fn total<S: Sum>(lanes: &[S; LANES]) -> S {
    let [a, b, c, d]: [S; 4] =
        array::from_fn(|i| (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]));
    (a + c) + (b + d)
}
