//! The summary of a result that `run` prints. `exec` and `bench link` share its lines on the network.

use itertools::Itertools;
use loss_experiments::{
    GuestFacts, Impair, NetworkSettings, RunResult,
    result::{ConsensusTotals, NetworkTotals, NodeResult, StepResult},
};
use profiles::{
    Bandwidth, ByteSize, Percent, Span,
    network::{Burst, ETHERNET_MTU},
};
use transports::{Io, Setting};

use crate::output::{counted, figure, grouped, row, table, warnings};

/// Of more nodes than this, only the busiest few are shown.
const MAX_NODE_ROWS: usize = 10;

pub fn of(result: &RunResult) -> String {
    let totals = result.consensus.as_ref();
    let floor = |ms| format!("{} ms on an ideal transport", figure(Some(ms)));
    let gap = |ms| format!("{} ms without an answer", figure(Some(ms)));
    let lines = [
        ("label", result.config.label.clone()),
        ("run", Some(run(result))),
        ("signatures", totals.map(|it| signatures(result, it))),
        ("transport", Some(transport(result))),
        ("windows", Some(windows(result))),
        ("network", Some(links(result))),
        ("status", Some(status(result))),
        ("throughput", Some(throughput(result))),
        ("latency", Some(latency(result))),
        ("longest gap", result.requests.longest_gap_ms.map(gap)),
        ("floor", result.floor_ms.map(floor)),
        (
            "bottleneck",
            result
                .bottleneck
                .as_ref()
                .map(|it| format!("{}: {}", it.kind, it.detail)),
        ),
        ("consensus", totals.map(consensus)),
        ("packets", Some(traffic(result))),
    ];
    let lines = lines
        .into_iter()
        .filter_map(|(name, text)| Some(row(&[name, &text?])));
    let mut parts = vec![
        table(&lines.collect_vec(), 2),
        steps(&result.steps),
        nodes(&result.nodes),
        warnings(&result.warnings),
    ];
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn run(result: &RunResult) -> String {
    let config = &result.config;
    let mut parts = match (&config.system.name, &config.traffic.traffic_pattern) {
        (Some(system), _) => vec![
            format!("system {system}"),
            counted(config.replicas, "replica"),
            counted(config.clients, "client"),
        ],
        (None, Some(pattern)) => vec![
            format!("traffic {}", pattern.name),
            counted(config.replicas, "node"),
            format!("{} leader", pattern.leader),
        ],
        (None, None) => vec![
            config.protocol.consensus.to_string(),
            counted(config.replicas, "replica"),
            format!("{} leader", config.protocol.leader),
            format!("batch {}", config.batch),
        ],
    };
    parts.extend(config.traffic.traffic_set.iter().map(ToString::to_string));
    if let Some(fanout) = config.protocol.fanout {
        parts.push(format!("tree of fanout {fanout}"));
    }
    parts.extend(config.fault.iter().map(ToString::to_string));
    parts.join(", ")
}

fn signatures(result: &RunResult, consensus: &ConsensusTotals) -> String {
    let mut text = result.config.protocol.scheme().to_string();
    if let Some(when) = result.config.protocol.verify {
        text += &format!(", verify {when}");
    }
    if let Some(bytes) = consensus.certificate_bytes {
        text += &format!(", certificates of {} B", grouped(bytes as u64));
    }
    if consensus.signing_retries > 0 {
        text += &format!(", {}", counted(consensus.signing_retries, "new signer set"));
    }
    if !consensus.bad_voters.is_empty() {
        text += &format!(", bad votes from {}", consensus.bad_voters.join(" and "));
    }
    text
}

fn transport(result: &RunResult) -> String {
    let config = &result.config;
    let mut text = config.proto.to_string();
    if config.system.name.is_some() {
        text = "the system's own; for its TCP".to_owned();
    }
    if let Some(device) = &config.transport.dpdk_device {
        text += &format!(" on DPDK {device}");
    } else if config.io == Some(Io::Poll) {
        text += " on a polled socket";
    }
    if let Some(security) = &result.transport.security {
        text += &format!(" with {security}");
    }
    text += &format!(", profile {}", config.transport.rto);
    for change in &config.transport.set {
        text += &format!(" {change}");
    }
    let timers = &result.timers_ms;
    for (name, ms) in [
        ("initial", timers.initial),
        ("min", timers.min),
        ("max", timers.max),
        ("ACK delay", timers.ack_delay),
    ] {
        if let Some(ms) = ms {
            text += &format!(", {name} {ms} ms");
        }
    }
    text
}

/// The settings that limit throughput on a long link.
fn windows(result: &RunResult) -> String {
    let keys = [
        "congestion",
        "buffer",
        "initial_window",
        "idle_restart",
        "max_burst",
    ];
    let describe = |key: &str| match result.transport.settings.get(key)?.as_ref()? {
        Setting::Count(bytes) if key == "buffer" => Some(format!("{key} {}", ByteSize(*bytes))),
        Setting::Count(count) => Some(format!("{key} {count}")),
        Setting::Switch(is_on) => Some(format!("{key} {is_on}")),
        Setting::Name(name) => Some(name.clone()),
    };
    let parts: Vec<_> = keys.into_iter().filter_map(describe).collect();
    if parts.is_empty() {
        "-".to_owned()
    } else {
        parts.join(", ")
    }
}

fn links(result: &RunResult) -> String {
    let mut text = network(&result.config.network);
    text += match result.config.impair {
        Impair::Replicas => "; between replicas",
        Impair::All => "; on all links",
    };
    if let Some(hash) = &result.fingerprint {
        text += &format!("; fingerprint {}", &hash[..16]);
    }
    text
}

/// The backend, the profile, and each setting that has an effect.
pub fn network(settings: &NetworkSettings) -> String {
    fn unless<T: PartialEq>(value: Option<T>, neutral: T) -> Option<T> {
        value.filter(|value| *value != neutral)
    }
    let changes = settings.network_profile.as_ref().map(|it| it.changes.len());
    let parts = [
        Some(format!("{}, {}", settings.backend, settings.name)),
        unless(settings.loss, Percent::ZERO).map(|it| format!("{it} loss")),
        unless(settings.burst, Burst::NONE).map(|it| format!("in bursts of {it}")),
        unless(settings.delay, Span::ZERO).map(|it| format!("{it} delay")),
        unless(settings.jitter, Span::ZERO).map(|it| format!("{it} jitter")),
        unless(settings.jitter_reorders, false).map(|_| "jitter reorders".to_owned()),
        unless(settings.reorder, Percent::ZERO).map(|it| format!("{it} reordered")),
        unless(settings.duplicate, Percent::ZERO).map(|it| format!("{it} duplicated")),
        unless(settings.bandwidth, Bandwidth::UNLIMITED).map(|it| it.to_string()),
        unless(settings.downlink, Bandwidth::UNLIMITED).map(|it| format!("{it} downlink")),
        unless(changes, 0).map(|it| counted(it, "change")),
        unless(settings.mtu, ETHERNET_MTU).map(|it| format!("MTU {it}")),
        settings.seed.map(|seed| format!("seed {seed}")),
    ];
    parts.into_iter().flatten().join(", ")
}

fn status(result: &RunResult) -> String {
    let mut text = result.status.to_string();
    if let Some(reason) = &result.reason {
        text += &format!(": {reason}");
    }
    if result.simulated {
        text += &format!("; {}", simulated(result.guest.as_ref()));
    }
    text
}

/// Says that figures are from virtual time, and from which guest if that is known.
pub fn simulated(guest: Option<&GuestFacts>) -> String {
    let mut text = "SIMULATED, in virtual time".to_owned();
    if let Some(guest) = guest {
        text += &format!(", on {} in Linux {}", guest.forwarder, guest.kernel);
    }
    text
}

fn throughput(result: &RunResult) -> String {
    let config = &result.config;
    let in_flight = config.in_flight.unwrap_or(0) * usize::from(config.clients);
    let is_traffic = config.traffic.name.is_some();
    let load = match config.offered_rate() {
        Some(rate) if is_traffic => format!("open loop at {}/s", figure(Some(rate))),
        Some(rate) => format!("open loop at {rate}/s"),
        None if is_traffic => "each after the one before".to_owned(),
        None if config.system.name.is_some() => "at the client's own pace".to_owned(),
        None => format!("closed loop with {} in flight", grouped(in_flight as u64)),
    };
    let unit = result.config.unit_of_work();
    format!(
        "{} {unit}s/s ({} in {} s after {} s of warm-up, {load})",
        figure(result.throughput_tps),
        grouped(result.requests.completed),
        result.measured_s,
        config.warmup().as_secs_f64()
    )
}

fn latency(result: &RunResult) -> String {
    let ms = &result.latency_ms;
    if ms.max.is_none() {
        return "-".to_owned();
    }
    let [p50, p90, p99, p999, max, mean] =
        [ms.p50, ms.p90, ms.p99, ms.p999, ms.max, ms.mean].map(figure);
    format!("p50 {p50}, p90 {p90}, p99 {p99}, p99.9 {p999}, max {max}, mean {mean} ms")
}

fn steps(steps: &[StepResult]) -> String {
    if steps.is_empty() {
        return String::new();
    }
    let mut rows = vec![row(&["step", "messages", "bytes", "p50 ms", "p99 ms"])];
    for step in steps {
        let [messages, bytes] = [step.messages, step.bytes].map(grouped);
        let [p50, p99] = [step.p50_ms, step.p99_ms].map(figure);
        rows.push(vec![step.name.clone(), messages, bytes, p50, p99]);
    }
    table(&rows, 1)
}

fn consensus(consensus: &ConsensusTotals) -> String {
    let mut parts = vec![
        counted(consensus.blocks, "block"),
        counted(consensus.view_changes, "view change"),
    ];
    if consensus.unlocks > 0 {
        parts.push(counted(consensus.unlocks, "unlock"));
    }
    let agreement = match consensus.agreement {
        Some(true) => "all replicas agree",
        Some(false) => "REPLICAS DISAGREE",
        None => "no replica began",
    };
    format!("{}, {agreement}", parts.join(", "))
}

fn traffic(result: &RunResult) -> String {
    let mut retransmitted = result.transport.retransmissions;
    if result.config.impair == Impair::All {
        retransmitted += result.transport.client_retransmissions;
    }
    let packets = packets(&result.network);
    format!("{packets}, {} retransmitted", grouped(retransmitted))
}

pub fn packets(network: &NetworkTotals) -> String {
    let cut = network.outage_drops.unwrap_or(0);
    let lost = network.dropped.map(|dropped| dropped - cut);
    let [sent, lost] = [network.packets, lost].map(|it| it.map_or("-".to_owned(), grouped));
    let mut text = format!("{sent} sent, {lost} lost");
    if let Some(configured) = network.configured_loss_percent.filter(|it| *it > 0.0) {
        let observed = figure(network.observed_loss_percent);
        text += &format!(" ({observed}% for {configured}% configured)");
    }
    if let Some(count @ 1..) = network.queue_drops {
        text += &format!(", {} dropped at a full queue", grouped(count));
    }
    if cut > 0 {
        text += &format!(", {} cut off", grouped(cut));
    }
    text
}

fn nodes(all: &[NodeResult]) -> String {
    if all.is_empty() {
        return String::new();
    }
    let mut shown: Vec<_> = all.iter().collect();
    if all.len() > MAX_NODE_ROWS {
        let cpu = |node: &NodeResult| node.usage.cpu_percent.unwrap_or(0.0);
        shown.sort_by(|a, b| cpu(b).total_cmp(&cpu(a)));
        shown.truncate(MAX_NODE_ROWS / 2);
    }
    let heading = row(&[
        "node",
        "CPU %",
        "memory MiB",
        "peak out Mbit/s",
        "peak in Mbit/s",
    ]);
    let mut rows = vec![heading];
    for node in &shown {
        let mut name = node.name.clone();
        if node.lost {
            name += " (lost)";
        } else if node.crashed {
            name += " (crashed)";
        } else if node.restarts > 0 {
            name += " (restarted)";
        }
        rows.push(vec![
            name,
            figure(node.usage.cpu_percent),
            figure(node.usage.max_rss_mib),
            figure(node.peak_tx_mbit_per_s),
            figure(node.peak_rx_mbit_per_s),
        ]);
    }
    let mut text = table(&rows, 1);
    if shown.len() < all.len() {
        let more = all.len() - shown.len();
        text += &format!("and {more} less busy nodes in run.json\n");
    }
    text
}
