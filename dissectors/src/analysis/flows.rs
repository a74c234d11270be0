//! Packets by protocol, sender and receiver.

use std::collections::HashMap;

use serde::Serialize;

use super::{Analysis, Spread, Times};
use crate::tshark::{Packet, lengths, numbers};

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
    /// Those that are marked as dropped by the lab.
    pub dropped: u64,
    /// Those that carried data again. Of QUIC, that shows only with its secrets.
    pub retransmissions: u64,
    /// The time before each of those, since its data was sent before.
    pub retransmission_gap_ms: Option<Spread>,
    /// The bytes of HotStuff's messages, or else of the transport's data, over those that an
    /// Ethernet would spend. `None` where the payload cannot be seen.
    pub payload_efficiency: Option<f64>,
}

#[derive(Default)]
struct Totals {
    flow: Flow,
    gaps: Times,
    ethernet_bytes: u64,
    message_bytes: u64,
    data_bytes: Option<u64>,
    is_unreliable: bool,
}

#[derive(Default)]
pub(super) struct Flows {
    by_ends: HashMap<(String, String, String), Totals>,
    has_overflowed: bool,
}

fn first(cell: &str) -> &str {
    cell.split(',').next().unwrap_or_default()
}

fn is_node(name: &str) -> bool {
    name.strip_prefix(['r', 'c'])
        .is_some_and(|number| number.parse::<u16>().is_ok())
}

/// The transport that matters most. What an ICMP error quotes is no packet of that flow.
fn protocol<'a>(packet: &Packet<'a>) -> &'a str {
    let has = |name| packet.layers.split(':').any(|layer| layer == name);
    // All that the lab puts into DTLS is RUDP, but its handshake does not say so.
    if has("lab_rudp") || (has("dtls") && is_node(packet.ip_from)) {
        return "rudp";
    }
    let known = ["icmp", "icmpv6", "sctp", "quic", "tcp", "udp"]
        .into_iter()
        .find(|name| has(name));
    known
        .or(packet.layers.rsplit(':').find(|layer| *layer != "data"))
        .unwrap_or("unknown")
}

fn ends(packet: &Packet<'_>, protocol: &str) -> [String; 2] {
    let ports = match protocol {
        "tcp" => [packet.tcp_from, packet.tcp_to],
        "sctp" if packet.udp_from.is_empty() => [packet.sctp_from, packet.sctp_to],
        "sctp" | "quic" | "rudp" | "udp" => [packet.udp_from, packet.udp_to],
        _ => [""; 2],
    };
    let addresses = [
        [packet.ip_from, packet.ip_to],
        [packet.ipv6_from, packet.ipv6_to],
        [packet.ethernet_from, packet.ethernet_to],
    ];
    let addresses = addresses
        .into_iter()
        .find(|[from, _]| !from.is_empty())
        .unwrap_or(["?"; 2]);
    [0, 1].map(|end| match (first(addresses[end]), first(ports[end])) {
        (name, port) if port.is_empty() || is_node(name) => name.to_owned(),
        (address, port) if address.contains(':') => format!("[{address}]:{port}"),
        (address, port) => format!("{address}:{port}"),
    })
}

/// Whether the packet carries data again and, if that is known, after how many seconds.
fn retransmission(packet: &Packet<'_>, protocol: &str) -> (bool, Option<f64>) {
    let (mark, gap) = match protocol {
        // tshark takes a quick one for reordering, but the lab captures before anything reorders.
        "tcp" if is_node(packet.ip_from) && !packet.tcp_out_of_order.is_empty() => ("1", ""),
        "tcp" => (packet.tcp_resent, packet.tcp_gap),
        "sctp" => (packet.sctp_gap, packet.sctp_gap),
        "quic" => (packet.quic_gap, packet.quic_gap),
        "rudp" => (packet.rudp_resent, packet.rudp_gap),
        _ => ("", ""),
    };
    (
        !mark.is_empty(),
        numbers(gap).next().filter(|_| !mark.is_empty()),
    )
}

fn data_bytes(packet: &Packet<'_>, protocol: &str) -> Option<u64> {
    const DATA_CHUNK: u8 = 0;
    let chunks = numbers::<u8>(packet.sctp_chunks).zip(lengths(packet.sctp_chunk_bytes));
    match protocol {
        "tcp" => lengths(packet.tcp_payload).next(),
        "udp" => lengths(packet.udp_bytes)
            .next()
            .map(|bytes| bytes.saturating_sub(8)),
        "sctp" => Some(
            chunks
                .filter(|(kind, _)| *kind == DATA_CHUNK)
                .map(|(_, n)| n.saturating_sub(16))
                .sum(),
        ),
        _ => None,
    }
}

impl Flows {
    pub fn take(&mut self, packet: &Packet<'_>, bytes: u64) {
        let protocol = protocol(packet);
        let [from, to] = ends(packet, protocol);
        let mut key = (protocol.to_owned(), from, to);
        if self.by_ends.len() >= MAX_FLOWS && !self.by_ends.contains_key(&key) {
            (key.1, key.2, self.has_overflowed) = ("*".to_owned(), "*".to_owned(), true);
        }
        let (totals, (is_resent, gap)) = (
            self.by_ends.entry(key).or_default(),
            retransmission(packet, protocol),
        );
        totals.flow.packets += 1;
        totals.flow.bytes += bytes;
        totals.flow.dropped += u64::from(packet.comment.starts_with(crate::DROPPED));
        totals.flow.retransmissions += u64::from(is_resent);
        gap.into_iter().for_each(|gap| totals.gaps.record(gap));

        let ipv6_bytes = || lengths(packet.ipv6_payload).next().map(|bytes| bytes + 40);
        let ip_bytes = lengths(packet.ip_bytes)
            .next()
            .filter(|n| *n > 0)
            .or_else(ipv6_bytes)
            .unwrap_or(bytes);
        totals.ethernet_bytes += ETHERNET_BYTES + ip_bytes.max(LEAST_ETHERNET_PAYLOAD);
        totals.message_bytes += lengths(packet.lengths).sum::<u64>();
        if let Some(data) = data_bytes(packet, protocol) {
            *totals.data_bytes.get_or_insert(0) += if is_resent { 0 } else { data };
        }
        // Plain udp has RUDP's packets, but numbers only its pings.
        let is_ping = matches!(packet.rudp_ping, "1" | "True");
        totals.is_unreliable |= !packet.kinds.is_empty() && packet.rudp_number == "0" && !is_ping;
    }

    pub fn sum_up(self, analysis: &mut Analysis) {
        let finish = |((protocol, from, to), totals): ((String, _, _), Totals)| {
            let payload = Some(totals.message_bytes)
                .filter(|bytes| *bytes > 0)
                .or(totals.data_bytes);
            let share = |bytes| (1e4 * bytes as f64 / totals.ethernet_bytes as f64).round() / 1e4;
            Flow {
                protocol: if totals.is_unreliable {
                    "udp".to_owned()
                } else {
                    protocol
                },
                from,
                to,
                retransmission_gap_ms: totals.gaps.spread(),
                payload_efficiency: payload.map(share),
                ..totals.flow
            }
        };
        analysis.flows = self.by_ends.into_iter().map(finish).collect();
        let order = |flow: &Flow| {
            [&flow.from, &flow.to, &flow.protocol].map(|name| (name.len(), name.clone()))
        };
        analysis.flows.sort_by_cached_key(order);
        let warning = || format!("flows beyond the first {MAX_FLOWS} are summed as from * to *");
        analysis.warnings.extend(self.has_overflowed.then(warning));
    }
}
