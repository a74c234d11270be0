//! One port, with its link state and the ARP entries of the peers behind it.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    time::{Duration, Instant},
};

use bytes::Bytes;
use etherparse::{ArpEthIpv4Packet, ArpOperation};
use tracing::debug;

use super::{
    frames::{Host, Incoming, Mac},
    routes::Routes,
};

/// A memif client that is not connected by then tries again.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// The most datagrams that wait for ARP, for each peer. A handshake needs no more.
const MAX_UNRESOLVED: usize = 8;

pub(super) trait Nic {
    fn mac(&self) -> Mac;

    fn restart(&mut self) -> Result<(), String>;

    /// Asks the driver, which on a card may wait for the firmware.
    fn is_up(&self) -> bool;

    /// Frames that the port had no room to receive.
    fn missed(&self) -> u64;

    /// Passes a burst of frames to `deliver`, and returns how many.
    fn receive<F: FnMut(&[u8])>(&mut self, deliver: F) -> usize;

    /// Sends `frames` until the port takes no more, and returns how many were sent.
    fn transmit(&mut self, frames: &[Vec<u8>]) -> usize;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Once it is up, an outage is only loss.
    Ethernet,
    /// It goes down with its one peer.
    MemifServer,
    /// So does this, and it must be restarted to connect.
    MemifClient,
}

struct Neighbour {
    /// The peer itself, or the gateway to it.
    next_hop: Ipv4Addr,
    /// The next hop's address, once ARP has resolved it.
    mac: Option<Mac>,
    /// The datagrams that wait for ARP.
    unresolved: Vec<Bytes>,
}

pub(super) struct Interface<P> {
    port: P,
    kind: Kind,
    host: Host,
    neighbours: BTreeMap<SocketAddrV4, Neighbour>,
    /// For a memif client, which must be restarted to connect: when to do that if it is down.
    restart_at: Option<Instant>,
    is_up: bool,
    outgoing: Vec<Vec<u8>>,
    unsent: u64,
    pub damaged: u64,
}

impl<P: Nic> Interface<P> {
    pub fn new(
        port: P,
        kind: Kind,
        own: SocketAddrV4,
        peers: &[SocketAddrV4],
        routes: &Routes,
    ) -> Self {
        let neighbour = |peer: &SocketAddrV4| Neighbour {
            next_hop: routes.next_hop(*peer.ip()),
            mac: None,
            unresolved: Vec::new(),
        };
        Self {
            host: Host {
                mac: port.mac(),
                address: own,
            },
            port,
            kind,
            neighbours: peers.iter().map(|peer| (*peer, neighbour(peer))).collect(),
            restart_at: (kind == Kind::MemifClient).then(Instant::now),
            is_up: false,
            outgoing: Vec::new(),
            unsent: 0,
            damaged: 0,
        }
    }

    /// memif answers from memory. Any other port is asked only until it has come up.
    fn link_state(&self) -> bool {
        (self.kind == Kind::Ethernet && self.is_up) || self.port.is_up()
    }

    /// Follows the link state, and sends an ARP request for each address that is missing.
    pub fn maintain(&mut self, now: Instant) {
        let was_up = self.is_up;
        self.is_up = self.link_state();
        if was_up && !self.is_up {
            debug!(address = %self.host.address, "DPDK port down");
            // A peer that comes back may have another address.
            for neighbour in self.neighbours.values_mut() {
                neighbour.mac = None;
            }
        }
        if self.is_up {
            let unknown = self.neighbours.values().filter(|one| one.mac.is_none());
            let next_hops: BTreeSet<_> = unknown.map(|one| one.next_hop).collect();
            for ip in next_hops {
                self.outgoing.push(self.host.arp(None, ip));
            }
            self.flush();
        } else if let Some(at) = self.restart_at.as_mut().filter(|at| was_up || **at <= now) {
            // It fails while the server is not there.
            let is_started = self.port.restart().is_ok();
            *at = if is_started {
                now + CONNECT_TIMEOUT
            } else {
                now
            };
        }
    }

    pub fn receive(&mut self, deliver: &mut dyn FnMut(SocketAddr, &[u8])) -> usize {
        let mut arps = Vec::new();
        let count = self.port.receive(|frame| match self.host.parse(frame) {
            Incoming::Datagram { from, payload } => deliver(from.into(), payload),
            Incoming::Arp(arp) => arps.push(arp),
            Incoming::Damaged => self.damaged += 1,
            Incoming::Other => {}
        });
        for arp in arps {
            self.handle_arp(&arp);
        }
        count
    }

