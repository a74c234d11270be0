//! Runs a replica.

use std::{
    collections::BTreeMap,
    io,
    task::Context,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tracing::{debug, trace};
use transports::{Clock, Event, PeerId};

use super::{EVENT_BUDGET, Network};
use crate::{Action, ClientId, Digest, Replica, ReplicaId, View, byzantine::Adversary, wire::Kind};

/// The budget for the consensus network, where a message costs a thousand times what a request does.
const MESSAGE_BUDGET: usize = 64;

/// One step of a replica.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Observation {
    /// A message was queued for a replica. One that has no view is given view 0.
    Sent(ReplicaId, Kind, View),
    /// A message was read, and is about to be handled.
    Received(ReplicaId, Kind, View),
    /// A run of requests from one client begins.
    Requests(ClientId),
    /// The replica has a QC of a higher view.
    Certified(View),
    /// As the leader, it begins to wait for a batch to fill.
    Batching,
}

/// Is called with each [`Observation`].
pub type Observer = Box<dyn FnMut(Observation) + Send>;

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
    /// What records each step, if anything.
    pub observer: Option<Observer>,
    /// The messages that the consensus network has taken, one for each receiver.
    pub sent: BTreeMap<Kind, u64>,
    /// For how long it has waited for batches to fill, as the leader.
    pub batching_time: Duration,
    /// The replica's state as of the last observation.
    high_qc_view: View,
    batching_since: Option<Instant>,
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
            high_qc_view: View(0),
            batching_time: Duration::ZERO,
            batching_since: None,
            clock,
        }
    }

    /// Handles what has arrived and what is due. `cx` is woken when there is more.
    /// `on_commit` is told the height and the rolling hash whenever the chain grows.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        mut on_commit: impl FnMut(u64, Digest),
    ) -> io::Result<()> {
        let now = self.clock.now();
        let replicas = self.replica.settings().committee.size() as u16;
        // Requests first, since a proposal that came with them needs them.
        let mut budget = EVENT_BUDGET;
        let mut last_client = None;
        while let Some(event) = self.clients.next_event(cx, &mut budget)? {
            if let Event::Message { from, message } = event {
                let from = ClientId(from.0.wrapping_sub(replicas));
                if last_client.replace(from) != Some(from) {
                    self.observe(Observation::Requests(from));
                }
                self.replica.handle_request(from, message, now);
            }
        }
        let mut budget = MESSAGE_BUDGET;
        while let Some(event) = self.consensus.next_event(cx, &mut budget)? {
            if let Event::Message { from, message } = event {
                self.receive(ReplicaId(from.0), message);
                self.perform_actions(&mut on_commit);
            }
        }
        self.replica.tick(self.clock.now());
        self.perform_actions(&mut on_commit);
        self.consensus.transport.flush(cx)?;
        self.clients.transport.flush(cx)?;
        self.replica.preprocess();
        self.clock.wake_at(cx, self.replica.deadline())
    }

    fn observe(&mut self, observation: Observation) {
        if let Some(observer) = &mut self.observer {
            observer(observation);
        }
    }

    fn observe_state(&mut self) {
        let view = self.replica.high_qc_view();
        if view > self.high_qc_view {
            self.high_qc_view = view;
            self.observe(Observation::Certified(view));
        }
        match (self.replica.is_batching(), self.batching_since) {
            (true, None) => {
                self.batching_since = Some(self.clock.now());
                self.observe(Observation::Batching);
            }
            (false, Some(since)) => {
                self.batching_since = None;
                self.batching_time += self.clock.now() - since;
            }
            (true, Some(_)) | (false, None) => {}
        }
    }

    fn receive(&mut self, from: ReplicaId, message: Bytes) {
        if let Some((kind, view)) = Kind::peek(&message) {
            trace!(%from, view = view.0, "received {}", kind.name());
            self.observe(Observation::Received(from, kind, view));
        }
        let now = self.clock.now();
        let adversary = self.adversary.as_mut();
        if adversary.is_none_or(|adversary| adversary.admits(from, &message, now)) {
            self.replica.handle_message(from, message, now);
        }
    }

    fn send(&mut self, to: ReplicaId, message: Bytes) {
        let header = Kind::peek(&message);
        if let Err(error) = self.consensus.transport.send(PeerId(to.0), message) {
            debug!(%to, "dropped a message: {error}");
        } else if let Some((kind, view)) = header {
            trace!(%to, view = view.0, "sent {}", kind.name());
            *self.sent.entry(kind).or_default() += 1;
            self.observe(Observation::Sent(to, kind, view));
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
    fn perform_actions(&mut self, on_commit: &mut impl FnMut(u64, Digest)) {
        let replicas = self.replica.settings().committee.size() as u16;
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
                    let peer = PeerId(replicas + to.0);
                    if let Err(error) = self.clients.transport.send(peer, message) {
                        debug!(%to, "dropped a reply: {error}");
                    }
                }
                Action::Committed { height, chain } => on_commit(height, chain),
            }
        }
    }
}
