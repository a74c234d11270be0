//! `transport-lab sweep`.

use std::{path::PathBuf, sync::atomic::Ordering, time::Duration};

use indicatif::ProgressBar;
use itertools::Itertools;
use loss_experiments::{
    LabError, RunResult, WarningCode,
    experiment::{Experiment, Point, SweepFlags},
    report::{self, ReportOptions},
    result::RunStatus,
    sweep::{Job, Shard, Step, Sweep},
};
use serde_json::{Value, json};

use crate::{
    exit::Exit,
    output::{self, figure, row},
    progress,
};

const MAX_VALUES: usize = 100;

/// Runs a grid of settings, with repeats, and reports on it
#[derive(clap::Args)]
#[command(after_help = format!("\
Examples:
  transport-lab sweep quick
  transport-lab sweep --proto sctp --rto Default,S50 --loss 0,0.5%,1% --repeats 5
  transport-lab sweep --proto rudp --loss 1% --set min=1ms,5ms,20ms --tls off,on
  transport-lab sweep rto-loss --duration 5s --replicas 4 --dry-run
  transport-lab sweep mine.toml --shard 2/8 --out night

Commas make an axis, and a flag replaces what the experiment says. The same command again resumes.

Built-in experiments: {}", Experiment::built_in_names().join(", ")))]
pub struct Args {
    /// An experiment file, or the name of a built-in one
    #[arg(value_name = "FILE or NAME")]
    experiment: Option<String>,
    /// How often each point is run [default: as the experiment says, or 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeats: Option<u32>,
    /// The folder for the results [default: one under results/, named for the experiment]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The heading of the report
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Checks every point, but no host, and prints the grid, its time and the warnings known ahead
    #[arg(long)]
    dry_run: bool,
    /// Runs only part I of N; `report` joins the parts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    flags: SweepFlags,
}

pub fn execute(args: &Args, json: bool) -> Result<Exit, LabError> {
    let shard = args.shard.unwrap_or(Shard::ALL);
    let sweep = Sweep::plan(&args.experiment()?, args.out.as_deref(), shard)?;
    report::check_folder(&sweep.folder)?;
    super::note_stored_commands(sweep.points.iter().map(|point| &point.plan.config));
    if args.dry_run {
        return dry_run(sweep, json);
    }
    output::note_warnings(&sweep.warnings);
    output::note(&grid(&sweep));
    let pending = sweep.pending.iter();
    super::note_hosts(pending.map(|job| &sweep.points[job.point].plan.config));
    let launcher = super::launcher()?;
    let interrupt = super::interrupt()?;
    let mut progress = Progress::new(&sweep);
    let outcome = sweep.run(&launcher, &interrupt, |step| progress.show(step));
    progress.bar.finish_and_clear();
    outcome?;
    finish(&progress, interrupt.load(Ordering::Relaxed), json)
}

fn dry_run(mut sweep: Sweep, json: bool) -> Result<Exit, LabError> {
    match sweep.check_inventories() {
        // A sweep may be planned on one machine and run from another.
        Err(LabError::Unavailable(why)) => {
            let text = format!("the inventory was not checked: {why}");
            sweep.warnings.add(WarningCode::NotMeasured, text);
        }
        outcome => outcome?,
    }
    output::note_warnings(&sweep.warnings);
    output::show(json, &as_json(&sweep), || grid(&sweep))?;
    Ok(Exit::DONE)
}

/// Reports on the runs that have finished, and says how the sweep ended.
fn finish(progress: &Progress<'_>, is_interrupted: bool, json: bool) -> Result<Exit, LabError> {
    let statuses = &progress.statuses;
    let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
    let mut outline = as_json(progress.sweep);
    outline["finished"] = statuses.len().into();
    outline["stalled"] = count(RunStatus::Stalled).into();
    outline["failed"] = count(RunStatus::Failed).into();
    outline["incomplete"] = progress.incomplete.into();
    outline["interrupted"] = is_interrupted.into();
    outline["report"] = Value::Null;
    let mut text = String::new();
    if !statuses.is_empty() {
        let folders = [progress.sweep.folder.clone()];
        let report = report::write(&folders, &ReportOptions::default())?;
        output::note_warnings(&report.warnings);
        outline["report"] = json!(report);
        text = super::report::summary(&report);
    }
    output::show(json, &outline, || text)?;
    if is_interrupted {
        output::note("interrupted; the same command resumes");
    }
    if progress.incomplete > 0 {
        output::note(&format!(
            "the recordings of {} could not be written in full; once there is room, the same \
             command does those again",
            output::counted(progress.incomplete, "run")
        ));
    }
    Ok(if is_interrupted {
        Exit::INTERRUPTED
    } else if count(RunStatus::Failed) > 0 || progress.incomplete > 0 {
        Exit::FAILED
    } else {
        Exit::DONE
    })
}

impl Args {
    fn experiment(&self) -> Result<Experiment, LabError> {
        let mut experiment = match (&self.experiment, &self.flags.operand) {
            (Some(_), Some(other)) => {
                let cause = format!("expected on or off, not {other:?}");
                return Err(LabError::BadInput(cause));
            }
            (Some(name), None) | (None, Some(name)) => Experiment::load(name)?,
            (None, None) => Experiment::default(),
        };
        experiment.apply(&self.flags);
        experiment.repeats = self.repeats.unwrap_or(experiment.repeats);
        experiment.title = self.title.clone().or(experiment.title);
        Ok(experiment)
    }
}

