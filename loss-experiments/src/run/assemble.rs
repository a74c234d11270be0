//! From the outcome of a run to its result.

use std::time::Duration;

use consensus_shim::{SignatureScheme, byzantine::Misbehaviour, signature::presignature_bytes};
use itertools::Itertools;
use profiles::{Span, network::Node};
use tracing::level_filters::LevelFilter;
use transports::{Counters, Effective, Protocol};

use super::{
    bottleneck,
    outcome::{ConsensusOutcome, Outcome, WorkloadOutcome},
    verdict, warnings,
};
use crate::{
    WarningCode, Warnings,
    netlab::{
        IntervalSummary, LabSpec, LatencyRecorder, ProcessId, ProcessRecord, Record, Subnet,
        runner::SUSPENDED_AFTER,
    },
    numbers::round,
    result::{
        ConsensusTotals, FORMAT, LatencyMs, LinkResult, Machine, NodeResult, NodeSeries, Observed,
        Presignatures, ProcessUsage, Requests, RunResult, TimersMs, TransportTotals, mib,
    },
    workload::{self, consensus, system::Summary},
};

/// A thousand nodes may have a million.
const MAX_LINKS: usize = 1_024;

pub(super) fn assemble(outcome: Outcome) -> RunResult {
    let record = &outcome.record;
    let spec = &record.spec;
    let mut config = outcome.config.clone();
    config.network.settle(spec);
    config.transport.dpdk_device = spec.transport.dpdk_devices.clone();
    let keys = outcome.consensus().map(|it| it.plan.keys);
    if let Some(keys) = keys.filter(|keys| keys.scheme == SignatureScheme::ThresholdEcdsa) {
        config.protocol.presignatures = Some(keys.presignatures);
    }

    let latencies = record.all_latencies();
    let measured_s = measured(record).as_secs_f64();
    let mut per_second = latencies.per_second();
    per_second.resize(per_second.len().max(measured_s.ceil() as usize), 0);
    let has_throughput = record.latencies.len() == usize::from(spec.clients) && measured_s > 0.0;
    let (status, reason) = verdict::judge(&outcome, &latencies);
    let (network, distortions) = observed(record)
        .map(|it| it.check(spec))
        .unwrap_or_default();
    let switch = record.processes.get(&ProcessId::Switch);
    let floor = config.floor(measured(record));
    let mut result = RunResult {
        format: FORMAT,
        status,
        reason,
        started_at: humantime::format_rfc3339_seconds(outcome.began_at).to_string(),
        setup_s: record
            .started
            .map(|at| round((at - outcome.began).as_secs_f64())),
        measured_s: round(measured_s),
        simulated: spec.backend.is_simulated(),
        fingerprint: record.fingerprint.clone(),
        config,
        timers_ms: timers(record),
        requests: requests(record, &latencies),
        throughput_tps: has_throughput.then(|| round(latencies.count() as f64 / measured_s)),
        latency_ms: LatencyMs::of(&latencies),
        floor_ms: floor.map(|it| round(it.median)),
        bottleneck: None,
        steps: Vec::new(),
        per_second,
        consensus: outcome.consensus().map(|it| consensus_totals(it, record)),
        transport: transport(record),
        network,
        nodes: record
            .nodes()
            .map(|(node, process)| node_result(node, process, spec))
            .collect(),
        links: links(record),
        hosts: record.hosts.clone(),
        guest: record.guest.clone(),
        switch: switch.map(ProcessUsage::of),
        machine: Machine::this(),
        warnings: record.warnings.clone(),
        latency_histogram: latencies.histogram_ms(),
        latency_by_second: latencies.by_second_ms(),
        sweep: None,
    };
    if let WorkloadOutcome::Traffic(plan) = &outcome.workload {
        result.steps = workload::traffic::steps(plan, record);
        // The observer is a part of the lab, like the switch.
        result.nodes.truncate(plan.nodes.into());
        if !record.hosts.is_empty() {
            let error = record.clock_error;
            let text = format!(
                "a latency from one host to another may be off by {error:.1?}, as their clocks are"
            );
            result.warnings.add(WarningCode::SeveralClocks, text);
        }
    }
    if let WorkloadOutcome::System(_) = &outcome.workload {
        add_system(&mut result, record);
    }
    result.warnings.extend(distortions);
    result.warnings.extend(warnings_of(&outcome));
    result.warnings.extend(warnings::about(&result));
    result.bottleneck = Some(bottleneck::find(&result, record, floor));
    result.links.truncate(MAX_LINKS);
    result
}

