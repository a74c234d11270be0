//! The control protocol between the runner and its processes: one JSON value a line, on a process's
//! standard input and output. Keys travel here too, so they never appear in arguments or files.

use std::{
    fmt,
    io::{self, Write},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use profiles::network::Node;
use serde::{Deserialize, Serialize};
use transports::{Credentials, Effective, dpdk::Gateway};

use super::{
    addressing::Addresses,
    latency::Latencies,
    readings::Sample,
    recording::{Kind, RemoteClock, Spools},
    spec::LabSpec,
};
use crate::LabError;

/// The runner sends a process on another machine an empty line this often, if nothing else.
pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// A process of a run. They sort as results list them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum ProcessId {
    Node(Node),
    Switch,
    /// Impairs or captures the lab's packets on the real host of this host number.
    HostAgent(u16),
}

impl ProcessId {
    pub fn is_node(self) -> bool {
        matches!(self, Self::Node(_))
    }

    /// Unique among the processes of a run.
    pub fn number(self) -> u32 {
        match self {
            Self::Node(Node::Replica(index)) => index.into(),
            Self::Node(Node::Client(index)) => 1 << 16 | u32::from(index),
            Self::HostAgent(host) => 2 << 16 | u32::from(host),
            Self::Switch => 3 << 16,
        }
    }
}

impl fmt::Display for ProcessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(node) => node.fmt(f),
            Self::Switch => f.write_str("switch"),
            Self::HostAgent(host) => write!(f, "agent{host}"),
        }
    }
}

/// From the runner, in this order. A process exits when its input ends.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum NodeCommand {
    /// To a process on another machine, any number of times.
    TellTime,
    SetUp(Box<Setup>),
    /// To the nodes, once all are bound.
    Join(Directory),
    /// To the switch or the host agents, once all nodes are linked.
    BeginLoss,
    /// Warm-up begins at this time.
    Start(SystemTime),
    /// Ends the measurement early.
    Stop,
    /// Under a system, once all have made their last report: ends its programs, and the recording.
    Close,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub id: ProcessId,
    pub spec: LabSpec,
    pub task: Task,
    /// For a process on this machine.
    pub spools: Spools,
    /// For one on another.
    pub remote: Option<RemoteClock>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Task {
    Node(Box<NodeSetup>),
    Switch,
    /// For the hosts that share one machine.
    HostAgent(Vec<u16>, Directory),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct NodeSetup {
    pub host: u16,
    /// The name of the workload, and its `RoleSpec` for this node in JSON.
    pub workload: String,
    pub role: String,
    /// To enter, in this order.
    pub namespaces: Vec<PathBuf>,
    pub bind: Addresses,
    /// For DPDK between replicas, if the inventory names one.
    pub gateway: Option<Gateway>,
    pub credentials: Option<Credentials>,
    /// Where the capture's secrets go, beside any key log in `credentials`.
    pub capture_key_log: Option<PathBuf>,
    /// If it follows a process that a `restart` fault has ended.
    pub restart: Option<Restart>,
}

/// What a restarted node would have been told after its set-up.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Restart {
    /// Counted from 1.
    pub number: u16,
    pub directory: Directory,
    /// When warm-up began.
    pub start: SystemTime,
}

/// Where every node is, by host number.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Directory {
    pub group: u64,
    pub nodes: Vec<Addresses>,
}

/// From a process.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Report {
    Time(SystemTime),
    /// From the switch.
    Built(Namespaces),
    Bound(Addresses),
    /// With the settings in force of the transport under test.
    Linked(Option<Effective>),
    /// At the end of warm-up, after each second from then on, and at the end.
    Sample(Box<Sample>),
    /// New positions in a replicated log, each with the hash of the log up to it.
    Committed(Vec<(u64, u64)>),
    /// From another machine, before its last report: a chunk of a spool in Base64, or TLS secrets.
    Recorded(Option<Kind>, String),
    /// Before its last report: what only the workload knows how to read.
    Summary(serde_json::Value),
    /// The last report before a `restart` fault. The node's next process goes on.
    Restarting,
    /// The last report before a `crash` fault.
    Crashing,
    /// The last report otherwise.
    Finished(Option<Latencies>),
    /// The answer to `Close`, after any summary.
    Closed,
    Failed(LabError),
    /// Made up by the runner when the connection to another machine breaks.
    Lost(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Namespaces {
    /// `None` if the network belongs to the real root.
    pub user: Option<PathBuf>,
    pub hosts: Vec<PathBuf>,
}

pub(crate) fn write_line(to: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    to.write_all(&line)?;
    to.flush()
}
