//! Copies of the packets that end a flight.
//!
//! Nothing follows those packets that would show a gap, so losing one costs a probe timeout. A copy
//! is sent when the wait that it is expected to spare is longer than the time that it takes. So
//! there are none without loss, on a LAN only at high loss, and on a WAN from the first loss on.

use std::{collections::VecDeque, time::Duration};

use super::packet::{Reason, Segment};

/// The expected wait from which a copy pays.
const WORTHWHILE: Duration = Duration::from_micros(50);
/// Only so many of a flight's packets are copied. Gaps show the loss of earlier ones.
const TAIL_PACKETS: usize = 8;
/// The share of loss is a mean over about so many packets.
const MEMORY_PACKETS: f64 = 512.0;

#[derive(Debug, Default)]
pub struct Redundancy {
    most_copies: u8,
    /// Of both directions together, so that the quieter one learns from the busier.
    packets: f64,
    lost: f64,
    tail: VecDeque<Vec<Segment>>,
    copies: VecDeque<Vec<Segment>>,
}

impl Redundancy {
    pub fn new(most_copies: u8) -> Self {
        Self {
            most_copies,
            ..Self::default()
        }
    }

    pub fn observe(&mut self, arrived: u32, lost: u32) {
        // An outage says little of the time after it.
        let lost = f64::from(lost).min(TAIL_PACKETS as f64);
        let packets = self.packets + f64::from(arrived) + lost;
        self.packets = packets.min(MEMORY_PACKETS);
        self.lost = (self.lost + lost) * MEMORY_PACKETS / packets.max(MEMORY_PACKETS);
    }

    fn copies_that_pay(&self, probe_timeout: Duration) -> usize {
        let loss = self.lost / self.packets.max(1.0);
        let pays = |copy: &u8| probe_timeout.mul_f64(loss.powi((*copy).into())) > WORTHWHILE;
        (1..=self.most_copies).take_while(pays).count()
    }

    /// Notes a packet's segments. After the last of a flight, the copies are ready.
    pub fn on_sent(&mut self, segments: &[Segment], is_last: bool, probe_timeout: Duration) {
        let count = self.copies_that_pay(probe_timeout);
        if count == 0 {
            return;
        }
        if self.tail.len() == TAIL_PACKETS {
            self.tail.pop_front();
        }
        let copy = |segment: &Segment| Segment {
            reason: Reason::Copy,
            ..segment.clone()
        };
        self.tail.push_back(segments.iter().map(copy).collect());
        if is_last {
            let tail = std::mem::take(&mut self.tail);
            self.copies = std::iter::repeat_n(tail, count).flatten().collect();
        }
    }

    pub fn next_copy(&mut self) -> Option<Vec<Segment>> {
        self.copies.pop_front()
    }

    /// Copies leave right behind their flight, or not at all.
    pub fn start_flight(&mut self) {
        self.tail.clear();
        self.copies.clear();
    }
}
