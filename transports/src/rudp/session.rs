//! The exchange between two incarnations: what goes into a packet, and when one is due.

use std::time::Instant;

use bytes::Bytes;

use super::{
    Settings, WINDOW_MESSAGES,
    packet::{Ack, Packet, SEGMENT_HEADER_BYTES},
    path::Path,
    receiver::{Arrival, Receiver},
    sender::Sender,
};
use crate::queue::SendQueue;

/// A stream is acknowledged at least every so many packets, so that the sender's window moves.
const ACK_EVERY_PACKETS: usize = 64;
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
    pub path: Path,
    pub sender: Sender,
    receiver: Receiver,
    /// The newest packet that asked for an acknowledgement, and when it came.
    newest: Option<(u32, Instant)>,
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
            receiver: Receiver::new(settings.is_reliable),
            newest: None,
            owed: Owed::default(),
        }
    }

    /// Takes a packet of this session. False if part of it had to be dropped.
    pub fn handle(&mut self, packet: Packet, now: Instant, mut deliver: impl FnMut(Bytes)) -> bool {
        if let Some(ack) = packet.ack {
            self.path.on_ack(ack, now);
        }
        self.sender
            .on_report(packet.mark, &packet.ranges, &packet.nacks);
        let is_acknowledged =
            packet.is_ping || (self.settings.is_reliable && packet.asks_for_ack());
        let (mut is_sound, mut is_urgent) = (true, packet.is_ping);
        for segment in packet.segments {
            let number = segment.message;
            self.owed.segments += 1;
            match self.receiver.take(segment) {
                Arrival::Complete(message) => deliver(message),
                Arrival::Partial => {}
                // The sender has timed out, or is about to.
                Arrival::Duplicate => is_urgent = true,
                Arrival::Damaged => {
                    (is_sound, is_urgent) = (false, true);
                    self.ask_for(number);
                }
                Arrival::Refused => is_sound = false,
            }
        }
        if is_acknowledged {
            self.owe_ack(packet.number, is_urgent, now);
        }
        is_sound
    }

    fn ask_for(&mut self, message: u64) {
        let nacks = &mut self.owed.nacks;
        if self.settings.is_reliable && nacks.len() < MAX_NACKS && !nacks.contains(&message) {
            nacks.push(message);
        }
    }

    fn owe_ack(&mut self, number: u32, is_urgent: bool, now: Instant) {
        if self
            .newest
            .is_none_or(|(newest, _)| number.wrapping_sub(newest) as i32 > 0)
        {
            self.newest = Some((number, now));
        }
        self.owed.packets += 1;
        let is_piling_up = self.owed.packets
            >= ACK_EVERY_PACKETS.min(self.settings.window_packets / 2)
            || self.owed.segments >= WINDOW_MESSAGES / 4;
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
        let ack = |(packet, came)| Ack {
            packet,
            held: now.saturating_duration_since(came),
        };
        Packet {
            from: self.local,
            to: self.remote,
            ack: self.newest.map(ack),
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
        let has_data = self.data_due(queue, now).is_some_and(|due| due <= now);
        if !has_data && !is_ping && self.owed.due.is_none_or(|due| due > now) {
            return None;
        }
        let mut packet = Packet {
            is_ping,
            ..self.bare_packet(now)
        };
        let mut room = if has_data {
            self.settings.packet_bytes - packet.header_bytes()
        } else {
            0
        };
        while let Some(segment) = self.sender.next_segment(queue, room, &self.path, now) {
            room -= SEGMENT_HEADER_BYTES + segment.shape.range(segment.index).len();
            packet.segments.push(segment);
            // Their count is one byte, and a jumbo frame has room for more.
            if packet.segments.len() == u8::MAX.into() {
                break;
            }
        }
        if is_ping || (self.settings.is_reliable && packet.asks_for_ack()) {
            let is_fresh = packet.segments.iter().all(|segment| !segment.is_resent);
            packet.number = self.path.on_sent(is_fresh, now);
        }
        Some(packet)
    }

    /// When segments can go, if there are any: at `now`, unless the window is full.
    fn data_due(&self, queue: &SendQueue, now: Instant) -> Option<Instant> {
        let blocked_until = self
            .path
            .blocked_until()
            .filter(|_| self.settings.is_reliable);
        self.sender
            .has_segments(queue)
            .then(|| blocked_until.unwrap_or(now))
    }

    pub fn deadline(&self, queue: &SendQueue, now: Instant) -> Option<Instant> {
        let deadlines = [
            self.owed.due,
            self.sender.deadline(),
            self.data_due(queue, now),
        ];
        deadlines.into_iter().flatten().min()
    }
}
