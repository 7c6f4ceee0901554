//! Turning a launch into an operation.

use std::ffi::c_void;

use gpu_image::ParamKind;
use smallvec::SmallVec;

use super::check;
use super::config::LaunchConfig;
use super::kernel::Loaded;
use super::list::{ArgList, SLACK};
use super::words::Frame;
use crate::Result;
use crate::memory::Shared;
use crate::queue::{Node, Operation, Queue, Reach, Shape};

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
        .and_then(|()| check::module(kernel))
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
    let (kernel, shape) = spread(kernel, config, &shape).unwrap_or((kernel, shape));
    device.with_room(|| submit(queue, kernel, shape, bytes, &pointers, args))
}

/// The form of the kernel that has a wavefront for each warp, if there is one and it fits.
fn spread<'a>(
    kernel: &'a Loaded,
    config: &LaunchConfig,
    shape: &Shape,
) -> Option<(&'a Loaded, Shape)> {
    let (spread, [x, y, z]) = (kernel.spread.as_deref()?, shape.block);
    let threads = LaunchConfig::new(shape.grid, [2 * x, y, z]).threads;
    Some((
        spread,
        check::shape(spread, &LaunchConfig { threads, ..*config }).ok()??,
    ))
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
    let buffers = args.buffers();
    let effects = kernel.effects(buffers);
    let strays = effects.reads_elsewhere || effects.is_unbounded;
    let launch = Node::Launch {
        reach: Reach {
            reads_anything: effects.reads_elsewhere,
            is_barrier: effects.is_unbounded,
            is_seen: strays && kernel.may_be_held && has_a_raw_address(kernel, bytes, buffers),
        },
        code: &kernel.code,
        shape,
        bytes,
        pointers,
    };
    let uses = args
        .uses_writing(effects.writes)
        .chain([kernel.module.launched()]);
    queue.submit(Operation::Node(launch), uses).map(drop)
}

/// Whether any argument that is not a buffer holds what could be an address.
#[inline(never)]
fn has_a_raw_address(kernel: &Loaded, bytes: &[u8], buffers: u64) -> bool {
    let params = kernel.code.params.iter().enumerate();
    let mut others = params.filter(|(index, param)| {
        let is_buffer = *index < 64 && buffers >> index & 1 == 1;
        !is_buffer && param.kind() != ParamKind::Float
    });
    others.any(|(_, param)| {
        let (words, _) = bytes[param.offset()..][..param.size()].as_chunks();
        (words.iter()).any(|word| (1 << 32..1 << 57).contains(&u64::from_ne_bytes(*word)))
    })
}
