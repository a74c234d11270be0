//! A trace, arranged to be asked what happened when.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    ops::Range,
    path::Path,
    time::Duration,
};

use consensus_shim::wire::Kind;
use profiles::network::Node;

use crate::{
    LabError, RunResult, WarningCode,
    recording::trace::{self, Event, What},
};

/// From the end of warm-up.
pub(crate) type Micros = i64;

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
    pub(super) warnings: Vec<String>,
}

/// What only matters while a trace is being read.
#[derive(Default)]
struct Reading {
    under_way: HashMap<(u16, u16, Kind, u64), VecDeque<usize>>,
    waiting_clients: usize,
    last: Micros,
}

impl History {
    pub fn load(folder: &Path, result: &RunResult) -> Result<Self, LabError> {
        let (config, mut reading) = (&result.config, Reading::default());
        let mut history = Self {
            names: config.nodes(),
            quorum: config.committee().quorum(),
            ..Self::default()
        };
        history
            .nodes
            .resize_with(history.names.len(), NodeHistory::default);
        let warmup = config.warmup().as_micros() as Micros;
        let time = |time: Duration| time.as_micros() as Micros - warmup;
        let outages = config.impairment().outages.into_iter();
        history.outages = outages
            .map(|it| (it.side, time(it.during.start)..time(it.during.end)))
            .collect();
        history.batch_wait = config.batch_wait.0.as_micros() as Micros;
        // The genesis block's, so that the wait for the first proposal can be a stall too.
        history
            .proposals
            .extend((config.replicas > 1).then_some(Proposal {
                at: -warmup,
                view: 0,
                leader: 0,
            }));
        let damage = trace::read(folder, config, |at, event| {
            history.take(at, event, &mut reading)
        })?;
        history.warnings = result
            .warnings
            .iter()
            .filter(|warning| warning.code == WarningCode::TraceIncomplete)
            .map(ToString::to_string)
            .chain(damage)
            .collect();
        // The silence after the end of a trace is no stall.
        history.end = if history.warnings.is_empty() {
            (result.measured_s * 1e6) as Micros
        } else {
            reading.last
        };
        if config.replicas == 1 {
            history
                .warnings
                .push("a single replica sends no message, so no stall can be seen".to_owned());
        }
        Ok(history)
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
        reading.last = at;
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
        let before = reading.waiting_clients;
        reading.waiting_clients = if is_waiting {
            before + 1
        } else {
            before.saturating_sub(1)
        };
        match (before, reading.waiting_clients, self.waiting.last_mut()) {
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
