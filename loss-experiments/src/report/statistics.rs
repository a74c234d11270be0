//! Means, confidence intervals and comparisons across repeats.

use statrs::distribution::{ContinuousCDF, StudentsT};

const CONFIDENCE: f64 = 0.95;
/// Means this close tie even if their repeats agree to the last digit, as under a fixed rate.
const NEGLIGIBLE: f64 = 0.01;

/// The mean of some repeats.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Estimate {
    pub mean: f64,
    pub count: usize,
    /// The variance of the mean. One value has none.
    variance: Option<f64>,
}

impl Estimate {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let values: Vec<_> = values.into_iter().collect();
        let count = values.len();
        if count == 0 {
            return None;
        }
        let mean = values.iter().sum::<f64>() / count as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let variance = (count > 1).then(|| squares / (count * (count - 1)) as f64);
        Some(Self {
            mean,
            count,
            variance,
        })
    }

    /// Half of the 95% confidence interval, by Student's t.
    fn margin(&self) -> Option<f64> {
        Some(student_t((self.count - 1) as f64, CONFIDENCE)? * self.variance?.sqrt())
    }

    /// The same, unless it reaches below zero: then the interval is cut there, and is not symmetric.
    pub fn symmetric_margin(&self) -> Option<f64> {
        self.margin().filter(|margin| *margin <= self.mean)
    }

    /// The 95% confidence interval. Nothing that is measured here is negative.
    pub fn interval(&self) -> Option<(f64, f64)> {
        self.margin()
            .map(|margin| ((self.mean - margin).max(0.0), self.mean + margin))
    }

    /// Whether Welch's test tells the two apart at 95%. A single run differs from nothing.
    pub fn differs_from(&self, other: &Self) -> bool {
        Difference::between(self, other).is_some_and(|it| it.is_real(self.mean.max(other.mean)))
    }
}

/// Whether the paired t-test tells the first values from the second at 95%.
pub(super) fn pairs_differ(pairs: &[(f64, f64)]) -> bool {
    let first: f64 = pairs.iter().map(|pair| pair.0).sum();
    let second: f64 = pairs.iter().map(|pair| pair.1).sum();
    let larger_mean = first.max(second) / pairs.len() as f64;
    Difference::of_pairs(pairs).is_some_and(|it| it.is_real(larger_mean))
}

/// A second mean less a first. It takes two repeats of each.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Difference {
    pub mean: f64,
    standard_error: f64,
    freedom: f64,
}

impl Difference {
    /// With the Welch–Satterthwaite degrees of freedom.
    pub fn between(first: &Estimate, second: &Estimate) -> Option<Self> {
        let weight = |it: &Estimate| Some(it.variance?.powi(2) / (it.count - 1) as f64);
        let variance = first.variance? + second.variance?;
        Some(Self {
            mean: second.mean - first.mean,
            standard_error: variance.sqrt(),
            freedom: variance.powi(2) / (weight(first)? + weight(second)?),
        })
    }

    pub fn of_pairs(pairs: &[(f64, f64)]) -> Option<Self> {
        let differences = Estimate::of(pairs.iter().map(|(first, second)| second - first))?;
        Some(Self {
            mean: differences.mean,
            standard_error: differences.variance?.sqrt(),
            freedom: (differences.count - 1) as f64,
        })
    }

    /// Half of the two-sided interval. Repeats that agree exactly leave none.
    pub fn margin(&self, confidence: f64) -> f64 {
        student_t(self.freedom, confidence).map_or(0.0, |t| t * self.standard_error)
    }

    fn is_real(&self, larger_mean: f64) -> bool {
        self.mean.abs() > (NEGLIGIBLE * larger_mean).max(self.margin(CONFIDENCE))
    }
}

/// The quantile of Student's t for a two-sided interval.
fn student_t(freedom: f64, confidence: f64) -> Option<f64> {
    let distribution = StudentsT::new(0.0, 1.0, freedom).ok()?;
    Some(distribution.inverse_cdf((1.0 + confidence) / 2.0))
}

/// The expected values are from printed tables of t, and from Python's `statistics`.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::numbers::quantile;

    fn of(values: &[f64]) -> Estimate {
        Estimate::of(values.iter().copied()).unwrap()
    }

    #[test]
    fn the_interval_is_students() {
        for (freedom, printed) in [
            (1.0, 12.706),
            (2.0, 4.303),
            (4.0, 2.776),
            (9.0, 2.262),
            (120.0, 1.980),
        ] {
            assert!((student_t(freedom, 0.95).unwrap() - printed).abs() < 5e-4);
        }
        // The standard deviation is 2.13809, and t for 7 degrees of freedom 2.36462.
        let eight = of(&[2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0]);
        assert!(eight.mean == 5.0 && (eight.margin().unwrap() - 1.78749).abs() < 1e-5);
        assert_eq!((of(&[3.0]).margin(), Estimate::of([])), (None, None));
    }

    #[test]
    fn a_difference_counts_from_welchs_threshold_on() {
        // Variances of 1 and 16 give 2.249 degrees of freedom, t = 3.877, and a threshold of 9.23.
        let narrow = of(&[9.0, 10.0, 11.0]);
        let wide = |mean: f64| of(&[mean - 4.0, mean, mean + 4.0]);
        assert!(!narrow.differs_from(&wide(19.1)) && narrow.differs_from(&wide(19.4)));
        assert!(!of(&[1_000.0; 3]).differs_from(&of(&[999.0; 3])));
        assert!(of(&[1_000.0; 3]).differs_from(&of(&[900.0; 3])));
        assert!(!of(&[1.0]).differs_from(&of(&[900.0; 3])));
    }

    #[test]
    fn pairs_differ_from_the_paired_threshold_on() {
        // Differences with a standard deviation of 10, and t = 4.303, give a threshold of 24.84.
        let pairs = |gap: f64| {
            [
                (100.0, 90.0 + gap),
                (500.0, 500.0 + gap),
                (900.0, 910.0 + gap),
            ]
        };
        assert!(!pairs_differ(&pairs(24.8)) && pairs_differ(&pairs(24.9)));
        assert!(!pairs_differ(&[(1_000.0, 999.0), (2_000.0, 1_999.0)]));
        assert!(!pairs_differ(&[(1.0, 900.0)]));
    }

    #[test]
    fn a_quantile_is_by_nearest_rank() {
        let histogram = [(1.0, 7), (2.0, 43), (3.0, 49), (9.0, 1)];
        let at =
            [0.0, 0.07, 0.071, 0.5, 0.99, 0.991].map(|share| quantile(&histogram, share).unwrap());
        assert_eq!(
            (at, quantile(&[], 0.5)),
            ([1.0, 1.0, 2.0, 2.0, 3.0, 9.0], None)
        );
    }
}
