//! Which segments a run has, and where on them its nodes are.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use profiles::rto::TcpSection;
use transports::{Effective, Protocol, dpdk::Device, tcp::NamespaceSettings};

use crate::{
    Backend, ClientProto, Impair, RunConfig,
    network::{Carrier, Port, Segment},
    node::control::Addresses,
};

pub(crate) const CONSENSUS_SEGMENT: u8 = 0;
pub(crate) const CLIENT_SEGMENT: u8 = 1;
/// RFC 6951's, on which Wireshark looks for SCTP.
const SCTP_PORT: u16 = 9899;
/// Wireshark knows no other protocol by these. `dissectors/lua/carriers.lua` has them too.
const CONSENSUS_PORT: u16 = 28700;
const CLIENT_PORT: u16 = 28701;

/// Where the nodes go.
pub(crate) enum Wiring {
    Loopback,
    Namespaces {
        user: Option<PathBuf>,
        hosts: Vec<PathBuf>,
    },
}

impl Wiring {
    /// The namespaces that node number `host` enters, and the addresses that it binds.
    pub fn place(&self, config: &RunConfig, host: u8) -> (Vec<PathBuf>, Addresses) {
        let Self::Namespaces { user, hosts } = self else {
            // Any free port, so that runs side by side do not collide.
            let clients = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
            let consensus = match config.stack(host.into()).device {
                Device::Pci(_) => address_on_card(host),
                _ => clients,
            };
            return (Vec::new(), Addresses { consensus, clients });
        };
        let at = |segment| {
            SocketAddr::from((
                Port { segment, host }.address(),
                port_number(config, segment),
            ))
        };
        let addresses = Addresses {
            consensus: at(CONSENSUS_SEGMENT),
            clients: at(CLIENT_SEGMENT),
        };
        (
            user.iter()
                .chain([&hosts[usize::from(host)]])
                .cloned()
                .collect(),
            addresses,
        )
    }
}

/// The kernel never sees this address, which is from RFC 2544's range for tests.
pub(super) fn address_on_card(host: u8) -> SocketAddr {
    (Ipv4Addr::new(198, 18, 0, host + 1), CONSENSUS_PORT).into()
}

/// The TCP or UDP port of every node on `segment`.
pub(crate) fn port_number(config: &RunConfig, segment: u8) -> u16 {
    match (segment, config.proto, config.client_proto) {
        (CONSENSUS_SEGMENT, Protocol::Sctp, _) | (_, Protocol::Sctp, ClientProto::Same) => {
            SCTP_PORT
        }
        (CONSENSUS_SEGMENT, ..) => CONSENSUS_PORT,
        _ => CLIENT_PORT,
    }
}

pub(crate) fn segments(config: &RunConfig) -> Vec<Segment> {
    let carrier = match config.network.backend {
        Backend::Netem => Carrier::Netem,
        _ => Carrier::Switch,
    };
    let mtu = config.network.profile().mtu;
    let tcp = tcp_under_test(config)
        .map(NamespaceSettings::for_own_sockets)
        .unwrap_or_default();
    let consensus = Segment {
        hosts: config.replicas as u8,
        carrier,
        mtu,
        tcp,
    };
    let clients = Segment {
        hosts: (config.replicas + config.clients) as u8,
        carrier: if config.impair == Impair::All {
            carrier
        } else {
            Carrier::Bridge
        },
        mtu,
        tcp: match config.client_proto {
            ClientProto::Same => tcp,
            ClientProto::Tcp => NamespaceSettings::default(),
        },
    };
    [consensus]
        .into_iter()
        .chain((config.clients > 0).then_some(clients))
        .collect()
}

fn tcp_under_test(config: &RunConfig) -> Option<&TcpSection> {
    let profile = config.transport.profile.as_ref()?;
    (config.proto == Protocol::Tcp).then_some(&profile.tcp)
}

/// Corrects what the sockets report for what the lab's route overrides.
pub(super) fn account_for_route(config: &RunConfig, effective: &mut Effective) {
    if let Some(asked) = tcp_under_test(config) {
        NamespaceSettings::for_own_sockets(asked).account_for_route(effective, asked);
    }
}
