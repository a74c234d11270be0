//! The runner: builds the network, starts the nodes, and collects what they measure.

mod agreement;
pub(crate) mod record;

use std::{
    collections::BTreeSet,
    path::Path,
    sync::atomic::AtomicBool,
    time::{Duration, Instant, SystemTime},
};

use consensus_shim::{ClientId, Keys};
use record::{Cut, Record};

use crate::{
    Backend, LabError, Launcher, RunConfig, RunResult, WarningCode,
    lab::{GLANCE, Halt, Lab, PATIENCE, entropy},
    node::control::{Name, Order, Part, Report},
    recording::{Kind, Recordings},
    sim,
};

/// How long the last reports may take once the user has asked to stop.
const PATIENCE_WHEN_STOPPED: Duration = Duration::from_secs(3);

/// A process that is away for longer was stopped, and not merely kept waiting for a core.
pub(crate) const SUSPENDED_AFTER: Duration = Duration::from_millis(1_500);

/// How far a run has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Since warm-up began.
    pub elapsed: Duration,
    /// Requests completed since warm-up ended.
    pub completed: u64,
}

/// Carries out a run, whose capture, trace and samples go to `folder`. Setting `interrupt` ends it early, with what has been measured.
///
/// An error means that nothing ran. Once the nodes are up, whatever happens is a result.
pub fn run(
    config: RunConfig,
    folder: &Path,
    launcher: &Launcher,
    interrupt: &AtomicBool,
    on_progress: impl FnMut(Progress),
) -> Result<RunResult, LabError> {
    let (called, mut record) = (Instant::now(), Record::new(config.resolve()?));
    let recordings = Recordings::prepare(&record.config, folder)?;
    let start = if record.config.network.backend == Backend::Sim {
        sim::simulate(&mut record, &recordings, called, interrupt, on_progress)?
    } else {
        let mut lab = Lab::new(launcher, interrupt);
        (lab.spools, lab.key_log) = (recordings.spools(), recordings.own_key_log());
        in_processes(lab, &mut record, &recordings, called, on_progress)?
    };
    if let Some(start) = start {
        let samples = record.nodes.values().filter_map(|node| node.last.as_ref());
        let stops = samples.flat_map(|sample| sample.stopped.clone()).collect();
        record.warnings.extend(recordings.finish(
            &record.config,
            start + record.config.warmup(),
            stops,
        ));
    }
    Ok(RunResult::from_record(record))
}

/// Gives the time at which warm-up began, if it did.
fn in_processes(
    mut lab: Lab<'_>,
    record: &mut Record,
    recordings: &Recordings,
    called: Instant,
    on_progress: impl FnMut(Progress),
) -> Result<Option<SystemTime>, LabError> {
    let Some(keys) = record.deal(entropy()?, lab.interrupt) else {
        return Ok(None);
    };
    let (parts, mut start) = (parts(&record.config, keys), None);
    let brought_up = lab.bring_up(&mut record.config, parts);
    match brought_up.and_then(|effective| Ok((effective, lab.start()?))) {
        Ok((effective, at)) => {
            start = Some(at);
            (record.effective, record.setup_s) = (effective, Some(called.elapsed().as_secs_f64()));
            measure(&mut lab, record, recordings, on_progress);
        }
        Err(Halt::Interrupted) => record.cut = Some(Cut::Interrupted),
        Err(Halt::Error(error)) => return Err(error),
    }
    record.hosts = lab
        .places
        .iter()
        .zip(&lab.nodes)
        .map(|(place, node)| place.result(*node))
        .collect();
    if !record.hosts.is_empty() && (record.config.trace || record.config.capture) {
        record.warnings.add(
            WarningCode::SeveralClocks,
            format!(
                "the recordings' times are from several clocks, aligned to within {:.1?}",
                lab.clock_error
            ),
        );
    }
    record.warnings.append(&mut lab.warnings);
    Ok(start)
}

pub(crate) fn parts(config: &RunConfig, keys: Vec<Keys>) -> Vec<(Name, Part)> {
    let replicas = config.committee().members().zip(keys);
    let replicas =
        replicas.map(|(id, keys)| (Name::Replica(id), Part::Replica(id, Box::new(keys))));
    let clients = (0..config.clients)
        .map(ClientId)
        .map(|id| (Name::Client(id), Part::Client(id)));
    replicas.chain(clients).collect()
}

fn measure(
    lab: &mut Lab<'_>,
    record: &mut Record,
    recordings: &Recordings,
    mut on_progress: impl FnMut(Progress),
) {
    let start = Instant::now();
    let mut give_up = start + record.config.warmup() + record.config.duration.0 + PATIENCE;
    let mut running: BTreeSet<_> = lab.processes.names().collect();

    let mut is_stopping = false;
    let mut last_poll = Instant::now();
    while let Some(&late) = running.first() {
        let report = lab.processes.next_report(GLANCE);
        let away = last_poll.elapsed();
        last_poll = Instant::now();
        if away > SUSPENDED_AFTER {
            give_up += away;
            record.runner_suspended += away;
        }
        if let Some((name, report)) = report {
            let is_last = match report {
                _ if !running.contains(&name) => false,
                Report::Recorded(kind, text) => {
                    if let Err(error) = recordings.take(kind, &text) {
                        let text = format!("a host's recordings could not be kept: {error}");
                        record
                            .warnings
                            .add(kind.unwrap_or(Kind::Capture).incomplete(), text);
                        record
                            .warnings
                            .add(WarningCode::RecordingFailed, crate::recording::FAILED);
                    }
                    false
                }
                Report::Lost(how) => {
                    record.lose(
                        name,
                        format!(
                            "{} was lost {:.1?} after warm-up began: {how}",
                            lab.describe(name),
                            start.elapsed()
                        ),
                    );
                    true
                }
                report => record.file(name, report),
            };
            if is_last {
                running.remove(&name);
            }
        } else if Instant::now() > give_up {
            record
                .cut
                .get_or_insert(Cut::Failed(format!("{late} did not report at the end")));
            return;
        }
        if lab.is_interrupted() {
            record.cut.get_or_insert(Cut::Interrupted);
        }
        if record.cut.is_some() && !is_stopping {
            is_stopping = true;
            give_up = Instant::now() + PATIENCE_WHEN_STOPPED;
            lab.processes.order(&Order::Stop, |_| true);
        }
        on_progress(Progress {
            elapsed: start.elapsed(),
            completed: record.completed(),
        });
    }
}
