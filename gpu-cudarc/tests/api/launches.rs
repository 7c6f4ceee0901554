use cudarc::driver::sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH as FLAGS;
use cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as MODE;
use cudarc::driver::sys::CUstreamCaptureStatus::*;
use cudarc::driver::sys::{CUevent_flags, CUresult};
use cudarc::driver::{CudaContext, DevicePtr, DevicePtrMut, DeviceRepr, PushKernelArg};

use crate::{Result, assert_says, kernel, module, stream, threads};

macro_rules! launch {
    ($stream:expr, $kernel:expr, $threads:expr, $($argument:expr),*) => {{
        // SAFETY: each test gives its kernel an element for each thread.
        unsafe { $stream.launch_builder($kernel)$(.arg($argument))*.launch(threads($threads)) }
    }};
}

#[test]
fn arguments_are_checked_and_a_wider_integer_passes_only_if_it_fits() -> Result {
    let (Some(add), stream) = (kernel("add"), stream()?) else {
        return Ok(());
    };
    let mut x = stream.alloc_zeros::<i32>(2)?;
    launch!(stream, &add, 2, &mut x, &3usize)?;
    launch!(stream, &add, 1, &mut x.slice_mut(1..), &-1i64)?;
    assert_says(
        launch!(stream, &add, 2, &mut x, &(1u64 << 32)),
        "parameter 1",
    );
    assert_says(
        launch!(stream, &add, 2, &mut x, &(-1i64 << 32)),
        "parameter 1",
    );
    assert_says(launch!(stream, &add, 2, &mut x, &1u8), "parameter 1");
    assert_says(launch!(stream, &add, 2, &mut x, &1f32), "f32");
    assert_eq!(
        launch!(stream, &add, 2, &mut x).unwrap_err().0,
        CUresult::CUDA_ERROR_INVALID_VALUE
    );
    assert_eq!(stream.clone_dtoh(&x)?, [30, 20]);
    Ok(())
}

#[repr(C)]
struct Pair(u64, u64);
// SAFETY: it is two pointers, as the kernel's is.
unsafe impl DeviceRepr for Pair {}

#[test]
fn addresses_work_as_pointers_as_integers_and_in_structs() -> Result {
    let (Some(module), stream) = (module(), stream()?) else {
        return Ok(());
    };
    let [add, add_at, copy] =
        ["add", "add_at", "copy_pair"].map(|name| module.load_function(name).unwrap());
    // Enough rounds for a stream to learn them, with temporaries that take each other's memory.
    for round in 0..20 {
        let (mut from, to) = (
            stream.clone_htod(&[round, 0])?,
            stream.alloc_zeros::<i32>(2)?,
        );
        let pair = Pair(to.device_ptr(&stream).0, from.device_ptr(&stream).0);
        let second = pair.1 + 4;
        launch!(stream, &add, 1, &second, &1)?;
        launch!(stream, &add_at, 2, &pair.1)?;
        launch!(stream, &add_at, 1, &mut from)?;
        launch!(stream, &copy, 2, &pair)?;
        drop(from);
        let _next = stream.clone_htod(&[-1, -1])?;
        assert_eq!(stream.clone_dtoh(&to)?, [round + 2, 11]);
    }
    Ok(())
}

const ROUNDS: i32 = 300_000;

#[test]
fn a_guard_orders_another_stream_after_work_that_cannot_be_traced() -> Result {
    let (Some(slow_add), stream, other) = (kernel("slow_add"), stream()?, stream()?) else {
        return Ok(());
    };
    let mut x = other.clone_htod(&[1])?;
    let (address, guard) = x.device_ptr_mut(&stream);
    let table = stream.clone_htod(&[address])?;
    launch!(stream, &slow_add, 1, &table, &ROUNDS)?;
    drop(guard);
    assert_eq!(other.clone_dtoh(&x)?, [ROUNDS + 1]);
    Ok(())
}

