//! What the layer above the trait costs, in calls to the back end and in heap allocations.

mod heap;
mod mock;
mod release;
mod unasked;

use gpu_core::{Buffer, Device, Kernel, LaunchConfig, Stream};
use mock::Call::*;
use mock::Mock;

/// Kernels that take two inputs, an output and a number, and do nothing.
fn kernels(device: &Device, count: usize) -> Vec<Kernel> {
    let entry = |n| {
        format!(
            ".visible .entry k{n}(.param .u64 a, .param .u64 b, .param .u64 out, .param .u32 n) {{ ret; }}\n"
        )
    };
    let ptx = format!(
        ".version 7.0\n.target sm_70\n.address_size 64\n{}",
        (0..count).map(entry).collect::<String>()
    );
    let library = device.load(ptx.as_bytes()).unwrap();
    (0..count)
        .map(|n| library.kernel(&format!("k{n}")).unwrap())
        .collect()
}

fn launch(stream: &Stream, kernel: &Kernel, input: &Buffer<u8>, out: &mut Buffer<u8>, n: u32) {
    // SAFETY: the kernel does nothing.
    unsafe { stream.launch(kernel, LaunchConfig::linear(256), (input, input, out, n)) }.unwrap();
}

fn buffers<const N: usize>(stream: &Stream) -> [Buffer<u8>; N] {
    [(); N].map(|()| stream.alloc(1000).unwrap())
}

fn batch(
    stream: &Stream,
    steps: impl Iterator<Item = (Kernel, u32)>,
    [input, out]: &mut [Buffer<u8>; 2],
) {
    let steps = || {
        steps.for_each(|(kernel, n)| launch(stream, &kernel, input, out, n));
        Ok(())
    };
    stream.batch(steps).unwrap();
}

#[test]
fn a_launch_allocates_nothing_on_the_heap() {
    let mut devices = vec![Mock::default().device()];
    match Device::open("cuda") {
        // A stand-in's own allocations are not counted: it is another library, with its own allocator.
        Ok(cuda) if gpu_testkit::lane() == "cuda" => devices.push(cuda),
        _ => gpu_testkit::report_skip("counted on a mock back end only, as there is no NVIDIA GPU"),
    }
    for device in devices {
        let (kernel, stream, _second) = (
            kernels(&device, 1).remove(0),
            device.stream().unwrap(),
            device.stream().unwrap(),
        );
        let [input, mut out] = buffers(&stream);
        let mut allocations = || {
            stream.synchronize().unwrap();
            let work = || (0..1000).for_each(|n| launch(&stream, &kernel, &input, &mut out, n));
            heap::used_by(work).allocations
        };
        // Learning a run does allocate. A stream that others can see learns none.
        assert!((0..1000).any(|_| allocations() == 0));
        stream.raw().unwrap();
        assert_eq!(allocations(), 0);
        assert_eq!(
            heap::used_by(|| drop(std::hint::black_box(Box::new(1)))).allocations,
            1
        );
    }
}

#[test]
fn only_a_real_conflict_between_streams_costs_an_event() {
    let mock = Mock::default();
    let device = mock.device();
    let (kernel, first, second) = (
        kernels(&device, 1).remove(0),
        device.stream().unwrap(),
        device.stream().unwrap(),
    );
    let [mut weights, mut left, mut right] = buffers(&first);
    let events = || mock.take([Record, WaitEvent, Synchronize]);
    launch(&first, &kernel, &left, &mut weights, 0);
    launch(&first, &kernel, &weights, &mut left, 0);
    assert_eq!(events(), [0, 0, 0]);
    launch(&second, &kernel, &weights, &mut right, 0);
    assert_eq!(events(), [1, 1, 0]);
    for n in 0..10 {
        launch(&first, &kernel, &weights, &mut left, n);
        launch(&second, &kernel, &weights, &mut right, n);
    }
    assert_eq!(events(), [0, 0, 0]);
    launch(&first, &kernel, &right, &mut weights, 0);
    assert_eq!(events(), [1, 1, 0]);
    first.synchronize().unwrap();
    launch(&second, &kernel, &weights, &mut left, 0);
    assert_eq!(events(), [0, 0, 1]);
}

#[test]
fn streams_with_their_own_temporaries_never_wait_for_each_other() {
    let mock = Mock::default();
    let device = mock.device();
    let (kernel, streams) = (
        kernels(&device, 1).remove(0),
        [(); 2].map(|()| device.stream().unwrap()),
    );
    for stream in streams.iter().cycle().take(50) {
        let [input, mut out] = buffers(stream);
        launch(stream, &kernel, &input, &mut out, 0);
    }
    assert_eq!(mock.take([Record, Synchronize]), [0, 0]);
}

