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
pub const MAX_RANGES: usize = 8;
/// All that a packet can need beside the data of one segment, unless it has NACKs.
pub const MAX_OVERHEAD_BYTES: usize =
    FIXED_BYTES + GAPS_BYTES + MAX_RANGES * RANGE_BYTES + SEGMENT_HEADER_BYTES;
/// Keeps a receiver's bookkeeping small beside the data.
const MIN_SEGMENT_BYTES: usize = 256;

/// How a message is cut: into `count` segments of one size, but for the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub length: u32,
    pub count: u16,
}

impl Shape {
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

    fn has(self, index: u16) -> bool {
        index < self.count
            && self.length as usize <= MAX_MESSAGE_BYTES
            && (self.count == 1
                || (self.segment_bytes() >= MIN_SEGMENT_BYTES
                    && !self.range(self.count - 1).is_empty()))
    }
}

/// Why a segment is in a packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    New = 0,
    /// It seems to have been lost.
    Resent = 1,
    /// It has only just been sent, and may be lost.
    Copy = 2,
}

/// Names a segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Piece {
    pub message: u64,
    pub index: u16,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Segment {
    pub message: u64,
    pub shape: Shape,
    pub index: u16,
    pub reason: Reason,
    /// `None` if it arrived damaged or cut short.
    pub data: Option<Bytes>,
}

/// The newest packet that has come, and how long ago.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ack {
    pub packet: u32,
    pub held: Duration,
    /// Which of the 64 packets before it have not come. The lowest bit is the nearest.
    pub gaps: u64,
}

