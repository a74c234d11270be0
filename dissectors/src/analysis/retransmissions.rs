//! Which packets carry data again, and after how long.
//!
//! For TCP and SCTP that is worked out here, from sequence numbers. tshark calls a quick
//! retransmission out of order, and misses one whose original was lost before the capture point.

use std::{cmp::Ordering, collections::HashMap, ops::Range};

use rangemap::RangeMap;

use super::frame::{Frame, hash};
use crate::tshark::{hexadecimal, lengths, nth, numbers};

/// Beyond these, the idler half of the senders is forgotten, so that memory stays bounded.
const MAX_SENDERS: usize = 100_000;
/// The most transmissions that are remembered of one sender.
const MAX_TRANSMISSIONS: usize = 50_000;
/// Stands in for the round trip, where the capture has no handshake to show it.
const REORDERING_WINDOW_S: f64 = 0.003;
/// IP IDs that are further apart may be random, or have wrapped.
const MAX_IP_ID_DISTANCE: u16 = 1_024;
const TCP_HEADER_BYTES: u64 = 20;
const UDP_HEADER_BYTES: u64 = 8;
const FIN: u16 = 0x01;
const SYN: u16 = 0x02;
const RST: u16 = 0x04;
const ACK: u16 = 0x10;
const SCTP_HEADER_BYTES: usize = 12;
const DATA_CHUNK: u8 = 0;
const DATA_CHUNK_HEADER_BYTES: u64 = 16;

/// What a packet's data is to its flow.
#[derive(Default)]
pub(super) struct Data {
    /// Several for one that the card was to cut into segments, as the kernel counts.
    pub retransmissions: u64,
    /// The seconds since it was sent before.
    pub gap: Option<f64>,
    /// The transport's data that the capture had not shown yet.
    pub new_bytes: Option<u64>,
    /// Whether another capture point has shown it, cut into other segments by an offload.
    pub is_duplicate: bool,
    /// Whether the snap length hides if it is a retransmission.
    pub is_hidden: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Transmission {
    nanos: i64,
    tcp_timestamp: Option<u32>,
    ip_id: Option<u16>,
    capture_point: u64,
    length: u64,
    /// False for a hole. That has the values of the packet after it, which was sent next.
    is_captured: bool,
}

impl Transmission {
    fn of(frame: &Frame<'_>, length: u64) -> Self {
        Self {
            nanos: (frame.time * 1e9) as i64,
            tcp_timestamp: numbers(frame.packet.tcp_timestamp).next(),
            ip_id: frame.ip_id,
            capture_point: frame.capture_point,
            length,
            is_captured: true,
        }
    }

    /// The order in which the two left their sender. `Equal` if they do not show it.
    fn sending_order(&self, other: &Self) -> Ordering {
        let timestamps = self.tcp_timestamp.zip(other.tcp_timestamp);
        let ticks = timestamps.map_or(0, |(own, other)| own.wrapping_sub(other) as i32);
        let ids = self.ip_id.zip(other.ip_id);
        let packets = ids.map_or(0, |(own, other)| own.wrapping_sub(other) as i16);
        if ticks != 0 || packets.unsigned_abs() > MAX_IP_ID_DISTANCE {
            return ticks.cmp(&0);
        }
        packets.cmp(&0)
    }
}

/// One direction of a TCP connection or an SCTP association.
#[derive(Default)]
struct Sender {
    /// The latest transmission of each sequence number. Here those have 64 bits, and do not wrap.
    sent: RangeMap<i64, Transmission>,
    next: Option<i64>,
    /// What it announced in its SYN.
    mss: Option<u64>,
    /// The latest acknowledgement from its receiver.
    acknowledged: Option<u32>,
    carries_messages: bool,
    last_used: u64,
}

impl Sender {
    /// A packet that fills a hole sooner than `round_trip` after it opened was only overtaken.
    fn take(&mut self, sequence: u32, now: Transmission, round_trip: f64) -> Data {
        let next = self.next.unwrap_or(sequence.into());
        let start = next + i64::from(sequence.wrapping_sub(next as u32) as i32);
        let range = start..start + now.length as i64;
        let mut data = Data {
            new_bytes: Some(now.length - self.captured(&range)),
            ..Data::default()
        };
        if start > next {
            let hole = Transmission {
                is_captured: false,
                ..now
            };
            self.sent.insert(next..start, hole);
        }
        // The first that is known at or after `start`, which may be from before the capture began.
        if let Some((known, before)) = self.sent.overlapping(start..i64::MAX).next() {
            let is_of_this_data = known.contains(&start);
            let is_repeated = is_of_this_data && before.is_captured;
            let gap = now.nanos.saturating_sub(before.nanos) as f64 / 1e9;
            let is_resent = match now.sending_order(before) {
                Ordering::Greater => true,
                Ordering::Less => false,
                Ordering::Equal => is_repeated || gap >= round_trip,
            };
            data.is_duplicate = is_repeated
                && now.capture_point != before.capture_point
                && now.length != before.length
                && now.tcp_timestamp == before.tcp_timestamp;
            if data.is_duplicate {
                return data;
            }
            data.retransmissions = is_resent.into();
            data.gap = (is_resent && is_of_this_data).then_some(gap);
        }
        self.next = Some(next.max(range.end));
        self.sent.insert(range, now);
        while self.sent.len() > MAX_TRANSMISSIONS {
            if let Some((oldest, _)) = self.sent.first_range_value() {
                self.sent.remove(oldest.clone());
            }
        }
        data
    }

