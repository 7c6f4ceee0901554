//! What each call computes, and its order among other work.

use std::fmt::Debug;

use gpu_collectives::{Communicator, Element, Group, Reduction};
use gpu_core::{Buffer, Device, LaunchConfig, Result, Stream};
use gpu_testkit::{device, skip};
use half::{bf16, f16};

use crate::{LONG, is_real_gpu, join, on_jobs};

const LEN: usize = 37;

#[derive(Debug, Clone, Copy)]
enum Mode {
    Direct,
    Batched,
    Captured,
}

/// Small enough for a product of four to be exact in every type.
fn term(rank: usize, index: usize, round: usize) -> i32 {
    ((rank * 5 + index * index + index / 3 + round) % 3 + 1) as i32
}

/// Makes every call, and checks it against arithmetic on integers. `number` must be exact.
fn check<T: Element + PartialEq + Debug>(
    world: &Communicator,
    stream: &Stream,
    mode: Mode,
    number: fn(f32) -> T,
) -> Result<()> {
    use Reduction::*;
    let (rank, size) = (world.rank(), world.size());
    let (root, next, last) = (size - 1, (rank + 1) % size, (rank + size - 1) % size);
    let [mut own, mut whole, mut gathered, mut placed] =
        [1, size, size, size].map(|n| stream.zeros::<T>(n * LEN).unwrap());
    let mut outs: [Buffer<T>; 10] = std::array::from_fn(|_| stream.zeros(LEN).unwrap());
    let mut graph = None;
    for round in 0..2 {
        let list = |len, value: &dyn Fn(usize) -> f32| {
            Vec::from_iter((0..len).map(|at| number(value(at))))
        };
        let of = |rank| list(LEN, &|at| term(rank, at, round) as f32);
        stream.write(&mut own, &of(rank))?;
        stream.write(
            &mut whole,
            &list(size * LEN, &|at| term(rank, at, round) as f32),
        )?;
        let mut work = || {
            let [reduced @ .., in_place, at_root, spread, share, received] = &mut outs;
            for (out, how) in reduced.iter_mut().zip([Sum, Product, Max, Min, Average]) {
                world.on(stream).all_reduce(out, &own, how)?;
            }
            [&mut *in_place, at_root, spread]
                .into_iter()
                .try_for_each(|x| stream.copy(x, &own))?;
            stream.copy(&mut placed.slice_mut(rank * LEN..(rank + 1) * LEN)?, &own)?;
            world.on(stream).all_reduce_in_place(in_place, Sum)?;
            world.on(stream).reduce(at_root, Sum, root)?;
            world.on(stream).broadcast(spread, root)?;
            world.on(stream).all_gather(&mut gathered, &own)?;
            world.on(stream).all_gather_in_place(&mut placed)?;
            world.on(stream).reduce_scatter(share, &whole, Sum)?;
            let mut group = Group::new();
            group.on(world, stream).send(&own, next)?;
            group.on(world, stream).receive(received, last)?;
            group.queue()
        };
        match mode {
            Mode::Direct => work()?,
            Mode::Batched => stream.batch(work)?,
            Mode::Captured => graph
                .get_or_insert_with(|| stream.capture(work).unwrap())
                .launch(stream)?,
        }
        let terms = |at| (0..size).map(move |rank| term(rank, at, round));
        let sum = |at| terms(at).sum::<i32>() as f32;
        let sums = list(LEN, &sum);
        let expected = [
            sums.clone(),
            list(LEN, &|at| terms(at).product::<i32>() as f32),
            list(LEN, &|at| terms(at).max().unwrap() as f32),
            list(LEN, &|at| terms(at).min().unwrap() as f32),
            list(LEN, &|at| sum(at) / size as f32),
            sums.clone(),
            if rank == root { sums } else { of(rank) },
            of(root),
            list(LEN, &|at| sum(rank * LEN + at)),
            of(last),
        ];
        let context = format!(
            "{} {mode:?}, round {round}, rank {rank}",
            std::any::type_name::<T>()
        );
        for (index, (out, expected)) in outs.iter().zip(expected).enumerate() {
            assert_eq!(stream.download(out)?, expected, "call {index}, {context}");
        }
        let all: Vec<_> = (0..size).flat_map(of).collect();
        assert_eq!(stream.download(&gathered)?, all, "{context}");
        assert_eq!(stream.download(&placed)?, all, "{context}");
    }
    Ok(())
}

