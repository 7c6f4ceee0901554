//! The graphs that reach the CUDA driver.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use gpu_core::{Buffer, Device, LaunchConfig, Result, Stream};

use crate::support::*;

const ADD: &str = r#"extern "C" __global__ void add(unsigned* out, const unsigned* __restrict__ in) {
    out[threadIdx.x] += in[threadIdx.x];
}"#;
const CHOICES: &str = "a choice of nodes";

fn adder(stream: &Stream) -> impl Fn(&mut Buffer<u32>, &Buffer<u32>) -> Result<()> {
    let add = stream.device().compile(ADD).unwrap().kernel("add").unwrap();
    // SAFETY: the tests' buffers have four elements.
    move |out, input| unsafe { stream.launch(&add, LaunchConfig::new(1, 4), (out, input)) }
}

/// How often the stand-in saw each of these during `work`.
fn calls<const N: usize>(names: [&str; N], work: impl FnOnce()) -> [u64; N] {
    let count = |name| Standin::open().calls(Some(name));
    let before = names.map(count);
    work();
    std::array::from_fn(|at| count(names[at]) - before[at])
}

#[test]
fn only_independent_work_branches_and_only_new_gpus_start_early() {
    needs_standin!();
    if ran_in_child_with(&[("GPU_STANDIN_GPUS", "sm_80,sm_90")]) {
        return;
    }
    for (name, early_edges) in [("cuda:0", 0), ("cuda:1", 5)] {
        let stream = Device::open(name).unwrap().stream().unwrap();
        let (add, ones) = (adder(&stream), stream.upload(&[1; 4]).unwrap());
        let mut sums = [(); 2].map(|()| stream.zeros(4).unwrap());
        let mut replay = |chains: usize| {
            let steps = || (0..6).try_for_each(|step| add(&mut sums[step % chains], &ones));
            let work = || stream.capture(steps).unwrap().launch(&stream).unwrap();
            calls([CHOICES, "an early edge"], work)
        };
        assert_eq!(replay(1), [0, early_edges]);
        assert!(replay(2)[0] > 0);
        assert_eq!(sums.map(|sum| stream.download(&sum).unwrap()[3]), [9, 3]);
    }
}

#[test]
fn direct_work_starts_early_only_behind_a_known_kernel_on_the_sole_stream() {
    needs_standin!();
    if ran_in_child_with(&[("GPU_STANDIN_GPUS", "sm_90")]) {
        return;
    }
    const COUNT: &str = r#"extern "C" __global__ void count(unsigned* out) { atomicAdd(out, 1); }"#;
    let stream = Device::open("cuda:0").unwrap().stream().unwrap();
    let count = (stream
        .device()
        .compile(COUNT)
        .and_then(|it| it.kernel("count")))
    .unwrap();
    let (add, ones) = (adder(&stream), stream.upload(&[1; 4]).unwrap());
    let [mut sum, mut other, mut spare] = [(); 3].map(|()| stream.zeros(4).unwrap());
    let mut early_around = |between: &mut dyn FnMut() -> Result<()>| {
        stream.synchronize().unwrap();
        let work = || {
            add(&mut sum, &ones).unwrap();
            between().and_then(|()| add(&mut sum, &ones)).unwrap();
        };
        calls(["an early launch"], work)[0]
    };
    assert_eq!(early_around(&mut || Ok(())), 1);
    assert_eq!(early_around(&mut || stream.write(&mut other, &[5; 4])), 2);
    assert_eq!(early_around(&mut || stream.copy(&mut other, &ones)), 2);
    let mut writes = || (0..3).try_for_each(|_| stream.write(&mut other, &[1; 4]));
    assert_eq!(
        early_around(&mut || stream.batch(|| add(&mut spare, &ones).and(writes()))),
        3
    );
    // SAFETY: the kernel touches one element.
    let mut atomic = || unsafe { stream.launch(&count, LaunchConfig::new(1, 1), (&mut other,)) };
    assert_eq!(early_around(&mut atomic), 1, "nothing may overlap it");
    // SAFETY: nothing is queued.
    let mut foreign = || unsafe { stream.enqueue_raw((&ones,), |_| Ok(())) };
    assert_eq!(early_around(&mut foreign), 0);
    let second = stream.device().stream().unwrap();
    assert_eq!(early_around(&mut || Ok(())), 0);
    drop(second);
    stream.raw().unwrap();
    assert_eq!(early_around(&mut || Ok(())), 0);
    assert_eq!(stream.download(&sum).unwrap(), [16; 4]);
    assert_eq!(stream.download(&other).unwrap(), [2, 1, 1, 1]);
}

