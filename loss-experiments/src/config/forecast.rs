//! What arithmetic says of a run before it starts.

use std::time::Duration;

use consensus_shim::{BlockContents, LeaderPolicy, wire::REQUEST_HEADER_BYTES};
use profiles::{Bandwidth, Override, Percent, Protocol, Span, network::Node};

use super::{Backend, RunConfig};
use crate::{LabError, Warning, WarningCode, Warnings, testbed};

const HASH_BYTES: usize = 32;
/// Measured, at each end of an idle link.
const QUIC_CONNECTION_BYTES: f64 = 50e3;

impl RunConfig {
    /// The warnings that follow from the resolved settings alone.
    pub fn forecast(&self) -> Vec<Warning> {
        let checks = [
            (WarningCode::Overloaded, self.uplink_too_slow()),
            (WarningCode::Overloaded, self.batch_too_small()),
            (WarningCode::Overloaded, self.execution_too_slow()),
            (WarningCode::SpuriousTimeouts, self.timeout_too_short()),
            (WarningCode::Memory, self.much_memory()),
            (WarningCode::SettingChanged, self.tcp_adds_round_trip()),
        ];
        let warning = |(code, text): (_, Option<String>)| Some(Warning::new(code, text?));
        let found = checks.into_iter().filter_map(warning);
        self.idle_settings().chain(found).collect()
    }

    /// All that can be checked without starting anything or reaching a host.
    pub fn dry_run(&self) -> Result<Warnings, LabError> {
        if let Some(inventory) = &self.inventory {
            testbed::check_groups(inventory, self.replicas)?;
        }
        // TCP's nodes may have rights in their namespaces, or on their hosts, that are missing here.
        if let Some(profile) = self
            .transport
            .profile
            .as_ref()
            .filter(|_| self.proto != Protocol::Tcp)
        {
            self.stack(0).preview(profile, self.transport.tls)?;
        }
        let mut warnings = self.network.notes.clone();
        warnings.extend(self.forecast());
        Ok(warnings)
    }

    fn idle_settings(&self) -> impl Iterator<Item = Warning> {
        let proto = self.proto;
        let is_idle =
            move |one: &&Override| one.section().is_some_and(|own| own != proto.section());
        self.transport.set.iter().filter(is_idle).map(move |one| {
            let text = format!("--set {one} has no effect, since the replicas use {proto}");
            Warning::new(WarningCode::NoEffect, text)
        })
    }

    fn much_memory(&self) -> Option<String> {
        let replicas = f64::from(self.replicas);
        let gib = replicas * (replicas - 1.0) * QUIC_CONNECTION_BYTES / f64::from(1 << 30);
        let applies = self.network.backend == Backend::Sim && self.proto == Protocol::Quic;
        (applies && gib >= 1.0).then(|| {
            format!("QUIC's connections among {replicas} replicas take about {gib:.1} GiB in one process; RUDP's take a tenth of that")
        })
    }

    /// What the leader sends for each request that it proposes, to all of its receivers.
    fn proposal_bytes_per_request(&self) -> usize {
        let followers = usize::from(self.replicas).saturating_sub(1);
        let receivers = self.protocol.branches().map_or(followers, usize::from);
        let request = match self.protocol.blocks {
            BlockContents::Payloads => REQUEST_HEADER_BYTES + self.payload.0,
            _ => HASH_BYTES,
        };
        receivers.min(followers) * request
    }

    fn first_leaders_uplink(&self) -> Bandwidth {
        self.network.profile().uplink(Node::Replica(0)).bandwidth
    }

    /// How long the leader's uplink takes for a usual block.
    pub(super) fn time_to_send_a_block(&self) -> Duration {
        let in_a_round_trip = |rate: f64| rate * self.longest_round_trip().as_secs_f64();
        let requests = match self.rate {
            Some(rate) => in_a_round_trip(rate).ceil().max(1.0) as usize,
            None => self.in_flight.unwrap_or(self.batch) * usize::from(self.clients),
        };
        let bytes = requests.min(self.batch) * self.proposal_bytes_per_request();
        self.first_leaders_uplink().time_for(bytes)
    }

    fn uplink_too_slow(&self) -> Option<String> {
        let rate = self.rate?;
        let has = self.first_leaders_uplink().bits_per_second()? as f64;
        let leaders = match self.protocol.leader {
            LeaderPolicy::Fixed => 1.0,
            _ => f64::from(self.replicas),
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
        let round_trip = self.shortest_round_trip();
        let most = self.batch as f64 / round_trip.as_secs_f64();
        (rate > most).then(|| {
            format!(
                "a block of {} requests in each round trip of {round_trip:.1?} carries {most:.1} a \
                 second at most, not {rate}; raise --batch",
                self.batch
            )
        })
    }

    fn execution_too_slow(&self) -> Option<String> {
        let rate = self.rate?;
        let execute = self.execute;
        let most = execute.0.as_secs_f64().recip();
        (rate > most).then(|| {
            format!("--execute {execute} allows {most:.1} requests a second at most, not {rate}")
        })
    }

    /// Between replicas, and zero where a packet can skip the delay.
    fn shortest_round_trip(&self) -> Duration {
        let replicas: Vec<_> = (0..self.replicas).map(Node::Replica).collect();
        let profile = self.network.profile();
        let one_way = profile.links_among(&replicas).map(|link| {
            if link.reorder == Percent::ZERO {
                link.delay.0.saturating_sub(link.jitter.0)
            } else {
                Duration::ZERO
            }
        });
        2 * one_way.min().unwrap_or_default()
    }

    fn timeout_too_short(&self) -> Option<String> {
        let profile = self.transport.profile.as_ref()?;
        let max = match self.proto {
            Protocol::Sctp if profile.sctp.min_round_trips == 0 => profile.sctp.timers.max?,
            Protocol::Rudp | Protocol::Dpdk => profile.rudp.timers.max?,
            _ => return None,
        };
        let round_trip = Span(self.longest_round_trip());
        (max <= round_trip).then(|| {
            format!(
                "{}: the timeout is at most {max}, and a round trip takes up to {round_trip}, so \
                 packets are resent although they are not lost",
                self.proto
            )
        })
    }

    /// The other transports take `min` as a floor under the whole timeout.
    fn tcp_adds_round_trip(&self) -> Option<String> {
        let min = self.transport.profile.as_ref()?.tcp.timers.min?;
        let round_trip = self.shortest_round_trip();
        (self.proto == Protocol::Tcp && round_trip > min.0 / 2).then(|| {
            format!(
                "tcp: the timeout is at least {}, not {min}: Linux adds min to the round trip",
                Span(round_trip + min.0)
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
