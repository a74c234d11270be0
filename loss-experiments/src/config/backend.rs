//! Which backends can do a run, and what follows from the choice of one.

use std::time::Duration;

use profiles::{
    Bandwidth, Percent,
    network::{Conditions, ETHERNET_MTU},
};
use transports::{
    Io, Protocol,
    dpdk::{Device, MAX_PORTS},
};

use super::{Backend, ClientProto, DpdkDevices, Fault, Impair, RunConfig};
use crate::{LabError, WarningCode};

/// The kernel cuts a longer jitter down to this, in silence.
const NETEM_MAX_JITTER: Duration = Duration::from_nanos(i32::MAX as u64);

impl RunConfig {
    /// The backends that could do this run, best first. Whether this machine has them is not known.
    pub(crate) fn backends(&self) -> Result<Vec<Backend>, LabError> {
        let asked = match self.network.backend {
            // netem cannot replay a seed.
            Backend::Auto if self.network.seed.is_some() => {
                &[Backend::Switch, Backend::Loopback][..]
            }
            Backend::Auto => &[Backend::Netem, Backend::Switch, Backend::Loopback],
            ref one => std::slice::from_ref(one),
        };
        let able = asked
            .iter()
            .copied()
            .filter(|one| self.obstacle(*one).is_none());
        match able.collect::<Vec<_>>() {
            able if able.is_empty() => {
                let obstacles: Vec<_> =
                    asked.iter().filter_map(|one| self.obstacle(*one)).collect();
                Err(LabError::BadInput(obstacles.join(", and ")))
            }
            able => Ok(able),
        }
    }

    /// Fills in the backend, and what follows from it.
    pub(crate) fn settle_on(&mut self, backend: Backend) -> Result<(), LabError> {
        self.transport.dpdk_device = self.device_on(backend);
        let has_unseen_clients = !matches!(backend, Backend::Netem | Backend::Switch)
            && self.proto != Protocol::Tcp
            && self.client_stack(0).protocol == Protocol::Tcp;
        let network = &mut self.network;
        if self.capture && has_unseen_clients {
            let note = format!(
                "the capture lacks the clients' links, since the {backend} backend captures only the datagrams"
            );
            network.notes.add(WarningCode::CapturePartial, note);
        }
        network.backend = backend;
        if backend == Backend::Netem || self.host_netem {
            if let Some(seed) = network.seed.take() {
                let note = format!("--seed {seed} has no effect: netem draws its own losses");
                network.notes.add(WarningCode::NoEffect, note);
            }
        } else if network.seed.is_none() {
            // Short enough to type, and to survive a JSON reader that has only doubles.
            network.seed = Some(u32::from_ne_bytes(crate::lab::entropy()?).into());
        }
        Ok(())
    }

    /// Whether the network is to do anything to packets.
    pub(crate) fn is_impaired(&self) -> bool {
        let profile = self.network.profile();
        !profile.is_perfect(&self.impaired_nodes())
            || profile.mtu != ETHERNET_MTU
            || self.fault.iter().any(|fault| fault.outage().is_some())
            || self.drops_a_chosen_packet()
    }

    /// The longest round trip of a handshake on any link.
    pub(crate) fn handshake_round_trip(&self) -> Duration {
        let impairment = self.impairment();
        let impaired = self.impaired_nodes().len() as u16;
        (0..self.replicas)
            .map(|host| impairment.handshake_round_trip(host, host..impaired))
            .max()
            .unwrap_or_default()
    }

    fn drops_a_chosen_packet(&self) -> bool {
        self.fault
            .iter()
            .any(|fault| matches!(fault, Fault::Drop { .. }))
    }

    /// Why `backend` cannot do this run on any machine, if it cannot.
    pub(crate) fn obstacle(&self, backend: Backend) -> Option<String> {
        let why = match (backend, self.device_on(backend).map(|all| all.of(0))) {
            (Backend::Sim, _) => self.obstacle_in_simulation()?.to_owned(),
(Backend::Hosts, _) => self.obstacle_on_hosts()?.to_owned(),
(Backend::Loopback, device) => self.obstacle_on_loopback(device)?,
            (_, Some(device @ (Device::Memif | Device::Pci(_)))) => {
                format!("carry the frames of {device}, which needs --backend loopback")
            }
            (Backend::Netem, _) if self.capture || self.trace => {
                "name the packets that it drops, which --capture and --trace need, as --backend switch can".to_owned()
            }
            (Backend::Netem, _) if self.drops_a_chosen_packet() => {
                "drop one chosen packet, as --backend switch can".to_owned()
            }
            // Kernels since 2025 refuse a netem that duplicates in one tree with another.
            (Backend::Netem, _) if self.duplicates_on_links_of_their_own() => {
                "duplicate packets where links differ or have bursts, outages or jitter that keeps their order, as --backend switch can".to_owned()
            }
            (Backend::Netem, _) if self.has_more_jitter_than_netem() => {
                "add more than 2.147s of jitter, as --backend switch can".to_owned()
            }
            _ => return None,
        };
        Some(format!("the {backend} backend cannot {why}"))
    }

