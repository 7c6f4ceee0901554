//! Aligned copies of 16-bit operands. The tiles for tensor cores read those ten times as fast.

use bytemuck::{Pod, Zeroable};
use gpu_core::{Buffer, ErrorKind, Result, Stream, View};

use super::shape::{PACK_BYTES, Steps};
use crate::code::Code;
use crate::grid;

const PACK: usize = PACK_BYTES / 2;
/// The largest copy: 1 GiB.
const MAX_PACKS: usize = 1 << 26;

/// Mirrors `Realignment` in `tensor_tiles.cu`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Realignment {
    leading: u64,
    item: u64,
    length: u32,
    packs: u32,
    rows: u32,
    count: u32,
}

impl Realignment {
    /// `None` if the operand is aligned, or too large to copy.
    pub fn new(address: u64, steps: Steps, [lines, depth, batch]: [usize; 3]) -> Option<Self> {
        if steps.are_aligned(address, 2) {
            return None;
        }
        let (rows, length) = match steps.depth {
            1 => (lines, depth),
            _ => (depth, lines),
        };
        let (packs, items) = (
            length.div_ceil(PACK),
            if steps.item == 0 { 1 } else { batch },
        );
        let count = (rows * packs).saturating_mul(items);
        (count <= MAX_PACKS).then_some(Self {
            leading: steps.leading() as u64,
            item: steps.item as u64,
            length: length as u32,
            packs: packs as u32,
            rows: rows as u32,
            count: count as u32,
        })
    }

    /// Queues the copy, and changes `steps` to describe it. `None` if there is no memory for it.
    ///
    /// # Safety
    ///
    /// This must have been made from `steps`, for an operand that lies within `from`.
    pub unsafe fn run(
        self,
        code: &Code,
        stream: &Stream,
        from: View<'_, u8>,
        steps: &mut Steps,
    ) -> Result<Option<Buffer<u8>>> {
        let mut copy = match stream.alloc(self.count as usize * PACK_BYTES) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => return Ok(None),
            copy => copy?,
        };
        let kernel = code.kernel(["realign", ""])?;
        // SAFETY: the kernel reads the operand, and writes `count` packs.
        unsafe { stream.launch(kernel, grid::linear(self.count), (&mut copy, from, self))? };
        let leading = self.packs as usize * PACK;
        let (line, depth) = if steps.depth == 1 {
            (leading, 1)
        } else {
            (1, leading)
        };
        let item = if steps.item == 0 {
            0
        } else {
            leading * self.rows as usize
        };
        *steps = Steps { line, depth, item };
        Ok(Some(copy))
    }
}
