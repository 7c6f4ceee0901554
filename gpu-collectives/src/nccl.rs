//! NCCL, and RCCL, which has the same functions.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use gpu_core::backend::RawStream;
use gpu_core::{Device, Error, ErrorKind, Joint, Result};
use gpu_dylib::Search;

use crate::call::{Call, Kind};
use crate::communicator::Vendor;
use crate::support::{unsupported, within};
use crate::sys::nccl::{Api, ncclComm_t, ncclResult_t as Status, ncclUniqueId};
use crate::watchdog::Watchdog;
use crate::{Id, Job};

/// The first with `bf16` and averages.
const OLDEST: c_int = 21000;

pub(crate) struct Library {
    api: Api,
    name: &'static str,
}

impl Library {
    fn open(vendor: Vendor) -> Result<&'static Self> {
        static OPEN: [OnceLock<Result<Library>>; 2] = [const { OnceLock::new() }; 2];
        let (name, variable, file, folders) = match vendor {
            Vendor::Nvidia => (
                "NCCL",
                "GPU_NCCL_LIBRARY",
                "libnccl.so.2",
                gpu_dylib::Vendor::Nvidia,
            ),
            Vendor::Amd => (
                "RCCL",
                "GPU_RCCL_LIBRARY",
                "librccl.so.1",
                gpu_dylib::Vendor::Amd,
            ),
        };
        let accept = |library| {
            // SAFETY: the table is generated from the library's header.
            let api = unsafe { Api::load(&library) }.map_err(|missing| missing.to_string())?;
            let mut version = 0;
            // SAFETY: the call writes one integer.
            unsafe { (api.ncclGetVersion)(&mut version) };
            (version >= OLDEST)
                .then_some(Self { api, name })
                .ok_or("it is older than 2.10".into())
        };
        let search = || Search::new(name, variable).vendor(folders).names([file]);
        // SAFETY: this is the name of the vendor's library.
        let open = || unsafe { search().open_with(accept) }.map_err(unsupported);
        OPEN[vendor as usize]
            .get_or_init(open)
            .as_ref()
            .map_err(Error::clone)
    }

    fn check(&self, call: &'static str, status: Status) -> Result<()> {
        let kind = match status {
            Status::ncclSuccess => return Ok(()),
            Status::ncclInvalidArgument | Status::ncclInvalidUsage => ErrorKind::InvalidArgument,
            Status::ncclRemoteError | Status::ncclSystemError => ErrorKind::PeerLost,
            _ => ErrorKind::Backend,
        };
        // SAFETY: each returns null or a C string that is never freed, and the second ignores its argument.
        let texts = unsafe {
            let text =
                |text: *const c_char| text.as_ref().map(|it| CStr::from_ptr(it).to_string_lossy());
            let last = self
                .api
                .ncclGetLastError
                .get()
                .map(|last| text(last(std::ptr::null_mut())));
            [
                text((self.api.ncclGetErrorString)(status)),
                last.ok().flatten(),
            ]
        };
        let [summary, details] = texts.map(Option::unwrap_or_default);
        let error = Error::new(kind, summary).with_status(self.name, call, status.0.into());
        Err(error.with_log(details))
    }
}

pub(crate) fn id(device: &Device, vendor: Vendor) -> Result<Id> {
    let (library, mut id) = (Library::open(vendor)?, ncclUniqueId::default());
    device.with_current(|| {
        // SAFETY: the call writes one id.
        library.check("ncclGetUniqueId", unsafe {
            (library.api.ncclGetUniqueId)(&mut id)
        })
    })?;
    Ok(Id(bytemuck::cast(id.internal)))
}