    /// A hole that is not acknowledged is a loss whose retransmission came after the capture's end.
    fn has_acknowledged_hole(&self) -> bool {
        let mut holes = self.sent.iter().filter(|(_, it)| !it.is_captured);
        holes.any(|(hole, _)| {
            self.acknowledged
                .is_none_or(|ack| ack.wrapping_sub(hole.start as u32) as i32 > 0)
        })
    }

    /// How much of `range` the capture has shown.
    fn captured(&self, range: &Range<i64>) -> u64 {
        let parts = self.sent.overlapping(range);
        parts
            .filter(|(_, transmission)| transmission.is_captured)
            .map(|(part, _)| {
                part.end
                    .min(range.end)
                    .abs_diff(part.start.max(range.start))
            })
            .sum()
    }
}

#[derive(Default)]
pub(super) struct Retransmissions {
    senders: HashMap<u64, Sender>,
    uses: u64,
}

impl Retransmissions {
    pub fn take(&mut self, frame: &Frame<'_>) -> Data {
        let packet = frame.packet;
        match frame.protocol {
            "tcp" => self.take_tcp(frame).unwrap_or(Data {
                is_hidden: frame.is_truncated,
                ..Data::default()
            }),
            "sctp" => self.take_sctp(frame),
            "quic" => Data {
                retransmissions: u64::from(!packet.quic_gap.is_empty()),
                gap: numbers(packet.quic_gap).next(),
                is_hidden: frame.is_truncated,
                ..Data::default()
            },
            "rudp" => Data {
                retransmissions: u64::from(!packet.rudp_resent.is_empty()),
                gap: numbers(packet.rudp_gap).next(),
                is_hidden: !packet.rudp_headers_cut.is_empty()
                    || (frame.is_truncated && frame.has("dtls")),
                ..Data::default()
            },
            "udp" => Data {
                new_bytes: udp_payload_bytes(frame),
                // Too little is left to tell which transport is inside.
                is_hidden: frame.is_truncated && frame.is_by_the_lab,
                ..Data::default()
            },
            _ => Data::default(),
        }
    }

    /// Whether a TCP stream of HotStuff's lacks bytes that its receiver acknowledged.
    pub fn has_hole_in_messages(&self) -> bool {
        let mut senders = self.senders.values();
        senders.any(|sender| sender.carries_messages && sender.has_acknowledged_hole())
    }

    fn sender(&mut self, key: u64) -> &mut Sender {
        if self.senders.len() > MAX_SENDERS {
            let since = self.uses - MAX_SENDERS as u64 / 2;
            self.senders.retain(|_, sender| sender.last_used > since);
        }
        self.uses += 1;
        let sender = self.senders.entry(key).or_default();
        sender.last_used = self.uses;
        sender
    }

