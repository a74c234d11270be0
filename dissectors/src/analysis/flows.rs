//! Packets by protocol, sender and receiver.

use std::collections::HashMap;

use serde::Serialize;

use super::{
    Analysis, Count, Spread, Times, fragments::Fragments, frame::Frame, retransmissions::Data,
    visibility::Visibility,
};
use crate::tshark::{is_set, lengths};

/// Beyond these, a protocol's further flows are summed as one, so that memory stays bounded.
const MAX_FLOWS: usize = 50_000;
/// Preamble, header, checksum and the gap between frames, as in §9.2 of von Seck's thesis.
const ETHERNET_BYTES: u64 = 38;
const LEAST_ETHERNET_PAYLOAD: u64 = 46;

/// One direction between two ends.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Flow {
    /// `tcp`, `sctp`, `quic`, `rudp`, `udp`, or else what tshark calls the packets.
    pub protocol: String,
    /// A node of the lab, or an address with its port.
    pub from: String,
    /// The same.
    pub to: String,
    /// Frames.
    pub packets: u64,
    /// Their length on the wire.
    pub bytes: u64,
    /// Those that the lab dropped. Only its own captures show that.
    pub dropped: Count,
    /// Those that carried data again. Of QUIC and DTLS, that shows only with their secrets.
    pub retransmissions: Count,
    /// The time before each of those, since its data was sent before.
    pub retransmission_gap_ms: Option<Spread>,
    /// The bytes of HotStuff's messages, or else of the transport's data, over those that an
    /// Ethernet would spend. `None` where the payload cannot be seen.
    pub payload_efficiency: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct FlowKey {
    protocol: String,
    ends: [String; 2],
}

impl FlowKey {
    pub fn of(frame: &Frame<'_>) -> Self {
        Self {
            protocol: frame.protocol.to_owned(),
            ends: frame.ends(),
        }
    }
}

/// What some frames took on the wire, whatever is in them.
#[derive(Default)]
pub(super) struct Volume {
    packets: u64,
    bytes: u64,
    ethernet_bytes: u64,
    dropped: Option<u64>,
}

impl Volume {
    fn of(frame: &Frame<'_>) -> Self {
        let is_dropped = frame.packet.comment.starts_with(crate::DROPPED);
        Self {
            packets: 1,
            bytes: frame.bytes,
            ethernet_bytes: ETHERNET_BYTES + frame.outer_ip_bytes.max(LEAST_ETHERNET_PAYLOAD),
            dropped: (frame.is_by_the_lab || is_dropped).then_some(is_dropped.into()),
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.packets += other.packets;
        self.bytes += other.bytes;
        self.ethernet_bytes += other.ethernet_bytes;
        if let Some(dropped) = other.dropped {
            *self.dropped.get_or_insert(0) += dropped;
        }
    }
}

#[derive(Default)]
struct Totals {
    volume: Volume,
    /// Kept apart until it is known whether they were on the wire.
    repeats: Volume,
    retransmissions: u64,
    gaps: Times,
    message_bytes: u64,
    data_bytes: Option<u64>,
    is_unreliable: bool,
    is_encrypted: bool,
    is_decrypted: bool,
    /// Whether the snap length took a header that tells of a retransmission.
    hides_retransmissions: bool,
    is_truncated: bool,
}

impl Totals {
    fn into_flow(self, key: FlowKey, visibility: &Visibility) -> Flow {
        let is_quic = key.protocol == "quic";
        // The dissectors follow the streams of the lab's own QUIC alone.
        let is_readable = self.is_decrypted && (!is_quic || visibility.has_lab_handshake());
        let shows_retransmissions =
            !self.hides_retransmissions && (!self.is_encrypted || is_readable);
        let payload = if self.message_bytes > 0 {
            Some(self.message_bytes).filter(|_| !self.is_truncated)
        } else {
            self.data_bytes
        };
        // Each of SCTP's chunks has a header of its own.
        let payload = payload.filter(|_| !(self.is_truncated && key.protocol == "sctp"));
        let ethernet_bytes = self.volume.ethernet_bytes as f64;
        let share = |bytes| (1e4 * bytes as f64 / ethernet_bytes).round() / 1e4;
        let [from, to] = key.ends;
        Flow {
            protocol: if self.is_unreliable {
                "udp".to_owned()
            } else {
                key.protocol
            },
            from,
            to,
            packets: self.volume.packets,
            bytes: self.volume.bytes,
            dropped: Count(self.volume.dropped),
            retransmissions: Count(shows_retransmissions.then_some(self.retransmissions)),
            retransmission_gap_ms: self.gaps.spread().filter(|_| shows_retransmissions),
            payload_efficiency: payload.map(share),
        }
    }
}

#[derive(Default)]
pub(super) struct Flows {
    by_key: HashMap<FlowKey, Totals>,
    fragments: Fragments,
    has_overflowed: bool,
}

impl Flows {
    fn totals(&mut self, mut key: FlowKey) -> &mut Totals {
        if self.by_key.len() >= MAX_FLOWS && !self.by_key.contains_key(&key) {
            key.ends = ["*".to_owned(), "*".to_owned()];
            self.has_overflowed = true;
        }
        self.by_key.entry(key).or_default()
    }

