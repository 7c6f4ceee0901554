//! Who takes part, and how they find each other.

use std::time::Duration;
use std::{env, fmt};

use gpu_core::{Device, Result};

use crate::communicator::Vendor;
use crate::rendezvous::Address;
use crate::support::invalid;

/// As PyTorch has for NCCL.
const TIME_LIMIT: Duration = Duration::from_secs(600);
const MOST_RANKS: usize = 1 << 20;

/// Each launcher's variables for the rank, the size, the rank on this machine, and the ranks there.
/// Slurm is last, since the others are often started inside one of its jobs. A batch script has its
/// rank too, but only a step that `srun` started has these tasks.
const LAUNCHERS: [[&str; 4]; 4] = [
    ["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"],
    [
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
    ],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"],
    [
        "SLURM_PROCID",
        "SLURM_STEP_NUM_TASKS",
        "SLURM_LOCALID",
        "SLURM_STEP_TASKS_PER_NODE",
    ],
];

/// What ranks meet by. One rank makes it, and sends its bytes to the others. It serves one meeting.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Id(pub [u8; 128]);

impl Id {
    /// An id for a [`Communicator`](crate::Communicator) on devices of this back end.
    pub fn new(device: &Device) -> Result<Self> {
        match Vendor::of(device)? {
            Some(vendor) => crate::nccl::id(device, vendor),
            None => Ok(crate::cpu::id()),
        }
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Id")
    }
}

/// One rank's place among all the ranks.
///
/// ```
/// use gpu_collectives::{Communicator, Id, Job};
///
/// let device = gpu_core::Device::open("cpu")?;
/// let job = Job::new(Id::new(&device)?, 0, 1)?.time_limit(std::time::Duration::from_secs(30));
/// assert_eq!(Communicator::new(&device, &job)?.size(), 1);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Job {
    rank: usize,
    size: usize,
    local_rank: usize,
    pub(crate) limit: Duration,
    meeting: Meeting,
}

#[derive(Debug, Clone)]
enum Meeting {
    Alone,
    By(Id),
    At(Address),
}

impl Job {
    /// Rank `rank` of `size`, which all have the same id.
    pub fn new(id: Id, rank: usize, size: usize) -> Result<Self> {
        Self::checked(Meeting::By(id), [rank, size, rank])
    }

    /// The job that `torchrun`, `mpirun` or `srun` has started, or else one of a single rank.
    ///
    /// Rank 0 hands out ids on the port after `MASTER_PORT`, or on 29501. On several machines,
    /// `MASTER_ADDR` must name that rank's.
    pub fn from_env() -> Result<Self> {
        let is_set = |name: &&str| env::var_os(name).is_some();
        let Some(names) = LAUNCHERS.iter().find(|names| names[..2].iter().all(is_set)) else {
            return Self::checked(Meeting::Alone, [0, 1, 0]);
        };
        let [rank, size] =
            [names[0], names[1]].map(|name| number(name).map(Option::unwrap_or_default));
        let (rank, size) = (rank?, size?);
        let is_one_machine = number(names[3]).is_ok_and(|here| here == Some(size));
        let meeting = match env::var("MASTER_ADDR").ok() {
            _ if size == 1 => Meeting::Alone,
            None if !is_one_machine => {
                return Err(invalid(format!(
                    "the {size} ranks may be on several machines: set MASTER_ADDR to the name of rank 0's"
                )));
            }
            host => {
                let port = number("MASTER_PORT")?.unwrap_or(29500);
                let next = u16::try_from(port)
                    .ok()
                    .and_then(|port| port.checked_add(1));
                let port = next.ok_or_else(|| {
                    invalid(format!("MASTER_PORT is {port}, but must be under 65535"))
                })?;
                let host = host.filter(|_| !is_one_machine);
                Meeting::At(Address { host, port })
            }
        };
        Self::checked(meeting, [rank, size, number(names[2])?.unwrap_or(rank)])
    }

    fn checked(meeting: Meeting, [rank, size, local_rank]: [usize; 3]) -> Result<Self> {
        if rank >= size || size > MOST_RANKS {
            return Err(invalid(format!(
                "there is no rank {rank} of {size}: ranks count from 0, and a job has at most {MOST_RANKS}"
            )));
        }
        let limit = TIME_LIMIT;
        Ok(Self {
            rank,
            size,
            local_rank,
            limit,
            meeting,
        })
    }

    /// How long the start, and each operation, may wait for the other ranks: 10 minutes by default.
    /// An operation's time includes the work that it is queued behind, back to the operation before.
    pub fn time_limit(self, limit: Duration) -> Self {
        // A deadline has to fit an `Instant`.
        let limit = limit.min(Duration::from_secs(u32::MAX.into()));
        Self { limit, ..self }
    }

    /// From 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.size
    }

    /// This rank's device: the best back end's, by the rank on this machine, going round if there are
    /// fewer. If `GPU_DEVICE` has an index, that is the one.
    pub fn device(&self) -> Result<Device> {
        if env::var("GPU_DEVICE").is_ok_and(|name| name.contains(':')) {
            return Device::best();
        }
        let backend = Device::best()?.info().backend;
        let count = Device::count(backend)?.max(1) as usize;
        Device::open(&format!("{backend}:{}", self.local_rank % count))
    }

    /// The id that all its ranks get. Only one of them calls `make`.
    pub(crate) fn id(&self, make: impl FnOnce() -> Result<Id>) -> Result<Id> {
        match &self.meeting {
            Meeting::Alone => make(),
            Meeting::By(id) => Ok(*id),
            Meeting::At(address) if self.rank == 0 => address.serve(self, make()?),
            Meeting::At(address) => address.ask(self),
        }
    }

    pub(crate) fn has_several_processes(&self) -> bool {
        matches!(self.meeting, Meeting::At(_))
    }
}

fn number(name: &str) -> Result<Option<usize>> {
    let parse = |text: std::ffi::OsString| {
        let text = text.to_string_lossy();
        (text.trim().parse())
            .map_err(|_| invalid(format!("{name} is `{text}`, which is not a whole number")))
    };
    env::var_os(name).map(parse).transpose()
}
