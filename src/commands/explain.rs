//! `transport-lab explain`.

use std::path::PathBuf;

use itertools::Itertools;
use loss_experiments::{
    LabError,
    explain::{self, Explanation},
};

use crate::{
    exit::Exit,
    output::{self, figure, row},
    timeline,
};

const MAX_LINKS: usize = 10;

/// Says where the time above the floor went, and what held up each stall, in a run with --trace
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab run --proto sctp --rto S50 --loss 2% --trace --capture --out lossy
  transport-lab explain lossy
  transport-lab explain lossy --perfetto lossy.json
  transport-lab explain lossy --json | jq '.stalls[] | select(.cause == \"unknown\")'")]
pub struct Args {
    /// The folder of the run
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// How many of the longest stalls to print; --json has all
    #[arg(long, default_value_t = 10, value_name = "N")]
    top: usize,
    /// Writes the trace as a file that ui.perfetto.dev opens
    #[arg(long, value_name = "FILE")]
    perfetto: Option<PathBuf>,
}

pub fn execute(args: &Args, json: bool) -> Result<Exit, LabError> {
    let explanation = explain::explain(&args.folder, args.perfetto.as_deref())?;
    output::note_warnings(&explanation.warnings);
    output::show(json, &explanation, || text(&explanation, args.top))?;
    Ok(Exit::DONE)
}

fn text(explanation: &Explanation, top: usize) -> String {
    let slowest = explanation.slowest.as_ref();
    let slowest = slowest.map(|it| timeline::draw(it, explanation.unit));
    let parts = [excess(explanation), slowest, Some(stalls(explanation, top))];
    parts.into_iter().flatten().join("\n")
}

fn excess(explanation: &Explanation) -> Option<String> {
    let mut text = format!(
        "The mean latency is {} ms above ",
        figure(Some(explanation.excess_ms?))
    );
    text += &match explanation.floor_ms {
        Some(ms) => format!(
            "that of an ideal transport, whose median is {} ms",
            figure(Some(ms))
        ),
        None => "what the links' delay takes".to_owned(),
    };
    let mut rows = vec![row(&["cause", "ms", "share"])];
    for part in &explanation.excess {
        let share = format!("{:.1}%", 100.0 * part.share);
        rows.push(vec![part.cause.to_string(), figure(Some(part.ms)), share]);
    }
    Some(format!("{text}:\n\n{}", output::table(&rows, 1)))
}

fn stalls(explanation: &Explanation, top: usize) -> String {
    let measured_s = explanation.measured_s;
    let definition = format!(
        "A {} usually takes {} ms, and one of over {} ms is a stall.",
        explanation.unit,
        figure(explanation.usual_view_ms),
        figure(Some(explanation.threshold_ms))
    );
    if explanation.stalls.is_empty() {
        return format!("No stall in {measured_s} s. {definition}\n");
    }
    let mut stalls: Vec<_> = explanation.stalls.iter().collect();
    stalls.sort_by(|a, b| b.duration_ms.total_cmp(&a.duration_ms));
    let mut longest = Vec::new();
    for stall in stalls.iter().take(top) {
        let start = format!("{:.3} s", stall.start_s);
        let cause = match stall.recovered_by {
            Some(how) => format!("{}, {how}", stall.cause),
            None => stall.cause.to_string(),
        };
        longest.push(row(&[&start, &cause, &stall.detail]));
    }
    let mut shares = vec![row(&["cause", "link", "stalled ms", "share"])];
    let by_link = explanation.by_link.iter().take(MAX_LINKS);
    for share in explanation.by_cause.iter().chain(by_link) {
        shares.push(vec![
            share.cause.to_string(),
            share.link.clone().unwrap_or("all".to_owned()),
            figure(Some(share.stalled_ms)),
            format!("{:.1}%", 100.0 * share.share),
        ]);
    }
    format!(
        "Stalls: {}, for {} ms of {measured_s} s. {definition} The longest:\n\n{}\n{}",
        stalls.len(),
        figure(Some(explanation.stalled_ms)),
        output::table(&longest, 3),
        output::table(&shares, 2)
    )
}
