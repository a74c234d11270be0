//! The CSV files of a report.

use itertools::Itertools;

use super::{
    chart::Chart,
    key::{COSTS_EDITION, Key, PROFILE_EDITION},
    measures::COLUMNS,
    point::{BAD_ENDINGS, Point, flaw_codes},
    result_set::ResultSet,
};
use crate::numbers::round;

/// `results.csv`: a row for each run.
pub(super) fn of_runs(results: &ResultSet) -> Vec<u8> {
    let keys = setting_columns(results);
    let mut table = Table::new();
    table.cells(keys.iter().map(|key| key.column()));
    table.cells(["repeat", "seed", "status"]);
    table.cells(COLUMNS.iter());
    table.cells(["outliers_removed", "reason", "warnings"]);
    table.cells(["started_at", "folder", "flaws"]);
    table.end_row();
    for (point, run) in results.runs() {
        let folder = run.folder.strip_prefix(&results.root);
        table.settings(&keys, point);
        table.cell(run.repeat);
        table.optional(run.seed);
        table.cell(run.status);
        for value in &run.values.0 {
            table.optional(*value);
        }
        table.optional(run.outliers_removed);
        table.optional(run.reason.as_ref());
        table.cell(run.warnings.join(" | "));
        table.cell(&run.started_at);
        table.cell(folder.unwrap_or(&run.folder).display());
        table.cell(run.flaws.iter().join(" "));
        table.end_row();
    }
    table.finish()
}

/// `summary.csv`: a row for each point, with the mean and the 95% interval of each figure.
pub(super) fn of_points(results: &ResultSet) -> Vec<u8> {
    let keys = setting_columns(results);
    let mut table = Table::new();
    table.cells(keys.iter().map(|key| key.column()));
    table.cell("runs");
    table.cells(BAD_ENDINGS);
    table.cell("outliers_removed");
    table.cells(flaw_codes());
    for column in COLUMNS.iter() {
        table.cells(["", "_ci95", "_ci95_low", "_ci95_high"].map(|end| format!("{column}{end}")));
    }
    table.end_row();
    for point in &results.points {
        let outliers = point.runs.iter().filter_map(|run| run.outliers_removed);
        table.settings(&keys, point);
        table.cell(point.runs.len());
        table.cells(BAD_ENDINGS.map(|status| point.count(status)));
        table.optional(outliers.reduce(|a, b| a + b));
        table.cells(flaw_codes().map(|flaw| point.count_flawed(flaw)));
        for column in COLUMNS.iter() {
            let estimate = point.estimate(column);
            table.optional(estimate.map(|it| round(it.mean)));
            table.optional(estimate.and_then(|it| it.symmetric_margin()).map(round));
            table.interval(estimate.and_then(|it| it.interval()));
        }
        table.end_row();
    }
    table.finish()
}

/// `steps.csv`: a row for each step of each run of traffic. `None` if there is no such run.
pub(super) fn of_steps(results: &ResultSet) -> Option<Vec<u8>> {
    results.runs().find(|(_, run)| !run.steps.is_empty())?;
    let keys = setting_columns(results);
    let mut table = Table::new();
    table.cells(keys.iter().map(|key| key.column()));
    table.cells([
        "repeat",
        "step",
        "messages",
        "bytes",
        "sent_bytes",
        "p50_ms",
        "p99_ms",
    ]);
    table.end_row();
    for (point, run) in results.runs() {
        for step in &run.steps {
            table.settings(&keys, point);
            table.cell(run.repeat);
            table.cell(&step.name);
            table.cells([step.messages, step.bytes, step.sent_bytes]);
            table.optional(step.p50_ms);
            table.optional(step.p99_ms);
            table.end_row();
        }
    }
    Some(table.finish())
}

pub(super) fn of_chart(chart: &Chart) -> Vec<u8> {
    let mut table = Table::new();
    table.cells(["series", &chart.x.label, &chart.y.label]);
    table.cells(["ci95_low", "ci95_high", "stalled_or_failed", "flawed"]);
    table.end_row();
    for series in &chart.series {
        for datum in &series.data {
            table.cell(&series.name);
            table.cells([chart.x.cell(datum.x), chart.y.cell(datum.y)]);
            table.interval(datum.interval);
            table.cells([datum.ended_badly, datum.is_flawed]);
            table.end_row();
        }
    }
    table.finish()
}

/// Every setting, and an edition if it varies.
fn setting_columns(results: &ResultSet) -> Vec<Key> {
    let is_edition = |key: &&Key| [PROFILE_EDITION, COSTS_EDITION].contains(&key.name());
    let editions = results.varying.iter().filter(is_edition);
    let settings = results.points[0].resolved.0.keys();
    settings.chain(editions).copied().collect()
}

struct Table(csv::Writer<Vec<u8>>);

impl Table {
    fn new() -> Self {
        Self(csv::Writer::from_writer(Vec::new()))
    }

    fn cell(&mut self, value: impl ToString) {
        let mut text = value.to_string();
        // A spreadsheet would run such a cell as a formula. No figure here is negative.
        if text.trim_start().starts_with(['=', '+', '-', '@']) {
            text.insert(0, '\'');
        }
        self.0.write_field(text).expect("it is written to memory");
    }

    fn cells(&mut self, values: impl IntoIterator<Item = impl ToString>) {
        for value in values {
            self.cell(value);
        }
    }

    /// Empty for a value that is not known.
    fn optional(&mut self, value: Option<impl ToString>) {
        self.cell(value.map(|value| value.to_string()).unwrap_or_default());
    }

    fn interval(&mut self, interval: Option<(f64, f64)>) {
        self.optional(interval.map(|(low, _)| round(low)));
        self.optional(interval.map(|(_, high)| round(high)));
    }

    fn settings(&mut self, keys: &[Key], point: &Point) {
        for key in keys {
            let value = point.resolved.0.get(key).or(point.settings.0.get(key));
            self.optional(value.map(|value| value.without_unit()));
        }
    }

    fn end_row(&mut self) {
        let written = self.0.write_record(None::<&str>);
        written.expect("the rows are equally long");
    }

    fn finish(self) -> Vec<u8> {
        self.0.into_inner().expect("it is written to memory")
    }
}
