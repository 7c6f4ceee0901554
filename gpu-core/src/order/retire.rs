//! Resources whose handles are gone, kept until the work that uses them has finished.

use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use gpu_image::Image;

use super::runtime::Runtime;
use super::tracker::{Stamp, Stamps};
use crate::backend::{Memory, RawGraph, RawModule};
use crate::process;

/// Dropping it leaks what it names, since the device may still use that.
pub(crate) enum Garbage {
    /// With the image that the runtime may point into, and the numbers of its kernels.
    Module(RawModule, ManuallyDrop<Image>, Vec<u64>),
    Graph(RawGraph),
    Memory(Memory, u64, usize),
}

impl Garbage {
    /// Its bytes, with a floor that bounds the number of small things too.
    fn weight(&self) -> usize {
        match self {
            Self::Memory(.., bytes) => *bytes.max(&(1 << 20)),
            _ => 1 << 20,
        }
    }

    /// Its users must have finished.
    unsafe fn destroy(self, runtime: &Runtime) {
        // SAFETY: nothing holds the resource any more, and the work that used it has finished.
        let destroyed = runtime.call(|backend| unsafe {
            match self {
                Self::Module(raw, ..) => backend.unload_module(raw),
                Self::Graph(graph) => backend.destroy_graph(graph),
                Self::Memory(kind, address, bytes) => backend.free(kind, address, bytes),
            }
        });
        if let (Self::Module(_, image, kernels), Ok(())) = (self, destroyed) {
            runtime.forget_kernels(&kernels);
            drop(ManuallyDrop::into_inner(image));
        }
    }
}

#[derive(Default)]
pub(crate) struct Retired {
    /// Oldest first, so a graph comes before the modules that it refers to.
    waiting: Mutex<Vec<(Garbage, Stamps)>>,
    weight: AtomicUsize,
    /// Held while destroying, which keeps that order.
    reaping: Mutex<()>,
}

impl Retired {
    pub fn add(&self, garbage: Garbage, users: Stamps) {
        if let Ok(mut waiting) = process::lock(&self.waiting) {
            self.weight.fetch_add(garbage.weight(), Relaxed);
            waiting.push((garbage, users));
        }
    }

    /// About how many bytes are waiting.
    #[inline]
    pub fn weight(&self) -> usize {
        self.weight.load(Relaxed)
    }

    /// The work that uses any of it.
    pub fn users(&self) -> Stamps {
        let all = process::lock(&self.waiting)
            .map(|waiting| waiting.iter().flat_map(|(_, users)| users.iter()).collect());
        all.unwrap_or_default()
    }

    /// Destroys what is idle. Unless it `may_wait`, it leaves what the runtime would wait to free.
    pub fn reap(&self, runtime: &Runtime, may_wait: bool, has_finished: impl Fn(Stamp) -> bool) {
        let spares_frees = runtime.abilities.frees_wait && !may_wait;
        let reaping = match spares_frees {
            true => process::try_lock(&self.reaping),
            false => process::lock(&self.reaping).ok(),
        };
        let (Some(_reaping), Ok(mut waiting)) = (reaping, process::lock(&self.waiting)) else {
            return;
        };
        // Newest first: if a module is seen idle, then so are the graphs retired before it.
        waiting.reverse();
        let is_due = |(garbage, users): &mut (Garbage, Stamps)| {
            (!spares_frees || matches!(garbage, Garbage::Graph(_)))
                && users.iter().all(&has_finished)
        };
        let due: Vec<_> = waiting.extract_if(.., is_due).collect();
        waiting.reverse();
        drop(waiting);
        for (garbage, _) in due.into_iter().rev() {
            let weight = garbage.weight();
            // SAFETY: its users have finished.
            unsafe { garbage.destroy(runtime) };
            self.weight.fetch_sub(weight, Relaxed);
        }
    }
}
