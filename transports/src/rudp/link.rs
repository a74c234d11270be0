//! The link with one peer: the handshake, and one session after another.
//!
//! Each end sends its *next nonce* in its pings, and in its answer to a ping from an unknown
//! incarnation. A packet addressed to that nonce opens a session, and the nonce is never reused.
//! So a restarted peer gets a new session, while a replay of any earlier one opens nothing.

use std::time::{Duration, Instant};

use bytes::Bytes;
use tracing::debug;

use super::{
    pacer::Uplink,
    packet::{Packet, SegmentKind},
    session::Session,
    settings::Settings,
};
use crate::{
    PeerId,
    datagram::PeerLink,
    output::{Handled, Output},
    queue::SendQueue,
};

const MIN_PING_INTERVAL: Duration = Duration::from_millis(10);
const MAX_PING_INTERVAL: Duration = Duration::from_millis(250);
/// The most packets in one transmit, so that ACKs are read between bursts.
const BURST: usize = 64;

pub struct Link {
    peer: PeerId,
    settings: Settings,
    uplink: Uplink,
    next_nonce: u32,
    session: Option<Session>,
    /// The nonce of an unknown incarnation whose ping is to be answered.
    answer_to: Option<u32>,
    ping_at: Instant,
    ping_interval: Duration,
    now: Instant,
}

impl Link {
    pub fn new(peer: PeerId, settings: Settings, uplink: Uplink, nonce: u32, now: Instant) -> Self {
        Self {
            uplink,
            peer,
            settings,
            next_nonce: nonce.max(1),
            session: None,
            answer_to: None,
            ping_at: now,
            ping_interval: MIN_PING_INTERVAL,
            now,
        }
    }

    /// Ends the session, if there is one, and starts to ping again.
    fn end_session(&mut self, reason: &str, now: Instant, out: &mut Output) {
        if self.session.take().is_some() {
            out.link_reset(self.peer, reason);
            out.monitor.on_close(self.peer, now);
        }
        self.answer_to = None;
        self.ping_at = now;
        self.ping_interval = MIN_PING_INTERVAL;
    }

    /// Pings are sent until a session has an RTT sample.
    fn next_ping(&self) -> Option<Instant> {
        let has_sample = self.session.as_ref().is_some_and(Session::has_rtt_sample);
        (!has_sample).then_some(self.ping_at)
    }

    fn handshake_packet(&self, to: u32, is_ping: bool) -> Bytes {
        let packet = Packet {
            from: self.next_nonce,
            to,
            is_ping,
            ..Packet::default()
        };
        packet.encode(self.settings.group)
    }
}

impl PeerLink for Link {
    fn handle(&mut self, bytes: &[u8], now: Instant, out: &mut Output) -> Handled {
        let packet = Packet::decode(bytes, self.settings.group).ok_or("malformed packet")?;
        if packet.to == 0 {
            // The session's own peer needs no answer: this end's pings open its session.
            let remote = self.session.as_ref().map(|session| session.remote);
            self.answer_to = (remote != Some(packet.from)).then_some(packet.from);
            return packet.is_ping.then_some(()).ok_or("no session");
        }
        if packet.to == self.next_nonce && !packet.is_close {
            self.end_session("the peer restarted", now, out);
            let uplink = self.uplink.clone();
            self.session = Some(Session::new(self.settings, uplink, packet.to, packet.from));
            self.next_nonce = self.next_nonce.wrapping_add(1).max(1);
            out.link_up(self.peer);
        }
        let session = match &mut self.session {
            Some(session) if session.local == packet.to => session,
            _ => return Err("no session"),
        };
        if session.remote != packet.from {
            // A late packet from an earlier incarnation can take the nonce meant for the new one.
            if !session.has_rtt_sample() {
                self.end_session("opened by a stale packet", now, out);
            }
            return Err("another incarnation");
        }
        if packet.is_close {
            self.end_session("closed by the peer", now, out);
            return Ok(());
        }
        session.handle(packet, now, |message| out.deliver(self.peer, message))
    }

    fn transmit(
        &mut self,
        queue: &mut SendQueue,
        now: Instant,
        out: &mut Output,
        mut emit: impl FnMut(Bytes),
    ) {
        self.now = now;
        let mut is_ping = self.next_ping().is_some_and(|at| at <= now);
        if is_ping {
            debug!("handshake ping");
            self.ping_at = now + self.ping_interval;
            self.ping_interval = MAX_PING_INTERVAL.min(2 * self.ping_interval);
        }
        if let Some(to) = self.answer_to.take() {
            emit(self.handshake_packet(to, false));
        }
        let Some(session) = &mut self.session else {
            if is_ping {
                emit(self.handshake_packet(0, true));
            }
            return;
        };
        session.handle_timeouts(now);
        for _ in 0..BURST {
            let Some(packet) = session.next_packet(queue, is_ping, now) else {
                break;
            };
            is_ping = false;
            out.counters.retransmissions += u64::from(packet.has(SegmentKind::Retransmission));
            out.counters.copies += u64::from(packet.has(SegmentKind::Copy));
            out.counters.repairs += u64::from(packet.has(SegmentKind::Repair));
            out.counters.bare_acks += u64::from(!packet.is_ack_eliciting());
            emit(packet.encode(self.settings.group));
        }
        session.report(queue, self.peer, &mut out.monitor, now);
    }

    fn deadline(&self, queue: &SendQueue) -> Option<Instant> {
        let session = self.session.as_ref();
        let timer = session.and_then(|session| session.deadline(queue, self.now));
        timer.into_iter().chain(self.next_ping()).min()
    }

    fn drain(&mut self) -> bool {
        self.session.iter().all(|session| session.sender.is_empty())
    }

    fn abort(&mut self, _: &mut Output, mut emit: impl FnMut(Bytes)) {
        if let Some(mut session) = self.session.take() {
            let mut packet = session.ack_packet(self.now);
            packet.is_close = true;
            emit(packet.encode(self.settings.group));
        }
    }
}
