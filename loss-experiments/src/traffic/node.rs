//! One node of a pattern: messages and the time go in; actions and a deadline come out.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    rc::Rc,
    time::Duration,
};

use fixedbitset::FixedBitSet;
use profiles::traffic::{Receivers, Role, Round};

use super::{
    message::Header,
    plan::{Pace, Track, TrafficPlan},
};

/// A round is forgotten once it is both this old and this far behind the newest.
const ROUND_LIFETIME: Duration = Duration::from_secs(30);
const MIN_ROUNDS_KEPT: usize = 64;
const MAX_ROUNDS_KEPT: usize = 16_384;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// One message, or one piece, for each entry of `to`.
    Send { header: Header, to: Vec<u16> },
    /// The node has another's message, for the first time.
    Delivered(Header),
    /// It has all that the end of the round asks of it.
    Done { round: u64, round_start: Duration },
}

struct RoundState {
    /// The earliest that this node knows of.
    start: Duration,
    /// By step: the origins whose message it has.
    held: Vec<FixedBitSet>,
    /// By step and origin: how many pieces it has.
    pieces: BTreeMap<(usize, u16), u16>,
}

#[derive(Default)]
struct TrackState {
    rounds: BTreeMap<u64, RoundState>,
    forgotten_below: u64,
    last_begun: Option<u64>,
}

/// A step that this node is to send.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Scheduled {
    due: Duration,
    step: usize,
    round: u64,
    /// For a step that answers senders.
    senders: Vec<u16>,
}

pub(crate) struct TrafficNode {
    id: u16,
    plan: Rc<TrafficPlan>,
    seed: u64,
    /// By step.
    meshes: Vec<Vec<u16>>,
    tracks: BTreeMap<Track, TrackState>,
    /// When each track that the clock drives begins its next round.
    ticks: BTreeSet<(Duration, Track)>,
    scheduled: BTreeSet<Scheduled>,
    /// The node works on one step at a time.
    busy_until: Duration,
    actions: VecDeque<Action>,
}

impl TrafficNode {
    /// It sends nothing until a round begins, or [`Self::start_clock`].
    pub fn new(id: u16, plan: Rc<TrafficPlan>, seed: u64) -> Self {
        let steps = 0..plan.steps().len();
        Self {
            id,
            meshes: steps.map(|step| plan.mesh(step, id, seed)).collect(),
            plan,
            seed,
            tracks: BTreeMap::new(),
            ticks: BTreeSet::new(),
            scheduled: BTreeSet::new(),
            busy_until: Duration::ZERO,
            actions: VecDeque::new(),
        }
    }

    /// Begins each round that the clock starts from `from` on.
    pub fn start_clock(&mut self, from: Duration) {
        let steps = self.plan.steps().iter().enumerate();
        let background = steps.filter_map(|(index, step)| Some((Some(index), step.every?.0)));
        let mut periods: Vec<_> = background.collect();
        match self.plan.pace() {
            Pace::Every(period) => periods.push((None, period)),
            Pace::Chained(_) | Pace::WhenDone if from.is_zero() => self.begin(None, 0, from),
            Pace::Chained(_) | Pace::WhenDone => {}
        }
        for (track, period) in periods {
            let first = from.as_nanos().next_multiple_of(period.as_nanos());
            self.ticks
                .insert((Duration::from_nanos(first as u64), track));
        }
    }

    /// Begins `round` as of `start`, unless it has begun that or a later one.
    pub fn begin(&mut self, track: Track, round: u64, start: Duration) {
        let last_begun = &mut self.tracks.entry(track).or_default().last_begun;
        if *last_begun >= Some(round) {
            return;
        }
        *last_begun = Some(round);
        let plan = self.plan.clone();
        for step in plan.roots(track) {
            self.schedule(step, round, start, Vec::new());
        }
    }

    /// Takes a message, or a piece of one, that `from` has sent or passed on.
    pub fn receive(&mut self, from: u16, header: Header, now: Duration) {
        let plan = self.plan.clone();
        let index = usize::from(header.step);
        let origin = header.origin;
        let Some(step) = plan.steps().get(index).filter(|_| origin < plan.nodes) else {
            return;
        };
        if step.coded.is_some() && from == origin {
            self.pass_on(header, from, 0..plan.nodes);
        }
        let Some(state) = self.round(index, header.round, header.round_start) else {
            return;
        };
        if state.held[index].contains(origin.into()) {
            return;
        }
        if let Some(coding) = step.coded {
            let pieces = state.pieces.entry((index, origin)).or_default();
            *pieces += 1;
            if *pieces < coding.needed {
                return;
            }
            state.pieces.remove(&(index, origin));
        }
        if step.forward {
            self.pass_on(header, from, self.receivers(index, header.round));
        }
        self.actions.push_back(Action::Delivered(header));
        self.hold(index, header.round, origin, now);
    }

    pub fn poll_action(&mut self, now: Duration) -> Option<Action> {
        while self.actions.is_empty() && self.deadline()? <= now {
            let next_send = self.scheduled.first().map(|it| it.due);
            // Rounds begin first, so that steps which are due together leave in the file's order.
            match self.ticks.first().copied() {
                Some((at, track)) if next_send.is_none_or(|due| at <= due) => self.tick(at, track),
                _ => {
                    let scheduled = self.scheduled.pop_first()?;
                    self.send(scheduled, now);
                }
            }
        }
        self.actions.pop_front()
    }

