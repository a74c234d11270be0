//! The search: coordinate descent, then pruning, then confirmation.

use std::time::Duration;

use super::{
    candidate::Candidate,
    keys,
    outcome::{Tuned, Verdict},
    problem::Problem,
    seeds::{FreshSeeds, Seeds},
    slowdown::{MIN_GAIN, Slowdown},
    summary::Summary,
    trials::{Progress, Stage, Stop, Trials},
};
use crate::LabError;

/// What is this much slower than the best gets no more runs.
const HOPELESS: f64 = 1.5;
const CONFIDENCE_TO_KEEP: f64 = 0.8;
const CONFIDENCE_TO_CONFIRM: f64 = 0.9;
/// A search that was cut short goes on if it has this share of its budget left after all.
const WORTH_ANOTHER_PASS: f64 = 0.25;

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
    let affordable = Seeds::count_for(problem.budget.as_secs_f64() / first.took_s);
    let mut search = Search {
        problem,
        seeds: Seeds::new(problem.first_seed(), trials.store.raise_seeds(affordable)),
        best: problem.baseline(),
        available: problem.budget,
        is_cut_short: false,
        trials,
    };
    loop {
        let runs = search.trials.store.trials().len();
        let tuned = search.pass()?;
        let has_time = search.trials.time_left() > problem.budget.mul_f64(WORTH_ANOTHER_PASS);
        if tuned.finished || tuned.interrupted || tuned.runs == runs || !has_time {
            if tuned.best.throughput_tps == Some(0.0) && !tuned.interrupted {
                let more = if tuned.finished {
                    ""
                } else {
                    " within the budget; the same command goes on"
                };
                let unit = problem.config().unit_of_work();
                return Err(LabError::Failed(format!(
                    "no {unit} completed, under any settings that were tried{more}"
                )));
            }
            return Ok(Some(tuned));
        }
    }
}

struct Search<'a> {
    problem: &'a Problem,
    trials: Trials<'a>,
    seeds: Seeds,
    best: Candidate,
    /// The time that was left when this pass began.
    available: Duration,
    /// Whether the budget ended a stage of it.
    is_cut_short: bool,
}

