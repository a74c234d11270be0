//! Distinguishes a spreadsheet's averages, totals and notes from sites.

const SUMMARIES: &[&str] = &[
    "average",
    "averages",
    "avg",
    "mean",
    "median",
    "min",
    "minimum",
    "max",
    "maximum",
    "sum",
    "total",
    "totals",
    "subtotal",
    "count",
    "std",
    "stdev",
    "stddev",
    "deviation",
    "note",
    "notes",
    "comment",
    "comments",
    "remark",
    "remarks",
];
/// Words that go with those, as in `Grand Total` and `Avg RTT (ms)`.
const QUALIFIERS: &[&str] = &[
    "grand", "overall", "row", "column", "standard", "dev", "of", "rtt", "latency", "delay", "ms",
    "s", "us", "µs",
];

pub(super) fn is_summary_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let words = name.split(|c: char| !c.is_alphanumeric());
    let mut words = words
        .filter(|word| !word.is_empty() && !QUALIFIERS.contains(word))
        .peekable();
    words.peek().is_some() && words.all(|word| SUMMARIES.contains(&word))
}

/// One row's times to the other sites, and its time in the column that may summarise them.
pub(super) struct Sample {
    pub times: Vec<f64>,
    pub summary: f64,
}

type Statistic = fn(&[f64]) -> f64;

pub(super) fn is_mean_or_sum(samples: &[Sample]) -> bool {
    let sum: Statistic = |times| times.iter().sum();
    let mean: Statistic = |times| times.iter().sum::<f64>() / times.len() as f64;
    // Where all times are alike, any site is at their mean.
    let summaries = Vec::from_iter(samples.iter().map(|sample| sample.summary));
    let varies = max(&summaries) > 1.2 * min(&summaries);
    samples.len() > 2 && varies && (follows(samples, sum) || follows(samples, mean))
}

pub(super) fn is_min_or_max(samples: &[Sample]) -> bool {
    follows(samples, min) || follows(samples, max)
}

fn min(times: &[f64]) -> f64 {
    times.iter().copied().fold(f64::INFINITY, f64::min)
}

fn max(times: &[f64]) -> f64 {
    times.iter().copied().fold(0.0, f64::max)
}

/// Whether each summary is the `statistic` of its row, rounded, with or without the zeros.
fn follows(samples: &[Sample], statistic: Statistic) -> bool {
    samples.iter().all(|sample| {
        let is_near =
            |times: &[f64]| (statistic(times) - sample.summary).abs() <= 0.02 * sample.summary;
        let positive = Vec::from_iter(sample.times.iter().copied().filter(|time| *time > 0.0));
        is_near(&sample.times) || is_near(&positive)
    })
}
