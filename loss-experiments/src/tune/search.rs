//! The search: coordinate descent, then pruning, then confirmation.
//!
//! Each stage has seeds of its own. Any change moves the packets, and so which of them are lost;
//! on the seeds that chose it, one that does nothing can look like a gain.

use std::time::Duration;

use profiles::{Override, Protocol};

use super::{
    candidate::Candidate,
    keys,
    measurement::Measurement,
    outcome::{Change, Figures, Tuned, Verdict},
    problem::Problem,
    trials::{Progress, Stage, Stop, Trials},
};
use crate::{LabError, report::statistics::Difference};

/// The least factor of latency that is worth a change.
const MIN_GAIN: f64 = 1.03;
/// A change that gains this much is kept, however much the seeds disagree.
const CLEAR_GAIN: f64 = 1.5;
/// What is this much slower than the best gets no more runs.
const HOPELESS: f64 = 1.5;
/// The share of another's requests that a candidate must complete to beat it.
const MIN_THROUGHPUT: f64 = 0.95;
/// Two-sided, for keeping a change and for confirming the best.
const CONFIDENCE_TO_KEEP: f64 = 0.8;
const CONFIDENCE_TO_CONFIRM: f64 = 0.9;
/// About the runs of a whole search, for each seed of its first stage.
const RUNS_PER_SEED: f64 = 60.0;
const MAX_SEARCH_SEEDS: u64 = 4;
/// Keeps the stages' seeds apart, however many each has.
const SEEDS_PER_STAGE: u64 = 1_000;

/// `None` if it was interrupted before its first run ended.
pub(super) fn search<'a>(
    problem: &'a Problem,
    mut trials: Trials<'a>,
) -> Result<Option<Tuned>, LabError> {
    let first = match trials.measure(&problem.baseline(), problem.first_seed()) {
        Ok(first) => first,
        Err(Stop::OutOfTime) => return Err(problem.too_small_a_budget()),
        Err(Stop::Interrupted) => return Ok(None),
        Err(Stop::Error(error)) => return Err(error),
    };
    let affordable = problem.budget.as_secs_f64() / first.took_s / RUNS_PER_SEED;
    let mut search = Search {
        problem,
        trials,
        search_seeds: (affordable as u64).clamp(1, MAX_SEARCH_SEEDS),
        best: problem.start(problem.config().proto),
        is_cut_short: false,
    };
    let (verdict, is_interrupted) = match search.run() {
        Ok(verdict) => (verdict, false),
        Err(Stop::OutOfTime) => (Verdict::Unconfirmed, false),
        Err(Stop::Interrupted) => (Verdict::Unconfirmed, true),
        Err(Stop::Error(error)) => return Err(error),
    };
    Ok(Some(search.outcome(verdict, is_interrupted)))
}

struct Search<'a> {
    problem: &'a Problem,
    trials: Trials<'a>,
    search_seeds: u64,
    best: Candidate,
    /// Whether the budget ended a stage.
    is_cut_short: bool,
}

/// How much slower one candidate is than another, seed by seed.
struct Slowdown {
    /// The geometric mean.
    factor: f64,
    logarithms: Option<Difference>,
}

impl Slowdown {
    fn is_real(&self, confidence: f64) -> bool {
        let is_significant = self
            .logarithms
            .is_some_and(|it| it.mean > it.margin(confidence));
        self.factor == f64::INFINITY || (self.factor >= MIN_GAIN && is_significant)
    }
}

