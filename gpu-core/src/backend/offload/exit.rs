//! Lets GPUs finish before liboffload 24's own exit handler frees their code.
//!
//! HSA does not wait when code is unloaded, and the GPU would fault. CUDA does not promise to.

use std::sync::{Arc, Mutex, Weak};

use super::queue::Queue;
use super::runtime::Runtime;
use crate::{Result, process};

static QUEUES: Mutex<Vec<Weak<Queue>>> = Mutex::new(Vec::new());

pub(super) fn install() -> Result<()> {
    process::at_exit("offload", || {
        if let (Ok(runtime), Ok(queues)) = (Runtime::get(), QUEUES.try_lock()) {
            let live = || queues.iter().filter_map(Weak::upgrade);
            process::outwait(|| live().any(|queue| queue.is_busy(&runtime.table)));
        }
    })
}

pub(super) fn watch(queue: &Arc<Queue>) -> Result<()> {
    let mut queues = process::lock(&QUEUES)?;
    queues.retain(|queue| queue.strong_count() > 0);
    queues.push(Arc::downgrade(queue));
    Ok(())
}