impl Ack {
    /// Whether packet `number` has come, if this tells.
    pub fn has(&self, number: u32) -> Option<bool> {
        match self.packet.wrapping_sub(number) {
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
    /// Counts the packets that ask for an acknowledgement: pings, and those with segments.
    pub number: u32,
    pub is_ping: bool,
    pub is_close: bool,
    pub ack: Option<Ack>,
    /// Every message below this has been delivered, and those in `ranges` too.
    pub mark: u64,
    pub ranges: Vec<Range<u64>>,
    pub nacks: Vec<u64>,
    pub segments: Vec<Segment>,
}

fn header_bytes(has_gaps: bool, ranges: usize, nacks: usize, segments: usize) -> usize {
    FIXED_BYTES
        + usize::from(has_gaps) * GAPS_BYTES
        + ranges * RANGE_BYTES
        + nacks * NUMBER_BYTES
        + segments * SEGMENT_HEADER_BYTES
}

/// It covers the group, so that another group's packets do not pass.
fn checksum(group: u64, headers: &[u8]) -> [u8; 4] {
    let parts = [&group.to_be_bytes(), &headers[CHECKSUM.end..]];
    parts
        .into_iter()
        .fold(0, crc32c::crc32c_append)
        .to_be_bytes()
}

impl Packet {
    pub fn header_bytes(&self) -> usize {
        header_bytes(
            self.gaps() != 0,
            self.ranges.len(),
            self.nacks.len(),
            self.segments.len(),
        )
    }

    pub fn bytes(&self) -> usize {
        let data = self.segments.iter().flat_map(|segment| &segment.data);
        self.header_bytes() + data.map(Bytes::len).sum::<usize>()
    }

    fn gaps(&self) -> u64 {
        self.ack.map_or(0, |ack| ack.gaps)
    }

    pub fn has(&self, reason: Reason) -> bool {
        self.segments.iter().any(|segment| segment.reason == reason)
    }

    pub fn asks_for_ack(&self) -> bool {
        self.is_ping || !self.segments.is_empty()
    }

    pub fn encode(&self, group: u64) -> Bytes {
        let mut out = Vec::with_capacity(self.bytes());
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        let held = self.ack.map_or(0, |ack| ack.held.as_micros());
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
        out.put_u32(self.ack.map_or(0, |ack| ack.packet));
        out.put_u32(held.try_into().unwrap_or(u32::MAX));
        out.put_uint(self.mark, NUMBER_BYTES);
        out.extend(
            [self.ranges.len(), self.nacks.len(), self.segments.len()].map(|count| count as u8),
        );
        if self.gaps() != 0 {
            out.put_u64(self.gaps());
        }
        for range in &self.ranges {
            out.put_u16((range.start - self.mark) as u16);
            out.put_u16((range.end - range.start) as u16);
        }
        self.nacks
            .iter()
            .for_each(|message| out.put_uint(*message, NUMBER_BYTES));
        self.segments
            .iter()
            .for_each(|segment| segment.write_header(&mut out));
        let checksum = checksum(group, &out);
        out[CHECKSUM].copy_from_slice(&checksum);
        let data = self.segments.iter().flat_map(|segment| &segment.data);
        data.for_each(|data| out.put_slice(data));
        out.into()
    }

    /// `None` unless the headers are whole, sound and of this group.
    pub fn decode(bytes: &[u8], group: u64) -> Option<Self> {
        let &[VERSION, _, _, _, _, flags, .., ranges, nacks, segments] =
            bytes.first_chunk::<FIXED_BYTES>()?
        else {
            return None;
        };
        let has_gaps = flags & GAPS != 0;
        let length = header_bytes(has_gaps, ranges.into(), nacks.into(), segments.into());
        let (headers, data) = bytes.split_at_checked(length)?;
        // A fuzzer would never get past it.
        if headers[CHECKSUM] != checksum(group, headers) && !cfg!(fuzzing) {
            return None;
        }
        let (mut headers, mut data) = (&headers[CHECKSUM.end..], Bytes::copy_from_slice(data));
        headers.advance(1);
        let [from, to, number, acked, held] = [(); 5].map(|()| headers.get_u32());
        let mark = headers.get_uint(NUMBER_BYTES);
        headers.advance(3);
        let gaps = if has_gaps { headers.get_u64() } else { 0 };
        let range = |_| {
            let start = mark + u64::from(headers.get_u16());
            start..start + u64::from(headers.get_u16())
        };
        let ranges = (0..ranges).map(range).collect();
        let nacks = (0..nacks).map(|_| headers.get_uint(NUMBER_BYTES)).collect();
        let segments = (0..segments).map(|_| Segment::read(&mut headers, &mut data));
        let segments = segments.collect::<Option<_>>()?;
        let ack = Ack {
            packet: acked,
            held: Duration::from_micros(held.into()),
            gaps,
        };
        data.is_empty().then_some(Self {
            from,
            to,
            number,
            is_ping: flags & PING != 0,
            is_close: flags & CLOSE != 0,
            ack: (flags & ACK != 0).then_some(ack),
            mark,
            ranges,
            nacks,
            segments,
        })
    }
}

impl Segment {
    pub fn piece(&self) -> Piece {
        Piece {
            message: self.message,
            index: self.index,
        }
    }

    fn write_header(&self, out: &mut Vec<u8>) {
        out.put_uint(self.message, NUMBER_BYTES);
        out.put_u32(self.shape.length);
        out.put_u16(self.shape.count);
        out.put_u16(self.index);
        out.put_u8(self.reason as u8);
        out.put_u32(crc32c::crc32c(self.data.as_deref().unwrap_or_default()));
    }

    fn read(headers: &mut &[u8], data: &mut Bytes) -> Option<Self> {
        let message = headers.get_uint(NUMBER_BYTES);
        let shape = Shape {
            length: headers.get_u32(),
            count: headers.get_u16(),
        };
        let (index, reason, checksum) = (headers.get_u16(), headers.get_u8(), headers.get_u32());
        let reason = *[Reason::New, Reason::Resent, Reason::Copy].get(usize::from(reason))?;
        let length = shape.has(index).then(|| shape.range(index).len())?;
        let data = Some(data.split_to(length.min(data.len())));
        let data = data.filter(|data| data.len() == length && crc32c::crc32c(data) == checksum);
        Some(Self {
            message,
            shape,
            index,
            reason,
            data,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;

    fn sample() -> Packet {
        let segment = |message, length, count| {
            let shape = Shape { length, count };
            let data = Some(vec![7; shape.range(count - 1).len()].into());
            Segment {
                message,
                shape,
                index: count - 1,
                reason: Reason::Resent,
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
                packet: 4,
                held: Duration::from_micros(5),
                gaps: 6,
            }),
            mark: 1 << 40,
            ranges: vec![(1 << 40) + 2..(1 << 40) + 5, (1 << 40) + 7..(1 << 40) + 8],
            nacks: vec![9],
            segments: vec![segment(10, 0, 1), segment(11, 601, 2), segment(12, 9, 1)],
        }
    }

    #[test]
    fn a_packet_reads_back_in_its_own_group_alone() {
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
        fn every_length_is_cut_into_segments_that_a_receiver_takes(
            length in prop_oneof![0..5_000usize, 0..=MAX_MESSAGE_BYTES],
            packet_bytes in 1_000..1_473usize,
        ) {
            let shape = Shape::new(length, packet_bytes - MAX_OVERHEAD_BYTES);
            prop_assert!(shape.has(0) && shape.range(0).len() <= packet_bytes - MAX_OVERHEAD_BYTES);
            prop_assert_eq!(shape.range(shape.count - 1).end, length);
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
            let (mut bytes, length) = (sample().encode(7).to_vec(), sample().header_bytes());
            for (index, value) in damage {
                bytes[index.index(length)] = value;
            }
            let checksum = checksum(7, &bytes[..length]);
            bytes[CHECKSUM].copy_from_slice(&checksum);
            for segment in Packet::decode(&bytes, 7).unwrap_or_default().segments {
                let end = segment.shape.range(segment.index).end;
                prop_assert!(end <= segment.shape.length as usize && end <= MAX_MESSAGE_BYTES);
            }
        }
    }
}
