//! Builds a [`History`] from a run's trace.

use std::{
    collections::{HashMap, VecDeque},
    path::Path,
    time::Duration,
};

use consensus_shim::wire::Kind;

use super::{
    history::{
        History, Input, Link, Message, MessageKind, NodeHistory, Packet, PacketDrop, Proposal,
    },
    link_events,
    time::{Micros, TOLERANCE, micros, seconds},
};
use crate::{
    LabError, RunResult, WarningCode,
    netlab::recording::{
        self,
        trace::{self, Event, EventKind},
    },
    result::RunStatus,
    workload::consensus,
};

impl History {
    pub fn load(folder: &Path, result: &RunResult) -> Result<Self, LabError> {
        let traffic = result.config.traffic_plan();
        let names = trace::Names {
            nodes: result.config.network_spec().nodes(),
            messages: traffic.map_or_else(consensus::message_names, |it| it.message_names()),
        };
        let trace = trace::read(folder, &names)?;
        let mut builder = Builder::new(result);
        for (at, event) in trace.events {
            builder.add(at, event);
        }
        builder.add_round_starts();
        let mut history = builder.history;
        for link in history.links.values_mut() {
            link_events::set_limit(link, None, builder.totals.last_event);
            if !result.hosts.is_empty() {
                take_least_transit_for_delay(link);
            }
        }

        let mut warnings = result.warnings.to_vec();
        warnings.retain(|warning| warning.code == WarningCode::TraceIncomplete);
        let defect = match trace.damaged_line {
            Some(line) => Some(format!("is damaged from line {line} on")),
            None if warnings.is_empty() => builder.totals.shortfall(result),
            None => None,
        };
        // The silence after the end of a trace is no stall.
        if defect.is_some() || !warnings.is_empty() {
            history.end = history.end.min(builder.totals.complete_until());
        }
        history.warnings.extend(warnings);
        if let Some(defect) = defect {
            let path = folder.join(recording::Kind::Trace.to_string());
            let path = path.display();
            let end = seconds(history.end);
            let text = format!("{path} {defect}; only the first {end} are explained");
            history.warnings.add(WarningCode::TraceIncomplete, text);
        }
        if !history.has_link_events {
            let text = "this trace is from an earlier version, and lacks the transports' windows and \
                        retransmissions: time that a window cost is `unknown`, and no stall has `recovered_by`";
            history.warnings.add(WarningCode::NotMeasured, text);
        }
        if result.config.replicas == 1 {
            let text = "a single replica sends no message, so no slow view can be seen";
            history.warnings.add(WarningCode::NotMeasured, text);
        }
        Ok(history)
    }
}

/// The delay of a real network is in no setting.
fn take_least_transit_for_delay(link: &mut Link) {
    let transits = link
        .messages
        .iter()
        .filter_map(|it| Some(it.received? - it.sent));
    let least = transits.min().unwrap_or(0);
    for (_, path) in &mut link.paths {
        path.delay = path.delay.max(least);
    }
}

#[derive(Default)]
struct Builder {
    history: History,
    /// By node, time and number: the rounds that were done. And likewise, when each of them began.
    done: Vec<(u16, Micros, u64)>,
    began: Vec<(u16, Micros, Micros)>,
    limits_bandwidth: bool,
    /// The indices of the messages not yet read, by sender, receiver, kind and view.
    in_flight: HashMap<(u16, u16, MessageKind, u64), VecDeque<usize>>,
    totals: Totals,
}

