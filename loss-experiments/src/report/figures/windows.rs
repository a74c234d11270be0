//! The congestion window and the RTT over time.

use std::collections::HashMap;

use itertools::Itertools;

use super::{
    layout::{Layout, Panel, join_notes},
    section::Section,
};
use crate::{
    RunResult,
    explain::{History, Micros},
    report::{
        chart::{Axis, Chart, Datum, Kind, Scale},
        point::Run,
        result_set::ResultSet,
    },
};

/// A report on more points goes by seconds, since each trace takes about a second to read.
const MAX_TRACED_POINTS: usize = 4;
const MAX_VALUES: usize = 600;

struct Curves {
    /// Whose they are.
    links: String,
    /// The window in kilobytes and the RTT in milliseconds, by the second of the run.
    data: [Vec<Datum>; 2],
}

pub(super) fn over_time(results: &ResultSet) -> Section {
    let layout = Layout::new(results, None);
    let explanation = "The first repeat of each, for the link that was held back for longest. Without a \
                       trace, it is the mean of its sender's links in each second.";
    let charts = |panel: &Panel<'_>| charts(results, panel);
    Section::new(
        "Congestion window and RTT",
        explanation,
        &layout.panels(),
        charts,
    )
    .in_two_columns()
}

fn charts(results: &ResultSet, panel: &Panel<'_>) -> [Chart; 2] {
    let mut by_label = HashMap::new();
    for point in &panel.points {
        if let Some(curves) = point.runs.first().and_then(|run| curves(results, run)) {
            by_label.insert(point.settings.label(), curves);
        }
    }
    let titles = [
        (0, "Congestion window over time", "cwnd (kB)"),
        (1, "RTT over time", "smoothed RTT (ms)"),
    ];
    titles.map(|(index, title, axis)| {
        let axes = [
            Axis::new("time (s)", Scale::Linear),
            Axis::new(axis, Scale::Auto),
        ];
        let mut chart = panel.chart(title, Kind::Curve, axes, |points| {
            let found = by_label.get(&points[0].settings.label());
            found.map_or(Vec::new(), |it| thinned(&it.data[index]))
        });
        if let Ok(links) = by_label.values().map(|it| &it.links).all_equal_value() {
            chart.subtitle = join_notes(&[links, &chart.subtitle]);
        }
        chart
    })
}

fn curves(results: &ResultSet, run: &Run) -> Option<Curves> {
    let result = results.reload(run)?;
    let reads_trace = run.is_traced && results.points.len() <= MAX_TRACED_POINTS;
    let traced = reads_trace.then(|| from_trace(run, &result)).flatten();
    traced.or_else(|| by_second(&result))
}

fn from_trace(run: &Run, result: &RunResult) -> Option<Curves> {
    let slowest = result.live_links().next()?;
    let history = History::load(&run.folder, result).ok()?;
    let name = format!("{}->{}", slowest.from, slowest.to);
    let mut links = history.links.iter();
    let (_, link) = links.find(|(ends, _)| history.link_name(**ends) == name)?;
    // Bytes to kilobytes, and microseconds to milliseconds.
    let curve = |readings: &[(Micros, u64)]| {
        let measured = readings
            .iter()
            .filter(|(at, _)| (0..=(result.measured_s * 1e6) as Micros).contains(at));
        Vec::from_iter(measured.map(|(at, value)| Datum::at(*at as f64 / 1e6, *value as f64 / 1e3)))
    };
    Some(Curves {
        links: name,
        data: [curve(&link.cwnd), curve(&link.rtt)],
    })
}

fn by_second(result: &RunResult) -> Option<Curves> {
    let sender = &result.live_links().next()?.from;
    let series = &result
        .nodes
        .iter()
        .find(|node| node.name == *sender)?
        .per_second;
    let curve = |values: &[Option<f64>], unit: f64| {
        let datum = |(value, end): (&Option<f64>, u32)| {
            Some(Datum::at(
                result.measured_s.min(end.into()),
                (*value)? / unit,
            ))
        };
        Vec::from_iter(values.iter().zip(1..).filter_map(datum))
    };
    Some(Curves {
        links: format!("the links of {sender}"),
        data: [curve(&series.cwnd_bytes, 1e3), curve(&series.rtt_ms, 1.0)],
    })
}

/// Keeps the least and the greatest of each stretch, so that a window's falls still show.
fn thinned(data: &[Datum]) -> Vec<Datum> {
    let mut kept = Vec::new();
    for stretch in data.chunks(data.len().div_ceil(MAX_VALUES / 2).max(1)) {
        let by_value = |a: &&Datum, b: &&Datum| a.y.total_cmp(&b.y);
        kept.extend(stretch.iter().min_by(by_value));
        kept.extend(stretch.iter().max_by(by_value));
    }
    kept.sort_by(|a: &Datum, b| a.x.total_cmp(&b.x));
    kept.dedup();
    kept
}
