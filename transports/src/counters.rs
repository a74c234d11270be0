//! What an endpoint has counted since it joined.

use crate::link::Tally;

/// Declares a set of totals that can be added up, and taken from a later reading.
macro_rules! totals {
    ($(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)+
        }

        impl std::ops::Add for $name {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                Self { $($field: self.$field + other.$field,)+ }
            }
        }

        impl std::ops::AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl std::iter::Sum for $name {
            fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
                all.fold(Self::default(), std::ops::Add::add)
            }
        }

        impl std::ops::Sub for $name {
            type Output = Self;

            fn sub(self, earlier: Self) -> Self {
                use $crate::counters::Growth;
                Self { $($field: self.$field.since(earlier.$field),)+ }
            }
        }
    };
}

pub(crate) use totals;

pub(crate) trait Growth {
    fn since(self, earlier: Self) -> Self;
}

impl Growth for u64 {
    fn since(self, earlier: Self) -> Self {
        self.saturating_sub(earlier)
    }
}

impl Growth for f64 {
    fn since(self, earlier: Self) -> Self {
        self - earlier
    }
}

impl Growth for Tally {
    fn since(self, earlier: Self) -> Self {
        self - earlier
    }
}

totals! {
    /// Totals over all of an endpoint's links. Packets and bytes are as on an Ethernet wire:
    /// headers, acknowledgements and retransmissions included.
    Counters {
        /// Messages accepted for sending.
        messages_sent: u64,
        /// Messages delivered.
        messages_received: u64,
        /// Packets sent, those that the link model then dropped among them.
        packets_sent: u64,
        /// Packets received.
        packets_received: u64,
        /// Bytes sent.
        bytes_sent: u64,
        /// Bytes received.
        bytes_received: u64,
        /// Packets that carried data for a second or later time.
        retransmissions: u64,
        /// RUDP packets that repeated another unasked, in case it is lost.
        copies: u64,
        /// RUDP packets that carried nothing but an acknowledgement.
        bare_acks: u64,
        /// Messages refused because a peer's queue was full.
        queue_full: u64,
        /// Links that broke.
        link_resets: u64,
        /// Packets, frames and connections dropped as garbage, oversized, replayed or foreign.
        rejected: u64,
        /// Datagrams lost because a local buffer was full.
        buffer_drops: u64,
        /// What the endpoint's own link model did, if it has one.
        link: Tally,
    }
}

/// The Ethernet and IP headers of a packet to or from `address`.
pub(crate) fn ethernet_and_ip_bytes(address: std::net::SocketAddr) -> u64 {
    14 + if address.is_ipv4() { 20 } else { 40 }
}
