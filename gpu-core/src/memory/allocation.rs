//! Untyped memory: who owns it, who has used it, and what happens when its last handle goes.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicIsize, fence};

use super::module::Module;
use super::pool::{Block, Free};
use super::shared::Shared;
use crate::backend::{Memory, Transfer};
use crate::order::{Access, Custody, Garbage, Place, Resource, Stamps, Tracker, Use};
use crate::queue::Queue;
use crate::{Error, ErrorKind, Result, process};

pub(crate) struct Allocation {
    pub device: Arc<Shared>,
    /// Where kernels see it.
    pub address: u64,
    pub bytes: usize,
    pub owner: Owner,
    tracker: Tracker,
    /// Its address has been handed out, so any stream may have used it unseen.
    exposed: AtomicBool,
    /// How many readers the host has on it now, or -1 for a writer.
    host_borrows: AtomicIsize,
}

pub(crate) enum Owner {
    Empty,
    Pool(Block),
    Direct(Memory),
    /// The host's own memory, at this address there.
    Registered(usize),
    Global(Arc<Module>),
    /// Another library's memory, which lasts until this is dropped.
    Foreign(Option<Box<dyn Send + Sync>>),
}

/// The size of `len` elements, if memory could hold that many.
#[inline]
pub(crate) fn byte_size<T>(len: usize) -> Result<usize> {
    let bytes = len
        .checked_mul(size_of::<T>())
        .filter(|bytes| *bytes <= isize::MAX as usize / 2);
    let bytes = bytes.ok_or_else(|| {
        Error::invalid(format!(
            "the size of {len} elements of {} bytes overflows the address space",
            size_of::<T>()
        ))
    })?;
    if align_of::<T>() > 256 {
        return Err(Error::invalid(format!(
            "`{}` needs an alignment of {}, and buffers have 256",
            std::any::type_name::<T>(),
            align_of::<T>()
        )));
    }
    Ok(bytes)
}

impl Allocation {
    #[inline]
    fn tracked(
        device: &Arc<Shared>,
        address: u64,
        bytes: usize,
        owner: Owner,
        tracker: Tracker,
    ) -> Arc<Self> {
        Arc::new(Self {
            device: device.clone(),
            address,
            bytes,
            owner,
            tracker,
            exposed: AtomicBool::new(false),
            host_borrows: AtomicIsize::new(0),
        })
    }

    pub fn new(device: &Arc<Shared>, address: u64, bytes: usize, owner: Owner) -> Arc<Self> {
        Self::tracked(device, address, bytes, owner, Tracker::new(0, []))
    }

    pub fn global(module: &Arc<Module>, address: u64, bytes: usize) -> Result<Arc<Self>> {
        module.tracker().add_alias();
        let global = Self::new(
            &module.device,
            address,
            bytes,
            Owner::Global(module.clone()),
        );
        // A launch that began before there was an alias has taken no claim, so it has to be marked first.
        module.device.queues.everything().map(|_| global)
    }

    /// Memory from outside the pool.
    pub fn direct(device: &Arc<Shared>, kind: Memory, bytes: usize) -> Result<Arc<Self>> {
        if bytes == 0 {
            return Ok(Self::new(device, 0, 0, Owner::Empty));
        }
        device.queues.make_way();
        let address = device.with_room(|| device.call(|backend| backend.allocate(kind, bytes)));
        let address = address.map_err(|error| explain_shortage(device, error, kind, bytes))?;
        Ok(Self::new(device, address, bytes, Owner::Direct(kind)))
    }

