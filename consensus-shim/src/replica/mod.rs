//! A replica: the machinery around the consensus rules.
//!
//! This file holds its state and its inputs and outputs. The work is in one file for each role:
//! `follower` takes blocks in, votes and commits; `leader` collects votes and proposes;
//! `view_change` replaces a leader; `catch_up` fetches what is missing.

mod catch_up;
mod executor;
mod follower;
mod latest;
mod leader;
mod ledger;
mod pacemaker;
mod pool;
mod status;
mod tree;
mod view_change;
mod waiting;

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use bytes::Bytes;
pub use status::{Awaited, Status, Tallies, Wait};
pub use tree::BlockTree;

use self::{
    catch_up::CatchUp, executor::Executor, leader::Leader, ledger::Ledger, pacemaker::Pacemaker,
    pool::Pool, waiting::WaitingBlocks,
};
use crate::{
    Certificate, Checkpoint, ClientId, ClientMessage, Digest, Message, Outcome, ReplicaId,
    Settings, Statement, View,
    rules::Rules,
    signature::Scheme,
    wire::{self, Wire},
};

/// What a replica wants done.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Send a [`Message`] to another replica.
    Send {
        /// The replica.
        to: ReplicaId,
        /// The encoded message.
        message: Bytes,
    },
    /// Send an encoded [`Message`] to all other replicas.
    Broadcast(Bytes),
    /// Send a [`Reply`](crate::Reply) to a client.
    Reply {
        /// The client.
        to: ClientId,
        /// The encoded reply.
        message: Bytes,
    },
    /// Note that the committed chain has grown. After a checkpoint is adopted, heights skip.
    Committed {
        /// Its length in blocks.
        height: u64,
        /// Its rolling hash, which all honest replicas have at this height.
        chain: Digest,
    },
}

/// Why a message is dropped. One that merely comes late is no offence.
enum Offence {
    Malformed,
    BadSignature,
}

type Handled = Result<(), Offence>;

fn require(well_formed: bool) -> Handled {
    well_formed.then_some(()).ok_or(Offence::Malformed)
}

/// One replica, as a state machine.
///
/// Feed it with the `handle_*` methods, call [`Replica::tick`] when no more input is at hand and
/// at its [`Replica::deadline`], and carry out what [`Replica::poll_action`] gives. Messages may
/// be lost, repeated and reordered.
pub struct Replica {
    id: ReplicaId,
    settings: Settings,
    scheme: Box<dyn Scheme>,
    rules: Box<dyn Rules>,
    /// The certificate of the highest view.
    highest: Certificate,
    /// The last view voted in.
    voted: View,
    pacemaker: Pacemaker,
    pool: Pool,
    waiting: WaitingBlocks,
    tree: BlockTree,
    ledger: Ledger,
    executor: Executor,
    leader: Leader,
    catch_up: CatchUp,
    tallies: Tallies,
    actions: VecDeque<Action>,
}

impl Replica {
    /// A replica at genesis.
    pub fn new(id: ReplicaId, settings: Settings, scheme: Box<dyn Scheme>) -> Self {
        Self::with_rules(id, settings, scheme, settings.consensus.rules())
    }

    /// A replica at genesis that follows rules of the caller's own.
    pub fn with_rules(
        id: ReplicaId,
        settings: Settings,
        scheme: Box<dyn Scheme>,
        rules: Box<dyn Rules>,
    ) -> Self {
        let genesis = Checkpoint::genesis(settings.clients);
        Self {
            id,
            settings,
            scheme,
            rules,
            highest: Certificate::genesis(),
            voted: View(0),
            pacemaker: Pacemaker::new(settings.committee, settings.view_timeout),
            pool: Pool::new(settings.pool_limit()),
            waiting: WaitingBlocks::default(),
            tree: BlockTree::new(genesis.block),
            ledger: Ledger::new(genesis, settings.checkpoint_interval()),
            executor: Executor::new(settings.pool_limit()),
            leader: Leader::new(&settings.committee),
            catch_up: CatchUp::new(&settings.committee),
            tallies: Tallies::default(),
            actions: VecDeque::new(),
        }
    }

