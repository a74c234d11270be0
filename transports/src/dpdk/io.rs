//! Sends and receives an endpoint's datagrams on its DPDK ports.

use std::{
    collections::BTreeMap,
    io,
    net::{SocketAddr, SocketAddrV4},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use bytes::Bytes;

use super::{
    device::{Device, Reservation, ipv4},
    interface::{Interface, Kind, Nic},
    library::Port,
    ports,
    routes::Routes,
};
use crate::{
    Config, Counters, SetupError,
    datagram::{PacketIo, Spinner},
};

/// How often the link state is polled and ARP requests are repeated.
const MAINTENANCE_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct DpdkIo {
    interfaces: Vec<Interface<Port>>,
    /// For each peer, the index of the interface that leads to it.
    routes: BTreeMap<SocketAddr, (usize, SocketAddrV4)>,
    spinner: Spinner,
    next_maintenance: Instant,
    _reserved: Reservation,
}

impl DpdkIo {
    pub fn open(reserved: Reservation, config: &Config) -> Result<Self, SetupError> {
        let own = reserved.address;
        let pool = ports::pool(&reserved.device)?;
        let peers = config.peers.values().map(|address| ipv4(*address));
        let peers = peers.collect::<Result<Vec<_>, _>>()?;
        let mut interfaces = Vec::new();
        if reserved.device == Device::Memif {
            for (&id, &peer) in config.peers.keys().zip(&peers) {
                let (port, kind) = if config.id.dials(id) {
                    let port = ports::open_memif(peer, config.id, true, pool.clone())?;
                    (port, Kind::MemifClient)
                } else {
                    let mut port = ports::open_memif(own, id, false, pool.clone())?;
                    port.restart().map_err(SetupError::Unavailable)?;
                    (port, Kind::MemifServer)
                };
                interfaces.push(Interface::new(port, kind, own, &[peer], &Routes::default()));
            }
        } else {
            let routes = match (config.gateway, &reserved.device) {
                (Some(gateway), _) => Routes::by_gateway(*own.ip(), gateway),
                (None, Device::Pci(_)) => Routes::default(),
                (None, _) => Routes::of_kernel(&ports::interface_with(*own.ip())?)?,
            };
            let port = ports::open(&reserved.device, *own.ip(), pool)?;
            interfaces.push(Interface::new(port, Kind::Ethernet, own, &peers, &routes));
        }
        let mut routes = BTreeMap::new();
        for (index, peer) in peers.into_iter().enumerate() {
            routes.insert(peer.into(), (index % interfaces.len(), peer));
        }
        Ok(Self {
            routes,
            interfaces,
            spinner: Spinner::default(),
            next_maintenance: Instant::now(),
            _reserved: reserved,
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
        if self.next_maintenance <= now {
            self.next_maintenance = now + MAINTENANCE_INTERVAL;
            for interface in &mut self.interfaces {
                interface.maintain(now);
            }
        }
        let received = self.interfaces.iter_mut().map(|it| it.receive(deliver));
        self.spinner.poll(cx, || Ok(received.sum()))
    }

    fn transmit(&mut self, datagrams: &[(SocketAddr, Bytes)]) {
        self.spinner.on_sent(datagrams.len());
        for (to, datagram) in datagrams {
            if let Some((index, to)) = self.routes.get(to) {
                self.interfaces[*index].push(*to, datagram);
            }
        }
        for interface in &mut self.interfaces {
            interface.flush();
        }
    }

    fn counters(&self) -> Counters {
        Counters {
            buffer_drops: self.interfaces.iter().map(Interface::buffer_drops).sum(),
            rejected: self.interfaces.iter().map(|it| it.damaged).sum(),
            ..Counters::default()
        }
    }
}
