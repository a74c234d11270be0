//! SCTP by usrsctp, as a datagram protocol.

mod association;
mod environment;
mod ffi;
mod imports;
mod link;
mod options;
pub(crate) mod packet;
mod stack;
mod timers;

use std::{collections::BTreeMap, time::Instant};

use bytes::Bytes;
use link::Link;
use profiles::{Protocol, rto::SctpStack};
pub use stack::SCTP_PORT;

use super::{association::READ_BYTES, settings};
use crate::{
    Config, Counters, Effective, Event, Lane, PeerId, SendError, SetupError,
    datagram::DatagramProtocol, monitor::LinkMonitor, output::Output,
};

/// SCTP as a datagram protocol. Its only clock is the `now` that it is given, real or virtual.
pub struct Sctp {
    config: Config,
    links: BTreeMap<PeerId, Link>,
    out: Output,
    scratch: Box<[u8]>,
    last_poll: Instant,
    /// Whether the last poll left work or events behind.
    is_unfinished: bool,
    effective: Effective,
}

impl Sctp {
    /// Starts a handshake with each peer in `config`.
    pub fn new(config: &Config, now: Instant) -> Result<Self, SetupError> {
        settings::check(config)?;
        if config.profile.sctp.stack == SctpStack::Kernel {
            return Err(SetupError::CannotImpair(Protocol::Sctp));
        }
        stack::check(config.seed.is_some())?;
        let effective = options::read_back(config, now)?;
        let mut links = BTreeMap::new();
        for &peer in config.peers.keys() {
            let _span = peer.span();
            links.insert(peer, Link::new(config, &effective, peer, now)?);
        }
        Ok(Self {
            config: config.clone(),
            links,
            out: Output::default(),
            scratch: vec![0; READ_BYTES].into(),
            last_poll: now,
            is_unfinished: true,
            effective,
        })
    }
}

impl DatagramProtocol for Sctp {
    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.send_on(Lane::Normal, to, message)
    }

    fn send_on(&mut self, lane: Lane, to: PeerId, message: Bytes) -> Result<(), SendError> {
        let link = self.links.get_mut(&to).ok_or(SendError::UnknownPeer(to))?;
        link.is_dirty = true;
        link.channel.queue.push(lane, message, &mut self.out)
    }

    fn handle_packet(&mut self, from: PeerId, packet: &[u8], now: Instant) {
        let _span = from.span();
        match self.links.get_mut(&from) {
            Some(link) if packet::is_intact(packet) => {
                link.handle_packet(packet, &mut self.scratch, now, &mut self.out);
            }
            _ => self.out.reject("unknown peer or wrong checksum"),
        }
    }

    fn poll_transmit(&mut self, now: Instant, packets: &mut Vec<(PeerId, Bytes)>) {
        let events = self.out.events.len();
        let round_trips = self.config.profile.sctp.min_round_trips;
        let mut has_more = false;
        for (peer, link) in &mut self.links {
            let is_due = link.deadline.is_some_and(|deadline| deadline <= now);
            if !is_due && !link.is_dirty {
                continue;
            }
            let _span = peer.span();
            if is_due {
                link.handle_deadline(&self.config, &mut self.scratch, now, &mut self.out);
            }
            link.raise_rto_to_srtt(&self.effective.timers, round_trips, now);
            link.transmit(now, packets, &mut self.out);
            has_more |= link.is_dirty;
        }
        self.last_poll = now;
        self.is_unfinished = has_more || self.out.events.len() > events;
    }

    fn poll_event(&mut self) -> Option<Event> {
        self.out.events.pop_front()
    }

    fn deadline(&self) -> Option<Instant> {
        if self.is_unfinished {
            return Some(self.last_poll);
        }
        self.links.values().filter_map(|link| link.deadline).min()
    }

    fn drain(&mut self) -> bool {
        self.links.values_mut().all(Link::is_drained)
    }

    fn abort(&mut self, packets: &mut Vec<(PeerId, Bytes)>) {
        for (peer, link) in &mut self.links {
            let _span = peer.span();
            link.channel.close("closed locally", &mut self.out);
            link.abort(self.last_poll);
            link.transmit(self.last_poll, packets, &mut self.out);
        }
    }

    fn monitor(&mut self) -> Option<&mut LinkMonitor> {
        Some(&mut self.out.monitor)
    }

    fn counters(&self) -> Counters {
        self.out.counters
    }

    fn effective(&self) -> &Effective {
        &self.effective
    }
}
