//! A protocol together with what carries its packets.

use std::time::Instant;

use profiles::{
    RtoProfile, named_enum,
    network::{ETHERNET_MTU, MTU_RANGE},
    rto::SctpStack,
};

use crate::{
    Config, Credentials, Effective, PeerId, Protocol, SetupError, datagram_protocol, dpdk, tcp,
};

named_enum! {
    /// What carries a datagram protocol's packets.
    pub enum Io("kind of I/O") {
        /// A kernel socket, on which the task sleeps until a packet arrives.
        Socket = "socket",
        /// A kernel socket that is busy-polled.
        Poll = "poll",
        /// A DPDK port.
        Dpdk = "dpdk",
    }
}

/// A protocol on some I/O.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stack {
    /// The protocol.
    pub protocol: Protocol,
    /// What carries its packets.
    pub io: Io,
    /// Which kind of port, if that is DPDK.
    pub device: dpdk::Device,
    /// Which implementation, if the protocol is SCTP. The profile must name the same.
    pub sctp: SctpStack,
}

/// The protocol on a kernel socket; [`Protocol::Dpdk`] on memif.
impl From<Protocol> for Stack {
    fn from(protocol: Protocol) -> Self {
        let is_dpdk = protocol == Protocol::Dpdk;
        Self {
            protocol,
            io: if is_dpdk { Io::Dpdk } else { Io::Socket },
            device: dpdk::Device::Memif,
            sctp: SctpStack::Usrsctp,
        }
    }
}

impl Stack {
    /// Whether the kernel makes its packets, so that this process can neither impair nor see them.
    pub fn is_in_kernel(&self) -> bool {
        match self.protocol {
            Protocol::Tcp => true,
            Protocol::Sctp => self.sctp == SctpStack::Kernel,
            Protocol::Quic | Protocol::Rudp | Protocol::Udp | Protocol::Dpdk => false,
        }
    }

    /// Fails unless the protocol can run on the I/O.
    pub fn check(&self) -> Result<(), SetupError> {
        let why = match (self.protocol, self.io) {
            (Protocol::Tcp, Io::Poll | Io::Dpdk) => "tcp runs in the kernel, on a socket alone",
            (_, Io::Poll | Io::Dpdk) if self.is_in_kernel() => {
                "with sctp.stack=kernel, sctp runs on a socket alone"
            }
            (Protocol::Dpdk, Io::Socket | Io::Poll) => "dpdk is rudp on a DPDK port",
            _ => return Ok(()),
        };
        let why = format!("the I/O cannot be {}: {why}", self.io);
        Err(SetupError::Invalid(why))
    }

    /// Fails unless the stack supports `mtu`.
    pub fn check_mtu(&self, mtu: u16) -> Result<(), SetupError> {
        let (min, max) = MTU_RANGE.into_inner();
        let (max, place) = match self.io {
            Io::Dpdk => (ETHERNET_MTU, " on DPDK"),
            Io::Socket | Io::Poll => (max, ""),
        };
        if !(min..=max).contains(&mtu) {
            let why = format!("the MTU must be from {min} to {max}{place}, not {mtu}");
            return Err(SetupError::Invalid(why));
        }
        Ok(())
    }

    /// The settings that `profile` would give on this machine, read from an endpoint without peers.
    /// `secure` says whether there will be credentials. It also finds a missing Cargo feature.
    pub fn preview(&self, profile: &RtoProfile, secure: bool) -> Result<Effective, SetupError> {
        self.check()?;
        if self.io == Io::Dpdk && !cfg!(feature = "dpdk") {
            return Err(SetupError::NotCompiled("dpdk"));
        }
        let mut config = Config::new(PeerId(0), []);
        config.profile = profile.clone();
        if secure || self.protocol == Protocol::Quic {
            // Without peers, no key is loaded.
            config.credentials = Some(Credentials::default());
        }
        if self.protocol == Protocol::Tcp {
            return Ok(tcp::resolve(&config)?.1);
        }
        #[cfg(feature = "sctp")]
        if self.protocol == Protocol::Sctp && profile.sctp.stack == SctpStack::Kernel {
            return crate::sctp::kernel::preview(&config);
        }
        let endpoint = datagram_protocol(self.protocol, &config, Instant::now())?;
        Ok(endpoint.effective().clone())
    }
}
