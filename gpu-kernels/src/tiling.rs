//! How the portable products are dealt out to blocks.

use bytemuck::{Pod, Zeroable};
use gpu_core::{DeviceInfo, Error, ErrorKind, LaunchConfig, Result, Stream, View, ViewMut};

use crate::code::Code;
use crate::float::Kind;
use crate::grid;

/// A tile, and what it cost on an H200, in nanoseconds for each step of 1 along the inner
/// dimension. Other GPUs are slower throughout, which leaves the choice much the same.
#[derive(Debug)]
pub(crate) struct Tile {
    pub kernel: &'static str,
    size: [usize; 2],
    threads: u32,
    pub shared_bytes: u32,
    /// Slices start at multiples of this, which keeps their loads aligned and their steps whole.
    grain: usize,
    /// When a multiprocessor is kept busy.
    busy: f64,
    /// When a block has to wait for its own loads.
    alone: f64,
    /// Starting the tile and storing it costs about as much as this many steps.
    overhead: f64,
}

/// Those of `tile.cuh`. No bundle has them all.
pub(crate) static PLAIN_TILES: [Tile; 6] = [
    Tile::plain("tile_128", 128, 128, [87.0, 100.0]),
    Tile::plain("tile_96_by_2", 96, 128, [58.0, 72.0]),
    Tile::plain("tile_64_by_2", 64, 128, [30.0, 46.0]),
    Tile::plain("tile_64", 64, 64, [26.5, 65.0]),
    Tile::plain("tile_32", 32, 64, [9.5, 44.0]),
    Tile::plain("tile_32_by_4", 32, 256, [11.0, 19.0]),
];

/// Those of `tensor_tiles.cu`.
pub(crate) static TENSOR_TILES: [Tile; 3] = [
    Tile::tensor("tile_256", [128, 256], 4, [11.2, 11.2]),
    Tile::tensor("tile_128", [128, 128], 3, [6.1, 8.0]),
    Tile::tensor("tile_64", [64, 64], 4, [2.7, 4.2]),
];

impl Tile {
    const fn plain(kernel: &'static str, side: usize, threads: u32, costs: [f64; 2]) -> Self {
        Self {
            kernel,
            size: [side; 2],
            threads,
            shared_bytes: 0,
            grain: 16,
            busy: costs[0],
            alone: costs[1],
            overhead: 32.0,
        }
    }

    const fn tensor(kernel: &'static str, size: [usize; 2], stages: u32, costs: [f64; 2]) -> Self {
        Self {
            kernel,
            size,
            threads: 2 * size[0] as u32,
            // The kernel moves its stages up to a multiple of 1,024.
            shared_bytes: (size[0] + size[1]) as u32 * 128 * stages + 1024,
            grain: 64,
            busy: costs[0],
            alone: costs[1],
            overhead: 256.0,
        }
    }
}

/// Nanoseconds for `sum_slices`: to launch it, for each slice, and for each partial sum.
const SUM_COST: [f64; 3] = [4000.0, 40.0, 0.003];
const MIN_SLICE_DEPTH: usize = 64;
/// 64 MiB of partial sums in `f32`.
pub(crate) const MAX_PARTIAL_SUMS: usize = 1 << 24;

/// Mirrors `Tiling` in `product.cuh`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub(crate) struct Tiling {
    rows: u32,
    columns: u32,
    depth: u32,
    pub slices: u32,
    slice_depth: u32,
    batch: u32,
}

impl Tiling {
    /// At most `wanted` slices, which start at multiples of `grain`. Each size must fit an `i32`.
    pub fn new([rows, columns, depth, batch]: [usize; 4], wanted: usize, grain: usize) -> Self {
        let slice_depth = depth.div_ceil(wanted).max(1).next_multiple_of(grain);
        Self {
            rows: rows as u32,
            columns: columns as u32,
            depth: depth as u32,
            slices: depth.div_ceil(slice_depth).max(1) as u32,
            slice_depth: slice_depth as u32,
            batch: batch as u32,
        }
    }
}

/// Mirrors `Output` in `product.cuh`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub(crate) struct Output {
    steps: [u64; 3],
    scales: [u64; 2],
}

impl Output {
    /// The steps are to the next row, column and item, and the scales are alpha and beta.
    pub fn new(kind: Kind, steps: [usize; 3], scales: [f64; 2]) -> Self {
        Self {
            steps: steps.map(|step| step as u64),
            scales: scales.map(|scale| kind.scalar(scale)),
        }
    }
}

/// Mirrors `Slices` in `product.cuh`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub(crate) struct Slices {
    output: Output,
    rows: u32,
    columns: u32,
    length: u32,
    count: u32,
}

impl Slices {
    /// `count` slices of a result whose elements number fewer than 2^31.
    pub fn new(output: Output, [rows, columns, batch]: [usize; 3], count: u32) -> Self {
        Self {
            output,
            rows: rows as u32,
            columns: columns as u32,
            length: (rows * columns * batch) as u32,
            count,
        }
    }

    /// `count` slices of an `f32` result that has no gaps.
    pub fn dense(length: usize, count: u32, beta: f32) -> Self {
        let output = Output::new(Kind::F32, [0, 1, 0], [1.0, beta.into()]);
        Self::new(output, [1, length, 1], count)
    }

    /// Sums partial results into `out`.
    ///
    /// # Safety
    ///
    /// This must describe `partial`, of at most [`MAX_PARTIAL_SUMS`] values, and a result with no
    /// overlaps that lies within `out`, in the type that `code` was built for.
    pub unsafe fn sum<T: Pod>(
        self,
        code: &Code,
        stream: &Stream,
        out: ViewMut<'_, T>,
        partial: View<'_, T>,
    ) -> Result<()> {
        let kernel = code.kernel(["sum_slices", if self.count > 8 { "_many" } else { "" }])?;
        // SAFETY: the contract is the same.
        unsafe { stream.launch(kernel, grid::linear(self.length), (out, partial, self)) }
    }
}

