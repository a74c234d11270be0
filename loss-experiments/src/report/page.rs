//! `report.html`: one page that needs no network and runs no script.

use std::collections::BTreeMap;

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    chart::Chart,
    figures::Section,
    measures::{FLOOR, P50, THROUGHPUT},
    output::{Format, figure_path},
    point::{BAD_ENDINGS, Point, flaw_codes},
    ranking::{Metric, Ranking},
    result_set::ResultSet,
    settings::printable,
    statistics::Estimate,
};
use crate::{
    files::file_name,
    numbers::{counted, figure},
    result::{RunStatus, StepResult},
};

/// The most rankings, rows or items in one list. The CSV files have all.
const MAX_ITEMS: usize = 100;

pub(super) struct Page<'a> {
    pub title: &'a str,
    pub headline: &'a str,
    /// The chart that shows the headline.
    pub lead: Option<&'a Chart>,
    pub results: &'a ResultSet,
    pub rankings: &'a [Ranking<'a>],
    pub sections: &'a [Section],
    pub formats: &'a [Format],
}

impl Page<'_> {
    pub fn render(&self) -> Markup {
        let body = html! {
            p.headline { (self.headline) }
            @if let Some(chart) = self.lead { .charts { (self.figure(chart)) } }
            (overview(self.results, self.sections))
            h2 #ranking { "Which should I use?" }
            (all_rankings(self.rankings))
            (stalls_and_warnings(self.results))
            @for section in self.sections { (self.charts(section)) }
            (method(self.results))
        };
        document(self.title, &body)
    }

    fn charts(&self, section: &Section) -> Markup {
        html! {
            h2 id=(file_name(&section.heading)) { (section.heading) }
            p.faint { (section.explanation) }
            .charts.pairs[section.has_two_columns] {
                @for chart in &section.charts { (self.figure(chart)) }
            }
        }
    }

    fn figure(&self, chart: &Chart) -> Markup {
        html! {
            figure {
                (chart.to_svg())
                figcaption {
                    @for format in self.formats {
                        a href=(figure_path(chart, format.as_str())) { (format.as_str().to_uppercase()) } " · "
                    }
                    a href=(figure_path(chart, "csv")) { "CSV" }
                }
            }
        }
    }
}

/// A whole page, with `title` as its heading.
pub(crate) fn document(title: &str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                link rel="icon" href="data:,";
                title { (printable(title)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (printable(title)) }
                (body)
            }
        }
    }
}

fn overview(results: &ResultSet, sections: &[Section]) -> Markup {
    let runs = || results.runs().map(|(_, run)| run);
    let mut troubles = Vec::new();
    for status in BAD_ENDINGS {
        let count = runs().filter(|run| run.status == status).count();
        if count > 0 {
            troubles.push(format!("{} {status}", counted(count, "run")));
        }
    }
    let warned = runs().filter(|run| !run.warnings.is_empty()).count();
    if warned > 0 {
        troubles.push(format!("{} with warnings", counted(warned, "run")));
    }
    let simulated = results.runs().filter(|(it, _)| it.is_simulated).count();
    html! {
        p.faint {
            (counted(results.runs().count(), "run")) " at " (counted(results.points.len(), "point")) ". "
            @if results.points.iter().any(|point| point.rate.is_none()) {
                "Closed-loop latency understates stalls, since a waiting client sends no more (coordinated omission)."
            }
        }
        nav {
            @for section in sections { a href={ "#" (file_name(&section.heading)) } { (section.heading) } }
            a href="#method" { "Settings and method" }
        }
        @if !troubles.is_empty() {
            p.alert { (troubles.join(", ")) ": " a href="#warnings" { "see why" } "." }
        }
        @if simulated > 0 {
            p.alert { (counted(simulated, "run")) @if simulated == 1 { " is" } @else { " are" } " simulated, in virtual time." }
        }
        @if results.filters_outliers {
            p.alert { "Outliers are filtered: lossless runs leave out latencies beyond 1.5 IQR from the quartiles." }
        }
        @for warning in results.warnings.iter().take(MAX_ITEMS) { p.alert { (printable(warning)) } }
    }
}

fn left_out(count: usize, thing: &str) -> Markup {
    html! { @if count > MAX_ITEMS { p.faint { "The CSV files have " (counted(count - MAX_ITEMS, thing)) " more." } } }
}

