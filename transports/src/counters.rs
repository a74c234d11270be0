//! What an endpoint has counted since it joined.

use crate::{link::LinkStats, totals::totals};

totals! {
    /// Totals over all of an endpoint's links. Packets and bytes are as on an Ethernet wire:
    /// headers, acknowledgements and retransmissions included.
    Counters {
        /// Messages accepted for sending.
        messages_sent: u64,
        /// Messages delivered.
        messages_received: u64,
        /// Packets sent, including those that the link model then dropped.
        packets_sent: u64,
        /// Packets received.
        packets_received: u64,
        /// Bytes sent.
        bytes_sent: u64,
        /// Bytes received.
        bytes_received: u64,
        /// Packets that carried data for a second or later time.
        retransmissions: u64,
        /// Redundant RUDP packets, sent in case the original is lost.
        copies: u64,
        /// RUDP packets of an erasure code, from which a receiver restores those that were lost.
        repairs: u64,
        /// RUDP packets that carried nothing but an acknowledgement.
        bare_acks: u64,
        /// Messages refused because a peer's queue was full.
        queue_full: u64,
        /// Links that broke.
        link_resets: u64,
        /// Packets, frames and connections dropped as malformed, oversized, replayed or foreign.
        rejected: u64,
        /// Datagrams lost because a local buffer was full.
        buffer_drops: u64,
        /// What the endpoint's own link model did, if it has one.
        link: LinkStats,
    }
}

/// The Ethernet and IP headers of a packet to or from `address`.
pub(crate) fn ethernet_and_ip_bytes(address: std::net::SocketAddr) -> u64 {
    14 + if address.is_ipv4() { 20 } else { 40 }
}
