//! Which of a frame's layers count: in a tunnel, the innermost packet.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::tshark::{Packet, hexadecimal, is_set, lengths, nth};

/// Headers inside these are quoted or are part of a stream, and so are no tunnelled packet.
const OPAQUE_LAYERS: [&str; 7] = ["icmp", "icmpv6", "sflow", "tcp", "sctp", "quic", "dtls"];
/// How the Ethernet address of every node of the lab begins.
const LAB_MAC_PREFIX: &str = "02:00:00:00:";
const IPV6_HEADER_BYTES: u64 = 40;

pub(super) struct Frame<'a> {
    pub packet: &'a Packet<'a>,
    /// In seconds from the first frame.
    pub time: f64,
    /// On the wire.
    pub bytes: u64,
    pub outer_ip_bytes: u64,
    /// Whether the snap length cut it short.
    pub is_truncated: bool,
    /// Whether the lab captured it, before anything reordered it, and marked it if it was dropped.
    pub is_by_the_lab: bool,
    /// The layers from the innermost that has addresses.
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

pub(super) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn count(layers: &[&str], name: &str) -> usize {
    layers.iter().filter(|layer| **layer == name).count()
}

fn is_node(name: &str) -> bool {
    name.strip_prefix(['r', 'c'])
        .is_some_and(|number| number.parse::<u16>().is_ok())
}

impl<'a> Frame<'a> {
    pub fn of(packet: &'a Packet<'a>) -> Self {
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
        let ip_id = hexadecimal(nth(packet.ip_id, index));

        let is_by_the_lab = packet.interface_name == crate::INTERFACE
            && packet.ethernet_from.starts_with(LAB_MAC_PREFIX);
        let protocol = protocol(layers, is_by_the_lab || is_node(addresses[0]));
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
            is_by_the_lab,
            layers: layers.to_vec(),
            protocol,
            addresses,
            ports,
            ip_id: ip_id.filter(|id| layers[0] == "ip" && *id != 0),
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

    /// Of several runs in one merged capture, the one that this is of. They share their addresses.
    pub fn run(&self) -> &'a str {
        if self.is_by_the_lab {
            self.packet.interface_description
        } else {
            ""
        }
    }

    /// The sender and the receiver: a node of the lab, or an address with its port.
    pub fn ends(&self) -> [String; 2] {
        [0, 1].map(|end| match (self.addresses[end], self.ports[end]) {
            ("", _) => "?".to_owned(),
            (name, port) if port.is_empty() || is_node(name) => name.to_owned(),
            (address, port) if address.contains(':') => format!("[{address}]:{port}"),
            (address, port) => format!("{address}:{port}"),
        })
    }

    /// Whether it is a fragment that does not show what its datagram carries.
    pub fn is_bare_fragment(&self) -> bool {
        self.fragment.is_some() && matches!(self.protocol, "ip" | "ipv6" | "ipv6.fraghdr")
    }

    /// Whether it takes secrets to see what is sent again.
    pub fn has_encrypted_headers(&self) -> bool {
        self.protocol == "quic" || (self.protocol == "rudp" && self.has("dtls"))
    }

    /// Whether tshark could read what was encrypted with the secrets of a session.
    pub fn is_decrypted(&self) -> bool {
        if self.protocol == "quic" {
            // Anyone can decrypt an Initial packet, which has a long header.
            let has_long_header = self.packet.quic_header_forms.split(',').any(is_set);
            return !has_long_header && !self.packet.quic_frames.is_empty();
        }
        (self.has("dtls") && self.has("lab_rudp")) || (self.has("tls") && self.has("hotstuff_tls"))
    }
}

/// The transport that matters most. What an ICMP error quotes is no packet of that flow.
fn protocol<'a>(layers: &[&'a str], is_of_the_lab: bool) -> &'a str {
    let has = |name: &&str| layers.contains(name);
    if let Some(icmp) = ["icmp", "icmpv6"].into_iter().find(has) {
        return icmp;
    }
    if has(&"sflow") {
        return "udp";
    }
    // All that the lab puts into DTLS is RUDP, but its handshake does not say so.
    if has(&"lab_rudp") || (has(&"dtls") && is_of_the_lab) {
        return "rudp";
    }
    let transport = ["sctp", "quic", "tcp", "udp"].into_iter().find(has);
    let last = layers.iter().rfind(|layer| !matches!(**layer, "data" | ""));
    transport.or(last.copied()).unwrap_or("unknown")
}

/// The outermost, if several of the frame's IP headers are those of fragments.
fn fragment<'a>(packet: &Packet<'a>, layers: &[&str]) -> Option<Fragment<'a>> {
    for (place, layer) in layers.iter().enumerate() {
        if OPAQUE_LAYERS.contains(layer) {
            break;
        }
        if *layer == "ip" {
            let index = count(&layers[..place], "ip");
            let offset = nth(packet.ip_fragment_offset, index);
            if is_set(nth(packet.ip_more_fragments, index)) || !matches!(offset, "0" | "") {
                return Some(Fragment {
                    addresses: [packet.ip_from, packet.ip_to].map(|cell| nth(cell, index)),
                    id: nth(packet.ip_id, index),
                    offset,
                });
            }
        } else if *layer == "ipv6.fraghdr" {
            let index = count(&layers[..place], "ipv6").saturating_sub(1);
            return Some(Fragment {
                addresses: [packet.ipv6_from, packet.ipv6_to].map(|cell| nth(cell, index)),
                id: nth(packet.ipv6_fragment_id, 0),
                offset: nth(packet.ipv6_fragment_offset, 0),
            });
        }
    }
    None
}
