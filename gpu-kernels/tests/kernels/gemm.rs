//! `gemm`, in each type and on each path, against f64.

use gpu_kernels::{Gemm, bf16, f16};
use proptest::prelude::*;
use proptest::sample::select;

use crate::common::{GEMM_PATHS, Number, assert_invalid, cases, on_hardware, setup, units};
use crate::product::{Case, TYPES, Type, any_case};

const TRANSPOSES: [[bool; 2]; 4] = [[false, false], [false, true], [true, false], [true, true]];

/// Up to eight rows or columns. Half of the other sizes are whole packs, which have faster loops.
fn few_rows_or_columns() -> impl Strategy<Value = [usize; 3]> {
    let rows = prop_oneof![Just(1), 2..=8usize];
    let sizes = (rows, 1..20usize, 1..80usize, any::<[bool; 2]>());
    sizes.prop_map(|(few, many, depth, [whole, columns])| {
        let [many, depth] = [many, depth].map(|size| size * if whole { 8 } else { 7 });
        if columns {
            [many, few, depth]
        } else {
            [few, many, depth]
        }
    })
}

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn small_products_of_any_layout_match_f64(
        case in any_case([1..40usize, 1..40, 1..40]),
        element in select(&TYPES),
    ) {
        case.check(element);
    }

    #[test]
    fn products_with_few_rows_or_columns_match_f64(
        case in any_case(few_rows_or_columns()),
        element in select(&TYPES),
    ) {
        case.check(element);
    }
}

proptest! {
    #![proptest_config(cases(24))]

    #[test]
    fn deep_products_match_f64(
        case in any_case([1..14usize, 1..14, 500..2500]),
        element in select(&TYPES),
    ) {
        case.check(element);
    }

    #[test]
    fn small_aligned_products_in_bands_of_rows_match_f64(
        case in any_case((2..6usize, 4..=8usize, 2..12usize, 1..300usize)
            .prop_map(|(bands, rows, n, k)| [bands * rows, 8 * n, 8 * k])),
        element in select(&TYPES[..2]),
    ) {
        let (transposed, slack) = ([false, case.transposed[1]], [[8; 3], [8; 3], case.slack[2]]);
        Case { batch: 1, transposed, slack, ..case }.check(element);
    }

    #[test]
    fn products_of_several_tiles_match_f64(
        case in any_case([15..50usize, 15..50, 1..20].prop_map(|sizes| sizes.map(|size| 4 * size))),
        element in select(&TYPES),
    ) {
        case.check(element);
    }
}

#[test]
fn each_plain_tile_is_right_with_each_transpose_whole_and_ragged() {
    let shapes = [[128, 128], [96, 96], [128, 64], [160, 32], [32, 32]];
    for transposed in TRANSPOSES {
        for (i, [m, n]) in shapes.into_iter().enumerate() {
            // Only `f32` has the two largest.
            for &element in &[Type::F32, Type::F64][..=usize::from(i >= 2)] {
                Case::dense([m * units(), n, 36], transposed).check(element);
                Case::dense([m * units() - 3, n - 1, 19], transposed).check(element);
            }
        }
    }
}

#[test]
fn each_tile_for_tensor_cores_is_right_with_each_transpose_whole_and_ragged() {
    // On a GPU, deep enough to use each stage of shared memory twice. Elsewhere, a single product
    // would be small enough to go in bands.
    let (k, batch) = if on_hardware() { (576, 1) } else { (72, 2) };
    for (transposed, element) in TRANSPOSES.into_iter().zip(TYPES[..2].iter().cycle()) {
        for [m, n] in [[128, 256], [128, 128], [64, 64]] {
            for short in [0, 8, 3] {
                let sizes = [m * units(), n, k].map(|size| size - short);
                let case = Case::dense(sizes, transposed);
                Case { batch, ..case }.check(*element);
            }
        }
    }
}

#[test]
fn few_rows_are_right_from_shallow_to_sliced() {
    let mut shapes = vec![[40, 64], [72, 576], [8, 16_392]];
    if on_hardware() {
        shapes.extend([
            [1536, 576],
            [576, 1536],
            [2048, 2048],
            [12_000, 64],
            [200, 33_000],
        ]);
    }
    for element in TYPES {
        for &[n, k] in &shapes {
            for (m, transpose_b) in [1, 3, 8].into_iter().flat_map(|m| [(m, false), (m, true)]) {
                Case::dense([m, n, k], [false, transpose_b]).check(element);
            }
        }
    }
}

#[test]
fn vectors_and_long_batches_are_right() {
    // More items than a CUDA grid has rows.
    let batch = if on_hardware() { 70_000 } else { 300 };
    for element in [Type::Bf16, Type::F32] {
        for sizes in [[1, 700, 300], [700, 1, 300], [300, 200, 1], [1, 1, 20_000]] {
            Case::dense(sizes, [false; 2]).check(element);
        }
        let case = Case::dense([2, 3, 2], [false, true]);
        Case { batch, ..case }.check(element);
    }
}

