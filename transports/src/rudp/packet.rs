//! RUDP's packet, as `docs/wire-format.md` lays it out.
//!
//! All headers come first, under one checksum, and each segment's data has its own. So when data
//! is damaged, the receiver still knows for certain which message to ask for.

use std::{ops::Range, time::Duration};

use bytes::{Buf, BufMut, Bytes};

use crate::MAX_MESSAGE_BYTES;

const VERSION: u8 = 0x71;
const PING: u8 = 1;
const CLOSE: u8 = 2;
const ACK: u8 = 4;
const GAPS: u8 = 8;
const CHECKSUM: Range<usize> = 1..5;

const FIXED_BYTES: usize = 35;
const GAPS_BYTES: usize = 8;
const RANGE_BYTES: usize = 4;
const NUMBER_BYTES: usize = 6;
pub const SEGMENT_HEADER_BYTES: usize = 19;
pub const MAX_SACK_RANGES: usize = 8;
/// The most header bytes in a packet with one segment and no NACKs.
pub const MAX_OVERHEAD_BYTES: usize =
    FIXED_BYTES + GAPS_BYTES + MAX_SACK_RANGES * RANGE_BYTES + SEGMENT_HEADER_BYTES;
/// Keeps a receiver's bookkeeping small beside the data.
const MIN_SEGMENT_BYTES: usize = 256;
/// A repair segment ends with the CRC-32C of its message.
const MESSAGE_CHECKSUM_BYTES: usize = 4;
/// By this much a repair segment can be longer than the message's own.
pub const MAX_REPAIR_OVERHEAD_BYTES: usize = MESSAGE_CHECKSUM_BYTES + 1;

/// How a message is segmented: into `count` segments of one size, except the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub length: u32,
    pub count: u16,
}

impl Layout {
    pub fn new(length: usize, max_segment: usize) -> Self {
        Self {
            length: length as u32,
            count: length.div_ceil(max_segment).max(1) as u16,
        }
    }

    fn segment_bytes(self) -> usize {
        self.length.div_ceil(self.count.into()) as usize
    }

    /// The bytes of the message that segment `index` has.
    pub fn range(self, index: u16) -> Range<usize> {
        let start = usize::from(index) * self.segment_bytes();
        start..(start + self.segment_bytes()).min(self.length as usize)
    }

    /// The erasure code works on words of 16 bits.
    pub fn shard_bytes(self) -> usize {
        self.segment_bytes().next_multiple_of(2)
    }

    fn data_bytes(self, kind: SegmentKind, index: u16) -> usize {
        match kind {
            SegmentKind::Repair => self.shard_bytes() + MESSAGE_CHECKSUM_BYTES,
            _ => self.range(index).len(),
        }
    }

