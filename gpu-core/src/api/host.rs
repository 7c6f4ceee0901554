//! Memory that both the host and the device can reach.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Pod;

use super::buffer::Buffer;
use super::device::Device;
use super::view::{AsView, AsViewMut, View, ViewMut, view_methods};
use crate::backend::Memory;
use crate::memory::{Allocation, HostBorrow, Owner, byte_size};
use crate::order::Access;
use crate::{Error, Result};

/// Host memory that a device can reach: [pinned](Device::pinned), [managed](Device::managed) or
/// [registered](Device::register_host).
///
/// It goes wherever a [`Buffer`] does. [`Stream::copy`](crate::Stream::copy) to or from it returns
/// at once, and kernels can take it as an argument. The host's own access waits for that work.
///
/// ```
/// let device = gpu_core::Device::open("cpu")?;
/// let stream = device.stream()?;
/// let mut host = device.pinned::<u32>(2)?;
/// stream.copy(&mut host, &stream.upload(&[4, 2])?)?;
/// assert_eq!(*host.read()?, [4, 2]);
/// # Ok::<(), gpu_core::Error>(())
/// ```
///
/// The host cannot hold on to the elements while a copy is queued that would change them:
///
/// ```compile_fail,E0502
/// # let device = gpu_core::Device::open("cpu")?;
/// # let stream = device.stream()?;
/// let mut host = device.pinned::<u32>(2)?;
/// let elements = host.read()?;
/// stream.copy(&mut host, &stream.zeros(2)?)?;
/// println!("{}", elements[0]);
/// # Ok::<(), gpu_core::Error>(())
/// ```
pub struct HostBuffer<T>(Buffer<T>);

/// The elements of a [`HostBuffer`], to read. Replaying a graph that writes them fails meanwhile.
pub struct HostRead<'a, T> {
    elements: &'a [T],
    _borrow: HostBorrow<'a>,
}

/// The elements of a [`HostBuffer`], to write. Replaying a graph that uses them fails meanwhile.
pub struct HostWrite<'a, T> {
    elements: &'a mut [T],
    _borrow: HostBorrow<'a>,
}

impl Device {
    /// `len` zeros in page-locked host memory. Pinning is slow, so keep the buffer and reuse it.
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<HostBuffer<T>> {
        self.host_buffer(Memory::Pinned, len)
    }

    /// `len` zeros in memory that moves between the host and the device as each touches it.
    ///
    /// On Windows, WSL and Jetson, CUDA kills a process that touches such memory while any kernel
    /// is running. There the buffer is [pinned](Self::pinned) instead.
    pub fn managed<T: Pod>(&self, len: usize) -> Result<HostBuffer<T>> {
        if self.0.queues.runtime.abilities.managed_as_pinned {
            return self.pinned(len);
        }
        self.host_buffer(Memory::Managed, len)
    }

    fn host_buffer<T: Pod>(&self, kind: Memory, len: usize) -> Result<HostBuffer<T>> {
        let mut buffer = HostBuffer(Buffer::new(
            Allocation::direct(&self.0, kind, byte_size::<T>(len)?)?,
            len,
        ));
        bytemuck::fill_zeroes(&mut buffer.write()?);
        Ok(buffer)
    }

    /// Pins `len` elements of memory that you already have. When the buffer and every graph that
    /// uses it are gone, the last drop waits for the device, and unpins them.
    ///
    /// # Safety
    ///
    /// The elements must be initialised, and must stay allocated until then. While queued work uses
    /// them, or a guard from the buffer lives, nothing else may access them in a way that conflicts.
    pub unsafe fn register_host<T: Pod>(&self, host: *mut T, len: usize) -> Result<HostBuffer<T>> {
        let bytes = byte_size::<T>(len)?;
        if bytes == 0 {
            return self.pinned(len);
        }
        if host.is_null() || !host.is_aligned() {
            return Err(Error::invalid(format!(
                "{host:p} is null, or not aligned for `{}`",
                std::any::type_name::<T>()
            )));
        }
        let register = || {
            // SAFETY: the caller vouches for the range.
            (self.0).call(|backend| unsafe { backend.register_host(host.cast(), bytes) })
        };
        let owner = Owner::Registered(host.expose_provenance());
        let allocation = Allocation::new(&self.0, self.0.with_room(register)?, bytes, owner);
        Ok(HostBuffer(Buffer::new(allocation, len)))
    }
}

impl<T: Pod> HostBuffer<T> {
    view_methods!();

    /// Waits for queued work that writes the elements, and lends them.
    pub fn read(&self) -> Result<HostRead<'_, T>> {
        let _borrow = self.0.allocation.borrow_on_host(Access::Read)?;
        // SAFETY: the memory is initialised and idle. No write can be queued meanwhile: a stream's
        // needs `&mut self`, and a graph's checks the borrow count.
        let elements = unsafe { std::slice::from_raw_parts(self.host_ptr(), self.len()) };
        Ok(HostRead { elements, _borrow })
    }

    /// Waits for queued work that reads or writes the elements, and lends them.
    pub fn write(&mut self) -> Result<HostWrite<'_, T>> {
        let _borrow = self.0.allocation.borrow_on_host(Access::Write)?;
        // SAFETY: the memory is initialised and idle. No use can be queued meanwhile: a stream's
        // needs `&self`, and a graph's checks the borrow count.
        let elements = unsafe { std::slice::from_raw_parts_mut(self.host_ptr(), self.len()) };
        Ok(HostWrite { elements, _borrow })
    }

    /// The first element's address on the host. It neither waits nor borrows.
    pub fn host_ptr(&self) -> *mut T {
        let host = self.0.allocation.host_address();
        host.map_or(NonNull::dangling().as_ptr(), |address| {
            std::ptr::with_exposed_provenance_mut(address as usize)
        })
    }
}

impl<T: Pod> AsView<T> for HostBuffer<T> {
    fn as_view(&self) -> View<'_, T> {
        self.0.as_view()
    }
}

impl<T: Pod> AsViewMut<T> for HostBuffer<T> {
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        self.0.as_view_mut()
    }
}

impl<T> Deref for HostRead<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.elements
    }
}

impl<T> Deref for HostWrite<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.elements
    }
}

impl<T> DerefMut for HostWrite<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.elements
    }
}

impl<T: Pod> fmt::Debug for HostBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_view().describe("HostBuffer", f)
    }
}

impl<T: fmt::Debug> fmt::Debug for HostRead<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.elements.fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for HostWrite<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.elements.fmt(f)
    }
}
