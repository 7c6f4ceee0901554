//! Two PEs, each a process. The stand-in gives each its number, and moves nothing between them.

use gpu_collectives::{Job, Shmem};
use gpu_core::{ErrorKind, LaunchConfig, Source};
use gpu_testkit::{device, skip};

use crate::failures::fails;
use crate::{LONG, all_passed, is_real_gpu, launch};

const KERNEL: &str = r#"
extern "C" __global__ void pass(int* x, const int* base) { put(x, *base + 10 * count() + pe(), (pe() + 1) % count()); }"#;

const NVSHMEM: &str = "#include <nvshmem.h>
#define put nvshmem_int_p
#define pe nvshmem_my_pe
#define count nvshmem_n_pes";
const ROCSHMEM: &str = "#include <rocshmem/rocshmem.hpp>
#define put rocshmem::rocshmem_int_p
#define pe rocshmem::rocshmem_my_pe
#define count rocshmem::rocshmem_n_pes";
const STANDIN: &str =
    "__device__ int pe(); __device__ int count(); __device__ void put(int*, int, int);";
/// With two PEs, it stores what the neighbour would have sent.
const STANDIN_DEVICE_LIBRARY: &str = "__device__ int STATE[4];
__device__ int pe() { return STATE[0]; }
__device__ int count() { return STATE[1]; }
__device__ void put(int* x, int value, int to) { *x = value - pe() + to; }";

#[test]
fn a_module_is_initialised_inside_a_capture_and_replays_put_to_the_neighbour() {
    let is_nvidia = match device().info().backend {
        "cpu" => skip!("the CPU device has no SHMEM"),
        backend => backend == "cuda",
    };
    if let Some(outputs) = launch(2, 0..2) {
        return all_passed(&outputs);
    }
    let job = Job::from_env().unwrap().time_limit(LONG);
    let device = job.device().unwrap();
    let (shmem, stream) = (Shmem::new(&device, &job).unwrap(), device.stream().unwrap());
    fails(
        Shmem::new(&device, &job),
        ErrorKind::InvalidArgument,
        "already",
    );
    let with = |head| Source::new(format!("{head}\n{KERNEL}"));
    let source = match (is_real_gpu(), is_nvidia) {
        (true, true) => shmem.link(with(NVSHMEM)).unwrap(),
        (true, false) => shmem.link(with(ROCSHMEM)).unwrap(),
        (false, _) => {
            let state = if is_nvidia {
                "nvshmemi_device_state_d"
            } else {
                "ROCSHMEM_CTX_DEFAULT"
            };
            with(STANDIN).link(Source::new(STANDIN_DEVICE_LIBRARY).define("STATE", state))
        }
    };
    let library = device.compile_source(&source).unwrap();
    let (kernel, mut x) = (
        library.kernel("pass").unwrap(),
        shmem.zeros::<i32>(1).unwrap(),
    );
    let mut base = stream.zeros::<i32>(1).unwrap();
    // SAFETY: one thread writes one element of the neighbour's, between barriers.
    let mut pass = || unsafe { stream.launch(&kernel, LaunchConfig::new(1, 1), (&mut x, &base)) };
    fails(
        pass(),
        ErrorKind::InvalidArgument,
        "has not initialised its module",
    );

    let mut unlinked = vec![Source::new("__global__ void k() {}")];
    if is_real_gpu() && is_nvidia {
        let asks = Source::new(format!(
            "{NVSHMEM}\n__global__ void k(int* x) {{ *x = pe(); }}"
        ));
        unlinked.push(source.include_dirs().iter().fold(asks, Source::include_dir));
    }
    for source in unlinked {
        fails(
            shmem.initialise(&device.compile_source(&source).unwrap()),
            ErrorKind::InvalidArgument,
            "were not linked",
        );
    }

    let graph = stream.capture(|| {
        shmem.initialise(&library)?;
        shmem.barrier(&stream)?;
        pass()?;
        shmem.barrier(&stream)
    });
    let graph = graph.unwrap();
    for round in [100, 200, 300] {
        stream.write(&mut base, &[round]).unwrap();
        graph.launch(&stream).unwrap();
        assert_eq!(
            stream.download(&x).unwrap(),
            [round + 20 + 1 - job.rank() as i32]
        );
    }

    drop((shmem, graph, x));
    // SAFETY: it is refused.
    let late = unsafe { stream.launch(&kernel, LaunchConfig::new(1, 1), (0u64, &base)) };
    fails(late, ErrorKind::InvalidArgument, "or has ended");
}