#[test]
fn memory_whose_address_was_taken_outlasts_its_own_streams_work() -> Result {
    let (Some(slow_add), stream, other) = (kernel("slow_add"), stream()?, stream()?) else {
        return Ok(());
    };
    let x = stream.alloc_zeros::<i32>(1)?;
    let table = stream.clone_htod(&[x.device_ptr(&stream).0])?;
    stream.synchronize()?;
    launch!(stream, &slow_add, 1, &table, &ROUNDS)?;
    drop(x);
    let fresh = (0..8)
        .map(|_| other.alloc_zeros::<i32>(1).unwrap())
        .collect::<Vec<_>>();
    stream.synchronize()?;
    fresh
        .iter()
        .for_each(|it| assert_eq!(other.clone_dtoh(it).unwrap(), [0]));
    Ok(())
}

#[test]
fn threads_share_the_per_thread_stream_and_their_slices() -> Result {
    let Some(add) = kernel("add") else {
        return Ok(());
    };
    let work = |by: i32| -> Result<_> {
        let stream = CudaContext::new(0)?.per_thread_stream();
        let x = stream.alloc_zeros::<i32>(1)?;
        // Dependents pass outputs by `&` too.
        (0..50).try_for_each(|_| launch!(stream, &add, 1, &x, &by).map(drop))?;
        Ok(x)
    };
    let slices = std::thread::scope(|scope| {
        [1, 2, 3]
            .map(|by| scope.spawn(move || work(by)))
            .map(|it| it.join().unwrap())
    });
    for (x, expected) in slices.into_iter().zip([500, 1000, 1500]) {
        assert_eq!(Vec::try_from(x?)?, [expected]);
    }
    Ok(())
}

#[test]
fn a_capture_runs_nothing_and_keeps_the_memory_behind_its_addresses() -> Result {
    let (Some(module), stream) = (module(), stream()?) else {
        return Ok(());
    };
    let (slow_add, add) = (
        module.load_function("slow_add")?,
        module.load_function("add")?,
    );
    let mut x = stream.alloc_zeros::<i32>(1)?;
    assert_says(stream.end_capture(FLAGS), "not capturing");
    stream.begin_capture(MODE)?;
    assert_says(stream.begin_capture(MODE), "already");
    assert_eq!(stream.capture_status()?, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    let temporary = stream.clone_dtod(&x)?;
    let table = stream.clone_htod(&[temporary.device_ptr(&stream).0])?;
    launch!(stream, &slow_add, 1, &table, &2)?;
    stream.memcpy_dtod(&temporary, &mut x)?;
    drop((temporary, table));
    launch!(stream, &add, 1, &mut x, &1)?;
    let graph = stream.end_capture(FLAGS)?.unwrap();
    assert_eq!(stream.capture_status()?, CU_STREAM_CAPTURE_STATUS_NONE);
    let bystander = stream.clone_htod(&[-1])?;
    assert_eq!(stream.clone_dtoh(&x)?, [0]);
    graph.launch().and(graph.launch())?;
    assert_eq!(
        [stream.clone_dtoh(&x)?, stream.clone_dtoh(&bystander)?],
        [[24], [-1]]
    );
    Ok(())
}

#[test]
fn a_global_can_be_set_and_a_launch_timed() -> Result {
    let (Some(module), stream) = (module(), stream()?) else {
        return Ok(());
    };
    stream.memcpy_htod(
        &7i32.to_ne_bytes(),
        &mut module.get_global("base", &stream)?,
    )?;
    let (add_base, mut x) = (module.load_function("add_base")?, stream.clone_htod(&[1])?);
    let mut launch = stream.launch_builder(&add_base);
    launch
        .arg(&mut x)
        .record_kernel_launch(CUevent_flags::CU_EVENT_DEFAULT);
    // SAFETY: one thread touches one element.
    let (start, end) = unsafe { launch.launch(threads(1))? }.unwrap();
    drop(launch);
    assert_says(
        start.elapsed_ms(&stream.context().new_event(None)?),
        "recorded",
    );
    end.synchronize()?;
    assert!(start.is_complete());
    assert_eq!(stream.fork()?.clone_dtoh(&x)?, [8]);
    Ok(())
}
