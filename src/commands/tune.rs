//! `transport-lab tune`.

use std::collections::BTreeSet;

use clap::ArgMatches;
use loss_experiments::{
    LabError,
    tune::{self, Problem, Progress, TuneFlags, Tuned},
};

use crate::{
    exit::Exit,
    output::{self, counted, figure, row},
    progress,
};

/// Searches transports and their settings in virtual time, and writes the best as a profile
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab tune --network wan-aws --loss 1% --rate 500 --out tuned
  transport-lab tune --proto quic --traffic leader-block --network wan-global --budget 1m --out blocks
  transport-lab tune --from slow/run.json --minimize p50 --out tuned
  transport-lab run --from slow/run.json --proto quic --rto tuned/best.toml")]
pub struct Args {
    #[command(flatten)]
    flags: TuneFlags,
}

pub fn execute(args: &Args, flags: &ArgMatches, json: bool) -> Result<Exit, LabError> {
    let problem = Problem::new(&args.flags, flags)?;
    super::note_stored_commands([problem.config()]);
    output::note_warnings(&problem.warnings);
    let launcher = super::launcher()?;
    let interrupt = super::interrupt()?;
    let bar = progress::bar("{bar:30} {elapsed} {msg}");
    bar.set_length(problem.budget.as_millis() as u64);
    let mut shown = BTreeSet::new();
    let on_progress = |progress: Progress<'_>| match progress {
        // A further pass goes over the same ground first.
        Progress::Best(settings, _) if !shown.insert(settings.to_owned()) => {}
        Progress::Running(stage, runs) => {
            bar.set_position(bar.elapsed().as_millis() as u64);
            bar.set_message(format!("{stage}, {}", counted(runs, "run")));
        }
        Progress::Best(settings, ms) => {
            let time = output::time(bar.elapsed());
            let line = format!(
                "[{time}] {} {} ms: {settings}",
                problem.objective,
                figure(Some(ms))
            );
            bar.suspend(|| output::note(&line));
        }
    };
    let tuned = tune::tune(&problem, &launcher, &interrupt, on_progress);
    bar.finish_and_clear();
    let Some(tuned) = tuned? else {
        output::note("interrupted before the first run ended");
        return Ok(Exit::INTERRUPTED);
    };
    output::show(json, &tuned, || text(&tuned))?;
    Ok(Exit::done_unless(tuned.interrupted))
}

fn text(tuned: &Tuned) -> String {
    let mut text = tuned.headline() + "\n\n";
    if !tuned.changes.is_empty() {
        let mut rows = vec![row(&["change", "gain", "bytes"])];
        rows.extend(
            tuned
                .changes
                .iter()
                .map(|it| vec![it.setting.to_string(), it.gain(), it.cost()]),
        );
        text += &(output::table(&rows, 1) + "\n");
    }
    let [profile, report] = ["best.toml", "report.html"].map(|name| tuned.out.join(name));
    let flags = format!("--proto {} --rto {}", tuned.best.proto, profile.display());
    let rows = [
        row(&["use", &flags]),
        row(&["report", &report.to_string_lossy()]),
        row(&["runs", &tuned.runs.to_string()]),
    ];
    text + &output::table(&rows, 2)
}
