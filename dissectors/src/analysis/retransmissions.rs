//! Finds retransmissions, and the time since their data was last sent.
//!
//! For TCP and SCTP they are derived from sequence numbers. tshark calls a quick
//! retransmission out of order, and misses one whose original was lost before the capture point.

use std::{cmp::Ordering, collections::HashMap, ops::Range};

use rangemap::RangeMap;

use super::frame::{Frame, hash};
use crate::tshark::{hexadecimal, lengths, nth, numbers};

/// Beyond this number, the least recently used half of the senders is forgotten.
const MAX_SENDERS: usize = 100_000;
const MAX_TRANSMISSIONS: usize = 50_000;
/// Stands in for the RTT where the capture has no handshake.
const DEFAULT_REORDERING_WINDOW_S: f64 = 0.003;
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

/// How a packet's data relates to the earlier packets of its flow.
#[derive(Default)]
pub(super) struct Data {
    /// With segmentation offload (TSO), one for each segment, as the kernel counts them.
    pub retransmissions: u64,
    /// The seconds since the previous transmission.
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
    /// False for a hole in the sequence, whose other fields are those of the packet after it.
    is_captured: bool,
}

impl Transmission {
    fn new(frame: &Frame<'_>, length: u64) -> Self {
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
    /// The MSS option of its SYN.
    mss: Option<u64>,
    /// The latest acknowledgement from its receiver.
    acknowledged: Option<u32>,
    carries_messages: bool,
    last_used: u64,
}

impl Sender {
    /// A packet that fills a hole within `reordering_window` was reordered, not retransmitted.
    fn record(&mut self, sequence: u32, now: Transmission, reordering_window: f64) -> Data {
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
        // `start` may predate the capture, so take the first known transmission at or after it.
        if let Some((known, before)) = self.sent.overlapping(start..i64::MAX).next() {
            let overlaps_start = known.contains(&start);
            let is_repeated = overlaps_start && before.is_captured;
            let gap = now.nanos.saturating_sub(before.nanos) as f64 / 1e9;
            let is_retransmission = match now.sending_order(before) {
                Ordering::Greater => true,
                Ordering::Less => false,
                Ordering::Equal => is_repeated || gap >= reordering_window,
            };
            data.is_duplicate = is_repeated
                && now.capture_point != before.capture_point
                && now.length != before.length
                && now.tcp_timestamp == before.tcp_timestamp;
            if data.is_duplicate {
                return data;
            }
            data.retransmissions = is_retransmission.into();
            if is_retransmission && overlaps_start {
                data.gap = Some(gap);
            }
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
        let mut holes = self.sent.iter().filter(|(_, sent)| !sent.is_captured);
        holes.any(|(hole, _)| {
            self.acknowledged
                .is_none_or(|ack| ack.wrapping_sub(hole.start as u32) as i32 > 0)
        })
    }

    fn captured(&self, range: &Range<i64>) -> u64 {
        let common = |part: &Range<i64>| part.end.min(range.end) - part.start.max(range.start);
        let parts = self.sent.overlapping(range);
        let captured = parts.filter(|(_, transmission)| transmission.is_captured);
        captured.map(|(part, _)| common(part).unsigned_abs()).sum()
    }
}

#[derive(Default)]
pub(super) struct Retransmissions {
    senders: HashMap<u64, Sender>,
    uses: u64,
}

impl Retransmissions {
    pub fn classify(&mut self, frame: &Frame<'_>) -> Data {
        let packet = frame.packet;
        match frame.protocol {
            "tcp" => self.classify_tcp(frame).unwrap_or(Data {
                is_hidden: frame.is_truncated,
                ..Data::default()
            }),
            "sctp" => self.classify_sctp(frame),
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
                is_hidden: frame.is_truncated && frame.is_lab_capture,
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

    /// `None` if the header is truncated.
    fn classify_tcp(&mut self, frame: &Frame<'_>) -> Option<Data> {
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
        let transmission = Transmission::new(frame, length);
        let mut data = sender.record(sequence, transmission, reordering_window(frame));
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

    fn classify_sctp(&mut self, frame: &Frame<'_>) -> Data {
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
        // Retransmitted chunks come first in a packet (RFC 9260, §6.1), so one TSN is enough.
        data.is_hidden = tsns.is_none() && packet.sctp_tsns.is_empty();
        for tsn in tsns.unwrap_or_else(|| numbers(packet.sctp_tsns).collect()) {
            let chunk = sender.record(tsn, Transmission::new(frame, 1), reordering_window(frame));
            new_bytes += sizes.next().unwrap_or(0) * chunk.new_bytes.unwrap_or(0);
            data.retransmissions |= chunk.retransmissions;
            data.gap = data.gap.or(chunk.gap);
        }
        data.new_bytes = Some(new_bytes);
        data
    }
}

/// The TSNs of a truncated SCTP packet in UDP, read from its bytes because tshark skips a truncated
/// chunk. `None` if the packet is cut before its first TSN, if any.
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

fn reordering_window(frame: &Frame<'_>) -> f64 {
    if frame.is_lab_capture {
        return 0.0;
    }
    let handshake = numbers(frame.packet.tcp_handshake_rtt).next();
    handshake.unwrap_or(DEFAULT_REORDERING_WINDOW_S)
}
