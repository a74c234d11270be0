//! The latency on an ideal transport, from delay, bandwidth and stated work alone. Faults, jitter
//! and loss play no part.

mod consensus;

use std::time::Duration;

pub(crate) use consensus::{IdealConsensus, views_per_request};
use profiles::{Bandwidth, NetworkProfile};
use transports::link::Impairment;

use crate::numbers::{quantile, total_count};

/// In milliseconds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Floor {
    pub median: f64,
    pub mean: f64,
    pub max: f64,
}

impl Floor {
    /// Over the `measured` time of a network that may change. `latencies` are those on one that does not.
    pub fn of(
        network: &Impairment,
        measured: Duration,
        latencies: impl Fn(&Impairment) -> Vec<Duration>,
    ) -> Option<Self> {
        let mut stages = vec![(network.warmup, network.clone())];
        stages.extend(network.stages());
        let end = network.warmup + measured;
        let ends = stages.iter().skip(1).map(|(at, _)| end.min(*at));
        let mut histogram = Vec::new();
        for ((from, stage), until) in stages.iter().zip(ends.chain([end])) {
            let micros = until.saturating_sub(*from).as_micros() as u64;
            if micros > 0 {
                let latencies = latencies(&Impairment {
                    seed: network.seed,
                    ..stage.clone()
                });
                let weight = micros.div_ceil(latencies.len().max(1) as u64);
                histogram.extend(latencies.iter().map(|it| (it.as_secs_f64() * 1e3, weight)));
            }
        }
        histogram.sort_by(|one, other| one.0.total_cmp(&other.0));
        let sum: f64 = histogram
            .iter()
            .map(|(ms, weight)| ms * *weight as f64)
            .sum();
        Some(Self {
            median: quantile(&histogram, 0.5)?,
            mean: sum / total_count(&histogram) as f64,
            max: histogram.last()?.0,
        })
    }
}

/// The same delays, with no limit on any uplink or downlink.
pub(crate) fn without_limits(mut network: NetworkProfile) -> NetworkProfile {
    network.capacity.bandwidth = Bandwidth::UNLIMITED;
    network.capacity.downlink = Bandwidth::UNLIMITED;
    network.nodes.clear();
    for change in &mut network.changes {
        change.capacity = Default::default();
    }
    network
}
