//! The messages that a session has begun to send, until they are acknowledged.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Range,
    time::{Duration, Instant},
};

use bytes::Bytes;

use super::{
    Settings,
    packet::{MAX_OVERHEAD_BYTES, Piece, Reason, SEGMENT_HEADER_BYTES, Segment, Shape},
    path::{Path, Verdict},
};
use crate::queue::SendQueue;

/// After so many timeouts without a word from the peer, only the oldest message is resent.
const SILENT_TIMEOUTS: u32 = 2;

#[derive(Debug)]
struct Outgoing {
    data: Bytes,
    shape: Shape,
    resends: u64,
    /// How many segments of the current pass have gone.
    sent: u16,
    /// Which segments are known to have arrived. It stays empty until one is.
    arrived: Vec<bool>,
    /// Once a pass is through: when that was, and when the next is due.
    waiting: Option<Range<Instant>>,
}

impl Outgoing {
    fn has_arrived(&self, index: u16) -> bool {
        self.arrived.get(usize::from(index)) == Some(&true)
    }

    /// `None` unless it fits into `room` bytes with its header.
    fn segment(&self, piece: Piece, reason: Reason, room: usize) -> Option<Segment> {
        let range = self.shape.range(piece.index);
        (SEGMENT_HEADER_BYTES + range.len() <= room).then(|| Segment {
            message: piece.message,
            shape: self.shape,
            index: piece.index,
            reason,
            data: Some(self.data.slice(range)),
        })
    }

    /// Each pass starts elsewhere, so that a buffer that always overflows at the same point of a
    /// burst does not always lose the same segments. The step is the golden ratio's.
    fn next_index(&self) -> u16 {
        let count = u64::from(self.shape.count);
        ((self.resends * count * 618 / 1000 + u64::from(self.sent)) % count) as u16
    }
}

#[derive(Debug)]
pub struct Sender {
    settings: Settings,
    unacknowledged: BTreeMap<u64, Outgoing>,
    bytes: usize,
    next_message: u64,
    /// The messages that are in a pass.
    to_send: VecDeque<u64>,
    /// Single segments to resend. They go first.
    singles: VecDeque<Piece>,
    timers: BTreeSet<(Instant, u64)>,
    last_back_off: Option<Instant>,
    silent_timeouts: u32,
}

