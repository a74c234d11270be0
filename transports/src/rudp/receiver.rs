//! Reassembles a session's messages, and delivers each message once.

use std::collections::BTreeMap;

use bytes::Bytes;
use rangemap::RangeSet;
use tracing::debug;

use super::{
    packet::{Layout, MAX_SACK_RANGES, Packet, Segment, SegmentKind},
    repair::RepairSegments,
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
    /// Never more than are missing. `None` once they have proved false: then only retransmission helps,
    /// and a peer cannot have a message decoded twice.
    repair: Option<RepairSegments>,
}

impl Partial {
    fn insert(&mut self, kind: SegmentKind, index: u16, data: &[u8]) {
        if kind == SegmentKind::Repair {
            if let Some(repair) = &mut self.repair {
                repair.insert(index, data);
            }
        } else if !std::mem::replace(&mut self.received[usize::from(index)], true) {
            self.data[self.layout.range(index)].copy_from_slice(data);
            self.missing -= 1;
        }
    }

    /// Decodes the missing segments, once there are enough repair segments.
    fn try_repair(&mut self, seq: u64) {
        let missing = usize::from(self.missing);
        let Some(repair) = self.repair.take_if(|it| (1..=it.len()).contains(&missing)) else {
            return;
        };
        if repair.restore(&mut self.data, self.layout, &self.received) {
            debug!(seq, missing, "message repaired");
            self.missing = 0;
        } else {
            debug!(seq, "repair segments refused: they contradict the message");
        }
    }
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
        let Some(data) = segment.data.clone() else {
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
            _ => self.assemble(&segment, &data),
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

    fn assemble(&mut self, segment: &Segment, data: &[u8]) -> Arrival {
        let &Segment {
            message, layout, ..
        } = segment;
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
                repair: Some(RepairSegments::default()),
            }
        });
        if partial.layout != layout {
            return Arrival::Refused;
        }
        partial.insert(segment.kind, segment.index, data);
        partial.try_repair(message);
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
    use proptest::{prelude::*, test_runner::RngSeed};
    use rand::{SeedableRng, seq::SliceRandom};

    use super::{super::repair::encode, *};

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

    fn message(tag: u8, length: usize) -> Bytes {
        (0..length).map(|i| tag ^ (i % 251) as u8).collect()
    }

    /// Its own segments, and `repair` more.
    fn segments(data: &Bytes, repair: u16) -> (Vec<Segment>, Vec<Segment>) {
        let layout = Layout::new(data.len(), 1_001);
        let segment = |index| Segment {
            message: 0,
            layout,
            index,
            kind: SegmentKind::New,
            data: Some(data.slice(layout.range(index))),
        };
        let own = (0..layout.count).map(segment).collect();
        (
            own,
            encode(0, data, layout, repair.min(layout.count)).unwrap(),
        )
    }

    fn receiver() -> Receiver {
        Receiver::new(true, MessageWindow::MIN)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 48,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_count_of_distinct_segments_give_the_message(seed: u64, length in 1_002..60_000usize, repair in 1..40u16) {
            let data = message(1, length);
            let (own, repair) = segments(&data, repair);
            let count = own.len();
            let mut all = [own, repair].concat();
            all.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(seed));
            let mut receiver = receiver();
            for segment in all[..count - 1].iter().flat_map(|it| [it, it]) {
                prop_assert_eq!(receiver.insert(segment.clone()), Arrival::Partial);
            }
            prop_assert_eq!(receiver.insert(all[count - 1].clone()), Arrival::Complete(data));
            prop_assert_eq!(receiver.insert(all[count].clone()), Arrival::Duplicate);
        }

        #[test]
        fn false_repair_gives_no_message_and_retransmission_still_does(at in 0..1_004usize, kind in 0..3) {
            let data = message(1, 20_000);
            let (own, mut repair) = segments(&data, 4);
            match kind {
                0 => repair[1] = segments(&message(2, 20_000), 4).1.remove(1),
                1 => repair[1] = segments(&data, 16).1.remove(9),
                _ => {
                    let mut bytes = repair[1].data.take().unwrap().to_vec();
                    bytes[at] ^= 1;
                    repair[1].data = Some(bytes.into());
                }
            }
            let mut receiver = receiver();
            for segment in own[2..].iter().chain(&repair).chain(&own[..1]) {
                prop_assert_eq!(receiver.insert(segment.clone()), Arrival::Partial);
            }
            prop_assert_eq!(receiver.insert(own[1].clone()), Arrival::Complete(data));
        }
    }

    #[test]
    fn repair_segments_are_held_only_within_the_window_and_the_length_of_their_message() {
        let (_, mut repair) = segments(&message(1, 1_000_000), 999);
        let mut receiver = receiver();
        let first = repair[0].clone();
        let held = (0..100).map(|message| {
            receiver.insert(Segment {
                message,
                ..first.clone()
            })
        });
        assert_eq!(held.filter(|it| *it == Arrival::Partial).count(), 20);

        for segment in &mut repair {
            segment.data = first.data.clone();
        }
        for segment in repair
            .into_iter()
            .chain(segments(&message(2, 1_000_000), 500).1)
        {
            assert_eq!(receiver.insert(segment), Arrival::Partial);
            let partial = &receiver.partials[&0];
            assert!(
                partial
                    .repair
                    .iter()
                    .all(|it| it.len() < partial.missing.into())
            );
        }
        assert!(receiver.partials[&0].repair.is_none());
    }
}
