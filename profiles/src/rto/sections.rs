//! What a profile says of each transport.

use serde::{Deserialize, Serialize};

use super::{Timers, Windows};
use crate::named_enum;

named_enum! {
    /// The part of a profile for one transport.
    pub enum Section("section") {
        /// TCP.
        Tcp = "tcp",
        /// SCTP.
        Sctp = "sctp",
        /// QUIC.
        Quic = "quic",
        /// RUDP, on a socket or on DPDK.
        Rudp = "rudp",
    }
}

named_enum! {
    /// The implementations of SCTP.
    pub enum SctpStack("SCTP stack") {
        /// usrsctp, in this process.
        Usrsctp = "usrsctp",
        /// Linux's.
        Kernel = "kernel",
    }
}

named_enum! {
    /// How QUIC's streams carry messages.
    pub enum QuicStreams("use of streams") {
        /// One stream for each peer, so messages keep their order.
        PerPeer = "per-peer",
        /// One stream for each message, so none waits for another.
        PerMessage = "per-message",
    }
}

named_enum! {
    /// quinn's congestion controllers.
    pub enum QuicCongestion("congestion controller") {
        /// CUBIC.
        Cubic = "cubic",
        /// NewReno.
        Reno = "reno",
        /// BBR, which quinn calls experimental.
        Bbr = "bbr",
    }
}

named_enum! {
    /// RUDP's congestion controllers.
    pub enum RudpCongestion("congestion controller") {
        /// It sends whatever its fixed windows allow.
        None = "none",
        /// CUBIC, with a window that never falls below the initial one.
        Cubic = "cubic",
    }
}

/// Declares a section: its timers, its windows, and its options with their defaults.
macro_rules! sections {
    ($($(#[$meta:meta])* $name:ident {
        $($(#[$field_meta:meta])* $field:ident: $type:ty = $default:expr,)+
    })+) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        pub struct $name {
            /// The timers.
            #[serde(flatten)]
            pub timers: Timers,
            /// The buffers and windows.
            #[serde(flatten)]
            pub windows: Windows,
            $($(#[$field_meta])* pub $field: $type,)+
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    timers: Timers::default(),
                    windows: Windows::default(),
                    $($field: $default,)+
                }
            }
        }
    )+};
}

sections! {
    /// What a profile says of TCP.
    TcpSection {
        /// The congestion control. `None` is cubic, or reno where cubic is not permitted.
        congestion: Option<String> = None,
        /// Whether Nagle's algorithm is off.
        nodelay: bool = true,
        /// Whether F-RTO undoes a spurious timeout. `None` leaves the machine's setting.
        frto: Option<bool> = None,
        /// Whether every segment is acknowledged at once.
        quickack: bool = false,
        /// Whether small writes are merged behind a queued packet. `None` leaves the machine's setting.
        autocorking: Option<bool> = None,
    }

    /// What a profile says of SCTP.
    SctpSection {
        /// Whether a message waits at the receiver for those sent before it.
        ordered: bool = true,
        /// How many packets make the receiver acknowledge at once.
        sack_frequency: u16 = 2,
        /// The most packets that are sent at once, or 0 for no limit.
        max_burst: u16 = 4,
        /// The timeout is at least so many smoothed round trips, whatever `min` and `max` say.
        min_round_trips: u8 = 0,
        /// The implementation.
        stack: SctpStack = SctpStack::Usrsctp,
    }

    /// What a profile says of QUIC.
    QuicSection {
        /// How streams carry messages.
        streams: QuicStreams = QuicStreams::PerPeer,
        /// The congestion controller.
        congestion: QuicCongestion = QuicCongestion::Cubic,
        /// A packet counts as lost once one with a number so much higher is acknowledged.
        packet_threshold: u16 = 3,
    }

    /// What a profile says of RUDP.
    RudpSection {
        /// The most packets under way to one peer. `None` is as many as `buffer` holds, or else 1,000.
        window: Option<u16> = None,
        /// Whether only the segments that were lost are resent, and not their whole message.
        selective: bool = false,
        /// Whether a packet counts as lost once a later one has arrived.
        gaps: bool = false,
        /// How often the last packet is resent before a timeout.
        probes: u8 = 0,
        /// The most copies of a packet that are sent unasked, where loss makes them pay.
        copies: u8 = 0,
        /// The congestion controller.
        congestion: RudpCongestion = RudpCongestion::None,
    }
}