    fn is_valid(self, kind: SegmentKind, index: u16) -> bool {
        let has_index = match kind {
            SegmentKind::Repair => {
                self.count > 1 && index > 0 && RepairIndex::from(index).code_size / 2 < self.count
            }
            _ => index < self.count,
        };
        has_index
            && self.length as usize <= MAX_MESSAGE_BYTES
            && (self.count == 1
                || (self.segment_bytes() >= MIN_SEGMENT_BYTES
                    && !self.range(self.count - 1).is_empty()))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SegmentKind {
    New = 0,
    /// It seems to have been lost.
    Retransmission = 1,
    /// A redundant copy of one that was just sent.
    Copy = 2,
    /// A whole message of the unreliable lane. It has no number, and is never sent again.
    Datagram = 3,
    /// A recovery shard of the message's erasure code. Its index is a [`RepairIndex`].
    Repair = 4,
}

/// On the wire it is the sum of the two, so its highest bit is the size of the code.
#[derive(Debug, Clone, Copy)]
pub struct RepairIndex {
    /// The code's number of recovery shards: a power of two. The sender may send fewer.
    pub code_size: u16,
    pub shard: u16,
}

impl From<u16> for RepairIndex {
    fn from(index: u16) -> Self {
        let code_size = index.checked_ilog2().map_or(0, |bit| 1 << bit);
        let shard = index - code_size;
        Self { code_size, shard }
    }
}

impl From<RepairIndex> for u16 {
    fn from(index: RepairIndex) -> Self {
        index.code_size + index.shard
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SegmentId {
    pub message: u64,
    pub index: u16,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Segment {
    pub message: u64,
    pub layout: Layout,
    pub index: u16,
    pub kind: SegmentKind,
    /// `None` if it arrived damaged or cut short.
    pub data: Option<Bytes>,
}

/// Acknowledges packets, as in RFC 9000, §19.3.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ack {
    /// The largest packet number received, and how long ago it arrived.
    pub largest: u32,
    pub delay: Duration,
    /// Which of the 64 packets before it are missing. The lowest bit is the nearest.
    pub gaps: u64,
}

impl Ack {
    /// Whether packet `number` has arrived; `None` if it is outside the range of this ACK.
    pub fn covers(&self, number: u32) -> Option<bool> {
        match self.largest.wrapping_sub(number) {
            0 => Some(true),
            behind => self.gaps.checked_shr(behind - 1).map(|gaps| gaps & 1 == 0),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Packet {
    /// The nonces of the session's ends. `to` is 0 while the sender knows none.
    pub from: u32,
    pub to: u32,
    /// Counts the ack-eliciting packets: pings, and those with segments.
    pub number: u32,
    pub is_ping: bool,
    pub is_close: bool,
    pub ack: Option<Ack>,
    /// Every message below this has been delivered, and those in `sack_ranges` too.
    pub cumulative_ack: u64,
    pub sack_ranges: Vec<Range<u64>>,
    pub nacks: Vec<u64>,
    pub segments: Vec<Segment>,
}

fn header_bytes(has_gaps: bool, sack_ranges: usize, nacks: usize, segments: usize) -> usize {
    FIXED_BYTES
        + usize::from(has_gaps) * GAPS_BYTES
        + sack_ranges * RANGE_BYTES
        + nacks * NUMBER_BYTES
        + segments * SEGMENT_HEADER_BYTES
}

/// It covers the group, so that another group's packets do not pass.
fn checksum(group: u64, headers: &[u8]) -> [u8; 4] {
    let crc = crc32c::crc32c(&group.to_be_bytes());
    crc32c::crc32c_append(crc, &headers[CHECKSUM.end..]).to_be_bytes()
}

impl Packet {
    pub fn header_bytes(&self) -> usize {
        let has_gaps = self.gaps() != 0;
        let sack_ranges = self.sack_ranges.len();
        header_bytes(has_gaps, sack_ranges, self.nacks.len(), self.segments.len())
    }

    pub fn bytes(&self) -> usize {
        self.header_bytes() + self.data().map(Bytes::len).sum::<usize>()
    }

    fn data(&self) -> impl Iterator<Item = &Bytes> {
        self.segments.iter().flat_map(|segment| &segment.data)
    }

    fn gaps(&self) -> u64 {
        self.ack.map_or(0, |ack| ack.gaps)
    }

    pub fn has(&self, kind: SegmentKind) -> bool {
        self.segments.iter().any(|segment| segment.kind == kind)
    }

    pub fn is_ack_eliciting(&self) -> bool {
        self.is_ping || !self.segments.is_empty()
    }

    pub fn encode(&self, group: u64) -> Bytes {
        let mut out = Vec::with_capacity(self.bytes());
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        let ack_delay = self.ack.map_or(0, |ack| ack.delay.as_micros());
        out.put_u8(VERSION);
        out.put_u32(0);
        out.put_u8(
            flag(self.is_ping, PING)
                | flag(self.is_close, CLOSE)
                | flag(self.ack.is_some(), ACK)
                | flag(self.gaps() != 0, GAPS),
        );
        out.put_u32(self.from);
        out.put_u32(self.to);
        out.put_u32(self.number);
        out.put_u32(self.ack.map_or(0, |ack| ack.largest));
        out.put_u32(ack_delay.try_into().unwrap_or(u32::MAX));
        out.put_uint(self.cumulative_ack, NUMBER_BYTES);
        out.put_u8(self.sack_ranges.len() as u8);
        out.put_u8(self.nacks.len() as u8);
        out.put_u8(self.segments.len() as u8);
        if self.gaps() != 0 {
            out.put_u64(self.gaps());
        }
        for range in &self.sack_ranges {
            out.put_u16((range.start - self.cumulative_ack) as u16);
            out.put_u16((range.end - range.start) as u16);
        }
        for message in &self.nacks {
            out.put_uint(*message, NUMBER_BYTES);
        }
        for segment in &self.segments {
            segment.write_header(&mut out);
        }
        let checksum = checksum(group, &out);
        out[CHECKSUM].copy_from_slice(&checksum);
        for data in self.data() {
            out.put_slice(data);
        }
        out.into()
    }

    /// `None` unless the headers are complete, intact and of this group.
    pub fn decode(bytes: &[u8], group: u64) -> Option<Self> {
        let &[VERSION, _, _, _, _, flags, .., sack_ranges, nacks, segments] =
            bytes.first_chunk::<FIXED_BYTES>()?
        else {
            return None;
        };
        let has_gaps = flags & GAPS != 0;
        let length = header_bytes(has_gaps, sack_ranges.into(), nacks.into(), segments.into());
        let (headers, data) = bytes.split_at_checked(length)?;
        // A fuzzer would never get past it.
        if headers[CHECKSUM] != checksum(group, headers) && !cfg!(fuzzing) {
            return None;
        }
        let mut data = Bytes::copy_from_slice(data);
        let mut headers = &headers[CHECKSUM.end + 1..];
        let [from, to, number, largest, ack_delay] = [(); 5].map(|()| headers.get_u32());
        let cumulative_ack = headers.get_uint(NUMBER_BYTES);
        headers.advance(3);
        let gaps = if has_gaps { headers.get_u64() } else { 0 };
        let range = |_| {
            let start = cumulative_ack + u64::from(headers.get_u16());
            start..start + u64::from(headers.get_u16())
        };
        let sack_ranges = (0..sack_ranges).map(range).collect();
        let nacks = (0..nacks).map(|_| headers.get_uint(NUMBER_BYTES)).collect();
        let segments = (0..segments).map(|_| Segment::read(&mut headers, &mut data));
        let segments = segments.collect::<Option<_>>()?;
        let ack = Ack {
            largest,
            delay: Duration::from_micros(ack_delay.into()),
            gaps,
        };
        data.is_empty().then_some(Self {
            from,
            to,
            number,
            is_ping: flags & PING != 0,
            is_close: flags & CLOSE != 0,
            ack: (flags & ACK != 0).then_some(ack),
            cumulative_ack,
            sack_ranges,
            nacks,
            segments,
        })
    }
}

impl Segment {
    pub fn datagram(data: Bytes) -> Self {
        Self {
            message: 0,
            layout: Layout::new(data.len(), usize::MAX),
            index: 0,
            kind: SegmentKind::Datagram,
            data: Some(data),
        }
    }

    /// With its header.
    pub fn bytes(&self) -> usize {
        SEGMENT_HEADER_BYTES + self.layout.data_bytes(self.kind, self.index)
    }

    /// `None` for what is never sent again.
    pub fn id(&self) -> Option<SegmentId> {
        let is_sent_once = matches!(self.kind, SegmentKind::Datagram | SegmentKind::Repair);
        (!is_sent_once).then_some(SegmentId {
            message: self.message,
            index: self.index,
        })
    }

    fn write_header(&self, out: &mut Vec<u8>) {
        out.put_uint(self.message, NUMBER_BYTES);
        out.put_u32(self.layout.length);
        out.put_u16(self.layout.count);
        out.put_u16(self.index);
        out.put_u8(self.kind as u8);
        out.put_u32(crc32c::crc32c(self.data.as_deref().unwrap_or_default()));
    }

    fn read(headers: &mut &[u8], data: &mut Bytes) -> Option<Self> {
        let message = headers.get_uint(NUMBER_BYTES);
        let layout = Layout {
            length: headers.get_u32(),
            count: headers.get_u16(),
        };
        let index = headers.get_u16();
        let kind = match headers.get_u8() {
            0 => SegmentKind::New,
            1 => SegmentKind::Retransmission,
            2 => SegmentKind::Copy,
            3 if layout.count == 1 => SegmentKind::Datagram,
            4 => SegmentKind::Repair,
            _ => return None,
        };
        let checksum = headers.get_u32();
        if !layout.is_valid(kind, index) {
            return None;
        }
        let length = layout.data_bytes(kind, index);
        let data = data.split_to(length.min(data.len()));
        let has_checksum = crc32c::crc32c(&data) == checksum || cfg!(fuzzing);
        let is_intact = data.len() == length && has_checksum;
        Some(Self {
            message,
            layout,
            index,
            kind,
            data: is_intact.then_some(data),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;

    fn sample() -> Packet {
        let segment = |message, length, count| {
            let layout = Layout { length, count };
            let data = Some(vec![7; layout.range(count - 1).len()].into());
            Segment {
                message,
                layout,
                index: count - 1,
                kind: SegmentKind::Retransmission,
                data,
            }
        };
        Packet {
            from: 1,
            to: 2,
            number: 3,
            is_ping: true,
            is_close: false,
            ack: Some(Ack {
                largest: 4,
                delay: Duration::from_micros(5),
                gaps: 6,
            }),
            cumulative_ack: 1 << 40,
            sack_ranges: vec![(1 << 40) + 2..(1 << 40) + 5, (1 << 40) + 7..(1 << 40) + 8],
            nacks: vec![9],
            segments: vec![segment(10, 0, 1), segment(11, 601, 2), segment(12, 9, 1)],
        }
    }

    #[test]
    fn a_packet_reads_back_in_its_own_group_only() {
        let bytes = sample().encode(7);
        assert_eq!(bytes.len(), 35 + 8 + 2 * 4 + 6 + 3 * 19 + 300 + 9);
        assert_eq!(Packet::decode(&bytes, 7), Some(sample()));
        assert_eq!(Packet::decode(&bytes, 8), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 4096,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_length_is_split_into_segments_that_a_receiver_accepts(
            length in prop_oneof![0..5_000usize, 0..=MAX_MESSAGE_BYTES],
            packet_bytes in 1_000..1_473usize,
        ) {
            let layout = Layout::new(length, packet_bytes - MAX_OVERHEAD_BYTES);
            prop_assert!(layout.is_valid(SegmentKind::New, 0) && layout.range(0).len() <= packet_bytes - MAX_OVERHEAD_BYTES);
            prop_assert_eq!(layout.range(layout.count - 1).end, length);
        }

        #[test]
        fn damage_never_passes_for_data(flip: Index, bits in 1..=255u8, cut: Option<Index>) {
            let mut bytes = sample().encode(7).to_vec();
            *flip.get_mut(&mut bytes) ^= bits;
            bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
            if let Some(mut packet) = Packet::decode(&bytes, 7) {
                prop_assert!(packet.segments.iter().any(|segment| segment.data.is_none()));
                for (segment, sent) in packet.segments.iter_mut().zip(sample().segments) {
                    segment.data = segment.data.take().or(sent.data);
                }
                prop_assert_eq!(packet, sample());
            }
        }

        #[test]
        fn any_headers_under_a_right_checksum_decode_within_bounds(
            damage in vec((any::<Index>(), any::<u8>()), 1..6),
        ) {
            let mut bytes = sample().encode(7).to_vec();
            let length = sample().header_bytes();
            for (index, value) in damage {
                bytes[index.index(length)] = value;
            }
            let checksum = checksum(7, &bytes[..length]);
            bytes[CHECKSUM].copy_from_slice(&checksum);
            for segment in Packet::decode(&bytes, 7).unwrap_or_default().segments {
                let end = segment.layout.range(segment.index).end;
                prop_assert!(end <= segment.layout.length as usize && end <= MAX_MESSAGE_BYTES);
            }
        }
    }
}
