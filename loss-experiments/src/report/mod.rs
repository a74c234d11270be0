//! From stored results to a page, its figures and their data.

mod chart;
mod corpus;
mod dimensions;
mod figures;
mod measures;
mod numbers;
mod outliers;
mod page;
mod ranking;
mod settings;
mod signatures;
mod statistics;
mod tables;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use corpus::Corpus;
pub use numbers::{counted, figure, grouped};
use serde::Serialize;
pub(crate) use signatures::plot_signatures;

use crate::{LabError, files};

/// How a report is made.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct ReportOptions {
    /// The folder for the report [default: the first of those read]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Its heading [default: the experiment's title]
    #[arg(long, value_name = "TEXT")]
    pub title: Option<String>,
    /// Drops latencies beyond 1.5 IQR in lossless runs, as von Seck's thesis does
    #[arg(long)]
    pub filter_outliers: bool,
}

/// What was written, and what it says.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The page.
    pub report: PathBuf,
    /// A row for each run.
    pub results: PathBuf,
    /// A row for each point.
    pub summary: PathBuf,
    /// Each has its data beside it, as CSV.
    pub figures: Vec<PathBuf>,
    /// How many runs it covers.
    pub runs: usize,
    /// How many different settings they have.
    pub points: usize,
    /// Which did best, for each condition.
    pub answers: Vec<Answer>,
    /// Results that were skipped or are missing.
    pub warnings: Vec<String>,
}

/// The outcome of one ranking.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The settings that its candidates share; empty if all runs do.
    pub condition: String,
    /// The winner, or all that tie for first place.
    pub best: Vec<String>,
    /// The same in words.
    pub verdict: String,
}

/// Reports on every result in or under `folders`.
pub fn write(folders: &[PathBuf], options: &ReportOptions) -> Result<Report, LabError> {
    let corpus = Corpus::load(folders, options.filter_outliers)?;
    let out = options.out.as_ref().unwrap_or(&corpus.home);
    let (rankings, sections) = (ranking::all(&corpus), figures::all(&corpus));
    let figures = write_figures(out, sections.iter().flat_map(|section| &section.charts))?;
    let [report, results, summary] =
        ["report.html", "results.csv", "summary.csv"].map(|name| out.join(name));
    files::replace(&results, &tables::of_runs(&corpus))?;
    files::replace(&summary, &tables::of_points(&corpus))?;
    let title = options
        .title
        .as_ref()
        .or(corpus.title.as_ref())
        .map_or("transport-lab report", |it| it);
    files::replace(
        &report,
        page::of(title, &corpus, &rankings, &sections).0.as_bytes(),
    )?;
    Ok(Report {
        report,
        results,
        summary,
        figures,
        runs: corpus.runs().count(),
        points: corpus.points.len(),
        answers: rankings.iter().map(ranking::Ranking::answer).collect(),
        warnings: corpus.warnings,
    })
}

fn write_figures<'a>(
    out: &Path,
    charts: impl Iterator<Item = &'a chart::Chart>,
) -> Result<Vec<PathBuf>, LabError> {
    let (folder, mut figures) = (out.join("figures"), Vec::new());
    fs::create_dir_all(&folder).map_err(|error| files::cannot_write(&folder, &error))?;
    for chart in charts {
        let path = folder.join(&chart.name).with_extension("svg");
        files::replace(&path, chart.to_svg().0.as_bytes())?;
        files::replace(&path.with_extension("csv"), &tables::of_chart(chart))?;
        figures.push(path);
    }
    remove_outdated(&folder, &figures);
    Ok(figures)
}

/// An earlier report's figures would pass for this one's. The user's own files stay.
fn remove_outdated(folder: &Path, current: &[PathBuf]) {
    let current: BTreeSet<_> = current.iter().collect();
    let is_outdated = |path: &PathBuf| {
        let is_named_here = |svg: String| svg.contains(&format!("data-figure=\"{}\"", stem(path)));
        !current.contains(path)
            && path.extension().is_some_and(|it| it == "svg")
            && fs::read_to_string(path).is_ok_and(is_named_here)
    };
    let paths = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    for path in paths.filter(is_outdated) {
        let _ = fs::remove_file(&path).and(fs::remove_file(path.with_extension("csv")));
    }
}

fn stem(path: &Path) -> String {
    path.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}
