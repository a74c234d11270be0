//! The charts of means: over each setting that varies, against each other, and by role.

use itertools::Itertools;

use super::{
    layout::{Layout, Panel, datum},
    section::Section,
};
use crate::{
    config::dimension::RaisesLoad,
    report::{
        chart::{Axis, Chart, Kind, Scale},
        key::Key,
        measures::{MEAN, OF_NODE, P50, P90, P99, ROLES, THROUGHPUT},
        point::Point,
        result_set::ResultSet,
        settings::Value,
    },
};

const LATENCIES: [(&str, &str); 4] = [(P99, "p99"), (P50, "median"), (MEAN, "mean"), (P90, "p90")];
/// The most values that each get a tick of their own.
const MAX_TICKS: usize = 12;

fn latency_axis(name: &str) -> Axis {
    Axis::new(format!("{name} latency (ms)"), Scale::Auto)
}

fn distinct_values(points: &[&Point], key: Key) -> Vec<Value> {
    let values = points.iter().map(|point| point.settings.value(key));
    values.sorted().dedup().collect()
}

pub(super) fn over(results: &ResultSet, key: Key) -> Section {
    let layout = Layout::new(results, Some(key));
    let mut panels = layout.panels();
    panels.retain(|panel| distinct_values(&panel.points, key).len() > 1);
    let heading = format!("Over {}", key.flag());
    let explanation = "Means across repeats, with 95% intervals.";
    // The ranking has the other figures of a choice.
    let columns = &[THROUGHPUT, P99, P50, MEAN][..if key.is_choice() { 2 } else { 4 }];
    let charts =
        |panel: &Panel<'_>| Vec::from_iter(columns.iter().map(|it| chart_over(panel, key, it)));
    Section::new(&heading, explanation, &panels, charts).in_two_columns()
}

/// The chart of `column` over `key` that has `point` in it.
pub(super) fn around(results: &ResultSet, key: Key, column: &str, point: &Point) -> Option<Chart> {
    let layout = Layout::new(results, Some(key));
    let has_point = |panel: &Panel<'_>| panel.points.iter().any(|it| std::ptr::eq(*it, point));
    let panel = layout.panels().into_iter().find(has_point)?;
    Some(chart_over(&panel, key, column))
}

fn chart_over(panel: &Panel<'_>, key: Key, column: &str) -> Chart {
    let values = distinct_values(&panel.points, key);
    let (x, kind) = setting_axis(key, &values);
    let x_of = |point: &Point| {
        let value = point.settings.value(key);
        match (&x.scale, value.number()) {
            (Scale::Steps(_), _) | (_, None) => values.binary_search(&value).unwrap_or(0) as f64,
            (_, Some(number)) => number,
        }
    };
    let chart = |title: String, y| {
        panel.chart(&title, kind, [x.clone(), y], |points| {
            let data = points.iter().filter_map(|it| datum(it, x_of(it), column));
            data.sorted_by(|a, b| a.x.total_cmp(&b.x)).collect()
        })
    };
    match LATENCIES.into_iter().find(|(known, _)| *known == column) {
        Some((_, name)) => {
            let title = format!("Latency over {}: {name}", key.flag());
            panel.with_latency_notes(chart(title, latency_axis(name)))
        }
        None => {
            let title = format!("Throughput over {}", key.flag());
            chart(title, panel.throughput_axis("throughput"))
        }
    }
}

/// To scale if the values leave room for that, and otherwise in even steps, as for a doubling loss.
fn setting_axis(key: Key, values: &[Value]) -> (Axis, Kind) {
    let label = key.axis_label();
    let steps = Scale::Steps(values.iter().map(|value| value.tick_label(key)).collect());
    let numbers: Option<Vec<_>> = values.iter().map(|value| value.number()).collect();
    let Some(numbers) = numbers else {
        return (Axis::new(label, steps), Kind::Dots);
    };
    let gaps = numbers.windows(2).map(|pair| pair[1] - pair[0]);
    let min_gap = gaps.fold(f64::MAX, f64::min);
    let axis = if numbers.len() > MAX_TICKS && numbers[0] > 0.0 {
        Axis::new(label, Scale::Auto)
    } else if numbers.len() > MAX_TICKS {
        Axis::new(label, Scale::Linear)
    } else if 10.0 * min_gap >= numbers[numbers.len() - 1] - numbers[0] {
        Axis::new(label, Scale::Marked(numbers))
    } else {
        Axis::new(format!("{label}, in even steps"), steps)
    };
    (axis, Kind::Lines)
}

/// Each line follows the load if that varies, or else another numeric setting.
pub(super) fn latency_against_throughput(results: &ResultSet) -> Section {
    let has_number = |point: &Point, key| point.settings.value(key).number().is_some();
    let mut numeric = results.varying.clone();
    numeric.retain(|key| results.points.iter().all(|point| has_number(point, *key)));
    let is_load = |key: &&Key| key.arg.get::<RaisesLoad>().is_some();
    let along = numeric.iter().rfind(is_load).or(numeric.first()).copied();
    let (kind, explanation) = match along {
        Some(key) => (Kind::Lines, format!("Each line follows {}.", key.flag())),
        None => (Kind::Dots, "A mark for each point.".to_owned()),
    };
    let layout = Layout::new(results, along);
    let heading = "Latency against throughput";
    let section = Section::new(heading, &explanation, &layout.panels(), |panel| {
        [LATENCIES[0], LATENCIES[1]].map(|(column, name)| {
            let axes = [panel.throughput_axis("throughput"), latency_axis(name)];
            let mark = |point: &&Point| datum(point, point.estimate(THROUGHPUT)?.mean, column);
            let data = |points: &[&Point]| points.iter().filter_map(mark).collect();
            let chart = panel.chart(&format!("{heading}: {name}"), kind, axes, data);
            let mut chart = panel.with_latency_notes(chart);
            if let Some(key) = along {
                chart.subtitle += &format!("; along {}", key.flag());
            }
            chart
        })
    });
    section.in_two_columns()
}

const ROLE_NAMES: [&str; ROLES.len()] = ["r0 (leads first)", "other replicas", "clients"];
/// The title of each chart, and the label of its axis.
const CHARTS: [(&str, &str); OF_NODE.len()] = [
    ("CPU by role", "CPU (% of a core)"),
    ("Peak bandwidth by role: sent", "peak sent (Mbit/s)"),
    ("Peak bandwidth by role: received", "peak received (Mbit/s)"),
];

pub(super) fn by_role(results: &ResultSet) -> Section {
    let layout = Layout::new(results, None);
    let panels = layout.panels();
    let explanation = "For one node of each role. A peak is the rate in the node's busiest second.";
    Section::new("CPU and bandwidth", explanation, &panels, |panel| {
        let mut charts = Vec::new();
        for ((title, label), (measure, _)) in CHARTS.into_iter().zip(OF_NODE) {
            let has_clients = panel.points.iter().any(|it| it.unit_of_work == "request");
            let names = &ROLE_NAMES[..ROLES.len() - usize::from(!has_clients)];
            let roles = Scale::Steps(names.iter().map(ToString::to_string).collect());
            let axes = [Axis::new("role", roles), Axis::new(label, Scale::Linear)];
            charts.push(panel.chart(title, Kind::Dots, axes, |points| {
                let mark = |(x, role)| datum(points[0], x as f64, &format!("{role}_{measure}"));
                ROLES.iter().enumerate().filter_map(mark).collect()
            }));
        }
        charts
    })
}
