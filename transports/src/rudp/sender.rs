//! The messages that a session has begun to send, until they are acknowledged.
//!
//! A *pass* over a message sends each of its unacknowledged segments once. The first pass is the
//! original transmission. The retransmission timer runs from the end of one pass to the next.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Range,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tracing::debug;

use super::{
    cubic::MIN_WINDOW,
    packet::{
        Layout, MAX_OVERHEAD_BYTES, MAX_REPAIR_OVERHEAD_BYTES, Packet, SEGMENT_HEADER_BYTES,
        Segment, SegmentId, SegmentKind,
    },
    recovery::{Outcome, Recovery},
    repair,
    settings::Settings,
};
use crate::{Lane, MAX_MESSAGE_BYTES, queue::SendQueue};

/// After this many RTOs without a packet from the peer, only the oldest message is retransmitted.
const MAX_SILENT_TIMEOUTS: u32 = 2;

#[derive(Debug, Clone, Copy)]
pub enum Cause {
    /// After so long.
    Rto(Duration),
    FastRetransmit,
    Probe,
    Nack,
}

#[derive(Debug)]
struct Outgoing {
    data: Bytes,
    layout: Layout,
    has_priority: bool,
    retransmissions: u64,
    /// How many segments the current pass has sent.
    sent: u16,
    /// Which segments are acknowledged. It stays empty until one is.
    acked: Vec<bool>,
    /// Between passes: when the retransmission timer started, and when it fires.
    timer: Option<Range<Instant>>,
}

impl Outgoing {
    /// `None` unless it fits into `room` bytes with its header.
    fn segment(&self, id: SegmentId, kind: SegmentKind, room: usize) -> Option<Segment> {
        let range = self.layout.range(id.index);
        (SEGMENT_HEADER_BYTES + range.len() <= room).then(|| Segment {
            message: id.message,
            layout: self.layout,
            index: id.index,
            kind,
            data: Some(self.data.slice(range)),
        })
    }

    /// Each pass starts elsewhere, so that a buffer that always overflows at the same point of a
    /// burst does not always lose the same segments. The step is the golden ratio's.
    fn next_index(&self) -> u16 {
        let count = u64::from(self.layout.count);
        ((self.retransmissions * count * 618 / 1000 + u64::from(self.sent)) % count) as u16
    }
}

#[derive(Debug, Default)]
pub struct Sender {
    settings: Settings,
    unacked: BTreeMap<u64, Outgoing>,
    unacked_bytes: usize,
    next_message: u64,
    /// The messages that are in a pass, those with priority first.
    sending: VecDeque<u64>,
    /// Single segments to retransmit. Only messages with priority go before them.
    lost_segments: VecDeque<SegmentId>,
    /// They follow their message's first pass, behind retransmissions.
    repair_segments: VecDeque<Segment>,
    timers: BTreeSet<(Instant, u64)>,
    last_backoff: Option<Instant>,
    silent_timeouts: u32,
    /// The cause of the latest retransmission, until the session takes it.
    pub retransmitted: Option<Cause>,
}

