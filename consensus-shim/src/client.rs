//! A client, as a state machine: it sends each request to all replicas, and is done with it at
//! f + 1 matching replies.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    ClientId, ClientMessage, Executed, Outcome, ReplicaId, Reply, Request, Settings, wire::Wire,
};

/// When clients send.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Load {
    /// Whenever a request completes, so a slow system is offered less.
    Closed {
        /// Requests under way at each client.
        in_flight: usize,
    },
    /// At even intervals, whatever the system does. Latency counts from the intended time.
    Open {
        /// Requests a second, of all clients together.
        rate: f64,
    },
}

impl Load {
    /// The most requests that one client can have under way.
    pub const MAX_IN_FLIGHT: usize = Executed::SPAN as usize / 2;
}

/// The requests that are due and not complete.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    /// How many, with those that an open loop has not been able to send yet.
    pub count: u64,
    /// The age of the oldest.
    pub oldest: Duration,
}

struct Pending {
    since: Instant,
    message: Bytes,
    replies: SmallVec<[(ReplicaId, Outcome); 2]>,
}

/// One client.
pub struct Client {
    id: ClientId,
    settings: Settings,
    payload: Bytes,
    started: Instant,
    /// The sequence number of the oldest unfinished request, which is the first in `window`.
    oldest: u64,
    /// `None` for a request that completed out of turn.
    window: VecDeque<Option<Pending>>,
    under_way: usize,
    /// For each replica, the next request that it has not been sent.
    unsent: Vec<u64>,
    /// When to send reminders, if the oldest request is still the same by then.
    remind_at: Option<Instant>,
    malformed: u64,
}

impl Client {
    /// A client whose load begins at `start`.
    pub fn new(id: ClientId, settings: Settings, start: Instant) -> Self {
        Self {
            id,
            settings,
            payload: vec![0; settings.payload].into(),
            started: start,
            oldest: 0,
            window: VecDeque::new(),
            under_way: 0,
            unsent: vec![0; settings.committee.size()],
            remind_at: None,
            malformed: 0,
        }
    }

    /// Takes whatever a replica sent, and gives the latency if that completes a request.
    pub fn handle_reply(
        &mut self,
        from: ReplicaId,
        message: Bytes,
        now: Instant,
    ) -> Option<Duration> {
        let reply = Reply::decode(message).ok();
        let Some(reply) = reply.filter(|reply| reply.payload == self.payload) else {
            self.malformed += 1;
            return None;
        };
        let index = usize::try_from(reply.sequence.checked_sub(self.oldest)?).ok()?;
        let slot = self.window.get_mut(index)?;
        let replies = &mut slot.as_mut()?.replies;
        replies.retain(|(replica, _)| *replica != from);
        replies.push((from, reply.outcome));
        let matching = replies
            .iter()
            .filter(|(_, outcome)| *outcome == reply.outcome);
        if matching.count() <= self.settings.committee.faults() {
            return None;
        }
        let done = slot.take()?;
        self.under_way -= 1;
        while self.window.front().is_some_and(Option::is_none) {
            self.window.pop_front();
            self.oldest += 1;
            self.remind_at = None;
        }
        Some(now.saturating_duration_since(done.since))
    }

    /// Learns that messages to `replica` may have been lost.
    pub fn handle_reset(&mut self, replica: ReplicaId) {
        self.unsent[replica.index()] = 0;
    }

    /// Issues the requests that are due, and offers `send` all that the replicas have not had.
    /// What it refuses is offered again at the next tick, unless it has completed by then.
    pub fn tick(&mut self, now: Instant, mut send: impl FnMut(ReplicaId, Bytes) -> bool) {
        while self.has_room() {
            let sequence = self.next_sequence();
            let since = self.intended_time(sequence).unwrap_or(now);
            if since > now {
                break;
            }
            self.under_way += 1;
            self.window.push_back(Some(Pending {
                since,
                message: ClientMessage::Request(self.request(sequence)).encode(),
                replies: SmallVec::new(),
            }));
        }
        self.remind_if_stuck(now);
        for (replica, unsent) in self.settings.committee.members().zip(&mut self.unsent) {
            *unsent = self.oldest.max(*unsent);
            for slot in self.window.range((*unsent - self.oldest) as usize..) {
                if slot
                    .as_ref()
                    .is_some_and(|one| !send(replica, one.message.clone()))
                {
                    break;
                }
                *unsent += 1;
            }
        }
    }

    /// When to tick again if no reply comes.
    pub fn deadline(&self) -> Option<Instant> {
        let next_request = self.intended_time(self.next_sequence());
        let next_request = next_request.filter(|_| self.has_room());
        next_request.into_iter().chain(self.remind_at).min()
    }

    /// What is due by `now` and not complete.
    pub fn unfinished(&self, now: Instant) -> Unfinished {
        let next = self.next_sequence();
        let unsent_since = self.intended_time(next).filter(|since| *since <= now);
        let unsent = match (self.settings.load, unsent_since) {
            (Load::Open { rate }, Some(since)) => {
                1 + ((now - since).as_secs_f64() * rate / f64::from(self.settings.clients)) as u64
            }
            _ => 0,
        };
        let oldest_sent = self.window.iter().flatten().next().map(|one| one.since);
        let since = oldest_sent.or(unsent_since).unwrap_or(now);
        Unfinished {
            count: self.under_way as u64 + unsent,
            oldest: now.saturating_duration_since(since),
        }
    }

    /// Whether any request is under way.
    pub fn is_waiting(&self) -> bool {
        self.under_way > 0
    }

    /// How many messages were not replies to this client's requests.
    pub fn malformed(&self) -> u64 {
        self.malformed
    }

    fn next_sequence(&self) -> u64 {
        self.oldest + self.window.len() as u64
    }

    fn has_room(&self) -> bool {
        self.under_way < self.settings.window() && (self.window.len() as u64) < Executed::SPAN
    }

    /// The clients of an open loop take turns.
    fn intended_time(&self, sequence: u64) -> Option<Instant> {
        let Load::Open { rate } = self.settings.load else {
            return None;
        };
        let turn = sequence * u64::from(self.settings.clients) + u64::from(self.id.0);
        Some(self.started + Duration::from_secs_f64(turn as f64 / rate))
    }

    fn request(&self, sequence: u64) -> Request {
        Request {
            client: self.id,
            sequence,
            payload: self.payload.clone(),
        }
    }

    /// A request or its replies may have been lost. Reminders go out early enough that a leader
    /// who only lacked the request is not replaced for it.
    fn remind_if_stuck(&mut self, now: Instant) {
        if self.remind_at.take_if(|at| *at <= now).is_some() {
            for index in 0..self.window.len() {
                let request = self.request(self.oldest + index as u64);
                if let Some(pending) = &mut self.window[index] {
                    pending.message = ClientMessage::Reminder(request).encode();
                }
            }
            self.unsent.fill(0);
        }
        if self.under_way > 0 {
            self.remind_at
                .get_or_insert(now + self.settings.view_timeout / 2);
        }
    }
}
