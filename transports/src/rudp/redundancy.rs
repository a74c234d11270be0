//! Redundant copies of the packets that end a flight.
//!
//! No later packet reveals a gap behind those, so losing one costs a probe timeout. A copy
//! is sent when the delay that it is expected to save exceeds the time that it takes to send. So
//! there are none without loss, on a LAN only at high loss, and on a WAN from the first loss on.

use std::{collections::VecDeque, time::Duration};

use super::packet::{Segment, SegmentKind};

/// A copy is sent if it is expected to save more than this.
const MIN_EXPECTED_SAVING: Duration = Duration::from_micros(50);
/// Only this many of a flight's packets are copied. Gaps show the loss of earlier ones.
pub const TAIL_PACKETS: usize = 8;
/// The loss rate is a moving average over about this many packets.
const LOSS_WINDOW_PACKETS: f64 = 512.0;

#[derive(Debug, Default)]
pub struct Redundancy {
    max_copies: u8,
    /// Counted over both directions, so that the quieter one learns from the busier.
    packets: f64,
    lost: f64,
    tail: VecDeque<Vec<Segment>>,
    copies: VecDeque<Vec<Segment>>,
}

impl Redundancy {
    pub fn new(max_copies: u8) -> Self {
        Self {
            max_copies,
            ..Self::default()
        }
    }

    pub fn observe(&mut self, arrived: u32, lost: u32) {
        // An outage says little of the time after it.
        let lost = f64::from(lost).min(TAIL_PACKETS as f64);
        let packets = self.packets + f64::from(arrived) + lost;
        self.packets = packets.min(LOSS_WINDOW_PACKETS);
        self.lost = (self.lost + lost) * LOSS_WINDOW_PACKETS / packets.max(LOSS_WINDOW_PACKETS);
    }

    fn worthwhile_copies(&self, pto: Duration) -> usize {
        let loss = self.lost / self.packets.max(1.0);
        let pays = |copy: &u8| pto.mul_f64(loss.powi((*copy).into())) > MIN_EXPECTED_SAVING;
        (1..=self.max_copies).take_while(pays).count()
    }

    /// Records a packet's segments. After the last of a flight, the copies are ready.
    pub fn on_sent<'a>(
        &mut self,
        segments: impl Iterator<Item = &'a Segment>,
        is_last: bool,
        pto: Duration,
    ) {
        let count = self.worthwhile_copies(pto);
        if count == 0 {
            return;
        }
        if self.tail.len() == TAIL_PACKETS {
            self.tail.pop_front();
        }
        let copy = |segment: &Segment| Segment {
            kind: SegmentKind::Copy,
            ..segment.clone()
        };
        let copies: Vec<_> = segments.map(copy).collect();
        if !copies.is_empty() {
            self.tail.push_back(copies);
        }
        if is_last {
            let tail = std::mem::take(&mut self.tail);
            self.copies = std::iter::repeat_n(tail, count).flatten().collect();
        }
    }

    pub fn next_copy(&mut self) -> Option<Vec<Segment>> {
        self.copies.pop_front()
    }

    /// Copies are sent right behind their flight, or not at all.
    pub fn start_flight(&mut self) {
        self.tail.clear();
        self.copies.clear();
    }
}
