use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use gpu_core::{Error, ErrorKind, RawScope, Result};
use gpu_testkit::skip;

use crate::fixture::{Fixture, GLOBALS, mix, noise, ramp, refused};

/// Plays another library: it knows only a raw stream and two addresses, and copies 32 elements late.
fn library_call(f: &Fixture, raw: RawScope<'_>) -> Result<()> {
    // SAFETY: the scope's stream and pointers are live, and dropping the wrappers waits for the work.
    unsafe {
        let theirs = Fixture {
            stream: f.device.adopt_stream(raw.stream())?,
            ..f.clone()
        };
        let mut out = f.device.adopt_buffer::<u32>(raw.pointers()[0], 32, ())?;
        theirs.late_copy(
            &mut out,
            &f.device.adopt_buffer::<u32>(raw.pointers()[1], 32, ())?,
        );
    }
    Ok(())
}

#[test]
fn foreign_work_keeps_its_place_among_streams_and_batches() {
    let f = fixture!();
    let (mut input, mut out) = (f.poisoned(32), f.poisoned(32));
    f.other()
        .late_copy(&mut input, &f.stream.upload(&noise(32, 1)).unwrap());
    // SAFETY: the work touches 32 elements of each buffer, on the scope's stream.
    unsafe {
        f.stream
            .with_raw((&mut out, &input), |raw| library_call(&f, raw))
    }
    .unwrap();
    assert_eq!(f.other().get(&out), noise(32, 1));
    f.stream
        .batch(|| {
            // SAFETY: as above.
            f.ramp(&mut input, 2).and_then(|()| unsafe {
                f.stream
                    .with_raw((&mut out, &input), |raw| library_call(&f, raw))
            })
        })
        .unwrap();
    assert_eq!(f.get(&out), ramp(32, 2));
    // SAFETY: nothing is queued.
    refused(
        unsafe { f.stream.with_raw((&out, 1u32), |_| Ok(())) },
        ErrorKind::InvalidArgument,
        &["item 1", "u32"],
    );
}

#[test]
fn captured_foreign_work_runs_on_each_replay() {
    let f = fixture!();
    let (mut input, mut out, library) = (f.poisoned(32), f.poisoned(32), f.other());
    // SAFETY: the work touches 32 elements of each buffer, on the scope's stream.
    let graph = f
        .stream
        .capture(|| unsafe {
            f.stream
                .enqueue_raw((&mut out, &input), move |raw| library_call(&library, raw))
        })
        .unwrap();
    for k in 0..3 {
        f.ramp(&mut input, k).unwrap();
        graph.launch(&f.other().stream).unwrap();
        assert_eq!(f.get(&out), ramp(32, k));
    }
    // SAFETY: nothing is queued.
    refused(
        f.stream
            .capture(|| unsafe { f.stream.with_raw((), |_| Ok(())) }),
        ErrorKind::InvalidArgument,
        &["enqueue_raw"],
    );
}

#[test]
fn an_adopted_buffers_owner_is_dropped_after_the_work_on_it() {
    let f = fixture!();
    let theirs = Arc::new(f.device.pinned::<u32>(32).unwrap());
    // SAFETY: the clone keeps the 32 elements alive, and nothing else uses them.
    let mut adopted = unsafe {
        f.device
            .adopt_buffer::<u32>(theirs.device_ptr().unwrap(), 32, theirs.clone())
    }
    .unwrap();
    f.late_copy(&mut adopted, &f.stream.upload(&noise(32, 2)).unwrap());
    drop(adopted);
    assert_eq!(Arc::strong_count(&theirs), 1);
    assert_eq!(*theirs.read().unwrap(), noise(32, 2));
    [0, 2].into_iter().for_each(|address| {
        refused(
            // SAFETY: both are refused before any use.
            unsafe { f.device.adopt_buffer::<u32>(address, 1, ()) },
            ErrorKind::InvalidArgument,
            &["aligned"],
        )
    });
}