/// A way to compute a product.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Choice {
    pub tile: &'static Tile,
    pub tiling: Tiling,
    blocks: u64,
    nanoseconds: f64,
}

impl Choice {
    /// The fastest way with those of `tiles` that fit the device, and that `code` has under their
    /// names plus `suffix`. Each size must fit an `i32`, and the number of results a `usize`.
    pub fn among(
        tiles: &'static [Tile],
        code: &Code,
        suffix: &str,
        sizes: [usize; 4],
        info: &DeviceInfo,
    ) -> Result<Self> {
        let usable = tiles.iter().filter(|tile| {
            tile.shared_bytes <= info.limits.shared_bytes
                && code.find([tile.kernel, suffix]).is_some()
        });
        Self::best(usable, sizes, info.compute_units)
            .ok_or_else(|| Error::new(ErrorKind::Unsupported, "no tile fits this device"))
    }

    fn best(
        tiles: impl Iterator<Item = &'static Tile>,
        sizes @ [rows, columns, depth, batch]: [usize; 4],
        units: u32,
    ) -> Option<Self> {
        let results = rows * columns * batch;
        let estimate = |tile: &'static Tile, wanted: usize| {
            let tiling = Tiling::new(sizes, wanted, tile.grain);
            let tiles = rows.div_ceil(tile.size[0]) * columns.div_ceil(tile.size[1]) * batch;
            let blocks = tiles as u64 * u64::from(tiling.slices);
            let step = (tile.alone).max(tile.busy * blocks.div_ceil(units.max(1).into()) as f64);
            let mut nanoseconds = step * (f64::from(tiling.slice_depth) + tile.overhead);
            if tiling.slices > 1 {
                let each = SUM_COST[1] + SUM_COST[2] * results as f64;
                nanoseconds += SUM_COST[0] + f64::from(tiling.slices) * each;
            }
            Self {
                tile,
                tiling,
                blocks,
                nanoseconds,
            }
        };
        let most = (depth / MIN_SLICE_DEPTH).min(MAX_PARTIAL_SUMS / results.max(1));
        let counts = [1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256, 512];
        let counts = counts.into_iter().take_while(|&count| count <= most.max(1));
        let all = tiles.flat_map(|tile| counts.clone().map(move |count| estimate(tile, count)));
        all.min_by(|a, b| a.nanoseconds.total_cmp(&b.nanoseconds))
    }

    /// The grid. Its second axis takes over where the device's first one ends.
    pub fn config(&self, info: &DeviceInfo) -> LaunchConfig {
        let threads = self.tile.threads;
        let across = self.blocks.min(grid::max_blocks(info, threads));
        let down = u32::try_from(self.blocks.div_ceil(across)).unwrap_or(u32::MAX);
        LaunchConfig::new((across as u32, down), threads).shared_bytes(self.tile.shared_bytes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of_f32() -> Vec<&'static Tile> {
        PLAIN_TILES
            .iter()
            .filter(|tile| tile.kernel != "tile_64")
            .collect()
    }

    fn on_h200(rows: usize, columns: usize, depth: usize) -> (usize, u32) {
        let choice = Choice::best(of_f32().into_iter(), [rows, columns, depth, 1], 132).unwrap();
        (choice.tile.size[0], choice.tiling.slices)
    }

    #[test]
    fn tiles_shrink_with_the_result_and_deep_products_are_sliced() {
        assert_eq!(on_h200(4096, 4096, 4096), (128, 1));
        assert_eq!(on_h200(1535, 1535, 1535), (96, 1));
        assert_eq!(on_h200(65536, 64, 64), (64, 1));
        assert_eq!(on_h200(128, 128, 128), (32, 1));
        assert!(matches!(on_h200(32, 4096, 4096), (32, 4..)));
        assert!(matches!(on_h200(64, 64, 65536), (_, 64..)));
    }

    // The tests on devices count on this to reach every kernel.
    #[test]
    fn each_tile_wins_where_it_just_fills_the_device() {
        for units in [1, 2, 16, 132] {
            let plain = [[128, 128], [96, 96], [128, 64], [160, 32], [32, 32]];
            let tensor = [[128, 256], [128, 128], [64, 64]];
            for (tiles, shapes) in [
                (of_f32(), &plain[..]),
                (PLAIN_TILES[3..5].iter().collect(), &plain[2..]),
                (TENSOR_TILES.iter().collect(), &tensor),
            ] {
                for (tile, [rows, columns]) in tiles.iter().zip(shapes) {
                    let sizes = [rows * units as usize, *columns, 36, 1];
                    let best = Choice::best(tiles.iter().copied(), sizes, units).unwrap();
                    assert_eq!(best.tile.kernel, tile.kernel, "{sizes:?}");
                }
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn slices_cover_the_depth_and_none_is_empty(
            rows in 1..300usize,
            columns in 1..300usize,
            depth in prop_oneof![1..5000usize, Just(i32::MAX as usize)],
            units in 1..300u32,
        ) {
            let Tiling { slices, slice_depth, .. } = Choice::best(PLAIN_TILES.iter(), [rows, columns, depth, 1], units).unwrap().tiling;
            let (slices, slice_depth) = (slices as usize, slice_depth as usize);
            prop_assert!((slices - 1) * slice_depth < depth && depth <= slices * slice_depth);
            prop_assert!(slices == 1 || slices * rows * columns <= MAX_PARTIAL_SUMS);
        }
    }
}
