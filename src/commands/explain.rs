//! `transport-lab explain`.

use std::path::PathBuf;

use loss_experiments::{
    LabError,
    explain::{self, Explanation},
};

use crate::{
    exit::Exit,
    output::{self, figure, row},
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
        longest.push(row(&[&start, &stall.cause.to_string(), &stall.detail]));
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
