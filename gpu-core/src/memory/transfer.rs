//! Copies between slices and buffers, between buffers, and between devices.

use std::sync::Arc;

use bytemuck::Pod;

use super::allocation::{Allocation, Span};
use super::shared::Shared;
use crate::backend::{Direction, Fill, LONGEST_WRITE, Transfer};
use crate::order::{Access, Custody, Use};
use crate::queue::{Node, Operation, Queue};
use crate::trace::span;
use crate::{Error, ErrorKind, Result, process};

/// From this size on, waking threads pays for itself.
const PARALLEL_FROM: usize = 2 << 20;
/// Bounds the host memory that a copy between devices takes.
const PIECE_BYTES: usize = 64 << 20;

/// A vector of zeros, or an error where `vec!` would abort.
pub(crate) fn zeroed_vec<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        let size = size_of::<T>();
        let message = format!("cannot allocate {len} elements of {size} bytes on the host");
        Error::new(ErrorKind::OutOfMemory, message)
    })
}

/// The span must be of the queue's device.
pub(crate) fn fill(queue: &Queue, span: Span<'_>, value: u8) -> Result<()> {
    span!("zeros", bytes = span.bytes);
    let (to, bytes) = (span.address(), span.bytes);
    if bytes == 0 {
        return Ok(());
    }
    let fill = || Operation::Node(Node::Fill(Fill { to, value, bytes }));
    let uses = [span.used(Access::Write).through(0)];
    let submit = || queue.submit(fill(), uses.into_iter()).map(drop);
    span.device().with_room(submit)
}

/// Copies between spans of one length. One of them must be of `device`, which is the queue's.
pub(crate) fn copy(device: &Shared, queue: &Queue, to: Span<'_>, from: Span<'_>) -> Result<()> {
    span!("copy", bytes = to.bytes);
    if !Arc::ptr_eq(to.device(), from.device()) {
        return copy_across(device, queue, to, from);
    }
    device.must_own(to.device(), "the buffer")?;
    if to.bytes == 0 {
        return Ok(());
    }
    if to.address().abs_diff(from.address()) < to.bytes as u64 {
        return Err(Error::invalid(
            "the source and the destination of a copy overlap",
        ));
    }
    let transfer = match (to.host_address(), from.host_address()) {
        (None, Some(host)) => to.transfer(Access::Write, host),
        (Some(host), None) => from.transfer(Access::Read, host),
        _ => on_device(to, from),
    };
    let uses = [
        to.used(Access::Write).through(0),
        from.used(Access::Read).through(1),
    ];
    let copy = || queue.submit(Operation::Node(Node::Copy(transfer)), uses.into_iter());
    device.with_room(copy).map(drop)
}

fn on_device(to: Span<'_>, from: Span<'_>) -> Transfer {
    let is_shared = |span: Span<'_>| span.allocation.custody() == Custody::Shared;
    Transfer {
        direction: Direction::DeviceToDevice,
        is_special: is_shared(to) || is_shared(from),
        ..to.transfer(Access::Write, from.address())
    }
}

/// The span must be of the queue's device, and as long as the data.
pub(crate) fn write(queue: &Queue, to: Span<'_>, data: &[u8]) -> Result<()> {
    span!("write", bytes = data.len());
    if data.is_empty() {
        return Ok(());
    }
    let is_node = data.len() <= LONGEST_WRITE && to.allocation.custody() != Custody::Shared;
    if is_node && to.device().queues.runtime.abilities.branches {
        let write = || Operation::Node(Node::Write(to.address(), data));
        let uses = [to.used(Access::Write).through(0)];
        let submit = || queue.submit(write(), uses.into_iter()).map(drop);
        return to.device().with_room(submit);
    }
    if !queue.is_recording() {
        return write_now(queue, to, data);
    }
    // The graph's copy of the data lives on the device, where a replay reads it fastest.
    let kept = Allocation::for_queue(to.device(), queue, data.len())?;
    write_now(queue, Span::whole(&kept), data)?;
    copy(to.device(), queue, to, Span::whole(&kept))
}

