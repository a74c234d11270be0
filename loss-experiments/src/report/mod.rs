//! Turns stored results into a page, its figures and their data.

pub(crate) mod chart;
mod checksums;
pub mod compare;
mod costs;
mod dimensions;
mod figures;
mod grouper;
mod headline;
mod key;
mod measures;
mod outliers;
mod output;
mod page;
mod point;
mod ranking;
mod result_set;
mod settings;
pub(crate) mod statistics;
mod tables;

use std::path::{Path, PathBuf};

use checksums::Checksums;
pub(crate) use checksums::Contents;
use itertools::Itertools;
pub use output::Format;
use output::{FileState, figure_path};
pub(crate) use output::{OutputFolder, figure_files};
pub(crate) use page::document;
pub use ranking::Answer;
use result_set::ResultSet;
use serde::Serialize;

use crate::{LabError, files};

const PAGE: &str = "report.html";
pub(crate) const RESULTS: &str = "results.csv";
const SUMMARY: &str = "summary.csv";
const STEPS: &str = "steps.csv";
/// The folder for a report on several folders, under the first, if that has a report of its own.
const JOINT: &str = "joint-report";

/// How a report is made.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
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
    /// The figures' files: svg, and pdf for a paper's column [default: svg]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub format: Vec<Format>,
}

/// What was written, and what it says.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Report {
    /// The sentence that the page opens with.
    pub headline: String,
    /// The page.
    #[serde(serialize_with = "files::lossy")]
    pub report: PathBuf,
    /// A row for each run.
    #[serde(serialize_with = "files::lossy")]
    pub results: PathBuf,
    /// A row for each point.
    #[serde(serialize_with = "files::lossy")]
    pub summary: PathBuf,
    /// The SVG and PDF files, the headline's first. Each has its data beside it, as CSV.
    #[serde(serialize_with = "files::each_lossy")]
    pub figures: Vec<PathBuf>,
    /// How many runs it covers.
    pub runs: usize,
    /// How many distinct combinations of settings they have.
    pub points: usize,
    /// Which did best, for each condition.
    pub answers: Vec<Answer>,
    /// Results that were skipped, are missing, or are kept apart.
    pub warnings: Vec<String>,
}

/// Reports on every result in or under `folders`. It replaces no file of the user's, edited ones
/// included: if one is in the way, it writes nothing.
pub fn write(folders: &[PathBuf], options: &ReportOptions) -> Result<Report, LabError> {
    let mut results = ResultSet::load(folders, options.filter_outliers)?;
    let contents = if results.is_joint {
        Contents::JointReport
    } else {
        Contents::Report
    };
    let out = match &options.out {
        Some(out) => out.clone(),
        None if results.is_joint => joint_folder(&results.root)?,
        None => results.root.clone(),
    };
    let rankings = ranking::all(&results);
    let headline = headline::of(&rankings);
    let lead = headline.subject;
    let lead = lead.and_then(|(metric, point)| figures::headline(&results, metric.column, point));
    let sections = figures::all(&results);
    let formats = match &options.format[..] {
        [] => vec![Format::Svg],
        named => named.iter().copied().unique().collect(),
    };
    let title = options.title.as_deref().or(results.title.as_deref());
    let title = title.filter(|text| !text.trim().is_empty());
    let title = title.unwrap_or("transport-lab report");
    let page = page::Page {
        title,
        headline: &headline.sentence,
        lead: lead.as_ref(),
        results: &results,
        rankings: &rankings,
        sections: &sections,
        formats: &formats,
    };
    let page = page.render();

    let charts = || lead.iter().chain(sections.iter().flat_map(|it| &it.charts));
    let mut files = figure_files(charts(), &formats)?;
    files.insert(RESULTS.to_owned(), tables::of_runs(&results));
    files.insert(SUMMARY.to_owned(), tables::of_points(&results));
    files.extend(tables::of_steps(&results).map(|table| (STEPS.to_owned(), table)));
    files.insert(PAGE.to_owned(), page.0.into_bytes());
    let moved_aside = output_folder(&out, contents).write(&files)?;
    let answers = rankings.iter().map(ranking::Ranking::answer).collect();
    let headline = headline.sentence;
    if let Some(warning) = moved_aside {
        results.warnings.push(warning);
    }
    Ok(Report {
        headline,
        report: out.join(PAGE),
        results: out.join(RESULTS),
        summary: out.join(SUMMARY),
        figures: charts()
            .cartesian_product(&formats)
            .map(|(chart, format)| out.join(figure_path(chart, format.as_str())))
            .collect(),
        runs: results.runs().count(),
        points: results.points.len(),
        answers,
        warnings: results.warnings,
    })
}

/// Refuses a folder in which a file of the user's is in a report's way.
pub fn check_folder(folder: &Path) -> Result<(), LabError> {
    output_folder(folder, Contents::Report).check(&[PAGE, RESULTS, SUMMARY])
}

fn output_folder(path: &Path, contents: Contents) -> OutputFolder<'_> {
    OutputFolder {
        path,
        contents,
        recognises: is_report_file,
        optional: &[STEPS],
    }
}

fn is_report_file(name: &str, text: &str) -> bool {
    let header = text.lines().next().unwrap_or_default();
    match name {
        PAGE => text.contains(r#"<h2 id="ranking">Which should I use?</h2>"#),
        RESULTS => header.contains(",repeat,seed,status,throughput_tps,"),
        SUMMARY => header.contains(",runs,stalled,failed,interrupted,outliers_removed,"),
        _ => false,
    }
}

fn joint_folder(root: &Path) -> Result<PathBuf, LabError> {
    let folder = output_folder(root, Contents::JointReport);
    Ok(match folder.state_of(PAGE, &Checksums::read(root)?) {
        FileState::Absent | FileState::Unchanged(Contents::JointReport) => root.to_owned(),
        _ => root.join(JOINT),
    })
}
