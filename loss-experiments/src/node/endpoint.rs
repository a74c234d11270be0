//! A node's transport on one of the two networks, as the settings of the run have it.

use std::{net::SocketAddr, ops::Range, time::Instant};

use transports::{Config, Credentials, PeerId, Socket, Stack, Transport};

use super::control::{Addresses, Directory, Seat};
use crate::{
    ClientProto, Impair, LabError, RunConfig,
    lab::wiring::{CLIENT_SEGMENT, CONSENSUS_SEGMENT},
    network::{Impairment, Port, Sighting},
    recording::Recorder,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Consensus,
    Clients,
}

impl Side {
    /// The nodes that node number `host` links with here, and perhaps itself.
    pub fn peers(self, run: &RunConfig, host: u16) -> Range<u16> {
        match (self, host < run.replicas) {
            (Self::Consensus, false) => 0..0,
            (Self::Clients, true) => run.replicas..run.replicas + run.clients,
            _ => 0..run.replicas,
        }
    }

    pub fn stack(self, run: &RunConfig, host: u16) -> Stack {
        match self {
            Self::Consensus => run.stack(host),
            Self::Clients => run.client_stack(host),
        }
    }

    /// Where the lab's own network would have the node.
    pub fn port(self, host: u16) -> Port {
        Port {
            segment: if self == Self::Consensus {
                CONSENSUS_SEGMENT
            } else {
                CLIENT_SEGMENT
            },
            host: host as u8,
        }
    }

    pub fn of(self, addresses: &Addresses) -> SocketAddr {
        match self {
            Self::Consensus => addresses.consensus,
            Self::Clients => addresses.clients,
        }
    }
}

/// Small, since a client keeps its requests anyway, and skips those that complete meanwhile.
const CLIENT_QUEUE_BYTES: usize = 256 << 10;

/// What node `id` tells its transport on one side, where each host has its `address`.
pub(crate) fn transport_config(
    run: &RunConfig,
    side: Side,
    id: PeerId,
    address: impl Fn(u16) -> SocketAddr,
    credentials: Option<&Credentials>,
) -> Config {
    let (is_client, serves_clients) = (
        id.0 >= run.replicas,
        id.0 < run.replicas && side == Side::Clients,
    );
    let mut config = Config::new(
        id,
        side.peers(run, id.0)
            .map(|peer| (PeerId(peer), address(peer))),
    );
    config.mtu = run.network.mtu.unwrap_or(config.mtu);
    if side == Side::Consensus || run.impair == Impair::All {
        config.round_trip = run
            .impairment()
            .handshake_round_trip(id.0, side.peers(run, id.0));
    }
    if side == Side::Consensus || run.client_proto == ClientProto::Same {
        config.profile = run.transport.profile.clone().unwrap_or_default();
        config.credentials = credentials.cloned();
    }
    if side == Side::Clients {
        // These queues follow from the load, as below.
        config.profile.windows_mut(run.proto.section()).send_queue = None;
    }
    if is_client {
        config.queue_limit = CLIENT_QUEUE_BYTES;
    } else if serves_clients {
        // A reply that the queue refused would cost its request half a view timeout.
        config.queue_limit += run.consensus_settings().reply_queue_bytes();
    } else {
        config.queue_limit += run.consensus_settings().block_queue_bytes();
    }
    config
}

/// The link model that a host is to apply to its own packets, if any.
#[derive(Default)]
pub(crate) struct OwnLinks(Option<(u16, Impairment)>);

impl OwnLinks {
    /// Applies what holds from the first packet.
    fn delay(&self, transport: &mut dyn Transport) -> Result<(), LabError> {
        if let Some((host, impairment)) = &self.0 {
            transport.impair(impairment.linking_uplink(*host))?;
        }
        Ok(())
    }

    /// Applies all of it, once the links are up.
    pub fn impair(&self, transport: &mut dyn Transport, start: Instant) -> Result<(), LabError> {
        if let Some((host, impairment)) = &self.0 {
            let mut uplink = impairment.uplink(*host);
            impairment.schedule(*host, &mut uplink, start);
            transport.impair(uplink)?;
        }
        Ok(())
    }
}

/// Bound, and yet to join.
pub(super) struct Endpoint<'a> {
    side: Side,
    socket: Socket,
    run: &'a RunConfig,
    seat: &'a Seat,
}

impl<'a> Endpoint<'a> {
    pub fn bind(side: Side, run: &'a RunConfig, seat: &'a Seat) -> Result<Self, LabError> {
        let socket = Socket::bind(side.stack(run, seat.id.0), side.of(&seat.bind))?;
        Ok(Self {
            side,
            socket,
            run,
            seat,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.socket.address()
    }

    /// Where no switch does it, each node impairs its own packets.
    pub fn own_links(&self) -> OwnLinks {
        let is_impaired = (self.side == Side::Consensus || self.run.impair == Impair::All)
            && self.run.nodes_are_their_own_network()
            && self.run.is_impaired();
        OwnLinks(is_impaired.then(|| (self.seat.id.0, self.run.impairment())))
    }

    /// Links with its peers on that network.
    pub fn join(
        self,
        directory: &Directory,
        recorder: &Recorder,
    ) -> Result<Box<dyn Transport>, LabError> {
        let address = |peer| self.side.of(&directory.nodes[usize::from(peer)]);
        let mut config = transport_config(
            self.run,
            self.side,
            self.seat.id,
            address,
            self.seat.credentials.as_ref(),
        );
        config.group = directory.group;
        let own_links = self.own_links();
        config.gateway = self.seat.gateway.filter(|_| self.side == Side::Consensus);
        let mut transport = self.socket.join(config)?;
        own_links.delay(&mut *transport)?;
        if self.run.nodes_are_their_own_network() && (self.run.capture || self.run.trace) {
            let (recorder, own, side) = (recorder.clone(), self.seat.id, self.side);
            transport.tap(Box::new(move |peer, bytes, fate| {
                let [from, to] = [own, peer].map(|id| side.port(id.0));
                recorder.packet(Sighting {
                    at: recorder.now(),
                    from,
                    to,
                    fate,
                    is_bare: true,
                    bytes,
                });
            }));
        }
        Ok(transport)
    }
}
