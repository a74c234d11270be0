//! DTLS as a layer under any datagram protocol: each of its packets becomes one record.
//!
//! Whichever end has no session starts a handshake, so either can restart; if both do, the one
//! with the higher id stays the client. A handshake runs beside the session in use and replaces it
//! only by succeeding, so a forged or replayed hello breaks nothing. While there is no session,
//! packets are lost, and the protocol above treats that as any other loss.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use bytes::Bytes;
use openssl::ssl::SslContext;

use super::{
    Credentials,
    dtls_session::{self, Broken, Session},
    key_log::KeyLog,
    refused,
};
use crate::{
    Config, Counters, Effective, Event, PeerId, SendError, SetupError, datagram::DatagramProtocol,
};

/// OpenSSL reads the clock itself, so a handshake is looked at this often.
const TICK: Duration = Duration::from_millis(25);
/// A handshake that takes longer is begun anew. It is long, since when 64 peers on two cores all
/// shake hands at once, each waits for the others, and starting anew would only add to the work.
const PATIENCE: Duration = Duration::from_secs(20);
/// The least time between two handshakes with one peer, since each costs a signature.
const COOL_DOWN: Duration = Duration::from_millis(40);

/// The lower id waits so long to be called, since Wireshark cannot follow two hellos that cross.
const COURTESY: Duration = Duration::from_secs(1);

const HANDSHAKE_RECORD: u8 = 22;
const DATA_RECORD: u8 = 23;
const RECORD_HEADER_BYTES: usize = 13;
/// The nonce and the tag of AES-GCM.
const SEAL_BYTES: usize = 8 + 16;

/// The random value of a ClientHello, if `datagram` begins with one.
fn client_random(datagram: &[u8]) -> Option<&[u8; 32]> {
    // A record header of 13 bytes in epoch 0, a handshake header of 12, and the version.
    let is_hello =
        matches!(datagram, [HANDSHAKE_RECORD, _, _, 0, 0, ..]) && datagram.get(13) == Some(&1);
    datagram.get(27..)?.first_chunk().filter(|_| is_hello)
}

/// Whether `datagram` is whole records, each encrypted one with room for its nonce and tag. OpenSSL
/// 3.0 ends the session over a shorter one, before it has found out who sent it.
fn is_well_formed(mut datagram: &[u8]) -> bool {
    while let Some((header, rest)) = datagram.split_first_chunk::<RECORD_HEADER_BYTES>() {
        let length = u16::from_be_bytes([header[11], header[12]]).into();
        let is_encrypted = header[3..5] != [0, 0];
        match rest.get(length..) {
            Some(next) if !is_encrypted || length >= SEAL_BYTES => datagram = next,
            _ => return false,
        }
    }
    datagram.is_empty()
}

struct Link {
    context: SslContext,
    pinned: Vec<u8>,
    datagram_bytes: usize,
    wins_ties: bool,
    /// Until then this end does not call, unless the peer shows that it will not.
    waits_until: Option<Instant>,
    session: Option<Session>,
    handshake: Option<Session>,
    /// When the last handshake began, as a client and as a server.
    began: [Option<Instant>; 2],
    /// The last words of handshakes that failed.
    alerts: Vec<Bytes>,
    rejected: u64,
}

impl Link {
    fn begin(&mut self, is_client: bool, now: Instant) -> bool {
        let began = &mut self.began[usize::from(is_client)];
        if began.is_some_and(|last| now < last + COOL_DOWN) {
            return false;
        }
        *began = Some(now);
        self.handshake = Session::new(
            &self.context,
            self.pinned.clone(),
            is_client,
            self.datagram_bytes,
        )
        .ok();
        true
    }

    fn shake_hands(&mut self, datagram: &[u8]) {
        match self.handshake.as_mut().map(|one| one.shake_hands(datagram)) {
            Some(Ok(true)) => self.session = self.handshake.take(),
            Some(Err(Broken)) => {
                self.rejected += 1;
                self.alerts = self
                    .handshake
                    .iter_mut()
                    .flat_map(Session::take_datagrams)
                    .collect();
                self.handshake = None;
            }
            _ => {}
        }
    }

