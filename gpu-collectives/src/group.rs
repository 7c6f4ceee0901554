//! Checking calls, and queueing them alone or together.

use std::fmt;

use bytemuck::Pod;
use gpu_core::backend::RawStream;
use gpu_core::{Args, Input, Output, Result, Stream, View, ViewMut};

use crate::call::{Call, Kind};
use crate::communicator::Engine;
use crate::element::Type;
use crate::support::{invalid, lock};
use crate::{Communicator, Element, Reduction, cpu, nccl};

/// Calls that start together, so that none waits for another. Ranks that both send and receive need
/// one, and so does a thread that drives several ranks.
///
/// ```
/// # let device = gpu_core::Device::open("cpu")?;
/// # let (stream, job) = (device.stream()?, gpu_collectives::Job::from_env()?);
/// # let ring = gpu_collectives::Communicator::new(&device, &job)?;
/// let (next, last) = ((ring.rank() + 1) % ring.size(), (ring.rank() + ring.size() - 1) % ring.size());
/// let (out, mut back) = (stream.upload(&[ring.rank()])?, stream.alloc::<usize>(1)?);
/// let mut group = gpu_collectives::Group::new();
/// group.on(&ring, &stream).send(&out, next)?;
/// group.on(&ring, &stream).receive(&mut back, last)?;
/// group.queue()?;
/// assert_eq!(stream.download(&back)?, [last]);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Default)]
#[must_use = "nothing runs until `queue` is called"]
pub struct Group<'a>(Vec<Share<'a>>);

/// One rank's calls.
struct Share<'a> {
    rank: &'a Communicator,
    stream: &'a Stream,
    buffers: Args<'a>,
    pointers: usize,
    calls: Vec<Call>,
}

impl<'a> Group<'a> {
    /// A group with no calls.
    pub fn new() -> Self {
        Self::default()
    }

    /// The calls that a rank can add. Each rank has one stream here, and each stream one rank.
    pub fn on<'g>(&'g mut self, rank: &'a Communicator, stream: &'a Stream) -> On<'g, 'a> {
        On::new(rank, stream, Some(self))
    }

    /// Queues them all. On GPUs, a group of several ranks cannot be part of a capture.
    pub fn queue(mut self) -> Result<()> {
        self.0.sort_by_key(|share| std::ptr::from_ref(share.rank));
        let mut tokens: Vec<_> = self.0.iter().map(|share| lock(&share.rank.token)).collect();
        let mut shares: Vec<Share<'_>> = self.0;
        for (share, token) in shares.iter_mut().zip(&mut tokens) {
            share.buffers.push(&mut **token);
        }
        let is_cpus = |share: &mut Share<'_>| matches!(share.rank.engine, Engine::Cpu(_));
        let on_cpu: Vec<_> = shares.extract_if(.., is_cpus).collect();
        on_cpu.into_iter().try_for_each(Share::queue)?;
        match shares.len() {
            0 | 1 => shares.into_iter().try_for_each(Share::queue),
            _ => queue_together(&shares, Vec::new()),
        }
    }
}

/// The library queues a group's work at its end, so every stream has to be lent until then.
fn queue_together<'s>(
    shares: &'s [Share<'_>],
    mut lent: Vec<(&'s nccl::Rank, &'s [Call], RawStream, Vec<u64>)>,
) -> Result<()> {
    let [
        share @ Share {
            rank:
                Communicator {
                    engine: Engine::Library(rank),
                    ..
                },
            ..
        },
        others @ ..,
    ] = shares
    else {
        let work = lent
            .iter()
            .map(|(rank, calls, stream, pointers)| (*rank, *calls, *stream, &pointers[..]));
        // SAFETY: the calls were checked against these buffers, which are lent to the streams.
        return unsafe { nccl::run(&Vec::from_iter(work)) };
    };
    // SAFETY: as above. The calls touch nothing else.
    unsafe {
        share.stream.with_raw(&share.buffers, |raw| {
            lent.push((rank, &share.calls, raw.stream(), raw.pointers().into()));
            queue_together(others, lent)
        })?;
    }
    rank.joint().watch(share.stream)
}

