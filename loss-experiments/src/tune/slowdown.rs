//! How much slower one candidate is than another, seed by seed.

use super::measurement::{Measurement, Objective};
use crate::report::statistics::Difference;

/// The least factor of latency that is worth a change.
pub(super) const MIN_GAIN: f64 = 1.03;
/// The share of another's requests that a candidate must complete to beat it.
const MIN_THROUGHPUT: f64 = 0.95;

pub(super) struct Slowdown {
    /// The geometric mean.
    pub factor: f64,
    logarithms: Option<Difference>,
}

impl Slowdown {
    /// The two have the same seeds. A lower latency does not count if fewer requests complete.
    pub fn of(slow: &[Measurement], fast: &[Measurement], objective: Objective) -> Self {
        let logarithm = |run: &Measurement| run.score(objective).ln();
        let pairs = Vec::from_iter(fast.iter().map(logarithm).zip(slow.iter().map(logarithm)));
        let mean = pairs.iter().map(|(fast, slow)| slow - fast).sum::<f64>() / pairs.len() as f64;
        let factor = match mean.exp() {
            // Both have a run that failed.
            factor if factor.is_nan() => 1.0,
            factor if factor > 1.0 && falls_behind(fast, slow) => 1.0,
            factor if factor < 1.0 && falls_behind(slow, fast) => 1.0,
            factor => factor,
        };
        Self {
            factor,
            logarithms: Difference::of_pairs(&pairs),
        }
    }

    /// By a paired t-test. `confidence` is two-sided.
    pub fn is_real(&self, confidence: f64) -> bool {
        let is_significant = self
            .logarithms
            .is_some_and(|it| it.mean > it.margin(confidence));
        self.factor == f64::INFINITY || (self.factor >= MIN_GAIN && is_significant)
    }
}

/// By more than the one request that was in flight when each run ended. A failed run has its latency to show for it.
fn falls_behind(own: &[Measurement], other: &[Measurement]) -> bool {
    let completed = |runs: &[Measurement]| runs.iter().map(|it| it.completed).sum::<u64>() as f64;
    let has_failed = own.iter().chain(other).any(|it| it.failure.is_some());
    !has_failed && completed(own) + (own.len() as f64) < MIN_THROUGHPUT * completed(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(ms: [f64; 3], completed: u64) -> [Measurement; 3] {
        ms.map(|ms| Measurement {
            latency_ms: [(Objective::P99, ms)].into(),
            completed,
            ..Measurement::default()
        })
    }

    #[test]
    fn a_gain_needs_agreeing_seeds_and_the_same_throughput() {
        let slow = runs([100.0, 200.0, 400.0], 1_000);
        let against = |fast: [Measurement; 3]| Slowdown::of(&slow, &fast, Objective::P99);
        assert!(against(runs([90.0, 181.0, 362.0], 990)).is_real(0.9));
        assert!(!against(runs([99.0, 198.0, 396.0], 1_000)).is_real(0.9));
        assert!(!against(runs([50.0, 260.0, 390.0], 1_000)).is_real(0.9));
        assert_eq!(against(runs([10.0; 3], 900)).factor, 1.0);
        let mut stalled = runs([10.0; 3], 1_000);
        stalled[0].waiting_ms = Some(1e6);
        assert!(against(stalled).factor < 1.0);
    }
}
