//! Which real host each node gets, and its addresses there.

use std::{
    net::{IpAddr, SocketAddr},
    path::Path,
    process::Command,
    sync::Arc,
};

use transports::{Io, dpdk::Device};

use super::{Halt, Lab, wiring};
use crate::{
    ClientProto, RunConfig,
    node::control::{Addresses, Name},
    result::HostResult,
    testbed::{Host, refuse_any},
};

/// A node's host, and the DPDK port that it is to use there.
#[derive(Clone)]
pub(crate) struct Place {
    pub host: Arc<Host>,
    pub device: Option<Device>,
}

impl Place {
    /// What node number `node` binds.
    pub fn addresses(&self, config: &RunConfig, node: u16) -> Addresses {
        // A client may share its host with a replica, or with other clients.
        let port = self.host.port.filter(|_| node < config.replicas);
        let mut consensus = SocketAddr::from((self.host.address, port.unwrap_or(0)));
        let clients = SocketAddr::from((self.host.address, port.map_or(0, |port| port + 1)));
        if self.has_card() {
            consensus = wiring::address_on_card(node as u8);
            consensus.set_port(port.unwrap_or(consensus.port()));
        }
        if let (Some(_), Some(own)) = (&self.device, self.host.dpdk.address) {
            consensus.set_ip(own.addr().into());
        }
        Addresses { consensus, clients }
    }

    pub fn has_card(&self) -> bool {
        matches!(self.device, Some(Device::Pci(_)))
    }

    pub fn command(&self, environment: &[(&str, &str)], arguments: &[&str]) -> Command {
        self.host
            .command(environment, arguments, self.device.as_ref())
    }

    pub fn result(&self, node: Name) -> HostResult {
        HostResult {
            node: node.to_string(),
            dpdk_device: self.device.as_ref().map(Device::to_string),
            ..self.host.facts.clone()
        }
    }
}

fn uses_dpdk(config: &RunConfig, node: u16) -> bool {
    config.io == Some(Io::Dpdk)
        && (node < config.replicas || config.client_proto == ClientProto::Same)
}

/// Finds a host for each node of `config`, and refuses those that cannot do the run.
pub(crate) fn places(
    lab: &Lab<'_>,
    config: &RunConfig,
    inventory: &Path,
) -> Result<Vec<Place>, Halt> {
    let testbed = lab
        .processes
        .launcher
        .testbed(inventory, (config.replicas, config.clients));
    if lab.is_interrupted() {
        return Err(Halt::Interrupted);
    }
    let named = config.transport.dpdk_device.as_ref().map(|all| all.of(0));
    let mut places = Vec::new();
    for (host, node) in testbed?.seat(config).into_iter().zip(0..) {
        let device = named.clone().or(host.dpdk.device.clone());
        places.push(Place {
            device: device.filter(|_| uses_dpdk(config, node)),
            host,
        });
    }
    let trouble = |(place, node): (&Place, u16)| {
        let why = obstacle_to_dpdk(config, &places, node)?;
        Some((place.host.facts.name.clone(), why))
    };
    refuse_any(places.iter().zip(0..).filter_map(trouble))?;
    Ok(places)
}

/// Why node number `node` could not link up by DPDK, if it is to.
fn obstacle_to_dpdk(config: &RunConfig, places: &[Place], node: u16) -> Option<String> {
    if !uses_dpdk(config, node) {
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
    if *device != Device::AfPacket && config.client_proto == ClientProto::Same {
        return Some(format!(
            "has {device}, which serves no client: leave those on tcp"
        ));
    }
    let is_client = node >= config.replicas;
    let address = |node: u16| {
        let addresses = places[usize::from(node)].addresses(config, node);
        if is_client {
            addresses.clients.ip()
        } else {
            addresses.consensus.ip()
        }
    };
    for peer in (0..config.replicas).filter(|peer| *peer != node) {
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

    fn place(device: &str, address: &str, dpdk: [&str; 2]) -> Place {
        Place {
            host: Arc::new(Host::sample(address, dpdk, "").unwrap()),
            device: device.parse().ok(),
        }
    }

    fn two_replicas(client_proto: ClientProto) -> RunConfig {
        RunConfig {
            replicas: 2,
            io: Some(Io::Dpdk),
            client_proto,
            ..RunConfig::default()
        }
    }

    #[test]
    fn cards_in_two_subnets_have_their_own_addresses_and_need_a_gateway() {
        let config = two_replicas(ClientProto::Tcp);
        let places = [
            place("3b:00.1", "10.0.0.1", ["10.1.0.5/24", "10.1.0.1"]),
            place("3b:00.1", "10.0.0.2", ["10.2.0.5/24", ""]),
        ];
        let addresses = places[0].addresses(&config, 0);
        assert_eq!(addresses.consensus.to_string(), "10.1.0.5:28700");
        assert_eq!(addresses.clients.to_string(), "10.0.0.1:0");
        assert_eq!(obstacle_to_dpdk(&config, &places, 0), None);
        let why = obstacle_to_dpdk(&config, &places, 1).unwrap();
        assert!(
            why.contains("lab_dpdk_gateway, since r0 is at 10.1.0.5"),
            "{why}"
        );

        let unnamed = place("3b:00.1", "10.0.0.2", ["", ""]).addresses(&config, 1);
        assert_eq!(unnamed.consensus.to_string(), "198.18.0.2:28700");
    }

    #[test]
    fn a_client_on_dpdk_needs_af_packet_and_a_host_without_a_replica() {
        let config = two_replicas(ClientProto::Same);
        let obstacle = |device, client| {
            let places = ["10.0.0.1", "10.0.0.2", client].map(|at| place(device, at, ["", ""]));
            obstacle_to_dpdk(&config, &places, 2)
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
