//! A pattern with its counts and roles worked out.

use std::{ops::Range, time::Duration};

use profiles::{
    ProfileError, TrafficPattern,
    traffic::{Finishers, Leader, Order, Priority, Receivers, Role, Round, Step},
};
use rand::{Rng, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use transports::Lanes;

use super::message::HEADER_BYTES;

/// What starts a round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    /// The clock: an open loop.
    Every(Duration),
    /// The end of the one before.
    WhenDone,
    /// The messages of the one before, and at least so long after its start.
    Chained(Duration),
}

/// Steps that count their rounds together: `None` for the measured rounds, or else the index of a
/// background step, for it and those that follow from it.
pub(crate) type Track = Option<usize>;

#[derive(Debug, Clone)]
pub(crate) struct TrafficPlan {
    pub pattern: TrafficPattern,
    pub order: Order,
    pub nodes: u16,
}

impl TrafficPlan {
    pub fn new(pattern: TrafficPattern, nodes: u16) -> Result<Self, ProfileError> {
        Ok(Self {
            order: pattern.order()?,
            pattern,
            nodes,
        })
    }

    pub fn steps(&self) -> &[Step] {
        &self.pattern.steps
    }

    pub fn pace(&self) -> Pace {
        let every = self.pattern.every.map(|every| every.0);
        if self.steps().iter().any(|it| it.round == Round::Previous) {
            return Pace::Chained(every.unwrap_or_default());
        }
        every.map_or(Pace::WhenDone, Pace::Every)
    }

    pub fn track(&self, step: usize) -> Track {
        let root = self.order.root[step];
        self.steps()[root].every.map(|_| root)
    }

    /// The steps that begin a round of `track`.
    pub fn roots(&self, track: Track) -> impl Iterator<Item = usize> {
        let steps = 0..self.steps().len();
        steps.filter(move |&step| self.order.root[step] == step && self.track(step) == track)
    }

    /// The least time between two rounds of the track of `step`, if there is one.
    pub fn period(&self, step: usize) -> Option<Duration> {
        let every = self.steps()[self.order.root[step]].every;
        Some(every.or(self.pattern.every)?.0)
    }

    pub fn members(&self, role: Role, round: u64) -> Range<u16> {
        let leader = |round: u64| match self.pattern.leader {
            Leader::Fixed => 0,
            Leader::Rotating => (round % u64::from(self.nodes)) as u16,
        };
        let node = match role {
            Role::All => return 0..self.nodes,
            Role::Leader => leader(round),
            Role::NextLeader => leader(round + 1),
            Role::Node(node) => node,
        };
        node..node.saturating_add(1)
    }

    /// The nodes at which `round` can be done.
    pub fn finishers(&self, round: u64) -> Range<u16> {
        match self.pattern.done.at {
            Finishers::Role(role) => self.members(role, round),
            Finishers::Any(_) => 0..self.nodes,
        }
    }

    /// How many of those it takes.
    pub fn finishers_needed(&self) -> usize {
        match self.pattern.done.at {
            Finishers::Role(role) => self.members(role, 0).len(),
            Finishers::Any(count) => count.among(self.nodes).into(),
        }
    }

    /// The size of what `origin` sends in one step of one round.
    pub fn size(&self, step: usize, round: u64, origin: u16, seed: u64) -> u32 {
        let size = self.steps()[step].size;
        if size.min == size.max {
            return size.min.0 as u32;
        }
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(round << 24 | u64::from(origin) << 8 | step as u64);
        rng.random_range(size.min.0..=size.max.0) as u32
    }

    /// The length of a message of `step` that has `size`, or of each of its pieces.
    pub fn message_bytes(&self, step: usize, size: usize) -> usize {
        let needed = self.steps()[step].coded.map_or(1, |coding| coding.needed);
        size.div_ceil(needed.into()).max(HEADER_BYTES)
    }

    /// The peers of `node` in the mesh of `step`; none unless it has one. The first is its
    /// successor in a ring of all nodes, so that the mesh reaches everyone.
    pub fn mesh(&self, step: usize, node: u16, seed: u64) -> Vec<u16> {
        let Receivers::Random(degree) = self.steps()[step].to else {
            return Vec::new();
        };
        let mut rng = ChaCha8Rng::seed_from_u64(!seed);
        let mut ring: Vec<_> = (0..self.nodes).collect();
        ring.shuffle(&mut rng);
        let place = ring.iter().position(|it| *it == node).unwrap_or(0);
        ring.rotate_left(place);
        let mut peers = ring.split_off(1);
        rng.set_stream(u64::from(node) + 1);
        peers[1..].shuffle(&mut rng);
        peers.truncate(degree.into());
        peers
    }

    /// The tag that a trace gives the messages of each step, with its name.
    pub fn message_names(&self) -> Vec<(u8, String)> {
        (1..)
            .zip(self.steps().iter().map(|step| step.name.clone()))
            .collect()
    }

    /// The lanes that its steps ask for.
    pub fn lanes(&self) -> Lanes {
        Lanes {
            priority: self.steps().iter().any(|it| it.priority == Priority::High),
            unreliable: self.steps().iter().any(|it| !it.reliable),
        }
    }
}
