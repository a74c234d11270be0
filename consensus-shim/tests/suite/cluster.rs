//! Replicas and clients on a network that exists in virtual time only.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use bytes::Bytes;
use consensus_shim::{
    Action, Client, ClientId, Committee, Consensus, Digest, LeaderPolicy, Load, Outcome, Replica,
    ReplicaId, Reply, Settings, Status, Want, wire::Wire,
};

use crate::{
    keys::fake_signer,
    transcript::{self, MS, Node},
};

/// Small batches and short timeouts.
pub fn settings(consensus: Consensus, replicas: u16, policy: LeaderPolicy) -> Settings {
    Settings {
        consensus,
        committee: Committee::new(replicas, policy),
        batch: 5,
        load: Load::Closed { in_flight: 20 },
        view_timeout: 100 * MS,
        tree_wait: 3 * MS,
        checkpoint_blocks: 16,
        ..Settings::new(replicas)
    }
}

/// Returns the delay of each copy of a message that arrives.
pub type Links = Box<dyn FnMut(Node, Node, &Bytes) -> Vec<Duration>>;

pub fn perfect_links() -> Links {
    Box::new(|_, _, _| vec![MS])
}

pub fn links_without(node: Node) -> Links {
    Box::new(move |from, to, _| {
        if from == node || to == node {
            vec![]
        } else {
            vec![MS]
        }
    })
}

/// Checks agreement, and that no request executes twice, as it goes. Twins are exempt.
pub struct Cluster {
    pub replicas: Vec<Replica>,
    ids: Vec<ReplicaId>,
    pub clients: Vec<Client>,
    pub links: Links,
    pub crashed: BTreeSet<u16>,
    pub latencies: Vec<Duration>,
    pub now: Instant,
    start: Instant,
    in_flight: BTreeMap<(Instant, usize), (Node, Node, Bytes)>,
    sent: usize,
    chain: BTreeMap<u64, Digest>,
    executed: BTreeMap<(ClientId, u64), Outcome>,
}

impl Cluster {
    pub fn new(settings: Settings) -> Self {
        Self::with_twins(settings, 0, |id| {
            Replica::new(id, settings, fake_signer(id, 1 << 32))
        })
    }

    /// The first `twins` replicas get a second copy each, after the others.
    pub fn with_twins(
        settings: Settings,
        twins: usize,
        replica: impl Fn(ReplicaId) -> Replica,
    ) -> Self {
        transcript::start();
        let now = Instant::now();
        let members = || settings.committee.members();
        let ids: Vec<_> = members().chain(members().take(twins)).collect();
        let client = |id| Client::new(ClientId(id), settings, now);
        Self {
            replicas: ids.iter().copied().map(replica).collect(),
            ids,
            clients: (0..settings.clients).map(client).collect(),
            links: perfect_links(),
            crashed: BTreeSet::new(),
            latencies: Vec::new(),
            now,
            start: now,
            in_flight: BTreeMap::new(),
            sent: 0,
            chain: BTreeMap::new(),
            executed: BTreeMap::new(),
        }
    }

    pub fn status(&self, replica: usize) -> Status {
        self.replicas[replica].status()
    }

    /// Runs for `time`, and returns the number of requests that completed in it.
    pub fn run(&mut self, time: Duration) -> usize {
        let end = self.now + time;
        let before = self.latencies.len();
        while self.now < end {
            transcript::next_step(self.now - self.start);
            while let Some(due) = self
                .in_flight
                .first_entry()
                .filter(|e| e.key().0 <= self.now)
            {
                let (from, to, message) = due.remove();
                self.deliver(from, to, message);
            }
            let deadline = self.tick_all();
            let arrival = self.in_flight.keys().next().map(|(at, _)| *at);
            self.now = deadline.into_iter().chain(arrival).fold(end, Instant::min);
        }
        self.latencies.len() - before
    }

    pub fn deliver(&mut self, from: Node, to: Node, message: Bytes) {
        transcript::enter(to);
        match (from, to) {
            (_, Node::Replica(to)) if self.crashed.contains(&to) => {}
            (Node::Replica(from), Node::Replica(to)) => {
                let from = self.ids[usize::from(from)];
                self.replicas[usize::from(to)].handle_message(from, message, self.now);
            }
            (Node::Client(from), Node::Replica(to)) => {
                self.replicas[usize::from(to)].handle_request(ClientId(from), message, self.now);
            }
            (Node::Replica(from) | Node::Client(from), Node::Client(to)) => {
                if let Some(client) = self.clients.get_mut(usize::from(to)) {
                    let latency =
                        client.handle_reply(self.ids[usize::from(from)], message, self.now);
                    self.latencies.extend(latency);
                }
            }
        }
    }

    /// Ticks every node, and returns the earliest of their deadlines.
    fn tick_all(&mut self) -> Option<Instant> {
        let mut deadlines = Vec::new();
        for index in 0..self.clients.len() {
            let node = Node::Client(index as u16);
            transcript::enter(node);
            let mut outgoing = Vec::new();
            self.clients[index].tick(self.now, |to, message| {
                outgoing.push((to, message));
                true
            });
            deadlines.extend(self.clients[index].deadline());
            for (to, message) in outgoing {
                self.send_to_replicas(node, |id| id == to, &message);
            }
        }
        for index in 0..self.replicas.len() {
            if self.crashed.contains(&(index as u16)) {
                continue;
            }
            transcript::enter(Node::Replica(index as u16));
            self.replicas[index].tick(self.now);
            deadlines.extend(self.replicas[index].deadline());
            while let Some(action) = self.replicas[index].poll_action() {
                self.perform(index, action);
            }
        }
        assert!(deadlines.iter().all(|deadline| *deadline > self.now));
        deadlines.into_iter().min()
    }

    fn perform(&mut self, index: usize, action: Action) {
        let from = Node::Replica(index as u16);
        let own_id = self.ids[index];
        let is_honest = self.ids.iter().filter(|id| **id == own_id).count() == 1;
        match action {
            Action::Send { to, message } => self.send_to_replicas(from, |id| id == to, &message),
            Action::Broadcast(message) => self.send_to_replicas(from, |id| id != own_id, &message),
            Action::Reply { to, message } => {
                if Want::decode(message.clone()).is_err() {
                    let reply = Reply::decode(message.clone()).unwrap();
                    if is_honest && reply.outcome != Outcome::EARLIER {
                        let sequence = reply.sequence;
                        let first = self.executed.entry((to, sequence)).or_insert(reply.outcome);
                        assert_eq!(*first, reply.outcome, "request {sequence} executed twice");
                    }
                }
                self.send(from, Node::Client(to.0), &message);
            }
            Action::Committed { .. } if !is_honest => {}
            Action::Committed { height, chain } => {
                let agreed = self.chain.entry(height).or_insert(chain);
                assert_eq!(*agreed, chain, "{from} disagrees at height {height}");
            }
        }
    }

    /// Both twins get what is sent to their id.
    fn send_to_replicas(
        &mut self,
        from: Node,
        is_receiver: impl Fn(ReplicaId) -> bool,
        message: &Bytes,
    ) {
        for index in 0..self.ids.len() {
            if is_receiver(self.ids[index]) {
                self.send(from, Node::Replica(index as u16), message);
            }
        }
    }

    fn send(&mut self, from: Node, to: Node, message: &Bytes) {
        let delays = (self.links)(from, to, message);
        for delay in &delays {
            self.sent += 1;
            let arrival = (self.now + *delay, self.sent);
            self.in_flight.insert(arrival, (from, to, message.clone()));
        }
        transcript::sent(from, to, message.clone(), delays);
    }
}
