//! An endpoint's configuration.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use profiles::{ByteSize, RtoProfile, Section, network::ETHERNET_MTU};
use serde::{Deserialize, Serialize};

use crate::{Credentials, Lanes, PeerId};

/// TCP and QUIC reset a link whose peer has acknowledged nothing for this long. It is how long stock
/// TCP retransmits, which would otherwise shrink with a profile's timers.
pub(crate) const DEAD_PEER_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// The longest datagram that an IPv4 packet of `mtu` bytes holds. Protocols segment to it
/// themselves, since under loss IP fragments exhaust the kernel's reassembly memory.
pub const fn datagram_bytes(mtu: u16) -> usize {
    (mtu as usize).saturating_sub(20 + 8)
}

/// The router to the peers outside an endpoint's own subnet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gateway {
    /// The router's address.
    pub address: Ipv4Addr,
    /// The length of the subnet's prefix, such as 24.
    pub prefix_len: u8,
}

/// An endpoint's id, peers and settings.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// This endpoint.
    pub id: PeerId,
    /// The peers that it links with, each of which must list it too.
    pub peers: BTreeMap<PeerId, SocketAddr>,
    /// Distinguishes this group from another that reuses its ports. It is not secret, and SCTP does
    /// not carry it.
    pub group: u64,
    /// Timers and options.
    pub profile: RtoProfile,
    /// The size of each peer's send queue in bytes, unless the profile has a `send_queue`.
    pub queue_limit: usize,
    /// The longest IP packet, from 1,280 to 9,000 bytes. The kernel's transports use the route's.
    pub mtu: u16,
    /// The longest RTT expected. It lengthens the handshake timeouts, and no other timer.
    pub round_trip: Duration,
    /// With these, links are authenticated and encrypted, by TLS or DTLS. QUIC needs them.
    pub credentials: Option<Credentials>,
    /// For simulations: makes RUDP's nonces and the random choices of QUIC and usrsctp, but no
    /// key of TLS, repeatable.
    pub seed: Option<u64>,
    /// With a `seed`: how often this endpoint has restarted, so that its peers recognise it as new.
    pub restarts: u16,
    /// The lanes to open beside the normal one.
    pub lanes: Lanes,
    /// For DPDK only. Without it, `af_packet` and `af_xdp` follow the kernel's main routing table,
    /// and a card takes every peer to be on its own link.
    pub gateway: Option<Gateway>,
}

impl Config {
    /// Stock settings for `id`. `members` may include `id` itself.
    pub fn new(id: PeerId, members: impl IntoIterator<Item = (PeerId, SocketAddr)>) -> Self {
        let others = members.into_iter().filter(|(peer, _)| *peer != id);
        Self {
            id,
            peers: others.collect(),
            group: 0,
            profile: RtoProfile::default(),
            queue_limit: 4 << 20,
            mtu: ETHERNET_MTU,
            round_trip: Duration::ZERO,
            credentials: None,
            seed: None,
            restarts: 0,
            lanes: Lanes::default(),
            gateway: None,
        }
    }

    /// The timeout of a handshake that is allowed `on_a_lan` where the RTT is negligible.
    pub(crate) fn handshake_timeout(&self, on_a_lan: Duration) -> Duration {
        on_a_lan + 6 * self.round_trip
    }

    /// The seed of this incarnation.
    pub(crate) fn own_seed(&self) -> Option<u64> {
        Some(self.seed? ^ (u64::from(self.restarts) << 48))
    }

    /// The size of each peer's queue, for the protocol of `section`.
    pub(crate) fn send_queue(&self, section: Section) -> ByteSize {
        let stated = self.profile.windows(section).send_queue;
        stated.unwrap_or(ByteSize(self.queue_limit))
    }

    /// The longest datagram that fits the MTU.
    pub fn datagram_bytes(&self) -> usize {
        let has_ipv6 = self.peers.values().any(SocketAddr::is_ipv6);
        let longer_header = if has_ipv6 { 20 } else { 0 };
        datagram_bytes(self.mtu).saturating_sub(longer_header)
    }
}
