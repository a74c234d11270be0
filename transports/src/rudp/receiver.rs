//! Puts a session's segments together, and delivers each message once.

use std::{collections::BTreeMap, ops::Range};

use bytes::Bytes;
use rangemap::RangeSet;

use super::{
    MessageWindow,
    packet::{MAX_RANGES, Segment, Shape},
};
use crate::MAX_MESSAGE_BYTES;

/// Without retransmission, half a message is worth keeping only against reordering.
const UNRELIABLE_PARTIALS: usize = 64;

#[derive(Debug, PartialEq, Eq)]
pub enum Arrival {
    Complete(Bytes),
    Partial,
    /// The message has been delivered before.
    Duplicate,
    Damaged,
    /// No sender that keeps to the windows would have sent it.
    Refused,
}

#[derive(Debug)]
struct Partial {
    shape: Shape,
    data: Vec<u8>,
    has: Vec<bool>,
    missing: u16,
}

#[derive(Debug)]
pub struct Receiver {
    is_reliable: bool,
    window: MessageWindow,
    /// Every message below this has been delivered, or given up.
    mark: u64,
    ahead: RangeSet<u64>,
    partials: BTreeMap<u64, Partial>,
    partial_bytes: usize,
}

impl Receiver {
    pub fn new(is_reliable: bool, window: MessageWindow) -> Self {
        Self {
            is_reliable,
            window,
            mark: 0,
            ahead: RangeSet::new(),
            partials: BTreeMap::new(),
            partial_bytes: 0,
        }
    }

    /// The most that a sender within its window can have half finished.
    fn most_partial_bytes(&self) -> usize {
        self.window.bytes + MAX_MESSAGE_BYTES
    }

    /// What has been delivered: all below a mark, and the newest runs above it.
    pub fn report(&self) -> (u64, Vec<Range<u64>>) {
        (
            self.mark,
            self.ahead.iter().rev().take(MAX_RANGES).cloned().collect(),
        )
    }

    pub fn take(&mut self, segment: Segment) -> Arrival {
        let Segment {
            message,
            shape,
            index,
            data,
            ..
        } = segment;
        let Some(data) = data else {
            return Arrival::Damaged;
        };
        if !self.is_reliable {
            self.raise_mark((message + 1).saturating_sub(self.window.messages));
        }
        if message < self.mark || self.ahead.contains(&message) {
            return Arrival::Duplicate;
        }
        if message - self.mark >= self.window.messages {
            return Arrival::Refused;
        }
        let arrival = match shape.count {
            1 => Arrival::Complete(data),
            _ => self.assemble(message, shape, index, &data),
        };
        if let Arrival::Complete(_) = arrival {
            self.drop_partial(message);
            match message == self.mark {
                true => self.raise_mark(message + 1),
                false => self.ahead.insert(message..message + 1),
            }
        }
        arrival
    }

    fn assemble(&mut self, message: u64, shape: Shape, index: u16, data: &[u8]) -> Arrival {
        let length = shape.length as usize;
        if !self.partials.contains_key(&message) && !self.make_room(length) {
            return Arrival::Refused;
        }
        let partial = self.partials.entry(message).or_insert_with(|| {
            self.partial_bytes += length;
            let (data, has) = (vec![0; length], vec![false; shape.count.into()]);
            Partial {
                shape,
                data,
                has,
                missing: shape.count,
            }
        });
        if partial.shape != shape {
            return Arrival::Refused;
        }
        if !std::mem::replace(&mut partial.has[usize::from(index)], true) {
            partial.data[shape.range(index)].copy_from_slice(data);
            partial.missing -= 1;
        }
        match partial.missing {
            0 => Arrival::Complete(std::mem::take(&mut partial.data).into()),
            _ => Arrival::Partial,
        }
    }

    fn make_room(&mut self, length: usize) -> bool {
        let fits = |this: &Self| this.partial_bytes + length <= this.most_partial_bytes();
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
            self.partial_bytes -= partial.shape.length as usize;
        }
    }

    fn raise_mark(&mut self, to: u64) {
        if to > self.mark {
            self.mark = self.ahead.get(&to).map_or(to, |run| run.end);
            if !self.ahead.is_empty() {
                self.ahead.remove(0..self.mark);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::packet::Reason, *};

    fn first_half(message: u64, length: usize) -> Segment {
        let shape = Shape::new(length, 1_000);
        let data = Some(vec![0; shape.range(0).len()].into());
        Segment {
            message,
            shape,
            index: 0,
            reason: Reason::New,
            data,
        }
    }

    #[test]
    fn a_flood_of_half_finished_messages_takes_bounded_memory() {
        for is_reliable in [true, false] {
            for length in [2_000, 1 << 20, MAX_MESSAGE_BYTES] {
                let mut receiver = Receiver::new(is_reliable, MessageWindow::LEAST);
                let arrivals = (0..5_000).map(|message| receiver.take(first_half(message, length)));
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
        let mut receiver = Receiver::new(true, MessageWindow::LEAST);
        assert_eq!(receiver.take(first_half(0, 2_000)), Arrival::Partial);
        assert_eq!(receiver.take(first_half(0, 9_000)), Arrival::Refused);
    }
}
