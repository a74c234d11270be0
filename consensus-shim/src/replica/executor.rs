//! Holds each reply until its request has had its time to execute.
//!
//! Requests execute one after the other, beside consensus, as on a core of their own. The time
//! passes without using a CPU, so that replicas that share cores do not slow each other by it.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::{ClientId, Outcome, Reply, Request};

#[derive(Debug)]
pub(super) struct Executor {
    /// Each with the time at which it is done.
    queue: VecDeque<(Instant, Request, Outcome)>,
    limit: usize,
}

impl Executor {
    pub fn new(limit: usize) -> Self {
        Self {
            queue: VecDeque::new(),
            limit,
        }
    }

    pub fn push(&mut self, request: Request, outcome: Outcome, takes: Duration, now: Instant) {
        let start = self.queue.back().map_or(now, |(done, ..)| now.max(*done));
        if self.queue.len() == self.limit {
            // More than the clients have under way: other replicas have answered the oldest.
            self.queue.pop_front();
        }
        self.queue.push_back((start + takes, request, outcome));
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.queue.front().map(|(done, ..)| *done)
    }

    pub fn pop_done(&mut self, now: Instant) -> Option<(ClientId, Reply)> {
        self.deadline().filter(|done| *done <= now)?;
        let (_, request, outcome) = self.queue.pop_front()?;
        let reply = Reply {
            sequence: request.sequence,
            outcome,
            payload: request.payload,
        };
        Some((request.client, reply))
    }
}