impl Share<'_> {
    fn queue(self) -> Result<()> {
        let (stream, buffers, calls) = (self.stream, &self.buffers, self.calls);
        // SAFETY: the calls were checked against these buffers, and touch no others.
        unsafe {
            match &self.rank.engine {
                Engine::Cpu(rank) => {
                    let rank = rank.check().map(|()| rank.clone())?;
                    stream.enqueue_host(buffers, move |raw| {
                        cpu::Rank::run(&rank, &calls, raw.pointers())
                    })
                }
                Engine::Library(rank) => {
                    let own = rank.clone();
                    (rank.joint()).enqueue(stream, buffers, move |raw| {
                        nccl::run(&[(&own, &calls, raw.stream(), raw.pointers())])
                    })
                }
            }
        }
    }
}

/// A rank and a stream, for one call. Buffers are passed as `&buffer`, `&mut buffer` or views.
///
/// ```
/// # let device = gpu_core::Device::open("cpu")?;
/// # let (stream, job) = (device.stream()?, gpu_collectives::Job::from_env()?);
/// # let world = gpu_collectives::Communicator::new(&device, &job)?;
/// let (own, mut all) = (stream.upload(&[world.rank()])?, stream.alloc::<usize>(world.size())?);
/// world.on(&stream).all_gather(&mut all, &own)?;
/// assert!(stream.download(&all)?.into_iter().eq(0..world.size()));
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[must_use]
pub struct On<'g, 'a> {
    rank: &'a Communicator,
    stream: &'a Stream,
    group: Option<&'g mut Group<'a>>,
}

