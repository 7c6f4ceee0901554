//! Reading what launchers set, and meeting at rank 0.

use std::time::Duration;

use gpu_collectives::{Communicator, Job};
use gpu_core::ErrorKind;
use gpu_testkit::{child, device, succeeds};

use crate::failures::fails;
use crate::{all_passed, launch};

#[test]
fn each_launchers_variables_are_read() {
    let cases = [
        ("", "0 of 1"),
        ("RANK=2 WORLD_SIZE=3 LOCAL_WORLD_SIZE=3", "2 of 3"),
        (
            "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 MASTER_ADDR=first",
            "1 of 4",
        ),
        ("PMI_RANK=1 PMI_SIZE=2 MPI_LOCALNRANKS=2", "1 of 2"),
        (
            "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8 SLURM_STEP_TASKS_PER_NODE=8",
            "5 of 8",
        ),
        ("SLURM_PROCID=0 SLURM_NTASKS=8", "0 of 1"),
        (
            "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 RANK=3 WORLD_SIZE=4 MASTER_ADDR=first",
            "3 of 4",
        ),
        (
            "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8 SLURM_STEP_TASKS_PER_NODE=4(x2)",
            "set MASTER_ADDR",
        ),
        (
            "RANK=2 WORLD_SIZE=2 MASTER_ADDR=first",
            "there is no rank 2 of 2",
        ),
        (
            "RANK=-1 WORLD_SIZE=2",
            "RANK is `-1`, which is not a whole number",
        ),
        (
            "RANK=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 MASTER_PORT=65535",
            "must be under 65535",
        ),
    ];
    for (variables, expected) in cases {
        let Some(mut child) = child() else {
            let job = Job::from_env().map(|job| format!("{} of {}", job.rank(), job.size()));
            return println!("{}", job.unwrap_or_else(|error| error.to_string()));
        };
        let said =
            succeeds(child.envs(variables.split(' ').filter_map(|pair| pair.split_once('='))));
        assert!(said.contains(expected), "{variables}: {said}");
    }
}

#[test]
fn a_process_that_is_alone_at_the_meeting_says_who_is_missing() {
    for rank in 0..2 {
        match launch(2, rank..rank + 1) {
            Some(outputs) => all_passed(&outputs),
            None => break,
        }
    }
    let job = Job::from_env()
        .unwrap()
        .time_limit(Duration::from_millis(300));
    let (kind, words) = match (device().info().backend, job.rank()) {
        _ if job.size() == 1 => return,
        ("cpu", _) => (ErrorKind::Unsupported, "all ranks must be in the process"),
        (_, 0) => (ErrorKind::PeerLost, "rank 1 and 0 more did not come"),
        _ => (ErrorKind::PeerLost, "rank 0 did not answer at 127.0.0.1"),
    };
    fails(Communicator::new(&device(), &job), kind, words);
}
