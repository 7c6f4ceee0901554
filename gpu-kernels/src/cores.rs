//! The threads of the host path.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Below this many multiplications, handing half to another core costs more than it saves.
pub(crate) const LEAST_TO_SPLIT: usize = 1 << 20;

/// Apart from rayon's global pool, all of whose threads may be waiting for this very work.
static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let pool = ThreadPoolBuilder::new().thread_name(|index| format!("gpu-kernels-{index}"));
    pool.build().ok()
});

fn pool_for(multiplications: usize) -> Option<&'static ThreadPool> {
    (multiplications >= LEAST_TO_SPLIT).then(|| POOL.as_ref())?
}

/// Calls `work` with the number of threads that it can share `multiplications` among. It may use
/// rayon only if that is more than 1.
pub(crate) fn with(multiplications: usize, work: impl FnOnce(usize) + Send) {
    match pool_for(multiplications) {
        Some(pool) => pool.install(|| work(pool.current_num_threads())),
        None => work(1),
    }
}

/// Calls `work` with each of the parts that `cut` makes for a number of threads. Each thread takes
/// the next part as it comes free, and this one starts while the others are still waking.
pub(crate) fn share<T: Sync>(
    multiplications: usize,
    cut: impl FnOnce(usize) -> Vec<T>,
    work: impl Fn(&T) + Sync,
) {
    let Some(pool) = pool_for(multiplications) else {
        return cut(1).iter().for_each(work);
    };
    let (parts, next) = (cut(pool.current_num_threads()), AtomicUsize::new(0));
    let take_parts = || {
        while let Some(part) = parts.get(next.fetch_add(1, Ordering::Relaxed)) {
            work(part);
        }
    };
    let helpers = pool
        .current_num_threads()
        .min(parts.len())
        .saturating_sub(1);
    pool.in_place_scope(|scope| {
        if helpers > 0 {
            scope.spawn(|_| {
                (0..helpers)
                    .into_par_iter()
                    .with_max_len(1)
                    .for_each(|_| take_parts())
            });
        }
        take_parts();
    });
}
