//! A session between two incarnations: what goes into a packet, and when one is due.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{
    pacer::Uplink,
    packet::{Packet, Segment, SegmentKind},
    received::ReceivedPackets,
    receiver::{Arrival, Receiver},
    recovery::{Backlog, Outcome, Recovery},
    redundancy::{Redundancy, TAIL_PACKETS},
    sender::{Cause, Sender},
    settings::{MessageWindow, Settings},
};
use crate::{
    Lane, PeerId,
    monitor::{self, Limit, LinkMonitor},
    output::Handled,
    queue::SendQueue,
};

/// This many ack-eliciting packets trigger an ACK at once, so that the sender's window moves.
const ACK_THRESHOLD: usize = 64;
/// The same under congestion control, where it must be below the minimum `cwnd`.
const ACK_THRESHOLD_WITH_CWND: usize = 6;
const MAX_NACKS: usize = 32;
/// On a shorter path, a retransmission takes less time than encoding and decoding.
const MIN_RTT_FOR_REPAIR: Duration = Duration::from_millis(2);

/// What has arrived since this end last sent a packet.
#[derive(Debug, Default)]
struct PendingAck {
    due: Option<Instant>,
    packets: usize,
    segments: u64,
    nacks: Vec<u64>,
}

#[derive(Debug, Default)]
pub struct Session {
    settings: Settings,
    /// The nonces of the two ends.
    pub local: u32,
    pub remote: u32,
    recovery: Recovery,
    pub sender: Sender,
    receiver: Receiver,
    received: ReceivedPackets,
    redundancy: Redundancy,
    /// Whether the next packet is a probe, which no window holds back.
    is_probing: bool,
    pending_ack: PendingAck,
    /// Whether a repair packet or a copy has completed a message since the last report.
    was_repaired: bool,
}

impl Session {
    pub fn new(settings: Settings, uplink: Uplink, local: u32, remote: u32) -> Self {
        Self {
            settings,
            local,
            remote,
            recovery: Recovery::new(settings, uplink),
            sender: Sender::new(settings),
            receiver: Receiver::new(settings.is_reliable, settings.message_window),
            redundancy: Redundancy::new(settings.copies),
            ..Self::default()
        }
    }

    pub fn has_rtt_sample(&self) -> bool {
        self.recovery.rtt.estimate.is_some()
    }

    /// Plain UDP acknowledges only pings.
    fn is_acknowledged(&self, packet: &Packet) -> bool {
        packet.is_ping || (self.settings.is_reliable && packet.is_ack_eliciting())
    }

    pub fn handle(
        &mut self,
        packet: Packet,
        now: Instant,
        mut deliver: impl FnMut(Bytes),
    ) -> Handled {
        self.sender.on_packet(&packet);
        if let Some(ack) = packet.ack {
            self.recovery.on_ack(ack, now, |outcome, segments| {
                self.redundancy.observe(1, 0);
                self.sender.on_outcome(outcome, segments);
            });
        }
        let needs_ack = self.is_acknowledged(&packet);
        let is_redundant = packet.has(SegmentKind::Copy) || packet.has(SegmentKind::Repair);
        let mut ack_now = packet.is_ping;
        let mut result = Ok(());
        let mut datagrams = Vec::new();
        for segment in packet.segments {
            if segment.kind == SegmentKind::Datagram {
                if let Some(data) = segment.data.filter(|_| self.received.is_new(packet.number)) {
                    datagrams.push(data);
                }
                continue;
            }
            let number = segment.message;
            self.pending_ack.segments += 1;
            match self.receiver.insert(segment) {
                Arrival::Complete(message) => {
                    self.was_repaired |= is_redundant;
                    deliver(message);
                }
                Arrival::Partial => {}
                // The sender has timed out, or is about to.
                Arrival::Duplicate => ack_now |= !is_redundant,
                Arrival::Damaged => {
                    result = Err("damaged segment");
                    ack_now = true;
                    self.nack(number);
                }
                Arrival::Refused => result = Err("segment outside the window"),
            }
        }
        if needs_ack {
            // The ACK of a packet covers all its segments.
            if result.is_ok() {
                // Only now, since the packet's number is all that tells a duplicate.
                datagrams.into_iter().for_each(deliver);
                let skipped = self.received.insert(packet.number, now);
                self.redundancy.observe(1, skipped.unwrap_or(0));
                ack_now |= self.settings.fast_retransmit && skipped != Some(0);
            }
            self.schedule_ack(ack_now, now);
        }
        result
    }

