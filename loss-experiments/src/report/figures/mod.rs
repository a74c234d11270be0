//! Which charts a report has.

mod axes;
mod distributions;
mod resources;
mod series;
mod stalls;

use std::collections::BTreeSet;

use super::{
    chart::{Axis, Chart, Kind, Series},
    corpus::Corpus,
    point::Point,
    settings::Settings,
};
use crate::files::file_name;

/// The most panels of one kind. Beyond that nobody reads them, and `summary.csv` has it all.
const MAX_PANELS: usize = 24;

/// Charts under one heading.
pub(super) struct Section {
    pub heading: String,
    pub explanation: String,
    pub charts: Vec<Chart>,
    /// Whether the charts are to stand two abreast.
    pub is_in_pairs: bool,
}

pub(super) fn all(corpus: &Corpus) -> Vec<Section> {
    let mut sections = axes::over_each(corpus, false);
    sections.extend(axes::latency_against_throughput(corpus));
    sections.extend(distributions::all(corpus));
    sections.push(stalls::worst(corpus));
    sections.push(resources::by_role(corpus));
    sections.extend(axes::over_each(corpus, true));
    let mut names = BTreeSet::new();
    for section in &mut sections {
        section
            .charts
            .iter_mut()
            .for_each(|chart| chart.series.retain(|series| !series.data.is_empty()));
        section.charts.retain(|chart| !chart.series.is_empty());
        for chart in &mut section.charts {
            let numbered = (2..).map(|number| format!("{}-{number}", chart.name));
            let mut candidates = [chart.name.clone()].into_iter().chain(numbered);
            chart.name = candidates
                .find(|name| !names.contains(name))
                .unwrap_or_default();
            names.insert(chart.name.clone());
        }
    }
    sections.retain(|section| !section.charts.is_empty());
    sections
}

impl Section {
    /// `panels` is how many there are, of which [`spread`] may have left some out.
    fn new(heading: impl Into<String>, explanation: &str, panels: usize) -> Self {
        let mut explanation = explanation.to_owned();
        if panels > MAX_PANELS {
            explanation += &format!(
                " These are {MAX_PANELS} of {panels} panels; summary.csv has every point."
            );
        }
        Self {
            heading: heading.into(),
            explanation,
            charts: Vec::new(),
            is_in_pairs: false,
        }
    }
}

/// At most [`MAX_PANELS`] of `all`, evenly spread, with the first and the last.
fn spread<T>(all: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> Vec<T> {
    let all = all.into_iter();
    let last = all.len().saturating_sub(1);
    let kept: BTreeSet<_> = (0..MAX_PANELS)
        .map(|step| step * last / (MAX_PANELS - 1))
        .collect();
    all.enumerate()
        .filter(|(index, _)| kept.contains(index))
        .map(|(_, one)| one)
        .collect()
}

/// Some points that share a chart.
struct Panel<'a> {
    corpus: &'a Corpus,
    shared: Settings,
    points: Vec<&'a Point>,
}

impl Panel<'_> {
    fn chart(&self, title: &str, kind: Kind, [x, y]: [Axis; 2], series: Vec<Series>) -> Chart {
        let mut subtitle = self.shared.label();
        let name = file_name(&format!("{title} {subtitle}"));
        if self.points.iter().all(|point| point.is_simulated) {
            subtitle = if subtitle.is_empty() {
                "simulated".to_owned()
            } else {
                subtitle + "; simulated"
            };
        }
        Chart {
            name,
            title: title.to_owned(),
            subtitle,
            kind,
            x,
            y,
            series,
            rule: None,
        }
    }

    /// The same for latencies, which say how they were taken.
    fn latency_chart(
        &self,
        title: &str,
        kind: Kind,
        axes: [Axis; 2],
        series: Vec<Series>,
    ) -> Chart {
        let mut chart = self.chart(title, kind, axes, series);
        let open = self
            .points
            .iter()
            .filter(|point| point.rate.is_some())
            .count();
        let load = match open {
            0 => "closed-loop latency",
            open if open == self.points.len() => "open-loop latency",
            _ => "closed-loop and open-loop latency",
        };
        let filter = if self.corpus.filters_outliers {
            "outliers dropped if lossless"
        } else {
            ""
        };
        let parts = [load, filter, &chart.subtitle]
            .into_iter()
            .filter(|part| !part.is_empty());
        chart.subtitle = parts.collect::<Vec<_>>().join("; ");
        chart
    }
}
