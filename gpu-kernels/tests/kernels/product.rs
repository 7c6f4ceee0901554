//! A product of any layout, and its check on each path against f64.

use gpu_kernels::{Gemm, Path, bf16, f16};
use proptest::prelude::*;

use crate::common::{GEMM_PATHS, Guarded, Number, Sum, doubles, setup};

#[derive(Debug, Clone, Copy)]
pub enum Type {
    F16,
    Bf16,
    F32,
    F64,
}

pub const TYPES: [Type; 4] = [Type::F16, Type::Bf16, Type::F32, Type::F64];

#[derive(Debug, Clone, Copy)]
pub struct Case {
    pub sizes: [usize; 3],
    pub batch: usize,
    pub transposed: [bool; 2],
    pub scales: [f32; 2],
    /// For A, B and C: the elements before the matrix, after each row, and after each matrix.
    pub slack: [[usize; 3]; 3],
    /// Whether the whole batch uses one A, or one B.
    pub shared: [bool; 2],
}

impl Case {
    pub fn dense(sizes: [usize; 3], transposed: [bool; 2]) -> Self {
        Self {
            sizes,
            batch: 1,
            transposed,
            scales: [1.0, 0.0],
            slack: [[0; 3]; 3],
            shared: [false; 2],
        }
    }

    /// The steps to the next item, row and column of `op` of an operand, and its leading dimension.
    fn layout(&self, which: usize) -> ([usize; 3], usize) {
        let ([rows, columns], [_, row_gap, item_gap]) = (self.shape(which), self.slack[which]);
        let (leading, stored_rows, steps) = match self.transposed.get(which) {
            Some(true) => (rows + row_gap, columns, [1, rows + row_gap]),
            _ => (columns + row_gap, rows, [columns + row_gap, 1]),
        };
        let shared = self.shared.get(which) == Some(&true);
        let stride = if shared {
            0
        } else {
            stored_rows * leading + item_gap
        };
        ([stride, steps[0], steps[1]], leading)
    }

    fn shape(&self, which: usize) -> [usize; 2] {
        let [m, n, k] = self.sizes;
        [[m, k], [k, n], [m, n]][which]
    }

    pub fn check(&self, element: Type) {
        match element {
            Type::F16 => self.check_as::<f16>(),
            Type::Bf16 => self.check_as::<bf16>(),
            Type::F32 => self.check_as::<f32>(),
            Type::F64 => self.check_as::<f64>(),
        }
    }

    fn check_as<T: Number>(&self) {
        let (kernels, stream) = setup();
        let ([m, n, k], [alpha, beta]) = (self.sizes, self.scales);
        let layouts = [0, 1, 2].map(|which| self.layout(which));
        let place = |which: usize, item: usize, row: usize, column: usize| {
            let [stride, down, across] = layouts[which].0;
            item * stride + row * down + column * across
        };
        // Whatever must not be read is a NaN: the gaps, and the operands that a zero scales.
        let [a, b, c] = [(0, alpha), (1, alpha), (2, beta)].map(|(which, scale)| {
            let [rows, columns] = self.shape(which);
            let values = doubles(
                which as u64,
                place(which, self.batch - 1, rows - 1, columns - 1) + 1,
            );
            let mut used = vec![T::round(f64::NAN); values.len()];
            for i in (0..self.batch * rows * columns).filter(|_| scale != 0.0) {
                let at = place(which, i / columns / rows, i / columns % rows, i % columns);
                used[at] = T::round(values[at]);
            }
            used
        });
        // Past half a million products, a spread of the results is checked, and the rest for NaN.
        let results = self.batch * m * n;
        let step = (results * k / 500_000) | 1;
        let expected: Vec<_> = (0..results)
            .rev()
            .step_by(step)
            .map(|index| {
                let (item, i, j) = (index / n / m, index / n % m, index % n);
                let (at, mut sum) = (place(2, item, i, j), Sum::default());
                for l in (0..k).filter(|_| alpha != 0.0) {
                    let (x, y) = (a[place(0, item, i, l)], b[place(1, item, l, j)]);
                    sum.add(f64::from(alpha) * x.into() * y.into());
                }
                if beta != 0.0 {
                    sum.add(f64::from(beta) * c[at].into());
                }
                (at, sum)
            })
            .collect();

        let gemm = Gemm::new(m, n, k)
            .alpha(alpha)
            .beta(beta)
            .transpose_a(self.transposed[0])
            .transpose_b(self.transposed[1])
            .leading_dimensions(layouts[0].1, layouts[1].1, layouts[2].1)
            .batch(self.batch)
            .batch_strides(layouts[0].0[0], layouts[1].0[0], layouts[2].0[0]);
        let (a, b) = (
            Guarded::new(&stream, &a, self.slack[0][0]),
            Guarded::new(&stream, &b, self.slack[1][0]),
        );
        let name = std::any::type_name::<T>();
        for &path in &*GEMM_PATHS {
            let mut out = Guarded::new(&stream, &c, self.slack[2][0]);
            let ran = kernels.gemm(
                &stream,
                &mut out.view_mut(),
                &a.view(),
                &b.view(),
                &gemm.path(path),
            );
            assert!(ran.unwrap() == path || alpha == 0.0);
            let got = out.read(&stream);
            let written = got.iter().filter(|&&value| !value.into().is_nan()).count();
            assert_eq!(written, results, "{path} in {name} on {self:?}");
            // cuBLAS 13 on an H200 rounds the product before it adds that to C.
            let adds_in_place = path == Path::Vendor && beta == 1.0 && size_of::<T>() == 2;
            for &(at, sum) in &expected {
                assert!(
                    sum.rounds_to(got[at], adds_in_place.then(|| c[at].into())),
                    "{path} in {name} on {self:?}: C[{at}] is {:?}, not {sum:?}",
                    got[at]
                );
            }
        }
    }
}

pub fn any_case(sizes: impl Strategy<Value = [usize; 3]>) -> impl Strategy<Value = Case> {
    let scale = || prop_oneof![4 => -2.0..2.0f32, 2 => Just(1.0), 1 => Just(0.0)];
    let slack = || {
        prop_oneof![
            Just([0; 3]),
            Just([4; 3]),
            Just([8; 3]),
            [0..6usize, 0..6, 0..6]
        ]
    };
    let scales = (scale(), prop_oneof![scale(), Just(0.0)]);
    let parts = (
        sizes,
        1..4usize,
        any::<[bool; 2]>(),
        scales,
        [slack(), slack(), slack()],
        any::<[bool; 2]>(),
    );
    parts.prop_map(|(sizes, batch, transposed, scales, slack, shared)| Case {
        sizes,
        batch,
        transposed,
        scales: scales.into(),
        slack,
        shared,
    })
}
