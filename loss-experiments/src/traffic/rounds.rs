//! Times each round, from its start until enough nodes are done.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use fixedbitset::FixedBitSet;

use super::plan::{Pace, TrafficPlan};

/// Beyond this many, the oldest round that is not done is given up.
const MAX_OPEN_ROUNDS: usize = 1 << 16;

struct OpenRound {
    due: Duration,
    finishers: FixedBitSet,
    /// From the earliest start that any of them knew of, until the last was done.
    took: Option<Range<Duration>>,
}

pub(crate) struct Rounds {
    pace: Pace,
    finishers_needed: usize,
    open: BTreeMap<u64, OpenRound>,
    /// The first round that is not due yet.
    next: u64,
    given_up: u64,
}

impl Rounds {
    /// With round 0 due.
    pub fn new(plan: &TrafficPlan) -> Self {
        let mut rounds = Self {
            pace: plan.pace(),
            finishers_needed: plan.finishers_needed(),
            open: BTreeMap::new(),
            next: 0,
            given_up: 0,
        };
        rounds.open_through(0, Duration::ZERO);
        rounds
    }

    /// The latest round that is due.
    pub fn latest(&self) -> u64 {
        self.next - 1
    }

    fn open_through(&mut self, last: u64, now: Duration) {
        for round in self.next..=last {
            let due = match self.pace {
                Pace::Every(period) => Duration::from_nanos(round * period.as_nanos() as u64),
                Pace::WhenDone | Pace::Chained(_) => now,
            };
            let open = OpenRound {
                due,
                finishers: FixedBitSet::new(),
                took: None,
            };
            self.open.insert(round, open);
            self.next = round + 1;
            if self.open.len() > MAX_OPEN_ROUNDS {
                self.open.pop_first();
                self.given_up += 1;
            }
        }
    }

    /// Notes that `node` was done `at` that time. Gives the round's start and end, if that ends it.
    pub fn on_done(
        &mut self,
        node: u16,
        round: u64,
        round_start: Duration,
        at: Duration,
    ) -> Option<Range<Duration>> {
        self.open_through(round, round_start);
        let open = self.open.get_mut(&round)?;
        open.finishers.grow_and_insert(node.into());
        let took = open.took.get_or_insert(round_start..at);
        *took = took.start.min(round_start)..took.end.max(at);
        if open.finishers.count_ones(..) < self.finishers_needed {
            return None;
        }
        let took = self.open.remove(&round)?.took?;
        match self.pace {
            Pace::Every(_) => {}
            Pace::WhenDone => self.open_through(round + 1, at),
            Pace::Chained(period) => self.open_through(round + 1, at.max(took.start + period)),
        }
        Some(took)
    }

    /// How many rounds were due before `now` and are not done, and the age of the oldest.
    pub fn unfinished(&mut self, now: Duration) -> (u64, Duration) {
        if let Pace::Every(period) = self.pace {
            self.open_through((now.as_nanos() / period.as_nanos()) as u64, now);
        }
        let due = self.open.values().map(|it| it.due).filter(|due| *due < now);
        let oldest = due.clone().min().map_or(Duration::ZERO, |due| now - due);
        (self.given_up + due.count() as u64, oldest)
    }

    /// The first round after those that are done, with the nodes at which it is.
    pub fn first_open_after_last_done(&self) -> Option<(u64, usize)> {
        let latest = self.open.iter().rev().zip((0..self.next).rev());
        let trailing = latest.take_while(|((round, _), expected)| *round == expected);
        let ((round, open), _) = trailing.last()?;
        Some((*round, open.finishers.count_ones(..)))
    }
}
