//! The exchange between two incarnations: what goes into a packet, and when one is due.

use std::time::Instant;

use bytes::Bytes;
use profiles::rto::RudpCongestion;

use super::{
    MessageWindow, Settings,
    arrivals::Arrivals,
    packet::{Packet, Reason, SEGMENT_HEADER_BYTES},
    path::{Path, Verdict},
    receiver::{Arrival, Receiver},
    redundancy::Redundancy,
    sender::Sender,
};
use crate::queue::SendQueue;

/// A stream is acknowledged at least every so many packets, so that the sender's window moves.
const ACK_EVERY_PACKETS: usize = 64;
/// Within the least congestion window.
const ACK_EVERY_PACKETS_UNDER_CONTROL: usize = 6;
const MAX_NACKS: usize = 32;

/// What the peer has not been told yet.
#[derive(Debug, Default)]
struct Owed {
    due: Option<Instant>,
    packets: usize,
    segments: u64,
    nacks: Vec<u64>,
}

#[derive(Debug)]
pub struct Session {
    settings: Settings,
    pub local: u32,
    pub remote: u32,
    path: Path,
    pub sender: Sender,
    receiver: Receiver,
    arrivals: Arrivals,
    redundancy: Redundancy,
    /// Whether the next packet is a probe, which no window holds back.
    is_probing: bool,
    owed: Owed,
}

impl Session {
    pub fn new(settings: Settings, local: u32, remote: u32) -> Self {
        Self {
            settings,
            local,
            remote,
            path: Path::new(settings),
            sender: Sender::new(settings),
            receiver: Receiver::new(settings.is_reliable, settings.message_window),
            arrivals: Arrivals::default(),
            redundancy: Redundancy::new(settings.copies),
            is_probing: false,
            owed: Owed::default(),
        }
    }

    pub fn has_estimate(&self) -> bool {
        self.path.round_trip.has_estimate()
    }

    /// Takes a packet of this session. False if part of it had to be dropped.
    pub fn handle(&mut self, packet: Packet, now: Instant, mut deliver: impl FnMut(Bytes)) -> bool {
        self.sender
            .on_report(packet.mark, &packet.ranges, &packet.nacks);
        if let Some(ack) = packet.ack {
            self.path.on_ack(ack, now, |verdict, pieces| {
                self.redundancy.observe(1, 0);
                self.sender.on_verdict(verdict, pieces);
            });
        }
        let is_acknowledged =
            packet.is_ping || (self.settings.is_reliable && packet.asks_for_ack());
        let is_copy = packet.has(Reason::Copy);
        let (mut is_sound, mut is_urgent) = (true, packet.is_ping);
        for segment in packet.segments {
            let number = segment.message;
            self.owed.segments += 1;
            match self.receiver.take(segment) {
                Arrival::Complete(message) => deliver(message),
                Arrival::Partial => {}
                // The sender has timed out, or is about to.
                Arrival::Duplicate => is_urgent |= !is_copy,
                Arrival::Damaged => {
                    (is_sound, is_urgent) = (false, true);
                    self.ask_for(number);
                }
                Arrival::Refused => is_sound = false,
            }
        }
        if is_acknowledged {
            // To acknowledge a packet is to say that all its segments are here.
            if is_sound {
                let skipped = self.arrivals.note(packet.number, now);
                self.redundancy.observe(1, skipped.unwrap_or(0));
                is_urgent |= self.settings.heeds_gaps && skipped != Some(0);
            }
            self.owe_ack(is_urgent, now);
        }
        is_sound
    }

    /// Readies what the time calls for to be resent.
    pub fn run_timers(&mut self, now: Instant) {
        self.redundancy.start_flight();
        while let Some(pieces) = self.path.take_lost(now) {
            self.redundancy.observe(0, 1);
            self.sender.on_verdict(Verdict::Lost, &pieces);
        }
        if let Some(pieces) = self.path.take_probe(now, |piece| self.sender.needs(piece)) {
            self.sender.resend_singly(pieces);
            self.is_probing = true;
        }
        self.sender.on_timeout(&mut self.path, now);
    }

