//! A host's network interfaces, as `check.yml` found them.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr},
};

const XDP_MODES: [&str; 4] = ["xdp", "xdpgeneric", "xdpoffload", "xdpmulti"];

/// Without `ip` on the host, only the lists from sysfs are filled.
#[derive(Debug, Default)]
pub(super) struct Interfaces {
    addresses: Vec<(IpAddr, String)>,
    /// The interfaces that have an XDP program.
    pub with_xdp: BTreeSet<String>,
    /// The interfaces that have more than one receive queue.
    pub multi_queue: BTreeSet<String>,
    /// PCI addresses, each with the interface that the kernel has for it.
    cards: Vec<(String, String)>,
}

/// Splits a line of `ip -oneline`, such as `2: eth0@if7: <UP>` or `2: eth0 inet 10.0.0.1/24`, into
/// the interface's name and the words after it.
fn name_and_words(line: &str) -> Option<(String, Vec<&str>)> {
    let mut words = line.split_whitespace().skip(1);
    let name = words.next()?.split(['@', ':']).next()?;
    Some((name.to_owned(), words.collect()))
}

impl Interfaces {
    /// Parses the lines of `ip -oneline address` and `ip -oneline link`, and paths in sysfs.
    pub fn parse<'a>(
        addresses: impl Iterator<Item = &'a str>,
        links: impl Iterator<Item = &'a str>,
        sysfs: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut all = Self::default();
        for (name, words) in addresses.filter_map(name_and_words) {
            let address = words.get(1).and_then(|cidr| cidr.split('/').next());
            if let Some(Ok(address)) = address.map(str::parse) {
                all.addresses.push((address, name));
            }
        }
        for (name, words) in links.filter_map(name_and_words) {
            if XDP_MODES.iter().any(|mode| words.contains(mode)) {
                all.with_xdp.insert(name);
            }
        }
        for path in sysfs {
            match path.split('/').collect::<Vec<_>>()[..] {
                ["", "sys", "class", "net", name, ..] => {
                    all.multi_queue.insert(name.to_owned());
                }
                ["", "sys", "bus", "pci", "devices", card, "net", name] => {
                    all.cards.push((card.to_owned(), name.to_owned()));
                }
                _ => {}
            }
        }
        all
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
        let cards = self.cards.iter();
        let own = cards.filter(move |(card, _)| card == pci_address);
        own.map(|(_, name)| &**name)
    }
}
