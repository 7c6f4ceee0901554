//! Faults, exits and forks, each in a process of its own.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use gpu_core::{Buffer, Device, ErrorKind, LaunchConfig, Result, Target};
use gpu_testkit::skip;

use crate::fixture::{Fixture, ramp, refused};

fn explode(f: &Fixture) -> Result<()> {
    // SAFETY: one thread reads one element.
    unsafe {
        f.stream.launch(
            &f.kernel("explode"),
            LaunchConfig::new(1, 1),
            (&f.stream.zeros::<u32>(1)?,),
        )
    }
}

fn trap_ends_the_process() -> bool {
    let runtime = gpu_testkit::device().info().runtime.clone();
    let ends = runtime.starts_with("HIP 6") || gpu_testkit::lane() == "offload24-amd";
    if ends {
        gpu_testkit::report_skip("this runtime itself aborts the process when a kernel traps");
    }
    ends
}

#[test]
fn after_a_trap_the_first_error_is_kept_and_a_hundred_handles_drop_during_a_panic() {
    if trap_ends_the_process() || gpu_testkit::ran_in_child() {
        return;
    }
    let f = fixture!();
    let make = |_| {
        let (own, mut buffer) = (f.other(), f.poisoned(1000));
        let graph = own.stream.capture(|| own.ramp(&mut buffer, 1)).unwrap();
        graph.launch(&own.stream).unwrap();
        (
            own.stream.record().unwrap(),
            f.device.pinned::<u8>(10).unwrap(),
            graph,
            buffer,
            own,
        )
    };
    let handles: Vec<_> = (0..20).map(make).collect();
    f.device.synchronize().unwrap();
    let error = explode(&f)
        .and_then(|()| gpu_testkit::block_on(f.stream.completion()))
        .unwrap_err();
    assert!(error.to_string().contains("explode"), "{error}");
    assert!(
        catch_unwind(AssertUnwindSafe(|| panic!(
            "holding {} sets of handles",
            { handles }.len()
        )))
        .is_err()
    );
    if matches!(f.device.info().target, Target::Cpu(_)) {
        assert_eq!(
            (error.kind(), error.is_fatal()),
            (ErrorKind::KernelFault, false)
        );
        gpu_testkit::block_on(f.stream.completion()).unwrap();
        return f.still_works();
    }
    assert_eq!(
        (error.kind(), error.is_fatal()),
        (ErrorKind::DeviceLost, true)
    );
    // The trap may come so soon that its own launch reports it.
    let first = error.to_string();
    let first = first.trim_start_matches("kernel `explode`: ");
    for later in [
        f.stream.synchronize(),
        f.stream.zeros::<u8>(1).map(drop),
        f.device.stream().map(drop),
        f.device.trim().and(explode(&f)),
    ] {
        assert_eq!(later.unwrap_err().to_string(), first);
    }
}

#[test]
fn a_fault_on_a_stream_that_was_dropped_is_not_lost() {
    if trap_ends_the_process() || gpu_testkit::ran_in_child() {
        return;
    }
    let f = fixture!();
    let launched = explode(&f.other());
    // New streams look for an idle one to reuse, which is when they could swallow its fault.
    for _ in 0..20 {
        std::thread::sleep(std::time::Duration::from_millis(2));
        drop(f.device.stream());
    }
    assert!(
        launched
            .and(f.device.synchronize())
            .unwrap_err()
            .to_string()
            .contains("explode")
    );
}

#[test]
fn launch_blocking_blames_the_very_launch_even_in_a_batch() {
    if trap_ends_the_process() {
        return;
    }
    if let Some(mut child) = gpu_testkit::child() {
        gpu_testkit::succeeds(child.env("GPU_LAUNCH_BLOCKING", "1"));
        return;
    }
    let f = fixture!();
    f.still_works();
    let mut blamed = Ok(());
    let _ = f.stream.batch(|| {
        blamed = explode(&f);
        Ok(())
    });
    assert!(
        blamed
            .unwrap_err()
            .to_string()
            .starts_with("kernel `explode`")
    );
}

