//! The figures that a report takes from each run.

use crate::{
    RunResult,
    result::{NodeResult, RunStatus},
};

#[derive(Clone, Copy)]
pub(super) struct Measure {
    /// In a CSV file.
    pub column: &'static str,
    read: fn(&RunResult) -> Option<f64>,
}

const fn measure(column: &'static str, read: fn(&RunResult) -> Option<f64>) -> Measure {
    Measure { column, read }
}

pub(super) const THROUGHPUT: &str = "throughput_tps";
pub(super) const MEAN: &str = "mean_ms";
pub(super) const P50: &str = "p50_ms";
pub(super) const P90: &str = "p90_ms";
pub(super) const P99: &str = "p99_ms";

pub(super) const ALL: &[Measure] = &[
    measure(THROUGHPUT, |run| run.throughput_tps),
    measure(MEAN, |run| run.latency_ms.mean),
    measure(P50, |run| run.latency_ms.p50),
    measure(P90, |run| run.latency_ms.p90),
    measure(P99, |run| run.latency_ms.p99),
    measure("p999_ms", |run| run.latency_ms.p999),
    measure("max_ms", |run| run.latency_ms.max),
    measure("completed", |run| Some(run.requests.completed as f64)),
    measure("unfinished", |run| Some(run.requests.unfinished? as f64)),
    measure("view_changes", |run| {
        Some(run.consensus.view_changes as f64)
    }),
    measure("retransmissions", |run| {
        Some(run.transport.retransmissions as f64)
    }),
    measure("observed_loss_percent", |run| {
        run.network.observed_loss_percent
    }),
    measure("unintended_drops", |run| {
        Some(run.network.unintended_drops? as f64)
    }),
    measure("r0_cpu_percent", |run| mean(first(run), cpu)),
    measure("other_replicas_cpu_percent", |run| mean(others(run), cpu)),
    measure("clients_cpu_percent", |run| mean(clients(run), cpu)),
    measure("r0_peak_tx_mbit_per_s", |run| mean(first(run), sent)),
    measure("other_replicas_peak_tx_mbit_per_s", |run| {
        mean(others(run), sent)
    }),
    measure("clients_peak_tx_mbit_per_s", |run| mean(clients(run), sent)),
    measure("r0_peak_rx_mbit_per_s", |run| mean(first(run), received)),
    measure("other_replicas_peak_rx_mbit_per_s", |run| {
        mean(others(run), received)
    }),
    measure("clients_peak_rx_mbit_per_s", |run| {
        mean(clients(run), received)
    }),
];

/// A value for each of [`ALL`].
#[derive(Debug, Clone)]
pub(super) struct Values(pub Vec<Option<f64>>);

impl Values {
    /// A run that failed measured a broken lab, and so has none.
    pub fn of(result: &RunResult) -> Self {
        let has_run = result.status != RunStatus::Failed && result.measured_s > 0.0;
        Self(
            ALL.iter()
                .map(|measure| (measure.read)(result).filter(|_| has_run))
                .collect(),
        )
    }

    pub fn get(&self, column: &str) -> Option<f64> {
        self.0[ALL.iter().position(|measure| measure.column == column)?]
    }
}

fn first(run: &RunResult) -> impl Iterator<Item = &NodeResult> {
    run.nodes.iter().filter(|node| node.name == "r0")
}

fn others(run: &RunResult) -> impl Iterator<Item = &NodeResult> {
    run.nodes
        .iter()
        .filter(|node| node.name != "r0" && node.name.starts_with('r'))
}

fn clients(run: &RunResult) -> impl Iterator<Item = &NodeResult> {
    run.nodes.iter().filter(|node| node.name.starts_with('c'))
}

fn cpu(node: &NodeResult) -> Option<f64> {
    node.usage.cpu_percent
}

fn sent(node: &NodeResult) -> Option<f64> {
    node.peak_tx_mbit_per_s
}

fn received(node: &NodeResult) -> Option<f64> {
    node.peak_rx_mbit_per_s
}

fn mean<'a>(
    nodes: impl Iterator<Item = &'a NodeResult>,
    of: fn(&NodeResult) -> Option<f64>,
) -> Option<f64> {
    super::statistics::Estimate::of(nodes.filter_map(of))
        .map(|estimate| crate::result::round(estimate.mean))
}
