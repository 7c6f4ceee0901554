//! Device memory, and the way back to it from a raw address.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use gpu_core::{AsView, Buffer, Result, Stream, View, ViewMut};

use crate::gpu::Gpu;
use crate::status::{invalid, lock};

pub(crate) struct Memory {
    buffer: Buffer<u8>,
    gpu: &'static Gpu,
    /// Once its address is out: the stream whose work it has to outlast, seen or not.
    home: OnceLock<Arc<Stream>>,
}

/// Some bytes of one allocation. Only hidden methods of public traits name it.
#[derive(Debug, Clone, Copy)]
pub struct Region<'a> {
    pub(crate) memory: &'a Arc<Memory>,
    pub(crate) offset: usize,
    pub(crate) bytes: usize,
}

/// A [`Region`] that keeps its memory alive.
#[derive(Debug, Clone)]
pub(crate) struct Share {
    memory: Arc<Memory>,
    offset: usize,
    bytes: usize,
    /// It was made from an address, and the memory has another owner.
    is_loan: bool,
}

/// The memory of one device whose address has been handed out.
#[derive(Debug, Default)]
pub(crate) struct Addresses {
    /// By start, with the length.
    lent: Mutex<BTreeMap<u64, (usize, Weak<Memory>)>>,
    /// The part of it that no slice owns.
    leaked: Mutex<HashMap<u64, Share>>,
}

impl Share {
    pub fn new(gpu: &'static Gpu, buffer: Buffer<u8>) -> Self {
        let (bytes, home) = (buffer.len(), OnceLock::new());
        let memory = Arc::new(Memory { buffer, gpu, home });
        Self {
            memory,
            offset: 0,
            bytes,
            is_loan: false,
        }
    }

    pub fn region(&self) -> Region<'_> {
        Region {
            memory: &self.memory,
            offset: self.offset,
            bytes: self.bytes,
        }
    }

    /// Gives it up for an address, which [`Gpu::reclaim`] takes back.
    pub fn leak(self, home: &Arc<Stream>) -> u64 {
        let (address, gpu) = (self.region().lend(home), self.memory.gpu);
        if !self.is_loan && !self.memory.buffer.is_empty() {
            lock(&gpu.addresses.leaked).insert(address, self);
        }
        address
    }
}

impl<'a> Region<'a> {
    pub(crate) fn part(self, offset: usize, bytes: usize) -> Option<Self> {
        (offset.checked_add(bytes)? <= self.bytes).then(|| Self {
            offset: self.offset + offset,
            bytes,
            ..self
        })
    }

    pub(crate) fn share(self) -> Share {
        Share {
            memory: self.memory.clone(),
            offset: self.offset,
            bytes: self.bytes,
            is_loan: true,
        }
    }

    /// Its first bytes, which a copy or a product needs it to have.
    pub(crate) fn first(self, bytes: usize) -> Result<Self> {
        let short = || {
            invalid(format!(
                "{bytes} bytes are needed, but the slice has only {}",
                self.bytes
            ))
        };
        self.part(0, bytes).ok_or_else(short)
    }

    pub(crate) fn address(self) -> u64 {
        self.memory.buffer.as_view().address() + self.offset as u64
    }

    pub(crate) fn view(self) -> Result<View<'a, u8>> {
        self.memory
            .buffer
            .slice(self.offset..self.offset + self.bytes)
    }

    /// # Safety
    ///
    /// The user must have lent it by `&mut`, or have vouched for its address in an unsafe call.
    pub(crate) unsafe fn view_mut(self) -> Result<ViewMut<'a, u8>> {
        // SAFETY: so nothing else is using these bytes, and device memory has no host borrows.
        self.view().map(|view| unsafe { view.assume_mut() })
    }

    /// Its address, which can be traced from now on.
    pub(crate) fn lend(self, home: &Arc<Stream>) -> u64 {
        let Memory { buffer, gpu, .. } = &**self.memory;
        self.memory.home.get_or_init(|| {
            if !buffer.is_empty() {
                let entry = (buffer.len(), Arc::downgrade(self.memory));
                lock(&gpu.addresses.lent).insert(buffer.as_view().address(), entry);
            }
            home.clone()
        });
        self.address()
    }

    /// Tells a stream that unseen work of its own uses these bytes, at about this point.
    pub(crate) fn declare(self, stream: &Stream, writes: bool) {
        let Memory { buffer, gpu, .. } = &**self.memory;
        gpu.defer(match writes {
            // Work on another device cannot be followed, so all that it may follow ends first.
            _ if stream.device() != buffer.device() => {
                (gpu.device.synchronize()).and(stream.synchronize())
            }
            // SAFETY: only a slice that is borrowed by `&mut` is declared as written.
            true => unsafe { self.view_mut() }.and_then(|view| stream.declare(view)),
            false => stream.declare(buffer),
        });
    }
}

