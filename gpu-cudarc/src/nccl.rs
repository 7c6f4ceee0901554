//! Collectives, through `gpu-collectives`: NCCL, RCCL, or copies between the CPU's ranks.

use std::cell::RefCell;
use std::ffi::c_char;
use std::sync::Arc;
use std::time::Duration;

use gpu_collectives::{Communicator, Element, Group, Job, On, Reduction};
use gpu_core::{Stream, View, ViewMut};

use crate::driver::{CudaContext, CudaStream, DevicePtr, DevicePtrMut, Located, locate};
use crate::memory::Share;
use crate::status::invalid;
use result::{NcclError, NcclStatus};
pub use result::{group_end, group_start};

/// The same items as in the parent module.
pub mod safe {
    pub use super::{Comm, Id, NcclType, ReduceOp, group_end, group_start};
}

/// NCCL's types.
pub mod sys {
    crate::status::vendor_enum! {
        /// The statuses that this crate gives.
        ncclResult_t { ncclSuccess = 0, ncclUnhandledCudaError = 1, ncclInvalidArgument = 4, ncclRemoteError = 6 }
    }
}

/// Outcomes and groups.
pub mod result {
    use super::sys::ncclResult_t;
    use super::{OPEN, invalid, queue};

    crate::status::status_error!(NcclError(ncclResult_t) {
        InvalidArgument => ncclInvalidArgument,
        PeerLost => ncclRemoteError,
        _ => ncclUnhandledCudaError,
    });

    /// How a call that did not fail ended.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub enum NcclStatus {
        /// It is queued, or is waiting for its group's end.
        Success,
    }

    /// Holds this thread's calls back until the matching [`group_end`].
    pub fn group_start() -> Result<NcclStatus, NcclError> {
        OPEN.with_borrow_mut(|(depth, _)| *depth += 1);
        Ok(NcclStatus::Success)
    }

    /// Queues the calls of the outermost group together.
    pub fn group_end() -> Result<NcclStatus, NcclError> {
        let ended = OPEN.with_borrow_mut(|(depth, held)| {
            *depth = depth.checked_sub(1)?;
            Some(if *depth == 0 {
                std::mem::take(held)
            } else {
                Vec::new()
            })
        });
        queue(&ended.ok_or_else(|| invalid("no group is open"))?)
    }
}

/// Takes the output, and the input if that is other memory.
type Add =
    dyn for<'a> Fn(On<'_, 'a>, ViewMut<'a, u8>, Option<View<'a, u8>>) -> gpu_core::Result<()>;

struct Held {
    rank: Arc<Communicator>,
    stream: Arc<Stream>,
    memory: (Share, Option<Share>),
    add: Box<Add>,
}

thread_local!(static OPEN: RefCell<(usize, Vec<Held>)> = const { RefCell::new((0, Vec::new())) });

fn queue(calls: &[Held]) -> Result<NcclStatus, NcclError> {
    let mut group = Group::new();
    for Held {
        rank,
        stream,
        memory: (first, second),
        add,
    } in calls
    {
        // SAFETY: it was lent by `&mut`, or else the call only reads it.
        let first = unsafe { first.region().view_mut()? };
        add(
            group.on(rank, stream),
            first,
            second.as_ref().map(|it| it.region().view()).transpose()?,
        )?;
    }
    Ok(group.queue().map(|()| NcclStatus::Success)?)
}

/// What ranks meet by.
#[derive(Debug, Clone, Copy)]
pub struct Id([c_char; 128]);

impl Id {
    /// A new one, for the current device's back end.
    pub fn new() -> Result<Self, NcclError> {
        let id = gpu_collectives::Id::new(&crate::gpu::Gpu::current()?.device)?;
        Ok(Self(bytemuck::cast(id.0)))
    }

    /// The one that has these bytes.
    pub fn uninit(internal: [c_char; 128]) -> Self {
        Self(internal)
    }

    /// Its bytes.
    pub fn internal(&self) -> &[c_char; 128] {
        &self.0
    }
}

/// How elements are combined.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub enum ReduceOp {
    Sum,
    Prod,
    Max,
    Min,
    Avg,
}

