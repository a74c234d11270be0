//! What a report keeps of a run, and the runs that are repeats of each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use super::{
    key::Key,
    measures::{COMPLETED, FAILED, Values},
    settings::Settings,
    statistics::{self, Estimate},
};
use crate::{
    RunResult, WarningCode,
    result::{BottleneckKind, RunStatus, StepResult, falls_behind},
};

/// The ways in which a run can end, other than `ok`.
pub(super) const BAD_ENDINGS: [RunStatus; 3] = [
    RunStatus::Stalled,
    RunStatus::Failed,
    RunStatus::Interrupted,
];

/// The most names in one sentence.
const MAX_NAMES: usize = 6;

/// The warnings that say that a run did not measure what its settings say, each with the words that
/// a verdict puts before the points that have it.
pub(super) const FLAWS: [(WarningCode, &str); 4] = [
    (WarningCode::Overloaded, "Fell behind the rate"),
    (WarningCode::Distorted, "Ran on a distorted network"),
    (WarningCode::Suspended, "Suspended while running"),
    (WarningCode::Unsteady, "Not in a steady state"),
];

pub(super) fn flaw_codes() -> impl Iterator<Item = WarningCode> {
    FLAWS.into_iter().map(|(code, _)| code)
}

fn has_flaw(result: &RunResult, flaw: WarningCode) -> bool {
    let by_figures = match flaw {
        // That version stored no warning codes.
        WarningCode::Overloaded if result.machine.version == "0.1.0" => {
            let rates = result.config.rate.zip(result.throughput_tps);
            rates.is_some_and(|(rate, reached)| falls_behind(rate, reached, result.measured_s))
        }
        WarningCode::Distorted => result.network.distorted,
        _ => false,
    };
    by_figures || result.warnings.has(flaw)
}

pub(super) struct Run {
    pub folder: PathBuf,
    pub repeat: u32,
    pub seed: Option<u64>,
    pub started_at: String,
    pub status: RunStatus,
    pub reason: Option<String>,
    pub warnings: Vec<String>,
    pub flaws: Vec<WarningCode>,
    pub values: Values,
    pub steps: Vec<StepResult>,
    pub bottleneck: Option<BottleneckKind>,
    pub is_traced: bool,
    lost_a_host: bool,
    /// `None` if the filter did not apply.
    pub outliers_removed: Option<u64>,
}

/// The repeats of one combination of settings.
pub(super) struct Point {
    /// Every setting.
    pub resolved: Settings,
    /// Without those that only follow from others.
    pub chosen: Settings,
    /// The settings that differ between points.
    pub settings: Settings,
    /// The request rate, if it is an open loop.
    pub rate: Option<f64>,
    pub is_simulated: bool,
    /// `request` or `round`.
    pub unit_of_work: &'static str,
    /// Whether `in_flight` is unset, or the default for its batch.
    pub has_default_in_flight: bool,
    pub has_default_warmup: bool,
    pub runs: Vec<Run>,
}

impl Point {
    /// With the settings of `result`, and no run yet.
    pub fn new(result: &RunResult) -> Self {
        let config = &result.config;
        Self {
            resolved: Settings::of_run(result),
            chosen: Settings::default(),
            settings: Settings::default(),
            rate: config.offered_rate(),
            unit_of_work: config.unit_of_work(),
            is_simulated: config.network.backend.is_simulated(),
            has_default_in_flight: config
                .in_flight
                .is_none_or(|it| it == config.default_in_flight()),
            has_default_warmup: config.warmup() == config.default_warmup(),
            runs: Vec::new(),
        }
    }

    pub fn add(&mut self, folder: PathBuf, result: RunResult, outliers_removed: Option<u64>) {
        let next = self.runs.len() as u32 + 1;
        let flaws = flaw_codes().filter(|flaw| has_flaw(&result, *flaw));
        self.runs.push(Run {
            folder,
            repeat: result.sweep.as_ref().map_or(next, |place| place.repeat),
            seed: result.config.network.seed,
            flaws: flaws.collect(),
            values: Values::of(&result),
            is_traced: result.config.trace,
            lost_a_host: result.nodes.iter().any(|node| node.lost),
            warnings: result.warnings.iter().map(ToString::to_string).collect(),
            steps: result.steps,
            bottleneck: result.bottleneck.map(|it| it.kind),
            started_at: result.started_at,
            status: result.status,
            reason: result.reason,
            outliers_removed,
        });
    }

