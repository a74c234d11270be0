//! The link with one peer: one session after another.
//!
//! Each end has a nonce *on offer*, which it names when it pings and when it answers a stranger's
//! ping. A packet addressed to that nonce opens a session, and the nonce is never offered again.
//! So a restarted peer gets a new session, while a replay of any earlier one opens nothing.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{
    Settings,
    packet::{Packet, Reason},
    session::Session,
};
use crate::{PeerId, datagram::Output, queue::SendQueue};

const FIRST_PING_RETRY: Duration = Duration::from_millis(10);
const LAST_PING_RETRY: Duration = Duration::from_millis(250);
/// The most packets in one go, so that acknowledgements are read between bursts.
const BURST: usize = 64;

pub struct Link {
    peer: PeerId,
    settings: Settings,
    pub queue: SendQueue,
    offer: u32,
    session: Option<Session>,
    /// The nonce of a stranger whose ping is to be answered.
    answer: Option<u32>,
    /// Pings go out until there is a session that has measured its round trip.
    ping_at: Instant,
    ping_retry: Duration,
    /// The latest time that this link has been told.
    now: Instant,
}

impl Link {
    pub fn new(
        peer: PeerId,
        settings: Settings,
        queue: SendQueue,
        nonce: u32,
        now: Instant,
    ) -> Self {
        Self {
            peer,
            settings,
            queue,
            offer: nonce.max(1),
            session: None,
            answer: None,
            ping_at: now,
            ping_retry: FIRST_PING_RETRY,
            now,
        }
    }

    /// False if the packet, or part of it, was dropped.
    pub fn handle(&mut self, bytes: &[u8], now: Instant, out: &mut Output) -> bool {
        let Some(packet) = Packet::decode(bytes, self.settings.group) else {
            return false;
        };
        let is_from_partner = self
            .session
            .as_ref()
            .is_some_and(|one| one.remote == packet.from);
        if packet.to == 0 {
            // A partner that still asks gets this end's own pings, which open its session.
            self.answer = Some(packet.from).filter(|_| !is_from_partner);
            return packet.is_ping;
        }
        if packet.to == self.offer && !packet.is_close {
            self.replace_session(
                Some(Session::new(self.settings, self.offer, packet.from)),
                now,
                out,
            );
            self.offer = self.offer.wrapping_add(1).max(1);
        }
        // A late packet from the peer's earlier self can take the offer that its new self was given.
        let is_mistaken = |one: &Session| {
            one.local == packet.to && one.remote != packet.from && !one.has_estimate()
        };
        if self.session.as_ref().is_some_and(is_mistaken) {
            self.replace_session(None, now, out);
        }
        let is_its = |one: &&mut Session| (one.remote, one.local) == (packet.from, packet.to);
        let Some(session) = self.session.as_mut().filter(is_its) else {
            return false;
        };
        if packet.is_close {
            self.replace_session(None, now, out);
            return true;
        }
        session.handle(packet, now, |message| out.deliver(self.peer, message))
    }

    fn replace_session(&mut self, new: Option<Session>, now: Instant, out: &mut Output) {
        if std::mem::replace(&mut self.session, new).is_some() {
            out.link_reset(self.peer);
        }
        if self.session.is_some() {
            out.link_up(self.peer);
        }
        (self.answer, self.ping_at, self.ping_retry) = (None, now, FIRST_PING_RETRY);
    }

    fn next_ping(&self) -> Option<Instant> {
        let is_settled = self.session.as_ref().is_some_and(|one| one.has_estimate());
        (!is_settled).then_some(self.ping_at)
    }

    pub fn transmit(&mut self, now: Instant, out: &mut Output, mut emit: impl FnMut(Bytes)) {
        self.now = now;
        let (group, from) = (self.settings.group, self.offer);
        let mut is_ping = self.next_ping().is_some_and(|at| at <= now);
        if is_ping {
            self.ping_at = now + self.ping_retry;
            self.ping_retry = LAST_PING_RETRY.min(2 * self.ping_retry);
        }
        if let Some(to) = self.answer.take() {
            emit(
                Packet {
                    from,
                    to,
                    ..Packet::default()
                }
                .encode(group),
            );
        }
        let Some(session) = &mut self.session else {
            if is_ping {
                emit(
                    Packet {
                        from,
                        is_ping,
                        ..Packet::default()
                    }
                    .encode(group),
                );
            }
            return;
        };
        session.run_timers(now);
        let next = || session.next_packet(&mut self.queue, std::mem::take(&mut is_ping), now);
        for packet in std::iter::from_fn(next).take(BURST) {
            out.counters.retransmissions += u64::from(packet.has(Reason::Resent));
            out.counters.copies += u64::from(packet.has(Reason::Copy));
            out.counters.bare_acks += u64::from(!packet.asks_for_ack());
            emit(packet.encode(group));
        }
        out.note_room(&mut self.queue);
    }

    pub fn deadline(&self) -> Option<Instant> {
        let session = self
            .session
            .as_ref()
            .and_then(|one| one.deadline(&self.queue, self.now));
        session.into_iter().chain(self.next_ping()).min()
    }

    pub fn is_drained(&self) -> bool {
        self.queue.is_empty() && self.session.iter().all(|one| one.sender.is_empty())
    }

    /// Ends the session, and gives the packet that says so.
    pub fn close(&mut self) -> Option<Bytes> {
        let packet = Packet {
            is_close: true,
            ..self.session.take()?.bare_packet(self.now)
        };
        Some(packet.encode(self.settings.group))
    }
}
