//! Graphs, where HIP's own have faults to stay clear of.

use gpu_core::{ErrorKind, LaunchConfig};
use gpu_testkit::child;
use hip_sys::Version;

use crate::support::{SOURCE, hip, hip_calls, numbers, plus, processor};

#[test]
fn graphs_are_native_except_on_gfx9_with_hip_7_2() {
    let devices = two_devices!();
    if let Some(mut child) = child() {
        let is_excepted =
            |device| hip().version() == Version::new(7, 2) && processor(device).starts_with("gfx9");
        let native = devices.iter().filter(|device| !is_excepted(device)).count();
        let calls = hip_calls(&mut child);
        assert_eq!(
            calls
                .iter()
                .filter(|call| *call == "hipGraphLaunch")
                .count(),
            3 * native
        );
        return;
    }
    for device in devices {
        let stream = device.stream().unwrap();
        let kernel = device.compile(SOURCE).unwrap().kernel("step").unwrap();
        let input = numbers(100);
        let (mut data, mut copy) = (
            stream.upload(&input).unwrap(),
            stream.zeros::<u32>(100).unwrap(),
        );
        let graph = stream.capture(|| {
            // SAFETY: the kernel touches 100 elements.
            unsafe { stream.launch(&kernel, LaunchConfig::linear(100), (&mut data, 100u32)) }?;
            stream.copy(&mut copy, &data)
        });
        let graph = graph.unwrap();
        (0..3).for_each(|_| graph.launch(&stream).unwrap());
        assert_eq!(stream.download(&copy).unwrap(), plus(&input, 3));
    }
}

#[test]
fn a_batch_that_recurs_unchanged_is_a_graph_and_none_is_ever_updated() {
    let [_, device] = two_devices!();
    if let Some(mut child) = child() {
        let calls = hip_calls(&mut child);
        let count = |name: &str| calls.iter().filter(|call| call.contains(name)).count();
        assert_eq!(["hipGraphLaunch", "SetParams"].map(count), [4, 0]);
        return;
    }
    let stream = device.stream().unwrap();
    let kernel = device.compile(SOURCE).unwrap().kernel("step").unwrap();
    let mut data = stream.upload(&[0u32; 20]).unwrap();
    for n in [20u32, 20, 20, 20, 20, 1, 2, 3, 20] {
        // SAFETY: the kernel touches `n` elements.
        let launch = |_| unsafe { stream.launch(&kernel, LaunchConfig::linear(n), (&mut data, n)) };
        stream.batch(|| (0..5).try_for_each(launch)).unwrap();
    }
    assert_eq!(stream.download(&data).unwrap()[..4], [45, 40, 35, 30]);
}

#[test]
fn a_stream_works_and_captures_again_after_a_failed_capture() {
    let device = hip_device!();
    let stream = device.stream().unwrap();
    let kernel = device.compile(SOURCE).unwrap().kernel("step").unwrap();
    let input = numbers(100);
    let mut data = stream.upload(&input).unwrap();
    for failed in [
        stream.capture(|| stream.download(&data).map(drop)),
        stream.capture(|| stream.synchronize()),
    ] {
        assert_eq!(failed.unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
    let graph = stream.capture(|| {
        drop(stream.zeros::<u8>(40 << 20)?);
        // SAFETY: the kernel touches 100 elements.
        unsafe { stream.launch(&kernel, LaunchConfig::linear(100), (&mut data, 100u32)) }
    });
    graph.unwrap().launch(&stream).unwrap();
    assert_eq!(stream.download(&data).unwrap(), plus(&input, 1));
}

/// HIP 6.4 records a fill on the null stream, and leaves its pattern in that stream's ring of kernel
/// arguments.
#[test]
fn a_recorded_fill_outlives_other_work_on_the_null_stream() {
    let [_, device] = two_devices!();
    let stream = device.stream().unwrap();
    let mut out = stream.upload(&numbers(64)).unwrap();
    let graph = stream
        .capture(|| stream.copy(&mut out, &stream.zeros::<u32>(64)?))
        .unwrap();

    let scratch = stream.zeros::<u8>(256).unwrap();
    stream.synchronize().unwrap();
    let (hip, address) = (hip(), scratch.device_ptr().unwrap());
    let churn = || {
        for _ in 0..20_000 {
            // SAFETY: the buffer is idle, and the wait below comes before its drop.
            unsafe { (hip.hipMemsetD8Async)(address as _, 0xee, 256, std::ptr::null_mut()) }
                .result()
                .unwrap();
        }
        // SAFETY: null names the null stream.
        unsafe { (hip.hipStreamSynchronize)(std::ptr::null_mut()) }
            .result()
            .unwrap();
        Ok(())
    };
    device.with_current(churn).unwrap();

    graph.launch(&stream).unwrap();
    assert_eq!(stream.download(&out).unwrap(), [0; 64]);
}

/// HIP takes a stack frame for each node of a chain when it instantiates a graph.
#[test]
fn long_graphs_are_built_on_a_small_stack() {
    let [_, device] = two_devices!();
    let thread = std::thread::Builder::new().stack_size(512 << 10);
    let work = move || {
        let stream = device.stream().unwrap();
        let kernel = device.compile(SOURCE).unwrap().kernel("step").unwrap();
        for length in [1024, 8000] {
            let mut data = stream.upload(&[5u32]).unwrap();
            // SAFETY: the kernel touches one element.
            let launch =
                |_| unsafe { stream.launch(&kernel, LaunchConfig::new(1, 1), (&mut data, 1u32)) };
            stream
                .capture(|| (0..length).try_for_each(launch))
                .unwrap()
                .launch(&stream)
                .unwrap();
            assert_eq!(stream.download(&data).unwrap(), [5 + length]);
        }
    };
    // Compiling is not under test, so the code is put into the cache first.
    gpu_core::Device::open("hip:1")
        .unwrap()
        .compile(SOURCE)
        .unwrap();
    thread.spawn(work).unwrap().join().unwrap();
}
