//! What is dropped is given back, soon and without a wait. Each test has a process to itself.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use gpu_core::{LaunchConfig, Source, Stream};
use gpu_testkit::{block_on, ran_in_child, skip};

use crate::fixture::{
    Fixture, GLOBALS, MIB, is_hardware, noise, ramp, ran_in_child_with_a_pool, resident_bytes,
};

/// It gives up after ten seconds or so, and says so.
const GATE: &str = "__global__ void gate(volatile unsigned* state) {
    for (long long end = clock64() + 15000000000; *state == 0;) if (clock64() > end) *state = 2;
}";

type Work<'a> = dyn FnMut(&dyn Fn(&str)) + 'a;

/// Calls `work` while a kernel runs on the stream, and lends it a check that the kernel runs still.
fn during_a_kernel(f: &Fixture) -> Option<impl FnOnce(&Stream, &mut Work<'_>)> {
    if gpu_testkit::lane() == "offload24-host" {
        gpu_testkit::report_skip("this device finishes a launch before it returns");
        return None;
    }
    let gate = gpu_testkit::compile(&f.device, &Source::new(GATE))?;
    let (gate, mut state) = (
        gate.kernel("gate").unwrap(),
        f.device.pinned::<u32>(1).unwrap(),
    );
    Some(move |stream: &Stream, work: &mut Work<'_>| {
        // SAFETY: the kernel polls one element, which the host touches atomically.
        let flag = unsafe {
            (stream.launch(&gate, LaunchConfig::new(1, 1), (&mut state,))).unwrap();
            AtomicU32::from_ptr(state.host_ptr())
        };
        work(&|what| assert_eq!(flag.load(SeqCst), 0, "{what} waited for the kernel"));
        flag.store(1, SeqCst);
    })
}

#[test]
fn letting_go_reading_and_replaying_do_not_wait_for_an_unrelated_kernel() {
    if ran_in_child() {
        return;
    }
    let f = fixture!();
    let Some(during) = during_a_kernel(&f) else {
        return;
    };
    let mut unused = Some((
        f.device.compile(GLOBALS).unwrap(),
        f.device.pinned::<u8>(MIB).unwrap(),
    ));
    let (other, mut host, mut out) = (f.other(), f.device.pinned::<u32>(9).unwrap(), f.poisoned(9));
    let graph = other.stream.capture(|| other.ramp(&mut out, 2)).unwrap();
    let (mut input, data) = (f.stream.zeros(MIB).unwrap(), noise(MIB, 1));
    let _reader = f
        .stream
        .capture(|| f.mix(&mut f.stream.zeros(1)?, &input, 0));
    assert_eq!(other.get(&out).len(), 9);
    f.stream
        .copy(&mut host, &f.stream.upload(&ramp(9, 1)).unwrap())
        .unwrap();
    std::thread::scope(|scope| {
        let mut upload = Some(|| f.stream.write(&mut input, &data).unwrap());
        during(&f.stream, &mut |did_not_wait| {
            drop(unused.take());
            did_not_wait("a drop");
            assert_eq!(*host.read().unwrap(), ramp(9, 1));
            did_not_wait("a read");
            if gpu_testkit::lane() == "hip7" {
                skip!("while a thread waits for one stream, this HIP holds up work on another");
            }
            scope.spawn(upload.take().unwrap());
            // Time for the upload to start waiting for the kernel.
            std::thread::sleep(std::time::Duration::from_millis(50));
            graph.launch(&other.stream).unwrap();
            did_not_wait("queueing a replay");
            assert_eq!(other.get(&out), ramp(9, 2));
            did_not_wait("a replay");
        });
    });
}

#[test]
fn streams_and_event_futures_that_are_gone_leave_no_threads() {
    if ran_in_child() {
        return;
    }
    let f = fixture!();
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let (before, mut out) = (threads(), f.poisoned(8));
    let streams: Vec<_> = (0..1000).map(|_| f.other()).collect();
    streams
        .iter()
        .for_each(|own| own.ramp(&mut out, 1).unwrap());
    drop(streams);
    f.late_copy(&mut out, &f.poisoned(8));
    let event = f.stream.record().unwrap();
    let futures: Vec<_> = (0..2000).map(|_| event.completion()).collect();
    futures
        .into_iter()
        .for_each(|future| block_on(future).unwrap());
    f.device.synchronize().unwrap();
    // A thread that has been told to end is listed for a moment longer.
    let few = (0..200).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        threads() < before + 64
    });
    assert!(few, "{before} threads became {}", threads());
    f.still_works();
}

#[test]
fn graphs_that_are_built_replayed_and_let_go_with_no_wait_do_not_pile_up() {
    if !is_hardware() {
        skip!("only a real driver's graphs take much memory");
    }
    if ran_in_child() {
        return;
    }
    let f = fixture!();
    let mut out = f.poisoned(8);
    let mut rounds = |count| {
        for k in 0..count {
            let graph = f
                .stream
                .capture(|| (0..8).try_for_each(|_| f.ramp(&mut out, k)));
            graph.unwrap().launch(&f.stream).unwrap();
        }
        resident_bytes() >> 20
    };
    let (before, after) = (rounds(500), rounds(16_000));
    println!("{before} MiB resident became {after}");
    assert!(after < before + 32);
    assert_eq!(f.get(&out), ramp(8, 15_999));
}

#[test]
#[ignore = "it needs a GPU to itself, so the lanes with one run it alone"]
fn libraries_that_a_batch_has_cached_are_unloaded_when_they_go() {
    if !is_hardware() {
        skip!("only a real driver counts a library's memory");
    }
    if ran_in_child() {
        return;
    }
    let f = fixture!();
    let source =
        "__device__ char ballast[64 << 20]; __global__ void touch(int i) { ballast[i] = 1; }";
    let before = f.device.free_memory().unwrap();
    for _ in 0..40 {
        let touch = f.device.compile(source).unwrap().kernel("touch").unwrap();
        // SAFETY: one thread writes one of the global's elements.
        let launch = |i: i32| unsafe { f.stream.launch(&touch, LaunchConfig::new(1, 1), (i,)) };
        (0..4).for_each(|_| f.stream.batch(|| (0..4).try_for_each(launch)).unwrap());
    }
    f.stream.synchronize().unwrap();
    let taken = before.saturating_sub(f.device.free_memory().unwrap()) >> 20;
    println!("{taken} MiB are still taken");
    assert!(taken < 640);
}

#[test]
#[ignore = "it needs a GPU to itself, so the lanes with one run it alone"]
fn streams_can_be_made_after_the_pool_has_taken_all_the_memory() {
    if !is_hardware() {
        skip!("only a real driver's streams take device memory");
    }
    if ran_in_child_with_a_pool() {
        return;
    }
    let f = fixture!();
    let mut all = Vec::new();
    for shift in (16..36).rev() {
        all.extend(std::iter::from_fn(|| f.stream.alloc::<u8>(1 << shift).ok()));
    }
    drop(all);
    let streams: Vec<_> = (0..256).map(|_| f.other()).collect();
    streams.iter().for_each(Fixture::still_works);
}
