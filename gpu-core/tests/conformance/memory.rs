use gpu_core::{ErrorKind, LaunchConfig};
use gpu_testkit::skip;

use crate::fixture::{MIB, POISON, noise, ramp, ran_in_child_with_a_pool, refused};

#[test]
fn views_at_every_small_offset_leave_their_neighbours_alone() {
    let f = fixture!();
    let shapes: Vec<_> = (1..8)
        .flat_map(|start| (1..68).map(move |len| (start, len)))
        .collect();
    let mut buffer = f.poisoned(shapes.len() * 80);
    let mut expected = vec![POISON; buffer.len()];
    for (row, (start, len)) in shapes.into_iter().enumerate() {
        let range = row * 80 + start..row * 80 + start + len;
        let mut view = buffer.slice_mut(range.clone()).unwrap();
        if row % 2 == 0 {
            f.ramp(&mut view, 3)
        } else {
            f.stream.write(&mut view, &ramp(len, 3))
        }
        .unwrap();
        expected[range].copy_from_slice(&ramp(len, 3));
    }
    assert_eq!(f.get(&buffer), expected);
    assert_eq!(
        f.get(&buffer.slice(3..).unwrap().slice(78..=90).unwrap()),
        expected[81..=93]
    );
}

#[test]
#[allow(clippy::reversed_empty_ranges)]
fn bad_views_and_casts_are_errors() {
    let stream = gpu_testkit::device().stream().unwrap();
    let mut bytes = stream.upload(&[1u8, 0, 0, 0, 2, 0, 0, 0, 9]).unwrap();
    let invalid = ErrorKind::InvalidArgument;
    refused(bytes.slice(2..10), invalid, &["2..10", "9 elements"]);
    refused(bytes.slice(5..2), invalid, &["5..2"]);
    refused(bytes.slice(..=usize::MAX), invalid, &["9 elements"]);
    refused(bytes.split_at_mut(10), invalid, &["9 elements"]);
    refused(bytes.cast::<u32>(), invalid, &["9 bytes", "u32"]);
    refused(bytes.cast::<()>(), invalid, &["size is 0"]);
    refused(
        bytes.slice(1..).unwrap().cast::<u32>(),
        invalid,
        &["byte 1", "aligned to 4"],
    );
    assert_eq!(
        stream
            .download(&bytes.slice(..8).unwrap().cast::<u32>().unwrap())
            .unwrap(),
        [1, 2]
    );
    let (mut left, right) = bytes.split_at_mut(4).unwrap();
    stream.copy(&mut left, &right.slice(1..).unwrap()).unwrap();
    assert_eq!(
        stream.download(&bytes).unwrap(),
        [0, 0, 0, 9, 2, 0, 0, 0, 9]
    );
}

#[test]
fn zeros_are_zero_even_in_memory_that_was_just_dropped() {
    let f = fixture!();
    for len in [1, 63, 1000, 300_000] {
        drop(f.poisoned(len));
        assert_eq!(f.get(&f.stream.zeros(len).unwrap()), vec![0; len]);
    }
    assert_eq!(
        f.stream
            .download(&f.stream.zeros::<u8>(7).unwrap())
            .unwrap(),
        [0; 7]
    );
}

#[test]
fn a_size_that_overflows_is_an_error() {
    let f = fixture!();
    for len in [usize::MAX, usize::MAX / 8 + 1, isize::MAX as usize / 8] {
        refused(
            f.stream.zeros::<u64>(len),
            ErrorKind::InvalidArgument,
            &[&len.to_string(), "overflows"],
        );
        refused(
            f.device.pinned::<u64>(len),
            ErrorKind::InvalidArgument,
            &["overflows"],
        );
    }
}

#[test]
fn twice_the_devices_memory_is_out_of_memory_and_the_next_call_works() {
    let f = fixture!();
    let total = f.device.info().memory_bytes as usize;
    for bytes in [2 * total, 1 << 60] {
        refused(
            f.stream.alloc::<u8>(bytes),
            ErrorKind::OutOfMemory,
            &[&bytes.to_string(), &total.to_string()],
        );
    }
    assert!(f.device.pool_stats().unwrap().reserved_bytes < total);
    f.still_works();
}

#[test]
fn most_of_the_memory_moves_from_one_stream_to_another_and_trim_frees_it() {
    if ran_in_child_with_a_pool() {
        return;
    }
    let f = fixture!();
    let free = f.device.free_memory();
    let most = free.clone().unwrap_or(f.device.info().memory_bytes) as usize / 100 / 4;
    // The second size does not fit in the first one's block, so that has to be given back.
    for (f, percent) in [(f.other(), 70), (f.other(), 70), (f.other(), 75)] {
        let mut big = f.stream.alloc::<u32>(most * percent).unwrap();
        let last = big.len() - 10;
        f.late_copy(
            &mut big.slice_mut(last..).unwrap(),
            &f.stream.upload(&noise(10, percent as u32)).unwrap(),
        );
        if percent == 75 {
            assert_eq!(f.get(&big.slice(last..).unwrap()), noise(10, 75));
        }
    }
    let held = f.device.free_memory();
    f.device.trim().unwrap();
    assert_eq!(f.device.pool_stats().unwrap().reserved_bytes, 0);
    // The CPU's pages were never touched, and other processes move its figure.
    if let (Ok(held), false) = (
        held,
        matches!(f.device.info().target, gpu_core::Target::Cpu(_)),
    ) {
        assert!(f.device.free_memory().unwrap() > held + free.unwrap() / 2);
    }
}