    fn handle_arp(&mut self, arp: &ArpEthIpv4Packet) {
        let mac = arp.sender_mac;
        let ip = arp.sender_ipv4_addr();
        if arp.operation == ArpOperation::REQUEST {
            self.outgoing.push(self.host.arp(Some(mac), ip));
        }
        for (&address, neighbour) in &mut self.neighbours {
            if neighbour.next_hop == ip {
                neighbour.mac = Some(mac);
                for datagram in neighbour.unresolved.drain(..) {
                    let frame = self.host.datagram(&Host { mac, address }, &datagram);
                    self.outgoing.push(frame);
                }
            }
        }
        self.flush();
    }

    pub fn push(&mut self, address: SocketAddrV4, datagram: &Bytes) {
        match self.neighbours.get_mut(&address) {
            Some(Neighbour { mac: Some(mac), .. }) => {
                self.outgoing
                    .push(self.host.datagram(&Host { mac: *mac, address }, datagram));
            }
            Some(Neighbour { unresolved, .. }) if unresolved.len() < MAX_UNRESOLVED => {
                unresolved.push(datagram.clone())
            }
            // As on any network, what is sent to a host that is not there is lost.
            _ => {}
        }
    }

    pub fn flush(&mut self) {
        if !self.outgoing.is_empty() {
            let unsent = self.outgoing.len() - self.port.transmit(&self.outgoing);
            self.outgoing.clear();
            if unsent > 0 && self.link_state() {
                debug!(frames = unsent, "packets dropped: transmit ring full");
                self.unsent += unsent as u64;
            }
        }
    }

    pub fn buffer_drops(&self) -> u64 {
        self.unsent + self.port.missed()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::dpdk::Gateway;

    #[derive(Default)]
    struct TestNic {
        is_up: bool,
        is_full: bool,
        link_queries: Cell<u32>,
        incoming: Vec<Vec<u8>>,
        sent: Vec<Vec<u8>>,
    }

    impl Nic for TestNic {
        fn mac(&self) -> Mac {
            host([10, 0, 0, 1]).mac
        }

        fn restart(&mut self) -> Result<(), String> {
            Ok(())
        }

        fn is_up(&self) -> bool {
            self.link_queries.set(self.link_queries.get() + 1);
            self.is_up
        }

        fn missed(&self) -> u64 {
            0
        }

        fn receive<F: FnMut(&[u8])>(&mut self, mut deliver: F) -> usize {
            self.incoming.drain(..).map(|frame| deliver(&frame)).count()
        }

        fn transmit(&mut self, frames: &[Vec<u8>]) -> usize {
            if self.is_full {
                return 0;
            }
            self.sent.extend_from_slice(frames);
            frames.len()
        }
    }

    fn host(ip: [u8; 4]) -> Host {
        Host {
            mac: [2, 0, ip[0], ip[1], ip[2], ip[3]],
            address: SocketAddrV4::new(ip.into(), 7),
        }
    }

    #[test]
    fn a_card_is_asked_for_its_link_only_until_that_is_up() {
        let own = host([10, 0, 0, 1]).address;
        let peers = [host([10, 0, 0, 2]).address];
        let routes = Routes::default();
        let mut interface =
            Interface::new(TestNic::default(), Kind::Ethernet, own, &peers, &routes);
        interface.maintain(Instant::now());
        interface.port.is_up = true;
        interface.port.is_full = true;
        for _ in 0..100 {
            interface.maintain(Instant::now());
        }
        assert_eq!(interface.port.link_queries.get(), 2);
        assert_eq!(interface.buffer_drops(), 100);
    }

    #[test]
    fn peers_in_another_subnet_are_reached_through_the_gateway() {
        let own = host([10, 0, 0, 1]);
        let near = host([10, 0, 0, 2]);
        let router = host([10, 0, 0, 254]);
        let far = [host([10, 0, 1, 1]), host([10, 0, 2, 1])];
        let gateway = Gateway {
            address: *router.address.ip(),
            prefix_len: 24,
        };
        let routes = Routes::by_gateway(*own.address.ip(), gateway);
        let port = TestNic {
            is_up: true,
            ..TestNic::default()
        };
        let peers = [near.address, far[0].address, far[1].address];
        let mut interface = Interface::new(port, Kind::Ethernet, own.address, &peers, &routes);

        interface.push(far[1].address, &Bytes::from_static(b"hi"));
        interface.maintain(Instant::now());
        let answer = router.arp(Some(own.mac), *own.address.ip());
        interface.port.incoming.push(answer);
        interface.receive(&mut |_, _| panic!("ARP is no datagram"));

        let behind_router = Host {
            mac: router.mac,
            ..far[1]
        };
        assert_eq!(
            interface.port.sent,
            [
                own.arp(None, *near.address.ip()),
                own.arp(None, *router.address.ip()),
                own.datagram(&behind_router, b"hi")
            ]
        );
    }
}
