//! What the kernel counts in a network namespace, from its files under /proc.

use std::{fs, io};

use procfs_core::{FromRead, net::InterfaceDeviceStatus};
use transports::Counters;

use crate::netlab::spec::Subnet;

/// The state of a socket in /proc/net/tcp.
const LISTEN: &str = "0A";

/// `snmp` has two lines for each protocol: the names, and then the values.
pub(super) fn sum_of_counters(snmp: &str, protocol: &str, names: &[&str]) -> Option<u64> {
    let mut lines = snmp
        .lines()
        .filter_map(|line| line.strip_prefix(protocol)?.strip_prefix(':'));
    let keys = lines.next()?.split_whitespace();
    let counters = keys.zip(lines.next()?.split_whitespace());
    let count = |name: &&str| {
        let (_, value) = counters.clone().find(|(key, _)| key == name)?;
        value.parse::<u64>().ok()
    };
    names.iter().map(count).sum()
}

/// The totals of this process's namespace, for each [`Subnet`]. What the kernel does not count by
/// subnet goes to `own`, as do the interfaces of a real host.
pub(crate) fn counters(own: Subnet) -> io::Result<[Counters; 2]> {
    let mut all = [Counters::default(); 2];
    let interfaces = InterfaceDeviceStatus::from_file("/proc/self/net/dev");
    for (name, interface) in interfaces.map_err(io::Error::other)?.0 {
        if name != "lo" {
            let is_on = |subnet: &Subnet| subnet.port(0).host_interface() == name;
            let subnet = Subnet::ALL.into_iter().find(is_on).unwrap_or(own);
            all[subnet as usize] += Counters {
                packets_sent: interface.sent_packets,
                packets_received: interface.recv_packets,
                bytes_sent: interface.sent_bytes,
                bytes_received: interface.recv_bytes,
                ..Counters::default()
            };
        }
    }
    let snmp = fs::read_to_string("/proc/self/net/snmp")?;
    let count = |protocol, names| sum_of_counters(&snmp, protocol, names).unwrap_or(0);
    all[own as usize].retransmissions = count("Tcp", &["RetransSegs"]);
    all[own as usize].buffer_drops = count("Udp", &["RcvbufErrors", "SndbufErrors"]);
    Ok(all)
}

/// How many sockets of this process's namespace wait for connections or datagrams.
pub(crate) fn listeners() -> usize {
    let count = |table: &str| {
        let sockets = fs::read_to_string(format!("/proc/self/net/{table}")).unwrap_or_default();
        let listens = |socket: &&str| {
            table.starts_with("udp") || socket.split_whitespace().nth(3) == Some(LISTEN)
        };
        sockets.lines().skip(1).filter(listens).count()
    };
    ["tcp", "tcp6", "udp", "udp6"].into_iter().map(count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_is_missing_is_not_zero() {
        let snmp = "UdpLite: A B\nUdpLite: 7 7\nUdp: A B C\nUdp: 1 2 4\n";
        assert_eq!(sum_of_counters(snmp, "Udp", &["A", "C"]), Some(5));
        assert_eq!(sum_of_counters(snmp, "Udp", &["A", "D"]), None);
        assert_eq!(sum_of_counters("", "Udp", &["A"]), None);
    }
}
