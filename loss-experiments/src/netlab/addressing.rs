//! The segments of a lab, and the addresses of its nodes on them.

use std::net::{Ipv4Addr, SocketAddr};

use profiles::rto::TcpSection;
use serde::{Deserialize, Serialize};
use transports::{Effective, Protocol, dpdk::Device, tcp::NamespaceSettings};

use super::{
    network::{Carrier, Segment},
    spec::{Backend, LabSpec, Subnet},
};

/// RFC 6951's, on which Wireshark looks for SCTP.
const SCTP_PORT: u16 = 9899;
/// Wireshark knows no other protocol by these. `dissectors/lua/carriers.lua` has them too.
const REPLICA_PORT: u16 = 28700;
const CLIENT_PORT: u16 = 28701;

/// A node's address on each [`Subnet`].
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Addresses(pub [SocketAddr; 2]);

impl Addresses {
    pub fn in_namespace(spec: &LabSpec, host: u16) -> Self {
        let address = |subnet: Subnet| (subnet.port(host).address(), port_number(spec, subnet));
        Self(Subnet::ALL.map(address).map(SocketAddr::from))
    }

    /// Any free ports, so that runs side by side do not collide.
    pub fn on_loopback(spec: &LabSpec, host: u16) -> Self {
        let any = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        if matches!(spec.transport.stack(host).device, Device::Pci(_)) {
            return Self([address_on_card(host), any]);
        }
        Self([any, any])
    }

    pub fn on(self, subnet: Subnet) -> SocketAddr {
        self.0[subnet as usize]
    }
}

/// The kernel never sees this address, which is from RFC 2544's range for tests.
pub(crate) fn address_on_card(host: u16) -> SocketAddr {
    (Ipv4Addr::new(198, 18, 0, host as u8 + 1), REPLICA_PORT).into()
}

pub(crate) fn port_number(spec: &LabSpec, subnet: Subnet) -> u16 {
    let stack = spec.stack(subnet, 0);
    match subnet {
        _ if stack.protocol == Protocol::Sctp && !stack.is_in_kernel() => SCTP_PORT,
        Subnet::Replicas => REPLICA_PORT,
        Subnet::Clients => CLIENT_PORT,
    }
}

/// One for each subnet that has nodes to join.
pub(crate) fn segments(spec: &LabSpec) -> Vec<Segment> {
    let segment = |subnet, hosts: u16| Segment {
        hosts: hosts as u8,
        carrier: match spec.backend {
            _ if !spec.impairs(subnet) => Carrier::Bridge,
            Backend::Netem => Carrier::Netem,
            _ => Carrier::Switch,
        },
        mtu: spec.network.mtu,
        tcp: match tcp_under_test(spec) {
            Some(tcp) if spec.transport.is_on(subnet) => NamespaceSettings::for_own_sockets(tcp),
            _ => NamespaceSettings::default(),
        },
    };
    let mut segments = vec![segment(Subnet::Replicas, spec.replicas)];
    if spec.clients > 0 {
        segments.push(segment(Subnet::Clients, spec.replicas + spec.clients));
    }
    segments
}

/// Corrects what the sockets report for what the lab's route overrides.
pub(crate) fn account_for_route(spec: &LabSpec, effective: &mut Effective) {
    if let Some(asked) = tcp_under_test(spec) {
        NamespaceSettings::for_own_sockets(asked).account_for_route(effective, asked);
    }
}

fn tcp_under_test(spec: &LabSpec) -> Option<&TcpSection> {
    let profile = spec.transport.profile.as_ref()?;
    (spec.transport.protocol == Protocol::Tcp).then_some(&profile.tcp)
}
