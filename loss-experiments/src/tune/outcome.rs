//! What a search has found.

use std::path::PathBuf;

use profiles::{Override, Protocol, named_enum};
use serde::Serialize;

use super::{
    candidate::Candidate,
    measurement::{Measurement, Objective},
    problem::Problem,
};
use crate::{
    Warnings, files,
    numbers::{counted, figure, round},
    report::statistics::Estimate,
    result::BottleneckKind,
};

named_enum! {
    /// How a search ended.
    pub enum Verdict("verdict") {
        /// The baseline is at the floor, so nothing was tried.
        AtFloor = "at-floor",
        /// The best beat the baseline on fresh seeds.
        Improved = "improved",
        /// Nothing did.
        NoGain = "no-gain",
        /// It ended before the best was confirmed.
        Unconfirmed = "unconfirmed",
    }
}

/// The outcome of a search.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Tuned {
    /// How it ended.
    pub verdict: Verdict,
    /// What it lowered.
    pub minimize: Objective,
    /// The user's settings.
    pub baseline: Figures,
    /// Those in `best.toml`.
    pub best: Figures,
    /// What each of their changes does.
    pub changes: Vec<Change>,
    /// The best run of each transport, on the first seed.
    pub transports: Vec<Figures>,
    /// Those that `baseline` and `best` were both measured on.
    pub seeds: Vec<u64>,
    /// All runs, those before it was resumed among them.
    pub runs: usize,
    /// Whether it tried all that it meant to.
    pub finished: bool,
    /// Whether the user ended it.
    pub interrupted: bool,
    /// Where its files are.
    #[serde(serialize_with = "files::lossy")]
    pub out: PathBuf,
    /// What a reader must know before trusting this.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// Some settings, and the means of their runs.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Figures {
    /// The transport.
    pub proto: Protocol,
    /// The changes to the user's profile.
    pub set: Vec<Override>,
    /// The latency that is lowered. A stalled run counts with its oldest request.
    pub ms: Option<f64>,
    /// The same for each run.
    pub each_ms: Vec<Option<f64>>,
    /// The median.
    pub p50_ms: Option<f64>,
    /// The 99th percentile, which of fewer than 100 requests is their maximum.
    pub p99_ms: Option<f64>,
    /// The median on an ideal transport.
    pub floor_ms: Option<f64>,
    /// What held the first run back.
    pub bottleneck: Option<BottleneckKind>,
    /// Requests completed a second.
    pub throughput_tps: Option<f64>,
    /// On the impaired links.
    pub bytes_per_request: Option<f64>,
}

/// One value in `best.toml`, against the same settings without it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Change {
    /// Such as `quic.congestion=bbr`.
    pub setting: Override,
    /// Whether it stays whatever it gains: it is the congestion control, or other timers need it.
    pub required: bool,
    /// The latency without it.
    pub without_ms: Option<f64>,
    /// The latency with it.
    pub with_ms: Option<f64>,
    /// How many more bytes a request takes with it.
    pub bytes_percent: Option<f64>,
}

impl Figures {
    pub(super) fn of(problem: &Problem, candidate: &Candidate, runs: &[Measurement]) -> Self {
        // A mean that left out the runs without a value would flatter.
        let mean = |value: &dyn Fn(&Measurement) -> Option<f64>| {
            let values: Option<Vec<_>> = runs.iter().map(value).collect();
            Some(round(Estimate::of(values?)?.mean))
        };
        let score =
            |run: &Measurement| Some(run.score(problem.objective)).filter(|ms| ms.is_finite());
        let seconds = problem.config().duration.0.as_secs_f64();
        Self {
            proto: candidate.proto,
            set: candidate.changes.clone(),
            ms: mean(&score),
            each_ms: runs.iter().map(score).collect(),
            p50_ms: mean(&|run| run.latency_ms.get(&Objective::P50).copied()),
            p99_ms: mean(&|run| run.latency_ms.get(&Objective::P99).copied()),
            floor_ms: mean(&|run| run.floor_ms),
            bottleneck: runs.first().and_then(|run| run.bottleneck),
            throughput_tps: mean(&|run| {
                run.failure
                    .is_none()
                    .then(|| run.completed as f64 / seconds)
            }),
            bytes_per_request: mean(&Measurement::bytes_per_request),
        }
    }

