//! One port, with the peers that are reached through it.

use std::{
    collections::BTreeMap,
    net::{SocketAddr, SocketAddrV4},
    time::{Duration, Instant},
};

use bytes::Bytes;

use super::{
    frames::{Host, Incoming, Mac},
    library::Port,
};

/// A memif client that is not connected by then tries anew.
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
/// The most datagrams that wait for ARP, for each peer. A handshake needs no more.
const MAX_HELD: usize = 8;

#[derive(Default)]
struct Neighbour {
    mac: Option<Mac>,
    held: Vec<Bytes>,
}

pub(super) struct Wire {
    port: Port,
    host: Host,
    neighbours: BTreeMap<SocketAddrV4, Neighbour>,
    /// For a memif client, which must be restarted to connect: when to do that if it is down.
    restart_at: Option<Instant>,
    is_up: bool,
    outgoing: Vec<Vec<u8>>,
    unsent: u64,
    pub damaged: u64,
}

impl Wire {
    pub fn new(
        port: Port,
        own: SocketAddrV4,
        peers: &[SocketAddrV4],
        is_memif_client: bool,
    ) -> Self {
        Self {
            host: Host {
                mac: port.mac,
                address: own,
            },
            port,
            neighbours: peers
                .iter()
                .map(|peer| (*peer, Neighbour::default()))
                .collect(),
            restart_at: is_memif_client.then(Instant::now),
            is_up: false,
            outgoing: Vec::new(),
            unsent: 0,
            damaged: 0,
        }
    }

    /// Follows the link's state, and asks for the addresses that are missing.
    pub fn look_after(&mut self, now: Instant) {
        let was_up = std::mem::replace(&mut self.is_up, self.port.is_up());
        if was_up && !self.is_up {
            // A peer that comes back may have another address.
            self.neighbours
                .values_mut()
                .for_each(|neighbour| neighbour.mac = None);
        }
        if self.is_up {
            let unknown = self.neighbours.iter().filter(|(_, one)| one.mac.is_none());
            self.outgoing
                .extend(unknown.map(|(peer, _)| self.host.arp(None, *peer.ip())));
            self.flush();
        } else if let Some(at) = self.restart_at.as_mut().filter(|at| was_up || **at <= now) {
            // It fails while the server is not there.
            *at = if self.port.restart().is_ok() {
                now + CONNECT_PATIENCE
            } else {
                now
            };
        }
    }

    pub fn receive(&mut self, deliver: &mut dyn FnMut(SocketAddr, &[u8])) -> usize {
        let mut heard = Vec::new();
        let count = self.port.receive(|frame| match self.host.read(frame) {
            Incoming::Datagram { from, payload } => deliver(from.into(), payload),
            Incoming::Arp {
                mac,
                address,
                is_request,
            } => heard.push((mac, address, is_request)),
            Incoming::Damaged => self.damaged += 1,
            Incoming::Other => {}
        });
        for (mac, ip, is_request) in heard {
            self.outgoing
                .extend(is_request.then(|| self.host.arp(Some(mac), ip)));
            for (address, neighbour) in self.neighbours.iter_mut().filter(|(at, _)| *at.ip() == ip)
            {
                neighbour.mac = Some(mac);
                let to = Host {
                    mac,
                    address: *address,
                };
                self.outgoing.extend(
                    neighbour
                        .held
                        .drain(..)
                        .map(|one| self.host.datagram(&to, &one)),
                );
            }
            self.flush();
        }
        count
    }

    pub fn push(&mut self, address: SocketAddrV4, datagram: &Bytes) {
        match self.neighbours.get_mut(&address) {
            Some(Neighbour { mac: Some(mac), .. }) => {
                self.outgoing
                    .push(self.host.datagram(&Host { mac: *mac, address }, datagram));
            }
            Some(Neighbour { held, .. }) if held.len() < MAX_HELD => held.push(datagram.clone()),
            // As on any network, what is sent to a host that is not there is lost.
            _ => {}
        }
    }

    pub fn flush(&mut self) {
        if !self.outgoing.is_empty() {
            let unsent = self.outgoing.len() - self.port.transmit(&self.outgoing);
            self.outgoing.clear();
            if unsent > 0 && self.port.is_up() {
                self.unsent += unsent as u64;
            }
        }
    }

    pub fn buffer_drops(&self) -> u64 {
        self.unsent + self.port.missed()
    }
}
