//! Throughput and latency over each setting that varies, and against each other.

use std::collections::BTreeSet;

use super::{
    Section,
    series::{Layout, datum},
};
use crate::report::{
    chart::{Axis, Kind, Scale},
    corpus::Corpus,
    measures::{MEAN, P50, P99, THROUGHPUT},
    point::Point,
    settings::{Key, Role, Value},
};

const RATE_LABEL: &str = "throughput (requests/s)";
const LATENCIES: [(&str, &str); 3] = [(P99, "p99"), (P50, "median"), (MEAN, "mean")];

/// Over each setting that is a choice, or each that is not.
pub(super) fn over_each(corpus: &Corpus, is_choice: bool) -> Vec<Section> {
    let keys = corpus
        .varying
        .iter()
        .filter(|key| (key.role() == Role::Choice) == is_choice);
    keys.map(|key| over(corpus, key)).collect()
}

fn values(points: &[&Point], key: &Key) -> Vec<Value> {
    points
        .iter()
        .map(|point| point.settings.value(key))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

fn over(corpus: &Corpus, key: &Key) -> Section {
    let (layout, flag) = (Layout::new(corpus, Some(key)), key.flag());
    let (panels, count) = layout.panels(|points| values(points, key).len() > 1);
    let explanation = "Means across repeats, with 95% intervals.";
    let mut section = Section::new(format!("Over {flag}"), explanation, count);
    section.is_in_pairs = true;
    // The ranking has the other figures of a choice.
    let latencies = &LATENCIES[..if key.role() == Role::Choice { 1 } else { 3 }];
    for panel in panels {
        let values = values(&panel.points, key);
        let (x, kind) = axis(key, &values);
        let x_of = |point: &Point| {
            let value = point.settings.value(key);
            let step = values.binary_search(&value).unwrap_or(0) as f64;
            value
                .number
                .filter(|_| !matches!(x.scale, Scale::Steps(_)))
                .unwrap_or(step)
        };
        let series = |column| {
            layout.series(&panel.points, |points| {
                let mut data: Vec<_> = points
                    .iter()
                    .filter_map(|one| datum(one, x_of(one), column))
                    .collect();
                data.sort_by(|a, b| a.x.total_cmp(&b.x));
                data
            })
        };
        let axes = [x.clone(), Axis::new(RATE_LABEL, Scale::Linear)];
        section.charts.push(panel.chart(
            &format!("Throughput over {flag}"),
            kind,
            axes,
            series(THROUGHPUT),
        ));
        for (column, name) in latencies {
            let axes = [
                x.clone(),
                Axis::new(format!("{name} latency (ms)"), Scale::Either),
            ];
            let title = format!("Latency over {flag}: {name}");
            section
                .charts
                .push(panel.latency_chart(&title, kind, axes, series(column)));
        }
    }
    section
}

/// To scale if the values leave room for that, else in even steps, as for a doubling loss.
fn axis(key: &Key, values: &[Value]) -> (Axis, Kind) {
    let steps = Scale::Steps(values.iter().map(|value| value.or_none(key)).collect());
    let Some(numbers) = values
        .iter()
        .map(|value| value.number)
        .collect::<Option<Vec<_>>>()
    else {
        return (Axis::new(key.with_unit(), steps), Kind::Dots);
    };
    let gap = numbers
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .fold(f64::MAX, f64::min);
    let axis = match numbers.len() {
        13.. => Axis::new(
            key.with_unit(),
            if numbers[0] > 0.0 {
                Scale::Either
            } else {
                Scale::Linear
            },
        ),
        count if 10.0 * gap >= numbers[count - 1] - numbers[0] => {
            Axis::new(key.with_unit(), Scale::Marked(numbers))
        }
        _ => Axis::new(format!("{}, in even steps", key.with_unit()), steps),
    };
    (axis, Kind::Lines)
}

/// A line follows the load, if that varies.
pub(super) fn latency_against_throughput(corpus: &Corpus) -> Option<Section> {
    let has_numbers = |key: &&Key| {
        corpus
            .points
            .iter()
            .all(|point| point.settings.value(key).number.is_some())
    };
    let numeric: Vec<_> = corpus.varying.iter().filter(has_numbers).collect();
    let along = numeric
        .iter()
        .rfind(|key| key.is_load())
        .or(numeric.first())
        .copied();
    let layout = Layout::new(corpus, along);
    let (panels, count) = layout.panels(|_| true);
    let explanation = along.map_or("A mark for each point.".to_owned(), |key| {
        format!("Each line follows {}.", key.flag())
    });
    let mut section = Section::new("Latency against throughput", &explanation, count);
    section.is_in_pairs = true;
    for panel in panels {
        for (column, name) in &LATENCIES[..2] {
            let series = layout.series(&panel.points, |points| {
                points
                    .iter()
                    .filter_map(|one| datum(one, one.estimate(THROUGHPUT)?.mean, column))
                    .collect()
            });
            let axes = [
                Axis::new(RATE_LABEL, Scale::Linear),
                Axis::new(format!("{name} latency (ms)"), Scale::Either),
            ];
            let title = format!("Latency against throughput: {name}");
            let mut chart = panel.latency_chart(
                &title,
                if along.is_some() {
                    Kind::Lines
                } else {
                    Kind::Dots
                },
                axes,
                series,
            );
            chart
                .subtitle
                .extend(along.map(|key| format!("; along {}", key.flag())));
            section.charts.push(chart);
        }
    }
    Some(section)
}
