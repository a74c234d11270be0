//! What the runner and its processes say to each other: one JSON value a line, on the process's
//! standard input and output. Keys travel here too, and so never appear in arguments or files.

use std::{
    collections::BTreeMap,
    fmt,
    io::{self, Write},
    net::SocketAddr,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use consensus_shim::{ClientId, Keys, ReplicaId, Status, Unfinished};
use serde::{Deserialize, Serialize};
use transports::{Counters, Credentials, Effective, PeerId, dpdk::Gateway};

use super::usage::Usage;
use crate::{
    LabError, RunConfig,
    bench::transport::Trial,
    network::{ForwarderCounters, Segment},
    recording::{self, Spools},
    result::Latencies,
};

/// A process of a run. They sort as results list them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Name {
    Replica(ReplicaId),
    Client(ClientId),
    Switch,
    /// Impairs or captures the lab's packets on the real host of this node.
    Porter(u16),
}

impl Name {
    pub fn is_node(self) -> bool {
        matches!(self, Self::Replica(_) | Self::Client(_))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Replica(id) => id.fmt(f),
            Self::Client(id) => id.fmt(f),
            Self::Switch => f.write_str("switch"),
            Self::Porter(host) => write!(f, "porter{host}"),
        }
    }
}

/// The first line that a process reads.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Setup {
    Switch {
        config: Box<RunConfig>,
        segments: Vec<Segment>,
        as_real_root: bool,
        spools: Spools,
    },
    Node(Box<(RunConfig, Part, Seat)>),
    /// For the nodes that share one real host.
    Porter {
        config: Box<RunConfig>,
        nodes: Vec<u16>,
        directory: Directory,
        remote: Remote,
    },
    /// Not a part: a question, after which another first line is read.
    WhatTime,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Part {
    Replica(ReplicaId, Box<Keys>),
    Client(ClientId),
    Bench(Trial),
}

/// What a node gets of the lab network.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub id: PeerId,
    /// To enter, in this order.
    pub namespaces: Vec<PathBuf>,
    pub bind: Addresses,
    /// For DPDK between replicas, if the inventory names one.
    pub gateway: Option<Gateway>,
    pub credentials: Option<Credentials>,
    /// Where the capture's secrets go, beside any key log in `credentials`.
    pub key_log: Option<PathBuf>,
    pub spools: Spools,
    pub remote: Option<Remote>,
}

/// What differs for a process on another machine.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Remote {
    /// By how much its clock is ahead of the runner's.
    pub ahead_nanos: i64,
    /// Tells its records from the others'.
    pub writer: u32,
}

impl Remote {
    /// The time on the runner's clock.
    pub fn now(self) -> SystemTime {
        let by = Duration::from_nanos(self.ahead_nanos.unsigned_abs());
        if self.ahead_nanos < 0 {
            SystemTime::now() + by
        } else {
            SystemTime::now() - by
        }
    }
}

/// The runner sends a process on another machine an empty line so often, if nothing else.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(1);

/// A node's place on the two networks. A client uses only the second.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Addresses {
    pub consensus: SocketAddr,
    pub clients: SocketAddr,
}

/// Where everyone is: the replicas, then the clients.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Directory {
    pub group: u64,
    pub nodes: Vec<Addresses>,
}

/// The lines after the first. When its input ends, a process exits.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Order {
    /// To replicas and clients, once all are bound.
    Join(Directory),
    /// To the switch or the porters, once all are linked. It answers as they did.
    Impair,
    /// Then, to all: warm-up begins at this time.
    Start(SystemTime),
    /// Ends the measurement early.
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// From the switch: its user namespace, and each host's network namespace.
    Built {
        user: Option<PathBuf>,
        hosts: Vec<PathBuf>,
    },
    Time(SystemTime),
    Bound(Addresses),
    /// From another machine, before the last word: a chunk of a spool in Base64, or else TLS secrets.
    Recorded(Option<recording::Kind>, String),
    /// With the settings of a replica's consensus transport.
    Linked(Option<Effective>),
    /// Heights, each with the fingerprint of the chain up to it.
    Committed(Vec<(u64, u64)>),
    /// At the end of warm-up, after each second from then on, and at the end.
    Sample(Box<Sample>),
    /// The last word before a crash that was asked for.
    Crashing,
    /// The last word otherwise, with a client's latencies.
    Finished(Option<Latencies>),
    /// From the end of a benchmark that pings.
    RoundTrips {
        answered: Latencies,
        lost: u64,
        /// Of the ping that was under way at the end.
        last_wait: Duration,
    },
    /// From the other: how many messages of the stream it got.
    Streamed(u64),
    Failed(LabError),
    /// Not said, but noticed: the line to another machine has broken, and how.
    Lost(String),
}

/// A process's totals at one time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sample {
    /// Since the end of warm-up.
    pub at: Duration,
    pub usage: Usage,
    /// Why each of its recordings that has stopped did.
    pub stopped: Vec<(recording::Kind, String)>,
    pub readings: Readings,
}

/// What a role counts. It leaves the rest empty.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Readings {
    pub consensus: Counters,
    pub clients: Counters,
    pub replica: Option<Status>,
    /// By the name of their type.
    pub messages_sent: BTreeMap<String, u64>,
    pub client: Option<ClientReadings>,
    pub switch: Option<ForwarderCounters>,
    /// Packets that came faster than a porter could capture them.
    pub uncaptured: u64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ClientReadings {
    /// In the measured time.
    pub completed: u64,
    pub unfinished: Unfinished,
    /// Since the last completion, or the start.
    pub silence: Duration,
    pub malformed: u64,
}

pub(crate) fn write_line(to: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    to.write_all(&line)?;
    to.flush()
}