#[test]
fn a_million_launches_and_allocations_leave_memory_flat() {
    let mock = Mock::default();
    let device = mock.device();
    let (kernels, stream) = (kernels(&device, 3), device.stream().unwrap());
    // What a stream learns unasked depends on timing, and has a test of its own.
    stream.raw().unwrap();
    let round = |round: usize| {
        let steps = || {
            for step in 0..1000 {
                let mut temporary = stream.alloc(1 + (round * 1000 + step) * 7919 % 100_000)?;
                launch(
                    &stream,
                    &kernels[step % 3],
                    &stream.alloc(100)?,
                    &mut temporary,
                    0,
                );
            }
            Ok(())
        };
        if round.is_multiple_of(2) {
            stream.batch(steps)
        } else {
            steps()
        }
        .unwrap();
    };
    (0..20).for_each(round);
    mock.take([Allocate, CreateGraph]);
    let used = heap::used_by(|| (0..1000).for_each(round));
    assert!(used.bytes < 16 << 10, "{used:?}");
    assert_eq!(
        mock.take([Allocate, Free, CreateGraph, Synchronize]),
        [0; 4]
    );
}

#[test]
fn a_recurring_batch_becomes_graphs_and_only_changes_are_patched() {
    let mock = Mock::default();
    let device = mock.device();
    let (kernels, stream) = (kernels(&device, 3), device.stream().unwrap());
    let mut buffers = buffers(&stream);
    let mut round = |changed: usize| {
        batch(
            &stream,
            (0..24).map(|step| (kernels[step % 3].clone(), u32::from(step < changed))),
            &mut buffers,
        );
        mock.take([Launch, CreateGraph, UpdateGraph, LaunchGraph])
    };
    assert_eq!(
        [0, 0, 0, 0, 5, 24].map(&mut round),
        [
            [24, 0, 0, 0],
            [24, 0, 0, 0],
            [0, 2, 0, 2],
            [0, 0, 0, 2],
            [0, 0, 5, 2],
            [0, 0, 19, 2]
        ]
    );
}

/// A batch of eight launches with this shape.
fn shaped_batch(stream: &Stream, kernel: &Kernel, blocks: u32, threads: u32) {
    let config = LaunchConfig::new(blocks, threads);
    // SAFETY: the kernel does nothing.
    let launch = |_| unsafe { stream.launch(kernel, config, (0u64, 0u64, 0u64, 0u32)) };
    stream.batch(|| (0..8).try_for_each(launch)).unwrap();
}

#[test]
fn grids_that_keep_changing_share_one_resizable_graph_for_each_block_size() {
    let mut mock = Mock::default();
    mock.resizes = true;
    let device = mock.device();
    let (kernel, stream) = (kernels(&device, 1).remove(0), device.stream().unwrap());
    let calls = || mock.take([CreateGraph, CreateResizableGraph, LaunchGraph, Launch]);
    (0..30).for_each(|_| shaped_batch(&stream, &kernel, 1, 32));
    assert_eq!(calls(), [1, 0, 28, 16]);
    (2..102).for_each(|blocks| shaped_batch(&stream, &kernel, blocks, 32));
    assert_eq!(calls(), [0, 1, 100, 0]);
    (102..202).for_each(|blocks| shaped_batch(&stream, &kernel, blocks, 32 << (blocks % 2)));
    assert_eq!(calls(), [0, 1, 100, 0]);
}

#[test]
fn the_grids_of_a_library_that_counts_clusters_are_never_patched() {
    let mut mock = Mock::default();
    mock.resizes = true;
    let device = mock.device();
    let ptx = ".version 7.8\n.target sm_70\n.address_size 64\n\
               .entry k(.param .u64 a, .param .u64 b, .param .u64 c, .param .u32 n) { mov.u32 r, %nclusterid.x; }";
    let kernel = device.load(ptx.as_bytes()).unwrap().kernel("k").unwrap();
    let stream = device.stream().unwrap();
    (1..30).for_each(|blocks| shaped_batch(&stream, &kernel, blocks, 32));
    let calls = || mock.take([CreateGraph, CreateResizableGraph, UpdateGraph, LaunchGraph]);
    assert_eq!(calls(), [1, 0, 0, 1]);
    (0..10).for_each(|_| shaped_batch(&stream, &kernel, 40, 32));
    assert_eq!(calls(), [1, 0, 0, 5]);
}

