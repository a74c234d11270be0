//! `transport-lab compare`.

use std::path::PathBuf;

use itertools::Itertools;
use loss_experiments::{
    LabError,
    report::compare::{self, CompareOptions, Comparison, Metric, Row, Verdict},
};

use crate::{
    exit::Exit,
    output::{self, figure},
};

/// Says whether a change made things better or worse, as a Markdown table
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab sweep --system mine.toml --loss 0,1% --seed 1 --repeats 5 --label main --out base
  transport-lab sweep --system mine.toml --loss 0,1% --seed 1 --repeats 5 --label patch --out new
  transport-lab compare base new --metric p99 --threshold 10%

Exit status: 0 nothing is worse; 1 something is; 2 nothing can be compared")]
pub struct Args {
    /// The results from before the change: a sweep, a run, or a folder of those
    base: PathBuf,
    /// The results from after it
    new: PathBuf,
    #[command(flatten)]
    options: CompareOptions,
}

pub fn execute(args: &Args, json: bool) -> Result<Exit, LabError> {
    let comparison = compare::compare(&args.base, &args.new, &args.options)?;
    output::show(json, &comparison, || markdown(&comparison))?;
    let is_worse = comparison
        .rows
        .iter()
        .any(|it| it.verdict == Verdict::Worse);
    Ok(if is_worse { Exit::FAILED } else { Exit::DONE })
}

fn markdown(comparison: &Comparison) -> String {
    let counts = comparison.rows.iter().counts_by(|row| row.verdict);
    let order = [
        Verdict::Worse,
        Verdict::Better,
        Verdict::Undecided,
        Verdict::Same,
    ];
    let count = |verdict: &Verdict| Some(format!("{} {verdict}", counts.get(verdict)?));
    let mut text = format!(
        "{} against {}, at a threshold of {}%: **{}**\n\n",
        code(&comparison.new),
        code(&comparison.base),
        comparison.threshold_percent,
        order.iter().filter_map(count).join(", ")
    );
    let heading = [
        "Point", "Metric", "Base", "New", "Change", "Interval", "Verdict",
    ];
    let rule = [":--", ":--", "--:", "--:", "--:", "--:", ":--"];
    let mut rows = vec![output::row(&heading), output::row(&rule)];
    rows.extend(comparison.rows.iter().map(cells));
    for row in &mut rows {
        for cell in &mut *row {
            cell.insert_str(0, "| ");
        }
        row.push("|".to_owned());
    }
    text += &output::table(&rows, usize::MAX).replace("  |", " |");
    if !comparison.warnings.is_empty() {
        text += "\n";
    }
    for warning in &comparison.warnings {
        text += &format!("- {}\n", code(warning));
    }
    text
}

fn cells(row: &Row) -> Vec<String> {
    let unit = if row.metric == Metric::Throughput {
        "/s"
    } else {
        " ms"
    };
    let with_unit = |value: Option<f64>| figure(value) + value.map_or("", |_| unit);
    let interval = |(low, high)| format!("{low:+.1} to {high:+.1}%");
    let mut verdict = match row.verdict {
        Verdict::Worse => "**worse**".to_owned(),
        other => other.to_string(),
    };
    if let Some(reason) = &row.reason {
        verdict += &format!(" ({reason})");
    }
    vec![
        code(&row.point).replace('|', "\\|"),
        row.metric.to_string(),
        with_unit(row.base),
        with_unit(row.new),
        row.change_percent
            .map_or("-".to_owned(), |it| format!("{it:+.1}%")),
        row.interval_percent.map_or("-".to_owned(), interval),
        verdict,
    ]
}

/// A code span, in which a user's text is no markup, link or mention.
fn code(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}
