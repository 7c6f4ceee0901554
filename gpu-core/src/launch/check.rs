//! Checking a launch against the kernel's signature and the device's limits.

use std::sync::atomic::Ordering::Acquire;

use gpu_image::Param;

use super::config::{LaunchConfig, Threads};
use super::kernel::Loaded;
use super::list::{Arg, ArgList, Class, ValueType};
use crate::memory::Shared;
use crate::queue::Shape;
use crate::{Error, Result};

const AXES: [&str; 3] = ["x", "y", "z"];

macro_rules! refuse {
    ($($message:tt)*) => {
        return Err(Error::invalid(format!($($message)*)))
    };
}

/// The shape, if it is one-dimensional and well within every limit.
#[inline(always)]
pub(super) fn plain_shape(kernel: &Loaded, config: &LaunchConfig) -> Option<Shape> {
    let plain = config.cluster.is_none() && !config.cooperative && config.shared_bytes == Some(0);
    let [most_blocks, most_threads] = kernel.roomy;
    let (blocks, block) = match config.threads {
        Threads::AtLeast {
            threads: Some(threads @ ..=0xffff_ffff),
            block,
        } => {
            let block = block.unwrap_or(kernel.limits.preferred_block);
            ((threads as u32).div_ceil(block.max(1)), block)
        }
        Threads::Exactly {
            grid: [blocks, 1, 1],
            block: [block, 1, 1],
        } => (blocks, block),
        _ => (0, 0),
    };
    (plain && (1..=most_blocks).contains(&blocks) && (1..=most_threads).contains(&block)).then_some(
        Shape {
            grid: [blocks, 1, 1],
            block: [block, 1, 1],
            cluster: None,
            cooperative: false,
            shared_bytes: 0,
        },
    )
}

/// Works out any shape. `None` means an empty grid.
pub(super) fn shape(kernel: &Loaded, config: &LaunchConfig) -> Result<Option<Shape>> {
    let (limits, own) = (&kernel.module.device.info.limits, kernel.limits);
    let required = kernel.code.info.required_block();
    let (grid, block) = match config.threads {
        Threads::Exactly { grid, block } => (grid.map(u64::from), block),
        Threads::AtLeast { threads: None, .. } => {
            refuse!("the number of threads is negative, or does not fit 64 bits")
        }
        Threads::AtLeast {
            threads: Some(threads),
            block: Some(block),
        } => ([threads.div_ceil(block.max(1).into()), 1, 1], [block, 1, 1]),
        Threads::AtLeast {
            threads: Some(threads),
            block: None,
        } => {
            let mut block = required.unwrap_or([own.preferred_block, 1, 1]);
            if required.is_none() && threads > u64::from(block[0]) * u64::from(limits.grid[0]) {
                block[0] = own.threads_per_block.min(limits.block[0]);
            }
            ([threads.div_ceil(block[0].max(1).into()), 1, 1], block)
        }
    };
    if grid.contains(&0) {
        return Ok(None);
    }
    for (axis, name) in AXES.iter().enumerate() {
        let (blocks, size) = (grid[axis], block[axis]);
        if size == 0 || size > limits.block[axis] {
            refuse!(
                "block.{name} is {size}, but must be from 1 to {}",
                limits.block[axis]
            );
        }
        if blocks > limits.grid[axis].into() {
            refuse!(
                "grid.{name} is {blocks}, but the device's limit is {}",
                limits.grid[axis]
            );
        }
        let threads = blocks * u64::from(size);
        if threads > limits.threads_per_axis {
            refuse!(
                "axis {name} has {threads} threads ({blocks} blocks of {size}), but the device's limit is {}",
                limits.threads_per_axis
            );
        }
    }
    let threads = block
        .iter()
        .fold(1u64, |product, size| product.saturating_mul((*size).into()));
    if threads > own.threads_per_block.into() {
        let whose = if own.threads_per_block < limits.threads_per_block {
            "kernel"
        } else {
            "device"
        };
        refuse!(
            "the block has {threads} threads, but the {whose}'s limit is {}",
            own.threads_per_block
        );
    }
    if let Some(required) = required.filter(|required| *required != block) {
        refuse!("the block is {block:?}, but the kernel was compiled for exactly {required:?}");
    }
    let Some(dynamic) = config.shared_bytes else {
        refuse!("the size of shared memory is negative, or does not fit 64 bits")
    };
    let room = limits.shared_bytes.saturating_sub(own.static_shared_bytes);
    if dynamic > room.into() {
        refuse!(
            "{dynamic} bytes of dynamic shared memory were asked for, but the limit is {room} (the device's {}, less the kernel's own {})",
            limits.shared_bytes,
            own.static_shared_bytes
        );
    }
    let grid = grid.map(|blocks| blocks as u32);
    if let Some(blocks) = config.cluster {
        cluster(&kernel.module.device, grid, blocks)?;
    }
    if config.cooperative {
        let most = kernel.cooperative_blocks(threads as u32, dynamic as u32)?;
        let blocks: u128 = grid.into_iter().map(u128::from).product();
        if blocks > most.into() {
            refuse!(
                "the grid has {blocks} blocks, but a cooperative launch can have at most {most} of {threads} threads"
            );
        }
    }
    Ok(Some(Shape {
        grid,
        block,
        cluster: config.cluster,
        cooperative: config.cooperative,
        shared_bytes: dynamic as u32,
    }))
}

