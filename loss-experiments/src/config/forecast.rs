//! What arithmetic says of a run before it starts.

use consensus_shim::LeaderPolicy;
use itertools::Itertools;
use profiles::{Protocol, Span, network::Node};

use super::run_config::RunConfig;
use crate::{
    WarningCode, Warnings,
    netlab::Backend,
    traffic::{Load, Pace, TrafficPlan},
};

/// Measured, at each end of an idle link.
const QUIC_CONNECTION_BYTES: f64 = 50e3;
const SCTP_ASSOCIATION_BYTES: f64 = 14e3;

impl RunConfig {
    pub(crate) fn forecast(&self) -> Warnings {
        let mut warnings = Warnings::default();
        let proto = self.proto;
        for change in &self.transport.set {
            if change.section().is_some_and(|own| own != proto.section()) {
                let text = format!("--set {change} has no effect, since the replicas use {proto}");
                warnings.add(WarningCode::NoEffect, text);
            }
        }
        if let Some(plan) = self.traffic_plan() {
            warnings.add_any(WarningCode::Overloaded, self.links_too_slow(&plan));
            warnings.add_any(WarningCode::SettingChanged, self.always_reliable(&plan));
        }
        if self.system.name.is_some() {
            return warnings;
        }
        warnings.add_any(WarningCode::Overloaded, self.uplink_too_slow());
        warnings.add_any(WarningCode::Overloaded, self.batch_too_small());
        warnings.add_any(WarningCode::Overloaded, self.execution_too_slow());
        warnings.add_any(WarningCode::SpuriousTimeouts, self.timeout_too_short());
        warnings.add_any(WarningCode::Memory, self.much_memory());
        warnings.add_any(WarningCode::SettingChanged, self.tcp_adds_round_trip());
        warnings
    }

    /// Names the uplink or downlink that falls shortest, at first or after a change.
    fn links_too_slow(&self, plan: &TrafficPlan) -> Option<String> {
        // Without a clock, a round waits for the one before, and cannot ask for too much.
        let mut timed = plan.clone();
        if !matches!(plan.pace(), Pace::Every(_)) {
            timed.pattern.every = None;
        }
        let load = Load::of(&timed);
        let mut demands = Vec::new();
        for network in self.network_spec().network.at_all_times() {
            for (node, (sent, received)) in (0..).zip(load.sent.iter().zip(&load.received)) {
                let capacity = network.uplink(Node::Replica(node));
                for (link, needs, has) in [
                    ("uplink", sent.bits_per_second, capacity.bandwidth),
                    ("downlink", received.bits_per_second, capacity.downlink),
                ] {
                    let has = has
                        .bits_per_second()
                        .map_or(f64::INFINITY, |bits| bits as f64);
                    demands.push((needs / has, node, link, needs, has));
                }
            }
        }
        let (share, node, link, needs, has) =
            demands.into_iter().min_by(|a, b| b.0.total_cmp(&a.0))?;
        (share > 1.0).then(|| {
            format!(
                "r{node} would need {} for this traffic, without headers, and its {link} has {}",
                bit_rate(needs),
                bit_rate(has)
            )
        })
    }

    fn always_reliable(&self, plan: &TrafficPlan) -> Option<String> {
        let transport = match self.proto {
            Protocol::Tcp => "tcp",
            Protocol::Sctp if self.transport.tls => "sctp with TLS",
            _ => return None,
        };
        let unreliable = plan.steps().iter().filter(|step| !step.reliable);
        let names = unreliable.map(|step| &step.name).join(" and ");
        (!names.is_empty())
            .then(|| format!("{transport} cannot send once, so it sends {names} reliably"))
    }

    fn much_memory(&self) -> Option<String> {
        let replicas = f64::from(self.replicas);
        let (links, bytes, share) = match self.proto {
            Protocol::Quic => ("QUIC's connections", QUIC_CONNECTION_BYTES, "a tenth"),
            Protocol::Sctp => ("SCTP's associations", SCTP_ASSOCIATION_BYTES, "a third"),
            _ => return None,
        };
        let gib = replicas * (replicas - 1.0) * bytes / f64::from(1 << 30);
        (self.network.backend == Backend::Sim && gib >= 1.0).then(|| {
            format!("{links} among {replicas} replicas take about {gib:.1} GiB in one process; RUDP's take {share} of that")
        })
    }

    pub(super) fn uplink_too_slow(&self) -> Option<String> {
        let rate = self.rate?;
        let has = self.leader_bandwidth().bits_per_second()? as f64;
        let leaders = match self.protocol.leader {
            LeaderPolicy::Fixed => 1.0,
            LeaderPolicy::Rotating => f64::from(self.replicas),
        };
        let needs = rate * 8.0 * self.proposal_bytes_per_request() as f64 / leaders;
        (needs > has).then(|| {
            format!(
                "the leader would need {} for {rate} requests a second, and its uplink has {}",
                bit_rate(needs),
                bit_rate(has)
            )
        })
    }

    /// A view takes at least a proposal's way out and a vote's way back.
    fn batch_too_small(&self) -> Option<String> {
        let rate = self.rate?;
        let rtt = 2 * self.network_spec().min_delay();
        let max_rate = self.batch as f64 / rtt.as_secs_f64();
        (rate > max_rate).then(|| {
            format!(
                "a block of {} requests in each round trip of {rtt:.1?} carries {max_rate:.1} a \
                 second at most, not {rate}; raise --batch",
                self.batch
            )
        })
    }

    fn execution_too_slow(&self) -> Option<String> {
        let rate = self.rate?;
        let execute = self.execute;
        let max_rate = execute.0.as_secs_f64().recip();
        (rate > max_rate).then(|| {
            format!(
                "--execute {execute} allows {max_rate:.1} requests a second at most, not {rate}"
            )
        })
    }

    fn timeout_too_short(&self) -> Option<String> {
        let profile = self.transport.profile.as_ref()?;
        let max = match self.proto {
            Protocol::Sctp if profile.sctp.min_round_trips == 0 => profile.sctp.timers.max?,
            Protocol::Rudp | Protocol::Dpdk => profile.rudp.timers.max?,
            _ => return None,
        };
        let rtt = Span(self.network_spec().max_rtt());
        (max <= rtt).then(|| {
            format!(
                "{}: the timeout is at most {max}, and a round trip takes up to {rtt}, so \
                 packets are resent although they are not lost",
                self.proto
            )
        })
    }

    /// The other transports take `min` as a floor under the whole timeout.
    fn tcp_adds_round_trip(&self) -> Option<String> {
        let min = self.transport.profile.as_ref()?.tcp.timers.min?;
        let rtt = 2 * self.network_spec().min_delay();
        (self.proto == Protocol::Tcp && rtt > min.0 / 2).then(|| {
            format!(
                "tcp: the timeout is at least {}, not {min}: Linux adds min to the round trip",
                Span(rtt + min.0)
            )
        })
    }
}

fn bit_rate(bits_per_second: f64) -> String {
    let units = [(1e9, "Gbit/s"), (1e6, "Mbit/s")];
    let unit = units.into_iter().find(|(size, _)| bits_per_second >= *size);
    let (size, name) = unit.unwrap_or((1e3, "kbit/s"));
    format!("{} {name}", (10.0 * bits_per_second / size).round() / 10.0)
}
