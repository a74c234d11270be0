//! Packet I/O on the simulated network, which the real driver and protocols run on.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    task::{Context, Poll},
};

use bytes::Bytes;
use profiles::rto::SctpStack;
use transports::{
    Clock, Config, Counters, PeerId, Protocol, SetupError, Tap, Transport,
    datagram::{Driver, HEADER_BYTES, PacketIo},
    datagram_protocol,
    link::Fate,
};

use crate::{
    cpu::Cpu,
    network::{SimNetwork, SimPacket, Subnet},
};

/// The most datagrams that one read delivers.
const BURST: usize = 32;

/// A host's interface on one subnet.
pub struct SimNic {
    /// The microseconds that it costs the host to send a packet, or to receive one.
    pub packet_us: f64,
    /// Is shown each datagram that the host sends.
    pub tap: Option<Tap>,
    host: PeerId,
    cpu: Cpu,
    network: SimNetwork,
    subnet: Subnet,
    /// A host has one uplink, so only its first interface reports the counters of that.
    counts_uplink: bool,
}

impl SimNic {
    pub(crate) fn new(host: PeerId, cpu: Cpu, network: SimNetwork, subnet: Subnet) -> Self {
        Self {
            packet_us: 0.0,
            tap: None,
            counts_uplink: network.attach(host, subnet),
            host,
            cpu,
            network,
            subnet,
        }
    }

    /// The address of `host` on any subnet. Only the port tells hosts apart.
    pub fn address(host: PeerId) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, host.0 + 1).into()
    }

    /// Runs `protocol` on this interface. Refuses one that cannot run in virtual time.
    pub fn join(
        self,
        protocol: Protocol,
        config: &Config,
    ) -> Result<Box<dyn Transport>, SetupError> {
        let is_simulated = match protocol {
            Protocol::Quic => true,
            Protocol::Rudp | Protocol::Udp => config.credentials.is_none(),
            Protocol::Sctp => config.profile.sctp.stack == SctpStack::Usrsctp,
            Protocol::Tcp | Protocol::Dpdk => false,
        };
        if !is_simulated {
            return Err(SetupError::Invalid(format!(
                "{protocol} cannot be simulated as asked: quic and usrsctp can, and rudp and udp without DTLS"
            )));
        }
        let protocol = datagram_protocol(protocol, config, self.cpu.now())?;
        let clock = Box::new(self.cpu.clone());
        Ok(Box::new(Driver::new(
            protocol,
            Box::new(self),
            clock,
            config,
        )))
    }

    /// Sends a packet that is `bytes` long on the wire.
    pub(crate) fn send(&self, to: PeerId, packet: SimPacket, bytes: usize) -> Option<Fate> {
        self.cpu.charge(self.packet_us);
        let ends = [self.host, to];
        self.network
            .send(self.subnet, ends, packet, bytes, self.cpu.now())
    }

    /// The packets that have arrived by now, each with its sender.
    pub(crate) fn receive(&self) -> impl Iterator<Item = (PeerId, SimPacket)> {
        let now = self.cpu.now();
        std::iter::from_fn(move || {
            let packet = self.network.receive(self.subnet, self.host, now)?;
            self.cpu.charge(self.packet_us);
            Some(packet)
        })
    }
}

impl PacketIo for SimNic {
    fn poll_receive(
        &mut self,
        _: &mut Context<'_>,
        deliver: &mut dyn FnMut(SocketAddr, &[u8]),
    ) -> Poll<io::Result<()>> {
        let mut outcome = Poll::Pending;
        for (from, packet) in self.receive().take(BURST) {
            if let SimPacket::Datagram(datagram) = packet {
                deliver(Self::address(from), &datagram);
                outcome = Poll::Ready(Ok(()));
            }
        }
        outcome
    }

    fn transmit(&mut self, datagrams: &[(SocketAddr, Bytes)]) {
        for (address, datagram) in datagrams {
            let to = PeerId(address.port() - 1);
            let packet = SimPacket::Datagram(datagram.clone());
            let fate = self.send(to, packet, HEADER_BYTES + datagram.len());
            let has_left = fate.is_some() || !self.subnet.is_impaired;
            if let Some(tap) = self.tap.as_mut().filter(|_| has_left) {
                tap(to, datagram, fate);
            }
        }
    }

    fn counters(&self) -> Counters {
        if self.counts_uplink {
            self.network.counters(self.host)
        } else {
            Counters::default()
        }
    }
}
