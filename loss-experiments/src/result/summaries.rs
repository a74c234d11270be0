//! The parts of a result that every workload and benchmark fills in alike.

use procfs_core::{CpuInfo, FromRead};

use super::{
    links::LinkResult,
    schema::{LatencyMs, Machine, ProcessUsage, RunResult},
};
use crate::{
    netlab::{Interval, LatencyRecorder, ProcessRecord},
    numbers::round,
};

impl Machine {
    pub(crate) fn this() -> Self {
        let uname = rustix::system::uname();
        let cpus = CpuInfo::from_file("/proc/cpuinfo").ok();
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            kernel: uname.release().to_string_lossy().into_owned(),
            cpu: cpus.and_then(|cpus| cpus.model_name(0).map(str::to_owned)),
            cores: std::thread::available_parallelism().ok().map(usize::from),
        }
    }
}

/// The share of the batch from which the mean block counts as full.
const FULL_BLOCK: f64 = 0.8;

impl RunResult {
    /// Whether an open loop left so little room in its blocks that a backlog drains slowly.
    pub(crate) fn has_full_blocks(&self) -> bool {
        let blocks = self.consensus.as_ref().map_or(0, |it| it.blocks) as f64;
        let room = blocks * self.config.batch as f64;
        self.config.rate.is_some()
            && room > 0.0
            && self.requests.completed as f64 >= FULL_BLOCK * room
    }

    /// Without those to a node that has crashed, which wait for ever and hold nobody up.
    pub(crate) fn live_links(&self) -> impl Iterator<Item = &LinkResult> {
        let crashed = self.nodes.iter().filter(|it| it.crashed || it.restarts > 0);
        let crashed = Vec::from_iter(crashed.map(|it| &it.name));
        self.links
            .iter()
            .filter(move |link| !crashed.contains(&&link.to))
    }
}

impl ProcessUsage {
    pub(crate) fn of(process: &ProcessRecord) -> Self {
        let measured = process.measured();
        let max_rss = measured.iter().filter_map(|it| it.last.usage.max_rss_kib);
        Self {
            cpu_percent: Interval::percent(&measured, |usage| Some(usage.cpu)).map(round),
            cpu_wait_percent: Interval::percent(&measured, |usage| usage.cpu_wait).map(round),
            max_rss_mib: max_rss.max().map(mib),
        }
    }
}

pub(crate) fn mib(kib: u64) -> f64 {
    round(kib as f64 / 1024.0)
}

/// Whether an open loop completed under 95% of its rate, by more than the one request in flight.
pub(crate) fn falls_behind(offered: f64, reached: f64, seconds: f64) -> bool {
    reached < 0.95 * offered && (offered - reached) * seconds > 1.0
}

impl LatencyMs {
    pub(crate) fn of(latencies: &LatencyRecorder) -> Self {
        Self {
            mean: latencies.mean_ms(),
            p50: latencies.quantile_ms(0.5, 1),
            p90: latencies.quantile_ms(0.9, 10),
            p99: latencies.quantile_ms(0.99, 100),
            p999: latencies.quantile_ms(0.999, 1_000),
            max: latencies.max_ms(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_percentile_that_no_request_lies_beyond_is_not_known() {
        let mut recorder = LatencyRecorder::default();
        for count in 1..=1_000 {
            recorder.record(Duration::ZERO, Duration::from_millis(count));
            let ms = LatencyMs::of(&recorder);
            assert_eq!(
                [ms.p50, ms.p90, ms.p99, ms.p999].map(|known| known.is_some()),
                [1, 10, 100, 1_000].map(|min| count >= min)
            );
        }
    }

    #[test]
    fn clients_add_up_and_no_outlier_is_dropped() {
        let mut odd = LatencyRecorder::default();
        let mut even = LatencyRecorder::default();
        for millis in 1..=999 {
            let recorder = if millis % 2 == 1 { &mut odd } else { &mut even };
            recorder.record(Duration::ZERO, Duration::from_millis(millis));
        }
        even.record(Duration::from_millis(2_500), Duration::from_secs(3_600));
        odd.add(&even.latencies());

        let all = LatencyMs::of(&odd);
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
