//! DTLS as a layer under any datagram protocol: each of its packets becomes one record.
//!
//! While there is no session, packets are lost, and the protocol above treats that as any other loss.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use bytes::Bytes;

use super::{
    Credentials, DTLS,
    dtls_link::{Link, OVERHEAD_BYTES},
    dtls_session,
    key_log::KeyLog,
    refused,
};
use crate::{
    Config, Counters, Effective, Event, PeerId, SendError, SetupError, datagram::DatagramProtocol,
};

/// OpenSSL reads the clock itself, so a handshake is looked at this often.
const TICK: Duration = Duration::from_millis(25);
/// A datagram protocol under DTLS.
pub struct Dtls {
    inner: Box<dyn DatagramProtocol>,
    links: BTreeMap<PeerId, Link>,
    plain: Vec<(PeerId, Bytes)>,
    next_tick: Instant,
    effective: Effective,
}

impl Dtls {
    /// The longest packet of the protocol above: a record adds a header, a nonce and a tag.
    pub fn packet_bytes(config: &Config) -> usize {
        config.datagram_bytes().saturating_sub(OVERHEAD_BYTES)
    }

    /// Secures `inner`, whose packets must be at most [`Self::packet_bytes`] long.
    pub fn new(
        inner: Box<dyn DatagramProtocol>,
        config: &Config,
        credentials: &Credentials,
    ) -> Result<Self, SetupError> {
        let key_log = KeyLog::open(&credentials.key_logs)?;
        let context = dtls_session::context(credentials, key_log).map_err(refused)?;
        let mut links = BTreeMap::new();
        for &peer in config.peers.keys() {
            let link = Link::new(context.clone(), credentials.pinned(peer)?, config, peer);
            links.insert(peer, link);
        }
        let mut effective = inner.effective().clone();
        effective.security = Some(DTLS.to_owned());
        Ok(Self {
            inner,
            links,
            plain: Vec::new(),
            next_tick: Instant::now(),
            effective,
        })
    }

    /// Seals the packets of the protocol above, and appends all datagrams that are ready.
    fn seal(&mut self, packets: &mut Vec<(PeerId, Bytes)>) {
        for (peer, packet) in self.plain.drain(..) {
            if let Some(link) = self.links.get_mut(&peer) {
                link.seal(&packet);
            }
        }
        for (peer, link) in &mut self.links {
            packets.extend(link.take_datagrams().map(|datagram| (*peer, datagram)));
        }
    }
}

impl DatagramProtocol for Dtls {
    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.inner.send(to, message)
    }

    fn handle_packet(&mut self, from: PeerId, packet: &[u8], now: Instant) {
        if let Some(link) = self.links.get_mut(&from) {
            link.handle(packet, now, |plain| {
                self.inner.handle_packet(from, plain, now)
            });
        }
    }

    fn poll_transmit(&mut self, now: Instant, packets: &mut Vec<(PeerId, Bytes)>) {
        if self.next_tick <= now {
            self.next_tick = now + TICK;
            self.links.values_mut().for_each(|link| link.tick(now));
        }
        self.inner.poll_transmit(now, &mut self.plain);
        self.seal(packets);
    }

    fn poll_event(&mut self) -> Option<Event> {
        self.inner.poll_event()
    }

    fn deadline(&self) -> Option<Instant> {
        let tick = Some(self.next_tick).filter(|_| !self.links.values().all(Link::is_settled));
        self.inner.deadline().into_iter().chain(tick).min()
    }

    fn drain(&mut self) -> bool {
        self.inner.drain()
    }

    fn abort(&mut self, packets: &mut Vec<(PeerId, Bytes)>) {
        self.inner.abort(&mut self.plain);
        self.seal(packets);
    }

    fn counters(&self) -> Counters {
        let mut counters = self.inner.counters();
        counters.rejected += self.links.values().map(|link| link.rejected).sum::<u64>();
        counters
    }

    fn effective(&self) -> &Effective {
        &self.effective
    }
}
