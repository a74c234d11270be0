//! A client, as a state machine: it sends each request to all replicas, and is done with it at
//! f + 1 matching replies. Where blocks carry payloads, only the proposers get a payload from it.

use std::{
    collections::{BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tracing::debug;

use crate::{
    ClientId, ClientMessage, Executed, Load, Outcome, ReplicaId, Reply, Request, Settings, View,
    Want,
    wire::{Kind, Wire},
};

/// The requests that are due and not complete.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    /// How many, with those that an open loop has not been able to send yet.
    pub count: u64,
    /// The age of the oldest.
    pub oldest: Duration,
}

struct Pending {
    start: Instant,
    /// What every replica is sent.
    message: Bytes,
    /// What the proposers are sent instead, if `message` lacks the payload. They can also ask for it.
    with_payload: Option<Bytes>,
    replies: SmallVec<[(ReplicaId, Outcome); 2]>,
}

/// One client.
pub struct Client {
    id: ClientId,
    settings: Settings,
    payload: Bytes,
    load_start: Instant,
    /// The sequence number of the oldest unfinished request, which is the first in `window`.
    oldest: u64,
    /// `None` for a request that completed out of order.
    window: VecDeque<Option<Pending>>,
    in_flight: usize,
    /// For each replica, the next request that it has not been sent.
    unsent: Vec<u64>,
    /// The replicas that last asked for payloads, and get the next ones unasked. Oldest first.
    proposers: Vec<ReplicaId>,
    /// For each replica, the payloads that it has asked for and not been sent.
    wanted: Vec<BTreeSet<u64>>,
    /// When to send reminders, if the oldest request is still the same by then.
    retransmit_at: Option<Instant>,
    malformed: u64,
}

impl Client {
    /// A client whose load begins at `start`.
    pub fn new(id: ClientId, settings: Settings, start: Instant) -> Self {
        Self {
            id,
            settings,
            payload: vec![0; settings.payload].into(),
            load_start: start,
            oldest: 0,
            window: VecDeque::new(),
            in_flight: 0,
            unsent: vec![0; settings.committee.size()],
            proposers: settings.committee.proposers(View(1)).collect(),
            wanted: vec![BTreeSet::new(); settings.committee.size()],
            retransmit_at: None,
            malformed: 0,
        }
    }

    /// Handles any bytes that a replica sent, and returns the latency if that completes a request.
    pub fn handle_reply(
        &mut self,
        from: ReplicaId,
        message: Bytes,
        now: Instant,
    ) -> Option<Duration> {
        if matches!(Kind::peek(&message), Some((Kind::Want, _))) {
            let Ok(want) = Want::decode(message) else {
                return self.reject(from);
            };
            self.on_want(from, want);
            return None;
        }
        let echo = &self.payload[..self.settings.reply_payload()];
        let reply = match Reply::decode(message) {
            Ok(reply) if reply.payload == echo => reply,
            _ => return self.reject(from),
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
        self.in_flight -= 1;
        while self.window.front().is_some_and(Option::is_none) {
            self.window.pop_front();
            self.oldest += 1;
            self.retransmit_at = None;
        }
        Some(now.saturating_duration_since(done.start))
    }

    fn reject(&mut self, from: ReplicaId) -> Option<Duration> {
        debug!(%from, "rejected a malformed reply");
        self.malformed += 1;
        None
    }

    fn on_want(&mut self, from: ReplicaId, want: Want) {
        if (self.oldest..self.next_sequence()).contains(&want.sequence) {
            self.wanted[from.index()].insert(want.sequence);
        }
        if !self.proposers.contains(&from) {
            debug!(proposer = %from, "payloads now go to another replica");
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
            let start = self.intended_time(sequence).unwrap_or(now);
            if start > now {
                break;
            }
            self.in_flight += 1;
            let whole = || ClientMessage::Request(self.request(sequence)).encode();
            self.window.push_back(Some(Pending {
                start,
                message: ClientMessage::Request(self.request_for_all(sequence)).encode(),
                with_payload: self.settings.announces_requests().then(whole),
                replies: SmallVec::new(),
            }));
        }
        self.retransmit_if_stuck(now);
        for replica in self.settings.committee.members() {
            self.send_wanted(replica, &mut send);
            self.send_unsent(replica, &mut send);
        }
    }

    fn send_wanted(&mut self, replica: ReplicaId, send: &mut impl FnMut(ReplicaId, Bytes) -> bool) {
        while let Some(&sequence) = self.wanted[replica.index()].first() {
            let index = sequence.checked_sub(self.oldest);
            let is_pending = index.is_some_and(|index| self.window[index as usize].is_some());
            let request = ClientMessage::Request(self.request(sequence));
            if is_pending && !send(replica, request.encode()) {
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
        if !self.has_room() {
            return self.retransmit_at;
        }
        let next_request = self.intended_time(self.next_sequence());
        next_request.into_iter().chain(self.retransmit_at).min()
    }

    /// What is due by `now` and not complete.
    pub fn unfinished(&self, now: Instant) -> Unfinished {
        let next = self.next_sequence();
        let unsent_start = self.intended_time(next).filter(|start| *start <= now);
        let unsent = match (self.settings.load, unsent_start) {
            (Load::Open { rate }, Some(start)) => {
                1 + ((now - start).as_secs_f64() * rate / f64::from(self.settings.clients)) as u64
            }
            _ => 0,
        };
        let oldest_sent = self.window.iter().flatten().next().map(|one| one.start);
        let start = oldest_sent.or(unsent_start).unwrap_or(now);
        Unfinished {
            count: self.in_flight as u64 + unsent,
            oldest: now.saturating_duration_since(start),
        }
    }

    /// Whether any request is in flight.
    pub fn is_waiting(&self) -> bool {
        self.in_flight > 0
    }

    /// How many messages were not replies to this client's requests.
    pub fn malformed(&self) -> u64 {
        self.malformed
    }

    fn next_sequence(&self) -> u64 {
        self.oldest + self.window.len() as u64
    }

    fn has_room(&self) -> bool {
        self.in_flight < self.settings.window() && (self.window.len() as u64) < Executed::MAX_AHEAD
    }

    /// The clients of an open loop send round-robin.
    fn intended_time(&self, sequence: u64) -> Option<Instant> {
        let Load::Open { rate } = self.settings.load else {
            return None;
        };
        let slot = sequence * u64::from(self.settings.clients) + u64::from(self.id.0);
        Some(self.load_start + Duration::from_secs_f64(slot as f64 / rate))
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
    fn retransmit_if_stuck(&mut self, now: Instant) {
        if self.retransmit_at.take_if(|at| *at <= now).is_some() {
            debug!(requests = self.in_flight, "retransmitted as reminders");
            for index in 0..self.window.len() {
                let request = self.request_for_all(self.oldest + index as u64);
                if let Some(pending) = &mut self.window[index] {
                    pending.message = ClientMessage::Reminder(request).encode();
                    pending.with_payload = None;
                }
            }
            self.unsent.fill(0);
        }
        if self.in_flight > 0 {
            self.retransmit_at
                .get_or_insert(now + self.settings.view_timeout / 2);
        }
    }
}
