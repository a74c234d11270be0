//! A host's network interfaces, as `check.yml` found them.

use std::net::{IpAddr, Ipv4Addr};

use super::host::Survey;

/// All is empty where the host has no `ip`.
#[derive(Debug, Default)]
pub(super) struct Interfaces {
    addresses: Vec<(IpAddr, String)>,
    /// Those that have an XDP program.
    pub with_xdp: Vec<String>,
    /// Those that have more than one receive queue.
    pub multi_queue: Vec<String>,
    /// PCI addresses, each with the interface that the kernel has for it.
    cards: Vec<(String, String)>,
}

/// A line of `ip -oneline`, such as `2: eth0@if7: <UP>` or `2: eth0 inet 10.0.0.1/24`, from its name on.
fn name_and_words(line: &str) -> Option<(String, Vec<&str>)> {
    let mut words = line.split_whitespace().skip(1);
    let name = words.next()?.split(['@', ':']).next()?;
    Some((name.to_owned(), words.collect()))
}

impl Interfaces {
    pub fn of(survey: &Survey) -> Self {
        let address = |(name, words): (String, Vec<&str>)| {
            let address = words.get(1)?.split('/').next()?;
            Some((address.parse().ok()?, name))
        };
        let with_xdp = |(name, words): (String, Vec<&str>)| {
            let modes = ["xdp", "xdpgeneric", "xdpoffload", "xdpmulti"];
            modes
                .iter()
                .any(|mode| words.contains(mode))
                .then_some(name)
        };
        let multi_queue = |path: &str| {
            let name = path.strip_prefix("/sys/class/net/")?.split('/').next()?;
            Some(name.to_owned())
        };
        let card = |path: &str| {
            let (card, name) = path
                .strip_prefix("/sys/bus/pci/devices/")?
                .split_once("/net/")?;
            Some((card.to_owned(), name.to_owned()))
        };
        let listing = |key| survey.facts(key).filter_map(name_and_words);
        Self {
            addresses: listing("address").filter_map(address).collect(),
            with_xdp: listing("link").filter_map(with_xdp).collect(),
            multi_queue: survey.facts("sysfs").filter_map(multi_queue).collect(),
            cards: survey.facts("sysfs").filter_map(card).collect(),
        }
    }

    pub fn with_address(&self, address: IpAddr) -> Option<&str> {
        let found = self.addresses.iter().find(|(own, _)| *own == address);
        found.map(|(_, name)| &**name)
    }

    /// Whether it is known that no interface has `address`.
    pub fn lack(&self, address: Ipv4Addr) -> bool {
        !self.addresses.is_empty()
            && !address.is_loopback()
            && self.with_address(address.into()).is_none()
    }

    pub fn of_card(&self, pci_address: &str) -> impl Iterator<Item = &str> {
        let own = self
            .cards
            .iter()
            .filter(move |(card, _)| card == pci_address);
        own.map(|(_, name)| &**name)
    }
}
