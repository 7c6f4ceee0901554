//! Allocation, copies and fills.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::CUmemorytype::{CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST};
use cudarc::driver::sys::CUpointer_attribute::*;
use standin_executor::{InFlight, lock, memory, violation};

use crate::abi::*;
use crate::context;
use crate::device::MEMORY;
use crate::graph::Node;
use crate::stream::Stream;

/// The ledger's tags. Device memory is tagged with its GPU's index.
const PINNED: u32 = u32::MAX;
const MANAGED: u32 = u32::MAX - 1;
const HOST_BYTES: usize = 8 << 30;

/// The start and end of each registered range.
static REGISTERED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// A copy or a fill, which a stream runs once and a graph many times.
#[derive(Clone, Copy)]
pub enum Transfer {
    Copy {
        to: usize,
        from: usize,
        bytes: usize,
    },
    Fill {
        to: usize,
        pattern: u32,
        width: usize,
        count: usize,
    },
}

impl Transfer {
    pub fn queue(self, stream: &Arc<Stream>) -> Status {
        let (addresses, bytes) = match self {
            Self::Copy { to, from, bytes } => ([to, from], bytes),
            Self::Fill {
                to, width, count, ..
            } => {
                require(to.is_multiple_of(width))?;
                ([to, to], width * count)
            }
        };
        if bytes == 0 {
            return Ok(());
        }
        for address in addresses {
            require(address != 0)?;
            if let Some(block) = memory::find(address)
                && address + bytes > block.start + block.bytes
            {
                violation(format_args!(
                    "{bytes} bytes at {address:#x} run past the end of {block:x?}"
                ));
            }
        }
        if stream.captures(|| Node::Transfer(self)) {
            return Ok(());
        }
        let in_flight = InFlight::new(addresses);
        stream.push(move |health| {
            let _held_until_done = in_flight;
            // SAFETY: ranges in the ledger were checked and are held. The driver's caller vouches
            // for the others, which are its own memory or a module's globals.
            health.map(|()| unsafe { self.run() })
        });
        Ok(())
    }

    unsafe fn run(self) {
        // SAFETY: the caller vouches for the ranges.
        unsafe {
            match self {
                Self::Copy { to, from, bytes } => {
                    (to as *mut u8).copy_from(from as *const u8, bytes)
                }
                Self::Fill {
                    to,
                    pattern,
                    width,
                    count,
                } => {
                    let pattern = &pattern.to_ne_bytes()[..width];
                    if pattern.iter().all(|byte| *byte == pattern[0]) {
                        return (to as *mut u8).write_bytes(pattern[0], width * count);
                    }
                    for element in 0..count {
                        (to as *mut u8)
                            .add(element * width)
                            .copy_from(pattern.as_ptr(), width);
                    }
                }
            }
        }
    }
}

fn allocate(out: Out<usize>, bytes: usize, host_tag: Option<u32>) -> Status {
    let gpu = context::current()?;
    require(bytes > 0)?;
    let (tag, capacity) = host_tag.map_or((gpu.index, *MEMORY), |tag| (tag, HOST_BYTES));
    let fits = bytes <= capacity.saturating_sub(memory::used(tag));
    out.set(
        fits.then(|| memory::allocate(bytes, tag))
            .flatten()
            .ok_or(CUDA_ERROR_OUT_OF_MEMORY)?,
    )
}

fn free(address: usize, pinned: bool) -> Status {
    context::current()?;
    if memory::find(address).is_some_and(|block| (block.tag == PINNED) != pinned) {
        violation(format_args!(
            "{address:#x} was freed by the wrong function for its kind"
        ));
    }
    memory::free(address);
    Ok(())
}

fn copy(to: usize, from: usize, bytes: usize, stream: usize) -> Status {
    Transfer::Copy { to, from, bytes }.queue(&Stream::current(stream)?)
}

fn copy_now(to: usize, from: usize, bytes: usize) -> Status {
    copy(to, from, bytes, 0)?;
    let stream = Stream::get(0)?;
    stream.wait();
    stream.gpu.healthy()
}

fn fill(to: usize, pattern: u32, width: usize, count: usize, stream: usize) -> Status {
    Transfer::Fill {
        to,
        pattern,
        width,
        count,
    }
    .queue(&Stream::current(stream)?)
}

fn is_registered(address: usize) -> bool {
    let registered = lock(&REGISTERED);
    registered
        .range(..=address)
        .next_back()
        .is_some_and(|(_, end)| address < *end)
}

/// Writes one attribute of a pointer. Memory that the driver does not know reads as zeros.
fn describe(out: &Out<u8>, attribute: u32, address: usize) -> Status {
    let block = memory::find(address);
    let word = |value: u32| out.set_all(&value.to_ne_bytes());
    let wide = |value: usize| out.set_all(&value.to_ne_bytes());
    let tag = block
        .map(|block| block.tag)
        .or(is_registered(address).then_some(PINNED));
    match attribute {
        a if a == CU_POINTER_ATTRIBUTE_MEMORY_TYPE as u32 => word(match tag {
            None => 0,
            Some(PINNED) => CU_MEMORYTYPE_HOST as u32,
            Some(_) => CU_MEMORYTYPE_DEVICE as u32,
        }),
        a if a == CU_POINTER_ATTRIBUTE_IS_MANAGED as u32 => word((tag == Some(MANAGED)).into()),
        a if a == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL as u32 => {
            word(tag.filter(|tag| *tag < MANAGED).unwrap_or(0))
        }
        a if a == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR as u32 => {
            wide(block.map_or(0, |block| block.start))
        }
        a if a == CU_POINTER_ATTRIBUTE_RANGE_SIZE as u32 => {
            wide(block.map_or(0, |block| block.bytes))
        }
        _ => Err(CUDA_ERROR_NOT_SUPPORTED),
    }
}