fn add_system(result: &mut RunResult, record: &Record) {
    let summaries = Summary::all(record);
    let failed = summaries.iter().filter_map(|it| it.failed);
    result.requests.failed = failed.reduce(u64::saturating_add);
    let longest_gap = summaries.iter().filter_map(|it| it.longest_gap).max();
    result.requests.longest_gap_ms = longest_gap.map(|gap| round(Span(gap).millis()));
    for summary in summaries {
        result.warnings.extend(summary.warnings);
    }
    if result.simulated {
        // Computing takes no time in a guest.
        for node in &mut result.nodes {
            node.usage.cpu_percent = None;
            node.per_second.cpu_percent.clear();
        }
    }
}

/// The warnings whose causes a result does not keep.
fn warnings_of(outcome: &Outcome) -> Warnings {
    let record = &outcome.record;
    let mut warnings = Warnings::default();
    let readings = record.intervals().map(|it| &it.last.readings);
    let uncaptured: u64 = readings.map(|it| it.uncaptured).sum();
    if uncaptured > 0 {
        let text = format!("the capture lacks up to {uncaptured} packets, which came too fast");
        warnings.add(WarningCode::CapturePartial, text);
    }
    // Reports are a second apart, unless the process was stopped, as by Ctrl-Z.
    let seconds = record.nodes().flat_map(|(_, process)| &process.seconds);
    let overrun = seconds
        .map(|second| second.seconds - 1.0)
        .fold(0.0, f64::max);
    let stopped = Duration::from_secs_f64(overrun).max(record.runner_suspended);
    if stopped > SUSPENDED_AFTER {
        let text = format!(
            "the lab was stopped for {stopped:.1?} during the run, which its figures include"
        );
        warnings.add(WarningCode::Suspended, text);
    }
    if !record.spec.backend.is_simulated() && LevelFilter::current() >= LevelFilter::DEBUG {
        let text = "the nodes wrote logs, and the figures include the time for that";
        warnings.add(WarningCode::Logging, text);
    }
    warnings.add_any(WarningCode::SocketBuffer, small_socket_buffer(record));
    warnings.add_any(WarningCode::NoEffect, idle_adversary(outcome));
    warnings
}

/// A warning if replicas were to misbehave as leaders, and none of them led.
fn idle_adversary(outcome: &Outcome) -> Option<String> {
    let mut adversaries = outcome.consensus()?.plan.byzantine.clone();
    adversaries.retain(|(_, misbehaviour)| *misbehaviour != Misbehaviour::Silent);
    for (id, _) in &adversaries {
        let process = outcome.record.replica(id.0)?;
        if consensus::status(process)?.tallies.proposals > 0 {
            return None;
        }
    }
    let (id, misbehaviour) = adversaries.first()?;
    Some(format!(
        "--fault {misbehaviour}:{id} had no effect: it takes a leader, and no Byzantine replica led"
    ))
}

fn small_socket_buffer(record: &Record) -> Option<String> {
    let remedy = record.effective.as_ref()?.socket_buffer?.remedy()?;
    let drops = traffic(record, Subnet::Replicas).buffer_drops;
    (drops > 0).then(|| format!("the replicas' sockets dropped {drops} packets: {remedy}"))
}