fn write_now(queue: &Queue, to: Span<'_>, data: &[u8]) -> Result<()> {
    let (device, used, mut done) = (to.device(), to.used(Access::Write), 0);
    let _claim = device.queues.claim(&[used])?;
    if device.queues.runtime.abilities.staged_copies && data.len() < PARALLEL_FROM {
        done = (device.slots).write(&device.queues, queue, used, to.address(), data)?;
    }
    let (to, data) = (to.part(done, data.len() - done), &data[done..]);
    let host = data.as_ptr().expose_provenance() as u64;
    copy_and_wait(device, queue, used, to.transfer(Access::Write, host))
}

/// The span must be of the queue's device, and as long as the data.
pub(crate) fn read(queue: &Queue, from: Span<'_>, data: &mut [u8]) -> Result<()> {
    span!("read", bytes = data.len());
    queue.outside_capture("a download")?;
    let (device, used) = (from.device(), from.used(Access::Read));
    let queues = &device.queues;
    let is_staged = queues.runtime.abilities.staged_copies;
    if !(is_staged && (device.slots).read(queues, queue, used, from.address(), data)?) {
        let host = data.as_mut_ptr().expose_provenance() as u64;
        copy_and_wait(device, queue, used, from.transfer(Access::Read, host))?;
    }
    queues.tidy();
    queue.timeline().report()
}

/// Copies between a buffer and a borrowed slice, which is not touched after this returns.
fn copy_and_wait(device: &Shared, queue: &Queue, used: Use<'_>, transfer: Transfer) -> Result<()> {
    let queues = &device.queues;
    if transfer.bytes == 0 {
        return Ok(());
    }
    if queues.runtime.abilities.staged_copies {
        // A driver's copy of ordinary memory may block, and should not do so under the queue's lock.
        let _claim = queues.claim(&[used])?;
        let turn = queue.submit(Operation::Mark, [used].into_iter())?;
        queues.wait_for([turn].into_iter())?;
        // SAFETY: the slice is borrowed, and the buffer is idle, until this returns.
        let on_threads = || unsafe { device.lanes.copy(&queues.runtime, transfer) };
        if transfer.bytes >= PARALLEL_FROM && on_threads()? {
            return Ok(());
        }
    }
    queue.submit_and_settle(Operation::Stage(transfer), used)
}

fn copy_across(device: &Shared, queue: &Queue, to: Span<'_>, from: Span<'_>) -> Result<()> {
    let writes_here = std::ptr::eq(&**to.device(), device);
    let mut sides = [(to, Access::Write), (from, Access::Read)];
    sides.rotate_left(usize::from(!writes_here));
    let [(near, near_access), (far, far_access)] = sides;
    device.must_own(near.device(), "each side of the copy")?;
    queue.outside_capture("a copy between devices")?;
    if to.bytes == 0 {
        return Ok(());
    }
    // Every thread claims on two devices in the same order.
    sides.sort_by_key(|(span, _)| Arc::as_ptr(span.device()));
    let [first, second] =
        sides.map(|(span, access)| span.device().queues.claim(&[span.used(access)]));
    let (_claims, there) = ((first?, second?), far.device());
    let other = there.with_room(|| Queue::new(&there.queues))?;
    let is_peer = process::lock(&device.peers)?.contains(&there.info.index);
    if is_peer && there.info.backend == device.info.backend {
        other.submit(Operation::Mark, [far.used(far_access)].into_iter())?;
        other.synchronize()?;
        queue.submit_and_settle(
            Operation::Stage(on_device(to, from)),
            near.used(near_access),
        )?;
        return queue.timeline().report();
    }
    let (reader, writer) = match writes_here {
        true => (&other, queue),
        false => (queue, &other),
    };
    let mut piece = zeroed_vec::<u8>(to.bytes.min(PIECE_BYTES))?;
    for offset in (0..to.bytes).step_by(PIECE_BYTES) {
        let piece = &mut piece[..PIECE_BYTES.min(to.bytes - offset)];
        read(reader, from.part(offset, piece.len()), piece)?;
        write_now(writer, to.part(offset, piece.len()), piece)?;
    }
    writer.synchronize()
}
