//! All that the lab needs to know of a run, whatever its nodes do.

use std::{ops::Range, path::PathBuf, time::Duration};

use profiles::{
    Bandwidth, ByteSize, NetworkProfile, Percent, RtoProfile, Span, named_enum,
    network::{Capacity, Conditions, ETHERNET_MTU, LinkOverride, Node},
    rto::RudpCongestion,
};
use serde::{Deserialize, Serialize};
use transports::{
    Io, Protocol, SetupError, Stack,
    link::{Impairment, Outage},
};

use super::{dpdk_devices::DpdkDevices, faults::Faults, network::Port, recording::RecordingSpec};
use crate::LabError;

named_enum! {
    /// What the lab network is made of.
    pub enum Backend("backend") {
        /// The first of the next three that can do what is asked.
        Auto = "auto",
        /// A namespace for each node, joined by a bridge with the kernel's netem on its ports.
        Netem = "netem",
        /// A namespace for each node, joined by the lab's own switch.
        Switch = "switch",
        /// Processes on 127.0.0.1, each of which impairs its own datagrams.
        Loopback = "loopback",
        /// One process in virtual time, with a virtual CPU for each node.
        Sim = "sim",
        /// Netem or the switch in a User-Mode Linux guest, in virtual time.
        Uml = "uml",
        /// The first of those two that can do what is asked.
        Virtual = "virtual",
        /// The real hosts of an Ansible inventory.
        Hosts = "hosts",
    }
}

