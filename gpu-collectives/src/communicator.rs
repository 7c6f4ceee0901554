//! One rank of a set of ranks.

use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, thread};

use gpu_core::{Buffer, Device, Result, Stream};

use crate::support::{invalid, unsupported};
use crate::{Id, Job, On, cpu, nccl};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Vendor {
    Nvidia,
    Amd,
}

impl Vendor {
    /// `None` for the CPU.
    pub fn of(device: &Device) -> Result<Option<Self>> {
        match device.info().backend {
            "cuda" => Ok(Some(Self::Nvidia)),
            "hip" => Ok(Some(Self::Amd)),
            "cpu" => Ok(None),
            _ => Err(unsupported(format_args!(
                "{device} has no collectives: open it through cuda or hip"
            ))),
        }
    }
}

/// One rank, on one device. All ranks must make the same calls, with the same lengths, in the same order.
///
/// A call is queued on a stream, in order with other uses of its buffers and with this rank's other
/// calls. If a peer dies or passes the [time limit](Job::time_limit), the device's next waits fail with
/// [`PeerLost`](gpu_core::ErrorKind::PeerLost), and so does every later call. Graphs keep it alive.
pub struct Communicator {
    pub(crate) device: Device,
    pub(crate) engine: Engine,
    /// Each call counts as writing it, which keeps the calls in order across streams and inside graphs.
    pub(crate) token: Mutex<Buffer<u8>>,
    rank: usize,
    size: usize,
}

#[derive(Clone)]
pub(crate) enum Engine {
    Cpu(Arc<cpu::Rank>),
    Library(Arc<nccl::Rank>),
}

impl Communicator {
    /// Waits until every rank of the job has made this call.
    pub fn new(device: &Device, job: &Job) -> Result<Self> {
        let token = Mutex::new(device.stream()?.alloc(1)?);
        let engine = match Vendor::of(device)? {
            Some(vendor) => Engine::Library(Arc::new(nccl::Rank::new(device, vendor, job)?)),
            None => Engine::Cpu(Arc::new(cpu::Rank::new(job)?)),
        };
        let (device, rank, size) = (device.clone(), job.rank(), job.size());
        Ok(Self {
            device,
            engine,
            token,
            rank,
            size,
        })
    }

    /// A rank for each device, in this process. The CPU may be given many times. Give each rank a
    /// thread, or else make their calls in one [`Group`](crate::Group).
    ///
    /// ```
    /// let devices = vec![gpu_core::Device::open("cpu")?; 4];
    /// let ranks = gpu_collectives::Communicator::for_devices(&devices, std::time::Duration::from_secs(60))?;
    /// assert_eq!((ranks[3].rank(), ranks[3].size()), (3, 4));
    /// # Ok::<(), gpu_core::Error>(())
    /// ```
    pub fn for_devices(devices: &[Device], time_limit: Duration) -> Result<Vec<Self>> {
        let first = devices
            .first()
            .ok_or_else(|| invalid("there are no devices to make ranks of"))?;
        for (rank, device) in devices.iter().enumerate() {
            if device.info().backend != first.info().backend {
                return Err(invalid(format!(
                    "{first} and {device} are of different back ends"
                )));
            } else if Vendor::of(device)?.is_some() && devices[..rank].contains(device) {
                return Err(invalid(format!(
                    "{device} is given twice, but a GPU can have only one rank"
                )));
            }
        }
        let id = Id::new(first)?;
        let join = |rank| {
            Self::new(
                &devices[rank],
                &Job::new(id, rank, devices.len())?.time_limit(time_limit),
            )
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..devices.len())
                .map(|rank| scope.spawn(move || join(rank)))
                .collect();
            let joined = threads.into_iter().map(thread::ScopedJoinHandle::join);
            joined
                .map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }

    /// The calls that this rank can queue on a stream of its device.
    pub fn on<'a>(&'a self, stream: &'a Stream) -> On<'a, 'a> {
        On::new(self, stream, None)
    }

    /// From 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.size
    }

    /// This rank's device.
    pub fn device(&self) -> &Device {
        &self.device
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Communicator(rank {} of {}, on {})",
            self.rank, self.size, self.device
        )
    }
}
