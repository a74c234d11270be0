//! Builds the namespaces and the links between them, with iproute2.

use super::{Carrier, Namespace, Port, Segment, layout::ports, offload};
use crate::{LabError, tools::Tool};

/// The hosts' namespaces, wired to the switch's.
#[derive(Debug)]
pub struct Fabric {
    /// By host.
    pub hosts: Vec<Namespace>,
    /// Where the switch's ends of the links are.
    pub switch: Namespace,
}

impl Fabric {
    /// Builds the network, and leaves this thread in the switch's namespace. It needs root's
    /// rights, for which a user namespace will do. Every command runs in a namespace made here.
    pub fn build(segments: &[Segment]) -> Result<Self, LabError> {
        let switch = Namespace::new_network()?;
        let host_count = segments.iter().map(|segment| segment.hosts).max();
        let hosts = (0..host_count.unwrap_or(0)).map(|host| build_host(host, segments, &switch));
        let hosts = hosts.collect::<Result<_, _>>()?;

        switch.enter()?;
        let (mut commands, mut addresses) = (Vec::new(), Vec::new());
        for (port, segment) in ports(segments) {
            let (interface, bridge) = (port.switch_interface(), format!("bridge{}", port.segment));
            offload::turn_off(&interface)?;
            if segment.carrier != Carrier::Switch {
                if port.host == 0 {
                    commands.push(format!("link add {bridge} up type bridge mcast_snooping 0"));
                }
                commands.push(format!("link set {interface} master {bridge}"));
            }
            if segment.carrier == Carrier::Netem {
                // Or frames for a host that has not spoken yet would be flooded to every netem.
                addresses.push(format!(
                    "fdb add {} dev {interface} master static",
                    port.mac()
                ));
            }
            commands.push(format!("link set {interface} up"));
        }
        Tool::IP.batch(&commands)?;
        Tool::BRIDGE.batch(&addresses)?;
        Ok(Self { hosts, switch })
    }
}

fn build_host(host: u8, segments: &[Segment], switch: &Namespace) -> Result<Namespace, LabError> {
    let namespace = Namespace::new_network()?;
    let own_ports = || ports(segments).filter(|(port, _)| port.host == host);
    let mut commands = vec!["link set lo up".to_owned()];
    commands.extend(own_ports().flat_map(|(port, segment)| plug_in(port, segment, switch)));
    Tool::IP.batch(&commands)?;
    own_ports().try_for_each(|(port, _)| offload::turn_off(&port.host_interface()))?;
    for (name, value) in own_ports().flat_map(|(_, segment)| segment.tcp.sysctls()) {
        // It concerns the new namespace alone. Where it is refused, reading it back shows that.
        let _ = std::fs::write(format!("/proc/sys/net/ipv4/{name}"), value);
    }
    Ok(namespace)
}

fn plug_in(port: Port, segment: &Segment, switch: &Namespace) -> Vec<String> {
    let (interface, address) = (port.host_interface(), port.address());
    let (far_end, index, switch) = (port.switch_interface(), port.index(), switch.path());
    let (mac, switch, mtu) = (port.mac(), switch.display(), segment.mtu);
    let subnet = std::net::Ipv4Addr::from_bits(address.to_bits() & !0xff);
    let tcp_options = segment.tcp.route_options();
    let mut commands = vec![
        format!(
            "link add {far_end} index {index} netns {switch} mtu {mtu} \
             type veth peer name {interface} address {mac} mtu {mtu}"
        ),
        format!("link set {interface} up"),
        format!("address add {address}/24 dev {interface} noprefixroute"),
        format!("route add {subnet}/24 dev {interface} {tcp_options}"),
    ];
    // Static neighbours, or a lost ARP packet would cost a second that is no transport's fault.
    let neighbours = (0..segment.hosts).filter(|host| *host != port.host);
    commands.extend(
        neighbours
            .map(|host| Port { host, ..port })
            .map(|neighbour| {
                let (address, mac) = (neighbour.address(), neighbour.mac());
                format!("neighbour add {address} lladdr {mac} dev {interface} nud permanent")
            }),
    );
    commands
}
