//! The description of a matrix product, and its checks.

use gpu_core::Result;

use crate::Path;
use crate::check::{amount, invalid, within_limit};
use crate::float::Kind;
use crate::layout::{self, Axis};

/// The shape and options of `C = alpha * op(A) * op(B) + beta * C`, for
/// [`Kernels::gemm`](crate::Kernels::gemm).
///
/// Matrices are row-major. Sizes and the batch count may each be up to 2^31 - 1.
#[derive(Debug, Clone, Copy, PartialEq)]
#[must_use]
pub struct Gemm {
    m: usize,
    n: usize,
    k: usize,
    alpha: f64,
    beta: f64,
    reduced_precision: bool,
    transposed: [bool; 3],
    leading: Option<[usize; 3]>,
    batch: usize,
    strides: Option<[usize; 3]>,
    pub(super) path: Option<Path>,
}

impl Gemm {
    /// `C = A * B` on dense matrices, where `C` is `m` × `n`, `A` is `m` × `k` and `B` is `k` × `n`.
    pub fn new(m: usize, n: usize, k: usize) -> Self {
        Self {
            m,
            n,
            k,
            alpha: 1.0,
            beta: 0.0,
            reduced_precision: false,
            transposed: [false; 3],
            leading: None,
            batch: 1,
            strides: None,
            path: None,
        }
    }

    /// Scales the product. The default is 1. At 0, `A` and `B` are not read.
    pub fn alpha(mut self, alpha: impl Into<f64>) -> Self {
        self.alpha = alpha.into();
        self
    }

    /// Scales what `C` held; 1 accumulates. At the default of 0, `C` is not read.
    pub fn beta(mut self, beta: impl Into<f64>) -> Self {
        self.beta = beta.into();
        self
    }

    /// Whether `A` is stored transposed, as `k` × `m`.
    pub fn transpose_a(mut self, transposed: bool) -> Self {
        self.transposed[0] = transposed;
        self
    }

    /// Whether `B` is stored transposed, as `n` × `k`.
    pub fn transpose_b(mut self, transposed: bool) -> Self {
        self.transposed[1] = transposed;
        self
    }

    /// The elements from one stored row to the next, for `A`, `B` and `C` in that order. The default
    /// is the length of a stored row, which is also the least, unless the matrix has only one.
    pub fn leading_dimensions(mut self, a: usize, b: usize, c: usize) -> Self {
        self.leading = Some([a, b, c]);
        self
    }

    /// Computes this many products. The default is 1.
    pub fn batch(mut self, count: usize) -> Self {
        self.batch = count;
        self
    }

    /// The elements from one matrix of the batch to the next. The default is its stored rows times
    /// its leading dimension. A stride of 0 reuses one `A` or `B`; the `C`s may not overlap.
    pub fn batch_strides(mut self, a: usize, b: usize, c: usize) -> Self {
        self.strides = Some([a, b, c]);
        self
    }

    /// Lets cuBLAS trade precision for speed: it may round `f32` inputs to TF32, sum `f16` in `f16`,
    /// and round partial sums to `bf16`. The other implementations ignore this. The default is off.
    pub fn reduced_precision(mut self, allowed: bool) -> Self {
        self.reduced_precision = allowed;
        self
    }

    /// Uses this implementation, or fails with the reason why it cannot.
    pub fn path(mut self, path: Path) -> Self {
        self.path = Some(path);
        self
    }

    /// Checks everything against the lengths of `A`, `B` and `C`. `None` if the result is empty.
    pub(super) fn check(
        &self,
        call: &str,
        kind: Kind,
        lengths: [usize; 3],
    ) -> Result<Option<Product>> {
        let Self { m, n, k, batch, .. } = *self;
        if m == 0 || n == 0 || batch == 0 {
            return Ok(None);
        }
        for (name, size) in [("m", m), ("n", n), ("k", k), ("the batch count", batch)] {
            within_limit(call, name, Some(size))?;
        }
        let alpha = kind.round(self.alpha);
        Ok(Some(Product {
            kind,
            reduced_precision: self.reduced_precision,
            m,
            n,
            a: self.matrix(call, 0, [m, k], lengths[0])?,
            b: self.matrix(call, 1, [k, n], lengths[1])?,
            c: self.matrix(call, 2, [m, n], lengths[2])?,
            k: if alpha == 0.0 { 0 } else { k },
            batch,
            // An infinite alpha times an empty sum is still nothing.
            alpha: if k == 0 { 0.0 } else { alpha },
            beta: kind.round(self.beta),
        }))
    }

