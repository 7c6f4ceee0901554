//! Turning a launch into an operation.

use std::ffi::c_void;

use smallvec::SmallVec;

use super::check;
use super::config::LaunchConfig;
use super::kernel::Loaded;
use super::list::{ArgList, SLACK};
use super::words::Frame;
use crate::Result;
use crate::memory::Shared;
use crate::queue::{Node, Operation, Queue, Shape};

/// `None`, with nothing queued, unless the launch is valid, is one-dimensional, and has only small
/// arguments. `device` is the queue's.
#[inline(always)]
pub(crate) fn try_launch_plain(
    device: &Shared,
    queue: &Queue,
    kernel: &Loaded,
    config: &LaunchConfig,
    args: ArgList<'_>,
) -> Option<Result<()>> {
    let is_here = std::ptr::eq(device, &*kernel.module.device) && args.are_on(device);
    if !kernel.outline.takes(args) || !is_here {
        return None;
    }
    let shape = check::plain_shape(kernel, config)?;
    let mut frame = Frame::EMPTY;
    let (bytes, pointers) = frame.pack(args);
    Some(submit(queue, kernel, shape, bytes, pointers, args))
}

#[inline(never)]
pub(crate) fn launch_any(
    device: &Shared,
    queue: &Queue,
    kernel: &Loaded,
    config: &LaunchConfig,
    args: ArgList<'_>,
) -> Result<()> {
    let checked = (device.must_own(&kernel.module.device, "it"))
        .and_then(|()| check::arguments(kernel, args))
        .and_then(|()| check::shape(kernel, config));
    let Some(shape) = checked.map_err(|error| kernel.code.blame(error))? else {
        return Ok(());
    };
    // Room for all that a kernel usually may take, so that a launch allocates nothing.
    let mut bytes = SmallVec::<[u8; 4096 + SLACK]>::new();
    let mut pointers = SmallVec::<[*const c_void; 128]>::new();
    bytes.resize(kernel.packed_bytes + SLACK, 0);
    args.pack(&kernel.slots, &mut bytes);
    let (bytes, slots) = (&bytes[..kernel.packed_bytes], kernel.slots.iter());
    pointers.extend(slots.map(|slot| bytes.as_ptr().wrapping_add(slot.offset).cast()));
    device.with_room(|| submit(queue, kernel, shape, bytes, &pointers, args))
}

#[inline(always)]
fn submit(
    queue: &Queue,
    kernel: &Loaded,
    shape: Shape,
    bytes: &[u8],
    pointers: &[*const c_void],
    args: ArgList<'_>,
) -> Result<()> {
    let launch = Node::Launch {
        code: &kernel.code,
        shape,
        bytes,
        pointers,
    };
    let uses = args.uses().chain([kernel.module.launched()]);
    queue.submit(Operation::Node(launch), uses).map(drop)
}
