//! Ranks on the CPU device. They leave copies for each other, and so no rank reads another's buffers.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::Duration;
use std::{process, slice};

use gpu_core::{Error, Result};

use crate::call::{Call, Kind};
use crate::support::{invalid, lock, peer_lost, too_late, unsupported};
use crate::{Id, Job};

static HUBS: Mutex<Vec<(Id, Weak<Hub>)>> = Mutex::new(Vec::new());

/// The bytes of an id that tell the process.
fn stamp() -> Vec<u8> {
    [&b"cpu "[..], &process::id().to_le_bytes()].concat()
}

pub(crate) fn id() -> Id {
    static MADE: AtomicU64 = AtomicU64::new(0);
    let mut id = Id([0; 128]);
    id.0[..8].copy_from_slice(&stamp());
    id.0[8..16].copy_from_slice(&MADE.fetch_add(1, Ordering::Relaxed).to_le_bytes());
    id
}

#[derive(Default)]
struct Hub {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Whether each rank that has come is still there.
    members: HashMap<usize, bool>,
    size: usize,
    /// By channel, sender and receiver.
    mail: HashMap<(Channel, usize, usize), VecDeque<Letter>>,
    failure: Option<Error>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Channel {
    Collective,
    Message,
    /// A send waits for this as it may on a GPU, so that what would hang there fails here.
    Receipt,
}

type Letter = (Call, Arc<[u8]>);

pub(crate) struct Rank {
    hub: Arc<Hub>,
    rank: usize,
    size: usize,
    limit: Duration,
}

impl Rank {
    pub fn new(job: &Job) -> Result<Self> {
        let id = (!job.has_several_processes())
            .then(|| job.id(|| Ok(id())))
            .transpose()?;
        let id = id.filter(|id| id.0.starts_with(&stamp())).ok_or_else(|| {
            unsupported("on the CPU device, all ranks must be in the process that made their id: see `Communicator::for_devices`")
        })?;
        let mut hubs = lock(&HUBS);
        hubs.retain(|(_, hub)| hub.strong_count() > 0);
        let known = hubs
            .iter()
            .find_map(|(own, hub)| hub.upgrade().filter(|_| *own == id));
        let hub = known.unwrap_or_default();
        hubs.push((id, Arc::downgrade(&hub)));
        drop(hubs);

        let (rank, size, mut state) = (job.rank(), job.size(), lock(&hub.state));
        if state.members.contains_key(&rank) || state.size != size && state.size > 0 {
            return Err(invalid(format!(
                "rank {rank} of {size} does not fit the ranks that have come with this id"
            )));
        }
        state.members.insert(rank, true);
        state.size = size;
        drop(state);
        hub.changed.notify_all();
        let this = Self {
            hub,
            rank,
            size,
            limit: job.limit,
        };
        this.wait(&"the start", |state| {
            Ok((state.members.len() == size).then_some(()))
        })?;
        Ok(this)
    }

    pub fn check(&self) -> Result<()> {
        lock(&self.hub.state).failure.clone().map_or(Ok(()), Err)
    }

    /// The pointers must be those that the calls were checked against, and be this thread's to use.
    pub unsafe fn run(&self, calls: &[Call], pointers: &[u64]) -> Result<()> {
        self.check()?;
        let whole = |call: &Call, kind: bool| call.bytes() * if kind { self.size } else { 1 };
        for call in calls {
            let bytes = match call.kind {
                Kind::Receive(_) => continue,
                Kind::Broadcast(root) if root != self.rank => 0,
                kind => whole(call, matches!(kind, Kind::ReduceScatter(_))),
            };
            let from = call.addresses(pointers).0;
            let copy = Arc::from(if bytes == 0 {
                &[]
            } else {
                // SAFETY: the input has this many bytes.
                unsafe { slice::from_raw_parts(from, bytes) }
            });
            match call.kind {
                Kind::Send(peer) => self.post(Channel::Message, peer..peer + 1, (*call, copy)),
                _ => self.post(Channel::Collective, 0..self.size, (*call, copy)),
            }
        }
        let is_send = |call: &&Call| matches!(call.kind, Kind::Send(_));
        let mut in_turn = calls
            .iter()
            .filter(|it| !is_send(it))
            .chain(calls.iter().filter(is_send));
        let outcome = in_turn.try_for_each(|call| {
            let (to, bytes) = (
                call.addresses(pointers).1,
                whole(call, call.kind == Kind::AllGather),
            );
            self.finish(
                call,
                if bytes == 0 || is_send(&call) {
                    &mut []
                } else {
                    // SAFETY: the output has this many bytes, and the inputs have been copied.
                    unsafe { slice::from_raw_parts_mut(to, bytes) }
                },
            )
        });
        outcome.inspect_err(|error| {
            lock(&self.hub.state).failure.get_or_insert(error.clone());
            self.hub.changed.notify_all();
        })
    }

