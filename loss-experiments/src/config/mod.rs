//! The settings of a run. Each is declared here once, as a flag and as a field of the result.

mod backend;
mod consensus;
mod fault;
mod forecast;
mod network;
mod presignatures;
mod rate;
mod real_hosts;
mod resolve;
mod transport;
mod warmup;

use std::path::PathBuf;

use clap::{Args, FromArgMatches};
pub(crate) use consensus::usual_verification;
pub use consensus::{KeyAggregation, ProtocolSettings, Topology};
use consensus_shim::{Committee, Load, Settings};
pub use fault::Fault;
pub use network::{Backend, NetworkSettings};
use profiles::{ByteSize, Protocol, Span, named_enum, network::Node};
pub(crate) use resolve::{MAX_NODES_OF_A_KIND, MAX_SIMULATED_REPLICAS, within};
use serde::{Deserialize, Serialize};
pub use transport::{DpdkDevices, TransportSettings};
use transports::{Io, Stack, dpdk::Device};

use crate::{
    network::{Impairment, Outage},
    sim::Charges,
};

named_enum! {
    /// Which links lose and delay packets.
    pub enum Impair("set of links") {
        /// Those between replicas.
        Replicas = "replicas",
        /// Those of the clients too.
        All = "all",
    }
}

named_enum! {
    /// How clients reach the replicas.
    pub enum ClientProto("client transport") {
        /// By plain TCP with stock timers.
        Tcp = "tcp",
        /// As replicas reach each other: the same protocol, I/O, profile and security.
        Same = "same",
    }
}

/// Gives settings the defaults of their flags.
macro_rules! default_as_without_flags {
    ($($type:ty),+) => {$(
        impl Default for $type {
            fn default() -> Self {
                let command = Self::augment_args(clap::Command::new("run"));
                Self::from_arg_matches(&command.get_matches_from(["run"])).expect("no flag is required")
            }
        }
    )+};
}

default_as_without_flags!(
    RunConfig,
    ProtocolSettings,
    TransportSettings,
    NetworkSettings
);

/// Everything that describes a run. The runner fills in what is left open.
#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunConfig {
    /// The transport between replicas: tcp, sctp, quic, rudp, udp, dpdk
    #[arg(long, default_value = "tcp", help_heading = "Transport")]
    pub proto: Protocol,
    /// What carries its packets: socket, poll, dpdk [default: socket; dpdk for --proto dpdk]
    #[arg(long, help_heading = "Transport")]
    pub io: Option<Io>,
    /// The transport of the clients: tcp (plain, with stock timers), same (as between replicas)
    #[arg(
        long,
        default_value = "tcp",
        value_name = "PROTO",
        help_heading = "Transport"
    )]
    pub client_proto: ClientProto,
    /// Its timers and its security.
    #[command(flatten)]
    #[serde(flatten)]
    pub transport: TransportSettings,

    /// The number of replicas, up to 64; 1000 with --backend sim
    #[arg(
        short = 'n',
        long,
        default_value_t = 4,
        value_name = "N",
        help_heading = "Consensus"
    )]
    pub replicas: u16,
    /// What they run.
    #[command(flatten)]
    #[serde(flatten)]
    pub protocol: ProtocolSettings,
    /// The most requests in a block
    #[arg(
        long,
        default_value_t = 50,
        value_name = "N",
        help_heading = "Consensus"
    )]
    pub batch: usize,
    /// How long a leader waits for a batch to fill
    #[arg(
        long,
        default_value = "1ms",
        value_name = "TIME",
        help_heading = "Consensus"
    )]
    pub batch_wait: Span,
    /// How long a view may take before replicas ask for another leader
    #[arg(
        long,
        default_value = "5s",
        value_name = "TIME",
        help_heading = "Consensus"
    )]
    pub view_timeout: Span,

    /// The number of clients, up to 64
    #[arg(long, default_value_t = 1, value_name = "N", help_heading = "Load")]
    pub clients: u16,
    /// Closed loop: requests that each client keeps under way [default: 4 × batch]
    #[arg(long, value_name = "N", help_heading = "Load")]
    pub in_flight: Option<usize>,
    /// Open loop: requests a second in all, such as 500 or 10k, in place of --in-flight
    #[arg(long, value_name = "N", value_parser = rate::parse, help_heading = "Load")]
    pub rate: Option<f64>,
    /// Bytes in each request, such as 512 or 64KiB; with --blocks hashes, in each reply too
    #[arg(long, default_value = "0", value_name = "SIZE", help_heading = "Load")]
    pub payload: ByteSize,
    /// The time that each committed request takes to execute
    #[arg(long, default_value = "0", value_name = "TIME", help_heading = "Load")]
    pub execute: Span,

    /// What the links do to packets.
    #[command(flatten)]
    #[serde(flatten, deserialize_with = "NetworkSettings::from_stored")]
    pub network: NetworkSettings,
    /// The links that all this applies to: replicas, all (the clients' too)
    #[arg(
        long,
        default_value = "replicas",
        value_name = "LINKS",
        help_heading = "Network"
    )]
    pub impair: Impair,
    /// crash:r0@2s, pause:r0@2s+300ms, blackout:r1@2s+4s, partition:r0+r1@2s+1s, drop:r0-r2@2s,
    /// slow:r3+5ms, silent:r0, equivocate:r0 or hide-lock:r0, timed from the end of warm-up; repeatable
    #[arg(long, help_heading = "Network")]
    pub fault: Vec<Fault>,

    /// An Ansible inventory with the groups `replicas` and `clients`: runs on those hosts
    #[arg(long, value_name = "FILE", help_heading = "Real hosts")]
    #[serde(serialize_with = "crate::files::lossy_if_any")]
    pub inventory: Option<PathBuf>,
    /// Allows tc-netem on those hosts, for the lab's packets alone; it needs root there
    #[arg(long, help_heading = "Real hosts")]
    pub host_netem: bool,
    /// For --backend sim: what things cost, as `bench signatures --json` prints it [default: built in]
    #[arg(long, value_name = "FILE", help_heading = "Network")]
    #[serde(serialize_with = "crate::files::lossy_if_any")]
    pub costs: Option<PathBuf>,
    /// What this run's nodes are charged by it, so that a result does not depend on the file.
    #[arg(skip)]
    pub charges: Option<Charges>,

    /// How long to measure
    #[arg(long, default_value = "10s", value_name = "TIME", help_heading = "Run")]
    pub duration: Span,
    /// How long to run before measuring [default: 30 round trips, and at least 1s]
    #[arg(long, value_name = "TIME", help_heading = "Run")]
    pub warmup: Option<Span>,
    /// Keeps every packet in capture.pcapng, for Wireshark and `analyze`
    #[arg(long, help_heading = "Run")]
    pub capture: bool,
    /// The size at which capturing stops, and the run goes on
    #[arg(
        long,
        default_value = "2GiB",
        value_name = "SIZE",
        help_heading = "Run"
    )]
    pub capture_limit: ByteSize,
    /// Keeps the events that `explain` needs in trace.csv
    #[arg(long, help_heading = "Run")]
    pub trace: bool,
    /// Keeps every request's latency in samples.csv
    #[arg(long, help_heading = "Run")]
    pub samples: bool,
}

