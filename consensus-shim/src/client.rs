//! A client, as a state machine: it sends each request to all replicas, and is done with it at
//! f + 1 matching replies. Where blocks carry payloads, only the proposers get a payload from it.

use std::{
    collections::{BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    ClientId, ClientMessage, Executed, Outcome, ReplicaId, Reply, Request, Settings, View, Want,
    wire::{Kind, Wire},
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
    /// For every replica.
    message: Bytes,
    /// For the proposers instead, if that lacks the payload. A reminder has none: they can ask.
    with_payload: Option<Bytes>,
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
    /// The replicas that last asked for payloads, and get the next ones unasked. Oldest first.
    proposers: Vec<ReplicaId>,
    /// For each replica, the payloads that it has asked for and not been sent.
    wanted: Vec<BTreeSet<u64>>,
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
            proposers: settings.committee.proposers(View(1)).collect(),
            wanted: vec![BTreeSet::new(); settings.committee.size()],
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
        if matches!(Kind::peek(&message), Some((Kind::Want, _))) {
            match Want::decode(message) {
                Ok(want) => self.on_want(from, want),
                Err(_) => self.malformed += 1,
            }
            return None;
        }
        let echo = &self.payload[..self.settings.reply_payload()];
        let reply = Reply::decode(message).ok();
        let Some(reply) = reply.filter(|reply| reply.payload == echo) else {
            self.malformed += 1;
            return None;
        };
        let index = usize::try_from(reply.sequence.checked_sub(self.oldest)?).ok()?;
        let slot = self.window.get_mut(index)?;
        let replies = &mut slot.as_mut()?.replies;
        // The answer to a reminder leaves the first reply standing, for a slower replica's to match.
        let is_earlier = reply.outcome == Outcome::EARLIER;
        replies.retain(|(replica, outcome)| {
            *replica != from || (*outcome == Outcome::EARLIER) != is_earlier
        });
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

    fn on_want(&mut self, from: ReplicaId, want: Want) {
        if (self.oldest..self.next_sequence()).contains(&want.sequence) {
            self.wanted[from.index()].insert(want.sequence);
        }
        if !self.proposers.contains(&from) {
            self.proposers.remove(0);
            self.proposers.push(from);
        }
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
            let whole = || ClientMessage::Request(self.request(sequence)).encode();
            self.window.push_back(Some(Pending {
                since,
                message: ClientMessage::Request(self.request_for_all(sequence)).encode(),
                with_payload: self.settings.announces_requests().then(whole),
                replies: SmallVec::new(),
            }));
        }
        self.remind_if_stuck(now);
        for replica in self.settings.committee.members() {
            self.send_wanted(replica, &mut send);
            self.send_unsent(replica, &mut send);
        }
    }

    fn send_wanted(&mut self, replica: ReplicaId, send: &mut impl FnMut(ReplicaId, Bytes) -> bool) {
        while let Some(&sequence) = self.wanted[replica.index()].first() {
            let is_pending = sequence
                .checked_sub(self.oldest)
                .is_some_and(|index| self.window[index as usize].is_some());
            if is_pending
                && !send(
                    replica,
                    ClientMessage::Request(self.request(sequence)).encode(),
                )
            {
                return;
            }
            self.wanted[replica.index()].pop_first();
        }
    }

    fn send_unsent(&mut self, replica: ReplicaId, send: &mut impl FnMut(ReplicaId, Bytes) -> bool) {
        let is_proposer = self.proposers.contains(&replica);
        let unsent = &mut self.unsent[replica.index()];
        *unsent = self.oldest.max(*unsent);
        for slot in self.window.range((*unsent - self.oldest) as usize..) {
            if let Some(pending) = slot {
                let message = match &pending.with_payload {
                    Some(whole) if is_proposer => whole,
                    _ => &pending.message,
                };
                if !send(replica, message.clone()) {
                    return;
                }
            }
            *unsent += 1;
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

    fn request_for_all(&self, sequence: u64) -> Request {
        let mut request = self.request(sequence);
        if self.settings.announces_requests() {
            request.payload = Bytes::new();
        }
        request
    }

    /// A request or its replies may have been lost. Reminders go out early enough that a leader
    /// who only lacked the request is not replaced for it.
    fn remind_if_stuck(&mut self, now: Instant) {
        if self.remind_at.take_if(|at| *at <= now).is_some() {
            for index in 0..self.window.len() {
                let request = self.request_for_all(self.oldest + index as u64);
                if let Some(pending) = &mut self.window[index] {
                    pending.message = ClientMessage::Reminder(request).encode();
                    pending.with_payload = None;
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
