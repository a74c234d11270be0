//! Compares the results of two builds, point by point.

mod pairing;
mod verdict;

use std::path::{Path, PathBuf};

use itertools::Itertools;
use profiles::{Percent, named_enum};
use serde::Serialize;
pub use verdict::{MIN_REPEATS, Verdict};

use super::{
    measures::{P50, P99, THROUGHPUT},
    point::{Point, flaw_codes},
    result_set::ResultSet,
};
use crate::{
    LabError,
    numbers::{figure, round},
    result::RunStatus,
};

named_enum! {
    /// A figure by which two builds are compared.
    pub enum Metric("metric") {
        /// Requests completed a second. More is better.
        Throughput = "throughput",
        /// The median latency.
        P50 = "p50",
        /// The 99th percentile of the latency.
        P99 = "p99",
    }
}

impl Metric {
    fn column(self) -> &'static str {
        match self {
            Self::Throughput => THROUGHPUT,
            Self::P50 => P50,
            Self::P99 => P99,
        }
    }
}

/// What is compared, and what counts as a change.
#[derive(Debug, Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct CompareOptions {
    /// throughput, p50 or p99; repeatable [default: all three]
    #[arg(long, value_delimiter = ',')]
    pub metric: Vec<Metric>,
    /// The change that counts as better or worse
    #[arg(long, default_value = "10%", value_name = "PERCENT")]
    pub threshold: Percent,
    /// A setting that is the change itself, such as rto, so that points match without it; repeatable
    #[arg(long, value_name = "FLAG", value_delimiter = ',')]
    pub ignore: Vec<String>,
}

/// The outcome of a comparison.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Comparison {
    /// The label of the base's runs, or else their folder.
    pub base: String,
    /// The same for the new runs.
    pub new: String,
    /// The change that counted.
    pub threshold_percent: f64,
    /// One for each point and metric.
    pub rows: Vec<Row>,
    /// Results that were skipped, flawed or without a match.
    pub warnings: Vec<String>,
}

/// One metric at one point.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Row {
    /// The settings that set the point apart.
    pub point: String,
    /// What is compared.
    pub metric: Metric,
    /// The mean of the base's repeats, in milliseconds or requests a second.
    pub base: Option<f64>,
    /// The mean of the new repeats.
    pub new: Option<f64>,
    /// From the one to the other.
    pub change_percent: Option<f64>,
    /// The change's confidence interval. Those of all rows hold together with 95%.
    pub interval_percent: Option<(f64, f64)>,
    /// Whether the repeats were paired by their seeds.
    pub paired: bool,
    /// What follows from that.
    pub verdict: Verdict,
    /// Why, if the figures do not show it.
    pub reason: Option<String>,
}

/// Compares the results in or under `new` with those in or under `base`.
pub fn compare(base: &Path, new: &Path, options: &CompareOptions) -> Result<Comparison, LabError> {
    let load = |path: &Path| ResultSet::load(&[PathBuf::from(path)], false);
    let sets = [load(base)?, load(new)?];
    let mut warnings = Vec::new();
    for (side, set) in ["base", "new"].into_iter().zip(&sets) {
        warnings.extend(set.warnings.iter().map(|it| format!("{side}: {it}")));
    }
    let pairs = pairing::pair(&sets, &options.ignore, &mut warnings)?;
    let metrics = match &options.metric[..] {
        [] => Metric::ALL.to_vec(),
        named => named.iter().copied().unique().collect(),
    };
    let test = verdict::Test::new(options.threshold, pairs.len() * metrics.len());
    let mut rows = Vec::new();
    for pair in &pairs {
        for (side, point) in [("base", pair.base), ("new", pair.new)] {
            let at = &pair.name;
            warnings.extend(troubles(point).map(|it| format!("{at}, {side}: {it}")));
        }
        for &metric in &metrics {
            let mean = |point: &Point| point.estimate(metric.column()).map(|it| it.mean);
            let base = mean(pair.base);
            let new = mean(pair.new);
            let in_percent = |gap: f64| Some(round(100.0 * gap / base.filter(|it| *it > 0.0)?));
            let outcome = test.judge(pair.base, pair.new, metric.column());
            rows.push(Row {
                point: pair.name.clone(),
                metric,
                base: base.map(round),
                new: new.map(round),
                change_percent: new.zip(base).and_then(|(new, base)| in_percent(new - base)),
                interval_percent: outcome
                    .interval
                    .and_then(|(low, high)| in_percent(low).zip(in_percent(high))),
                paired: outcome.is_paired,
                verdict: outcome.verdict,
                reason: outcome.reason,
            });
        }
    }
    Ok(Comparison {
        base: pairing::name_of(&sets[0]),
        new: pairing::name_of(&sets[1]),
        threshold_percent: options.threshold.percent(),
        rows,
        warnings,
    })
}

/// Such as `2 of 5 runs were stalled`.
fn troubles(point: &Point) -> impl Iterator<Item = String> {
    let endings = [RunStatus::Stalled, RunStatus::Failed];
    let endings = endings.map(|status| (point.count(status), status.to_string()));
    let flaws = flaw_codes().map(|flaw| (point.count_flawed(flaw), format!("were {flaw}")));
    let all = endings
        .into_iter()
        .chain(flaws)
        .filter(|(count, _)| *count > 0);
    let share = Some(point.failed_share()).filter(|share| *share > 0.0);
    let failures =
        share.map(|share| format!("{}% of the requests failed", figure(Some(100.0 * share))));
    all.map(|(count, what)| format!("{count} of {} runs {what}", point.runs.len()))
        .chain(failures)
}
