//! From stored results to a page, its figures and their data.

mod chart;
mod checksums;
mod corpus;
mod costs;
mod dimensions;
mod figures;
mod grouper;
mod measures;
mod numbers;
mod outliers;
mod output;
mod page;
mod point;
mod ranking;
mod settings;
mod signatures;
mod statistics;
mod tables;

use std::path::{Path, PathBuf};

use checksums::Contents;
use corpus::Corpus;
pub use numbers::{counted, figure, grouped};
use output::{FIGURES, Files, PAGE, RESULTS, SUMMARY};
use serde::Serialize;
pub(crate) use signatures::{check_signatures_folder, write_signatures};

use crate::{LabError, files};

/// How a report is made.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct ReportOptions {
    /// The folder for the report [default: the first of those read, or joint-report in it if it
    /// has a report of its own]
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
    #[serde(serialize_with = "files::lossy")]
    pub report: PathBuf,
    /// A row for each run.
    #[serde(serialize_with = "files::lossy")]
    pub results: PathBuf,
    /// A row for each point.
    #[serde(serialize_with = "files::lossy")]
    pub summary: PathBuf,
    /// Each has its data beside it, as CSV.
    #[serde(serialize_with = "files::each_lossy")]
    pub figures: Vec<PathBuf>,
    /// How many runs it covers.
    pub runs: usize,
    /// How many different settings they have.
    pub points: usize,
    /// Which did best, for each condition.
    pub answers: Vec<Answer>,
    /// Results that were skipped, are missing, or are kept apart.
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

/// Reports on every result in or under `folders`. It replaces no file of the user's, edited ones
/// included: if one is in the way, it writes nothing.
pub fn write(folders: &[PathBuf], options: &ReportOptions) -> Result<Report, LabError> {
    let corpus = Corpus::load(folders, options.filter_outliers)?;
    let contents = if corpus.is_joint {
        Contents::JointReport
    } else {
        Contents::Report
    };
    let out = match &options.out {
        Some(out) => out.clone(),
        None if corpus.is_joint => output::joint_folder(&corpus.home)?,
        None => corpus.home.clone(),
    };
    let rankings = ranking::all(&corpus);
    let sections = figures::all(&corpus);
    let title = options.title.as_deref().or(corpus.title.as_deref());
    let title = title.filter(|text| !text.trim().is_empty());
    let title = title.unwrap_or("transport-lab report");
    let page = page::of(title, &corpus, &rankings, &sections);

    let charts = || sections.iter().flat_map(|section| &section.charts);
    let mut files = figure_files(charts());
    files.insert(RESULTS.to_owned(), tables::of_runs(&corpus));
    files.insert(SUMMARY.to_owned(), tables::of_points(&corpus));
    files.insert(PAGE.to_owned(), page.0.into_bytes());
    let put_aside = output::write(&out, contents, &files)?;
    Ok(Report {
        report: out.join(PAGE),
        results: out.join(RESULTS),
        summary: out.join(SUMMARY),
        figures: charts()
            .map(|it| out.join(figure_file(it, "svg")))
            .collect(),
        runs: corpus.runs().count(),
        points: corpus.points.len(),
        answers: rankings.iter().map(ranking::Ranking::answer).collect(),
        warnings: corpus.warnings.iter().cloned().chain(put_aside).collect(),
    })
}

/// Refuses a folder in which a file of the user's is in a report's way.
pub(crate) fn check_folder(folder: &Path) -> Result<(), LabError> {
    output::check(folder, Contents::Report, &[PAGE, RESULTS, SUMMARY])
}

fn figure_file(chart: &chart::Chart, extension: &str) -> String {
    format!("{FIGURES}/{}.{extension}", chart.name)
}

fn figure_files<'a>(charts: impl Iterator<Item = &'a chart::Chart>) -> Files {
    let mut files = Files::new();
    for chart in charts {
        files.insert(figure_file(chart, "svg"), chart.to_svg().0.into_bytes());
        files.insert(figure_file(chart, "csv"), tables::of_chart(chart));
    }
    files
}
