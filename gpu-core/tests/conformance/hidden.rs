//! Recurring programs whose dependencies are hidden, against a sequential model.
//! `GPU_TEST_OPERATIONS` makes the test as long as you like.

use gpu_core::{Buffer, Kernel, LaunchConfig, Library, Result, Source, Stream};
use proptest::prelude::*;
use proptest::strategy::ValueTree;

use crate::fixture::{mix, noise};
use crate::model::runner;

const SLOTS: usize = 10;
const LEN: usize = 300;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Kernel(&'static str),
    /// The output is passed by `&`.
    Lent,
    Either,
    InStruct,
    /// Through a pointer that an earlier kernel stored in a buffer, or in a global.
    ToNoted,
    FromNoted,
    ToRemembered,
    Biased,
    /// Through a `__constant__` that the host, or else a slow kernel, has just set.
    Constant,
    /// From one part of a buffer to another, which overlaps the parts that other launches use.
    Within,
    Copy,
    Write,
    Temporary,
}

/// A kind, the slot that it writes, how far on is the one that it reads, a length and a number.
type Op = (Kind, usize, usize, usize, u32);

/// Most of a program can be proved independent, or else the hidden parts would keep it in order.
fn program() -> impl Strategy<Value = Vec<Op>> {
    use Kind::*;
    let hidden = vec![
        InStruct,
        ToNoted,
        FromNoted,
        FromNoted,
        ToRemembered,
        Biased,
        Constant,
        Kernel("called"),
    ];
    let kernels = ["plain", "restricted", "slow", "tuned"].map(Kernel);
    let shown = [
        &kernels[..],
        &kernels,
        &[Lent, Either, Within, Copy, Write, Temporary],
    ]
    .concat();
    let kind = prop_oneof![1 => prop::sample::select(hidden), 8 => prop::sample::select(shown)];
    prop::collection::vec((kind, 0..SLOTS, 1..SLOTS, 1..=LEN, any::<u32>()), 4..100)
}

struct Machine {
    stream: Stream,
    library: Library,
    slots: [Buffer<u32>; SLOTS],
    table: Buffer<u64>,
}

impl Machine {
    fn run(&mut self, (kind, slot, offset, len, k): Op) -> Result<()> {
        let (stream, table) = (&self.stream, &mut self.table);
        let [out, input] = (self.slots.get_disjoint_mut([slot, (slot + offset) % SLOTS])).unwrap();
        let kernel = |name| -> Kernel { self.library.kernel(name).unwrap() };
        let (n, all, one) = (
            len as u32,
            LaunchConfig::linear(len as u32),
            LaunchConfig::new(1, 1),
        );
        // SAFETY: each kernel touches `n` elements of buffers that are this stream's alone.
        unsafe {
            match kind {
                Kind::Kernel(name) => stream.launch(&kernel(name), all, (out, &*input, k, n)),
                Kind::Lent => stream.launch(&kernel("plain"), all, (&*out, &*input, k, n)),
                Kind::Either if k % 2 == 0 => {
                    stream.launch(&kernel("either"), all, (&*out, &*input, k, n))
                }
                Kind::Either => stream.launch(&kernel("either"), all, (&*input, &*out, k, n)),
                Kind::InStruct => {
                    let pair = [out.slice(..)?.address(), input.slice(..)?.address()];
                    stream.launch(&kernel("in_struct"), all, (pair, k, n))
                }
                Kind::ToNoted => {
                    stream.launch(&kernel("note"), one, (&mut *table, &*out))?;
                    stream.launch(&kernel("to_noted"), all, (&*table, &*input, k, n))
                }
                Kind::FromNoted => {
                    stream.launch(&kernel("note"), one, (&mut *table, &*input))?;
                    stream.launch(&kernel("from_noted"), all, (out, &*table, k, n))
                }
                Kind::ToRemembered => {
                    stream.launch(&kernel("remember"), one, (&*out,))?;
                    stream.launch(&kernel("to_remembered"), all, (&*input, k, n))
                }
                Kind::Biased => {
                    stream.launch(&kernel("set_bias"), one, (k,))?;
                    stream.launch(&kernel("biased"), all, (out, &*input, n))
                }
                Kind::Constant => {
                    let mut constant = self.library.global::<u32>("constant")?;
                    match k % 2 {
                        0 => stream.write(&mut constant, &[k]),
                        _ => stream.launch(&kernel("slow_set"), one, (&mut constant, k)),
                    }?;
                    stream.launch(&kernel("with_constant"), all, (out, &*input, n))
                }
                Kind::Within => {
                    let ((from, to), n) = (out.split_at_mut(len)?, len.min(LEN - len) as u32);
                    stream.launch(&kernel("restricted"), all, (to, &from, k, n))
                }
                Kind::Copy => {
                    let (mut to, from) = (out.cast_mut::<u8>()?, input.cast::<u8>()?);
                    stream.copy(
                        &mut to.slice_mut(offset..offset + len)?,
                        &from.slice(slot..slot + len)?,
                    )
                }
                Kind::Write => stream.write(
                    &mut out.slice_mut(..len.div_ceil(5))?,
                    &noise(len.div_ceil(5), k),
                ),
                Kind::Temporary => {
                    let mut temporary = stream.zeros::<u32>(len)?;
                    stream.launch(&kernel("slow"), all, (&mut temporary, &*input, k, n))?;
                    stream.launch(&kernel("restricted"), all, (out, &temporary, 1u32, n))
                }
            }
        }
    }
}