#[test]
fn a_host_function_runs_in_order_and_its_failures_reach_the_next_wait() {
    // Another test's wait for the whole device would take the failures.
    if gpu_testkit::ran_in_child() {
        return;
    }
    let f = fixture!();
    let (mut host, seen) = (
        f.device.pinned::<u32>(1).unwrap(),
        Arc::new(AtomicU32::new(0)),
    );
    f.late_copy(&mut host, &f.stream.upload(&[77]).unwrap());
    let note = seen.clone();
    // SAFETY: pinned memory has one address for the host and the device, and the closure reads one element.
    supported!(unsafe {
        f.stream.enqueue_host((&host,), move |raw| {
            note.store(*(raw.pointers()[0] as *const u32), SeqCst);
            Ok(())
        })
    });
    f.stream.synchronize().unwrap();
    assert_eq!(seen.load(SeqCst), 77);
    // SAFETY: neither closure touches anything.
    unsafe {
        f.stream
            .enqueue_host((), |_| Err(Error::new(ErrorKind::Io, "mine")))
            .unwrap();
        refused(f.stream.synchronize(), ErrorKind::Io, &["mine"]);
        f.stream.enqueue_host((), |_| panic!("on purpose")).unwrap();
    }
    refused(
        f.stream.synchronize(),
        ErrorKind::KernelFault,
        &["panicked"],
    );
    f.still_works();
}

#[test]
fn a_failure_does_not_reach_what_an_earlier_dropped_stream_wrote() {
    if gpu_testkit::ran_in_child() {
        return;
    }
    let f = fixture!();
    let (mut out, mut host) = (f.poisoned(8), f.device.pinned::<u32>(8).unwrap());
    let dropped = f.other();
    dropped.ramp(&mut out, 1).unwrap();
    dropped.stream.copy(&mut host, &out).unwrap();
    let event = dropped.stream.record().unwrap();
    drop(dropped);
    f.device.synchronize().unwrap();

    // It takes the place of the dropped one.
    let later = f.other().stream;
    // SAFETY: the closure touches nothing.
    supported!(unsafe { later.enqueue_host((), |_| Err(Error::new(ErrorKind::Io, "mine"))) });
    std::thread::sleep(std::time::Duration::from_millis(50));
    assert_eq!(f.get(&out), ramp(8, 1));
    assert_eq!(*host.read().unwrap(), ramp(8, 1));
    event.synchronize().unwrap();
    refused(later.synchronize(), ErrorKind::Io, &["mine"]);
}

#[test]
fn an_adopted_streams_owner_comes_after_what_a_batch_has_launched_on_it() {
    let owner = fixture!();
    let (mut out, zeros) = (owner.poisoned(32), owner.stream.zeros::<u32>(32).unwrap());
    // SAFETY: the stream and the buffer outlive their second handles, and all work is on that stream.
    let (stream, mut theirs) = unsafe {
        let (device, address) = (&owner.device, out.device_ptr().unwrap());
        let stream = device.adopt_stream(owner.stream.raw().unwrap());
        (
            stream.unwrap(),
            device.adopt_buffer::<u32>(address, 32, ()).unwrap(),
        )
    };
    let f = Fixture {
        stream,
        ..owner.clone()
    };
    let steps = || {
        f.ramp(&mut out, 1)?;
        f.device.with_current(|| {
            owner.mix(&mut theirs, &zeros, 2)?;
            f.mix(&mut out, &zeros, 3)?;
            owner.mix(&mut theirs, &zeros, 4)
        })
    };
    f.stream.batch(steps).unwrap();
    let mut expected = ramp(32, 1);
    (2..5).for_each(|k| mix(&mut expected, &[0; 32], k));
    assert_eq!(f.get(&out), expected);
}