fn all_rankings(rankings: &[Ranking<'_>]) -> Markup {
    html! {
        .rankings {
            @for ranking in rankings.iter().take(MAX_ITEMS) {
                section {
                    @if !ranking.condition.is_empty() { h3 { (ranking.condition) } }
                    p { (ranking.verdict()) }
                    .scrolls { (ranking_table(ranking)) }
                    (left_out(ranking.entries.len(), "point"))
                }
            }
        }
        (left_out(rankings.len(), "condition"))
    }
}

fn ranking_table(ranking: &Ranking<'_>) -> Markup {
    let at_place = ranking.entries.iter().counts_by(|entry| entry.place);
    // The median has a column of its own.
    let tail = if ranking.tail == Metric::MEDIAN {
        Metric::P99
    } else {
        ranking.tail
    };
    let has_floor = ranking
        .entries
        .iter()
        .any(|it| it.point.estimate(FLOOR).is_some());
    let runs = || ranking.entries.iter().flat_map(|it| &it.point.runs);
    let has_steps = runs().any(|run| !run.steps.is_empty());
    let has_bottleneck = runs().any(|run| run.bottleneck.is_some());
    let unit = ranking.throughput_unit();
    let (initial, rest) = unit.split_at(1);
    html! {
        table {
            tr {
                th { @if ranking.metric == Metric::THROUGHPUT { "Place" } @else { "By " (ranking.metric.name) } } th {}
                th.number { (initial.to_uppercase()) (rest) } th.number { "Median, ms" } th.number { (tail.name) ", ms" }
                @if has_floor { th.number { "Floor, ms" } }
                @if has_bottleneck { th { "Bottleneck" } }
                @if has_steps { th { "Steps, median ms" } }
                th { "Runs" }
            }
            @for entry in ranking.entries.iter().take(MAX_ITEMS) {
                tr.best[entry.place == Some(1)] {
                    td { @if let Some(place) = entry.place { (place) @if at_place[&entry.place] > 1 { "\u{a0}(tie)" } } @else { "–" } }
                    td { (entry.name) }
                    @for column in [THROUGHPUT, P50, tail.column] { td.number { (with_margin(entry.point.estimate(column))) } }
                    @if has_floor {
                        td.number { (figure(entry.point.estimate(FLOOR).map(|it| it.mean))) }
                    }
                    @if has_bottleneck { td { (entry.point.runs.iter().filter_map(|run| run.bottleneck).unique().join(", ")) } }
                    @if has_steps { td { (step_medians(entry.point)) } }
                    td {
                        (entry.point.runs.len())
                        @for flaw in flaw_codes() {
                            @if entry.point.count_flawed(flaw) > 0 { span.trouble { ", " (entry.point.count_flawed(flaw)) "\u{a0}" (flaw) } }
                        }
                        @for status in BAD_ENDINGS {
                            @if entry.point.count(status) > 0 { span.trouble { ", " (entry.point.count(status)) "\u{a0}" (status) } }
                        }
                    }
                }
            }
        }
    }
}

/// Such as `block 120, vote 45.2`.
fn step_medians(point: &Point) -> String {
    let median = |(index, step): (usize, &StepResult)| {
        let medians = point
            .runs
            .iter()
            .filter_map(|run| run.steps.get(index)?.p50_ms);
        let mean = Estimate::of(medians).map(|it| it.mean);
        format!("{} {}", printable(&step.name), figure(mean))
    };
    let steps = point
        .runs
        .iter()
        .map(|run| &run.steps)
        .find(|it| !it.is_empty());
    steps
        .into_iter()
        .flatten()
        .enumerate()
        .map(median)
        .join(", ")
}

fn with_margin(estimate: Option<Estimate>) -> Markup {
    html! {
        (figure(estimate.map(|it| it.mean)))
        @if let Some(margin) = estimate.and_then(|it| it.symmetric_margin()) {
            span.faint { " ± " (figure(Some(margin))) }
        } @else if let Some((_, high)) = estimate.and_then(|it| it.interval()) {
            span.faint { " (up to " (figure(Some(high))) ")" }
        }
    }
}

fn stalls_and_warnings(results: &ResultSet) -> Markup {
    let mut ended_badly = Vec::new();
    let mut kinds = BTreeMap::new();
    for (point, run) in results.runs() {
        if run.status != RunStatus::Ok {
            ended_badly.push((point, run));
        }
        for warning in &run.warnings {
            // Warnings that differ only in their numbers are listed once.
            let kind = warning.replace(|c: char| c.is_ascii_digit() || c == '.', "");
            kinds.entry(kind).or_insert((0, point, warning)).0 += 1;
        }
    }
    html! {
        @if !ended_badly.is_empty() || !kinds.is_empty() {
            h2 #warnings { "Stalls and warnings" }
            ul {
                @for (point, run) in ended_badly.iter().take(MAX_ITEMS) {
                    li {
                        strong.trouble { (run.status) } " " (point.settings.label()) " (repeat " (run.repeat) "): "
                        (printable(run.reason.as_deref().unwrap_or_default()))
                    }
                }
                @for (count, point, warning) in kinds.values().take(MAX_ITEMS) {
                    li {
                        strong { (counted(*count, "run")) }
                        @if results.points.len() > 1 { @if *count > 1 { ", such as" } @else { "," } " " (point.settings.label()) }
                        ": " (printable(warning))
                    }
                }
            }
            (left_out(ended_badly.len(), "run"))
        }
    }
}

fn method(results: &ResultSet) -> Markup {
    let mut shared = Vec::new();
    for (key, value) in &results.points[0].resolved.0 {
        let mut values = results.points.iter().map(|it| it.resolved.0.get(key));
        if !value.text.is_empty() && values.all(|other| other == Some(value)) {
            shared.push(format!("{} {}", key.flag(), value.text));
        }
    }
    html! {
        h2 #method { "Settings and method" }
        p { "All runs: " (shared.join(", ")) "." }
        @for machine in &results.machines { p { "Measured on " (machine) "." } }
        p {
            "A figure is the mean across repeats, ± its 95% interval by Student's t; for a percentile, the mean of "
            "each run's own. Of an interval that would reach below zero, only the upper end is given. Two tie unless "
            "they differ by over 1% and a t-test tells them apart at 95%: a paired one if their repeats have the same "
            "seeds, else Welch's. A stalled run counts with what it completed, and a failed one not at all. A point with "
            "either is not ranked, nor is one with a flawed run: overloaded, distorted, suspended or unsteady."
        }
        p {
            "Data: " a href="results.csv" { "results.csv" } ", a row a run; " a href="summary.csv" { "summary.csv" } ", a row a point"
            @if results.runs().any(|(_, run)| !run.steps.is_empty()) {
                "; " a href="steps.csv" { "steps.csv" } ", a row for each step of a run. In traffic, a request is a round"
            }
            "."
        }
    }
}