    /// The settings that this replica runs with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Takes whatever another replica sent.
    pub fn handle_message(&mut self, from: ReplicaId, message: Bytes, now: Instant) {
        let handled = self.dispatch(from, message, now);
        self.count(handled);
    }

    /// Takes whatever a client sent.
    pub fn handle_request(&mut self, from: ClientId, message: Bytes, now: Instant) {
        let handled = self.admit_request(from, message, now);
        self.count(handled);
    }

    /// Does what the input so far and the time call for.
    pub fn tick(&mut self, now: Instant) {
        self.connect_waiting_blocks(now);
        self.run_view_timer(now);
        while self.propose(now) {
            // In a committee of one, each proposal ends its view.
        }
        // Whatever view this has led to needs its timer.
        self.run_view_timer(now);
        self.fetch_what_is_missing(now);
        let replies = wire::encode_replies(std::iter::from_fn(|| self.executor.pop_done(now)));
        self.actions
            .extend(replies.map(|(to, message)| Action::Reply { to, message }));
    }

    /// When to tick again if no input comes. It holds from one tick to the next input.
    pub fn deadline(&self) -> Option<Instant> {
        let deadlines = [
            self.pacemaker.deadline(),
            self.leader.batch_deadline,
            self.catch_up.deadline(),
            self.executor.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Gives the next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    fn dispatch(&mut self, from: ReplicaId, message: Bytes, now: Instant) -> Handled {
        require(from != self.id && from.index() < self.settings.committee.size())?;
        match Message::decode(message).map_err(|_| Offence::Malformed)? {
            Message::Proposal {
                block,
                proof,
                signature,
            } => self.on_proposal(from, block, proof, &signature, now),
            Message::Vote { block, signature } => self.on_vote(from, block, signature, now),
            Message::Timeout { view, signature } => self.on_timeout(from, view, &signature),
            Message::NewView {
                view,
                certificate,
                signature,
            } => self.on_new_view(from, view, certificate, &signature, now),
            Message::Certificate(certificate) => self.learn_if_higher(certificate, now),
            Message::Fetch { tip, above } => self.on_fetch(from, tip, above),
            Message::Blocks(blocks) => self.on_blocks(from, blocks, now),
            Message::Checkpoints {
                checkpoints,
                signature,
            } => self.on_checkpoints(from, checkpoints, &signature, now),
        }
    }

    fn admit_request(&mut self, from: ClientId, message: Bytes, now: Instant) -> Handled {
        let message = ClientMessage::decode(message).map_err(|_| Offence::Malformed)?;
        let is_reminder = matches!(message, ClientMessage::Reminder(_));
        let (ClientMessage::Request(request) | ClientMessage::Reminder(request)) = message;
        require(request.client == from && request.payload.len() <= self.settings.payload)?;
        if self.ledger.state().would_execute(&request) {
            self.pool.insert(request);
        } else if is_reminder && self.ledger.state().has_executed(&request) {
            self.executor
                .push(request, Outcome::EARLIER, Duration::ZERO, now);
        }
        Ok(())
    }

    fn count(&mut self, handled: Handled) {
        match handled {
            Ok(()) => {}
            Err(Offence::Malformed) => self.tallies.malformed += 1,
            Err(Offence::BadSignature) => self.tallies.bad_signatures += 1,
        }
    }

    fn verify(&self, signer: ReplicaId, statement: Statement, signature: &[u8]) -> Handled {
        let valid = self.scheme.verify(signer, &statement, signature);
        valid.then_some(()).ok_or(Offence::BadSignature)
    }

    fn send(&mut self, to: ReplicaId, message: &Message) {
        let message = message.encode();
        self.actions.push_back(Action::Send { to, message });
    }

    fn broadcast(&mut self, message: &Message) {
        self.actions.push_back(Action::Broadcast(message.encode()));
    }

    /// Whether some request is known that is not committed.
    fn has_work(&self) -> bool {
        let mut uncommitted = self.tree.chain(self.highest.block);
        self.pool.len() > 0 || uncommitted.any(|block| !block.digests().is_empty())
    }
}
