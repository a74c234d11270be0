//! A trace, arranged to be asked what happened when.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    ops::Range,
    path::Path,
    time::Duration,
};

use consensus_shim::wire::Kind;
use profiles::network::Node;

use super::{completeness::Tally, silence::Silence, transit::seconds};
use crate::{
    LabError, RunResult, WarningCode, Warnings,
    recording::{
        self,
        trace::{self, Event, What},
    },
};

/// From the end of warm-up.
pub(crate) type Micros = i64;

/// A length of time from a result, kept within what a trace can hold.
pub(super) fn micros(seconds: f64) -> Micros {
    ((seconds * 1e6).round() as Micros).clamp(0, trace::MAX_MICROS as Micros)
}

/// A message from one replica to another.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Message {
    pub from: u16,
    pub to: u16,
    pub kind: Kind,
    pub view: u64,
    pub sent: Micros,
    pub received: Option<Micros>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Drop {
    pub at: Micros,
    pub from: u16,
    pub to: u16,
    pub what: What,
    pub frame: Option<u64>,
}

/// One direction between two nodes. Each list is in the order of time.
#[derive(Debug, Default)]
pub(crate) struct Link {
    pub messages: Vec<Message>,
    /// When each packet that passed was sent, and when it was due.
    pub passed: Vec<(Micros, Micros)>,
    pub drops: Vec<Drop>,
}

#[derive(Debug, Default)]
pub(super) struct NodeHistory {
    /// When it read what from whom: a message's place on its link, or `None` for requests.
    pub inputs: Vec<(Micros, u16, Option<usize>)>,
    pub certified: BTreeMap<u64, Micros>,
    pub batching: Vec<Micros>,
    pub busy: Vec<Range<Micros>>,
    pub paused: Vec<Range<Micros>>,
    pub crashed: Option<Micros>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Proposal {
    pub at: Micros,
    pub view: u64,
    pub leader: u16,
}

#[derive(Debug, Default)]
pub(crate) struct History {
    pub names: Vec<Node>,
    pub links: BTreeMap<(u16, u16), Link>,
    pub(super) nodes: Vec<NodeHistory>,
    /// Each of a higher view than the one before.
    pub(super) proposals: Vec<Proposal>,
    /// When a replica gave up on a view.
    pub(super) timeouts: Vec<Micros>,
    /// When any client had requests under way.
    pub(super) waiting: Vec<Range<Micros>>,
    pub(super) quorum: usize,
    pub(super) batch_wait: Micros,
    /// The hosts that each outage cuts off, and when.
    pub(super) outages: Vec<(Vec<u16>, Range<Micros>)>,
    pub(super) end: Micros,
    pub(super) silence: Silence,
    pub(super) warnings: Warnings,
}

/// What only matters while a trace is being read.
#[derive(Default)]
struct Reading {
    under_way: HashMap<(u16, u16, Kind, u64), VecDeque<usize>>,
    tally: Tally,
}

impl History {
    pub fn load(folder: &Path, result: &RunResult) -> Result<Self, LabError> {
        let mut history = Self::before_any_event(result);
        let mut reading = Reading::default();
        let trace = trace::read(folder, &result.config)?;
        for (at, event) in trace.events {
            history.take(at, event, &mut reading);
        }

        let mut stops = result.warnings.to_vec();
        stops.retain(|warning| warning.code == WarningCode::TraceIncomplete);
        let flaw = match trace.damaged_line {
            Some(line) => Some(format!("is damaged from line {line} on")),
            None if stops.is_empty() => reading.tally.shortfall(result),
            None => None,
        };
        // The silence after the end of a trace is no stall.
        if flaw.is_some() || !stops.is_empty() {
            history.end = history.end.min(reading.tally.whole_until());
        }
        history.warnings.extend(stops);
        if let Some(flaw) = flaw {
            let path = folder.join(recording::Kind::Trace.to_string());
            let explained = seconds(history.end);
            let text = format!(
                "{} {flaw}; only the first {explained} are explained",
                path.display()
            );
            history.warnings.add(WarningCode::TraceIncomplete, text);
        }
        if result.config.replicas == 1 {
            let text = "a single replica sends no message, so no slow view can be seen";
            history.warnings.add(WarningCode::NotMeasured, text);
        }
        Ok(history)
    }

    fn before_any_event(result: &RunResult) -> Self {
        let config = &result.config;
        let warmup = micros(config.warmup().as_secs_f64());
        let time = |time: Duration| micros(time.as_secs_f64()) - warmup;
        let outages = config.impairment().outages.into_iter();
        // The genesis block's, so that the wait for the first proposal can be a stall too.
        let genesis = Proposal {
            at: -warmup,
            view: 0,
            leader: 0,
        };
        let names = config.nodes();
        Self {
            nodes: names.iter().map(|_| NodeHistory::default()).collect(),
            names,
            proposals: if config.replicas > 1 {
                vec![genesis]
            } else {
                Vec::new()
            },
            quorum: config.committee().quorum(),
            batch_wait: micros(config.batch_wait.0.as_secs_f64()),
            outages: outages
                .map(|it| (it.side, time(it.during.start)..time(it.during.end)))
                .collect(),
            end: micros(result.measured_s),
            silence: Silence::of(result),
            ..Self::default()
        }
    }

