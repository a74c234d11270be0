//! A perfect link, which stands in for the clients' TCP. Its bytes are counted as TCP's would be.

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

use super::{plug::Plug, post::Parcel};

const FRAME_BYTES: usize = 4;
const SEGMENT_BYTES: usize = 1_448;
const HEADER_BYTES: usize = 66;
/// What the two kernels would hold, beside the sender's queue.
const SOCKET_BYTES: usize = 1 << 20;

/// The messages of one flush for one peer.
pub(super) struct Batch {
    messages: Vec<Bytes>,
    bytes: usize,
    backlog: Arc<AtomicUsize>,
}

impl Batch {
    /// Packets, and their bytes.
    fn on_the_wire(&self) -> (u64, u64) {
        let packets = self.bytes.div_ceil(SEGMENT_BYTES);
        (packets as u64, (self.bytes + packets * HEADER_BYTES) as u64)
    }
}

#[derive(Default)]
struct Link {
    unsent: Vec<Bytes>,
    /// The bytes that the peer has yet to read.
    backlog: Arc<AtomicUsize>,
}

pub(super) struct Pipe {
    plug: Plug,
    links: BTreeMap<PeerId, Link>,
    limit: usize,
    /// The peers that have something unsent, and those that were refused.
    busy: Vec<PeerId>,
    full: Vec<PeerId>,
    events: VecDeque<Event>,
    counters: Counters,
    effective: Effective,
}

impl Pipe {
    pub fn new(plug: Plug, config: &Config) -> Self {
        Self {
            plug,
            links: config
                .peers
                .keys()
                .map(|peer| (*peer, Link::default()))
                .collect(),
            limit: config.queue_limit + SOCKET_BYTES,
            busy: Vec::new(),
            full: Vec::new(),
            events: config.peers.keys().copied().map(Event::LinkUp).collect(),
            counters: Counters::default(),
            effective: Effective::default(),
        }
    }

    fn read(&mut self) {
        if let Some((from, Parcel::Batch(batch))) = self.plug.receive().next() {
            batch.backlog.fetch_sub(batch.bytes, Relaxed);
            let (packets, bytes) = batch.on_the_wire();
            self.counters.packets_received += packets;
            self.counters.bytes_received += bytes;
            let event = |message: &Bytes| Event::Message {
                from: PeerId(from),
                message: message.clone(),
            };
            self.events.extend(batch.messages.iter().map(event));
        } else {
            self.full.retain(|peer| {
                let has_room = self.links[peer].backlog.load(Relaxed) < self.limit / 2;
                self.events
                    .extend(has_room.then_some(Event::Writable(*peer)));
                !has_room
            });
        }
    }
}

impl Transport for Pipe {
    fn peers(&self) -> Vec<PeerId> {
        self.links.keys().copied().collect()
    }

    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        let link = self.links.get_mut(&to).ok_or(SendError::UnknownPeer(to))?;
        if link.backlog.load(Relaxed) >= self.limit {
            self.counters.queue_full += 1;
            if !self.full.contains(&to) {
                self.full.push(to);
            }
            return Err(SendError::QueueFull(to));
        }
        self.busy.extend(link.unsent.is_empty().then_some(to));
        link.backlog.fetch_add(FRAME_BYTES + message.len(), Relaxed);
        link.unsent.push(message);
        Ok(())
    }

    fn flush(&mut self, _: &mut Context<'_>) -> io::Result<()> {
        for to in self.busy.drain(..) {
            let link = self.links.entry(to).or_default();
            let bytes = link
                .unsent
                .iter()
                .map(|message| FRAME_BYTES + message.len())
                .sum();
            let batch = Batch {
                messages: std::mem::take(&mut link.unsent),
                bytes,
                backlog: link.backlog.clone(),
            };
            let (packets, bytes) = batch.on_the_wire();
            self.counters.packets_sent += packets;
            self.counters.bytes_sent += bytes;
            self.plug
                .send(to.0, Parcel::Batch(Arc::new(batch)), bytes as usize);
        }
        Ok(())
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        if self.events.is_empty() {
            self.flush(cx)?;
            self.read();
        }
        self.events
            .pop_front()
            .map_or(Poll::Pending, |event| Poll::Ready(Ok(event)))
    }

    fn drain(&mut self) -> bool {
        self.links
            .values()
            .all(|link| link.backlog.load(Relaxed) == 0)
    }

    fn impair(&mut self, _: Uplink) -> Result<(), SetupError> {
        Err(SetupError::Invalid(
            "a perfect link cannot be impaired".to_owned(),
        ))
    }

    fn counters(&self) -> Counters {
        self.counters
    }

    fn effective(&self) -> &Effective {
        &self.effective
    }
}
