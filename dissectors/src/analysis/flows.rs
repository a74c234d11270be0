//! Sums up packets by protocol, sender and receiver.

use std::collections::HashMap;

use super::{
    fragments::Fragments,
    frame::{FlowKey, Frame, Volume},
    retransmissions::Data,
    visibility::Visibility,
};
use crate::{
    Analysis, Count, Flow,
    summary::Durations,
    tshark::{is_set, lengths},
};

/// A protocol's flows beyond this number are summed as one, so that memory stays bounded.
const MAX_FLOWS: usize = 50_000;

#[derive(Default)]
struct Totals {
    volume: Volume,
    /// Kept apart until it is known whether they were on the wire.
    repeats: Volume,
    retransmissions: u64,
    repairs: u64,
    gaps: Durations,
    message_bytes: u64,
    data_bytes: Option<u64>,
    is_unreliable: bool,
    is_encrypted: bool,
    is_decrypted: bool,
    /// Whether the snap length cut a header that would show a retransmission.
    hides_retransmissions: bool,
    is_truncated: bool,
}

impl Totals {
    fn into_flow(self, key: FlowKey, visibility: &Visibility) -> Flow {
        let is_quic = key.protocol == "quic";
        // The dissectors reassemble QUIC streams only for the lab's own connections.
        let is_readable = self.is_decrypted && (!is_quic || visibility.has_lab_handshake());
        let shows_retransmissions =
            !self.hides_retransmissions && (!self.is_encrypted || is_readable);
        let has_messages = self.message_bytes > 0;
        // Messages and SCTP chunks each have their own header, which truncation may have cut.
        let payload = if self.is_truncated && (has_messages || key.protocol == "sctp") {
            None
        } else if has_messages {
            Some(self.message_bytes)
        } else {
            self.data_bytes
        };
        let ethernet_bytes = self.volume.ethernet_bytes as f64;
        let share = |bytes| (1e4 * bytes as f64 / ethernet_bytes).round() / 1e4;
        let [from, to] = key.endpoints;
        let mut flow = Flow {
            protocol: key.protocol,
            from,
            to,
            packets: self.volume.packets,
            bytes: self.volume.bytes,
            dropped: Count(self.volume.dropped),
            payload_efficiency: payload.map(share),
            ..Flow::default()
        };
        if self.is_unreliable {
            flow.protocol = "udp".to_owned();
        }
        if shows_retransmissions {
            flow.retransmissions = Count(Some(self.retransmissions));
            flow.retransmission_gap_ms = self.gaps.spread();
            flow.repairs = Count((flow.protocol == "rudp").then_some(self.repairs));
        }
        flow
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
            key.endpoints = ["*".to_owned(), "*".to_owned()];
            self.has_overflowed = true;
        }
        self.by_key.entry(key).or_default()
    }

    pub fn add_messages(&mut self, frame: &Frame<'_>) {
        let packet = frame.packet;
        if packet.lengths.is_empty() && packet.traffic_lengths.is_empty() {
            return;
        }
        let totals = self.totals(frame.flow_key());
        totals.message_bytes += lengths(packet.lengths)
            .chain(lengths(packet.traffic_lengths))
            .sum::<u64>();
        // Plain udp has RUDP's packets, but numbers only its pings.
        totals.is_unreliable |= packet.rudp_number == "0" && !is_set(packet.rudp_ping);
    }

    pub fn add(&mut self, frame: &Frame<'_>, data: &Data) {
        for (key, volume) in self.fragments.assign(frame) {
            self.totals(key).volume.add(&volume);
        }
        if frame.is_bare_fragment() {
            return;
        }
        let totals = self.totals(frame.flow_key());
        for _ in 0..data.retransmissions {
            totals.retransmissions += 1;
            if let Some(gap) = data.gap {
                totals.gaps.record(gap);
            }
        }
        totals.repairs += u64::from(!frame.packet.rudp_repair.is_empty());
        if let Some(bytes) = data.new_bytes {
            *totals.data_bytes.get_or_insert(0) += bytes;
        }
        totals.is_truncated |= frame.is_truncated;
        totals.hides_retransmissions |= data.is_hidden;
        totals.is_encrypted |= frame.has_encrypted_headers();
        totals.is_decrypted |= frame.is_decrypted();
    }

    pub fn add_repeat(&mut self, frame: &Frame<'_>) {
        self.totals(frame.flow_key()).repeats.add(&frame.volume());
    }

    pub fn count_repeats_as_packets(&mut self) {
        for totals in self.by_key.values_mut() {
            totals.volume.add(&totals.repeats);
        }
    }

    pub fn finish(mut self, analysis: &mut Analysis, visibility: &Visibility) {
        for (key, volume) in self.fragments.flush() {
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
