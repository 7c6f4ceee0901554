//! A kernel that fails gives one error, and the device carries on.

use gpu_core::{ErrorKind, LaunchConfig, Result};

use crate::{Fixture, assert_error};

fn kernels() -> Result<Fixture> {
    Fixture::new(include_str!("faults.cu"))
}

fn assert_fails_once(name: &str, blocks: u32, phrases: &[&str]) -> Result<()> {
    let kernels = kernels()?;
    // Twice, since recovering must leave the means to recover again.
    for _ in 0..2 {
        let result = kernels.run(name, LaunchConfig::new(blocks, 64), &[0; 64]);
        let error = assert_error(result, ErrorKind::KernelFault, &[&[name], phrases].concat());
        assert!(!error.is_fatal());
        assert_eq!(
            kernels.run("increment", LaunchConfig::new(1, 64), &[3; 64])?,
            [4; 64]
        );
    }
    Ok(())
}

#[test]
fn trap_names_the_thread() -> Result<()> {
    assert_fails_once(
        "trap_between_barriers",
        100,
        &["trap", "thread [40, 0, 0] of block [5, 0, 0]"],
    )
}

#[test]
fn failed_assertion_gives_its_line_and_text() -> Result<()> {
    assert_fails_once(
        "fail_assertion",
        1,
        &[":13:", "threadIdx.x != 7 || data[0] == 1234", "[7, 0, 0]"],
    )
}

#[test]
fn barrier_that_can_never_complete_names_the_missing_lanes() -> Result<()> {
    assert_fails_once("split_warp", 3, &["never complete", "lanes 0xffff0000"])?;
    assert_fails_once(
        "mismatched_masks",
        1,
        &["never complete", "lanes 0x00000008"],
    )
}

#[test]
fn blocks_that_wait_for_a_failed_one_give_up() -> Result<()> {
    assert_fails_once("trap_while_others_spin", 4, &["trap"])
}

#[test]
fn fault_reaches_the_streams_and_events_that_come_after_it_and_no_others() -> Result<()> {
    let kernels = kernels()?;
    let Fixture { device, stream, .. } = &kernels;
    let (follower, bystander) = (device.stream()?, device.stream()?);
    let mut data = stream.zeros::<i32>(64)?;
    let before = stream.record()?;
    // SAFETY: the kernel reads one element.
    unsafe {
        stream.launch(
            &kernels.kernel("fail_assertion")?,
            LaunchConfig::new(1, 64),
            (&mut data,),
        )?
    };
    let after = stream.record()?;
    follower.wait(&after)?;

    assert_error(
        follower.synchronize(),
        ErrorKind::KernelFault,
        &["fail_assertion"],
    );
    assert_eq!(bystander.download(&bystander.upload(&[5])?)?, [5]);
    before.synchronize()?;
    assert_error(
        after.synchronize(),
        ErrorKind::KernelFault,
        &["fail_assertion"],
    );
    stream.synchronize()?;
    follower.synchronize()
}

#[test]
fn fault_that_the_pool_has_come_across_does_not_reach_an_earlier_event() -> Result<()> {
    let kernels = kernels()?;
    let Fixture { device, stream, .. } = &kernels;
    let (kernel, mut data) = (kernels.kernel("fail_assertion")?, stream.zeros::<i32>(64)?);
    let before = stream.record()?;
    // SAFETY: the kernel reads one element.
    unsafe { stream.launch(&kernel, LaunchConfig::new(1, 64), (&mut data,))? };
    // Giving this back takes a wait for the kernel.
    drop(data);
    device.trim()?;
    before.synchronize()?;
    assert_error(
        stream.synchronize(),
        ErrorKind::KernelFault,
        &["fail_assertion"],
    );
    Ok(())
}

#[test]
fn fault_reaches_a_stream_that_reads_the_kernels_output() -> Result<()> {
    let kernels = kernels()?;
    let Fixture { device, stream, .. } = &kernels;
    let reader = device.stream()?;
    let mut data = stream.zeros::<i32>(64)?;
    // SAFETY: the kernel reads one element.
    unsafe {
        stream.launch(
            &kernels.kernel("fail_assertion")?,
            LaunchConfig::new(1, 64),
            (&mut data,),
        )?
    };
    assert_error(
        reader.download(&data),
        ErrorKind::KernelFault,
        &["fail_assertion"],
    );
    assert_error(
        stream.synchronize(),
        ErrorKind::KernelFault,
        &["fail_assertion"],
    );
    stream.synchronize()
}

/// Valgrind rightly counts these as errors, so its lane leaves this module out.
mod crashes {
    use super::*;

    #[test]
    fn stack_overflow_is_an_error() -> Result<()> {
        assert_fails_once("overflow_stack", 1, &["stack overflow"])
    }

    #[test]
    fn wild_pointer_is_an_error() -> Result<()> {
        assert_fails_once("write_to_address", 8, &["invalid address 0x40"])
    }

    #[test]
    fn crash_outside_a_kernel_still_reaches_the_previous_handler() -> Result<()> {
        fn descend(depth: u64) -> u64 {
            let frame = std::hint::black_box([depth; 64]);
            if frame[0] == u64::MAX {
                0
            } else {
                descend(depth + 1) + frame[1]
            }
        }

        if let Some(mut child) = gpu_testkit::child() {
            let stderr = gpu_testkit::output(&mut child).stderr;
            assert!(String::from_utf8_lossy(&stderr).contains("has overflowed its stack"));
            return Ok(());
        }
        assert_fails_once("write_to_address", 1, &[])?;
        panic!("{} calls returned", descend(0));
    }
}