#[test]
fn our_own_kernels_stay_loaded_if_a_dropped_device_cannot_be_waited_for() {
    needs_standin!();
    if ran_in_child_with(&[("GPU_STANDIN_GPUS", "sm_90")]) {
        return;
    }
    let gate = Arc::new(std::sync::Barrier::new(2));
    let stream = Device::open("cuda:0").unwrap().stream().unwrap();
    let (add, ones) = (adder(&stream), stream.upload(&[1; 4]).unwrap());
    let (mut sum, held) = (stream.zeros(4).unwrap(), gate.clone());
    // SAFETY: the closure touches no memory.
    unsafe {
        stream.enqueue_host((&ones,), move |_| {
            held.wait();
            Ok(())
        })
    }
    .unwrap();
    add(&mut sum, &ones).unwrap();
    let write = || stream.write(&mut sum, &[2; 4]).unwrap();
    assert_eq!(calls(["an early launch"], write), [1]);
    Standin::open().fail("cuStreamSynchronize=999,cuEventSynchronize=999,cuStreamQuery=999");
    drop(add);
    let unloads = calls(["cuModuleUnload"], || drop((ones, sum, stream)));
    gate.wait();
    assert_eq!(unloads, [0]);
}

#[test]
fn the_pool_does_not_tie_independent_temporaries_together() {
    needs_standin!();
    if gpu_testkit::ran_in_child() {
        return;
    }
    let stream = gpu_testkit::device().stream().unwrap();
    let (add, mut sums) = (adder(&stream), [(); 4].map(|()| stream.zeros(4).unwrap()));
    let mut round = || {
        let steps = || {
            sums.iter_mut()
                .try_for_each(|sum| add(sum, &stream.upload(&[1; 4])?))
        };
        stream
            .batch(steps)
            .and_then(|()| stream.synchronize())
            .unwrap();
    };
    (0..4).for_each(|_| round());
    let [choices, patches] = calls([CHOICES, "cuGraphExecKernelNodeSetParams_v2"], round);
    assert!(
        choices >= 3 && patches == 0,
        "{choices} choices, {patches} patches"
    );
    assert_eq!(stream.download(&sums[3]).unwrap(), [5; 4]);
}

#[test]
fn uploads_fills_copies_and_pure_calls_join_one_graph_that_calls_no_library() {
    type Copy = unsafe extern "C" fn(u64, u64, usize, usize) -> i32;
    needs_standin!();
    if gpu_testkit::ran_in_child() {
        return;
    }
    // SAFETY: the lane names our own stand-in, and this is the function's signature.
    let library = unsafe { libloading::Library::new(Standin::path().unwrap()) }.unwrap();
    // SAFETY: as above.
    let copy = *unsafe { library.get::<Copy>("cuMemcpyDtoDAsync_v2") }.unwrap();
    let stream = gpu_testkit::device().stream().unwrap();
    let (add, made) = (adder(&stream), Arc::new(AtomicUsize::new(0)));
    let [mut input, mut middle, mut first, mut second] = [(); 4].map(|()| stream.zeros(4).unwrap());
    let mut step = |out: &mut Buffer<u32>, value: u32| {
        let (mut sum, made) = (stream.zeros(4)?, made.clone());
        stream.write(&mut input, &[value; 4])?;
        add(&mut sum, &input)?;
        stream.copy(&mut middle, &sum)?;
        // SAFETY: the call copies the 16 bytes of one buffer to the other.
        unsafe {
            stream.enqueue_pure(&16, (out, &middle), move |raw| {
                made.fetch_add(1, SeqCst);
                assert_eq!(
                    copy(raw.pointers()[0], raw.pointers()[1], 16, raw.stream().0),
                    0
                );
                Ok(())
            })
        }
    };
    let mut round = |out: &mut Buffer<u32>, value| {
        let names = [
            "cuGraphLaunch",
            "cuLaunchKernel",
            "cuMemcpyAsync",
            "cuMemsetD8Async",
        ];
        let seen = calls(names, || stream.batch(|| step(out, value)).unwrap());
        assert_eq!(stream.download(out).unwrap(), [value; 4]);
        (seen, made.swap(0, SeqCst))
    };
    (1..6).for_each(|value| _ = round(&mut first, value));
    assert_eq!(round(&mut first, 6), ([1, 0, 0, 0], 0));
    // Other memory is met directly once. Then the call is captured again, and patched in.
    round(&mut second, 7);
    assert_eq!(
        [8, 9].map(|value| round(&mut second, value)),
        [1, 0].map(|made| ([1, 0, 0, 0], made))
    );

    let graph = stream.capture(|| step(&mut first, 10)).unwrap();
    made.store(0, SeqCst);
    graph.launch(&stream).unwrap();
    assert_eq!(
        (stream.download(&first).unwrap()[0], made.load(SeqCst)),
        (10, 0)
    );
}
