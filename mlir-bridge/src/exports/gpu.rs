//! The `mgpu` calls that the `gpu` dialect is lowered to.

use std::ffi::{CStr, c_char, c_void};

use gpu_core::{Event, Result};

use crate::devices;
use crate::locks::lock;
use crate::memref::{Array, MemRef};
use crate::runtime::handles::{self, EVENTS, Handle, Recorded, STREAMS};
use crate::runtime::launch::Launch;
use crate::runtime::tensor_map::{self, Tiled};
use crate::runtime::{memory, module, pinning, transfer};
use crate::span::{self, host_bytes};

/// A NUL-terminated string.
#[derive(Debug, Clone, Copy)]
#[repr(transparent)]
pub struct Text(pub *const c_char);

export! { plain:
    fn mgpuSetDefaultDevice(device: i32) {
        devices::choose(device).map(|()| module::load_eagerly())
    }

    fn mgpuModuleLoad(image: *const c_void, bytes: usize) -> Handle {
        let span = span::checked("image", image as usize, bytes)?;
        module::load(if span.is_empty() { &[] } else { host_bytes(&span) }, None)
    }

    fn mgpuModuleLoadJIT(ptx: Text, level: i32) -> Handle {
        if !(0..=4).contains(&level) {
            refuse!("the optimisation level is {level}, but must be from 0 to 4");
        }
        module::load(ptx.get("image")?.to_bytes(), Some(level.unsigned_abs()))
    }

    fn mgpuModuleUnload(module: Handle) {
        module::unload(module)
    }

    fn mgpuModuleGetFunction(module: Handle, name: Text) -> Handle {
        module::function(module, name.get("name")?)
    }

    fn mgpuLaunchKernel(
        function: Handle,
        grid_x: isize, grid_y: isize, grid_z: isize,
        block_x: isize, block_y: isize, block_z: isize,
        shared_bytes: i32, stream: Handle,
        params: *const *const c_void, extra: *const *const c_void, count: usize,
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let (cluster, count) = ([1; 3], Some(count));
        Launch { function, cluster, cooperative: false, grid, block, shared_bytes, stream, params, extra, count }.queue()
    }

    fn mgpuLaunchClusterKernel(
        function: Handle,
        cluster_x: isize, cluster_y: isize, cluster_z: isize,
        grid_x: isize, grid_y: isize, grid_z: isize,
        block_x: isize, block_y: isize, block_z: isize,
        shared_bytes: i32, stream: Handle,
        params: *const *const c_void, extra: *const *const c_void,
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let (cluster, count) = ([cluster_x, cluster_y, cluster_z], None);
        Launch { function, cluster, cooperative: false, grid, block, shared_bytes, stream, params, extra, count }.queue()
    }

    fn mgpuLaunchKernelCooperative(
        function: Handle,
        grid_x: isize, grid_y: isize, grid_z: isize,
        cluster_x: isize, cluster_y: isize, cluster_z: isize,
        block_x: isize, block_y: isize, block_z: isize,
        shared_bytes: i32, stream: Handle,
        params: *const *const c_void, extra: *const *const c_void,
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        // Zeros stand for no clusters.
        let given = Some([cluster_x, cluster_y, cluster_z]).filter(|cluster| *cluster != [0; 3]);
        let (cluster, count) = (given.unwrap_or([1; 3]), None);
        Launch { function, cluster, cooperative: true, grid, block, shared_bytes, stream, params, extra, count }.queue()
    }

    fn mgpuStreamCreate() -> Handle {
        handles::create_stream()
    }

    fn mgpuStreamDestroy(stream: Handle) {
        STREAMS.remove(stream).map(drop)
    }

    fn mgpuStreamSynchronize(stream: Handle) {
        handles::stream(stream)?.synchronize()
    }

    fn mgpuStreamWaitEvent(stream: Handle, event: Handle) {
        let stream = handles::stream(stream)?;
        recorded(event)?.map_or(Ok(()), |event| stream.wait(&event))
    }

    fn mgpuEventCreate() -> Handle {
        Ok(EVENTS.insert(Recorded::default()))
    }

    fn mgpuEventDestroy(event: Handle) {
        EVENTS.remove(event).map(drop)
    }

    fn mgpuEventSynchronize(event: Handle) {
        recorded(event)?.map_or(Ok(()), |event| event.synchronize())
    }

    fn mgpuEventRecord(event: Handle, stream: Handle) {
        let event = EVENTS.get(event)?;
        *lock(&event) = Some(handles::stream(stream)?.record()?);
        Ok(())
    }

    fn mgpuMemAlloc(bytes: u64, stream: Handle, host_shared: u8) -> *mut c_void {
        let gpu = devices::of(handles::stream(stream)?.device())?;
        Ok(memory::allocate(gpu, bytes as usize, host_shared != 0)? as *mut c_void)
    }

    fn mgpuMemFree(memory: *mut c_void, stream: Handle) {
        // The stream has no bearing on the call, so programs get away with one that is destroyed.
        if !stream.is_null() {
            STREAMS.check_kind(stream)?;
        }
        memory::free(memory as usize)
    }

    fn mgpuMemcpy(to: *mut c_void, from: *const c_void, bytes: usize, stream: Handle) {
        transfer::copy(to as usize, from as usize, bytes, &handles::stream(stream)?)
    }

    fn mgpuMemset32(to: *mut c_void, value: u32, count: usize, stream: Handle) {
        transfer::fill(to as usize, value, count, &handles::stream(stream)?)
    }

    fn mgpuMemset16(to: *mut c_void, value: u16, count: usize, stream: Handle) {
        transfer::fill(to as usize, value, count, &handles::stream(stream)?)
    }

    fn mgpuMemHostRegister(memory: *mut c_void, bytes: u64) {
        pinning::register(span::checked("memory", memory as usize, bytes as usize)?)
    }

    fn mgpuMemHostUnregister(memory: *mut c_void) {
        pinning::unregister(memory as usize, None)
    }

    fn mgpuMemHostRegisterMemRef(rank: i64, descriptor: *const c_void, element_bytes: i64) {
        let array = Array::unranked("the memref", rank, descriptor.cast(), element_bytes)?;
        match array.is_empty() {
            true => Ok(()),
            false => pinning::register(array.span),
        }
    }

    fn mgpuMemHostUnregisterMemRef(rank: i64, descriptor: *const c_void, element_bytes: i64) {
        let array = Array::unranked("the memref", rank, descriptor.cast(), element_bytes)?;
        match array.is_empty() {
            true => Ok(()),
            false => pinning::unregister(array.span.start, Some(array.span.end)),
        }
    }

    fn mgpuMemGetDeviceMemRef1dFloat(
        allocated: *mut f32, aligned: *mut f32, offset: i64, size: i64, stride: i64,
    ) -> MemRef<f32, 1> {
        on_device(MemRef { allocated, aligned, offset, sizes: [size], strides: [stride] })
    }

    fn mgpuMemGetDeviceMemRef1dInt32(
        allocated: *mut i32, aligned: *mut i32, offset: i64, size: i64, stride: i64,
    ) -> MemRef<i32, 1> {
        on_device(MemRef { allocated, aligned, offset, sizes: [size], strides: [stride] })
    }

    fn mgpuTensorMapEncodeTiled(
        map: *mut c_void, data_type: i32, rank: u32, address: *mut c_void,
        sizes: *const u64, byte_strides: *const u64, box_sizes: *const u32, steps: *const u32,
        interleave: i32, swizzle: i32, l2_promotion: i32, fill: i32,
    ) {
        let options = [interleave, swizzle, l2_promotion, fill];
        Tiled { data_type, rank, address, sizes, byte_strides, box_sizes, steps, options }.encode(map)
    }

    fn mgpuTensorMapEncodeTiledMemref(
        rank: i64, descriptor: *const c_void, data_type: i32,
        interleave: i32, swizzle: i32, l2_promotion: i32, fill: i32, box_sizes: *const i64,
    ) -> *mut c_void {
        let options = [interleave, swizzle, l2_promotion, fill];
        let map = tensor_map::of_memref(rank, descriptor.cast(), data_type, options, box_sizes)?;
        Ok(map as *mut c_void)
    }
}

impl Text {
    unsafe fn get<'a>(self, what: &str) -> Result<&'a CStr> {
        if self.0.is_null() {
            refuse!("the {what} is null");
        }
        // SAFETY: the caller passes a C string.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }
}

fn recorded(event: Handle) -> Result<Option<Event>> {
    let event = EVENTS.get(event)?;
    Ok(lock(&event).clone())
}

fn on_device<T>(host: MemRef<T, 1>) -> Result<MemRef<T, 1>> {
    // SAFETY: the descriptor is a local.
    let array = unsafe { Array::of("the memref", &host) }?;
    let aligned = host
        .aligned
        .wrapping_byte_add(pinning::device_shift(&array.span)?);
    Ok(MemRef {
        allocated: aligned,
        aligned,
        ..host
    })
}
