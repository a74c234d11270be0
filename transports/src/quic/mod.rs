//! QUIC by quinn-proto and rustls: one connection for each pair of peers.

mod channel;
mod congestion;
mod link;
mod options;
mod retransmissions;

use std::{collections::BTreeMap, time::Instant};

use bytes::Bytes;
use link::Link;
pub(crate) use options::preview;
use profiles::Section;

use crate::{
    Config, Counters, Effective, Event, PeerId, SendError, SetupError,
    datagram::{DatagramProtocol, Output},
};

/// QUIC as a datagram protocol.
pub struct Quic {
    links: BTreeMap<PeerId, Link>,
    out: Output,
    /// The latest time that this endpoint has been told.
    now: Instant,
    effective: Effective,
}

impl Quic {
    /// Starts to call each peer in `config` that has a lower id. `config` needs credentials.
    pub fn new(config: &Config, now: Instant) -> Result<Self, SetupError> {
        let Some(credentials) = &config.credentials else {
            return Err(SetupError::Invalid(
                "quic always has TLS, so it needs credentials".to_owned(),
            ));
        };
        let mut effective = preview(&config.profile, config.datagram_bytes());
        effective.windows.send_queue = Some(config.send_queue(Section::Quic));
        let link = |&peer| Ok((peer, Link::new(peer, config, credentials, &effective, now)?));
        Ok(Self {
            links: config
                .peers
                .keys()
                .map(link)
                .collect::<Result<_, SetupError>>()?,
            out: Output::default(),
            now,
            effective,
        })
    }
}

impl DatagramProtocol for Quic {
    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        let link = self.links.get_mut(&to).ok_or(SendError::UnknownPeer(to))?;
        link.touched = true;
        link.queue.push(message, &mut self.out.counters)
    }

    fn handle_packet(&mut self, from: PeerId, packet: &[u8], now: Instant) {
        let link = self.links.get_mut(&from);
        let is_sound = link.is_some_and(|link| link.handle(packet, now, &mut self.out));
        self.out.counters.rejected += u64::from(!is_sound);
    }

    fn poll_transmit(&mut self, now: Instant, packets: &mut Vec<(PeerId, Bytes)>) {
        self.now = now;
        for (peer, link) in &mut self.links {
            link.transmit(now, &mut self.out, |packet| packets.push((*peer, packet)));
        }
    }

    fn poll_event(&mut self) -> Option<Event> {
        self.out.events.pop_front()
    }

    fn deadline(&self) -> Option<Instant> {
        self.links.values().filter_map(Link::deadline).min()
    }

    fn drain(&mut self) -> bool {
        let busy = self
            .links
            .values_mut()
            .filter_map(|link| (!link.drain()).then_some(()));
        busy.count() == 0
    }

    fn abort(&mut self, packets: &mut Vec<(PeerId, Bytes)>) {
        for (peer, link) in &mut self.links {
            link.close(self.now, &mut self.out);
            link.take_strays(|packet| packets.push((*peer, packet)));
        }
    }

    fn counters(&self) -> Counters {
        let retransmissions = self.links.values().map(Link::retransmissions).sum();
        Counters {
            retransmissions,
            ..self.out.counters
        }
    }

    fn effective(&self) -> &Effective {
        &self.effective
    }
}