    fn open(&mut self, datagram: &[u8], deliver: impl FnMut(&[u8])) {
        let opened = self.session.as_mut().map(|one| one.open(datagram, deliver));
        if let Some(Err(Broken)) = opened {
            self.session = None;
        }
        self.rejected += u64::from(!matches!(opened, Some(Ok(1..))));
    }

    fn handle(&mut self, datagram: &[u8], now: Instant, deliver: impl FnMut(&[u8])) {
        if !is_well_formed(datagram) {
            self.rejected += 1;
            return;
        }
        if let Some(random) = client_random(datagram) {
            return self.handle_hello(random, datagram, now);
        }
        self.waits_until
            .take_if(|_| datagram.first() == Some(&DATA_RECORD));
        match datagram.first() {
            Some(20..=HANDSHAKE_RECORD) if self.handshake.is_some() => self.shake_hands(datagram),
            // A repeated last flight makes the session repeat its answer.
            Some(20..=DATA_RECORD) => self.open(datagram, deliver),
            _ => self.rejected += 1,
        }
    }

    fn handle_hello(&mut self, random: &[u8; 32], datagram: &[u8], now: Instant) {
        let began_with_it =
            |one: &Option<Session>| one.as_ref().is_some_and(|s| s.began_with(random));
        let is_calling = self.session.is_none() && self.handshake.iter().all(Session::is_client);
        if self.wins_ties && is_calling {
            return;
        }
        if began_with_it(&self.session)
            || !(began_with_it(&self.handshake) || self.begin(false, now))
        {
            self.rejected += 1;
            return;
        }
        self.shake_hands(datagram);
    }

    fn tick(&mut self, now: Instant) {
        let began = self.began.into_iter().flatten().max();
        self.handshake
            .take_if(|_| began.is_some_and(|began| began + PATIENCE < now));
        if self.session.is_none() && self.handshake.is_none() && self.waits_until < Some(now) {
            self.begin(true, now);
        }
        self.shake_hands(&[]);
    }

    fn is_settled(&self) -> bool {
        self.session.is_some() && self.handshake.is_none()
    }
}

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
        config.datagram_bytes() - RECORD_HEADER_BYTES - SEAL_BYTES
    }

    /// Secures `inner`, whose packets must be at most [`Self::packet_bytes`] long.
    pub fn new(
        inner: Box<dyn DatagramProtocol>,
        config: &Config,
        credentials: &Credentials,
    ) -> Result<Self, SetupError> {
        let key_log = credentials
            .key_log
            .as_deref()
            .map(KeyLog::open)
            .transpose()?;
        let context = dtls_session::context(credentials, key_log).map_err(refused)?;
        let mut links = BTreeMap::new();
        for &peer in config.peers.keys() {
            let link = Link {
                context: context.clone(),
                pinned: credentials.pinned(peer)?.to_vec(),
                datagram_bytes: config.datagram_bytes(),
                wins_ties: config.id > peer,
                waits_until: (config.id < peer).then(|| Instant::now() + COURTESY),
                session: None,
                handshake: None,
                began: [None; 2],
                alerts: Vec::new(),
                rejected: 0,
            };
            links.insert(peer, link);
        }
        let mut effective = inner.effective().clone();
        effective.security = Some("DTLS 1.2".to_owned());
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
            if let Some(session) = self
                .links
                .get_mut(&peer)
                .and_then(|link| link.session.as_mut())
            {
                session.seal(&packet);
            }
        }
        for (peer, link) in &mut self.links {
            let sessions = link.handshake.iter_mut().chain(&mut link.session);
            let datagrams = link
                .alerts
                .drain(..)
                .chain(sessions.flat_map(Session::take_datagrams));
            packets.extend(datagrams.map(|datagram| (*peer, datagram)));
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