/// The library's communicator. Its watchdog alone ends it.
#[derive(Clone, Copy)]
pub(crate) struct Handle(&'static Library, ncclComm_t);

// SAFETY: a communicator may be used on any thread, and the watchdog keeps calls apart.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// Each needs a handle that has not been ended.
impl Handle {
    /// What has gone wrong with queued work.
    pub unsafe fn health(self) -> Result<()> {
        let mut found = Status::ncclSuccess;
        // SAFETY: it may be called beside any other call, and writes one status.
        let status = unsafe { (self.0.api.ncclCommGetAsyncError)(self.1, &mut found) };
        (self.0.check("ncclCommGetAsyncError", status)).and(self.0.check("a collective", found))
    }

    /// Makes a call that is waiting on another thread return, and frees nothing. Only NCCL 2.28 and later can.
    pub unsafe fn interrupt(self) -> bool {
        // SAFETY: that is what it is for.
        (self.0.api.ncclCommRevoke.get())
            .is_ok_and(|revoke| unsafe { revoke(self.1, 0) } == Status::ncclSuccess)
    }

    /// Stops its kernels if it `aborts`. It returns only when the graphs that hold its work have gone.
    pub unsafe fn end(self, aborts: bool) {
        let api = &self.0.api;
        // SAFETY: nothing uses the handle afterwards.
        unsafe {
            (if aborts {
                api.ncclCommAbort
            } else {
                api.ncclCommDestroy
            })(self.1)
        };
    }
}

pub(crate) struct Rank {
    handle: Handle,
    watchdog: Watchdog,
}

impl Rank {
    pub fn new(device: &Device, vendor: Vendor, job: &Job) -> Result<Self> {
        let library = Library::open(vendor)?;
        let internal = bytemuck::cast(job.id(|| id(device, vendor))?.0);
        let (rank, size) = (job.rank() as c_int, job.size() as c_int);
        let handle = within((device, job.limit), "the start", move || {
            let mut handle = Handle(library, std::ptr::null_mut());
            // SAFETY: the device is current, and the call writes one handle.
            let status = unsafe {
                (library.api.ncclCommInitRank)(&mut handle.1, size, ncclUniqueId { internal }, rank)
            };
            library.check("ncclCommInitRank", status).map(|()| handle)
        })?;
        // SAFETY: the handle is new.
        let watchdog = unsafe { Watchdog::new(handle, Joint::new(device), job.limit)? };
        Ok(Self { handle, watchdog })
    }

    pub fn joint(&self) -> &Joint {
        self.watchdog.joint()
    }

    /// The rank must be entered.
    unsafe fn queue(&self, call: &Call, stream: RawStream, pointers: &[u64]) -> Result<()> {
        let (Handle(library @ Library { api, .. }, handle), stream) =
            (self.handle, stream.as_ptr());
        let ((from, to), count, code) = (call.addresses(pointers), call.count, call.element.code);
        let (from, to) = (from.cast(), to.cast());
        // SAFETY: the lengths were checked against the buffers, and the ranks against the size.
        let (name, status) = unsafe {
            match call.kind {
                Kind::AllReduce(how) => (
                    "ncclAllReduce",
                    (api.ncclAllReduce)(from, to, count, code, how.code(), handle, stream),
                ),
                Kind::Reduce(how, root) => (
                    "ncclReduce",
                    (api.ncclReduce)(
                        from,
                        to,
                        count,
                        code,
                        how.code(),
                        root as c_int,
                        handle,
                        stream,
                    ),
                ),
                Kind::Broadcast(root) => (
                    "ncclBroadcast",
                    (api.ncclBroadcast)(from, to, count, code, root as c_int, handle, stream),
                ),
                Kind::AllGather => (
                    "ncclAllGather",
                    (api.ncclAllGather)(from, to, count, code, handle, stream),
                ),
                Kind::ReduceScatter(how) => (
                    "ncclReduceScatter",
                    (api.ncclReduceScatter)(from, to, count, code, how.code(), handle, stream),
                ),
                Kind::Send(peer) => (
                    "ncclSend",
                    (api.ncclSend)(from, count, code, peer as c_int, handle, stream),
                ),
                Kind::Receive(peer) => (
                    "ncclRecv",
                    (api.ncclRecv)(to, count, code, peer as c_int, handle, stream),
                ),
            }
        };
        library.check(name, status)
    }
}

/// Queues the calls of some ranks of one library as a group. The pointers must be those that they were
/// checked against, and the streams must have been lent.
pub(crate) unsafe fn run(work: &[(&Rank, &[Call], RawStream, &[u64])]) -> Result<()> {
    let library = work[0].0.handle.0;
    let entered = work.iter().map(|(rank, ..)| rank.watchdog.enter());
    let entered = entered.collect::<Result<Vec<_>>>()?;
    // SAFETY: the ranks are entered, and a group that has begun always ends.
    let outcome = unsafe {
        let mut calls = work
            .iter()
            .flat_map(|it| it.1.iter().map(move |call| (it, call)));
        let mut queue = || {
            calls.try_for_each(|((rank, _, stream, pointers), call)| {
                rank.queue(call, *stream, pointers)
            })
        };
        match work {
            [(_, [_], ..)] => queue(),
            _ => library
                .check("ncclGroupStart", (library.api.ncclGroupStart)())
                .and_then(|()| {
                    queue().and(library.check("ncclGroupEnd", (library.api.ncclGroupEnd)()))
                }),
        }
    };
    entered
        .into_iter()
        .fold(outcome, |outcome, entry| entry.leave(outcome))
}
