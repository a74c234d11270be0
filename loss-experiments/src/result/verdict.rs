//! Decides how a run ended, and says why.

use std::{cmp::Reverse, time::Duration};

use consensus_shim::{Awaited, ReplicaId, byzantine::Misbehaviour};

use super::{LatencyMs, LatencyRecorder, RunStatus};
use crate::{
    Fault, RunConfig,
    node::control::Name,
    run::record::{Cut, Record},
};

/// A shorter silence is within one retransmission under the stock timers.
const LEAST_SILENCE: Duration = Duration::from_secs(2);
/// Twice what a request takes, for the blocks that were under way when a fault began.
const PIPELINE_ROUND_TRIPS: u32 = 8;

pub(super) fn judge(record: &Record, latencies: &LatencyRecorder) -> (RunStatus, Option<String>) {
    let completed = latencies.count();
    let (status, reason) = match (&record.agreement.violation(), &record.cut) {
        (Some(reason), _) | (None, Some(Cut::Failed(reason))) => {
            (RunStatus::Failed, reason.clone())
        }
        (None, Some(Cut::Interrupted)) => (
            RunStatus::Interrupted,
            "the run was stopped by a signal".to_owned(),
        ),
        (None, None) => match stall(record, latencies) {
            Some(_) if completed == 0 && record.clients().all(|one| one.unfinished.count == 0) => (
                RunStatus::Stalled,
                "no request was due in the measured time".to_owned(),
            ),
            Some(stall) => (
                RunStatus::Stalled,
                [vec![stall], waits(record)].concat().join("; "),
            ),
            None => return (RunStatus::Ok, None),
        },
    };
    (status, Some(reason))
}

/// Lost, crashed, silent, or paused until the end.
fn is_down(record: &Record, replica: ReplicaId) -> bool {
    let mut faults = record
        .config
        .fault
        .iter()
        .filter(|fault| fault.replicas() == [replica]);
    record
        .nodes
        .get(&Name::Replica(replica))
        .is_some_and(|node| node.is_lost)
        || faults.any(|fault| match fault {
            Fault::Crash { .. }
            | Fault::Byzantine {
                misbehaviour: Misbehaviour::Silent,
                ..
            } => true,
            Fault::Pause { at, lasts, .. } => at.0 + lasts.0 >= record.config.duration.0,
            _ => false,
        })
}

/// The most of `live` that can reach each other at the end.
fn largest_group(record: &Record, live: &[ReplicaId]) -> usize {
    let lasts = |fault: &&Fault| {
        fault
            .outage()
            .is_some_and(|one| one.end >= record.config.duration.0)
    };
    let cuts: Vec<_> = record
        .config
        .fault
        .iter()
        .filter(lasts)
        .map(Fault::replicas)
        .collect();
    let reaches = |one, other| {
        cuts.iter()
            .all(|side| side.contains(one) == side.contains(other))
    };
    let group = |one| live.iter().filter(|other| reaches(one, other)).count();
    live.iter().map(group).max().unwrap_or(0)
}

/// Whether a run that has been silent for so long at its end has stopped, and is not merely slow.
fn has_stopped(config: &RunConfig, latency: &LatencyMs, silence: Duration) -> bool {
    let duration = config.duration.0;
    let pipeline = PIPELINE_ROUND_TRIPS * config.longest_round_trip();
    let by_settings = (3 * config.view_timeout.0).min(LEAST_SILENCE.max(duration / 5));
    let mut faults = config.fault.iter().filter_map(Fault::begins);
    // What the run has come through says nothing of a fault that it has yet to come through.
    let usual = if faults.any(|at| at.0 + pipeline + silence >= duration) {
        pipeline
    } else {
        let time = |ms: Option<f64>| Duration::from_secs_f64(ms.unwrap_or(0.0) / 1e3);
        time(latency.max)
            .min(duration / 2)
            .max(2 * time(latency.p50))
    };
    silence >= by_settings.max(usual)
}

fn stall(record: &Record, latencies: &LatencyRecorder) -> Option<String> {
    let committee = record.config.committee();
    let (down, live): (Vec<_>, Vec<_>) = committee.members().partition(|one| is_down(record, *one));
    let down: Vec<_> = down.iter().map(ToString::to_string).collect();
    let (together, live, quorum) = (largest_group(record, &live), live.len(), committee.quorum());
    let silence = record.clients().map(|client| client.silence).min()?;
    // A client with nothing to wait for is not silent, only idle.
    let silence = silence.min(
        record
            .clients()
            .map(|client| client.unfinished.oldest)
            .max()?,
    );
    if live < quorum {
        let down = down.join(", ");
        Some(format!(
            "no live quorum: with {down} down, {live} of the {quorum} needed remain"
        ))
    } else if together < quorum {
        Some(format!(
            "no live quorum: the network is still cut, and at most {together} of the {quorum} \
             needed reach each other"
        ))
    } else if latencies.count() == 0 {
        Some("no request completed".to_owned())
    } else if has_stopped(&record.config, &latencies.summary(), silence) {
        Some(format!("no request completed in the last {silence:.1?}"))
    } else {
        None
    }
}

/// What held up the latest view, and what held up the view change.
fn waits(record: &Record) -> Vec<String> {
    let live = record.nodes.iter().filter_map(|(name, node)| match name {
        Name::Replica(id) if !is_down(record, *id) => node.last.as_ref()?.readings.replica.as_ref(),
        _ => None,
    });
    let (for_timeouts, others): (Vec<_>, Vec<_>) = live
        .flat_map(|status| &status.waits)
        .partition(|wait| wait.awaited == Awaited::Timeouts);
    // A leader that waits for votes knows more than the followers that wait for it.
    let telling = [others, for_timeouts].map(|waits| {
        waits
            .into_iter()
            .min_by_key(|wait| (wait.awaited, Reverse(wait.view)))
    });
    telling
        .into_iter()
        .flatten()
        .map(ToString::to_string)
        .collect()
}
