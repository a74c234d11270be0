//! Holds each reply until its request has had its time to execute.
//!
//! Requests execute one after the other, beside consensus, as on a core of their own. The time
//! passes without using a CPU, so that replicas that share cores do not slow each other by it.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Instant,
};

use bytes::Bytes;

use crate::{ClientId, Outcome, Reply, Request, Settings};

#[derive(Debug)]
pub(super) struct Executor {
    /// The replies of executing requests, each with the time at which it is due.
    queue: VecDeque<(Instant, ClientId, Reply)>,
    /// The requests in `queue`, by client and sequence number.
    executing: BTreeSet<(ClientId, u64)>,
    /// Replies that are due at once.
    ready: VecDeque<(ClientId, Reply)>,
    settings: Settings,
}

impl Executor {
    pub fn new(settings: &Settings) -> Self {
        Self {
            queue: VecDeque::new(),
            executing: BTreeSet::new(),
            ready: VecDeque::new(),
            settings: *settings,
        }
    }

    pub fn execute(&mut self, request: Request, outcome: Outcome, now: Instant) {
        let client = request.client;
        let reply = self.reply_to(request, outcome);
        if self.settings.execute.is_zero() {
            return self.ready.push_back((client, reply));
        }
        let start = self.queue.back().map_or(now, |(done, ..)| now.max(*done));
        if self.queue.len() == self.settings.mempool_capacity() {
            // More than the clients have in flight: other replicas have answered the oldest.
            self.pop_queue();
        }
        self.executing.insert((client, reply.sequence));
        self.queue
            .push_back((start + self.settings.execute, client, reply));
    }

    /// Answers a reminder of a committed request, unless its first reply is still to come.
    pub fn reply_again(&mut self, request: Request) {
        let client = request.client;
        if !self.executing.contains(&(client, request.sequence)) {
            let reply = self.reply_to(request, Outcome::EARLIER);
            self.ready.push_back((client, reply));
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.queue.front().map(|(done, ..)| *done)
    }

    pub fn pop_reply(&mut self, now: Instant) -> Option<(ClientId, Reply)> {
        if self.deadline().is_some_and(|done| done <= now) {
            return self.pop_queue();
        }
        self.ready.pop_front()
    }

    fn pop_queue(&mut self) -> Option<(ClientId, Reply)> {
        let (_, client, reply) = self.queue.pop_front()?;
        self.executing.remove(&(client, reply.sequence));
        Some((client, reply))
    }

    fn reply_to(&self, mut request: Request, outcome: Outcome) -> Reply {
        if self.settings.reply_payload() == 0 {
            request.payload = Bytes::new();
        }
        Reply {
            sequence: request.sequence,
            outcome,
            payload: request.payload,
        }
    }
}
