//! The kernels of `movers.cu` and `resizable.cu`, and their launches.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use gpu_image::{Image, Program};

use crate::backend::driver::{Calls, Raw, output};
use crate::backend::{Command, Direction, LONGEST_WRITE, Launch, RawKernel, RawModule};
use crate::{Error, Result};

/// The layout is in `resizable.cu`. Every driver lets a kernel take 4 KiB of arguments.
pub(super) type Table = [u64; TABLE_WORDS];
pub(super) const TABLE_WORDS: usize = 510;
const BLOCK: u32 = 256;
const BYTES_PER_THREAD: u64 = 16;

/// The module must be loaded, with the device current.
pub(super) unsafe fn kernel(cuda: &impl Calls, module: Raw, name: &CStr) -> Result<RawKernel> {
    // SAFETY: the contract is the same.
    let find = |out| unsafe { cuda.module_function(out, module, name.as_ptr()) };
    output(null_mut(), find).map(RawKernel::from_ptr)
}

#[derive(Clone, Copy)]
pub(super) struct Movers {
    pub module: RawModule,
    /// Whether they begin with a wait for the kernels that they follow.
    pub wait: bool,
    fill: RawKernel,
    copy: RawKernel,
    write: RawKernel,
}

impl Movers {
    /// The device must be current. With `few_blocks`, they are made to start early.
    pub unsafe fn load(
        cuda: &impl Calls,
        few_blocks: Option<u32>,
        load: impl FnOnce(&Image) -> Result<Raw>,
    ) -> Result<Self> {
        let image = Image::parse(include_bytes!("movers.ptx"))?;
        let early = few_blocks.and_then(|few| Program::new(&image)?.starting_early(few, None));
        let early = early.filter(|(_, waiting)| waiting.len() == image.kernels().len());
        let module = load(early.as_ref().map_or(&image, |(early, _)| early))?;
        // SAFETY: the module is loaded, and nothing has used it if it is unloaded again.
        unsafe {
            let find = || {
                Ok(Self {
                    module: RawModule::from_ptr(module),
                    wait: early.is_some(),
                    fill: kernel(cuda, module, c"gpu_core_fill")?,
                    copy: kernel(cuda, module, c"gpu_core_copy")?,
                    write: kernel(cuda, module, c"gpu_core_write")?,
                })
            };
            find().inspect_err(|_: &Error| drop(cuda.module_unload(module)))
        }
    }

    /// Whether a launch can do what the command does.
    pub fn take(command: &Command<'_>) -> bool {
        match command {
            Command::Copy(copy) => copy.direction == Direction::DeviceToDevice && !copy.is_special,
            Command::Call(_) => false,
            _ => true,
        }
    }

    /// Gives `work` a launch that does what the command does.
    pub fn with_launch<T>(
        &self,
        command: &Command<'_>,
        work: impl FnOnce(&Launch<'_>) -> Result<T>,
    ) -> Result<T> {
        if let Command::Launch(launch) = command {
            return work(launch);
        }
        let mut words = [0u64; 2 + LONGEST_WRITE / 8];
        let (kernel, packed, span) = match *command {
            Command::Fill(fill) => {
                words[..3].copy_from_slice(&[fill.to, fill.bytes as u64, fill.value.into()]);
                (self.fill, 17, fill.to % BYTES_PER_THREAD + words[1])
            }
            Command::Copy(copy) if Self::take(command) => {
                words[..3].copy_from_slice(&[copy.to, copy.from, copy.bytes as u64]);
                (self.copy, 24, words[2])
            }
            Command::Write(to, bytes) => {
                words[..2].copy_from_slice(&[to, bytes.len() as u64]);
                bytemuck::cast_slice_mut(&mut words[2..])[..bytes.len()].copy_from_slice(bytes);
                (self.write, size_of_val(&words), 1)
            }
            _ => return Err(Error::unsupported("this command as a kernel")),
        };
        let blocks = span.div_ceil(BYTES_PER_THREAD * u64::from(BLOCK));
        let blocks = i32::try_from(blocks).map_err(|_| Error::unsupported("ranges this long"))?;
        let args = [0, 1, 2].map(|word| words.as_ptr().wrapping_add(word).cast());
        let packed = &bytemuck::cast_slice(&words)[..packed];
        work(&linear(kernel, [blocks as u32, BLOCK], packed, &args))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Patcher {
    pub module: RawModule,
    pub kernel: RawKernel,
    pub movers: Movers,
    /// Whether a patch that fails is let pass, where it would otherwise end the context.
    pub on_trial: bool,
}

impl Patcher {
    /// Gives `work` the launch that applies a table's first entries.
    pub fn with_patch<T>(
        &self,
        table: &Table,
        entries: usize,
        work: impl FnOnce(&Launch<'_>) -> T,
    ) -> T {
        let on_trial = u32::from(self.on_trial);
        let args = [table.as_ptr().cast(), (&raw const on_trial).cast()];
        work(&linear(self.kernel, [entries as u32, 32], &[], &args))
    }
}

fn linear<'a>(
    kernel: RawKernel,
    [blocks, threads]: [u32; 2],
    packed: &'a [u8],
    args: &'a [*const c_void],
) -> Launch<'a> {
    Launch {
        kernel,
        grid: [blocks, 1, 1],
        block: [threads, 1, 1],
        cluster: None,
        cooperative: false,
        shared_bytes: 0,
        params: &[],
        packed,
        args,
    }
}
