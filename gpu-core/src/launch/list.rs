//! Arguments with their types erased, laid out flat because every launch walks them.
//!
//! These types are public only because hidden methods of public traits name them.

use std::any::{TypeId, type_name};

use gpu_image::{Float, Param, ParamKind};

use crate::Result;
use crate::memory::{Shared, Span};
use crate::order::{Access, Use};

/// What an argument is. Each is one bit, so that a parameter can hold the set that it takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Float = 1,
    Integer = 2,
    /// A `u64` or `usize`, which may be an integer or stand for a pointer.
    Address = 4,
    Buffer = 8,
    Other = 16,
}

/// A value's class, and its type's name for errors.
#[derive(Debug, Clone, Copy)]
pub struct ValueType(pub Class, pub fn() -> &'static str);

impl ValueType {
    #[inline]
    pub fn of<T: 'static>() -> Self {
        macro_rules! is {
            ($($ty:ty),*) => { $(TypeId::of::<T>() == TypeId::of::<$ty>())||* };
        }
        let class = if is!(f32, f64) {
            Class::Float
        } else if is!(u64, usize) {
            Class::Address
        } else if is!(bool, u8, i8, u16, i16, u32, i32, i64, isize, u128, i128) {
            Class::Integer
        } else {
            Class::Other
        };
        Self(class, type_name::<T>)
    }
}

/// By name, which serves every version of the `half` crate. It is worked out when it is compiled.
#[inline(always)]
pub(crate) fn float_of<T>() -> Option<Float> {
    match type_name::<T>() {
        "half::binary16::f16" => Some(Float::F16),
        "half::bfloat::bf16" => Some(Float::Bf16),
        "f32" => Some(Float::F32),
        "f64" => Some(Float::F64),
        _ => None,
    }
}

/// A parameter, as checking and packing need it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slot {
    pub offset: usize,
    pub(super) size: usize,
    /// The [`Class`]es that it takes.
    pub(super) takes: u8,
    /// The [`Float`]s whose buffers it refuses.
    pub(super) refused_floats: u8,
}

impl Slot {
    pub fn new(param: &Param, pointee: Option<Float>) -> Self {
        let refused = match param.kind() {
            ParamKind::Float => &[Class::Integer, Class::Address, Class::Buffer][..],
            ParamKind::Integer => &[Class::Float, Class::Buffer],
            ParamKind::Pointer => &[Class::Float, Class::Integer],
            _ => &[],
        };
        Self {
            offset: param.offset(),
            size: param.size(),
            refused_floats: pointee.map_or(0, |own| 0xf & !(own as u8)),
            takes: refused
                .iter()
                .fold(u8::MAX, |takes, class| takes & !(*class as u8)),
        }
    }

    #[inline]
    pub fn takes(&self, arg: &Arg<'_>) -> bool {
        (self.size == arg.size)
            & (self.takes & arg.ty.0 as u8 != 0)
            & (self.refused_floats & arg.float_bit() == 0)
    }
}

/// A buffer in a list of arguments.
#[derive(Clone, Copy)]
pub struct MemoryArg<'a> {
    pub(crate) span: Span<'a>,
    pub(crate) access: Access,
    /// Its elements, if they are floats.
    pub(crate) float: Option<Float>,
}

#[derive(Clone, Copy)]
pub struct Arg<'a> {
    pub(crate) size: usize,
    pub(crate) ty: ValueType,
    /// Its bytes, if they fit.
    pub(crate) word: [u8; 8],
    /// Its bytes, if they do not.
    large: &'a [u8],
    memory: Option<MemoryArg<'a>>,
}

impl<'a> Arg<'a> {
    #[inline]
    pub(crate) fn value(bytes: &'a [u8], ty: ValueType) -> Self {
        let mut word = [0; 8];
        if let Some(place) = word.get_mut(..bytes.len()) {
            place.copy_from_slice(bytes);
        }
        Self {
            size: bytes.len(),
            ty,
            word,
            large: bytes,
            memory: None,
        }
    }

