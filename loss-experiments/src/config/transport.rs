//! The settings of the transport under test, but for its protocol and I/O.

use std::{fmt, path::PathBuf, str::FromStr};

use clap::Args;
use profiles::{Override, RtoProfile, serde_as_text};
use serde::{Deserialize, Serialize};
use transports::dpdk::Device;

/// A transport's timers, security and port.
#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[command(about = None, long_about = None)]
pub struct TransportSettings {
    /// The timers: Default, TCPmock, S100, S50, Fast, or a profile file
    #[arg(
        long,
        default_value = "Default",
        value_name = "PROFILE",
        help_heading = "Transport"
    )]
    pub rto: String,
    /// Changes one value of the profile, such as min=20ms or sctp.ordered=false; repeatable
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Transport")]
    pub set: Vec<Override>,
    /// `rto` with `set` applied, so that a result does not depend on the user's file.
    #[arg(skip)]
    pub profile: Option<RtoProfile>,
    /// TLS 1.3 on tcp and sctp, DTLS 1.2 on udp, rudp and dpdk; quic always has TLS
    #[arg(long, help_heading = "Transport")]
    pub tls: bool,
    /// Appends the TLS secrets to this file, for Wireshark [default: $SSLKEYLOGFILE]
    #[arg(long, value_name = "FILE", help_heading = "Transport")]
    pub key_log: Option<PathBuf>,
    /// memif, af_packet, af_xdp, or a PCI address for each replica, joined by + [default: memif on
    /// loopback, af_packet elsewhere]
    #[arg(long, value_name = "DEVICE", help_heading = "Transport")]
    pub dpdk_device: Option<DpdkDevices>,
}

/// One kind of DPDK port for all nodes, or a network card for each.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DpdkDevices(Vec<Device>);

impl DpdkDevices {
    /// The device of node number `host`.
    pub fn of(&self, host: u16) -> Device {
        self.0[usize::from(host) % self.0.len()].clone()
    }

    /// How many different network cards are named.
    pub fn cards(&self) -> usize {
        let is_new = |index: &usize| !self.0[..*index].contains(&self.0[*index]);
        (0..self.0.len())
            .filter(is_new)
            .filter(|index| matches!(self.0[*index], Device::Pci(_)))
            .count()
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
        f.pad(
            &self
                .0
                .iter()
                .map(Device::to_string)
                .collect::<Vec<_>>()
                .join("+"),
        )
    }
}

serde_as_text!(DpdkDevices);