impl Gpu {
    /// The bytes from an address to the end of its allocation, if it is one that was handed out.
    pub fn trace(&self, address: u64) -> Option<Share> {
        let lent = lock(&self.addresses.lent);
        let (start, (bytes, memory)) = lent.range(..=address).next_back()?;
        let offset = usize::try_from(address - start)
            .ok()
            .filter(|offset| offset < bytes)?;
        Some(Share {
            memory: memory.upgrade()?,
            offset,
            bytes: bytes - offset,
            is_loan: true,
        })
    }

    /// These bytes: ours if they can be traced, and otherwise another library's, whose drop waits.
    ///
    /// # Safety
    ///
    /// The device must be able to reach them for as long as the result lives.
    pub unsafe fn at(&'static self, address: u64, bytes: usize) -> Result<Share> {
        match self.trace(address).filter(|_| bytes > 0) {
            Some(rest) => Ok(Share {
                bytes: rest.region().first(bytes)?.bytes,
                ..rest
            }),
            None => {
                // SAFETY: the caller vouches for the range.
                let buffer = unsafe { self.device.adopt_buffer(address, bytes, ())? };
                Ok(Share {
                    is_loan: true,
                    ..Share::new(self, buffer)
                })
            }
        }
    }

    /// Like [`at`](Self::at), but it owns what was leaked at this address.
    pub unsafe fn reclaim(&'static self, address: u64, bytes: usize) -> Result<Share> {
        match self.take_leaked(address) {
            Some(share) => {
                let whole = Region {
                    bytes: share.memory.buffer.len(),
                    ..share.region()
                };
                Ok(Share {
                    bytes: whole.first(bytes)?.bytes,
                    ..share
                })
            }
            // SAFETY: the contract is the same.
            None => unsafe { self.at(address, bytes) },
        }
    }

    fn take_leaked(&self, address: u64) -> Option<Share> {
        lock(&self.addresses.leaked).remove(&address)
    }

    /// Frees what was leaked at this address, after the stream's work.
    pub fn free(&self, address: u64, stream: &Stream) -> Result<()> {
        match self.take_leaked(address) {
            Some(share) => stream.declare(share.region().view()?),
            None if address == 0 => Ok(()),
            None => Err(invalid(format!(
                "cannot free {address:#x}, which is not the start of a raw allocation"
            ))),
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let Some(home) = self.home.get() else {
            return;
        };
        let (address, mut lent) = (
            self.buffer.as_view().address(),
            lock(&self.gpu.addresses.lent),
        );
        // Two wrappers of another library's memory may have one address.
        if lent
            .get(&address)
            .is_some_and(|(_, it)| std::ptr::eq(it.as_ptr(), self))
        {
            lent.remove(&address);
        }
        drop(lent);
        if home.declare(&self.buffer).is_err() {
            // This makes the memory wait for every stream instead.
            let _ = self.buffer.device_ptr();
        }
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.buffer.fmt(f)
    }
}

/// The size of `len` elements.
pub(crate) fn bytes_in<T>(len: usize) -> Result<usize> {
    let overflow = || {
        invalid(format!(
            "the size of {len} elements of {} bytes overflows",
            size_of::<T>()
        ))
    };
    len.checked_mul(size_of::<T>()).ok_or_else(overflow)
}

/// Values as the bytes to copy to a device. Nothing looks at those that are padding.
pub(crate) fn bytes_of<T>(values: &[T]) -> &[u8] {
    // SAFETY: the range is that of the values, and stays borrowed.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// # Safety
///
/// What is written to the result must be values of `T`.
pub(crate) unsafe fn bytes_of_mut<T>(values: &mut [T]) -> &mut [u8] {
    // SAFETY: the range is that of the values, and stays borrowed.
    unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}
