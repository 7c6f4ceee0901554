//! Launch shapes for the kernels that walk an array.

use gpu_core::{DeviceInfo, LaunchConfig, Target};

/// Smaller blocks cannot start fast enough to keep `fill` at full speed, and larger ones slow down
/// `bit_extract`.
const GPU_THREADS: u32 = 256;
/// On a CPU a block is one thread with a plain loop, long enough to hide the cost of starting it.
const CPU_ROUNDS: u64 = 4096;

/// The most blocks of `threads` that a grid's first axis takes.
pub(crate) fn max_blocks(info: &DeviceInfo, threads: u32) -> u64 {
    let by_threads = info.limits.threads_per_axis / u64::from(threads);
    by_threads.min(info.limits.grid[0].into()).max(1)
}

/// A thread for each of `count` items, and a few more.
pub(crate) fn linear(count: u32) -> LaunchConfig {
    LaunchConfig::new(count.div_ceil(GPU_THREADS), GPU_THREADS)
}

/// A grid that covers `pieces` of work, and how many of them each thread takes.
pub(crate) fn cover(info: &DeviceInfo, pieces: u64) -> (LaunchConfig, u32) {
    cover_by(info, pieces, 1)
}

/// Like [`cover`], where a GPU's thread is best given `rounds` pieces.
pub(crate) fn cover_by(info: &DeviceInfo, pieces: u64, rounds: u64) -> (LaunchConfig, u32) {
    let (threads, rounds) = match info.target {
        Target::Cpu(_) => (1, CPU_ROUNDS),
        _ => (GPU_THREADS, rounds),
    };
    let (blocks, rounds) = split(
        pieces.div_ceil(threads.into()),
        rounds,
        max_blocks(info, threads),
    );
    (LaunchConfig::new(blocks, threads), rounds)
}

/// Deals `total` rounds out to blocks: `preferred` each, or more if the blocks run out.
fn split(total: u64, preferred: u64, max_blocks: u64) -> (u32, u32) {
    let rounds = total.div_ceil(max_blocks).max(preferred.min(total)).max(1);
    (total.div_ceil(rounds) as u32, rounds as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_take_more_rounds_where_the_grid_runs_out() {
        let on_hip = (1 << 24) - 1;
        assert_eq!(split(on_hip, 1, on_hip), (on_hip as u32, 1));
        assert_eq!(split(on_hip + 2, 1, on_hip), ((1 << 23) + 1, 2));
        assert_eq!(split(10, CPU_ROUNDS, on_hip), (1, 10));
        assert_eq!(split(0, 1, on_hip), (0, 1));
    }
}