    fn matrix(
        &self,
        call: &str,
        which: usize,
        [down, across]: [usize; 2],
        length: usize,
    ) -> Result<Matrix> {
        let name = ["A", "B", "C"][which];
        let transposed = self.transposed[which];
        let (rows, columns) = if transposed {
            (across, down)
        } else {
            (down, across)
        };
        if rows == 0 || columns == 0 {
            return Ok(Matrix {
                transposed,
                leading: 0,
                stride: 0,
            });
        }
        let leading = self.leading.map_or(columns, |all| all[which]);
        if rows > 1 && leading < columns {
            return Err(invalid(format!(
                "{call}: the leading dimension of {name} is {leading}, but its stored rows have \
                 {columns} elements"
            )));
        }
        let stride = match self.strides {
            _ if self.batch == 1 => 0,
            Some(all) => all[which],
            None => rows.saturating_mul(leading.max(columns)),
        };
        let axes = [(columns, 1), (rows, leading), (self.batch, stride)];
        let mut axes = axes.map(|(size, stride)| Axis { size, stride });
        let needed = layout::extent(&axes);
        if needed.is_none_or(|needed| needed > length) {
            let batch = match self.batch {
                1 => String::new(),
                count => format!(", {count} times at a stride of {stride}"),
            };
            let needed = amount(needed);
            return Err(invalid(format!(
                "{call}: {name} has {length} elements, but {rows} x {columns} with a leading \
                 dimension of {leading}{batch} needs {needed}"
            )));
        }
        if name == "C" && !layout::nest(&mut axes) {
            return Err(invalid(format!(
                "{call}: at a batch stride of {stride}, the {rows} x {columns} matrices of C \
                 (leading dimension {leading}) overlap"
            )));
        }
        // Libraries check the leading dimension of a single row too.
        let leading = if rows == 1 { columns } else { leading };
        Ok(Matrix {
            transposed,
            leading,
            stride,
        })
    }
}

/// A checked [`Gemm`] with a result that is not empty. Its sizes fit an `i32`, every element lies
/// within its buffer, and no two elements of `c` share a place.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Product {
    pub kind: Kind,
    pub reduced_precision: bool,
    pub m: usize,
    pub n: usize,
    /// Zero if `a` and `b` must not be read.
    pub k: usize,
    pub batch: usize,
    pub alpha: f64,
    pub beta: f64,
    pub a: Matrix,
    pub b: Matrix,
    pub c: Matrix,
}

/// How an operand is stored.
#[derive(Debug, Clone, Copy, Hash)]
pub(crate) struct Matrix {
    pub transposed: bool,
    pub leading: usize,
    /// From one item of the batch to the next.
    pub stride: usize,
}

/// The most rows or columns that count as few.
const FEW: usize = 8;

/// The steps between an operand's elements. Its lines are the rows of `A`, or the columns of `B`.
/// Where there are several lines, `line` or `depth` is 1.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Steps {
    pub line: usize,
    pub depth: usize,
    pub item: usize,
}

/// What a GPU's thread loads at once.
pub(super) const PACK_BYTES: usize = 16;

impl Steps {
    /// The step to the next stored row.
    pub(super) fn leading(self) -> usize {
        if self.depth == 1 {
            self.line
        } else {
            self.depth
        }
    }

    /// Whether each stored row starts at a pack, for elements of this size from this address on.
    pub(super) fn are_aligned(self, address: u64, bytes: usize) -> bool {
        address.is_multiple_of(PACK_BYTES as u64)
            && (self.leading() | self.item).is_multiple_of(PACK_BYTES / bytes)
    }
}

/// A [`Product`], or its transpose, as our own kernels take it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Oriented {
    pub kind: Kind,
    /// Rows, columns, depth and items.
    pub sizes: [usize; 4],
    pub a: Steps,
    pub b: Steps,
    /// The steps to the next row, column and item.
    pub c: [usize; 3],
    /// Alpha and beta.
    pub scales: [f64; 2],
    /// Whether this is the transpose, whose `a` is the caller's `B`.
    pub swapped: bool,
}

impl Oriented {
    /// Puts something of the caller's `A` and `B` in the order of `a` and `b`.
    pub fn order<T>(&self, [a, b]: [T; 2]) -> [T; 2] {
        if self.swapped { [b, a] } else { [a, b] }
    }
}

impl Product {
    pub(super) fn oriented(&self) -> Oriented {
        let steps = |matrix: Matrix, lines_are_stored_rows: bool| {
            let (line, depth) = match lines_are_stored_rows {
                true => (matrix.leading, 1),
                false => (1, matrix.leading),
            };
            let item = matrix.stride;
            Steps { line, depth, item }
        };
        Oriented {
            kind: self.kind,
            sizes: [self.m, self.n, self.k, self.batch],
            a: steps(self.a, !self.a.transposed),
            b: steps(self.b, self.b.transposed),
            c: [self.c.leading, 1, self.c.stride],
            scales: [self.alpha, self.beta],
            swapped: false,
        }
    }

    /// A single product as a batch of bands that have few rows each, if its rows divide into such.
    pub(super) fn in_bands(&self) -> Option<Oriented> {
        let divides = |&rows: &usize| self.batch == 1 && self.m.is_multiple_of(rows);
        let rows = (FEW / 2..=FEW).rev().find(divides)?;
        let mut bands = self.oriented();
        bands.sizes = [rows, self.n, self.k, self.m / rows];
        (bands.a.item, bands.c[2]) = (rows * bands.a.line, rows * bands.c[0]);
        Some(bands)
    }

    /// This product or its transpose, if that has few rows and something to multiply.
    pub(super) fn with_few_rows(&self) -> Option<Oriented> {
        if self.m.min(self.n) > FEW || self.k == 0 {
            return None;
        }
        let mut few = self.oriented();
        if self.n < self.m {
            few.swapped = true;
            few.sizes.swap(0, 1);
            few.c.swap(0, 1);
            (few.a, few.b) = (few.b, few.a);
        }
        // A step that is never taken must not make a lone line look misaligned.
        for (steps, lines) in [(&mut few.a, few.sizes[0]), (&mut few.b, few.sizes[1])] {
            steps.line = if lines == 1 { 0 } else { steps.line };
        }
        Some(few)
    }
}
