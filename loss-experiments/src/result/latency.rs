//! Every request's latency, in memory that grows with the seconds alone.

use std::{collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::LatencyMs;

/// A [`LatencyRecorder`]'s contents, on their way from a client to the runner.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Latencies {
    /// Nanoseconds, and how many.
    buckets: Vec<(u64, u64)>,
    sum: Duration,
    max: Duration,
    seconds: Vec<Vec<(u64, u64)>>,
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
    /// Notes a request that completed `at` that time into the measurement.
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
            seconds: self
                .seconds
                .iter()
                .map(|second| second.clone().into_iter().collect())
                .collect(),
        }
    }

    pub fn add(&mut self, other: &Latencies) {
        for (nanos, count) in &other.buckets {
            self.nanos.saturating_record_n(*nanos, *count);
        }
        self.sum += other.sum;
        self.max = self.max.max(other.max);
        for (second, buckets) in other.seconds.iter().enumerate() {
            buckets
                .iter()
                .for_each(|(nanos, count)| self.count_in(second, *nanos, *count));
        }
    }

    pub fn summary(&self) -> LatencyMs {
        if self.count() == 0 {
            return LatencyMs::default();
        }
        let max = self.max.as_nanos() as u64;
        let at = |quantile| Some(millis(self.nanos.value_at_quantile(quantile).min(max)));
        LatencyMs {
            mean: Some(millis(
                (self.sum.as_nanos() / u128::from(self.count())) as u64,
            )),
            p50: at(0.5),
            p90: at(0.9).filter(|_| self.count() >= 10),
            p99: at(0.99).filter(|_| self.count() >= 100),
            p999: at(0.999).filter(|_| self.count() >= 1_000),
            max: Some(millis(max)),
        }
    }

    pub fn histogram_ms(&self) -> Vec<(f64, u64)> {
        self.buckets()
            .map(|(nanos, count)| (millis(nanos), count))
            .collect()
    }

    pub fn per_second(&self) -> Vec<u64> {
        self.seconds
            .iter()
            .map(|second| second.values().sum())
            .collect()
    }

    pub fn by_second_ms(&self) -> Vec<(usize, f64, u64)> {
        let seconds = self.seconds.iter().enumerate();
        let all = seconds
            .flat_map(|(second, buckets)| buckets.iter().map(move |bucket| (second, bucket)));
        all.map(|(second, (nanos, count))| (second, super::round(millis(*nanos)), *count))
            .collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_that_no_request_lies_beyond_is_not_known() {
        let mut recorder = LatencyRecorder::default();
        for count in 1..=1_000 {
            recorder.record(Duration::ZERO, Duration::from_millis(count));
            let ms = recorder.summary();
            assert_eq!(
                [ms.p50, ms.p90, ms.p99, ms.p999].map(|known| known.is_some()),
                [1, 10, 100, 1_000].map(|least| count >= least)
            );
        }
    }

    #[test]
    fn clients_add_up_and_no_outlier_is_dropped() {
        let (mut odd, mut even) = (LatencyRecorder::default(), LatencyRecorder::default());
        for millis in 1..=999 {
            let recorder = if millis % 2 == 1 { &mut odd } else { &mut even };
            recorder.record(Duration::ZERO, Duration::from_millis(millis));
        }
        even.record(Duration::from_millis(2_500), Duration::from_secs(3_600));
        odd.add(&even.latencies());

        let all = odd.summary();
        assert_eq!((all.mean, all.max), (Some(4_099.5), Some(3_600_000.0)));
        for (actual, exact) in [
            (all.p50, 500.0),
            (all.p90, 900.0),
            (all.p99, 990.0),
            (all.p999, 999.0),
        ] {
            assert!(
                (exact..exact * 1.001).contains(&actual.unwrap()),
                "{actual:?}"
            );
        }
        assert_eq!(odd.per_second(), [999, 0, 1]);
        let (second, ms, count) = odd.by_second_ms().pop().unwrap();
        assert!((second, count) == (2, 1) && (ms / 3_600_000.0 - 1.0).abs() < 0.03);
    }
}
