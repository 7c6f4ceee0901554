//! Symmetric memory, which kernels on one GPU read and write on another.

mod library;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytemuck::Pod;
use gpu_core::{Buffer, Device, Error, ErrorKind, Library, Result, Source, Stream, Target};

use crate::communicator::Vendor;
use crate::support::{invalid, lock, unsupported, within};
use crate::{Id, Job};
use library::Functions;

/// Neither library can be started twice.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);
/// Ending waits for the other PEs, which may be gone.
const PATIENCE: Duration = Duration::from_secs(10);

/// This process's PE of NVSHMEM or rocSHMEM. A process has one, once.
///
/// The library ends when this and all its buffers have been dropped. The kernels that it has
/// initialised must not run after that.
///
/// ```no_run
/// use gpu_collectives::{Job, Shmem};
/// use gpu_core::{LaunchConfig, Source};
///
/// let job = Job::from_env()?;
/// let device = job.device()?;
/// let (shmem, stream) = (Shmem::new(&device, &job)?, device.stream()?);
/// let library = device.compile_source(&shmem.link(Source::new("#include <nvshmem.h>
///     __global__ void pass(int* x) { nvshmem_int_p(x, nvshmem_my_pe(), (nvshmem_my_pe() + 1) % nvshmem_n_pes()); }"))?)?;
/// shmem.initialise(&library)?;
/// let mut x = shmem.zeros::<i32>(1)?;
/// // SAFETY: each PE writes its neighbour's element, which nothing reads before the barrier.
/// unsafe { stream.launch(&library.kernel("pass")?, LaunchConfig::new(1, 1), (&mut x,))? };
/// shmem.barrier(&stream)?;
/// println!("PE {} follows PE {:?}", job.rank(), stream.download(&x)?);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Shmem(Arc<Session>);

struct Session {
    functions: &'static Functions,
    /// For work that has to be over when a call returns.
    stream: Stream,
    limit: Duration,
    /// The library takes one call at a time.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// NVSHMEM goes on writing to their variables.
    libraries: Vec<Library>,
    addresses: Vec<u64>,
    /// A call that passed the time limit is still inside the library.
    failure: Option<Error>,
}

fn functions(device: &Device) -> Result<&'static Functions> {
    let none =
        || unsupported("symmetric memory needs NVSHMEM or rocSHMEM, which the CPU device lacks");
    Functions::open(Vendor::of(device)?.ok_or_else(none)?)
}

impl Shmem {
    /// An id for [`Job::new`]. One for a communicator will not do.
    pub fn id(device: &Device) -> Result<Id> {
        let functions = functions(device)?;
        device.with_current(|| functions.id())
    }

    /// Waits until every rank of the job has made this call. A PE's number is its rank.
    pub fn new(device: &Device, job: &Job) -> Result<Self> {
        let (functions, stream) = (functions(device)?, device.stream()?);
        if HAS_STARTED.swap(true, Ordering::Relaxed) {
            return Err(invalid(format!(
                "{} has been started in this process already",
                functions.name
            )));
        }
        let (id, place) = (job.id(|| Self::id(device))?, [job.rank(), job.size()]);
        // SAFETY: it has not been started before, and the device is current.
        within((device, job.limit), "the start", move || unsafe {
            functions.start(id, place)
        })?;
        let (limit, state) = (job.limit, Mutex::default());
        Ok(Self(Arc::new(Session {
            functions,
            stream,
            limit,
            state,
        })))
    }

    /// Gives a source the headers and the device library that were installed with the host's library.
    pub fn link(&self, source: Source) -> Result<Source> {
        let target = self.0.stream.device().info().target;
        let file = match target {
            Target::Amd(arch) => format!("librocshmem_device_{}.bc", arch.processor()),
            _ => "libnvshmem_device.a".into(),
        };
        let (folder, name) = (&self.0.functions.folder, self.0.functions.name);
        if !folder.join(&file).is_file() {
            let message = format!(
                "there is no {file} beside {name} in {}: give its path to `Source::link_library`",
                folder.display()
            );
            return Err(Error::new(ErrorKind::Io, message));
        }
        Ok(source
            .include_dir(folder.join("../include"))
            .link_library(folder.join(file)))
    }

