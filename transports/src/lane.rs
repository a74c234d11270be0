//! The ways in which a message can travel to a peer.

use serde::{Deserialize, Serialize};

/// What QUIC, SCTP and RUDP may add to a message in one packet, at most.
const MAX_PACKET_OVERHEAD: usize = 160;

/// How a message travels. Each lane has a queue of its own, and there is no order between lanes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Reliable. Every link has it.
    Normal,
    /// Reliable, and not behind the normal messages: a second connection in TCP, a stream in QUIC and
    /// SCTP, a queue in RUDP. It still shares the path and, except in TCP, the congestion window.
    Priority,
    /// Sent once, ahead of the normal messages and under the same congestion control: a QUIC
    /// datagram, partial reliability in SCTP, a datagram in RUDP. It must fit into one packet.
    Unreliable,
}

/// The lanes that a link has beside the normal one. Both of its ends must ask for the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lanes {
    /// Whether it has [`Lane::Priority`].
    pub priority: bool,
    /// Whether it has [`Lane::Unreliable`].
    pub unreliable: bool,
}

impl Lanes {
    /// Whether `lane` is among them.
    pub fn has(self, lane: Lane) -> bool {
        match lane {
            Lane::Normal => true,
            Lane::Priority => self.priority,
            Lane::Unreliable => self.unreliable,
        }
    }
}

/// The longest message on [`Lane::Unreliable`], in any transport, where IP packets have `mtu` bytes.
pub const fn max_unreliable_bytes(mtu: u16) -> usize {
    (mtu as usize).saturating_sub(40 + 8 + MAX_PACKET_OVERHEAD)
}