    pub(super) fn candidate(&self) -> Candidate {
        Candidate {
            proto: self.proto,
            changes: self.set.clone(),
        }
    }
}

impl Change {
    /// Without figures, it is required.
    pub(super) fn new(setting: &Override, without_and_with: Option<[Figures; 2]>) -> Self {
        let both = |value: fn(&Figures) -> Option<f64>| match &without_and_with {
            Some(pair) => pair.each_ref().map(value),
            None => [None; 2],
        };
        let [without_ms, with_ms] = both(|it| it.ms);
        let [before, after] = both(|it| it.bytes_per_request);
        let bytes = before.filter(|bytes| *bytes > 0.0).zip(after);
        Self {
            setting: setting.clone(),
            required: without_and_with.is_none(),
            without_ms,
            with_ms,
            bytes_percent: bytes.map(|(before, after)| round(100.0 * (after / before - 1.0))),
        }
    }

    /// Such as `2.4×`.
    pub fn gain(&self) -> String {
        match self.without_ms.zip(self.with_ms) {
            Some((without, with)) => format!("{:.2}×", without / with),
            None if self.required => "required".to_owned(),
            None => "not measured".to_owned(),
        }
    }

    /// Such as `+4.0%`.
    pub fn cost(&self) -> String {
        self.bytes_percent
            .map_or("-".to_owned(), |percent| format!("{percent:+.1}%"))
    }
}

impl Tuned {
    /// The answer in a sentence or two.
    pub fn headline(&self) -> String {
        let metric = self.minimize;
        let [baseline, best] = [&self.baseline, &self.best].map(Figures::candidate);
        let [before, after, floor] =
            [self.baseline.ms, self.best.ms, self.baseline.floor_ms].map(figure);
        let seeds = counted(self.seeds.len(), "fresh seed");
        let mut text = match self.verdict {
            Verdict::AtFloor if best == baseline => format!(
                "{baseline} is already at the floor, with a median of {} ms against {floor}, so nothing is changed.",
                figure(self.baseline.p50_ms)
            ),
            Verdict::AtFloor => format!(
                "{baseline} is already at the floor of {floor} ms, so nothing is changed but that it gets congestion control."
            ),
            Verdict::Improved => {
                format!("{best} lowers the {metric} from {before} to {after} ms, on {seeds}.")
            }
            Verdict::NoGain if best == baseline => {
                format!(
                    "Nothing that was tried is reliably better than {baseline}, whose {metric} is {before} ms, so nothing is changed."
                )
            }
            Verdict::NoGain => format!(
                "The best with congestion control is {best}, whose {metric} is {after} ms. Without any, {baseline} has {before} ms, but could flood a network."
            ),
            Verdict::Unconfirmed if best == baseline => {
                format!("Nothing so far is better than {baseline}, whose {metric} is {before} ms.")
            }
            Verdict::Unconfirmed => format!(
                "The best so far is {best}, with a {metric} of {after} ms against {before}. That is not confirmed on fresh seeds."
            ),
        };
        use BottleneckKind::{Batching, Cpu, Downlink, Uplink};
        if let Some(kind @ (Uplink | Downlink | Cpu | Batching)) = self.best.bottleneck {
            text += &format!(
                " Its bottleneck is {kind}, which is no setting of a transport: `run` says more."
            );
        }
        if !self.finished {
            let cause = if self.interrupted {
                "It was interrupted"
            } else {
                "The budget ended the search"
            };
            text += &format!(" {cause}; the same command goes on from there.");
        }
        text
    }
}
