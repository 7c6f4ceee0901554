//! Turning untyped arguments into a checked launch.

use bytemuck::pod_read_unaligned as read;
use gpu_core::{Args, Kernel, LaunchConfig, Param, ParamKind, Result, Stream};
use smallvec::SmallVec;

use crate::gpu::Gpu;
use crate::memory::{Region, Share};

/// What the bytes of a value mean. Only a hidden constant of a public trait names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Signed,
    Unsigned,
    Float,
    Other,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Argument<'a> {
    Value(&'a [u8], Class),
    /// With whether it was lent by `&mut`.
    Memory(Region<'a>, bool),
}

/// # Safety
///
/// As for [`Stream::launch`].
pub(crate) unsafe fn launch(
    gpu: &Gpu,
    stream: &Stream,
    kernel: &Kernel,
    config: LaunchConfig,
    given: &[Argument<'_>],
) -> Result<()> {
    let params = kernel.info().params();
    let kind = |index| params.get(index).map(Param::kind);
    // Each word of a value that is an address which we handed out, by argument.
    let mut traced = SmallVec::<[(usize, Share); 8]>::new();
    for (index, argument) in given.iter().enumerate() {
        if let Argument::Value(bytes, class) = argument
            && *class != Class::Float
        {
            let words = bytes.chunks_exact(8).map(read::<u64>);
            let found = words
                .filter(|word| *word >= 1 << 16)
                .filter_map(|word| gpu.trace(word));
            traced.extend(found.map(|share| (index, share)));
        }
    }
    let mut args = Args::new();
    for (index, argument) in given.iter().enumerate() {
        let mut found = traced
            .iter()
            .filter(|(at, _)| *at == index)
            .map(|(_, it)| it.region());
        match *argument {
            Argument::Memory(region, writes) => {
                let is_number = kind(index) == Some(ParamKind::Integer);
                if is_number {
                    args.push(region.address());
                }
                // SAFETY: it was lent by `&mut`.
                let written = writes.then(|| unsafe { region.view_mut() }).transpose()?;
                match (written, is_number) {
                    (Some(view), true) => args.uses(view),
                    (Some(view), false) => args.push(view),
                    (None, true) => args.uses(region.view()?),
                    (None, false) => args.push(region.view()?),
                };
            }
            Argument::Value(bytes, class) => {
                let may_point =
                    matches!(kind(index), Some(ParamKind::Pointer | ParamKind::Unknown));
                match (bytes.len() == 8 && may_point)
                    .then(|| found.next())
                    .flatten()
                {
                    Some(region) => _ = args.push(region.view()?),
                    None => push_value(&mut args, fit(bytes, class, params.get(index)), class),
                }
                for region in found {
                    args.uses(region.view()?);
                }
            }
        }
    }
    // SAFETY: the caller vouches for what the kernel does.
    unsafe { stream.launch(kernel, config, &args) }
}

/// The driver takes only as many bytes as the parameter has, and programs that pass a `usize` for an
/// `int` rely on that. It is allowed where the value survives.
fn fit<'a>(bytes: &'a [u8], class: Class, param: Option<&Param>) -> &'a [u8] {
    let Some((low, high)) = param.and_then(|param| bytes.split_at_checked(param.size())) else {
        return bytes;
    };
    let all_are = |byte| high.iter().all(|it| *it == byte);
    let survives = match class {
        Class::Unsigned => all_are(0),
        Class::Signed => all_are(0) || (all_are(0xff) && low.last() >= Some(&0x80)),
        Class::Float | Class::Other => false,
    };
    if survives && cfg!(target_endian = "little") {
        low
    } else {
        bytes
    }
}

fn push_value(args: &mut Args<'_>, bytes: &[u8], class: Class) {
    match (class, bytes.len()) {
        (Class::Float, 4) => args.push(read::<f32>(bytes)),
        (Class::Float, 8) => args.push(read::<f64>(bytes)),
        (Class::Signed, 4) => args.push(read::<i32>(bytes)),
        (Class::Unsigned, 4) => args.push(read::<u32>(bytes)),
        (Class::Signed | Class::Unsigned, 8) => args.push(read::<u64>(bytes)),
        _ => args.push_bytes(bytes),
    };
}
