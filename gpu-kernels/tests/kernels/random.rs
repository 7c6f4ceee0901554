//! Random numbers, against Philox's published values and a plain Philox in Rust.

use gpu_core::Stream;
use gpu_kernels::{Random, bf16, f16};
use proptest::prelude::*;

use crate::common::{Guarded, Number, assert_invalid, cases, setup};

fn philox(seed: u64, counter: u128) -> [u32; 4] {
    let mut key = [seed as u32, (seed >> 32) as u32];
    let mut words = [0, 32, 64, 96].map(|shift| (counter >> shift) as u32);
    for _ in 0..10 {
        let low = u64::from(words[0]) * 0xd251_1f53;
        let high = u64::from(words[2]) * 0xcd9e_8d57;
        words = [
            (high >> 32) as u32 ^ words[1] ^ key[0],
            high as u32,
            (low >> 32) as u32 ^ words[3] ^ key[1],
            low as u32,
        ];
        key = [
            key[0].wrapping_add(0x9e37_79b9),
            key[1].wrapping_add(0xbb67_ae85),
        ];
    }
    words
}

fn words(seed: u64, counter: u128, length: usize) -> Vec<u32> {
    let all = (0..).flat_map(|step| philox(seed, counter.wrapping_add(step)));
    all.take(length).collect()
}

fn generator(stream: &Stream, seed: u64, counter: u128) -> Random {
    let mut random = Random::new(stream, 0).unwrap();
    random.seek(stream, seed, counter).unwrap();
    random
}

