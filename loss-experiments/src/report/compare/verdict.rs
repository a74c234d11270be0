//! Decides whether a figure has changed.

use profiles::{Percent, named_enum};

use crate::{
    report::{measures::THROUGHPUT, point::Point, statistics::Difference},
    result::RunStatus,
};

/// With fewer on either side, the spread of the repeats is not known well enough.
pub const MIN_REPEATS: usize = 3;
/// The chance that any interval of a comparison misses its true change.
const FAMILY_ERROR: f64 = 0.05;
/// The share of requests that may fail beyond the base's, without moving a p99 much.
const NOTABLE_FAILURES: f64 = 0.002;

named_enum! {
    /// What a comparison says of one figure.
    pub enum Verdict("verdict") {
        /// It has improved by more than the threshold, and not by chance.
        Better = "better",
        /// It has worsened by more than the threshold, and not by chance.
        Worse = "worse",
        /// It is within the threshold, at either end of its interval.
        Same = "same",
        /// The repeats are too few, or too far apart, to say.
        Undecided = "undecided",
    }
}

pub(super) struct Test {
    threshold: f64,
    /// For one row, by Bonferroni's correction.
    confidence: f64,
}

pub(super) struct Outcome {
    pub verdict: Verdict,
    /// Of the new mean less the base's.
    pub interval: Option<(f64, f64)>,
    pub is_paired: bool,
    pub reason: Option<String>,
}

impl Outcome {
    fn without_test(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self {
            verdict,
            interval: None,
            is_paired: false,
            reason: Some(reason.into()),
        }
    }
}

fn bad_runs(point: &Point) -> usize {
    point.count(RunStatus::Stalled) + point.count(RunStatus::Failed)
}

impl Test {
    pub fn new(threshold: Percent, rows: usize) -> Self {
        Self {
            threshold: threshold.fraction(),
            confidence: 1.0 - FAMILY_ERROR / rows as f64,
        }
    }

    pub fn judge(&self, base: &Point, new: &Point, column: &str) -> Outcome {
        let bad_share = |point: &Point| bad_runs(point) as f64 / point.runs.len() as f64;
        if bad_share(new) - bad_share(base) > 0.5 {
            return Outcome::without_test(Verdict::Worse, "the new runs stall or fail");
        }
        if bad_share(base) - bad_share(new) > 0.5 {
            return Outcome::without_test(Verdict::Better, "the base's runs stall or fail");
        }
        let (Some(before), Some(after)) = (base.estimate(column), new.estimate(column)) else {
            let reason = "no run has it: too few requests completed";
            return Outcome::without_test(Verdict::Undecided, reason);
        };
        let pairs = base.pairs_with(new, column);
        let difference = match &pairs {
            Some(pairs) => Difference::of_pairs(pairs),
            None => Difference::between(&before, &after),
        };
        let Some(difference) = difference.filter(|_| before.count.min(after.count) >= MIN_REPEATS)
        else {
            let reason = format!("too few repeats: it takes {MIN_REPEATS} on each side");
            return Outcome::without_test(Verdict::Undecided, reason);
        };
        let margin = difference.margin(self.confidence);
        let worsening = if column == THROUGHPUT {
            -difference.mean
        } else {
            difference.mean
        };
        let mut verdict = self.verdict(worsening, margin, before.mean);
        let mut reason = None;
        // The runs that are left may be the lucky ones.
        let lacks_runs = bad_runs(new) > bad_runs(base) || !new.always_has(column);
        if lacks_runs && verdict != Verdict::Worse {
            verdict = Verdict::Undecided;
            reason = Some("some new runs stalled, failed or lack it".to_owned());
        }
        // A request that failed is in no percentile.
        let more_failed = new.failed_share() - base.failed_share();
        if column != THROUGHPUT && more_failed > NOTABLE_FAILURES && verdict != Verdict::Worse {
            verdict = if more_failed > self.threshold {
                Verdict::Worse
            } else {
                Verdict::Undecided
            };
            reason = Some("more of the new requests failed".to_owned());
        }
        Outcome {
            verdict,
            interval: Some((difference.mean - margin, difference.mean + margin)),
            is_paired: pairs.is_some(),
            reason,
        }
    }

    fn verdict(&self, worsening: f64, margin: f64, base: f64) -> Verdict {
        let threshold = self.threshold * base;
        let change = worsening.abs();
        if change + margin <= threshold {
            Verdict::Same
        } else if change <= threshold || change <= margin {
            Verdict::Undecided
        } else if worsening > 0.0 {
            Verdict::Worse
        } else {
            Verdict::Better
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::report::statistics::Estimate;

    /// Of 1,000 comparisons by three metrics with five repeats, how many have a row that is worse.
    /// Two of the metrics are worse by `regression`, and all have a standard deviation of `noise`.
    fn failures(regression: f64, noise: f64, is_paired: bool) -> usize {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut draw = |mean: f64| {
            let normal = (0..12).map(|_| rng.random::<f64>()).sum::<f64>() - 6.0;
            mean * (1.0 + noise * normal)
        };
        let test = Test::new("10%".parse().unwrap(), 3);
        let mut is_worse = |regression: f64| {
            let pairs: [_; 5] = std::array::from_fn(|_| (draw(1.0), draw(1.0 + regression)));
            let base = Estimate::of(pairs.map(|it| it.0)).unwrap();
            let new = Estimate::of(pairs.map(|it| it.1)).unwrap();
            let difference = if is_paired {
                Difference::of_pairs(&pairs)
            } else {
                Difference::between(&base, &new)
            };
            let difference = difference.unwrap();
            let margin = difference.margin(test.confidence);
            test.verdict(difference.mean, margin, base.mean) == Verdict::Worse
        };
        let fails = |_: &usize| {
            [0.0, regression, regression]
                .map(&mut is_worse)
                .contains(&true)
        };
        (0..1_000).filter(fails).count()
    }

    #[test]
    fn a_build_seldom_fails_against_itself_however_noisy() {
        for noise in [0.01, 0.05, 0.2] {
            for is_paired in [false, true] {
                let count = failures(0.0, noise, is_paired);
                assert!(count <= 35, "{count} at {noise}");
            }
        }
    }

    #[test]
    fn a_regression_of_a_fifth_is_found_through_noise_of_five_percent() {
        for is_paired in [false, true] {
            let count = failures(0.2, 0.05, is_paired);
            assert!(count >= 950, "{count}");
        }
    }
}