impl RunConfig {
    /// So many hosts with no clients, whose network lasts until it is stopped.
    pub(crate) fn of_hosts(count: u16, network: &NetworkSettings) -> Self {
        Self {
            replicas: count,
            clients: 0,
            network: network.clone(),
            warmup: Some(Span::ZERO),
            duration: Span::MAX,
            ..Self::default()
        }
    }

    pub(crate) fn committee(&self) -> Committee {
        let committee = Committee::new(self.replicas, self.protocol.leader);
        self.protocol
            .branches()
            .map_or(committee, |fanout| committee.in_trees(fanout.max(1)))
    }

    /// The replicas, then the clients. A node's place here is its number as a host.
    pub(crate) fn nodes(&self) -> Vec<Node> {
        let replicas = (0..self.replicas).map(Node::Replica);
        replicas
            .chain((0..self.clients).map(Node::Client))
            .collect()
    }

    /// The nodes that have an impaired link.
    pub(crate) fn impaired_nodes(&self) -> Vec<Node> {
        let mut nodes = self.nodes();
        nodes.retain(|node| self.impair == Impair::All || matches!(node, Node::Replica(_)));
        nodes
    }

    pub(crate) fn impairment(&self) -> Impairment {
        let warmup = self.warmup();
        let outage = |fault: &Fault| {
            let during = fault.outage()?;
            Some(Outage {
                side: fault.replicas().iter().map(|replica| replica.0).collect(),
                during: warmup + during.start..warmup + during.end,
            })
        };
        let planted = |fault: &Fault| match fault {
            Fault::Drop {
                ends: [from, to],
                at,
            } => Some((from.0, to.0, warmup + at.0)),
            _ => None,
        };
        Impairment {
            planted: self.fault.iter().filter_map(planted).collect(),
            profile: self.network.profile(),
            nodes: self.nodes(),
            outages: self.fault.iter().filter_map(outage).collect(),
            seed: self.network.seed.unwrap_or_default(),
        }
    }

    /// The transport under test, as node number `host` has it.
    pub(crate) fn stack(&self, host: u16) -> Stack {
        let mut stack = Stack::from(self.proto);
        stack.io = self.io.unwrap_or(stack.io);
        stack.device = self
            .transport
            .dpdk_device
            .as_ref()
            .map_or(Device::Memif, |all| all.of(host));
        stack
    }

    /// The transport on the client network.
    pub(crate) fn client_stack(&self, host: u16) -> Stack {
        match self.client_proto {
            ClientProto::Tcp => Protocol::Tcp.into(),
            ClientProto::Same => self.stack(host),
        }
    }

    pub(crate) fn consensus_settings(&self) -> Settings {
        let mut settings = Settings::new(self.replicas);
        let protocol = &self.protocol;
        settings.consensus = protocol.consensus;
        settings.verification = protocol.verify.unwrap_or(settings.verification);
        settings.vote_wait = protocol.vote_wait.0;
        settings.tree_wait = protocol.tree_wait.map_or(settings.tree_wait, |wait| wait.0);
        settings.committee = self.committee();
        settings.clients = self.clients;
        settings.load = match self.rate {
            Some(rate) => Load::Open { rate },
            None => Load::Closed {
                in_flight: self.in_flight.unwrap_or(self.usual_in_flight()),
            },
        };
        settings.batch = self.batch;
        settings.payload = self.payload.0;
        settings.blocks = protocol.blocks;
        settings.batch_wait = self.batch_wait.0;
        settings.view_timeout = self.view_timeout.0;
        settings.execute = self.execute.0;
        settings
    }

    /// Enough to fill a batch in each phase.
    pub(crate) fn usual_in_flight(&self) -> usize {
        self.batch.saturating_mul(4)
    }
}
