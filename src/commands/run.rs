//! `transport-lab run`.

use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};
use loss_experiments::{LabError, Progress, ResultFolder, RunConfig, Warnings, result::RunStatus};
use profiles::Span;
use serde::Serialize;

use crate::{Exit, output, summary};

/// Runs consensus once, and measures it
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
  transport-lab run --inventory hosts.ini --proto quic --loss 1%
  transport-lab run --json | jq .latency_ms.p99")]
pub struct Args {
    #[command(flatten)]
    config: RunConfig,
    /// The folder for run.json [default: a new one under results/]
    #[arg(long, value_name = "DIR", help_heading = "Run")]
    out: Option<PathBuf>,
    /// Checks the settings and says what they cannot carry, without running
    #[arg(long, help_heading = "Run")]
    dry_run: bool,
}

pub fn execute(args: Args, json: bool) -> Result<Exit, LabError> {
    let config = args.config.resolve()?;
    if args.dry_run {
        return dry_run(&config, json);
    }
    let (launcher, interrupt) = (super::launcher()?, super::interrupt()?);
    let folder = match &args.out {
        Some(path) => ResultFolder::claim(path)?,
        None => ResultFolder::create_under(Path::new("results"), &config)?,
    };

    super::note_hosts([&config]);
    let (bar, warmup) = (progress_bar(&config), config.warmup());
    let result = loss_experiments::run(
        config,
        folder.path(),
        &launcher,
        &interrupt,
        |progress: Progress| {
            bar.set_position(progress.elapsed.as_millis() as u64);
            bar.set_message(match progress.elapsed < warmup {
                true => "warming up".to_owned(),
                false => format!("{} requests", output::grouped(progress.completed)),
            });
        },
    );
    bar.finish_and_clear();
    let result = result?;

    // Shown even if it cannot be saved.
    let saved = folder.save(&result);
    output::print(&if json {
        result.to_json()
    } else {
        summary::of(&result)
    })?;
    output::note(&format!("saved {}", saved?.display()));
    Ok(match result.status {
        RunStatus::Ok => Exit::DONE,
        RunStatus::Interrupted => Exit::INTERRUPTED,
        _ => Exit::FAILED,
    })
}

fn dry_run(config: &RunConfig, json: bool) -> Result<Exit, LabError> {
    #[derive(Serialize)]
    struct DryRun<'a> {
        config: &'a RunConfig,
        #[serde(flatten)]
        warnings: Warnings,
    }
    let warnings = config.dry_run()?;
    let plan = DryRun { config, warnings };
    output::show(json, &plan, || {
        let warmup = Span(config.warmup());
        let duration = config.duration;
        format!(
            "it would warm up for {warmup} and measure for {duration}\n{}",
            output::warnings(&plan.warnings)
        )
    })?;
    Ok(Exit::DONE)
}

/// Drawn only on a terminal.
fn progress_bar(config: &RunConfig) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {elapsed} {msg}");
    let length = (config.warmup() + config.duration.0).as_millis() as u64;
    ProgressBar::new(length).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
