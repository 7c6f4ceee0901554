//! The checking mode, which makes a kernel's memory errors visible.
//!
//! Each buffer has a mapping of its own: `guard, margin, buffer, margin, guard`. The margins hold a
//! pattern that is compared after each launch, which sees a write that is one byte out. The guards
//! fault, which catches one that is further out, and reads too.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{PoisonError, RwLock};
use std::{io, slice};

use super::fault::Fault;
use super::library::Kernel;
use super::machine::page_size;
use super::memory::{Mapping, POISON, pointer};
use super::shape::Shape;
use crate::Result;

const GUARD_BYTES: usize = 1 << 20;

/// By their first byte.
static BUFFERS: RwLock<BTreeMap<u64, Buffer>> = RwLock::new(BTreeMap::new());

struct Buffer {
    mapping: Mapping,
    start: u64,
    bytes: usize,
    /// What the margins repeat, as far as the longer one goes.
    pattern: Box<[u8]>,
}

impl Buffer {
    /// Each margin's address, and what it should hold.
    fn margins(&self) -> [(u64, &[u8]); 2] {
        let page = page_size();
        let after = self.bytes.next_multiple_of(page) + page - self.bytes;
        let phase = self.bytes % 4;
        [
            (
                self.start + self.bytes as u64,
                &self.pattern[phase..][..after],
            ),
            (self.start - page as u64, &self.pattern[..page]),
        ]
    }

    fn paint_margins(&self) {
        for (address, pattern) in self.margins() {
            // SAFETY: the margins are inside the mapping, and are nobody's data.
            unsafe { pointer(address).copy_from_nonoverlapping(pattern.as_ptr(), pattern.len()) };
        }
    }

    /// An address in the margins that was written. They are repaired, so that it is found once.
    fn take_damage(&self) -> Option<u64> {
        let damage = self.margins().into_iter().find_map(|(address, pattern)| {
            // SAFETY: the margins are inside the mapping.
            let found = unsafe { slice::from_raw_parts(pointer(address), pattern.len()) };
            let first = (found != pattern)
                .then(|| found.iter().zip(pattern).position(|(a, b)| a != b))??;
            Some(address + first as u64)
        })?;
        self.paint_margins();
        Some(damage)
    }

    fn surrounds(&self, address: u64) -> bool {
        (address as usize).wrapping_sub(self.mapping.start().addr()) < self.mapping.len()
    }

    fn describe(&self, address: u64, argument: usize) -> String {
        let side = if address < self.start {
            "before the start"
        } else {
            "past the end"
        };
        let offset = address.wrapping_sub(self.start) as i64;
        format!(
            "{side} of argument {argument}, at byte {offset} of a buffer of {} bytes",
            self.bytes
        )
    }
}

pub(super) fn allocate(bytes: usize) -> io::Result<u64> {
    static SERIAL: AtomicU16 = AtomicU16::new(0);

    let page = page_size();
    let guard = GUARD_BYTES + page + bytes.next_multiple_of(page) + page;
    let mapping = Mapping::commit(guard + GUARD_BYTES)?;
    mapping.forbid(0..GUARD_BYTES);
    mapping.forbid(guard..mapping.len());
    let start = (mapping.start().addr() + GUARD_BYTES + page) as u64;
    // SAFETY: the buffer is inside the new mapping.
    unsafe { pointer(start).write_bytes(POISON, bytes) };
    // Patterns differ, so copying one margin to another shows. They are small floats of one
    // magnitude, so adding one to another shows too.
    let [low, high] = SERIAL
        .fetch_add(1, Ordering::Relaxed)
        .wrapping_mul(0x9e37)
        .wrapping_add(0x6b5d)
        .to_le_bytes();
    let pattern = [low.clamp(2, 0xfd), high.clamp(2, 0xfd), 0xa5, 0xb5]
        .repeat(page / 2 + 1)
        .into();
    let buffer = Buffer {
        mapping,
        start,
        bytes,
        pattern,
    };
    buffer.paint_margins();
    BUFFERS
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(start, buffer);
    Ok(start)
}

pub(super) fn free(address: u64) {
    BUFFERS
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .remove(&address);
}

/// Runs a launch, and then inspects each buffer that an argument or a field of one points into.
///
/// # Safety
///
/// As for [`Kernel::execute`].
pub(super) unsafe fn launch(kernel: &Kernel, shape: Shape, arguments: &[u8]) -> Result<()> {
    // SAFETY: the caller's promises.
    let fault = unsafe { kernel.execute(shape, arguments, true) }.err();
    let buffers = BUFFERS.read().unwrap_or_else(PoisonError::into_inner);
    let mut finding = None;
    for (argument, param) in kernel.info().params().iter().enumerate() {
        let (words, _) = arguments[param.offset()..][..param.size()].as_chunks();
        for address in words.iter().copied().map(u64::from_ne_bytes) {
            let nearest = buffers
                .range(..=address)
                .next_back()
                .map(|(_, buffer)| buffer);
            let Some(buffer) = nearest.filter(|buffer| buffer.surrounds(address)) else {
                continue;
            };
            let written = buffer
                .take_damage()
                .map(|at| format!("it wrote {}", buffer.describe(at, argument)));
            finding = finding.or(written).or_else(|| match fault {
                Some(Fault::BadAddress(at)) if buffer.surrounds(at as u64) => Some(format!(
                    "it read or wrote {}",
                    buffer.describe(at as u64, argument)
                )),
                _ => None,
            });
        }
    }
    finding
        .or(fault.map(|fault| fault.to_string()))
        .map_or(Ok(()), |what| Err(kernel.failure(what)))
}
