//! `transport-lab report`.

use std::path::PathBuf;

use loss_experiments::{
    LabError,
    report::{self, Report, ReportOptions},
};

use crate::{exit::Exit, output};

/// More answers than this are left to the page.
const MAX_ANSWERS: usize = 30;

/// Makes a page, figures and tables of stored results
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab report results/quick-*
  transport-lab report results/quick-* --format svg,pdf
  transport-lab report shard-1 shard-2 --out joined
  transport-lab report results --filter-outliers --title 'All that I ran'")]
pub struct Args {
    /// The folders of sweeps or of single runs, or folders of those
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    options: ReportOptions,
}

pub fn execute(args: &Args, json: bool) -> Result<Exit, LabError> {
    let report = report::write(&args.folders, &args.options)?;
    output::note_warnings(&report.warnings);
    output::show(json, &report, || summary(&report))?;
    Ok(Exit::DONE)
}

pub fn summary(report: &Report) -> String {
    let answers = report.answers.iter().take(MAX_ANSWERS);
    let rows = Vec::from_iter(answers.map(|it| output::row(&[&it.condition, &it.verdict])));
    let table = output::table(&rows, 2);
    let page = report.report.display();
    let headline = &report.headline;
    format!(
        "{headline}\n\n{}\nThe report is {page}\n",
        table.trim_start()
    )
}