#[test]
fn exit_with_live_handles_in_a_static_a_thread_local_and_a_running_thread_is_clean() {
    static IN_STATIC: Mutex<Option<(Fixture, Buffer<u32>)>> = Mutex::new(None);
    thread_local!(static IN_LOCAL: RefCell<Option<(Fixture, Buffer<u32>)>> = const { RefCell::new(None) });

    if gpu_testkit::child().is_some() {
        drop(fixture!());
        let runs = std::env::var("GPU_TEST_EXITS").map_or(200, |runs| runs.parse().unwrap());
        let children = Mutex::new(
            (0..runs)
                .filter_map(|_| gpu_testkit::child())
                .collect::<Vec<_>>(),
        );
        let run = || {
            while let Some(mut child) = { children.lock().unwrap().pop() } {
                assert!(gpu_testkit::succeeds(&mut child).contains("exiting now"));
            }
        };
        let threads = std::thread::available_parallelism().unwrap().get().min(8);
        return std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(run))));
    }
    let f = fixture!();
    let live = || {
        let (own, mut buffer) = (f.other(), f.poisoned(100));
        own.late_copy(&mut buffer, &f.poisoned(100));
        Some((own, buffer))
    };
    *IN_STATIC.lock().unwrap() = live();
    IN_LOCAL.set(live());
    let (running, started) = std::sync::mpsc::channel();
    let busy = f.other();
    std::thread::spawn(move || -> Result<()> {
        loop {
            let mut buffer = busy.stream.upload(&ramp(5000, 0))?;
            busy.stream.batch(|| {
                (0..4).try_for_each(|k| {
                    busy.library.kernel("ramp").and_then(|kernel| {
                        // SAFETY: the kernel writes 5,000 elements.
                        unsafe {
                            busy.stream.launch(
                                &kernel,
                                LaunchConfig::linear(5000),
                                (&mut buffer, k, 5000u32),
                            )
                        }
                    })
                })
            })?;
            busy.stream.download(&buffer)?;
            let _ = running.send(());
        }
    });
    started.recv().unwrap();
    println!("exiting now");
    std::process::exit(0);
}

#[test]
#[cfg(unix)]
fn a_forked_child_gets_an_error_and_the_parent_is_unharmed() {
    if gpu_testkit::ran_in_child() {
        return;
    }
    let f = fixture!();
    let mut out = f.poisoned(64);
    let (graph, host) = (
        f.stream.capture(|| f.ramp(&mut out, 7)).unwrap(),
        f.device.pinned::<u32>(4).unwrap(),
    );
    graph.launch(&f.stream).unwrap();
    // SAFETY: the child only calls this crate, which is the subject, and leaves by `_exit`.
    let child = unsafe { libc::fork() };
    if child < 0 {
        skip!("cannot fork: {}", std::io::Error::last_os_error());
    }
    if child == 0 {
        let checks = move || {
            let calls = [
                f.stream.download(&out).map(drop),
                f.stream.zeros::<u8>(1).map(drop),
                graph.launch(&f.stream),
                host.read().map(drop),
            ];
            for call in calls
                .into_iter()
                .chain([Device::best().map(drop), Device::open("cpu").map(drop)])
            {
                refused(call, ErrorKind::Unavailable, &["forked"]);
            }
        };
        // SAFETY: the child must not return into the harness.
        unsafe { libc::_exit(catch_unwind(AssertUnwindSafe(checks)).is_err().into()) };
    }
    let mut status = -1;
    assert_eq!(
        // SAFETY: the call writes one integer.
        (unsafe { libc::waitpid(child, &mut status, 0) }, status),
        (child, 0)
    );
    assert_eq!(f.get(&out), ramp(64, 7));
    f.still_works();
}
