//! To whom a frame for a peer is sent: the peer itself, or a gateway.

use std::{cmp::Reverse, fs, io, net::Ipv4Addr};

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

/// The router to the peers outside an endpoint's own subnet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gateway {
    /// The router's address.
    pub address: Ipv4Addr,
    /// The length of the subnet's prefix, such as 24.
    pub prefix_len: u8,
}

struct Route {
    destination: Ipv4Net,
    /// `None` for a destination on the link.
    gateway: Option<Ipv4Addr>,
    metric: u32,
}

/// The routes of one port. A peer that none covers is taken to be on the link.
#[derive(Default)]
pub(super) struct Routes(Vec<Route>);

impl Routes {
    pub fn by_gateway(own: Ipv4Addr, gateway: Gateway) -> Self {
        let subnet = Route {
            destination: Ipv4Net::new(own, gateway.prefix_len).unwrap_or(own.into()),
            gateway: None,
            metric: 0,
        };
        let default = Route {
            destination: Ipv4Net::default(),
            gateway: Some(gateway.address),
            metric: 1,
        };
        Self(vec![subnet, default])
    }

    /// Those of the main table, in this thread's network namespace, that leave by `interface`.
    pub fn of_kernel(interface: &str) -> io::Result<Self> {
        let table = fs::read_to_string("/proc/thread-self/net/route")?;
        Ok(Self::parse(&table, interface))
    }

    fn parse(table: &str, interface: &str) -> Self {
        let address = |hex| {
            Some(Ipv4Addr::from(
                u32::from_str_radix(hex, 16).ok()?.to_ne_bytes(),
            ))
        };
        let route = |line| {
            let columns: Vec<_> = str::split_whitespace(line).collect();
            let [name, destination, gateway, _, _, _, metric, mask, ..] = columns[..] else {
                return None;
            };
            if name != interface {
                return None;
            }
            Some(Route {
                destination: Ipv4Net::with_netmask(address(destination)?, address(mask)?).ok()?,
                gateway: address(gateway).filter(|gateway| !gateway.is_unspecified()),
                metric: metric.parse().ok()?,
            })
        };
        Self(table.lines().filter_map(route).collect())
    }

    pub fn next_hop(&self, peer: Ipv4Addr) -> Ipv4Addr {
        let best = self
            .0
            .iter()
            .filter(|route| route.destination.contains(&peer))
            .min_by_key(|route| (Reverse(route.destination.prefix_len()), route.metric));
        best.and_then(|route| route.gateway).unwrap_or(peer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_of_the_interface_wins_and_then_the_least_metric() {
        let table = "\
            Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n\
            eth0\t00000000\tFD00000A\t0003\t0\t0\t200\t00000000\t0\t0\t0\n\
            eth0\t00000000\tFE00000A\t0003\t0\t0\t100\t00000000\t0\t0\t0\n\
            eth0\t0000000A\t00000000\t0001\t0\t0\t300\t00FFFFFF\t0\t0\t0\n\
            eth0\t0000020A\t0900000A\t0003\t0\t0\t300\t0000FFFF\t0\t0\t0\n\
            eth1\t0000030A\t00000000\t0001\t0\t0\t0\t0000FFFF\t0\t0\t0\n";
        for (interface, peer, next_hop) in [
            ("eth0", "10.0.0.2", "10.0.0.2"),
            ("eth0", "10.2.7.7", "10.0.0.9"),
            ("eth0", "10.3.7.7", "10.0.0.254"),
            ("eth1", "10.2.7.7", "10.2.7.7"),
        ] {
            let found = Routes::parse(table, interface).next_hop(peer.parse().unwrap());
            assert_eq!(found.to_string(), next_hop, "{peer} by {interface}");
        }
    }
}
