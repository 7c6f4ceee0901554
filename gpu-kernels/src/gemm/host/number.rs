//! Arithmetic on the four float types, and the library that multiplies two of them.

use std::ops::{Add, Mul};
use std::slice;

use gemm_common::Parallelism;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

/// The values that the loops for few rows take at a time.
pub(super) const LANES: usize = 16;

/// Some rows of a left operand, or columns of a right one. One of the steps is 1.
#[derive(Clone, Copy)]
pub(crate) struct Lines<T> {
    pub start: *const T,
    pub count: usize,
    /// The step to the next line.
    pub line: usize,
    /// The step along the inner dimension.
    pub depth: usize,
}

impl<T> Lines<T> {
    /// `count` of the lines, from this line and this depth on.
    pub(super) fn part(self, line: usize, count: usize, depth: usize) -> Self {
        let start = (self.start).wrapping_add(line * self.line + depth * self.depth);
        Self {
            start,
            count,
            ..self
        }
    }

    /// Widens the first `depth` values of each line into `to`, keeping their layout.
    ///
    /// # Safety
    ///
    /// Those values must be readable, and there must be some.
    pub(super) unsafe fn widen(self, depth: usize, to: &mut Vec<T::Sum>) -> Lines<T::Sum>
    where
        T: Element,
    {
        let (length, leading, steps) = match self.depth {
            1 => (depth, self.line, [depth, 1]),
            _ => (self.count, self.depth, [1, self.count]),
        };
        to.resize(self.count * depth, T::Sum::default());
        for (i, to) in to.chunks_mut(length).enumerate() {
            // SAFETY: the contract is the same.
            T::widen_all(
                unsafe { slice::from_raw_parts(self.start.add(i * leading), length) },
                to,
            );
        }
        Lines {
            start: to.as_ptr(),
            count: self.count,
            line: steps[0],
            depth: steps[1],
        }
    }
}

/// A type that sums are kept in.
pub(crate) trait Sum:
    Copy + Default + PartialEq + Add<Output = Self> + Mul<Output = Self>
{
    fn from_f64(value: f64) -> Self;

    fn fused(self, by: Self, plus: Self) -> Self;

    /// Sets `out`, whose rows are `leading` apart, to `alpha` times the product of the lines plus
    /// `beta` times itself, on this thread. With a `beta` of 0, `out` is not read.
    ///
    /// # Safety
    ///
    /// The lines must have `depth` values, and `out` a result for each pair that nothing else uses.
    unsafe fn multiply(
        out: *mut Self,
        leading: usize,
        lines: [Lines<Self>; 2],
        depth: usize,
        scales: [Self; 2],
    );
}

/// A type that matrices are stored in.
pub(super) trait Element: Copy {
    type Sum: Sum;

    fn widen(self) -> Self::Sum;

    fn narrow(sum: Self::Sum) -> Self;

    /// # Safety
    ///
    /// With `AVX2`, the processor must have that and F16C.
    #[inline(always)]
    unsafe fn widen_lanes<const AVX2: bool>(values: &[Self; LANES]) -> [Self::Sum; LANES] {
        let mut wide = [Self::Sum::default(); LANES];
        Self::widen_all(values, &mut wide);
        wide
    }

    #[inline(always)]
    fn widen_all(values: &[Self], to: &mut [Self::Sum]) {
        for (to, value) in to.iter_mut().zip(values) {
            *to = value.widen();
        }
    }

    /// With a `beta` of 0, the old value may be a NaN.
    #[inline(always)]
    fn update(&mut self, sum: Self::Sum, [alpha, beta]: [Self::Sum; 2]) {
        *self = Self::narrow(match beta == Self::Sum::default() {
            true => alpha * sum,
            false => alpha * sum + beta * self.widen(),
        });
    }
}

macro_rules! sums {
    ($($type:ident in $library:ident),*) => {$(
        impl Sum for $type {
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn fused(self, by: Self, plus: Self) -> Self {
                self.mul_add(by, plus)
            }

            unsafe fn multiply(
                out: *mut Self,
                leading: usize,
                [a, b]: [Lines<Self>; 2],
                depth: usize,
                [alpha, beta]: [Self; 2],
            ) {
                // SAFETY: the contract is the same. The library is fastest by columns, so it is
                // asked for the transpose. Each matrix's step across comes before its step down.
                unsafe {
                    $library::gemm::$type::get_gemm_fn()(
                        b.count, a.count, depth,
                        out, leading as isize, 1, beta != 0.0,
                        b.start, b.depth as isize, b.line as isize,
                        a.start, a.line as isize, a.depth as isize,
                        beta, alpha, false, false, false, Parallelism::None,
                    )
                }
            }
        }

        impl Element for $type {
            type Sum = Self;

            #[inline(always)]
            fn widen(self) -> Self {
                self
            }

            #[inline(always)]
            fn narrow(sum: Self) -> Self {
                sum
            }
        }
    )*};
}

sums!(f32 in gemm_f32, f64 in gemm_f64);

impl Element for bf16 {
    type Sum = f32;

    // `to_f32` also tests for NaNs.
    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn narrow(sum: f32) -> Self {
        Self::from_f32(sum)
    }
}

impl Element for f16 {
    type Sum = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        self.to_f32()
    }

    #[inline(always)]
    fn narrow(sum: f32) -> Self {
        Self::from_f32(sum)
    }

    // `half` asks what the processor has at each call, which is too slow for so few values.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn widen_lanes<const AVX2: bool>(values: &[Self; LANES]) -> [f32; LANES] {
        use std::arch::x86_64::{__m128i, _mm256_cvtph_ps};

        if !AVX2 {
            return values.map(Self::to_f32_const);
        }
        let [low, high]: [__m128i; 2] = bytemuck::cast(*values);
        // SAFETY: the caller has seen F16C.
        bytemuck::cast(unsafe { [_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)] })
    }

    #[inline(always)]
    fn widen_all(values: &[Self], to: &mut [f32]) {
        values.convert_to_f32_slice(to);
    }
}
