//! `transport-lab bench link`.

use loss_experiments::{
    LabError,
    bench::link::{self, LinkConfig, LinkResult},
};

use crate::{
    commands,
    exit::Exit,
    output::{self, figure},
    progress, summary,
};

/// iperf3 and ping across the lab network, compared with its settings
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
    let launcher = commands::launcher()?;
    let interrupt = commands::interrupt()?;
    let result =
        progress::with_bar(|on_step| link::measure(config, &launcher, &interrupt, on_step))?;
    output::show(json, &result, || {
        let LinkConfig { from, to, .. } = config;
        let mut network = summary::network(&result.config);
        if result.simulated {
            network += &format!("; {}", summary::simulated(None));
        }
        format!("from {from} to {to} on {network}\n\n{}", table(&result))
    })?;
    if !result.interrupted && result.rows.iter().any(|row| row.measured.is_none()) {
        return Ok(Exit::FAILED);
    }
    Ok(Exit::done_unless(result.interrupted))
}

fn table(result: &LinkResult) -> String {
    let mut rows = vec![output::row(&["", "configured", "measured", "", "by"])];
    for row in &result.rows {
        let with_unit = |value: f64| format!("{} {}", figure(Some(value)), row.unit);
        let verdict = match row.tolerance.zip(row.agrees) {
            Some((tolerance, true)) => format!("within {}", with_unit(tolerance)),
            Some((tolerance, false)) => format!("NOT within {}", with_unit(tolerance)),
            None => String::new(),
        };
        rows.push(vec![
            row.quantity.clone(),
            row.configured.map_or("unlimited".to_owned(), with_unit),
            row.measured.map_or("-".to_owned(), with_unit),
            verdict,
            row.method.clone(),
        ]);
    }
    output::table(&rows, usize::MAX) + &output::warnings(&result.warnings)
}
