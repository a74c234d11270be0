//! Decides which settings become the series of a chart, and which its panels.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::{
    files::file_name,
    report::{
        chart::{Axis, Chart, Datum, Kind, Scale, Series, Style},
        key::Key,
        point::{Point, group_by, throughput_unit},
        result_set::ResultSet,
        settings::{Order, Settings},
    },
};

const MAX_SERIES: usize = 12;

pub(super) struct Layout<'a> {
    results: &'a ResultSet,
    series_keys: Vec<Key>,
    panel_keys: Vec<Key>,
    /// Chosen over the whole report, so that a series looks the same in every chart.
    styles: BTreeMap<Settings, Style>,
}

/// The points that share a chart.
pub(super) struct Panel<'a> {
    layout: &'a Layout<'a>,
    /// The settings that set it apart from other panels.
    label: String,
    pub points: Vec<&'a Point>,
}

impl<'a> Layout<'a> {
    /// For charts that have the setting `x_key`, if any, on an axis. The series are the choices or,
    /// if none is left, one other setting.
    pub fn new(results: &'a ResultSet, x_key: Option<Key>) -> Self {
        let mut series_keys = Vec::new();
        let mut panel_keys = Vec::new();
        for key in results.varying_except(x_key.as_slice()) {
            let is_wanted = series_keys.is_empty() || key.is_choice();
            let with_key = [&series_keys[..], &[key]].concat();
            if is_wanted && group_by(&results.points, &with_key).len() <= MAX_SERIES {
                series_keys.push(key);
            } else {
                panel_keys.push(key);
            }
        }
        let series = Vec::from_iter(group_by(&results.points, &series_keys).into_keys());
        let styles = if series_keys.first().is_none_or(|key| key.is_choice()) {
            distinct_styles(&series)
        } else {
            Vec::from_iter((0..series.len()).map(|index| Style::ordered(index, series.len())))
        };
        Self {
            results,
            series_keys,
            panel_keys,
            styles: series.into_iter().zip(styles).collect(),
        }
    }

    pub fn panels(&self) -> Vec<Panel<'_>> {
        let groups = group_by(&self.results.points, &self.panel_keys).into_iter();
        Vec::from_iter(groups.map(|(shared, points)| self.panel(&shared, points)))
    }

    pub fn panel(&'a self, shared: &Settings, points: Vec<&'a Point>) -> Panel<'a> {
        Panel {
            layout: self,
            label: shared.label(),
            points,
        }
    }
}

impl Panel<'_> {
    /// A chart in which each series has the data that `data` makes of its points.
    pub fn chart(
        &self,
        title: &str,
        kind: Kind,
        [x, y]: [Axis; 2],
        data: impl Fn(&[&Point]) -> Vec<Datum>,
    ) -> Chart {
        let keys = &self.layout.series_keys;
        let mut series = Vec::new();
        for (settings, points) in group_by(self.points.iter().copied(), keys) {
            series.push(Series {
                name: points[0].name(keys),
                style: self.layout.styles[&settings],
                data: data(&points),
            });
        }
        let mut subtitle = self.label.clone();
        if self.points.iter().all(|point| point.is_simulated) {
            subtitle = join_notes(&[&subtitle, "simulated"]);
        }
        Chart {
            name: file_name(&format!("{title} {}", self.label)),
            title: title.to_owned(),
            subtitle,
            kind,
            x,
            y,
            series,
            rule: None,
        }
    }

    pub fn throughput_axis(&self, title: &str) -> Axis {
        let unit = throughput_unit(self.points.iter().copied());
        Axis::new(format!("{title} ({unit})"), Scale::Linear)
    }

    pub fn with_latency_notes(&self, mut chart: Chart) -> Chart {
        let open_loops = self.points.iter().filter(|point| point.rate.is_some());
        let mut notes = vec![match open_loops.count() {
            0 => "closed-loop latency",
            count if count == self.points.len() => "open-loop latency",
            _ => "closed-loop and open-loop latency",
        }];
        if self.layout.results.filters_outliers {
            notes.push("outliers dropped if lossless");
        }
        notes.push(&chart.subtitle);
        chart.subtitle = join_notes(&notes);
        chart
    }
}

pub(super) fn join_notes(notes: &[&str]) -> String {
    notes.iter().filter(|note| !note.is_empty()).join("; ")
}

/// A built-in protocol or profile has the same colour in every report, where that colour is free.
fn distinct_styles(series: &[Settings]) -> Vec<Style> {
    let mut taken = BTreeSet::new();
    let mut slots = Vec::new();
    for settings in series {
        let rank = settings.0.values().find_map(|value| match value.order {
            Order::BuiltIn(rank) => Some(rank),
            _ => None,
        });
        slots.push(rank.filter(|rank| taken.insert(*rank)));
    }
    let mut free = (0..).filter(|slot| !taken.contains(slot));
    let or_free = |slot: Option<usize>| slot.or_else(|| free.next()).map(Style::distinct);
    slots.into_iter().filter_map(or_free).collect()
}

/// The mean of `column` over the repeats of `point`, at `x`.
pub(super) fn datum(point: &Point, x: f64, column: &str) -> Option<Datum> {
    let estimate = point.estimate(column)?;
    Some(Datum {
        x,
        y: estimate.mean,
        interval: estimate.interval(),
        ended_badly: point.ended_badly(),
        is_flawed: point.flaw().is_some(),
    })
}