fn cluster(device: &Shared, grid: [u32; 3], cluster: [u32; 3]) -> Result<()> {
    if !device.queues.runtime.abilities.clusters {
        return Err(Error::unsupported(format_args!("clusters on {device}")));
    }
    match (0..3).find(|axis| !grid[*axis].is_multiple_of(cluster[*axis])) {
        Some(axis) => refuse!(
            "grid.{0} is {1}, which is not a multiple of cluster.{0}, {2}",
            AXES[axis],
            grid[axis],
            cluster[axis]
        ),
        None => Ok(()),
    }
}

pub(super) fn module(kernel: &Loaded) -> Result<()> {
    if (kernel.module.shmem_ready.as_ref()).is_some_and(|ready| !ready.load(Acquire)) {
        refuse!(
            "it calls a SHMEM library, which has not initialised its module, or has ended: see `Shmem::initialise`"
        );
    }
    Ok(())
}

pub(super) fn arguments(kernel: &Loaded, args: ArgList<'_>) -> Result<()> {
    let slots = &kernel.slots;
    let mut pairs = slots.iter().zip(args.passed());
    if slots.len() == args.passed
        && pairs.all(|(slot, arg)| slot.takes(arg))
        && args.are_on(&kernel.module.device)
    {
        Ok(())
    } else {
        explain(kernel, args)
    }
}

#[cold]
fn explain(kernel: &Loaded, args: ArgList<'_>) -> Result<()> {
    let (params, count) = (&kernel.code.params, args.passed);
    if count != params.len() {
        refuse!(
            "it takes {} argument(s), but {count} were given; its signature is {}",
            params.len(),
            kernel.code.info
        );
    }
    for (index, (param, arg)) in params.iter().zip(args.passed()).enumerate() {
        if kernel.slots[index].takes(arg) {
            continue;
        }
        let (info, image) = (&kernel.code.info, &kernel.module.image);
        let name =
            (image.param_name(info, index)).map_or(String::new(), |name| format!(", `{name}`,"));
        if let (Some(wanted), Some(given)) = (info.pointee(index), arg.float()) {
            refuse!(
                "parameter {index}{name} points to {wanted}, but the argument is a buffer of {given}; `cast` it if that is meant"
            );
        }
        refuse!(
            "parameter {index}{name} is {}, but the argument is {}",
            parameter(param),
            argument(arg)
        );
    }
    args.must_be_on(&kernel.module.device)
}

fn sized(bytes: usize) -> String {
    let vowel = bytes.to_string().starts_with('8') || matches!(bytes, 11 | 18);
    format!("{} {bytes}-byte", if vowel { "an" } else { "a" })
}

fn parameter(param: &Param) -> String {
    format!("{} {}", sized(param.size()), param.kind())
}

fn argument(arg: &Arg<'_>) -> String {
    match arg.ty {
        ValueType(Class::Buffer, _) => "a buffer (an 8-byte pointer)".to_owned(),
        ValueType(_, name) => format!("{} {}", sized(arg.size), name()),
    }
}
