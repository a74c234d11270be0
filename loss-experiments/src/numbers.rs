//! Rounds numbers, finds quantiles, and formats them for people to read.

/// A whole number with thousands separators.
pub fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// A measured value to about three significant digits, or a dash if it is not known.
pub fn figure(value: Option<f64>) -> String {
    match value {
        None => "-".to_owned(),
        Some(value) if value >= 99.95 || value == 0.0 => grouped(value.round() as u64),
        Some(value) if value >= 9.995 => format!("{value:.1}"),
        Some(value) if value >= 0.9995 => format!("{value:.2}"),
        Some(value) => format!("{value:.3}"),
    }
}

/// A count with its noun, such as `1 run` or `2,000 runs`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(count))
}

/// To three decimals, which is finer than anything here is measured.
pub(crate) fn round(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

pub(crate) fn total_count(histogram: &[(f64, u64)]) -> u64 {
    histogram.iter().map(|(_, count)| count).sum()
}

/// The nearest-rank quantile of a histogram.
pub(crate) fn quantile(histogram: &[(f64, u64)], share: f64) -> Option<f64> {
    // Without the 1e-6, 0.07 of 100 would be slightly above 7, and so the 8th.
    let rank = (share * total_count(histogram) as f64 - 1e-6).ceil() as u64;
    let mut seen = 0;
    for (value, count) in histogram {
        seen += count;
        if seen >= rank.max(1) {
            return Some(*value);
        }
    }
    None
}
