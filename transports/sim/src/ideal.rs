//! A transport without loss, headers to parse or timers. Its bytes are counted as TCP's would be.

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use bytes::Bytes;
use transports::{
    Config, Counters, Effective, Event, PeerId, SendError, SetupError, Transport, link::Uplink,
};

use crate::{
    network::{Batch, SimPacket},
    nic::SimNic,
};

const LENGTH_PREFIX_BYTES: usize = 4;
const SEGMENT_BYTES: usize = 1_448;
const HEADER_BYTES: usize = 66;
/// What the two kernels would hold, beside the sender's queue.
const SOCKET_BYTES: usize = 1 << 20;

/// The TCP segments that `bytes` of a stream would take, and their bytes on the wire.
fn on_the_wire(bytes: usize) -> (u64, u64) {
    let segments = bytes.div_ceil(SEGMENT_BYTES);
    (segments as u64, (bytes + segments * HEADER_BYTES) as u64)
}

#[derive(Default)]
struct Link {
    unsent: Vec<Bytes>,
    /// The bytes that the peer has yet to read.
    backlog: Arc<AtomicUsize>,
}

/// Stands in for TCP on links that are not under test.
pub struct IdealTransport {
    nic: SimNic,
    links: BTreeMap<PeerId, Link>,
    backlog_limit: usize,
    /// The peers that have unsent messages, in the order of their first.
    unflushed: Vec<PeerId>,
    /// The peers whose queue has refused a message.
    blocked: Vec<PeerId>,
    events: VecDeque<Event>,
    counters: Counters,
    effective: Effective,
}

impl IdealTransport {
    /// Links with the peers of `config` at once. The subnet of `nic` must not be impaired.
    pub fn new(nic: SimNic, config: &Config) -> Self {
        let peers = config.peers.keys().copied();
        Self {
            nic,
            links: peers.clone().map(|peer| (peer, Link::default())).collect(),
            backlog_limit: config.queue_limit + SOCKET_BYTES,
            unflushed: Vec::new(),
            blocked: Vec::new(),
            events: peers.map(Event::LinkUp).collect(),
            counters: Counters::default(),
            effective: Effective::default(),
        }
    }

    /// Reads the next batch. False if none has arrived.
    fn read(&mut self) -> bool {
        let Some((from, SimPacket::Batch(batch))) = self.nic.receive().next() else {
            return false;
        };
        batch.backlog.fetch_sub(batch.bytes, Relaxed);
        let (packets, bytes) = on_the_wire(batch.bytes);
        self.counters.packets_received += packets;
        self.counters.bytes_received += bytes;
        for message in batch.messages.iter().cloned() {
            self.events.push_back(Event::Message { from, message });
        }
        true
    }

    fn unblock(&mut self) {
        self.blocked.retain(|peer| {
            let has_room = self.links[peer].backlog.load(Relaxed) < self.backlog_limit / 2;
            if has_room {
                self.events.push_back(Event::Writable(*peer));
            }
            !has_room
        });
    }
}

impl Transport for IdealTransport {
    fn peers(&self) -> Vec<PeerId> {
        self.links.keys().copied().collect()
    }

    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        let link = self.links.get_mut(&to).ok_or(SendError::UnknownPeer(to))?;
        if link.backlog.load(Relaxed) >= self.backlog_limit {
            self.counters.queue_full += 1;
            if !self.blocked.contains(&to) {
                self.blocked.push(to);
            }
            return Err(SendError::QueueFull(to));
        }
        if link.unsent.is_empty() {
            self.unflushed.push(to);
        }
        link.backlog
            .fetch_add(LENGTH_PREFIX_BYTES + message.len(), Relaxed);
        link.unsent.push(message);
        Ok(())
    }

    fn flush(&mut self, _: &mut Context<'_>) -> io::Result<()> {
        for to in self.unflushed.drain(..) {
            let link = self.links.entry(to).or_default();
            let messages = std::mem::take(&mut link.unsent);
            let framed = |message: &Bytes| LENGTH_PREFIX_BYTES + message.len();
            let batch = Batch {
                bytes: messages.iter().map(framed).sum(),
                messages,
                backlog: link.backlog.clone(),
            };
            let (packets, bytes) = on_the_wire(batch.bytes);
            self.counters.packets_sent += packets;
            self.counters.bytes_sent += bytes;
            self.nic
                .send(to, SimPacket::Batch(Arc::new(batch)), bytes as usize);
        }
        Ok(())
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        if self.events.is_empty() {
            self.flush(cx)?;
            if !self.read() {
                self.unblock();
            }
        }
        match self.events.pop_front() {
            Some(event) => Poll::Ready(Ok(event)),
            None => Poll::Pending,
        }
    }

    fn drain(&mut self) -> bool {
        self.links
            .values()
            .all(|link| link.backlog.load(Relaxed) == 0)
    }

    fn impair(&mut self, _: Uplink) -> Result<(), SetupError> {
        let why = "an ideal transport cannot be impaired";
        Err(SetupError::Invalid(why.to_owned()))
    }

    fn counters(&self) -> Counters {
        self.counters
    }

    fn effective(&self) -> &Effective {
        &self.effective
    }
}