fn every_call_is_right(size: usize) {
    on_jobs(size, |job| {
        let (world, stream) = join(&job);
        for mode in [Mode::Direct, Mode::Batched, Mode::Captured] {
            macro_rules! each {
                ($($type:ty),*) => {$(check(&world, &stream, mode, |x| x as $type).unwrap();)*};
            }
            each!(i8, u8, i32, u32, i64, u64, f64);
            check(&world, &stream, mode, |x| x).unwrap();
            check(&world, &stream, mode, f16::from_f32).unwrap();
            check(&world, &stream, mode, bf16::from_f32).unwrap();
        }
    });
}

#[test]
fn every_call_is_right_in_every_type_and_mode_on_two_ranks() {
    every_call_is_right(2);
}

#[test]
fn every_call_is_right_in_every_type_and_mode_on_four_ranks() {
    every_call_is_right(4);
}

#[test]
fn signs_are_kept_apart_and_empty_buffers_pass() {
    on_jobs(2, |job| {
        let (world, stream) = join(&job);
        let own = [-1i64, 1][job.rank()];
        macro_rules! most {
            ($($type:ty: $expected:expr),*) => {$(
                let mut x = stream.upload(&[own as $type]).unwrap();
                world.on(&stream).all_reduce_in_place(&mut x, Reduction::Max).unwrap();
                world.on(&stream).all_reduce_in_place(x.slice_mut(..0).unwrap(), Reduction::Sum).unwrap();
                assert_eq!(stream.download(&x).unwrap(), [$expected]);
            )*};
        }
        most!(i8: 1, u8: u8::MAX, i32: 1, u32: u32::MAX, i64: 1, u64: u64::MAX);
    });
}

#[test]
fn a_call_follows_a_slow_kernel_of_another_stream_and_outlives_its_handles() {
    const SLOW: &str = "__global__ void slow(int* x, int value) {
        for (long long start = clock64(); clock64() - start < 20000000;) {}
        *x = value; }";
    on_jobs(2, |job| {
        let (world, stream) = join(&job);
        let (before, after) = (
            world.device().stream().unwrap(),
            world.device().stream().unwrap(),
        );
        let slow = world
            .device()
            .compile(SLOW)
            .unwrap()
            .kernel("slow")
            .unwrap();
        let (mut x, mut sum) = (
            stream.zeros::<i32>(1).unwrap(),
            stream.zeros::<i32>(1).unwrap(),
        );
        // SAFETY: one thread writes one element.
        unsafe {
            before.launch(
                &slow,
                LaunchConfig::new(1, 1),
                (&mut x, 20 + job.rank() as i32),
            )
        }
        .unwrap();
        world
            .on(&stream)
            .all_reduce(&mut sum, &x, Reduction::Sum)
            .unwrap();
        drop((x, stream, world));
        assert_eq!(after.download(&sum).unwrap(), [41]);
    });
}

#[test]
fn graphs_and_communicators_drop_in_either_order() {
    on_jobs(2, |job| {
        let (world, stream) = join(&job);
        let mut x = stream.upload(&[1u32]).unwrap();
        let mut capture = || {
            stream
                .capture(|| {
                    world
                        .on(&stream)
                        .all_reduce_in_place(&mut x, Reduction::Sum)
                })
                .unwrap()
        };
        let (first, second) = (capture(), capture());
        first.launch(&stream).unwrap();
        drop((first, world));
        let twice = stream
            .capture(|| second.launch(&stream).and(second.launch(&stream)))
            .unwrap();
        drop(second);
        twice.launch(&stream).unwrap();
        drop(twice);
        assert_eq!(stream.download(&x).unwrap(), [8]);
    });
}

#[test]
fn one_thread_drives_a_rank_on_each_device_through_a_group() {
    let backend = device().info().backend;
    let devices = match (backend, Device::count(backend).unwrap()) {
        ("cpu", _) => vec![device(); 3],
        (_, 1) if is_real_gpu() => skip!("it needs two GPUs"),
        (_, count) => Vec::from_iter(
            (0..count).map(|index| Device::open(&format!("{backend}:{index}")).unwrap()),
        ),
    };
    let ranks = Communicator::for_devices(&devices, LONG).unwrap();
    let streams: Vec<_> = devices
        .iter()
        .map(|device| device.stream().unwrap())
        .collect();
    let mut xs: Vec<_> = streams
        .iter()
        .map(|stream| stream.upload(&[3.0f32]).unwrap())
        .collect();
    let mut group = Group::new();
    for ((rank, stream), x) in ranks.iter().zip(&streams).zip(&mut xs) {
        group
            .on(rank, stream)
            .all_reduce_in_place(x, Reduction::Sum)
            .unwrap();
    }
    group.queue().unwrap();
    for (stream, x) in streams.iter().zip(&xs) {
        assert_eq!(stream.download(x).unwrap(), [3.0 * ranks.len() as f32]);
    }
}