    /// Queues the retransmissions that are due: by loss detection, by a probe, then by the RTO.
    pub fn handle_timeouts(&mut self, now: Instant) {
        self.redundancy.start_flight();
        while let Some(segments) = self.recovery.detect_loss(now) {
            self.redundancy.observe(0, 1);
            self.sender.on_outcome(Outcome::Missing, &segments);
        }
        let is_needed = |id: &_| self.sender.is_unacked(id);
        if let Some(segments) = self.recovery.take_probe(now, is_needed) {
            for id in segments {
                self.sender.retransmit_segment(id, Cause::Probe);
            }
            self.is_probing = true;
        }
        self.sender.handle_timeouts(&mut self.recovery, now);
    }

    fn nack(&mut self, message: u64) {
        let nacks = &mut self.pending_ack.nacks;
        if self.settings.is_reliable && nacks.len() < MAX_NACKS && !nacks.contains(&message) {
            nacks.push(message);
        }
    }

    fn schedule_ack(&mut self, mut ack_now: bool, now: Instant) {
        let threshold = match self.settings.initial_window {
            None => ACK_THRESHOLD,
            Some(_) => ACK_THRESHOLD_WITH_CWND,
        };
        let pending = &mut self.pending_ack;
        pending.packets += 1;
        ack_now |= pending.packets >= threshold.min(self.settings.max_in_flight / 2);
        ack_now |= pending.segments >= MessageWindow::MIN.messages / 4;
        let latest = now + self.settings.ack_delay;
        let due = if ack_now { now } else { latest };
        pending.due = Some(pending.due.map_or(due, |earlier| earlier.min(due)));
    }

    /// A packet without segments, which acknowledges all that has arrived.
    pub fn ack_packet(&mut self, now: Instant) -> Packet {
        let mut packet = Packet {
            from: self.local,
            to: self.remote,
            ack: self.received.ack(now),
            nacks: std::mem::take(&mut self.pending_ack).nacks,
            ..Packet::default()
        };
        if self.settings.is_reliable {
            self.receiver.acknowledge(&mut packet);
        }
        packet
    }

    /// The next packet, if data, a copy, a ping or an ACK is due.
    pub fn next_packet(
        &mut self,
        queue: &mut SendQueue,
        is_ping: bool,
        now: Instant,
    ) -> Option<Packet> {
        self.sender.skip_acked(self.recovery.rtt.rto(), now);
        let has_data = self.data_due(queue, now).is_some_and(|due| due <= now);
        self.is_probing = false;
        let mut copy = None;
        if !has_data && self.recovery.blocked_until().is_none() {
            copy = self.redundancy.next_copy();
        }
        let is_ack_due = self.pending_ack.due.is_some_and(|due| due <= now);
        if !has_data && copy.is_none() && !is_ping && !is_ack_due {
            return None;
        }
        let mut packet = self.ack_packet(now);
        packet.is_ping = is_ping;
        packet.segments = copy.unwrap_or_default();
        if has_data {
            self.fill(&mut packet, queue, now);
        }
        if self.is_acknowledged(&packet) {
            let backlog = match (self.sender.has_segments(queue), queue.has(Lane::Normal)) {
                (false, _) => Backlog::None,
                (true, false) => Backlog::RestOfMessage,
                (true, true) => Backlog::Messages,
            };
            self.recovery.on_packet_sent(&mut packet, backlog, now);
        }
        Some(packet)
    }

