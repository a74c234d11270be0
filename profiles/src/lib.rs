//! RTO and network profiles, traffic patterns, systems, and the names and quantities that users write in flags and files.
//!
//! ```
//! use profiles::{Protocol, RtoProfile};
//!
//! let mut profile = RtoProfile::load("s50")?;
//! profile.apply(&["min=20ms".parse()?]);
//!
//! let timers = profile.timers(Protocol::Sctp.section());
//! assert_eq!(timers.min, Some("20ms".parse()?));
//! assert_eq!(timers.max, Some("50ms".parse()?));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod document;
mod error;
pub mod names;
pub mod network;
pub mod rto;
mod system;
pub mod text;
pub mod traffic;
pub mod units;

pub use error::{ProfileError, Result};
pub use network::NetworkProfile;
pub use rto::{Override, RtoProfile, Section, Timers, Windows};
pub use system::System;
pub use traffic::{TrafficOverride, TrafficPattern};
pub use units::{Bandwidth, ByteSize, Percent, Span};

#[doc(hidden)]
pub use serde as __serde;

named_enum! {
    /// A transport protocol.
    pub enum Protocol("protocol") {
        /// The kernel's TCP.
        Tcp = "tcp",
        /// SCTP: usrsctp in UDP, or the kernel's.
        Sctp = "sctp",
        /// QUIC by quinn.
        Quic = "quic",
        /// Reliable UDP, in which the reply is the acknowledgement.
        Rudp = "rudp",
        /// RUDP's packets without retransmission: the control.
        Udp = "udp",
        /// RUDP on a DPDK port.
        Dpdk = "dpdk",
    }
}

impl Protocol {
    /// The part of a profile that this protocol follows.
    pub fn section(self) -> Section {
        match self {
            Self::Tcp => Section::Tcp,
            Self::Sctp => Section::Sctp,
            Self::Quic => Section::Quic,
            Self::Rudp | Self::Udp | Self::Dpdk => Section::Rudp,
        }
    }
}
