//! The figures that a report takes from each run.

use std::sync::LazyLock;

use super::statistics::Estimate;
use crate::{
    RunResult,
    numbers::round,
    result::{NodeResult, RunStatus},
};

pub(super) const THROUGHPUT: &str = "throughput_tps";
pub(super) const MEAN: &str = "mean_ms";
pub(super) const P50: &str = "p50_ms";
pub(super) const P90: &str = "p90_ms";
pub(super) const P99: &str = "p99_ms";
pub(super) const FLOOR: &str = "floor_ms";
pub(super) const MAX: &str = "max_ms";
pub(super) const COMPLETED: &str = "completed";
pub(super) const FAILED: &str = "failed_requests";
pub(super) const LONGEST_GAP: &str = "longest_gap_ms";

/// A column, and how to read it.
type Measure<T> = (&'static str, fn(&T) -> Option<f64>);

const OF_RUN: [Measure<RunResult>; 16] = [
    (THROUGHPUT, |run| run.throughput_tps),
    (MEAN, |run| run.latency_ms.mean),
    (P50, |run| run.latency_ms.p50),
    (P90, |run| run.latency_ms.p90),
    (P99, |run| run.latency_ms.p99),
    ("p999_ms", |run| run.latency_ms.p999),
    (MAX, |run| run.latency_ms.max),
    (FLOOR, |run| run.floor_ms),
    (COMPLETED, |run| Some(run.requests.completed as f64)),
    ("unfinished", |run| Some(run.requests.unfinished? as f64)),
    (FAILED, |run| Some(run.requests.failed? as f64)),
    (LONGEST_GAP, |run| run.requests.longest_gap_ms),
    ("view_changes", |run| {
        Some(run.consensus.as_ref()?.view_changes as f64)
    }),
    ("retransmissions", |run| {
        Some(run.transport.retransmissions as f64)
    }),
    ("observed_loss_percent", |run| {
        run.network.observed_loss_percent
    }),
    ("unintended_drops", |run| {
        Some(run.network.unintended_drops? as f64)
    }),
];

/// Each of these gives a column for each role, with the mean over its nodes.
pub(super) const OF_NODE: [Measure<NodeResult>; 3] = [
    ("cpu_percent", |node| node.usage.cpu_percent),
    ("peak_tx_mbit_per_s", |node| node.peak_tx_mbit_per_s),
    ("peak_rx_mbit_per_s", |node| node.peak_rx_mbit_per_s),
];
pub(super) const ROLES: [&str; 3] = ["r0", "other_replicas", "clients"];

pub(super) static COLUMNS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut columns = Vec::from(OF_RUN.map(|(column, _)| column.to_owned()));
    for (measure, _) in OF_NODE {
        columns.extend(ROLES.map(|role| format!("{role}_{measure}")));
    }
    columns
});

/// A value for each of [`COLUMNS`].
#[derive(Debug, Clone)]
pub(super) struct Values(pub Vec<Option<f64>>);

impl Values {
    pub fn of(result: &RunResult) -> Self {
        // A run that failed measured a broken lab.
        if result.status == RunStatus::Failed || result.measured_s <= 0.0 {
            return Self(vec![None; COLUMNS.len()]);
        }
        let mut values = Vec::from(OF_RUN.map(|(_, read)| read(result)));
        for (_, read) in OF_NODE {
            for role in ROLES {
                let nodes = result.nodes.iter().filter(|it| role_of(it) == Some(role));
                values.push(Estimate::of(nodes.filter_map(read)).map(|it| round(it.mean)));
            }
        }
        Self(values)
    }

    pub fn get(&self, column: &str) -> Option<f64> {
        self.0[COLUMNS.iter().position(|name| name == column)?]
    }
}

fn role_of(node: &NodeResult) -> Option<&'static str> {
    let [first_leader, other_replicas, clients] = ROLES;
    match node.name.as_str() {
        "r0" => Some(first_leader),
        name if name.starts_with('r') => Some(other_replicas),
        name if name.starts_with('c') => Some(clients),
        _ => None,
    }
}
