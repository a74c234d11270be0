//! What a search keeps of a run.

use std::{collections::BTreeMap, time::Duration};

use profiles::named_enum;
use serde::{Deserialize, Serialize};

use crate::{
    RunResult, WarningCode,
    numbers::{quantile, round},
    result::{BottleneckKind, RunStatus},
};

/// A tail is at the floor within this factor of the ideal transport's slowest request.
const NEAR_FLOOR: f64 = 1.1;

named_enum! {
    /// A latency that a search can lower.
    pub enum Objective("metric") {
        /// The mean.
        Mean = "mean",
        /// The median.
        P50 = "p50",
        /// The 90th percentile.
        P90 = "p90",
        /// The 99th percentile.
        P99 = "p99",
        /// The 99.9th percentile.
        P999 = "p999",
        /// The slowest request.
        Max = "max",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Measurement {
    /// Why it failed.
    pub failure: Option<String>,
    /// Empty if nothing completed. A percentile of too few requests is their maximum.
    pub latency_ms: BTreeMap<Objective, f64>,
    /// The age of a request that was left waiting by a stall or a backlog.
    pub waiting_ms: Option<f64>,
    pub completed: u64,
    /// On the impaired links.
    pub bytes: Option<u64>,
    pub floor_ms: Option<f64>,
    pub bottleneck: Option<BottleneckKind>,
    /// If its mean is at the floor: the slowest request of an ideal transport.
    pub ideal_max_ms: Option<f64>,
    /// The real time that it took.
    pub took_s: f64,
}

impl Measurement {
    pub fn of(result: &RunResult) -> Self {
        if result.status == RunStatus::Failed {
            return Self::failed(result.reason.clone().unwrap_or_default());
        }
        let percentile = |share| {
            let upper_bound = quantile(&result.latency_histogram, share)?;
            Some(upper_bound.min(result.latency_ms.max?))
        };
        let latency = |objective: &Objective| {
            let ms = match objective {
                Objective::Mean => result.latency_ms.mean,
                Objective::P50 => percentile(0.5),
                Objective::P90 => percentile(0.9),
                Objective::P99 => percentile(0.99),
                Objective::P999 => percentile(0.999),
                Objective::Max => result.latency_ms.max,
            };
            Some((*objective, round(ms?)))
        };
        let is_left_waiting = result.status == RunStatus::Stalled
            || result.warnings.has(WarningCode::TailUnderstated);
        let oldest = result.requests.oldest_unfinished_ms;
        let bottleneck = result.bottleneck.as_ref().map(|it| it.kind);
        let is_at_floor = bottleneck == Some(BottleneckKind::Delay);
        let measured = Duration::from_secs_f64(result.measured_s);
        let floor = is_at_floor.then(|| result.config.floor(measured)).flatten();
        Self {
            failure: None,
            latency_ms: Objective::ALL.iter().filter_map(latency).collect(),
            waiting_ms: is_left_waiting.then(|| oldest.unwrap_or(1e3 * result.measured_s)),
            completed: result.requests.completed,
            bytes: result.network.bytes,
            floor_ms: result.floor_ms,
            bottleneck,
            ideal_max_ms: floor.map(|it| round(it.max)),
            took_s: 0.0,
        }
    }

    pub fn failed(why: String) -> Self {
        Self {
            failure: Some(why),
            ..Self::default()
        }
    }

    /// What a search lowers. A run gains nothing by leaving its slowest requests unfinished.
    pub fn score(&self, objective: Objective) -> f64 {
        let all = [self.latency_ms.get(&objective).copied(), self.waiting_ms];
        let worst = all.into_iter().flatten().reduce(f64::max);
        // A microsecond keeps the logarithm finite.
        worst.map_or(f64::INFINITY, |ms| ms.max(1e-3))
    }

    pub fn is_at_floor(&self, objective: Objective) -> bool {
        self.ideal_max_ms
            .is_some_and(|ms| self.score(objective) <= NEAR_FLOOR * ms + 1.0)
    }

    pub fn bytes_per_request(&self) -> Option<f64> {
        Some(self.bytes.filter(|_| self.completed > 0)? as f64 / self.completed as f64)
    }
}
