//! The kernels of `resizable.cu`, and their launches.

use std::ffi::c_void;

use crate::backend::{Command, Fill, Launch, RawKernel, RawModule};
use crate::{Error, Result};

/// The layout is in `resizable.cu`. Every driver lets a kernel take 4 KiB of arguments.
pub(super) type Table = [u64; TABLE_WORDS];
pub(super) const TABLE_WORDS: usize = 510;
const FILL_BLOCK: u32 = 256;
const FILL_BYTES_PER_THREAD: u64 = 16;

pub(super) struct Helpers {
    pub module: RawModule,
    pub patch: RawKernel,
    pub fill: RawKernel,
    /// Whether a patch that fails is let pass, where it would otherwise end the context.
    pub on_trial: bool,
}

impl Helpers {
    /// Gives `work` the launch that applies a table's first entries.
    pub fn with_patch<T>(
        &self,
        table: &Table,
        entries: usize,
        work: impl FnOnce(&Launch<'_>) -> T,
    ) -> T {
        let on_trial = u32::from(self.on_trial);
        let args = [table.as_ptr().cast(), (&raw const on_trial).cast()];
        work(&linear(self.patch, [entries as u32, 32], &[], &args))
    }

    /// Gives `work` a launch that does what the command does.
    pub fn with_launch<T>(
        &self,
        command: &Command<'_>,
        work: impl FnOnce(&Launch<'_>) -> Result<T>,
    ) -> Result<T> {
        let Fill { to, value, bytes } = match command {
            Command::Launch(launch) => return work(launch),
            Command::Fill(fill) => *fill,
            Command::Copy(_) => return Err(Error::unsupported("copies in a resizable graph")),
        };
        let words = [to, bytes as u64, value.into()].map(u64::to_le);
        let args = words.each_ref().map(|word| std::ptr::from_ref(word).cast());
        let span = to % FILL_BYTES_PER_THREAD + bytes as u64;
        let blocks = span.div_ceil(FILL_BYTES_PER_THREAD * u64::from(FILL_BLOCK));
        let blocks = i32::try_from(blocks).map_err(|_| Error::unsupported("fills this long"))?;
        let packed = &bytemuck::bytes_of(&words)[..17];
        work(&linear(
            self.fill,
            [blocks as u32, FILL_BLOCK],
            packed,
            &args,
        ))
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
        shared_bytes: 0,
        params: &[],
        packed,
        args,
    }
}