#[test]
fn another_threads_global_capture_survives_our_waits_and_allocations() {
    type Handle = *mut std::ffi::c_void;
    gpu_dylib::table! {
        struct Driver {
            required {
                fn cuStreamCreate(stream: *mut Handle, flags: u32) -> i32;
                fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) -> i32;
                fn cuStreamEndCapture(stream: Handle, graph: *mut Handle) -> i32;
            }
        }
    }
    if !matches!(
        gpu_testkit::device().info().target,
        gpu_core::Target::Nvidia(_)
    ) {
        skip!("it calls CUDA's driver");
    }
    if gpu_testkit::ran_in_child() {
        return;
    }
    let f = fixture!();
    let ours = || {
        f.other().still_works();
        let (large, mut out) = (noise(1 << 20, 1), f.poisoned(4));
        assert!(f.get(&f.stream.upload(&large)?) == large);
        drop((
            f.device.pinned::<u8>(1 << 20)?,
            f.device.compile(GLOBALS)?.kernel("count")?,
        ));
        f.stream
            .capture(|| f.ramp(&mut out, 1))?
            .launch(&f.stream)?;
        f.stream.record()?.synchronize()?;
        gpu_testkit::block_on(f.stream.completion())?;
        f.device.synchronize().and(f.device.trim())
    };
    // SAFETY: the signatures are the driver's, and each pointer is a live local or its stream.
    let theirs = || unsafe {
        let search = gpu_dylib::Search::new("CUDA driver", "GPU_CUDA_LIBRARY");
        let driver = Driver::load(&search.names(["libcuda.so.1"]).open().unwrap()).unwrap();
        let [mut stream, mut graph] = [std::ptr::null_mut(); 2];
        assert_eq!((driver.cuStreamCreate)(&mut stream, 1), 0);
        assert_eq!((driver.cuStreamBeginCapture_v2)(stream, 0), 0);
        std::thread::scope(|scope| scope.spawn(ours).join().unwrap())?;
        Ok((driver.cuStreamEndCapture)(stream, &mut graph))
    };
    assert_eq!(f.device.with_current(theirs).unwrap(), 0);
}

#[test]
fn another_librarys_context_is_current_again_and_shares_our_pointers() {
    type Context = *mut std::ffi::c_void;
    gpu_dylib::table! {
        struct Driver {
            required {
                fn cuDevicePrimaryCtxRetain(context: *mut Context, device: i32) -> i32;
                fn cuCtxGetCurrent(context: *mut Context) -> i32;
                fn cuCtxSetCurrent(context: Context) -> i32;
                fn cuMemAlloc_v2(address: *mut u64, bytes: usize) -> i32;
                fn cuMemcpyAsync(to: u64, from: u64, bytes: usize, stream: Context) -> i32;
            }
        }
    }
    let f = fixture!();
    if f.device.info().backend != "cuda" {
        skip!("contexts are CUDA's");
    }
    // SAFETY: the signatures are the driver's, and each pointer is a live local or allocation.
    unsafe {
        let library = gpu_dylib::Search::new("CUDA driver", "GPU_CUDA_LIBRARY")
            .names(["libcuda.so.1"])
            .open()
            .unwrap();
        let driver = Driver::load(&library).unwrap();
        let (mut primary, mut theirs, mut current, mut address) = (
            std::ptr::null_mut(),
            std::ptr::null_mut(),
            std::ptr::null_mut(),
            0,
        );
        let index = f.device.info().index as i32;
        assert_eq!((driver.cuDevicePrimaryCtxRetain)(&mut primary, index), 0);
        assert_eq!(f.device.raw_context().unwrap().as_ptr(), primary);
        assert_eq!(
            (
                (driver.cuCtxSetCurrent)(primary),
                (driver.cuMemAlloc_v2)(&mut address, 128)
            ),
            (0, 0)
        );
        // Another device's context if there is one, and else a second context of this device.
        if (driver.cuDevicePrimaryCtxRetain)(&mut theirs, index ^ 1) != 0 {
            let create = library
                .symbol::<unsafe extern "C" fn(*mut Context, u32, i32) -> i32>("cuCtxCreate_v2")
                .unwrap();
            assert_eq!(create(&mut theirs, 0, index), 0);
        }
        assert_eq!((driver.cuCtxSetCurrent)(theirs), 0);
        let (mut adopted, mut ours) = (
            f.device.adopt_buffer::<u32>(address, 32, ()).unwrap(),
            f.poisoned(32),
        );
        f.ramp(&mut adopted, 3).unwrap();
        let copied = f.stream.with_raw((&mut ours, &adopted), |raw| {
            Ok((driver.cuMemcpyAsync)(
                raw.pointers()[0],
                address,
                128,
                raw.stream().as_ptr(),
            ))
        });
        assert_eq!((copied.unwrap(), f.get(&ours)), (0, ramp(32, 3)));
        assert_eq!(
            ((driver.cuCtxGetCurrent)(&mut current), current),
            (0, theirs)
        );
    }
}
