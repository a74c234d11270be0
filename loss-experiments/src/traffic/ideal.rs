//! A pattern on an ideal transport, which has no headers, windows or losses, and knows what matters.
//!
//! A node sends a step's messages one after another at its full bandwidth, and each is received at
//! the full downlink. A message waits only for others of its own step and round, so neither
//! background traffic nor an earlier round is ever in its way.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    rc::Rc,
    time::Duration,
};

use transports::link::{Capacity, Impairment};

use super::{
    load::Load,
    message::Header,
    node::{Action, TrafficNode},
    plan::{Pace, Track, TrafficPlan},
    rounds::Rounds,
};

/// The floor is the median of this many rounds, or of one for each leader, within a budget.
const MIN_ROUNDS: u64 = 21;
const CHAIN_WARMUP_ROUNDS: u64 = 8;
const MESSAGE_BUDGET: f64 = 1e6;

/// Whom a node serves first. The nearest suit a quorum, and the farthest a round that needs all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum First {
    Nearest,
    Farthest,
}

enum Event {
    /// The first bit reaches the receiver's downlink. The last does so at that time.
    Reach(u16, Header, Duration),
    Arrive(u16, Header),
    Wake,
}

/// When each node's uplink or downlink is next free for a step of a round.
type FreeFrom = HashMap<(u16, u8, u64), Duration>;

pub(super) struct IdealRun<'a> {
    plan: &'a TrafficPlan,
    network: &'a Impairment,
    first: First,
    nodes: Vec<TrafficNode>,
    capacities: Vec<Capacity>,
    delays: HashMap<(u16, u16), Duration>,
    uplinks: FreeFrom,
    downlinks: FreeFrom,
    /// By time, and then in the order of their making; each with its node.
    events: BTreeMap<(Duration, u64), (u16, Event)>,
    serial: u64,
    /// The latest that each node has asked for.
    wake_ups: Vec<Option<Duration>>,
    now: Duration,
    rounds: Rounds,
    /// The start and the end of each round, if it was done.
    pub took: Vec<Option<Range<Duration>>>,
    /// The steps that were sent, by round.
    pub sent: Vec<Vec<bool>>,
}

impl<'a> IdealRun<'a> {
    pub fn new(plan: &'a TrafficPlan, network: &'a Impairment, rounds: u64, first: First) -> Self {
        let shared = Rc::new(plan.clone());
        let node = |id| TrafficNode::new(id, shared.clone(), network.seed);
        Self {
            plan,
            network,
            first,
            nodes: (0..plan.nodes).map(node).collect(),
            capacities: (0..plan.nodes).map(|id| network.capacity(id)).collect(),
            delays: HashMap::new(),
            uplinks: FreeFrom::new(),
            downlinks: FreeFrom::new(),
            events: BTreeMap::new(),
            serial: 0,
            wake_ups: vec![None; plan.nodes.into()],
            now: Duration::ZERO,
            rounds: Rounds::new(plan),
            took: vec![None; rounds as usize],
            sent: vec![vec![false; plan.steps().len()]; rounds as usize],
        }
    }

    /// Runs the rounds of `track`, each when nothing is left of the one before, unless they are chained.
    pub fn run(&mut self, track: Track) {
        let is_chained = track.is_none() && matches!(self.plan.pace(), Pace::Chained(_));
        let rounds = if is_chained { 1 } else { self.took.len() };
        for round in 0..rounds as u64 {
            for id in 0..self.plan.nodes {
                self.nodes[usize::from(id)].begin(track, round, self.now);
                self.push(self.now, id, Event::Wake);
            }
            while let Some(((at, _), (id, event))) = self.events.pop_first() {
                self.now = at;
                self.handle(id, event);
            }
        }
    }

    fn push(&mut self, at: Duration, node: u16, event: Event) {
        self.serial += 1;
        self.events.insert((at, self.serial), (node, event));
    }

    fn handle(&mut self, id: u16, event: Event) {
        let index = usize::from(id);
        match event {
            Event::Reach(from, header, last_bit) => {
                let time = self.capacities[index]
                    .downlink
                    .time_for(self.bytes(&header));
                let free = self
                    .downlinks
                    .entry((id, header.step, header.round))
                    .or_default();
                *free = self.now.max(*free) + time;
                let arrival = last_bit.max(*free);
                return self.push(arrival, id, Event::Arrive(from, header));
            }
            Event::Arrive(from, header) => self.nodes[index].receive(from, header, self.now),
            Event::Wake => {}
        }
        while let Some(action) = self.nodes[index].poll_action(self.now) {
            match action {
                Action::Send { header, .. } if header.round >= self.took.len() as u64 => return,
                Action::Send { header, to } => self.send(id, header, to),
                Action::Done { round, round_start } => {
                    let took = self.rounds.on_done(id, round, round_start, self.now);
                    if let (Some(slot), Some(_)) = (self.took.get_mut(round as usize), &took) {
                        *slot = took;
                    }
                }
                Action::Delivered(_) => {}
            }
        }
        if let Some(due) = self.nodes[index].deadline() {
            if self.wake_ups[index].replace(due) != Some(due) {
                self.push(due, id, Event::Wake);
            }
        }
    }

    fn bytes(&self, header: &Header) -> usize {
        self.plan
            .message_bytes(header.step.into(), header.size as usize)
    }

    fn delay(&mut self, from: u16, to: u16) -> Duration {
        let delay = self.delays.entry((from, to));
        *delay.or_insert_with(|| self.network.link(from, to).delay.0)
    }

    fn send(&mut self, from: u16, header: Header, to: Vec<u16>) {
        self.sent[header.round as usize][usize::from(header.step)] = true;
        let mut receivers: Vec<_> = to
            .into_iter()
            .map(|to| (self.delay(from, to), to))
            .collect();
        receivers.sort_by_key(|(delay, _)| *delay);
        if self.first == First::Farthest {
            receivers.reverse();
        }
        let bandwidth = self.capacities[usize::from(from)].bandwidth;
        let time = bandwidth.time_for(self.bytes(&header));
        for (delay, to) in receivers {
            let free = self
                .uplinks
                .entry((from, header.step, header.round))
                .or_default();
            let departure = self.now.max(*free);
            *free = departure + time;
            let reach = Event::Reach(from, header, departure + time + delay);
            self.push(departure + delay, to, reach);
        }
    }
}

/// The latencies of some rounds, on a network that does not change.
pub(crate) fn ideal_latencies(plan: &TrafficPlan, network: &Impairment) -> Vec<Duration> {
    let affordable = (MESSAGE_BUDGET / Load::of(plan).messages) as u64;
    // Each leader has as many turns as any other.
    let timed = MIN_ROUNDS
        .next_multiple_of(plan.nodes.into())
        .min(affordable)
        .max(1);
    // Chained rounds begin in step, and take some to drift apart.
    let warmup = match plan.pace() {
        Pace::Chained(_) => timed.min(CHAIN_WARMUP_ROUNDS),
        Pace::Every(_) | Pace::WhenDone => 0,
    };
    let rounds = warmup + timed;
    let [nearest, farthest] = [First::Nearest, First::Farthest].map(|first| {
        let mut run = IdealRun::new(plan, network, rounds, first);
        run.run(None);
        run.took
    });
    let both = nearest.into_iter().zip(farthest).skip(warmup as usize);
    both.filter_map(|(one, other)| {
        one.into_iter()
            .chain(other)
            .map(|it| it.end - it.start)
            .min()
    })
    .collect()
}
