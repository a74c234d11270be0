//! The CSV files of a report.

use super::{
    chart::Chart,
    corpus::Corpus,
    measures,
    point::{Flaw, Point},
    settings::{COSTS_EDITION, EDITION, Key},
};
use crate::result::{RunStatus, round};

/// `results.csv`: a row for each run.
pub(super) fn of_runs(corpus: &Corpus) -> Vec<u8> {
    let mut table = Table::new();
    let own = ["repeat", "seed", "status"]
        .into_iter()
        .chain(measures::ALL.iter().map(|it| it.column));
    let own = own.chain([
        "outliers_removed",
        "reason",
        "warnings",
        "started_at",
        "folder",
        "flaws",
    ]);
    table.row(keys(corpus).map(Key::column).chain(own.map(str::to_owned)));
    for (point, run) in corpus.runs() {
        let folder = run.folder.strip_prefix(&corpus.home).unwrap_or(&run.folder);
        let identity = [
            run.repeat.to_string(),
            cell(run.seed),
            run.status.to_string(),
        ];
        let flaws: Vec<_> = run.flaws.iter().map(|it| it.code().to_string()).collect();
        let remarks = [
            cell(run.outliers_removed),
            cell(run.reason.as_ref()),
            run.warnings.join(" | "),
            run.started_at.clone(),
            folder.display().to_string(),
            flaws.join(" "),
        ];
        table.row(
            settings(corpus, point)
                .chain(identity)
                .chain(run.values.0.iter().map(|v| cell(*v)))
                .chain(remarks),
        );
    }
    table.finish()
}

/// `summary.csv`: a row for each point, with the mean and the 95% interval of each figure.
pub(super) fn of_points(corpus: &Corpus) -> Vec<u8> {
    let mut table = Table::new();
    let counts = [
        "runs",
        "stalled",
        "failed",
        "interrupted",
        "outliers_removed",
    ]
    .map(str::to_owned);
    let flaws = Flaw::ALL.map(|flaw| flaw.code().to_string());
    let figures = measures::ALL.iter().flat_map(|measure| {
        ["", "_ci95", "_ci95_low", "_ci95_high"].map(|end| format!("{}{end}", measure.column))
    });
    let own = counts.into_iter().chain(flaws).chain(figures);
    table.row(keys(corpus).map(Key::column).chain(own));
    for point in &corpus.points {
        let counts = [
            point.runs.len(),
            point.count(RunStatus::Stalled),
            point.count(RunStatus::Failed),
            point.count(RunStatus::Interrupted),
        ];
        let removed = point
            .runs
            .iter()
            .filter_map(|run| run.outliers_removed)
            .reduce(|a, b| a + b);
        let figures = measures::ALL
            .iter()
            .map(|measure| point.estimate(measure.column));
        let figures = figures.flat_map(|estimate| {
            let (low, high) = estimate.and_then(|it| it.interval()).unzip();
            let margin = estimate.and_then(|it| it.symmetric_margin());
            [estimate.map(|it| it.mean), margin, low, high]
        });
        let cells = counts
            .map(|count| count.to_string())
            .into_iter()
            .chain([cell(removed)])
            .chain(Flaw::ALL.map(|flaw| point.count_flawed(flaw).to_string()));
        table.row(
            settings(corpus, point)
                .chain(cells)
                .chain(figures.map(|it| cell(it.map(round)))),
        );
    }
    table.finish()
}

/// A row for each mark of `chart`.
pub(super) fn of_chart(chart: &Chart) -> Vec<u8> {
    let mut table = Table::new();
    let headings = [
        "series",
        &chart.x.label,
        &chart.y.label,
        "ci95_low",
        "ci95_high",
        "stalled_or_failed",
        "flawed",
    ];
    table.row(headings.map(str::to_owned));
    for series in &chart.series {
        for datum in &series.data {
            let (low, high) = datum
                .interval
                .map(|(low, high)| (round(low), round(high)))
                .unzip();
            let (x, y) = (chart.x.cell(datum.x), chart.y.cell(datum.y));
            table.row([
                series.name.clone(),
                x,
                y,
                cell(low),
                cell(high),
                datum.has_trouble.to_string(),
                datum.is_flawed.to_string(),
            ]);
        }
    }
    table.finish()
}

fn keys(corpus: &Corpus) -> impl Iterator<Item = &Key> {
    let is_edition = |key: &&Key| [EDITION, COSTS_EDITION].contains(&key.name.as_str());
    let edition = corpus.varying.iter().filter(is_edition);
    corpus.points[0].resolved.0.keys().chain(edition)
}

fn settings(corpus: &Corpus, point: &Point) -> impl Iterator<Item = String> {
    keys(corpus).map(|key| {
        point
            .resolved
            .0
            .get(key)
            .map_or_else(|| point.settings.value(key).bare(), |it| it.bare())
    })
}

/// Empty for a value that is not known.
fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

struct Table(csv::Writer<Vec<u8>>);

impl Table {
    fn new() -> Self {
        Self(csv::Writer::from_writer(Vec::new()))
    }

    fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        // A spreadsheet would run such a cell as a formula. No figure here is negative.
        let as_text = |cell: String| match cell.trim_start().starts_with(['=', '+', '-', '@']) {
            true => format!("'{cell}"),
            false => cell,
        };
        let written = self.0.write_record(cells.into_iter().map(as_text));
        written.expect("the rows are equally long, and memory takes them");
    }

    fn finish(self) -> Vec<u8> {
        self.0.into_inner().unwrap_or_default()
    }
}
