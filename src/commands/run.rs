//! `transport-lab run`.

use std::path::{Path, PathBuf};

use clap::ArgMatches;
use loss_experiments::{
    LabError, Plan, Progress, ResultFolder, RunConfig, Warnings, experiment::config_from_flags,
    result::RunStatus,
};
use profiles::Span;
use serde::Serialize;

use crate::{exit::Exit, output, progress, summary};

/// Runs consensus, your own traffic or your own system once, and measures it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab run --proto sctp --rto S50
  transport-lab run --proto sctp --rto S50 --loss 1%
  transport-lab run --proto rudp --tls --loss 2% --impair all --client-proto same
  transport-lab run --proto tcp --set min=20ms --delay 5ms --rate 2000
  transport-lab run -n 7 --leader rotating --view-timeout 500ms --fault crash:r0@2s
  transport-lab run --consensus wendy --sig bls-multi --verify combined
  transport-lab run --backend sim --proto rudp --network wan-aws -n 80 --topology tree
  transport-lab run --traffic leader-block --traffic-set block.size=500kB --network wan-aws
  transport-lab run --system etcd -n 3 --delay 10ms --fault restart:r0@2s+3s
  transport-lab run --from results/earlier/run.json --loss 2%
  transport-lab run --inventory hosts.ini --proto quic --loss 1%
  transport-lab run --json | jq .latency_ms.p99")]
pub struct Args {
    #[command(flatten)]
    config: RunConfig,
    /// The folder for run.json [default: a new one under results/]
    #[arg(long, value_name = "DIR", help_heading = "Run")]
    out: Option<PathBuf>,
    /// Checks the settings and prints the warnings known ahead, without running
    #[arg(long, help_heading = "Run")]
    dry_run: bool,
}

pub fn execute(args: &Args, flags: &ArgMatches, json: bool) -> Result<Exit, LabError> {
    let plan = config_from_flags(flags)?.resolve()?;
    let config = &plan.config;
    super::note_stored_commands([config]);
    if args.dry_run {
        return dry_run(&plan, json);
    }
    let launcher = super::launcher()?;
    let interrupt = super::interrupt()?;
    let folder = match &args.out {
        Some(path) => ResultFolder::claim(path)?,
        None => ResultFolder::create_under(Path::new("results"), config)?,
    };

    super::note_hosts([config]);
    let warmup = config.warmup();
    let unit = config.unit_of_work();
    let bar = progress::bar("{bar:30} {elapsed} {msg}");
    bar.set_length((warmup + config.duration.0).as_millis() as u64);
    let on_progress = |progress: Progress| {
        bar.set_position(progress.elapsed.as_millis() as u64);
        if progress.elapsed < warmup {
            bar.set_message("warming up");
        } else if progress.completed == 0 {
            bar.set_message("measuring");
        } else {
            let completed = output::grouped(progress.completed);
            bar.set_message(format!("{completed} {unit}s"));
        }
    };
    let result =
        loss_experiments::run_plan(plan, folder.path(), &launcher, &interrupt, on_progress);
    bar.finish_and_clear();
    let result = result?;

    // The result is shown even if it cannot be saved.
    let saved = folder.save(&result);
    if json {
        output::print(&result.to_json())?;
    } else {
        output::print(&summary::of(&result))?;
    }
    output::note(&format!("saved {}", saved?.display()));
    Ok(match result.status {
        RunStatus::Ok => Exit::DONE,
        RunStatus::Interrupted => Exit::INTERRUPTED,
        _ => Exit::FAILED,
    })
}

fn dry_run(plan: &Plan, json: bool) -> Result<Exit, LabError> {
    #[derive(Serialize)]
    struct DryRun<'a> {
        config: &'a RunConfig,
        #[serde(flatten)]
        warnings: Warnings,
    }
    let config = &plan.config;
    let warnings = plan.dry_run()?;
    let document = DryRun { config, warnings };
    output::show(json, &document, || {
        let warmup = Span(config.warmup());
        let duration = config.duration;
        format!(
            "it would warm up for {warmup} and measure for {duration}\n{}",
            output::warnings(&document.warnings)
        )
    })?;
    Ok(Exit::DONE)
}
