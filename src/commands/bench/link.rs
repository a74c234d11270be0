//! `transport-lab bench link`.

use loss_experiments::{
    LabError,
    bench::link::{self, LinkConfig, LinkResult, Row},
};

use crate::{
    Exit, commands,
    output::{self, figure},
    summary,
};

/// iperf3 and ping across the lab network, beside what it was told
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab bench link --loss 1% --delay 10ms --bandwidth 100mbit
  transport-lab bench link --network wan-aws --from r2 --to r3")]
pub struct Args {
    #[command(flatten)]
    config: LinkConfig,
}

pub fn execute(Args { config }: &Args, json: bool) -> Result<Exit, LabError> {
    let (launcher, interrupt) = (commands::launcher()?, commands::interrupt()?);
    let result = super::with_progress(|tell| link::measure(config, &launcher, &interrupt, tell))?;
    output::show(json, &result, || {
        let network = summary::network(&result.config);
        format!(
            "from {} to {} on {network}\n\n{}",
            config.from,
            config.to,
            table(&result)
        )
    })?;
    if !result.interrupted && result.rows.iter().any(|row| row.measured.is_none()) {
        return Ok(Exit::FAILED);
    }
    Ok(Exit::done_unless(result.interrupted))
}

fn table(result: &LinkResult) -> String {
    let cells = |row: &Row| {
        let with_unit = |value: f64| format!("{} {}", figure(Some(value)), row.unit);
        let verdict = row.tolerance.zip(row.agrees).map(|(tolerance, agrees)| {
            format!(
                "{} {}",
                if agrees { "within" } else { "NOT within" },
                with_unit(tolerance)
            )
        });
        vec![
            row.quantity.to_owned(),
            row.configured.map_or("unlimited".to_owned(), with_unit),
            row.measured.map_or("-".to_owned(), with_unit),
            verdict.unwrap_or_default(),
            row.method.clone(),
        ]
    };
    let heading = ["", "configured", "measured", "", "by"]
        .map(String::from)
        .into();
    let rows: Vec<_> = [heading]
        .into_iter()
        .chain(result.rows.iter().map(cells))
        .collect();
    output::table(&rows, usize::MAX) + &output::warnings(&result.warnings)
}
