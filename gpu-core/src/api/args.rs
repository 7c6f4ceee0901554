//! What can be passed to a kernel.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::{NoUninit, Pod};

use super::view::{AsView, AsViewMut, View, ViewMut};
use crate::launch::{Arg, ArgList, Class, MemoryArg, ValueType, float_of};
use crate::order::Access;

/// One argument of a kernel:
///
/// - `&buffer` or a [`View`], for a pointer that the kernel only reads through;
/// - `&mut buffer` or a [`ViewMut`], for a pointer that it writes through;
/// - any [`Pod`] value, structs included, or a `bool`. A `u64` may stand for a pointer.
///
/// The parameter `M` only keeps these cases apart, and is always inferred.
///
/// A host slice is not an argument, and one buffer cannot be both written and read:
///
/// ```compile_fail,E0277
/// # fn f(stream: gpu_core::Stream, kernel: gpu_core::Kernel, config: gpu_core::LaunchConfig) {
/// unsafe { stream.launch(&kernel, config, (&[1.0f32, 2.0][..], 2u32)) };
/// # }
/// ```
///
/// ```compile_fail,E0502
/// # fn f(stream: gpu_core::Stream, kernel: gpu_core::Kernel, config: gpu_core::LaunchConfig, mut x: gpu_core::Buffer<f32>) {
/// unsafe { stream.launch(&kernel, config, (&mut x, &x)) };
/// # }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "pass `&buffer`, `&mut buffer`, a view, or a `bytemuck::Pod` value"
)]
pub trait KernelArg<'a, M> {
    #[doc(hidden)]
    fn lend(&mut self) -> Arg<'_>;

    #[doc(hidden)]
    fn store(self, values: &mut Vec<u8>) -> Stored<'a>;
}

/// A [`KernelArg`] that is memory with elements of `T`: `&buffer`, `&mut buffer` or a view.
#[diagnostic::on_unimplemented(message = "`{Self}` is not `&buffer`, `&mut buffer` or a view")]
pub trait BufferArg<'a, T> {
    #[doc(hidden)]
    fn into_memory(self) -> MemoryArg<'a>;
}

/// Memory with elements of `T` to read: `&buffer` or a [`View`].
///
/// ```
/// fn count<'a>(x: impl gpu_core::Input<'a, f32>) -> usize {
///     x.into_view().len()
/// }
/// let x = gpu_core::Device::open("cpu")?.stream()?.zeros(4)?;
/// assert_eq!([count(&x), count(x.slice(1..)?)], [4, 3]);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `&buffer` or a view, with elements of `{T}`"
)]
pub trait Input<'a, T> {
    /// All of it.
    fn into_view(self) -> View<'a, T>;
}

/// Like [`Input`], for memory to write: `&mut buffer` or a [`ViewMut`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `&mut buffer` or a mutable view, with elements of `{T}`"
)]
pub trait Output<'a, T> {
    /// All of it.
    fn into_view_mut(self) -> ViewMut<'a, T>;
}

impl<'a, 'b: 'a, T: Pod, B: AsView<T> + ?Sized> Input<'a, T> for &'b B {
    #[inline]
    fn into_view(self) -> View<'a, T> {
        self.as_view()
    }
}

impl<'a, 'b: 'a, T: Pod> Input<'a, T> for View<'b, T> {
    #[inline]
    fn into_view(self) -> View<'a, T> {
        self
    }
}

impl<'a, 'b: 'a, T: Pod> Input<'a, T> for ViewMut<'b, T> {
    #[inline]
    fn into_view(self) -> View<'a, T> {
        self.0
    }
}

impl<'a, 'b: 'a, T: Pod, B: AsViewMut<T> + ?Sized> Output<'a, T> for &'b mut B {
    #[inline]
    fn into_view_mut(self) -> ViewMut<'a, T> {
        self.as_view_mut()
    }
}

impl<'a, 'b: 'a, T: Pod> Output<'a, T> for ViewMut<'b, T> {
    #[inline]
    fn into_view_mut(self) -> ViewMut<'a, T> {
        self
    }
}

