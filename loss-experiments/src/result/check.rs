//! Refuses a stored result whose values no run can have, so that its readers need not.

use std::ops::RangeInclusive;

use super::schema::RunResult;
use crate::config::{MAX_NODES_OF_A_KIND, MAX_SIMULATED_REPLICAS};

/// Far above any figure or count, and far enough below the largest for sums of them.
const MAX_FIGURE: f64 = 1e12;
/// The same for those that are multiplied by each other.
const MAX_SETTING: f64 = 1e8;

fn within(name: &str, value: f64, range: RangeInclusive<f64>) -> Result<(), String> {
    if range.contains(&value) {
        return Ok(());
    }
    if value.abs() > MAX_FIGURE {
        return Err(format!("{name} cannot be {value:e}"));
    }
    Err(format!("{name} cannot be {value}"))
}

fn figures(name: &str, values: impl IntoIterator<Item = f64>) -> Result<(), String> {
    let mut values = values.into_iter();
    values.try_for_each(|value| within(name, value, 0.0..=MAX_FIGURE))
}

impl RunResult {
    /// Names the first impossible value. The limits of today's flags do not apply: they may change.
    pub(super) fn check(&self) -> Result<(), String> {
        self.check_settings()?;
        self.check_figures()
    }

    fn check_settings(&self) -> Result<(), String> {
        let config = &self.config;
        let max_replicas = MAX_SIMULATED_REPLICAS.into();
        within("replicas", config.replicas.into(), 1.0..=max_replicas)?;
        let max_clients = MAX_NODES_OF_A_KIND.into();
        within("clients", config.clients.into(), 1.0..=max_clients)?;
        within("batch", config.batch as f64, 1.0..=MAX_SETTING)?;
        within("payload", config.payload.0 as f64, 0.0..=MAX_SETTING)?;
        if let Some(count) = config.in_flight {
            within("in_flight", count as f64, 1.0..=MAX_SETTING)?;
        }
        if let Some(rate) = config.rate {
            within("rate", rate, f64::MIN_POSITIVE..=MAX_FIGURE)?;
        }
        config
            .traffic
            .plan(config.replicas)
            .map_err(|error| error.to_string())?;
        for fault in &config.fault {
            if fault.replicas().iter().any(|it| it.0 >= config.replicas) {
                return Err(format!(
                    "the fault {fault} names a replica that is not there"
                ));
            }
        }
        Ok(())
    }

    fn check_figures(&self) -> Result<(), String> {
        let max_seconds = profiles::Span::MAX.0.as_secs_f64();
        within("measured_s", self.measured_s, 0.0..=max_seconds)?;
        figures("throughput_tps", self.throughput_tps)?;
        let ms = &self.latency_ms;
        let latencies = [ms.mean, ms.p50, ms.p90, ms.p99, ms.p999, ms.max];
        figures("latency_ms", latencies.into_iter().flatten())?;
        figures("floor_ms", self.floor_ms)?;
        for step in &self.steps {
            figures(
                "a step's latency",
                step.p50_ms.into_iter().chain(step.p99_ms),
            )?;
        }
        figures("timers_ms", self.timers_ms.min)?;
        figures("observed_loss_percent", self.network.observed_loss_percent)?;
        figures("per_second", self.per_second.iter().map(|it| *it as f64))?;
        for (ms, count) in &self.latency_histogram {
            figures("latency_histogram", [*ms, *count as f64])?;
        }
        for (_, ms, count) in &self.latency_by_second {
            figures("latency_by_second", [*ms, *count as f64])?;
        }
        for node in &self.nodes {
            let peaks = [node.peak_tx_mbit_per_s, node.peak_rx_mbit_per_s];
            figures("cpu_percent", node.usage.cpu_percent)?;
            let series = &node.per_second;
            let windows = series.cwnd_bytes.iter().chain(&series.rtt_ms);
            figures("a node's window or RTT", windows.flatten().copied())?;
            figures("a node's peak rate", peaks.into_iter().flatten())?;
        }
        Ok(())
    }
}
