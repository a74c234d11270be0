//! Reassembles a session's messages, and delivers each message once.

use std::collections::BTreeMap;

use bytes::Bytes;
use rangemap::RangeSet;

use super::{
    packet::{Layout, MAX_SACK_RANGES, Packet, Segment},
    settings::MessageWindow,
};
use crate::MAX_MESSAGE_BYTES;

/// Without retransmission, a partial message can be completed only by reordered segments.
const UNRELIABLE_PARTIALS: usize = 64;

#[derive(Debug, PartialEq, Eq)]
pub enum Arrival {
    Complete(Bytes),
    Partial,
    /// The message has been delivered before.
    Duplicate,
    Damaged,
    /// It is outside the window, or contradicts an earlier segment.
    Refused,
}

#[derive(Debug)]
struct Partial {
    layout: Layout,
    data: Vec<u8>,
    received: Vec<bool>,
    missing: u16,
}

#[derive(Debug, Default)]
pub struct Receiver {
    is_reliable: bool,
    window: MessageWindow,
    /// Every message below this has been delivered, or abandoned.
    cumulative_ack: u64,
    delivered_above: RangeSet<u64>,
    partials: BTreeMap<u64, Partial>,
    partial_bytes: usize,
}

impl Receiver {
    pub fn new(is_reliable: bool, window: MessageWindow) -> Self {
        Self {
            is_reliable,
            window,
            ..Self::default()
        }
    }

    /// Writes what has been delivered into `packet`: the cumulative ACK, and the newest ranges above it.
    pub fn acknowledge(&self, packet: &mut Packet) {
        let newest = self.delivered_above.iter().rev().take(MAX_SACK_RANGES);
        packet.cumulative_ack = self.cumulative_ack;
        packet.sack_ranges = newest.cloned().collect();
    }

    pub fn insert(&mut self, segment: Segment) -> Arrival {
        let message = segment.message;
        let Some(data) = segment.data else {
            return Arrival::Damaged;
        };
        if !self.is_reliable {
            self.advance_to((message + 1).saturating_sub(self.window.messages));
        }
        if message < self.cumulative_ack || self.delivered_above.contains(&message) {
            return Arrival::Duplicate;
        }
        if message - self.cumulative_ack >= self.window.messages {
            return Arrival::Refused;
        }
        let arrival = match segment.layout.count {
            1 => Arrival::Complete(data),
            _ => self.assemble(message, segment.layout, segment.index, &data),
        };
        if let Arrival::Complete(_) = arrival {
            self.drop_partial(message);
            if message == self.cumulative_ack {
                self.advance_to(message + 1);
            } else {
                self.delivered_above.insert(message..message + 1);
            }
        }
        arrival
    }

    fn assemble(&mut self, message: u64, layout: Layout, index: u16, data: &[u8]) -> Arrival {
        let length = layout.length as usize;
        if !self.partials.contains_key(&message) && !self.make_room(length) {
            return Arrival::Refused;
        }
        let partial = self.partials.entry(message).or_insert_with(|| {
            self.partial_bytes += length;
            Partial {
                layout,
                data: vec![0; length],
                received: vec![false; layout.count.into()],
                missing: layout.count,
            }
        });
        if partial.layout != layout {
            return Arrival::Refused;
        }
        if !std::mem::replace(&mut partial.received[usize::from(index)], true) {
            partial.data[layout.range(index)].copy_from_slice(data);
            partial.missing -= 1;
        }
        match partial.missing {
            0 => Arrival::Complete(std::mem::take(&mut partial.data).into()),
            _ => Arrival::Partial,
        }
    }

    fn make_room(&mut self, length: usize) -> bool {
        // The most that a sender within its window can have partly sent.
        let limit = self.window.bytes + MAX_MESSAGE_BYTES;
        let fits = |this: &Self| this.partial_bytes + length <= limit;
        while let Some(&oldest) = self.partials.keys().next() {
            if self.is_reliable || (fits(self) && self.partials.len() < UNRELIABLE_PARTIALS) {
                break;
            }
            self.drop_partial(oldest);
        }
        fits(self)
    }

    fn drop_partial(&mut self, message: u64) {
        if let Some(partial) = self.partials.remove(&message) {
            self.partial_bytes -= partial.layout.length as usize;
        }
    }

    fn advance_to(&mut self, to: u64) {
        if to > self.cumulative_ack {
            self.cumulative_ack = self.delivered_above.get(&to).map_or(to, |run| run.end);
            if !self.delivered_above.is_empty() {
                self.delivered_above.remove(0..self.cumulative_ack);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::packet::SegmentKind, *};

    fn first_half(message: u64, length: usize) -> Segment {
        let layout = Layout::new(length, 1_000);
        let data = Some(vec![0; layout.range(0).len()].into());
        Segment {
            message,
            layout,
            index: 0,
            kind: SegmentKind::New,
            data,
        }
    }

    #[test]
    fn a_flood_of_partial_messages_takes_bounded_memory() {
        for is_reliable in [true, false] {
            for length in [2_000, 1 << 20, MAX_MESSAGE_BYTES] {
                let mut receiver = Receiver::new(is_reliable, MessageWindow::MIN);
                let arrivals =
                    (0..5_000).map(|message| receiver.insert(first_half(message, length)));
                let refused = arrivals
                    .filter(|arrival| *arrival == Arrival::Refused)
                    .count();
                assert_eq!(refused > 0, is_reliable);
                let held: usize = receiver.partials.values().map(|one| one.data.len()).sum();
                assert!(held <= (4 + 16) << 20 && receiver.partials.len() <= 4096);
            }
        }
    }

    #[test]
    fn segments_that_disagree_on_their_message_are_refused() {
        let mut receiver = Receiver::new(true, MessageWindow::MIN);
        assert_eq!(receiver.insert(first_half(0, 2_000)), Arrival::Partial);
        assert_eq!(receiver.insert(first_half(0, 9_000)), Arrival::Refused);
    }
}
