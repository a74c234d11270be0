//! The thesis's outlier filter (§11.1): Tukey's fences, in runs without loss alone.

use super::statistics::quantile;
use crate::RunResult;

/// Takes the outliers out of a lossless run's latencies, and says how many they were.
pub(super) fn remove(result: &mut RunResult) -> Option<u64> {
    let config = &result.config;
    let (profile, nodes) = (config.network.profile(), config.impaired_nodes());
    let mut losses = profile
        .links_among(&nodes)
        .map(|link| link.loss)
        .chain(config.network.loss);
    if losses.any(|loss| loss.fraction() > 0.0) || result.network.dropped > Some(0) {
        return None;
    }
    let histogram = &mut result.latency_histogram;
    let (first, third) = (quantile(histogram, 0.25)?, quantile(histogram, 0.75)?);
    let fences = first - 1.5 * (third - first)..=third + 1.5 * (third - first);
    let count = |histogram: &[(f64, u64)]| histogram.iter().map(|(_, count)| count).sum::<u64>();
    let before = count(histogram);
    histogram.retain(|(ms, _)| fences.contains(ms));
    result
        .latency_by_second
        .retain(|(_, ms, _)| fences.contains(ms));

    let (ms, kept) = (&mut result.latency_ms, count(histogram));
    ms.mean = Some(
        histogram
            .iter()
            .map(|(ms, count)| ms * *count as f64)
            .sum::<f64>()
            / kept as f64,
    );
    // A percentile for which the run had too few requests stays unknown.
    for (figure, share) in [
        (&mut ms.p50, 0.5),
        (&mut ms.p90, 0.9),
        (&mut ms.p99, 0.99),
        (&mut ms.p999, 0.999),
        (&mut ms.max, 1.0),
    ] {
        *figure = figure.and(quantile(histogram, share));
    }
    Some(before - kept)
}
