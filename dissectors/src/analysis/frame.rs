//! A captured frame, reduced to the packet that counts: in a tunnel, the innermost.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use crate::tshark::{Packet, hexadecimal, is_set, lengths, nth};

/// Headers inside these are quoted or are part of a stream, and so are not tunnelled packets.
const OPAQUE_LAYERS: [&str; 7] = ["icmp", "icmpv6", "sflow", "tcp", "sctp", "quic", "dtls"];
/// The prefix of every lab node's Ethernet address.
const LAB_MAC_PREFIX: &str = "02:00:00:00:";
const IPV6_HEADER_BYTES: u64 = 40;
/// Preamble, header, checksum and interframe gap, as in §9.2 of von Seck's thesis.
const ETHERNET_OVERHEAD_BYTES: u64 = 38;
const MIN_ETHERNET_PAYLOAD: u64 = 46;

pub(super) struct Frame<'a> {
    pub packet: &'a Packet<'a>,
    /// In seconds from the first frame.
    pub time: f64,
    /// Its length on the wire.
    bytes: u64,
    outer_ip_bytes: u64,
    /// Whether the snap length cut it short.
    pub is_truncated: bool,
    /// Whether the lab captured it, before anything reordered it, and marked it if it was dropped.
    pub is_lab_capture: bool,
    /// The layers, starting at the innermost one that has addresses.
    layers: Vec<&'a str>,
    pub protocol: &'a str,
    pub addresses: [&'a str; 2],
    pub ports: [&'a str; 2],
    /// `None` for 0, which stacks that do not number their packets send.
    pub ip_id: Option<u16>,
    /// Which of the frame's UDP headers is the innermost packet's.
    pub udp_index: usize,
    pub fragment: Option<Fragment<'a>>,
    /// A hash of where it was captured: the interface, and what changes from hop to hop.
    pub capture_point: u64,
}

/// A part of an IP datagram, which may be a tunnel's.
#[derive(Hash)]
pub(super) struct Fragment<'a> {
    pub addresses: [&'a str; 2],
    pub id: &'a str,
    pub offset: &'a str,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct FlowKey {
    pub protocol: String,
    /// The sender and the receiver: a node of the lab, or an address with its port.
    pub endpoints: [String; 2],
}

#[derive(Default)]
pub(super) struct Volume {
    pub packets: u64,
    pub bytes: u64,
    pub ethernet_bytes: u64,
    pub dropped: Option<u64>,
}

impl Volume {
    pub fn add(&mut self, other: &Self) {
        self.packets += other.packets;
        self.bytes += other.bytes;
        self.ethernet_bytes += other.ethernet_bytes;
        if let Some(dropped) = other.dropped {
            *self.dropped.get_or_insert(0) += dropped;
        }
    }
}

pub(super) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

fn count(layers: &[&str], name: &str) -> usize {
    layers.iter().filter(|layer| **layer == name).count()
}

fn is_node(name: &str) -> bool {
    name.strip_prefix(['r', 'c'])
        .is_some_and(|number| number.parse::<u16>().is_ok())
}

impl<'a> Frame<'a> {
    pub fn new(packet: &'a Packet<'a>) -> Self {
        let all: Vec<_> = packet.layers.split(':').collect();
        let innermost = all
            .iter()
            .take_while(|layer| !OPAQUE_LAYERS.contains(layer))
            .enumerate()
            .filter(|(_, layer)| matches!(**layer, "eth" | "ip" | "ipv6"))
            .last();
        let (outer, layers) = all.split_at(innermost.map_or(0, |(index, _)| index));
        let index = count(outer, layers[0]);
        let addresses = match layers[0] {
            "ip" => [packet.ip_from, packet.ip_to],
            "ipv6" => [packet.ipv6_from, packet.ipv6_to],
            _ => [packet.ethernet_from, packet.ethernet_to],
        };
        let addresses = addresses.map(|cell| nth(cell, index));
        let ip_id = match layers[0] {
            "ip" => hexadecimal(nth(packet.ip_id, index)),
            _ => None,
        };

        let is_lab_capture = packet.interface_name == crate::INTERFACE
            && packet.ethernet_from.starts_with(LAB_MAC_PREFIX);
        let protocol = protocol(layers, is_lab_capture || is_node(addresses[0]));
        let udp_index = count(outer, "udp");
        let ports = match protocol {
            "tcp" => [packet.tcp_from, packet.tcp_to].map(|cell| nth(cell, 0)),
            "sctp" if !layers.contains(&"udp") => {
                [packet.sctp_from, packet.sctp_to].map(|cell| nth(cell, 0))
            }
            "sctp" | "quic" | "rudp" | "udp" => {
                [packet.udp_from, packet.udp_to].map(|cell| nth(cell, udp_index))
            }
            _ => [""; 2],
        };

        let bytes = lengths(packet.bytes).next().unwrap_or(0);
        let outer_ip_bytes = match all.iter().find(|layer| matches!(**layer, "ip" | "ipv6")) {
            Some(&"ip") => lengths(packet.ip_bytes).next().filter(|bytes| *bytes > 0),
            _ => lengths(packet.ipv6_payload)
                .next()
                .map(|payload| payload + IPV6_HEADER_BYTES),
        };
        Self {
            packet,
            time: packet.time.parse().unwrap_or(0.0),
            bytes,
            outer_ip_bytes: outer_ip_bytes.unwrap_or(bytes),
            is_truncated: lengths(packet.captured_bytes).any(|captured| captured < bytes),
            is_lab_capture,
            layers: layers.to_vec(),
            protocol,
            addresses,
            ports,
            ip_id: ip_id.filter(|id| *id != 0),
            udp_index,
            fragment: fragment(packet, &all),
            capture_point: hash([
                packet.interface,
                packet.direction,
                packet.cooked_interface,
                packet.cooked_direction,
                packet.cooked_from,
                packet.ethernet_from,
                packet.ethernet_to,
                packet.vlan,
                packet.ip_ttl,
                packet.ipv6_hop_limit,
            ]),
        }
    }

    pub fn has(&self, layer: &str) -> bool {
        self.layers.contains(&layer)
    }

    /// Identifies the run in a merged capture, where several runs share their addresses.
    pub fn run(&self) -> &'a str {
        if self.is_lab_capture {
            self.packet.interface_description
        } else {
            ""
        }
    }

    pub fn flow_key(&self) -> FlowKey {
        let endpoints = [0, 1].map(|end| match (self.addresses[end], self.ports[end]) {
            ("", _) => "?".to_owned(),
            (name, port) if port.is_empty() || is_node(name) => name.to_owned(),
            (address, port) if address.contains(':') => format!("[{address}]:{port}"),
            (address, port) => format!("{address}:{port}"),
        });
        FlowKey {
            protocol: self.protocol.to_owned(),
            endpoints,
        }
    }

    pub fn volume(&self) -> Volume {
        let is_dropped = self.packet.comment.starts_with(crate::DROPPED);
        Volume {
            packets: 1,
            bytes: self.bytes,
            ethernet_bytes: ETHERNET_OVERHEAD_BYTES + self.outer_ip_bytes.max(MIN_ETHERNET_PAYLOAD),
            dropped: (self.is_lab_capture || is_dropped).then_some(is_dropped.into()),
        }
    }

    /// Whether it is a fragment that does not show what its datagram carries.
    pub fn is_bare_fragment(&self) -> bool {
        self.fragment.is_some() && matches!(self.protocol, "ip" | "ipv6" | "ipv6.fraghdr")
    }

    /// Whether retransmissions can only be seen with the TLS secrets.
    pub fn has_encrypted_headers(&self) -> bool {
        self.protocol == "quic" || (self.protocol == "rudp" && self.has("dtls"))
    }

    pub fn is_decrypted(&self) -> bool {
        if self.protocol == "quic" {
            // Anyone can decrypt an Initial packet, which has a long header.
            let has_long_header = self.packet.quic_header_forms.split(',').any(is_set);
            return !has_long_header && !self.packet.quic_frames.is_empty();
        }
        (self.has("dtls") && self.has("lab_rudp")) || (self.has("tls") && self.has("hotstuff_tls"))
    }
}

