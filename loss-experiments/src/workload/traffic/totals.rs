//! What the nodes count of each step, and its sum over them.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    netlab::Record,
    numbers::{quantile, round},
    result::StepResult,
    traffic::TrafficPlan,
};

/// A latency keeps this many of its leading bits, and so is within 0.05%.
const LATENCY_BITS: u32 = 11;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct StepTally {
    bytes: u64,
    pub sent_bytes: u64,
    /// How many messages took so many nanoseconds. Sparse, since each node has one for each step.
    latencies: BTreeMap<u64, u64>,
}

impl StepTally {
    pub fn record(&mut self, bytes: u32, latency: Duration) {
        let nanos = latency.as_nanos() as u64;
        let width = 1 << (nanos.max(1).ilog2() + 1).saturating_sub(LATENCY_BITS);
        *self
            .latencies
            .entry(nanos / width * width + width / 2)
            .or_default() += 1;
        self.bytes += u64::from(bytes);
    }

    fn add(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.sent_bytes += other.sent_bytes;
        for (nanos, count) in other.latencies {
            *self.latencies.entry(nanos).or_default() += count;
        }
    }

    fn into_result(self, name: &str) -> StepResult {
        let in_millis = |(nanos, count): (u64, u64)| (round(nanos as f64 / 1e6), count);
        let latencies: Vec<_> = self.latencies.into_iter().map(in_millis).collect();
        StepResult {
            name: name.to_owned(),
            messages: latencies.iter().map(|(_, count)| count).sum(),
            bytes: self.bytes,
            sent_bytes: self.sent_bytes,
            p50_ms: quantile(&latencies, 0.5),
            p99_ms: quantile(&latencies, 0.99),
        }
    }
}

/// Empty if no node lived to report on them.
pub(crate) fn steps(plan: &TrafficPlan, record: &Record) -> Vec<StepResult> {
    let mut totals = Vec::new();
    for summary in &record.summaries {
        let tallies = Vec::<StepTally>::deserialize(summary).unwrap_or_default();
        totals.resize(totals.len().max(tallies.len()), StepTally::default());
        for (total, tally) in totals.iter_mut().zip(tallies) {
            total.add(tally);
        }
    }
    let named = totals.into_iter().zip(plan.steps());
    named
        .map(|(total, step)| total.into_result(&step.name))
        .collect()
}
