//! The fields of `run.json` that say what held the run back.

use std::time::Duration;

use profiles::{Span, named_enum, network::Node};
use serde::{Deserialize, Serialize};
use transports::monitor::{Limit, LinkTotals, Recovery};

use crate::numbers::round;

named_enum! {
    /// What holds a run back.
    pub enum BottleneckKind("bottleneck") {
        /// A node cannot send faster.
        Uplink = "uplink",
        /// A node cannot receive faster.
        Downlink = "downlink",
        /// A node cannot compute faster.
        Cpu = "cpu",
        /// The congestion controller holds data back, by its window or its pacer.
        CongestionWindow = "congestion-window",
        /// A receiver's window or a sender's buffer does.
        FlowWindow = "flow-window",
        /// Lost packets take time to be found and sent again.
        Loss = "loss",
        /// Requests wait for a batch to fill, or for room in one.
        Batching = "batching",
        /// Nothing does but the network's delay: the run is at its floor.
        Delay = "delay",
        /// Nothing that the lab counts accounts for it.
        Unknown = "unknown",
    }
}

/// What holds a run back, and what to change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bottleneck {
    /// The limit.
    pub kind: BottleneckKind,
    /// Where it is felt most.
    pub node: Option<String>,
    /// One sentence, with the figures and the setting to change.
    pub detail: String,
    /// That change as flags, for `run --from`.
    pub advice: Option<String>,
}

/// One direction between two nodes, as its sender saw it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LinkResult {
    /// The sender.
    pub from: String,
    /// The receiver.
    pub to: String,
    /// The mean congestion window while it had data.
    pub cwnd_bytes: Option<f64>,
    /// The mean smoothed RTT, likewise.
    pub rtt_ms: Option<f64>,
    /// The most bytes in flight that were seen.
    pub max_in_flight_bytes: Option<u64>,
    /// For how long its data was held back.
    pub blocked_ms: BlockedMs,
    /// How often it made up for lost packets.
    pub recoveries: Recoveries,
}

/// Milliseconds by cause. No time is in two.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BlockedMs {
    /// By a full congestion window.
    pub congestion_window: f64,
    /// By the receiver's window, or the sender's buffer.
    pub flow_window: f64,
    /// By the pacer.
    pub pacing: f64,
    /// From the sending of lost data until its retransmission.
    pub recovery: f64,
}

/// Counts by how the loss was found. One may cover several packets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recoveries {
    /// By the retransmission timeout.
    pub rto: u64,
    /// By a probe.
    pub pto: u64,
    /// By the acknowledgement of a later packet.
    pub fast_retransmit: u64,
    /// Messages from `to` that a repair packet or a copy completed at `from`.
    pub fec: u64,
}

impl LinkResult {
    pub(crate) fn new(from: Node, to: Node, totals: &LinkTotals) -> Self {
        let ms = |time: Duration| round(Span(time).millis());
        let blocked = |limit: Limit| ms(totals.blocked[limit as usize]);
        let count = |how: Recovery| totals.recoveries[how as usize];
        Self {
            from: from.to_string(),
            to: to.to_string(),
            cwnd_bytes: totals.cwnd.get().map(f64::round),
            rtt_ms: totals.rtt.get().map(|seconds| round(seconds * 1e3)),
            max_in_flight_bytes: Some(totals.max_in_flight).filter(|bytes| *bytes > 0),
            blocked_ms: BlockedMs {
                congestion_window: blocked(Limit::CongestionWindow),
                flow_window: blocked(Limit::FlowWindow),
                pacing: blocked(Limit::Pacing),
                recovery: ms(totals.recovering),
            },
            recoveries: Recoveries {
                rto: count(Recovery::Rto),
                pto: count(Recovery::Pto),
                fast_retransmit: count(Recovery::FastRetransmit),
                fec: count(Recovery::Fec),
            },
        }
    }

    pub(crate) fn joins_replicas(&self) -> bool {
        [&self.from, &self.to]
            .iter()
            .all(|it| matches!(it.parse(), Ok(Node::Replica(_))))
    }
}

impl BlockedMs {
    /// By the congestion controller, in either way.
    pub fn by_controller(&self) -> f64 {
        self.congestion_window + self.pacing
    }

    /// By any cause.
    pub fn total(&self) -> f64 {
        self.by_controller() + self.flow_window + self.recovery
    }
}
