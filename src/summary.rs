//! A result in a few lines.

use loss_experiments::{
    Impair, NetworkSettings, RunResult,
    result::{NetworkTotals, NodeResult},
};
use profiles::{ByteSize, Percent, Span};
use transports::{Io, Setting};

use crate::output::{counted, figure, grouped, table, warnings};

/// More nodes than this are shown by their busiest few.
const MAX_NODE_ROWS: usize = 10;

pub fn of(result: &RunResult) -> String {
    let status = match &result.reason {
        Some(reason) => format!("{}: {reason}", result.status),
        None => result.status.to_string(),
    };
    let status = status
        + if result.simulated {
            "; SIMULATED, in virtual time"
        } else {
            ""
        };
    let lines = [
        ("run", run(result)),
        ("signatures", signatures(result)),
        ("transport", transport(result)),
        ("windows", windows(result)),
        ("network", links(result)),
        ("status", status),
        ("throughput", throughput(result)),
        ("latency", latency(result)),
        ("consensus", consensus(result)),
        ("packets", traffic(result)),
    ];
    let rows = lines.map(|(label, text)| vec![label.to_owned(), text]);
    let mut parts = vec![
        table(&rows, 2),
        nodes(&result.nodes),
        warnings(&result.warnings),
    ];
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn run(result: &RunResult) -> String {
    let (config, protocol) = (&result.config, &result.config.protocol);
    let mut parts = vec![
        protocol.consensus.to_string(),
        counted(config.replicas, "replica"),
        format!("{} leader", protocol.leader),
        format!("batch {}", config.batch),
    ];
    parts.extend(
        protocol
            .fanout
            .map(|fanout| format!("tree of fanout {fanout}")),
    );
    parts.extend(config.fault.iter().map(ToString::to_string));
    parts.join(", ")
}

fn signatures(result: &RunResult) -> String {
    let (protocol, consensus) = (&result.config.protocol, &result.consensus);
    let culprits = consensus.bad_voters.join(" and ");
    let parts = [
        Some(protocol.scheme().to_string()),
        protocol.verify.map(|when| format!("verify {when}")),
        consensus
            .certificate_bytes
            .map(|bytes| format!("certificates of {} B", grouped(bytes as u64))),
        (consensus.signing_retries > 0)
            .then(|| counted(consensus.signing_retries, "new signer set")),
        (!culprits.is_empty()).then(|| format!("bad votes from {culprits}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn transport(result: &RunResult) -> String {
    let (config, timers) = (&result.config, &result.timers_ms);
    let changes: String = config
        .transport
        .set
        .iter()
        .map(|one| format!(" {one}"))
        .collect();
    let timers = [
        ("initial", timers.initial),
        ("min", timers.min),
        ("max", timers.max),
        ("ACK delay", timers.ack_delay),
    ];
    let known = timers
        .iter()
        .filter_map(|(name, ms)| Some(format!(", {name} {} ms", (*ms)?)));
    let mut stack = config.proto.to_string();
    match (config.io, &config.transport.dpdk_device) {
        (_, Some(device)) => stack += &format!(" on DPDK {device}"),
        (Some(Io::Poll), _) => stack += " on a polled socket",
        _ => {}
    }
    stack.extend(
        result
            .transport
            .security
            .iter()
            .map(|security| format!(" with {security}")),
    );
    format!(
        "{stack}, profile {}{changes}{}",
        config.transport.rto,
        known.collect::<String>()
    )
}

/// The settings that decide a run on a long link.
fn windows(result: &RunResult) -> String {
    let settings = &result.transport.settings;
    let keys = [
        "congestion",
        "buffer",
        "initial_window",
        "idle_restart",
        "max_burst",
    ];
    let shown = |key: &str| match settings.get(key)?.as_ref()? {
        Setting::Count(bytes) if key == "buffer" => Some(format!("{key} {}", ByteSize(*bytes))),
        Setting::Count(count) => Some(format!("{key} {count}")),
        Setting::Switch(is_on) => Some(format!("{key} {is_on}")),
        Setting::Name(name) => Some(name.clone()),
    };
    let parts: Vec<_> = keys.into_iter().filter_map(shown).collect();
    if parts.is_empty() {
        "-".to_owned()
    } else {
        parts.join(", ")
    }
}

fn links(result: &RunResult) -> String {
    let links = match result.config.impair {
        Impair::Replicas => "between replicas",
        _ => "on all links",
    };
    let fingerprint = result
        .fingerprint
        .as_ref()
        .map(|hash| format!("; fingerprint {}", &hash[..16]));
    format!(
        "{}; {links}{}",
        network(&result.config.network),
        fingerprint.unwrap_or_default()
    )
}

/// The backend, the profile, and each setting that does anything.
pub fn network(settings: &NetworkSettings) -> String {
    let share = |name, value: Option<Percent>| {
        Some(format!("{} {name}", value.filter(|v| *v != Percent::ZERO)?))
    };
    let time =
        |name, value: Option<Span>| Some(format!("{} {name}", value.filter(|v| *v != Span::ZERO)?));
    let NetworkSettings {
        burst,
        bandwidth,
        mtu,
        seed,
        ..
    } = *settings;
    let parts = [
        Some(format!("{}, {}", settings.backend, settings.name)),
        share("loss", settings.loss),
        burst
            .filter(|burst| *burst != Default::default())
            .map(|burst| format!("in bursts of {burst}")),
        time("delay", settings.delay),
        time("jitter", settings.jitter),
        (settings.jitter_reorders == Some(true)).then(|| "jitter reorders".to_owned()),
        share("reordered", settings.reorder),
        share("duplicated", settings.duplicate),
        bandwidth
            .filter(|rate| rate.bits_per_second().is_some())
            .map(|rate| rate.to_string()),
        mtu.filter(|mtu| *mtu != profiles::network::ETHERNET_MTU)
            .map(|mtu| format!("MTU {mtu}")),
        seed.map(|seed| format!("seed {seed}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn throughput(result: &RunResult) -> String {
    let (rate, completed) = (
        figure(result.throughput_tps),
        grouped(result.requests.completed),
    );
    let load = match (result.config.rate, result.config.in_flight) {
        (Some(rate), _) => format!("open loop at {rate}/s"),
        (None, each) => {
            let in_flight = each.unwrap_or(0) * usize::from(result.config.clients);
            format!("closed loop with {} in flight", grouped(in_flight as u64))
        }
    };
    format!(
        "{rate} requests/s ({completed} in {} s after {} s of warm-up, {load})",
        result.measured_s,
        result.config.warmup().as_secs_f64()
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

fn consensus(result: &RunResult) -> String {
    let consensus = &result.consensus;
    let blocks = counted(consensus.blocks, "block");
    let view_changes = counted(consensus.view_changes, "view change");
    let chains = match consensus.agreement {
        Some(true) => "all replicas agree",
        Some(false) => "REPLICAS DISAGREE",
        None => "no replica began",
    };
    let unlocks = (consensus.unlocks > 0).then(|| counted(consensus.unlocks, "unlock") + ", ");
    format!(
        "{blocks}, {view_changes}, {}{chains}",
        unlocks.unwrap_or_default()
    )
}

fn traffic(result: &RunResult) -> String {
    let resent = match result.config.impair {
        Impair::Replicas => result.transport.retransmissions,
        _ => result.transport.retransmissions + result.transport.client_retransmissions,
    };
    format!(
        "{}, {} retransmitted",
        packets(&result.network),
        grouped(resent)
    )
}

/// How many the links carried and dropped.
pub fn packets(network: &NetworkTotals) -> String {
    let cut = network.outage_drops.unwrap_or(0);
    let counts = [
        network.packets,
        network.dropped.map(|dropped| dropped - cut),
    ];
    let [sent, lost] = counts.map(|count| count.map_or("-".to_owned(), grouped));
    let mut text = format!("{sent} sent, {lost} lost");
    if let Some(told) = network.configured_loss_percent.filter(|told| *told > 0.0) {
        text += &format!(
            " ({}% for {told}% configured)",
            figure(network.observed_loss_percent)
        );
    }
    if let Some(count) = network.queue_drops.filter(|count| *count > 0) {
        text += &format!(", {} dropped at a full uplink queue", grouped(count));
    }
    text + &if cut > 0 {
        format!(", {} cut off", grouped(cut))
    } else {
        String::new()
    }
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
    let heading = [
        "node",
        "CPU %",
        "memory MiB",
        "peak out Mbit/s",
        "peak in Mbit/s",
    ];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for node in &shown {
        let name = format!(
            "{}{}",
            node.name,
            if node.lost {
                " (lost)"
            } else if node.crashed {
                " (crashed)"
            } else {
                ""
            }
        );
        let usage = [node.usage.cpu_percent, node.usage.max_rss_mib];
        let peaks = [node.peak_tx_mbit_per_s, node.peak_rx_mbit_per_s];
        rows.push([&[name][..], &usage.map(figure), &peaks.map(figure)].concat());
    }
    match all.len() - shown.len() {
        0 => table(&rows, 1),
        more => format!(
            "{}and {more} less busy nodes in run.json\n",
            table(&rows, 1)
        ),
    }
}
