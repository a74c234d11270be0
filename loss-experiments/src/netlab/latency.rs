//! Every request's latency, in memory that grows with the seconds alone.

use std::{collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::numbers::round;

/// A [`LatencyRecorder`]'s contents, on their way from a client to the runner.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Latencies {
    /// Nanoseconds, and how many.
    buckets: Vec<(u64, u64)>,
    sum: Duration,
    max: Duration,
    seconds: Vec<BTreeMap<u64, u64>>,
}

#[derive(Debug)]
pub(crate) struct LatencyRecorder {
    nanos: Histogram<u64>,
    sum: Duration,
    max: Duration,
    /// For each second, counts by [`coarse`] latency.
    seconds: Vec<BTreeMap<u64, u64>>,
}

impl Default for LatencyRecorder {
    fn default() -> Self {
        Self {
            nanos: Histogram::new_with_max(u64::MAX / 4, 3).expect("the bounds are constants"),
            sum: Duration::ZERO,
            max: Duration::ZERO,
            seconds: Vec::new(),
        }
    }
}

fn millis(nanos: u64) -> f64 {
    nanos as f64 / 1e6
}

/// The middle of the bucket that has the same first five bits.
fn coarse(nanos: u64) -> u64 {
    let width = 1 << nanos.max(1).ilog2().saturating_sub(4);
    nanos / width * width + width / 2
}

impl LatencyRecorder {
    /// Adds a request that completed `at` that time into the measurement.
    pub fn record(&mut self, at: Duration, latency: Duration) {
        self.nanos.saturating_record(latency.as_nanos() as u64);
        self.sum += latency;
        self.max = self.max.max(latency);
        self.count_in(at.as_secs() as usize, coarse(latency.as_nanos() as u64), 1);
    }

    pub fn count(&self) -> u64 {
        self.nanos.len()
    }

    pub fn latencies(&self) -> Latencies {
        Latencies {
            buckets: self.buckets().collect(),
            sum: self.sum,
            max: self.max,
            seconds: self.seconds.clone(),
        }
    }

    pub fn add(&mut self, other: &Latencies) {
        for (nanos, count) in &other.buckets {
            self.nanos.saturating_record_n(*nanos, *count);
        }
        self.sum += other.sum;
        self.max = self.max.max(other.max);
        for (second, buckets) in other.seconds.iter().enumerate() {
            for (nanos, count) in buckets {
                self.count_in(second, *nanos, *count);
            }
        }
    }

    pub fn mean_ms(&self) -> Option<f64> {
        let nanos = self.sum.as_nanos().checked_div(self.count().into())?;
        Some(millis(nanos as u64))
    }

    pub fn max_ms(&self) -> Option<f64> {
        (self.count() > 0).then(|| millis(self.max.as_nanos() as u64))
    }

    /// `None` with fewer than `min_count` requests, so that at least one lies beyond the quantile.
    pub fn quantile_ms(&self, quantile: f64, min_count: u64) -> Option<f64> {
        let value = millis(self.nanos.value_at_quantile(quantile));
        (self.count() >= min_count).then_some(value.min(self.max_ms()?))
    }

    pub fn histogram_ms(&self) -> Vec<(f64, u64)> {
        self.buckets()
            .map(|(nanos, count)| (millis(nanos), count))
            .collect()
    }

    pub fn per_second(&self) -> Vec<u64> {
        self.seconds.iter().map(|it| it.values().sum()).collect()
    }

    pub fn by_second_ms(&self) -> Vec<(usize, f64, u64)> {
        let mut all = Vec::new();
        for (second, buckets) in self.seconds.iter().enumerate() {
            for (nanos, count) in buckets {
                all.push((second, round(millis(*nanos)), *count));
            }
        }
        all
    }

    fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        let buckets = self.nanos.iter_recorded();
        buckets.map(|bucket| (bucket.value_iterated_to(), bucket.count_at_value()))
    }

    fn count_in(&mut self, second: usize, nanos: u64, count: u64) {
        if self.seconds.len() <= second {
            self.seconds.resize(second + 1, BTreeMap::new());
        }
        *self.seconds[second].entry(nanos).or_default() += count;
    }
}
