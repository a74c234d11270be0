//! Segments and ports. Every address and interface name is derived from a port.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use transports::tcp::NamespaceSettings;

/// One Ethernet, with hosts 0 to `hosts` − 1 on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// How many hosts are on it, at most 254.
    pub hosts: u8,
    /// What forwards its frames.
    pub carrier: Carrier,
    /// The longest IP packet.
    pub mtu: u16,
    /// For TCP: the options of its route, and the sysctls of the hosts on it.
    pub tcp: NamespaceSettings,
}

/// What joins the ports of a segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Carrier {
    /// A kernel bridge, which impairs nothing and costs least.
    Bridge,
    /// A kernel bridge with [`Netem`](super::Netem) on its ports.
    Netem,
    /// The [`Switch`](super::Switch).
    Switch,
}

/// A host's link to a segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port {
    /// The segment's number, from 0.
    pub segment: u8,
    /// The host's number, from 0.
    pub host: u8,
}

impl Port {
    /// The host's address on the segment.
    pub fn address(self) -> Ipv4Addr {
        Ipv4Addr::new(10, self.segment + 1, 0, self.host + 1)
    }

    pub(super) fn mac(self) -> String {
        self.mac_bytes().map(|byte| format!("{byte:02x}")).join(":")
    }

    pub(crate) fn mac_bytes(self) -> [u8; 6] {
        [2, 0, 0, 0, self.segment, self.host]
    }

    pub(super) fn from_mac(mac: &[u8]) -> Option<Self> {
        match *mac {
            [2, 0, 0, 0, segment, host] => Some(Self { segment, host }),
            _ => None,
        }
    }

    pub(crate) fn host_interface(self) -> String {
        format!("lab{}", self.segment)
    }

    pub(super) fn switch_interface(self) -> String {
        format!("port{}-{}", self.segment, self.host)
    }

    /// The interface index of the switch's end. It must differ from the host's, or the kernel
    /// takes up to a second to notice that the link is up.
    pub(super) fn index(self) -> i32 {
        i32::from_be_bytes([0, 1, self.segment, self.host])
    }

    pub(super) fn from_index(index: i32) -> Option<Self> {
        match index.to_be_bytes() {
            [0, 1, segment, host] => Some(Self { segment, host }),
            _ => None,
        }
    }
}

pub(super) fn ports(segments: &[Segment]) -> impl Iterator<Item = (Port, &Segment)> {
    (0..).zip(segments).flat_map(|(index, segment)| {
        let port = move |host| Port {
            segment: index,
            host,
        };
        (0..segment.hosts).map(move |host| (port(host), segment))
    })
}

pub(super) fn host_count(segments: &[Segment]) -> u8 {
    let counts = segments.iter().map(|segment| segment.hosts);
    counts.max().unwrap_or(0)
}
