//! Which backends can carry a [`LabSpec`], and what follows from the choice of one.

use std::time::Duration;

use profiles::{Percent, network::Conditions};
use transports::{
    Io, Protocol,
    dpdk::{Device, MAX_PORTS},
};

use super::{
    dpdk_devices::DpdkDevices,
    recording::Kind,
    spec::{Backend, LabSpec, Subnet},
};
use crate::{LabError, WarningCode, Warnings};

/// The kernel silently cuts a longer jitter down to this.
const NETEM_MAX_JITTER: Duration = Duration::from_nanos(i32::MAX as u64);

impl Backend {
    /// Why this backend cannot carry `spec` on any machine, if it cannot.
    pub(crate) fn obstacle(self, spec: &LabSpec) -> Option<String> {
        let device = dpdk_devices(spec, self).map(|all| all.of(0));
        let what = match (self, device) {
            (Self::Auto, _) => return None,
            (Self::Sim | Self::Loopback, _) if spec.programs.is_some() => {
                "run other programs, as --backend switch and uml can".to_owned()
            }
            (Self::Sim, _) => sim_obstacle(spec)?.to_owned(),
            (Self::Virtual, _) => return in_virtual_time(spec).obstacle(spec),
            (Self::Uml, _) => uml_obstacle(spec)?.to_owned(),
            (Self::Hosts, _) => hosts_obstacle(spec)?.to_owned(),
            (Self::Loopback, device) => loopback_obstacle(spec, device)?,
            (Self::Netem | Self::Switch, Some(device @ (Device::Memif | Device::Pci(_)))) => {
                format!("carry the frames of {device}, which needs --backend loopback")
            }
            (Self::Netem, _) => format!("{}, as --backend switch can", netem_obstacle(spec)?),
            (Self::Switch, _) => return None,
        };
        Some(format!("the {self} backend cannot {what}"))
    }

    /// Whether each host has a network namespace, and the lab forwards between them.
    pub(crate) fn has_namespaces(self) -> bool {
        matches!(self, Self::Netem | Self::Switch | Self::Uml)
    }

    /// The DPDK port that nodes use unless one is named.
    pub(crate) fn default_dpdk_device(self) -> Device {
        if self == Self::Loopback {
            Device::Memif
        } else {
            Device::AfPacket
        }
    }
}

/// What `virtual` stands for: the simulator, which is faster and needs no kernel, if it can carry `spec`.
pub(crate) fn in_virtual_time(spec: &LabSpec) -> Backend {
    match sim_obstacle(spec) {
        None => Backend::Sim,
        Some(_) => Backend::Uml,
    }
}

/// The backends that could carry `spec`, best first. This machine may lack some.
pub(crate) fn candidates(spec: &LabSpec) -> Result<Vec<Backend>, LabError> {
    let mut candidates = match spec.backend {
        // netem cannot replay a seed.
        Backend::Auto if spec.seed.is_some() => vec![Backend::Switch, Backend::Loopback],
        Backend::Auto => vec![Backend::Netem, Backend::Switch, Backend::Loopback],
        named => vec![named],
    };
    let obstacles: Vec<_> = candidates
        .iter()
        .filter_map(|it| it.obstacle(spec))
        .collect();
    candidates.retain(|backend| backend.obstacle(spec).is_none());
    if candidates.is_empty() {
        return Err(LabError::BadInput(obstacles.join(", and ")));
    }
    Ok(candidates)
}

/// Refuses a `spec` that no backend can carry.
pub(crate) fn check(spec: &LabSpec) -> Result<(), LabError> {
    spec.transport.stack(0).check_mtu(spec.network.mtu)?;
    if spec.backend == Backend::Hosts && spec.inventory.is_none() {
        let why = "--backend hosts and --host-netem need --inventory";
        return Err(LabError::BadInput(why.to_owned()));
    }
    candidates(spec)?;
    check_dpdk(spec)
}

/// Fills in `backend`, and the seed and the DPDK ports that follow from it.
pub(crate) fn settle(spec: &mut LabSpec, backend: Backend) -> Result<Warnings, LabError> {
    let mut warnings = Warnings::default();
    spec.transport.dpdk_devices = dpdk_devices(spec, backend);
    spec.backend = backend;
    let misses_clients = !backend.has_namespaces()
        && !spec.is_in_kernel(Subnet::Replicas)
        && spec.is_in_kernel(Subnet::Clients);
    if spec.recordings.has(Kind::Capture) && misses_clients {
        let text = format!(
            "the capture lacks the clients' links, since the {backend} backend captures only the datagrams"
        );
        warnings.add(WarningCode::CapturePartial, text);
    }
    let forwarder = match backend {
        Backend::Uml => forwarder_in_guest(spec),
        other => other,
    };
    if forwarder != Backend::Netem && !spec.host_netem {
        choose_seed(spec)?;
    } else if let Some(seed) = spec.seed.take() {
        let text = format!("--seed {seed} has no effect: netem draws its own losses");
        warnings.add(WarningCode::NoEffect, text);
    }
    Ok(warnings)
}

