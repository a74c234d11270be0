//! The flags of `run`.

use std::path::PathBuf;

use clap::{Args, FromArgMatches};
use consensus_shim::Committee;
use profiles::{ByteSize, Protocol, Span, named_enum};
use serde::{Deserialize, Serialize};
use transports::Io;

use super::{
    costs::CpuCosts,
    dimension::{Category, Label, NoneIfUnset, NotADimension, Position, RaisesLoad, Unit},
    fault::{Fault, compile_faults},
    network::NetworkSettings,
    protocol::ProtocolSettings,
    system::SystemSettings,
    traffic::TrafficSettings,
    transport::TransportSettings,
    workload_flags::Replacement,
};
use crate::{
    netlab::LabSpec,
    traffic::{Pace, TrafficPlan},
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
macro_rules! default_from_flags {
    ($($type:ty),+) => {$(
        impl Default for $type {
            fn default() -> Self {
                let command = Self::augment_args(clap::Command::new("run"));
                Self::from_arg_matches(&command.get_matches_from(["run"])).expect("no flag is required")
            }
        }
    )+};
}

default_from_flags!(
    RunConfig,
    ProtocolSettings,
    TransportSettings,
    NetworkSettings
);

/// Everything that describes a run. The runner fills in what is left open.
#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
#[serde(default)]
pub struct RunConfig {
    /// The transport between replicas: tcp, sctp, quic, rudp, udp, dpdk
    #[arg(long, default_value = "tcp", help_heading = "Transport")]
    #[arg(add = Position(2), add = Label::Value)]
    pub proto: Protocol,
    /// What carries its packets: socket, poll, dpdk [default: socket; dpdk for --proto dpdk]
    #[arg(long, help_heading = "Transport", add = Position(13))]
    pub io: Option<Io>,
    /// The transport of the clients: tcp (plain, with stock timers), same (as between replicas)
    #[arg(long, default_value = "tcp", value_name = "PROTO")]
    #[arg(help_heading = "Transport", add = Position(15))]
    pub client_proto: ClientProto,
    /// Its timers and its security.
    #[command(flatten)]
    #[serde(flatten)]
    pub transport: TransportSettings,

    /// The number of replicas, up to 64; 1000 with --backend sim
    #[arg(short = 'n', long, default_value_t = 4, value_name = "N")]
    #[arg(help_heading = "Consensus")]
    #[arg(add = Position(1), add = Category::Workload)]
    pub replicas: u16,
    /// What they run.
    #[command(flatten)]
    #[serde(flatten)]
    pub protocol: ProtocolSettings,
    /// The most requests in a block
    #[arg(long, default_value_t = 50, value_name = "N")]
    #[arg(help_heading = "Consensus")]
    #[arg(add = Position(2), add = Category::Workload)]
    #[arg(add = Unit::Count("requests"), add = RaisesLoad)]
    pub batch: usize,
    /// How long a leader waits for a batch to fill
    #[arg(long, default_value = "1ms", value_name = "TIME")]
    #[arg(help_heading = "Consensus")]
    #[arg(add = Position(8), add = Category::Workload)]
    pub batch_wait: Span,
    /// How long a view may take before replicas ask for another leader
    #[arg(long, default_value = "5s", value_name = "TIME")]
    #[arg(help_heading = "Consensus")]
    #[arg(add = Position(9), add = Category::Workload)]
    pub view_timeout: Span,

    /// What they send in place of that.
    #[command(flatten)]
    #[serde(flatten)]
    pub traffic: TrafficSettings,
    /// Or the programs that they run.
    #[command(flatten)]
    #[serde(flatten)]
    pub system: SystemSettings,

    /// The number of clients, up to 64
    #[arg(long, default_value_t = 1, value_name = "N", help_heading = "Load")]
    #[arg(add = Position(4), add = RaisesLoad)]
    pub clients: u16,
    /// Closed loop: requests that each client keeps in flight [default: 4 × batch]
    #[arg(long, value_name = "N", help_heading = "Load")]
    #[arg(add = Position(5), add = Unit::Count("requests"))]
    #[arg(add = RaisesLoad, add = NoneIfUnset)]
    pub in_flight: Option<usize>,
    /// Open loop: requests a second in all, such as 500 or 10k, in place of --in-flight
    #[arg(long, value_name = "N", value_parser = parse_rate, help_heading = "Load")]
    #[arg(add = Position(6), add = Unit::Count("requests/s"))]
    #[arg(add = RaisesLoad, add = NoneIfUnset)]
    pub rate: Option<f64>,
    /// Bytes in each request, such as 512 or 64KiB; with --blocks hashes, in each reply too
    #[arg(long, default_value = "0", value_name = "SIZE", help_heading = "Load")]
    #[arg(add = Position(3))]
    pub payload: ByteSize,
    /// The time that each committed request takes to execute
    #[arg(long, default_value = "0", value_name = "TIME", help_heading = "Load")]
    #[arg(add = Position(7))]
    pub execute: Span,

    /// What the links do to packets.
    #[command(flatten)]
    #[serde(flatten, deserialize_with = "NetworkSettings::from_stored")]
    pub network: NetworkSettings,
    /// The links that all this applies to: replicas, all (the clients' too)
    #[arg(long, default_value = "replicas", value_name = "LINKS")]
    #[arg(help_heading = "Network", add = Position(12))]
    pub impair: Impair,
    /// crash:r0@2s, restart:r1@2s+3s, pause:r0@2s+300ms, blackout:r1@2s+4s, partition:r0+r1@2s+1s,
    /// cut:r0-r3@2s+3s, drop:r0-r2@2s, slow:r3+5ms, silent:r0, equivocate:r0 or hide-lock:r0, timed from the end of warm-up; repeatable
    #[arg(long, help_heading = "Network", add = Position(13), add = Label::Value)]
    #[arg(add = NoneIfUnset)]
    pub fault: Vec<Fault>,

    /// An Ansible inventory with the groups `replicas` and `clients`: runs on those hosts
    #[arg(long, value_name = "FILE", help_heading = "Real hosts")]
    #[serde(serialize_with = "crate::files::lossy_if_any")]
    #[arg(add = Position(16))]
    pub inventory: Option<PathBuf>,
    /// Allows tc-netem on those hosts, for the lab's packets alone; it needs root there
    #[arg(long, help_heading = "Real hosts", add = Position(17))]
    pub host_netem: bool,
    /// For --backend sim and uml: what things cost, as `bench signatures --json` prints it [default: built in]
    #[arg(long, value_name = "FILE", help_heading = "Network")]
    #[serde(serialize_with = "crate::files::lossy_if_any")]
    #[arg(add = Position(15))]
    pub costs: Option<PathBuf>,
    /// What this run's nodes are charged by it, so that a result does not depend on the file.
    #[arg(skip)]
    pub charges: Option<CpuCosts>,

    /// How long to measure
    #[arg(long, default_value = "10s", value_name = "TIME", help_heading = "Run")]
    #[arg(add = Position(10))]
    pub duration: Span,
    /// How long to run before measuring [default: 30 round trips, and at least 1s]
    #[arg(long, value_name = "TIME", help_heading = "Run", add = Position(11))]
    pub warmup: Option<Span>,
    /// Keeps every packet in capture.pcapng, for Wireshark and `analyze`
    #[arg(long, help_heading = "Run")]
    pub capture: bool,
    /// The size at which capturing stops, and the run goes on
    #[arg(long, default_value = "2GiB", value_name = "SIZE")]
    #[arg(help_heading = "Run", add = NotADimension)]
    pub capture_limit: ByteSize,
    /// Keeps the events that `explain` needs in trace.csv
    #[arg(long, help_heading = "Run")]
    pub trace: bool,
    /// Keeps every request's latency in samples.csv
    #[arg(long, help_heading = "Run", add = NotADimension)]
    pub samples: bool,
    /// Free text, such as a build's name; runs with different labels are never pooled
    #[arg(long, value_name = "TEXT", help_heading = "Run")]
    #[arg(add = Position(0), add = Category::Choice, add = Label::Value, add = NoneIfUnset)]
    pub label: Option<String>,
    /// Takes the settings of a stored run, under any further flags: its run.json, or its folder
    #[arg(long, value_name = "RESULT", help_heading = "Run", add = NotADimension)]
    #[serde(skip)]
    pub from: Option<PathBuf>,
    /// The version of the lab that stored that run.
    #[arg(skip)]
    #[serde(skip)]
    pub stored_by: Option<String>,
}

impl RunConfig {
    pub(crate) fn committee(&self) -> Committee {
        let committee = Committee::new(self.replicas, self.protocol.leader);
        match self.protocol.tree_fanout() {
            Some(fanout) => committee.with_trees(fanout.max(1)),
            None => committee,
        }
    }

    /// That of resolved settings, which have been checked.
    pub(crate) fn traffic_plan(&self) -> Option<TrafficPlan> {
        self.traffic.plan(self.replicas).ok()?
    }

    /// What runs in place of consensus, if anything does.
    pub(crate) fn replacement(&self) -> Option<Replacement> {
        if self.system.name.is_some() {
            return Some(Replacement::System);
        }
        self.traffic.name.as_ref().map(|_| Replacement::Traffic)
    }

    /// What the run counts and times: `request`, or in traffic `round`.
    pub fn unit_of_work(&self) -> &'static str {
        if self.traffic.name.is_some() {
            "round"
        } else {
            "request"
        }
    }

    /// The requests or rounds that are due each second, if it is an open loop.
    pub fn offered_rate(&self) -> Option<f64> {
        match self.traffic_plan().map(|plan| plan.pace()) {
            Some(Pace::Every(period)) => Some(period.as_secs_f64().recip()),
            Some(Pace::WhenDone | Pace::Chained(_)) => None,
            None => self.rate,
        }
    }

    /// The hosts, their links and their faults. The rest of the spec has its defaults.
    pub(crate) fn network_spec(&self) -> LabSpec {
        LabSpec {
            impairs_clients: self.impair == Impair::All,
            faults: compile_faults(&self.fault),
            ..self.network.lab_spec(self.replicas, self.clients)
        }
    }
}

/// Reads `500`, `2.5k` or `1M`, each with or without `/s`.
fn parse_rate(text: &str) -> Result<f64, String> {
    let bare = text.trim().trim_end_matches("/s");
    // An exponent, since 2.01 × 1000 is not 2010 in binary.
    let number = if let Some(thousands) = bare.strip_suffix(['k', 'K']) {
        format!("{}e3", thousands.trim_end())
    } else if let Some(millions) = bare.strip_suffix('M') {
        format!("{}e6", millions.trim_end())
    } else {
        bare.trim_end().to_owned()
    };
    number
        .parse()
        .map_err(|_| format!("expected requests a second, such as 500, 0.5 or 10k, not {text:?}"))
}
