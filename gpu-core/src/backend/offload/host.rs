//! liboffload 24's host device.
//!
//! It calls a kernel once, as `void f(void **args)`, whatever the grid. So every launch is of the
//! image's `__gpu_dispatch`, which calls back here, and the CPU device's executor runs the grid.

use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Mutex;

use gpu_image::Image;
use offload_sys::{OL_SYMBOL_KIND_KERNEL, ol_program_handle_t, ol_symbol_handle_t};

use super::generation::call;
use super::queue::Queue;
use super::state::{Offload, pointer};
use crate::backend::{Launch, RawKernel, cpu};
use crate::{Result, process};

/// What is in the copy of an image that liboffload has loaded.
pub(super) struct Layout {
    pub dispatch: ol_symbol_handle_t,
    pub program: cpu::Program,
}

impl Layout {
    /// Gives `None` if the program has to be created again, because it may be an earlier image.
    ///
    /// # Safety
    ///
    /// `program` must have been created from `image`.
    pub unsafe fn read(
        device: &Offload,
        program: ol_program_handle_t,
        image: &Image,
    ) -> Result<Option<Self>> {
        // SAFETY: the program is loaded, and the anchor is that of its copy of the image.
        unsafe {
            let anchor = pointer(device.address(program, "__gpu_anchor")?);
            if !remove_temporary_file(anchor)? {
                return Ok(None);
            }
            Ok(Some(Self {
                dispatch: device.symbol(program, "__gpu_dispatch", OL_SYMBOL_KIND_KERNEL)?,
                program: cpu::Program::new(image, anchor.cast())?,
            }))
        }
    }
}

/// liboffload writes each image to a file for the loader, and leaves it there. Once that is removed
/// its random name can come up again, and the loader would answer it with the earlier image. So this
/// returns whether the name is new.
fn remove_temporary_file(inside: *const c_void) -> Result<bool> {
    static REMOVED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    // SAFETY: `Dl_info` is plain pointers. The name is a C string for as long as the image is loaded.
    let path = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(inside, &raw mut found) == 0 || found.dli_fname.is_null() {
            return Ok(true);
        }
        PathBuf::from(OsStr::from_bytes(
            CStr::from_ptr(found.dli_fname).to_bytes(),
        ))
    };
    if !path
        .file_name()
        .is_some_and(|name| name.as_bytes().starts_with(b"tmpfile"))
    {
        return Ok(true);
    }
    let mut removed = process::lock(&REMOVED)?;
    drop(std::fs::remove_file(&path));
    Ok(removed.insert(path))
}

/// The host device allocates with `malloc`, and `olMemAllocAligned` merely fails if that happens
/// to be misaligned. So blocks are this much larger, and are aligned to it here.
pub(super) const PADDING: usize = 256;

/// The aligned start inside a block. The byte before it records how far in it is.
///
/// # Safety
///
/// The block must be writable, and at least [`PADDING`] bytes long.
pub(super) unsafe fn align(block: *mut c_void) -> *mut c_void {
    let skipped = PADDING - 1 - block.addr() % PADDING;
    // SAFETY: both offsets are within the padding.
    unsafe {
        block.cast::<u8>().add(skipped).write(skipped as u8);
        block.byte_add(skipped + 1)
    }
}

/// # Safety
///
/// `start` must come from [`align`], and its block must be live.
pub(super) unsafe fn block_of(start: *mut c_void) -> *mut c_void {
    // SAFETY: `align` wrote this byte.
    unsafe { start.byte_sub(usize::from(start.cast::<u8>().sub(1).read()) + 1) }
}

struct Job<'a> {
    queue: &'a Queue,
    kernel: &'a cpu::Kernel,
    launch: &'a Launch<'a>,
}

unsafe extern "C" fn run(arguments: *const *const c_void, _anchor: *const u8) {
    // SAFETY: the second argument is the address of the job, which `launch` keeps alive, and whose
    // caller vouches for the launch.
    unsafe {
        let Job {
            queue,
            kernel,
            launch,
        } = &**(*arguments.add(1)).cast::<*const Job<'_>>();
        let shape = cpu::Shape {
            grid: launch.grid,
            block: launch.block,
            shared_bytes: launch.shared_bytes,
            cooperative: false,
        };
        if let Err(fault) = kernel.run(shape, launch.packed) {
            queue.fail(fault);
        }
    }
}

/// Runs the launch to its end, as the host device does with all work.
///
/// # Safety
///
/// The kernel must be one of the host device's, and the launch must fit it.
pub(super) unsafe fn launch(
    device: &Offload,
    queue: &Queue,
    dispatch: ol_symbol_handle_t,
    kernel: RawKernel,
    launch: &Launch<'_>,
) -> Result<()> {
    let job = Job {
        queue,
        // SAFETY: on the host, this points into the live program's table.
        kernel: unsafe { &*kernel.as_ptr() },
        launch,
    };
    let words: [*const c_void; 2] = [run as *const c_void, (&raw const job).cast()];
    let args = [(&raw const words[0]).cast(), (&raw const words[1]).cast()];
    let once = Launch {
        grid: [1; 3],
        block: [1; 3],
        shared_bytes: 0,
        args: &args,
        ..*launch
    };
    let table = &device.runtime.table;
    // SAFETY: `__gpu_dispatch` takes a function and then anything, and the job outlives the wait.
    queue.with(|queue| unsafe {
        table.launch(
            queue,
            device.place,
            dispatch,
            &once,
            &[size_of::<usize>(); 2],
        )?;
        call!(table, olSyncQueue(queue))
    })
}
