//! Small copies, through pinned slots on the caller's own stream.

use std::sync::Mutex;

use super::pinned::{Pinned, host};
use super::streaming::copy_for_device;
use crate::backend::Transfer;
use crate::order::{Runtime, Stamp, Use};
use crate::queue::{Operation, Queue, Queues};
use crate::{Result, process};

const SLOT_BYTES: usize = 256 << 10;
const MOST_BYTES: usize = 32 * SLOT_BYTES;

#[derive(Default)]
pub(crate) struct Slots {
    spare: Mutex<Vec<Slot>>,
    pub pinned: Pinned,
}

/// One stream fills a slot from the front, until its last copy is known to have run.
#[derive(Clone, Copy, Default)]
struct Slot {
    address: u64,
    filled: usize,
    last_copy: Option<Stamp>,
}

/// Room in a slot that nobody else has meanwhile.
struct Room<'a> {
    slots: &'a Slots,
    slot: Slot,
    address: u64,
    bytes: usize,
}

impl Drop for Room<'_> {
    fn drop(&mut self) {
        if let Ok(mut spare) = process::lock(&self.slots.spare) {
            spare.push(self.slot);
        }
    }
}

impl Room<'_> {
    /// Queues the copy to or from the buffer at `address`.
    fn stage(&mut self, queue: &Queue, used: Use<'_>, uploads: bool, address: u64) -> Result<()> {
        let transfer = Transfer::with_host(uploads, address, self.address, self.bytes);
        self.slot.last_copy = Some(queue.submit(Operation::Stage(transfer), [used].into_iter())?);
        Ok(())
    }
}

impl Slots {
    /// `None` if all the slots are busy, or memory cannot be pinned.
    fn find(&self, queues: &Queues, queue: &Queue, bytes: usize) -> Option<Room<'_>> {
        let idle = |slot: &Slot| slot.last_copy.is_none_or(|at| queues.has_finished(at));
        let has_room = |slot: &Slot| {
            let is_ours = (slot.last_copy).is_some_and(|at| at.timeline == queue.index());
            is_ours && slot.filled + bytes <= SLOT_BYTES
        };
        let take = || {
            let mut spare = process::lock(&self.spare).ok()?;
            match spare.iter().rposition(|slot| idle(slot) || has_room(slot)) {
                Some(index) => Some(spare.swap_remove(index)),
                None if self.pinned.bytes() >= MOST_BYTES => None,
                None => Some(Slot {
                    address: self.pinned.pin(&queues.runtime, SLOT_BYTES)?,
                    ..Slot::default()
                }),
            }
        };
        let mut slot = take().or_else(|| (queues.poll(), take()).1)?;
        let start = if idle(&slot) { 0 } else { slot.filled };
        slot.filled = (start + bytes).next_multiple_of(64);
        Some(Room {
            slots: self,
            slot,
            address: slot.address + start as u64,
            bytes,
        })
    }

    /// Queues as much of the upload as there are slots for, and returns how many bytes that is.
    pub fn write(
        &self,
        queues: &Queues,
        queue: &Queue,
        used: Use<'_>,
        to: u64,
        data: &[u8],
    ) -> Result<usize> {
        let mut done = 0;
        for piece in data.chunks(SLOT_BYTES) {
            let Some(mut room) = self.find(queues, queue, piece.len()) else {
                break;
            };
            // The exit may unmap pinned memory, so even this counts as a call.
            let _call = process::Call::begin()?;
            // SAFETY: the room is this long, is ours, and no queued copy touches it.
            unsafe { copy_for_device(piece.as_ptr(), host(room.address), piece.len()) };
            room.stage(queue, used, true, to + done as u64)?;
            done += piece.len();
        }
        Ok(done)
    }

    /// Returns false, having copied nothing, if the download does not fit one slot or none is free.
    /// Longer ones gain from the driver's own staging, which overlaps the transfer with copying out.
    pub fn read(
        &self,
        queues: &Queues,
        queue: &Queue,
        used: Use<'_>,
        from: u64,
        data: &mut [u8],
    ) -> Result<bool> {
        let fits = (1..=SLOT_BYTES).contains(&data.len());
        let Some(mut room) = fits.then(|| self.find(queues, queue, data.len())).flatten() else {
            return Ok(false);
        };
        room.stage(queue, used, false, from)?;
        queues.wait_for(room.slot.last_copy.into_iter())?;
        let _call = process::Call::begin()?;
        // SAFETY: the room is this long, is still ours, and the copy into it has run.
        unsafe { host(room.address).copy_to_nonoverlapping(data.as_mut_ptr(), data.len()) };
        Ok(true)
    }

    /// The device must be idle.
    pub fn release(&mut self, runtime: &Runtime) {
        for slot in std::mem::take(&mut self.spare)
            .into_inner()
            .unwrap_or_default()
        {
            // SAFETY: the device is idle.
            unsafe { self.pinned.unpin(runtime, slot.address, SLOT_BYTES) };
        }
    }
}
