//! From the record of a run to its result.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use consensus_shim::{Tallies, byzantine::Misbehaviour};
use profiles::Span;
use transports::{Counters, Effective, Protocol};

use super::{
    ConsensusTotals, FORMAT, LatencyRecorder, Machine, Observed, Presignatures, Requests,
    RunResult, TimersMs, TransportTotals, nodes::Interval, round, verdict, warnings,
};
use crate::{
    Backend, Impair, WarningCode,
    node::control::{ClientReadings, Name, Sample},
    run::{
        SUSPENDED_AFTER,
        record::{NodeRecord, Record},
    },
};

impl RunResult {
    pub(crate) fn from_record(record: Record) -> Self {
        let mut latencies = LatencyRecorder::default();
        record
            .latencies
            .iter()
            .for_each(|client| latencies.add(client));
        let (completed, measured_s) = (latencies.count(), record.measured().as_secs_f64());
        let mut per_second = latencies.per_second();
        per_second.resize(per_second.len().max(measured_s.ceil() as usize), 0);
        let has_all_clients = record.latencies.len() == usize::from(record.config.clients);
        let (status, reason) = verdict::judge(&record, &latencies);
        let nodes = record.nodes.iter().filter(|(name, _)| name.is_node());

        let checked = record
            .observed()
            .map(|observed| observed.check(&record.config));
        let (network, distortions) = checked.unwrap_or_default();

        let uncaptured: u64 = record
            .wholes()
            .map(|whole| whole.last.readings.uncaptured)
            .sum();
        let mut result = Self {
            format: FORMAT,
            status,
            reason,
            started_at: humantime::format_rfc3339_seconds(record.started).to_string(),
            setup_s: record.setup_s.map(round),
            measured_s: round(measured_s),
            simulated: record.config.network.backend == Backend::Sim,
            fingerprint: record.fingerprint.clone(),
            config: record.config.clone(),
            timers_ms: record.timers(),
            requests: record.requests(completed),
            throughput_tps: (has_all_clients && measured_s > 0.0)
                .then(|| round(completed as f64 / measured_s)),
            latency_ms: latencies.summary(),
            per_second,
            consensus: record.consensus(),
            transport: record.transport(),
            network,
            nodes: nodes
                .map(|(name, node)| node.result(*name, &record.config))
                .collect(),
            hosts: record.hosts.clone(),
            switch: record.nodes.get(&Name::Switch).map(NodeRecord::usage),
            machine: Machine::this(),
            warnings: record.warnings.clone(),
            latency_histogram: latencies.histogram_ms(),
            latency_by_second: latencies.by_second_ms(),
            sweep: None,
        };
        for departure in record
            .effective
            .iter()
            .flat_map(|it| it.departures.values())
        {
            result.warnings.add(WarningCode::SettingChanged, departure);
        }
        result.warnings.extend(distortions);
        if uncaptured > 0 {
            let text = format!("the capture lacks up to {uncaptured} packets, which came too fast");
            result.warnings.add(WarningCode::CapturePartial, text);
        }
        if let Some(text) = record.suspension() {
            result.warnings.add(WarningCode::Suspended, text);
        }
        if let Some(text) = record.small_socket_buffer() {
            result.warnings.add(WarningCode::SocketBuffer, text);
        }
        if let Some(text) = record.idle_plot() {
            result.warnings.add(WarningCode::NoEffect, text);
        }
        result.warnings.extend(warnings::about(&result));
        result
    }
}