    pub fn name(&self, host: u16) -> Node {
        self.names[usize::from(host)]
    }

    pub(super) fn node(&self, host: u16) -> &NodeHistory {
        &self.nodes[usize::from(host)]
    }

    /// Whether no outage lies between two hosts at that time.
    pub(super) fn are_connected(&self, one: u16, other: u16, at: Micros) -> bool {
        let mut current = self
            .outages
            .iter()
            .filter(|(_, during)| during.contains(&at));
        current.all(|(side, _)| side.contains(&one) == side.contains(&other))
    }

    pub(super) fn link(&self, from: u16, to: u16) -> &Link {
        static SILENT: Link = Link {
            messages: Vec::new(),
            passed: Vec::new(),
            drops: Vec::new(),
        };
        self.links.get(&(from, to)).unwrap_or(&SILENT)
    }

    fn take(&mut self, at: Micros, event: Event, reading: &mut Reading) {
        let Event {
            node: host,
            peer,
            what,
            message,
            number,
        } = event;
        let (node, length) = (&mut self.nodes[usize::from(host)], number as Micros);
        reading.tally.last = at;
        match (what, message) {
            (What::Sent, Some(kind)) => self.take_sent(
                Message {
                    from: host,
                    to: peer,
                    kind,
                    view: number,
                    sent: at,
                    received: None,
                },
                reading,
            ),
            (What::Received, Some(kind)) => {
                let key = (peer, host, kind, number);
                let place = reading
                    .under_way
                    .get_mut(&key)
                    .and_then(VecDeque::pop_front);
                if let Some((place, link)) = place.zip(self.links.get_mut(&(peer, host))) {
                    link.messages[place].received = Some(at);
                    node.inputs.push((at, peer, Some(place)));
                } else {
                    reading.tally.first_orphan.get_or_insert(at);
                }
                if reading.under_way.get(&key).is_some_and(VecDeque::is_empty) {
                    reading.under_way.remove(&key);
                }
            }
            (What::Sent | What::Received, None) => {}
            (What::Requests, _) => node.inputs.push((at, peer, None)),
            (What::Certified, _) => drop(node.certified.insert(number, at)),
            (What::Batching, _) => node.batching.push(at),
            (What::Busy, _) => node.busy.push(at - length..at),
            (What::Paused, _) => node.paused.push(at..at + length),
            (What::Crashed, _) => node.crashed = Some(at),
            (What::Waiting, _) => self.take_waiting(at, number > 0, reading),
            (What::Passed, _) => self
                .links
                .entry((host, peer))
                .or_default()
                .passed
                .push((at, at + length)),
            (What::Lost | What::Cut | What::Overflowed, _) => {
                let drop = Drop {
                    at,
                    from: host,
                    to: peer,
                    what,
                    frame: Some(number).filter(|frame| *frame > 0),
                };
                self.links.entry((host, peer)).or_default().drops.push(drop);
            }
        }
    }

    fn take_sent(&mut self, message: Message, reading: &mut Reading) {
        let Message {
            from,
            to,
            kind,
            view,
            sent,
            ..
        } = message;
        let messages = &mut self.links.entry((from, to)).or_default().messages;
        reading
            .under_way
            .entry((from, to, kind, view))
            .or_default()
            .push_back(messages.len());
        messages.push(message);
        reading.tally.sent += 1;
        if kind == Kind::Proposal && self.proposals.last().is_none_or(|last| last.view < view) {
            self.proposals.push(Proposal {
                at: sent,
                view,
                leader: from,
            });
        } else if kind == Kind::Timeout {
            self.timeouts.push(sent);
        }
    }

    fn take_waiting(&mut self, at: Micros, is_waiting: bool, reading: &mut Reading) {
        // Below 0 for a moment, if a sort has swapped two rows of one microsecond.
        let before = reading.tally.waiting_clients;
        reading.tally.waiting_clients += if is_waiting { 1 } else { -1 };
        match (
            before,
            reading.tally.waiting_clients,
            self.waiting.last_mut(),
        ) {
            (0, 1, _) => self.waiting.push(at..Micros::MAX),
            (1, 0, Some(last)) => last.end = at,
            _ => {}
        }
    }
}

/// The items whose time is within `during`, of a list in the order of time.
pub(crate) fn within<T>(items: &[T], during: Range<Micros>, time: impl Fn(&T) -> Micros) -> &[T] {
    let [start, end] =
        [during.start, during.end].map(|edge| items.partition_point(|item| time(item) < edge));
    &items[start..end.max(start)]
}

/// The parts of `spans`, which are in order and apart, that fall into `during`.
pub(super) fn clipped(
    spans: &[Range<Micros>],
    during: Range<Micros>,
) -> impl Iterator<Item = Range<Micros>> {
    let from = spans.partition_point(|span| span.end <= during.start);
    let inside = spans[from..]
        .iter()
        .take_while(move |span| span.start < during.end);
    inside.map(move |span| span.start.max(during.start)..span.end.min(during.end))
}