#[test]
fn a_cubin_that_cannot_be_scanned_is_taken_to_count_clusters_unless_its_ptx_says_otherwise() {
    if std::env::var_os("GPU_NVRTC_LIBRARY").is_none() {
        gpu_testkit::skip!("it needs NVRTC");
    }
    let mut mock = Mock::default();
    mock.target = Some("sm_121");
    let device = mock.device();
    let source =
        "extern \"C\" __global__ void k(long long a, long long b, long long c, unsigned n) {}";
    let compiler = gpu_compile::Compiler::new(device.info().target);
    let cubin = compiler.compile(&gpu_core::Source::new(source)).unwrap();
    let ptx = ".version 8.8\n.target sm_121\n.address_size 64\n\
               .entry k(.param .u64 a, .param .u64 b, .param .u64 c, .param .u32 n) { ret; }";
    let ptx = gpu_image::Image::parse(ptx.as_bytes()).unwrap();
    let patches = [vec![cubin.clone()], vec![cubin, ptx]].map(|images| {
        let bundle = gpu_image::Bundle::new(vec![gpu_image::Unit::new(None, images)]);
        let kernel = device
            .load(&bundle.to_bytes())
            .unwrap()
            .kernel("k")
            .unwrap();
        let stream = device.stream().unwrap();
        (1..30).for_each(|blocks| shaped_batch(&stream, &kernel, blocks, 32));
        mock.take([UpdateGraph]) != [0]
    });
    assert_eq!(patches, [false, true]);
}

#[test]
fn without_resizable_graphs_grids_that_alternate_get_a_graph_each_and_are_no_longer_patched() {
    let mock = Mock::default();
    let device = mock.device();
    let (kernel, stream) = (kernels(&device, 1).remove(0), device.stream().unwrap());
    let round = |round: u32| shaped_batch(&stream, &kernel, 1 + round % 3, 32);
    (0..30).for_each(round);
    assert_eq!(
        mock.take([CreateGraph, UpdateGraph, LaunchGraph, Launch])[0],
        3
    );
    (0..30).for_each(round);
    assert_eq!(
        mock.take([CreateGraph, UpdateGraph, LaunchGraph, Launch]),
        [0, 0, 30, 0]
    );
    assert_eq!(mock.take([CreateResizableGraph]), [1]);
}

#[test]
fn a_batch_whose_graph_cannot_be_patched_launches_directly_from_then_on() {
    let mut mock = Mock::default();
    mock.rigid = true;
    let device = mock.device();
    let (kernel, stream) = (kernels(&device, 1).remove(0), device.stream().unwrap());
    let mut buffers = buffers(&stream);
    (0..20).for_each(|round| {
        batch(
            &stream,
            std::iter::repeat_n((kernel.clone(), round), 5),
            &mut buffers,
        )
    });
    assert_eq!(mock.take([Launch, CreateGraph, LaunchGraph]), [95, 1, 1]);
}

#[test]
fn the_batch_cache_is_bounded_and_does_not_thrash_but_moves_on() {
    let mock = Mock::default();
    let device = mock.device();
    let (kernels, stream) = (kernels(&device, 401), device.stream().unwrap());
    let mut buffers = buffers(&stream);
    let mut run = |kernel: &Kernel| {
        batch(
            &stream,
            std::iter::repeat_n((kernel.clone(), 0), 4),
            &mut buffers,
        )
    };
    kernels[..400].iter().cycle().take(4000).for_each(&mut run);
    assert_eq!(mock.take([CreateGraph]), [256]);
    (0..3).for_each(|_| run(&kernels[400]));
    stream.synchronize().unwrap();
    assert_eq!(mock.take([CreateGraph, DestroyGraph]), [1, 1]);
}

#[test]
fn nothing_is_destroyed_in_flight_and_everything_is_in_the_end() {
    let mock = Mock::default();
    let device = mock.device();
    let (kernel, stream) = (kernels(&device, 1).remove(0), device.stream().unwrap());
    let [input, mut out] = buffers(&stream);
    let steps = || {
        launch(&stream, &kernel, &input, &mut out, 0);
        Ok(())
    };
    stream.capture(steps).unwrap().launch(&stream).unwrap();
    drop((kernel, input, out, stream));
    assert_eq!(
        mock.take([Unload, DestroyGraph, Free, DestroyStream, Synchronize]),
        [0; 5]
    );
    drop(device);
    assert_eq!(
        mock.take([
            Allocate,
            CreateStream,
            Synchronize,
            Unload,
            DestroyGraph,
            Free,
            DestroyStream
        ]),
        [1; 7]
    );
}

#[test]
fn a_back_end_without_host_functions_can_still_be_awaited() {
    let mock = Mock::default();
    gpu_testkit::block_on(mock.device().stream().unwrap().completion()).unwrap();
    assert_eq!(mock.take([Record]), [1]);
}