    fn duplicates_on_links_of_their_own(&self) -> bool {
        let links: Vec<_> = self
            .network
            .profile()
            .links_among(&self.impaired_nodes())
            .collect();
        let is_its_own = |link: &Conditions| *link != links[0] || link.has_memory();
        self.duplicates() && (links.iter().any(is_its_own) || !self.impairment().outages.is_empty())
    }

    fn obstacle_on_hosts(&self) -> Option<&'static str> {
        let has_tcp = self.proto == Protocol::Tcp
            || (self.impair == Impair::All && self.client_proto == ClientProto::Tcp);
        Some(match self.host_netem {
            false if has_tcp && self.is_impaired() => {
                "impair TCP unless --host-netem allows netem on the hosts"
            }
            false if self.shares_bandwidth() => {
                "share a node's bandwidth between its two networks without --host-netem"
            }
            true if self.io == Some(Io::Dpdk) => {
                "put netem before DPDK; without --host-netem, each node impairs its own packets"
            }
            true if self.capture || self.trace || self.drops_a_chosen_packet() => {
                "name or choose what netem drops, as --capture, --trace and --fault drop need"
            }
            true if self.duplicates() => {
                "duplicate packets with --host-netem, where each link has a netem of its own"
            }
            true if self.has_more_jitter_than_netem() => {
                "add more than 2.147s of jitter with --host-netem"
            }
            _ => return None,
        })
    }

    fn shares_bandwidth(&self) -> bool {
        let profile = self.network.profile();
        self.impair == Impair::All
            && self
                .nodes()
                .into_iter()
                .any(|node| profile.uplink(node).bandwidth != Bandwidth::UNLIMITED)
    }

    fn has_more_jitter_than_netem(&self) -> bool {
        self.network
            .profile()
            .links_among(&self.impaired_nodes())
            .any(|link| link.jitter.0 > NETEM_MAX_JITTER)
    }

    fn duplicates(&self) -> bool {
        self.network
            .profile()
            .links_among(&self.impaired_nodes())
            .any(|link| link.duplicate != Percent::ZERO)
    }

    /// Whether nodes apply the link model to their own datagrams, and record them, for want of a switch.
    pub(crate) fn nodes_are_their_own_network(&self) -> bool {
        matches!(self.network.backend, Backend::Loopback | Backend::Hosts) && !self.host_netem
    }

    fn obstacle_in_simulation(&self) -> Option<&'static str> {
        Some(match self.proto {
            Protocol::Tcp => {
                "run tcp, which is the kernel's and keeps real time; use --proto rudp, quic or udp"
            }
            Protocol::Sctp => {
                "run sctp, since usrsctp reads the real clock; use --proto rudp, quic or udp"
            }
            _ if self.io != Some(Io::Socket) => {
                "poll a socket or a DPDK port, since it has neither"
            }
            Protocol::Rudp | Protocol::Udp if self.transport.tls => {
                "run DTLS, since OpenSSL reads the real clock"
            }
            _ if self.impair == Impair::All && self.client_proto == ClientProto::Tcp => {
                "impair the clients' TCP, which it stands in for by a perfect link; add --client-proto same"
            }
            _ if self.capture && self.nodes().len() > 254 => {
                "capture more than 254 nodes, for want of addresses"
            }
            _ => return None,
        })
    }

    fn obstacle_on_loopback(&self, device: Option<Device>) -> Option<String> {
        let (is_impaired, is_for_all) = (self.is_impaired(), self.impair == Impair::All);
        let has_tcp_clients = self.client_stack(0).protocol == Protocol::Tcp;

        let more_ports = if self.client_proto == ClientProto::Same {
            self.clients
        } else {
            1
        };
        let what = match device {
            _ if is_impaired && self.proto == Protocol::Tcp => {
                "impair the kernel's TCP packets".to_owned()
            }
            _ if self.capture && self.proto == Protocol::Tcp => {
                "capture the kernel's TCP packets".to_owned()
            }
            _ if is_impaired && is_for_all && has_tcp_clients => {
                "impair the clients' TCP packets".to_owned()
            }
            _ if self.shares_bandwidth() => {
                "share a node's bandwidth between its two networks".to_owned()
            }
            Some(device @ (Device::AfPacket | Device::AfXdp)) => {
                format!("offer {device} an Ethernet interface")
            }
            Some(Device::Memif) if usize::from(self.replicas - 1 + more_ports) > MAX_PORTS => {
                return Some(format!(
                    "link more than {MAX_PORTS} replicas by memif, and fewer with clients on it; af_packet on --backend switch can"
                ));
            }
            _ => return None,
        };
        Some(format!("{what}, as --backend switch can"))
    }

    /// Whether the DPDK device, if there is one, only follows from the backend.
    pub(crate) fn has_usual_device(&self) -> bool {
        let usual = usual_device(self.network.backend).into();
        self.transport
            .dpdk_device
            .as_ref()
            .is_none_or(|device| *device == usual)
    }

    fn device_on(&self, backend: Backend) -> Option<DpdkDevices> {
        let named = self.transport.dpdk_device.clone();
        if backend == Backend::Hosts {
            // Or else each host has its own.
            return named;
        }
        (self.io == Some(Io::Dpdk)).then(|| named.unwrap_or(usual_device(backend).into()))
    }
}

fn usual_device(backend: Backend) -> Device {
    if backend == Backend::Loopback {
        Device::Memif
    } else {
        Device::AfPacket
    }
}
