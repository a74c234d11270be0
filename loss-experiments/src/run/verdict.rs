//! Decides how a run ended, and says why.

use std::{cmp::Reverse, time::Duration};

use consensus_shim::{Awaited, ReplicaId, Wait, byzantine::Misbehaviour};
use itertools::Itertools;

use super::outcome::{ConsensusOutcome, Outcome, WorkloadOutcome};
use crate::{
    Fault,
    netlab::{AbortReason, LabSpec, LatencyRecorder, Record},
    result::{LatencyMs, RunStatus},
    traffic::TrafficPlan,
    workload::{consensus, traffic::ObserverReadings},
};

/// A shorter silence is within one retransmission under the stock timers.
const MIN_SILENCE: Duration = Duration::from_secs(2);
/// Twice what a request takes, for the blocks that were in flight when a fault began.
const PIPELINE_RTTS: u32 = 8;

pub(super) fn judge(outcome: &Outcome, latencies: &LatencyRecorder) -> (RunStatus, Option<String>) {
    let record = &outcome.record;
    if let Some(violation) = outcome.consensus().and_then(|it| it.agreement.violation()) {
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
    let (stall, waits) = match &outcome.workload {
        WorkloadOutcome::Consensus(consensus) => {
            let stall = lack_of_quorum(record, consensus);
            let stall = stall.or_else(|| silence(outcome, latencies, "request"));
            (stall, waits(record, consensus))
        }
        WorkloadOutcome::Traffic(plan) => {
            let waits = Vec::from_iter(awaited_round(record, plan));
            (silence(outcome, latencies, "round"), waits)
        }
        WorkloadOutcome::System(_) => (silence(outcome, latencies, "request"), Vec::new()),
    };
    let Some(stall) = stall else {
        return (RunStatus::Ok, None);
    };
    let reason = if latencies.count() == 0 && record.requests().all(|it| it.unfinished == 0) {
        "no request was due in the measured time".to_owned()
    } else {
        [vec![stall], waits].concat().join("; ")
    };
    (RunStatus::Stalled, Some(reason))
}

/// Lost, crashed, silent, or paused until the end.
fn is_down(record: &Record, consensus: &ConsensusOutcome, replica: ReplicaId) -> bool {
    let spec = &record.spec;
    let faults = spec.faults.of_process(replica.0);
    let process = record.replica(replica.0);
    let byzantine = &consensus.plan.byzantine;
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
        lasting.all(|it| !it.separates(one.0, other.0))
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

fn lack_of_quorum(record: &Record, consensus: &ConsensusOutcome) -> Option<String> {
    let committee = consensus.plan.settings.committee;
    let quorum = committee.quorum();
    let members = committee.members();
    let (down, live): (Vec<_>, Vec<_>) = members.partition(|it| is_down(record, consensus, *it));
    let together = largest_group(&record.spec, &live);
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
    } else {
        None
    }
}

/// Says so if no `request`, as the workload calls it, has completed for too long.
fn silence(outcome: &Outcome, latencies: &LatencyRecorder, request: &str) -> Option<String> {
    let record = &outcome.record;
    let silence = record.requests().map(|client| client.silence).min()?;
    // A client with nothing to wait for is idle, not silent.
    let oldest = record.requests().map(|it| it.oldest_unfinished).max()?;
    let silence = silence.min(oldest);
    let pattern = outcome.config.traffic.traffic_pattern.as_ref();
    let between_rounds = pattern.and_then(|it| it.every).unwrap_or_default().0;
    if latencies.count() == 0 {
        Some(format!("no {request} completed"))
    } else if silence > between_rounds && has_stopped(outcome, &LatencyMs::of(latencies), silence) {
        Some(format!("no {request} completed in the last {silence:.1?}"))
    } else {
        None
    }
}

fn awaited_round(record: &Record, plan: &TrafficPlan) -> Option<String> {
    let mut readings = record.intervals().map(|it| &it.last.readings);
    let observer: ObserverReadings = readings.find_map(|it| it.workload())?;
    let (round, finishers) = observer.awaited?;
    let done = &plan.pattern.done;
    Some(format!(
        "round {round} waited for {} from {}: {finishers} had that, and {} must",
        done.after,
        done.count,
        plan.finishers_needed()
    ))
}

/// What held up the latest view, and what held up the view change.
fn waits(record: &Record, consensus: &ConsensusOutcome) -> Vec<String> {
    let replicas = consensus.plan.settings.committee.members();
    let live = replicas.filter(|id| !is_down(record, consensus, *id));
    let live = live.filter_map(|id| consensus::status(record.replica(id.0)?));
    let waits = live.flat_map(|status| status.waits);
    let (for_timeouts, others): (Vec<_>, Vec<_>) =
        waits.partition(|wait| wait.awaited == Awaited::Timeouts);
    // A leader that waits for votes knows more than the followers that wait for it.
    let rank = |wait: &Wait| (wait.awaited, Reverse(wait.view));
    let best = [others, for_timeouts].map(|waits| waits.into_iter().min_by_key(rank));
    best.iter().flatten().map(ToString::to_string).collect()
}
