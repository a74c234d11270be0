//! Runs a replica.

use std::{collections::BTreeMap, io, task::Context};

use bytes::Bytes;
use transports::{Clock, Event};

use super::{Network, Observation, Observer, TURN_EVENTS, client_peer, replica_peer};
use crate::{Action, ClientId, Digest, Replica, ReplicaId, View, byzantine::Adversary, wire::Kind};

/// A message from a replica costs a thousand times what a request does.
const TURN_MESSAGES: usize = 64;

/// A replica on its two networks.
pub struct ReplicaDriver {
    /// The state machine.
    pub replica: Replica,
    /// Links with the other replicas.
    pub consensus: Network,
    /// Links with the clients.
    pub clients: Network,
    /// What makes it Byzantine, if it is.
    pub adversary: Option<Adversary>,
    /// Who is told of each step, if anyone.
    pub observer: Option<Observer>,
    /// The messages that the consensus network has taken, one for each receiver.
    pub sent: BTreeMap<Kind, u64>,
    /// As the observer was last told: the certified view, and whether a batch is waited for.
    observed: (View, bool),
    clock: Box<dyn Clock>,
}

impl ReplicaDriver {
    /// Joins the parts.
    pub fn new(
        replica: Replica,
        consensus: Network,
        clients: Network,
        clock: Box<dyn Clock>,
    ) -> Self {
        Self {
            replica,
            consensus,
            clients,
            adversary: None,
            observer: None,
            sent: BTreeMap::new(),
            observed: (View(0), false),
            clock,
        }
    }

    /// Handles what has arrived and what is due. `cx` is woken when there is more.
    /// `on_commit` is told the height and the rolling hash whenever the chain grows.
    pub fn turn(
        &mut self,
        cx: &mut Context<'_>,
        mut on_commit: impl FnMut(u64, Digest),
    ) -> io::Result<()> {
        let (now, replicas) = (
            self.clock.now(),
            self.replica.settings().committee.size() as u16,
        );
        // Requests first: a proposal that came with them cannot do without them.
        let (mut turn, mut last_client) = (TURN_EVENTS, None);
        while let Some(event) = self.clients.next_event(cx, &mut turn)? {
            if let Event::Message { from, message } = event {
                let from = ClientId(from.0.wrapping_sub(replicas));
                if last_client.replace(from) != Some(from) {
                    self.tell(Observation::Requests(from));
                }
                self.replica.handle_request(from, message, now);
            }
        }
        let mut turn = TURN_MESSAGES;
        while let Some(event) = self.consensus.next_event(cx, &mut turn)? {
            if let Event::Message { from, message } = event {
                if let Some((kind, view)) = Kind::peek(&message) {
                    self.tell(Observation::Received(ReplicaId(from.0), kind, view));
                }
                let (from, now) = (ReplicaId(from.0), self.clock.now());
                if self
                    .adversary
                    .as_mut()
                    .is_none_or(|it| it.admits(from, &message, now))
                {
                    self.replica.handle_message(from, message, now);
                }
                self.act(&mut on_commit);
            }
        }
        self.replica.tick(self.clock.now());
        self.act(&mut on_commit);
        self.consensus.transport.flush(cx)?;
        self.clients.transport.flush(cx)?;
        self.replica.preprocess();
        self.clock.wake_at(cx, self.replica.deadline())
    }

    fn tell(&mut self, observation: Observation) {
        if let Some(observer) = &mut self.observer {
            observer(observation);
        }
    }

    fn observe_state(&mut self) {
        let now = (self.replica.certified_view(), self.replica.is_batching());
        let (certified, was_batching) = std::mem::replace(&mut self.observed, now);
        if now.0 > certified {
            self.tell(Observation::Certified(now.0));
        }
        if now.1 && !was_batching {
            self.tell(Observation::Batching);
        }
    }

    fn send(&mut self, to: ReplicaId, message: Bytes) {
        let header = Kind::peek(&message);
        let is_taken = self
            .consensus
            .transport
            .send(replica_peer(to), message)
            .is_ok();
        if let Some((kind, view)) = header.filter(|_| is_taken) {
            *self.sent.entry(kind).or_default() += 1;
            self.tell(Observation::Sent(to, kind, view));
        }
    }

    fn next_action(&mut self) -> Option<Action> {
        let Some(adversary) = &mut self.adversary else {
            return self.replica.poll_action();
        };
        while let Some(action) = self.replica.poll_action() {
            adversary.handle_action(action, self.clock.now());
        }
        adversary.poll_action()
    }

    /// A message that a full queue refuses is lost, which the protocol tolerates and the
    /// transport counts.
    fn act(&mut self, on_commit: &mut impl FnMut(u64, Digest)) {
        let committee = self.replica.settings().committee;
        self.observe_state();
        while let Some(action) = self.next_action() {
            match action {
                Action::Send { to, message } => self.send(to, message),
                Action::Broadcast(message) => {
                    for peer in self.consensus.transport.peers() {
                        self.send(ReplicaId(peer.0), message.clone());
                    }
                }
                Action::Reply { to, message } => {
                    let _ = self
                        .clients
                        .transport
                        .send(client_peer(to, &committee), message);
                }
                Action::Committed { height, chain } => on_commit(height, chain),
            }
        }
    }
}
