//! Replicas and clients on a network that exists in virtual time only.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use bytes::Bytes;
use consensus_shim::{
    Action, Client, ClientId, Committee, Consensus, Digest, LeaderPolicy, Load, Replica, ReplicaId,
    Reply, Settings, Status, Want, wire::Wire,
};

use crate::keys::initials;

pub const MS: Duration = Duration::from_millis(1);

/// Small batches and short timeouts.
pub fn settings(consensus: Consensus, replicas: u16, policy: LeaderPolicy) -> Settings {
    let mut settings = Settings::new(replicas);
    (settings.consensus, settings.committee) = (consensus, Committee::new(replicas, policy));
    settings.batch = 5;
    settings.load = Load::Closed { in_flight: 20 };
    settings.view_timeout = 100 * MS;
    settings.tree_wait = 3 * MS;
    settings.checkpoint_blocks = 16;
    settings
}

/// A replica's number is its place in the cluster, which a twin's id is not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node {
    Replica(u16),
    Client(u16),
}

/// Gives the delay of each copy of a message that arrives.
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
    in_flight: BTreeMap<(Instant, usize), (Node, Node, Bytes)>,
    sent: usize,
    chain: BTreeMap<u64, Digest>,
    executed: BTreeMap<(ClientId, u64), u64>,
}

impl Cluster {
    pub fn new(settings: Settings) -> Self {
        Self::of(settings, 0, |id| {
            Replica::new(id, settings, initials(id, 1 << 32))
        })
    }

    /// The first `twins` replicas get a second copy each, after the others.
    pub fn of(settings: Settings, twins: usize, replica: impl Fn(ReplicaId) -> Replica) -> Self {
        let (now, members) = (Instant::now(), || settings.committee.members());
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
            in_flight: BTreeMap::new(),
            sent: 0,
            chain: BTreeMap::new(),
            executed: BTreeMap::new(),
        }
    }

    pub fn status(&self, replica: usize) -> Status {
        self.replicas[replica].status()
    }

    /// Runs for `time`, and gives the number of requests that completed in it.
    pub fn run(&mut self, time: Duration) -> usize {
        let (end, before) = (self.now + time, self.latencies.len());
        while self.now < end {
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
        match (from, to) {
            (_, Node::Replica(to)) if self.crashed.contains(&to) => {}
            (Node::Replica(from), Node::Replica(to)) => {
                self.replicas[usize::from(to)].handle_message(
                    self.ids[usize::from(from)],
                    message,
                    self.now,
                );
            }
            (Node::Client(from), Node::Replica(to)) => {
                self.replicas[usize::from(to)].handle_request(ClientId(from), message, self.now);
            }
            (Node::Replica(from) | Node::Client(from), Node::Client(to)) => {
                if let Some(client) = self.clients.get_mut(usize::from(to)) {
                    self.latencies.extend(client.handle_reply(
                        self.ids[usize::from(from)],
                        message,
                        self.now,
                    ));
                }
            }
        }
    }

    fn tick_all(&mut self) -> Option<Instant> {
        let (mut outgoing, mut deadlines, ids) = (Vec::new(), Vec::new(), &self.ids);
        let copies = |id| {
            (0..)
                .zip(ids)
                .filter(move |(_, other)| **other == id)
                .map(|(place, _)| Node::Replica(place))
        };
        for (id, client) in (0..).zip(&mut self.clients) {
            client.tick(self.now, |to, message| {
                outgoing.extend(copies(to).map(|to| (Node::Client(id), to, message.clone())));
                true
            });
            deadlines.extend(client.deadline());
        }
        let size = self.replicas.len() as u16;
        for id in (0..size).filter(|id| !self.crashed.contains(id)) {
            let (replica, from) = (&mut self.replicas[usize::from(id)], Node::Replica(id));
            let own = ids[usize::from(id)];
            let is_honest = copies(own).count() == 1;
            replica.tick(self.now);
            deadlines.extend(replica.deadline());
            while let Some(action) = replica.poll_action() {
                match action {
                    Action::Send { to, message } => {
                        outgoing.extend(copies(to).map(|to| (from, to, message.clone())))
                    }
                    Action::Broadcast(message) => {
                        let others = (0..size).filter(|other| ids[usize::from(*other)] != own);
                        outgoing
                            .extend(others.map(|to| (from, Node::Replica(to), message.clone())));
                    }
                    Action::Reply { to, message } => {
                        if Want::decode(message.clone()).is_err() {
                            let Reply {
                                sequence, outcome, ..
                            } = Reply::decode(message.clone()).unwrap();
                            if is_honest && outcome != consensus_shim::Outcome::EARLIER {
                                let first =
                                    self.executed.entry((to, sequence)).or_insert(outcome.0);
                                assert_eq!(*first, outcome.0, "request {sequence} executed twice");
                            }
                        }
                        outgoing.push((from, Node::Client(to.0), message));
                    }
                    Action::Committed { .. } if !is_honest => {}
                    Action::Committed { height, chain } => {
                        let agreed = self.chain.entry(height).or_insert(chain);
                        assert_eq!(*agreed, chain, "r{id} disagrees at height {height}");
                    }
                    other => panic!("{other:?} is not carried out"),
                }
            }
        }
        for (from, to, message) in outgoing {
            for delay in (self.links)(from, to, &message) {
                self.sent += 1;
                let arrival = (self.now + delay, self.sent);
                self.in_flight.insert(arrival, (from, to, message.clone()));
            }
        }
        assert!(deadlines.iter().all(|deadline| *deadline > self.now));
        deadlines.into_iter().min()
    }
}
