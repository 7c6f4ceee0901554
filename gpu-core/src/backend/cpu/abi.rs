//! The twin of gpu-compile's `cpu/abi.h`, which explains each field.

use std::ffi::c_char;

/// Runs threads of one kernel.
pub(super) type Entry = unsafe extern "C" fn(*mut Work);

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub block_index: [u32; 3],
    pub thread_index: [u32; 3],
    pub blocks: u32,
    pub arguments: *const u8,
    pub dynamic_shared: *mut u8,
    pub wait:
        unsafe extern "C" fn(*mut Work, operation: u32, mask: u32, value: u32, lane: u32) -> u32,
    pub fault:
        unsafe extern "C" fn(*mut Work, assertion: *const c_char, file: *const c_char, line: u32),
    pub grid_barrier: *mut u32,
}

pub(super) const BARRIER: u32 = 0;
pub(super) const SHUFFLE: u32 = 1;
pub(super) const BALLOT: u32 = 2;
pub(super) const ACTIVE_MASK: u32 = 3;
pub(super) const YIELD: u32 = 4;
pub(super) const CONVERGE: u32 = 5;
/// The device's own: the entry has returned.
pub(super) const EXIT: u32 = u32::MAX;

/// Steps of [`CONVERGE`].
pub(super) const READ: u32 = 0;
pub(super) const ASK: u32 = 1;
pub(super) const POLL: u32 = 4;

#[repr(C)]
pub(super) struct Place {
    pub outer: *const Place,
    pub depth: u32,
    pub trips: u32,
    pub at: u32,
}

pub(super) const LANES: usize = 32;

/// Takes the lowest lane out of a mask. A macro, since this is the innermost loop of the scheduler,
/// and users' tests run it unoptimised.
macro_rules! for_lanes {
    ($lane:ident in $mask:expr => $body:block) => {{
        let mut rest: u32 = $mask;
        while rest != 0 {
            let $lane = rest.trailing_zeros() as usize % LANES;
            rest &= rest - 1;
            $body
        }
    }};
}

pub(super) use for_lanes;
