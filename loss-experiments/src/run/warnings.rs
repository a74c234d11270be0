//! What a reader must know before trusting a result's figures.

use profiles::{Percent, Protocol, Span, network::Conditions};
use transports::Io;

use super::steadiness;
use crate::{
    Fault, RunConfig, WarningCode, Warnings,
    numbers::{counted, round},
    result::{NodeResult, Presignatures, ProcessUsage, RunResult, falls_behind},
};

/// The share of the time, in percent, from which CPUs count as the limit.
const BUSY_PERCENT: f64 = 75.0;
/// The same for a leader and a follower together, which leaves out the kernel's and the client's work.
const ALTERNATING_PERCENT: f64 = 65.0;

/// Gives the text of a warning, if the result calls for one.
type Check = fn(&RunResult) -> Option<String>;

const CHECKS: &[(WarningCode, Check)] = &[
    (WarningCode::NoEffect, idle_capture_limit),
    (WarningCode::NoEffect, ignored_rate),
    (WarningCode::TooManyByzantine, too_many_byzantine),
    (WarningCode::Presignatures, dealt_ahead),
    (WarningCode::CpuBound, cores),
    (WarningCode::QueueFull, full_queues),
    (WarningCode::LinkReset, resets),
    (WarningCode::Rejected, garbage),
    (WarningCode::Overloaded, rate),
    (WarningCode::Unsteady, steadiness::unsteady),
    (WarningCode::TailUnderstated, unfinished),
    (WarningCode::FailedRequests, failed),
];

pub(super) fn about(result: &RunResult) -> Warnings {
    let mut warnings = Warnings::default();
    // Once a run is measured, arithmetic only says why it fell behind.
    let fell_behind = rate(result).is_some();
    let forecast = result.config.forecast().into_iter();
    warnings.extend(forecast.filter(|it| fell_behind || it.code != WarningCode::Overloaded));
    for (code, check) in CHECKS {
        warnings.add_any(*code, check(result));
    }
    warnings
}

fn idle_capture_limit(result: &RunResult) -> Option<String> {
    let config = &result.config;
    (!config.capture && config.capture_limit != RunConfig::default().capture_limit)
        .then(|| "--capture-limit has no effect without --capture".to_owned())
}

fn ignored_rate(result: &RunResult) -> Option<String> {
    let config = &result.config;
    let offered = config.rate.filter(|_| config.system.name.is_some())?;
    let due = offered * (config.warmup().as_secs_f64() + result.measured_s);
    let completed = result.requests.completed;
    (completed as f64 > 1.1 * due + 10.0).then(|| {
        format!("{completed} requests completed, far more than --rate {offered} offers; does the client read LAB_RATE?")
    })
}

fn too_many_byzantine(result: &RunResult) -> Option<String> {
    let count = result.config.byzantine().len();
    let faults = result.config.committee().faults();
    (count > faults).then(|| {
        format!(
            "{count} replicas were Byzantine, and the protocol promises nothing beyond {faults}"
        )
    })
}

fn dealt_ahead(result: &RunResult) -> Option<String> {
    let Presignatures {
        count, dealer_s, ..
    } = result.consensus.as_ref()?.presignatures.as_ref()?;
    Some(format!(
        "the dealer made {count} presignatures in {dealer_s} s ahead of the run; without a dealer, \
         replicas would spend far more on each, and these figures leave that out"
    ))
}

/// Either one process always wants a core; or in half of the seconds the cores are full, or the
/// two busiest replicas add up to most of the time. A leader and its followers alternate, so
/// then a round waits for nothing but CPUs, however many are idle.
fn cores(result: &RunResult) -> Option<String> {
    if !result.hosts.is_empty() {
        let is_busy = |node: &&NodeResult| demand(&node.usage) >= Some(BUSY_PERCENT);
        let busy = &result.nodes.iter().find(is_busy)?.name;
        return (result.config.io == Some(Io::Socket))
            .then(|| format!("the core of {busy}, not the network, was the limit"));
    }
    let cores = result.machine.cores.filter(|_| !result.simulated)?;
    let nodes = result.nodes.len();
    if result.config.io.is_some_and(|io| io != Io::Socket) {
        return (nodes > cores).then(|| {
            format!(
                "the cores were the limit: {nodes} nodes shared {cores} CPU cores, and those that \
                 poll never sleep, so each hop waited for a core"
            )
        });
    }
    let is_busy = |second: &usize| {
        let cpu = |node: &NodeResult| node.per_second.cpu_percent.get(*second).copied();
        let replicas = result.nodes.iter().filter(|node| node.height.is_some());
        let mut replicas: Vec<_> = replicas.filter_map(cpu).collect();
        replicas.sort_by(f64::total_cmp);
        replicas.iter().rev().take(2).sum::<f64>() >= ALTERNATING_PERCENT
            || result.nodes.iter().filter_map(cpu).sum::<f64>() >= BUSY_PERCENT * cores as f64
    };
    let seconds = result.per_second.len();
    let busy_seconds = (0..seconds).filter(is_busy).count();
    let nodes = result.nodes.iter().map(|node| &node.usage);
    let processes = nodes.chain(&result.switch);
    let mut demands = processes.clone().filter_map(demand);
    (2 * busy_seconds >= seconds.max(1) || demands.any(|demand| demand >= BUSY_PERCENT)).then(|| {
        format!(
            "the cores, not the network, were the limit: {} processes shared {cores} CPU cores, so \
             these figures describe this machine",
            processes.count(),
        )
    })
}

