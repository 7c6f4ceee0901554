//! The execution model: indexes, barriers, warp operations and shared memory.

use std::sync::LazyLock;

use gpu_core::{LaunchConfig, Result};

use crate::{Fixture, values};

static KERNELS: LazyLock<Fixture> =
    LazyLock::new(|| Fixture::new(include_str!("execution.cu")).unwrap());

type Axes = (u32, u32, u32);
const SHAPES: [(Axes, Axes); 6] = [
    ((1, 1, 1), (1, 1, 1)),
    ((37, 1, 1), (33, 1, 1)),
    ((5, 3, 2), (7, 5, 3)),
    ((1, 4, 3), (1, 1, 64)),
    ((3, 1, 1), (16, 16, 1)),
    ((2, 1, 1), (1024, 1, 1)),
];

fn volume((x, y, z): Axes) -> usize {
    (x * y * z) as usize
}

fn one_block(name: &str, threads: u32, data: &[i32]) -> Result<Vec<i32>> {
    KERNELS.run(name, LaunchConfig::new(1, threads), data)
}

#[test]
fn each_thread_runs_once_with_its_own_indexes() -> Result<()> {
    for name in ["number", "number_with_some_waiting"] {
        for (grid, block) in SHAPES {
            let data = values(volume(grid) * volume(block));
            let expected: Vec<_> = data.iter().zip(0..).map(|(value, i)| value + i).collect();
            let found = KERNELS.run(name, LaunchConfig::new(grid, block), &data)?;
            assert_eq!(found, expected, "{name} {grid:?} {block:?}");
        }
    }
    Ok(())
}

#[test]
fn leading_bounds_check_holds_wherever_the_end_falls() -> Result<()> {
    let (stream, data) = (&KERNELS.stream, values(200));
    for name in [
        "add_index_below",
        "add_index_unless_past",
        "add_index_or_else",
        "add_index_after_waiting",
    ] {
        for end in [0, 1, 49, 50, 51, 199, 200] {
            let mut buffer = stream.upload(&data)?;
            // SAFETY: there is an element for each thread.
            unsafe {
                stream.launch(
                    &KERNELS.kernel(name)?,
                    LaunchConfig::new(4, 50),
                    (&mut buffer, end),
                )?
            };
            let expected: Vec<_> = data
                .iter()
                .zip(0..)
                .map(|(value, i)| value + if i < end { i } else { 0 })
                .collect();
            assert_eq!(stream.download(&buffer)?, expected, "{name} {end}");
        }
    }
    Ok(())
}

#[test]
fn barriers_in_a_loop_order_shared_memory() -> Result<()> {
    for (grid, block) in SHAPES {
        let threads = volume(block);
        let data = values(volume(grid) * threads);
        let mut expected = data.clone();
        expected
            .chunks_mut(threads)
            .for_each(|block| block.rotate_left(7 % threads));
        let config = LaunchConfig::new(grid, block).shared_bytes(4 * threads as u32);
        assert_eq!(
            KERNELS.run("rotate_seven_times", config, &data)?,
            expected,
            "{grid:?} {block:?}"
        );
    }
    Ok(())
}

#[test]
fn threads_that_returned_take_no_part_in_barriers() -> Result<()> {
    let data = values(200);
    let even = data
        .iter()
        .filter(|&&value| value >= 0 && value % 2 == 0)
        .count() as i32;
    let expected: Vec<_> = data
        .iter()
        .map(|&value| if value < 0 { value } else { even * 100 + 10 })
        .collect();
    assert_eq!(
        one_block("count_after_early_returns", 200, &data)?,
        expected
    );
    Ok(())
}

#[test]
fn partial_masks_exchange_apart_and_then_converge() -> Result<()> {
    let data = values(96);
    let warp = |lanes: &[i32]| {
        let low: i32 = lanes[..16].iter().sum();
        [[2 * low; 16], [lanes[17] + low; 16]].concat()
    };
    let expected: Vec<_> = data.chunks(32).flat_map(warp).collect();
    assert_eq!(one_block("sum_in_divergent_halves", 96, &data)?, expected);
    Ok(())
}