    /// An interrupted run counts as a repeat only if there is no complete one.
    fn repeats(&self) -> impl Iterator<Item = &Run> {
        let has_whole_runs = self.count(RunStatus::Ok) + self.count(RunStatus::Stalled) > 0;
        let counts = move |run: &&Run| run.status != RunStatus::Interrupted || !has_whole_runs;
        self.runs.iter().filter(counts)
    }

    /// What the point is called where `keys` set it apart from others.
    pub fn name(&self, keys: &[Key]) -> String {
        let system = self.resolved.value(Key::new("system"));
        match keys {
            [] if !system.text.is_empty() => system.text,
            [] => self.resolved.only(&["proto", "rto"].map(Key::new)).label(),
            _ => self.settings.only(keys).label(),
        }
    }

    pub fn estimate(&self, column: &str) -> Option<Estimate> {
        Estimate::of(self.repeats().filter_map(|run| run.values.get(column)))
    }

    /// The share of its requests that a system's clients gave up on.
    pub fn failed_share(&self) -> f64 {
        let mean = |column| self.estimate(column).map_or(0.0, |it| it.mean);
        mean(FAILED) / (mean(FAILED) + mean(COMPLETED)).max(1.0)
    }

    /// Whether every repeat has this figure. A run with few requests has no high percentiles.
    pub fn always_has(&self, column: &str) -> bool {
        self.repeats().all(|run| run.values.get(column).is_some())
    }

    /// Whether a t-test tells the two apart at 95%. Repeats with one seed drew the same random numbers,
    /// so two points with the same seeds are compared in pairs.
    pub fn differs_from(&self, other: &Self, column: &str) -> bool {
        if let Some(pairs) = self.pairs_with(other, column) {
            return statistics::pairs_differ(&pairs);
        }
        let estimates = self.estimate(column).zip(other.estimate(column));
        estimates.is_some_and(|(own, others)| own.differs_from(&others))
    }

    /// Its value and the other's for each seed, if both have the same seeds.
    pub fn pairs_with(&self, other: &Self, column: &str) -> Option<Vec<(f64, f64)>> {
        let own = self.by_seed(column)?;
        let others = other.by_seed(column)?;
        let have_same_seeds = own.keys().eq(others.keys());
        have_same_seeds.then(|| own.into_values().zip(others.into_values()).collect())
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

    pub fn count_flawed(&self, flaw: WarningCode) -> usize {
        let flawed = self.repeats().filter(|run| run.flaws.contains(&flaw));
        flawed.count()
    }

    pub fn flaw(&self) -> Option<WarningCode> {
        flaw_codes().find(|it| self.count_flawed(*it) > 0)
    }

    pub fn ended_badly(&self) -> bool {
        self.count(RunStatus::Stalled) + self.count(RunStatus::Failed) > 0
            || self.count(RunStatus::Interrupted) == self.runs.len()
            || self.runs.iter().any(|run| run.lost_a_host)
    }

    /// Whether it may be ranked. Leaving out only the bad repeats would keep the lucky ones.
    pub fn is_rankable(&self) -> bool {
        !self.ended_badly() && self.flaw().is_none()
    }
}

/// Such as `requests/s`, or `requests or rounds/s` for points of both kinds.
pub(super) fn throughput_unit<'a>(points: impl IntoIterator<Item = &'a Point>) -> String {
    let units: BTreeSet<_> = points.into_iter().map(|it| it.unit_of_work).collect();
    format!("{}s/s", Vec::from_iter(units).join("s or "))
}

pub(super) fn group_by<'a>(
    points: impl IntoIterator<Item = &'a Point>,
    keys: &[Key],
) -> BTreeMap<Settings, Vec<&'a Point>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for point in points {
        let shared = point.settings.only(keys);
        groups.entry(shared).or_default().push(point);
    }
    groups
}

/// Such as `a, b and c`.
pub(super) fn list(mut names: Vec<String>) -> String {
    let last = if names.len() > MAX_NAMES {
        format!("{} more", names.split_off(MAX_NAMES - 1).len())
    } else {
        names.pop().unwrap_or_default()
    };
    if names.is_empty() {
        return last;
    }
    let has_commas = names.iter().any(|name| name.contains(','));
    let separator = if has_commas { "; " } else { ", " };
    format!("{} and {last}", names.join(separator))
}