/// Netem, unless `spec` needs the switch.
pub(super) fn forwarder_in_guest(spec: &LabSpec) -> Backend {
    if spec.seed.is_none() && netem_obstacle(spec).is_none() {
        Backend::Netem
    } else {
        Backend::Switch
    }
}

/// The seed of `spec`, which gets a random one if it has none.
pub(crate) fn choose_seed(spec: &mut LabSpec) -> Result<u64, LabError> {
    // Short enough to type, and to survive a JSON reader that has only doubles.
    let random = getrandom::u32()?;
    Ok(*spec.seed.get_or_insert(random.into()))
}

fn dpdk_devices(spec: &LabSpec, backend: Backend) -> Option<DpdkDevices> {
    let named = spec.transport.dpdk_devices.clone();
    if backend == Backend::Hosts {
        // The inventory has each host's default.
        return named;
    }
    let default = backend.default_dpdk_device().into();
    (spec.transport.io == Io::Dpdk).then(|| named.unwrap_or(default))
}

fn check_dpdk(spec: &LabSpec) -> Result<(), LabError> {
    let refuse = |why: &str| Err(LabError::BadInput(why.to_owned()));
    let Some(devices) = &spec.transport.dpdk_devices else {
        if spec.transport.io == Io::Dpdk && spec.backend != Backend::Hosts {
            Device::Memif.check()?;
        }
        return Ok(());
    };
    if spec.transport.io != Io::Dpdk {
        return refuse("--dpdk-device needs --proto dpdk or --io dpdk");
    }
    if spec.backend == Backend::Hosts {
        if matches!(devices.of(0), Device::Memif | Device::Pci(_)) {
            return refuse(
                "on real hosts, --dpdk-device is af_packet or af_xdp; name each one's card in its \
                 lab_dpdk_device",
            );
        }
        return Ok(());
    }
    let replicas = spec.replicas;
    for host in 0..replicas {
        devices.of(host).check()?;
    }
    let cards = devices.cards();
    if cards > 0 && (cards != usize::from(replicas) || spec.transport.serves_clients) {
        return refuse(&format!(
            "a network card serves one replica and no client: name {replicas} PCI addresses, \
             joined by +, and leave the clients on tcp"
        ));
    }
    Ok(())
}

fn netem_obstacle(spec: &LabSpec) -> Option<&'static str> {
    let links = spec.links();
    let needs_own_qdisc = |link: &Conditions| *link != links[0] || link.has_memory();
    let has_several_qdiscs = links.iter().any(needs_own_qdisc) || !spec.faults.outages.is_empty();
    if let Some(obstacle) = capacity_beyond_netem(spec) {
        return Some(obstacle);
    }
    if spec.recordings.has_packets() {
        Some("name the packets that it drops, which --capture and --trace need")
    } else if !spec.faults.drops.is_empty() {
        Some("drop one chosen packet")
    } else if duplicates(&links) && has_several_qdiscs {
        // Kernels since 2025 refuse a netem that duplicates in one tree with another.
        Some(
            "duplicate packets where links differ or have bursts, outages or jitter that keeps their order",
        )
    } else if exceeds_netem_jitter(&links) {
        Some("add more than 2.147s of jitter")
    } else {
        None
    }
}

fn capacity_beyond_netem(spec: &LabSpec) -> Option<&'static str> {
    let mut changes = spec.network.changes.iter();
    if spec.limits_downlink() {
        // No qdisc after the delay both charges each frame its time and has a limit in bytes.
        Some("limit a downlink")
    } else if changes.any(|it| it.capacity != Default::default()) {
        Some("change a bandwidth or a queue during a run")
    } else {
        None
    }
}

