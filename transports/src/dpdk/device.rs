//! The kinds of port, and what DPDK is told to get each.

use std::{
    fmt, io,
    net::{Ipv4Addr, SocketAddrV4},
    str::FromStr,
    sync::Arc,
};

use profiles::{names, serde_as_text};

use super::{
    card::Card,
    library::{Pool, Port, serial},
    wire::Nic,
};
use crate::{PeerId, SetupError};

/// What a DPDK port is made of.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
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
    /// Fails, with the remedy, if it is plain that this machine cannot offer the device.
    pub fn check(&self) -> Result<(), SetupError> {
        super::library::load()?;
        match self {
            Self::Pci(address) => Card::at(address).check().map_err(SetupError::Unavailable),
            _ => Ok(()),
        }
    }

    pub(super) fn pool(&self) -> Result<Arc<Pool>, SetupError> {
        let cores = rustix::thread::sched_getaffinity(None).map_err(io::Error::from)?;
        let core = (0..rustix::thread::CpuSet::MAX_CPU).find(|core| cores.is_set(*core));
        // One core and no shared files: DPDK's own threads are not used, nor its second processes.
        let core = format!("--lcores=0@{}", core.unwrap_or(0));
        let common = [
            "transport-lab",
            &core,
            "--no-shconf",
            "--no-telemetry",
            "--log-level=*:error",
        ];
        let (more, buffers) = match self {
            // No device is ever probed but the one that is named.
            Self::Pci(address) => (&["--in-memory", "--allow", address][..], 4095),
            Self::AfXdp => (&["--no-pci", "--no-huge", "-m", "64"][..], 8191),
            // These copy each frame at once, and so hold no buffer.
            Self::Memif | Self::AfPacket => (&["--no-pci", "--no-huge", "-m", "32"][..], 255),
        };
        Pool::new(&[&common[..], more].concat(), buffers)
    }

    /// Opens the one port of a device other than memif.
    pub(super) fn open(&self, address: Ipv4Addr, pool: Arc<Pool>) -> Result<Port, SetupError> {
        let on_interface = |driver: &str, options: &str| -> Result<_, SetupError> {
            let arguments = format!("iface={}{options}", interface_with(address)?);
            Ok(Port::open(
                "vdev",
                &format!("net_{driver}{}", serial()),
                &arguments,
                pool.clone(),
            ))
        };
        let (port, remedy) = match self {
            Self::Pci(address) => (
                Port::open("pci", address, "", pool.clone()),
                Card::at(address).remedy(),
            ),
            // With the kernel's busy polling, a veth stops delivering.
            Self::AfXdp => (
                on_interface("af_xdp", ",busy_budget=0")?,
                "af_xdp needs root, and a kernel with XDP sockets",
            ),
            _ => (
                on_interface("af_packet", ",framecnt=2048")?,
                "af_packet needs CAP_NET_RAW",
            ),
        };
        let started = port.and_then(|mut port| port.restart().map(|()| port));
        started.map_err(|why| SetupError::Unavailable(format!("{why}; {remedy}")))
    }
}

pub(super) fn interface_with(address: Ipv4Addr) -> Result<String, SetupError> {
    let has_it = |one: &nix::ifaddrs::InterfaceAddress| {
        one.address
            .is_some_and(|at| at.as_sockaddr_in().is_some_and(|at| at.ip() == address))
    };
    let found = nix::ifaddrs::getifaddrs()
        .map_err(io::Error::from)?
        .find(has_it);
    let label = found
        .filter(|_| !address.is_loopback())
        .map(|one| one.interface_name);
    let label = label.ok_or_else(|| {
        SetupError::Invalid(format!("no Ethernet interface has the address {address}"))
    })?;
    // A second address may be labelled, as in eth0:1.
    Ok(label.split(':').next().unwrap_or_default().to_owned())
}

/// Opens one end of the memif link between `server` and the peer `client`, without starting it.
pub(super) fn open_memif(
    server: SocketAddrV4,
    client: PeerId,
    is_client: bool,
    pool: Arc<Pool>,
) -> Result<Port, SetupError> {
    let role = if is_client { "client" } else { "server" };
    // An abstract socket, so that nothing is left behind. DPDK keeps one entry for a name, and
    // binds its first 106 characters: a different 107th lets both ends be in one process.
    let name = format!("{:-<106}", format!("transport-lab-{server}-{}", client.0));
    let arguments = format!("role={role},socket={name}{}", &role[..1]);
    let port = Port::open("vdev", &format!("net_memif{}", serial()), &arguments, pool);
    let mut port = port.map_err(SetupError::Unavailable)?;
    if !is_client {
        port.listener = name;
    }
    Ok(port)
}

const NAMED: [(&str, &Device); 3] = [
    ("memif", &Device::Memif),
    ("af_packet", &Device::AfPacket),
    ("af_xdp", &Device::AfXdp),
];

/// `3b:00.1` is short for `0000:3b:00.1`.
fn pci_address(text: &str) -> Option<String> {
    let text = text.trim().to_lowercase();
    let full = if text.len() == 7 {
        format!("0000:{text}")
    } else {
        text
    };
    let shape = full.replace(|c: char| c.is_ascii_hexdigit(), "0");
    (shape == "0000:00:00.0").then_some(full)
}

impl FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (
            pci_address(text),
            names::look_up("DPDK device", text, &NAMED),
        ) {
            (Some(address), _) => Ok(Self::Pci(address)),
            (None, Ok(device)) => Ok(device.clone()),
            (None, Err(unknown)) => Err(format!(
                "neither a PCI address such as 0000:3b:00.1, nor a name: {unknown}"
            )),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = NAMED
            .iter()
            .find(|(_, device)| *device == self)
            .map(|(name, _)| *name);
        match self {
            Self::Pci(address) => f.pad(address),
            _ => f.pad(name.unwrap_or_default()),
        }
    }
}

serde_as_text!(Device);
