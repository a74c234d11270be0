//! The kinds of port, and the address that an endpoint holds on one.

use std::{
    fmt,
    net::{SocketAddr, SocketAddrV4, UdpSocket},
    str::FromStr,
};

use profiles::{names, serde_as_text};
use socket2::SockRef;

use super::card::Card;
use crate::SetupError;

/// The device behind a DPDK port.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Device {
    /// Shared memory between processes of one machine and network namespace, a port for each peer.
    Memif,
    /// A packet socket on the interface that has the endpoint's address.
    AfPacket,
    /// An XDP socket that takes all of that interface's traffic. It needs root.
    AfXdp,
    /// The network card at a PCI address such as `0000:3b:00.1`. It needs hugepages.
    Pci(String),
}

impl Device {
    /// Fails, with the remedy, if this machine evidently cannot offer the device.
    pub fn check(&self) -> Result<(), SetupError> {
        if !cfg!(feature = "dpdk") {
            return Err(SetupError::NotCompiled("dpdk"));
        }
        #[cfg(feature = "dpdk")]
        super::library::shim()?;
        if let Self::Pci(address) = self {
            Card::at(address).check().map_err(SetupError::Unavailable)?;
        }
        Ok(())
    }
}

const NAMED: [(&str, &Device); 3] = [
    ("memif", &Device::Memif),
    ("af_packet", &Device::AfPacket),
    ("af_xdp", &Device::AfXdp),
];

/// `3b:00.1` is short for `0000:3b:00.1`.
fn pci_address(text: &str) -> Option<String> {
    let mut full = text.trim().to_lowercase();
    if full.len() == 7 {
        full.insert_str(0, "0000:");
    }
    let shape = full.replace(|c: char| c.is_ascii_hexdigit(), "0");
    (shape == "0000:00:00.0").then_some(full)
}

impl FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(address) = pci_address(text) {
            return Ok(Self::Pci(address));
        }
        let named = names::look_up("DPDK device", text, &NAMED).cloned();
        named.map_err(|unknown| {
            format!("neither a PCI address such as 0000:3b:00.1, nor a name: {unknown}")
        })
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Memif => "memif",
            Self::AfPacket => "af_packet",
            Self::AfXdp => "af_xdp",
            Self::Pci(address) => address,
        })
    }
}

serde_as_text!(Device);

pub(super) fn ipv4(address: SocketAddr) -> Result<SocketAddrV4, SetupError> {
    match address {
        SocketAddr::V4(address) if !address.ip().is_unspecified() => Ok(address),
        _ => Err(SetupError::Invalid(format!(
            "DPDK needs one IPv4 address, not {address}"
        ))),
    }
}

/// The address of a DPDK endpoint, held from binding on.
#[derive(Debug)]
pub(crate) struct Reservation {
    pub device: Device,
    pub address: SocketAddrV4,
    /// Never read or written. It keeps the UDP port from others, and keeps a kernel that also sees
    /// the frames from answering them with ICMP.
    _placeholder: Option<UdpSocket>,
}

impl Reservation {
    pub fn new(device: Device, mut address: SocketAddr) -> Result<Self, SetupError> {
        device.check()?;
        let mut placeholder = None;
        if !matches!(device, Device::Pci(_)) {
            let socket = placeholder.insert(UdpSocket::bind(address)?);
            SockRef::from(&*socket).set_recv_buffer_size(0)?;
            address = socket.local_addr()?;
        }
        Ok(Self {
            device,
            address: ipv4(address)?,
            _placeholder: placeholder,
        })
    }
}
