//! The arguments that DPDK is given for each kind of device.

use std::{
    io,
    net::{Ipv4Addr, SocketAddrV4},
    sync::Arc,
};

use rustix::thread::{CpuSet, sched_getaffinity};

use super::{
    Device,
    card::Card,
    interface::Nic,
    library::{Pool, Port, unique_number},
};
use crate::{PeerId, SetupError};

/// Starts DPDK if it has not been started, and makes a pool that suits `device`.
pub fn pool(device: &Device) -> Result<Arc<Pool>, SetupError> {
    let cores = sched_getaffinity(None).map_err(io::Error::from)?;
    let core = (0..CpuSet::MAX_CPU).find(|core| cores.is_set(*core));
    // One core and no shared files: neither DPDK's own threads nor secondary processes are used.
    let common = "--no-shconf --no-telemetry --log-level=*:error";
    let (memory, buffers) = match device {
        // No device is ever probed but the one that is named.
        Device::Pci(address) => (format!("--in-memory --allow {address}"), 4095),
        Device::AfXdp => ("--no-pci --no-huge -m 64".to_owned(), 8191),
        // These copy each frame at once, and so hold no buffer.
        Device::Memif | Device::AfPacket => ("--no-pci --no-huge -m 32".to_owned(), 255),
    };
    let core = core.unwrap_or(0);
    let arguments = format!("transport-lab --lcores=0@{core} {common} {memory}");
    Pool::new(&arguments.split(' ').collect::<Vec<_>>(), buffers)
}

/// Opens and starts the one port of a device other than memif.
pub fn open(device: &Device, address: Ipv4Addr, pool: Arc<Pool>) -> Result<Port, SetupError> {
    let on_interface = |driver: &str, options: &str| -> Result<_, SetupError> {
        let name = format!("net_{driver}{}", unique_number());
        let arguments = format!("iface={},{options}", interface_with(address)?);
        Ok(Port::open("vdev", &name, &arguments, pool.clone()))
    };
    let (port, remedy) = match device {
        Device::Pci(address) => (
            Port::open("pci", address, "", pool.clone()),
            Card::at(address).remedy(),
        ),
        // With the kernel's busy polling, a veth stops delivering.
        Device::AfXdp => (
            on_interface("af_xdp", "busy_budget=0")?,
            "af_xdp needs root, and a kernel with XDP sockets",
        ),
        Device::AfPacket => (
            on_interface("af_packet", "framecnt=2048")?,
            "af_packet needs CAP_NET_RAW",
        ),
        Device::Memif => unreachable!("memif has a port for each peer"),
    };
    let started = port.and_then(|mut port| port.restart().map(|()| port));
    started.map_err(|why| SetupError::Unavailable(format!("{why}; {remedy}")))
}

pub fn interface_with(address: Ipv4Addr) -> Result<String, SetupError> {
    for interface in nix::ifaddrs::getifaddrs().map_err(io::Error::from)? {
        let own = interface
            .address
            .and_then(|own| Some(own.as_sockaddr_in()?.ip()));
        if own == Some(address) && !address.is_loopback() {
            // A second address may be labelled, as in eth0:1.
            let name = interface.interface_name.split(':').next();
            return Ok(name.unwrap_or_default().to_owned());
        }
    }
    let why = format!("no Ethernet interface has the address {address}");
    Err(SetupError::Invalid(why))
}

/// Opens one end of the memif link between `server` and the peer `client`, without starting it.
pub fn open_memif(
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
    let device = format!("net_memif{}", unique_number());
    let port = Port::open("vdev", &device, &arguments, pool);
    let mut port = port.map_err(SetupError::Unavailable)?;
    if !is_client {
        port.listener = name;
    }
    Ok(port)
}

#[cfg(test)]
mod tests {
    use std::{fs, thread, time::Duration};

    use super::*;

    /// How often DPDK's interrupt thread has gone to sleep.
    fn interrupt_thread_sleeps() -> u64 {
        let status = fs::read_dir("/proc/self/task")
            .unwrap()
            .filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok())
            .find(|status| status.lines().next().unwrap().contains("-intr"))
            .unwrap();
        let count = status
            .lines()
            .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse().unwrap()
    }

    #[test]
    fn the_interrupt_thread_is_not_gated_without_memif() {
        let pool = pool(&Device::AfPacket).unwrap();
        let mut port = Port::open("vdev", "net_null0", "", pool).unwrap();
        port.restart().unwrap();
        let before = interrupt_thread_sleeps();
        for _ in 0..50 {
            assert_eq!(port.transmit(&[vec![0; 64]]), 1);
            thread::sleep(Duration::from_millis(2));
        }
        // At memif's gate it would sleep every 2 ms. It may just be starting.
        assert!(interrupt_thread_sleeps() - before < 5);
    }
}