    #[inline]
    pub(crate) fn memory(memory: MemoryArg<'a>) -> Self {
        Self {
            size: 8,
            ty: ValueType(Class::Buffer, || "buffer"),
            word: memory.span.address().to_ne_bytes(),
            large: &[],
            memory: Some(memory),
        }
    }

    #[inline(always)]
    pub(super) fn float(&self) -> Option<Float> {
        self.memory?.float
    }

    #[inline(always)]
    pub(super) fn float_bit(&self) -> u8 {
        self.float().map_or(0, |float| float as u8)
    }

    #[inline]
    pub(crate) fn device(&self) -> Option<&'a Shared> {
        self.memory.map(|memory| &**memory.span.device())
    }
}

/// The arguments that stand for parameters, then any buffers that the kernel reaches another way.
#[derive(Clone, Copy)]
pub struct ArgList<'a> {
    pub(crate) all: &'a [Arg<'a>],
    pub(crate) passed: usize,
}

impl<'a> ArgList<'a> {
    #[inline]
    pub(crate) fn passed(self) -> &'a [Arg<'a>] {
        &self.all[..self.passed]
    }

    /// A bit for each of the first 64 arguments that is a buffer.
    #[inline(always)]
    pub(crate) fn buffers(self) -> u64 {
        let mut mask = 0;
        for (index, arg) in self.passed().iter().enumerate().take(64) {
            mask |= u64::from(arg.memory.is_some()) << index;
        }
        mask
    }

    pub(crate) fn uses(self) -> impl Iterator<Item = Use<'a>> + Clone {
        self.uses_writing(0)
    }

    /// The buffers in the mask count as written, however they were passed.
    #[inline(always)]
    pub(crate) fn uses_writing(self, written: u64) -> impl Iterator<Item = Use<'a>> + Clone {
        self.all.iter().enumerate().filter_map(
            #[inline(always)]
            move |(index, arg)| {
                let memory = arg.memory?;
                let used = memory
                    .span
                    .used(match index < 64 && written >> index & 1 == 1 {
                        true => Access::Write,
                        false => memory.access,
                    });
                Some(if index < self.passed {
                    used.through(index)
                } else {
                    used
                })
            },
        )
    }

    #[inline(always)]
    pub(crate) fn are_on(self, device: &Shared) -> bool {
        let mut all = true;
        for arg in self.all {
            all &= arg.device().is_none_or(|owner| std::ptr::eq(owner, device));
        }
        all
    }

    /// Refuses a buffer of any other device.
    pub(crate) fn must_be_on(self, device: &Shared) -> Result<()> {
        let mut owners = self
            .all
            .iter()
            .enumerate()
            .filter_map(|(index, arg)| Some((index, arg.device()?)));
        owners.try_for_each(|(index, owner)| {
            device.must_own(owner, format_args!("the buffer of argument {index}"))
        })
    }

    /// Writes each argument, which must have been checked, at its slot's offset.
    ///
    /// Small ones are written as whole words, which is quickest. So `out` needs [`SLACK`] bytes past
    /// the last parameter, and the offsets must rise.
    #[inline(always)]
    pub(crate) fn pack(self, slots: &[Slot], out: &mut [u8]) {
        for (slot, arg) in slots[..self.passed].iter().zip(self.passed()) {
            let place = &mut out[slot.offset..];
            if let Some(word) = place.first_chunk_mut() {
                *word = arg.word;
            }
            if arg.size > 8 {
                place[..arg.size].copy_from_slice(arg.large);
            }
        }
    }
}

pub(crate) const SLACK: usize = 8;

macro_rules! opaque_debug {
    ($($name:ident)*) => {$(
        impl std::fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(stringify!($name))
            }
        }
    )*};
}

opaque_debug!(MemoryArg Arg ArgList);