/// A call's memory.
enum Operands<'a, T> {
    Read(View<'a, T>),
    Written(ViewMut<'a, T>),
    Apart(ViewMut<'a, T>, View<'a, T>),
}

impl<'g, 'a> On<'g, 'a> {
    pub(crate) fn new(
        rank: &'a Communicator,
        stream: &'a Stream,
        group: Option<&'g mut Group<'a>>,
    ) -> Self {
        Self {
            rank,
            stream,
            group,
        }
    }

    /// Gives every rank the reduction of all ranks' inputs.
    pub fn all_reduce<T: Element>(
        self,
        out: impl Output<'a, T>,
        input: impl Input<'a, T>,
        how: Reduction,
    ) -> Result<()> {
        self.add(
            Kind::AllReduce(how),
            T::TYPE,
            Operands::Apart(out.into_view_mut(), input.into_view()),
        )
    }

    /// Like [`all_reduce`](Self::all_reduce), with the result in place of the input.
    pub fn all_reduce_in_place<T: Element>(
        self,
        x: impl Output<'a, T>,
        how: Reduction,
    ) -> Result<()> {
        self.add(
            Kind::AllReduce(how),
            T::TYPE,
            Operands::Written(x.into_view_mut()),
        )
    }

    /// Replaces the root's elements with the reduction of all ranks'. The others' stay.
    pub fn reduce<T: Element>(
        self,
        x: impl Output<'a, T>,
        how: Reduction,
        root: usize,
    ) -> Result<()> {
        self.add(
            Kind::Reduce(how, root),
            T::TYPE,
            Operands::Written(x.into_view_mut()),
        )
    }

    /// Replaces every rank's elements with the root's.
    pub fn broadcast<T: Pod>(self, x: impl Output<'a, T>, root: usize) -> Result<()> {
        self.add(
            Kind::Broadcast(root),
            u8::TYPE,
            Operands::Written(x.into_view_mut()),
        )
    }

    /// Gives every rank all ranks' shares, in the order of the ranks.
    pub fn all_gather<T: Pod>(
        self,
        all: impl Output<'a, T>,
        share: impl Input<'a, T>,
    ) -> Result<()> {
        self.add(
            Kind::AllGather,
            u8::TYPE,
            Operands::Apart(all.into_view_mut(), share.into_view()),
        )
    }

    /// Like [`all_gather`](Self::all_gather), for a share that is in its place already.
    pub fn all_gather_in_place<T: Pod>(self, all: impl Output<'a, T>) -> Result<()> {
        self.add(
            Kind::AllGather,
            u8::TYPE,
            Operands::Written(all.into_view_mut()),
        )
    }

    /// Gives each rank its share of the reduction of all ranks' inputs.
    pub fn reduce_scatter<T: Element>(
        self,
        share: impl Output<'a, T>,
        all: impl Input<'a, T>,
        how: Reduction,
    ) -> Result<()> {
        self.add(
            Kind::ReduceScatter(how),
            T::TYPE,
            Operands::Apart(share.into_view_mut(), all.into_view()),
        )
    }

    /// Sends to a rank, which must receive as many bytes. The stream waits for it to do so.
    pub fn send<T: Pod>(self, x: impl Input<'a, T>, peer: usize) -> Result<()> {
        self.add(Kind::Send(peer), u8::TYPE, Operands::Read(x.into_view()))
    }

    /// Receives what a rank sends.
    pub fn receive<T: Pod>(self, x: impl Output<'a, T>, peer: usize) -> Result<()> {
        self.add(
            Kind::Receive(peer),
            u8::TYPE,
            Operands::Written(x.into_view_mut()),
        )
    }

    fn add<T: Pod>(
        self,
        kind: Kind,
        element: &'static Type,
        operands: Operands<'a, T>,
    ) -> Result<()> {
        let (rank, stream, len) = (self.rank, self.stream, self.share_len(kind, &operands)?);
        let mut alone = Group::new();
        let group = self.group.unwrap_or(&mut alone);
        let is_related =
            |share: &Share<'_>| std::ptr::eq(share.rank, rank) || share.stream == stream;
        let place = group.0.iter().position(is_related).unwrap_or(group.0.len());
        if place == group.0.len() {
            group.0.push(Share {
                rank,
                stream,
                buffers: Args::new(),
                pointers: 0,
                calls: Vec::new(),
            });
        }
        let share = &mut group.0[place];
        if !std::ptr::eq(share.rank, rank) || share.stream != stream {
            return Err(invalid(
                "in a group, each rank needs one stream, which no other rank has",
            ));
        }
        let (bytes, to) = (len * size_of::<T>(), share.pointers);
        let from = match operands {
            Operands::Apart(..) => (to + 1, 0),
            _ if kind == Kind::AllGather => (to, rank.rank() * bytes),
            _ => (to, 0),
        };
        match operands {
            Operands::Read(x) => share.buffers.push(x),
            Operands::Written(x) => share.buffers.push(x),
            Operands::Apart(out, input) => share.buffers.push(out).push(input),
        };
        share.pointers = from.0 + 1;
        share.calls.push(Call {
            kind,
            element,
            count: bytes / element.size,
            from,
            to,
        });
        alone.queue()
    }

    /// The elements that each rank gives or gets.
    fn share_len<T: Pod>(&self, kind: Kind, operands: &Operands<'a, T>) -> Result<usize> {
        let (size, device) = (self.rank.size(), self.rank.device());
        let [(out, first), (input, second)] = match operands {
            Operands::Read(x) => [(x.len(), x.device()); 2],
            Operands::Written(x) => [(x.len(), x.device()); 2],
            Operands::Apart(out, input) => {
                [(out.len(), out.device()), (input.len(), input.device())]
            }
        };
        for (what, own) in [
            ("the stream", self.stream.device()),
            ("a buffer", first),
            ("a buffer", second),
        ] {
            if own != device {
                return Err(invalid(format!(
                    "{what} is of {own}, but this rank is on {device}"
                )));
            }
        }
        let (whole, share) = match (kind, operands) {
            (
                Kind::Reduce(_, other)
                | Kind::Broadcast(other)
                | Kind::Send(other)
                | Kind::Receive(other),
                _,
            ) if other >= size => {
                return Err(invalid(format!("there is no rank {other} of {size}")));
            }
            (Kind::AllGather, Operands::Written(_)) => (out, out / size),
            (Kind::AllGather, _) => (out, input),
            (Kind::ReduceScatter(_), _) => (input, out),
            _ if out == input => return Ok(out),
            _ => {
                return Err(invalid(format!(
                    "the output has {out} elements, but the input has {input}"
                )));
            }
        };
        match share.checked_mul(size) == Some(whole) {
            true => Ok(share),
            false => Err(invalid(format!(
                "{whole} elements are not a share of {share} for each of {size} ranks"
            ))),
        }
    }
}

impl fmt::Debug for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.0.iter().map(|share| share.rank))
            .finish()
    }
}

impl fmt::Debug for On<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "On({:?}, {:?})", self.rank, self.stream)
    }
}