impl Record {
    fn wholes(&self) -> impl Iterator<Item = Interval<'_>> {
        self.nodes.values().filter_map(NodeRecord::whole)
    }

    /// Each client's last readings.
    pub(super) fn clients(&self) -> impl Iterator<Item = ClientReadings> {
        self.wholes().filter_map(|whole| whole.last.readings.client)
    }

    /// A warning if replicas were to misbehave as leaders, and none of them led.
    fn idle_plot(&self) -> Option<String> {
        let mut plotters = self.config.byzantine();
        plotters.retain(|(_, misbehaviour)| *misbehaviour != Misbehaviour::Silent);
        let mut proposals = 0;
        for (id, _) in &plotters {
            let last = self.nodes.get(&Name::Replica(*id))?.last.as_ref()?;
            proposals += last.readings.replica.as_ref()?.tallies.proposals;
        }
        let (id, misbehaviour) = plotters.first().filter(|_| proposals == 0)?;
        Some(format!(
            "--fault {misbehaviour}:{id} had no effect: it takes a leader, and no Byzantine replica led"
        ))
    }

    /// A warning if the runner or a node was stopped, as by Ctrl-Z.
    fn suspension(&self) -> Option<String> {
        let nodes = self.nodes.iter().filter(|(name, _)| name.is_node());
        let latest = nodes.map(|(_, node)| node.longest_overrun()).max();
        let away = latest.unwrap_or_default().max(self.runner_suspended);
        (away > SUSPENDED_AFTER).then(|| {
            format!("the lab was stopped for {away:.1?} during the run, which its figures include")
        })
    }

    fn small_socket_buffer(&self) -> Option<String> {
        let remedy = self.effective.as_ref()?.socket_buffer?.remedy()?;
        let drops = self.traffic().0.buffer_drops;
        (drops > 0).then(|| format!("the replicas' sockets dropped {drops} packets: {remedy}"))
    }

    fn measured(&self) -> Duration {
        let clients = self
            .wholes()
            .filter(|whole| whole.last.readings.client.is_some());
        let longest = clients.map(|whole| whole.last.at).max();
        longest.unwrap_or_default().min(self.config.duration.0)
    }

    fn timers(&self) -> TimersMs {
        let timers = self
            .effective
            .as_ref()
            .map(|e| e.timers)
            .unwrap_or_default();
        let [initial, min, max, ack_delay] = timers.by_key().map(|(_, t)| t.map(Span::millis));
        TimersMs {
            initial,
            min,
            max,
            ack_delay,
        }
    }

    fn requests(&self, completed: u64) -> Requests {
        let unfinished = || self.clients().map(|client| client.unfinished);
        let oldest = unfinished().map(|unfinished| unfinished.oldest).max();
        Requests {
            completed,
            unfinished: oldest.map(|_| unfinished().map(|unfinished| unfinished.count).sum()),
            oldest_unfinished_ms: oldest.map(|oldest| round(Span(oldest).millis())),
        }
    }

    fn consensus(&self) -> ConsensusTotals {
        let growths = |count: fn(&Tallies) -> u64| {
            self.wholes()
                .map(move |whole| whole.growth(|r| Some(count(&r.replica.as_ref()?.tallies))))
        };
        let height = |end: fn(Interval<'_>) -> &Sample| {
            let statuses = self
                .wholes()
                .filter_map(|whole| end(whole).readings.replica.as_ref());
            statuses.map(|status| status.height).max().unwrap_or(0)
        };
        let statuses = || {
            self.wholes()
                .filter_map(|whole| whole.last.readings.replica.as_ref())
        };
        let bad_voters: BTreeSet<_> = statuses().flat_map(|status| &status.bad_voters).collect();
        let bad_replies = self
            .wholes()
            .map(|whole| whole.growth(|r| Some(r.client?.malformed)));
        let mut messages_sent = BTreeMap::new();
        for (kind, count) in self
            .wholes()
            .flat_map(|whole| &whole.last.readings.messages_sent)
        {
            *messages_sent.entry(kind.clone()).or_default() += count;
        }
        ConsensusTotals {
            messages_sent,
            blocks: height(|whole| whole.last) - height(|whole| whole.first),
            view_changes: growths(|t| t.view_changes).max().unwrap_or(0),
            agreement: self.setup_s.map(|_| self.agreement.fork.is_none()),
            fork: self.agreement.fork.clone().map(|(_, chains)| chains),
            bad_voters: bad_voters.iter().map(ToString::to_string).collect(),
            signing_retries: growths(|t| t.signing_retries).sum(),
            unlocks: growths(|t| t.unlocks).sum(),
            presignatures: self
                .config
                .protocol
                .presignatures
                .filter(|_| !self.dealing.is_zero())
                .map(|count| Presignatures {
                    source: "dealer".to_owned(),
                    count,
                    dealer_s: round(self.dealing.as_secs_f64()),
                    mib_per_replica: round(
                        self.config.key_plan().presignature_bytes() as f64 / f64::from(1 << 20),
                    ),
                }),
            certificate_bytes: statuses()
                .filter_map(|status| status.certificate_bytes)
                .max(),
            blocks_fetched: growths(|t| t.blocks_fetched).sum(),
            checkpoints_adopted: growths(|t| t.checkpoints_adopted).sum(),
            repeated_requests: growths(|t| t.repeated_requests).max().unwrap_or(0),
            malformed: growths(|t| t.malformed).chain(bad_replies).sum(),
            bad_signatures: growths(|t| t.bad_signatures).sum(),
        }
    }

    /// What all nodes counted on the consensus network, and on the client network.
    fn traffic(&self) -> (Counters, Counters) {
        let consensus = self.wholes().map(|whole| whole.consensus()).sum();
        (consensus, self.wholes().map(|whole| whole.clients()).sum())
    }

    fn transport(&self) -> TransportTotals {
        let (consensus, clients) = self.traffic();
        let is_rudp = matches!(self.config.proto, Protocol::Rudp | Protocol::Dpdk);
        // A client keeps what its queue refuses.
        let replies = self
            .wholes()
            .filter(|whole| whole.last.readings.replica.is_some());
        TransportTotals {
            retransmissions: consensus.retransmissions,
            packets: consensus.packets_sent,
            bare_acks: is_rudp.then_some(consensus.bare_acks),
            copies: is_rudp.then_some(consensus.copies),
            security: self.effective.as_ref().and_then(|e| e.security.clone()),
            settings: self
                .effective
                .as_ref()
                .map(Effective::settings)
                .unwrap_or_default(),
            client_retransmissions: clients.retransmissions,
            link_resets: consensus.link_resets,
            queue_full: consensus.queue_full
                + replies.map(|whole| whole.clients().queue_full).sum::<u64>(),
            rejected: consensus.rejected + clients.rejected,
            congestion_control: self
                .effective
                .as_ref()
                .and_then(|e| e.congestion_control.clone()),
        }
    }

    fn observed(&self) -> Option<Observed> {
        self.wholes().next()?;
        let ends = match (self.traffic(), self.config.impair) {
            ((consensus, _), Impair::Replicas) => consensus,
            ((consensus, clients), Impair::All) => consensus + clients,
        };
        let forwarders = self
            .wholes()
            .filter_map(|whole| whole.first.readings.switch.zip(whole.last.readings.switch));
        let seen = forwarders
            .map(|(first, last)| Observed::at_switch(first, last, Some(ends.buffer_drops)));
        if self.config.host_netem || self.nodes.contains_key(&Name::Switch) {
            return seen.reduce(Observed::and);
        }
        let mut links = ends.link;
        (links.packets, links.bytes) = (ends.packets_sent, ends.bytes_sent);
        links.exposed = links.packets.saturating_sub(links.cut + links.overflowed);
        Some(Observed {
            links,
            // The kernel does not tell what it drops of TCP on loopback.
            socket_drops: (self.config.proto != Protocol::Tcp).then_some(ends.buffer_drops),
            ..Observed::default()
        })
    }
}
