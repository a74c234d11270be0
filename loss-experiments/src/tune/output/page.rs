//! The report of a search.

use itertools::Itertools;
use maud::{Markup, html};

use crate::{
    numbers::{counted, figure},
    report::{
        chart::{Axis, Chart, Datum, Kind, Scale, Series, Style},
        document,
    },
    tune::{
        outcome::{Figures, Tuned},
        problem::Problem,
    },
};

/// The baseline and the best, seed by seed.
pub(super) fn chart(tuned: &Tuned) -> Option<Chart> {
    let series = |slot, name: &str, figures: &Figures| {
        let known = figures.each_ms.iter().zip(0..);
        Series {
            name: format!("{name}, {}", figures.proto),
            style: Style::distinct(slot),
            data: known
                .filter_map(|(ms, seed)| Some(Datum::at(seed.into(), (*ms)?)))
                .collect(),
        }
    };
    let mut all = vec![series(1, "baseline", &tuned.baseline)];
    if tuned.best != tuned.baseline {
        all.push(series(0, "best", &tuned.best));
    }
    all.retain(|series| !series.data.is_empty());
    let seeds = tuned.seeds.iter().map(ToString::to_string).collect();
    let floor = tuned.baseline.floor_ms.filter(|ms| *ms > 0.0);
    (!tuned.seeds.is_empty() && !all.is_empty()).then(|| Chart {
        name: "tuning".to_owned(),
        title: format!("The {} of each run", tuned.minimize),
        subtitle: String::new(),
        kind: Kind::Dots,
        x: Axis::new("seed", Scale::Steps(seeds)),
        y: Axis::new(format!("{} latency (ms)", tuned.minimize), Scale::Auto),
        series: all,
        rule: floor.map(|ms| (ms, format!("floor of the median, {} ms", figure(Some(ms))))),
    })
}

/// `files` are the names and the texts of the others.
pub(super) fn render(
    problem: &Problem,
    tuned: &Tuned,
    chart: Option<&Chart>,
    files: &[(&str, String)],
) -> Markup {
    let metric = tuned.minimize;
    let unit = problem.config().unit_of_work();
    let body = html! {
        p.headline { (tuned.headline()) }
        @if let Some(chart) = chart { .charts { figure { (chart.to_svg()) } } }
        @for warning in tuned.warnings.iter() { p.alert { (warning) } }
        (table(unit, &[("baseline", &tuned.baseline), ("best", &tuned.best)]))
        @if !tuned.changes.is_empty() {
            h2 { "What each change does" }
            p.faint { "Each row compares the best with the same settings less that change." }
            .scrolls { table {
                tr {
                    th { "Change" } th.number { (metric) " without, ms" } th.number { "With, ms" }
                    th.number { "Gain" } th.number { "Cost in bytes" }
                }
                @for change in &tuned.changes {
                    tr {
                        td { code { (change.setting) } }
                        @for ms in [change.without_ms, change.with_ms] { td.number { (figure(ms)) } }
                        td.number { (change.gain()) } td.number { (change.cost()) }
                    }
                }
            } }
        }
        @if tuned.transports.len() > 1 {
            h2 { "The transports" }
            p.faint { "The best single run of each on the first seed, before pruning. One that was far behind was not searched further." }
            (table(unit, &Vec::from_iter(tuned.transports.iter().map(|it| ("", it)))))
        }
        h2 { "Using it" }
        p { "In the lab, give " code { "run" } " " code { "--proto " (tuned.best.proto) " --rto best.toml" } " in place of your " code { "--rto" } " and " code { "--set" } "." }
        @for (name, text) in files {
            h3 { a href=(name) { (name) } }
            .scrolls { pre { (text) } }
        }
        h2 { "Method" }
        p {
            (counted(tuned.runs, "run")) " of " (problem.config().duration) " in virtual time, starting from the profile "
            (problem.config().transport.rto) ". The search, the pruning and the confirmation each have their own seeds. "
            "A figure is the mean of each run's own. Bytes are those of the impaired links, from the Ethernet header on."
        }
    };
    document("Tuning", &body)
}

fn table(unit: &str, rows: &[(&str, &Figures)]) -> Markup {
    html! {
        .scrolls { table {
            tr {
                th {} th { "Transport" } th.number { "Median, ms" } th.number { "p99, ms" }
                th.number { (unit) "s/s" } th.number { "Bytes a " (unit) } th { "Changes" }
            }
            @for (name, it) in rows {
                tr {
                    td { (name) } td { (it.proto) }
                    @for value in [it.p50_ms, it.p99_ms, it.throughput_tps, it.bytes_per_request] { td.number { (figure(value)) } }
                    td { (it.set.iter().join(", ")) }
                }
            }
        } }
    }
}
