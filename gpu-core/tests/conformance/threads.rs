//! An operation takes one turn among other threads', however many pieces it has.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gpu_core::{Buffer, LaunchConfig, Source};

use crate::fixture::{Fixture, is_hardware};

const SOURCE: &str = "
__device__ unsigned table[1 << 16];
__global__ void next(unsigned* out, const unsigned* in) { *out = *in + 1; }
__device__ void compare(unsigned* mixtures, const volatile unsigned* in, unsigned n) {
    for (unsigned i = 1023; i < n; i += 1024) if (in[i] != in[0]) ++*mixtures;
}
__global__ void compare_input(unsigned* mixtures, const unsigned* in, unsigned n) { compare(mixtures, in, n); }
__global__ void compare_table(unsigned* mixtures) { compare(mixtures, table, 1 << 16); }";

fn fixture() -> Option<Fixture> {
    let f = Fixture::new()?;
    let library = gpu_testkit::compile(&f.device, &Source::new(SOURCE))?;
    Some(Fixture { library, ..f })
}

#[test]
fn threads_that_replay_a_graph_of_several_parts_lose_no_update() {
    let Some(f) = fixture() else { return };
    let replays = if is_hardware() { 30_000 } else { 1000 };
    let [mut count, mut temporary] = [(); 2].map(|()| f.stream.zeros::<u32>(1).unwrap());
    let steps = || {
        let (next, one) = (f.kernel("next"), LaunchConfig::new(1, 1));
        // SAFETY: one thread touches one element of each, and the closure queues nothing.
        unsafe {
            f.stream.launch(&next, one, (&mut temporary, &count))?;
            f.stream.enqueue_raw((), |_| Ok(()))?;
        }
        let inner = f.stream.capture(|| f.stream.copy(&mut count, &temporary))?;
        inner.launch(&f.stream)
    };
    let graph = f.stream.capture(steps).unwrap();
    std::thread::scope(|scope| {
        for stream in [f.stream.clone(), f.stream.clone(), f.other().stream] {
            let graph = &graph;
            scope.spawn(move || (0..replays).for_each(|_| graph.launch(&stream).unwrap()));
        }
    });
    assert_eq!(f.get(&count), [3 * replays]);
}

/// Fills the buffer with one value after another, while another thread keeps calling `read`.
fn rewrite(f: &Fixture, buffer: &mut Buffer<u32>, mut read: impl FnMut() + Send) {
    let (done, len) = (AtomicBool::new(false), buffer.len());
    let values = [vec![1; len], vec![2; len]];
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                read();
            }
        });
        let rounds = values
            .iter()
            .cycle()
            .take(if is_hardware() { 2000 } else { 150 });
        let written = { rounds }.try_for_each(|data| f.stream.write(buffer, data));
        done.store(true, Relaxed);
        written.unwrap();
    });
}

#[test]
fn a_launch_sees_all_or_none_of_another_threads_write_to_a_global() {
    let Some(f) = fixture() else { return };
    let (reader, mut mixtures) = (f.other(), f.stream.zeros::<u32>(1).unwrap());
    let (kernel, one) = (f.kernel("compare_table"), LaunchConfig::new(1, 1));
    rewrite(&f, &mut f.library.global("table").unwrap(), || {
        // SAFETY: one thread reads its library's global, and writes one element.
        unsafe { reader.stream.launch(&kernel, one, (&mut mixtures,)) }.unwrap();
    });
    assert_eq!(f.get(&mixtures), [0]);
}

#[test]
fn a_replay_sees_all_or_none_of_another_threads_write_to_its_input() {
    let Some(f) = fixture() else { return };
    let (reader, mut mixtures) = (f.other(), f.stream.zeros::<u32>(1).unwrap());
    let (kernel, one) = (f.kernel("compare_input"), LaunchConfig::new(1, 1));
    // Through several pinned slots, and then on several threads.
    for len in [1u32 << 18, 1 << 19] {
        let mut input = f.stream.zeros(len as usize).unwrap();
        // SAFETY: one thread reads `len` elements, and writes one.
        let launch = || unsafe { f.stream.launch(&kernel, one, (&mut mixtures, &input, len)) };
        let graph = f.stream.capture(launch).unwrap();
        rewrite(&f, &mut input, || graph.launch(&reader.stream).unwrap());
    }
    assert_eq!(f.get(&mixtures), [0]);
}
