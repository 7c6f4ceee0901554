//! Several ranks on the lane's device. On real GPUs each is a process. On the CPU, and over the
//! stand-in for the vendors' libraries (`standin.cpp`), each is a thread.

mod failures;
mod jobs;
mod results;
mod shmem;

use std::net::TcpListener;
use std::process::{Command, Output};
use std::thread;
use std::time::Duration;

use gpu_collectives::{Communicator, Id, Job};
use gpu_core::{Device, Stream};
use gpu_testkit::{child, device};

const LONG: Duration = Duration::from_secs(120);

fn is_real_gpu() -> bool {
    matches!(&*gpu_testkit::lane(), "cuda" | "hip")
}

/// Runs the calling test again as some of the ranks of a job, as `torchrun` would. In those it returns `None`.
fn launch(size: usize, ranks: impl Iterator<Item = usize>) -> Option<Vec<Output>> {
    child()?;
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
        - 1;
    let shares_a_gpu = (Device::count(device().info().backend).unwrap() as usize) < size;
    let command = |rank: usize| {
        let mut command = child().expect("this is the parent");
        let numbers = [
            ("RANK", rank),
            ("LOCAL_RANK", rank),
            ("WORLD_SIZE", size),
            ("LOCAL_WORLD_SIZE", size),
            ("MASTER_PORT", port.into()),
        ];
        command.envs(numbers.map(|(name, value)| (name, value.to_string())));
        command.envs([
            ("NCCL_SOCKET_IFNAME", "lo"),
            ("NCCL_IB_DISABLE", "1"),
            ("NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "lo"),
        ]);
        command.envs([
            ("NVSHMEM_REMOTE_TRANSPORT", "none"),
            ("NVSHMEM_SYMMETRIC_SIZE", "64M"),
            ("NVSHMEM_DISABLE_NCCL", "1"),
        ]);
        // NCCL takes two ranks on one GPU only if they seem to be on different machines.
        command.envs(shares_a_gpu.then(|| ("NCCL_HOSTID", format!("rank{rank}"))));
        command
    };
    let run = |mut command: Command| thread::spawn(move || gpu_testkit::output(&mut command));
    let running: Vec<_> = ranks.map(command).map(run).collect();
    Some(running.into_iter().map(|it| it.join().unwrap()).collect())
}

fn all_passed(outputs: &[Output]) {
    let text =
        |it: &Output| String::from_utf8_lossy(&[&it.stdout[..], &it.stderr].concat()).into_owned();
    let passed = outputs
        .iter()
        .all(|it| it.status.success() && text(it).contains("1 passed"));
    assert!(
        passed,
        "{}",
        outputs
            .iter()
            .map(|it| format!("{}{}\n", text(it), it.status))
            .collect::<String>()
    );
}

/// Runs `body` as each rank of a job.
fn on_jobs(size: usize, body: impl Fn(Job) + Sync) {
    if !is_real_gpu() {
        let (id, body) = (Id::new(&device()).unwrap(), &body);
        thread::scope(|scope| {
            for rank in 0..size {
                scope.spawn(move || body(Job::new(id, rank, size).unwrap().time_limit(LONG)));
            }
        });
    } else if let Some(outputs) = launch(size, 0..size) {
        all_passed(&outputs);
    } else {
        body(Job::from_env().unwrap().time_limit(LONG));
    }
}

fn join(job: &Job) -> (Communicator, Stream) {
    let device = if is_real_gpu() {
        job.device().unwrap()
    } else {
        device()
    };
    (
        Communicator::new(&device, job).unwrap(),
        device.stream().unwrap(),
    )
}