impl Search<'_> {
    /// Goes through all stages. What an earlier pass has run costs nothing.
    fn pass(&mut self) -> Result<Tuned, LabError> {
        self.available = self.trials.time_left();
        self.is_cut_short = false;
        let (mut verdict, interrupted) = match self.run_stages() {
            Ok(verdict) => (verdict, false),
            Err(Stop::OutOfTime) => (Verdict::Unconfirmed, false),
            Err(Stop::Interrupted) => (Verdict::Unconfirmed, true),
            Err(Stop::Error(error)) => return Err(error),
        };
        let finished = !self.is_cut_short && verdict != Verdict::Unconfirmed;
        let objective = self.problem.objective;
        let earlier = self.trials.store.confirmed(objective);
        let earlier = earlier.filter(|it| self.problem.protocols().any(|proto| proto == it.proto));
        match (verdict, earlier) {
            (Verdict::Improved, _) => self.trials.store.set_confirmed(objective, &self.best)?,
            // A winner is not given up for a pass that ran out of time.
            (_, Some(earlier)) if !finished => {
                self.best = earlier.clone();
                verdict = Verdict::Improved;
            }
            _ => {}
        }
        Ok(Tuned {
            finished,
            interrupted,
            ..self.summary().of(&self.best, verdict)
        })
    }

    fn summary(&self) -> Summary<'_> {
        Summary {
            problem: self.problem,
            store: &self.trials.store,
            seeds: &self.seeds,
        }
    }

    fn run_stages(&mut self) -> Result<Verdict, Stop> {
        let baseline = self.problem.baseline();
        self.best = self.problem.start(baseline.proto);
        self.enter(Stage::Baseline);
        self.trials.measure_all(&baseline, &self.seeds.searching)?;
        let runs = self.trials.measure_all(&self.best, &self.seeds.searching)?;
        if runs
            .iter()
            .all(|run| run.is_at_floor(self.problem.objective))
        {
            return Ok(Verdict::AtFloor);
        }
        self.set_best(self.best.clone());
        for stage in [Self::explore, Self::prune] {
            match stage(self) {
                Err(Stop::OutOfTime) => self.is_cut_short = true,
                other => other?,
            }
        }
        self.confirm()
    }

    /// Keeps time for the stages after `stage`, by what the best would cost there.
    fn enter(&mut self, stage: Stage) {
        let seeds = self.seeds.confirming.usual.len() as u32;
        let [baseline, best] =
            [self.problem.config().proto, self.best.proto].map(|it| self.trials.cost(it) * seeds);
        let confirming = (baseline + best).mul_f64(1.5);
        let pruning = best * (2 * self.best.changes.len() as u32 + 1);
        let reserve = match stage {
            Stage::Searching => (confirming + pruning).min(self.available.mul_f64(0.6)),
            Stage::Pruning => confirming.min(self.available.mul_f64(0.4)),
            Stage::Baseline | Stage::Confirming => Duration::ZERO,
        };
        self.trials.enter(stage, reserve);
    }

    fn set_best(&mut self, best: Candidate) {
        self.best = best;
        self.enter(Stage::Searching);
        if let Some(ms) = self.summary().figures(&self.best, &self.seeds.searching).ms {
            (self.trials.on_progress)(Progress::Best(&self.best.to_string(), ms));
        }
    }

    fn slowdown(
        &mut self,
        slow: &Candidate,
        fast: &Candidate,
        seeds: &[u64],
    ) -> Result<Slowdown, Stop> {
        let mut runs = [Vec::new(), Vec::new()];
        // In pairs, so that a comparison that is cut short still has some.
        for &seed in seeds {
            runs[0].push(self.trials.measure(slow, seed)?);
            runs[1].push(self.trials.measure(fast, seed)?);
        }
        Ok(Slowdown::of(&runs[0], &runs[1], self.problem.objective))
    }

    /// On the seeds of the search. The first of them alone settles most cases.
    fn beats(&mut self, challenger: &Candidate, holder: &Candidate) -> Result<bool, Stop> {
        let seeds = self.seeds.searching.clone();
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
        let mut holders = Vec::new();
        for proto in self.problem.protocols() {
            let mut holder = self.problem.start(proto);
            self.offer(&holder)?;
            let fast = holder.with(keys::of_fast(proto.section()));
            self.challenge(&mut holder, fast)?;
            // The first key is the one that can change the order of the transports.
            let changed = holder.with(keys::values(proto.section()).next());
            self.challenge(&mut holder, changed)?;
            holders.push(holder);
        }
        holders.sort_by_key(|it| it.proto != self.best.proto);
        let first_seed = [self.problem.first_seed()];
        for holder in holders {
            if self
                .slowdown(&holder, &self.best.clone(), &first_seed)?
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

    /// A gain that the usual seeds leave open, as one in a rare stall does, gets more of them.
    fn is_slower_than_best(
        &mut self,
        other: &Candidate,
        seeds: &FreshSeeds,
        confidence: f64,
    ) -> Result<bool, Stop> {
        let best = self.best.clone();
        let mut slowdown = self.slowdown(other, &best, &seeds.usual)?;
        if slowdown.factor >= MIN_GAIN && !slowdown.is_real(confidence) {
            slowdown = match self.slowdown(other, &best, &seeds.extended) {
                // The seeds that the budget reached may settle it.
                Err(Stop::OutOfTime) => {
                    let reached = self.summary().shared_seeds([other, &best], &seeds.extended);
                    let partial = self.slowdown(other, &best, &reached)?;
                    return partial
                        .is_real(confidence)
                        .then_some(true)
                        .ok_or(Stop::OutOfTime);
                }
                whole => whole?,
            };
        }
        Ok(slowdown.is_real(confidence))
    }

    /// Takes out one change after another, until all matter.
    fn prune(&mut self) -> Result<(), Stop> {
        self.enter(Stage::Pruning);
        let seeds = self.seeds.pruning.clone();
        let mut has_pruned = true;
        while std::mem::take(&mut has_pruned) {
            for change in self.best.changes.clone() {
                let Some(without) = self.problem.without(&self.best, &change) else {
                    continue;
                };
                if !self.is_slower_than_best(&without, &seeds, CONFIDENCE_TO_KEEP)? {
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
            let seeds = self.seeds.confirming.clone();
            if self.is_slower_than_best(&baseline, &seeds, CONFIDENCE_TO_CONFIRM)? {
                return Ok(Verdict::Improved);
            }
            if !self.problem.lacks_congestion_control(&baseline) {
                self.best = baseline;
            }
        }
        Ok(Verdict::NoGain)
    }
}
