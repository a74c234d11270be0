//! The charts that need all of a run: its tail, its seconds, and its plateaus.

use std::collections::BTreeMap;

use super::{Panel, Section, series::Layout, spread};
use crate::{
    RunResult,
    report::{
        chart::{Axis, Chart, Datum, Kind, Scale},
        corpus::Corpus,
        point::Point,
        statistics::quantile,
    },
};

/// The most repeats of a point that are pooled.
const MAX_REPEATS: usize = 20;
/// Values in a curve, and cells across a cloud: finer than a chart shows.
const RESOLUTION: usize = 120;

pub(super) fn all(corpus: &Corpus) -> [Section; 3] {
    let layout = Layout::new(corpus, None);
    let (panels, count) = layout.panels(|_| true);
    let explanation = &format!(
        "All requests of up to {MAX_REPEATS} repeats. Each step up the axis is a tenfold rarer request."
    );
    let mut tails = Section::new("Latency distributions", explanation, count);
    let mut seconds = Section::new(
        "Throughput over time",
        "The first repeat of each, since a mean would hide its stalls.",
        count,
    );
    for panel in &panels {
        let series = layout.series(&panel.points, |points| tail(corpus, points[0]));
        let axes = [
            Axis::new("latency (ms)", Scale::Log),
            Axis::new("percentile, log tail", Scale::Tail),
        ];
        tails
            .charts
            .push(panel.latency_chart("Latency CDF", Kind::Curve, axes, series));
        let series = layout.series(&panel.points, |points| {
            results(corpus, points[0])
                .next()
                .map_or(Vec::new(), |run| over_time(&run))
        });
        let axes = [
            Axis::new("time (s)", Scale::Linear),
            Axis::new("throughput (requests/s)", Scale::Linear),
        ];
        seconds
            .charts
            .push(panel.chart("Throughput over time", Kind::Curve, axes, series));
    }
    let explanation = "Each dot is requests of one latency, at the throughput of the second in which they \
                       completed. A retransmission timeout shows as a level band.";
    let mut plateaus = Section::new("Latency plateaus", explanation, corpus.points.len());
    plateaus.charts.extend(
        spread(&corpus.points)
            .into_iter()
            .map(|point| scatter(corpus, &layout, point)),
    );
    [tails, seconds, plateaus]
}

fn results<'a>(corpus: &'a Corpus, point: &'a Point) -> impl Iterator<Item = RunResult> + 'a {
    point
        .runs
        .iter()
        .take(MAX_REPEATS)
        .filter_map(|run| corpus.reload(run))
}

/// Up to the percentile that the slowest request alone is above.
fn tail(corpus: &Corpus, point: &Point) -> Vec<Datum> {
    let mut pooled: Vec<_> = results(corpus, point)
        .flat_map(|run| run.latency_histogram)
        .collect();
    pooled.sort_by(|a, b| a.0.total_cmp(&b.0));
    let nines = (pooled.iter().map(|(_, count)| count).sum::<u64>() as f64)
        .log10()
        .clamp(0.0, 6.0);
    let shares =
        (0..=RESOLUTION).map(|step| 1.0 - 0.1f64.powf(nines * step as f64 / RESOLUTION as f64));
    let mut data: Vec<_> = shares
        .filter_map(|share| Some(Datum::at(quantile(&pooled, share)?, 100.0 * share)))
        .collect();
    data.dedup_by(|a, b| (a.x, a.y) == (b.x, b.y));
    data
}

/// Requests a second in each second. A last part of one is too short for a rate, unless it is all.
fn rates(run: &RunResult) -> Vec<f64> {
    let length = |second: usize| (run.measured_s - second as f64).min(1.0);
    let seconds = run
        .per_second
        .iter()
        .enumerate()
        .filter(|(second, _)| length(*second) >= if *second == 0 { 1e-9 } else { 0.5 });
    seconds
        .map(|(second, count)| *count as f64 / length(second))
        .collect()
}

/// A long run is drawn by the means of several seconds.
fn over_time(run: &RunResult) -> Vec<Datum> {
    let rates = rates(run);
    let width = rates.len().div_ceil(5 * RESOLUTION).max(1);
    let datum = |(index, rates): (usize, &[f64])| {
        let end = ((index * width + rates.len()) as f64).min(run.measured_s);
        Datum::at(end, rates.iter().sum::<f64>() / rates.len() as f64)
    };
    rates.chunks(width).enumerate().map(datum).collect()
}

/// As Fig. 11.17 of von Seck's thesis.
fn scatter(corpus: &Corpus, layout: &Layout<'_>, point: &Point) -> Chart {
    let (mut all, mut min_rto) = (Vec::new(), None);
    for run in results(corpus, point) {
        let rates = rates(&run);
        all.extend(
            run.latency_by_second
                .iter()
                .filter_map(|(second, ms, _)| Some(Datum::at(*rates.get(*second)?, *ms))),
        );
        min_rto = run.timers_ms.min.filter(|_| run.network.dropped > Some(0));
    }
    let widest = all.iter().map(|datum| datum.x).fold(1.0, f64::max);
    let cell = |datum: &Datum| {
        (
            (datum.x / widest * RESOLUTION as f64) as u32,
            datum.y.to_bits(),
        )
    };
    let cells: BTreeMap<_, _> = all.iter().map(|datum| (cell(datum), *datum)).collect();

    let panel = Panel {
        corpus,
        shared: point.settings.clone(),
        points: vec![point],
    };
    let series = layout.series(&panel.points, |_| cells.values().copied().collect());
    let axes = [
        Axis::new("throughput in that second (requests/s)", Scale::Linear),
        Axis::new("latency (ms)", Scale::Log),
    ];
    let mut chart = panel.latency_chart("Latency scatter", Kind::Cloud, axes, series);
    chart.rule = min_rto.map(|ms| (ms, format!("minimum RTO, {ms} ms")));
    chart
}