    pub fn deadline(&self) -> Option<Duration> {
        let next_tick = self.ticks.first().map(|(at, _)| *at);
        let next_send = self.scheduled.first().map(|it| it.due);
        next_tick.into_iter().chain(next_send).min()
    }

    fn tick(&mut self, at: Duration, track: Track) {
        self.ticks.remove(&(at, track));
        let root = self.plan.roots(track).next();
        if let Some(period) = root.and_then(|root| self.plan.period(root)) {
            self.ticks.insert((at + period, track));
            self.begin(track, (at.as_nanos() / period.as_nanos()) as u64, at);
        }
    }

    /// The state of a round, which began no later than `start`. `None` once it is forgotten.
    fn round(&mut self, step: usize, round: u64, start: Duration) -> Option<&mut RoundState> {
        let track = self.tracks.entry(self.plan.track(step)).or_default();
        while let Some((&oldest, state)) = track.rounds.first_key_value() {
            let kept = track.rounds.len();
            let is_old = kept > MIN_ROUNDS_KEPT && state.start + ROUND_LIFETIME < start;
            if !is_old && kept <= MAX_ROUNDS_KEPT {
                break;
            }
            track.rounds.pop_first();
            track.forgotten_below = oldest + 1;
        }
        if round < track.forgotten_below {
            return None;
        }
        let state = track.rounds.entry(round).or_insert_with(|| RoundState {
            start,
            held: vec![FixedBitSet::new(); self.plan.steps().len()],
            pieces: BTreeMap::new(),
        });
        state.start = state.start.min(start);
        Some(state)
    }

    /// Notes that the node has the message of `origin`, and does what waited for that.
    fn hold(&mut self, step: usize, round: u64, origin: u16, now: Duration) {
        let plan = self.plan.clone();
        let Some(state) = self.round(step, round, now) else {
            return;
        };
        let held = &mut state.held[step];
        held.grow(plan.nodes.into());
        if held.put(origin.into()) {
            return;
        }
        let count = held.count_ones(..) as u16;
        let round_start = state.start;
        let mut follow_ups = Vec::new();
        for (index, next) in plan.steps().iter().enumerate() {
            let needed = next.count.among(plan.nodes);
            if plan.order.after[index] != Some(step) || count < needed {
                continue;
            }
            match next.to {
                Receivers::Sender if count == needed => {
                    follow_ups.push((index, held.ones().map(|it| it as u16).collect()));
                }
                Receivers::Sender => follow_ups.push((index, vec![origin])),
                _ if count == needed => follow_ups.push((index, Vec::new())),
                _ => {}
            }
        }
        for (index, senders) in follow_ups {
            match (plan.steps()[index].round, plan.pace()) {
                (Round::Previous, Pace::Chained(period)) => {
                    self.schedule(index, round + 1, now.max(round_start + period), senders);
                }
                _ => self.schedule(index, round, now, senders),
            }
        }
        let is_done = step == plan.order.done && count == plan.pattern.done.count.among(plan.nodes);
        if is_done && plan.finishers(round).contains(&self.id) {
            self.actions.push_back(Action::Done { round, round_start });
        }
    }

    /// Has `step` sent after its work, from `ready` on, if this node is among its senders.
    fn schedule(&mut self, step: usize, round: u64, ready: Duration, senders: Vec<u16>) {
        let from = self.plan.steps()[step].from;
        let work = self.plan.steps()[step].work.0;
        let is_sender = self.plan.members(from, round).contains(&self.id);
        if !is_sender || self.round(step, round, ready).is_none() {
            return;
        }
        let mut due = ready;
        if !work.is_zero() {
            due = ready.max(self.busy_until) + work;
            self.busy_until = due;
        }
        self.scheduled.insert(Scheduled {
            due,
            step,
            round,
            senders,
        });
    }

    fn send(&mut self, scheduled: Scheduled, now: Duration) {
        let Scheduled { step, round, .. } = scheduled;
        let Some(round_start) = self.round(step, round, now).map(|state| state.start) else {
            return;
        };
        let header = Header {
            sent: scheduled.due,
            round,
            step: step as u8,
            origin: self.id,
            size: self.plan.size(step, round, self.id, self.seed),
            round_start,
        };
        let mut to = scheduled.senders;
        to.extend(self.receivers(step, round));
        to.retain(|node| *node != self.id);
        if let Some(coding) = self.plan.steps()[step].coded {
            // Each round begins elsewhere, so that the receivers share the work evenly.
            let first = (round * u64::from(coding.pieces)) % to.len() as u64;
            let shares = to.iter().cycle().skip(first as usize);
            to = shares.take(coding.pieces.into()).copied().collect();
        }
        self.actions.push_back(Action::Send { header, to });
        self.hold(step, round, self.id, now);
    }

    /// In an order that begins after this node, so that no receiver is the first of all senders.
    fn receivers(&self, step: usize, round: u64) -> Vec<u16> {
        match self.plan.steps()[step].to {
            Receivers::Role(Role::All) => (self.id..self.plan.nodes).chain(0..self.id).collect(),
            Receivers::Role(role) => self.plan.members(role, round).collect(),
            Receivers::Random(_) => self.meshes[step].clone(),
            Receivers::Sender => Vec::new(),
        }
    }

    fn pass_on(&mut self, header: Header, from: u16, to: impl IntoIterator<Item = u16>) {
        let have_it = [self.id, from, header.origin];
        let to = to.into_iter().filter(|it| !have_it.contains(it)).collect();
        self.actions.push_back(Action::Send { header, to });
    }
}
