//! Decides how a run ended, and says why.

use std::{cmp::Reverse, time::Duration};

use consensus_shim::{Awaited, ReplicaId, Wait, byzantine::Misbehaviour};
use itertools::Itertools;

use super::outcome::Outcome;
use crate::{
    Fault,
    netlab::{AbortReason, LabSpec, LatencyRecorder},
    result::{LatencyMs, RunStatus},
    workload::consensus,
};

/// A shorter silence is within one retransmission under the stock timers.
const MIN_SILENCE: Duration = Duration::from_secs(2);
/// Twice what a request takes, for the blocks that were in flight when a fault began.
const PIPELINE_RTTS: u32 = 8;

pub(super) fn judge(outcome: &Outcome, latencies: &LatencyRecorder) -> (RunStatus, Option<String>) {
    let record = &outcome.record;
    if let Some(violation) = outcome.agreement.violation() {
        return (RunStatus::Failed, Some(violation));
    }
    match &record.aborted {
        Some(AbortReason::Failed(reason)) => return (RunStatus::Failed, Some(reason.clone())),
        Some(AbortReason::Interrupted) => {
            let reason = "the run was stopped by a signal";
            return (RunStatus::Interrupted, Some(reason.to_owned()));
        }
        None => {}
    }
    let Some(stall) = stall(outcome, latencies) else {
        return (RunStatus::Ok, None);
    };
    let reason = if latencies.count() == 0 && record.requests().all(|it| it.unfinished == 0) {
        "no request was due in the measured time".to_owned()
    } else {
        [vec![stall], waits(outcome)].concat().join("; ")
    };
    (RunStatus::Stalled, Some(reason))
}

/// Lost, crashed, silent, or paused until the end.
fn is_down(outcome: &Outcome, replica: ReplicaId) -> bool {
    let spec = &outcome.record.spec;
    let faults = spec.faults.of_process(replica.0);
    let process = outcome.record.replica(replica.0);
    let byzantine = &outcome.consensus.byzantine;
    process.is_some_and(|it| it.is_lost)
        || faults.crash.is_some()
        || faults.pauses.iter().any(|pause| pause.end >= spec.duration)
        || byzantine.contains(&(replica, Misbehaviour::Silent))
}

/// The size of the largest group of `live` replicas that reach each other at the end.
fn largest_group(spec: &LabSpec, live: &[ReplicaId]) -> usize {
    let reaches = |one: &ReplicaId, other: &ReplicaId| {
        let outages = spec.faults.outages.iter();
        let mut lasting = outages.filter(|it| it.during.end >= spec.duration);
        lasting.all(|it| it.side.contains(&one.0) == it.side.contains(&other.0))
    };
    let group = |one| live.iter().filter(|other| reaches(one, other)).count();
    live.iter().map(group).max().unwrap_or(0)
}

/// Whether a run that has been silent for so long at its end has stopped, and is not merely slow.
fn has_stopped(outcome: &Outcome, latency: &LatencyMs, silence: Duration) -> bool {
    let config = &outcome.config;
    let duration = config.duration.0;
    let pipeline = PIPELINE_RTTS * outcome.record.spec.max_rtt();
    let by_settings = (3 * config.view_timeout.0).min(MIN_SILENCE.max(duration / 5));
    let mut faults = config.fault.iter().filter_map(Fault::begins);
    // The latencies so far say nothing about a fault that the run has yet to recover from.
    let expected = if faults.any(|at| at.0 + pipeline + silence >= duration) {
        pipeline
    } else {
        let time = |ms: Option<f64>| Duration::from_secs_f64(ms.unwrap_or(0.0) / 1e3);
        time(latency.max)
            .min(duration / 2)
            .max(2 * time(latency.p50))
    };
    silence >= by_settings.max(expected)
}

fn stall(outcome: &Outcome, latencies: &LatencyRecorder) -> Option<String> {
    let record = &outcome.record;
    let committee = outcome.consensus.settings.committee;
    let quorum = committee.quorum();
    let (down, live): (Vec<_>, Vec<_>) = committee.members().partition(|it| is_down(outcome, *it));
    let together = largest_group(&record.spec, &live);
    let silence = record.requests().map(|client| client.silence).min()?;
    // A client with nothing to wait for is idle, not silent.
    let oldest = record.requests().map(|it| it.oldest_unfinished).max()?;
    let silence = silence.min(oldest);
    if live.len() < quorum {
        Some(format!(
            "no live quorum: with {} down, {} of the {quorum} needed remain",
            down.iter().join(", "),
            live.len()
        ))
    } else if together < quorum {
        Some(format!(
            "no live quorum: the network is still cut, and at most {together} of the {quorum} \
             needed reach each other"
        ))
    } else if latencies.count() == 0 {
        Some("no request completed".to_owned())
    } else if has_stopped(outcome, &LatencyMs::of(latencies), silence) {
        Some(format!("no request completed in the last {silence:.1?}"))
    } else {
        None
    }
}

/// What held up the latest view, and what held up the view change.
fn waits(outcome: &Outcome) -> Vec<String> {
    let replicas = outcome.consensus.settings.committee.members();
    let live = replicas.filter(|id| !is_down(outcome, *id));
    let live = live.filter_map(|id| consensus::status(outcome.record.replica(id.0)?));
    let waits = live.flat_map(|status| status.waits);
    let (for_timeouts, others): (Vec<_>, Vec<_>) =
        waits.partition(|wait| wait.awaited == Awaited::Timeouts);
    // A leader that waits for votes knows more than the followers that wait for it.
    let rank = |wait: &Wait| (wait.awaited, Reverse(wait.view));
    let best = [others, for_timeouts].map(|waits| waits.into_iter().min_by_key(rank));
    best.iter().flatten().map(ToString::to_string).collect()
}
