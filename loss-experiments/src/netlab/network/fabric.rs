//! Builds the namespaces and the links between them, with iproute2.

use tracing::{debug, info};

use super::{
    Carrier, Namespace, Port, Segment,
    layout::{host_count, ports},
    offload,
};
use crate::{LabError, tools::Tool};

/// The hosts' namespaces, wired to the switch's.
#[derive(Debug)]
pub struct Fabric {
    /// By host number.
    pub hosts: Vec<Namespace>,
    /// Where the switch's ends of the links are.
    pub switch: Namespace,
}

impl Fabric {
    /// Builds the network, and leaves this thread in the switch's namespace. It needs to be
    /// root, if only in a user namespace. Every command runs in a namespace made here.
    pub fn build(segments: &[Segment]) -> Result<Self, LabError> {
        let host_count = host_count(segments);
        info!(
            hosts = host_count,
            segments = segments.len(),
            "building the network"
        );
        let switch = Namespace::new_network()?;
        let hosts = (0..host_count).map(|host| build_host(host, segments, &switch));
        let hosts = hosts.collect::<Result<_, _>>()?;

        switch.enter()?;
        let mut commands = Vec::new();
        let mut fdb_entries = Vec::new();
        for (port, segment) in ports(segments) {
            let interface = port.switch_interface();
            let bridge = format!("bridge{}", port.segment);
            offload::turn_off(&interface)?;
            if segment.carrier != Carrier::Switch {
                if port.host == 0 {
                    commands.push(format!("link add {bridge} up type bridge mcast_snooping 0"));
                }
                commands.push(format!("link set {interface} master {bridge}"));
            }
            if segment.carrier == Carrier::Netem {
                // Otherwise frames for a host that has sent nothing yet are flooded to every netem.
                let mac = port.mac();
                fdb_entries.push(format!("fdb add {mac} dev {interface} master static"));
            }
            commands.push(format!("link set {interface} up"));
        }
        Tool::IP.batch(&commands)?;
        Tool::BRIDGE.batch(&fdb_entries)?;
        Ok(Self { hosts, switch })
    }
}

fn build_host(host: u8, segments: &[Segment], switch: &Namespace) -> Result<Namespace, LabError> {
    let namespace = Namespace::new_network()?;
    let own_ports = || ports(segments).filter(|(port, _)| port.host == host);
    let mut commands = vec!["link set lo up".to_owned()];
    for (port, segment) in own_ports() {
        commands.extend(veth_commands(port, segment, switch));
    }
    Tool::IP.batch(&commands)?;
    for (port, segment) in own_ports() {
        offload::turn_off(&port.host_interface())?;
        for (name, value) in segment.tcp.sysctls() {
            // This affects only the new namespace. A node notices a refusal when it reads it back.
            if let Err(error) = std::fs::write(format!("/proc/sys/net/ipv4/{name}"), value) {
                debug!(host, name, %error, "a sysctl was refused");
            }
        }
    }
    Ok(namespace)
}

/// The `ip` commands that link a host to the switch, for the host's namespace.
fn veth_commands(port: Port, segment: &Segment, switch: &Namespace) -> Vec<String> {
    let interface = port.host_interface();
    let address = port.address();
    let subnet = std::net::Ipv4Addr::from_bits(address.to_bits() & !0xff);
    let tcp_options = segment.tcp.route_options();
    let mut commands = vec![
        format!(
            "link add {far_end} index {index} netns {switch} mtu {mtu} \
             type veth peer name {interface} address {mac} mtu {mtu}",
            far_end = port.switch_interface(),
            index = port.index(),
            switch = switch.path().display(),
            mtu = segment.mtu,
            mac = port.mac(),
        ),
        format!("link set {interface} up"),
        format!("address add {address}/24 dev {interface} noprefixroute"),
        format!("route add {subnet}/24 dev {interface} {tcp_options}"),
    ];
    // Neighbours are static, since a lost ARP packet would add a second to a transport's latency.
    for host in (0..segment.hosts).filter(|host| *host != port.host) {
        let address = Port { host, ..port }.address();
        let mac = Port { host, ..port }.mac();
        commands.push(format!(
            "neighbour add {address} lladdr {mac} dev {interface} nud permanent"
        ));
    }
    commands
}