fn hosts_obstacle(spec: &LabSpec) -> Option<&'static str> {
    if spec.limits_downlink() {
        return Some("limit a downlink");
    }
    let needs_ports = spec.host_netem || spec.recordings.has(Kind::Capture);
    if needs_ports && spec.programs.as_ref().is_some_and(|it| it.ports.is_empty()) {
        return Some("tell a system's packets from others, unless its file lists its `ports`");
    }
    if !spec.host_netem {
        let is_out_of_reach = |subnet: &Subnet| spec.impairs(*subnet) && spec.is_in_kernel(*subnet);
        if let Some(subnet) = Subnet::ALL.into_iter().find(is_out_of_reach) {
            if spec.is_impaired() {
                return Some(match spec.stack(subnet, 0).protocol {
                    Protocol::Sctp => {
                        "impair the kernel's SCTP unless --host-netem allows netem on the hosts"
                    }
                    _ => "impair TCP unless --host-netem allows netem on the hosts",
                });
            }
        }
        return shares_bandwidth(spec)
            .then_some("share a node's bandwidth between its two networks without --host-netem");
    }
    let links = spec.links();
    if spec.transport.io == Io::Dpdk {
        Some("put netem before DPDK; without --host-netem, each node impairs its own packets")
    } else if spec.recordings.has_packets() || !spec.faults.drops.is_empty() {
        Some("name or choose what netem drops, as --capture, --trace and --fault drop need")
    } else if duplicates(&links) {
        Some("duplicate packets with --host-netem, where each link has a netem of its own")
    } else if exceeds_netem_jitter(&links) {
        Some("add more than 2.147s of jitter with --host-netem")
    } else {
        capacity_beyond_netem(spec)
    }
}

fn sim_obstacle(spec: &LabSpec) -> Option<&'static str> {
    Some(match spec.transport.protocol {
        Protocol::Tcp => {
            "run tcp, which is the kernel's and keeps real time; use --backend uml or virtual"
        }
        Protocol::Sctp if spec.is_in_kernel(Subnet::Replicas) => {
            "run the kernel's SCTP; use --backend uml, or sctp.stack=usrsctp"
        }
        _ if spec.transport.io != Io::Socket => {
            "poll a socket or a DPDK port, since it has neither"
        }
        Protocol::Rudp | Protocol::Udp if spec.transport.tls => {
            "run DTLS, since OpenSSL reads the real clock"
        }
        _ if spec.impairs_clients && spec.is_in_kernel(Subnet::Clients) => {
            "impair the clients' TCP, which it stands in for by a perfect link; add --client-proto same"
        }
        _ if spec.recordings.has(Kind::Capture) && spec.nodes().len() > 254 => {
            "capture more than 254 nodes, since it has no more addresses"
        }
        _ => return None,
    })
}

fn uml_obstacle(spec: &LabSpec) -> Option<&'static str> {
    (spec.transport.io != Io::Socket)
        .then_some("poll a socket or a DPDK port, since virtual time passes only while nodes sleep")
}

fn loopback_obstacle(spec: &LabSpec, device: Option<Device>) -> Option<String> {
    let client_ports = if spec.transport.serves_clients {
        spec.clients
    } else {
        1
    };
    let memif_ports = usize::from(spec.replicas - 1 + client_ports);
    let what = match device {
        _ if spec.is_in_kernel(Subnet::Replicas) && spec.is_impaired() => &format!(
            "impair the kernel's {} packets",
            spec.acronym(Subnet::Replicas)
        ),
        _ if spec.is_in_kernel(Subnet::Replicas) && spec.recordings.has(Kind::Capture) => &format!(
            "capture the kernel's {} packets",
            spec.acronym(Subnet::Replicas)
        ),
        _ if spec.impairs_clients && spec.is_in_kernel(Subnet::Clients) && spec.is_impaired() => {
            "impair the clients' TCP packets"
        }
        _ if spec.limits_downlink() => "limit a downlink",
        _ if shares_bandwidth(spec) => "share a node's bandwidth between its two networks",
        Some(device @ (Device::AfPacket | Device::AfXdp)) => {
            &format!("offer {device} an Ethernet interface")
        }
        Some(Device::Memif) if memif_ports > MAX_PORTS => {
            return Some(format!(
                "link more than {MAX_PORTS} replicas by memif, and fewer with clients on it; \
                 af_packet on --backend switch can"
            ));
        }
        Some(Device::Memif | Device::Pci(_)) | None => return None,
    };
    Some(format!("{what}, as --backend switch can"))
}

fn duplicates(links: &[Conditions]) -> bool {
    links.iter().any(|link| link.duplicate != Percent::ZERO)
}

fn exceeds_netem_jitter(links: &[Conditions]) -> bool {
    links.iter().any(|link| link.jitter.0 > NETEM_MAX_JITTER)
}

/// Whether a limited uplink carries both subnets.
fn shares_bandwidth(spec: &LabSpec) -> bool {
    spec.impairs_clients && spec.limits_bandwidth()
}