/// The known answers of Random123 for Philox4x32-10: zeros, ones, and the digits of pi.
#[test]
fn philox_matches_its_published_vectors() {
    let (kernels, stream) = setup();
    for (seed, counter, expected) in [
        (0, 0, [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
        (
            u64::MAX,
            u128::MAX,
            [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd],
        ),
        (
            0x299f31d0_a4093822,
            0x03707344_13198a2e_85a308d3_243f6a88,
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
        ),
    ] {
        let (mut random, mut out) = (generator(&stream, seed, counter), stream.zeros(4).unwrap());
        kernels.random_bits(&stream, &mut out, &mut random).unwrap();
        assert_eq!(stream.download(&out).unwrap(), expected);
        assert_eq!(philox(seed, counter), expected);
    }
}

/// Any counter, or one that is about to carry out of a word.
fn any_counter() -> impl Strategy<Value = u128> {
    let carrying = (0..4u32, 0..3000u128).prop_map(|(word, gap)| (u128::MAX >> (32 * word)) - gap);
    prop_oneof![any::<u128>(), carrying]
}

fn check_uniform<T: Number>(seed: u64, counter: u128, length: usize, offset: usize) {
    let (kernels, stream) = setup();
    let mut out = Guarded::new(&stream, &vec![T::round(7.0); length], offset);
    let mut random = generator(&stream, seed, counter);
    kernels
        .uniform(&stream, &mut out.view_mut(), &mut random)
        .unwrap();
    let words = words(seed, counter, 2 * length);
    for (i, got) in out.read(&stream).into_iter().enumerate() {
        let (part, bits) = match size_of::<T>() {
            8 => (
                (u64::from(words[2 * i + 1]) << 32 | u64::from(words[2 * i])) >> 12,
                52,
            ),
            _ => (u64::from(words[i] >> 9), 23),
        };
        let middle = (part as f64 + 0.5) / 2f64.powi(bits);
        let expected = T::round(middle).into().min(1.0 - T::STEP / 2.0);
        assert_eq!(got.into(), expected, "element {i}");
    }
}

proptest! {
    #![proptest_config(cases(16))]

    #[test]
    fn each_draw_starts_at_the_next_unused_counter(
        seed: u64,
        mut counter in any_counter(),
        draws in [(0..40usize, 0..5usize), (0..40_000, 0..1), (0..20_000, 0..5)],
    ) {
        let (kernels, stream) = setup();
        let mut random = generator(&stream, seed, counter);
        for (length, offset) in draws {
            let mut out = Guarded::new(&stream, &vec![0; length], offset);
            kernels.random_bits(&stream, &mut out.view_mut(), &mut random).unwrap();
            prop_assert!(out.read(&stream) == words(seed, counter, length));
            counter = counter.wrapping_add(length.div_ceil(4) as u128);
        }
    }

    #[test]
    fn uniform_numbers_are_the_same_on_every_device(
        seed: u64,
        counter in any_counter(),
        length in 0..20_000usize,
        offset in prop_oneof![Just(0), 0..8usize],
    ) {
        check_uniform::<f16>(seed, counter, length, offset);
        check_uniform::<bf16>(seed, counter, length, offset);
        check_uniform::<f32>(seed, counter, length, offset);
        check_uniform::<f64>(seed, counter, length, offset);
    }
}

#[test]
fn normal_numbers_have_the_moments_and_tails_of_their_distribution() {
    fn check<T: Number>() {
        const COUNT: usize = 200_001;
        let (kernels, stream) = setup();
        let mut out = Guarded::new(&stream, &[T::round(f64::NAN)].repeat(COUNT), 0);
        let mut random = Random::new(&stream, 7).unwrap();
        kernels
            .normal(&stream, &mut out.view_mut(), &mut random, 0.5, 3.0)
            .unwrap();
        let scaled = out
            .read(&stream)
            .into_iter()
            .map(|x| (x.into() - 0.5) / 3.0);
        let values: Vec<f64> = scaled.collect();
        // Each statistic, what it should average, and its variance.
        type Statistic = fn(&[f64]) -> f64;
        let statistics: [(Statistic, f64, f64); 7] = [
            (|x| x[0], 0.0, 1.0),
            (|x| x[0].powi(2), 1.0, 2.0),
            (|x| x[0].powi(3), 0.0, 15.0),
            (|x| x[0].powi(4), 3.0, 96.0),
            (|x| x[0] * x[1], 0.0, 1.0),
            (|x| f64::from(x[0].abs() < 0.1), 0.07966, 0.0733),
            (|x| f64::from(x[0].abs() > 3.0), 0.0027, 0.0027),
        ];
        for (i, (statistic, expected, variance)) in statistics.into_iter().enumerate() {
            let mean = values.windows(2).map(statistic).sum::<f64>() / COUNT as f64;
            let allowed = 4.0 * (variance / COUNT as f64).sqrt();
            assert!((mean - expected).abs() < allowed, "statistic {i} is {mean}");
        }
    }
    check::<f16>();
    check::<bf16>();
    check::<f32>();
    check::<f64>();
}

#[test]
fn graphs_and_recurring_batches_draw_new_numbers_each_time() {
    let (kernels, stream) = setup();
    let (mut random, mut out) = (Random::new(&stream, 5).unwrap(), stream.zeros(8).unwrap());
    let graph = stream.capture(|| kernels.random_bits(&stream, &mut out, &mut random));
    let graph = graph.unwrap();
    for round in 0..4 {
        graph.launch(&stream).unwrap();
        assert_eq!(stream.download(&out).unwrap(), words(5, 10 * round, 8));
        let draws = || (0..4).try_for_each(|_| kernels.random_bits(&stream, &mut out, &mut random));
        stream.batch(draws).unwrap();
        assert_eq!(stream.download(&out).unwrap(), words(5, 10 * round + 8, 8));
    }
    random.seek(&stream, 6, 100).unwrap();
    graph.launch(&stream).unwrap();
    assert_eq!(stream.download(&out).unwrap(), words(6, 100, 8));
}

#[test]
fn a_bad_mean_or_deviation_is_refused_and_nothing_is_drawn() {
    let (kernels, stream) = setup();
    let (mut random, mut out) = (
        Random::new(&stream, 0).unwrap(),
        stream.zeros::<f32>(4).unwrap(),
    );
    for (mean, deviation) in [
        (f64::NAN, 1.0),
        (1e300, 1.0),
        (0.0, f64::INFINITY),
        (0.0, -1.0),
    ] {
        let drawn = kernels.normal(&stream, &mut out, &mut random, mean, deviation);
        assert_invalid(drawn, "both must be finite");
    }
    assert_eq!(stream.download(&out).unwrap(), [0.0; 4]);
    let mut bits = stream.zeros(4).unwrap();
    kernels
        .random_bits(&stream, &mut bits, &mut random)
        .unwrap();
    assert_eq!(stream.download(&bits).unwrap(), philox(0, 0));
}