    fn fill(&mut self, packet: &mut Packet, queue: &mut SendQueue, now: Instant) {
        let rto = self.recovery.rtt.rto();
        let mut room = self.settings.packet_bytes - packet.header_bytes();
        while let Some(segment) = self.sender.next_segment(queue, room, rto, now) {
            room -= segment.bytes();
            let ends_message =
                segment.kind == SegmentKind::New && segment.index + 1 == segment.layout.count;
            if ends_message && self.is_coded(&segment) && !self.has_backlog(queue) {
                let loss = &self.recovery.path.random_loss;
                self.sender
                    .add_repair(segment.message, |segments| loss.most_of(segments));
            }
            packet.segments.push(segment);
            // Their count is one byte, and a jumbo frame has room for more.
            if packet.segments.len() == u8::MAX.into() {
                break;
            }
        }
        if !packet.segments.is_empty() {
            let is_last = !self.sender.has_segments(queue);
            let pto = self.recovery.rtt.pto();
            let coded = self.coded_from();
            let is_copied =
                |it: &&Segment| it.id().is_some() && usize::from(it.layout.count) < coded;
            let segments = packet.segments.iter().filter(is_copied);
            self.redundancy.on_sent(segments, is_last, pto);
        }
    }

    /// The fewest segments of a message that gets repair segments in place of copies.
    fn coded_from(&self) -> usize {
        if self.settings.repair && self.recovery.path.min_rtt >= MIN_RTT_FOR_REPAIR {
            TAIL_PACKETS + 1
        } else {
            usize::MAX
        }
    }

    fn is_coded(&self, segment: &Segment) -> bool {
        usize::from(segment.layout.count) >= self.coded_from()
    }

    /// With more than a window waiting, repair would delay the later messages by more than it saves.
    fn has_backlog(&self, queue: &SendQueue) -> bool {
        queue.bytes(Lane::Normal) as f64 > self.recovery.window_bytes()
    }

    /// When segments can be sent, if there are any: at `now`, unless a window or the pacer holds them.
    fn data_due(&self, queue: &SendQueue, now: Instant) -> Option<Instant> {
        if !self.sender.has_segments(queue) {
            None
        } else if self.settings.is_reliable && !self.is_probing {
            // A round of small messages never waits for the pacer.
            let is_small =
                self.recovery.is_flight_small() && !self.sender.is_sending_long_message();
            let paced_until = self.recovery.paced_until().filter(|_| !is_small);
            self.recovery.blocked_until().max(paced_until).or(Some(now))
        } else {
            Some(now)
        }
    }

    /// Tells `monitor` what holds the session back, once it has sent what it can.
    pub fn report(
        &mut self,
        queue: &SendQueue,
        peer: PeerId,
        monitor: &mut LinkMonitor,
        now: Instant,
    ) {
        let gauges = || self.recovery.gauges();
        if let Some(cause) = self.sender.retransmitted.take() {
            let (how, waited) = match cause {
                Cause::Rto(waited) => (monitor::Recovery::Rto, waited),
                Cause::Probe => (monitor::Recovery::Pto, self.recovery.rtt.pto()),
                Cause::FastRetransmit | Cause::Nack => (
                    monitor::Recovery::FastRetransmit,
                    gauges().rtt.unwrap_or_default(),
                ),
            };
            monitor.recover(peer, how, waited, now);
        }
        if std::mem::take(&mut self.was_repaired) {
            monitor.recover(peer, monitor::Recovery::Fec, Duration::ZERO, now);
        }
        let limit = match self.data_due(queue, now) {
            None => queue.has(Lane::Normal).then_some(Limit::FlowWindow),
            Some(due) if due > now => self.recovery.limit().or(Some(Limit::Pacing)),
            Some(_) => None,
        };
        monitor.update(peer, limit, !self.sender.is_empty(), now, gauges);
    }

    pub fn deadline(&self, queue: &SendQueue, now: Instant) -> Option<Instant> {
        let deadlines = [
            self.pending_ack.due,
            self.sender.deadline(),
            self.recovery.deadline(),
            self.data_due(queue, now),
        ];
        deadlines.into_iter().flatten().min()
    }
}
