//! A protocol together with what carries its packets.

use profiles::{
    RtoProfile, named_enum,
    network::{ETHERNET_MTU, MTU_RANGE},
};

use crate::{
    Effective, Protocol, SetupError,
    datagram::datagram_bytes,
    dpdk, quic, rudp, sctp,
    security::{DTLS, TLS},
    tcp,
};

named_enum! {
    /// What carries a datagram protocol's packets.
    pub enum Io("kind of I/O") {
        /// A kernel socket, asleep until a packet comes.
        Socket = "socket",
        /// A kernel socket that is polled without a pause.
        Poll = "poll",
        /// A DPDK port.
        Dpdk = "dpdk",
    }
}

/// A protocol on some I/O.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stack {
    /// The protocol.
    pub protocol: Protocol,
    /// What carries its packets.
    pub io: Io,
    /// Which kind of port, if that is DPDK.
    pub device: dpdk::Device,
}

/// The protocol on a kernel socket; [`Protocol::Dpdk`] on memif.
impl From<Protocol> for Stack {
    fn from(protocol: Protocol) -> Self {
        Self {
            protocol,
            io: if protocol == Protocol::Dpdk {
                Io::Dpdk
            } else {
                Io::Socket
            },
            device: dpdk::Device::Memif,
        }
    }
}

impl Stack {
    /// Whether the parts go together.
    pub fn check(&self) -> Result<(), SetupError> {
        let why = match (self.protocol, self.io) {
            (Protocol::Tcp, Io::Poll | Io::Dpdk) => "tcp runs in the kernel, on a socket alone",
            (Protocol::Dpdk, Io::Socket | Io::Poll) => "dpdk is rudp on a DPDK port",
            _ => return Ok(()),
        };
        Err(SetupError::Invalid(format!(
            "the I/O cannot be {}: {why}",
            self.io
        )))
    }

    /// Whether the stack can keep to `mtu`.
    pub fn check_mtu(&self, mtu: u16) -> Result<(), SetupError> {
        let (least, most) = MTU_RANGE.into_inner();
        let (most, place) = match self.io {
            Io::Dpdk => (ETHERNET_MTU, " on DPDK"),
            Io::Socket | Io::Poll => (most, ""),
        };
        let why = || format!("the MTU must be from {least} to {most}{place}, not {mtu}");
        (least..=most)
            .contains(&mtu)
            .then_some(())
            .ok_or_else(|| SetupError::Invalid(why()))
    }

    /// Finds out what `profile` would come to on this machine, without sending anything.
    /// `secure` says whether there will be credentials.
    pub fn preview(&self, profile: &RtoProfile, secure: bool) -> Result<Effective, SetupError> {
        self.check()?;
        let bytes = datagram_bytes(ETHERNET_MTU);
        let (mut effective, security) = match self.protocol {
            Protocol::Tcp => (tcp::preview(profile)?, TLS),
            Protocol::Sctp => (sctp::preview(profile, secure, bytes)?, TLS),
            Protocol::Quic => (quic::preview(profile, bytes), TLS),
            other => (rudp::preview(other, profile, bytes)?, DTLS),
        };
        if secure {
            effective.security = Some(security.to_owned());
        }
        Ok(effective)
    }
}
