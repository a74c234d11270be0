//! The DTLS handshakes and the session with one peer.
//!
//! Whichever end has no session starts a handshake, so either can restart; if both do, the one
//! with the higher id stays the client. A handshake runs beside the session in use and replaces it
//! only by succeeding, so a forged or replayed hello breaks nothing.

use std::time::{Duration, Instant};

use bytes::Bytes;
use openssl::ssl::SslContext;
use tracing::debug;

use super::{
    record::{self, APPLICATION_DATA, CHANGE_CIPHER_SPEC, HANDSHAKE},
    session::Session,
};
use crate::{
    Config, PeerId,
    datagram::PeerLink,
    output::{Handled, Output},
    queue::SendQueue,
    security::{HANDSHAKE_TIMEOUT, duplicates::RecentPackets},
};

/// Rate-limits the handshakes with one peer, since each costs a signature.
const MIN_HANDSHAKE_INTERVAL: Duration = Duration::from_millis(40);
/// The lower id waits this long to be dialled, since Wireshark cannot follow hellos that cross.
const DIAL_DELAY: Duration = Duration::from_secs(1);
/// OpenSSL reads the clock itself, so a handshake is polled this often.
const TICK: Duration = Duration::from_millis(25);
/// OpenSSL's, in records.
const REPLAY_WINDOW: u64 = 64;
/// Epoch 1, sequence number 0.
const FIRST_ENCRYPTED_RECORD: u64 = 1 << 48;

pub(crate) struct Link<L> {
    inner: L,
    context: SslContext,
    pinned: Vec<u8>,
    datagram_bytes: usize,
    wins_ties: bool,
    /// Until then this end does not dial, unless the peer's data shows that the peer will not.
    dial_after: Option<Instant>,
    session: Option<Session>,
    handshake: Option<Session>,
    /// When the last handshake began, as a server and as a client.
    began: [Option<Instant>; 2],
    handshake_timeout: Duration,
    /// The alerts of handshakes that failed.
    alerts: Vec<Bytes>,
    recent: RecentPackets,
    /// The epoch and sequence number of the newest record that was accepted.
    newest_record: u64,
    next_tick: Instant,
}

impl<L: PeerLink> Link<L> {
    pub fn new(
        inner: L,
        context: SslContext,
        pinned: &[u8],
        config: &Config,
        peer: PeerId,
    ) -> Self {
        let dials = config.id.dials(peer);
        Self {
            inner,
            context,
            pinned: pinned.to_vec(),
            datagram_bytes: config.datagram_bytes(),
            wins_ties: dials,
            dial_after: (!dials).then(|| Instant::now() + DIAL_DELAY + config.round_trip),
            session: None,
            handshake: None,
            began: [None; 2],
            handshake_timeout: config.handshake_timeout(HANDSHAKE_TIMEOUT),
            alerts: Vec::new(),
            recent: RecentPackets::default(),
            newest_record: 0,
            next_tick: Instant::now(),
        }
    }

    fn emit_datagrams(&mut self, emit: impl FnMut(Bytes)) {
        let sessions = self.handshake.iter_mut().chain(&mut self.session);
        let records = sessions.flat_map(Session::take_datagrams);
        self.alerts.drain(..).chain(records).for_each(emit);
    }

    /// False if the last handshake in this role began too recently.
    fn start_handshake(&mut self, is_client: bool, now: Instant) -> bool {
        let began = &mut self.began[usize::from(is_client)];
        if began.is_some_and(|last| now < last + MIN_HANDSHAKE_INTERVAL) {
            return false;
        }
        *began = Some(now);
        debug!(is_client, "DTLS handshake started");
        let pinned = self.pinned.clone();
        self.handshake = Session::new(&self.context, pinned, is_client, self.datagram_bytes).ok();
        true
    }

    fn advance_handshake(&mut self, datagram: &[u8]) -> Handled {
        let Some(handshake) = &mut self.handshake else {
            return Ok(());
        };
        match handshake.advance_handshake(datagram) {
            Ok(false) => {}
            Ok(true) => {
                debug!("DTLS handshake complete");
                self.session = self.handshake.take();
                self.newest_record = 0;
            }
            Err(error) => {
                debug!(%error, "DTLS handshake failed");
                self.alerts = handshake.take_datagrams().collect();
                self.handshake = None;
                return Err("failed handshake");
            }
        }
        Ok(())
    }

