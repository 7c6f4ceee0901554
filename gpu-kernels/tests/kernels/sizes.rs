//! The smallest and the largest sizes.

use std::ops::Add;

use bytemuck::Pod;
use gpu_core::{Buffer, Stream};
use gpu_kernels::{Conv2d, Gemm, Path, f16};

use crate::common::{CONV2D_PATHS, GEMM_PATHS, on_hardware, setup};
use crate::elementwise::{check_bit_extract, check_fill, check_vecadd};

const HUGE: usize = (1 << 32) + 5;
const PLACES: [usize; 7] = [
    0,
    (1 << 31) - 1,
    1 << 31,
    (1 << 32) - 1,
    1 << 32,
    HUGE - 2,
    HUGE - 1,
];

/// One at a time, so that they fit.
static HUGE_TESTS: std::sync::Mutex<()> = std::sync::Mutex::new(());

fn has_room(gibibytes: u64) -> bool {
    gpu_testkit::device().info().memory_bytes >= (gibibytes + 4) << 30
}

fn poke<T: Pod>(stream: &Stream, buffer: &mut Buffer<T>, place: usize, value: T) {
    stream
        .write(&mut buffer.slice_mut(place..=place).unwrap(), &[value])
        .unwrap();
}

fn peek<T: Pod>(stream: &Stream, buffer: &Buffer<T>, place: usize) -> T {
    stream
        .download(&buffer.slice(place..=place).unwrap())
        .unwrap()[0]
}

#[test]
fn zero_elements_succeed() {
    let (kernels, stream) = setup();
    let (none, mut out) = (
        stream.zeros::<u32>(0).unwrap(),
        stream.zeros::<u32>(0).unwrap(),
    );
    kernels.fill(&stream, &mut out, 1).unwrap();
    kernels.vecadd(&stream, &mut out, &none, &none).unwrap();
    kernels.bit_extract(&stream, &mut out, &none, 8, 4).unwrap();
    kernels
        .copy_strided(&stream, &mut out, &[1, 1], &none, &[5, 5], &[3, 0])
        .unwrap();

    let (none, mut out) = (
        stream.zeros::<f32>(0).unwrap(),
        stream.zeros::<f32>(0).unwrap(),
    );
    for gemm in [
        Gemm::new(0, 0, 5),
        Gemm::new(0, 3, 0),
        Gemm::new(2, 2, 2).batch(0),
    ] {
        kernels
            .sgemm(&stream, &mut out, &none, &none, &gemm)
            .unwrap();
    }
    for input in [[0, 1, 5, 5], [1, 1, 0, 5]] {
        kernels
            .conv2d(
                &stream,
                &mut out,
                &none,
                &none,
                &Conv2d::new(input, [0, 1, 3, 3]),
            )
            .unwrap();
    }
    stream.synchronize().unwrap();
}

#[test]
fn short_views_at_each_offset_are_right_and_leave_their_neighbours_alone() {
    for offset in 1..=7 {
        for length in 1..=67 {
            check_bit_extract(length, [offset; 3], 8, 4);
            check_vecadd(length, [offset, offset, length % 8], f32::add);
            check_fill::<2>(length, 2 * offset);
        }
    }
}

#[test]
fn fill_is_right_past_four_billion_elements() {
    let on_cpu = gpu_testkit::device().info().backend == "cpu";
    if !(on_cpu || on_hardware()) || !has_room(4) {
        gpu_testkit::skip!("needs a real device with 8 GiB");
    }
    let _alone = HUGE_TESTS.lock();
    let (kernels, stream) = setup();
    let mut out = stream.alloc::<u8>(HUGE + 1).unwrap();
    for place in PLACES.into_iter().chain([HUGE]) {
        poke(&stream, &mut out, place, 1);
    }
    kernels
        .fill(&stream, &mut out.slice_mut(..HUGE).unwrap(), 9)
        .unwrap();
    assert_eq!(PLACES.map(|place| peek(&stream, &out, place)), [9; 7]);
    assert_eq!(peek(&stream, &out, HUGE), 1);
}