    fn ask_for(&mut self, message: u64) {
        let nacks = &mut self.owed.nacks;
        if self.settings.is_reliable && nacks.len() < MAX_NACKS && !nacks.contains(&message) {
            nacks.push(message);
        }
    }

    fn owe_ack(&mut self, is_urgent: bool, now: Instant) {
        let every = match self.settings.congestion {
            RudpCongestion::None => ACK_EVERY_PACKETS,
            _ => ACK_EVERY_PACKETS_UNDER_CONTROL,
        };
        self.owed.packets += 1;
        let is_piling_up = self.owed.packets >= every.min(self.settings.window_packets / 2)
            || self.owed.segments >= MessageWindow::LEAST.messages / 4;
        let due = if is_urgent || is_piling_up {
            now
        } else {
            now + self.settings.ack_delay
        };
        self.owed.due = Some(self.owed.due.map_or(due, |earlier| earlier.min(due)));
    }

    /// A packet with nothing but what this end has to acknowledge.
    pub fn bare_packet(&mut self, now: Instant) -> Packet {
        let (mark, ranges) = match self.settings.is_reliable {
            true => self.receiver.report(),
            false => (0, Vec::new()),
        };
        Packet {
            from: self.local,
            to: self.remote,
            ack: self.arrivals.ack(now),
            mark,
            ranges,
            nacks: std::mem::take(&mut self.owed).nacks,
            ..Packet::default()
        }
    }

    /// The next packet, if there is a reason for one.
    pub fn next_packet(
        &mut self,
        queue: &mut SendQueue,
        is_ping: bool,
        now: Instant,
    ) -> Option<Packet> {
        self.sender
            .skip_arrived(self.path.round_trip.timeout(), now);
        let has_data = self.data_due(queue, now).is_some_and(|due| due <= now);
        self.is_probing = false;
        let may_copy = !has_data && self.path.blocked_until().is_none();
        let copy = may_copy.then(|| self.redundancy.next_copy()).flatten();
        let is_ack_due = self.owed.due.is_some_and(|due| due <= now);
        if !has_data && copy.is_none() && !is_ping && !is_ack_due {
            return None;
        }
        let mut packet = Packet {
            is_ping,
            segments: copy.unwrap_or_default(),
            ..self.bare_packet(now)
        };
        if has_data {
            self.fill(&mut packet, queue, now);
        }
        if is_ping || (self.settings.is_reliable && packet.asks_for_ack()) {
            self.path.on_sent(&mut packet, now);
        }
        Some(packet)
    }

    fn fill(&mut self, packet: &mut Packet, queue: &mut SendQueue, now: Instant) {
        let round_trip = &self.path.round_trip;
        let (mut room, timeout) = (
            self.settings.packet_bytes - packet.header_bytes(),
            round_trip.timeout(),
        );
        while let Some(segment) = self.sender.next_segment(queue, room, timeout, now) {
            room -= SEGMENT_HEADER_BYTES + segment.shape.range(segment.index).len();
            packet.segments.push(segment);
            // Their count is one byte, and a jumbo frame has room for more.
            if packet.segments.len() == u8::MAX.into() {
                break;
            }
        }
        if !packet.segments.is_empty() {
            let is_last = !self.sender.has_segments(queue);
            self.redundancy
                .on_sent(&packet.segments, is_last, round_trip.probe_timeout());
        }
    }

    /// When segments can go, if there are any: at `now`, unless a window is full.
    fn data_due(&self, queue: &SendQueue, now: Instant) -> Option<Instant> {
        let is_held_back = self.settings.is_reliable && !self.is_probing;
        let blocked_until = self.path.blocked_until().filter(|_| is_held_back);
        self.sender
            .has_segments(queue)
            .then(|| blocked_until.unwrap_or(now))
    }

    pub fn deadline(&self, queue: &SendQueue, now: Instant) -> Option<Instant> {
        let deadlines = [
            self.owed.due,
            self.sender.deadline(),
            self.path.deadline(),
            self.data_due(queue, now),
        ];
        deadlines.into_iter().flatten().min()
    }
}