impl Backend {
    /// Whether its runs are in virtual time, where work is charged from a table of costs.
    pub fn is_simulated(self) -> bool {
        matches!(self, Self::Sim | Self::Uml | Self::Virtual)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subnet {
    /// Joins the replicas with each other.
    Replicas,
    /// Joins each client with each replica.
    Clients,
}

impl Subnet {
    pub const ALL: [Self; 2] = [Self::Replicas, Self::Clients];

    /// Where `host` is plugged in, or would be if the backend had a switch.
    pub fn port(self, host: u16) -> Port {
        Port {
            segment: self as u8,
            host: host as u8,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TransportSpec {
    pub protocol: Protocol,
    pub io: Io,
    /// `None` where the sockets belong to other programs.
    pub profile: Option<RtoProfile>,
    pub tls: bool,
    pub key_log: Option<PathBuf>,
    pub dpdk_devices: Option<DpdkDevices>,
    /// Whether the clients use it too, in place of plain TCP.
    pub serves_clients: bool,
}

impl TransportSpec {
    pub fn new(protocol: Protocol) -> Self {
        Self {
            protocol,
            io: Stack::from(protocol).io,
            profile: None,
            tls: false,
            key_log: None,
            dpdk_devices: None,
            serves_clients: false,
        }
    }

    pub fn stack(&self, host: u16) -> Stack {
        let mut stack = Stack::from(self.protocol);
        stack.io = self.io;
        if let Some(profile) = &self.profile {
            stack.sctp = profile.sctp.stack;
        }
        if let Some(devices) = &self.dpdk_devices {
            stack.device = devices.of(host);
        }
        stack
    }

    pub fn is_on(&self, subnet: Subnet) -> bool {
        subnet == Subnet::Replicas || self.serves_clients
    }

    /// Refuses what no node could run. What this machine lacks is left for the nodes to find, since
    /// they may have more rights in their namespaces.
    pub fn check(&self) -> Result<(), SetupError> {
        match self.preview() {
            Err(SetupError::Unavailable(_)) => Ok(()),
            outcome => outcome,
        }
    }

    /// Sets it up without a socket, here.
    pub fn preview(&self) -> Result<(), SetupError> {
        let profile = self.profile.clone().unwrap_or_default();
        self.stack(0).preview(&profile, self.tls).map(drop)
    }

    /// Whether it keeps its pace however much is lost.
    pub fn lacks_congestion_control(&self) -> bool {
        let is_turned_off = |profile: &RtoProfile| profile.rudp.congestion == RudpCongestion::None;
        match self.protocol {
            // It has no acknowledgements to go by.
            Protocol::Udp => true,
            Protocol::Rudp | Protocol::Dpdk => self.profile.as_ref().is_some_and(is_turned_off),
            Protocol::Tcp | Protocol::Sctp | Protocol::Quic => false,
        }
    }
}

/// What the lab must know of nodes that run other people's programs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Programs {
    /// Those that the replicas listen on, by TCP or UDP.
    pub ports: Vec<u16>,
    /// How long they may take to start.
    pub ready_timeout: Duration,
}

/// A network with its hosts: the replicas, then the clients. A node's position is its host number.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LabSpec {
    pub backend: Backend,
    pub replicas: u16,
    pub clients: u16,
    pub network: NetworkProfile,
    /// Whether `network` applies to the clients' links too.
    pub impairs_clients: bool,
    pub seed: Option<u64>,
    pub transport: TransportSpec,
    pub programs: Option<Programs>,
    pub faults: Faults,
    pub warmup: Duration,
    pub duration: Duration,
    pub recordings: RecordingSpec,
    /// For the `hosts` backend. Only the runner reads it.
    #[serde(skip)]
    pub inventory: Option<PathBuf>,
    pub host_netem: bool,
    /// Whether this is the run inside the guest of the `uml` backend.
    pub is_in_guest: bool,
    /// In place of the memory that follows from the run's size.
    pub guest_memory: Option<ByteSize>,
    /// In virtual time: what it costs a node to send or receive a packet, in microseconds.
    pub packet_us: f64,
}

impl LabSpec {
    /// A network of TCP hosts that has no faults, and lasts until it is stopped.
    pub fn new(backend: Backend, replicas: u16, clients: u16, network: NetworkProfile) -> Self {
        Self {
            backend,
            replicas,
            clients,
            network,
            impairs_clients: false,
            seed: None,
            transport: TransportSpec::new(Protocol::Tcp),
            programs: None,
            faults: Faults::default(),
            warmup: Duration::ZERO,
            duration: Span::MAX.0,
            recordings: RecordingSpec::default(),
            inventory: None,
            host_netem: false,
            is_in_guest: false,
            guest_memory: None,
            packet_us: 0.0,
        }
    }

    /// The lab cannot hold back the messages of other programs, so a slow host's links take longer.
    pub fn delay_links_of_slow_hosts(&mut self) {
        for (host, delay) in std::mem::take(&mut self.faults.send_delays) {
            let from = Node::Replica(host);
            for to in self.impaired_nodes() {
                let mut slower = LinkOverride {
                    from: vec![from],
                    to: vec![to],
                    ..LinkOverride::default()
                };
                slower.changes.delay = Some(Span(self.network.link(from, to).delay.0 + delay));
                self.network.links.push(slower);
            }
        }
    }

    /// For after [`Self::delay_links_of_slow_hosts`], in a network that was valid before.
    pub fn check_slow_links(&self) -> Result<(), LabError> {
        if self.network.check(&self.nodes()).is_err() {
            refuse!("with --fault slow, a delay is above the limit of 60s");
        }
        Ok(())
    }

    pub fn nodes(&self) -> Vec<Node> {
        let replicas = (0..self.replicas).map(Node::Replica);
        replicas
            .chain((0..self.clients).map(Node::Client))
            .collect()
    }

    pub fn impaired_nodes(&self) -> Vec<Node> {
        let mut nodes = self.nodes();
        if !self.impairs_clients {
            nodes.truncate(self.replicas.into());
        }
        nodes
    }

    /// The hosts that `host` links with on `subnet`, perhaps with itself among them.
    pub fn peers(&self, subnet: Subnet, host: u16) -> Range<u16> {
        let is_replica = host < self.replicas;
        match subnet {
            Subnet::Replicas if !is_replica => 0..0,
            Subnet::Clients if is_replica => self.replicas..self.replicas + self.clients,
            Subnet::Replicas | Subnet::Clients => 0..self.replicas,
        }
    }

    pub fn stack(&self, subnet: Subnet, host: u16) -> Stack {
        if self.transport.is_on(subnet) {
            self.transport.stack(host)
        } else {
            Protocol::Tcp.into()
        }
    }

    /// Whether the kernel makes the packets on `subnet`, out of reach of a node's own link model.
    pub fn is_in_kernel(&self, subnet: Subnet) -> bool {
        self.stack(subnet, 0).is_in_kernel()
    }

    /// The transport on `subnet` as prose names it, such as `TCP`.
    pub fn acronym(&self, subnet: Subnet) -> String {
        self.stack(subnet, 0).protocol.to_string().to_uppercase()
    }

    pub fn impairs(&self, subnet: Subnet) -> bool {
        subnet == Subnet::Replicas || self.impairs_clients
    }

    pub fn is_impaired(&self) -> bool {
        !self.network.is_perfect(&self.impaired_nodes())
            || self.network.mtu != ETHERNET_MTU
            || !self.faults.outages.is_empty()
            || !self.faults.drops.is_empty()
    }

    pub fn limits_bandwidth(&self) -> bool {
        self.any_capacity(|it| it.bandwidth != Bandwidth::UNLIMITED)
    }

    pub fn limits_downlink(&self) -> bool {
        self.any_capacity(|it| it.downlink != Bandwidth::UNLIMITED)
    }

    /// Of any node, at any time.
    fn any_capacity(&self, is_wanted: fn(Capacity) -> bool) -> bool {
        let nodes = self.nodes();
        let has = |network: &NetworkProfile| nodes.iter().any(|it| is_wanted(network.uplink(*it)));
        self.network.at_all_times().iter().any(has)
    }

    /// Whether each node applies the link model to its own datagrams, and records them.
    pub fn has_no_forwarder(&self) -> bool {
        matches!(self.backend, Backend::Loopback | Backend::Hosts) && !self.host_netem
    }

    /// The link model, whose times count from the start of warm-up.
    pub fn impairment(&self) -> Impairment {
        let mut faults = self.faults.clone();
        for Outage { during, .. } in &mut faults.outages {
            *during = self.warmup + during.start..self.warmup + during.end;
        }
        for (_, _, at) in &mut faults.drops {
            *at += self.warmup;
        }
        Impairment {
            profile: self.network.clone(),
            nodes: self.nodes(),
            outages: faults.outages,
            scheduled_drops: faults.drops,
            warmup: self.warmup,
            seed: self.seed.unwrap_or_default(),
        }
    }

    /// The longest round trip of a handshake on any link.
    pub fn handshake_rtt(&self) -> Duration {
        let impaired = self.impaired_nodes().len() as u16;
        self.impairment().max_handshake_rtt(self.replicas, impaired)
    }

    /// The conditions of each impaired link, at first and after each change.
    pub fn links(&self) -> Vec<Conditions> {
        let nodes = self.impaired_nodes();
        let stages = self.network.at_all_times();
        stages
            .iter()
            .flat_map(|it| it.links_among(&nodes))
            .collect()
    }

    /// The longest that a message and its answer take, without queueing delay.
    pub fn max_rtt(&self) -> Duration {
        let nodes = self.impaired_nodes();
        let stages = self.network.at_all_times();
        let links = stages.iter().flat_map(|it| it.links_among(&nodes));
        let one_way = links.map(|link| link.delay.0 + link.jitter.0).max();
        let send_delay = self.faults.send_delays.values().copied().max();
        2 * one_way.unwrap_or_default() + send_delay.unwrap_or_default()
    }

    /// The shortest time in which a packet passes from one replica to another.
    pub fn min_delay(&self) -> Duration {
        let replicas: Vec<_> = (0..self.replicas).map(Node::Replica).collect();
        let delays = self.network.links_among(&replicas).map(|link| {
            if link.reorder == Percent::ZERO {
                link.delay.0.saturating_sub(link.jitter.0)
            } else {
                // A reordered packet skips the delay.
                Duration::ZERO
            }
        });
        delays.min().unwrap_or_default()
    }
}