fn measured(record: &Record) -> Duration {
    let last = record.intervals().map(|it| it.last);
    let clients = last.filter(|it| it.readings.requests.is_some());
    let longest = clients.map(|it| it.at).max();
    longest.unwrap_or_default().min(record.spec.duration)
}

fn timers(record: &Record) -> TimersMs {
    let effective = record.effective.as_ref();
    let timers = effective.map(|it| it.timers).unwrap_or_default();
    TimersMs {
        initial: timers.initial.map(Span::millis),
        min: timers.min.map(Span::millis),
        max: timers.max.map(Span::millis),
        ack_delay: timers.ack_delay.map(Span::millis),
    }
}

fn requests(record: &Record, latencies: &LatencyRecorder) -> Requests {
    let oldest = record.requests().map(|it| it.oldest_unfinished).max();
    let unfinished = record.requests().map(|it| it.unfinished);
    Requests {
        completed: latencies.count(),
        unfinished: unfinished.reduce(u64::saturating_add),
        oldest_unfinished_ms: oldest.map(|oldest| round(Span(oldest).millis())),
        ..Requests::default()
    }
}

fn consensus_totals(outcome: &ConsensusOutcome, record: &Record) -> ConsensusTotals {
    let keys = &outcome.plan.keys;
    let fork = &outcome.agreement.fork;
    let dealing = outcome
        .dealing
        .filter(|_| keys.scheme == SignatureScheme::ThresholdEcdsa);
    ConsensusTotals {
        agreement: record.started.map(|_| fork.is_none()),
        fork: fork.clone().map(|(_, chains)| chains),
        presignatures: dealing.map(|time| Presignatures {
            source: "dealer".to_owned(),
            count: keys.presignatures,
            dealer_s: round(time.as_secs_f64()),
            mib_per_replica: round(presignature_bytes(keys) as f64 / f64::from(1 << 20)),
        }),
        ..consensus::totals(record)
    }
}

fn traffic(record: &Record, subnet: Subnet) -> Counters {
    record.intervals().map(|it| it.traffic(subnet)).sum()
}

fn transport(record: &Record) -> TransportTotals {
    let replicas = traffic(record, Subnet::Replicas);
    let clients = traffic(record, Subnet::Clients);
    let is_rudp = [Protocol::Rudp, Protocol::Dpdk].contains(&record.spec.transport.protocol);
    // A client keeps what its queue refuses.
    let repliers = record
        .intervals()
        .filter(|it| it.last.readings.requests.is_none());
    let refused_replies: u64 = repliers
        .map(|it| it.traffic(Subnet::Clients).queue_full)
        .sum();
    let effective = record.effective.as_ref();
    TransportTotals {
        retransmissions: replicas.retransmissions,
        packets: replicas.packets_sent,
        bare_acks: is_rudp.then_some(replicas.bare_acks),
        copies: is_rudp.then_some(replicas.copies),
        repairs: is_rudp.then_some(replicas.repairs),
        client_retransmissions: clients.retransmissions,
        link_resets: replicas.link_resets,
        queue_full: replicas.queue_full + refused_replies,
        rejected: replicas.rejected + clients.rejected,
        congestion_control: effective.and_then(|it| it.congestion_control.clone()),
        settings: effective.map(Effective::settings).unwrap_or_default(),
        security: effective.and_then(|it| it.security.clone()),
    }
}

fn observed(record: &Record) -> Option<Observed> {
    record.intervals().next()?;
    let spec = &record.spec;
    let impaired = Subnet::ALL.into_iter().filter(|it| spec.impairs(*it));
    let ends: Counters = impaired.map(|subnet| traffic(record, subnet)).sum();
    if spec.host_netem || spec.backend.has_namespaces() {
        return Observed::by_forwarders(record, Some(ends.buffer_drops));
    }
    let mut links = ends.link;
    links.packets = ends.packets_sent;
    links.bytes = ends.bytes_sent;
    links.exposed = links.packets.saturating_sub(links.cut + links.overflowed);
    Some(Observed {
        links,
        // The kernel does not tell what it drops of its own transports on loopback.
        socket_drops: (!spec.is_in_kernel(Subnet::Replicas)).then_some(ends.buffer_drops),
        ..Observed::default()
    })
}