#[test]
fn full_mask_works_in_a_last_warp_that_is_not_full() -> Result<()> {
    let data = values(45);
    let ballot = |lanes: &[i32]| {
        lanes
            .iter()
            .rev()
            .fold(0, |bits, &value| bits << 1 | i32::from(value > 0))
    };
    let expected: Vec<_> = data
        .chunks(32)
        .flat_map(|lanes| vec![ballot(lanes); lanes.len()])
        .collect();
    assert_eq!(one_block("ballot_of_positives", 45, &data)?, expected);
    Ok(())
}

#[test]
fn active_mask_holds_the_caller_and_lanes_that_agree_on_it() -> Result<()> {
    let masks = one_block("active_lanes", 32, &[0; 64])?;
    for (lane, &mask) in masks[..32].iter().enumerate() {
        let agreeing = (0..32)
            .filter(|&other| masks[other] == mask)
            .fold(0, |bits, other| bits | 1 << other);
        assert_eq!(mask, agreeing, "lane {lane}");
    }
    assert_eq!(masks[32..], [-1; 32]);
    Ok(())
}

#[test]
fn lanes_that_share_volatile_memory_run_in_lockstep() -> Result<()> {
    let data = values(64);
    assert_eq!(
        one_block("reduce_in_lockstep", 64, &data)?[0],
        data.iter().sum()
    );
    let sums: Vec<i32> = (1..=32).map(|len| data[..len].iter().sum()).collect();
    assert_eq!(one_block("scan_in_lockstep", 32, &data[..32])?, sums);
    Ok(())
}

#[test]
fn thread_that_spins_lets_later_threads_run() -> Result<()> {
    let expected: Vec<_> = (0..70).rev().collect();
    assert_eq!(one_block("take_turns", 70, &[-1; 70])?, expected);
    Ok(())
}

#[test]
fn each_thread_has_room_for_400_kilobytes_of_locals() -> Result<()> {
    let data = values(4);
    let expected: Vec<_> = data
        .iter()
        .zip(0..)
        .map(|(value, thread)| value + 50 + thread)
        .collect();
    assert_eq!(one_block("use_much_local_memory", 4, &data)?, expected);
    Ok(())
}

/// The first release built the bundle, which holds its source too.
#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the image is for x86-64")]
fn images_of_version_1_still_converge_and_wait() -> Result<()> {
    let bundle = gpu_image::Bundle::parse(include_bytes!("version-1.bundle")).unwrap();
    let device = gpu_core::Device::open("cpu")?;
    let fixture = Fixture {
        library: device.load(bundle.units()[0].images()[0].bytes())?,
        stream: device.stream()?,
        device,
    };
    let sums = fixture.run("converge", LaunchConfig::new(1, 32), &[3; 32])?;
    assert_eq!(sums, [&[3 * 32 + 8; 8][..], &[3; 24]].concat());
    assert_eq!(
        fixture.run("wait", LaunchConfig::new(1, 64), &[0, 0])?,
        [9, 64]
    );
    Ok(())
}

#[test]
fn warps_keep_pace_through_matrix_products_as_on_a_gpu() -> Result<()> {
    // The first warp writes each tile, with no barrier after the products of the one before.
    let cpu = Fixture::new(
        "#include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void tiles(int* out) {
            __shared__ signed char tile[256];
            fragment<matrix_a, 16, 16, 16, signed char, row_major> a;
            fragment<matrix_b, 16, 16, 16, signed char, col_major> b;
            fragment<accumulator, 16, 16, 16, int> sums;
            fill_fragment(sums, 0);
            for (int value = 1; value <= 3; ++value) {
                if (threadIdx.x < 32) for (int at = threadIdx.x; at < 256; at += 32) tile[at] = value;
                __syncthreads();
                load_matrix_sync(a, tile, 16), load_matrix_sync(b, tile, 16);
                mma_sync(sums, a, b, sums);
            }
            out[threadIdx.x] = sums.x[0];
        }",
    )?;
    let sums = cpu.run("tiles", LaunchConfig::new(1, 128), &[0; 128])?;
    assert_eq!(sums, [16 * (1 + 4 + 9); 128]);
    Ok(())
}