/// All the arguments of a kernel: a tuple of up to 40 [`KernelArg`]s, or a reference to an [`Args`]. A single
/// argument is written `(argument,)`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of kernel arguments",
    note = "pass a tuple of `&buffer`, `&mut buffer` and `Pod` values, such as `(&mut out,)`, or `&args`"
)]
pub trait KernelArgs<M> {
    #[doc(hidden)]
    fn with_list<R>(&mut self, work: impl FnOnce(ArgList<'_>) -> R) -> R;
}

/// An entry of an [`Args`], whose values' bytes are kept side by side. No other crate can name it,
/// and so none can implement these traits.
#[derive(Debug)]
pub enum Stored<'a> {
    Value(std::ops::Range<usize>, ValueType),
    Memory(MemoryArg<'a>),
}

/// Markers that keep the blanket implementations apart.
#[derive(Debug)]
pub struct Value<T>(PhantomData<T>);
#[derive(Debug)]
pub struct Memory<T>(PhantomData<T>);
#[derive(Debug)]
pub struct Flag;
#[derive(Debug)]
pub struct Built;

#[inline]
fn lend_value<T: NoUninit>(value: &T) -> Arg<'_> {
    Arg::value(bytemuck::bytes_of(value), ValueType::of::<T>())
}

fn store_value<'a, T: NoUninit>(value: T, values: &mut Vec<u8>) -> Stored<'a> {
    let start = values.len();
    values.extend_from_slice(bytemuck::bytes_of(&value));
    Stored::Value(start..values.len(), ValueType::of::<T>())
}

#[doc(hidden)]
impl<'a, T: Pod> KernelArg<'a, Value<T>> for T {
    #[inline]
    fn lend(&mut self) -> Arg<'_> {
        lend_value(self)
    }

    fn store(self, values: &mut Vec<u8>) -> Stored<'a> {
        store_value(self, values)
    }
}

#[doc(hidden)]
impl<'a> KernelArg<'a, Flag> for bool {
    fn lend(&mut self) -> Arg<'_> {
        lend_value(self)
    }

    fn store(self, values: &mut Vec<u8>) -> Stored<'a> {
        store_value(self, values)
    }
}

macro_rules! memory_args {
    ($(impl[$($generics:tt)*] $ty:ty: $access:ident, |$this:ident| $lent:expr, $stored:expr;)*) => {$(
        impl<'a, 'b: 'a, T: Pod, $($generics)*> BufferArg<'a, T> for $ty {
            fn into_memory(self) -> MemoryArg<'a> {
                let $this = self;
                MemoryArg { span: $stored.span, access: Access::$access, float: float_of::<T>() }
            }
        }

        #[doc(hidden)]
        impl<'a, 'b: 'a, T: Pod, $($generics)*> KernelArg<'a, Memory<T>> for $ty {
            #[inline]
            fn lend(&mut self) -> Arg<'_> {
                let $this = self;
                Arg::memory(MemoryArg { span: $lent.span, access: Access::$access, float: float_of::<T>() })
            }

            fn store(self, _: &mut Vec<u8>) -> Stored<'a> {
                Stored::Memory(self.into_memory())
            }
        }
    )*};
}

memory_args! {
    impl[B: AsView<T> + ?Sized] &'b B: Read, |buffer| B::as_view(*buffer), B::as_view(buffer);
    impl[B: AsViewMut<T> + ?Sized] &'b mut B: Write, |buffer| B::as_view_mut(*buffer).0, B::as_view_mut(buffer).0;
    impl[] View<'b, T>: Read, |view| view, view;
    impl[] ViewMut<'b, T>: Write, |view| view.0, view.0;
}

