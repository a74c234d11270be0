//! Packet I/O on DPDK ports, with a minimal network stack of its own.
//!
//! DPDK is loaded when it is first needed, so a program runs without it. Nothing here ever falls
//! back to a kernel socket.

mod card;
mod device;
pub(crate) mod frames;
mod library;
mod routes;
mod wire;

use std::{
    collections::BTreeMap,
    io,
    net::{SocketAddr, SocketAddrV4, UdpSocket},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use bytes::Bytes;
pub use device::Device;
use library::Port;
pub use routes::Gateway;
use routes::Routes;
use socket2::SockRef;
use wire::{Kind, Nic, Wire};

use crate::{
    Config, Counters, SetupError,
    datagram::{PacketIo, Spinner},
};

/// The ports that Debian's DPDK allows a process.
pub const MAX_PORTS: usize = 32;

/// How often link state and ARP are looked after.
const UPKEEP: Duration = Duration::from_millis(10);

fn ipv4(address: SocketAddr) -> Result<SocketAddrV4, SetupError> {
    match address {
        SocketAddr::V4(address) if !address.ip().is_unspecified() => Ok(address),
        _ => Err(SetupError::Invalid(format!(
            "DPDK needs one IPv4 address, not {address}"
        ))),
    }
}

/// An address for a DPDK endpoint.
#[derive(Debug)]
pub(crate) struct Claim {
    device: Device,
    address: SocketAddrV4,
    /// Never read or written. It keeps the port from others, and keeps a kernel that sees the
    /// frames too from answering them with ICMP.
    _placeholder: Option<UdpSocket>,
}

impl Claim {
    pub fn new(device: Device, address: SocketAddr) -> Result<Self, SetupError> {
        device.check()?;
        let is_kernels = !matches!(device, Device::Pci(_));
        let placeholder = is_kernels.then(|| UdpSocket::bind(address)).transpose()?;
        let address = match &placeholder {
            Some(socket) => SockRef::from(socket)
                .set_recv_buffer_size(0)
                .and(socket.local_addr())?,
            None => address,
        };
        Ok(Self {
            device,
            address: ipv4(address)?,
            _placeholder: placeholder,
        })
    }

    pub fn address(&self) -> SocketAddrV4 {
        self.address
    }
}

pub(crate) struct DpdkIo {
    wires: Vec<Wire<Port>>,
    /// The wire that leads to each peer.
    routes: BTreeMap<SocketAddr, (usize, SocketAddrV4)>,
    spinner: Spinner,
    next_upkeep: Instant,
    _claim: Claim,
}

impl DpdkIo {
    pub fn open(claim: Claim, config: &Config) -> Result<Self, SetupError> {
        let (own, pool) = (claim.address, claim.device.pool()?);
        let peers = config.peers.values().map(|address| ipv4(*address));
        let peers = peers.collect::<Result<Vec<_>, _>>()?;
        let mut wires = Vec::new();
        if claim.device == Device::Memif {
            for (&id, &peer) in config.peers.keys().zip(&peers) {
                let is_client = config.id.calls(id);
                let (server, client) = if is_client {
                    (peer, config.id)
                } else {
                    (own, id)
                };
                let mut port = device::open_memif(server, client, is_client, pool.clone())?;
                let kind = if is_client {
                    Kind::MemifClient
                } else {
                    port.restart().map_err(SetupError::Unavailable)?;
                    Kind::MemifServer
                };
                wires.push(Wire::new(port, kind, own, &[peer], &Routes::default()));
            }
        } else {
            let routes = match (config.gateway, &claim.device) {
                (Some(gateway), _) => Routes::by_gateway(*own.ip(), gateway),
                (None, Device::Pci(_)) => Routes::default(),
                (None, _) => Routes::of_kernel(&device::interface_with(*own.ip())?)?,
            };
            let port = claim.device.open(*own.ip(), pool)?;
            wires.push(Wire::new(port, Kind::Ethernet, own, &peers, &routes));
        }
        let route =
            |(index, peer): (usize, SocketAddrV4)| (peer.into(), (index % wires.len(), peer));
        Ok(Self {
            routes: peers.into_iter().enumerate().map(route).collect(),
            wires,
            spinner: Spinner::default(),
            next_upkeep: Instant::now(),
            _claim: claim,
        })
    }
}

impl PacketIo for DpdkIo {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        deliver: &mut dyn FnMut(SocketAddr, &[u8]),
    ) -> Poll<io::Result<()>> {
        let now = Instant::now();
        if self.next_upkeep <= now {
            self.next_upkeep = now + UPKEEP;
            self.wires.iter_mut().for_each(|wire| wire.look_after(now));
        }
        self.spinner.poll(cx, || {
            Ok(self
                .wires
                .iter_mut()
                .map(|wire| wire.receive(deliver))
                .sum())
        })
    }

    fn transmit(&mut self, datagrams: &[(SocketAddr, Bytes)]) {
        self.spinner.note(datagrams.len());
        for (to, datagram) in datagrams {
            if let Some((wire, to)) = self.routes.get(to) {
                self.wires[*wire].push(*to, datagram);
            }
        }
        self.wires.iter_mut().for_each(Wire::flush);
    }

    fn counters(&self) -> Counters {
        Counters {
            buffer_drops: self.wires.iter().map(Wire::buffer_drops).sum(),
            rejected: self.wires.iter().map(|wire| wire.damaged).sum(),
            ..Counters::default()
        }
    }
}