fn time_left(sweep: &Sweep) -> Duration {
    let pending = sweep.pending.iter();
    pending.map(|job| sweep.estimated_time(*job)).sum()
}

fn as_json(sweep: &Sweep) -> Value {
    let label = |point: &Point| Value::from_iter(point.label.clone());
    json!({
        "title": sweep.title,
        "out": sweep.folder.display().to_string(),
        "points": Vec::from_iter(sweep.points.iter().map(label)),
        "repeats": sweep.repeats,
        "runs": sweep.pending.len() + sweep.finished.len(),
        "finished": sweep.finished.len(),
        "estimated_s": time_left(sweep).as_secs_f64(),
        "warnings": Vec::from_iter(sweep.warnings.iter().map(|warning| &warning.text)),
        "warning_codes": Vec::from_iter(sweep.warnings.iter().map(|warning| warning.code)),
    })
}

fn grid(sweep: &Sweep) -> String {
    let settings = || sweep.points.iter().flat_map(|point| &point.label);
    let mut rows = Vec::new();
    for axis in settings().map(|(key, _)| key).unique() {
        let of_axis = settings().filter(|(key, _)| key == axis);
        let mut values = of_axis.map(|(_, value)| value).unique();
        let mut list = values.by_ref().take(MAX_VALUES).join(", ");
        if values.next().is_some() {
            list += ", …";
        }
        rows.push(row(&[axis, &list]));
    }
    let points = sweep.points.len();
    let runs = points * sweep.repeats as usize;
    let in_shard = sweep.pending.len() + sweep.finished.len();
    let mut size = format!("{runs} ({points} × {} repeats)", sweep.repeats);
    if in_shard < runs {
        size += &format!(", {in_shard} in this shard");
    }
    if !sweep.finished.is_empty() {
        size += &format!(", {} already finished", sweep.finished.len());
    }
    let time = format!("about {}", output::time(time_left(sweep)));
    rows.push(row(&["runs", &size]));
    rows.push(row(&["time", &time]));
    rows.push(row(&["out", &sweep.folder.to_string_lossy()]));
    let table = output::table(&rows, 2);
    match &sweep.title {
        Some(title) => format!("{title}\n{table}"),
        None => table,
    }
}

/// A line for each run that ends, and on a terminal a bar below them.
struct Progress<'a> {
    sweep: &'a Sweep,
    bar: ProgressBar,
    statuses: Vec<RunStatus>,
    /// How many runs could not write their recordings.
    incomplete: usize,
    /// The estimated time of the runs that have ended, and of all that were pending.
    done: Duration,
    total: Duration,
}

impl<'a> Progress<'a> {
    fn new(sweep: &'a Sweep) -> Self {
        let total = time_left(sweep);
        let bar = progress::bar("{bar:30} {wide_msg}");
        bar.set_length(total.as_millis() as u64);
        Self {
            sweep,
            bar,
            statuses: sweep.finished.clone(),
            incomplete: 0,
            done: Duration::ZERO,
            total,
        }
    }

    fn show(&mut self, step: Step<'_>) {
        match step {
            Step::Running(job, elapsed) => {
                let position = self.done + elapsed;
                let point = &self.sweep.points[job.point];
                let left = self.left(elapsed);
                self.bar.set_position(position.as_millis() as u64);
                self.bar.set_message(format!("{left} left: {point}"));
            }
            Step::Saved(job, result) => {
                self.done += self.sweep.estimated_time(job);
                self.statuses.push(result.status);
                if result.warnings.has(WarningCode::RecordingFailed) {
                    self.incomplete += 1;
                }
                let line = self.line(job, result);
                self.bar.suspend(|| output::note(&line));
            }
            Step::Deferred(job, why) => {
                self.done += self.sweep.estimated_time(job);
                let line = format!("{} stays pending: {why}", self.name(job));
                self.bar.suspend(|| output::note(&line));
            }
        }
    }

    /// The time left at the pace so far, since some runs take longer to set up than was estimated.
    fn left(&self, into_run: Duration) -> String {
        let spent = self.bar.elapsed().saturating_sub(into_run);
        let pace = if self.done.is_zero() {
            1.0
        } else {
            spent.div_duration_f64(self.done)
        };
        let remaining = self.total.saturating_sub(self.done).mul_f64(pace);
        output::time(remaining.saturating_sub(into_run))
    }

    fn line(&self, job: Job, result: &RunResult) -> String {
        let rate = format!(
            "{} {}s/s",
            figure(result.throughput_tps),
            result.config.unit_of_work()
        );
        let latency = &result.latency_ms;
        let mut outcome = match (&result.reason, latency.p99) {
            (Some(reason), _) => format!("{}: {reason}", result.status),
            (None, None) => format!("{rate}, median {} ms", figure(latency.p50)),
            (None, p99) => format!("{rate}, p99 {} ms", figure(p99)),
        };
        for node in result.nodes.iter().filter(|node| node.lost) {
            outcome += &format!("; {} was lost", node.name);
        }
        let count = self.statuses.len();
        let runs = self.sweep.pending.len() + self.sweep.finished.len();
        let left = self.left(Duration::ZERO);
        let name = self.name(job);
        format!("[{count}/{runs}, {left} left] {name}: {outcome}")
    }

    /// The point and the repeat. A sweep's only point has no label.
    fn name(&self, job: Job) -> String {
        let name = format!("{} #{}", self.sweep.points[job.point], job.repeat);
        name.trim_start().to_owned()
    }
}