#[test]
fn vecadd_and_bit_extract_are_right_past_four_billion_elements() {
    if !on_hardware() || !has_room(32) {
        gpu_testkit::skip!("needs a GPU with 36 GiB");
    }
    let _alone = HUGE_TESTS.lock();
    let (kernels, stream) = setup();
    // Shifted by one element, the input is no longer aligned like the output.
    for shift in [0, 1] {
        let (mut input, mut out) = (
            stream.zeros::<u32>(HUGE + shift).unwrap(),
            stream.zeros(HUGE).unwrap(),
        );
        for (place, i) in PLACES.into_iter().zip(1..) {
            poke(&stream, &mut input, place + shift, i << 8);
        }
        kernels
            .bit_extract(&stream, &mut out, &input.slice(shift..).unwrap(), 8, 4)
            .unwrap();
        assert_eq!(
            PLACES.map(|place| peek(&stream, &out, place)),
            [1, 2, 3, 4, 5, 6, 7]
        );
        kernels
            .copy_strided(
                &stream,
                &mut out,
                &[1],
                &input.slice(shift..).unwrap(),
                &[1],
                &[HUGE],
            )
            .unwrap();
        assert_eq!(
            PLACES.map(|place| peek(&stream, &out, place) >> 8),
            [1, 2, 3, 4, 5, 6, 7]
        );
    }

    let (mut input, mut out) = (
        stream.zeros::<f16>(HUGE).unwrap(),
        stream.zeros(HUGE).unwrap(),
    );
    for (place, i) in PLACES.into_iter().zip(1u8..) {
        poke(&stream, &mut input, place, i.into());
    }
    kernels.vecadd(&stream, &mut out, &input, &input).unwrap();
    let sums = PLACES.map(|place| peek(&stream, &out, place).to_f32());
    assert_eq!(sums, [2.0, 4.0, 6.0, 8.0, 10.0, 12.0, 14.0]);
}

#[test]
fn products_are_right_past_four_billion_elements() {
    if !on_hardware() || !has_room(34) {
        gpu_testkit::skip!("needs a GPU with 38 GiB");
    }
    let _alone = HUGE_TESTS.lock();
    let (kernels, stream) = setup();
    let (rows, columns) = ((1 << 22) + 1, 1024);
    let mut input = stream.zeros::<f32>(rows * columns).unwrap();
    let mut out = stream.alloc::<f32>(rows * columns).unwrap();
    let three = stream.upload(&[3.0]).unwrap();
    for (place, i) in PLACES.into_iter().zip(1u8..) {
        poke(&stream, &mut input, place, i.into());
    }
    let check = |out: &mut Buffer<f32>| {
        let got = PLACES.map(|place| peek(&stream, out, place));
        assert_eq!(got, [3.0, 6.0, 9.0, 12.0, 15.0, 18.0, 21.0]);
        kernels.fill(&stream, out, f32::NAN).unwrap();
    };

    let scale = (0..columns * columns).map(|i| if i % (columns + 1) == 0 { 3.0 } else { 0.0 });
    let scale = stream.upload(&scale.collect::<Vec<_>>()).unwrap();
    for &path in &*GEMM_PATHS {
        let gemm = Gemm::new(rows, columns, columns).path(path);
        kernels
            .sgemm(&stream, &mut out, &input, &scale, &gemm)
            .unwrap();
        check(&mut out);
    }
    // No library takes tensors this large, so even the default is portable.
    let conv = Conv2d::new([rows, columns, 1, 1], [columns, columns, 1, 1]);
    assert_eq!(
        kernels
            .conv2d(&stream, &mut out, &input, &scale, &conv)
            .unwrap(),
        Path::Portable
    );
    check(&mut out);

    // Nor does any take this leading dimension.
    let gemm = Gemm::new(2, 1, 1).leading_dimensions(1 << 32, 1, 1 << 32);
    assert_eq!(
        kernels
            .sgemm(&stream, &mut out, &input, &three, &gemm)
            .unwrap(),
        Path::Portable
    );
    assert_eq!(
        [0, 1 << 32].map(|place| peek(&stream, &out, place)),
        [3.0, 15.0]
    );
}

#[test]
fn an_empty_sum_leaves_beta_times_the_output() {
    let (kernels, stream) = setup();
    let none = stream.zeros::<f32>(0).unwrap();
    for &path in &*GEMM_PATHS {
        let mut out = stream.upload(&[1.0, 2.0]).unwrap();
        let gemm = Gemm::new(2, 1, 0).alpha(f32::INFINITY).beta(3.0).path(path);
        kernels
            .sgemm(&stream, &mut out, &none, &none, &gemm)
            .unwrap();
        assert_eq!(stream.download(&out).unwrap(), [3.0, 6.0], "{path}");
    }
    let ones = stream.upload(&[1.0; 2]).unwrap();
    for &path in &*CONV2D_PATHS {
        let no_channels = (Conv2d::new([1, 0, 1, 2], [1, 0, 1, 1]), &none);
        let only_padding = (
            Conv2d::new([1, 1, 0, 2], [1, 1, 2, 1]).padding([1, 0]),
            &ones,
        );
        for (conv, filter) in [no_channels, only_padding] {
            for (accumulate, expected) in [(true, [1.0, 2.0]), (false, [0.0; 2])] {
                let mut out = stream.upload(&[1.0, 2.0]).unwrap();
                let conv = conv.accumulate(accumulate).path(path);
                kernels
                    .conv2d(&stream, &mut out, &none, filter, &conv)
                    .unwrap();
                assert_eq!(stream.download(&out).unwrap(), expected, "{conv:?}");
            }
        }
    }
}
