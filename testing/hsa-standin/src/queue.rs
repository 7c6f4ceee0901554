//! Queues: rings of 64-byte packets that HIP writes, each read by a thread of its own.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};
use std::time::Duration;

use standin_executor::{delay, violation};

use crate::abi::{Out, Status, UserData, now};
use crate::agent::Agent;
use crate::code;
use crate::signal::{Condition, Signal, Wait};

const VENDOR: u16 = 0;
/// The kind of queue whose kernels may sync their grids.
const COOPERATIVE: u32 = 2;
const INVALID: u16 = 1;
const DISPATCH: u16 = 2;
const BARRIER_AND: u16 = 3;
/// The vendor's packet format that waits for a signal's value.
const BARRIER_VALUE: u8 = 2;

#[repr(C, align(64))]
struct Slot {
    header: AtomicU16,
    rest: UnsafeCell<[u8; 62]>,
}

// SAFETY: the header says whose turn it is to touch the rest.
unsafe impl Sync for Slot {}

/// `hsa_kernel_dispatch_packet_t`, up to its arguments.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub struct Dispatch {
    header: [u16; 2],
    pub block: [u16; 3],
    reserved: u16,
    /// The grid, in threads.
    pub threads: [u32; 3],
    private_bytes: u32,
    /// Static and dynamic shared memory together.
    pub shared_bytes: u32,
    /// The address of the kernel's descriptor.
    pub kernel: usize,
    pub arguments: *const u8,
}

/// `hsa_amd_barrier_value_packet_t`, up to its condition.
#[derive(Clone, Copy)]
#[repr(C)]
struct BarrierValue {
    header: u16,
    format: u8,
    signal: Option<&'static Signal>,
    value: i64,
    mask: i64,
    condition: Condition,
}

#[derive(Clone, Copy)]
#[repr(C)]
union Packet {
    dispatch: Dispatch,
    barrier_value: BarrierValue,
    /// A barrier's dependencies are words 1 to 5. Every packet's completion signal is word 7.
    signals: [Option<&'static Signal>; 8],
}

type OnError = extern "C" fn(Status, &Queue, UserData);

/// What a `hsa_queue_t*` points to. HIP reads the public part, and zeros from `amd_queue_t`.
#[repr(C, align(64))]
pub struct Queue {
    kind: u32,
    features: u32,
    ring_address: usize,
    doorbell: &'static Signal,
    size: u32,
    reserved: u32,
    id: u64,
    amd: [u64; 27],

    ring: Box<[Slot]>,
    pub written: AtomicU64,
    read: AtomicU64,
    is_destroyed: AtomicBool,
    agent: Agent,
    on_error: Option<(OnError, UserData)>,
}

impl Queue {
    fn work(&self) {
        for index in 0.. {
            let slot = &self.ring[index % self.ring.len()];
            let kind = || slot.header.load(SeqCst) & 0xff;
            let is_destroyed = || self.is_destroyed.load(SeqCst);
            // Streams share a queue, so the doorbell can go back. The header has the last word.
            let is_ready = || self.written.load(SeqCst) > index as u64 && kind() != INVALID;
            if !is_ready() {
                self.doorbell
                    .sleep_until(Duration::MAX, || is_ready() || is_destroyed());
                delay();
            }
            if is_destroyed() {
                break;
            }
            let (kind, start) = (kind(), now());
            // SAFETY: a valid header hands the slot to this thread.
            let packet = unsafe { std::ptr::from_ref(slot).cast::<Packet>().read() };
            // Hardware too gives the slot back before the packet's work is done.
            slot.header.store(INVALID, SeqCst);
            self.read.store(index as u64 + 1, SeqCst);
            // SAFETY: HIP wrote a packet of this kind.
            if let Err(status) = unsafe { self.execute(kind, packet) } {
                // As on hardware, the queue stops for good, and its signals never complete.
                if let Some((on_error, data)) = self.on_error {
                    on_error(status, self, data);
                }
                break;
            }
            // SAFETY: every kind of packet has its completion signal there.
            if let Some(signal) = unsafe { packet.signals[7] } {
                signal.complete(start);
            }
        }
    }

    /// # Safety
    ///
    /// `packet` must be a valid one of this kind.
    unsafe fn execute(&self, kind: u16, packet: Packet) -> Result<(), Status> {
        // SAFETY: the kind says which field is there.
        unsafe {
            match kind {
                DISPATCH => code::dispatch(self.agent, &packet.dispatch, self.kind == COOPERATIVE)?,
                BARRIER_AND => {
                    for signal in packet.signals[1..6].iter().flatten() {
                        Wait::for_zero(signal).block(Duration::MAX);
                    }
                }
                VENDOR if packet.barrier_value.format == BARRIER_VALUE => {
                    let BarrierValue {
                        signal,
                        value,
                        mask,
                        condition,
                        ..
                    } = packet.barrier_value;
                    if let Some(signal) = signal {
                        Wait {
                            signal,
                            mask,
                            condition,
                            value,
                        }
                        .block(Duration::MAX);
                    }
                }
                _ => violation(format_args!("a packet of unknown kind {kind}")),
            }
        }
        Ok(())
    }
}

export! {
    fn hsa_queue_create(
        agent: Agent, size: u32, kind: u32, on_error: Option<OnError>, data: UserData,
        _: u32, _: u32, out: Out,
    ) {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let empty = |_| Slot { header: INVALID.into(), rest: [0; 62].into() };
        let ring: Box<[Slot]> = (0..size).map(empty).collect();
        let queue = Arc::new(Queue {
            kind,
            features: 1,
            ring_address: ring.as_ptr().expose_provenance(),
            doorbell: Signal::new(0),
            size,
            reserved: 0,
            id: NEXT_ID.fetch_add(1, SeqCst),
            amd: [0; 27],
            ring,
            written: 0.into(),
            read: 0.into(),
            is_destroyed: false.into(),
            agent,
            on_error: on_error.map(|on_error| (on_error, data)),
        });
        out.put(Arc::into_raw(Arc::clone(&queue)));
        std::thread::spawn(move || queue.work());
        Status::SUCCESS
    }

    fn hsa_queue_destroy(queue: *const Queue) {
        // SAFETY: this is the count that `hsa_queue_create` gave to the caller.
        let queue = unsafe { Arc::from_raw(queue) };
        queue.is_destroyed.store(true, SeqCst);
        queue.doorbell.store(0);
        Status::SUCCESS
    }

    fn hsa_amd_queue_set_priority() { Status::SUCCESS }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_add_write_index_screlease(queue: &Queue, count: u64) -> u64 {
    queue.written.fetch_add(count, SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_write_index_relaxed(queue: &Queue) -> u64 {
    queue.written.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_read_index_relaxed(queue: &Queue) -> u64 {
    queue.read.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_read_index_scacquire(queue: &Queue) -> u64 {
    queue.read.load(SeqCst)
}