/// The protocol of the frame's flow. A packet that an ICMP error quotes does not count.
fn protocol<'a>(layers: &[&'a str], is_lab_traffic: bool) -> &'a str {
    let has = |name: &&str| layers.contains(name);
    if let Some(icmp) = ["icmp", "icmpv6"].into_iter().find(has) {
        return icmp;
    }
    if has(&"sflow") {
        return "udp";
    }
    // All that the lab puts into DTLS is RUDP, but its handshake does not say so.
    if has(&"lab_rudp") || (has(&"dtls") && is_lab_traffic) {
        return "rudp";
    }
    let transport = ["sctp", "quic", "tcp", "udp"].into_iter().find(has);
    let last = layers.iter().rfind(|layer| !matches!(**layer, "data" | ""));
    transport.or(last.copied()).unwrap_or("unknown")
}

/// The outermost of the frame's IP headers that is a fragment's.
fn fragment<'a>(packet: &Packet<'a>, layers: &[&str]) -> Option<Fragment<'a>> {
    for (depth, layer) in layers.iter().enumerate() {
        if OPAQUE_LAYERS.contains(layer) {
            break;
        }
        if *layer == "ip" {
            let index = count(&layers[..depth], "ip");
            let offset = nth(packet.ip_fragment_offset, index);
            if is_set(nth(packet.ip_more_fragments, index)) || !matches!(offset, "0" | "") {
                return Some(Fragment {
                    addresses: [packet.ip_from, packet.ip_to].map(|cell| nth(cell, index)),
                    id: nth(packet.ip_id, index),
                    offset,
                });
            }
        } else if *layer == "ipv6.fraghdr" {
            let index = count(&layers[..depth], "ipv6").saturating_sub(1);
            return Some(Fragment {
                addresses: [packet.ipv6_from, packet.ipv6_to].map(|cell| nth(cell, index)),
                id: nth(packet.ipv6_fragment_id, 0),
                offset: nth(packet.ipv6_fragment_offset, 0),
            });
        }
    }
    None
}