impl Sender {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            unacknowledged: BTreeMap::new(),
            bytes: 0,
            next_message: 0,
            to_send: VecDeque::new(),
            singles: VecDeque::new(),
            timers: BTreeSet::new(),
            last_back_off: None,
            silent_timeouts: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.unacknowledged.is_empty()
    }

    pub fn has_segments(&self, queue: &SendQueue) -> bool {
        !self.singles.is_empty()
            || !self.to_send.is_empty()
            || (!queue.is_empty() && self.has_room())
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn needs(&self, piece: &Piece) -> bool {
        let message = self.unacknowledged.get(&piece.message);
        message.is_some_and(|message| !message.has_arrived(piece.index))
    }

    /// Moves past the segments that were to be sent next, but have arrived meanwhile.
    pub fn skip_arrived(&mut self, timeout: Duration, now: Instant) {
        while self.singles.front().is_some_and(|piece| !self.needs(piece)) {
            self.singles.pop_front();
        }
        while self.next_of_pass().is_some_and(|piece| !self.needs(&piece)) {
            self.advance_pass(timeout, now);
        }
    }

    /// Takes the next segment, if it fits into `room` bytes with its header.
    pub fn next_segment(
        &mut self,
        queue: &mut SendQueue,
        room: usize,
        timeout: Duration,
        now: Instant,
    ) -> Option<Segment> {
        self.skip_arrived(timeout, now);
        if let Some(&piece) = self.singles.front() {
            let message = self.unacknowledged.get(&piece.message)?;
            let segment = message.segment(piece, Reason::Resent, room)?;
            self.singles.pop_front();
            if self.stop_waiting(piece.message).is_some() {
                self.wait(piece.message, now..now + timeout);
            }
            return Some(segment);
        }
        if self.to_send.is_empty() && self.has_room() {
            self.begin(queue.pop()?);
        }
        let piece = self.next_of_pass()?;
        let message = self.unacknowledged.get(&piece.message)?;
        let reason = if message.resends > 0 {
            Reason::Resent
        } else {
            Reason::New
        };
        let segment = message.segment(piece, reason, room)?;
        self.advance_pass(timeout, now);
        Some(segment)
    }

    fn next_of_pass(&self) -> Option<Piece> {
        let message = *self.to_send.front()?;
        let index = self.unacknowledged.get(&message)?.next_index();
        Some(Piece { message, index })
    }

    fn advance_pass(&mut self, timeout: Duration, now: Instant) {
        let number = self.to_send[0];
        let Some(message) = self.unacknowledged.get_mut(&number) else {
            return;
        };
        message.sent += 1;
        if message.sent == message.shape.count {
            self.to_send.pop_front();
            match self.settings.is_reliable {
                true => self.wait(number, now..now + timeout),
                false => self.forget(number..number + 1),
            }
        }
    }

    /// Learns what became of the packet that had `pieces`.
    pub fn on_verdict(&mut self, verdict: Verdict, pieces: &[Piece]) {
        let Settings {
            is_selective,
            heeds_gaps,
            ..
        } = self.settings;
        match verdict {
            Verdict::Arrived if is_selective => {
                pieces.iter().for_each(|piece| self.note_arrival(piece))
            }
            Verdict::Arrived => {}
            _ if !heeds_gaps => {}
            _ if is_selective => self.resend_singly(pieces),
            _ => pieces.iter().for_each(|piece| self.resend(piece.message)),
        }
    }

    fn note_arrival(&mut self, piece: &Piece) {
        if let Some(message) = self.unacknowledged.get_mut(&piece.message) {
            message.arrived.resize(message.shape.count.into(), false);
            message.arrived[usize::from(piece.index)] = true;
        }
    }

    pub fn resend_singly(&mut self, pieces: &[Piece]) {
        for piece in pieces {
            // A packet and its copy, lost together, are resent once.
            if self.needs(piece)
                && !self
                    .singles
                    .iter()
                    .rev()
                    .take(256)
                    .any(|other| other == piece)
            {
                self.singles.push_back(*piece);
            }
        }
    }

    /// Takes what any packet from the peer says.
    pub fn on_report(&mut self, mark: u64, delivered: &[Range<u64>], damaged: &[u64]) {
        self.silent_timeouts = 0;
        self.forget(0..mark);
        delivered
            .iter()
            .for_each(|range| self.forget(range.clone()));
        damaged.iter().for_each(|number| self.resend(*number));
    }

    pub fn on_timeout(&mut self, path: &mut Path, now: Instant) {
        while let Some(&(_, number)) = self.timers.first().filter(|(at, _)| *at <= now) {
            let Some(waited) = self.stop_waiting(number) else {
                return;
            };
            // Messages that were under way together are lost to one cause, and back off once.
            if self.last_back_off.is_none_or(|last| last <= waited.start) {
                self.last_back_off = Some(now);
                self.silent_timeouts += 1;
                path.back_off(now);
            }
            if self.silent_timeouts <= SILENT_TIMEOUTS || self.oldest() == number {
                self.start_pass(number);
            } else {
                self.wait(number, waited.start..now + path.round_trip.timeout());
            }
        }
    }

    fn oldest(&self) -> u64 {
        self.unacknowledged
            .keys()
            .next()
            .copied()
            .unwrap_or(self.next_message)
    }

    fn has_room(&self) -> bool {
        let window = self.settings.message_window;
        self.bytes < window.bytes && self.next_message - self.oldest() < window.messages
    }

    fn begin(&mut self, data: Bytes) {
        let shape = Shape::new(data.len(), self.settings.packet_bytes - MAX_OVERHEAD_BYTES);
        self.bytes += data.len();
        let message = Outgoing {
            data,
            shape,
            resends: 0,
            sent: 0,
            arrived: Vec::new(),
            waiting: None,
        };
        self.unacknowledged.insert(self.next_message, message);
        self.to_send.push_back(self.next_message);
        self.next_message += 1;
    }

    fn wait(&mut self, number: u64, time: Range<Instant>) {
        if let Some(message) = self.unacknowledged.get_mut(&number) {
            self.timers.insert((time.end, number));
            message.waiting = Some(time);
        }
    }

    /// `None` for a message that is in a pass, or acknowledged.
    fn stop_waiting(&mut self, number: u64) -> Option<Range<Instant>> {
        let waited = self.unacknowledged.get_mut(&number)?.waiting.take()?;
        self.timers.remove(&(waited.end, number));
        Some(waited)
    }

    fn resend(&mut self, number: u64) {
        if self.stop_waiting(number).is_some() {
            self.start_pass(number);
        }
    }

    fn start_pass(&mut self, number: u64) {
        if let Some(message) = self.unacknowledged.get_mut(&number) {
            (message.resends, message.sent) = (message.resends + 1, 0);
            self.to_send.push_back(number);
        }
    }

    fn forget(&mut self, numbers: Range<u64>) {
        while let Some((&number, message)) = self.unacknowledged.range(numbers.clone()).next() {
            self.bytes -= message.data.len();
            if self.stop_waiting(number).is_none() {
                self.to_send.retain(|other| *other != number);
            }
            self.unacknowledged.remove(&number);
        }
    }
}
