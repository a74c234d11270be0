//! How full the links and the CPUs were.

use std::time::Duration;

use profiles::{Bandwidth, network::Node};
use transports::{Counters, Io, link::Capacity};

use crate::{
    RunResult, WarningCode,
    netlab::{LabSpec, Record, Subnet},
    result::BottleneckKind as Kind,
    traffic::Load,
};

/// The share of the time from which a link or a CPU counts as full.
pub(super) const FULL: f64 = 0.85;

/// A limited uplink or downlink.
pub(super) struct LinkLoad {
    pub kind: Kind,
    pub node: Node,
    /// Its mean, if it changed.
    pub capacity: Bandwidth,
    /// What was offered to it, as a share of that.
    pub share: f64,
}

impl LinkLoad {
    pub fn fullest(record: &Record) -> Option<Self> {
        let spec = &record.spec;
        if !spec.limits_bandwidth() && !spec.limits_downlink() {
            return None;
        }
        let impaired = spec.impaired_nodes();
        let mut all = Vec::new();
        for (node, process) in record.nodes().filter(|(node, _)| impaired.contains(node)) {
            let intervals = process.measured();
            let subnets = || Subnet::ALL.into_iter().filter(|it| spec.impairs(*it));
            let on_subnets = intervals
                .iter()
                .flat_map(|it| subnets().map(|subnet| it.traffic(subnet)));
            let counters: Counters = on_subnets.sum();
            let seconds: f64 = intervals.iter().map(|it| it.seconds()).sum();
            let up = (
                Kind::Uplink,
                counters.bytes_sent,
                mean_rate(spec, node, |it| it.bandwidth),
            );
            let down = (
                Kind::Downlink,
                counters.bytes_received,
                mean_rate(spec, node, |it| it.downlink),
            );
            for (kind, bytes, bits_per_second) in [up, down] {
                if let Some(rate) = bits_per_second.filter(|_| seconds > 0.0) {
                    all.push(Self {
                        kind,
                        node,
                        capacity: Bandwidth::from_bits_per_second(rate.round() as u64),
                        share: 8.0 * bytes as f64 / seconds / rate,
                    });
                }
            }
        }
        // The first of equals.
        all.into_iter().min_by(|a, b| b.share.total_cmp(&a.share))
    }
}

/// In bits a second, over the part of the run in which it is limited.
fn mean_rate(spec: &LabSpec, node: Node, of: fn(Capacity) -> Bandwidth) -> Option<f64> {
    let mut stages = vec![(Duration::ZERO, spec.network.uplink(node))];
    stages.extend(
        spec.network
            .stages()
            .iter()
            .map(|(at, it)| (at.0, it.uplink(node))),
    );
    let ends = stages
        .iter()
        .skip(1)
        .map(|(at, _)| *at)
        .chain([spec.duration]);
    let mut bits = 0.0;
    let mut seconds = 0.0;
    for ((from, capacity), until) in stages.iter().zip(ends) {
        let length = until.min(spec.duration).saturating_sub(*from).as_secs_f64();
        if length > 0.0 {
            bits += length * of(*capacity).bits_per_second()? as f64;
            seconds += length;
        }
    }
    Some(bits / seconds)
}

profiles::named_enum! {
    /// What keeps a node busy, as a sentence says it.
    pub(super) enum Work("work") {
        Computing = "computes",
        Executing = "executes requests",
        Stated = "does the work of its steps",
    }
}

/// The node that is busy for the largest share of the time.
pub(super) struct Busiest {
    pub node: String,
    pub work: Work,
    pub share: f64,
    pub is_full: bool,
}

impl Busiest {
    pub fn of(result: &RunResult) -> Option<Self> {
        let config = &result.config;
        let throughput = result.throughput_tps.unwrap_or(0.0);
        let mut all = vec![(
            "r0".to_owned(),
            Work::Executing,
            throughput * config.execute.0.as_secs_f64(),
        )];
        if let Some(plan) = config.traffic_plan() {
            let work = Load::of(&plan).work.into_iter().zip(0..);
            all.extend(work.map(|(time, id)| {
                (
                    Node::Replica(id).to_string(),
                    Work::Stated,
                    throughput * time.as_secs_f64(),
                )
            }));
        }
        for node in &result.nodes {
            let share = node.usage.cpu_percent.map(|percent| percent / 100.0);
            all.extend(share.map(|share| (node.name.clone(), Work::Computing, share)));
        }
        let (node, work, share) = all.into_iter().min_by(|a, b| b.2.total_cmp(&a.2))?;
        // A node that polls always runs, and a system may have many threads.
        let is_one_thread = config.io == Some(Io::Socket) && config.system.name.is_none();
        let is_full = share >= FULL && (work != Work::Computing || is_one_thread);
        Some(Self {
            node,
            work,
            share,
            is_full: is_full || result.warnings.has(WarningCode::CpuBound),
        })
    }
}