impl Builder {
    fn new(result: &RunResult) -> Self {
        let config = &result.config;
        let warmup = micros(config.warmup().as_secs_f64());
        let spec = config.network_spec();
        let time = |time: Duration| micros(time.as_secs_f64());
        let mut builder = Self::default();
        let history = &mut builder.history;
        history.names = spec.nodes();
        let count = history.names.len();
        history.nodes.resize_with(count, NodeHistory::default);
        history.quorum = config.committee().quorum();
        history.batch_wait = micros(config.batch_wait.0.as_secs_f64());
        history.end = micros(result.measured_s);
        history.has_downlinks = spec.limits_downlink();
        history.has_repair = result.transport.repairs > Some(0);
        history.has_link_events = result.bottleneck.is_some();
        history.impaired_hosts = spec.impaired_nodes().len() as u16;
        let network = spec.impairment();
        let stages = network.stages().into_iter();
        history.stages = vec![(Micros::MIN, network)];
        history
            .stages
            .extend(stages.map(|(at, stage)| (time(at), stage)));
        for (host, delay) in &spec.faults.send_delays {
            history.nodes[usize::from(*host)].send_delay = time(*delay);
        }
        builder.limits_bandwidth = spec.limits_bandwidth();
        for outage in spec.faults.outages {
            let during = time(outage.during.start)..time(outage.during.end);
            history.outages.push((outage, during));
        }
        // The genesis block, so that the wait for the first proposal can be a stall too.
        history.traffic = config.traffic_plan();
        if config.replicas > 1 && history.traffic.is_none() {
            history.proposals.push(Proposal {
                at: -warmup,
                view: 0,
                leader: 0,
            });
        }
        builder
    }

    /// Of the rounds that a node is done with at once, the one with the lower number began first.
    fn add_round_starts(&mut self) {
        self.done.sort_unstable();
        self.began.sort_unstable();
        for (&(node, _, round), &(same, _, began)) in self.done.iter().zip(&self.began) {
            if node == same {
                let start = self.history.round_starts.entry(round).or_insert(began);
                *start = began.min(*start);
            }
        }
    }

    fn add(&mut self, at: Micros, event: Event) {
        self.totals.last_event = at;
        let node = &mut self.history.nodes[usize::from(event.node)];
        if event.kind != EventKind::Downlink {
            let last = node.last_active.replace(at);
            if let Some(last) = last.filter(|last| at - last <= TOLERANCE) {
                node.active.add(last..at);
            }
        }
        let duration = event.number as Micros;
        let kind = event.message.and_then(|tag| match self.history.traffic {
            Some(_) => Some(MessageKind::Step(usize::from(tag) - 1)),
            None => Kind::from_tag(tag).map(MessageKind::Consensus),
        });
        match (event.kind, kind) {
            (EventKind::Sent, Some(kind)) => self.add_sent(at, event, kind),
            (EventKind::Received, Some(kind)) => self.add_received(at, event, kind),
            (EventKind::Sent | EventKind::Received, None) => {}
            (EventKind::Done, _) => {
                let finishers = self.history.done.entry(event.number).or_default();
                finishers.push((at, event.node));
                self.done.push((event.node, at, event.number));
            }
            (EventKind::Completed, _) if self.history.traffic.is_some() => {
                self.began.push((event.node, at, at - duration));
            }
            (EventKind::Completed, _) => self.history.requests.push(at - duration..at),
            (EventKind::Downlink, _) => node.downlink_busy.add(at..at + duration),
            (
                EventKind::CwndLimited
                | EventKind::FlowLimited
                | EventKind::Paced
                | EventKind::Unblocked
                | EventKind::Rto
                | EventKind::Pto
                | EventKind::FastRetransmit
                | EventKind::Fec
                | EventKind::Cwnd
                | EventKind::Rtt
                | EventKind::InFlight,
                _,
            ) => link_events::add(&mut self.history, at, event),
            (EventKind::Requests, _) => node.inputs.push(Input {
                at,
                from: event.peer,
                message: None,
            }),
            (EventKind::Certified, _) => {
                node.certified.insert(event.number, at);
            }
            (EventKind::Batching, _) => node.batching.push(at),
            (EventKind::Busy, _) => node.busy.push(at - duration..at),
            (EventKind::Paused, _) => node.paused.push(at..at + duration),
            (EventKind::Crashed, _) => node.down.push(at..Micros::MAX),
            (EventKind::Restarted, _) => {
                if let Some(down) = node.down.last_mut() {
                    down.end = at;
                }
            }
            (EventKind::Waiting, _) => self.add_waiting(at, event.number > 0),
            (EventKind::Passed, _) => self.add_packet(at, event),
            (kind @ (EventKind::Lost | EventKind::Cut | EventKind::Overflowed), _) => {
                self.history
                    .link_mut(event.node, event.peer)
                    .drops
                    .push(PacketDrop {
                        at,
                        from: event.node,
                        to: event.peer,
                        kind,
                        frame: (event.number > 0).then_some(event.number),
                    });
            }
        }
    }