impl ReduceOp {
    fn how(&self) -> Reduction {
        use Reduction::*;
        [Sum, Product, Max, Min, Average][*self as usize]
    }
}

/// An element of a collective.
pub trait NcclType: Element {}
impl<T: Element> NcclType for T {}

/// One rank, and the stream of its calls.
#[derive(Debug)]
pub struct Comm {
    rank: Arc<Communicator>,
    stream: Arc<CudaStream>,
}

type Outcome = Result<NcclStatus, NcclError>;

impl Comm {
    /// A rank for each stream's device.
    pub fn from_devices(streams: Vec<Arc<CudaStream>>) -> Result<Vec<Self>, NcclError> {
        let devices: Vec<_> = streams.iter().map(|it| it.gpu().device.clone()).collect();
        let ranks = Communicator::for_devices(&devices, Duration::from_secs(600))?
            .into_iter()
            .map(Arc::new);
        Ok(ranks
            .zip(streams)
            .map(|(rank, stream)| Self { rank, stream })
            .collect())
    }

    /// Waits until all the ranks have come with this id.
    pub fn from_rank(
        stream: Arc<CudaStream>,
        rank: usize,
        world_size: usize,
        id: Id,
    ) -> Result<Self, NcclError> {
        let job = Job::new(gpu_collectives::Id(bytemuck::cast(id.0)), rank, world_size)?;
        let rank = Arc::new(Communicator::new(&stream.gpu().device, &job)?);
        Ok(Self { rank, stream })
    }

    /// The stream of its calls.
    pub fn stream(&self) -> Arc<CudaStream> {
        self.stream.clone()
    }

    /// That stream's context.
    pub fn context(&self) -> &Arc<CudaContext> {
        self.stream.context()
    }

    /// Its device's number.
    pub fn ordinal(&self) -> usize {
        self.context().ordinal()
    }

    /// From 0.
    pub fn rank(&self) -> usize {
        self.rank.rank()
    }

    /// The number of ranks.
    pub fn world_size(&self) -> usize {
        self.rank.size()
    }

    /// Sends to a rank.
    pub fn send<S: DevicePtr<T>, T: NcclType>(&self, data: &S, peer: i32) -> Result<(), NcclError> {
        let data = locate(data, &self.stream)?;
        self.call(
            &data,
            None,
            Box::new(move |on, x, _| on.send(x, peer as usize)),
        )
        .map(drop)
    }

    /// Receives from a rank.
    pub fn recv<R: DevicePtrMut<T>, T: NcclType>(&self, buff: &mut R, peer: i32) -> Outcome {
        self.in_place(buff, Box::new(move |on, x, _| on.receive(x, peer as usize)))
    }

    /// Gives every rank the root's input.
    pub fn broadcast<S: DevicePtr<T>, R: DevicePtrMut<T>, T: NcclType>(
        &self,
        sendbuff: Option<&S>,
        recvbuff: &mut R,
        root: i32,
    ) -> Outcome {
        if self.rank() == root as usize {
            self.copy(
                sendbuff.ok_or_else(|| invalid("the root needs an input"))?,
                recvbuff,
            )?;
        }
        self.broadcast_in_place(recvbuff, root)
    }

    /// Replaces every rank's elements with the root's.
    pub fn broadcast_in_place<R: DevicePtrMut<T>, T: NcclType>(
        &self,
        recvbuff: &mut R,
        root: i32,
    ) -> Outcome {
        self.in_place(
            recvbuff,
            Box::new(move |on, x, _| on.broadcast(x, root as usize)),
        )
    }

    /// Gives every rank all ranks' inputs.
    pub fn all_gather<S: DevicePtr<T>, R: DevicePtrMut<T>, T: NcclType>(
        &self,
        sendbuff: &S,
        recvbuff: &mut R,
    ) -> Outcome {
        self.apart::<T>(sendbuff, recvbuff, |on, all, share| {
            on.all_gather(all, share)
        })
    }

    /// Gives every rank the reduction of all ranks' inputs.
    pub fn all_reduce<S: DevicePtr<T>, R: DevicePtrMut<T>, T: NcclType>(
        &self,
        sendbuff: &S,
        recvbuff: &mut R,
        reduce_op: &ReduceOp,
    ) -> Outcome {
        let how = reduce_op.how();
        self.apart::<T>(sendbuff, recvbuff, move |on, out, input| {
            on.all_reduce(out, input, how)
        })
    }

