//! `transport-lab explain`.

use std::path::PathBuf;

use loss_experiments::{
    LabError,
    explain::{self, Explanation, Share},
};

use crate::{
    Exit,
    output::{self, figure},
};

const MAX_LINKS: usize = 10;

/// Says what held up each stall of a run with --trace
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab run --proto sctp --rto S50 --loss 2% --trace --capture --out lossy
  transport-lab explain lossy
  transport-lab explain lossy --json | jq '.stalls[] | select(.cause == \"unknown\")'")]
pub struct Args {
    /// The folder of the run
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// How many of the longest stalls to print; --json has all
    #[arg(long, default_value_t = 10, value_name = "N")]
    top: usize,
}

pub fn execute(args: &Args, json: bool) -> Result<Exit, LabError> {
    let explanation = explain::explain(&args.folder)?;
    output::note_warnings(&explanation.warnings);
    output::show(json, &explanation, || text(&explanation, args.top))?;
    Ok(Exit::DONE)
}

fn text(explanation: &Explanation, top: usize) -> String {
    let Explanation {
        stalls,
        stalled_ms,
        measured_s,
        ..
    } = explanation;
    let (usual, threshold) = (
        figure(explanation.usual_view_ms),
        figure(Some(explanation.threshold_ms)),
    );
    let yardstick =
        format!("A view usually takes {usual} ms, and one of over {threshold} ms is a stall.");
    if stalls.is_empty() {
        return format!("No stall in {measured_s} s. {yardstick}\n");
    }
    let mut longest: Vec<_> = stalls.iter().collect();
    longest.sort_by(|a, b| b.duration_ms.total_cmp(&a.duration_ms));
    let rows = longest.iter().take(top).map(|it| {
        vec![
            format!("{:.3} s", it.start_s),
            it.cause.to_string(),
            it.detail.clone(),
        ]
    });
    let (count, stalled) = (stalls.len(), figure(Some(*stalled_ms)));
    let head =
        format!("Stalls: {count}, for {stalled} ms of {measured_s} s. {yardstick} The longest:\n");

    let cells = |it: &Share| {
        let (time, share) = (
            figure(Some(it.stalled_ms)),
            format!("{:.1}%", 100.0 * it.share),
        );
        vec![
            it.cause.to_string(),
            it.link.clone().unwrap_or("all".to_owned()),
            time,
            share,
        ]
    };
    let shares = explanation
        .by_cause
        .iter()
        .chain(explanation.by_link.iter().take(MAX_LINKS))
        .map(cells);
    let shares: Vec<_> = [["cause", "link", "stalled ms", "share"]
        .map(String::from)
        .into()]
    .into_iter()
    .chain(shares)
    .collect();
    [
        head,
        output::table(&rows.collect::<Vec<_>>(), 3),
        output::table(&shares, 2),
    ]
    .join("\n")
}
