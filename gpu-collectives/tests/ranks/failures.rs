//! Wrong arguments, and peers that die or never come.

use std::time::Duration;

use gpu_collectives::{Communicator, Group, Id, Job, Reduction::Sum};
use gpu_core::{Device, ErrorKind, Result};
use gpu_testkit::{child, device, ran_in_child, skip, succeeds};

use crate::{LONG, all_passed, is_real_gpu, join, launch, on_jobs};

#[track_caller]
pub fn fails<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.err().expect("it fails");
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "{error:?}"
    );
}

/// Real libraries take seconds to start and to connect.
fn short() -> Duration {
    Duration::from_secs(if is_real_gpu() { 10 } else { 2 })
}

#[test]
fn wrong_arguments_are_refused_and_the_communicator_goes_on() {
    on_jobs(2, |job| {
        let (world, stream) = join(&job);
        let refused = |outcome, words| fails::<()>(outcome, ErrorKind::InvalidArgument, words);
        let [mut two, mut three] = [2, 3].map(|len| stream.upload(&vec![1i32; len]).unwrap());
        refused(
            world.on(&stream).all_reduce(&mut two, &three, Sum),
            "the output has 2 elements, but the input has 3",
        );
        refused(
            world.on(&stream).all_gather(&mut three, &two),
            "3 elements are not a share of 2 for each of 2 ranks",
        );
        refused(
            world.on(&stream).all_gather_in_place(&mut three),
            "3 elements are not a share of 1",
        );
        refused(
            world.on(&stream).reduce_scatter(&mut two, &three, Sum),
            "3 elements are not a share of 2",
        );
        refused(
            world.on(&stream).broadcast(&mut two, 2),
            "there is no rank 2 of 2",
        );
        refused(
            world.on(&stream).send(&three, usize::MAX),
            "there is no rank",
        );
        if device().info().backend != "cpu" {
            let other = Device::open("cpu").unwrap().stream().unwrap();
            refused(world.on(&other).send(&two, 0), "the stream is of cpu");
            refused(
                world.on(&stream).send(&other.zeros::<u8>(1).unwrap(), 0),
                "a buffer is of cpu",
            );
        }
        let (mut group, second) = (Group::new(), world.device().stream().unwrap());
        group.on(&world, &stream).send(&three, 0).unwrap();
        refused(group.on(&world, &second).send(&three, 0), "one stream");
        drop(group);
        world
            .on(&stream)
            .all_reduce_in_place(&mut two, Sum)
            .unwrap();
        assert_eq!(stream.download(&two).unwrap(), [2, 2]);
    });
}

#[test]
fn a_peer_that_never_comes_is_an_error() {
    if ran_in_child() {
        return;
    }
    let job = Job::new(Id::new(&device()).unwrap(), 0, 2)
        .unwrap()
        .time_limit(Duration::from_millis(500));
    fails(
        Communicator::new(&device(), &job),
        ErrorKind::PeerLost,
        "the start did not finish within the time limit of 500ms",
    );
}

/// Rank 1 stays, and makes no call. `warm` calls come first, so that the library has connected.
fn outwait_a_silent_peer(warm: usize, is_captured: bool) {
    if !is_real_gpu() && ran_in_child() {
        return;
    }
    on_jobs(2, |job| {
        let (world, stream) = join(&job.time_limit(short()));
        let mut x = stream.upload(&[1.0f32]).unwrap();
        let mut call = || world.on(&stream).all_reduce_in_place(&mut x, Sum);
        let graph = is_captured.then(|| stream.capture(&mut call).unwrap());
        let mut step = || {
            graph
                .as_ref()
                .map_or_else(&mut call, |graph| graph.launch(&stream))
        };
        (0..warm)
            .try_for_each(|_| step().and(stream.synchronize()))
            .unwrap();
        if world.rank() == 1 {
            return std::thread::sleep(short() * 3 / 2);
        }
        fails(
            step().and_then(|()| stream.synchronize()),
            ErrorKind::PeerLost,
            "within the time limit",
        );
        fails(
            step().and_then(|()| stream.synchronize()),
            ErrorKind::PeerLost,
            "within the time limit",
        );
        let _ = stream.synchronize();
        assert_eq!(
            stream.download(&stream.upload(&[7]).unwrap()).unwrap(),
            [7],
            "the device survives"
        );
    });
}

