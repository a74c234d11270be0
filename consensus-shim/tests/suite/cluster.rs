//! Replicas and clients on a network that exists in virtual time only.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use bytes::Bytes;
use consensus_shim::{
    Action, Client, ClientId, Digest, Keys, Proof, Replica, ReplicaId, Reply, Settings,
    SignatureScheme, Statement, Status, signature::Scheme, wire::Wire,
};

pub const MS: Duration = Duration::from_millis(1);

pub fn real_scheme(replicas: u16, id: u16) -> Box<dyn Scheme> {
    let mut keys = Keys::deal(SignatureScheme::Secp256k1, replicas, [7; 32]);
    keys.swap_remove(id.into()).into_scheme().unwrap()
}

/// Stands in for signatures where nobody forges, and lets thousands of schedules run.
struct Initials(ReplicaId);

impl Scheme for Initials {
    fn sign(&self, statement: &Statement) -> Bytes {
        [&statement.digest().0[..], &[self.0.0 as u8]]
            .concat()
            .into()
    }

    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool {
        Self(signer).sign(statement) == signature
    }

    fn combine(&self, votes: &[(ReplicaId, Bytes)]) -> Proof {
        Proof {
            signers: votes.iter().map(|(signer, _)| *signer).collect(),
            signatures: votes[0].1.slice(..32),
        }
    }

    fn verify_proof(&self, statement: &Statement, proof: &Proof, quorum: usize) -> bool {
        proof.signers.iter().count() >= quorum && proof.signatures == statement.digest().0[..]
    }
}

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

/// Checks agreement, and that no request executes twice, as it goes.
pub struct Cluster {
    pub replicas: Vec<Replica>,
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
        let now = Instant::now();
        let replica = |id| Replica::new(id, settings, Box::new(Initials(id)));
        let client = |id| Client::new(ClientId(id), settings, now);
        Self {
            replicas: settings.committee.members().map(replica).collect(),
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

    fn deliver(&mut self, from: Node, to: Node, message: Bytes) {
        match (from, to) {
            (_, Node::Replica(to)) if self.crashed.contains(&to) => {}
            (Node::Replica(from), Node::Replica(to)) => {
                self.replicas[usize::from(to)].handle_message(ReplicaId(from), message, self.now);
            }
            (Node::Client(from), Node::Replica(to)) => {
                self.replicas[usize::from(to)].handle_request(ClientId(from), message, self.now);
            }
            (Node::Replica(from) | Node::Client(from), Node::Client(to)) => {
                if let Some(client) = self.clients.get_mut(usize::from(to)) {
                    self.latencies
                        .extend(client.handle_reply(ReplicaId(from), message, self.now));
                }
            }
        }
    }

    fn tick_all(&mut self) -> Option<Instant> {
        let (mut outgoing, mut deadlines) = (Vec::new(), Vec::new());
        for (id, client) in (0..).zip(&mut self.clients) {
            client.tick(self.now, |to, message| {
                outgoing.push((Node::Client(id), Node::Replica(to.0), message));
                true
            });
            deadlines.extend(client.deadline());
        }
        let size = self.replicas.len() as u16;
        for id in (0..size).filter(|id| !self.crashed.contains(id)) {
            let (replica, from) = (&mut self.replicas[usize::from(id)], Node::Replica(id));
            replica.tick(self.now);
            deadlines.extend(replica.deadline());
            while let Some(action) = replica.poll_action() {
                match action {
                    Action::Send { to, message } => {
                        outgoing.push((from, Node::Replica(to.0), message))
                    }
                    Action::Broadcast(message) => {
                        let others = (0..size).filter(|other| *other != id);
                        outgoing
                            .extend(others.map(|to| (from, Node::Replica(to), message.clone())));
                    }
                    Action::Reply { to, message } => {
                        let Reply {
                            sequence, outcome, ..
                        } = Reply::decode(message.clone()).unwrap();
                        if outcome != consensus_shim::Outcome::EARLIER {
                            let first = self.executed.entry((to, sequence)).or_insert(outcome.0);
                            assert_eq!(*first, outcome.0, "request {sequence} executed twice");
                        }
                        outgoing.push((from, Node::Client(to.0), message));
                    }
                    Action::Committed { height, chain } => {
                        let agreed = self.chain.entry(height).or_insert(chain);
                        assert_eq!(*agreed, chain, "r{id} disagrees at height {height}");
                    }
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
