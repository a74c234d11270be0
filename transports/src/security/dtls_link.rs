//! The DTLS handshakes and the session with one peer.
//!
//! Whichever end has no session starts a handshake, so either can restart; if both do, the one
//! with the higher id stays the client. A handshake runs beside the session in use and replaces it
//! only by succeeding, so a forged or replayed hello breaks nothing.

use std::time::{Duration, Instant};

use bytes::Bytes;
use openssl::ssl::SslContext;

use super::{
    PATIENCE, RecentPackets,
    dtls_session::{Broken, Session},
};
use crate::{Config, PeerId};

/// The least time between two handshakes with one peer, since each costs a signature.
const COOL_DOWN: Duration = Duration::from_millis(40);

/// The lower id waits so long to be called, since Wireshark cannot follow two hellos that cross.
const COURTESY: Duration = Duration::from_secs(1);

const HANDSHAKE_RECORD: u8 = 22;
const DATA_RECORD: u8 = 23;
const RECORD_HEADER_BYTES: usize = 13;
/// The nonce and the tag of AES-GCM.
const SEAL_BYTES: usize = 8 + 16;
pub(super) const OVERHEAD_BYTES: usize = RECORD_HEADER_BYTES + SEAL_BYTES;

/// OpenSSL's, in records.
const REPLAY_WINDOW: u64 = 64;
/// Epoch 1, sequence number 0.
const FIRST_SEALED_RECORD: u64 = 1 << 48;

/// The epoch and the sequence number of the first record.
fn record_number(datagram: &[u8]) -> u64 {
    let number = datagram.get(3..).and_then(|rest| rest.first_chunk());
    number.map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

/// The random value of a ClientHello, if `datagram` begins with one.
pub(crate) fn client_random(datagram: &[u8]) -> Option<&[u8; 32]> {
    // A record header of 13 bytes in epoch 0, a handshake header of 12, and the version.
    let is_hello =
        matches!(datagram, [HANDSHAKE_RECORD, _, _, 0, 0, ..]) && datagram.get(13) == Some(&1);
    datagram.get(27..)?.first_chunk().filter(|_| is_hello)
}

/// Whether `datagram` is whole records, each encrypted one with room for its nonce and tag. OpenSSL
/// 3.0 ends the session over a shorter one, before it has found out who sent it.
pub(crate) fn is_well_formed(mut datagram: &[u8]) -> bool {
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

pub(super) struct Link {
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
    handshake_timeout: Duration,
    /// The last words of handshakes that failed.
    alerts: Vec<Bytes>,
    recent: RecentPackets,
    /// The epoch and sequence number of the newest record that was accepted.
    newest_record: u64,
    pub rejected: u64,
}

impl Link {
    pub fn new(context: SslContext, pinned: &[u8], config: &Config, peer: PeerId) -> Self {
        let calls = config.id.calls(peer);
        Self {
            context,
            pinned: pinned.to_vec(),
            datagram_bytes: config.datagram_bytes(),
            wins_ties: calls,
            waits_until: (!calls).then(|| Instant::now() + COURTESY + config.round_trip),
            session: None,
            handshake: None,
            began: [None; 2],
            handshake_timeout: config.handshake_timeout(PATIENCE),
            alerts: Vec::new(),
            recent: RecentPackets::default(),
            newest_record: 0,
            rejected: 0,
        }
    }

    /// Without a session, the packet is lost.
    pub fn seal(&mut self, packet: &[u8]) {
        if let Some(session) = &mut self.session {
            session.seal(packet);
        }
    }

    pub fn take_datagrams(&mut self) -> impl Iterator<Item = Bytes> {
        let sessions = self.handshake.iter_mut().chain(&mut self.session);
        self.alerts
            .drain(..)
            .chain(sessions.flat_map(Session::take_datagrams))
    }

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
            Some(Ok(true)) => {
                self.session = self.handshake.take();
                self.newest_record = 0;
            }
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
        let number = record_number(datagram);
        if let Some(Ok(1..)) = opened {
            self.recent.note(datagram);
            self.newest_record = self.newest_record.max(number);
            return;
        }
        // OpenSSL cannot tell whether it has had a record so far behind, and drops it.
        let is_stale = number >= FIRST_SEALED_RECORD
            && self.newest_record.saturating_sub(number) >= REPLAY_WINDOW;
        if !is_stale && !self.recent.has(datagram) {
            self.rejected += 1;
        }
    }

    pub fn handle(&mut self, datagram: &[u8], now: Instant, deliver: impl FnMut(&[u8])) {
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

    pub fn tick(&mut self, now: Instant) {
        let began = self.began.into_iter().flatten().max();
        self.handshake
            .take_if(|_| began.is_some_and(|began| began + self.handshake_timeout < now));
        if self.session.is_none() && self.handshake.is_none() && self.waits_until < Some(now) {
            self.begin(true, now);
        }
        self.shake_hands(&[]);
    }

    pub fn is_settled(&self) -> bool {
        self.session.is_some() && self.handshake.is_none()
    }
}