    /// Device memory, for one of the device's queues to use first.
    #[inline]
    pub fn for_queue(device: &Arc<Shared>, queue: &Queue, bytes: usize) -> Result<Arc<Self>> {
        let (queues, timeline, mut scarce) = (&*device.queues, queue.index(), false);
        queues.runtime.check()?;
        if bytes == 0 || queues.runtime.abilities.unpooled {
            return Self::direct(device, Memory::Device, bytes);
        }
        queue.recycle();
        let take =
            || (device.pool).take(queues, bytes, queue, std::mem::replace(&mut scarce, true));
        let Free { block, users } = (device.with_room(take))
            .map_err(|error| explain_shortage(device, error, Memory::Device, bytes))?;
        let unfinished = users.iter().filter(|stamp| !queues.has_finished(*stamp));
        let tracker = Tracker::new(timeline, unfinished);
        Ok(Self::tracked(
            device,
            block.address,
            bytes,
            Owner::Pool(block),
            tracker,
        ))
    }

    /// Where the host sees it, if it is host memory.
    #[inline]
    pub fn host_address(&self) -> Option<u64> {
        match self.owner {
            Owner::Direct(Memory::Pinned | Memory::Managed) => Some(self.address),
            Owner::Registered(host) => Some(host as u64),
            _ => None,
        }
    }

    #[inline]
    pub fn custody(&self) -> Custody {
        match self.owner {
            Owner::Empty | Owner::Pool(_) | Owner::Direct(Memory::Device) => {
                match self.exposed.load(Relaxed) {
                    true => Custody::Exposed,
                    false => Custody::Ours,
                }
            }
            _ => Custody::Shared,
        }
    }

    #[inline]
    pub fn used(self: &Arc<Self>, access: Access) -> Use<'_> {
        let place = Place {
            address: self.address,
            bytes: self.bytes,
            custody: self.custody(),
        };
        if let Owner::Global(module) = &self.owner {
            // Any kernel of the module may touch a global. Launches count as reads of the module, so
            // that they overlap each other, and every access to a global as a write.
            let used = Use::new(self, module.tracker(), Access::Write);
            return Use { place, ..used };
        }
        let kept = Arc::strong_count(self) > 1;
        // Pairs with the drop of the last graph that held this, whose marks we must see.
        fence(Acquire);
        Use {
            kept,
            place,
            on_host: self.host_address().is_some(),
            ..Use::new(self, &self.tracker, access)
        }
    }

    /// Submits any batch that holds a use of this, and from now on assumes that any stream uses it.
    pub fn expose(&self) -> Result<()> {
        self.exposed.store(true, Relaxed);
        (self.device.queues).flush(self.tracker().before(Access::Write)?.iter())
    }

    /// Waits for the work that conflicts with the host's access, and keeps graphs from queueing more.
    pub fn borrow_on_host(self: &Arc<Self>, access: Access) -> Result<HostBorrow<'_>> {
        let queues = &self.device.queues;
        let claim = queues.claim(&[self.used(access)])?;
        // The borrow checker has ruled out a guard of the other kind, so any count left by one is
        // from a guard that was forgotten.
        (self.host_borrows).update(Relaxed, Relaxed, |count| match access {
            Access::Read => count.max(0).saturating_add(1),
            Access::Write => -1,
        });
        let borrow = HostBorrow(&self.host_borrows, access);
        let (users, writers) = (
            self.tracker.before(access)?,
            self.tracker.before(Access::Read)?,
        );
        drop(claim);
        queues.wait_for(users.iter())?;
        for stamp in writers.iter() {
            let timeline = queues.timeline(stamp);
            if !timeline.has_failed_for_another(stamp.ticket) {
                timeline.report()?;
            }
        }
        Ok(borrow)
    }

    /// On an error the memory is leaked, since the device may still touch it.
    #[inline]
    fn release(&mut self) -> Result<()> {
        let (device, bytes) = (&*self.device, self.bytes);
        let users = match *self.exposed.get_mut() {
            true => device.queues.everything(),
            false => self.tracker.before(Access::Write),
        };
        // The owner gets its memory back when this returns, so a failed wait is tried again.
        let wait = |users: Result<Stamps>| {
            let users = users?;
            (device.queues.wait_for(users.iter())).or_else(|_| device.queues.wait_for(users.iter()))
        };
        match &mut self.owner {
            Owner::Empty => {}
            Owner::Global(module) => {
                module.tracker().remove_alias();
                module.keep_until(&users?)?
            }
            &mut Owner::Pool(block) => device.pool.put_back(
                Free {
                    block,
                    users: users?,
                },
                bytes,
            )?,
            Owner::Direct(kind) => {
                (device.queues).retire(Garbage::Memory(*kind, self.address, bytes), users?)
            }
            Owner::Registered(host) => {
                wait(users)?;
                let host = std::ptr::with_exposed_provenance_mut(*host);
                // SAFETY: this range was registered, and its users have finished.
                device.call(|backend| unsafe { backend.unregister_host(host, bytes) })?;
            }
            Owner::Foreign(owner) => {
                wait(users).and(process::check())?;
                *owner = None;
            }
        }
        Ok(())
    }
}

