//! `transport-lab sweep`.

use std::{path::PathBuf, sync::atomic::Ordering, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};
use loss_experiments::{
    LabError, RunResult, WarningCode,
    experiment::{Experiment, SweepFlags},
    report::{self, ReportOptions},
    result::RunStatus,
    sweep::{Job, Shard, Step, Sweep},
};
use serde_json::{Map, Value, json};

use crate::{
    Exit,
    output::{self, figure},
};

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

Built-in experiments: {}", Experiment::built_in_names().collect::<Vec<_>>().join(", ")))]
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
    let mut sweep = Sweep::plan(
        &args.experiment()?,
        args.out.as_deref(),
        args.shard.unwrap_or(Shard::ALL),
    )?;
    if args.dry_run {
        match sweep.check_inventories() {
            // A sweep may be planned on one machine and run from another.
            Err(LabError::Unavailable(why)) => {
                sweep.warnings.add(
                    WarningCode::NotMeasured,
                    format!("the inventory was not checked: {why}"),
                );
            }
            outcome => outcome?,
        }
    }
    output::note_warnings(&sweep.warnings);
    if args.dry_run {
        return output::show(json, &as_json(&sweep), || grid(&sweep)).map(|()| Exit::DONE);
    }
    output::note(&grid(&sweep));
    super::note_hosts(
        sweep
            .pending
            .iter()
            .map(|job| &sweep.points[job.point].config),
    );
    let (launcher, interrupt, mut progress) = (
        super::launcher()?,
        super::interrupt()?,
        Progress::new(&sweep),
    );
    let outcome = sweep.run(&launcher, &interrupt, |step| progress.show(step));
    progress.bar.finish_and_clear();
    outcome?;

    let (statuses, is_interrupted) = (progress.statuses, interrupt.load(Ordering::Relaxed));
    let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
    let folders = [sweep.folder.clone()];
    let report = (!statuses.is_empty())
        .then(|| report::write(&folders, &ReportOptions::default()))
        .transpose()?;
    let mut outline = as_json(&sweep);
    outline["finished"] = statuses.len().into();
    outline["stalled"] = count(RunStatus::Stalled).into();
    outline["failed"] = count(RunStatus::Failed).into();
    outline["incomplete"] = progress.incomplete.into();
    outline["interrupted"] = is_interrupted.into();
    outline["report"] = json!(report);
    if let Some(report) = &report {
        output::note_warnings(&report.warnings);
    }
    output::show(json, &outline, || {
        report
            .as_ref()
            .map(super::report::summary)
            .unwrap_or_default()
    })?;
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
    let has_failed = count(RunStatus::Failed) > 0 || progress.incomplete > 0;
    Ok(if has_failed && !is_interrupted {
        Exit::FAILED
    } else {
        Exit::done_unless(is_interrupted)
    })
}

