//! The usual kind of signature: a few arguments of 1, 2, 4 or 8 bytes, each aligned to its size.
//!
//! For a tuple, the compiler works out all of this but the values. Checking such arguments is then
//! two comparisons, and packing them is a store each, on the stack.

use std::ffi::c_void;

use super::list::{ArgList, Slot};

/// Each takes four bits of a `u64`.
const MOST: usize = 16;

/// A kernel's parameters, if they are of this kind.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Outline {
    sizes: u64,
    refused_classes: u64,
    refused_floats: u64,
}

impl Outline {
    /// No list of arguments has these sizes.
    const OTHER: Self = Self {
        sizes: u64::MAX,
        refused_classes: 0,
        refused_floats: 0,
    };

    pub fn new(slots: &[Slot]) -> Self {
        let (mut sizes, mut refused_classes, mut refused_floats, mut end) = (0, 0, 0, 0usize);
        for (index, slot) in slots.iter().enumerate() {
            if !is_word(index, slot.size) || slot.offset != end.next_multiple_of(slot.size) {
                return Self::OTHER;
            }
            sizes |= (slot.size as u64) << (4 * index);
            refused_classes |= u64::from(!slot.takes & 0xf) << (4 * index);
            refused_floats |= u64::from(slot.refused_floats) << (4 * index);
            end = slot.offset + slot.size;
        }
        Self {
            sizes,
            refused_classes,
            refused_floats,
        }
    }

    /// True only if every slot takes its argument.
    #[inline(always)]
    pub fn takes(self, args: ArgList<'_>) -> bool {
        let (mut sizes, mut classes, mut floats) = (0, 0, 0);
        for (index, arg) in args.passed().iter().enumerate() {
            if !is_word(index, arg.size) {
                return false;
            }
            sizes |= (arg.size as u64) << (4 * index);
            classes |= (arg.ty.0 as u64 & 0xf) << (4 * index);
            floats |= u64::from(arg.float_bit()) << (4 * index);
        }
        sizes == self.sizes
            && (classes & self.refused_classes) | (floats & self.refused_floats) == 0
    }
}

#[inline(always)]
fn is_word(index: usize, size: usize) -> bool {
    index < MOST && matches!(size, 1 | 2 | 4 | 8)
}

/// Room for such arguments.
#[repr(C, align(16))]
pub(super) struct Frame {
    pointers: [*const c_void; MOST],
    bytes: [u8; 8 * MOST],
}

impl Frame {
    pub const EMPTY: Self = Self {
        pointers: [std::ptr::null(); MOST],
        bytes: [0; 8 * MOST],
    };

    /// Lays out arguments that an [`Outline`] has taken. Returns them, and the address of each.
    #[inline(always)]
    pub fn pack(&mut self, args: ArgList<'_>) -> (&[u8], &[*const c_void]) {
        let (mut offsets, mut end) = ([0; MOST], 0usize);
        for (offset, arg) in offsets.iter_mut().zip(args.passed()) {
            *offset = end.next_multiple_of(arg.size);
            // The word's spare bytes are zeros, and the next argument overwrites them.
            self.bytes[*offset..][..8].copy_from_slice(&arg.word);
            end = *offset + arg.size;
        }
        let (bytes, pointers) = (&self.bytes[..end], &mut self.pointers[..args.passed]);
        for (pointer, offset) in pointers.iter_mut().zip(offsets) {
            *pointer = bytes.as_ptr().wrapping_add(offset).cast();
        }
        (bytes, pointers)
    }
}

#[cfg(test)]
mod tests {
    use gpu_image::{Param, ParamKind};
    use proptest::prelude::*;

    use super::super::list::{Arg, Class, SLACK, ValueType};
    use super::*;

    const KINDS: [ParamKind; 4] = [
        ParamKind::Unknown,
        ParamKind::Integer,
        ParamKind::Float,
        ParamKind::Pointer,
    ];
    const CLASSES: [Class; 5] = [
        Class::Other,
        Class::Integer,
        Class::Float,
        Class::Buffer,
        Class::Address,
    ];

    /// Mostly a parameter in its natural place, with an argument that suits it.
    fn pair() -> impl Strategy<Value = (usize, usize, usize, usize, Vec<u8>)> {
        let size = prop_oneof![40 => (0..4).prop_map(|power| 1usize << power), 1 => 1..20usize];
        let rarely = |most: usize| prop_oneof![40 => Just(0), 1 => 0..most];
        (size, rarely(9), 0..KINDS.len(), rarely(5), rarely(9)).prop_flat_map(
            |(size, gap, kind, shift, extra)| {
                let value = prop::collection::vec(any::<u8>(), size + extra);
                (
                    Just(size),
                    Just(gap),
                    Just(kind),
                    Just((kind + shift) % CLASSES.len()),
                    value,
                )
            },
        )
    }

    #[test]
    fn words_are_checked_and_packed_as_any_arguments_are() {
        let taken = std::cell::Cell::new(0);
        let case = (
            prop::collection::vec(pair(), 0..19),
            prop_oneof![9 => Just(0usize), 1 => Just(1)],
        );
        let mut runner = proptest::test_runner::TestRunner::deterministic();
        let outcome = runner.run(&case, |(pairs, missing)| {
            let (mut slots, mut all, mut end, mut usual) =
                (Vec::new(), Vec::new(), 0usize, pairs.len() <= 16);
            for (size, gap, kind, class, value) in &pairs {
                let offset = end.next_multiple_of(*size) + gap;
                slots.push(Slot::new(&Param::new(offset, *size, KINDS[*kind]), None));
                all.push(Arg::value(value, ValueType(CLASSES[*class], || "value")));
                usual &= *gap == 0 && [1, 2, 4, 8].contains(size);
                end = offset + size;
            }
            let args = ArgList {
                all: &all,
                passed: all.len().saturating_sub(missing),
            };
            let fits = args.passed == slots.len()
                && slots.iter().zip(&all).all(|(slot, arg)| slot.takes(arg));
            prop_assert_eq!(Outline::new(&slots).takes(args), fits && usual);
            if fits && usual {
                let (mut expected, mut frame) = (vec![0; end + SLACK], Frame::EMPTY);
                args.pack(&slots, &mut expected);
                let (bytes, pointers) = frame.pack(args);
                prop_assert_eq!(bytes, &expected[..end]);
                let offsets = pointers
                    .iter()
                    .map(|pointer| pointer.addr() - bytes.as_ptr().addr());
                prop_assert!(offsets.eq(slots.iter().map(|slot| slot.offset)));
                taken.set(taken.get() + 1);
            }
            Ok(())
        });
        outcome.unwrap();
        assert!(taken.get() > 50);
    }
}
