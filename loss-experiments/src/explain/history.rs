//! A trace, indexed by link and by node.

use std::{collections::BTreeMap, sync::LazyLock};

use consensus_shim::{View, wire::Kind};
use profiles::{network::Node, traffic::Round};
use transports::{
    link::{Impairment, Outage},
    monitor::{Limit, Recovery},
};

use super::{
    finding::Cause,
    spans::Spans,
    time::{Interval, Micros, TOLERANCE, micros, within},
};
use crate::{
    Warnings,
    netlab::recording::trace::EventKind,
    traffic::{Pace, TrafficPlan},
};

/// How many messages of a link are searched, which bounds the work on a long backlog.
pub(super) const MAX_SEARCH: usize = 10_000;

/// The type of a message of consensus, or the index of a step of traffic.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum MessageKind {
    Consensus(Kind),
    Step(usize),
}

impl PartialEq<Kind> for MessageKind {
    fn eq(&self, kind: &Kind) -> bool {
        *self == Self::Consensus(*kind)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Message {
    pub from: u16,
    pub to: u16,
    pub kind: MessageKind,
    /// In traffic, the round.
    pub view: u64,
    pub sent: Micros,
    pub received: Option<Micros>,
}

impl Message {
    pub(super) fn is_missing_at(&self, time: Micros) -> bool {
        self.received.is_none_or(|at| at > time)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct PacketDrop {
    pub at: Micros,
    pub from: u16,
    pub to: u16,
    pub kind: EventKind,
    pub frame: Option<u64>,
}

impl PacketDrop {
    /// A queue overflows for lack of bandwidth.
    pub(super) fn cause(&self) -> Cause {
        match self.kind {
            EventKind::Cut => Cause::Outage,
            EventKind::Overflowed => Cause::Bandwidth,
            _ => Cause::Loss,
        }
    }
}

/// From the sending of a dropped packet until its retransmission.
#[derive(Debug, Clone)]
pub(super) struct Loss {
    pub how: Recovery,
    pub cause: Cause,
    pub during: Interval,
}

/// What the network adds to each packet of a link.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Path {
    pub delay: Micros,
    pub jitter: Micros,
}

/// A packet that was not dropped.
#[derive(Debug, Clone, Copy)]
pub(super) struct Packet {
    pub sent: Micros,
    pub due: Micros,
}

/// One direction between two nodes. Each list is sorted by time.
#[derive(Debug, Default)]
pub(crate) struct Link {
    pub messages: Vec<Message>,
    pub(super) packets: Vec<Packet>,
    pub drops: Vec<PacketDrop>,
    /// From each time on.
    pub(super) paths: Vec<(Micros, Path)>,
    /// When each [`Limit`] held its data back.
    pub(super) limited: [Spans; 3],
    /// The one that does so now, while the trace is read, and since when.
    pub(super) limit: Option<(Limit, Micros)>,
    pub(super) recoveries: Vec<(Micros, Recovery)>,
    /// Those that made up for a drop, by their ends.
    pub(super) losses: Vec<Loss>,
    pub(super) longest_loss: Micros,
    /// In bytes.
    pub cwnd: Vec<(Micros, u64)>,
    pub(super) in_flight: Vec<(Micros, u64)>,
    /// In microseconds.
    pub rtt: Vec<(Micros, u64)>,
}

impl Link {
    pub(super) fn path_at(&self, time: Micros) -> Path {
        let path = self.paths.iter().rfind(|(from, _)| *from <= time);
        path.map(|(_, path)| *path).unwrap_or_default()
    }

    /// Those that overlap `during`, and perhaps a few after it.
    pub(super) fn losses_during(&self, during: &Interval) -> &[Loss] {
        let ends = during.start..during.end + self.longest_loss;
        within(&self.losses, ends, |loss| loss.during.end)
    }
}

/// Something that a node read.
#[derive(Debug, Clone, Copy)]
pub(super) struct Input {
    pub at: Micros,
    pub from: u16,
    /// The index of a message on its link, or `None` for requests.
    pub message: Option<usize>,
}

#[derive(Debug, Default)]
pub(super) struct NodeHistory {
    pub inputs: Vec<Input>,
    /// When it had the quorum certificate (QC) of each view.
    pub certified: BTreeMap<u64, Micros>,
    /// When it began to wait for a batch to fill.
    pub batching: Vec<Micros>,
    pub busy: Vec<Interval>,
    pub paused: Vec<Interval>,
    /// From each crash until the restart, if any.
    pub down: Vec<Interval>,
    /// When it did one thing after another without a pause.
    pub active: Spans,
    pub last_active: Option<Micros>,
    /// When its uplink or its downlink carried packets, if that is limited.
    pub uplink_busy: Spans,
    pub downlink_busy: Spans,
    /// Of a `slow` fault.
    pub send_delay: Micros,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Proposal {
    pub at: Micros,
    pub view: u64,
    pub leader: u16,
}

#[derive(Debug, Default)]
pub(crate) struct History {
    pub(super) names: Vec<Node>,
    pub links: BTreeMap<(u16, u16), Link>,
    pub(super) nodes: Vec<NodeHistory>,
    /// Each has a higher view than the one before.
    pub(super) proposals: Vec<Proposal>,
    /// When each timeout message was sent.
    pub(super) timeouts: Vec<Micros>,
    /// When any client had requests in flight.
    pub(super) waiting: Vec<Interval>,
    /// The pattern, unless the run was of consensus.
    pub(super) traffic: Option<TrafficPlan>,
    /// For each round of that, when it was done at which node, in the order of time.
    pub(super) done: BTreeMap<u64, Vec<(Micros, u16)>>,
    /// When each of them was due.
    pub(super) round_starts: BTreeMap<u64, Micros>,
    /// The requests of consensus, in the order of their ends.
    pub(super) requests: Vec<Interval>,
    /// The network from each time on, and how many of the hosts it impairs.
    pub(super) stages: Vec<(Micros, Impairment)>,
    pub(super) impaired_hosts: u16,
    /// Whether the trace has the transports' own events, as those of version 0.1 do not.
    pub(super) has_link_events: bool,
    pub(super) quorum: usize,
    pub(super) batch_wait: Micros,
    pub(super) outages: Vec<(Outage, Interval)>,
    /// Whether a packet may wait at its receiver for longer than the trace shows.
    pub(super) has_downlinks: bool,
    /// Whether the transport sent repair packets, so that a drop may have cost nothing.
    pub(super) has_repair: bool,
    pub(super) end: Micros,
    pub(super) warnings: Warnings,
}

impl History {
    pub fn name(&self, host: u16) -> Node {
        self.names[usize::from(host)]
    }

    pub fn kind_name(&self, kind: MessageKind) -> &str {
        match (kind, &self.traffic) {
            (MessageKind::Consensus(kind), _) => kind.name(),
            (MessageKind::Step(step), Some(plan)) => &plan.steps()[step].name,
            (MessageKind::Step(_), None) => "message",
        }
    }

    /// Such as `view 7`, or `the block of round 7`.
    pub(super) fn view_name(&self, message: &Message) -> String {
        match message.kind {
            MessageKind::Consensus(_) => View(message.view).to_string(),
            step => format!("the {} of round {}", self.kind_name(step), message.view),
        }
    }

    pub(super) fn node(&self, host: u16) -> &NodeHistory {
        &self.nodes[usize::from(host)]
    }

    pub(super) fn replicas(&self) -> impl Iterator<Item = u16> {
        let hosts = 0..self.names.len() as u16;
        hosts.filter(|host| matches!(self.name(*host), Node::Replica(_)))
    }

    /// Whether `host` has crashed before `time`, and has yet to restart.
    pub(super) fn crashed_before(&self, host: u16, time: Micros) -> bool {
        let mut downtimes = self.node(host).down.iter();
        downtimes.any(|down| down.start < time && time <= down.end)
    }

    pub(super) fn alive(&self, time: Micros) -> impl Iterator<Item = u16> {
        let replicas = self.replicas();
        replicas.filter(move |host| !self.crashed_before(*host, time))
    }

    /// Whether no outage lies between two hosts at that time.
    pub(super) fn are_connected(&self, one: u16, other: u16, at: Micros) -> bool {
        let mut current = self.outages.iter().filter(|it| it.1.contains(&at));
        current.all(|(outage, _)| !outage.separates(one, other))
    }

    /// Such as `r0->r2`.
    pub fn link_name(&self, (from, to): (u16, u16)) -> String {
        format!("{}->{}", self.name(from), self.name(to))
    }

    pub(super) fn link(&self, from: u16, to: u16) -> &Link {
        static UNUSED: LazyLock<Link> = LazyLock::new(Link::default);
        self.links.get(&(from, to)).unwrap_or(&UNUSED)
    }

    pub(super) fn link_mut(&mut self, from: u16, to: u16) -> &mut Link {
        let stages = self
            .stages
            .iter()
            .filter(|_| from.max(to) < self.impaired_hosts);
        let path = |(at, network): &(Micros, Impairment)| {
            let link = network.link(from, to);
            let [delay, jitter] = [link.delay, link.jitter].map(|it| micros(it.0.as_secs_f64()));
            (*at, Path { delay, jitter })
        };
        self.links.entry((from, to)).or_insert_with(|| Link {
            paths: stages.map(path).collect(),
            ..Link::default()
        })
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &Message> {
        self.links.values().flat_map(|link| &link.messages)
    }

    /// Whether it is traffic that belongs to no measured round.
    pub(super) fn is_background(&self, message: &Message) -> bool {
        match (message.kind, &self.traffic) {
            (MessageKind::Step(step), Some(plan)) => plan.track(step).is_some(),
            _ => false,
        }
    }

    /// Whether it waited for no message of its own round, as one that is passed on may have.
    pub(super) fn begins_round(&self, message: &Message) -> bool {
        let (MessageKind::Step(index), Some(plan)) = (message.kind, &self.traffic) else {
            return false;
        };
        let step = &plan.steps()[index];
        let is_first = plan.order.after[index].is_none() || step.round == Round::Previous;
        is_first && !step.forward && step.coded.is_none()
    }

    /// The work that its step states.
    pub(super) fn work_before(&self, message: &Message) -> Micros {
        match (message.kind, &self.traffic) {
            (MessageKind::Step(step), Some(plan)) => {
                micros(plan.steps()[step].work.0.as_secs_f64())
            }
            _ => 0,
        }
    }

    pub(super) fn has_chained_rounds(&self) -> bool {
        let pace = self.traffic.as_ref().map(TrafficPlan::pace);
        matches!(pace, Some(Pace::Chained(_)))
    }

    /// Whether `host` had nothing to do until requests came at the end of `during`.
    pub(super) fn is_idle(&self, host: u16, during: &Interval) -> bool {
        let last = self.inputs(host, during.end - TOLERANCE..during.end + 1);
        last.iter().any(|input| input.message.is_none())
    }

    pub(super) fn sent(&self, from: u16, to: u16, during: Interval) -> &[Message] {
        within(&self.link(from, to).messages, during, |it| it.sent)
    }

    pub(super) fn packets(&self, from: u16, to: u16, during: Interval) -> &[Packet] {
        within(&self.link(from, to).packets, during, |it| it.sent)
    }

    pub(super) fn drops(&self, from: u16, to: u16, during: Interval) -> &[PacketDrop] {
        within(&self.link(from, to).drops, during, |it| it.at)
    }

    pub(super) fn inputs(&self, host: u16, during: Interval) -> &[Input] {
        within(&self.node(host).inputs, during, |it| it.at)
    }

    /// The messages that `host` read, the latest first, each with the time of that.
    pub(super) fn last_read(
        &self,
        host: u16,
        during: Interval,
    ) -> impl Iterator<Item = (Micros, &Message)> {
        let inputs = self.inputs(host, during).iter().rev();
        inputs.filter_map(move |it| Some((it.at, &self.link(it.from, host).messages[it.message?])))
    }

    /// The message of `kind` that belongs to the view of `proposal`.
    pub(super) fn message(
        &self,
        from: u16,
        to: u16,
        kind: Kind,
        proposal: &Proposal,
    ) -> Option<&Message> {
        self.sent(from, to, proposal.at..Micros::MAX)
            .iter()
            .take_while(|it| it.kind != kind || it.view <= proposal.view)
            .take(MAX_SEARCH)
            .find(|it| it.kind == kind && it.view == proposal.view)
    }

    pub(super) fn proposal_to(&self, host: u16, proposal: &Proposal) -> Option<&Message> {
        self.message(proposal.leader, host, Kind::Proposal, proposal)
    }
}
