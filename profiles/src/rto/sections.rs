//! A profile's settings for each transport.

use serde::{Deserialize, Serialize};

use super::values::{boolean, number, parse, positive, size, timeout, up_to_8, word};
use crate::{ByteSize, Span, named_enum};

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
        /// One stream for each message, which avoids head-of-line blocking.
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
    #[derive(Default)]
    pub enum RudpCongestion("congestion controller") {
        /// No congestion control: only the fixed windows limit it.
        #[default]
        None = "none",
        /// CUBIC, with a window that never falls below the initial one.
        Cubic = "cubic",
        /// The measured bandwidth-delay product, which yields to queues and not to random loss.
        Model = "model",
    }
}

/// Declares structs of settings. A field is a key, with its default and its parser. The fields in
/// brackets are structs whose keys are included.
macro_rules! settings {
    ($($(#[$meta:meta])* $name:ident [$($part:ident: $part_type:ty),*] {
        $($(#[$field_meta:meta])* $field:ident: $type:ty = $default:expr => $parse:expr,)+
    })+) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct $name {
            $(#[doc = concat!("The ", stringify!($part), ".")]
            #[serde(flatten)]
            pub $part: $part_type,)*
            $($(#[$field_meta])* pub $field: $type,)+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($part: Default::default(),)* $($field: $default,)+ }
            }
        }

        impl $name {
            pub(super) const KEYS: &[&str] = &[$(stringify!($field),)+];

            /// Sets the value of `key` from `text`. An unknown key is ignored.
            pub(super) fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
                match key {
                    $(stringify!($field) => self.$field = $parse(text)?.into(),)+
                    _ => { $(self.$part.set(key, text)?;)* }
                }
                Ok(())
            }
        }
    )+};
}

settings! {
    /// Retransmission timers. In a profile, `None` leaves the transport's stock value.
    #[derive(Copy)]
    Timers [] {
        /// The RTO before the first RTT sample (RFC 6298, §2.1).
        initial: Option<Span> = None => timeout,
        /// The minimum RTO (RFC 6298, §2.4).
        min: Option<Span> = None => timeout,
        /// The maximum RTO, which caps the backoff (RFC 6298, §2.5).
        max: Option<Span> = None => timeout,
        /// The maximum time that a delayed ACK waits for data to piggyback on.
        ack_delay: Option<Span> = None => parse::<Span>,
    }

    /// Buffers and windows. In a profile, `None` leaves the transport's stock value.
    #[derive(Copy)]
    Windows [] {
        /// The maximum number of bytes in flight on a link.
        buffer: Option<ByteSize> = None => size,
        /// The maximum number of bytes that are queued for one peer.
        send_queue: Option<ByteSize> = None => size,
        /// The initial congestion window (cwnd), in packets.
        initial_window: Option<u16> = None => |text| number(text, 2..=10_000_u16),
        /// Whether the congestion window shrinks after an idle period.
        idle_restart: Option<bool> = None => boolean,
    }

    /// A profile's settings for TCP.
    TcpSection [timers: Timers, windows: Windows] {
        /// The congestion control. `None` is cubic, or reno where cubic is not permitted.
        congestion: Option<String> = None => word,
        /// Whether Nagle's algorithm is off.
        nodelay: bool = true => boolean,
        /// Whether F-RTO undoes a spurious timeout. `None` leaves the machine's setting.
        frto: Option<bool> = None => boolean,
        /// Whether every segment is acknowledged at once.
        quickack: bool = false => boolean,
        /// Whether small writes are merged behind a queued packet. `None` leaves the machine's setting.
        autocorking: Option<bool> = None => boolean,
    }

    /// A profile's settings for SCTP.
    SctpSection [timers: Timers, windows: Windows] {
        /// Whether a message waits at the receiver for those sent before it.
        ordered: bool = true => boolean,
        /// The number of packets after which the receiver sends a SACK without delay.
        sack_frequency: u16 = 2 => positive,
        /// The maximum number of packets in a burst, or 0 for no limit.
        max_burst: u16 = 4 => |text| number(text, 0..=u16::MAX),
        /// The RTO is at least this multiple of SRTT, whatever `min` and `max` say.
        min_round_trips: u8 = 0 => up_to_8,
        /// The implementation.
        stack: SctpStack = SctpStack::Usrsctp => parse::<SctpStack>,
    }

    /// A profile's settings for QUIC.
    QuicSection [timers: Timers, windows: Windows] {
        /// How streams carry messages.
        streams: QuicStreams = QuicStreams::PerPeer => parse::<QuicStreams>,
        /// The congestion controller.
        congestion: QuicCongestion = QuicCongestion::Cubic => parse::<QuicCongestion>,
        /// The reordering threshold for loss detection, in packets (RFC 9002, §6.1.1).
        packet_threshold: u16 = 3 => positive,
    }

    /// A profile's settings for RUDP.
    RudpSection [timers: Timers, windows: Windows] {
        /// The maximum packets in flight to a peer. `None` is as many as `buffer` holds, or else 1,000.
        window: Option<u16> = None => positive,
        /// Whether only the segments that were lost are resent, and not their whole message.
        selective: bool = false => boolean,
        /// Fast retransmit: whether a packet counts as lost once a later one has arrived.
        gaps: bool = false => boolean,
        /// The number of tail loss probes before a timeout.
        probes: u8 = 0 => up_to_8,
        /// The maximum number of redundant copies of a packet, which are sent if loss is high enough.
        copies: u8 = 0 => up_to_8,
        /// Whether a long message is erasure-coded, with as much repair as the measured loss calls for.
        repair: bool = false => boolean,
        /// Whether packets leave at the measured bandwidth, which all peers share, and not in bursts.
        pacing: bool = false => boolean,
        /// The congestion controller.
        congestion: RudpCongestion = RudpCongestion::None => parse::<RudpCongestion>,
    }
}

impl Timers {
    /// Each timer with the key that sets it.
    pub fn by_key(&self) -> [(&'static str, Option<Span>); 4] {
        [
            ("initial", self.initial),
            ("min", self.min),
            ("max", self.max),
            ("ack_delay", self.ack_delay),
        ]
    }

    pub(super) fn contradiction(&self) -> Option<String> {
        if self.max == Some(Span::ZERO) {
            return Some("max is 0".to_owned());
        }
        let [initial, min, max, _] = self.by_key();
        for pair in [(min, max), (min, initial), (initial, max)] {
            if let ((low_key, Some(low)), (high_key, Some(high))) = pair {
                if low > high {
                    return Some(format!("{low_key} ({low}) is above {high_key} ({high})"));
                }
            }
        }
        None
    }
}