    /// The same, with the result in place of the input.
    pub fn all_reduce_in_place<R: DevicePtrMut<T>, T: NcclType>(
        &self,
        buff: &mut R,
        reduce_op: &ReduceOp,
    ) -> Outcome {
        let how = reduce_op.how();
        self.in_place(
            buff,
            Box::new(move |on, x, _| on.all_reduce_in_place(x.into_cast::<T>()?, how)),
        )
    }

    /// Gives the root the reduction of all ranks' inputs.
    pub fn reduce<S: DevicePtr<T>, R: DevicePtrMut<T>, T: NcclType>(
        &self,
        sendbuff: &S,
        recvbuff: Option<&mut R>,
        reduce_op: &ReduceOp,
        root: i32,
    ) -> Outcome {
        if self.rank() != root as usize {
            return self.call(
                &locate(sendbuff, &self.stream)?,
                None,
                reducing::<T>(reduce_op, root),
            );
        }
        let recvbuff = recvbuff.ok_or_else(|| invalid("the root needs an output"))?;
        self.copy(sendbuff, recvbuff)?;
        self.reduce_in_place(recvbuff, reduce_op, root)
    }

    /// The same, with the root's result in place of its input.
    pub fn reduce_in_place<R: DevicePtrMut<T>, T: NcclType>(
        &self,
        recvbuff: &mut R,
        reduce_op: &ReduceOp,
        root: i32,
    ) -> Outcome {
        self.in_place(recvbuff, reducing::<T>(reduce_op, root))
    }

    /// Gives each rank its share of the reduction of all ranks' inputs.
    pub fn reduce_scatter<S: DevicePtr<T>, R: DevicePtrMut<T>, T: NcclType>(
        &self,
        sendbuff: &S,
        recvbuff: &mut R,
        reduce_op: &ReduceOp,
    ) -> Outcome {
        let how = reduce_op.how();
        self.apart::<T>(sendbuff, recvbuff, move |on, share, all| {
            on.reduce_scatter(share, all, how)
        })
    }

    fn copy<T>(
        &self,
        from: &impl DevicePtr<T>,
        to: &mut impl DevicePtrMut<T>,
    ) -> gpu_core::Result<()> {
        let (from, to) = (
            locate(from, &self.stream)?,
            Located::to_write(to, &self.stream)?,
        );
        // SAFETY: it was lent by `&mut`.
        self.stream.inner.copy(
            &mut unsafe { to.region().view_mut()? },
            &from.region().view()?,
        )
    }

    fn in_place<T>(&self, x: &mut impl DevicePtrMut<T>, add: Box<Add>) -> Outcome {
        self.call(&Located::to_write(x, &self.stream)?, None, add)
    }

    fn apart<T: Element>(
        &self,
        input: &impl DevicePtr<T>,
        out: &mut impl DevicePtrMut<T>,
        add: impl for<'a> Fn(On<'_, 'a>, ViewMut<'a, T>, View<'a, T>) -> gpu_core::Result<()> + 'static,
    ) -> Outcome {
        let (input, out) = (
            locate(input, &self.stream)?,
            Located::to_write(out, &self.stream)?,
        );
        self.call(
            &out,
            Some(&input),
            Box::new(move |on, out, input| {
                add(on, out.into_cast()?, input.expect("it was given").cast()?)
            }),
        )
    }

    fn call(&self, first: &Located<'_>, second: Option<&Located<'_>>, add: Box<Add>) -> Outcome {
        let memory = (first.region().share(), second.map(|it| it.region().share()));
        let call = Held {
            rank: self.rank.clone(),
            stream: self.stream.inner.clone(),
            memory,
            add,
        };
        group_start()?;
        OPEN.with_borrow_mut(|(_, held)| held.push(call));
        group_end()
    }
}

fn reducing<T: Element>(reduce_op: &ReduceOp, root: i32) -> Box<Add> {
    let how = reduce_op.how();
    Box::new(move |on, x, _| on.reduce(x.into_cast::<T>()?, how, root as usize))
}