#[cold]
fn explain_shortage(device: &Shared, error: Error, kind: Memory, bytes: usize) -> Error {
    if error.kind() != ErrorKind::OutOfMemory {
        return error;
    }
    if kind == Memory::Pinned {
        return error.context(format_args!("cannot pin {bytes} bytes of host memory"));
    }
    let live = device.pool.stats().map_or(0, |stats| stats.live_bytes);
    let free = device.call(|backend| backend.free_memory());
    let free = free.map_or(String::new(), |free| format!("{free} are free, and "));
    error.context(format_args!(
        "cannot allocate {bytes} bytes: of the device's {}, {free}buffers hold {live}",
        device.info.memory_bytes
    ))
}

impl Resource for Allocation {
    fn tracker(&self) -> &Tracker {
        match &self.owner {
            Owner::Global(module) => module.tracker(),
            _ => &self.tracker,
        }
    }

    fn host_borrows(&self) -> Option<isize> {
        self.host_address().map(|_| self.host_borrows.load(Acquire))
    }

    fn blank(&self) -> Option<Range<u64>> {
        let Owner::Pool(block) = self.owner else {
            return None;
        };
        let is_blank = self.tracker.is_blank() && !self.exposed.load(Relaxed);
        is_blank.then(|| block.address..block.address + block.bytes as u64)
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        if self.release().is_err()
            && let Owner::Foreign(owner) = &mut self.owner
        {
            std::mem::forget(owner.take());
        }
    }
}

/// A share in an allocation's count of host borrows.
pub(crate) struct HostBorrow<'a>(&'a AtomicIsize, Access);

impl Drop for HostBorrow<'_> {
    fn drop(&mut self) {
        match self.1 {
            Access::Read => drop(self.0.fetch_sub(1, Release)),
            Access::Write => self.0.store(0, Release),
        }
    }
}

/// A range of bytes within an allocation.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    pub allocation: &'a Arc<Allocation>,
    pub offset: usize,
    pub bytes: usize,
}

impl<'a> Span<'a> {
    #[inline]
    pub fn whole(allocation: &'a Arc<Allocation>) -> Self {
        Self {
            allocation,
            offset: 0,
            bytes: allocation.bytes,
        }
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.allocation.address + self.offset as u64
    }

    #[inline]
    pub fn device(&self) -> &'a Arc<Shared> {
        &self.allocation.device
    }

    pub fn host_address(&self) -> Option<u64> {
        (self.allocation.host_address()).map(|address| address + self.offset as u64)
    }

    #[inline]
    pub fn used(&self, access: Access) -> Use<'a> {
        self.allocation.used(access)
    }

    /// The copy that writes it from the host's memory, or reads it into that.
    pub(super) fn transfer(&self, access: Access, host: u64) -> Transfer {
        Transfer {
            is_special: self.allocation.custody() == Custody::Shared,
            ..Transfer::with_host(access == Access::Write, self.address(), host, self.bytes)
        }
    }

    /// The caller keeps the part within the span.
    pub fn part(&self, offset: usize, bytes: usize) -> Self {
        Self {
            allocation: self.allocation,
            offset: self.offset + offset,
            bytes,
        }
    }
}
