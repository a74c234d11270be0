//! The charts that need all of a run: its latency CDF, its throughput over time, and its plateaus.

use std::collections::BTreeMap;

use super::{layout::Layout, section::Section};
use crate::{
    RunResult,
    numbers::{quantile, total_count},
    report::{
        chart::{Axis, Chart, Datum, Kind, Scale},
        point::Point,
        result_set::ResultSet,
    },
};

const MAX_REPEATS: usize = 20;
/// The values in a curve, and the cells across a scatter plot: finer than a chart can show.
const RESOLUTION: usize = 120;

pub(super) fn cdfs(results: &ResultSet) -> Section {
    let layout = Layout::new(results, None);
    let panels = layout.panels();
    let explanation = format!(
        "All requests of up to {MAX_REPEATS} repeats. Each step up the axis is a tenfold rarer request."
    );
    Section::new("Latency distributions", &explanation, &panels, |panel| {
        let x = Axis::new("latency (ms)", Scale::Log);
        let y = Axis::new("percentile, log tail", Scale::Tail);
        let data = |points: &[&Point]| cdf(results, points[0]);
        [panel.with_latency_notes(panel.chart("Latency CDF", Kind::Curve, [x, y], data))]
    })
}

pub(super) fn all(results: &ResultSet) -> [Section; 3] {
    let layout = Layout::new(results, None);
    let panels = layout.panels();
    let explanation = "The first repeat of each, since a mean would hide its stalls.";
    let timelines = Section::new("Throughput over time", explanation, &panels, |panel| {
        let axes = [
            Axis::new("time (s)", Scale::Linear),
            panel.throughput_axis("throughput"),
        ];
        let data = |points: &[&Point]| {
            let first = repeats(results, points[0]).next();
            first.as_ref().map(over_time).unwrap_or_default()
        };
        [panel.chart("Throughput over time", Kind::Curve, axes, data)]
    });
    let explanation = "Each dot is requests of one latency, at the throughput of the second in which they \
                       completed. A retransmission timeout shows as a level band.";
    let plateaus = Section::new("Latency plateaus", explanation, &results.points, |point| {
        [scatter(results, &layout, point)]
    });
    [cdfs(results), timelines, plateaus]
}

fn repeats(results: &ResultSet, point: &Point) -> impl Iterator<Item = RunResult> {
    let runs = point.runs.iter().take(MAX_REPEATS);
    runs.filter_map(|run| results.reload(run))
}

/// Up to the percentile that only the slowest request is above.
fn cdf(results: &ResultSet, point: &Point) -> Vec<Datum> {
    let mut pooled = Vec::from_iter(repeats(results, point).flat_map(|run| run.latency_histogram));
    pooled.sort_by(|a, b| a.0.total_cmp(&b.0));
    let nines = (total_count(&pooled) as f64).log10().clamp(0.0, 6.0);
    let mut data = Vec::new();
    for step in 0..=RESOLUTION {
        let share = 1.0 - 0.1f64.powf(nines * step as f64 / RESOLUTION as f64);
        if let Some(ms) = quantile(&pooled, share) {
            data.push(Datum::at(ms, 100.0 * share));
        }
    }
    data.dedup();
    data
}

/// The throughput in each second. A last part under half a second is left out, unless it is all.
fn rates(run: &RunResult) -> Vec<f64> {
    let mut rates = Vec::new();
    for (second, count) in run.per_second.iter().enumerate() {
        let length = (run.measured_s - second as f64).min(1.0);
        let min_length = if second == 0 { 1e-9 } else { 0.5 };
        if length >= min_length {
            rates.push(*count as f64 / length);
        }
    }
    rates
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
fn scatter(results: &ResultSet, layout: &Layout<'_>, point: &Point) -> Chart {
    let mut dots = Vec::new();
    let mut min_rto = None;
    for run in repeats(results, point) {
        let rates = rates(&run);
        for (second, ms, _) in run.latency_by_second {
            if let Some(rate) = rates.get(second) {
                dots.push(Datum::at(*rate, ms));
            }
        }
        let has_loss = run.network.dropped > Some(0);
        min_rto = if has_loss { run.timers_ms.min } else { None };
    }
    // Dots that would cover each other are drawn once.
    let max_rate = dots.iter().map(|dot| dot.x).fold(1.0, f64::max);
    let mut cells = BTreeMap::new();
    for dot in dots {
        let column = (dot.x / max_rate * RESOLUTION as f64) as u32;
        cells.insert((column, dot.y.to_bits()), dot);
    }

    let panel = layout.panel(&point.settings, vec![point]);
    let x = panel.throughput_axis("throughput in that second");
    let y = Axis::new("latency (ms)", Scale::Log);
    let data = |_: &[&Point]| cells.values().copied().collect();
    let mut chart = panel.chart("Latency scatter", Kind::Scatter, [x, y], data);
    chart.rule = min_rto.map(|ms| (ms, format!("minimum RTO, {ms} ms")));
    panel.with_latency_notes(chart)
}