    fn open(&mut self, datagram: &[u8], now: Instant, out: &mut Output) -> Handled {
        let number = record::number(datagram);
        let deliver = |packet: &[u8]| {
            let handled = self.inner.handle(packet, now, out);
            out.reject_if_err(handled);
        };
        let session = self.session.as_mut();
        match session.map(|session| session.open(datagram, deliver)) {
            Some(Ok(1..)) => {
                self.recent.insert(datagram);
                self.newest_record = self.newest_record.max(number);
                return Ok(());
            }
            Some(Err(error)) => {
                debug!(%error, "DTLS session ended");
                self.session = None;
            }
            Some(Ok(0)) | None => {}
        }
        // OpenSSL cannot tell whether a record behind its replay window is new, and drops it.
        let is_stale = number >= FIRST_ENCRYPTED_RECORD
            && self.newest_record.saturating_sub(number) >= REPLAY_WINDOW;
        if is_stale || self.recent.contains(datagram) {
            return Ok(());
        }
        Err("record does not decrypt")
    }

    fn handle_hello(&mut self, random: &[u8; 32], datagram: &[u8], now: Instant) -> Handled {
        let is_dialling = self.session.is_none() && self.handshake.iter().all(Session::is_client);
        if self.wins_ties && is_dialling {
            return Ok(());
        }
        let began_with_it = |session: &Session| session.began_with(random);
        if self.session.iter().any(began_with_it) {
            return Err("replayed ClientHello");
        }
        if !self.handshake.iter().any(began_with_it) && !self.start_handshake(false, now) {
            return Err("too many handshakes");
        }
        self.advance_handshake(datagram)
    }

    fn tick(&mut self, now: Instant) -> Handled {
        self.next_tick = now + TICK;
        let began = self.began.into_iter().flatten().max();
        let is_overdue = began.is_some_and(|began| began + self.handshake_timeout < now);
        if is_overdue && self.handshake.take().is_some() {
            debug!("DTLS handshake timed out");
        }
        if self.session.is_none() && self.handshake.is_none() && self.dial_after < Some(now) {
            self.start_handshake(true, now);
        }
        self.advance_handshake(&[])
    }
}

impl<L: PeerLink> PeerLink for Link<L> {
    fn on_send(&mut self) {
        self.inner.on_send();
    }

    fn handle(&mut self, datagram: &[u8], now: Instant, out: &mut Output) -> Handled {
        if !record::is_well_formed(datagram) {
            return Err("malformed record");
        }
        if let Some(random) = record::client_random(datagram) {
            return self.handle_hello(random, datagram, now);
        }
        if datagram.first() == Some(&APPLICATION_DATA) {
            self.dial_after = None;
        }
        match datagram.first().copied() {
            Some(CHANGE_CIPHER_SPEC..=HANDSHAKE) if self.handshake.is_some() => {
                self.advance_handshake(datagram)
            }
            // A retransmitted last flight makes the session repeat its answer.
            Some(CHANGE_CIPHER_SPEC..=APPLICATION_DATA) => self.open(datagram, now, out),
            _ => Err("unknown record type"),
        }
    }

    fn transmit(
        &mut self,
        queue: &mut SendQueue,
        now: Instant,
        out: &mut Output,
        emit: impl FnMut(Bytes),
    ) {
        if self.next_tick <= now {
            out.reject_if_err(self.tick(now));
        }
        let seal = |packet| seal(&mut self.session, packet);
        self.inner.transmit(queue, now, out, seal);
        self.emit_datagrams(emit);
    }

    fn deadline(&self, queue: &SendQueue) -> Option<Instant> {
        let is_handshaking = self.session.is_none() || self.handshake.is_some();
        let tick = is_handshaking.then_some(self.next_tick);
        self.inner.deadline(queue).into_iter().chain(tick).min()
    }

    fn drain(&mut self) -> bool {
        self.inner.drain()
    }

    fn abort(&mut self, out: &mut Output, emit: impl FnMut(Bytes)) {
        let seal = |packet| seal(&mut self.session, packet);
        self.inner.abort(out, seal);
        self.emit_datagrams(emit);
    }
}

/// Without a session, the packet is lost.
fn seal(session: &mut Option<Session>, packet: Bytes) {
    if let Some(session) = session {
        session.seal(&packet);
    }
}
