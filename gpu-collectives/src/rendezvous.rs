//! Rank 0 hands an id to the others, over TCP. No data of a collective goes this way.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use gpu_core::{Error, ErrorKind, Result};

use crate::support::peer_lost;
use crate::{Id, Job};

const LOOPBACK: &str = "127.0.0.1";
const MAGIC: u32 = u32::from_le_bytes(*b"gpuc");
const PAUSE: Duration = Duration::from_millis(10);
/// For one try, so that a silent connection holds up no other.
const PATIENCE: Duration = Duration::from_secs(2);

/// Keeps a rank that is ahead from getting the id of the meeting before its own.
static MEETINGS: AtomicU32 = AtomicU32::new(0);

#[derive(Debug, Clone)]
pub(crate) struct Address {
    /// `None` if all the ranks are on this machine.
    pub host: Option<String>,
    pub port: u16,
}

/// What a rank sends, before its own number.
fn greeting(job: &Job) -> Vec<u8> {
    let words = [
        MAGIC,
        MEETINGS.fetch_add(1, Ordering::Relaxed),
        job.size() as u32,
    ];
    words.map(u32::to_le_bytes).concat()
}

impl Address {
    pub fn serve(&self, job: &Job, id: Id) -> Result<Id> {
        let (expected, deadline) = (greeting(job), Instant::now() + job.limit);
        // A machine's own name often stands for its loopback address.
        let interfaces = self.host.as_ref().map_or(LOOPBACK, |_| "0.0.0.0");
        let listener = TcpListener::bind((interfaces, self.port))
            .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
            .map_err(|error| {
                let message = format!(
                    "cannot listen on port {} (MASTER_PORT moves it): {error}",
                    self.port
                );
                Error::new(ErrorKind::Io, message)
            })?;
        let answer = |mut peer: TcpStream| -> io::Result<Option<usize>> {
            let mut said = [0; 16];
            peer.set_nonblocking(false)?;
            peer.set_read_timeout(Some(PATIENCE))?;
            peer.read_exact(&mut said)?;
            let rank = said
                .strip_prefix(&expected[..])
                .and_then(|rest| rest.try_into().ok());
            let rank = rank.map(|rank| u32::from_le_bytes(rank) as usize);
            rank.map(|rank| peer.write_all(&id.0).map(|()| rank))
                .transpose()
        };
        let mut absent: std::collections::BTreeSet<_> = (1..job.size()).collect();
        while let Some(&first) = absent.first() {
            if Instant::now() > deadline {
                return Err(peer_lost(format!(
                    "rank {first} and {} more did not come to port {} within the time limit of {:?}",
                    absent.len() - 1,
                    self.port,
                    job.limit
                )));
            }
            match listener.accept().and_then(|(peer, _)| answer(peer)) {
                Ok(Some(rank)) => _ = absent.remove(&rank),
                _ => sleep(PAUSE),
            }
        }
        Ok(id)
    }

    pub fn ask(&self, job: &Job) -> Result<Id> {
        let said = [&greeting(job)[..], &(job.rank() as u32).to_le_bytes()].concat();
        let (host, deadline) = (
            self.host.as_deref().unwrap_or(LOOPBACK),
            Instant::now() + job.limit,
        );
        let ask = || -> io::Result<Id> {
            let address = (host, self.port).to_socket_addrs()?.find(|it| it.is_ipv4());
            let address = address.ok_or_else(|| io::Error::other("it has no IPv4 address"))?;
            let (mut first, mut id) = (
                TcpStream::connect_timeout(&address, PATIENCE)?,
                Id([0; 128]),
            );
            // Rank 0 counts this rank in once it has answered, so giving up early would lose the id.
            first.set_read_timeout(Some(
                deadline
                    .saturating_duration_since(Instant::now())
                    .max(PAUSE),
            ))?;
            first.write_all(&said)?;
            first.read_exact(&mut id.0).map(|()| id)
        };
        loop {
            match ask() {
                Ok(id) => return Ok(id),
                Err(error) if Instant::now() > deadline => {
                    return Err(peer_lost(format!(
                        "rank 0 did not answer at {host}:{} within the time limit of {:?}: {error}",
                        self.port, job.limit
                    )));
                }
                Err(_) => sleep(PAUSE),
            }
        }
    }
}
