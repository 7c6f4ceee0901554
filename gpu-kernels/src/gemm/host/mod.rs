//! `gemm` on the host's cores.

mod number;
mod rows;

use std::ops::Range;
use std::slice;

use half::{bf16, f16};

pub(crate) use number::{Lines, Sum};

use self::number::Element;
use super::shape::{Oriented, Product, Steps};
use crate::cores;
use crate::float::Kind;
use crate::product::Operands;

/// Sixteen-bit operands are widened in blocks of this many lines by this many depths: 512 KiB.
const LINES: usize = 512;
const DEPTH: usize = 256;

/// Computes `product`, whose `A` and `B` are the inputs of `operands`.
///
/// # Safety
///
/// `operands` must be host memory that `product` was checked against, and that nothing else uses.
pub(super) unsafe fn run(product: &Product, operands: Operands) {
    let few = product.with_few_rows();
    type Multiply = unsafe fn(&Oriented, Operands, &Part);
    let multiply: Multiply = match (product.kind, few.is_some()) {
        (Kind::F16, true) => rows::multiply::<f16>,
        (Kind::Bf16, true) => rows::multiply::<bf16>,
        (Kind::F32, true) => rows::multiply::<f32>,
        (Kind::F64, true) => rows::multiply::<f64>,
        (Kind::F16, false) => widened::<f16>,
        (Kind::Bf16, false) => widened::<bf16>,
        (Kind::F32, false) => direct::<f32>,
        (Kind::F64, false) => direct::<f64>,
    };
    let product = few.unwrap_or_else(|| product.oriented());
    let [m, n, k, batch] = product.sizes;
    let whole = Part {
        items: 0..batch,
        rows: 0..m,
        columns: 0..n,
    };
    // Few rows wait for memory, so each value of B takes about as long as 16 multiplications.
    let cost = [batch, m.max(16), n]
        .into_iter()
        .fold(k.max(1), usize::saturating_mul);
    let cut = |threads: usize| {
        // More parts even out the cores' shares. But with many rows each packs its operands afresh,
        // and with few, a narrow strip across B wastes memory's time.
        let each = match few {
            None => 4,
            Some(few) if few.b.depth == 1 => (n * batch / (32 * threads)).clamp(2, 8),
            Some(_) => 2,
        };
        let most = if threads > 1 { each * threads } else { 1 };
        let parts = most.min(cost / (cores::LEAST_TO_SPLIT / 2));
        whole.cut(parts)
    };
    // SAFETY: the contract is the same, and the parts write different elements.
    cores::share(cost, cut, |part| unsafe {
        multiply(&product, operands, part)
    });
}

/// A box of the result.
#[derive(Clone)]
struct Part {
    items: Range<usize>,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl Part {
    /// Cuts this into about `parts` boxes.
    fn cut(self, parts: usize) -> Vec<Self> {
        let sizes = [&self.items, &self.rows, &self.columns].map(Range::len);
        if parts < 2 || sizes == [1; 3] {
            return vec![self];
        }
        let (mut first, mut second) = (self.clone(), self);
        let (low, high) = match sizes {
            [items, ..] if items > 1 => (&mut first.items, &mut second.items),
            [_, rows, columns] if rows > columns => (&mut first.rows, &mut second.rows),
            _ => (&mut first.columns, &mut second.columns),
        };
        // Whole vectors, where there is room for them.
        let grain = if low.len() >= 64 { 16 } else { 1 };
        low.end = low.start + (low.len() / 2).next_multiple_of(grain);
        high.start = low.end;
        [first, second]
            .map(|half| half.cut(parts.div_ceil(2)))
            .concat()
    }

    /// This part's lines of both operands, and its first result, for each of its items.
    fn each<T>(
        &self,
        product: &Oriented,
        operands: Operands,
    ) -> impl Iterator<Item = ([Lines<T>; 2], *mut T)> {
        let [a, b] = product.order([operands.input::<T>(0), operands.input(1)]);
        self.items.clone().map(move |item| {
            let lines = |start: *const T, steps: Steps, range: &Range<usize>| Lines {
                start: start.wrapping_add(item * steps.item + range.start * steps.line),
                count: range.len(),
                line: steps.line,
                depth: steps.depth,
            };
            let [down, across, stride] = product.c;
            let first = item * stride + self.rows.start * down + self.columns.start * across;
            let lines = [
                lines(a, product.a, &self.rows),
                lines(b, product.b, &self.columns),
            ];
            (lines, operands.out::<T>().wrapping_add(first))
        })
    }
}

/// # Safety
///
/// As for [`run`], and `part` must lie within the result, whose rows are contiguous.
unsafe fn direct<T: Sum>(product: &Oriented, operands: Operands, part: &Part) {
    let scales = product.scales.map(T::from_f64);
    for (lines, out) in part.each::<T>(product, operands) {
        // SAFETY: this part lies within the checked product, whose result has no overlaps.
        unsafe { T::multiply(out, product.c[0], lines, product.sizes[2], scales) };
    }
}

/// # Safety
///
/// As for [`direct`].
unsafe fn widened<T: Element<Sum = f32>>(product: &Oriented, operands: Operands, part: &Part) {
    let (mut left, mut right, mut sums) = (Vec::new(), Vec::new(), Vec::new());
    let (depth, scales) = (product.sizes[2], product.scales.map(f32::from_f64));
    for ([a, b], out) in part.each::<T>(product, operands) {
        for (row, column) in (0..a.count)
            .step_by(LINES)
            .flat_map(|row| (0..b.count).step_by(LINES).map(move |column| (row, column)))
        {
            let (height, width) = (LINES.min(a.count - row), LINES.min(b.count - column));
            sums.clear();
            sums.resize(height * width, 0.0);
            for first in (0..depth).step_by(DEPTH) {
                let step = DEPTH.min(depth - first);
                // SAFETY: the blocks lie within the checked operands, and `sums` holds their product.
                unsafe {
                    let lines = [
                        a.part(row, height, first).widen(step, &mut left),
                        b.part(column, width, first).widen(step, &mut right),
                    ];
                    f32::multiply(sums.as_mut_ptr(), width, lines, step, [1.0; 2]);
                }
            }
            for (i, sums) in sums.chunks(width).enumerate() {
                let start = out.wrapping_add((row + i) * product.c[0] + column);
                // SAFETY: this piece of a row lies within the result, and is this part's alone.
                let results = unsafe { slice::from_raw_parts_mut(start, width) };
                for (result, &sum) in results.iter_mut().zip(sums) {
                    result.update(sum, scales);
                }
            }
        }
    }
}