#[test]
fn a_peer_that_never_makes_the_first_call_is_an_error() {
    outwait_a_silent_peer(0, false);
}

#[test]
fn a_peer_that_falls_silent_is_an_error() {
    outwait_a_silent_peer(2, false);
}

#[test]
fn a_peer_that_stops_replaying_is_an_error() {
    outwait_a_silent_peer(2, true);
}

fn kill_the_last(size: usize) {
    if !is_real_gpu() {
        skip!("only a real library's ranks are processes");
    }
    if let Some(outputs) = launch(size, 0..size) {
        assert!(!outputs[size - 1].status.success());
        return all_passed(&outputs[..size - 1]);
    }
    let (world, stream) = join(&Job::from_env().unwrap().time_limit(short()));
    let mut x = stream.zeros::<f32>(1 << 16).unwrap();
    let mut step = || {
        world
            .on(&stream)
            .all_reduce_in_place(&mut x, Sum)
            .and_then(|()| stream.synchronize())
    };
    step().unwrap();
    if world.rank() == size - 1 {
        std::thread::sleep(Duration::from_millis(500));
        std::process::abort();
    }
    fails(step(), ErrorKind::PeerLost, "");
}

#[test]
fn killing_one_of_two_processes_gives_the_other_an_error() {
    kill_the_last(2);
}

#[test]
fn killing_one_of_four_processes_gives_the_others_an_error() {
    kill_the_last(4);
}

#[test]
fn on_the_cpu_ranks_that_disagree_or_have_gone_are_named() {
    let cpu = Device::open("cpu").unwrap();
    let streams = [cpu.stream().unwrap(), cpu.stream().unwrap()];
    let ranks = Communicator::for_devices(&[cpu.clone(), cpu.clone()], LONG).unwrap();
    for (rank, stream) in ranks.iter().zip(&streams) {
        let mut x = stream.zeros::<f32>(1 + rank.rank()).unwrap();
        rank.on(stream).all_reduce_in_place(&mut x, Sum).unwrap();
    }
    for stream in &streams {
        fails(
            stream.synchronize(),
            ErrorKind::InvalidArgument,
            "makes an all-reduce (Sum) of 2 × f32",
        );
    }

    let first = Communicator::for_devices(&[cpu.clone(), cpu], LONG)
        .unwrap()
        .swap_remove(0);
    first
        .on(&streams[0])
        .receive(&mut streams[0].zeros::<u8>(1).unwrap(), 1)
        .unwrap();
    fails(
        streams[0].synchronize(),
        ErrorKind::PeerLost,
        "rank 1 has gone",
    );
}

#[test]
fn a_missing_library_is_named_with_its_variable() {
    if device().info().backend == "cpu" {
        return fails(
            gpu_collectives::Shmem::id(&device()),
            ErrorKind::Unsupported,
            "the CPU device lacks",
        );
    } else if let Some(mut child) = child() {
        succeeds(
            child.envs(
                ["NCCL", "RCCL", "NVSHMEM", "ROCSHMEM"]
                    .map(|name| (format!("GPU_{name}_LIBRARY"), "/absent")),
            ),
        );
        return;
    }
    fails(Id::new(&device()), ErrorKind::Unsupported, "CCL_LIBRARY");
    fails(
        gpu_collectives::Shmem::id(&device()),
        ErrorKind::Unsupported,
        "SHMEM_LIBRARY",
    );
    fails(
        Communicator::for_devices(&[device(), device()], LONG),
        ErrorKind::InvalidArgument,
        "given twice",
    );
}
