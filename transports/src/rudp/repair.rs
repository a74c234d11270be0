//! Erasure coding of a message, with a systematic Reed-Solomon code.
//!
//! The message's segments are the original shards, and each repair segment has a recovery shard. Any
//! `count` of them give the message. A repair segment ends with the checksum of the whole message, so
//! that shards which contradict each other give nothing.

use std::collections::BTreeMap;

use bytes::Bytes;
use reed_solomon_simd::{Error, ReedSolomonDecoder, ReedSolomonEncoder};

use super::packet::{Layout, RepairIndex, Segment, SegmentKind};

/// The shard of a segment: its bytes, padded with zeros.
fn shard<'a>(message: &[u8], layout: Layout, index: u16, buffer: &'a mut Vec<u8>) -> &'a [u8] {
    buffer.clear();
    buffer.extend_from_slice(&message[layout.range(index)]);
    buffer.resize(layout.shard_bytes(), 0);
    buffer
}

/// The first `count` repair segments of message `number`. `count` is at most its number of segments.
pub fn encode(
    number: u64,
    message: &[u8],
    layout: Layout,
    count: u16,
) -> Result<Vec<Segment>, Error> {
    let code_size = count.next_power_of_two();
    let mut encoder =
        ReedSolomonEncoder::new(layout.count.into(), code_size.into(), layout.shard_bytes())?;
    let mut buffer = Vec::new();
    for index in 0..layout.count {
        encoder.add_original_shard(shard(message, layout, index, &mut buffer))?;
    }
    let checksum = crc32c::crc32c(message).to_be_bytes();
    let encoded = encoder.encode()?;
    let segment = |(shard, data): (u16, &[u8])| Segment {
        message: number,
        layout,
        index: RepairIndex { code_size, shard }.into(),
        kind: SegmentKind::Repair,
        data: Some([data, &checksum].concat().into()),
    };
    Ok((0..count)
        .zip(encoded.recovery_iter())
        .map(segment)
        .collect())
}

/// The repair segments that have arrived for one message, by their index.
#[derive(Debug, Default)]
pub struct RepairSegments(BTreeMap<u16, Bytes>);

impl RepairSegments {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn insert(&mut self, index: u16, data: &[u8]) {
        // A copy, since a slice would keep the rest of its packet in memory.
        self.0
            .entry(index)
            .or_insert_with(|| Bytes::copy_from_slice(data));
    }

    /// Fills in the segments of `message` that were not `received`, and returns whether that gave the
    /// message that was sent. Those that were received stay as they are.
    pub fn restore(&self, message: &mut [u8], layout: Layout, received: &[bool]) -> bool {
        let has_checksum = |checksum| self.0.values().all(|data| data.ends_with(checksum));
        self.decode(message, layout, received).is_ok()
            && has_checksum(&crc32c::crc32c(message).to_be_bytes())
    }

    fn decode(&self, message: &mut [u8], layout: Layout, received: &[bool]) -> Result<(), Error> {
        let code_size = |index: &u16| RepairIndex::from(*index).code_size;
        let code_size = self.0.keys().next().map_or(0, code_size);
        let mut decoder =
            ReedSolomonDecoder::new(layout.count.into(), code_size.into(), layout.shard_bytes())?;
        let mut buffer = Vec::new();
        for index in (0..layout.count).filter(|index| received[usize::from(*index)]) {
            decoder.add_original_shard(index.into(), shard(message, layout, index, &mut buffer))?;
        }
        for (index, data) in &self.0 {
            let shard = RepairIndex::from(*index).shard;
            decoder.add_recovery_shard(shard.into(), &data[..layout.shard_bytes()])?;
        }
        for (index, shard) in decoder.decode()?.restored_original_iter() {
            let segment = &mut message[layout.range(index as u16)];
            segment.copy_from_slice(&shard[..segment.len()]);
        }
        Ok(())
    }
}
