//! Whether the measured time was a steady state, by the latencies of its seconds.

use std::time::Duration;

use crate::{RunResult, numbers::quantile};

/// The ratio of the latencies in two parts of a run from which they count as different.
const FACTOR: f64 = 1.5;
/// With fewer seconds in a third of the run, chance alone would often show a trend.
const MIN_SECONDS: usize = 3;

/// A latency in milliseconds, and how many requests had it.
type Bucket = (f64, u64);

pub(super) fn unsteady(result: &RunResult) -> Option<String> {
    // A fault or a change of the network is meant to change the figures.
    let network = result.config.network.network_profile.as_ref();
    let has_change = network.is_some_and(|it| it.changes.iter().any(|it| !it.at.0.is_zero()));
    let has_fault = result.config.fault.iter().any(|it| it.begins().is_some());
    if has_fault || has_change || result.nodes.iter().any(|node| node.crashed) {
        return None;
    }
    let mut seconds = vec![Vec::new(); result.per_second.len()];
    for (second, ms, count) in &result.latency_by_second {
        seconds.get_mut(*second)?.push((*ms, *count));
    }
    start_up(result, &seconds).or_else(|| trend(&seconds))
}

/// The warm-up was shorter than the path needs, and what was missing of it was slower than the rest.
fn start_up(result: &RunResult, seconds: &[Vec<Bucket>]) -> Option<String> {
    let warmup = result.config.warmup();
    let needed = result.config.default_warmup();
    // On a LAN, start-up is over within the first requests.
    if warmup >= needed || result.config.network_spec().max_rtt() < Duration::from_millis(1) {
        return None;
    }
    let missing = (needed - warmup).as_secs_f64().ceil() as usize;
    let (early, late) = seconds.split_at(missing.min(seconds.len().div_ceil(2)));
    let early = slowest(early)?;
    let late = slowest(late)?;
    (early > FACTOR * late).then(|| {
        format!(
            "the measured time holds the start-up: requests took up to {early:.0} ms at first and \
             {late:.0} ms later; this path needs a --warmup of {needed:?}"
        )
    })
}

/// The median moves one way through the thirds of the run, and each second of the last third lies
/// beyond each of the first.
fn trend(seconds: &[Vec<Bucket>]) -> Option<String> {
    let third = seconds.len() / 3;
    if third < MIN_SECONDS {
        return None;
    }
    let (first, rest) = seconds.split_at(third);
    let (middle, last) = rest.split_at(rest.len() - third);
    let [from, between, to] = [median(first)?, median(middle)?, median(last)?];
    let (faster, slower) = if from < to {
        (first, last)
    } else {
        (last, first)
    };
    let is_apart = each_median(faster).all(|low| each_median(slower).all(|high| low < high));
    let low = from.min(to);
    let high = from.max(to);
    let is_trend = high > FACTOR * low && (low..=high).contains(&between) && is_apart;
    is_trend.then(|| {
        format!(
            "the run was not steady: its median latency went from {from:.1} ms in the first third \
             to {to:.1} ms in the last"
        )
    })
}

fn slowest(seconds: &[Vec<Bucket>]) -> Option<f64> {
    seconds.iter().flatten().map(|(ms, _)| *ms).reduce(f64::max)
}

fn each_median(seconds: &[Vec<Bucket>]) -> impl Iterator<Item = f64> {
    seconds.chunks(1).filter_map(median)
}

fn median(seconds: &[Vec<Bucket>]) -> Option<f64> {
    let mut buckets = seconds.concat();
    buckets.sort_by(|one, other| one.0.total_cmp(&other.0));
    quantile(&buckets, 0.5)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_trend(medians: &[f64]) -> bool {
        let seconds: Vec<_> = medians.iter().map(|ms| vec![(*ms, 100)]).collect();
        trend(&seconds).is_some()
    }

    #[test]
    fn a_drift_is_a_trend_and_stalls_or_noise_are_none() {
        assert!(has_trend(&[10., 12., 14., 16., 18., 20., 22., 24., 26.]));
        assert!(has_trend(&[90., 80., 70., 40., 30., 30., 30., 30., 30.]));
        assert!(!has_trend(&[10., 11., 10., 12., 13., 12., 14., 13., 14.]));
        assert!(!has_trend(&[3., 3., 1000., 3., 3., 3., 1000., 3., 1000.]));
        assert!(!has_trend(&[10., 20., 30.]));
    }
}
