//! The DPDK ports of a lab's nodes.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use profiles::serde_as_text;
use transports::dpdk::Device;

/// One kind of DPDK port for all nodes, or a network card for each.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DpdkDevices(Vec<Device>);

impl DpdkDevices {
    pub(crate) fn of(&self, host: u16) -> Device {
        self.0[usize::from(host) % self.0.len()].clone()
    }

    pub(crate) fn cards(&self) -> usize {
        let cards = self.0.iter().filter(|it| matches!(it, Device::Pci(_)));
        cards.map(Device::to_string).unique().count()
    }
}

impl From<Device> for DpdkDevices {
    fn from(device: Device) -> Self {
        Self(vec![device])
    }
}

impl FromStr for DpdkDevices {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let devices = Self(text.split('+').map(str::parse).collect::<Result<_, _>>()?);
        if devices.0.len() > 1 && devices.cards() < devices.0.len() {
            return Err("only different PCI addresses can be joined by +".to_owned());
        }
        Ok(devices)
    }
}

impl fmt::Display for DpdkDevices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.iter().join("+"))
    }
}

serde_as_text!(DpdkDevices);