/// Summed in its own type, `f16` would stop at 2,048, and `bf16` at 256.
#[test]
fn a_product_of_4096_ones_is_4096_in_16_bits() {
    fn check<T: Number>() {
        let (kernels, stream) = setup();
        let ones = stream.upload(&[T::round(1.0); 17 * 4096]).unwrap();
        for &path in &*GEMM_PATHS {
            for (m, transposed) in [1, 8, 16, 17]
                .into_iter()
                .flat_map(|m| [(m, false), (m, true)])
            {
                let gemm = Gemm::new(m, 16, 4096).transpose_b(transposed).path(path);
                let mut out = stream.zeros(m * 16).unwrap();
                kernels
                    .gemm(&stream, &mut out, &ones, &ones, &gemm)
                    .unwrap();
                let sums = stream.download(&out).unwrap();
                assert!(
                    sums.iter().all(|&sum| sum.into() == 4096.0),
                    "{gemm:?}: {sums:?}"
                );
            }
        }
    }
    check::<f16>();
    check::<bf16>();
}

#[test]
fn reduced_precision_is_near_and_lasts_for_one_call() {
    let (kernels, stream) = setup();
    // TF32 has no room for the excess.
    let value = 1.0 + 1.0 / 4096.0;
    let [a, b] = [value, 1.0].map(|value: f32| stream.upload(&vec![value; 128 * 128]).unwrap());
    let halves = stream.upload(&vec![f16::ONE; 128 * 128]).unwrap();
    for &path in &*GEMM_PATHS {
        let exact = Gemm::new(128, 128, 128).path(path);
        for (gemm, error) in [(exact.reduced_precision(true), 0.04), (exact, 0.0)] {
            let mut out = stream.zeros(128 * 128).unwrap();
            kernels.gemm(&stream, &mut out, &a, &b, &gemm).unwrap();
            let is_near = |sum: &f32| (sum - 128.0 * value).abs() <= error;
            assert!(
                stream.download(&out).unwrap().iter().all(is_near),
                "{gemm:?}"
            );
            // As an `f16`, the second alpha would be 0.
            for alpha in [0.5, 2f64.powi(-26)] {
                let mut out = stream.zeros(128 * 128).unwrap();
                kernels
                    .gemm(&stream, &mut out, &halves, &halves, &gemm.alpha(alpha))
                    .unwrap();
                let expected = [f16::from_f64(128.0 * alpha); 128 * 128];
                assert!(stream.download(&out).unwrap() == expected, "{gemm:?}");
            }
        }
    }
}

#[test]
fn defaults_are_dense_and_results_may_interleave() {
    let (kernels, stream) = setup();
    let a = stream.upload(&[1.0, 2.0, 3.0, 4.0]).unwrap();
    let b = stream.upload(&[1.0, 10.0, 100.0, 1000.0]).unwrap();
    let gemm = Gemm::new(2, 2, 1).batch(2);
    for &path in &*GEMM_PATHS {
        let mut c = stream.zeros(8).unwrap();
        kernels
            .sgemm(&stream, &mut c, &a, &b, &gemm.path(path))
            .unwrap();
        assert_eq!(
            stream.download(&c).unwrap(),
            [1.0, 10.0, 2.0, 20.0, 300.0, 3000.0, 400.0, 4000.0]
        );
        let side_by_side = gemm
            .leading_dimensions(1, 0, 4)
            .batch_strides(2, 2, 2)
            .path(path);
        kernels
            .sgemm(&stream, &mut c, &a, &b, &side_by_side)
            .unwrap();
        assert_eq!(
            stream.download(&c).unwrap(),
            [1.0, 10.0, 300.0, 3000.0, 2.0, 20.0, 400.0, 4000.0]
        );
    }
}

#[test]
fn shapes_that_overlap_overflow_or_do_not_fit_are_refused() {
    let (kernels, stream) = setup();
    let (input, mut c) = (
        stream.upload(&[1.0; 12]).unwrap(),
        stream.upload(&[7.0; 12]).unwrap(),
    );
    let [halves, mut d] = [bf16::ONE, bf16::PI].map(|value| stream.upload(&[value; 12]).unwrap());
    let square = Gemm::new(2, 2, 2);
    for (gemm, words) in [
        (
            Gemm::new(4, 1, 4),
            "A has 12 elements, but 4 x 4 with a leading dimension of 4 needs 16",
        ),
        (Gemm::new(1, 4, 4), "B has 12 elements"),
        (Gemm::new(4, 4, 1), "C has 12 elements"),
        (square.batch(4), "4 times at a stride of 4"),
        (
            square.leading_dimensions(2, 1, 2),
            "leading dimension of B is 1",
        ),
        (
            Gemm::new(3, 1, 2)
                .transpose_a(true)
                .leading_dimensions(2, 1, 1),
            "stored rows have 3",
        ),
        (
            square.leading_dimensions(usize::MAX, 2, 2),
            "more than memory can hold",
        ),
        (
            square.batch(3).batch_strides(0, 1 << 63, 4),
            "more than memory can hold",
        ),
        (square.batch(2).batch_strides(0, 0, 3), "overlap"),
        (square.batch(2).batch_strides(0, 0, 0), "overlap"),
        (Gemm::new(1 << 31, 1, 1), "m is 2147483648"),
    ] {
        assert_invalid(kernels.sgemm(&stream, &mut c, &input, &input, &gemm), words);
        assert_invalid(
            kernels.gemm(&stream, &mut d, &halves, &halves, &gemm),
            words,
        );
    }
    assert_eq!(stream.download(&d).unwrap(), [bf16::PI; 12]);
    assert_eq!(stream.download(&c).unwrap(), [7.0; 12]);
}