/// The share of the time in which a process ran or was ready to.
fn demand(usage: &ProcessUsage) -> Option<f64> {
    Some(usage.cpu_percent? + usage.cpu_wait_percent?)
}

fn full_queues(result: &RunResult) -> Option<String> {
    let count = result.transport.queue_full;
    // The queue of a replica that is away fills as a matter of course.
    use Fault::{Blackout, Cut, Partition, Pause, Restart};
    let takes_away = |it: &Fault| {
        matches!(
            it,
            Restart(..) | Pause(..) | Blackout(..) | Partition(..) | Cut(..)
        )
    };
    let is_any_away =
        result.config.fault.iter().any(takes_away) || result.nodes.iter().any(|node| node.crashed);
    (count > 0 && !is_any_away)
        .then(|| format!("{count} messages were dropped because their queue was full"))
}

fn resets(result: &RunResult) -> Option<String> {
    let count = result.transport.link_resets;
    let has_crash = result.nodes.iter().any(|it| it.crashed || it.restarts > 0);
    (count > 0 && !has_crash).then(|| format!("links between replicas were reset {count} times"))
}

/// quinn drops a packet that too many others have overtaken, in the same silence as a forged one.
fn drops_overtaken_packets(config: &RunConfig) -> bool {
    let reorders = |link: &Conditions| {
        link.reorder != Percent::ZERO || (link.jitter_reorders && link.jitter != Span::ZERO)
    };
    config.proto == Protocol::Quic && config.network_spec().links().iter().any(reorders)
}

fn garbage(result: &RunResult) -> Option<String> {
    let consensus = result.consensus.clone().unwrap_or_default();
    // What was meant for a node's earlier process is foreign to the next.
    let has_restart = result.nodes.iter().any(|node| node.restarts > 0);
    let rejected = if has_restart || drops_overtaken_packets(&result.config) {
        0
    } else {
        result.transport.rejected
    };
    let malformed = consensus.malformed;
    let forged = consensus.bad_signatures;
    (rejected + malformed + forged > 0).then(|| {
        format!(
            "nodes dropped {rejected} foreign or damaged packets, {malformed} malformed messages \
             and {forged} bad signatures"
        )
    })
}

/// Requests complete a block at a time, and none before the first has had its time, so a short run
/// on a long path lacks some that are merely in flight.
fn rate(result: &RunResult) -> Option<String> {
    let config = &result.config;
    let offered = config.offered_rate()?;
    let reached = result.throughput_tps?;
    let fastest = result.latency_histogram.first();
    let fastest_s = fastest.map_or(0.0, |(ms, _)| ms / 1e3);
    let before_the_first_s = (fastest_s - config.warmup().as_secs_f64()).max(0.0);
    let seconds =
        result.measured_s - before_the_first_s - config.network_spec().max_rtt().as_secs_f64();
    let completed = result.requests.completed as f64;
    let is_short = seconds > 0.0 && falls_behind(offered, completed / seconds, seconds);
    is_short.then(|| {
        let reached = if reached < 100.0 {
            round(reached)
        } else {
            reached.round()
        };
        let unit = config.unit_of_work();
        let offered = round(offered);
        format!("only {reached} of the {offered} {unit}s offered each second completed")
    })
}

fn failed(result: &RunResult) -> Option<String> {
    let count = result.requests.failed.filter(|count| *count > 0)?;
    let requests = counted(count, "request");
    Some(format!("{requests} failed, and no percentile shows that"))
}

fn unfinished(result: &RunResult) -> Option<String> {
    let oldest = result.requests.oldest_unfinished_ms?;
    let unit = result.config.unit_of_work();
    (oldest > 1.5 * result.latency_ms.max?).then(|| {
        format!(
            "the latencies understate the tail: a {unit} that had waited {oldest:.0} ms, longer \
             than any that completed, was unfinished at the end"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warns_of_cores(cores: usize, cpu: f64, wait: f64) -> bool {
        let sample = include_str!("../../tests/samples/format-1/sweep/point-1-repeat-1/run.json");
        let mut result: RunResult = serde_json::from_str(sample).unwrap();
        result.machine.cores = Some(cores);
        for node in &mut result.nodes {
            (node.usage.cpu_percent, node.usage.cpu_wait_percent) = (Some(cpu), Some(wait));
            node.per_second.cpu_percent = vec![cpu, 0.0];
        }
        about(&result).has(WarningCode::CpuBound)
    }

    #[test]
    fn the_cores_are_the_limit_when_full_taken_by_others_or_used_in_turn() {
        assert!(warns_of_cores(2, 35.0, 0.0));
        assert!(warns_of_cores(2, 10.0, 70.0));
        assert!(warns_of_cores(64, 45.0, 0.0));
        assert!(!warns_of_cores(2, 25.0, 20.0));
    }
}
