//! The outlier filter of von Seck's thesis (§11.1): Tukey's fences, only in runs without loss.

use crate::{
    RunResult,
    numbers::{quantile, total_count},
};

/// Removes the outliers from a lossless run's latencies, and returns how many there were.
pub(super) fn remove(result: &mut RunResult) -> Option<u64> {
    if has_loss(result) {
        return None;
    }
    let histogram = &mut result.latency_histogram;
    let q1 = quantile(histogram, 0.25)?;
    let q3 = quantile(histogram, 0.75)?;
    let fences = q1 - 1.5 * (q3 - q1)..=q3 + 1.5 * (q3 - q1);
    let before = total_count(histogram);
    histogram.retain(|(ms, _)| fences.contains(ms));
    let kept = total_count(histogram);
    let by_second = &mut result.latency_by_second;
    by_second.retain(|(_, ms, _)| fences.contains(ms));

    let sum: f64 = histogram.iter().map(|(ms, count)| ms * *count as f64).sum();
    let latency = &mut result.latency_ms;
    latency.mean = Some(sum / kept as f64);
    for (percentile, share) in [
        (&mut latency.p50, 0.5),
        (&mut latency.p90, 0.9),
        (&mut latency.p99, 0.99),
        (&mut latency.p999, 0.999),
        (&mut latency.max, 1.0),
    ] {
        // One for which the run had too few requests stays unknown.
        if percentile.is_some() {
            *percentile = quantile(histogram, share);
        }
    }
    Some(before - kept)
}

fn has_loss(result: &RunResult) -> bool {
    let config = &result.config;
    let links = config.network_spec().links();
    let on_links = links.iter().map(|link| link.loss);
    let mut losses = on_links.chain(config.network.loss);
    losses.any(|loss| loss.fraction() > 0.0) || result.network.dropped > Some(0)
}
