//! Decides which charts a report has.

mod axes;
mod distributions;
mod layout;
mod section;
mod stalls;
mod windows;

use std::collections::BTreeSet;

pub(super) use section::Section;

use super::{chart::Chart, point::Point, result_set::ResultSet};

/// Shows `column` around `point`: over a condition, or else over a choice. A point that is alone
/// gets its distribution.
pub(super) fn headline(results: &ResultSet, column: &str, point: &Point) -> Option<Chart> {
    let condition = results.varying.iter().find(|key| !key.is_choice());
    let mut chart = match condition.or(results.varying.first()) {
        Some(key) => axes::around(results, *key, column, point)?,
        None => distributions::cdfs(results).charts.pop()?,
    };
    chart.name = "headline".to_owned();
    chart.series.retain(|series| !series.data.is_empty());
    (!chart.series.is_empty()).then_some(chart)
}

pub(super) fn all(results: &ResultSet) -> Vec<Section> {
    let choices = results.varying.iter().filter(|key| key.is_choice());
    let conditions = results.varying.iter().filter(|key| !key.is_choice());
    let mut sections = Vec::from_iter(conditions.map(|key| axes::over(results, *key)));
    sections.push(axes::latency_against_throughput(results));
    sections.extend(distributions::all(results));
    sections.push(windows::over_time(results));
    sections.push(stalls::worst(results));
    sections.push(axes::by_role(results));
    sections.extend(choices.map(|key| axes::over(results, *key)));

    let mut names = BTreeSet::new();
    for section in &mut sections {
        for chart in &mut section.charts {
            chart.series.retain(|series| !series.data.is_empty());
        }
        section.charts.retain(|chart| !chart.series.is_empty());
        for chart in &mut section.charts {
            let stem = chart.name.clone();
            let mut number = 1;
            while !names.insert(chart.name.clone()) {
                number += 1;
                chart.name = format!("{stem}-{number}");
            }
        }
    }
    sections.retain(|section| !section.charts.is_empty());
    sections
}