    fn finish(&self, call: &Call, out: &mut [u8]) -> Result<()> {
        let take = |channel, peer| {
            let (theirs, bytes) = self.take(channel, peer, call)?;
            let is_like = channel != Channel::Collective
                || (theirs.kind, theirs.element.name) == (call.kind, call.element.name);
            match is_like && theirs.count == call.count {
                true => Ok(bytes),
                false => Err(invalid(format!(
                    "rank {} makes {call}, but rank {peer} makes {theirs}",
                    self.rank
                ))),
            }
        };
        let all = match call.kind {
            Kind::Send(peer) => return take(Channel::Receipt, peer).map(drop),
            Kind::Receive(peer) => {
                out.copy_from_slice(&take(Channel::Message, peer)?);
                self.post(Channel::Receipt, peer..peer + 1, (*call, Arc::default()));
                return Ok(());
            }
            _ => (0..self.size).map(|peer| take(Channel::Collective, peer)),
        };
        let all = all.collect::<Result<Vec<_>>>()?;
        let from = |start: usize| Vec::from_iter(all.iter().map(|bytes| &bytes[start..]));
        match call.kind {
            Kind::AllReduce(how) => (call.element.reduce)(how, &from(0), out),
            Kind::Reduce(how, root) if root == self.rank => {
                (call.element.reduce)(how, &from(0), out)
            }
            Kind::ReduceScatter(how) => {
                (call.element.reduce)(how, &from(self.rank * call.bytes()), out)
            }
            Kind::Broadcast(root) => out.copy_from_slice(&all[root]),
            Kind::AllGather => out.copy_from_slice(&all.concat()),
            _ => {}
        }
        Ok(())
    }

    fn post(&self, channel: Channel, peers: std::ops::Range<usize>, letter: Letter) {
        let mut state = lock(&self.hub.state);
        for peer in peers {
            state
                .mail
                .entry((channel, self.rank, peer))
                .or_default()
                .push_back(letter.clone());
        }
        self.hub.changed.notify_all();
    }

    fn take(&self, channel: Channel, peer: usize, call: &Call) -> Result<Letter> {
        self.wait(call, |state| {
            match state
                .mail
                .get_mut(&(channel, peer, self.rank))
                .and_then(VecDeque::pop_front)
            {
                None if !state.members[&peer] => Err(peer_lost(format!(
                    "rank {peer} has gone, and {call} needs it"
                ))),
                letter => Ok(letter),
            }
        })
    }

    fn wait<T>(
        &self,
        what: &dyn ToString,
        mut look: impl FnMut(&mut State) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut found = None;
        let waited =
            self.hub
                .changed
                .wait_timeout_while(lock(&self.hub.state), self.limit, |state| {
                    found = match (look(state).transpose(), &state.failure) {
                        (None | Some(Err(_)), Some(failure)) => Some(Err(failure.clone())),
                        (found, _) => found,
                    };
                    found.is_none()
                });
        drop(waited.unwrap_or_else(PoisonError::into_inner));
        found.unwrap_or_else(|| Err(too_late(&what.to_string(), self.limit)))
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        lock(&self.hub.state).members.insert(self.rank, false);
        self.hub.changed.notify_all();
    }
}