    pub fn take_messages(&mut self, frame: &Frame<'_>) {
        let packet = frame.packet;
        if packet.lengths.is_empty() {
            return;
        }
        let totals = self.totals(FlowKey::of(frame));
        totals.message_bytes += lengths(packet.lengths).sum::<u64>();
        // Plain udp has RUDP's packets, but numbers only its pings.
        totals.is_unreliable |= packet.rudp_number == "0" && !is_set(packet.rudp_ping);
    }

    pub fn take(&mut self, frame: &Frame<'_>, data: &Data) {
        for (key, volume) in self.fragments.assign(frame, Volume::of(frame)) {
            self.totals(key).volume.add(&volume);
        }
        if frame.is_bare_fragment() {
            return;
        }
        let totals = self.totals(FlowKey::of(frame));
        for _ in 0..data.retransmissions {
            totals.retransmissions += 1;
            if let Some(gap) = data.gap {
                totals.gaps.record(gap);
            }
        }
        if let Some(bytes) = data.new_bytes {
            *totals.data_bytes.get_or_insert(0) += bytes;
        }
        totals.is_truncated |= frame.is_truncated;
        totals.hides_retransmissions |= data.is_hidden;
        totals.is_encrypted |= frame.has_encrypted_headers();
        totals.is_decrypted |= frame.is_decrypted();
    }

    pub fn take_repeat(&mut self, frame: &Frame<'_>) {
        let totals = self.totals(FlowKey::of(frame));
        totals.repeats.add(&Volume::of(frame));
    }

    pub fn count_repeats_as_packets(&mut self) {
        for totals in self.by_key.values_mut() {
            totals.volume.add(&totals.repeats);
        }
    }

    pub fn sum_up(mut self, analysis: &mut Analysis, visibility: &Visibility) {
        for (key, volume) in self.fragments.give_up() {
            self.totals(key).volume.add(&volume);
        }
        for (key, totals) in self.by_key {
            analysis.packets += totals.volume.packets;
            analysis.bytes += totals.volume.bytes;
            if totals.volume.packets > 0 {
                analysis.flows.push(totals.into_flow(key, visibility));
            }
        }
        let order = |flow: &Flow| {
            [&flow.from, &flow.to, &flow.protocol].map(|name| (name.len(), name.clone()))
        };
        analysis.flows.sort_by_cached_key(order);
        if self.has_overflowed {
            let warning = format!("flows beyond the first {MAX_FLOWS} are summed as from * to *");
            analysis.warn("too-many-flows", warning);
        }
    }
}
