//! Makes the outcome of a search from the runs that it has, without another.

use profiles::{Override, Protocol};

use super::{
    candidate::Candidate,
    measurement::Measurement,
    outcome::{Change, Figures, Tuned, Verdict},
    problem::Problem,
    seeds::Seeds,
    store::Store,
};

pub(super) struct Summary<'a> {
    pub problem: &'a Problem,
    pub store: &'a Store,
    pub seeds: &'a Seeds,
}

impl Summary<'_> {
    /// Of a search that has finished.
    pub fn of(&self, best: &Candidate, verdict: Verdict) -> Tuned {
        let Seeds {
            searching,
            pruning,
            confirming,
        } = self.seeds;
        let latest_first = [&confirming.extended[..], &pruning.extended, searching];
        let baseline = self.problem.baseline();
        let pair = [&baseline, best];
        let mut shared = latest_first
            .iter()
            .map(|seeds| self.shared_seeds(pair, seeds));
        let seeds = shared.find(|it| !it.is_empty()).unwrap_or_default();
        // A best that was just pruned has yet to meet the baseline on any seed.
        let used = if seeds.is_empty() {
            latest_first.concat()
        } else {
            seeds.clone()
        };
        Tuned {
            verdict,
            minimize: self.problem.objective,
            baseline: self.figures(&baseline, &used),
            best: self.figures(best, &used),
            changes: best
                .changes
                .iter()
                .map(|it| self.change(best, it))
                .collect(),
            transports: self
                .problem
                .protocols()
                .filter_map(|it| self.best_of(it))
                .collect(),
            seeds,
            runs: self.store.trials().len(),
            finished: true,
            interrupted: false,
            out: self.problem.folder.clone(),
            warnings: self.problem.warnings.clone(),
        }
    }

    /// On those of `seeds` that it has run with.
    pub fn figures(&self, candidate: &Candidate, seeds: &[u64]) -> Figures {
        let runs = seeds
            .iter()
            .filter_map(|seed| self.store.find(candidate, *seed));
        Figures::of(self.problem, candidate, &Vec::from_iter(runs.cloned()))
    }

    pub fn shared_seeds(&self, pair: [&Candidate; 2], seeds: &[u64]) -> Vec<u64> {
        let have_both = |seed: &u64| pair.iter().all(|it| self.store.find(it, *seed).is_some());
        seeds.iter().copied().filter(have_both).collect()
    }

    fn change(&self, best: &Candidate, setting: &Override) -> Change {
        let without = self.problem.without(best, setting);
        let figures = without.as_ref().map(|without| {
            let mut seeds = self.shared_seeds([without, best], &self.seeds.pruning.extended);
            // A gain on fewer is mostly chance.
            if seeds.len() < self.seeds.pruning.usual.len() {
                seeds.clear();
            }
            [without, best].map(|it| self.figures(it, &seeds))
        });
        Change::new(setting, figures)
    }

    /// On the first seed.
    fn best_of(&self, proto: Protocol) -> Option<Figures> {
        let seed = self.problem.first_seed();
        let score = |run: &Measurement| run.score(self.problem.objective);
        let trials = self.store.trials().iter().filter(|it| {
            it.candidate.proto == proto
                && it.seed == seed
                && !self.problem.lacks_congestion_control(&it.candidate)
        });
        let best = trials.min_by(|a, b| score(&a.measurement).total_cmp(&score(&b.measurement)))?;
        Some(self.figures(&best.candidate, &[seed]))
    }
}