    /// `None` if the header is not whole.
    fn take_tcp(&mut self, frame: &Frame<'_>) -> Option<Data> {
        let packet = frame.packet;
        let sequence: u32 = numbers(packet.tcp_sequence).next()?;
        let payload = lengths(packet.tcp_payload).next()?;
        let flags = hexadecimal(nth(packet.tcp_flags, 0))?;
        let key = |end: usize| {
            let stream = nth(packet.tcp_stream, 0);
            hash((frame.run(), stream, frame.addresses[end], frame.ports[end]))
        };
        let receiver = self.sender(key(1));
        let receivers_mss = receiver.mss;
        if flags & ACK != 0 {
            receiver.acknowledged = numbers(packet.tcp_ack).next();
        }
        let sender = self.sender(key(0));
        sender.carries_messages |= frame.has("hotstuff_tcp") || frame.has("hotstuff_tls");
        sender.mss = lengths(packet.tcp_mss).next().or(sender.mss);

        let length = payload + u64::from(flags & SYN != 0) + u64::from(flags & FIN != 0);
        let is_keepalive = payload == 1 && sender.acknowledged == Some(sequence.wrapping_add(1));
        if length == 0 || is_keepalive || flags & RST != 0 {
            return Some(Data {
                new_bytes: Some(0),
                ..Data::default()
            });
        }
        let mut data = sender.take(sequence, Transmission::of(frame, length), round_trip(frame));
        data.new_bytes = data
            .new_bytes
            .map(|new| new.saturating_sub(length - payload));
        if let Some((own, receivers)) = sender.mss.zip(receivers_mss) {
            let header = lengths(packet.tcp_header_bytes).next().unwrap_or(0);
            let options = header.saturating_sub(TCP_HEADER_BYTES);
            let segment = own.min(receivers).saturating_sub(options);
            if segment > 0 && payload > segment + options {
                data.retransmissions *= payload.div_ceil(segment).min(u16::MAX.into());
            }
        }
        Some(data)
    }

    fn take_sctp(&mut self, frame: &Frame<'_>) -> Data {
        let packet = frame.packet;
        // Without the addresses, since a multihomed sender resends on another path.
        let key = (packet.sctp_from, packet.sctp_to, packet.sctp_tag);
        let sender = self.sender(hash((frame.run(), key)));
        let chunks = numbers::<u8>(packet.sctp_chunks).zip(lengths(packet.sctp_chunk_bytes));
        let mut sizes = chunks
            .filter(|(kind, _)| *kind == DATA_CHUNK)
            .map(|(_, bytes)| bytes.saturating_sub(DATA_CHUNK_HEADER_BYTES));
        let mut data = Data::default();
        let mut new_bytes = 0;
        let tsns = if frame.is_truncated {
            captured_tsns(frame)
        } else {
            Some(numbers(packet.sctp_tsns).collect())
        };
        // What is resent comes first among a packet's data (RFC 9260, §6.1), so one TSN will do.
        data.is_hidden = tsns.is_none() && packet.sctp_tsns.is_empty();
        for tsn in tsns.unwrap_or_else(|| numbers(packet.sctp_tsns).collect()) {
            let chunk = sender.take(tsn, Transmission::of(frame, 1), round_trip(frame));
            new_bytes += sizes.next().unwrap_or(0) * chunk.new_bytes.unwrap_or(0);
            data.retransmissions |= chunk.retransmissions;
            data.gap = data.gap.or(chunk.gap);
        }
        data.new_bytes = Some(new_bytes);
        data
    }
}

/// The TSNs in what a snap length left of an SCTP packet in UDP: tshark shows nothing of a chunk
/// that is not whole. `None` if it ends before the first that there may be.
fn captured_tsns(frame: &Frame<'_>) -> Option<Vec<u32>> {
    let packet = nth(frame.packet.udp_payload, frame.udp_index);
    let length = udp_payload_bytes(frame)? as usize;
    let number = |offset: usize, bytes: usize| {
        let digits = packet.get(2 * offset..2 * (offset + bytes))?;
        u32::from_str_radix(digits, 16).ok()
    };
    let mut tsns = Vec::new();
    let mut offset = SCTP_HEADER_BYTES;
    while let Some((kind, bytes)) = number(offset, 1).zip(number(offset + 2, 2)) {
        if kind == u32::from(DATA_CHUNK) {
            let Some(tsn) = number(offset + 4, 4) else {
                break;
            };
            tsns.push(tsn);
        }
        offset += (bytes as usize).max(1).next_multiple_of(4);
    }
    (offset >= length || !tsns.is_empty()).then_some(tsns)
}

fn udp_payload_bytes(frame: &Frame<'_>) -> Option<u64> {
    let bytes = lengths(nth(frame.packet.udp_bytes, frame.udp_index)).next()?;
    Some(bytes.saturating_sub(UDP_HEADER_BYTES))
}

fn round_trip(frame: &Frame<'_>) -> f64 {
    if frame.is_by_the_lab {
        return 0.0;
    }
    let handshake = numbers(frame.packet.tcp_handshake_rtt).next();
    handshake.unwrap_or(REORDERING_WINDOW_S)
}