fn links(record: &Record) -> Vec<LinkResult> {
    let names = record.spec.nodes();
    let mut links = Vec::new();
    for (node, process) in record.nodes() {
        // Each of a node's processes has totals of its own.
        let totals = process.measured().into_iter().flat_map(|it| &it.last.links);
        let by_peer = totals.copied().into_group_map();
        for (peer, totals) in by_peer.into_iter().sorted_by_key(|(peer, _)| *peer) {
            let totals = totals.into_iter().sum();
            links.push(LinkResult::new(node, names[usize::from(peer)], &totals));
        }
    }
    links.sort_by(|a, b| b.blocked_ms.total().total_cmp(&a.blocked_ms.total()));
    links
}

fn node_result(node: Node, process: &ProcessRecord, spec: &LabSpec) -> NodeResult {
    let total = process.total();
    let seconds = || process.seconds.iter();
    NodeResult {
        name: node.to_string(),
        usage: ProcessUsage::of(process),
        tx_bytes: total.map(|it| it.tx_bytes),
        rx_bytes: total.map(|it| it.rx_bytes),
        peak_tx_mbit_per_s: peak_tx_mbit_per_s(node, process, spec),
        peak_rx_mbit_per_s: peak_mbit_per_s(process, |it| it.rx_bytes),
        height: consensus::status(process).map(|status| status.height),
        restarts: process.earlier.len(),
        crashed: process.crashed,
        lost: process.is_lost,
        per_second: NodeSeries {
            cpu_percent: seconds().map(|it| round(it.cpu_percent)).collect(),
            rss_mib: seconds().map(|it| it.rss_kib.map(mib)).collect(),
            tx_bytes: seconds().map(|it| it.tx_bytes).collect(),
            rx_bytes: seconds().map(|it| it.rx_bytes).collect(),
            cwnd_bytes: seconds().map(|it| it.cwnd_bytes.map(f64::round)).collect(),
            rtt_ms: seconds()
                .map(|it| it.rtt_s.map(|rtt| round(rtt * 1e3)))
                .collect(),
        },
    }
}

/// A fraction of a second at the end could show any rate, so it does not count.
fn peak_mbit_per_s(process: &ProcessRecord, bytes: fn(&IntervalSummary) -> u64) -> Option<f64> {
    let long_enough = process.seconds.iter().filter(|it| it.seconds >= 0.5);
    let total = process.total();
    let total = total.filter(|it| it.seconds > 0.0);
    let rate = |it: &IntervalSummary| bytes(it) as f64 * 8e-6 / it.seconds;
    long_enough
        .chain(&total)
        .map(rate)
        .reduce(f64::max)
        .map(round)
}

/// A limited uplink sends all that it is given up to its rate, and queues or drops the rest.
/// The clients' links bypass it unless they are impaired.
fn peak_tx_mbit_per_s(node: Node, process: &ProcessRecord, spec: &LabSpec) -> Option<f64> {
    let has_uplink = spec.impairs_clients || matches!(node, Node::Replica(_));
    let limit = spec.network.uplink(node).bandwidth.bits_per_second();
    let Some(limit) = limit.filter(|_| has_uplink) else {
        return peak_mbit_per_s(process, |it| it.tx_bytes);
    };
    let offered = if spec.impairs_clients {
        peak_mbit_per_s(process, |it| it.tx_bytes)?
    } else {
        peak_mbit_per_s(process, |it| it.replica_tx_bytes)?
    };
    Some(offered.min(limit as f64 / 1e6))
}
