//! Which real host each node gets, and its addresses there.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use profiles::network::Node;
use transports::{Io, dpdk::Device};

use crate::{
    LabError,
    netlab::{
        addressing::{Addresses, address_on_card},
        spec::{LabSpec, Subnet},
        testbed::{Host, HostFacts, Testbed, refuse_unfit},
    },
};

/// A node's host, and the DPDK port that it is to use there.
#[derive(Clone)]
pub(crate) struct Placement {
    pub host: Arc<Host>,
    pub device: Option<Device>,
}

impl Placement {
    /// What node number `node` binds.
    pub fn addresses(&self, spec: &LabSpec, node: u16) -> Addresses {
        // A client may share its host with a replica, or with other clients.
        let port = if node < spec.replicas {
            self.host.port
        } else {
            None
        };
        let mut replicas = SocketAddr::from((self.host.address, port.unwrap_or(0)));
        let clients = SocketAddr::from((self.host.address, port.map_or(0, |port| port + 1)));
        if self.has_card() {
            replicas = address_on_card(node);
            replicas.set_port(port.unwrap_or(replicas.port()));
        }
        if let (Some(_), Some(own)) = (&self.device, self.host.dpdk.address) {
            replicas.set_ip(own.addr().into());
        }
        Addresses([replicas, clients])
    }

    pub fn has_card(&self) -> bool {
        matches!(self.device, Some(Device::Pci(_)))
    }

    pub fn facts(&self, node: Node) -> HostFacts {
        HostFacts {
            node: node.to_string(),
            dpdk_device: self.device.as_ref().map(Device::to_string),
            ..self.host.facts.clone()
        }
    }
}

fn uses_dpdk(spec: &LabSpec, node: u16) -> bool {
    spec.transport.io == Io::Dpdk && (node < spec.replicas || spec.transport.serves_clients)
}

/// Gives each node a host of `testbed`, and refuses those that cannot do the run.
pub(super) fn place(testbed: &Testbed, spec: &LabSpec) -> Result<Vec<Placement>, LabError> {
    let named = spec.transport.dpdk_devices.as_ref().map(|all| all.of(0));
    let mut placements = Vec::new();
    for (host, node) in testbed.hosts_for(spec.replicas, spec.clients).zip(0..) {
        let mut device = None;
        if uses_dpdk(spec, node) {
            device = named.clone().or(host.dpdk.device.clone());
        }
        placements.push(Placement { host, device });
    }
    refuse_unfit(placements.iter().zip(0..).filter_map(|(placement, node)| {
        let why = obstacle_to_dpdk(spec, &placements, node)?;
        Some((&placement.host.facts.name, why))
    }))?;
    Ok(placements)
}

/// Why node number `node` could not link up by DPDK, if it is to.
fn obstacle_to_dpdk(spec: &LabSpec, places: &[Placement], node: u16) -> Option<String> {
    if !uses_dpdk(spec, node) {
        return None;
    }
    let place = &places[usize::from(node)];
    let dpdk = &place.host.dpdk;
    let device = match &place.device {
        None | Some(Device::Memif) => {
            let why = "needs the variable lab_dpdk_device: a PCI address, af_packet or af_xdp";
            return Some(why.to_owned());
        }
        Some(device) => device,
    };
    if *device != Device::AfPacket && spec.transport.serves_clients {
        return Some(format!(
            "has {device}, which serves no client: leave those on tcp"
        ));
    }
    let is_client = node >= spec.replicas;
    let subnet = if is_client {
        Subnet::Clients
    } else {
        Subnet::Replicas
    };
    let address = |node: u16| {
        places[usize::from(node)]
            .addresses(spec, node)
            .on(subnet)
            .ip()
    };
    for peer in (0..spec.replicas).filter(|peer| *peer != node) {
        let theirs = address(peer);
        // A switch sends no frame back to the port that it came from.
        if theirs == address(node) {
            return Some(format!(
                "shares the address {theirs} with r{peer}, which DPDK cannot reach there"
            ));
        }
        let IpAddr::V4(theirs) = theirs else { continue };
        let is_beyond_subnet = dpdk.address.is_some_and(|own| !own.contains(&theirs));
        if place.has_card() && is_beyond_subnet && dpdk.gateway.is_none() {
            return Some(format!(
                "needs the variable lab_dpdk_gateway, since r{peer} is at {theirs}, outside its subnet"
            ));
        }
    }
    if is_client {
        return None;
    }
    dpdk.obstacle(device)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Backend;

    fn place(device: &str, address: &str, dpdk: [&str; 2]) -> Placement {
        Placement {
            host: Arc::new(Host::sample(address, dpdk, "").unwrap()),
            device: device.parse().ok(),
        }
    }

    fn two_replicas(serves_clients: bool) -> LabSpec {
        let mut spec = LabSpec::new(Backend::Hosts, 2, 1, Default::default());
        spec.transport.io = Io::Dpdk;
        spec.transport.serves_clients = serves_clients;
        spec
    }

    #[test]
    fn cards_in_two_subnets_have_their_own_addresses_and_need_a_gateway() {
        let spec = two_replicas(false);
        let places = [
            place("3b:00.1", "10.0.0.1", ["10.1.0.5/24", "10.1.0.1"]),
            place("3b:00.1", "10.0.0.2", ["10.2.0.5/24", ""]),
        ];
        let addresses = places[0].addresses(&spec, 0);
        assert_eq!(addresses.on(Subnet::Replicas).to_string(), "10.1.0.5:28700");
        assert_eq!(addresses.on(Subnet::Clients).to_string(), "10.0.0.1:0");
        assert_eq!(obstacle_to_dpdk(&spec, &places, 0), None);
        let why = obstacle_to_dpdk(&spec, &places, 1).unwrap();
        assert!(
            why.contains("lab_dpdk_gateway, since r0 is at 10.1.0.5"),
            "{why}"
        );

        let unnamed = place("3b:00.1", "10.0.0.2", ["", ""]).addresses(&spec, 1);
        assert_eq!(unnamed.on(Subnet::Replicas).to_string(), "198.18.0.2:28700");
    }

    #[test]
    fn a_client_on_dpdk_needs_af_packet_and_a_host_without_a_replica() {
        let spec = two_replicas(true);
        let obstacle = |device, client| {
            let places = ["10.0.0.1", "10.0.0.2", client].map(|at| place(device, at, ["", ""]));
            obstacle_to_dpdk(&spec, &places, 2)
        };
        assert_eq!(obstacle("af_packet", "10.0.0.3"), None);
        assert!(
            obstacle("af_packet", "10.0.0.2")
                .unwrap()
                .contains("with r1")
        );
        assert!(
            obstacle("af_xdp", "10.0.0.3")
                .unwrap()
                .contains("serves no client")
        );
    }
}