impl Args {
    fn experiment(&self) -> Result<Experiment, LabError> {
        let mut experiment = match (&self.experiment, &self.flags.operand) {
            (Some(_), Some(other)) => {
                return Err(LabError::BadInput(format!(
                    "expected on or off, not {other:?}"
                )));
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
    sweep.pending.iter().map(|job| sweep.time_for(*job)).sum()
}

fn as_json(sweep: &Sweep) -> Value {
    let label = |label: &[(String, String)]| {
        label
            .iter()
            .map(|(key, value)| (key.clone(), json!(value)))
            .collect()
    };
    json!({
        "title": sweep.title,
        "out": sweep.folder.display().to_string(),
        "points": sweep.points.iter().map(|point| label(&point.label)).collect::<Vec<Map<_, _>>>(),
        "repeats": sweep.repeats,
        "runs": sweep.pending.len() + sweep.finished.len(),
        "finished": sweep.finished.len(),
        "estimated_s": time_left(sweep).as_secs_f64(),
        "warnings": Vec::from_iter(sweep.warnings.iter().map(|warning| &warning.text)),
        "warning_codes": Vec::from_iter(sweep.warnings.iter().map(|warning| warning.code)),
    })
}

/// Each axis with its values, and the size of it all.
fn grid(sweep: &Sweep) -> String {
    let mut axes: Vec<(&String, Vec<&str>)> = Vec::new();
    for (key, value) in sweep.points.iter().flat_map(|point| &point.label) {
        match axes.iter_mut().find(|(known, _)| *known == key) {
            Some((_, values)) if values.len() > 100 || values.contains(&value.as_str()) => {}
            Some((_, values)) => values.push(if values.len() == 100 { "…" } else { value }),
            None => axes.push((key, vec![value])),
        }
    }
    let mut rows: Vec<_> = axes
        .iter()
        .map(|(key, values)| vec![key.to_string(), values.join(", ")])
        .collect();
    let (points, repeats) = (sweep.points.len(), sweep.repeats as usize);
    let mut size = format!("{} ({points} × {repeats} repeats)", points * repeats);
    let (pending, finished) = (sweep.pending.len(), sweep.finished.len());
    size.extend(
        (pending + finished < points * repeats)
            .then(|| format!(", {} in this shard", pending + finished)),
    );
    size.extend((finished > 0).then(|| format!(", {finished} already finished")));
    let time = format!("about {}", output::time(time_left(sweep)));
    let rest = [
        ("runs", size),
        ("time", time),
        ("out", sweep.folder.display().to_string()),
    ];
    rows.extend(rest.map(|(name, text)| vec![name.to_owned(), text]));
    sweep
        .title
        .iter()
        .map(|title| format!("{title}\n"))
        .collect::<String>()
        + &output::table(&rows, 2)
}

/// A line for each run that ends, and on a terminal a bar below them.
struct Progress<'a> {
    sweep: &'a Sweep,
    bar: ProgressBar,
    statuses: Vec<RunStatus>,
    /// How many runs could not write their recordings.
    incomplete: usize,
    /// What the runs that have ended were to take, and all of them.
    done: Duration,
    total: Duration,
}

impl<'a> Progress<'a> {
    fn new(sweep: &'a Sweep) -> Self {
        let (total, style) = (
            time_left(sweep),
            ProgressStyle::with_template("{bar:30} {wide_msg}"),
        );
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(total.as_millis() as u64).with_style(style);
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
                self.bar
                    .set_position((self.done + elapsed).as_millis() as u64);
                self.bar.set_message(format!(
                    "{} left: {}",
                    self.left(elapsed),
                    self.sweep.points[job.point]
                ));
            }
            Step::Saved(job, result) => {
                self.done += self.sweep.time_for(job);
                self.statuses.push(result.status);
                if result.warnings.has(WarningCode::RecordingFailed) {
                    self.incomplete += 1;
                }
                let line = self.line(job, result);
                self.bar.suspend(|| output::note(&line));
            }
            Step::Left(job, why) => {
                self.done += self.sweep.time_for(job);
                let line = format!("{} is left to do: {why}", self.name(job));
                self.bar.suspend(|| output::note(&line));
            }
            _ => {}
        }
    }

    /// At the pace so far, since setting up takes longer for some runs than was reckoned.
    fn left(&self, into_run: Duration) -> String {
        let spent = self.bar.elapsed().saturating_sub(into_run);
        let pace = if self.done.is_zero() {
            1.0
        } else {
            spent.div_duration_f64(self.done)
        };
        output::time(
            self.total
                .saturating_sub(self.done)
                .mul_f64(pace)
                .saturating_sub(into_run),
        )
    }

    fn line(&self, job: Job, result: &RunResult) -> String {
        let outcome = match &result.reason {
            Some(reason) => format!("{}: {reason}", result.status),
            None => {
                let rate = figure(result.throughput_tps);
                match result.latency_ms.p99 {
                    None => format!(
                        "{rate} requests/s, median {} ms",
                        figure(result.latency_ms.p50)
                    ),
                    p99 => format!("{rate} requests/s, p99 {} ms", figure(p99)),
                }
            }
        };
        let lost = result.nodes.iter().filter(|node| node.lost);
        let outcome = lost.fold(outcome, |text, node| {
            format!("{text}; {} was lost", node.name)
        });
        let (count, runs) = (
            self.statuses.len(),
            self.sweep.pending.len() + self.sweep.finished.len(),
        );
        let (left, name) = (self.left(Duration::ZERO), self.name(job));
        format!("[{count}/{runs}, {left} left] {name}: {outcome}")
    }

    /// The point and the repeat. A sweep's only point has no label.
    fn name(&self, job: Job) -> String {
        let name = format!("{} #{}", self.sweep.points[job.point], job.repeat);
        name.trim_start().to_owned()
    }
}