impl Sender {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.unacked.is_empty()
    }

    pub fn has_segments(&self, queue: &SendQueue) -> bool {
        !self.lost_segments.is_empty()
            || !self.repair_segments.is_empty()
            || !self.sending.is_empty()
            || (queue.has(Lane::Normal) && self.is_window_open())
            || self.next_with_priority(queue).is_some()
            || (queue.has(Lane::Unreliable) && self.settings.is_reliable)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn is_unacked(&self, id: &SegmentId) -> bool {
        let message = self.unacked.get(&id.message);
        message.is_some_and(|message| message.acked.get(usize::from(id.index)) != Some(&true))
    }

    /// Skips the segments that were to be sent next, but have been acknowledged meanwhile.
    pub fn skip_acked(&mut self, rto: Duration, now: Instant) {
        while matches!(self.lost_segments.front(), Some(id) if !self.is_unacked(id)) {
            self.lost_segments.pop_front();
        }
        let is_delivered = |segment: &Segment| !self.unacked.contains_key(&segment.message);
        while self.repair_segments.front().is_some_and(is_delivered) {
            self.repair_segments.pop_front();
        }
        while self.next_of_pass().is_some_and(|id| !self.is_unacked(&id)) {
            self.advance_pass(rto, now);
        }
    }

    /// Takes the next segment, if it fits into `room` bytes with its header.
    pub fn next_segment(
        &mut self,
        queue: &mut SendQueue,
        room: usize,
        rto: Duration,
        now: Instant,
    ) -> Option<Segment> {
        self.skip_acked(rto, now);
        if !self.is_sending_priority() {
            if let Some(lane) = self.next_with_priority(queue) {
                self.begin(queue.pop(lane)?, true);
            } else if let Some(message) = queue.peek(Lane::Unreliable) {
                if !self.settings.is_reliable || SEGMENT_HEADER_BYTES + message.len() > room {
                    return None;
                }
                return queue.pop(Lane::Unreliable).map(Segment::datagram);
            }
        }
        let lost = self.lost_segments.front();
        if let Some(&id) = lost.filter(|_| !self.is_sending_priority()) {
            let message = self.unacked.get(&id.message)?;
            let segment = message.segment(id, SegmentKind::Retransmission, room)?;
            self.lost_segments.pop_front();
            if self.stop_timer(id.message).is_some() {
                self.start_timer(id.message, now..now + rto);
            }
            return Some(segment);
        }
        let repair = self.repair_segments.front();
        if let Some(segment) = repair.filter(|_| !self.is_sending_priority()) {
            return (segment.bytes() <= room).then(|| self.repair_segments.pop_front())?;
        }
        if self.sending.is_empty() && self.is_window_open() {
            self.begin(queue.pop(Lane::Normal)?, false);
        }
        let id = self.next_of_pass()?;
        let message = self.unacked.get(&id.message)?;
        let kind = match message.retransmissions {
            0 => SegmentKind::New,
            _ => SegmentKind::Retransmission,
        };
        let segment = message.segment(id, kind, room)?;
        self.advance_pass(rto, now);
        Some(segment)
    }

    /// Queues as many repair segments as `most_lost` of the message's unacknowledged ones may be lost.
    pub fn add_repair(&mut self, number: u64, most_lost: impl Fn(f64) -> usize) {
        let Some(message) = self.unacked.get(&number) else {
            return;
        };
        let acked = message.acked.iter().filter(|is_acked| **is_acked).count();
        let unacked = f64::from(message.layout.count) - acked as f64;
        // Repair segments can be lost too.
        let count = most_lost(unacked + most_lost(unacked) as f64);
        let count = count.min(message.layout.count.into()) as u16;
        if count > 0 {
            debug!(seq = number, count, "sending repair segments");
            let segments = repair::encode(number, &message.data, message.layout, count);
            self.repair_segments
                .extend(segments.expect("the code has room for the segments of any message"));
        }
    }

    /// Whether the message that is in its pass is longer than the least congestion window.
    pub fn is_sending_long_message(&self) -> bool {
        let message = self.sending.front().and_then(|it| self.unacked.get(it));
        message.is_some_and(|it| f64::from(it.layout.count) > MIN_WINDOW)
    }

    fn has_priority(&self, number: u64) -> bool {
        self.unacked.get(&number).is_some_and(|it| it.has_priority)
    }

    fn is_sending_priority(&self) -> bool {
        self.sending
            .front()
            .is_some_and(|it| self.has_priority(*it))
    }

    /// The lane of a message that can begin ahead of the others. It may exceed the window in bytes
    /// by as much as the receiver allows one long message to.
    fn next_with_priority(&self, queue: &SendQueue) -> Option<Lane> {
        // Plain UDP sends every message once, so it needs no datagrams.
        let lane = if !queue.has(Lane::Priority) && !self.settings.is_reliable {
            Lane::Unreliable
        } else {
            Lane::Priority
        };
        let bytes = self.unacked_bytes + queue.peek(lane)?.len();
        let fits = bytes <= self.settings.message_window.bytes + MAX_MESSAGE_BYTES;
        (fits && self.has_free_number()).then_some(lane)
    }

    fn start_pass(&mut self, number: u64) {
        let place = if self.has_priority(number) {
            self.sending.partition_point(|it| self.has_priority(*it))
        } else {
            self.sending.len()
        };
        self.sending.insert(place, number);
    }

    fn next_of_pass(&self) -> Option<SegmentId> {
        let message = *self.sending.front()?;
        let index = self.unacked.get(&message)?.next_index();
        Some(SegmentId { message, index })
    }

    fn advance_pass(&mut self, rto: Duration, now: Instant) {
        let number = self.sending[0];
        let Some(message) = self.unacked.get_mut(&number) else {
            return;
        };
        message.sent += 1;
        if message.sent == message.layout.count {
            self.sending.pop_front();
            if self.settings.is_reliable {
                self.start_timer(number, now..now + rto);
            } else {
                self.remove(number..number + 1);
            }
        }
    }

    pub fn on_outcome(&mut self, outcome: Outcome, segments: &[SegmentId]) {
        for id in segments {
            match outcome {
                Outcome::Acked if self.settings.is_selective => self.mark_acked(id),
                Outcome::Missing if self.settings.fast_retransmit => self.fast_retransmit(id),
                Outcome::Acked | Outcome::Missing => {}
            }
        }
    }

    fn mark_acked(&mut self, id: &SegmentId) {
        if let Some(message) = self.unacked.get_mut(&id.message) {
            message.acked.resize(message.layout.count.into(), false);
            message.acked[usize::from(id.index)] = true;
        }
    }

    fn fast_retransmit(&mut self, id: &SegmentId) {
        if self.settings.is_selective {
            self.retransmit_segment(id, Cause::FastRetransmit);
        } else if self.stop_timer(id.message).is_some() {
            self.retransmit_message(id.message, Cause::FastRetransmit);
        }
    }

    pub fn retransmit_segment(&mut self, id: &SegmentId, cause: Cause) {
        // A packet and its copy, lost together, are retransmitted once.
        let mut recent = self.lost_segments.iter().rev().take(256);
        if self.is_unacked(id) && !recent.any(|other| other == id) {
            debug!(seq = id.message, id.index, ?cause, "retransmitting");
            self.retransmitted = Some(cause);
            if self.has_priority(id.message) {
                self.lost_segments.push_front(*id);
            } else {
                self.lost_segments.push_back(*id);
            }
        }
    }

    /// Starts another pass over a message whose timer has been stopped.
    fn retransmit_message(&mut self, number: u64, cause: Cause) {
        if let Some(message) = self.unacked.get_mut(&number) {
            debug!(seq = number, ?cause, "retransmitting");
            self.retransmitted = Some(cause);
            message.retransmissions += 1;
            message.sent = 0;
            self.start_pass(number);
        }
    }

    /// Acts on the cumulative ACK, the SACK ranges and the NACKs, which every packet carries.
    pub fn on_packet(&mut self, packet: &Packet) {
        self.silent_timeouts = 0;
        self.remove(0..packet.cumulative_ack);
        for range in &packet.sack_ranges {
            self.remove(range.clone());
        }
        for &number in &packet.nacks {
            if self.stop_timer(number).is_some() {
                self.retransmit_message(number, Cause::Nack);
            }
        }
    }

    pub fn handle_timeouts(&mut self, recovery: &mut Recovery, now: Instant) {
        while let Some(&(_, number)) = self.timers.first().filter(|(at, _)| *at <= now) {
            let Some(timer) = self.stop_timer(number) else {
                return;
            };
            // Messages that were in flight together are lost to one cause, and back off once.
            if self.last_backoff.is_none_or(|last| last <= timer.start) {
                self.last_backoff = Some(now);
                self.silent_timeouts += 1;
                recovery.on_rto(now);
            }
            if self.silent_timeouts <= MAX_SILENT_TIMEOUTS || self.oldest() == number {
                self.retransmit_message(number, Cause::Rto(now - timer.start));
            } else {
                self.start_timer(number, timer.start..now + recovery.rtt.rto());
            }
        }
    }

    fn oldest(&self) -> u64 {
        *self.unacked.keys().next().unwrap_or(&self.next_message)
    }

    fn is_window_open(&self) -> bool {
        self.unacked_bytes < self.settings.message_window.bytes && self.has_free_number()
    }

    fn has_free_number(&self) -> bool {
        self.next_message - self.oldest() < self.settings.message_window.messages
    }

    fn begin(&mut self, data: Bytes, has_priority: bool) {
        self.unacked_bytes += data.len();
        let for_repair = usize::from(self.settings.repair) * MAX_REPAIR_OVERHEAD_BYTES;
        let max_segment = self.settings.packet_bytes - MAX_OVERHEAD_BYTES - for_repair;
        let message = Outgoing {
            layout: Layout::new(data.len(), max_segment),
            data,
            has_priority,
            retransmissions: 0,
            sent: 0,
            acked: Vec::new(),
            timer: None,
        };
        self.unacked.insert(self.next_message, message);
        self.start_pass(self.next_message);
        self.next_message += 1;
    }

    fn start_timer(&mut self, number: u64, timer: Range<Instant>) {
        if let Some(message) = self.unacked.get_mut(&number) {
            self.timers.insert((timer.end, number));
            message.timer = Some(timer);
        }
    }

    /// `None` for a message that is in a pass, or acknowledged.
    fn stop_timer(&mut self, number: u64) -> Option<Range<Instant>> {
        let timer = self.unacked.get_mut(&number)?.timer.take()?;
        self.timers.remove(&(timer.end, number));
        Some(timer)
    }

    fn remove(&mut self, numbers: Range<u64>) {
        while let Some((&number, message)) = self.unacked.range(numbers.clone()).next() {
            self.unacked_bytes -= message.data.len();
            if self.stop_timer(number).is_none() {
                self.sending.retain(|other| *other != number);
            }
            self.unacked.remove(&number);
        }
    }
}
