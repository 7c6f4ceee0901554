//! When what has been dropped goes back to the back end.

use crate::mock::Call::*;
use crate::mock::Mock;
use crate::{batch, buffers, kernels, launch};

const MIB: usize = 1 << 20;

#[test]
fn dropped_graphs_are_destroyed_though_their_stream_is_never_idle() {
    let mut mock = Mock::default();
    mock.advances = true;
    let device = mock.device();
    let (kernel, stream) = (kernels(&device, 1).remove(0), device.stream().unwrap());
    let [input, mut out] = buffers(&stream);
    for n in 0..16_000 {
        let steps = || {
            launch(&stream, &kernel, &input, &mut out, n);
            Ok(())
        };
        stream.capture(steps).unwrap().launch(&stream).unwrap();
    }
    let [destroyed, waits] = mock.take([DestroyGraph, Synchronize]);
    assert!(destroyed >= 15_998 && waits == 0, "{destroyed}, {waits}");
}

#[test]
fn a_batchs_cached_graphs_go_with_their_library() {
    let mock = Mock::default();
    let device = mock.device();
    let stream = device.stream().unwrap();
    let mut buffers = buffers(&stream);
    for _ in 0..40 {
        let kernel = kernels(&device, 1).remove(0);
        for _ in 0..3 {
            batch(
                &stream,
                std::iter::repeat_n((kernel.clone(), 0), 4),
                &mut buffers,
            );
        }
    }
    stream.synchronize().unwrap();
    assert_eq!(mock.take([CreateGraph, DestroyGraph, Unload]), [40; 3]);
}

#[test]
fn a_library_is_not_unloaded_under_another_streams_kernel_but_at_the_next_load_or_rest() {
    let mock = Mock::default();
    let device = mock.device();
    let (kernel, [busy, idle]) = (
        kernels(&device, 1).remove(0),
        [(); 2].map(|()| device.stream().unwrap()),
    );
    let [input, mut out] = buffers(&busy);
    launch(&busy, &kernel, &input, &mut out, 0);
    drop(kernels(&device, 1));
    idle.synchronize().unwrap();
    assert_eq!(mock.take([Unload]), [0]);
    drop(kernels(&device, 1));
    assert_eq!(mock.take([Unload]), [1]);
    busy.synchronize().unwrap();
    assert_eq!(mock.take([Unload]), [1]);
}

#[test]
fn only_a_few_dropped_streams_are_kept() {
    let mock = Mock::default();
    let device = mock.device();
    let (kernel, streams) = (
        kernels(&device, 1).remove(0),
        [(); 1000].map(|()| device.stream().unwrap()),
    );
    let [input, mut out] = buffers(&streams[0]);
    (streams.into_iter()).for_each(|stream| launch(&stream, &kernel, &input, &mut out, 0));
    assert_eq!(mock.take([CreateStream, DestroyStream]), [1000, 0]);
    device.synchronize().unwrap();
    assert_eq!(mock.take([DestroyStream]), [984]);
}

/// The pool's MiB, once each `stride`th of 16,384 small buffers is left and a large one has come.
fn reserved_with_survivors(stride: usize) -> usize {
    let device = Mock::default().device();
    let stream = device.stream().unwrap();
    let all: Vec<_> = (0..16_384)
        .map(|_| stream.alloc::<u8>(64 << 10).unwrap())
        .collect();
    let _survivors: Vec<_> = all.into_iter().step_by(stride).collect();
    let _large = stream.alloc::<u8>(1000 * MIB).unwrap();
    device.pool_stats().unwrap().reserved_bytes / MIB
}

#[test]
fn the_pool_passes_its_bound_only_by_the_segments_that_survivors_keep() {
    assert!(reserved_with_survivors(200) <= 1024 * 5 / 4 + 64);
    // One in every segment.
    assert_eq!(reserved_with_survivors(32), 1024 + 1000);
}