macro_rules! tuples {
    () => {
        impl KernelArgs<()> for () {
            fn with_list<R>(&mut self, work: impl FnOnce(ArgList<'_>) -> R) -> R {
                work(ArgList { all: &[], passed: 0 })
            }
        }
    };
    ($head:ident $head_marker:ident $($arg:ident $marker:ident)*) => {
        #[doc(hidden)]
        impl<'a, $head_marker, $head: KernelArg<'a, $head_marker>, $($marker, $arg: KernelArg<'a, $marker>),*> KernelArgs<($head_marker, $($marker),*)> for ($head, $($arg),*) {
            #[inline(always)]
            #[allow(non_snake_case)]
            fn with_list<R>(&mut self, work: impl FnOnce(ArgList<'_>) -> R) -> R {
                let ($head, $($arg),*) = self;
                let all = [<$head>::lend($head), $(<$arg>::lend($arg)),*];
                work(ArgList { all: &all, passed: all.len() })
            }
        }
        tuples!($($arg $marker)*);
    };
}

tuples! {
    A0 M0 A1 M1 A2 M2 A3 M3 A4 M4 A5 M5 A6 M6 A7 M7 A8 M8 A9 M9
    B0 N0 B1 N1 B2 N2 B3 N3 B4 N4 B5 N5 B6 N6 B7 N7 B8 N8 B9 N9
    C0 O0 C1 O1 C2 O2 C3 O3 C4 O4 C5 O5 C6 O6 C7 O7 C8 O8 C9 O9
    D0 P0 D1 P1 D2 P2 D3 P3 D4 P4 D5 P5 D6 P6 D7 P7 D8 P8 D9 P9
}

/// Arguments that are put together at run time. They are checked like a tuple's.
///
/// ```
/// # use gpu_core::{Args, Device, LaunchConfig};
/// # let device = Device::open("cpu")?;
/// # let stream = device.stream()?;
/// let sum = device.compile("__global__ void sum(int* out, int a, int b) { *out = a + b; }")?.kernel("sum")?;
/// let mut out = stream.alloc::<i32>(1)?;
/// let mut args = Args::new();
/// args.push(&mut out);
/// for term in [40, 2] {
///     args.push(term);
/// }
/// // SAFETY: one thread writes one element.
/// unsafe { stream.launch(&sum, LaunchConfig::new(1, 1), &args)? };
/// assert_eq!(stream.download(&out)?, [42]);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Default)]
pub struct Args<'a> {
    entries: Vec<Stored<'a>>,
    declared: Vec<MemoryArg<'a>>,
    values: Vec<u8>,
}

impl<'a> Args<'a> {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the next argument.
    pub fn push<M>(&mut self, arg: impl KernelArg<'a, M>) -> &mut Self {
        self.entries.push(arg.store(&mut self.values));
        self
    }

    /// Adds the next argument as plain bytes, of which only the size is checked.
    pub fn push_bytes(&mut self, bytes: &[u8]) -> &mut Self {
        let start = self.values.len();
        self.values.extend_from_slice(bytes);
        self.entries.push(Stored::Value(
            start..self.values.len(),
            ValueType(Class::Other, || "value"),
        ));
        self
    }

    /// Declares a buffer that the kernel reaches through a pointer in a struct, a global or another
    /// buffer. It takes no parameter's place, but is ordered and kept alive like an argument. Pass
    /// `&buffer` or `&mut buffer`.
    pub fn uses<T>(&mut self, buffer: impl BufferArg<'a, T>) -> &mut Self {
        self.declared.push(buffer.into_memory());
        self
    }

    /// Empties the list, and keeps its capacity.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.declared.clear();
        self.values.clear();
    }
}

impl fmt::Debug for Args<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Args({} entries)", self.entries.len())
    }
}

#[doc(hidden)]
impl<'a, A: std::ops::Deref<Target = Args<'a>>> KernelArgs<Built> for A {
    fn with_list<R>(&mut self, work: impl FnOnce(ArgList<'_>) -> R) -> R {
        let passed = self.entries.iter().map(|entry| match entry {
            Stored::Value(bytes, ty) => Arg::value(&self.values[bytes.clone()], *ty),
            Stored::Memory(memory) => Arg::memory(*memory),
        });
        // Room for more arguments than real kernels take, so that a launch allocates nothing.
        let mut all = smallvec::SmallVec::<[Arg<'_>; 64]>::new();
        all.extend(passed.chain(self.declared.iter().copied().map(Arg::memory)));
        work(ArgList {
            all: &all,
            passed: self.entries.len(),
        })
    }
}