#[test]
fn the_pool_counts_reuses_and_keeps_its_limit() {
    if ran_in_child_with_a_pool() {
        return;
    }
    let device = gpu_testkit::device();
    let stream = device.stream().unwrap();
    let step = || [1000, MIB, 8 * MIB].map(|bytes| stream.alloc::<u8>(bytes).unwrap());
    let held = step();
    assert_eq!(device.pool_stats().unwrap().live_bytes, 1000 + 9 * MIB);
    drop(held);
    let warm = device.pool_stats().unwrap();
    (0..100).for_each(|_| drop(step()));
    assert_eq!(device.pool_stats().unwrap(), warm);
    assert_eq!((warm.live_bytes, warm.peak_live_bytes), (0, 1000 + 9 * MIB));

    device.set_pool_limit(Some(10 * MIB)).unwrap();
    assert!(device.pool_stats().unwrap().reserved_bytes <= 10 * MIB);
    let held = step();
    refused(
        stream.alloc::<u8>(2 * MIB),
        ErrorKind::OutOfMemory,
        &["limit is 10485760"],
    );
    assert!(device.pool_stats().unwrap().reserved_bytes <= 10 * MIB);
    drop(held);
    stream.alloc::<u8>(10 * MIB).unwrap();
    device.set_pool_limit(None).unwrap();
    stream.alloc::<u8>(40 * MIB).unwrap();
}

#[test]
fn the_pool_can_be_turned_off_for_memory_checkers() {
    if let Some(mut child) = gpu_testkit::child() {
        gpu_testkit::succeeds(child.env("GPU_NO_POOL", "1"));
        return;
    }
    let f = fixture!();
    f.still_works();
    assert_eq!(f.device.pool_stats().unwrap().driver_allocations, 0);
}

#[test]
fn the_host_waits_for_queued_copies_of_pinned_memory() {
    let f = fixture!();
    let mut host = f.device.pinned::<u32>(500).unwrap();
    assert_eq!(*host.read().unwrap(), [0; 500]);
    host.write().unwrap().copy_from_slice(&noise(500, 1));
    let (mut first, mut second) = (f.poisoned(500), f.poisoned(500));
    f.late_copy(&mut second, &f.stream.upload(&noise(500, 2)).unwrap());
    f.stream.copy(&mut first, &host).unwrap();
    host.write().unwrap().fill(0);
    assert_eq!(f.get(&first), noise(500, 1));
    f.late_copy(&mut first, &second);
    f.stream.copy(&mut host, &first).unwrap();
    assert_eq!(*host.read().unwrap(), noise(500, 2));
}

#[test]
fn a_pinned_slice_is_free_again_when_an_upload_from_it_returns() {
    let f = fixture!();
    let (mut host, mut busy) = (f.device.pinned::<u32>(500).unwrap(), f.poisoned(1));
    let mut elements = host.write().unwrap();
    elements.copy_from_slice(&noise(500, 1));
    f.late_copy(&mut busy, &f.poisoned(1));
    let uploaded = f.stream.upload(&elements).unwrap();
    elements.fill(0);
    assert_eq!(f.get(&uploaded), noise(500, 1));
}

#[test]
fn kernels_reach_pinned_and_managed_memory_dropped_in_flight() {
    let f = fixture!();
    for mut host in [
        f.device.pinned::<u32>(100).unwrap(),
        supported!(f.device.managed::<u32>(100)),
    ] {
        f.ramp(&mut host, 6).unwrap();
        assert_eq!(*host.read().unwrap(), ramp(100, 6));
        let mut out = f.poisoned(100);
        f.late_copy(&mut out, &host);
        drop(host);
        assert_eq!(f.get(&out), ramp(100, 6));
    }
}

#[test]
fn registered_ranges_may_share_a_page_and_their_drop_waits() {
    let f = fixture!();
    let mut memory = [noise(20, 1), vec![POISON; 30]].concat();
    let base = memory.as_mut_ptr();
    // SAFETY: the ranges are apart, and the vector is left alone until both buffers are gone.
    let (input, mut out) = unsafe {
        (
            supported!(f.device.register_host(base.add(1), 19)),
            f.device.register_host(base.add(21), 19).unwrap(),
        )
    };
    f.late_copy(&mut out, &input);
    drop((input, out));
    assert_eq!(
        memory[20..],
        [&[POISON], &noise(20, 1)[1..], &[POISON; 10]].concat()
    );
}

#[test]
fn offsets_past_four_gibibytes_are_right() {
    let f = fixture!();
    let len = (1 << 32) + 20;
    if f.device.info().memory_bytes < 3 * len as u64 {
        skip!("the device has {} bytes", f.device.info().memory_bytes);
    }
    if !["cpu", "cuda", "hip", "offload"].contains(&gpu_testkit::lane().as_str()) {
        skip!("the stand-ins would have to touch all 4 GiB");
    }
    let mut big = f.stream.alloc::<u8>(len).unwrap();
    let places = [0, 1 << 31, 1 << 32, len - 8];
    for (k, start) in (0u32..).zip(places) {
        let mut words = big
            .slice_mut(start..start + 8)
            .unwrap()
            .into_cast::<u32>()
            .unwrap();
        // SAFETY: the kernel writes two elements.
        unsafe {
            f.stream.launch(
                &f.kernel("ramp"),
                LaunchConfig::linear(2),
                (&mut words, k, 2u32),
            )
        }
        .unwrap();
    }
    for (k, start) in (0u32..).zip(places) {
        assert_eq!(
            f.get(&big.slice(start..start + 8).unwrap().cast().unwrap()),
            ramp(2, k)
        );
    }
}
