//! What an endpoint is told.

use std::{collections::BTreeMap, fmt, net::SocketAddr, time::Duration};

use profiles::{ByteSize, RtoProfile, Section, network::ETHERNET_MTU};
use serde::{Deserialize, Serialize};

use crate::Credentials;

/// A member of a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PeerId(pub u16);

impl PeerId {
    /// Whether this is the end that opens the link with `peer`.
    pub(crate) fn calls(self, peer: Self) -> bool {
        self > peer
    }
}

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "peer {}", self.0)
    }
}

/// An endpoint's place in its group.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// This endpoint.
    pub id: PeerId,
    /// The peers that it links with, each of which must list it in turn.
    pub peers: BTreeMap<PeerId, SocketAddr>,
    /// Tells this group from another that comes to use the same ports. It is no secret. SCTP does
    /// not carry it.
    pub group: u64,
    /// Timers and options.
    pub profile: RtoProfile,
    /// A peer's queue takes no more messages once it holds so many bytes, unless the profile has a
    /// `send_queue`.
    pub queue_limit: usize,
    /// The longest IP packet, from 1,280 to 9,000 bytes. TCP learns it from the kernel instead.
    pub mtu: u16,
    /// The longest round trip that a handshake is expected to meet. It is given up after some
    /// seconds and a few of these. No other timer depends on it.
    pub round_trip: Duration,
    /// With these, links are authenticated and encrypted, by TLS or DTLS. QUIC needs them.
    pub credentials: Option<Credentials>,
    /// Makes QUIC's choices other than its keys repeatable, and so guessable. For simulations.
    pub seed: Option<u64>,
    /// For DPDK alone. Without it, `af_packet` and `af_xdp` follow the kernel's main routing table,
    /// and a card takes every peer to be on its own link.
    pub gateway: Option<crate::dpdk::Gateway>,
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
            gateway: None,
        }
    }

    /// When to give up a handshake that would get `on_a_lan` if the path took no time.
    pub(crate) fn handshake_timeout(&self, on_a_lan: Duration) -> Duration {
        on_a_lan + 6 * self.round_trip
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
        crate::datagram::datagram_bytes(self.mtu).saturating_sub(longer_header)
    }
}