    fn add_packet(&mut self, sent: Micros, event: Event) {
        let due = sent + event.number as Micros;
        let link = self.history.link_mut(event.node, event.peer);
        link.packets.push(Packet { sent, due });
        if self.limits_bandwidth {
            let left = due - link.path_at(sent).delay;
            let node = &mut self.history.nodes[usize::from(event.node)];
            node.uplink_busy.add(sent..left);
        }
    }

    fn add_sent(&mut self, at: Micros, event: Event, kind: MessageKind) {
        let from = event.node;
        let to = event.peer;
        let view = event.number;
        let history = &mut self.history;
        let messages = &mut history.link_mut(from, to).messages;
        let in_flight = self.in_flight.entry((from, to, kind, view)).or_default();
        in_flight.push_back(messages.len());
        messages.push(Message {
            from,
            to,
            kind,
            view,
            sent: at,
            received: None,
        });
        self.totals.sent += 1;
        if kind == Kind::Proposal && history.proposals.last().is_none_or(|it| it.view < view) {
            history.proposals.push(Proposal {
                at,
                view,
                leader: from,
            });
        } else if kind == Kind::Timeout {
            history.timeouts.push(at);
        }
    }

    fn add_received(&mut self, at: Micros, event: Event, kind: MessageKind) {
        let from = event.peer;
        let key = (from, event.node, kind, event.number);
        let mut in_flight = self.in_flight.remove(&key).unwrap_or_default();
        let message = in_flight.pop_front();
        if !in_flight.is_empty() {
            self.in_flight.insert(key, in_flight);
        }
        let Some((index, link)) = message.zip(self.history.links.get_mut(&(from, event.node)))
        else {
            self.totals.first_unsent.get_or_insert(at);
            return;
        };
        link.messages[index].received = Some(at);
        let node = &mut self.history.nodes[usize::from(event.node)];
        node.inputs.push(Input { at, from, message });
    }

    fn add_waiting(&mut self, at: Micros, is_waiting: bool) {
        // The count is briefly negative if a sort has swapped two rows of one microsecond.
        let clients = &mut self.totals.waiting_clients;
        *clients += if is_waiting { 1 } else { -1 };
        match (is_waiting, *clients, self.history.waiting.last_mut()) {
            (true, 1, _) => self.history.waiting.push(at..Micros::MAX),
            (false, 0, Some(last)) => last.end = at,
            _ => {}
        }
    }
}

/// If a trace is cut at a line end, only these totals against the result show that.
#[derive(Default)]
struct Totals {
    sent: u64,
    waiting_clients: i64,
    last_event: Micros,
    /// When a message was first read that no row has as sent.
    first_unsent: Option<Micros>,
}

impl Totals {
    /// What the trace lacks compared with the result, as the rest of a sentence about the file.
    fn shortfall(&self, result: &RunResult) -> Option<String> {
        let counts = result
            .consensus
            .iter()
            .flat_map(|it| it.messages_sent.values());
        let sent = counts.fold(0_u64, |sum, count| sum.saturating_add(*count));
        if self.sent < sent {
            let why = format!("it has {} of the run's {sent} messages", self.sent);
            return Some(format!("is cut short: {why}"));
        }
        // The nodes of any other run may have gone on after their last report.
        let ended_normally = matches!(result.status, RunStatus::Ok | RunStatus::Stalled);
        if ended_normally && self.waiting_clients > 0 && result.requests.unfinished == Some(0) {
            return Some("is cut short: it ends before the run's last request does".to_owned());
        }
        None
    }

    /// The time up to which a truncated trace is complete. If it was sorted by node and then cut, it
    /// lacks them from the start.
    fn complete_until(&self) -> Micros {
        if self.sent == 0 {
            return 0;
        }
        self.first_unsent.unwrap_or(self.last_event).max(0)
    }
}
