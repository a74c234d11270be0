//! What a report keeps of a run, and the runs that are repeats of each other.

use std::{collections::BTreeMap, path::PathBuf};

use super::{
    measures::Values,
    settings::Settings,
    statistics::{self, Estimate},
};
use crate::{
    Backend, RunResult, WarningCode,
    result::{RunStatus, falls_behind},
};

/// Why a run that ended well did not measure what its settings say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flaw {
    Overloaded,
    Distorted,
    Suspended,
    Unsteady,
}

impl Flaw {
    pub const ALL: [Self; 4] = [
        Self::Overloaded,
        Self::Distorted,
        Self::Suspended,
        Self::Unsteady,
    ];

    pub fn code(self) -> WarningCode {
        match self {
            Self::Overloaded => WarningCode::Overloaded,
            Self::Distorted => WarningCode::Distorted,
            Self::Suspended => WarningCode::Suspended,
            Self::Unsteady => WarningCode::Unsteady,
        }
    }

    /// What a verdict puts before the points that have it.
    pub fn heading(self) -> &'static str {
        match self {
            Self::Overloaded => "Fell behind the rate",
            Self::Distorted => "Ran on a distorted network",
            Self::Suspended => "Suspended while running",
            Self::Unsteady => "Not in a steady state",
        }
    }

    fn is_in(self, result: &RunResult) -> bool {
        let by_figures = match self {
            // That version stored no codes.
            Self::Overloaded if result.machine.version == "0.1.0" => {
                let rates = result.config.rate.zip(result.throughput_tps);
                rates.is_some_and(|(rate, reached)| falls_behind(rate, reached, result.measured_s))
            }
            Self::Distorted => result.network.distorted,
            _ => false,
        };
        by_figures || result.warnings.has(self.code())
    }
}

pub(super) struct Run {
    pub folder: PathBuf,
    pub repeat: u32,
    pub seed: Option<u64>,
    pub started_at: String,
    pub status: RunStatus,
    pub reason: Option<String>,
    pub warnings: Vec<String>,
    pub flaws: Vec<Flaw>,
    pub values: Values,
    pub is_traced: bool,
    has_lost_a_host: bool,
    /// `None` if the filter did not apply.
    pub outliers_removed: Option<u64>,
}

/// The repeats of one combination of settings.
pub(super) struct Point {
    /// Every setting.
    pub resolved: Settings,
    /// Those that differ between points.
    pub settings: Settings,
    /// Of an open loop.
    pub rate: Option<f64>,
    pub is_simulated: bool,
    /// Whether it has the requests in flight that its batch gives by default, if any.
    pub has_usual_window: bool,
    /// Whether it has the warm-up that its path gives by default.
    pub has_usual_warmup: bool,
    pub runs: Vec<Run>,
}

impl Point {
    /// With the settings of `result`, and no run yet.
    pub fn new(result: &RunResult) -> Self {
        let config = &result.config;
        Self {
            resolved: Settings::of_run(result),
            settings: Settings::default(),
            rate: config.rate,
            is_simulated: config.network.backend == Backend::Sim,
            has_usual_window: config
                .in_flight
                .is_none_or(|it| it == config.usual_in_flight()),
            has_usual_warmup: config.warmup() == config.usual_warmup(),
            runs: Vec::new(),
        }
    }

    pub fn add(&mut self, folder: PathBuf, result: RunResult, outliers_removed: Option<u64>) {
        let next = self.runs.len() as u32 + 1;
        let flaws = Flaw::ALL.into_iter().filter(|flaw| flaw.is_in(&result));
        self.runs.push(Run {
            folder,
            repeat: result.sweep.as_ref().map_or(next, |place| place.repeat),
            seed: result.config.network.seed,
            flaws: flaws.collect(),
            values: Values::of(&result),
            is_traced: result.config.trace,
            has_lost_a_host: result.nodes.iter().any(|node| node.lost),
            warnings: result.warnings.iter().map(ToString::to_string).collect(),
            started_at: result.started_at,
            status: result.status,
            reason: result.reason,
            outliers_removed,
        });
    }

    /// A run that was interrupted is no whole repeat, and counts only for want of others.
    fn repeats(&self) -> impl Iterator<Item = &Run> {
        let has_whole_runs = self.count(RunStatus::Ok) + self.count(RunStatus::Stalled) > 0;
        let counts = move |run: &&Run| run.status != RunStatus::Interrupted || !has_whole_runs;
        self.runs.iter().filter(counts)
    }

    pub fn estimate(&self, column: &str) -> Option<Estimate> {
        Estimate::of(self.repeats().filter_map(|run| run.values.get(column)))
    }

    /// Whether every repeat has this figure. A run with few requests has no high percentiles.
    pub fn always_has(&self, column: &str) -> bool {
        self.repeats().all(|run| run.values.get(column).is_some())
    }

    /// Whether the two are told apart at 95%. Repeats with one seed drew the same random numbers,
    /// so two points with the same seeds are compared in pairs.
    pub fn differs_from(&self, other: &Self, column: &str) -> bool {
        if let (Some(own), Some(others)) = (self.by_seed(column), other.by_seed(column)) {
            if own.keys().eq(others.keys()) {
                let pairs: Vec<_> = own.into_values().zip(others.into_values()).collect();
                return statistics::pairs_differ(&pairs);
            }
        }
        let estimates = self.estimate(column).zip(other.estimate(column));
        estimates.is_some_and(|(own, others)| own.differs_from(&others))
    }

    /// `None` unless each repeat has a seed of its own.
    fn by_seed(&self, column: &str) -> Option<BTreeMap<u64, f64>> {
        let mut values = BTreeMap::new();
        for run in self.repeats() {
            if values.insert(run.seed?, run.values.get(column)?).is_some() {
                return None;
            }
        }
        Some(values)
    }

    pub fn count(&self, status: RunStatus) -> usize {
        self.runs.iter().filter(|run| run.status == status).count()
    }

    pub fn count_flawed(&self, flaw: Flaw) -> usize {
        self.repeats()
            .filter(|run| run.flaws.contains(&flaw))
            .count()
    }

    /// The first that any repeat has.
    pub fn flaw(&self) -> Option<Flaw> {
        Flaw::ALL.into_iter().find(|it| self.count_flawed(*it) > 0)
    }

    pub fn has_trouble(&self) -> bool {
        self.count(RunStatus::Stalled) + self.count(RunStatus::Failed) > 0
            || self.count(RunStatus::Interrupted) == self.runs.len()
            || self.runs.iter().any(|run| run.has_lost_a_host)
    }

    /// Whether it may be ranked. Leaving out only the bad repeats would keep the lucky ones.
    pub fn is_sound(&self) -> bool {
        !self.has_trouble() && self.flaw().is_none()
    }
}