fn on_model(slots: &mut [Vec<u32>; SLOTS], (kind, slot, offset, len, k): Op) {
    let [out, input] = (slots.get_disjoint_mut([slot, (slot + offset) % SLOTS])).unwrap();
    match kind {
        Kind::Within => {
            let (from, to) = out.split_at_mut(len);
            mix(to, from, k);
        }
        Kind::Copy => bytemuck::cast_slice_mut::<_, u8>(out)[offset..][..len]
            .copy_from_slice(&bytemuck::cast_slice(input)[slot..][..len]),
        Kind::Write => out[..len.div_ceil(5)].copy_from_slice(&noise(len.div_ceil(5), k)),
        Kind::Temporary => mix(&mut out[..len], input, k.wrapping_add(1)),
        _ => mix(&mut out[..len], input, k),
    }
}

/// Runs programs until there have been so many operations.
fn run_programs(stream: Stream, library: Library, seed: u64, operations: usize) {
    let mut model: [_; SLOTS] = std::array::from_fn(|slot| noise(LEN, slot as u32));
    let mut machine = Machine {
        slots: model.each_ref().map(|data| stream.upload(data).unwrap()),
        table: stream.zeros(1).unwrap(),
        stream: stream.clone(),
        library,
    };
    let (mut random, mut done) = (runner(seed, 1), 0);
    for number in seed as usize.. {
        if done >= operations {
            return;
        }
        let (program, mut graph) = (program().new_tree(&mut random).unwrap().current(), None);
        let (is_batched, is_captured) = (number % 4 == 1, number % 4 == 3);
        for repeat in 0..16 {
            // Numbers change each time. Later on, lengths do too, and then some buffers.
            let change = if is_captured { 0 } else { repeat };
            let vary = |(index, &(kind, slot, offset, len, k)): (usize, &Op)| -> Op {
                let len = if change > 6 {
                    1 + (len + change * 131) % LEN
                } else {
                    len
                };
                let slot = if change > 11 && index % 5 == 0 {
                    (slot + change) % SLOTS
                } else {
                    slot
                };
                (kind, slot, offset, len, k.wrapping_add(change as u32))
            };
            let ops: Vec<_> = program.iter().enumerate().map(vary).collect();
            let mut work = || ops.iter().try_for_each(|op| machine.run(*op));
            match (is_batched, is_captured) {
                (true, _) => stream.batch(work),
                (_, true) => {
                    (graph.get_or_insert_with(|| stream.capture(work).unwrap())).launch(&stream)
                }
                _ => work(),
            }
            .unwrap();
            ops.iter().for_each(|op| on_model(&mut model, *op));
            for (buffer, expected) in machine.slots.iter().zip(&model) {
                let seen = stream.download(buffer).unwrap();
                assert!(
                    seen == *expected,
                    "program {number}, repeat {repeat}: {ops:?}"
                );
            }
            done += ops.len();
        }
    }
}

#[test]
fn recurring_programs_with_hidden_dependencies_match_a_sequential_model() {
    // Direct launches start early only on a device's sole stream.
    if gpu_testkit::ran_in_child() {
        return;
    }
    let (device, source) = (
        gpu_testkit::device(),
        Source::new(include_str!("hidden.cu")),
    );
    let operations = std::env::var("GPU_TEST_OPERATIONS").map_or(6000, |it| it.parse().unwrap());
    let threads = (operations / 100_000_usize).clamp(1, 8);
    // Each thread has globals of its own.
    let libraries = (0..threads).map(|_| gpu_testkit::compile(&device, &source));
    let Some(libraries) = libraries.collect::<Option<Vec<_>>>() else {
        return;
    };
    std::thread::scope(|scope| {
        for (library, seed) in libraries.into_iter().zip(0..) {
            let stream = device.stream().unwrap();
            scope.spawn(move || run_programs(stream, library, seed, operations.div_ceil(threads)));
        }
    });
}

#[test]
fn another_stream_waits_for_a_kernel_that_writes_what_it_was_lent_to_read() {
    let f = fixture!();
    if f.device.info().backend != "cuda" {
        gpu_testkit::skip!("the proof needs PTX");
    }
    let (input, out) = (f.stream.upload(&noise(9, 1)).unwrap(), f.poisoned(9));
    let (other, args) = (f.other(), (&out, &input, 9u32, 20 * crate::fixture::DAWDLE));
    f.stream.synchronize().unwrap();
    // SAFETY: one thread touches nine elements of each, and nothing else uses `out` meanwhile.
    unsafe {
        f.stream
            .launch(&f.kernel("late_copy"), LaunchConfig::new(1, 1), args)
    }
    .unwrap();
    assert_eq!(other.get(&out), noise(9, 1));
}
