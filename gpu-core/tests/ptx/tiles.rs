//! `mma.h`.

use std::fmt::Write;

use gpu_core::{LaunchConfig, Source};

use crate::{Random, load, run};

struct Product {
    shape: [usize; 3],
    /// Of A and B, of C, and of D.
    types: [&'static str; 3],
    /// Whether A and B are stored by columns.
    by_columns: [bool; 2],
}

fn products() -> Vec<Product> {
    let kinds = [
        ["half", "float", "float"],
        ["half", "half", "half"],
        ["half", "half", "float"],
        ["half", "float", "half"],
        ["__nv_bfloat16", "float", "float"],
        ["signed char", "int", "int"],
        ["unsigned char", "int", "int"],
    ];
    let shapes = [[16, 16, 16], [32, 8, 16], [8, 32, 16]].into_iter();
    let usual = shapes.flat_map(|shape| kinds.map(|types| (shape, types)));
    let tf32 = ([16, 16, 8], ["wmma::precision::tf32", "float", "float"]);
    let all = usual
        .chain([tf32; 2])
        .chain([([8, 8, 4], ["double"; 3]); 2]);
    let product = |(index, (shape, types))| Product {
        shape,
        types,
        by_columns: [index & 1 != 0, index & 2 != 0],
    };
    all.enumerate().map(product).collect()
}

pub fn source() -> Source {
    let mut text = include_str!("tiles.cu").to_owned();
    for (index, it) in products().iter().enumerate() {
        let ([m, n, k], [factor, c, d]) = (it.shape, it.types);
        let [a, b] = (it.by_columns).map(|it| if it { "col_major" } else { "row_major" });
        let _ = writeln!(
            text,
            "extern \"C\" __global__ void k{index}(const float* in, float* out) {{ \
             product<{m}, {n}, {k}, {factor}, wmma::{a}, wmma::{b}, {c}, {d}>(in, out, in[3072]); }}"
        );
    }
    Source::new(text).name("tiles.cu")
}

impl Product {
    fn launch(library: &gpu_core::Library, index: usize, input: &[f32]) -> Vec<f32> {
        let config = LaunchConfig::new(1, 64);
        run(library, &format!("k{index}"), config, input, 2048 + 64 * 40)
    }

    /// The row and column of each element of a lane's A, B and C, as Ampere and Hopper have them.
    fn elements(&self, lane: usize) -> [Vec<(usize, usize)>; 3] {
        let (group, member, [m, n, k]) = (lane / 4, lane % 4, self.shape);
        let run = match self.types[0] {
            "half" | "__nv_bfloat16" => 2,
            "signed char" | "unsigned char" => 4,
            _ => 1,
        };
        let depths = |step| (0..run).map(move |at| step + member * run + at);
        let steps = || (0..k).step_by(4 * run);
        let (mut tall, mut flat, mut sums) = (Vec::new(), Vec::new(), Vec::new());
        for top in (0..m.max(n)).step_by(16) {
            let rows = || (top + group..m.max(n)).step_by(8).take(2);
            for step in steps() {
                tall.extend(rows().flat_map(|row| depths(step).map(move |depth| (row, depth))));
            }
            for left in (0..m.min(n)).step_by(8) {
                let column = left + 2 * member;
                sums.extend(rows().flat_map(|row| [(row, column), (row, column + 1)]));
            }
        }
        for column in (group..m.min(n)).step_by(8) {
            flat.extend(steps().flat_map(depths).map(|depth| (depth, column)));
        }
        if run == 2 && self.types[0] == "half" {
            (tall, flat) = (tall.repeat(16 / tall.len()), flat.repeat(16 / flat.len()));
        }
        if m >= n {
            return [tall, flat, sums];
        }
        [flat, tall, sums].map(|all| all.into_iter().map(|(x, y)| (y, x)).collect())
    }
}

fn index(by_columns: bool, (row, column): (usize, usize)) -> usize {
    if by_columns {
        32 * column + row
    } else {
        32 * row + column
    }
}

#[test]
fn every_shape_and_type_multiplies_and_keeps_its_elements_where_nvidia_does() {
    let Some(library) = load(&source()) else {
        return;
    };
    let mut random = Random(1);
    for (number, it) in products().iter().enumerate() {
        let name = format!("{:?} of {:?}", it.shape, it.types);
        // Every sum is exact, even in a half.
        let (least, count) = match it.types[0] {
            "unsigned char" => (0., 256),
            "signed char" => (-128., 256),
            _ => (-10., 21),
        };
        let mut input: Vec<_> = (0..3073)
            .map(|_| least + (random.next() % count) as f32)
            .collect();
        for saturates in [false, true]
            .into_iter()
            .take(if count == 256 { 2 } else { 1 })
        {
            input[3072] = saturates.into();
            let out = Product::launch(&library, number, &input);
            let [a, b, c] = [0, 1, 2].map(|at| &input[1024 * at..]);
            let ([m, n, k], [a_order, b_order]) = (it.shape, it.by_columns);
            for warp in 0..2 {
                let mut expected = vec![0.; 1024];
                for (row, column) in (0..m * n).map(|at| (at / n, at % n)) {
                    let term = |at| a[index(a_order, (row, at))] * b[index(b_order, (at, column))];
                    let (sum, at) = (
                        (0..k).map(term).sum::<f32>(),
                        index(warp == 1, (row, column)),
                    );
                    expected[at] = if saturates {
                        sum.min(127.)
                    } else {
                        sum + c[at]
                    };
                }
                assert_eq!(out[1024 * warp..][..1024], expected, "{name}");
            }
            for thread in 0..64 {
                let held = out[2048 + 40 * thread..].chunks(16);
                let matrices = [(a, a_order), (b, b_order), (c, thread >= 32)];
                for ((places, held), (matrix, order)) in
                    it.elements(thread % 32).iter().zip(held).zip(matrices)
                {
                    let expected: Vec<_> =
                        places.iter().map(|&at| matrix[index(order, at)]).collect();
                    assert_eq!(held[..places.len()], expected, "{name}, thread {thread}");
                }
            }
        }
    }

    let stream = library.device().stream().unwrap();
    let mut words = stream
        .upload(&[0x3f80_0fffu32, 0x3f80_1000, 0xbf80_3000, 0x7f80_0000])
        .unwrap();
    let kernel = library.kernel("round_to_tf32").unwrap();
    // SAFETY: four threads touch four elements.
    unsafe { stream.launch(&kernel, LaunchConfig::new(1, 4), (&mut words,)) }.unwrap();
    assert_eq!(
        stream.download(&words).unwrap(),
        [0x3f80_0000, 0x3f80_2000, 0xbf80_4000, 0x7f80_0000]
    );
}