impl Search<'_> {
    fn run(&mut self) -> Result<Verdict, Stop> {
        let start = self.best.clone();
        let seeds = self.seeds(Stage::Searching);
        self.trials.measure_all(&self.problem.baseline(), &seeds)?;
        let runs = self.trials.measure_all(&start, &seeds)?;
        if runs
            .iter()
            .all(|run| run.is_at_floor(self.problem.objective))
        {
            return Ok(Verdict::AtFloor);
        }
        self.set_best(start);
        for stage in [Self::explore, Self::prune] {
            match stage(self) {
                Err(Stop::OutOfTime) => self.is_cut_short = true,
                other => other?,
            }
        }
        self.confirm()
    }

    fn seeds(&self, stage: Stage) -> Vec<u64> {
        let fresh = 2 * self.search_seeds + 1;
        let (block, count) = match stage {
            Stage::Baseline | Stage::Searching => (0, self.search_seeds),
            Stage::Pruning => (1, fresh),
            Stage::Confirming => (2, fresh),
        };
        let first = self
            .problem
            .first_seed()
            .wrapping_add(block * SEEDS_PER_STAGE);
        (0..count).map(|it| first.wrapping_add(it)).collect()
    }

    /// Keeps time for the stages after `stage`, by what the best would cost there.
    fn enter(&mut self, stage: Stage) {
        let seeds = self.seeds(Stage::Confirming).len() as f64;
        let [baseline, best] = [self.problem.config().proto, self.best.proto]
            .map(|proto| self.trials.cost(proto).as_secs_f64() * seeds);
        let confirming = 1.5 * (baseline + best);
        let pruning = best * (2 * self.best.changes.len() + 1) as f64;
        let budget = self.problem.budget.as_secs_f64();
        let reserve = match stage {
            Stage::Searching => (confirming + pruning).min(0.6 * budget),
            Stage::Pruning => confirming.min(0.4 * budget),
            Stage::Baseline | Stage::Confirming => 0.0,
        };
        self.trials.enter(stage, Duration::from_secs_f64(reserve));
    }

    fn set_best(&mut self, best: Candidate) {
        self.best = best;
        self.enter(Stage::Searching);
        let runs = self.known(&self.best, &self.seeds(Stage::Searching));
        if let Some(ms) = Figures::of(self.problem, &self.best, &runs).ms {
            (self.trials.on_progress)(Progress::Best(&self.best.to_string(), ms));
        }
    }

    /// Of `slow` against `fast`. A lower latency does not count if fewer requests complete.
    fn slowdown(
        &mut self,
        slow: &Candidate,
        fast: &Candidate,
        seeds: &[u64],
    ) -> Result<Slowdown, Stop> {
        let mut pairs = Vec::new();
        let mut completed = [0.0; 2];
        for &seed in seeds {
            let runs = [
                self.trials.measure(fast, seed)?,
                self.trials.measure(slow, seed)?,
            ];
            completed = [0, 1].map(|it| completed[it] + runs[it].completed as f64);
            let [fast, slow] = runs.map(|run| run.score(self.problem.objective).ln());
            pairs.push((fast, slow));
        }
        let logarithm =
            pairs.iter().map(|(fast, slow)| slow - fast).sum::<f64>() / pairs.len() as f64;
        // By more than the one request that was in flight when each run ended.
        let falls_behind =
            |own: f64, other: f64| own + (seeds.len() as f64) < MIN_THROUGHPUT * other;
        let [of_fast, of_slow] = completed;
        let factor = match logarithm.exp() {
            factor if factor.is_nan() => 1.0,
            factor if factor > 1.0 && falls_behind(of_fast, of_slow) => 1.0,
            factor if factor < 1.0 && falls_behind(of_slow, of_fast) => 1.0,
            factor => factor,
        };
        Ok(Slowdown {
            factor,
            logarithms: Difference::of_pairs(&pairs),
        })
    }

    /// On the seeds of the search. The first of them alone settles most cases.
    fn beats(&mut self, challenger: &Candidate, holder: &Candidate) -> Result<bool, Stop> {
        let seeds = self.seeds(Stage::Searching);
        let first = self.slowdown(challenger, holder, &seeds[..1])?.factor;
        let [own, other] = [challenger, holder].map(|it| self.trials.store.find(it, seeds[0]));
        let is_same = own
            .zip(other)
            .is_some_and(|(a, b)| a.latency_ms == b.latency_ms && a.bytes == b.bytes);
        if is_same || first > HOPELESS {
            return Ok(false);
        }
        Ok(self.slowdown(holder, challenger, &seeds)?.factor >= MIN_GAIN)
    }

    /// Puts `challenger` in the place of `holder`, if that is a gain.
    fn challenge(&mut self, holder: &mut Candidate, challenger: Candidate) -> Result<bool, Stop> {
        let Some(challenger) = self.problem.admit(challenger).filter(|it| it != holder) else {
            return Ok(false);
        };
        if !self.beats(&challenger, holder)? {
            return Ok(false);
        }
        *holder = challenger;
        self.offer(holder)?;
        Ok(true)
    }

    fn offer(&mut self, candidate: &Candidate) -> Result<(), Stop> {
        if *candidate != self.best && self.beats(candidate, &self.best.clone())? {
            self.set_best(candidate.clone());
        }
        Ok(())
    }

    fn explore(&mut self) -> Result<(), Stop> {
        let seeds = self.seeds(Stage::Searching);
        let mut holders = Vec::new();
        for proto in self.problem.protocols() {
            let mut holder = self.problem.start(proto);
            self.offer(&holder)?;
            let fast = holder.with(keys::of_fast(proto.section()));
            self.challenge(&mut holder, fast)?;
            // The first key is the one that can change the order of the transports.
            let first = keys::values(proto.section()).next();
            let changed = holder.with(first);
            self.challenge(&mut holder, changed)?;
            holders.push(holder);
        }
        holders.sort_by_key(|it| it.proto != self.best.proto);
        for holder in holders {
            if self
                .slowdown(&holder, &self.best.clone(), &seeds[..1])?
                .factor
                <= HOPELESS
            {
                self.descend(holder)?;
            }
        }
        Ok(())
    }

    /// Changes one key at a time, until none gains.
    fn descend(&mut self, mut holder: Candidate) -> Result<(), Stop> {
        let mut has_gained = true;
        while std::mem::take(&mut has_gained) {
            for value in keys::values(holder.proto.section()) {
                let changed = holder.with([value]);
                has_gained |= self.challenge(&mut holder, changed)?;
            }
        }
        Ok(())
    }

    /// The best without `change`, unless it cannot do without.
    fn without(&self, change: &Override) -> Option<Candidate> {
        self.problem
            .admit(self.best.without(change))
            .filter(|it| *it != self.best)
    }

    /// Takes out one change after another, until all matter.
    fn prune(&mut self) -> Result<(), Stop> {
        self.enter(Stage::Pruning);
        let seeds = self.seeds(Stage::Pruning);
        let mut has_pruned = true;
        while std::mem::take(&mut has_pruned) {
            for change in self.best.changes.clone() {
                let Some(without) = self.without(&change) else {
                    continue;
                };
                let loss = self.slowdown(&without, &self.best.clone(), &seeds)?;
                if loss.factor < CLEAR_GAIN && !loss.is_real(CONFIDENCE_TO_KEEP) {
                    self.best = without;
                    has_pruned = true;
                }
            }
        }
        Ok(())
    }

    fn confirm(&mut self) -> Result<Verdict, Stop> {
        self.enter(Stage::Confirming);
        let baseline = self.problem.baseline();
        if self.best != baseline {
            let seeds = self.seeds(Stage::Confirming);
            let gain = self.slowdown(&baseline, &self.best.clone(), &seeds)?;
            if gain.is_real(CONFIDENCE_TO_CONFIRM) {
                return Ok(Verdict::Improved);
            }
            if !self.problem.lacks_congestion_control(&baseline) {
                self.best = baseline;
            }
        }
        Ok(Verdict::NoGain)
    }

    fn known(&self, candidate: &Candidate, seeds: &[u64]) -> Vec<Measurement> {
        let found = seeds
            .iter()
            .filter_map(|seed| self.trials.store.find(candidate, *seed));
        found.cloned().collect()
    }

    /// The figures of two candidates on the seeds that both have, of the latest stage that has any.
    fn side_by_side(
        &self,
        pair: [&Candidate; 2],
        stages: &[Stage],
    ) -> Option<(Vec<u64>, [Figures; 2])> {
        stages.iter().find_map(|stage| {
            let mut seeds = self.seeds(*stage);
            seeds.retain(|seed| {
                pair.iter()
                    .all(|it| self.trials.store.find(it, *seed).is_some())
            });
            let figures = pair.map(|it| Figures::of(self.problem, it, &self.known(it, &seeds)));
            (!seeds.is_empty()).then_some((seeds, figures))
        })
    }

    /// The best that the search saw of `proto`, on its first seed.
    fn best_of(&self, proto: Protocol) -> Option<Figures> {
        let score = |run: &Measurement| run.score(self.problem.objective);
        let trials = self.trials.store.trials().iter().filter(|it| {
            it.candidate.proto == proto
                && it.seed == self.problem.first_seed()
                && !self.problem.lacks_congestion_control(&it.candidate)
        });
        let best = trials.min_by(|a, b| score(&a.measurement).total_cmp(&score(&b.measurement)))?;
        Some(Figures::of(
            self.problem,
            &best.candidate,
            std::slice::from_ref(&best.measurement),
        ))
    }

    fn outcome(&self, verdict: Verdict, is_interrupted: bool) -> Tuned {
        let latest = [Stage::Confirming, Stage::Pruning, Stage::Searching];
        let baseline = self.problem.baseline();
        let (seeds, [baseline, best]) = self
            .side_by_side([&baseline, &self.best], &latest)
            .unwrap_or_else(|| {
                // The best was pruned to something that has yet to meet the baseline.
                let seeds = latest.map(|stage| self.seeds(stage)).concat();
                (
                    Vec::new(),
                    [&baseline, &self.best]
                        .map(|it| Figures::of(self.problem, it, &self.known(it, &seeds))),
                )
            });
        let change = |setting: &Override| {
            let without = self.without(setting);
            let pair = without
                .as_ref()
                .and_then(|it| self.side_by_side([it, &self.best], &[Stage::Pruning]));
            Change::new(setting, without.is_none(), pair.map(|(_, figures)| figures))
        };
        Tuned {
            verdict,
            minimize: self.problem.objective,
            baseline,
            best,
            changes: self.best.changes.iter().map(change).collect(),
            transports: self
                .problem
                .protocols()
                .filter_map(|it| self.best_of(it))
                .collect(),
            seeds,
            runs: self.trials.store.trials().len(),
            finished: !self.is_cut_short && verdict != Verdict::Unconfirmed,
            interrupted: is_interrupted,
            out: self.problem.folder.clone(),
            warnings: self.problem.warnings.clone(),
        }
    }
}
