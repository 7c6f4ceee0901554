//! Launch shapes for `rows.cu` and `tensor_rows.cu`.
//!
//! These products take microseconds, so what counts is to have all of a block's loads in flight at
//! once, on every multiprocessor. The rules follow the fastest of the shapes tried on an H200.

use gpu_core::{DeviceInfo, LaunchConfig};

use super::shape::{Oriented, PACK_BYTES};
use crate::grid;
use crate::tiling::{MAX_PARTIAL_SUMS, Tiling};

/// With a `B` of no more bytes, even our slowest kernel finishes before a vendor's is queued.
const SMALL: usize = 4 << 20;
/// With a `B` of more bytes, strips that waste memory's time lose more than a second launch takes.
const LARGE: usize = 10 << 20;
/// A slice is worth its second launch if a block still reads this many bytes.
const SLICE_BYTES: usize = 32 << 10;

/// A launch of one of those kernels.
pub(super) struct Rows {
    pub kernel: &'static str,
    pub config: LaunchConfig,
    pub tiling: Tiling,
    pub shift: u32,
    pub on_tensor_cores: bool,
    pub beats_vendor: bool,
}

/// A kernel, and how its blocks are made up.
struct Block {
    kernel: &'static str,
    threads: usize,
    /// The threads or warps that work side by side: a power of two.
    team: usize,
    columns: usize,
}

/// `None` if the grid would be too large. `addresses` are those of `product`'s operands.
pub(super) fn plan(
    info: &DeviceInfo,
    product: &Oriented,
    addresses: [u64; 2],
    has_tensor_cores: bool,
) -> Option<Rows> {
    let (Oriented { a, b, .. }, [m, n, k, batch]) = (*product, product.sizes);
    let (bytes, units) = (product.kind.bytes(), info.compute_units.max(1) as usize);
    let (pack, along) = (PACK_BYTES / bytes, b.depth == 1);
    let a_is_packed = a.depth == 1 && a.are_aligned(addresses[0], bytes);
    let is_packed = b.are_aligned(addresses[1], bytes) && (a_is_packed || !along);
    let on_tensor_cores = has_tensor_cores
        && m > 1
        && is_packed
        && a_is_packed
        && k.is_multiple_of(pack)
        && (along || n.is_multiple_of(pack));

    let block = match (on_tensor_cores, along) {
        (true, true) => tensor_along(k),
        (true, false) => tensor_across(k, n.div_ceil(32) * batch, units),
        (false, true) => plain_along(m, k.div_ceil(pack), n * batch, units),
        (false, false) => plain_across(product.sizes, pack, units),
    };
    let strips = n.div_ceil(block.columns);
    let threads = block.threads as u32;
    if strips as u64 > grid::max_blocks(info, threads) || batch > info.limits.grid[2] as usize {
        return None;
    }
    let wanted = match strips * batch {
        blocks if 2 * blocks > units => 1,
        blocks => (2 * units / blocks)
            .min(block.columns.min(n) * k * bytes / SLICE_BYTES)
            .min(MAX_PARTIAL_SUMS / (m * n * batch)),
    };
    let tiling = Tiling::new(product.sizes, wanted.max(1), 64);

    // Plain arithmetic cannot keep up with memory on several 16-bit rows, or of `f64`.
    let keeps_up = match bytes {
        2 => m == 1 || on_tensor_cores,
        4 => true,
        _ => m == 1,
    };
    let is_small = (n * batch).saturating_mul(k * bytes) <= SMALL;
    Some(Rows {
        kernel: block.kernel,
        config: LaunchConfig::new((strips as u32, tiling.slices, batch as u32), threads),
        tiling,
        shift: block.team.ilog2(),
        on_tensor_cores,
        beats_vendor: is_small || (is_packed && keeps_up),
    })
}

/// The least power of two that reaches `count`, within these bounds.
fn power_of_two(count: usize, least: usize, most: usize) -> usize {
    count.next_power_of_two().clamp(least, most)
}

fn plain_along(rows: usize, packs: usize, columns: usize, units: usize) -> Block {
    const THREADS: usize = 128;
    let (kernel, each, team) = if rows == 1 {
        // Whichever covers a column in one round with fewer loads to spare.
        let team = |ahead| power_of_two(packs.div_ceil(ahead), 4, THREADS);
        match (packs..=4 * team(4)).contains(&(3 * team(3))) {
            true => ("along_1_by_3", 2, team(3)),
            false => ("along_1_by_4", 2, team(4)),
        }
    } else {
        // Summing over a team is dear here, so teams grow only to fill the device.
        let (kernel, sums) = if rows <= 4 {
            ("along_4", 16)
        } else {
            ("along_8", 32)
        };
        let wanted = (2048 * units / columns).min(packs / 2);
        (kernel, 4, power_of_two(wanted, sums, THREADS))
    };
    Block {
        kernel,
        threads: THREADS,
        team,
        columns: THREADS / team * each,
    }
}

fn plain_across([m, n, k, batch]: [usize; 4], pack: usize, units: usize) -> Block {
    let blocks = |team: usize| n.div_ceil(team * pack) * batch;
    // The widest strips that leave blocks for most of the device.
    let fills = |&team: &usize| 2 * blocks(team) > units && team * pack < 2 * n;
    let team = [16, 8, 4, 2].into_iter().find(fills).unwrap_or(1);
    let is_large = (n * batch).saturating_mul(k) / pack > LARGE / PACK_BYTES;
    let (team, most) = match team {
        ..8 if is_large && 2 * blocks(8) <= units => (8, 256),
        _ if blocks(team) <= 2 * units => (team, 512),
        _ => (team, 256),
    };
    Block {
        kernel: match m {
            1 => "across_1",
            2..=4 => "across_4",
            _ => "across_8",
        },
        threads: power_of_two(k.div_ceil(6) * team, 32, most),
        team,
        columns: team * pack,
    }
}

fn tensor_along(depth: usize) -> Block {
    let team = power_of_two(depth.div_ceil(96), 1, 16);
    let warps = team.max(4);
    Block {
        kernel: "along_8",
        threads: 32 * warps,
        team,
        columns: warps / team * 16,
    }
}

fn tensor_across(depth: usize, blocks: usize, units: usize) -> Block {
    // A multiprocessor has registers for 16 warps.
    let most = match blocks.div_ceil(units) {
        1 => 16,
        2 => 8,
        _ => 4,
    };
    let team = power_of_two(depth.div_ceil(64), 1, most);
    Block {
        kernel: "across_8",
        threads: 32 * team,
        team,
        columns: 32,
    }
}
