//! Binds an address, and puts a protocol and its I/O together.

use std::net::{SocketAddr, TcpListener, UdpSocket};

#[cfg(feature = "sctp")]
use crate::sctp::kernel::{self, KernelSctp};
use crate::{
    Clock, Config, Io, Protocol, SetupError, Stack, Timer, Transport,
    datagram::{Driver, PacketIo, UdpIo},
    datagram_protocol,
    dpdk::Reservation,
    tcp::{self, Tcp},
};

/// A bound address that has not joined a group yet.
///
/// Binding comes first so that peers can take any free port and tell each other afterwards.
#[derive(Debug)]
pub struct Socket {
    stack: Stack,
    address: SocketAddr,
    bound: Bound,
}

#[derive(Debug)]
enum Bound {
    Tcp(TcpListener),
    #[cfg(feature = "sctp")]
    KernelSctp(socket2::Socket),
    Udp(UdpSocket),
    Dpdk(Reservation),
}

impl Socket {
    /// Binds `address` for a [`Protocol`] or a whole [`Stack`]. Port 0 takes any free one.
    pub fn bind(stack: impl Into<Stack>, address: SocketAddr) -> Result<Self, SetupError> {
        let stack = stack.into();
        stack.check()?;
        let bound = match (stack.protocol, stack.io) {
            (Protocol::Tcp, _) => Bound::Tcp(tcp::listen(address)?),
            #[cfg(feature = "sctp")]
            (Protocol::Sctp, _) if stack.is_in_kernel() => {
                Bound::KernelSctp(kernel::bind(address)?)
            }
            (_, Io::Socket | Io::Poll) => Bound::Udp(UdpSocket::bind(address)?),
            (_, Io::Dpdk) => Bound::Dpdk(Reservation::new(stack.device.clone(), address)?),
        };
        let address = match &bound {
            Bound::Tcp(listener) => listener.local_addr()?,
            #[cfg(feature = "sctp")]
            Bound::KernelSctp(socket) => socket.local_addr()?.as_socket().unwrap_or(address),
            Bound::Udp(socket) => socket.local_addr()?,
            Bound::Dpdk(reserved) => reserved.address.into(),
        };
        Ok(Self {
            stack,
            address,
            bound,
        })
    }

    /// The address at which peers reach this socket.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Starts to link with the peers, which may join earlier or later.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime that has I/O and time enabled.
    pub fn join(self, config: Config) -> Result<Box<dyn Transport>, SetupError> {
        self.join_with_clock(config, Box::new(Timer::new()?))
    }

    /// Like [`join`](Self::join), but the timers that are not the kernel's go by `clock`.
    pub fn join_with_clock(
        self,
        config: Config,
        clock: Box<dyn Clock>,
    ) -> Result<Box<dyn Transport>, SetupError> {
        self.stack.check_mtu(config.mtu)?;
        let asked = config.profile.sctp.stack;
        if self.stack.protocol == Protocol::Sctp && asked != self.stack.sctp {
            return Err(SetupError::Invalid(format!(
                "the profile has sctp.stack={asked}, and the socket was bound for {}; set Stack::sctp",
                self.stack.sctp
            )));
        }
        let buffer = config.profile.windows(self.stack.protocol.section()).buffer;
        let io: Box<dyn PacketIo> = match self.bound {
            Bound::Tcp(listener) => return Ok(Box::new(Tcp::new(listener, config, clock)?)),
            #[cfg(feature = "sctp")]
            Bound::KernelSctp(socket) => {
                return Ok(Box::new(KernelSctp::new(socket, config, clock)?));
            }
            Bound::Udp(socket) => {
                let is_polled = self.stack.io == Io::Poll;
                Box::new(UdpIo::new(socket, is_polled, buffer.unwrap_or_default())?)
            }
            #[cfg(not(feature = "dpdk"))]
            Bound::Dpdk(_) => return Err(SetupError::NotCompiled("dpdk")),
            #[cfg(feature = "dpdk")]
            Bound::Dpdk(reserved) => Box::new(crate::dpdk::DpdkIo::open(reserved, &config)?),
        };
        let protocol = datagram_protocol(self.stack.protocol, &config, clock.now())?;
        Ok(Box::new(Driver::new(protocol, io, clock, &config)))
    }
}
