use std::time::Duration;

use gpu_core::ErrorKind;

use crate::fixture::{mix, noise, ramp, refused};

#[test]
fn a_read_on_another_stream_waits_for_the_write() {
    let f = fixture!();
    let (mut middle, mut out) = (f.poisoned(64), f.stream.zeros(64).unwrap());
    f.late_copy(&mut middle, &f.stream.upload(&noise(64, 1)).unwrap());
    let other = f.other();
    other.mix(&mut out, &middle, 0).unwrap();
    assert_eq!(other.get(&out), noise(64, 1));
}

#[test]
fn a_write_waits_for_the_readers_on_every_other_stream() {
    let f = fixture!();
    let mut shared = f.stream.upload(&noise(64, 2)).unwrap();
    let read = |_| {
        let mut out = f.poisoned(64);
        f.other().late_copy(&mut out, &shared);
        out
    };
    let outs: Vec<_> = (0..3).map(read).collect();
    f.ramp(&mut shared, 0).unwrap();
    for out in outs {
        assert_eq!(f.get(&out), noise(64, 2));
    }
}

#[test]
fn a_write_waits_for_the_write_on_another_stream() {
    let f = fixture!();
    let mut out = f.poisoned(64);
    f.other().late_copy(&mut out, &f.poisoned(64));
    f.ramp(&mut out, 4).unwrap();
    assert_eq!(f.get(&out), ramp(64, 4));
}

#[test]
fn buffer_dropped_while_another_stream_reads_it_stays_intact() {
    let f = fixture!();
    let (input, mut out) = (f.stream.upload(&noise(777, 3)).unwrap(), f.poisoned(777));
    f.other().late_copy(&mut out, &input);
    drop(input);
    let reusers: Vec<_> = (0..8)
        .map(|_| f.stream.zeros::<u32>(777).unwrap())
        .collect();
    assert_eq!(f.get(&out), noise(777, 3));
    assert_eq!(f.get(&reusers[0]), [0; 777]);
}

#[test]
fn a_stream_dropped_in_flight_finishes_its_work() {
    let f = fixture!();
    let mut out = f.stream.upload(&noise(100, 4)).unwrap();
    let (input, mut expected) = (f.stream.upload(&noise(100, 5)).unwrap(), noise(100, 4));
    for k in 0..40 {
        f.other().mix(&mut out, &input, k).unwrap();
        mix(&mut expected, &noise(100, 5), k);
    }
    f.device.synchronize().unwrap();
    assert_eq!(f.get(&out), expected);
}

#[test]
fn each_step_may_happen_on_a_different_thread() {
    let f = fixture!();
    fn elsewhere<T: Send>(work: impl FnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| scope.spawn(work).join().unwrap())
    }
    let mut buffer = elsewhere(|| f.poisoned(500));
    elsewhere(|| f.ramp(&mut buffer, 8).unwrap());
    assert_eq!(elsewhere(|| f.get(&buffer)), ramp(500, 8));
    elsewhere(|| drop((buffer, f)));
}

#[test]
fn events_order_streams_and_complete() {
    let f = fixture!();
    let (mut host, other) = (f.device.pinned::<u32>(16).unwrap(), f.other().stream);
    let mut middle = f.poisoned(16);
    f.late_copy(&mut middle, &f.stream.upload(&noise(16, 6)).unwrap());
    f.stream.copy(&mut host, &middle).unwrap();
    let event = f.stream.record().unwrap();
    drop(f);
    other.wait(&event).unwrap();
    other.synchronize().unwrap();
    assert_eq!(
        // SAFETY: the event covers the copy, and reading through the pointer adds no wait of its own.
        unsafe { std::slice::from_raw_parts(host.host_ptr(), 16) },
        noise(16, 6)
    );
    event.synchronize().unwrap();
    assert!(supported!(event.is_complete()));
}

#[test]
fn events_time_the_work_between_them() {
    let f = fixture!();
    let (input, mut out) = (f.poisoned(1), f.poisoned(1));
    let (wall, start) = (std::time::Instant::now(), f.stream.record().unwrap());
    f.late_copy(&mut out, &input);
    let end = f.stream.record().unwrap();
    let elapsed = supported!(end.elapsed_since(&start));
    assert!(
        Duration::ZERO < elapsed && elapsed <= wall.elapsed(),
        "{elapsed:?}"
    );
    refused(
        start.elapsed_since(&end),
        ErrorKind::InvalidArgument,
        &["after the end"],
    );
}

#[test]
fn clones_of_a_stream_or_a_device_are_one_key() {
    let f = fixture!();
    let keys = [f.clone(), f.clone(), f.other()].map(|f| (f.device, f.stream));
    assert_eq!(std::collections::HashSet::from(keys).len(), 2);
}
