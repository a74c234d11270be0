//! The table of protocols: how each is bound, and what runs on it.

use std::{
    io,
    net::{SocketAddr, TcpListener, UdpSocket},
    time::Instant,
};

use crate::{
    Config, Io, Protocol, SetupError, Stack, Timer, Transport,
    datagram::{DatagramProtocol, Driver, PacketIo, UdpIo},
    dpdk::{self, DpdkIo},
    quic::Quic,
    rudp::Rudp,
    sctp::Sctp,
    security::Dtls,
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
    Udp(UdpSocket),
    Dpdk(dpdk::Claim),
}

impl Socket {
    /// Binds `address` for a [`Protocol`] or a whole [`Stack`]. Port 0 takes any free one.
    pub fn bind(stack: impl Into<Stack>, address: SocketAddr) -> Result<Self, SetupError> {
        let stack = stack.into();
        stack.check()?;
        let bound = match (stack.protocol, stack.io) {
            (Protocol::Tcp, _) => Bound::Tcp(tcp::listen(address)?),
            (_, Io::Socket | Io::Poll) => Bound::Udp(UdpSocket::bind(address)?),
            (_, Io::Dpdk) => Bound::Dpdk(dpdk::Claim::new(stack.device.clone(), address)?),
        };
        let address = match &bound {
            Bound::Tcp(listener) => listener.local_addr()?,
            Bound::Udp(socket) => socket.local_addr()?,
            Bound::Dpdk(claim) => claim.address().into(),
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
        self.stack.check_mtu(config.mtu)?;
        let buffer = config.profile.windows(self.stack.protocol.section()).buffer;
        let burst = buffer.unwrap_or_default().0;
        let io: Box<dyn PacketIo> = match (self.bound, self.stack.io) {
            (Bound::Tcp(listener), _) => return Ok(Box::new(Tcp::new(listener, config)?)),
            (Bound::Udp(socket), Io::Poll) => {
                Box::new(UdpIo::busy_polled(socket)?.with_room_for(burst)?)
            }
            (Bound::Udp(socket), _) => Box::new(UdpIo::new(socket)?.with_room_for(burst)?),
            (Bound::Dpdk(claim), _) => Box::new(DpdkIo::open(claim, &config)?),
        };
        let protocol = datagram_protocol(self.stack.protocol, &config)?;
        Ok(Box::new(Driver::new(
            protocol,
            io,
            Box::new(Timer::new()?),
            &config,
        )))
    }
}

fn datagram_protocol(
    protocol: Protocol,
    config: &Config,
) -> Result<Box<dyn DatagramProtocol>, SetupError> {
    let rudp = |packet_bytes| {
        let nonce = getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?;
        Rudp::new(protocol, config, packet_bytes, nonce, Instant::now())
    };
    Ok(match (protocol, &config.credentials) {
        (Protocol::Sctp, _) => Box::new(Sctp::new(config)?),
        (Protocol::Quic, _) => Box::new(Quic::new(config, Instant::now())?),
        // `Rudp` refuses a protocol that is not its own.
        (_, None) => Box::new(rudp(config.datagram_bytes())?),
        (_, Some(credentials)) => Box::new(Dtls::new(
            Box::new(rudp(Dtls::packet_bytes(config))?),
            config,
            credentials,
        )?),
    })
}