    /// Lets a library's kernels call the SHMEM library. Until then, launching one is an error.
    /// It takes effect at once, inside a capture too.
    pub fn initialise(&self, library: &Library) -> Result<()> {
        let Session {
            functions, stream, ..
        } = &*self.0;
        if library.device() != stream.device() {
            return Err(invalid(format!(
                "the library is on {}, but this PE is on {}",
                library.device(),
                stream.device()
            )));
        }
        let mut state = self.0.enter()?;
        let count = library.set_shmem_ready(true, |module| {
            // SAFETY: the library has started, and the module stays loaded until it ends.
            unsafe { stream.with_raw((), |raw| functions.initialise(module, raw.stream()))? };
            state.libraries.push(library.clone());
            stream.synchronize()
        })?;
        match count {
            0 => Err(functions.not_linked()),
            _ => Ok(()),
        }
    }

    /// Zeroed memory at the same place in every PE's heap. All PEs must make the call, with the same
    /// length. The memory is freed when the library ends, so allocate it once.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let Session {
            functions,
            stream,
            limit,
            ..
        } = &*self.0;
        let (functions, device) = (*functions, stream.device());
        let bytes = len
            .checked_mul(size_of::<T>())
            .filter(|bytes| isize::try_from(*bytes).is_ok());
        let bytes =
            bytes.ok_or_else(|| invalid(format!("the size of {len} elements overflows")))?;
        let mut state = self.0.enter()?;
        let address = within((device, *limit), "an allocation", move || {
            // SAFETY: the library has started, and no other call is in it.
            Ok(unsafe { functions.allocate(bytes.max(1)) })
        });
        let address = address.inspect_err(|error| state.failure = Some(error.clone()))?;
        if address == 0 {
            let message = format!(
                "the symmetric heap has no room for {bytes} bytes: {} sets its size",
                functions.heap_variable
            );
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        state.addresses.push(address);
        drop(state);
        // SAFETY: the session frees it only when the last of its owners has gone. It is filled next.
        let mut buffer = unsafe { device.adopt_buffer(address, len, self.0.clone())? };
        stream.fill_bytes(&mut buffer, 0)?;
        // No PE may write here before this one has cleared it.
        self.barrier(stream).and_then(|()| stream.synchronize())?;
        Ok(buffer)
    }

    /// Makes the stream wait until every PE's has reached its barrier, and their writes have arrived.
    /// Other streams know nothing of those writes. The libraries give it no time limit.
    pub fn barrier(&self, stream: &Stream) -> Result<()> {
        let (session, own) = (self.0.clone(), self.0.stream.device());
        if stream.device() != own {
            return Err(invalid(format!(
                "the stream is of {}, but this PE is on {own}",
                stream.device()
            )));
        }
        // SAFETY: the closure keeps the library from ending, and queues work only on the stream.
        unsafe {
            stream.enqueue_raw((), move |raw| {
                session
                    .enter()
                    .map(|_state| session.functions.barrier(raw.stream()))
            })
        }
    }
}

impl Session {
    fn enter(&self) -> Result<std::sync::MutexGuard<'_, State>> {
        let state = lock(&self.state);
        state.failure.clone().map_or(Ok(state), Err)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let (functions, device) = (self.functions, self.stream.device());
        let State {
            libraries,
            addresses,
            failure,
        } = std::mem::take(&mut *lock(&self.state));
        let joint = gpu_core::Joint::new(device);
        let end = move || {
            joint.drain()?;
            for library in &libraries {
                // SAFETY: the module was initialised, and no kernel of it can be launched from now on.
                library.set_shmem_ready(false, |module| unsafe { functions.finalise(module) })?;
            }
            // SAFETY: no buffer is left.
            unsafe { functions.end(&addresses) };
            Ok(())
        };
        if failure.is_none() {
            let _ = within((device, self.limit.min(PATIENCE)), "the end", end);
        }
    }
}

impl fmt::Debug for Shmem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Shmem({}, on {})",
            self.0.functions.name,
            self.0.stream.device()
        )
    }
}
