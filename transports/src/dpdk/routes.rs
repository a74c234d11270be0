//! The next hop to a peer: the peer itself, or a gateway.

use std::{cmp::Reverse, fs, io, net::Ipv4Addr};

use ipnet::Ipv4Net;
use procfs_core::{FromBufRead, net::RouteEntries};

use super::Gateway;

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
        Self::parse(&fs::read("/proc/thread-self/net/route")?, interface)
    }

    fn parse(table: &[u8], interface: &str) -> io::Result<Self> {
        let RouteEntries(entries) = RouteEntries::from_buf_read(table).map_err(io::Error::other)?;
        let own = entries.iter().filter(|entry| entry.iface == interface);
        let routes = own.filter_map(|entry| {
            Some(Route {
                destination: Ipv4Net::with_netmask(entry.destination, entry.mask).ok()?,
                gateway: Some(entry.gateway).filter(|gateway| !gateway.is_unspecified()),
                metric: entry.metrics,
            })
        });
        Ok(Self(routes.collect()))
    }

    pub fn next_hop(&self, peer: Ipv4Addr) -> Ipv4Addr {
        let routes = self.0.iter();
        let best = routes
            .filter(|route| route.destination.contains(&peer))
            .min_by_key(|route| (Reverse(route.destination.prefix_len()), route.metric));
        best.and_then(|route| route.gateway).unwrap_or(peer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_of_the_interface_wins_and_then_the_lowest_metric() {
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
            let found = Routes::parse(table.as_bytes(), interface)
                .unwrap()
                .next_hop(peer.parse().unwrap());
            assert_eq!(found.to_string(), next_hop, "{peer} by {interface}");
        }
    }
}
