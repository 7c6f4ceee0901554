use gpu_core::{Error, ErrorKind, LaunchConfig, Target};
use gpu_testkit::block_on;

use crate::fixture::{noise, ramp, refused};

#[test]
fn a_download_yields_the_elements_as_they_were_when_it_was_asked_for() {
    let f = fixture!();
    let mut out = f.poisoned(200);
    f.late_copy(&mut out, &f.stream.upload(&noise(200, 1)).unwrap());
    let first = f.stream.download_async(&out);
    f.ramp(&mut out, 2).unwrap();
    let second = f.stream.download_async(&out);
    drop((out, f));
    assert_eq!(block_on(second).unwrap(), ramp(200, 2));
    assert_eq!(block_on(first).unwrap(), noise(200, 1));
}

#[test]
fn a_stream_and_an_event_complete_only_after_their_work() {
    let f = fixture!();
    let mut host = f.device.pinned::<u32>(16).unwrap();
    for seed in 0..2 {
        f.late_copy(&mut host, &f.stream.upload(&noise(16, seed)).unwrap());
        block_on(if seed == 0 {
            f.stream.completion()
        } else {
            f.stream.record().unwrap().completion()
        })
        .unwrap();
        assert_eq!(
            // SAFETY: the future covers the kernel, and reading through the pointer adds no wait of its own.
            unsafe { std::slice::from_raw_parts(host.host_ptr(), 16) },
            noise(16, seed)
        );
    }
}

#[test]
fn dropped_futures_harm_nothing() {
    let f = fixture!();
    let mut out = f.poisoned(200);
    for seed in 0..10 {
        f.late_copy(&mut out, &f.stream.upload(&noise(200, seed)).unwrap());
        drop((f.stream.download_async(&out), f.stream.completion()));
    }
    assert_eq!(
        block_on(f.stream.download_async(&out)).unwrap(),
        noise(200, 9)
    );
    refused(
        f.stream.capture(|| block_on(f.stream.completion())),
        ErrorKind::InvalidArgument,
        &["capture"],
    );
}

#[test]
fn a_failure_is_still_reported_when_its_future_was_ready_and_never_awaited() {
    // Another test's wait for the whole device would take the failure.
    if gpu_testkit::ran_in_child() {
        return;
    }
    let f = fixture!();
    let zero = f.stream.zeros::<u32>(1).unwrap();
    let on_host = matches!(f.device.info().target, Target::Cpu(_));
    for (by_kernel, by_event) in [
        (false, false),
        (false, true),
        (on_host, false),
        (on_host, true),
    ] {
        // SAFETY: the kernel reads one element, and the closure touches nothing.
        supported!(unsafe {
            match by_kernel {
                true => f
                    .stream
                    .launch(&f.kernel("explode"), LaunchConfig::new(1, 1), (&zero,)),
                false => f
                    .stream
                    .enqueue_host((), |_| Err(Error::new(ErrorKind::Io, "explode"))),
            }
        });
        let future = match by_event {
            true => f.stream.record().unwrap().completion(),
            false => f.stream.completion(),
        };
        // Time for it to become ready, with no wait on its own stream.
        let other = f.other().stream;
        other.wait(&f.stream.record().unwrap()).unwrap();
        let _ = block_on(other.completion());
        std::thread::sleep(std::time::Duration::from_millis(10));
        drop(future);
        let error = f.stream.synchronize().unwrap_err();
        assert!(error.to_string().contains("explode"), "{error}");
        f.stream.synchronize().unwrap();
    }
}