export!(
    fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) {
        free.set(MEMORY.saturating_sub(memory::used(context::current()?.index)))?;
        total.set(*MEMORY)
    }

    fn cuMemGetAllocationGranularity(out: Out<usize>, _properties: usize, _option: u32) {
        out.set(2 << 20)
    }

    fn cuMemAlloc_v2(out: Out<usize>, bytes: usize) {
        crate::capture::forbid()?;
        allocate(out, bytes, None)
    }

    fn cuMemAllocManaged(out: Out<usize>, bytes: usize, _flags: u32) {
        crate::capture::forbid()?;
        allocate(out, bytes, Some(MANAGED))
    }

    fn cuMemAllocHost_v2(out: Out<usize>, bytes: usize) {
        allocate(out, bytes, Some(PINNED))
    }

    fn cuMemHostAlloc(out: Out<usize>, bytes: usize, _flags: u32) {
        crate::capture::forbid()?;
        allocate(out, bytes, Some(PINNED))
    }

    fn cuMemFree_v2(address: usize) {
        crate::capture::forbid()?;
        free(address, false)
    }

    fn cuMemFreeHost(address: usize) {
        crate::capture::forbid()?;
        free(address, true)
    }

    fn cuMemHostRegister_v2(start: usize, bytes: usize, _flags: u32) {
        context::current()?;
        require(start != 0 && bytes > 0)?;
        let mut registered = lock(&REGISTERED);
        if registered
            .range(..start + bytes)
            .next_back()
            .is_some_and(|(_, end)| start < *end)
        {
            return Err(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
        }
        registered.insert(start, start + bytes);
        Ok(())
    }

    fn cuMemHostUnregister(start: usize) {
        context::current()?;
        lock(&REGISTERED)
            .remove(&start)
            .map(drop)
            .ok_or(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED)
    }

    fn cuMemHostGetDevicePointer_v2(out: Out<usize>, host: usize, flags: u32) {
        context::current()?;
        let pinned = memory::find(host).is_some_and(|block| block.tag == PINNED);
        require(flags == 0 && (pinned || is_registered(host)))?;
        out.set(host)
    }

    fn cuPointerGetAttribute(out: Out<u8>, attribute: u32, address: usize) {
        require(memory::find(address).is_some() || is_registered(address))?;
        describe(&out, attribute, address)
    }

    fn cuPointerGetAttributes(
        count: u32,
        attributes: *const u32,
        outs: *const Out<u8>,
        address: usize,
    ) {
        (0..count as usize).try_for_each(|index| {
            // SAFETY: the caller passes `count` entries in each array.
            let (out, attribute) = unsafe { (&*outs.add(index), *attributes.add(index)) };
            describe(out, attribute, address)
        })
    }

    fn cuMemcpyAsync(to: usize, from: usize, bytes: usize, stream: usize) {
        copy(to, from, bytes, stream)
    }

    fn cuMemcpyHtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) {
        if !(1..=64 << 10).contains(&bytes) || from == 0 || memory::find(from).is_some() {
            return copy(to, from, bytes, stream);
        }
        // SAFETY: the driver's caller vouches for the range. A little ordinary memory is read at once.
        let staged = unsafe { std::slice::from_raw_parts(from as *const u8, bytes) }.to_vec();
        copy(to, staged.as_ptr() as usize, bytes, stream)?;
        Stream::current(stream)?.push(move |_| {
            drop(staged);
            Ok(())
        });
        Ok(())
    }

    fn cuMemcpyDtoHAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) {
        copy(to, from, bytes, stream)
    }

    fn cuMemcpyDtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) {
        copy(to, from, bytes, stream)
    }

    fn cuMemcpyPeerAsync(
        to: usize,
        to_context: usize,
        from: usize,
        from_context: usize,
        bytes: usize,
        stream: usize,
    ) {
        context::owner(to_context).and(context::owner(from_context))?;
        copy(to, from, bytes, stream)
    }

    fn cuMemcpyHtoD_v2(to: usize, from: usize, bytes: usize) {
        copy_now(to, from, bytes)
    }

    fn cuMemcpyDtoH_v2(to: usize, from: usize, bytes: usize) {
        copy_now(to, from, bytes)
    }

    fn cuMemsetD8Async(to: usize, value: u8, count: usize, stream: usize) {
        fill(to, value.into(), 1, count, stream)
    }

    fn cuMemsetD16Async(to: usize, value: u16, count: usize, stream: usize) {
        fill(to, value.into(), 2, count, stream)
    }

    fn cuMemsetD32Async(to: usize, value: u32, count: usize, stream: usize) {
        fill(to, value, 4, count, stream)
    }
);
